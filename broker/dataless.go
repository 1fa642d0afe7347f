package broker

import (
	"context"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
)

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
	m := u.Member
	k := &datalessKeeper{Dataless: d, m: m, since: time.Now()}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range u.Changes {
		if c.current() && c.replica.kind == Lead {
			c.replica.keeper = k
			k.changed(c.replica)
		}
	}
}

// datalessKeeper serves all the replicas of one update.
type datalessKeeper struct {
	Dataless
	m     *Member
	since time.Time
}

func (k *datalessKeeper) changed(r *replica) {
	mayJoin := func(id cluster.BrokerID) bool {
		_, ok := k.candidate(r, id)
		return ok
	}
	if r.state.recovering || slices.ContainsFunc(r.state.list(replicaList), mayJoin) {
		k.m.schedule(r, k.since) // in the past, and the same for all, so they share a request
	}
}

// candidate returns a follower that is outside r's ISR, and could join.
func (k *datalessKeeper) candidate(r *replica, id cluster.BrokerID) (peer, bool) {
	if slices.Contains(r.state.list(isrList), id) {
		return peer{}, false
	}
	return k.m.joinable(r, id)
}

func (k *datalessKeeper) review(r *replica, now time.Time) {
	m, stored := k.m, r.state
	if stored.recovering {
		m.propose(r, members(stored.list(isrList)))
		return
	}
	var joining []cluster.ISRMember
	for _, id := range stored.list(replicaList) {
		follower, ok := k.candidate(r, id)
		if !ok {
			continue
		}
		if caughtUp := later(k.since, follower.since).Add(k.CatchUp); now.Before(caughtUp) {
			m.schedule(r, caughtUp)
		} else if k.admits(r.name(), id) {
			joining = append(joining, cluster.ISRMember{ID: id, Epoch: follower.Epoch})
		} else {
			m.schedule(r, now.Add(admitPause))
		}
	}
	// Asking Admit let go of the lock. Whatever moved meanwhile has asked for a review.
	if len(joining) > 0 && r.keeper == k && r.proposal == nil && r.state.partitionEpoch == stored.partitionEpoch {
		m.propose(r, append(members(stored.list(isrList)), joining...))
	}
}

func (k *datalessKeeper) admits(tp cluster.TopicPartition, id cluster.BrokerID) bool {
	if k.Admit == nil {
		return true
	}
	k.m.mu.Unlock()
	defer k.m.mu.Lock()
	return k.Admit(tp, id)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
