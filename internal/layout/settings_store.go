package layout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// ReadSettings returns what is stored for an entity, which is nothing if it has
// no node. It does not check that a topic exists.
func ReadSettings(ctx context.Context, s *coord.Session, e cluster.Entity) (cluster.Settings, error) {
	if err := e.Validate(); err != nil {
		return nil, err
	}
	stored, err := readSettings(ctx, s, e)
	return stored.settings, err
}

type storedSettings struct {
	node     coord.Node
	settings cluster.Settings
	extra    Extra
}

func readSettings(ctx context.Context, s *coord.Session, e cluster.Entity) (stored storedSettings, err error) {
	path := SettingsPath(e)
	if stored.node, err = s.Get(ctx, path); err != nil && !errors.Is(err, coord.ErrNoNode) {
		return stored, err
	}
	if stored.settings, stored.extra, err = DecodeSettings(stored.node.Data); err != nil {
		return stored, cluster.ErrInvalidSettings.Errorf("%s cannot be read: %v", path, err)
	}
	return stored, nil
}

// ListEntities returns the entities of a type that have a node, sorted by name.
// It passes over nodes that are no entity's.
func ListEntities(ctx context.Context, s *coord.Session, t cluster.EntityType) ([]cluster.Entity, error) {
	if err := (cluster.Entity{Type: t, Name: "0"}).Validate(); err != nil {
		return nil, err
	}
	names, err := s.Children(ctx, configRoot+"/"+string(t))
	if err != nil && !errors.Is(err, coord.ErrNoNode) {
		return nil, err
	}
	var entities []cluster.Entity
	for _, name := range names {
		if e, err := parseEntity(string(t), name); err == nil && entityPath(e) == string(t)+"/"+name {
			entities = append(entities, e)
		}
	}
	slices.SortFunc(entities, func(a, b cluster.Entity) int { return strings.Compare(a.Name, b.Name) })
	return entities, nil
}

// ChangeSettings applies a change to what is stored, and announces it in the
// same transaction. Concurrent changes all take effect, one after the other.
// An error means that nothing changed, unless it matches [coord.ErrUnknownOutcome].
func ChangeSettings(ctx context.Context, s *coord.Session, c cluster.SettingsChange, v cluster.SettingsValidator, validateOnly bool) error {
	if err := c.Entity.Validate(); err != nil {
		return err
	}
	for range maxAttempts {
		stored, next, err := prepareSettings(ctx, s, c, v)
		if err != nil || validateOnly {
			return err
		}
		ops, err := settingsOps(ctx, s, c.Entity, stored, next)
		if err != nil {
			return err
		}
		_, err = s.Commit(ctx, ops...)
		switch {
		case errors.Is(err, coord.ErrUnknownOutcome):
			if applied, err := settleSettings(ctx, s, c.Entity, stored, next); applied || err != nil {
				return err
			}
		case errors.Is(err, coord.ErrNoNode):
			// The next read tells if it was the topic or its settings that went.
			if err := errors.Join(s.EnsurePath(ctx, configRoot+"/"+string(c.Entity.Type)), s.EnsurePath(ctx, ConfigChanges)); err != nil {
				return err
			}
		case !errors.Is(err, coord.ErrBadVersion) && !errors.Is(err, coord.ErrExists) && !errors.Is(err, coord.ErrNotEmpty):
			return err
		}
	}
	return cluster.ErrBusy.Errorf("the settings of %.80q were not changed: %d attempts met other writers", c.Entity, maxAttempts)
}

// prepareSettings returns what is stored, and the valid settings to replace it.
func prepareSettings(ctx context.Context, s *coord.Session, c cluster.SettingsChange, v cluster.SettingsValidator) (stored storedSettings, next cluster.Settings, err error) {
	if c.Entity.Type == cluster.TopicEntity {
		if _, err := s.Get(ctx, TopicPath(c.Entity.Name)); errors.Is(err, coord.ErrNoNode) {
			return stored, nil, cluster.ErrUnknownTopicOrPartition.Errorf("topic %s does not exist", c.Entity.Name)
		} else if err != nil {
			return stored, nil, err
		}
	}
	if stored, err = readSettings(ctx, s, c.Entity); err != nil {
		return stored, nil, err
	}
	if next, err = c.Apply(stored.settings); err != nil {
		return stored, nil, err
	}
	return stored, next, cluster.ValidateSettings(c.Entity, next, v)
}

func settingsOps(ctx context.Context, s *coord.Session, e cluster.Entity, stored storedSettings, next cluster.Settings) ([]coord.Op, error) {
	path, data := SettingsPath(e), EncodeSettings(next, stored.extra)
	ops := []coord.Op{SettingsNoticeOp(e)}
	if e.Type == cluster.TopicEntity {
		ops = append(ops, coord.Check(TopicPath(e.Name), coord.AnyVersion))
	}
	// Clients and users come and go, so one without settings keeps no node.
	unneeded := hasFreeNames(e.Type) && len(next) == 0 && stored.extra == ""
	switch {
	case !stored.node.Exists && unneeded:
		return ops, nil
	case !stored.node.Exists:
		return slices.Insert(ops, 0, coord.Create(path, data)), nil
	case unneeded:
		children, err := s.Children(ctx, path)
		if err != nil && !errors.Is(err, coord.ErrNoNode) {
			return nil, err
		}
		if len(children) == 0 {
			return slices.Insert(ops, 0, coord.Delete(path, stored.node.Version)), nil
		}
	}
	return slices.Insert(ops, 0, coord.Set(path, data, stored.node.Version)), nil
}

// settleSettings finds out whether a write with an unknown outcome is what the
// store now holds. If it applied and another has followed, making the change
// once more is harmless: every edit is idempotent.
func settleSettings(ctx context.Context, s *coord.Session, e cluster.Entity, before storedSettings, next cluster.Settings) (applied bool, err error) {
	var now storedSettings
	if err = s.Settle(ctx); err == nil {
		now, err = readSettings(ctx, s, e)
	}
	if err != nil {
		return false, fmt.Errorf("%w: %w", coord.ErrUnknownOutcome, err)
	}
	written := now.node.Created != before.node.Created || now.node.Version != before.node.Version
	return written && maps.Equal(now.settings, next), nil
}
