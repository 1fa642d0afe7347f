package fsm

import (
	"cmp"
	"slices"

	"github.com/regent/regent/cluster"
)

// Generate plans how the topics' partitions come to lie on the given brokers,
// with the given replication factor, or each its own for 0. It returns the
// partitions that change, in order. A partition that is moving counts as arrived.
//
// Each aim below is met as well as those before it allow:
//
//  1. A partition's replicas are spread over the racks as evenly as they can be.
//  2. Brokers hold equally many replicas of these topics, taken together.
//  3. As few replicas as possible are copied.
//  4. Brokers are the preferred leader of equally many partitions.
//  5. Few preferred leaders change, and rather those of partitions that move anyway.
//
// The same input gives the same plan, and once a plan is carried out the next
// is empty.
func Generate(topics []cluster.Topic, brokers []cluster.Broker, replicationFactor int) ([]cluster.Move, error) {
	if len(brokers) == 0 {
		return nil, cluster.ErrBrokerNotAvailable.Errorf("there is no broker to hold replicas")
	}
	if i := slices.IndexFunc(brokers, func(b cluster.Broker) bool { return b.ControllerOnly }); i >= 0 {
		return nil, cluster.ErrInvalidAssignment.Errorf("node %d is only a controller, and holds no replicas", brokers[i].ID)
	}
	if replicationFactor != 0 {
		if err := placementFactorFits(replicationFactor, len(brokers)); err != nil {
			return nil, err
		}
	}
	racks, err := placementRacks(brokers)
	if err != nil {
		return nil, err
	}
	current, err := generateOrder(topics)
	if err != nil {
		return nil, err
	}

	ids := slices.Concat(racks...)
	index := make(map[cluster.BrokerID]int, len(ids))
	for i, id := range ids {
		index[id] = i
	}
	replicas := newSpread(racks, len(current))
	for _, now := range current {
		factor := cmp.Or(replicationFactor, len(now.Replicas))
		if err := placementFactorFits(factor, len(ids)); err != nil {
			return nil, cluster.ErrInvalidReplicationFactor.Errorf("%v: %v", now.TopicPartition, err)
		}
		replicas.add(spreadItem{home: generateIndexes(now.Replicas, index), price: 1}, factor)
	}
	replicas.solve()

	leaders := newSpread([][]cluster.BrokerID{ids}, len(current))
	for i, now := range current {
		item := replicas.items[i]
		price := spreadCost(generateReorderPrice)
		if len(item.at) != len(now.Replicas) || slices.ContainsFunc(item.at, item.isAway) {
			price = 1
		}
		leaders.add(spreadItem{home: generateIndexes(now.Replicas[:1], index), only: item.at, price: price}, 1)
	}
	leaders.solve()

	var moves []cluster.Move
	for i, now := range current {
		next := generateList(replicas.items[i], leaders.items[i].at[0], ids)
		if !slices.Equal(next, now.Replicas) {
			moves = append(moves, cluster.Move{TopicPartition: now.TopicPartition, Replicas: next})
		}
	}
	slices.SortFunc(moves, func(a, b cluster.Move) int { return a.Compare(b.TopicPartition) })
	return moves, nil
}

// generateReorderPrice is what a new preferred leader costs in a partition that
// the plan would otherwise leave alone. In any other it costs 1.
const generateReorderPrice = 100

// generateOrder lists every partition's replicas so that each stretch of the
// list holds its share of each topic. The solver takes the first partitions that
// will do, so a new broker gets a part of every topic rather than all of one.
func generateOrder(topics []cluster.Topic) ([]cluster.Move, error) {
	type ranked struct {
		rank uint64
		move cluster.Move
	}
	var all []ranked
	sorted := slices.SortedFunc(slices.Values(topics), func(a, b cluster.Topic) int { return cmp.Compare(a.Name, b.Name) })
	for t, topic := range sorted {
		if t > 0 && topic.Name == sorted[t-1].Name {
			return nil, cluster.ErrInvalidRequest.Errorf("topic %s is listed twice", topic.Name)
		}
		offset := uint64(uint32(t) * 0x9E3779B9) // 2^32 over the golden ratio, whose multiples lie evenly
		for i := range topic.Partitions {
			p := &topic.Partitions[i]
			move := cluster.Move{TopicPartition: cluster.TopicPartition{Topic: topic.Name, Partition: p.ID}, Replicas: p.Destination()}
			if err := cluster.ValidateReplicas(move.Replicas); err != nil {
				return nil, cluster.ErrInvalidAssignment.Errorf("%v: %v", move.TopicPartition, err)
			}
			all = append(all, ranked{(uint64(i)<<32 + offset) / uint64(len(topic.Partitions)), move})
		}
	}
	slices.SortFunc(all, func(a, b ranked) int {
		if a.rank != b.rank {
			return cmp.Compare(a.rank, b.rank)
		}
		return a.move.Compare(b.move.TopicPartition)
	})
	moves := make([]cluster.Move, len(all))
	for i := range all {
		moves[i] = all[i].move
	}
	return moves, nil
}

// generateIndexes returns the solver's numbers for those ids that have one.
func generateIndexes(ids []cluster.BrokerID, index map[cluster.BrokerID]int) []int {
	known := make([]int, 0, len(ids))
	for _, id := range ids {
		if i, ok := index[id]; ok {
			known = append(known, i)
		}
	}
	return known
}

// generateList puts the leader first, then the replicas that stay in their old
// order, then the new ones.
func generateList(item spreadItem, leader int, ids []cluster.BrokerID) []cluster.BrokerID {
	list := append(make([]cluster.BrokerID, 0, len(item.at)), ids[leader])
	for _, b := range item.home {
		if b != leader && slices.Contains(item.at, b) {
			list = append(list, ids[b])
		}
	}
	for _, b := range item.at {
		if b != leader && item.isAway(b) {
			list = append(list, ids[b])
		}
	}
	return list
}
