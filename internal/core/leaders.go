package core

import (
	"errors"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/ownership"
	"github.com/regent/regent/internal/xslices"
)

// lane is a queue of dirty partitions. The lower its number, the sooner it is served.
type lane uint8

const (
	noLane lane = iota
	// failoverLane is for partitions whose leader is gone, or cannot go on.
	failoverLane
	// handoverLane is for those whose leader is shutting down.
	handoverLane
	// checkLane is for those whose leader is fine. They may have followers to drop.
	checkLane
	// shrinkLane is for those whose leader is fine, and whose ISR can shrink after a new node
	// has had the complete state. That node then does not wait for every ISR.
	shrinkLane
	// newLane is for those that have never had a leader.
	newLane
	lanes
)

// leaders decides partitions' leaders, ISRs and assignments, and stores the decisions.
type leaders struct {
	c *Controller
	// lanes may also hold partitions that have since gone to another lane.
	lanes [lanes]queue[*partition]
	// floors has the highest leader epoch that was given out, for each partition whose
	// state someone has set back since.
	floors map[*partition]cluster.LeaderEpoch
	// spare has the largest lists of the last step, for the next to fill. A long failover would
	// otherwise spend much of its time collecting them.
	spare spareLists
	// subject is the partition of the latest situation, and standing answers for it.
	subject  *partition
	standing func(cluster.BrokerID) fsm.Standing
}

type spareLists struct {
	changes []change
	writes  []meta.StateWrite
}

// reuse takes a spare list, or makes one, with room for n items.
func reuse[T any](spare *[]T, n int) []T {
	list := slices.Grow((*spare)[:0], n)
	*spare = nil
	return list
}

func newLeaders(c *Controller) leaders {
	standing := func(id cluster.BrokerID) (s fsm.Standing) {
		c.members.fillStanding(&s, c.leaders.subject, id)
		return s
	}
	return leaders{c: c, floors: map[*partition]cluster.LeaderEpoch{}, standing: standing}
}

// markDirty has p reconciled, and then announced.
func (l *leaders) markDirty(p *partition) {
	if p.changed = true; !p.managed() {
		p.setDirty(false)
		l.c.deletions.revisit(p.topic)
		return
	}
	if p.setDirty(true); p.unread || !l.c.takeover.loaded {
		return
	}
	switch leader := l.c.members.standing(p, p.Leader); {
	case !p.HasState():
		l.enqueue(p, newLane)
	case p.needsNewEpoch || !leader.Up() || leader.Restarted || leader.Judged:
		l.enqueue(p, failoverLane)
	case leader.Presence == fsm.Leaving:
		l.enqueue(p, handoverLane)
	default:
		l.enqueue(p, checkLane)
	}
}

func (l *leaders) enqueue(p *partition, to lane) {
	if p.lane == noLane || to < p.lane {
		p.lane = to
		l.lanes[to].push(p)
	}
}

// reconcile takes one step's worth of a lane, and brings each partition in line with
// the standing of its brokers.
func (l *leaders) reconcile(from lane) bool {
	c, waiting := l.c, &l.lanes[from]
	size := c.stepSize(longStep)
	if from == newLane {
		size = c.stepSize(creationStep)
	}
	todo := make([]*partition, 0, min(size, waiting.len()))
	taken := 0
	for taken < size && waiting.len() > 0 {
		p := waiting.pop()
		if p.lane != from {
			continue
		}
		taken, p.lane = taken+1, noLane
		if from == checkLane && c.announcer.unsynced.len() > 0 && p.managed() && l.mayShrinkLater(p) {
			c.announcer.announce(p)
			l.enqueue(p, shrinkLane)
		} else {
			todo = append(todo, p)
		}
	}
	if taken == 0 {
		return false
	}
	c.announcer.urgent = from == failoverLane
	l.decide(&batch{todo: queue[*partition]{todo}}, nil)
	return true
}

func (l *leaders) mayShrinkLater(p *partition) bool {
	s := l.situation(p)
	return slices.ContainsFunc(p.ISR, func(id cluster.BrokerID) bool { return !l.c.members.isLive(id) }) && s.CanWait(p.whole())
}

// situation gathers what package fsm needs to decide about p. So that it allocates nothing, the
// result holds only until that of another partition is asked for.
func (l *leaders) situation(p *partition) fsm.Situation {
	c := l.c
	l.subject = p
	return fsm.Situation{
		Topic:           p.topic.Name,
		Standing:        l.standing,
		Epoch:           c.epoch,
		Unclean:         c.settings.allowUnclean(p.topic),
		HoldMoves:       p.topic.size > largeTopic,
		Replacing:       p.Moving() && c.pacer.owns(p),
		SeveralVerdicts: c.failures.several(),
		Leaders:         c.cfg.Leaders,
	}
}

