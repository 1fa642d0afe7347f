package broker

import (
	"context"
	"errors"
)

// ErrReplaced means that a newer role has replaced the one that a call was made
// in. It is no refusal: a write or an ISR change may have been kept.
var ErrReplaced = errors.New("a newer role has replaced this one")

// Change is a new role for the service to take. It counts as done, the replica
// as ready or deleted, when the handler returns, unless Go, Later or Fail was
// called. Its methods are safe for concurrent use.
type Change struct {
	Role

	m          *Member
	replica    *replica  // nil in a delete
	deletion   *deletion // only in a delete
	generation uint32
	later      bool
	finished   bool
}

// Context lasts as long as the role, so it suits all work done in that role. It
// ends as soon as a newer role arrives, before the handler is told of that one
// (with the cause [ErrReplaced]), and when the replica fails or the node stops.
func (c *Change) Context() context.Context {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	return c.context()
}

func (c *Change) context() context.Context {
	if c.deletion != nil {
		return c.m.ctx
	}
	if c.current() && c.replica.tenure != nil {
		return c.replica.tenure.ctx
	}
	ctx, end := context.WithCancelCause(c.m.ctx)
	t := &tenure{ctx, end}
	if c.current() {
		c.replica.tenure = t
	} else {
		t.end(ErrReplaced)
	}
	return ctx
}

func (c *Change) current() bool { return c.replica != nil && c.replica.generation == c.generation }

// Later leaves the change open after the handler has returned, until finish
// is called: with nil if it is done, or with why it failed. Call it in the handler.
//
// Other partitions do not wait for it. Nor does a newer role of this partition,
// unless this one is a delete; the service makes that role wait for the work
// that [Change.Context] has cancelled. Finishing a replaced change does nothing.
func (c *Change) Later() (finish func(error)) {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	c.later = true
	return func(err error) {
		c.m.mu.Lock()
		defer c.m.mu.Unlock()
		c.finish(err)
	}
}

// Fail fails the replica, as [Member.ReportFailed] does, unless the role has been
// replaced. A delete that fails before it is done is handed over again, every 2 s.
func (c *Change) Fail(cause error) {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	c.finish(orUnnamed(cause))
}

func (c *Change) finish(err error) {
	switch {
	case c.m.ctx.Err() != nil:
	case c.deletion != nil && !c.finished:
		c.m.finishDeletion(c.deletion, err)
	case !c.current():
	case err != nil:
		c.m.failReplica(c.replica, err)
	default:
		c.replica.ready = true
	}
	c.finished = true
}
