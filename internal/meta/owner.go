package meta

import (
	"slices"

	"github.com/regent/regent/cluster"
)

// MayOwn reports whether a node can be given the shards of a single-owner topic.
func MayOwn(b cluster.Broker, topic string) bool {
	return b.Has(cluster.FeatureSingleOwner) && !b.ControllerOnly && (len(b.Serves) == 0 || slices.Contains(b.Serves, topic))
}

// ShardAssignment returns the assignment of a single-owner topic's partition. The stored one only
// says who is to own it first. After that it follows from the state, so that a change of owner is
// one write: the ISR names the owner, or the last one, and Queued the successor in a handover.
func ShardAssignment(stored cluster.Assignment, s cluster.PartitionState) cluster.Assignment {
	switch {
	case len(s.ISR) == 0:
		return stored
	case len(s.Queued) == 0 || s.Queued[0] == s.ISR[0]:
		return cluster.Assignment{Replicas: s.ISR[:1:1]}
	}
	return cluster.Assignment{Replicas: []cluster.BrokerID{s.Queued[0], s.ISR[0]}, Adding: s.Queued[:1:1], Removing: s.ISR[:1:1]}
}

// WithSingleOwner returns a copy of p that belongs to a topic of the given kind.
func (p Partition) WithSingleOwner(kind *cluster.SingleOwner) *Partition {
	rare := *p.Rare
	rare.SingleOwner = kind
	return p.with(&rare)
}

// RevokeGrants removes every grant of the given brokers, so that they can renew no lease which they
// hold now.
type RevokeGrants struct {
	call
	// Brokers is nil for all.
	Brokers []cluster.BrokerID
}

// RaiseFormat marks the store as one that a node of the first release cannot run on.
type RaiseFormat struct{ call }
