package meta

import (
	"cmp"
	"slices"

	"github.com/regent/regent/cluster"
)

// Balancer is all that operators have told the balancer. It is never changed once it is read.
type Balancer struct {
	// Policy has only the fields that were set.
	Policy  cluster.BalancerPolicy
	Cordons map[cluster.BrokerID]cluster.Cordon
	// Pins is sorted by topic.
	Pins []cluster.Pin
	// Revision is that of what was read. If Damage is set, the rest is empty.
	Revision Revision
	Damage   *Damage
}

// IsPinned reports whether a partition is.
func (b Balancer) IsPinned(topic string, id cluster.TopicID, p cluster.PartitionID) bool {
	i, found := b.FindPin(topic)
	if !found || b.Pins[i].TopicID != id {
		return false
	}
	_, listed := slices.BinarySearch(b.Pins[i].Partitions, p)
	return listed || len(b.Pins[i].Partitions) == 0
}

// FindPin returns where a topic's pin is, or would be.
func (b Balancer) FindPin(topic string) (i int, found bool) {
	return slices.BinarySearchFunc(b.Pins, topic, func(pin cluster.Pin, topic string) int { return cmp.Compare(pin.Topic, topic) })
}

// WriteFirstPolicy stores a new cluster's policy, unless the balancer has been told anything.
type WriteFirstPolicy struct {
	call
	Policy cluster.BalancerPolicy
}

// WriteOwnMoves stores which moves are the balancer's, so that the next controller can tell them
// from an operator's.
type WriteOwnMoves struct {
	call
	Moves []cluster.BalancerMove
}
