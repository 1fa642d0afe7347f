package broker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// bell wakes one goroutine. Rings that it has not heard yet merge.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// wait reports false once ctx has ended.
func (b bell) wait(ctx context.Context) bool {
	select {
	case <-b:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// condition wakes all who wait for a change of what a mutex guards.
type condition struct{ next chan struct{} }

// broadcast needs the mutex held.
func (c *condition) broadcast() {
	if c.next != nil {
		close(c.next)
		c.next = nil
	}
}

// await needs mu held, and releases it while it waits. It reports whether holds
// became true before ctx or stop ended.
func (c *condition) await(ctx context.Context, mu *sync.Mutex, stop <-chan struct{}, holds func() bool) bool {
	for ended := false; !holds(); {
		if ended {
			return false
		}
		if c.next == nil {
			c.next = make(chan struct{})
		}
		next := c.next
		mu.Unlock()
		select {
		case <-next:
		case <-ctx.Done():
			ended = true
		case <-stop:
			ended = true
		}
		mu.Lock()
	}
	return true
}

// await waits, for at most limit, until holds is true. It needs m.mu held.
func (m *Member) await(ctx context.Context, limit time.Duration, holds func() bool) bool {
	if holds() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return m.changed.await(ctx, &m.mu, m.ctx.Done(), holds)
}

// bound returns a context that also ends after limit, and when other does.
func bound(ctx, other context.Context, limit time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() { stop(); cancel() }
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// backoff doubles a pause, from 20 ms up to a second. Zero starts it anew.
type backoff time.Duration

func (b *backoff) next() time.Duration {
	*b = min(max(2**b, backoff(20*time.Millisecond)), backoff(time.Second))
	return time.Duration(*b)
}

// work runs step each time that wake rings, and again while step fails.
func (m *Member) work(task string, wake bell, step func(context.Context, *coord.Session) error) {
	for wake.wait(m.ctx) {
		var pause backoff
		for logged := ""; ; {
			s, err := m.cfg.Sessions.Session(m.ctx)
			if err == nil {
				err = step(m.ctx, s)
			}
			if err == nil || m.ctx.Err() != nil {
				break
			}
			if !isOutage(err) && err.Error() != logged {
				logged = err.Error()
				m.log.Warn("work in the store failed and will be tried again", "task", task, "error", err)
			}
			if !sleep(m.ctx, pause.next()) {
				return
			}
		}
	}
}

// isOutage reports whether err only says that the store was out of reach, which
// the session's own log lines tell.
func isOutage(err error) bool {
	return errors.Is(err, coord.ErrUnavailable) || errors.Is(err, coord.ErrUnknownOutcome) ||
		errors.Is(err, coord.ErrExpired) || errors.Is(err, coord.ErrClosed)
}

// refresh makes the session's next reads see every write made so far. Plain
// reads may lag, but a transaction takes its place in the order of all writes,
// even one that changes nothing or is refused.
func refresh(ctx context.Context, s *coord.Session) error {
	_, err := s.Commit(ctx, coord.Check(layout.ClusterID, coord.AnyVersion))
	if errors.Is(err, coord.ErrNoNode) {
		return nil
	}
	return err
}

// children is [coord.Session.Children], with none for a missing folder.
func children(ctx context.Context, s *coord.Session, path string) ([]string, error) {
	names, err := s.Children(ctx, path)
	if errors.Is(err, coord.ErrNoNode) {
		return nil, nil
	}
	return names, err
}
