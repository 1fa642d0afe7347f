package fsm

import (
	"slices"

	"github.com/regent/regent/cluster"
)

// CheckMoves is the validation that every route to a reassignment shares. It
// returns an error for each move, nil where the move is sound. find gives a
// partition, or why it cannot move; live says whether a broker may be added.
func CheckMoves(moves []cluster.Move, find func(cluster.TopicPartition) (*cluster.Partition, error), live func(cluster.BrokerID) bool) []error {
	times := make(map[cluster.TopicPartition]int, len(moves))
	for _, m := range moves {
		times[m.TopicPartition]++
	}
	errs := make([]error, len(moves))
	for i, m := range moves {
		p, err := find(m.TopicPartition)
		if err == nil {
			err = checkMove(p, m.Replicas, live)
		}
		if err == nil && times[m.TopicPartition] > 1 {
			err = cluster.ErrInvalidRequest.Errorf("the partition is listed %d times", times[m.TopicPartition])
		}
		errs[i] = err
	}
	return errs
}

func checkMove(p *cluster.Partition, target []cluster.BrokerID, live func(cluster.BrokerID) bool) error {
	if target == nil {
		if !p.Moving() && !Waiting(p) {
			return cluster.ErrNoReassignment
		}
		return nil
	}
	if err := cluster.ValidateReplicas(target); err != nil {
		return err
	}
	if slices.Equal(target, p.Destination()) {
		return nil // a repeat, which changes nothing
	}
	for _, id := range idsOutside(target, p.Origin()) {
		if !live(id) {
			return cluster.ErrInvalidAssignment.Errorf("broker %d is not a live broker", id)
		}
	}
	return nil
}

// Waiting reports whether p has a queued move that has not begun.
func Waiting(p *cluster.Partition) bool {
	return len(p.Queued) > 0 && !slices.Equal(p.Queued, p.Target())
}

// Reassign starts a move to target, in place of any running or queued one. A nil
// target cancels. A move that has nothing to wait for finishes in the same step.
func (s Situation) Reassign(p *cluster.Partition, target []cluster.BrokerID) (Decision, error) {
	d := Decision{Next: *p}
	// A queued move stays noted until the assignment that starts it is stored.
	if !slices.Equal(target, p.Queued) {
		d.Next.Queued = nil
	}
	switch {
	case target == nil:
		if !s.cancel(&d) {
			return Decision{}, cluster.ErrInvalidAssignment.Errorf("cancelling would delete the only in-sync replicas, %v", p.ISR)
		}
	case !p.HasState():
		d.Next.Assignment = cluster.Assignment{Replicas: target} // there is no data to move
	case !slices.Equal(target, p.Target()):
		s.retarget(&d, target)
		s.finishMove(&d)
	}
	return s.conclude(p, d), nil
}

// Enqueue notes a move that cannot start yet. p must have a state.
func (s Situation) Enqueue(p *cluster.Partition, target []cluster.BrokerID) Decision {
	d := Decision{Next: *p}
	d.Next.Queued = target
	return s.conclude(p, d)
}

// MoveBetween returns the assignment of a partition on its way from origin to target.
func MoveBetween(origin, target []cluster.BrokerID) cluster.Assignment {
	removing := idsOutside(origin, target)
	a := cluster.Assignment{Replicas: slices.Concat(target, removing), Adding: idsOutside(target, origin), Removing: removing}
	if a.Moving() {
		a.Before = origin
	}
	return a
}

// retarget points the partition from its origin to target. Replicas that an
// earlier move added go at once, unless the partition depends on them.
func (s Situation) retarget(d *Decision, target []cluster.BrokerID) {
	p := &d.Next
	p.Assignment = MoveBetween(p.Origin(), target)
	if !s.confine(d, p.Replicas) {
		adoptStrangers(p)
	}
}

func (s Situation) cancel(d *Decision) bool {
	origin := d.Next.Origin()
	if len(origin) == 0 || !s.confine(d, origin) {
		return false
	}
	d.Next.Assignment = cluster.Assignment{Replicas: origin}
	return true
}

// confine drops all ISR members but those in replicas, moving the leadership if
// it must. If that would leave no leader, or it is not known who has the whole log,
// it changes nothing and reports false.
func (s Situation) confine(d *Decision, replicas []cluster.BrokerID) bool {
	p := &d.Next
	isr := idsWithin(p.ISR, replicas)
	if len(isr) == len(p.ISR) {
		return true
	}
	if s.Undecided(p) {
		return false
	}
	if !slices.Contains(isr, p.Leader) {
		order := s.ranked(p.ID, replicas)
		i := slices.IndexFunc(order, func(id cluster.BrokerID) bool { return slices.Contains(isr, id) && s.available(id) })
		if i < 0 {
			return false
		}
		p.Leader = order[i]
	}
	p.ISR = isr
	return true
}

// adoptStrangers turns ISR members that are not replicas, as after an edit of
// the topic's node, into replicas being removed. The edit thus becomes a move,
// and the data stays until the new replicas have it.
func adoptStrangers(p *cluster.Partition) {
	if !slices.ContainsFunc(p.ISR, func(id cluster.BrokerID) bool { return !slices.Contains(p.Replicas, id) }) {
		return
	}
	strangers := idsOutside(p.ISR, p.Replicas)
	if !p.Moving() {
		p.Adding = idsOutside(p.Replicas, p.ISR)
	}
	p.Replicas, p.Removing = slices.Concat(p.Replicas, strangers), slices.Concat(p.Removing, strangers)
}

// advanceMove ends a running move if it is finished or can never be.
func (s Situation) advanceMove(d *Decision) {
	p := &d.Next
	if len(p.Queued) > 0 && !p.Moving() && !Waiting(p) {
		p.Queued = nil
	}
	if !p.Moving() || s.HoldMoves {
		return
	}
	begun := !Waiting(p)
	if slices.ContainsFunc(p.Adding, s.retired) && s.cancel(d) {
		d.Abandoned = true
	} else {
		s.finishMove(d)
	}
	if begun && !p.Moving() {
		p.Queued = nil
	}
}

func (s Situation) retired(id cluster.BrokerID) bool { return s.Standing(id).Presence == Retired }

// Awaited returns the replicas that must join the ISR before p's move finishes.
func (s Situation) Awaited(p *cluster.Partition) []cluster.BrokerID {
	needed := p.Target()
	if s.Replacing && len(idsWithin(p.Removing, p.ISR)) == 0 {
		needed = p.Adding
	}
	return keepIDs(needed, func(id cluster.BrokerID) bool { return !slices.Contains(p.ISR, id) && !s.retired(id) })
}

func (s Situation) finishMove(d *Decision) {
	p := &d.Next
	// Without a leader, the old replicas may be all that an operator has left.
	if !p.Moving() || p.Leader == cluster.NoBroker || len(s.Awaited(p)) > 0 {
		return
	}
	if target := p.Target(); s.confine(d, target) {
		p.Assignment = cluster.Assignment{Replicas: target}
	}
}
