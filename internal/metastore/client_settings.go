package metastore

import (
	"context"
	"maps"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// Entities is [Session.Entities] as a step of the job.
func (j *Job) Entities(ctx context.Context, t cluster.EntityType) ([]cluster.Entity, error) {
	return step(ctx, j, func(ctx context.Context, s *Session) ([]cluster.Entity, error) { return s.Entities(ctx, t) })
}

// Settings returns what is stored for each entity, in the same order. It does
// not check that a topic exists.
func (j *Job) Settings(ctx context.Context, entities []cluster.Entity) ([]EntitySettings, error) {
	all := make([]EntitySettings, 0, len(entities))
	err := readEach(ctx, j, "reading settings", entities, layout.SettingsPath, func(e cluster.Entity, node coord.Node) {
		settings, _, err := decodeEntitySettings(e, node)
		all = append(all, EntitySettings{Entity: e, Settings: settings, Err: err})
		if err == nil {
			return
		}
		topic := ""
		if e.Type == cluster.TopicEntity {
			topic = e.Name
		}
		_, _, cause := layout.DecodeSettings(node.Data) // A note names the path already.
		j.note(topic, layout.SettingsPath(e), cause)
	})
	return all, err
}

// ExistingTopics is [Session.ExistingTopics] for any number of names.
func (j *Job) ExistingTopics(ctx context.Context, names []string) (map[string]bool, error) {
	existing := make(map[string]bool, len(names))
	return existing, inSteps(j, "reading topics", names, func(some []string) error {
		found, err := step(ctx, j, func(ctx context.Context, s *Session) (map[string]bool, error) { return s.ExistingTopics(ctx, some) })
		maps.Copy(existing, found)
		return err
	})
}
