package postgres

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/regent/regent/coord"
)

// reapPause spaces out attempts to reap, in case they achieve nothing.
const reapPause = 100 * time.Millisecond

// reaper removes the sessions, anyone's, that have timed out. The server expires
// nothing by itself, so every client has one. Each heartbeat's answer says when
// the next session is due, so it makes no call of its own while all are healthy.
type reaper struct {
	pool *pool
	wake chan struct{}

	mu       sync.Mutex
	timeouts map[coord.SessionID]time.Duration // of this client's own sessions
	clock    serverClock
	// due is when the latest reading says to look, and hinted is when a
	// notification that came at hintedAt does.
	due, hinted, hintedAt time.Time
}

func newReaper(p *pool) *reaper {
	return &reaper{pool: p, wake: make(chan struct{}, 1), timeouts: map[coord.SessionID]time.Duration{}}
}

func (r *reaper) addSession(id coord.SessionID, timeout time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timeouts[id] = timeout
}

func (r *reaper) removeSession(id coord.SessionID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.timeouts, id)
}

// shortestTimeout is called with the lock held.
func (r *reaper) shortestTimeout() time.Duration {
	return slices.Min(slices.AppendSeq([]time.Duration{time.Hour}, maps.Values(r.timeouts)))
}

// read calls a procedure that ends like regent_look, and takes in its reading.
// It reports whether a session is due.
func (r *reaper) read(ctx context.Context, l *link, sql string, args []any, out ...any) (isDue bool, err error) {
	r.mu.Lock()
	args = append(args, r.clock.watched, r.clock.disturbed)
	// Taken now, so that a session which opens meanwhile does not see a silence.
	gap := r.shortestTimeout() / 2
	r.mu.Unlock()

	var left time.Duration
	now := reading{sent: time.Now()}
	err = l.call(ctx, sql, args, append(out, &now.server, &left)...)
	now.received = time.Now()

	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.clock.refused = r.clock.refused || refusal(err) != nil
		return false, err
	}
	if r.clock.observe(now, gap) {
		r.pool.log.Warn("the PostgreSQL server's clock has stepped, so every session gets a full timeout")
	}
	// Looking well within the gap keeps the watch on the clock unbroken.
	r.due = now.received.Add(min(left, r.shortestTimeout()/4))
	if now.sent.After(r.hintedAt) {
		r.hinted = time.Time{}
	}
	r.signal()
	return left <= 0, nil
}

// lookWithin makes the reaper look no later than d from now.
func (r *reaper) lookWithin(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hintedAt = time.Now()
	if at := r.hintedAt.Add(d); r.hinted.IsZero() || at.Before(r.hinted) {
		r.hinted = at
	}
	r.signal()
}

func (r *reaper) signal() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *reaper) untilNextLook() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.hinted.IsZero() && r.hinted.Before(r.due) {
		return time.Until(r.hinted)
	}
	return time.Until(r.due)
}

func (r *reaper) run(ctx context.Context) {
	sleep := func(d time.Duration, wake <-chan struct{}) {
		select {
		case <-time.After(d):
		case <-wake:
		case <-ctx.Done():
		}
	}
	warned := ""
	for ctx.Err() == nil {
		if wait := r.untilNextLook(); wait > 0 {
			sleep(wait, r.wake)
			continue
		}
		err := r.look(ctx)
		if isFinal(err) && err.Error() != warned {
			warned = err.Error()
			r.pool.log.Warn("cannot remove sessions that have timed out", "error", err)
		}
		sleep(reapPause, nil)
	}
}

func (r *reaper) look(ctx context.Context) error {
	var isDue bool
	err := r.pool.run(ctx, request{lane: heartbeats, slow: slowCall}, func(ctx context.Context, l *link, _ func()) (err error) {
		isDue, err = r.read(ctx, l, "CALL regent_look($1, $2, NULL, NULL)", nil)
		return err
	})
	if err != nil || !isDue {
		return err
	}
	return r.reap(ctx)
}

// reap judges sessions by the latest reading, which has been checked for a step,
// and not by what the server's clock shows when the call arrives.
func (r *reaper) reap(ctx context.Context) error {
	r.mu.Lock()
	args := []any{r.clock.last.server, r.clock.watched, r.clock.disturbed}
	r.mu.Unlock()
	return r.pool.run(ctx, request{lane: writes, slow: slowCall}, func(ctx context.Context, l *link, _ func()) error {
		return l.call(ctx, "CALL regent_reap($1, $2, $3)", args)
	})
}
