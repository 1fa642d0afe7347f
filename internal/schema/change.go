package schema

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/regent/regent/cluster"
)

// EditsLists reports whether a change appends or subtracts, so that [Schema.Apply] needs
// the parent's settings.
func EditsLists(c cluster.SettingsChange) bool { return slices.ContainsFunc(c.Edits, editsList) }

func editsList(e cluster.Edit) bool {
	return e.Op == cluster.EditAppend || e.Op == cluster.EditSubtract
}

// Apply returns what an entity's stored settings become. parent holds those of its [Parent].
//
// Only the edited keys are checked, so a bad value that was stored before its key was
// declared does not block other changes.
func (s *Schema) Apply(c cluster.SettingsChange, stored, parent cluster.Settings) (cluster.Settings, error) {
	start := cluster.Settings{}
	if !c.Replace {
		maps.Copy(start, stored)
	}
	if Parent(c.Entity) == c.Entity {
		parent = nil
	}
	inherited := s.inherited(c.Entity.Type, parent)
	for _, e := range c.Edits {
		spec, declared := s.specs[c.Entity.Type][e.Key]
		if !declared || !editsList(e) {
			continue
		}
		if spec.Type != cluster.ListSetting {
			return nil, cluster.ErrInvalidSettings.Errorf("%s is not a list, so nothing can be appended or subtracted: set it to %s", e.Key, Expected(spec))
		}
		for _, layer := range []cluster.Settings{start, inherited, {e.Key: spec.Default}} {
			if value, set := layer[e.Key]; set {
				start[e.Key] = value
				break
			}
		}
	}
	c.Replace = false
	next, err := c.Apply(start)
	if err != nil {
		return nil, err
	}
	for _, e := range c.Edits {
		if value, set := next[e.Key]; set {
			if err := s.check(c.Entity.Type, e.Key, value); err != nil {
				return nil, err
			}
		}
	}
	return next, nil
}

func (s *Schema) check(t cluster.EntityType, key, value string) error {
	spec, declared := s.specs[t][key]
	switch {
	case !declared || fits(spec, value):
		return nil
	case s.secrets.Covers(key):
		return cluster.ErrInvalidSettings.Errorf("%s must be %s", key, Expected(spec))
	}
	return cluster.ErrInvalidSettings.Errorf("%s must be %s, not %.60q", key, Expected(spec), value)
}

// ForNewTopics returns a validator that checks every key, and then asks service, which may be nil.
func (s *Schema) ForNewTopics(service cluster.SettingsValidator) cluster.SettingsValidator {
	service = s.Discreet(service)
	return func(e cluster.Entity, settings cluster.Settings) error {
		for _, key := range slices.Sorted(maps.Keys(settings)) {
			if err := s.check(e.Type, key, settings[key]); err != nil {
				return err
			}
		}
		return service(e, settings)
	}
}

// Discreet returns a validator that asks service, which may be nil, and takes sensitive
// values out of its refusals. The service sees stored values that the sender may not.
func (s *Schema) Discreet(service cluster.SettingsValidator) cluster.SettingsValidator {
	return func(e cluster.Entity, settings cluster.Settings) error {
		if service == nil {
			return nil
		}
		refusal := service(e, settings)
		if refusal == nil {
			return nil
		}
		_, keys := s.secrets.Withhold(settings)
		// The longest goes first, since one value may contain another.
		slices.SortFunc(keys, func(a, b string) int { return cmp.Compare(len(settings[b]), len(settings[a])) })
		var pairs []string
		for _, key := range keys {
			if value := settings[key]; value != "" {
				pairs = append(pairs, strconv.Quote(value), Withheld, value, Withheld)
			}
		}
		return errors.New(strings.NewReplacer(pairs...).Replace(refusal.Error()))
	}
}

// Withheld stands for a sensitive value in text that people read.
const Withheld = "(withheld)"
