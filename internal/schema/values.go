package schema

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/regent/regent/cluster"
)

// typeNames says what a value of each type is, as an error puts it.
var typeNames = map[cluster.SettingType]string{
	cluster.StringSetting: "text",
	cluster.BoolSetting:   "true or false",
	cluster.Int32Setting:  "a whole number",
	cluster.Int64Setting:  "a whole number",
	cluster.FloatSetting:  "a number",
	cluster.ListSetting:   "a list",
}

func isNumber(t cluster.SettingType) bool {
	return t == cluster.Int32Setting || t == cluster.Int64Setting || t == cluster.FloatSetting
}

// bounds returns the least and the greatest number that a setting takes.
func bounds(spec cluster.SettingSpec) (least, greatest float64) {
	least, greatest = -math.MaxFloat64, math.MaxFloat64
	if spec.Min != nil {
		least = *spec.Min
	}
	if spec.Max != nil {
		greatest = *spec.Max
	}
	return least, greatest
}

func validBounds(spec cluster.SettingSpec) bool {
	least, greatest := bounds(spec)
	return least <= greatest && !math.IsInf(least, 0) && !math.IsInf(greatest, 0)
}

// decimal leaves out what only Go reads as a number, such as 0x1p4, 1_000 and Inf.
var decimal = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

// fits reports whether text is a value of the setting.
func fits(spec cluster.SettingSpec, text string) bool {
	text = strings.TrimSpace(text)
	var err error
	switch spec.Type {
	case cluster.StringSetting:
		return isChoice(spec, text)
	case cluster.ListSetting:
		return text == "" || !slices.ContainsFunc(strings.Split(text, ","), func(item string) bool { return !isChoice(spec, strings.TrimSpace(item)) })
	case cluster.BoolSetting:
		return strings.EqualFold(text, "true") || strings.EqualFold(text, "false")
	case cluster.Int32Setting:
		_, err = strconv.ParseInt(text, 10, 32)
	case cluster.Int64Setting:
		_, err = strconv.ParseInt(text, 10, 64)
	case cluster.FloatSetting:
	}
	number, notFloat := strconv.ParseFloat(text, 64)
	least, greatest := bounds(spec)
	return err == nil && notFloat == nil && decimal.MatchString(text) && least <= number && number <= greatest
}

func isChoice(spec cluster.SettingSpec, text string) bool {
	return len(spec.Choices) == 0 || slices.Contains(spec.Choices, text)
}

// Expected says what a setting takes, as in "a whole number from 1 to 9".
func Expected(spec cluster.SettingSpec) string {
	choices := strings.Join(spec.Choices, ", ")
	switch {
	case choices != "" && spec.Type == cluster.ListSetting:
		return "a list out of " + choices
	case choices != "":
		return "one of " + choices
	}
	if spec.Type == cluster.Int32Setting && spec.Max == nil {
		spec.Max = new(float64(math.MaxInt32))
	}
	text, upTo := typeNames[spec.Type], " up to "
	if spec.Min != nil {
		text, upTo = text+" from "+strconv.FormatFloat(*spec.Min, 'f', -1, 64), " to "
	}
	if spec.Max != nil {
		text += upTo + strconv.FormatFloat(*spec.Max, 'f', -1, 64)
	}
	return text
}
