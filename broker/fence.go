package broker

import (
	"context"
	"errors"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/metastore"
)

// control runs apply, with m.mu held, if the request comes from the newest
// controller, on its newest connection, for this registration.
func (m *Member) control(ctx context.Context, from cluster.Peer, c cluster.Control, apply func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	// The controller may see a new registration before the broker has read it.
	m.await(ctx, storePatience, func() bool { return c.BrokerEpoch <= m.epoch || m.registered })
	if err := m.admit(from, c); err != nil {
		return err
	}
	if c.ControllerEpoch > m.controllerEpoch && c.ControllerEpoch != m.claim.epoch {
		m.mu.Unlock()
		err := m.confirmEpoch(ctx, c.ControllerEpoch)
		m.mu.Lock()
		if err == nil {
			err = m.admit(from, c)
		}
		if err != nil {
			m.log.Warn("refused a controller", "controller", c.Controller, "from", from.Address, "error", err)
			return err
		}
	}
	if c.ControllerEpoch > m.controllerEpoch {
		m.log.Info("heard from a new controller", "controller", c.Controller, "controller_epoch", c.ControllerEpoch)
		m.controllerEpoch, m.wentBack = c.ControllerEpoch, nil
	}
	m.controlConn = from.Conn
	m.chunks.follow(from.Conn, c)
	apply()
	m.changed.broadcast()
	return nil
}

func (m *Member) admit(from cluster.Peer, c cluster.Control) error {
	switch {
	case c.BrokerEpoch != m.epoch:
		return cluster.ErrStaleBrokerEpoch.Errorf("the request is for broker epoch %d, but broker %d has %d", c.BrokerEpoch, m.self.ID, m.epoch)
	case c.ControllerEpoch < max(m.controllerEpoch, 1):
		return cluster.ErrStaleControllerEpoch.Errorf("controller epoch %d is over: broker %d has seen %d", c.ControllerEpoch, m.self.ID, m.controllerEpoch)
	case c.ControllerEpoch == m.controllerEpoch && from.Conn < m.controlConn:
		return cluster.ErrBrokerNotAvailable.Errorf("a newer connection from the controller has replaced this one")
	}
	return nil
}

// confirmEpoch keeps an epoch that no election gave from locking out every
// real controller.
func (m *Member) confirmEpoch(ctx context.Context, epoch cluster.ControllerEpoch) error {
	var stored cluster.ControllerEpoch
	err := m.attempt(ctx, func(ctx context.Context, s *coord.Session) (err error) {
		stored, err = storedEpoch(ctx, s, epoch)
		return err
	})
	switch {
	case err != nil:
		return cluster.ErrBrokerNotAvailable.Errorf("cannot check controller epoch %d in the store: %v", epoch, err)
	case stored < epoch:
		return cluster.ErrInvalidRequest.Errorf("controller epoch %d is above the store's, %d", epoch, stored)
	case stored > epoch:
		return cluster.ErrStaleControllerEpoch.Errorf("controller epoch %d is over: the store has %d", epoch, stored)
	}
	return nil
}

// storedEpoch reads the controller epoch. A value below expected is never one
// that a lagging read gave.
func storedEpoch(ctx context.Context, s *coord.Session, expected cluster.ControllerEpoch) (cluster.ControllerEpoch, error) {
	epoch, err := layout.Counter().Read(ctx, s)
	if err == nil && cluster.ControllerEpoch(epoch) < expected {
		if err = refresh(ctx, s); err == nil {
			epoch, err = layout.Counter().Read(ctx, s)
		}
	}
	return cluster.ControllerEpoch(epoch), err
}

// claim is what the store last said about the controller.
type claim struct {
	holder cluster.Broker // with the id NoBroker if there is none
	epoch  cluster.ControllerEpoch
	// vacant is since when no controller has been seen; zero if there is one.
	vacant time.Time
}

func (m *Member) readClaim(ctx context.Context, s *coord.Session) error {
	m.mu.Lock()
	seen := m.controllerEpoch
	m.mu.Unlock()
	// The epoch is read first, so that it is never newer than the holder.
	epoch, err := storedEpoch(ctx, s, seen)
	if errors.Is(err, coord.ErrInvalid) {
		epoch, err = seen, nil // the candidates report a counter that is garbage
	}
	if err != nil {
		return err
	}
	holder, err := metastore.On(s).Controller(ctx)
	if errors.Is(err, cluster.ErrNotController) {
		holder, err = cluster.Broker{ID: cluster.NoBroker}, nil
	}
	if err != nil {
		return err
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if epoch < seen && seen == m.controllerEpoch {
		m.noteWentBack("the controller epoch", int64(epoch), int64(seen))
	}
	m.claim.holder, m.claim.epoch = holder, epoch
	if holder.ID != cluster.NoBroker {
		m.claim.vacant = time.Time{}
	} else if m.claim.vacant.IsZero() {
		m.claim.vacant = time.Now()
	}
	m.reroute()
	return nil
}
