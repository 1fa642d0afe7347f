package client

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/defaults"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/metastore"
)

func (c *Client) editBalancer(ctx context.Context, edit func(*meta.Balancer) error) error {
	_, err := inJob(ctx, c, func(job *metastore.Job) (struct{}, error) { return struct{}{}, job.EditBalancer(ctx, edit) })
	return err
}

// SetBalancer changes those fields of the cluster's policy that are not zero in change, and returns
// the whole policy.
func (c *Client) SetBalancer(ctx context.Context, change cluster.BalancerPolicy) (now cluster.BalancerPolicy, err error) {
	if err := change.Validate(); err != nil {
		return now, cluster.ErrInvalidRequest.Errorf("%v", err)
	}
	err = c.editBalancer(ctx, func(b *meta.Balancer) error {
		now = defaults.BalancerPolicy(change, b.Policy)
		b.Policy = now
		return nil
	})
	return now, err
}

// BalancerStatus asks the controller what its balancer does, what it will not do, and why.
func (c *Client) BalancerStatus(ctx context.Context) (cluster.BalancerStatus, error) {
	resp, err := c.askBalancer(ctx, &cluster.BalancerRequest{})
	return resp.Status, err
}

// BalancerPlan returns the moves that the balancer would make from now on, including those that it
// is holding back. While it is off, they are those that it would make to balance. It changes
// nothing.
func (c *Client) BalancerPlan(ctx context.Context) ([]cluster.BalancerMove, error) {
	resp, err := c.askBalancer(ctx, &cluster.BalancerRequest{Plan: true})
	return resp.Moves, err
}

// askBalancer never returns a nil response.
func (c *Client) askBalancer(ctx context.Context, req *cluster.BalancerRequest) (*cluster.BalancerResponse, error) {
	none := &cluster.BalancerResponse{}
	job, err := c.begin(ctx)
	if err != nil {
		return none, err
	}
	nodes, err := job.LiveNodes(ctx)
	for _, node := range nodes {
		if node.ID == job.Controller.Active && !node.Has(cluster.FeatureBalancer) {
			return none, cluster.ErrInvalidRequest.Errorf("the controller, node %d, cannot be asked about a balancer: it is Kafka's, of an earlier release, or on a transport without that feature", node.ID)
		}
	}
	if err != nil {
		return none, err
	}
	resp, _, err := ask(ctx, c, req)
	if err != nil {
		return none, err
	}
	s := &resp.Status // Empty lists read as [] in JSON, and not as null.
	s.Pins, s.Running = append([]cluster.Pin{}, s.Pins...), append([]cluster.BalancerMove{}, s.Running...)
	s.Holds, s.Problems = append([]string{}, s.Holds...), append([]cluster.Note{}, s.Problems...)
	return resp, nil
}

// Pin has the balancer leave partitions where they are, even for a repair or a drain. Without any
// it pins the whole topic, with the partitions that are added later.
func (c *Client) Pin(ctx context.Context, topic string, partitions ...cluster.PartitionID) error {
	t, err := c.findPartitions(ctx, topic, partitions)
	if err != nil {
		return err
	}
	return c.editBalancer(ctx, func(b *meta.Balancer) error {
		pin, had := takePin(b, t)
		if had && len(pin.Partitions) == 0 || len(partitions) == 0 {
			pin.Partitions = nil
		} else {
			pin.Partitions = slices.Compact(slices.Sorted(slices.Values(slices.Concat(pin.Partitions, partitions))))
		}
		putPin(b, pin)
		return nil
	})
}

// Unpin undoes [Client.Pin] for some partitions, or without any for the whole topic, which then
// need not exist any more.
func (c *Client) Unpin(ctx context.Context, topic string, partitions ...cluster.PartitionID) (err error) {
	t := cluster.Topic{Name: topic}
	if err = cluster.ValidateTopicName(topic); err == nil && len(partitions) > 0 {
		t, err = c.findPartitions(ctx, topic, partitions)
	}
	if err != nil {
		return err
	}
	return c.editBalancer(ctx, func(b *meta.Balancer) error {
		before := meta.Balancer{Pins: slices.Clone(b.Pins)}
		pin, _ := takePin(b, t)
		pin.Partitions = nil
		for _, p := range t.Partitions {
			if before.IsPinned(t.Name, t.ID, p.ID) && !slices.Contains(partitions, p.ID) {
				pin.Partitions = append(pin.Partitions, p.ID)
			}
		}
		if len(pin.Partitions) > 0 {
			putPin(b, pin)
		}
		return nil
	})
}

