package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/regent/regent/coord"
)

const (
	// patience is how long something that must happen may take. Only a failing check uses it up.
	patience = time.Minute
	// prompt is how long a call may take that must not wait for the store.
	prompt = 2 * time.Second
	// grace is the time that a wrong backend gets to do what it must not.
	grace = 500 * time.Millisecond
	// tick is the unit in which short limits are counted. A process that is kept from running counts
	// fewer ticks, so a busy machine stretches such a limit and no retry has to excuse it.
	tick = 50 * time.Millisecond
)

// pause lets time pass. Checks use it only to give a fault or a wrong backend time to act.
func (t *trial) pause(d time.Duration) {
	t.within(d, nil)
}

// yield is for loops that call the store as fast as they can. It pauses now and then, because a
// testing/synctest clock moves only while every goroutine waits.
func (t *trial) yield(iteration int) {
	if iteration%8 == 7 {
		t.pause(time.Millisecond)
	}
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
	t.stopIfCancelled()
	return arrived
}

// stopIfCancelled unwinds a goroutine of a trial that is over.
func (t *trial) stopIfCancelled() {
	if err := t.ctx.Err(); err != nil {
		t.interrupt("the check to go on", err)
	}
}

func (t *trial) await(what string, done <-chan struct{}) {
	if !t.within(patience, done) {
		t.fail(what, fmt.Sprintf("nothing for %v", patience))
	}
}

// returnsWithin requires that call returns within the limit, counted in ticks.
func (t *trial) returnsWithin(limit time.Duration, what string, call func()) {
	returned := t.spawn(call)
	for range limit / tick {
		if t.within(tick, returned) {
			return
		}
	}
	t.fail(what, fmt.Sprintf("still waiting after %v", limit))
}

// soon reports whether holds becomes true within d.
func (t *trial) soon(d time.Duration, holds func() bool) bool {
	for began := time.Now(); !holds(); t.pause(time.Millisecond + min(time.Since(began)/8, 5*tick)) {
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

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// raise wakes whoever waits on a channel with room for one, and never blocks.
func raise(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// repeat calls f again, until ctx ends, as long as it fails in one of the given ways.
func repeat(ctx context.Context, f func() error, while ...error) error {
	for step := 10 * time.Millisecond; ; step = min(2*step, time.Second/2) {
		err := f()
		if !slices.ContainsFunc(while, func(target error) bool { return errors.Is(err, target) }) {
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

// persist repeats a call while it fails in one of the given ways. A store that gives no other
// answer for a minute fails the check.
func (t *trial) persist(call func(context.Context) error, while ...error) error {
	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel()
	err := repeat(ctx, func() error { return call(ctx) }, while...)
	if err != nil && ctx.Err() != nil {
		t.stopIfCancelled()
		t.fail(fmt.Sprintf("an answer from the store within %v", patience), err)
	}
	return err
}

// available waits out ErrUnavailable, which the contract allows at any time.
func (t *trial) available(call func(context.Context) error) error {
	return t.persist(call, coord.ErrUnavailable)
}

// answered is available for a call that is safe to repeat whatever became of it.
func (t *trial) answered(call func(context.Context) error) error {
	return t.persist(call, coord.ErrUnavailable, coord.ErrUnknownOutcome)
}

// briefly gives up on a call after d.
func (t *trial) briefly(d time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(t.ctx, d)
	defer cancel()
	return call(ctx)
}
