package conformance

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/regent/regent/coord"
)

// renewals follows one session's heartbeats. It tells an expiry that the contract allows, after a
// whole timeout without an answered heartbeat, from one that breaks a heartbeat's promise.
type renewals struct {
	timeout time.Duration

	mu      sync.Mutex
	latest  time.Time // when the latest answered heartbeat, or else the dial, began
	starved bool      // whether the session has ever gone a timeout without one
	over    bool      // whether the session was ended, or has heard that it expired
}

// update is called with the lock held. A tenth of the timeout is left to the store's clock.
func (r *renewals) update() {
	r.starved = r.starved || !r.over && time.Since(r.latest) >= r.timeout*9/10
}

func (r *renewals) renewed(began time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.update()
	if began.After(r.latest) {
		r.latest = began
	}
}

// mayHaveTimedOut reports whether the store has had the right to time the session out.
func (r *renewals) mayHaveTimedOut() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.update()
	return r.starved
}

// end notes that the suite is ending the session, so that its expiry is no surprise.
func (r *renewals) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.update()
	r.over = true
}

// judge returns a failure if a call's error is the first word of an expiry that came too early.
func (r *renewals) judge(err error) *Failure {
	if !errors.Is(err, coord.ErrExpired) {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.update()
	early := !r.over && !r.starved
	r.over = true
	if !early {
		return nil
	}
	return &Failure{
		Expected: fmt.Sprintf("a session to last for its timeout of %v after each answered heartbeat", r.timeout),
		Seen:     fmt.Sprintf("%v, after %v", err, time.Since(r.latest).Round(time.Millisecond)),
	}
}
