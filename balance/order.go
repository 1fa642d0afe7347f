package balance

import (
	"slices"

	"github.com/regent/regent/cluster"
)

// This file turns the model's log of steps into a plan.

// change is all that the log does to one partition.
type change struct {
	partition partitionIndex
	from      []brokerIndex
	reason    cluster.MoveReason
}

// moves ends the work on the model. It returns one move for each partition that has changed,
// with those that copy only for the balance last.
func (m *model) moves() (moves []cluster.BalancerMove) {
	var others, balancing []change
	for _, c := range m.changes() {
		if c.reason == cluster.ForBalance && m.copies(c) > 0 {
			balancing = append(balancing, c)
		} else {
			others = append(others, c)
		}
	}
	for _, c := range append(others, m.hottestFirst(balancing)...) {
		given := &m.snapshot.Partitions[c.partition]
		to := make([]cluster.BrokerID, len(given.Replicas))
		for slot, b := range m.partitions[c.partition].replicas {
			to[slot] = m.snapshot.Brokers[b].ID
		}
		moves = append(moves, cluster.BalancerMove{TopicPartition: given.TopicPartition, From: slices.Clone(given.Replicas), To: to, Reason: c.reason})
	}
	return moves
}

// changes sums up the log. Each has the place and the reason of its first step.
func (m *model) changes() (changes []change) {
	listed := make([]bool, len(m.partitions))
	for _, s := range m.log {
		if listed[s.partition] {
			continue
		}
		listed[s.partition] = true
		c := change{partition: s.partition, reason: s.reason}
		for _, id := range m.snapshot.Partitions[s.partition].Replicas {
			c.from = append(c.from, m.index[id])
		}
		if !slices.Equal(c.from, m.partitions[s.partition].replicas) {
			changes = append(changes, c)
		}
	}
	return changes
}

// copies counts the brokers that a change gives a replica.
func (m *model) copies(c change) (n int) {
	for _, b := range m.partitions[c.partition].replicas {
		if !slices.Contains(c.from, b) {
			n++
		}
	}
	return n
}

// hottestFirst plays changes again, each time one that relieves the hottest broker. The log's
// order does not do that: a partition's late steps run with its first, and a peak may have been
// relieved only at a second try.
func (m *model) hottestFirst(changes []change) (ordered []change) {
	// relieving lists the changes that take load off each broker, in each dimension.
	relieving := make([][]int, len(m.brokers)*m.dims)
	for i, c := range changes {
		m.replay(c, -1)
		p := &m.partitions[c.partition]
		for slot, b := range c.from {
			for d := range m.dims {
				if p.weight(slot, d) > 0 && !slices.Contains(p.replicas, b) {
					relieving[int(b)*m.dims+d] = append(relieving[int(b)*m.dims+d], i)
				}
			}
		}
	}
	played := make([]bool, len(changes))
	for {
		hot, highest := -1, 0.0
		for _, b := range m.open {
			for d, now := range m.brokers[b].utilisation[:m.dims] {
				if at := int(b)*m.dims + d; now > highest && len(relieving[at]) > 0 {
					hot, highest = at, now
				}
			}
		}
		if hot < 0 {
			break
		}
		i := relieving[hot][0]
		if relieving[hot] = relieving[hot][1:]; !played[i] {
			m.replay(changes[i], 1)
			ordered, played[i] = append(ordered, changes[i]), true
		}
	}
	for i, c := range changes {
		if !played[i] { // It weighs nothing, and spreads a topic.
			ordered = append(ordered, c)
		}
	}
	return ordered
}

// replay adds a change to the brokers' utilisation, or takes it off.
func (m *model) replay(c change, times float64) {
	p := &m.partitions[c.partition]
	for slot, b := range c.from {
		from, to := &m.brokers[b], &m.brokers[p.replicas[slot]]
		for d := range m.dims {
			from.utilisation[d] -= times * p.weight(slot, d) / from.share
			to.utilisation[d] += times * p.weight(slot, d) / to.share
		}
	}
}
