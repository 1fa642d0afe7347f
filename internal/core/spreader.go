package core

import (
	"maps"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
)

// spreader begins the planner's moves of shards, a few at a time. It keeps the policy's limits apart
// from [pacer], so that a long copy holds up no handover. A handover is all in the shard's state, so
// there is nothing else to store.
type spreader struct {
	c     *Controller
	due   *alarm
	queue []cluster.BalancerMove
	// restsUntil has the shards that have moved since the brokers last changed.
	restsUntil map[cluster.TopicPartition]time.Time
	// failures has the latest of each shard that has lately failed.
	failures map[cluster.TopicPartition]shardFailure
}

// shardFailure is held against the process that a shard failed on, unless the shard had just failed elsewhere.
type shardFailure struct {
	until time.Time
	node  cluster.BrokerID
	epoch cluster.BrokerEpoch
}

// failureIntervals is for how many of the policy's intervals a shard's failure counts.
const failureIntervals = 2

// replicaFailed keeps the planner from choosing a broken node again and again, as the emptiest. A
// shard that fails everywhere says nothing about the nodes.
func (s *spreader) replicaFailed(p *partition, id cluster.BrokerID) {
	if c := s.c; p.isShard() {
		f := shardFailure{c.now.Add(failureIntervals * c.policy.Interval), id, c.members.byID[id].Epoch}
		if last := s.failures[p.name()]; c.now.Before(last.until) && last.node != id {
			f.node = cluster.NoBroker
		}
		s.failures[p.name()] = f
	}
}

// shunned returns the nodes that a failure is held against.
func (s *spreader) shunned() map[cluster.BrokerID]bool {
	maps.DeleteFunc(s.failures, func(_ cluster.TopicPartition, f shardFailure) bool { return !s.c.now.Before(f.until) })
	nodes := map[cluster.BrokerID]bool{}
	for _, f := range s.failures {
		if m := s.c.members.byID[f.node]; m != nil && m.Epoch == f.epoch {
			nodes[f.node] = true
		}
	}
	return nodes
}

// startAfresh ends the rests too, since a newcomer must be able to take its share from anyone.
func (s *spreader) startAfresh() {
	s.queue, s.restsUntil = nil, map[cluster.TopicPartition]time.Time{}
}

func (s *spreader) rest(p *partition) {
	s.restsUntil[p.name()] = s.c.now.Add(restIntervals * s.c.policy.Interval)
}

func (s *spreader) resting() map[cluster.TopicPartition]time.Time {
	maps.DeleteFunc(s.restsUntil, func(_ cluster.TopicPartition, until time.Time) bool { return !s.c.now.Before(until) })
	return maps.Clone(s.restsUntil)
}

// closed returns the nodes that should be given no shard which another could have.
func (s *spreader) closed() map[cluster.BrokerID]bool {
	nodes := s.shunned()
	for id, m := range s.c.members.byID {
		nodes[id] = nodes[id] || !s.c.policy.isOpen(id) || m.isFlapping(s.c.now)
	}
	return nodes
}

// lookAgain is called when a wait has ended. After the last one the planner checks the result.
func (s *spreader) lookAgain() {
	if c := s.c; len(s.queue) > 0 {
		s.due.set(c.now)
	} else if len(c.owners.waits) == 0 {
		c.surveys.due.setAfter(surveyDelay)
	}
}

// running lists the handovers, whoever began them.
func (s *spreader) running() (moves []cluster.BalancerMove) {
	for p := range s.c.owners.waits {
		if p.Moving() {
			moves = append(moves, cluster.BalancerMove{TopicPartition: p.name(), From: p.Removing, To: p.Adding, Reason: s.reason(p)})
		}
	}
	slices.SortFunc(moves, func(a, b cluster.BalancerMove) int { return a.Compare(b.TopicPartition) })
	return moves
}

func (s *spreader) reason(p *partition) cluster.MoveReason {
	if s.c.policy.isOpen(p.Removing[0]) {
		return cluster.ForBalance
	}
	return cluster.ForDrain
}

// step begins the moves for which there is room. None begins while the planner works, since its plan
// would not count that one, and would move too many.
func (s *spreader) step() bool {
	c := s.c
	if !s.due.take() || !c.surveys.outSince.IsZero() {
		return false
	}
	running, receiving := s.running(), map[cluster.BrokerID]int{}
	for _, m := range running {
		receiving[m.To[0]]++
	}
	planned, room := map[*partition]cluster.BalancerMove{}, min(c.policy.MaxMoves-len(running), c.stepSize(longStep))
	b := &batch{cause: Balanced, rule: func(situation fsm.Situation, p *partition) (fsm.Decision, error) {
		if !restsOn(p, planned[p].From) {
			return fsm.Decision{}, cluster.ErrReassignmentInProgress
		}
		return p.rules(situation).Reassign(p.whole(), planned[p].To)
	}}
	seen := min(len(s.queue), lookAhead)
	var kept []cluster.BalancerMove
	for _, m := range s.queue[:seen] {
		switch p := c.topics.lookup(m.TopicPartition); {
		case p == nil || !p.isShard() || !c.pacer.mayBegin(m, m.To):
		case len(planned) >= room || receiving[m.To[0]] >= c.policy.MaxMovesPerBroker:
			kept = append(kept, m)
		default:
			planned[p] = m
			receiving[m.To[0]]++
			b.todo.push(p)
		}
	}
	s.queue = s.queue[seen-len(kept):]
	copy(s.queue, kept)
	c.leaders.decide(b, func() {
		if len(kept) < seen {
			s.lookAgain()
		}
	})
	return true
}
