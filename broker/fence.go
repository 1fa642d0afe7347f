package broker

import (
	"context"
	"sync"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/metastore"
)

// fence lets through the control requests that come from the newest controller, on
// its newest connection, for this registration, and lets them through one at a time.
type fence struct {
	*process
	registrar *registrar
	epochs    *epochGuard
	locator   *locator

	// mu is held while a request is applied. Only control requests wait for it.
	mu   sync.Mutex
	conn uint64 // of the latest request that was let through
}

// pass runs apply if the request is let through.
func (f *fence) pass(ctx context.Context, from cluster.Peer, c cluster.Control, apply func() error) error {
	f.registrar.awaitEpoch(ctx, c.BrokerEpoch)
	if err := f.checkEpochs(c); err != nil {
		return err
	}
	if c.ControllerEpoch > f.epochs.controllerEpoch() && c.ControllerEpoch != f.locator.claim.load().epoch {
		if err := f.confirmEpoch(ctx, c.ControllerEpoch); err != nil {
			f.log.Warn("refused a controller", "controller", c.Controller, "from", from.Address, "error", err)
			return err
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	// A newer controller may have been let through meanwhile.
	if err := f.checkEpochs(c); err != nil {
		return err
	}
	if c.ControllerEpoch == f.epochs.controllerEpoch() && from.Conn < f.conn {
		return cluster.ErrBrokerNotAvailable.Errorf("a newer connection from the controller has replaced this one")
	}
	f.epochs.accept(c)
	f.conn = from.Conn
	return apply()
}

func (f *fence) checkEpochs(c cluster.Control) error {
	brokerEpoch, controllerEpoch := f.registrar.current.load().epoch, f.epochs.controllerEpoch()
	switch {
	case c.BrokerEpoch != brokerEpoch:
		return cluster.ErrStaleBrokerEpoch.Errorf("the request is for broker epoch %d, but broker %d has %d", c.BrokerEpoch, f.self.ID, brokerEpoch)
	case c.ControllerEpoch < max(controllerEpoch, 1):
		return cluster.ErrStaleControllerEpoch.Errorf("controller epoch %d is over: broker %d has seen %d", c.ControllerEpoch, f.self.ID, controllerEpoch)
	}
	return nil
}

// confirmEpoch asks the store, so that an epoch which no election gave cannot lock
// out every real controller.
func (f *fence) confirmEpoch(ctx context.Context, epoch cluster.ControllerEpoch) error {
	var stored cluster.ControllerEpoch
	err := f.attempt(ctx, func(ctx context.Context, s *metastore.Session) (err error) {
		stored, err = s.ControllerEpoch(ctx, epoch)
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