// rule makes one kind of decision about a partition, or refuses to. It is asked again
// if the store turns out to hold something else than it was shown.
type rule func(fsm.Situation, *partition) (fsm.Decision, error)

// batch is some partitions, none listed twice, and what to decide about them.
type batch struct {
	todo queue[*partition]
	// rule is nil if they are only to be reconciled.
	rule rule
	// cause explains a change that the standing of the brokers does not.
	cause Cause
	// refused has why the rule, or the controller, would not decide about a partition.
	refused map[*partition]error
}

func (b *batch) refuse(p *partition, err error) {
	if b.refused == nil {
		b.refused = map[*partition]error{}
	}
	b.refused[p] = err
}

// retry has the batch's rule asked about p in a later step. Without a rule there is no
// need, since p stays dirty until it has been reconciled.
func (b *batch) retry(p *partition) {
	if b.rule != nil {
		b.todo.push(p)
	}
}

// change is a decision on its way to the store.
type change struct {
	p *partition
	fsm.Decision
	// reconciled says that it is an automatic repair. What the batch's rule asks for, if
	// anything, has still to be decided.
	reconciled bool
}

// decide takes one step's worth of a batch, and stores the decisions. then may be nil.
func (l *leaders) decide(b *batch, then func()) {
	parts := b.todo.take(l.c.stepSize(longStep))
	changes := l.changesTo(parts, b)
	// Settings are read at leisure, but an unclean election must not follow old ones.
	var risky set[string]
	for i := range changes {
		if changes[i].Unclean && changes[i].reconciled {
			risky.add(changes[i].p.topic.Name)
		}
	}
	if risky.len() == 0 {
		l.storeStates(changes, b, then)
		return
	}
	l.c.settings.read(risky.take(risky.len()), func() {
		l.storeStates(l.changesTo(xslices.Map(changes, func(c change) *partition { return c.p }), b), b, then)
	})
}

// changesTo returns the decisions that need a write. A dirty partition is reconciled
// first, so that no rule acts on a leader or an ISR that a fault has overtaken.
func (l *leaders) changesTo(parts []*partition, b *batch) []change {
	changes := reuse(&l.spare.changes, len(parts))
	for _, p := range parts {
		switch {
		case !p.managed():
			p.setDirty(false)
			b.refuse(p, l.whyUnmanaged(p))
			continue
		case p.unread:
			b.retry(p)
			continue
		}
		s := l.situation(p)
		if p.dirty {
			if d := l.reconciled(s, p); d.WriteState || d.WriteAssignment {
				changes = l.add(changes, p, &d, true)
				continue
			}
			l.markClean(p)
		}
		if b.rule == nil {
			continue
		}
		if d, err := b.rule(s, p); err != nil {
			b.refuse(p, err)
		} else if d.WriteState || d.WriteAssignment {
			changes = l.add(changes, p, &d, false)
		}
	}
	return changes
}

func (l *leaders) add(changes []change, p *partition, d *fsm.Decision, reconciled bool) []change {
	if p.isShard() {
		next := d.Next
		l.c.dealer.count(p.name(), ownership.Destination(p.whole()), ownership.Destination(&next))
	}
	return append(changes, change{p, *d, reconciled})
}

func (l *leaders) whyUnmanaged(p *partition) error {
	if _, err := l.c.topics.find(p.name()); err != nil {
		return err
	}
	return cluster.ErrUnknownTopicOrPartition.Errorf("topic %s is being deleted", p.topic.Name)
}

func (l *leaders) reconciled(s fsm.Situation, p *partition) fsm.Decision {
	whole := p.whole()
	switch {
	case !p.HasState() && p.topic.marked:
		return fsm.Decision{} // An earlier controller may have erased its state already.
	case p.needsNewEpoch:
		if whole.LeaderEpoch = max(whole.LeaderEpoch, l.floors[p]); p.isShard() {
			return l.c.owners.situation(p).Renew(whole)
		}
		return s.Renew(whole)
	case p.isShard():
		return l.c.owners.situation(p).Reconcile(whole)
	}
	return s.Reconcile(whole)
}

