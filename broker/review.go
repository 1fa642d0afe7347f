package broker

import (
	"container/heap"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
)

// refusalPause is how long a keeper lets pass after a refused ISR change.
const refusalPause = 500 * time.Millisecond

// keeper decides the ISR of a replica that leads. Its methods are called with
// Member.mu held.
type keeper interface {
	// changed says that the stored ISR, the proposal or the metadata has moved.
	changed(r *replica)
	// review is called at the time given to Member.schedule.
	review(r *replica, now time.Time)
}

type review struct {
	at      time.Time
	replica *replica
}

// reviewQueue is a heap, which lets one timer serve all partitions.
type reviewQueue []review

func (q reviewQueue) Len() int           { return len(q) }
func (q reviewQueue) Less(i, j int) bool { return q[i].at.Before(q[j].at) }
func (q reviewQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *reviewQueue) Push(x any)        { *q = append(*q, x.(review)) }

func (q *reviewQueue) Pop() any {
	rest, last := (*q)[:len(*q)-1], (*q)[len(*q)-1]
	clear((*q)[len(rest):])
	if *q = rest; len(rest) == 0 {
		*q = nil
	}
	return last
}

// schedule has r reviewed no later than at. It needs m.mu held.
func (m *Member) schedule(r *replica, at time.Time) {
	if !r.due.IsZero() && !at.Before(r.due) {
		return
	}
	r.due = at
	heap.Push(&m.reviews, review{at, r})
	if m.reviews[0].replica == r {
		m.wake.reviews.ring()
	}
}

func (m *Member) runReviews() {
	for m.ctx.Err() == nil {
		var next <-chan time.Time
		if at, more := m.reviewDue(); more {
			next = time.After(time.Until(at))
		}
		select {
		case <-next:
		case <-m.wake.reviews:
		case <-m.ctx.Done():
		}
	}
}

// reviewDue does a bounded part of what is due, and returns when to go on.
func (m *Member) reviewDue() (next time.Time, more bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	for n := 0; n < maxProposals && len(m.reviews) > 0 && !m.reviews[0].at.After(now); n++ {
		due := heap.Pop(&m.reviews).(review)
		r := due.replica
		if !r.due.Equal(due.at) {
			continue // an earlier review has taken its place
		}
		switch r.due = (time.Time{}); {
		case r.keeper == nil || r.proposal != nil:
		case now.Before(r.restUntil):
			m.schedule(r, r.restUntil)
		default:
			r.keeper.review(r, now)
		}
	}
	if len(m.proposals) > 0 {
		m.wake.proposals.ring()
	}
	if len(m.reviews) == 0 {
		return time.Time{}, false
	}
	return m.reviews[0].at, true
}

// joinable returns a follower that the metadata gives no reason to keep out of
// r's ISR. It needs m.mu held.
func (m *Member) joinable(r *replica, id cluster.BrokerID) (peer, bool) {
	follower, live := m.view.brokers[id]
	if !live || follower.Leaving || follower.ControllerOnly {
		return peer{}, false
	}
	p := m.view.partition(r.name())
	return follower, p == nil || !slices.Contains(p.list(offlineList), id)
}
