package core

import (
	"maps"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/xslices"
)

const (
	// restIntervals is for how many of the policy's intervals a moved partition is not balanced.
	restIntervals = 20
	// lookAhead bounds how many queued moves one round looks at.
	lookAhead = 2000
	// maxOwnMoves keeps their list within one node of any store, with those that have no leader.
	maxOwnMoves = 2000
)

// pacer starts the balancer's moves a few at a time, and calls off copies that are of no more use.
type pacer struct {
	c   *Controller
	due *alarm
	// waits says that a round is about to run.
	waits bool
	// repairWaits says that the last round had no room for a repair.
	repairWaits bool
	// queue has the planned moves that have not begun, the most urgent first.
	queue []cluster.BalancerMove
	// own has those that run. It is stored before any of them begins; unsaved says that it has changed.
	own     map[cluster.TopicPartition]cluster.BalancerMove
	unsaved bool
	// restsUntil has the partitions that anyone has lately moved.
	restsUntil map[cluster.TopicPartition]time.Time
	// refused has the moves of the last round that could not begin.
	refused []cluster.Note
}

func newPacer(c *Controller) pacer {
	return pacer{c: c, due: c.newAlarm(), own: map[cluster.TopicPartition]cluster.BalancerMove{}, restsUntil: map[cluster.TopicPartition]time.Time{}}
}

func (pc *pacer) load(stored []cluster.BalancerMove) {
	for _, m := range stored {
		pc.own[m.TopicPartition] = m
	}
}

func (pc *pacer) list() []cluster.BalancerMove {
	return slices.SortedFunc(maps.Values(pc.own), func(a, b cluster.BalancerMove) int { return a.Compare(b.TopicPartition) })
}

func (pc *pacer) save() {
	if pc.unsaved {
		pc.unsaved = false
		pc.c.do(&meta.WriteOwnMoves{Moves: pc.list()}, nil)
	}
}

// owns reports whether p is on a move of the balancer's, or on what is left of one. Such a move
// replaces replicas one for one.
func (pc *pacer) owns(p *partition) bool {
	if len(pc.own) == 0 || !p.Moving() && len(p.Queued) == 0 {
		return false
	}
	m, listed := pc.own[p.name()]
	if p.waitsToMove() {
		return listed && slices.Equal(p.Queued, m.To)
	}
	return listed && len(p.Adding) > 0 && len(p.Adding) == len(p.Removing) && slices.Equal(p.Assignment().Origin(), m.From) && len(outside(p.Adding, m.To)) == 0
}

// outside returns those of ids that others lacks.
func outside(ids, others []cluster.BrokerID) []cluster.BrokerID {
	return slices.DeleteFunc(slices.Clone(ids), func(id cluster.BrokerID) bool { return slices.Contains(others, id) })
}

// yield leaves a partition to an operator who moves it.
func (pc *pacer) yield(p *partition) {
	if _, listed := pc.own[p.name()]; listed {
		delete(pc.own, p.name())
		pc.unsaved = true
		pc.lookAgain()
	}
	pc.rest(p.name())
}

func (pc *pacer) rest(name cluster.TopicPartition) {
	if pc.c.policy.repairs() {
		pc.restsUntil[name] = pc.c.now.Add(restIntervals * pc.c.policy.Interval)
	}
}

// resting also starts the rest afresh for each partition that is still moving.
func (pc *pacer) resting() map[cluster.TopicPartition]bool {
	for p := range pc.c.topics.counted(moving) {
		pc.rest(p.name())
	}
	maps.DeleteFunc(pc.restsUntil, func(_ cluster.TopicPartition, until time.Time) bool { return !pc.c.now.Before(until) })
	resting := make(map[cluster.TopicPartition]bool, len(pc.restsUntil))
	for name := range pc.restsUntil {
		resting[name] = true
	}
	return resting
}

