package client

import (
	"cmp"
	"context"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/metastore"
	"github.com/regent/regent/internal/schema"
	"github.com/regent/regent/internal/xslices"
)

// Settings returns what is stored for the entity itself, without defaults. Sensitive
// values are among them, so use [Client.AllSettings] for what is to be shown.
func (c *Client) Settings(ctx context.Context, e cluster.Entity) (cluster.Settings, error) {
	if err := e.Validate(); err != nil {
		return nil, err
	}
	return inJob(ctx, c, func(job *metastore.Job) (cluster.Settings, error) {
		stored, err := job.Settings(ctx, []cluster.Entity{e})
		if err != nil {
			return nil, err
		}
		read := []EntitySettings{{Entity: e, Settings: stored[0].Settings, Err: stored[0].Err}}
		if err := refuseMissingTopics(ctx, job, e.Type, read); err != nil {
			return nil, err
		}
		return read[0].Settings, read[0].Err
	})
}

// DescribeSettings returns all that applies to the entity, with the declarations of the
// service's schema and without sensitive values. It asks a running node, which has that schema.
func (c *Client) DescribeSettings(ctx context.Context, e cluster.Entity) (cluster.SettingsResult, error) {
	if err := e.Validate(); err != nil {
		return cluster.SettingsResult{}, err
	}
	resp, err := askAnyNode(ctx, c, &cluster.DescribeSettingsRequest{Entities: []cluster.Entity{e}})
	if err != nil {
		return cluster.SettingsResult{}, err
	}
	result, err := only(resp.Results)
	return result, cmp.Or(err, result.Err)
}

// Entities lists the entities of one type that have a settings node.
func (c *Client) Entities(ctx context.Context, t cluster.EntityType) ([]cluster.Entity, error) {
	_, entities, err := c.listEntities(ctx, t, nil)
	return entities, err
}

// listEntities returns the named entities, or all that have a settings node if none is named.
func (c *Client) listEntities(ctx context.Context, t cluster.EntityType, names []string) (*metastore.Job, []cluster.Entity, error) {
	entities := xslices.Map(names, func(name string) cluster.Entity { return cluster.Entity{Type: t, Name: name} })
	for _, e := range append([]cluster.Entity{{Type: t, Name: "0"}}, entities...) {
		if err := e.Validate(); err != nil {
			return nil, nil, err
		}
	}
	job, err := c.begin(ctx)
	if err == nil && len(names) == 0 {
		entities, err = job.Entities(ctx, t)
	}
	return job, entities, err
}

// EntitySettings is what is stored for one entity itself, as it may be shown.
type EntitySettings struct {
	Entity cluster.Entity
	// Settings lacks the entity's sensitive settings, whose keys are in Withheld.
	Settings cluster.Settings
	Withheld []string
	// Err says why this entity's settings could not be read, as when its topic does not exist.
	Err error
}

// AllSettings reads, in bulk, the settings of the named entities, or of all that
// [Client.Entities] lists if none is named.
func (c *Client) AllSettings(ctx context.Context, t cluster.EntityType, names ...string) ([]EntitySettings, error) {
	job, entities, err := c.listEntities(ctx, t, names)
	if err != nil {
		return nil, err
	}
	all, err := readPublicSettings(ctx, job, entities)
	if err != nil {
		return nil, err
	}
	return all, refuseMissingTopics(ctx, job, t, all)
}

// readPublicSettings reads the settings of entities, and withholds the sensitive ones.
func readPublicSettings(ctx context.Context, job *metastore.Job, entities []cluster.Entity) ([]EntitySettings, error) {
	stored, err := job.Settings(ctx, entities)
	var secrets schema.Secrets
	if err == nil && slices.ContainsFunc(stored, func(s metastore.EntitySettings) bool { return len(s.Settings) > 0 }) {
		secrets, err = job.Secrets(ctx)
	}
	if err != nil {
		return nil, err
	}
	return xslices.Map(stored, func(s metastore.EntitySettings) EntitySettings {
		public, withheld := secrets.Withhold(s.Settings)
		return EntitySettings{s.Entity, public, withheld, s.Err}
	}), nil
}

// refuseMissingTopics replaces the settings of each topic that does not exist with an error.
func refuseMissingTopics(ctx context.Context, job *metastore.Job, t cluster.EntityType, all []EntitySettings) error {
	if t != cluster.TopicEntity {
		return nil
	}
	existing, err := job.ExistingTopics(ctx, xslices.Map(all, func(s EntitySettings) string { return s.Entity.Name }))
	if err != nil {
		return err
	}
	for i, s := range all {
		if !existing[s.Entity.Name] {
			all[i] = EntitySettings{Entity: s.Entity, Err: unknownTopic(s.Entity.Name)}
		}
	}
	return nil
}

// ChangeSettings applies a change, whole or not at all. It goes through a running
// node, so that the service's own validation applies, but needs no controller.
func (c *Client) ChangeSettings(ctx context.Context, change cluster.SettingsChange) error {
	if err := change.Entity.Validate(); err != nil {
		return err
	}
	resp, err := askAnyNode(ctx, c, &cluster.AlterSettingsRequest{Changes: []cluster.SettingsChange{change}})
	if err != nil {
		return err
	}
	result, err := only(resp.Results)
	if err != nil {
		return err
	}
	return result.Err
}
