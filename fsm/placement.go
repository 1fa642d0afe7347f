package fsm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
)

// Placement asks where the replicas of new partitions should go.
type Placement struct {
	Topic string
	// Brokers lists the brokers that may be used, sorted by id.
	Brokers []cluster.Broker
	// First numbers the first new partition: 0 unless a topic is being expanded.
	First cluster.PartitionID
	// Partitions counts the new partitions.
	Partitions        int
	ReplicationFactor int
	// Start and Shift keep topics from all beginning on the same brokers. They are
	// random for a new topic, and follow from partition 0 for an expansion.
	Start, Shift int
}

// PlacementPolicy returns the replicas of each new partition, the preferred
// leader first. It must be quick and must not block. [Place] checks its answer.
type PlacementPolicy func(Placement) ([][]cluster.BrokerID, error)

// Place asks a policy, or [KafkaPlacement] if that is nil, for replicas. It
// refuses an answer that is not one list for each partition, of as many distinct
// brokers from p.Brokers as were asked for.
func Place(policy PlacementPolicy, p Placement) ([][]cluster.BrokerID, error) {
	if policy == nil {
		return KafkaPlacement(p)
	}
	if err := p.validate(); err != nil {
		return nil, err
	}
	offered := make(map[cluster.BrokerID]bool, len(p.Brokers))
	for _, b := range p.Brokers {
		offered[b.ID] = true
	}
	proposed, err := p.ask(policy)
	if err != nil {
		return nil, err
	}
	if len(proposed) != p.Partitions {
		return nil, cluster.ErrInvalidAssignment.Errorf("the placement policy placed %d partitions, not %d", len(proposed), p.Partitions)
	}
	lists := make([][]cluster.BrokerID, len(proposed))
	for i, replicas := range proposed {
		err := cluster.ValidateReplicas(replicas)
		if stranger := slices.IndexFunc(replicas, func(id cluster.BrokerID) bool { return !offered[id] }); stranger >= 0 {
			err = fmt.Errorf("broker %d is not available", replicas[stranger])
		} else if len(replicas) != p.ReplicationFactor {
			err = fmt.Errorf("there are %d replicas, not %d", len(replicas), p.ReplicationFactor)
		}
		if err != nil {
			return nil, cluster.ErrInvalidAssignment.Errorf("the placement policy's answer for partition %d: %v", int(p.First)+i, err)
		}
		lists[i] = slices.Clone(replicas)
	}
	return lists, nil
}

// ask keeps a policy's faults from reaching the controller's state or its life.
func (p Placement) ask(policy PlacementPolicy) (lists [][]cluster.BrokerID, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = cluster.ErrUnknown.Errorf("the placement policy panicked: %v", cause)
		}
	}()
	p.Brokers = slices.Clone(p.Brokers)
	for i := range p.Brokers {
		p.Brokers[i].Endpoints = slices.Clone(p.Brokers[i].Endpoints)
	}
	if lists, err = policy(p); cluster.CodeOf(err) == cluster.ErrUnknown {
		err = cluster.ErrInvalidAssignment.Errorf("the placement policy refused: %v", err)
	}
	return lists, err
}

func (p Placement) validate() error {
	if p.First < 0 || p.Partitions < 1 || p.Partitions > cluster.MaxRequestPartitions {
		return cluster.ErrInvalidPartitions.Errorf("cannot place %d partitions from number %d", p.Partitions, p.First)
	}
	return placementFactorFits(p.ReplicationFactor, len(p.Brokers))
}

func placementFactorFits(factor, brokers int) error {
	switch {
	case factor < 1 || factor > cluster.MaxReplicas:
		return cluster.ErrInvalidReplicationFactor.Errorf("the replication factor must be from 1 to %d, not %d", cluster.MaxReplicas, factor)
	case factor > brokers:
		return cluster.ErrInvalidReplicationFactor.Errorf("replication factor %d is larger than the number of available brokers, %d", factor, brokers)
	}
	return nil
}

// KafkaPlacement is the default policy, and gives the lists that Kafka does.
// Preferred leaders go round the brokers, followers lie at a distance that
// changes with each round, and no rack gets a second replica of a partition
// before every rack has one. Either all brokers have a rack, or none.
func KafkaPlacement(p Placement) ([][]cluster.BrokerID, error) {
	if err := p.validate(); err != nil {
		return nil, err
	}
	racks, err := placementRacks(p.Brokers)
	if err != nil {
		return nil, err
	}
	type seat struct {
		id   cluster.BrokerID
		rack int
	}
	var ring []seat
	for turn := 0; len(ring) < len(p.Brokers); turn++ {
		for rack, ids := range racks {
			if turn < len(ids) {
				ring = append(ring, seat{ids[turn], rack})
			}
		}
	}

	n := len(ring)
	start, shift := (p.Start%n+n)%n, (p.Shift%n+n)%n
	lists := make([][]cluster.BrokerID, p.Partitions)
	for i := range lists {
		partition := int(p.First) + i
		if partition > 0 && partition%n == 0 {
			shift++
		}
		first := (partition + start) % n
		replicas := append(make([]cluster.BrokerID, 0, p.ReplicationFactor), ring[first].id)
		used := []int{ring[first].rack}
		for k := 0; len(replicas) < p.ReplicationFactor; k++ {
			next := ring[(first+1+(shift*len(racks)+k)%(n-1))%n]
			fresh := !slices.Contains(used, next.rack)
			if fresh {
				used = append(used, next.rack)
			}
			if fresh || len(used) == len(racks) && !slices.Contains(replicas, next.id) {
				replicas = append(replicas, next.id)
			}
		}
		lists[i] = replicas
	}
	return lists, nil
}

// placementRacks groups brokers by rack, racks in order of name and brokers of
// id. Brokers without racks form one group.
func placementRacks(brokers []cluster.Broker) ([][]cluster.BrokerID, error) {
	byName := map[string][]cluster.BrokerID{}
	sorted := slices.SortedFunc(slices.Values(brokers), func(a, b cluster.Broker) int { return cmp.Compare(a.ID, b.ID) })
	for i, b := range sorted {
		if i > 0 && b.ID == sorted[i-1].ID {
			return nil, cluster.ErrInvalidRequest.Errorf("broker %d is listed twice", b.ID)
		}
		byName[b.Rack] = append(byName[b.Rack], b.ID)
	}
	if bare := byName[""]; len(bare) > 0 && len(byName) > 1 {
		return nil, cluster.ErrInvalidReplicationFactor.Errorf("only some brokers have a rack, and %v have none; give a rack to all or to none, assign replicas by hand, or generate a plan with --ignore-racks", bare)
	}
	var racks [][]cluster.BrokerID
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		racks = append(racks, byName[name])
	}
	return racks, nil
}
