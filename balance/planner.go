package balance

import (
	"fmt"
	"math"
	"slices"

	"github.com/regent/regent/cluster"
)

// Greedy is the default [Planner]. It always relieves the hottest broker next, so each part of
// its plan is worth doing by itself. The same input gives the same plan.
//
// In order, it replaces the replicas that must go, parts those that share a rack, relieves
// brokers that are over their limits, evens out the load by leaders and then by replicas,
// spreads crowded topics, and evens out the numbers of leaders.
type Greedy struct{}

// Plan fails only if the snapshot is not valid.
func (Greedy) Plan(s Snapshot, o Options) (Plan, error) {
	if err := s.Validate(); err != nil {
		return Plan{}, err
	}
	m, problems := newModel(s), &problems{}
	m.replace(problems)
	// A partition that is being repaired cannot be balanced, and may be what keeps the peak up.
	// So whatever is less urgent than the peak waits for the next plan.
	peakOnly := len(m.log) > 0
	if o.Racks {
		m.partRacks(problems)
	}
	if o.Replicas {
		m.enforceLimits(problems)
	}
	m.evenLoad(o, peakOnly)
	if o.Replicas && !peakOnly {
		m.spreadTopics()
	}
	if o.Leaders && !m.hasLeaderLoad {
		evener{model: m, leaders: true}.even(m.dims, m.dims+1)
	}
	return Plan{Moves: m.moves(), Problems: problems.list()}, nil
}

// evenLoad takes its steps back if they gain too little.
func (m *model) evenLoad(o Options, peakOnly bool) {
	start, before := len(m.log), make([][]float64, len(m.brokers))
	for _, b := range m.open {
		before[b] = slices.Clone(m.brokers[b].utilisation)
	}
	leaders := o.Leaders && m.hasLeaderLoad
	if leaders {
		evener{model: m, leaders: true}.even(0, m.dims)
	}
	if o.Replicas {
		evener{model: m, leaders: leaders, replicas: true, peakOnly: peakOnly}.evenTwice()
	}
	var gain float64
	for _, b := range m.open {
		for d, now := range m.brokers[b].utilisation[:m.dims] {
			gain = max(gain, math.Abs(before[b][d]-1)-math.Abs(now-1))
		}
	}
	if gain < o.MinGain {
		m.takeBack(start)
	}
}

// maxProblems bounds the list. The rest are counted.
const maxProblems = 50

type problems struct {
	notes    []cluster.Note
	unlisted int
}

func (ps *problems) add(topic, subject, format string, args ...any) {
	if len(ps.notes) == maxProblems {
		ps.unlisted++
		return
	}
	ps.notes = append(ps.notes, cluster.Note{Topic: topic, Subject: subject, Text: fmt.Sprintf(format, args...)})
}

func (ps *problems) list() []cluster.Note {
	if ps.unlisted > 0 {
		return append(ps.notes, cluster.Note{Subject: "others", Text: fmt.Sprintf("%d more cannot be moved", ps.unlisted)})
	}
	return ps.notes
}