// markClean notes that p fits the membership as it now is.
func (l *leaders) markClean(p *partition) {
	if p.needsNewEpoch {
		delete(l.floors, p)
	}
	p.setDirty(false)
	p.lane, p.needsNewEpoch = noLane, false
	if l.c.members.markDecided(p); p.isShard() {
		l.c.owners.decided(p)
	}
	if p.changed {
		l.c.announcer.announce(p)
	}
}

// storeStates writes the changes' states, and then their assignments. That order leaves
// a valid partition wherever a controller dies: the ISR lies within the stored replicas,
// and a new assignment has a new leader epoch.
func (l *leaders) storeStates(changes []change, b *batch, then func()) {
	write := &meta.WriteStates{States: reuse(&l.spare.writes, len(changes))}
	for i := range changes {
		if c, p := &changes[i], changes[i].p; c.WriteState {
			// The write carries the partition epoch that it was decided from, and is refused if that has moved.
			write.States = append(write.States, meta.StateWrite{
				Topic: &p.topic.TopicRef, Partition: p.ID, Over: p.presence, State: c.Next.PartitionState, Extra: p.Extra,
			})
		}
	}
	stored := func() {
		var reassigned []*change
		results := queue[meta.Written]{write.Result}
		for i := range changes {
			c := &changes[i]
			if c.WriteState && !l.takeState(c, results.pop(), b) {
				continue
			}
			if c.WriteAssignment {
				reassigned = append(reassigned, c)
			} else if c.reconciled {
				b.retry(c.p)
			}
		}
		if l.c.report.decisions.logLeaderChanges(); len(reassigned) == 0 {
			l.spare = spareLists{changes, write.States}
		}
		l.storeAssignments(reassigned, b, then)
	}
	if len(write.States) == 0 {
		stored()
	} else {
		l.c.do(write, stored)
	}
}

// takeState takes in the outcome of a state's write, and reports whether it was stored.
func (l *leaders) takeState(c *change, result meta.Written, b *batch) bool {
	p, next := c.p, c.Next.PartitionState
	if result.Err != nil {
		l.refused(p, p.key(), result.Err, b)
		return false
	}
	l.c.report.decisions.stateChanged(c, b.cause)
	p.newRoles = p.newRoles || next.LeaderEpoch != p.LeaderEpoch || !p.HasState() || p.isShard()
	next.PartitionEpoch = result.PartitionEpoch
	newlyLost := next.LostStorage != "" && p.LostStorage == ""
	p.Partition, p.presence, p.changed = p.WithState(next, p.Extra), meta.Present, true
	if l.markClean(p); newlyLost {
		l.markDirty(p) // The broker may be back on that storage already.
	}
	return true
}

// refused deals with a write that the store did not take.
func (l *leaders) refused(p *partition, key meta.Key, err error, b *batch) {
	if errors.Is(err, meta.ErrTooLarge) {
		l.c.quarantine.add(key, err) // Only what someone else has filled to the brim gets here.
	} else {
		l.c.loader.reload(p)
	}
	l.c.dealer.reset()
	b.retry(p)
}

// storeAssignments rewrites each topic's assignment once.
func (l *leaders) storeAssignments(changes []*change, b *batch, then func()) {
	c := l.c
	if len(changes) == 0 {
		if then != nil {
			then()
		}
		return
	}
	write, index := &meta.WriteTopics{}, map[*topic]int{}
	for _, change := range changes {
		t := change.p.topic
		if _, listed := index[t]; !listed {
			index[t], write.Topics = len(write.Topics), append(write.Topics, t.document())
		}
		write.Topics[index[t]].Assignments[change.p.ID] = change.Next.Assignment
	}
	c.do(write, func() {
		for _, change := range changes {
			p, result := change.p, write.Result[index[change.p.topic]]
			if result.Err != nil {
				l.refused(p, p.topic.key(), result.Err, b)
				continue
			}
			c.report.decisions.assignmentChanged(change)
			p.topic.Revision = result.Revision
			c.topics.assign(p, change.Next.Assignment)
			l.markDirty(p) // The new replicas may be able to lead it.
			if change.reconciled {
				b.retry(p)
			}
		}
		for _, doc := range write.Topics {
			c.deletions.begin(c.topics.byName[doc.Name]) // Its last move may have ended.
		}
		if then != nil {
			then()
		}
	})
}

// repaired reports whether every partition that has had a leader is reconciled.
func (l *leaders) repaired() bool {
	return !slices.ContainsFunc(l.lanes[:newLane], func(waiting queue[*partition]) bool { return waiting.len() > 0 })
}
