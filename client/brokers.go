package client

import (
	"context"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/health"
	"github.com/regent/regent/internal/meta"
)

func (c *Client) describeBroker(ctx context.Context, id cluster.BrokerID) (*Description, *Broker, error) {
	d, err := c.Describe(ctx)
	if err != nil {
		return nil, nil, err
	}
	if d.brokers[id] == nil {
		return nil, nil, unknownBrokerError(id)
	}
	return d, d.brokers[id], nil
}

// StopCheck says what stopping some brokers together would cost.
type StopCheck struct {
	// Brokers lists those that were asked about, and Broker is the first of them.
	Broker  cluster.BrokerID   `json:"broker"`
	Brokers []cluster.BrokerID `json:"brokers"`
	// Safe is true if the three lists below are empty.
	Safe bool `json:"safe"`
	// Stranded lists the partitions that would be left without a leader.
	Stranded []cluster.TopicPartition `json:"stranded"`
	// UnderMinimum lists the others that would have fewer replicas in sync than their
	// min.insync.replicas, and so would take no writes.
	UnderMinimum []cluster.TopicPartition `json:"under_minimum"`
	// Unreadable names the topics that are too damaged to be checked.
	Unreadable []string `json:"unreadable"`
}

// SafeToStop tells whether a broker could stop now and leave every partition that it is in sync
// for with a leader, and with its min.insync.replicas.
func (c *Client) SafeToStop(ctx context.Context, id cluster.BrokerID) (StopCheck, error) {
	return c.SafeToStopAll(ctx, id)
}

// SafeToStopAll is [Client.SafeToStop] for brokers that would all be down at once.
func (c *Client) SafeToStopAll(ctx context.Context, ids ...cluster.BrokerID) (StopCheck, error) {
	if len(ids) == 0 {
		return StopCheck{}, cluster.ErrInvalidRequest.Errorf("no broker is named")
	}
	d, err := c.Describe(ctx)
	if err != nil {
		return StopCheck{}, err
	}
	for _, id := range ids {
		if d.brokers[id] == nil {
			return StopCheck{}, unknownBrokerError(id)
		}
	}
	// One with a verdict may still serve.
	stops := func(id cluster.BrokerID) bool {
		return slices.Contains(ids, id) && d.brokers[id].Live && !d.brokers[id].ControllerOnly
	}
	harmed := func(harm health.Harm) []cluster.TopicPartition {
		return d.whereAtMinimum(func(p *cluster.Partition, minISR int) bool {
			return health.OfStopping(p.Leader, p.ISR, minISR, stops, d.brokers.available) == harm
		})
	}
	check := StopCheck{Broker: ids[0], Brokers: slices.Clone(ids), Stranded: harmed(health.Stranded), UnderMinimum: harmed(health.UnderMinimum), Unreadable: []string{}}
	takenOver := map[string]bool{} // Any node that serves a single-owner topic can take its shards.
	for _, t := range d.Topics {
		takenOver[t.Name] = t.SingleOwner() != nil && slices.ContainsFunc(d.Brokers, func(b Broker) bool {
			return !stops(b.ID) && d.brokers.available(b.ID) && meta.MayOwn(b.Broker, t.Name)
		})
		if t.Unreadable && !t.Deleting && slices.ContainsFunc(ids, stops) {
			check.Unreadable = append(check.Unreadable, t.Name)
		}
	}
	check.Stranded = slices.DeleteFunc(check.Stranded, func(tp cluster.TopicPartition) bool { return takenOver[tp.Topic] })
	check.Safe = len(check.Stranded)+len(check.UnderMinimum)+len(check.Unreadable) == 0
	return check, nil
}

func unknownBrokerError(id cluster.BrokerID) error {
	return cluster.ErrBrokerNotRegistered.Errorf("the cluster has no broker %d", id)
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
	holds := func(p *cluster.Partition) bool { return p.SingleOwner == nil && slices.Contains(p.Replicas, id) }
	removal := Removal{
		Broker: id, Deletions: []string{}, Assigned: d.where(holds),
		NeedUnclean: d.where(func(p *cluster.Partition) bool {
			return len(p.Replicas) > 1 && holds(p) && slices.Equal(p.ISR, []cluster.BrokerID{id})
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
