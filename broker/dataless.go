package broker

import (
	"context"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
)

// admitPause is the time between two calls of [Dataless.Admit] about one follower.
const admitPause = 100 * time.Millisecond

// Dataless is the handler of a node that holds no data. As a leader, it adds live
// followers to the ISR and clears Recovering. A handler that watches or delays
// changes in a test gets the same by calling Handle from its own.
type Dataless struct {
	// CatchUp is how long a follower stays out of the ISR, from when both it and
	// the leader's role were known.
	CatchUp time.Duration
	// Admit, if set, keeps a follower out for as long as it returns false. It is
	// asked every 100 ms, on another goroutine than the handler's, and must not block.
	Admit func(tp cluster.TopicPartition, follower cluster.BrokerID) bool
}

// Handle takes charge of the ISR of each partition that u says to lead, for as
// long as that role lasts.
func (d Dataless) Handle(_ context.Context, u Update) {
	s := u.Member.replicas
	policy := &datalessPolicy{Dataless: d, replicas: s, since: time.Now()}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range u.Changes {
		if !c.current() || c.replica.kind != Lead {
			continue
		}
		// A tracker must go on hearing of the ISR, or its watermark would not cover it.
		if _, tracked := c.replica.policy.(*Tracker); !tracked {
			c.replica.policy = policy
			policy.changed(c.replica)
		}
	}
}

// datalessPolicy is the ISR policy of all the replicas of one update.
type datalessPolicy struct {
	Dataless
	replicas *replicaSet
	since    time.Time
}

func (p *datalessPolicy) changed(r *replica) {
	mayJoin := func(id cluster.BrokerID) bool {
		_, ok := p.candidate(r, id)
		return ok
	}
	if r.proposal == nil && (r.state.recovering || slices.ContainsFunc(r.state.list(replicaList), mayJoin)) {
		p.replicas.reviews.schedule(r, p.since) // in the past, and the same for all, so they share a request
	}
}

// candidate returns a follower that is outside r's ISR, and could join.
func (p *datalessPolicy) candidate(r *replica, id cluster.BrokerID) (peer, bool) {
	if slices.Contains(r.state.list(isrList), id) {
		return peer{}, false
	}
	return p.replicas.metadata.load().joinable(r.name(), id)
}

func (p *datalessPolicy) review(r *replica, now time.Time) {
	s, stored := p.replicas, r.state
	if stored.recovering {
		s.proposals.propose(r, members(stored.list(isrList)))
		return
	}
	var joining []cluster.ISRMember
	for _, id := range stored.list(replicaList) {
		follower, ok := p.candidate(r, id)
		if !ok {
			continue
		}
		if caughtUp := later(p.since, follower.since).Add(p.CatchUp); now.Before(caughtUp) {
			s.reviews.schedule(r, caughtUp)
		} else if p.admits(r.name(), id) {
			joining = append(joining, cluster.ISRMember{ID: id, Epoch: follower.Epoch})
		} else {
			s.reviews.schedule(r, now.Add(admitPause))
		}
	}
	// Asking Admit let go of the lock. Whatever changed meanwhile has asked for a review.
	if len(joining) > 0 && r.policy == p && r.proposal == nil && r.state.partitionEpoch == stored.partitionEpoch {
		s.proposals.propose(r, append(members(stored.list(isrList)), joining...))
	}
}

// admits lets go of the replica set's lock while it asks, since Admit may call the member.
func (p *datalessPolicy) admits(tp cluster.TopicPartition, id cluster.BrokerID) bool {
	if p.Admit == nil {
		return true
	}
	p.replicas.mu.Unlock()
	defer p.replicas.mu.Lock()
	return p.Admit(tp, id)
}
