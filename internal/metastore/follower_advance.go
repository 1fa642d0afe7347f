package metastore

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/regent/regent/coord"
)

// advanceSession is a session on the next store that is opened before the cluster is there. At the
// switch it becomes the process's own, so that the registration which it holds has no gap.
type advanceSession struct {
	driver coord.Driver
	view   *coord.Store
	cfg    coord.SessionConfig

	// turn is a lock that may be held across I/O. It guards the fields below.
	turn   chan struct{}
	open   *coord.Session
	conn   *lentConn // that of open
	handed bool
}

func newAdvanceSession(next *coord.Store, cfg coord.SessionConfig) *advanceSession {
	a := &advanceSession{cfg: cfg, turn: make(chan struct{}, 1)}
	a.view = next.Wrap(func(d coord.Driver) coord.Driver {
		a.driver = d
		return lendingDriver{d, a}
	})
	return a
}

// locked runs work unless ctx ends before its turn.
func (a *advanceSession) locked(ctx context.Context, work func() error) error {
	select {
	case a.turn <- struct{}{}:
		defer func() { <-a.turn }()
		return work()
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", coord.ErrUnavailable, ctx.Err())
	}
}

// session returns the session, and opens one if there is none.
func (a *advanceSession) session(ctx context.Context) (s *Session, err error) {
	err = a.locked(ctx, func() (err error) {
		if a.handed {
			return coord.ErrClosed
		}
		if a.open == nil || a.open.Err() != nil {
			a.open, err = a.view.Connect(ctx, a.cfg)
		}
		s = On(a.open)
		return err
	})
	return s, err
}

// drop ends the session, and with it any registration in the next store.
func (a *advanceSession) drop(ctx context.Context) {
	// A session that cannot be ended now times out.
	_ = a.locked(ctx, func() error {
		open := a.open
		if a.open = nil; open == nil {
			return nil
		}
		return open.Close(ctx)
	})
}

// handOver returns the session's connection, which is then the caller's, or nil if there is none.
func (a *advanceSession) handOver(ctx context.Context) (conn coord.Conn, err error) {
	err = a.locked(ctx, func() error {
		if a.handed = true; a.open == nil || a.open.Err() != nil {
			return nil
		}
		// A new session counts as live from when it was dialed, which only a heartbeat makes true.
		switch err := a.conn.Heartbeat(ctx); {
		case err == nil:
			a.conn.lent.Store(true)
			conn = a.conn.Conn
		case !errors.Is(err, coord.ErrExpired):
			return err
		}
		_ = a.open.Close(ctx) // It has expired, or its connection lives on.
		a.open = nil
		return nil
	})
	return conn, err
}

func (a *advanceSession) close() { _ = a.view.Close() } // A view has no driver of its own to close.

// lendingDriver notes each connection that it dials. Only [advanceSession.session] has it dial.
type lendingDriver struct {
	coord.Driver
	a *advanceSession
}

func (d lendingDriver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	d.a.conn = &lentConn{Conn: conn}
	return d.a.conn, nil
}

// lentConn outlives its first session once it has been lent to another.
type lentConn struct {
	coord.Conn
	lent atomic.Bool
}

func (c *lentConn) End(ctx context.Context) error {
	if c.lent.Load() {
		return nil
	}
	return c.Conn.End(ctx)
}

func (c *lentConn) Close() {
	if !c.lent.Load() {
		c.Conn.Close()
	}
}
