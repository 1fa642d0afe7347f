package core

import (
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
)

// A store keeps each rewrite in its history. So the moves of a topic whose assignment is
// larger than largeTopic bytes finish together, every movesDelay, and a stored plan of more
// than largePlan moves is trimmed as seldom.
const (
	largeTopic = 64 << 10
	largePlan  = 500
	movesDelay = 500 * time.Millisecond
)

// moves admits and starts reassignments. Reconciling a partition finishes its move.
type moves struct {
	c *Controller
	// held topics have moves that wait to finish together, or for room to start.
	held    set[*topic]
	heldDue *alarm
	// planned holds the partitions that the stored plan still lists.
	planned map[cluster.TopicPartition]bool
	planDue *alarm
	// planWaits says that a task is about to read the stored plan.
	planWaits bool
}

func newMoves(c *Controller) moves { return moves{c: c, heldDue: c.newAlarm(), planDue: c.newAlarm()} }

// schedule starts the tasks that have come due.
func (m *moves) schedule() bool {
	switch {
	case m.planDue.take():
		if !m.planWaits {
			m.planWaits = true
			m.c.requests.start("reassignment_plan", []string{movesClaim}, m.followPlan)
		}
	case m.heldDue.take():
		m.c.requests.start("reassignment", []string{movesClaim}, m.advanceHeld)
	default:
		return false
	}
	return true
}

// announced arranges for the work that a change of the partitions may have made possible.
func (m *moves) announced(t *topic, parts []*partition) {
	if t.counts[queued] > 0 || t.counts[moving] > 0 && t.owners == nil && t.size > largeTopic {
		m.held.add(t)
		m.heldDue.setAfter(movesDelay)
	}
	if len(m.planned) > 0 && slices.ContainsFunc(parts, func(p *partition) bool { return m.planned[p.name()] }) {
		m.planMayHaveAdvanced()
	}
}

// serve starts, replaces and cancels the moves of a request.
func (m *moves) serve(t *task, req *cluster.ReassignRequest) {
	m.admit(t, req.Moves, m.c.members.isLive, func(parts []*partition, errs []error) {
		if req.AllOrNothing && slices.ContainsFunc(errs, func(err error) bool { return err != nil }) {
			for i := range errs {
				if errs[i] == nil {
					errs[i] = cluster.ErrNotAttempted
				}
			}
		}
		overridden := map[cluster.TopicPartition]bool{}
		unread := m.planWaits || m.planDue.isSet() // The stored plan may then list any partition.
		for i := 0; i < len(errs) && (unread || len(m.planned) > 0); i++ {
			if name := req.Moves[i].TopicPartition; errs[i] == nil && (unread || m.planned[name]) {
				overridden[name] = true
			}
		}
		// They leave the stored plan first, or the next controller would go back to that.
		m.strikeFromPlan(t, overridden, func() {
			m.start(t, Reassigned, nil, req.Moves, parts, errs, func() {
				results := make([]cluster.PartitionResult, len(errs))
				for i, move := range req.Moves {
					results[i] = cluster.PartitionResult{TopicPartition: move.TopicPartition, Err: errs[i]}
				}
				t.answer(&cluster.PartitionsResponse{Results: results})
			})
		})
	})
}

// admit checks moves, and goes on with each one's partition, or why it cannot be made.
func (m *moves) admit(t *task, list []cluster.Move, mayAdd func(cluster.BrokerID) bool, then func([]*partition, []error)) {
	c := m.c
	parts, errs := make([]*partition, len(list)), make([]error, len(list))
	times, weights := map[*partition]int{}, map[*topic]int{}
	t.forEach(len(list), func(i int) {
		parts[i] = c.topics.lookup(list[i].TopicPartition)
		times[parts[i]]++
	}, func() {
		t.forEach(len(list), func(i int) {
			errs[i] = m.check(list[i], parts[i], times[parts[i]], mayAdd, weights)
		}, func() { then(parts, errs) })
	})
}

// check returns why a move cannot be made, or nil. weights has what each topic will weigh
// with the moves that have passed so far.
func (m *moves) check(move cluster.Move, p *partition, times int, mayAdd func(cluster.BrokerID) bool, weights map[*topic]int) error {
	c := m.c
	found, missing := c.topics.find(move.TopicPartition)
	if missing == nil && found != p {
		missing = cluster.ErrUnknownTopicOrPartition.Errorf("topic %s has changed meanwhile", move.Topic)
	}
	// A move that holds up a deletion may be cancelled, or go on as it is.
	if p != nil && p.topic.marked && (p.topic.deleting || move.Replicas != nil && !slices.Equal(move.Replicas, p.whole().Destination())) {
		missing = cluster.ErrUnknownTopicOrPartition.Errorf("topic %s is being deleted", move.Topic)
	}
	if missing != nil {
		return missing
	}
	whole := p.whole()
	if err := fsm.CheckMoves([]cluster.Move{move}, func(cluster.TopicPartition) (*cluster.Partition, error) { return whole, nil }, mayAdd)[0]; err != nil {
		return err
	}
	if times > 1 {
		return cluster.ErrInvalidRequest.Errorf("the partition is listed %d times", times)
	}
	if _, err := p.rules(c.leaders.situation(p)).Reassign(whole, move.Replicas); err != nil {
		return err
	}
	growth := fsm.Weight(len(move.Replicas)) - p.weight()
	if growth <= 0 {
		return nil
	}
	if weights[p.topic] == 0 {
		weights[p.topic] = p.topic.weight()
	}
	err := fsm.CheckWeight(move.Topic, weights[p.topic]+growth, len(move.Replicas), c.cfg.Layout.MaxTopicSize())
	if err == nil {
		weights[p.topic] += growth
	}
	return err
}

