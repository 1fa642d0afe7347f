package client

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
)

// topic reads one topic's assignment, without states.
func (c *Client) topic(ctx context.Context, name string) (Topic, error) {
	if err := cluster.ValidateTopicName(name); err != nil {
		return Topic{}, err
	}
	return read(ctx, c, func(ctx context.Context, r *reader) (Topic, error) {
		topics, err := r.assignments(ctx, []string{name})
		if err != nil {
			return Topic{}, err
		}
		if len(topics) == 0 {
			return Topic{}, unknownTopic(name)
		}
		return topics[0], r.settings(ctx, topics)
	})
}

// askAboutTopic sends a request about one topic, and returns that topic's refusal.
func (c *Client) askAboutTopic(ctx context.Context, req cluster.RequestFor[*cluster.TopicsResponse]) (repeated bool, err error) {
	resp, repeated, err := ask(ctx, c, req)
	if err != nil {
		return repeated, err
	}
	result, err := only(resp.Results)
	if err != nil {
		return repeated, err
	}
	return repeated, result.Err
}

// CreateTopic creates a topic and returns it once its partitions have leaders.
// A count left at zero is the controller's default.
func (c *Client) CreateTopic(ctx context.Context, t cluster.NewTopic) (Topic, error) {
	for _, count := range []*int32{&t.Partitions, &t.ReplicationFactor} {
		if *count == 0 {
			*count = cluster.UseDefault
		}
	}
	if err := t.Validate(); err != nil {
		return Topic{}, err
	}
	// Known to be absent now, a topic that turns up later may be this request's.
	switch existing, err := c.topic(ctx, t.Name); {
	case err == nil && existing.Deleting:
		return Topic{}, cluster.ErrTopicExists.Errorf("topic %s is still being deleted", t.Name)
	case err == nil:
		return Topic{}, cluster.ErrTopicExists.Errorf("topic %s already exists", t.Name)
	case !errors.Is(err, cluster.ErrUnknownTopicOrPartition):
		return Topic{}, err
	}
	repeated, err := c.askAboutTopic(ctx, &cluster.CreateTopicsRequest{Topics: []cluster.NewTopic{t}})
	if repeated && errors.Is(err, cluster.ErrTopicExists) {
		if found, readErr := c.topic(ctx, t.Name); readErr != nil {
			err = gaveUp(ctx, readErr, true)
		} else if createdAs(found, t) {
			err = nil
		}
	}
	if err != nil {
		return Topic{}, err
	}
	return c.awaitLeaders(ctx, t.Name, 0)
}

func createdAs(found Topic, t cluster.NewTopic) bool {
	switch {
	case found.Deleting || found.Unreadable || !maps.Equal(found.Settings, t.Settings):
		return false
	case len(t.Assignment) > 0:
		return assignedAs(found.Partitions, t.Assignment)
	}
	return (t.Partitions == cluster.UseDefault || len(found.Partitions) == int(t.Partitions)) &&
		(t.ReplicationFactor == cluster.UseDefault || len(found.Partitions[0].Origin()) == int(t.ReplicationFactor))
}

func assignedAs(partitions []cluster.Partition, lists [][]cluster.BrokerID) bool {
	return slices.EqualFunc(partitions, lists, func(p cluster.Partition, replicas []cluster.BrokerID) bool {
		return slices.Equal(p.Origin(), replicas)
	})
}

// ExpandTopic adds partitions, and returns the topic once they have leaders.
func (c *Client) ExpandTopic(ctx context.Context, e cluster.Expansion) (Topic, error) {
	before, err := c.topic(ctx, e.Name)
	if err != nil {
		return Topic{}, err
	}
	had := len(before.Partitions)
	if had > 0 {
		if err := e.Validate(had, len(before.Partitions[0].Target())); err != nil {
			return Topic{}, err
		}
	}
	repeated, err := c.askAboutTopic(ctx, &cluster.CreatePartitionsRequest{Topics: []cluster.Expansion{e}})
	if repeated && errors.Is(err, cluster.ErrInvalidPartitions) {
		if found, readErr := c.topic(ctx, e.Name); readErr != nil {
			err = gaveUp(ctx, readErr, true)
		} else if n := len(found.Partitions); n == int(e.Partitions) && n > had && (len(e.Assignment) == 0 || assignedAs(found.Partitions[had:], e.Assignment)) {
			err = nil
		}
	}
	if err != nil {
		return Topic{}, err
	}
	return c.awaitLeaders(ctx, e.Name, had)
}

// awaitLeaders waits until each partition from first on has had a leader, unless
// none of its replicas is live.
func (c *Client) awaitLeaders(ctx context.Context, name string, first int) (Topic, error) {
	bounded, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
	defer cancel()
	for pace := (backoff{}); ; {
		d, err := c.Describe(bounded, name)
		if err == nil {
			t := d.Topics[0]
			if len(t.Partitions) > first && !slices.ContainsFunc(t.Partitions[first:], func(p cluster.Partition) bool {
				return !p.HasState() && len(p.Offline) < len(p.Replicas)
			}) {
				return t, nil
			}
			err = errors.New("not every partition has a leader yet")
		}
		if !pace.wait(bounded) {
			return Topic{}, cluster.ErrTimedOut.Errorf("the controller accepted the change to topic %s, but: %v", name, err)
		}
	}
}

// DeleteTopic marks a topic for deletion, and returns its assignment as it was.
// The deletion itself waits for every replica's broker; see [Client.AwaitDeletion].
func (c *Client) DeleteTopic(ctx context.Context, name string) (Topic, error) {
	t, err := c.topic(ctx, name)
	if err != nil || t.Deleting {
		return t, err
	}
	// By id, a repeated request cannot hit a new topic of the same name.
	ref := cluster.TopicRef{ID: t.ID}
	if t.ID.IsZero() {
		ref.Name = name
	}
	repeated, err := c.askAboutTopic(ctx, &cluster.DeleteTopicsRequest{Topics: []cluster.TopicRef{ref}})
	if repeated && isAny(err, cluster.ErrUnknownTopicID, cluster.ErrUnknownTopicOrPartition) {
		err = nil
	}
	return t, err
}

// AwaitDeletion returns once t is gone from the store, or ctx ends.
func (c *Client) AwaitDeletion(ctx context.Context, t Topic) error {
	for pace := (backoff{}); ; {
		found, err := c.topic(ctx, t.Name)
		switch {
		case errors.Is(err, cluster.ErrUnknownTopicOrPartition), err == nil && !t.ID.IsZero() && !found.ID.IsZero() && found.ID != t.ID:
			return nil
		case err != nil && !transient(err):
			return err
		case !pace.wait(ctx):
			return ctx.Err()
		}
	}
}
