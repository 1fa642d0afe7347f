package client

import (
	"context"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/metastore"
)

// Settings returns what is stored for the entity itself, without defaults.
func (c *Client) Settings(ctx context.Context, e cluster.Entity) (cluster.Settings, error) {
	if err := e.Validate(); err != nil {
		return nil, err
	}
	if e.Type == cluster.TopicEntity {
		if _, err := c.topic(ctx, e.Name); err != nil {
			return nil, err
		}
	}
	return inCluster(ctx, c, func(ctx context.Context, s *coord.Session) (cluster.Settings, error) {
		read, err := metastore.On(s).Settings(ctx, e)
		if err != nil {
			return nil, err
		}
		return read[0].Settings, read[0].Err
	})
}

// Entities lists the entities of one type that have a settings node.
func (c *Client) Entities(ctx context.Context, t cluster.EntityType) ([]cluster.Entity, error) {
	if err := (cluster.Entity{Type: t, Name: "0"}).Validate(); err != nil {
		return nil, err
	}
	return inCluster(ctx, c, func(ctx context.Context, s *coord.Session) ([]cluster.Entity, error) {
		return metastore.On(s).Entities(ctx, t)
	})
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
