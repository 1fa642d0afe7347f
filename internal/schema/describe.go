package schema

import (
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
)

// Describer makes the descriptions of one request. Those of one type of entity share
// all but their own settings, so a description costs what the entity itself has set.
type Describer struct {
	schema  *Schema
	secrets Secrets
	stored  func(cluster.Entity) cluster.Settings
	shared  map[cluster.EntityType]cluster.SettingsResult
}

// Describer returns one that reads settings from stored. It withholds the given secrets
// as well as the schema's.
func (s *Schema) Describer(secrets Secrets, stored func(cluster.Entity) cluster.Settings) *Describer {
	return &Describer{s, s.secrets.With(secrets...), stored, map[cluster.EntityType]cluster.SettingsResult{}}
}

// Describe returns the values that apply to a valid entity.
func (d *Describer) Describe(e cluster.Entity) cluster.SettingsResult {
	result, ok := d.shared[e.Type]
	if !ok {
		result = d.describeType(e)
		d.shared[e.Type] = result
	}
	if result.Entity = e; Parent(e) == e {
		result.Inherited = nil
	}
	result.Own = d.blank(d.stored(e), &result)
	return result
}

func (d *Describer) describeType(e cluster.Entity) (result cluster.SettingsResult) {
	result.Declared = d.schema.sorted(e.Type)
	if len(result.Declared) > 0 {
		result.BuiltIn = cluster.Settings{}
	}
	parent := d.stored(Parent(e))
	for i := range result.Declared {
		spec := &result.Declared[i]
		if spec.Default != "" || spec.Type == cluster.ListSetting {
			result.BuiltIn[spec.Key] = spec.Default
		}
		if d.secrets.Covers(spec.Key) || d.secrets.Covers(spec.BrokerKey) {
			spec.Sensitive, spec.Default = true, ""
			result.Sensitive = append(result.Sensitive, spec.Key)
		}
	}
	result.BuiltIn = d.blank(result.BuiltIn, &result)
	result.Inherited = d.blank(d.schema.inherited(e.Type, parent), &result)
	return result
}

// blank returns a copy of a layer with its sensitive values empty, and lists their keys in result.
func (d *Describer) blank(layer cluster.Settings, result *cluster.SettingsResult) cluster.Settings {
	layer = maps.Clone(layer)
	var added []string
	for key := range layer {
		if _, listed := slices.BinarySearch(result.Sensitive, key); listed {
			layer[key] = ""
		} else if d.secrets.Covers(key) {
			layer[key], added = "", append(added, key)
		}
	}
	if len(added) > 0 {
		result.Sensitive = slices.Sorted(slices.Values(append(added, result.Sensitive...)))
	}
	return layer
}
