package core

import (
	"slices"

	"github.com/regent/regent/cluster"
)

// This file has the pacer's second thoughts about moves that are running.

// receiverIntervals is for how many of the policy's intervals a copy waits for a broker that is away.
const receiverIntervals = 4

// corrections returns new targets for the moves that have become wrong. To is nil for one of which
// nothing is left. A move without a leader stays as it is, since its copy may be all that is left.
func (pc *pacer) corrections() (moves []cluster.BalancerMove) {
	for _, m := range pc.list() {
		p := pc.c.topics.lookup(m.TopicPartition)
		if !pc.owns(p) || !p.managed() || p.Leader == cluster.NoBroker {
			continue
		}
		now := p.whole().Destination()
		if m.To = pc.corrected(p, m, now); slices.Equal(m.To, now) {
			continue
		}
		if len(outside(m.To, m.From)) == 0 {
			m.To = nil
		}
		moves = append(moves, m)
	}
	return moves
}

// corrected keeps every copy that is in sync.
func (pc *pacer) corrected(p *partition, m cluster.BalancerMove, now []cluster.BrokerID) []cluster.BrokerID {
	target, leaving := slices.Clone(now), outside(m.From, now)
	isLost := func(id cluster.BrokerID) bool {
		return slices.Contains(m.From, id) && !slices.Contains(p.ISR, id) && pc.c.policy.mustLeave(p, id)
	}
	for i, added := range outside(now, m.From) {
		switch lost := slices.IndexFunc(target, isLost); {
		case lost >= 0 && slices.Contains(p.ISR, leaving[i]):
			target[lost] = leaving[i] // The copy replaces the lost replica, and not the healthy one.
		case !slices.Contains(p.ISR, added) && !pc.isOfUse(p, m.Reason, leaving[i], added):
			target[slices.Index(target, added)] = leaving[i]
		}
	}
	return target
}

// isOfUse reports whether a copy that is not yet in sync should go on.
func (pc *pacer) isOfUse(p *partition, reason cluster.MoveReason, leaving, added cluster.BrokerID) bool {
	policy := &pc.c.policy
	switch {
	case policy.stored.Cordons[added] != "" || slices.Contains(p.Failed, added) || policy.isPinned(p) || pc.hasWaitedFor(added):
		return false
	case !slices.Contains(p.ISR, leaving):
		return true
	case reason == cluster.ForRepair || reason == cluster.ForDrain:
		return policy.mustLeave(p, leaving)
	}
	return !pc.repairWaits
}

// hasWaitedFor reports whether a receiver has been away for longer than a restart or an outage of
// the store should take. If it will have been, the pacer looks again then.
func (pc *pacer) hasWaitedFor(id cluster.BrokerID) bool {
	c := pc.c
	since := c.policy.downSince(id)
	if since.IsZero() {
		since = c.failures.standing[id].Time
	}
	if since.IsZero() {
		return false
	}
	end := since.Add(min(receiverIntervals*c.policy.Interval, c.policy.RepairAfter))
	if hold := pc.holdEnd(); hold.After(end) {
		end = hold
	}
	if c.now.Before(end) {
		pc.due.set(end)
	}
	return !c.now.Before(end)
}
