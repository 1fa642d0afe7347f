package balance

import (
	"cmp"
	"slices"

	"github.com/regent/regent/cluster"
)

// topic counts one topic's replicas on each broker.
type topic struct {
	partitions []partitionIndex
	replicas   int
	// on is made when it is first needed.
	on map[brokerIndex]int
}

func (t *topic) add(p partitionIndex, replicas int) {
	t.partitions, t.replicas = append(t.partitions, p), t.replicas+replicas
}

func (t *topic) moved(from, to brokerIndex) {
	if t.on != nil {
		t.on[from]--
		t.on[to]++
	}
}

// slack is how many replicas of a topic a broker may have beyond its share and a quarter.
const slack = 3

// countOn returns 0 for a topic that is too small to crowd any broker.
func (m *model) countOn(t *topic, b brokerIndex) int {
	if len(t.partitions) <= slack {
		return 0
	}
	if t.on == nil {
		t.on = map[brokerIndex]int{}
		for _, i := range t.partitions {
			for _, holder := range m.partitions[i].replicas {
				t.on[holder]++
			}
		}
	}
	return t.on[b]
}

// room is how many more replicas of a topic a broker may have. It is negative for a crowded one.
func (m *model) room(t *topic, b brokerIndex) int {
	return int(1.25*float64(t.replicas)*m.brokers[b].share) + slack - m.countOn(t, b)
}

func (m *model) topicOf(s step) *topic { return &m.topics[m.partitions[s.partition].topic] }

// crowds reports whether a move gives its receiver too much of one topic, and more for its size
// than the giver has.
func (m *model) crowds(s step) bool { return m.room(m.topicOf(s), s.to) <= 0 && !m.spreads(s) }

// spreads reports whether a move leaves its receiver with no more of its topic, for its size,
// than the giver had.
func (m *model) spreads(s step) bool {
	t := m.topicOf(s)
	return float64(m.countOn(t, s.to)+1)/m.brokers[s.to].share <= float64(m.countOn(t, s.from))/m.brokers[s.from].share
}

// spreadTopics moves replicas off the brokers that have too many of one topic. It leaves no
// broker hotter than the hotter of the two was, or than the tolerance allows.
func (m *model) spreadTopics() {
	e := evener{model: m, replicas: true}
	for t := range m.topics {
		t := &m.topics[t]
		for _, i := range t.partitions {
			for slot, b := range m.partitions[i].replicas {
				if m.partitions[i].free && m.brokers[b].state == Open && m.room(t, b) < 0 {
					e.spread(step{partition: i, slot: slot, from: b, reason: cluster.ForBalance})
				}
			}
		}
	}
}

func (e evener) spread(s step) {
	t := e.topicOf(s)
	var steps []step
	for _, s.to = range e.open {
		if e.room(t, s.to) > slack && e.allowed(s) {
			steps = append(steps, s)
		}
	}
	if len(steps) > 0 {
		s = slices.MinFunc(steps, func(a, b step) int { return cmp.Compare(e.peakAfter(a), e.peakAfter(b)) })
		e.takeAndMakeRoom(s, max(e.peak(s.from), e.peak(s.to), 1+tolerance/2)+2*rounding)
	}
}