// start starts the moves that have no error, and sets the error of those that it refuses.
// One that does not fit into its topic's assignment is queued in its partition's state,
// and starts when others have finished. guard, if set, can refuse a partition as it then is.
func (m *moves) start(t *task, cause Cause, guard func(*partition) error, list []cluster.Move, parts []*partition, errs []error, then func()) {
	layout := m.c.cfg.Layout
	targets := map[*partition][]cluster.BrokerID{}
	// reserved is the room that decisions have taken in each topic since it was last stored.
	type revision struct {
		t     *topic
		edits int32
	}
	reserved := map[revision]int{}
	cancelled := map[*partition]bool{}
	b := &batch{rule: func(s fsm.Situation, p *partition) (fsm.Decision, error) {
		if guard != nil {
			if err := guard(p); err != nil {
				return fsm.Decision{}, err
			}
		}
		// A move may have finished since its cancellation was admitted.
		if targets[p] == nil && !cancelled[p] {
			if !p.Moving() && !p.waitsToMove() {
				return fsm.Decision{}, cluster.ErrNoReassignment
			}
			cancelled[p] = true
		}
		d, err := p.rules(s).Reassign(p.whole(), targets[p])
		if err != nil {
			return d, err
		}
		at := revision{p.topic, p.topic.Revision.Edits}
		switch growth := layout.AssignmentSize(p.ID, d.Next.Assignment) - layout.AssignmentSize(p.ID, p.Assignment()); {
		case growth <= 0:
		case p.topic.size+reserved[at]+growth <= layout.MaxTopicSize():
			reserved[at] += growth
		case p.HasState():
			return s.Enqueue(p.whole(), targets[p]), nil
		default:
			return d, cluster.ErrBusy.Errorf("the assignment of topic %s is full until other moves finish", p.topic.Name)
		}
		return d, nil
	}, cause: cause}
	t.forEach(len(list), func(i int) {
		if errs[i] == nil {
			targets[parts[i]] = slices.Clone(list[i].Replicas)
			if b.todo.push(parts[i]); cause == Reassigned || cause == Planned {
				m.c.pacer.yield(parts[i])
			}
		}
	}, func() {
		m.c.pacer.save()
		t.decide(b, func() {
			for i := 0; i < len(errs) && len(b.refused) > 0; i++ {
				if errs[i] == nil {
					errs[i] = b.refused[parts[i]]
				}
			}
			then()
		})
	})
}

// advanceHeld finishes the moves that were held back, and starts those that now have room.
func (m *moves) advanceHeld(t *task) {
	topics := m.held.take(m.held.len())
	finish := &batch{rule: func(s fsm.Situation, p *partition) (fsm.Decision, error) {
		s.HoldMoves = false
		return p.rules(s).Reconcile(p.whole()), nil
	}}
	for _, topic := range topics {
		for p := range topic.counted(moving) {
			if p.Moving() {
				finish.todo.push(p)
			}
		}
	}
	t.decide(finish, func() {
		var list []cluster.Move
		var parts []*partition
		for _, topic := range topics {
			for p := range topic.counted(queued) {
				if p.waitsToMove() && !topic.marked {
					list, parts = append(list, cluster.Move{Replicas: p.Queued}), append(parts, p)
				}
			}
		}
		t.next = func() {
			m.start(t, TurnCame, nil, list, parts, make([]error, len(list)), func() { t.finish(nil, nil) })
		}
	})
}

// list returns the moves that are running or queued.
func (m *moves) list(req *cluster.ListReassignmentsRequest) cluster.Response {
	parts := slices.Collect(m.c.topics.counted(moving))
	if req.Partitions != nil {
		wanted := make(map[cluster.TopicPartition]bool, len(req.Partitions))
		for _, tp := range req.Partitions {
			wanted[tp] = true
		}
		parts = slices.DeleteFunc(parts, func(p *partition) bool { return !wanted[p.name()] })
	}
	response := &cluster.ListReassignmentsResponse{}
	for _, p := range parts {
		a := p.Assignment()
		if p.waitsToMove() {
			a = fsm.MoveBetween(a.Origin(), p.Queued)
		}
		response.Moves = append(response.Moves, cluster.Reassignment{TopicPartition: p.name(), Assignment: a})
	}
	slices.SortFunc(response.Moves, func(a, b cluster.Reassignment) int { return a.Compare(b.TopicPartition) })
	return response
}
