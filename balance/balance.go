// Package balance plans where replicas should go. It is pure: from a [Snapshot] of placement,
// load and capacity, a [Planner] returns the next moves. The controller paces those, and carries
// them out as ordinary reassignments.
//
// A broker's utilisation in a dimension is its share of the cluster's load divided by its share
// of the cluster's capacity. So 1 is even, whatever the units.
//
// To try a planner of your own, give it to controller.Options, or run it on the clusters of
// package balancetest.
package balance

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/amount"
)

// Planner plans moves. It must not change the snapshot, and one node never calls it twice at once.
// It should take seconds at most, since a node that stops waits for it.
//
// Planner gains no methods. Later releases add fields to its arguments and its result instead.
type Planner interface {
	Plan(Snapshot, Options) (Plan, error)
}

// Snapshot is a cluster as it will be once its running moves are done.
type Snapshot struct {
	// Dimensions names the entries of each list of loads. Without any, all replicas weigh the same.
	Dimensions []string
	Brokers    []Broker
	Partitions []Partition
}

// State says what may be done with a broker.
type State uint8

// The states.
const (
	// Open brokers give and take replicas.
	Open State = iota
	// Closed ones keep what they have and take nothing, as when they are cordoned or restarting.
	Closed
	// Draining and Lost ones must give up all their replicas.
	Draining
	Lost
)

// Broker is a broker that has replicas, or may be given some.
type Broker struct {
	ID cluster.BrokerID
	// Rack is empty for a broker that shares its rack with no other.
	Rack  string
	State State
	// Capacity is its size relative to the others. Zero stands for 1.
	Capacity float64
	// Limits has the most load that it may be given, in the dimensions that have a limit.
	Limits cluster.Load
}

// Partition is one partition and its load.
type Partition struct {
	cluster.TopicPartition
	// Replicas has the preferred leader first. Failed lists those that must be replaced.
	Replicas, Failed []cluster.BrokerID
	// InSync counts the replicas that can be copied from.
	InSync int
	// Load is that of each replica, and LeaderLoad what the first has on top. Each has an entry
	// for every dimension, or is empty for none at all.
	Load, LeaderLoad []float64
	// Pinned and Moving partitions must stay as they are. Resting ones have just moved or are
	// not in sync, and move only for a repair or a drain.
	Pinned, Moving, Resting bool
}

// Options says what a plan may do besides repairing and draining.
type Options struct {
	// Racks lets it separate replicas that share a rack.
	Racks bool
	// Leaders lets it balance by reordering replicas, and Replicas by moving them.
	Leaders, Replicas bool
	// MinGain is how much closer to even some broker's utilisation must come, for the load to be
	// balanced at all.
	MinGain float64
}

// Plan is what a planner proposes.
type Plan struct {
	// Moves has the most urgent first, and names no partition twice. Each keeps the number of
	// replicas, and adds only open brokers.
	Moves []cluster.BalancerMove
	// Problems lists what needs to move and cannot.
	Problems []cluster.Note
}

// Validate names the first entry that no planner could make sense of.
func (s Snapshot) Validate() error {
	if len(s.Dimensions) > cluster.MaxDimensions {
		return fmt.Errorf("there are %d dimensions, and may be %d", len(s.Dimensions), cluster.MaxDimensions)
	}
	known := make(map[cluster.BrokerID]bool, len(s.Brokers))
	for _, b := range s.Brokers {
		if err := cmp.Or(amount.ValidateCapacity(b.Capacity), b.Limits.Validate()); err != nil {
			return fmt.Errorf("broker %d: %w", b.ID, err)
		}
		if known[b.ID] {
			return fmt.Errorf("broker %d is listed twice", b.ID)
		}
		known[b.ID] = true
	}
	for i := range s.Partitions {
		p := &s.Partitions[i]
		if err := cmp.Or(checkReplicas(p.Replicas, known), s.checkLoad(p.Load), s.checkLoad(p.LeaderLoad)); err != nil {
			return fmt.Errorf("partition %v: %w", p.TopicPartition, err)
		}
	}
	return nil
}

func checkReplicas(replicas []cluster.BrokerID, known map[cluster.BrokerID]bool) error {
	if i := slices.IndexFunc(replicas, func(id cluster.BrokerID) bool { return !known[id] }); i >= 0 {
		return fmt.Errorf("broker %d is not among the brokers", replicas[i])
	}
	return cluster.ValidateReplicas(replicas)
}

func (s Snapshot) checkLoad(amounts []float64) error {
	if len(amounts) != 0 && len(amounts) != len(s.Dimensions) {
		return fmt.Errorf("a load has %d entries for %d dimensions", len(amounts), len(s.Dimensions))
	}
	for d, load := range amounts {
		if err := amount.ValidateLoad(s.Dimensions[d], load); err != nil {
			return err
		}
	}
	return nil
}

// Utilisation returns each broker's utilisation, in the dimension where it is highest. The shares
// are of the open brokers' capacity, and of the load that those have or must take.
func (s Snapshot) Utilisation() (map[cluster.BrokerID]float64, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	m, all := newModel(s), make(map[cluster.BrokerID]float64, len(s.Brokers))
	for b := range m.brokers {
		all[s.Brokers[b].ID] = m.peak(brokerIndex(b))
	}
	return all, nil
}
