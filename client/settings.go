package client

import (
	"context"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/metastore"
)

// Settings returns what is stored for the entity itself, without defaults.
func (c *Client) Settings(ctx context.Context, e cluster.Entity) (cluster.Settings, error) {
	if err := e.Validate(); err != nil {
		return nil, err
	}
	job, err := c.begin(ctx)
	if err != nil {
		return nil, err
	}
	read, err := readSettings(ctx, job, e.Type, []cluster.Entity{e})
	if err != nil {
		return nil, err
	}
	return read[0].Settings, read[0].Err
}

// Entities lists the entities of one type that have a settings node.
func (c *Client) Entities(ctx context.Context, t cluster.EntityType) ([]cluster.Entity, error) {
	_, entities, err := c.listEntities(ctx, t)
	return entities, err
}

func (c *Client) listEntities(ctx context.Context, t cluster.EntityType) (*metastore.Job, []cluster.Entity, error) {
	if err := (cluster.Entity{Type: t, Name: "0"}).Validate(); err != nil {
		return nil, nil, err
	}
	job, err := c.begin(ctx)
	if err != nil {
		return nil, nil, err
	}
	entities, err := job.Entities(ctx, t)
	return job, entities, err
}

// EntitySettings is what [Client.Settings] returns for one entity.
type EntitySettings struct {
	Entity   cluster.Entity
	Settings cluster.Settings
	Err      error
}

// AllSettings reads, in bulk, the settings of all that [Client.Entities] lists.
func (c *Client) AllSettings(ctx context.Context, t cluster.EntityType) ([]EntitySettings, error) {
	job, entities, err := c.listEntities(ctx, t)
	if err != nil {
		return nil, err
	}
	return readSettings(ctx, job, t, entities)
}

// readSettings reads the settings of entities that are all of type t.
func readSettings(ctx context.Context, job *metastore.Job, t cluster.EntityType, entities []cluster.Entity) ([]EntitySettings, error) {
	stored, err := job.Settings(ctx, entities)
	if err != nil {
		return nil, err
	}
	all, names := make([]EntitySettings, len(stored)), make([]string, len(stored))
	for i, s := range stored {
		all[i], names[i] = EntitySettings{s.Entity, s.Settings, s.Err}, s.Entity.Name
	}
	if t != cluster.TopicEntity {
		return all, nil
	}
	existing, err := job.ExistingTopics(ctx, names)
	if err != nil {
		return nil, err
	}
	for i, name := range names {
		if !existing[name] {
			all[i].Settings, all[i].Err = nil, unknownTopic(name)
		}
	}
	return all, nil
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
