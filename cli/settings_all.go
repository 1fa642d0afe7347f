package cli

import (
	"context"
	"maps"
	"slices"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

// settingInForce is one line of "configs get --all".
type settingInForce struct {
	Key string `json:"key"`
	// Value is nil for a key that has none, and for a sensitive one.
	Value *string `json:"value"`
	// Source is "own", "inherited" or "default".
	Source      string              `json:"source"`
	Sensitive   bool                `json:"sensitive"`
	Type        cluster.SettingType `json:"type,omitempty"`
	Description string              `json:"description,omitempty"`
}

// settingsInForce lists every key that is declared or set, in order.
func settingsInForce(described cluster.SettingsResult) []settingInForce {
	byKey := map[string]settingInForce{}
	for _, spec := range described.Declared {
		byKey[spec.Key] = settingInForce{Source: "default", Type: spec.Type, Description: spec.Description}
	}
	sources := []string{"default", "inherited", "own"}
	for i, layer := range []cluster.Settings{described.BuiltIn, described.Inherited, described.Own} {
		for key, value := range layer {
			s := byKey[key]
			s.Value, s.Source = &value, sources[i]
			byKey[key] = s
		}
	}
	all := []settingInForce{}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		s := byKey[key]
		if s.Key, s.Sensitive = key, slices.Contains(described.Sensitive, key); s.Sensitive {
			s.Value = nil
		}
		all = append(all, s)
	}
	return all
}

func showSettingsInForce(ctx context.Context, a *app, c *client.Client, e cluster.Entity) error {
	described, err := c.DescribeSettings(ctx, e)
	if err != nil {
		return err
	}
	all := settingsInForce(described)
	return a.result(all, func() {
		for _, s := range all {
			switch {
			case s.Sensitive:
				a.out.linef("%s %s  [%s]", s.Key, withheldText, s.Source)
			case s.Value == nil:
				a.out.linef("%s (no value)  [%s]", s.Key, s.Source)
			default:
				a.out.linef("%s=%s  [%s]", s.Key, *s.Value, s.Source)
			}
			if s.Description != "" {
				a.out.linef("    %s (%s)", s.Description, s.Type)
			}
		}
	})
}
