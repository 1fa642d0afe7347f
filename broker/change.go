package broker

import (
	"context"
	"errors"
	"sync"
)

// ErrReplaced means that a newer role has replaced the one that a call was made in. It is not a
// refusal: a write or an ISR change may have been kept.
var ErrReplaced = errors.New("a newer role has replaced this one")

// Change is a new role for the service to take. It counts as done, the replica
// as ready or deleted, when the handler returns, unless Go, Later or Fail was
// called. Its methods are safe for concurrent use.
type Change struct {
	Role

	dispatcher *dispatcher
	replica    *replica  // nil in a delete
	deletion   *deletion // only in a delete
	tenure     *tenure   // only for a shard
	generation uint32
	// The replica set's lock guards the rest.
	later    bool
	finished bool
}

// Context lasts as long as the role, so it suits all work done in that role. It
// ends as soon as a newer role arrives, before the handler is told of that one
// (with the cause [ErrReplaced]), and when the replica fails or the node stops.
func (c *Change) Context() context.Context {
	defer c.lock().Unlock()
	return c.context()
}

// lock locks the replica set, which the unexported methods below need.
func (c *Change) lock() *sync.Mutex {
	mu := &c.dispatcher.replicas.mu
	mu.Lock()
	return mu
}

func (c *Change) context() context.Context {
	if c.deletion != nil {
		return c.dispatcher.replicas.ctx
	}
	if c.current() && c.replica.role != nil {
		return c.replica.role.ctx
	}
	ctx, end := context.WithCancelCause(c.dispatcher.replicas.ctx)
	role := &roleContext{ctx, end}
	if c.current() {
		c.replica.role = role
	} else {
		role.end(ErrReplaced)
	}
	return ctx
}

// current reports whether this is the newest role of its replica.
func (c *Change) current() bool { return c.replica != nil && c.replica.generation == c.generation }

// Later leaves the change open after the handler has returned, until finish
// is called: with nil if it is done, or with why it failed. Call it in the handler.
//
// Other partitions do not wait for it. Nor does a newer role of this partition,
// unless this one is a delete; the service makes that role wait for the work
// that [Change.Context] has cancelled. Finishing a replaced change does nothing.
func (c *Change) Later() (finish func(error)) {
	defer c.lock().Unlock()
	c.later = true
	return func(err error) {
		defer c.lock().Unlock()
		c.finish(err)
	}
}

// Fail fails the replica, as [Member.ReportFailed] does, unless the role has been replaced. A
// delete that fails before it is done is given to the handler again, every 2 s.
func (c *Change) Fail(cause error) {
	defer c.lock().Unlock()
	c.finish(orUnnamed(cause))
}

func (c *Change) finish(err error) {
	switch s := c.dispatcher.replicas; {
	case s.ctx.Err() != nil:
	case c.deletion != nil && !c.finished:
		s.finishDeletion(c.deletion, err)
	case !c.current():
	case err != nil:
		s.failReplica(c.replica, err)
	default:
		c.replica.ready = true
	}
	// A stop that has failed is over too.
	if c.finished = true; c.tenure != nil && c.Kind == Stop && c.current() {
		c.replica.ready = true
		c.dispatcher.replicas.shards.finished.send()
	}
}
