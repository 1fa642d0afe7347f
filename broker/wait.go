package broker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// signal wakes one goroutine. Signals that it has not taken yet merge into one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait reports false once ctx has ended.
func (s signal) wait(ctx context.Context) bool {
	select {
	case <-s:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// condition wakes all who wait for a change of what a mutex guards. Unlike
// [sync.Cond] it gives a channel, so that a wait can end with a context too. Its
// methods need the mutex held.
type condition struct{ next chan struct{} }

// changed returns a channel that the next broadcast closes.
func (c *condition) changed() <-chan struct{} {
	if c.next == nil {
		c.next = make(chan struct{})
	}
	return c.next
}

func (c *condition) broadcast() {
	if c.next != nil {
		close(c.next)
		c.next = nil
	}
}

// published is an immutable value that one writer at a time replaces, and that
// readers get without a lock. It must be stored once before it is loaded.
type published[T any] struct{ current atomic.Pointer[edition[T]] }

type edition[T any] struct {
	value    T
	replaced chan struct{}
}

func (p *published[T]) load() T { return p.current.Load().value }

// watch also returns a channel that is closed when the value is replaced.
func (p *published[T]) watch() (T, <-chan struct{}) {
	e := p.current.Load()
	return e.value, e.replaced
}

func (p *published[T]) store(value T) {
	if old := p.current.Swap(&edition[T]{value, make(chan struct{})}); old != nil {
		close(old.replaced)
	}
}

// stepSize is how many items a long job handles before it lets others have its lock.
const stepSize = 256

// stepper cuts a long job under a lock into steps, so that nobody waits for all of
// it. A job of no more than stepSize items never lets go of the lock.
type stepper struct {
	mu    *sync.Mutex
	items int
}

// next is called before each item. Whatever the lock guards may change during it.
func (s *stepper) next() {
	if s.items == stepSize {
		s.mu.Unlock()
		s.items = 0
		s.mu.Lock()
	}
	s.items++
}

// bound returns a context that also ends after limit, and when other does.
func bound(ctx, other context.Context, limit time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() { stop(); cancel() }
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
