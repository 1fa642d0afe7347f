package metastore

import (
	"context"
	"errors"
	"fmt"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// ErrUnreadableEpoch means that the stored controller epoch is not a number.
var ErrUnreadableEpoch = errors.New("the controller epoch cannot be read")

// Refusal returns why the store last refused a new session. It is nil once one is
// open, and for a mere outage.
func (st *Store) Refusal() error { return st.sessions.Refusal() }

// NodeWatch holds the functions that tell a node to read something again. They must
// not block, and may be called when nothing has changed.
type NodeWatch struct {
	// Registration is called for the node's own.
	Registration func()
	// Controller is called when another controller, or none, is active.
	Controller func()
	// Settings is called when [Session.ChangedSettings] has something to report.
	Settings func()
	// Challenge is called for a challenge to the node's id, and Failure for a failure that
	// is stored against it. Both are only for a node with [cluster.FeatureHeartbeats].
	Challenge, Failure func()
}

// WatchNode arms the watches that every node needs. They last until ctx or the session ends.
func (s *Session) WatchNode(ctx context.Context, self cluster.Broker, w NodeWatch) error {
	own, _ := registrationPaths(self)
	var detection error
	if self.Has(cluster.FeatureHeartbeats) {
		detection = errors.Join(
			s.conn.Watch(ctx, layout.ChallengePath(self.ID), coord.WatchNode, w.Challenge),
			s.conn.Watch(ctx, layout.FailurePath(self.ID), coord.WatchNode, w.Failure),
		)
	}
	return errors.Join(
		detection,
		s.conn.Watch(ctx, own, coord.WatchNode, w.Registration),
		s.conn.Watch(ctx, layout.Controller, coord.WatchNode, w.Controller),
		s.conn.Watch(ctx, layout.ConfigChanges, coord.WatchChildren, w.Settings),
	)
}

// ControllerEpoch returns the latest controller epoch, or 0 if there has been none.
// A value below expected is never one that a lagging read gave.
func (s *Session) ControllerEpoch(ctx context.Context, expected cluster.ControllerEpoch) (cluster.ControllerEpoch, error) {
	epoch, err := layout.Counter().Read(ctx, s.conn)
	if err == nil && cluster.ControllerEpoch(epoch) < expected {
		if err = s.Refresh(ctx); err == nil {
			epoch, err = layout.Counter().Read(ctx, s.conn)
		}
	}
	if errors.Is(err, coord.ErrInvalid) {
		err = fmt.Errorf("%w: %w", ErrUnreadableEpoch, err)
	}
	return cluster.ControllerEpoch(epoch), err
}

// AnnounceReplicaHealth makes the controller send a broker all its roles again, and
// so learn from the answer which of its replicas have failed. A repeat does no harm.
func (s *Session) AnnounceReplicaHealth(ctx context.Context, id cluster.BrokerID) error {
	_, err := s.conn.Commit(ctx, layout.LogDirEventOp(id))
	if errors.Is(err, coord.ErrNoNode) { // someone has removed the folder
		if err = s.conn.EnsurePath(ctx, layout.LogDirEvents); err == nil {
			_, err = s.conn.Commit(ctx, layout.LogDirEventOp(id))
		}
	}
	return err
}