// replicaFailed keeps the planner from choosing a broker with a bad disk again and again, as the
// emptiest.
func (pc *pacer) replicaFailed(p *partition, id cluster.BrokerID) {
	if c := pc.c; pc.owns(p) && slices.Contains(p.Adding, id) {
		c.policy.shunnedUntil[id] = c.now.Add(restIntervals * c.policy.Interval)
	}
}

func (pc *pacer) lookAgain() {
	if len(pc.own)+len(pc.queue)+len(pc.refused) > 0 {
		pc.due.set(pc.c.now)
	}
}

// announced notes partitions that have changed.
func (pc *pacer) announced(parts []*partition) {
	if len(pc.own) > 0 && slices.ContainsFunc(parts, func(p *partition) bool { _, listed := pc.own[p.name()]; return listed }) {
		pc.lookAgain()
	}
}

// holdEnd gives brokers the same time to come back after a takeover as after an outage.
func (pc *pacer) holdEnd() time.Time {
	c := pc.c
	if c.epoch > 1 && c.takeover.began.After(c.members.lastGap) {
		return c.takeover.began.Add(c.cfg.Grace)
	}
	return c.members.lastGap.Add(c.cfg.Grace)
}

// schedule starts a round. Its claim keeps it in order with the moves that operators ask for.
func (pc *pacer) schedule() bool {
	c := pc.c
	if !pc.due.take() || pc.waits {
		return false
	}
	pc.waits = true
	c.requests.start("balancer", []string{movesClaim}, func(t *task) {
		// No move begins on stale word of the brokers, the policy or the store.
		if len(pc.queue) > 0 {
			c.members.due.set(c.now)
		}
		t.next = func() { pc.round(t) }
	})
	return true
}

func (pc *pacer) round(t *task) {
	c := pc.c
	pc.waits = false
	finished := pc.dropEnded()
	var begun []cluster.BalancerMove
	begun, pc.repairWaits = pc.takeNext()
	moves := slices.Concat(pc.corrections(), begun)
	list := xslices.Map(moves, func(m cluster.BalancerMove) cluster.Move {
		return cluster.Move{TopicPartition: m.TopicPartition, Replicas: m.To}
	})
	pc.save()
	c.after(func() {
		c.moves.admit(t, list, c.members.isLive, func(parts []*partition, errs []error) {
			c.moves.start(t, Balanced, pc.guard(moves), list, parts, errs, func() {
				pc.lead(t, append(finished, pc.began(begun, errs[len(errs)-len(begun):])...))
			})
		})
	})
}

// guard refuses a move whose partition someone else has changed since it was planned.
func (pc *pacer) guard(moves []cluster.BalancerMove) func(*partition) error {
	planned := map[cluster.TopicPartition]cluster.BalancerMove{}
	for _, m := range moves {
		planned[m.TopicPartition] = m
	}
	return func(p *partition) error {
		if m := planned[p.name()]; !pc.owns(p) && !restsOn(p, m.From) && !restsOn(p, m.To) {
			return cluster.ErrReassignmentInProgress.Errorf("its assignment has changed")
		}
		return nil
	}
}

func restsOn(p *partition, replicas []cluster.BrokerID) bool {
	return !p.Moving() && !p.waitsToMove() && slices.Equal(p.Replicas, replicas)
}

// dropEnded forgets the moves that no longer run, and returns the partitions that have changed.
func (pc *pacer) dropEnded() (finished []*partition) {
	c := pc.c
	for _, m := range pc.list() {
		p := c.topics.lookup(m.TopicPartition)
		if p != nil && pc.owns(p) {
			continue
		}
		delete(pc.own, m.TopicPartition)
		if pc.unsaved = true; p != nil && !slices.Equal(p.Replicas, m.From) {
			finished = append(finished, p)
			pc.rest(m.TopicPartition)
		}
	}
	// Nothing else would tell of a second replica that had to wait for the move of the first.
	if len(finished) > 0 && len(pc.queue) == 0 && c.policy.active() {
		c.surveys.due.setAfter(surveyDelay)
	}
	return finished
}

