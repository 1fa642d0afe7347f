package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/regent/regent/coord"
)

var errNoReply = fmt.Errorf("%w: the reply was lost", coord.ErrUnknownOutcome)

// session is a process's connection to the store.
type session struct {
	process *Process
	world   *World
	inner   coord.Conn
	info    coord.ConnInfo
	open    context.Context
	cancel  context.CancelFunc

	// Guarded by the world's lock.
	revoked bool
	watches []*watch
	late    [][]coord.Op
}

type watch struct {
	notify func()
	owed   bool
}

func newSession(p *Process, inner coord.Conn) *session {
	s := &session{process: p, world: p.world, inner: inner, info: inner.Info()}
	s.open, s.cancel = context.WithCancel(p.world.ctx)
	return s
}

// attend does the store's part while the session is cut off: it ends the
// session in time, which a client that pings by itself would prevent, and it
// delivers the notifications that waited.
func (s *session) attend() {
	var silence <-chan time.Time
	for {
		var owed []func()
		s.world.mu.Lock()
		outage, changed := s.world.outage, s.world.changed
		silent := outage == Frozen || outage == Up && s.process.paused
		for _, w := range s.watches {
			if w.owed && s.connected() {
				w.owed, owed = false, append(owed, w.notify)
			}
		}
		s.world.mu.Unlock()

		for _, notify := range owed {
			notify()
		}
		var keepAlive <-chan time.Time
		switch {
		case outage == Stopped: // a stopped store's clock stands still
			silence, keepAlive = nil, time.After(s.info.Timeout/6)
			s.bounded(s.inner.Heartbeat)
		case !silent:
			silence = nil
		case silence == nil:
			silence = time.After(s.info.Timeout)
		}
		select {
		case <-changed:
		case <-keepAlive:
		case <-silence:
			s.bounded(s.revoke)
		case <-s.open.Done():
			return
		}
	}
}

// bounded makes a call on the store's behalf. If it fails, the real store is in
// trouble, and what becomes of the session is that store's decision.
func (s *session) bounded(call func(context.Context) error) {
	ctx, cancel := context.WithTimeout(s.open, s.inner.Info().Timeout)
	defer cancel()
	_ = call(ctx)
}

// connected needs the world's lock.
func (s *session) connected() bool {
	return s.world.outage == Up && !s.process.paused && !s.process.dead
}

// revoke ends the session, and fires its watches so that its owner finds out
// without waiting for a heartbeat.
func (s *session) revoke(ctx context.Context) error {
	s.land(ctx)
	for {
		err := s.inner.End(ctx)
		if err == nil || s.open.Err() != nil {
			break
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("end the session of node %d: %w", s.process.id, err)
		}
	}
	s.world.change(func() {
		s.revoked = true
		for _, w := range s.watches {
			w.owed = true
		}
	})
	return nil
}

// call makes one round trip that changes no node.
func call[T any](ctx context.Context, s *session, f func() (T, error)) (none T, _ error) {
	if err := s.enter(ctx); err != nil {
		return none, err
	}
	result, err := f()
	if err := s.process.reach(ctx); err != nil {
		return none, err
	}
	return result, err
}

func (s *session) do(ctx context.Context, f func(context.Context) error) error {
	_, err := call(ctx, s, func() (struct{}, error) { return struct{}{}, f(ctx) })
	return err
}

func (s *session) enter(ctx context.Context) error {
	err := s.process.reach(ctx)
	s.world.locked(func() {
		if err == nil && s.revoked {
			err = coord.ErrExpired
		}
	})
	return err
}

func (s *session) Info() coord.ConnInfo                { return s.info }
func (s *session) Heartbeat(ctx context.Context) error { return s.do(ctx, s.inner.Heartbeat) }

func (s *session) Server(ctx context.Context) (string, error) {
	return call(ctx, s, func() (string, error) { return s.inner.Server(ctx) })
}

