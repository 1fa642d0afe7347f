package balance

import (
	"cmp"
	"math"
	"slices"

	"github.com/regent/regent/cluster"
)

// Brokers and partitions go by their place in the snapshot.
type (
	brokerIndex    int32
	partitionIndex int32
)

// model is a snapshot on which moves can be tried, and taken back. Every load in it is a
// fraction of its dimension's total.
//
// After the dimensions of load comes one in which only leading weighs anything. It evens out the
// numbers of leaders where nobody reports what leading costs.
type model struct {
	snapshot   Snapshot
	brokers    []broker
	index      map[cluster.BrokerID]brokerIndex
	partitions []partition
	topics     []topic
	// open lists the open brokers, and racks counts their racks.
	open  []brokerIndex
	racks int
	// dims counts the dimensions of load, and so is the index of that of leaders.
	dims          int
	hasLeaderLoad bool
	log           []step
}

type broker struct {
	state State
	rack  int
	// share is its fraction of the open brokers' capacity.
	share float64
	// utilisation and headroom are by dimension. headroom is what it may still be given. Replicas
	// that leave add nothing to that, since they may leave after others have come.
	utilisation, headroom []float64
	hosted                []partitionIndex
	// cursor is where the next look at its replicas starts, so that all get their turn.
	cursor int
}

type partition struct {
	replicas []brokerIndex
	// load and leaderLoad are by dimension.
	load, leaderLoad []float64
	topic            int32
	// free says that it may be moved for any reason.
	free bool
}

// step moves the replica in a slot to another broker. If that has a replica already, the step
// hands over the leadership instead: from is in the first slot, and to in the given one.
type step struct {
	partition partitionIndex
	slot      int
	from, to  brokerIndex
	handover  bool
	reason    cluster.MoveReason
}

// newModel needs a valid snapshot.
func newModel(s Snapshot) *model {
	m := &model{snapshot: s, dims: max(1, len(s.Dimensions))}
	m.addBrokers()
	m.addPartitions()
	m.normalise()
	return m
}

func (m *model) addBrokers() {
	all := m.snapshot.Brokers
	index, racks, openRacks := make(map[cluster.BrokerID]brokerIndex, len(all)), map[string]int{}, map[int]bool{}
	m.brokers = make([]broker, len(all))
	var capacity float64
	for i, given := range all {
		if _, seen := racks[given.Rack]; !seen || given.Rack == "" {
			racks[given.Rack] = i
		}
		b := broker{state: given.State, rack: racks[given.Rack], share: cmp.Or(given.Capacity, 1), utilisation: make([]float64, m.dims+1)}
		if b.state == Open {
			m.open, openRacks[b.rack], capacity = append(m.open, brokerIndex(i)), true, capacity+b.share
		}
		m.brokers[i], index[given.ID] = b, brokerIndex(i)
	}
	for i := range m.brokers {
		m.brokers[i].share /= cmp.Or(capacity, 1)
	}
	m.index, m.racks = index, len(openRacks)
}

// addPartitions takes all their lists from two arrays, as there can be millions.
func (m *model) addPartitions() {
	all, width, replicaCount := m.snapshot.Partitions, m.dims+1, 0
	for i := range all {
		replicaCount += len(all[i].Replicas)
	}
	replicas, loads := make([]brokerIndex, 0, replicaCount), make([]float64, 2*width*len(all))
	topics := map[string]int32{}
	m.partitions = make([]partition, len(all))
	for i := range all {
		given, p := &all[i], &m.partitions[i]
		for _, id := range given.Replicas {
			b := m.index[id]
			replicas, m.brokers[b].hosted = append(replicas, b), append(m.brokers[b].hosted, partitionIndex(i))
		}
		p.replicas, p.free = replicas[len(replicas)-len(given.Replicas):], !given.Pinned && !given.Moving && !given.Resting && len(given.Failed) == 0
		p.load, p.leaderLoad, loads = loads[:width], loads[width:2*width], loads[2*width:]
		copy(p.load, given.Load)
		copy(p.leaderLoad, given.LeaderLoad)
		if p.leaderLoad[m.dims] = 1; len(m.snapshot.Dimensions) == 0 {
			p.load[0] = 1
		}
		m.hasLeaderLoad = m.hasLeaderLoad || slices.Max(p.leaderLoad[:m.dims]) > 0

		if _, seen := topics[given.Topic]; !seen {
			topics[given.Topic], m.topics = int32(len(m.topics)), append(m.topics, topic{})
		}
		p.topic = topics[given.Topic]
		m.topics[p.topic].add(partitionIndex(i), len(p.replicas))
	}
}

