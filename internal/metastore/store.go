// Package metastore gives a cluster's state as typed reads, watches and writes,
// to the controller, the broker and the client alike. It is the only part of a
// running node that knows paths and layouts. Epochs are values that it hands out:
// nothing above it knows that one is a node's version or creation stamp.
//
// A [Store] follows one cluster from session to session. Brokers and clients work
// on a [Session], whose calls fail when the store does.
package metastore

import (
	"context"
	"errors"
	"time"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/layout"
)

// Store is the way to one cluster's state. Its users ask it for a session each
// time that they need one, and hold nothing else of the coordination store.
type Store struct{ sessions *coord.Keeper }

// New returns a Store on sessions, which stay the caller's to close.
func New(sessions *coord.Keeper) *Store { return &Store{sessions} }

// Session returns the current session, or opens a new one if that has ended.
func (st *Store) Session(ctx context.Context) (*Session, error) {
	s, err := st.sessions.Session(ctx)
	if err != nil {
		return nil, err
	}
	return &Session{s}, nil
}

// LastGap returns when the latest gap in contact with the store ended.
func (st *Store) LastGap() time.Time { return st.sessions.LastGap() }

// Session is a cluster's state as one session of the store sees it.
type Session struct{ conn *coord.Session }

// On returns the state that a session of the caller's own sees.
func On(s *coord.Session) *Session { return &Session{s} }

// State returns whether the session is live, and a channel that is closed when
// that changes.
func (s *Session) State() (coord.State, <-chan struct{}) { return s.conn.State() }

// Timeout is how long the store keeps the session without hearing from it.
func (s *Session) Timeout() time.Duration { return s.conn.Timeout() }

// Refresh makes the session's next reads see every write made so far. Plain
// reads may lag, but a transaction takes its place in the order of all writes,
// even one that changes nothing or is refused.
func (s *Session) Refresh(ctx context.Context) error {
	_, err := s.conn.Commit(ctx, coord.Check(layout.ClusterID, coord.AnyVersion))
	if errors.Is(err, coord.ErrNoNode) {
		return nil
	}
	return err
}

// children lists a folder. A missing one is empty.
func (s *Session) children(ctx context.Context, folder string) ([]string, error) {
	names, err := s.conn.Children(ctx, folder)
	if errors.Is(err, coord.ErrNoNode) {
		return nil, nil
	}
	return names, err
}

// IsOutage reports whether err only says that the store was out of reach.
func IsOutage(err error) bool {
	return errs.IsAny(err, coord.ErrUnavailable, coord.ErrUnknownOutcome, coord.ErrExpired, coord.ErrClosed)
}

// upsert writes data over a node as it was read, or creates it.
func upsert(path string, data []byte, read coord.Node) coord.Op {
	if read.Exists {
		return coord.Set(path, data, read.Version)
	}
	return coord.Create(path, data)
}