// takePin removes the pin of a topic's name, and returns it if it is about that very topic.
func takePin(b *meta.Balancer, t cluster.Topic) (pin cluster.Pin, had bool) {
	pin = cluster.Pin{Topic: t.Name, TopicID: t.ID}
	if i, found := b.FindPin(t.Name); found {
		if had = b.Pins[i].TopicID == t.ID; had {
			pin = b.Pins[i]
		}
		b.Pins = slices.Delete(b.Pins, i, i+1)
	}
	return pin, had
}

func putPin(b *meta.Balancer, pin cluster.Pin) {
	i, _ := b.FindPin(pin.Topic)
	b.Pins = slices.Insert(b.Pins, i, pin)
}

// findPartitions returns a topic, if it has all the given partitions.
func (c *Client) findPartitions(ctx context.Context, topic string, partitions []cluster.PartitionID) (cluster.Topic, error) {
	d, err := c.Describe(ctx, topic)
	if err != nil {
		return cluster.Topic{}, err
	}
	for _, p := range append([]cluster.PartitionID{0}, partitions...) {
		if _, err := (planView{topics: d.Topics}).find(cluster.TopicPartition{Topic: topic, Partition: p}); err != nil {
			return cluster.Topic{}, err
		}
	}
	return d.Topics[0].Topic, nil
}

// SetCordon cordons a broker or has it drained, whatever the balancer's mode. The zero value undoes
// either, and cancels the copies of a drain that have not finished.
func (c *Client) SetCordon(ctx context.Context, id cluster.BrokerID, cordon cluster.Cordon) error {
	if cordon != "" && cordon != cluster.Cordoned && cordon != cluster.Draining {
		return cluster.ErrInvalidRequest.Errorf("a broker can be cordoned or draining, not %.40q", cordon)
	}
	if _, _, err := c.describeBroker(ctx, id); err != nil {
		return err
	}
	return c.editBalancer(ctx, func(b *meta.Balancer) error {
		cordons := map[cluster.BrokerID]cluster.Cordon{}
		maps.Copy(cordons, b.Cordons)
		if cordons[id], b.Cordons = cordon, cordons; cordon == "" {
			delete(cordons, id)
		}
		return nil
	})
}

// AwaitDrained waits until no partition names a broker, and only ctx bounds that. It fails if the
// broker stops draining. progress, which may be nil, is told how many replicas are left after each
// look, with what the balancer says.
func (c *Client) AwaitDrained(ctx context.Context, id cluster.BrokerID, progress func(left int, status cluster.BalancerStatus)) error {
	for pause := newBackoff(); ; {
		d, b, err := c.describeBroker(ctx, id)
		switch {
		case err != nil:
			return err
		case b.Replicas == 0:
			if i := slices.IndexFunc(d.Topics, func(t Topic) bool { return t.Unreadable && len(t.Quarantined) == 0 && !t.Deleting }); i >= 0 {
				return cluster.ErrInvalidTopic.Errorf("topic %s cannot be read, and may have replicas on broker %d, so repair it first", d.Topics[i].Name, id)
			}
			return nil
		case b.Cordon != cluster.Draining:
			return cluster.ErrInvalidRequest.Errorf("broker %d is not draining, and has %d replicas", id, b.Replicas)
		}
		status, err := c.BalancerStatus(ctx)
		if errors.Is(err, cluster.ErrInvalidRequest) {
			return err
		}
		if progress != nil {
			progress(b.Replicas, status)
		}
		if !pause.Wait(ctx) {
			return ctx.Err()
		}
	}
}
