package broker

import (
	"cmp"
	"container/heap"
	"sync/atomic"
	"time"
)

// isrPolicy decides the ISR of a replica that leads. Its methods are called with the
// replica set's lock held.
type isrPolicy interface {
	// changed says that the stored ISR, the proposal or the metadata has changed.
	changed(r *replica)
	// review may propose an ISR. It is called at the time that was scheduled, unless
	// a proposal is under way.
	review(r *replica, now time.Time)
}

// reviewQueue says when each replica's ISR is to be reviewed, so that one timer serves
// all partitions. The replica set's lock guards it, except for request.
type reviewQueue struct {
	wake signal
	due  reviewHeap
	// scheduled counts the reviews.
	scheduled uint64
	// batching is set while scheduling a review does not wake the reviewer.
	batching bool
	// requests is a stack of the trackers that have asked for a review.
	requests atomic.Pointer[reviewRequest]
}

type reviewRequest struct {
	tracker *Tracker
	next    *reviewRequest
}

// schedule has r reviewed no later than at. A replica with a proposal under way needs
// no review, since its policy is told when that is resolved.
func (q *reviewQueue) schedule(r *replica, at time.Time) {
	times := r.times()
	if r.proposal != nil || !times.next.IsZero() && !at.Before(times.next) {
		return
	}
	times.next = at
	q.scheduled++
	heap.Push(&q.due, review{at, q.scheduled, r})
	if q.due[0].replica == r && !q.batching {
		q.wake.send()
	}
}

// batch wakes the reviewer only after a job that lets go of the lock between its steps,
// so that the proposals which the job causes can share a request.
func (q *reviewQueue) batch(job func()) {
	q.batching = true
	job()
	q.batching = false
	q.wake.send()
}

// request has a tracker's replica reviewed soon. It takes no lock.
func (q *reviewQueue) request(t *Tracker) {
	if !t.requested.CompareAndSwap(false, true) {
		return
	}
	top := &reviewRequest{t, q.requests.Load()}
	for !q.requests.CompareAndSwap(top.next, top) {
		top.next = q.requests.Load()
	}
	q.wake.send()
}

// reviewer owns the one goroutine that calls the ISR policies when their reviews are due.
type reviewer struct{ replicas *replicaSet }

func (w reviewer) run() {
	s := w.replicas
	for s.ctx.Err() == nil {
		var next <-chan time.Time
		if at, more := w.reviewDue(); more {
			next = time.After(time.Until(at))
		}
		select {
		case <-next:
		case <-s.reviews.wake:
		case <-s.ctx.Done():
		}
	}
}

// reviewDue does as many of the reviews that are due as can share a request, and
// returns when to go on.
func (w reviewer) reviewDue() (next time.Time, more bool) {
	s, q := w.replicas, &w.replicas.reviews
	s.mu.Lock()
	defer s.mu.Unlock()
	now, step := time.Now(), s.stepper()
	for asked := q.requests.Swap(nil); asked != nil; asked = asked.next {
		asked.tracker.requested.Store(false)
		q.schedule(asked.tracker.replica, now)
		step.next()
	}
	for n := 0; n < maxProposals && len(q.due) > 0 && !q.due[0].at.After(now); n++ {
		// An entry whose time is not the replica's has been replaced by an earlier one.
		if due := heap.Pop(&q.due).(review); due.replica.review.next.Equal(due.at) {
			w.review(due.replica, now)
		}
		step.next()
	}
	s.proposals.flush()
	if len(q.due) == 0 {
		return time.Time{}, false
	}
	return q.due[0].at, true
}

func (w reviewer) review(r *replica, now time.Time) {
	switch r.review.next = (time.Time{}); {
	case r.policy == nil || r.proposal != nil:
	case now.Before(r.review.restUntil):
		w.replicas.reviews.schedule(r, r.review.restUntil)
	default:
		r.policy.review(r, now)
	}
}

type review struct {
	at      time.Time
	number  uint64
	replica *replica
}

// reviewHeap has the earliest review first. Those of one moment keep their order, so that a
// topic's proposals share a request, and the controller stores and sends them together.
type reviewHeap []review

func (h reviewHeap) Len() int      { return len(h) }
func (h reviewHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *reviewHeap) Push(x any)   { *h = append(*h, x.(review)) }

func (h reviewHeap) Less(i, j int) bool {
	return cmp.Or(h[i].at.Compare(h[j].at), cmp.Compare(h[i].number, h[j].number)) < 0
}

func (h *reviewHeap) Pop() any {
	rest, last := (*h)[:len(*h)-1], (*h)[len(*h)-1]
	clear((*h)[len(rest):])
	if *h = rest; len(rest) == 0 {
		*h = nil
	}
	return last
}
