package layout

import "regexp"

// SensitiveKeys holds an empty marker for each key that a service has declared as
// sensitive, so that programs which read the store know what to withhold.
const SensitiveKeys = "/regent/sensitive"

// SensitiveKeyPath returns the path of a key's marker.
func SensitiveKeyPath(key string) string { return SensitiveKeys + "/" + key }

// withoutExcerpts is an error about a settings node that quotes none of its text. The error
// goes into logs and reports, and in a damaged node any part may be a secret.
type withoutExcerpts struct{ error }

var excerpt = regexp.MustCompile(`"(?:[^"\\]|\\.)*"(?:\.\.\.)?`)

func (e withoutExcerpts) Error() string {
	return excerpt.ReplaceAllStringFunc(e.error.Error(), func(quoted string) string {
		if quoted == `"config"` || quoted == `"version"` {
			return quoted
		}
		return `"..."`
	})
}

func (e withoutExcerpts) Unwrap() error { return e.error }
