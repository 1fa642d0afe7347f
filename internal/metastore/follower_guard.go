package metastore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/layout"
)

// guardedConn adds to each transaction a check that the format's node is as it was last read. So a
// transfer stops all writers with one write, whether or not they hear of it. A node without a next
// store checks too, since it may lose its registration unawares, and the cluster then migrate without it.
type guardedConn struct {
	coord.Conn
	f      *Follower
	onNext bool
	// seen is nil until the format's node has been read, and again once that is out of date.
	seen atomic.Pointer[formatState]
}

// errLeft ends a session on the source. Its ephemerals are left to time out: if they went at once, a
// controller that has yet to read the switch would take the brokers for dead.
var errLeft = fmt.Errorf("%w: the cluster has migrated to the next store", coord.ErrExpired)

func (c *guardedConn) left() bool { return !c.onNext && c.f.hasMoved() }

// Info leaves room for the check.
func (c *guardedConn) Info() coord.ConnInfo {
	info := c.Conn.Info()
	l := &info.Limits
	size := len(layout.Format) + l.OpBytes
	if l.MaxOps, l.MaxBytes = l.MaxOps-1, l.MaxBytes-size; l.MaxPathBytes > 0 {
		l.MaxPathBytes -= size
	}
	return info
}

func (c *guardedConn) Heartbeat(ctx context.Context) error {
	if c.left() {
		return errLeft
	}
	return c.Conn.Heartbeat(ctx)
}

// Get acts on any transfer that the read shows. Readers are given the version that the root has
// without it, since they would otherwise rely on one that an abort takes back.
func (c *guardedConn) Get(ctx context.Context, paths []string) ([]coord.Node, error) {
	if c.left() {
		return nil, errLeft
	}
	nodes, err := c.Conn.Get(ctx, paths)
	if i := slices.Index(paths, layout.Format); err == nil && i >= 0 && i < len(nodes) {
		if _, err := c.observe(ctx, nodes[i]); err != nil {
			return nil, err
		}
		nodes[i].Data = layout.OwnFormat(slices.Clone(nodes[i].Data))
	}
	return nodes, err
}

// observe takes in the format's node. It fails if this root is not even to be read.
func (c *guardedConn) observe(ctx context.Context, node coord.Node) (formatState, error) {
	state, err := decodeFormatState(node)
	switch {
	case err != nil:
	case state.Phase == layout.Moved && !c.onNext:
		if err = c.f.follow(ctx, state); err == nil {
			err = errLeft
		}
	case state.Phase == layout.Moved || state.unfinished():
		err = state.obstacle()
	case state.leaving() && !c.f.cfg.Client:
		c.abortIfAbandoned(ctx, state)
	}
	if err == nil {
		c.seen.Store(&state)
	}
	return state, err
}

// abortIfAbandoned gives up a migration whose command has died, or takes too long. After a failure,
// the next look at the format's node tries again.
func (c *guardedConn) abortIfAbandoned(ctx context.Context, state formatState) {
	cause := "it has stopped changes for too long"
	if !c.f.overdue(state.Transfer) {
		token, err := c.Conn.Get(ctx, []string{layout.TransferToken(state.ID)})
		if err != nil || token[0].Exists {
			return
		}
		cause = "its command has gone"
	}
	if _, err := c.Conn.Commit(ctx, []coord.Op{state.with(layout.Transfer{})}); err == nil {
		c.f.log.Warn("aborted a migration", "to", state.To, "cause", cause)
	}
}

// current returns the format's node. It is read again unless it let every write through, in which
// case the check tells whether it still does. Nothing can check that it is still missing, as it is in
// a tree that only Kafka has used; a client goes by the read with which each of its jobs begins.
func (c *guardedConn) current(ctx context.Context) (formatState, error) {
	if seen := c.seen.Load(); seen != nil && (seen.node.Exists || c.f.cfg.Client) && seen.obstacle() == nil {
		return *seen, nil
	}
	nodes, err := c.Conn.Get(ctx, []string{layout.Format})
	switch {
	case err == nil:
		return c.observe(ctx, nodes[0])
	case errs.IsAny(err, coord.ErrExpired, coord.ErrDenied):
		return formatState{}, err
	}
	// Any other error would leave the caller in doubt about a transaction that was never sent.
	return formatState{}, fmt.Errorf("%w: read %s: %s", coord.ErrUnavailable, layout.Format, err.Error())
}

// admits reports whether a transaction may pass although the root has an obstacle. Checks alone
// change nothing, and let reads be refreshed and leases be renewed until the switch.
func (c *guardedConn) admits(state formatState, ops []coord.Op) bool {
	writes := slices.ContainsFunc(ops, func(op coord.Op) bool { return op.Kind != coord.OpCheck })
	return state.Phase == layout.Stopped && !writes || state.Phase == layout.Held && c.f.cfg.Client
}

func (c *guardedConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	for range maxAttempts {
		if c.left() {
			return nil, errLeft
		}
		state, err := c.current(ctx)
		if err == nil && !c.admits(state, ops) {
			err = state.obstacle()
		}
		if err != nil {
			return nil, err
		}
		if !state.node.Exists { // No Regent node has started here, so none can migrate.
			return c.Conn.Commit(ctx, ops)
		}
		results, err := c.Conn.Commit(ctx, append([]coord.Op{coord.Check(layout.Format, state.node.Version)}, ops...))
		refusal, refused := errors.AsType[*coord.OpError](err)
		switch {
		case err == nil:
			return results[1:], nil
		case !refused:
			return nil, err
		case refusal.Index > 0 || !errs.IsAny(err, coord.ErrBadVersion, coord.ErrNoNode):
			return nil, &coord.OpError{Index: max(refusal.Index-1, 0), Op: refusal.Op, Err: refusal.Err}
		}
		c.seen.Store(nil)
	}
	return nil, errKeepsChanging
}
