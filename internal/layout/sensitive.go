package layout

// SensitiveKeys holds an empty marker for each key that a service has declared as
// sensitive, so that programs which read the store know what to withhold.
const SensitiveKeys = "/regent/sensitive"

// SensitiveKeyPath returns the path of a key's marker.
func SensitiveKeyPath(key string) string { return SensitiveKeys + "/" + key }
