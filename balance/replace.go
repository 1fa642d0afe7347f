package balance

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/regent/regent/cluster"
)

// This file has the moves that must be made, whatever they do to the balance.

// replace finds a place for each replica that has failed, or is on a lost or draining broker.
func (m *model) replace(problems *problems) {
	needed := m.replicasToReplace(problems)
	// The largest choose first, as the small ones can then fill the gaps.
	slices.SortStableFunc(needed, func(a, b step) int { return cmp.Compare(m.size(b), m.size(a)) })
	placed := map[partitionIndex][]int{}
	for _, s := range needed {
		if why := m.place(s); why != "" {
			m.cannotMove(problems, s, why)
		} else {
			placed[s.partition] = append(placed[s.partition], s.slot)
		}
	}
	// These are copied anyway, so it costs nothing to think again about where to.
	if len(placed) > 0 {
		evener{model: m, replicas: true, only: placed}.even(0, m.dims)
	}
	// The first step of each partition decides its place in the plan, and its reason.
	urgency := func(s step) int {
		switch s.reason {
		case cluster.ForRepair:
			return m.snapshot.Partitions[s.partition].InSync
		case cluster.ForDrain:
			return math.MaxInt - 1
		default:
			return math.MaxInt
		}
	}
	slices.SortStableFunc(m.log, func(a, b step) int { return cmp.Compare(urgency(a), urgency(b)) })
}

func (m *model) replicasToReplace(problems *problems) (needed []step) {
	for i := range m.partitions {
		p, given := &m.partitions[i], &m.snapshot.Partitions[i]
		for slot, b := range p.replicas {
			s := step{partition: partitionIndex(i), slot: slot, from: b, reason: cluster.ForRepair}
			switch state := m.brokers[b].state; {
			case state == Lost || slices.Contains(given.Failed, given.Replicas[slot]):
			case state == Draining:
				s.reason = cluster.ForDrain
			default:
				continue
			}
			switch p.free = false; {
			case given.Moving:
			case given.Pinned:
				m.cannotMove(problems, s, "the partition is pinned")
			case given.InSync == 0:
				m.cannotMove(problems, s, "no replica is in sync to copy from")
			default:
				needed = append(needed, s)
			}
		}
	}
	return needed
}

func (m *model) cannotMove(problems *problems, s step, why string) {
	name := m.snapshot.Partitions[s.partition].TopicPartition
	problems.add(name.Topic, name.String(), "its replica on broker %d cannot move: %s", m.snapshot.Brokers[s.from].ID, why)
}

// size is a replica's weight in the dimension where it weighs most.
func (m *model) size(s step) (size float64) {
	for d := range m.dims {
		size = max(size, m.carried(s, d))
	}
	return size
}

// place moves a replica to the broker that is then least utilised, or says why there is none.
// It shares a rack only if every broker that could take it would.
func (m *model) place(s step) (whyNot string) {
	p := &m.partitions[s.partition]
	candidate := func(b brokerIndex) bool { return !slices.Contains(p.replicas, b) && !m.had(s.partition, b) }
	apart := func(b brokerIndex) bool { return candidate(b) && !m.sharesRack(p, s.slot, b) }
	whyNot = "it does not fit within the limits of any broker in a rack of its own"
	if !slices.ContainsFunc(m.open, apart) {
		apart, whyNot = candidate, "it does not fit within the limits of any other broker"
	}
	if !slices.ContainsFunc(m.open, apart) {
		return fmt.Sprintf("each of the %d brokers that take replicas has one already", len(m.open))
	}
	best, least := s, math.Inf(1)
	for _, s.to = range m.open {
		// Weightless replicas go to the brokers that have fewest.
		cost := m.peakAfter(s) + rounding*float64(len(m.brokers[s.to].hosted))
		if cost >= least || !apart(s.to) || !m.fits(s) {
			continue
		}
		if m.crowds(s) {
			cost += tolerance
		}
		if cost < least {
			best, least = s, cost
		}
	}
	if math.IsInf(least, 1) {
		return whyNot
	}
	m.take(best)
	return ""
}

// had reports whether a partition had a replica on b in the snapshot.
func (m *model) had(p partitionIndex, b brokerIndex) bool {
	return slices.Contains(m.snapshot.Partitions[p].Replicas, m.snapshot.Brokers[b].ID)
}

// partRacks moves replicas that share a rack to the racks that their partition lacks.
func (m *model) partRacks(problems *problems) {
	for i := range m.partitions {
		for p := &m.partitions[i]; p.free; {
			s, found := m.sharingReplica(partitionIndex(i))
			if !found {
				break
			}
			if why := m.place(s); why != "" {
				m.cannotMove(problems, s, "it shares a rack, and "+why)
				break
			}
		}
	}
}

// sharingReplica returns the replica on the hottest broker among those that share a rack, if an
// open broker is in a rack that the partition lacks.
func (m *model) sharingReplica(i partitionIndex) (s step, found bool) {
	p := &m.partitions[i]
	for slot, b := range p.replicas {
		if m.sharesRack(p, slot, b) && (!found || m.peak(b) > m.peak(s.from)) {
			s, found = step{partition: i, slot: slot, from: b, reason: cluster.ForRacks}, true
		}
	}
	const noSlot = -1
	return s, found && slices.ContainsFunc(m.open, func(b brokerIndex) bool { return !m.sharesRack(p, noSlot, b) && !m.had(i, b) })
}

// enforceLimits moves replicas off the brokers that hold more than their limits allow.
func (m *model) enforceLimits(problems *problems) {
	for _, b := range m.open {
		for d, name := range m.snapshot.Dimensions {
			if m.brokers[b].headroom[d] < -rounding && !m.shed(b, d, -m.brokers[b].headroom[d]) {
				problems.add("", fmt.Sprint("broker ", m.snapshot.Brokers[b].ID), "is over its limit of %q, and no other broker can take enough of its replicas", name)
			}
		}
	}
}

// shed moves replicas off a broker, the largest first, until they add up to an excess.
func (m *model) shed(b brokerIndex, d int, excess float64) bool {
	for _, s := range m.largestOn(b, d) {
		if excess <= rounding {
			break
		}
		if carried := m.carried(s, d); m.mayLeave(s) && m.place(s) == "" {
			excess -= carried
		}
	}
	return excess <= rounding
}

// mayLeave reports whether any broker could take a replica without sharing a rack that it does not share now.
func (m *model) mayLeave(s step) bool {
	return slices.ContainsFunc(m.open, func(to brokerIndex) bool {
		s.to = to
		return m.allowed(s) && !m.had(s.partition, to)
	})
}

// largestOn returns the beginning of a step for each free replica on b that weighs anything in a
// dimension, the largest first.
func (m *model) largestOn(b brokerIndex, d int) (steps []step) {
	for _, i := range m.brokers[b].hosted {
		s := step{partition: i, slot: slices.Index(m.partitions[i].replicas, b), from: b, reason: cluster.ForBalance}
		if m.partitions[i].free && m.carried(s, d) > 0 {
			steps = append(steps, s)
		}
	}
	slices.SortStableFunc(steps, func(x, y step) int { return cmp.Compare(m.carried(y, d), m.carried(x, d)) })
	return steps
}
