package cluster

// SettingType says which texts are values of a setting.
type SettingType string

// The types of settings. Spaces around a value do not count when it is checked.
const (
	StringSetting SettingType = "string"
	// BoolSetting takes true or false, in either case.
	BoolSetting SettingType = "bool"
	// Int32Setting and Int64Setting take a whole decimal number that fits.
	Int32Setting SettingType = "int32"
	Int64Setting SettingType = "int64"
	// FloatSetting takes a finite decimal number.
	FloatSetting SettingType = "float"
	// ListSetting takes items with commas between them. Of the declared settings, only
	// lists take [EditAppend] and [EditSubtract], which start from the value in force.
	ListSetting SettingType = "list"
)

// SettingSpec declares one setting of a service. A declared key is described with its
// default while it is not set, and a change to a value that does not fit is refused.
// Keys that nobody declares take any text.
type SettingSpec struct {
	Entity EntityType `json:"entity"`
	// Key starts with a letter or a digit, and may also have '.', '_' and '-'.
	Key  string      `json:"key"`
	Type SettingType `json:"type"`
	// Default is the value in force while none is set. If it is empty, a list has no
	// items and any other setting has no value.
	Default     string `json:"default,omitempty"`
	Description string `json:"description,omitempty"`
	// Sensitive keeps the value out of descriptions, errors and logs. That covers the
	// key on every entity, and longer keys that end in a dot and this one. The service
	// still gets the value, and so does anyone who can read the store itself.
	Sensitive bool `json:"sensitive,omitempty"`
	// Choices, if there are any, are all that a string or an item of a list may be.
	Choices []string `json:"choices,omitempty"`
	// Min and Max, if set, are the least and the greatest that a number may be.
	Min *float64 `json:"min,omitempty"`
	Max *float64 `json:"max,omitempty"`
	// BrokerKey, on a topic's setting, declares a matching setting of brokers under that key. Its
	// value on the default broker entity replaces Default for all topics.
	BrokerKey string `json:"broker_key,omitempty"`
}
