package broker

import (
	"slices"
	"time"

	"github.com/regent/regent/cluster"
)

// This file makes a Tracker the ISR policy of its replica.

// trackedISR is a replica's stored and proposed ISR at one moment. It is never changed.
type trackedISR struct {
	stored   []cluster.BrokerID
	proposed []cluster.ISRMember
}

// counts reports whether the store may hold an ISR with this follower.
func (isr trackedISR) counts(id cluster.BrokerID) bool {
	return slices.Contains(isr.stored, id) || slices.ContainsFunc(isr.proposed, func(m cluster.ISRMember) bool { return m.ID == id })
}

// changed publishes the ISR. Control traffic calls it, so it must not take t.mu.
func (t *Tracker) changed(r *replica) {
	isr := trackedISR{stored: r.state.list(isrList)}
	if r.proposal != nil {
		isr.proposed = r.proposal.isr
	}
	t.isr.store(isr)
	t.replicas.reviews.schedule(r, time.Now())
}

// mayJoin demands the start of the epoch as well as the watermark, because a new
// leader's watermark can be below what its predecessor acknowledged. It needs t.mu held.
func (t *Tracker) mayJoin(isr trackedISR, id cluster.BrokerID, now time.Time) bool {
	f := t.followers[id]
	if isr.counts(id) || f.end < max(t.position.Watermark, t.cfg.End) || now.Sub(f.caughtUp) >= t.cfg.MaxLag {
		return false
	}
	b, ok := t.replicas.metadata.load().joinable(t.name.TopicPartition, id)
	return ok && (b.Epoch == f.epoch || b.Epoch == cluster.UnknownBrokerEpoch)
}

// review removes the followers that lag, or else adds those that have caught up. It
// holds t.mu until the proposal is published, so that the watermark cannot pass a
// follower between the moment that it is found in sync and the moment that it counts.
func (t *Tracker) review(r *replica, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s, current := t.replicas, t.isr.load()
	t.advance(current)
	isr := slices.DeleteFunc(members(current.stored), func(member cluster.ISRMember) bool {
		f := t.followers[member.ID]
		if f == nil {
			return false
		}
		lagging := f.caughtUp.Add(t.cfg.MaxLag)
		if now.Before(lagging) {
			s.reviews.schedule(r, lagging)
		}
		return !now.Before(lagging)
	})
	if len(isr) < len(current.stored) || r.state.recovering {
		s.proposals.propose(r, isr)
		return
	}
	for _, id := range r.state.list(replicaList) {
		if id != s.self.ID && t.mayJoin(current, id, now) {
			isr = append(isr, cluster.ISRMember{ID: id, Epoch: t.followers[id].epoch})
		}
	}
	if len(isr) > len(current.stored) {
		s.proposals.propose(r, isr)
	}
}
