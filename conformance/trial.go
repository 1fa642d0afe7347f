package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/regent/regent/coord"
)

const (
	// patience is how long something that must happen may take. Only a failing check uses it up.
	patience = time.Minute
	// checkWait ends a check that hangs.
	checkWait = 10 * time.Minute
	// longTimeout is for sessions that are not meant to expire.
	longTimeout = 40 * time.Second
)

// trial is one attempt at one check, on a root of its own. A failure unwinds the goroutine that
// found it, so checks read from top to bottom.
type trial struct {
	*suite
	ctx     context.Context
	cancel  context.CancelFunc
	root    string
	attempt int
	trace   *trace
	shared  *coord.Store // what connect uses

	background sync.WaitGroup
	mu         sync.Mutex
	stop       *abort // the first failure
	ended      bool
	cleanups   []func()
}

// abort is what a failing trial panics with.
type abort struct {
	Failure
	// excusable means that a correct backend can end up here, on a busy machine or store.
	excusable bool
}

func runTrial(ctx context.Context, s *suite, root string, attempt int, run func(*trial)) *abort {
	t := &trial{suite: s, root: root, attempt: attempt, trace: new(trace)}
	t.ctx, t.cancel = context.WithCancel(ctx)
	defer t.cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		t.guard(func() {
			t.shared = t.open(t.direct(root))
			run(t)
		})
		t.end()
	}()
	var hang *abort
	select {
	case <-done:
	case <-time.After(checkWait):
		hang = &abort{Failure: Failure{Expected: "the check to finish", Seen: "a call that hangs", Operations: t.trace.lines()}}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return cmp.Or(t.stop, hang)
}

// guard runs f, and turns a failure or a backend's panic into the end of the trial.
func (t *trial) guard(f func()) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *abort:
			t.record(r)
		default:
			t.record(&abort{Failure: Failure{Expected: "no panic", Seen: fmt.Sprintf("%v\n%s", r, debug.Stack())}})
		}
	}()
	f()
}

func (t *trial) record(stop *abort) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stop == nil && !t.ended {
		if stop.Operations == nil {
			stop.Operations = t.trace.lines()
		}
		t.stop = stop
	}
	t.cancel()
}

func (t *trial) end() {
	t.mu.Lock()
	t.ended = true
	cleanups := t.cleanups
	t.cleanups = nil
	t.mu.Unlock()
	t.cancel()
	for _, cleanup := range slices.Backward(cleanups) {
		t.guard(cleanup)
	}
	t.background.Wait()
}

// atEnd runs f when the trial ends, last in, first out.
func (t *trial) atEnd(f func()) {
	t.mu.Lock()
	ended := t.ended
	if !ended {
		t.cleanups = append(t.cleanups, f)
	}
	t.mu.Unlock()
	if ended {
		f()
	}
}

// spawn runs f in the background, and returns a channel that is closed when it has returned.
func (t *trial) spawn(f func()) <-chan struct{} {
	done := make(chan struct{})
	t.background.Go(func() {
		defer close(done)
		t.guard(f)
	})
	return done
}

// together runs f(0) to f(n-1) at once.
func (t *trial) together(n int, f func(i int)) {
	var all []<-chan struct{}
	for i := range n {
		all = append(all, t.spawn(func() { f(i) }))
	}
	for _, done := range all {
		<-done
	}
	t.pause(0)
}

func (t *trial) fail(expected string, seen any) {
	panic(&abort{Failure: Failure{Expected: expected, Seen: show(seen)}})
}

// fragile runs steps that a correct backend can fail if a short session times out unprovoked. The
// check then starts again with longer timeouts.
func (t *trial) fragile(steps func()) {
	defer func() {
		r := recover()
		if stop, ok := r.(*abort); ok {
			stop.excusable = true
		}
		if r != nil {
			panic(r)
		}
	}()
	steps()
}

// scaled lengthens a time with each new attempt.
func (t *trial) scaled(d time.Duration) time.Duration { return d << (2 * t.attempt) }

// shortTimeout is for sessions whose timeout the check waits out.
func (t *trial) shortTimeout() time.Duration { return t.scaled(2 * time.Second) }

func transient(err error) bool {
	return errors.Is(err, coord.ErrUnavailable) || errors.Is(err, coord.ErrUnknownOutcome)
}

// expectErr requires err to match want, which may be nil.
func (t *trial) expectErr(what string, err, want error) {
	if errors.Is(err, want) && (!errors.Is(err, coord.ErrUnknownOutcome) || transient(want)) {
		return
	}
	panic(&abort{Failure: Failure{Expected: what + ": " + show(want), Seen: show(err)}, excusable: transient(err)})
}

func (t *trial) must(what string, err error) { t.expectErr(what, err, nil) }

func expect[T any](t *trial, what string, want, got T) {
	if !reflect.DeepEqual(want, got) {
		t.fail(what+": "+show(want), got)
	}
}

// pause lets time pass. Checks use it only to give a fault or a wrong backend time to act.
func (t *trial) pause(d time.Duration) {
	t.within(d, nil)
}

// within reports whether done is closed, or delivers, before d has passed.
func (t *trial) within(d time.Duration, done <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	arrived := false
	select {
	case <-done:
		arrived = true
	case <-timer.C:
	case <-t.ctx.Done():
	}
	if t.ctx.Err() != nil {
		t.fail("the check to go on", t.ctx.Err())
	}
	return arrived
}

func (t *trial) await(what string, done <-chan struct{}) {
	if !t.within(patience, done) {
		t.fail(what, fmt.Sprintf("nothing for %v", patience))
	}
}

// soon reports whether holds becomes true within d.
func (t *trial) soon(d time.Duration, holds func() bool) bool {
	for began := time.Now(); !holds(); t.pause(time.Millisecond + time.Since(began)/8) {
		if time.Since(began) > d {
			return false
		}
	}
	return true
}

func eventually[T comparable](t *trial, what string, want T, read func() T) {
	var got T
	if !t.soon(patience, func() bool { got = read(); return got == want }) {
		t.fail(what+": "+show(want), fmt.Sprintf("still %s after %v", show(got), patience))
	}
}

// repeat calls f again, for a while, as long as it fails in one of the given ways.
func repeat(ctx context.Context, f func() error, while ...error) error {
	deadline := time.Now().Add(patience)
	for step := 10 * time.Millisecond; ; step = min(2*step, time.Second/2) {
		err := f()
		if !slices.ContainsFunc(while, func(target error) bool { return errors.Is(err, target) }) ||
			time.Now().After(deadline) {
			return err
		}
		if errors.Is(err, coord.ErrUnknownOutcome) && !slices.Contains(while, coord.ErrUnknownOutcome) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(step):
		}
	}
}

// untilAnswered is for calls that are safe to repeat whatever became of them.
func untilAnswered(ctx context.Context, f func() error) error {
	return repeat(ctx, f, coord.ErrUnavailable, coord.ErrUnknownOutcome)
}