// takeNext takes from the queue the moves for which there is room, and lists them as running.
// It reports whether a repair has to wait. No move of less urgency then goes ahead.
func (pc *pacer) takeNext() (begun []cluster.BalancerMove, repairWaits bool) {
	c := pc.c
	if end := pc.holdEnd(); len(pc.queue) > 0 && c.now.Before(end) {
		pc.due.set(end)
		return nil, false
	}
	running, receiving := 0, map[cluster.BrokerID]int{}
	count := func(m cluster.BalancerMove) {
		running++
		for _, id := range outside(m.To, m.From) {
			receiving[id]++
		}
	}
	for name, m := range pc.own {
		if c.topics.lookup(name).Leader != cluster.NoBroker { // Otherwise it copies nothing.
			count(m)
		}
	}
	isBusy := func(id cluster.BrokerID) bool { return receiving[id] >= c.policy.MaxMovesPerBroker }

	seen := min(len(pc.queue), lookAhead)
	var kept []cluster.BalancerMove
	for _, m := range pc.queue[:seen] {
		switch adding := outside(m.To, m.From); {
		case !pc.mayBegin(m, adding):
		case len(adding) == 0:
			begun = append(begun, m)
		case running >= c.policy.MaxMoves || len(pc.own) >= maxOwnMoves || slices.ContainsFunc(adding, isBusy) || repairWaits && m.Reason != cluster.ForRepair:
			kept, repairWaits = append(kept, m), repairWaits || m.Reason == cluster.ForRepair
		default:
			begun, pc.own[m.TopicPartition], pc.unsaved = append(begun, m), m, true
			count(m)
		}
	}
	if pc.queue = pc.queue[seen-len(kept):]; copy(pc.queue, kept) < seen && len(pc.queue) > len(kept) {
		pc.lookAgain()
	}
	return begun, repairWaits
}

// mayBegin holds the limits that no planner may break.
func (pc *pacer) mayBegin(m cluster.BalancerMove, adding []cluster.BrokerID) bool {
	c, p := pc.c, pc.c.topics.lookup(m.TopicPartition)
	return p != nil && p.managed() && !p.topic.marked && p.Leader != cluster.NoBroker && restsOn(p, m.From) && len(m.To) == len(m.From) &&
		!c.policy.isPinned(p) && !c.moves.planned[m.TopicPartition] &&
		!slices.ContainsFunc(adding, func(id cluster.BrokerID) bool { return !c.policy.takesCopies(id) })
}

// began notes what became of the new moves, and returns the partitions that were only reordered.
func (pc *pacer) began(moves []cluster.BalancerMove, errs []error) (reordered []*partition) {
	if len(moves) > 0 || len(pc.queue)+len(pc.own) == 0 && !pc.c.policy.active() {
		pc.refused = nil
	}
	for i, m := range moves {
		switch p := pc.c.topics.lookup(m.TopicPartition); {
		case errs[i] != nil:
			pc.refused = keepLast(pc.refused, newNote(time.Time{}, m.Topic, m.String(), "its move was refused: "+errs[i].Error()))
			pc.due.set(pc.c.now)
		case p != nil && restsOn(p, m.To):
			reordered = append(reordered, p)
			pc.rest(m.TopicPartition)
		}
	}
	return reordered
}

// lead has automatic rebalancing follow the new order at once, and ends the round.
func (pc *pacer) lead(t *task, parts []*partition) {
	c, b := pc.c, electionBatch(cluster.PreferredElection, Rebalanced)
	var listed set[*partition]
	for _, p := range parts {
		if c.cfg.AutoRebalance && !c.elections.heldBack(p) {
			listed.add(p)
		}
	}
	b.todo.push(listed.take(listed.len())...)
	t.next = func() { t.decide(b, func() { t.finish(nil, nil) }) }
}
