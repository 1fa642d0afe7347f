package metastore

import (
	"context"
	"slices"
	"strings"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/xslices"
)

// EntitySettings is what is stored for one entity itself, without defaults.
type EntitySettings struct {
	Entity cluster.Entity
	// Settings is empty if the entity has no node, and nil if Err is set.
	Settings cluster.Settings
	// Err says why the entity's node cannot be read.
	Err error
}

// Settings reads the settings of any number of entities at once, and returns them
// in the same order. It does not check that a topic exists.
func (s *Session) Settings(ctx context.Context, entities ...cluster.Entity) ([]EntitySettings, error) {
	for _, e := range entities {
		if err := e.Validate(); err != nil {
			return nil, err
		}
	}
	mayExist, err := s.mayHaveSettings(ctx, len(entities))
	if err != nil {
		return nil, err
	}
	results := make([]EntitySettings, len(entities))
	var read []*EntitySettings
	for i, e := range entities {
		if results[i].Entity = e; mayExist(e) {
			read = append(read, &results[i])
		} else {
			results[i].Settings = cluster.Settings{}
		}
	}
	nodes, err := s.conn.GetMany(ctx, xslices.Map(read, func(r *EntitySettings) string { return layout.SettingsPath(r.Entity) }))
	if err != nil {
		return nil, err
	}
	for i, r := range read {
		r.Settings, _, r.Err = decodeEntitySettings(r.Entity, nodes[i])
	}
	return results, nil
}

// mayHaveSettings returns a test that spares a large read the nodes that do not exist. In the
// compact layout most topics have none, so one listing takes the place of all those reads.
func (s *Session) mayHaveSettings(ctx context.Context, entities int) (func(cluster.Entity) bool, error) {
	const many = 500
	all := func(cluster.Entity) bool { return true }
	if entities < many {
		return all, nil
	}
	if topics, err := s.layout(ctx); err != nil || topics.name() != cluster.LayoutCompact {
		return all, err
	}
	names, err := s.children(ctx, layout.SettingsFolder(cluster.TopicEntity))
	slices.Sort(names)
	return func(e cluster.Entity) bool {
		_, listed := slices.BinarySearch(names, e.Name)
		return listed || e.Type != cluster.TopicEntity
	}, err
}

func decodeEntitySettings(e cluster.Entity, node coord.Node) (cluster.Settings, layout.Extra, error) {
	settings, extra, err := layout.DecodeSettings(node.Data)
	if err != nil {
		return nil, "", cluster.ErrInvalidSettings.Errorf("%s cannot be read: %v", layout.SettingsPath(e), err)
	}
	return settings, extra, nil
}

// Entities returns the entities of a type that have a settings node, sorted by
// name. It passes over nodes that belong to no entity.
func (s *Session) Entities(ctx context.Context, t cluster.EntityType) ([]cluster.Entity, error) {
	if err := (cluster.Entity{Type: t, Name: "0"}).Validate(); err != nil {
		return nil, err
	}
	names, err := s.children(ctx, layout.SettingsFolder(t))
	if err != nil {
		return nil, err
	}
	var entities []cluster.Entity
	for _, name := range names {
		if e, ok := layout.EntityNamed(t, name); ok {
			entities = append(entities, e)
		}
	}
	slices.SortFunc(entities, func(a, b cluster.Entity) int { return strings.Compare(a.Name, b.Name) })
	return entities, nil
}

// ExistingTopics returns the set of those named topics that exist, without
// listing all topics.
func (s *Session) ExistingTopics(ctx context.Context, names []string) (map[string]bool, error) {
	topics, err := s.layout(ctx)
	if err != nil {
		return nil, err
	}
	return topics.existing(ctx, s, names)
}
