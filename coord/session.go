package coord

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/errs"
)

// maxCloseWait keeps a store that is down from holding up a shutdown.
const maxCloseWait = 5 * time.Second

// Session is one session at a store. It is safe for concurrent use.
//
// Every call returns when its context or the session ends. On a session that
// has ended, calls fail with [ErrExpired] or [ErrClosed]. While the store is
// out of reach, they wait or fail with [ErrUnavailable].
type Session struct {
	conn    Conn
	info    ConnInfo
	log     hclog.Logger
	clock   *clock
	watches watchSet

	ctx      context.Context // its cause says why the session ended
	cancel   context.CancelCauseFunc
	forget   func(*Session)
	released chan struct{} // closed once conn is
}

func newSession(conn Conn, dialed time.Time, log hclog.Logger, forget func(*Session)) *Session {
	info := conn.Info()
	ctx, cancel := context.WithCancelCause(context.Background())
	return &Session{
		conn: conn, info: info,
		log:   log.With("session", fmt.Sprintf("%#x", uint64(info.ID))),
		clock: newClock(info.Timeout, dialed),
		ctx:   ctx, cancel: cancel, forget: forget, released: make(chan struct{}),
	}
}

// ID is the Owner of the session's ephemerals.
func (s *Session) ID() SessionID { return s.info.ID }

// Timeout is the session timeout that the store granted.
func (s *Session) Timeout() time.Duration { return s.info.Timeout }

// Limits says how much one [Session.Commit] takes.
func (s *Session) Limits() Limits { return s.info.Limits }

// State returns the state by the clock at the moment of the call, and a
// channel that is closed at the next change. A session is in doubt from two
// thirds of its timeout after the last answered heartbeat was sent, and so
// before the store can time it out.
func (s *Session) State() (State, <-chan struct{}) { return s.clock.read() }

// LastGap returns when the latest gap in contact with the store ended: now
// while one lasts or once the session is over, and zero if there was none. A
// gap is a silence of half the timeout, in which other sessions may have expired.
func (s *Session) LastGap() time.Time { return s.clock.lastGap() }

// Done is closed when the session expires or is closed.
func (s *Session) Done() <-chan struct{} { return s.ctx.Done() }

// Err is nil until Done is closed, and then matches [ErrExpired] or [ErrClosed].
func (s *Session) Err() error { return context.Cause(s.ctx) }

// Close ends the session at the store, which removes its ephemerals. If that
// fails within ctx or a few seconds, it returns the reason, and the store
// times the session out later. Given a context that has already ended, it only
// drops the connection, as a crash would.
func (s *Session) Close(ctx context.Context) error {
	if !s.finish(fmt.Errorf("session %w", ErrClosed)) {
		select {
		case <-s.released:
		case <-ctx.Done():
		}
		return nil
	}
	defer s.release()
	if ctx.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, maxCloseWait)
	defer cancel()
	if err := s.conn.End(ctx); err != nil && !errors.Is(err, ErrExpired) {
		return fmt.Errorf("close session: %w", unavailable(ctx, err))
	}
	return nil
}

// finish marks the session as over. It is true for the first caller, who must
// then call release.
func (s *Session) finish(cause error) bool {
	return s.clock.expire(func() { s.cancel(cause) })
}

func (s *Session) release() {
	s.watches.close()
	s.conn.Close()
	s.forget(s)
	close(s.released)
}

// notice ends the session if err is the store's word that it has expired.
func (s *Session) notice(err error) {
	if errors.Is(err, ErrExpired) && s.finish(ErrExpired) {
		s.log.Warn("store session expired")
		s.release()
	}
}

// ready says why a call must not even start.
func (s *Session) ready(ctx context.Context) error {
	if err := s.Err(); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return unavailable(ctx, nil)
	}
	return nil
}

// read makes a call to the driver that writes nothing, and classifies its error.
func (s *Session) read(ctx context.Context, call func(context.Context) error) error {
	if err := s.ready(ctx); err != nil {
		return err
	}
	callCtx, release := until(ctx, s.ctx)
	defer release()
	err := call(callCtx)
	s.notice(err)
	switch {
	case err == nil || errs.IsAny(err, ErrNoNode, ErrDenied, ErrNoSpace, ErrInvalid, ErrTooLarge):
		return err
	case s.Err() != nil:
		return s.Err()
	}
	return unavailable(ctx, err)
}

// Server returns the name and version of the server, for reports.
func (s *Session) Server(ctx context.Context) (name string, err error) {
	err = s.read(ctx, func(ctx context.Context) (err error) {
		name, err = s.conn.Server(ctx)
		return err
	})
	return name, err
}

// Get reads a node, or fails with [ErrNoNode]. The root exists and is empty.
func (s *Session) Get(ctx context.Context, path string) (Node, error) {
	nodes, err := s.getMany(ctx, []string{path})
	if err == nil && !nodes[0].Exists {
		err = ErrNoNode
	}
	if err != nil {
		return Node{}, fmt.Errorf("get %s: %w", showPath(path), err)
	}
	return nodes[0], nil
}

