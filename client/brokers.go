package client

import (
	"context"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
)

func (c *Client) describeBroker(ctx context.Context, id cluster.BrokerID) (*Description, *Broker, error) {
	d, err := c.Describe(ctx)
	if err != nil {
		return nil, nil, err
	}
	if d.brokers[id] == nil {
		return nil, nil, cluster.ErrBrokerNotRegistered.Errorf("the cluster has no broker %d", id)
	}
	return d, d.brokers[id], nil
}

// StopCheck says what stopping a broker would cost.
type StopCheck struct {
	Broker cluster.BrokerID `json:"broker"`
	// Safe is true if Stranded and Unreadable are both empty.
	Safe bool `json:"safe"`
	// Stranded lists the partitions that would be left without a leader.
	Stranded []cluster.TopicPartition `json:"stranded"`
	// Unreadable names the topics of which that cannot be told.
	Unreadable []string `json:"unreadable"`
}

// SafeToStop tells whether a broker could stop now and leave every partition
// that has a leader with one.
func (c *Client) SafeToStop(ctx context.Context, id cluster.BrokerID) (StopCheck, error) {
	d, _, err := c.describeBroker(ctx, id)
	if err != nil {
		return StopCheck{}, err
	}
	check := StopCheck{Broker: id, Stranded: []cluster.TopicPartition{}, Unreadable: []string{}}
	if b := d.brokers[id]; b != nil && b.Live && !b.ControllerOnly { // One with a verdict may still serve.
		stays := func(other cluster.BrokerID) bool {
			return other == id || d.brokers.available(other)
		}
		check.Stranded = d.where(func(p *cluster.Partition) bool { return fsm.Stranded(p, id, stays) })
		for _, t := range d.Topics {
			if t.Unreadable && !t.Deleting {
				check.Unreadable = append(check.Unreadable, t.Name)
			}
		}
	}
	check.Safe = len(check.Stranded)+len(check.Unreadable) == 0
	return check, nil
}

// Removal says what retiring a broker touches.
type Removal struct {
	Broker cluster.BrokerID `json:"broker"`
	// Deletions names the topics whose deletion no longer waits for the broker.
	Deletions []string `json:"deletions"`
	// Assigned lists the partitions that still name it, until they are reassigned.
	Assigned []cluster.TopicPartition `json:"assigned"`
	// NeedUnclean lists those of them whose only in-sync replica it was. They stay
	// offline until an unclean election.
	NeedUnclean []cluster.TopicPartition `json:"need_unclean"`
	// Lost lists those of them that have no other replica at all.
	Lost []cluster.TopicPartition `json:"lost"`
}

// PreviewRemoval returns what [Client.RemoveBroker] would, and changes nothing.
func (c *Client) PreviewRemoval(ctx context.Context, id cluster.BrokerID) (Removal, error) {
	d, b, err := c.describeBroker(ctx, id)
	if err != nil {
		return Removal{}, err
	}
	job, err := c.begin(ctx)
	if err != nil {
		return Removal{}, err
	}
	// A broker whose registration cannot be read is not live, but it is not gone either.
	if registered, err := job.IsRegistered(ctx, id); err != nil {
		return Removal{}, err
	} else if registered || b.Live {
		return Removal{}, cluster.ErrInvalidRequest.Errorf("broker %d is still registered: only one that is gone can be removed", id)
	}
	holds := func(p *cluster.Partition) bool { return slices.Contains(p.Replicas, id) }
	removal := Removal{
		Broker: id, Deletions: []string{}, Assigned: d.where(holds),
		NeedUnclean: d.where(func(p *cluster.Partition) bool {
			return len(p.Replicas) > 1 && slices.Equal(p.ISR, []cluster.BrokerID{id})
		}),
		Lost: d.where(func(p *cluster.Partition) bool { return len(p.Replicas) == 1 && holds(p) }),
	}
	for _, t := range d.Topics {
		if t.Deleting && slices.ContainsFunc(t.Partitions, func(p cluster.Partition) bool { return holds(&p) }) {
			removal.Deletions = append(removal.Deletions, t.Name)
		}
	}
	return removal, nil
}

// RemoveBroker retires a broker that is gone for good, so that deletions and
// moves stop waiting for it. If it registers again, it is a member again.
func (c *Client) RemoveBroker(ctx context.Context, id cluster.BrokerID) (Removal, error) {
	removal, err := c.PreviewRemoval(ctx, id)
	if err != nil {
		return Removal{}, err
	}
	job, err := c.begin(ctx)
	if err == nil {
		err = job.Retire(ctx, id)
	}
	if err != nil {
		return Removal{}, err
	}
	return removal, nil
}
