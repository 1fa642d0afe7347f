package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/defaults"
	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/metastore"
	"github.com/regent/regent/internal/schema"
)

// topic reads one topic's assignment, without states.
func (c *Client) topic(ctx context.Context, name string) (Topic, error) {
	if err := cluster.ValidateTopicName(name); err != nil {
		return Topic{}, err
	}
	return inJob(ctx, c, func(job *metastore.Job) (Topic, error) {
		stored, err := job.Assignments(ctx, []string{name})
		if err != nil {
			return Topic{}, err
		}
		if len(stored) == 0 {
			return Topic{}, unknownTopic(name)
		}
		topics := topicsOf(stored)
		err = readTopicSettings(ctx, job, topics)
		return topics[0], err
	})
}

// askAboutTopic sends a request about one topic, and returns that topic's id, if
// the answer has it, or its refusal.
func (c *Client) askAboutTopic(ctx context.Context, req cluster.RequestFor[*cluster.TopicsResponse]) (id cluster.TopicID, repeated bool, err error) {
	resp, repeated, err := ask(ctx, c, req)
	if err != nil {
		return id, repeated, err
	}
	result, err := only(resp.Results)
	if err != nil {
		return id, repeated, err
	}
	return result.ID, repeated, result.Err
}

// CreateTopic creates a topic and returns it once its partitions have leaders.
// A count left at zero is the controller's default. If someone deletes the topic
// before that, the error matches [cluster.ErrUnknownTopicOrPartition].
func (c *Client) CreateTopic(ctx context.Context, t cluster.NewTopic) (Topic, error) {
	t = defaults.NewTopic(t)
	if err := t.Validate(); err != nil {
		return Topic{}, err
	}
	// If the topic is absent now, one that turns up later may be this request's.
	switch existing, err := c.topic(ctx, t.Name); {
	case err == nil && existing.Deleting:
		return Topic{}, cluster.ErrTopicExists.Errorf("topic %s is still being deleted", t.Name)
	case err == nil:
		return Topic{}, cluster.ErrTopicExists.Errorf("topic %s already exists", t.Name)
	case !errors.Is(err, cluster.ErrUnknownTopicOrPartition):
		return Topic{}, err
	}
	id, repeated, err := c.askAboutTopic(ctx, &cluster.CreateTopicsRequest{Topics: []cluster.NewTopic{t}})
	if repeated && errors.Is(err, cluster.ErrTopicExists) {
		if found, readErr := c.topic(ctx, t.Name); readErr != nil {
			err = gaveUp(ctx, readErr, true)
		} else if createdAs(found, t) {
			id, err = found.ID, nil
		}
	}
	if err != nil {
		return Topic{}, err
	}
	return c.awaitLeaders(ctx, t.Name, id, 0)
}

func createdAs(found Topic, t cluster.NewTopic) bool {
	// Of a sensitive setting, only the key is known.
	public, withheld := schema.Secrets(found.Withheld).Withhold(t.Settings)
	switch {
	case found.Deleting || found.Unreadable || !maps.Equal(found.Settings, public) || !slices.Equal(found.Withheld, withheld):
		return false
	case !reflect.DeepEqual(found.SingleOwner(), t.SingleOwner):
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

// ExpandTopic adds partitions, and returns the topic once they have leaders. If
// someone deletes the topic before that, the error matches
// [cluster.ErrUnknownTopicOrPartition].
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
	_, repeated, err := c.askAboutTopic(ctx, &cluster.CreatePartitionsRequest{Topics: []cluster.Expansion{e}})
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
	return c.awaitLeaders(ctx, e.Name, before.ID, had)
}

// replaced reports whether found is a later topic than the one with the given id.
func replaced(id cluster.TopicID, found *Topic) bool {
	return !id.IsZero() && !found.ID.IsZero() && found.ID != id
}

// awaitLeaders waits until each partition from first on has had a leader, unless
// none of its replicas is live. It gives up when that can no longer happen, or
// when no further partition has got one within the client's timeout.
func (c *Client) awaitLeaders(ctx context.Context, name string, id cluster.TopicID, first int) (Topic, error) {
	fewest, advanced, controlled := math.MaxInt, time.Now(), time.Now()
	unfinished := func(cause error) (Topic, error) {
		return Topic{}, cluster.ErrTimedOut.Errorf("the controller accepted the change to topic %s, but: %v", name, cause)
	}
	for pause := newBackoff(); ; {
		d, err := c.Describe(ctx, name)
		if errors.Is(err, cluster.ErrUnknownTopicOrPartition) || err == nil && (d.Topics[0].Deleting || replaced(id, &d.Topics[0])) {
			return Topic{}, cluster.ErrUnknownTopicOrPartition.Errorf("topic %s was deleted before its new partitions had leaders", name)
		} else if err != nil {
			return unfinished(err)
		}
		t := &d.Topics[0]
		awaited, err := awaitedLeaders(t, first)
		if err != nil {
			return Topic{}, fmt.Errorf("the controller accepted the change, but: %w", err)
		} else if awaited == 0 {
			return *t, nil
		}
		if awaited < fewest {
			fewest, advanced = awaited, time.Now()
		}
		if d.Controller != cluster.NoBroker {
			controlled = time.Now()
		}
		if time.Since(controlled) >= c.cfg.ElectionWait {
			return unfinished(errors.New("the cluster has no controller now"))
		}
		if time.Since(advanced) >= c.cfg.Timeout || !pause.Wait(ctx) {
			return unfinished(errors.New("not every partition has a leader yet"))
		}
	}
}

// awaitedLeaders counts the partitions from first on that can get their first
// leader and have not. It fails if one of them is quarantined.
func awaitedLeaders(t *Topic, first int) (awaited int, err error) {
	// The new partitions may not be listed yet. Then the first of them is awaited.
	for i := first; i < max(len(t.Partitions), first+1); i++ {
		if p := cluster.PartitionID(i); t.IsQuarantined(p) {
			return 0, quarantined(t, p)
		}
		if i >= len(t.Partitions) || !t.Partitions[i].HasState() && len(t.Partitions[i].Offline) < len(t.Partitions[i].Replicas) {
			awaited++
		}
	}
	return awaited, nil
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
	_, repeated, err := c.askAboutTopic(ctx, &cluster.DeleteTopicsRequest{Topics: []cluster.TopicRef{ref}})
	if repeated && errs.IsAny(err, cluster.ErrUnknownTopicID, cluster.ErrUnknownTopicOrPartition) {
		err = nil
	}
	return t, err
}

// AwaitDeletion returns once t is gone from the store, or ctx ends. It fails if
// the request to delete t is withdrawn while it waits.
func (c *Client) AwaitDeletion(ctx context.Context, t Topic) error {
	for pause, marked := newBackoff(), false; ; {
		found, err := c.topic(ctx, t.Name)
		switch {
		case errors.Is(err, cluster.ErrUnknownTopicOrPartition), err == nil && replaced(t.ID, &found):
			return nil
		case err != nil && !metastore.Unanswered(err):
			return err
		case err == nil && marked && !found.Deleting && found.ID == t.ID && !t.ID.IsZero():
			return fmt.Errorf("topic %s is no longer marked for deletion", t.Name)
		case !pause.Wait(ctx):
			return ctx.Err()
		}
		marked = marked || found.Deleting
	}
}