// GetMany reads one node for each path, in the backend's fastest way. A
// missing node is the zero Node. The nodes need not be from one moment.
func (s *Session) GetMany(ctx context.Context, paths []string) ([]Node, error) {
	nodes, err := s.getMany(ctx, paths)
	if err != nil {
		return nil, fmt.Errorf("get %d nodes: %w", len(paths), err)
	}
	return nodes, nil
}

func (s *Session) getMany(ctx context.Context, paths []string) ([]Node, error) {
	asked := make([]string, 0, len(paths))
	for _, path := range paths {
		if err := ValidatePath(path); err != nil {
			return nil, err
		}
		if path != "/" {
			asked = append(asked, path)
		}
	}
	var found []Node
	err := s.read(ctx, func(ctx context.Context) (err error) {
		if len(asked) > 0 {
			found, err = s.conn.Get(ctx, asked)
		}
		if err == nil && len(found) != len(asked) {
			err = fmt.Errorf("the driver returned %d nodes for %d paths", len(found), len(asked))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for i := range found {
		if len(found[i].Data) == 0 {
			found[i].Data = nil
		}
	}
	for i, path := range paths {
		if path == "/" {
			found = slices.Insert(found, i, Node{Exists: true})
		}
	}
	return found, nil
}

// Children returns the sorted names of a node's children, or [ErrNoNode].
func (s *Session) Children(ctx context.Context, path string) ([]string, error) {
	if err := ValidatePath(path); err != nil {
		return nil, err
	}
	var names []string
	err := s.read(ctx, func(ctx context.Context) (err error) {
		names, err = s.conn.Children(ctx, path)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", showPath(path), err)
	}
	if len(names) == 0 {
		return nil, nil
	}
	slices.Sort(names)
	return names, nil
}

// Commit applies the operations in order, all or none, and returns a result
// for each. They must fit the [Limits] and write each path once. A transaction
// of checks alone is allowed, and an empty one does nothing.
//
// After an error that matches [ErrUnknownOutcome], the transaction may have
// applied or may yet. After any other it has not and never will; an [*OpError]
// names the first operation that failed.
func (s *Session) Commit(ctx context.Context, ops ...Op) ([]Result, error) {
	if err := checkOps(ops, s.info.Limits); err != nil {
		return nil, err
	}
	if err := s.ready(ctx); err != nil || len(ops) == 0 {
		return nil, err
	}
	callCtx, release := until(ctx, s.ctx)
	defer release()
	results, err := s.conn.Commit(callCtx, ops)
	if err == nil && len(results) == len(ops) {
		return results, nil
	}
	if err == nil {
		err = fmt.Errorf("the driver returned %d results for %d operations", len(results), len(ops))
	}
	s.notice(err)
	if refusal, ok := errors.AsType[*OpError](err); ok && refusal.Index >= 0 && refusal.Index < len(ops) {
		return nil, &OpError{Index: refusal.Index, Op: ops[refusal.Index], Err: refusal.Err}
	}
	switch {
	case !notApplied(err):
		return nil, mark(ctx, ErrUnknownOutcome, s.withEnd(err))
	case s.Err() != nil:
		return nil, s.Err()
	case errors.Is(err, ErrUnavailable):
		return nil, unavailable(ctx, err)
	}
	return nil, err
}

// notApplied reports whether a driver's error promises that a write is void.
func notApplied(err error) bool {
	return !errors.Is(err, ErrUnknownOutcome) &&
		errs.IsAny(err, ErrUnavailable, ErrExpired, ErrDenied, ErrNoSpace, ErrTooLarge)
}

// withEnd puts the end of the session, if it has come, in place of the error
// that it caused.
func (s *Session) withEnd(err error) error {
	if end := s.Err(); end != nil {
		return end
	}
	return err
}

// Settle returns nil once every earlier write with an unknown outcome has
// either applied or never will, so that a read tells which. It keeps trying
// while the store is unavailable. [ErrExpired] settles them too, but the read
// then takes another session.
func (s *Session) Settle(ctx context.Context) error {
	if err := s.retry(ctx, func() error { return s.read(ctx, s.conn.Settle) }); err != nil {
		return fmt.Errorf("settle: %w", err)
	}
	return nil
}

// retry repeats a call that is safe to repeat until the store answers it, or
// ctx or the session ends.
func (s *Session) retry(ctx context.Context, call func() error) error {
	waitCtx, release := until(ctx, s.ctx)
	defer release()
	for pause := new(backoff.Backoff); ; pause.Wait(waitCtx) {
		err := call()
		if ctx.Err() != nil || !errs.IsAny(err, ErrUnavailable, ErrUnknownOutcome) {
			return err
		}
	}
}
