package cli

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/schema"
)

// settingsParser reads the KEY=VALUE arguments of a command. Its errors repeat no value,
// which may be a secret.
//
// Kafka's tools take several settings in one argument, with commas between them, and people
// type that here too. But a value may have commas of its own. So an argument is split only
// if all its keys are known ones, and is refused if it merely looks like several.
type settingsParser struct {
	entity cluster.EntityType
	// literal takes each argument as one setting, exactly as it is.
	literal bool
}

func (p *settingsParser) addFlag(f *pflag.FlagSet) {
	f.BoolVar(&p.literal, "literal", false, "take each setting exactly as it is typed, whatever commas and brackets it has")
}

func (p *settingsParser) parse(args []string) (cluster.Settings, error) {
	known, err := schema.New(schema.Kafka(), false)
	if err != nil {
		return nil, err
	}
	settings := cluster.Settings{}
	for i, arg := range args {
		pairs := []string{arg}
		if !p.literal {
			pairs = splitSettings(arg)
		}
		for _, pair := range pairs {
			key, value, ok := strings.Cut(pair, "=")
			if key = strings.TrimSpace(key); !ok || key == "" {
				return nil, usagef("setting %d is not of the form KEY=VALUE", i+1)
			}
			spec, declared := known.Spec(p.entity, key)
			if len(pairs) > 1 && (!declared || spec.Sensitive) {
				return nil, usagef("setting %d looks like several: give each its own argument or --config, as in a=1 b=2 and not a=1,b=2; if it is one value, add --literal", i+1)
			}
			if _, twice := settings[key]; twice {
				return nil, usagef("setting %.60q is given twice", key)
			}
			if !p.literal && spec.Type == cluster.ListSetting {
				value = withoutBrackets(value)
			}
			settings[key] = value
		}
	}
	return settings, asUsage(cluster.ValidateSettings(cluster.Entity{}, settings, nil))
}

// keys reads the arguments that name settings to remove.
func (p *settingsParser) keys(args []string) ([]string, error) {
	var keys []string
	for _, arg := range args {
		if name, _, valued := strings.Cut(arg, "="); valued {
			return nil, usagef("give %.60q without a value", name)
		}
		items := []string{arg}
		if !p.literal {
			items = splitList(arg)
		}
		if slices.Contains(items, "") {
			return nil, usagef("%.60q has an empty key", arg)
		}
		keys = append(keys, items...)
	}
	return keys, nil
}

var nextKey = regexp.MustCompile(`^,\s*[A-Za-z_][A-Za-z0-9._-]*\s*=`)

// splitSettings cuts text at each comma that stands before "KEY=", outside brackets and quotes.
func splitSettings(text string) (pairs []string) {
	start, depth, quoted := 0, 0, false
	for i, r := range text {
		switch {
		case r == '"':
			quoted = !quoted
		case quoted:
		case r == '[' || r == '{' || r == '(':
			depth++
		case r == ']' || r == '}' || r == ')':
			depth = max(depth-1, 0)
		case r == ',' && depth == 0 && nextKey.MatchString(text[i:]):
			pairs, start = append(pairs, text[start:i]), i+1
		}
	}
	return append(pairs, text[start:])
}

// withoutBrackets takes off the brackets with which Kafka's tools keep a list together.
func withoutBrackets(list string) string {
	if trimmed := strings.TrimSpace(list); strings.HasPrefix(trimmed, "[") && strings.HasSuffix(trimmed, "]") {
		return trimmed[1 : len(trimmed)-1]
	}
	return list
}
