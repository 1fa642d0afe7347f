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
	"sync/atomic"
	"time"

	"github.com/regent/regent/coord"
)

// checkWait ends a check that hangs.
const checkWait = 10 * time.Minute

// trial is one attempt at one check, on a root of its own. A failure unwinds the goroutine that
// found it, so checks read from top to bottom.
type trial struct {
	*suite
	ctx     context.Context
	cancel  context.CancelFunc
	root    string
	attempt int
	trace   *trace

	shared, second *coord.Store // two clients that meet no faults
	connects       atomic.Int64
	conns          sync.Map // each *tracedConn, by its session's id
	followerReads  atomic.Int64

	background sync.WaitGroup
	mu         sync.Mutex
	stop       *abort // the first violation, or else the first interruption
	ended      bool
	cleanups   []func()
}

// abort is what a failing trial panics with.
type abort struct {
	Failure
	// excusable means that the attempt proved nothing: what stopped it is something that the contract
	// allows, such as an unknown outcome. Only then does the check start again.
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
			t.shared, t.second = t.open(t.direct(root)), t.open(t.direct(root))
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
	if !t.ended && (t.stop == nil || t.stop.excusable && !stop.excusable) {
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

// together runs f(0) to f(n-1) at once. The first failure also unwinds the caller, which may have
// an excuse for it.
func (t *trial) together(n int, f func(i int)) {
	var all []<-chan struct{}
	var first atomic.Pointer[abort]
	for i := range n {
		all = append(all, t.spawn(func() {
			onAbort(func() { f(i) }, func(stop *abort) { first.CompareAndSwap(nil, stop) })
		}))
	}
	for _, done := range all {
		<-done
	}
	if stop := first.Load(); stop != nil {
		panic(stop)
	}
	t.stopIfCancelled()
}

// inParallel runs f(0) to f(n-1), a few at a time.
func (t *trial) inParallel(n int, f func(i int)) {
	const workers = 8
	var next atomic.Int64
	t.together(min(n, workers), func(int) {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			f(i)
		}
	})
}

func (t *trial) fail(expected string, seen any) {
	panic(&abort{Failure: Failure{Expected: expected, Seen: show(seen)}})
}

// interrupt ends an attempt that cannot go on, though the backend has done nothing wrong.
func (t *trial) interrupt(expected string, seen any) {
	panic(&abort{Failure: Failure{Expected: expected, Seen: show(seen)}, excusable: true})
}

// excusedIf runs steps, and takes their failure for an interruption if there is evidence, found
// after it, that the contract allows it.
func (t *trial) excusedIf(evidence func() bool, steps func()) {
	onAbort(steps, func(stop *abort) {
		if evidence() {
			t.mu.Lock() // Another goroutine may have recorded it already.
			defer t.mu.Unlock()
			stop.excusable = true
		}
	})
}

// onAbort runs steps, and shows their failure to see on its way up.
func onAbort(steps func(), see func(*abort)) {
	defer func() {
		r := recover()
		if stop, ok := r.(*abort); ok {
			see(stop)
		}
		if r != nil {
			panic(r)
		}
	}()
	steps()
}

// whileAlive runs steps that need a short session to last. A failure is excused only if the session
// went a whole timeout without an answered heartbeat, as it can on a busy machine.
func (t *trial) whileAlive(id coord.SessionID, steps func()) {
	t.excusedIf(t.conn(id).renewals.mayHaveTimedOut, steps)
}

// scaled lengthens a session timeout with each new attempt. No limit on the backend grows with it.
func (t *trial) scaled(d time.Duration) time.Duration { return d << (2 * t.attempt) }

// size picks a size or a count for the suite that is running.
func (t *trial) size(quick, full int) int {
	if t.Quick {
		return quick
	}
	return full
}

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
