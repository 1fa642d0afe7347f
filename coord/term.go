package coord

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/regent/regent/internal/backoff"
)

// Causes of the end of a [Term], besides [ErrFenced] and the session's end.
var (
	// ErrClaimLost means that the claim was deleted or overwritten.
	ErrClaimLost = errors.New("claim lost")
	// ErrResigned means that [Term.Resign] was called.
	ErrResigned = errors.New("resigned")
)

// Term is the time for which a session holds an [Election]'s claim. It is
// safe for concurrent use. However it ends, call [Term.Resign].
type Term struct {
	c     *candidate
	fence atomic.Pointer[Fence]
	// claim and counter tell the term's nodes from ones made in their place.
	claim, counter Stamp
	// busy keeps the monitor from taking a Raise for another's change.
	busy turn
}

func newTerm(c *candidate, fence Fence, won scene) *Term {
	t := &Term{c: c, claim: won.claim.Created, counter: won.node.Created, busy: newTurn()}
	t.fence.Store(&fence)
	return t
}

// Fence returns the term's epoch and the guard for its writes.
func (t *Term) Fence() Fence { return *t.fence.Load() }

// Context ends with the term: when the claim is deleted or overwritten, anyone
// else changes the counter, or the session or the campaign's context ends.
// [context.Cause] says which. News of that takes time, and does not come while
// the session is in doubt, so only the fence makes a write safe.
func (t *Term) Context() context.Context { return t.c.ctx }

func (t *Term) monitor() {
	ctx := t.c.ctx
	for t.c.changed.wait(ctx) {
		for pause := new(backoff.Backoff); !t.check(ctx) && pause.Wait(ctx); {
		}
	}
}

// check ends the term if it is over, and reports whether the store answered.
func (t *Term) check(ctx context.Context) bool {
	if !t.busy.take(ctx) {
		return false
	}
	defer t.busy.give()
	now, err := t.c.look(ctx)
	if err != nil {
		return false
	}
	if over := t.over(now, t.Fence()); over != nil {
		if now.claim.Created != t.claim {
			over = cmp.Or(t.sessionEnd(ctx), over)
		}
		t.c.cancel(over)
	}
	return true
}

// sessionEnd asks the store whether the session has ended. One that has may
// still read, and see its claim gone before it hears why.
func (t *Term) sessionEnd(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, t.c.s.Timeout()/6)
	defer cancel()
	if err := t.c.s.conn.Heartbeat(ctx); err != nil {
		t.c.s.notice(err)
	}
	return t.c.s.Err()
}

// over says why the scene is not that of this term under the given fence.
func (t *Term) over(now scene, fence Fence) error {
	switch {
	case now.claim.Created != t.claim:
		return fmt.Errorf("%w: %s was deleted", ErrClaimLost, t.c.Claim)
	case !t.c.holds(now.claim):
		return fmt.Errorf("%w: %s was overwritten", ErrClaimLost, t.c.Claim)
	case now.node.Created != t.counter || !now.shows(fence):
		return fmt.Errorf("%w: %s has changed", ErrFenced, now.Path)
	}
	return nil
}

// Raise moves the term to an epoch above the given one, unless it is there
// already. It is for a winner who finds that the counter was missing or too
// low. The old fence stops working, and [Term.Fence] returns the new one.
//
// Raise keeps trying until ctx ends. If the term is over it fails with
// [ErrFenced], and if it cannot learn the outcome of its write it ends the term.
func (t *Term) Raise(ctx context.Context, above Epoch) error {
	callCtx, release := until(ctx, t.c.ctx)
	defer release()
	err := t.raise(callCtx, above)
	switch {
	case err == nil:
		return nil
	case t.c.ctx.Err() != nil && ctx.Err() == nil:
		err = mark(ctx, ErrFenced, context.Cause(t.c.ctx))
	}
	return fmt.Errorf("raise the epoch above %d: %w", above, err)
}

func (t *Term) raise(ctx context.Context, above Epoch) error {
	if t.c.ctx.Err() != nil || !t.busy.take(ctx) {
		return unavailable(ctx, context.Cause(t.c.ctx))
	}
	defer t.busy.give()

	s := t.c.s
	var bid *Fence // of a write whose outcome is not known
	err := s.retry(ctx, func() error {
		for t.Fence().Epoch <= above {
			if bid != nil {
				if err := s.Settle(ctx); err != nil {
					return err
				}
			}
			now, err := t.c.look(ctx)
			if err != nil {
				return err
			}
			if bid != nil && t.over(now, *bid) == nil {
				t.fence.Store(bid)
				return nil
			}
			bid = nil
			if over := t.over(now, t.Fence()); over != nil {
				t.c.cancel(over)
				return over
			}
			fence, _, err := now.advance(ctx, s, above, Check(t.c.Claim, 0))
			switch {
			case err == nil:
				t.fence.Store(&fence)
			case errors.Is(err, ErrUnknownOutcome):
				bid = &fence
				return err
			case !lostRace(err):
				return err
			}
		}
		return nil
	})
	if err != nil && bid != nil {
		t.c.cancel(fmt.Errorf("%w: an attempt to raise it was cut short", ErrFenced))
	}
	return err
}

// Resign ends the term and removes the claim if it is still this term's, so
// that another can win at once. It keeps trying until ctx ends, and may be
// called at any time and more than once.
func (t *Term) Resign(ctx context.Context) error {
	t.c.cancel(ErrResigned)
	err := t.c.giveUp(ctx, func(now scene) bool { return now.claim.Created == t.claim })
	if err == nil || t.c.s.Err() != nil { // the claim goes with the session
		return nil
	}
	return fmt.Errorf("resign from %s: %w", t.c.Claim, err)
}
