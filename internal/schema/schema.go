// Package schema applies a service's declared settings: it checks values, edits lists,
// fills in defaults and withholds secrets. It does no I/O.
package schema

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/regent/regent/cluster"
)

// Schema is a service's declared settings together with Regent's own. It never changes.
// The zero value declares nothing.
type Schema struct {
	specs map[cluster.EntityType]map[string]cluster.SettingSpec
	// secrets has the keys that the service declares as sensitive.
	secrets Secrets
}

// own returns the settings that Regent itself acts on.
func own(uncleanElection bool) []cluster.SettingSpec {
	return []cluster.SettingSpec{{
		Entity: cluster.TopicEntity, Key: cluster.SettingMinISR, BrokerKey: cluster.SettingMinISR,
		Type: cluster.Int32Setting, Default: "1", Min: new(1.0),
		Description: "A leader takes writes only while at least this many replicas are in sync.",
	}, {
		Entity: cluster.TopicEntity, Key: cluster.SettingUncleanElection, BrokerKey: cluster.SettingUncleanElection,
		Type: cluster.BoolSetting, Default: fmt.Sprint(uncleanElection),
		Description: "Whether a partition whose in-sync replicas are all down may elect another replica, which can lose data.",
	}}
}

// New checks a service's declarations. uncleanElection is the default of
// [cluster.SettingUncleanElection].
func New(declared []cluster.SettingSpec, uncleanElection bool) (*Schema, error) {
	s := &Schema{specs: map[cluster.EntityType]map[string]cluster.SettingSpec{}, secrets: SecretsOf(declared)}
	for _, spec := range append(own(uncleanElection), declared...) {
		spec.Choices = slices.Clone(spec.Choices)
		err := s.add(spec)
		if err == nil && spec.BrokerKey != "" {
			spec.Entity, spec.Key, spec.BrokerKey = cluster.BrokerEntity, spec.BrokerKey, ""
			err = s.add(spec)
		}
		if err != nil {
			return nil, fmt.Errorf("setting %.60q of %.20s: %w", spec.Key, spec.Entity, err)
		}
	}
	return s, nil
}

// keyForm also makes a key fit to name a node in the store.
var keyForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,248}$`)

func (s *Schema) add(spec cluster.SettingSpec) error {
	_, twice := s.specs[spec.Entity][spec.Key]
	_, known := typeNames[spec.Type]
	switch err := (cluster.Entity{Type: spec.Entity, Name: "0"}).Validate(); {
	case err != nil:
		return err
	case !keyForm.MatchString(spec.Key):
		return errors.New("a key starts with a letter or a digit, and has at most 249 of those, '.', '_' and '-'")
	case twice:
		return errors.New("it is declared twice, or is one that Regent declares")
	case !known:
		return fmt.Errorf("%.20q is not a type of setting", spec.Type)
	case spec.BrokerKey != "" && spec.Entity != cluster.TopicEntity:
		return errors.New("only a topic's setting can have a BrokerKey")
	case len(spec.Choices) > 0 && spec.Type != cluster.StringSetting && spec.Type != cluster.ListSetting:
		return errors.New("only a string or a list can have Choices")
	case (spec.Min != nil || spec.Max != nil) && !isNumber(spec.Type):
		return errors.New("only a number can have a Min or a Max")
	case !validBounds(spec):
		return errors.New("its Min and Max must be finite, with Min not above Max")
	case spec.Default != "" && !fits(spec, spec.Default):
		return fmt.Errorf("its default must be %s", Expected(spec))
	}
	if s.specs[spec.Entity] == nil {
		s.specs[spec.Entity] = map[string]cluster.SettingSpec{}
	}
	s.specs[spec.Entity][spec.Key] = spec
	return nil
}

// Secrets returns the keys that the service declares as sensitive.
func (s *Schema) Secrets() Secrets { return s.secrets }

// Spec returns the declaration of a key, and whether there is one.
func (s *Schema) Spec(t cluster.EntityType, key string) (cluster.SettingSpec, bool) {
	spec, declared := s.specs[t][key]
	return spec, declared
}

// Parent returns the entity that holds e's defaults. A default entity is its own parent.
func Parent(e cluster.Entity) cluster.Entity {
	if e.Type == cluster.TopicEntity {
		e.Type = cluster.BrokerEntity
	}
	return cluster.Entity{Type: e.Type, Name: cluster.DefaultEntity}
}

// inherited returns what applies to the entities of a type, out of their parent's settings.
func (s *Schema) inherited(t cluster.EntityType, parent cluster.Settings) cluster.Settings {
	if t != cluster.TopicEntity || parent == nil {
		return parent
	}
	inherited := cluster.Settings{}
	for key, spec := range s.specs[t] {
		if value, set := parent[spec.BrokerKey]; set && spec.BrokerKey != "" {
			inherited[key] = value
		}
	}
	return inherited
}

// sorted returns the declarations of a type in the order of their keys.
func (s *Schema) sorted(t cluster.EntityType) []cluster.SettingSpec {
	return slices.SortedFunc(maps.Values(s.specs[t]), func(a, b cluster.SettingSpec) int { return cmp.Compare(a.Key, b.Key) })
}