// normalise turns loads and limits into fractions of what the open brokers must hold.
func (m *model) normalise() {
	totals := make([]float64, m.dims+1)
	for i := range m.partitions {
		p := &m.partitions[i]
		for slot, b := range p.replicas {
			for d := range totals {
				m.brokers[b].utilisation[d] += p.weight(slot, d)
			}
		}
	}
	for d := range totals {
		for _, b := range m.brokers {
			if b.state != Closed {
				totals[d] += b.utilisation[d]
			}
		}
		totals[d] = cmp.Or(totals[d], 1)
	}
	for i := range m.brokers {
		b := &m.brokers[i]
		b.headroom = slices.Repeat([]float64{math.Inf(1)}, m.dims)
		for d, name := range m.snapshot.Dimensions {
			if limit, set := m.snapshot.Brokers[i].Limits[name]; set {
				b.headroom[d] = (limit - b.utilisation[d]) / totals[d]
			}
		}
		for d, total := range totals {
			b.utilisation[d] /= total * b.share
		}
	}
	for i := range m.partitions {
		for d, total := range totals {
			m.partitions[i].load[d] /= total
			m.partitions[i].leaderLoad[d] /= total
		}
	}
}

// weight is what the replica in a slot weighs in a dimension.
func (p *partition) weight(slot, d int) float64 {
	if slot == 0 {
		return p.load[d] + p.leaderLoad[d]
	}
	return p.load[d]
}

// carried is what a step takes from one broker to the other.
func (m *model) carried(s step, d int) float64 {
	if s.handover {
		return m.partitions[s.partition].leaderLoad[d]
	}
	return m.partitions[s.partition].weight(s.slot, d)
}

// peak is a broker's utilisation in the dimension of load where it is highest.
func (m *model) peak(b brokerIndex) float64 { return slices.Max(m.brokers[b].utilisation[:m.dims]) }

// after is the utilisation of a step's receiver, once it is taken.
func (m *model) after(s step, d int) float64 {
	return m.brokers[s.to].utilisation[d] + m.carried(s, d)/m.brokers[s.to].share
}

// peakAfter is the highest that a step raises any utilisation to.
func (m *model) peakAfter(s step) (peak float64) {
	for d := range m.dims {
		if m.carried(s, d) > 0 {
			peak = max(peak, m.after(s, d))
		}
	}
	return peak
}

// rounding is what sums of fractions may be off by.
const rounding = 1e-12

// fits reports whether a step keeps its receiver within its limits.
func (m *model) fits(s step) bool {
	for d, room := range m.brokers[s.to].headroom {
		if carried := m.carried(s, d); carried > 0 && carried > room+rounding {
			return false
		}
	}
	return true
}

// sharesRack reports whether another replica than that in a slot stays in b's rack.
func (m *model) sharesRack(p *partition, slot int, b brokerIndex) bool {
	for i, other := range p.replicas {
		if i != slot && m.brokers[other].rack == m.brokers[b].rack && m.brokers[other].state < Draining {
			return true
		}
	}
	return false
}

// allowed reports whether a replica may move: to a broker without one, within its limits, and
// with the partition left in as many racks.
func (m *model) allowed(s step) bool {
	p := &m.partitions[s.partition]
	return !slices.Contains(p.replicas, s.to) && (!m.sharesRack(p, s.slot, s.to) || m.sharesRack(p, s.slot, s.from)) && m.fits(s)
}

func (m *model) take(s step) {
	m.apply(s)
	m.charge(s, 1)
	m.log = append(m.log, s)
}

// takeBack undoes steps until the log has the given length.
func (m *model) takeBack(length int) {
	for _, s := range slices.Backward(m.log[length:]) {
		m.charge(s, -1)
		s.from, s.to = s.to, s.from
		m.apply(s)
	}
	m.log = m.log[:length]
}

func (m *model) charge(s step, times float64) {
	for d := range m.dims {
		m.brokers[s.to].headroom[d] -= times * m.carried(s, d)
	}
}

func (m *model) apply(s step) {
	p, from, to := &m.partitions[s.partition], &m.brokers[s.from], &m.brokers[s.to]
	for d := range m.dims + 1 {
		from.utilisation[d] -= m.carried(s, d) / from.share
		to.utilisation[d] += m.carried(s, d) / to.share
	}
	if s.handover {
		p.replicas[0], p.replicas[s.slot] = s.to, s.from
		return
	}
	at, last := slices.Index(from.hosted, s.partition), len(from.hosted)-1
	from.hosted[at] = from.hosted[last]
	from.hosted, to.hosted, p.replicas[s.slot] = from.hosted[:last], append(to.hosted, s.partition), s.to
	m.topics[p.topic].moved(s.from, s.to)
}