func (s *session) Get(ctx context.Context, paths []string) ([]coord.Node, error) {
	return call(ctx, s, func() ([]coord.Node, error) {
		nodes, err := s.inner.Get(ctx, paths)
		u := Usage{Reads: 1, NodesRead: int64(len(paths))}
		for _, n := range nodes {
			u.BytesRead += int64(len(n.Data))
		}
		s.process.count(u)
		return nodes, err
	})
}

func (s *session) Children(ctx context.Context, path string) ([]string, error) {
	return call(ctx, s, func() ([]string, error) {
		names, err := s.inner.Children(ctx, path)
		u := Usage{Reads: 1, NodesRead: 1}
		for _, name := range names {
			u.BytesRead += int64(len(name))
		}
		s.process.count(u)
		return names, err
	})
}

func (s *session) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	if err := s.enter(ctx); err != nil {
		return nil, err
	}
	fate := Deliver
	var intercept Interceptor
	if s.world.locked(func() { intercept = s.world.intercept }); intercept != nil {
		fate = intercept(s.process.id, ops)
	}
	switch fate {
	case LoseRequest:
		return nil, errNoReply
	case LandLate:
		ops = slices.Clone(ops)
		for i := range ops {
			ops[i].Data = slices.Clone(ops[i].Data)
		}
		s.world.locked(func() { s.late = append(s.late, ops) })
		return nil, errNoReply
	}
	if err := s.process.reach(ctx); err != nil { // the interceptor may have paused it
		return nil, err
	}
	results, err := s.commit(ctx, ops)
	if fate == CrashAfter {
		s.process.Die()
	}
	if fate == LoseReply || s.process.reach(ctx) != nil {
		return nil, errNoReply
	}
	return results, err
}

func (s *session) commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	u := Usage{Transactions: 1, Ops: int64(len(ops))}
	for _, op := range ops {
		u.BytesWritten += int64(len(op.Data))
	}
	s.process.count(u)
	results, err := s.inner.Commit(ctx, ops)
	var observe WriteObserver
	if s.world.locked(func() { observe = s.world.applied }); observe != nil && err == nil {
		observe(s.process.id, ops, results)
	}
	return results, err
}

// land sends the late writes. Nobody is left to hear how they fare.
func (s *session) land(ctx context.Context) {
	var late [][]coord.Op
	s.world.locked(func() { late, s.late = s.late, nil })
	for _, ops := range late {
		_, _ = s.commit(ctx, ops)
	}
}

// LandWrites lets the process's late writes reach the store now.
func (p *Process) LandWrites(ctx context.Context) {
	for _, s := range p.openSessions() {
		s.land(ctx)
	}
}

func (s *session) Settle(ctx context.Context) error {
	return s.do(ctx, func(ctx context.Context) error {
		s.land(ctx)
		return s.inner.Settle(ctx)
	})
}

func (s *session) Watch(ctx context.Context, path string, kind coord.WatchKind, notify func()) (func(), error) {
	if err := s.enter(ctx); err != nil {
		return nil, err
	}
	w := &watch{notify: notify}
	forget := func() {
		s.world.locked(func() { s.watches = slices.DeleteFunc(s.watches, func(x *watch) bool { return x == w }) })
	}
	s.world.locked(func() { s.watches = append(s.watches, w) })
	stop, err := s.inner.Watch(ctx, path, kind, func() {
		var now bool
		s.world.locked(func() {
			now = s.connected()
			w.owed = !now
		})
		if now {
			notify()
		}
	})
	if err != nil {
		forget()
		return nil, err
	}
	return func() {
		stop()
		forget()
	}, nil
}

func (s *session) End(ctx context.Context) error {
	if err := s.enter(ctx); err != nil && !errors.Is(err, coord.ErrExpired) {
		return err
	}
	s.land(ctx)
	return s.inner.End(ctx)
}

func (s *session) Close() {
	select {
	case <-s.process.died:
	default:
		s.drop()
	}
}

func (s *session) drop() {
	s.cancel()
	s.inner.Close()
	s.world.locked(func() {
		s.process.sessions = slices.DeleteFunc(s.process.sessions, func(x *session) bool { return x == s })
	})
}
