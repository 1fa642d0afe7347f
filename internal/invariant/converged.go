package invariant

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
)

// partitions yields those that have a state.
func partitions(m cluster.Metadata) iter.Seq2[Partition, *cluster.Partition] {
	return func(yield func(Partition, *cluster.Partition) bool) {
		for _, t := range m.Topics {
			for i := range t.Partitions {
				p := &t.Partitions[i]
				if p.HasState() && !yield(Partition{cluster.TopicPartition{Topic: t.Name, Partition: p.ID}, t.ID}, p) {
					return
				}
			}
		}
	}
}

// Converged checks what must hold some time after faults have stopped: each
// partition with a live ISR member has a live leader, and each node's metadata is
// the store's. stored.Brokers lists the registered brokers.
func Converged(stored cluster.Metadata, views map[cluster.BrokerID]cluster.Metadata) error {
	live := func(id cluster.BrokerID) bool {
		return slices.ContainsFunc(stored.Brokers, func(b cluster.Broker) bool { return b.ID == id })
	}
	for name, p := range partitions(stored) {
		mayLead := p.LostStorage == "" && slices.ContainsFunc(p.ISR, live)
		if (mayLead || p.Leader != cluster.NoBroker) && !live(p.Leader) {
			return fmt.Errorf("%w: %v has no live leader: %+v", ErrNotConverged, name, *p)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(views)) {
		if err := compare(stored, views[id]); err != nil {
			return fmt.Errorf("%w: node %d %w", ErrNotConverged, id, err)
		}
	}
	return nil
}

func compare(stored, view cluster.Metadata) error {
	if view.Controller != stored.Controller {
		return fmt.Errorf("follows controller %d, not %d", view.Controller, stored.Controller)
	}
	held := maps.Collect(partitions(view))
	for name, p := range partitions(stored) {
		switch h := held[name]; {
		case h == nil:
			return fmt.Errorf("lacks %v", name)
		case !Same(h.PartitionState, p.PartitionState) || !slices.Equal(h.Replicas, p.Replicas):
			return fmt.Errorf("has %v as %+v, not %+v", name, *h, *p)
		}
		delete(held, name)
	}
	for name := range held {
		return fmt.Errorf("still lists %v", name)
	}
	return nil
}
