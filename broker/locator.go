package broker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/metastore"
)

// claim is what the store last said about the controller.
type claim struct {
	holder cluster.Broker // with the id NoBroker if there is none
	epoch  cluster.ControllerEpoch
	// vacantSince is since when no controller has been seen. It is zero while there is one.
	vacantSince time.Time
}

// route is where requests for the controller go.
type route struct {
	address string // empty if there is nowhere
	// ctx ends when the address changes, so that no call waits on a frozen
	// controller once another has taken over.
	ctx    context.Context
	cancel context.CancelFunc
}

// locator knows which node is the controller, and where to reach it.
type locator struct {
	*process
	epochs   *epochGuard
	metadata *metadataCache
	wake     signal
	claim    published[claim]

	// mu orders the writers of route.
	mu    sync.Mutex
	route published[route]
}

func newLocator(p *process, epochs *epochGuard, metadata *metadataCache) *locator {
	l := &locator{process: p, epochs: epochs, metadata: metadata, wake: newSignal()}
	l.claim.store(claim{holder: cluster.Broker{ID: cluster.NoBroker}})
	l.setRoute("")
	return l
}

// controller returns the active controller by the store's word, or by the given
// metadata where that is newer.
func (l *locator) controller(snap *snapshot) cluster.Broker {
	stored := l.claim.load()
	if snap.source.ControllerEpoch > stored.epoch && l.epochs.wentBack() == nil {
		return snap.sender()
	}
	return stored.holder
}

// readClaim asks the store who the controller is.
func (l *locator) readClaim(ctx context.Context, s *metastore.Session) error {
	accepted := l.epochs.controllerEpoch()
	// The epoch is read first, so that it is never newer than the holder.
	epoch, err := s.ControllerEpoch(ctx, accepted)
	if errors.Is(err, metastore.ErrUnreadableEpoch) {
		epoch, err = accepted, nil // the candidates report it
	}
	if err != nil {
		return err
	}
	next := claim{epoch: epoch}
	if next.holder, err = s.Controller(ctx); errors.Is(err, cluster.ErrNotController) {
		next.holder, next.vacantSince = cluster.Broker{ID: cluster.NoBroker}, l.claim.load().vacantSince
		if next.vacantSince.IsZero() {
			next.vacantSince = time.Now()
		}
	} else if err != nil {
		return err
	}
	l.epochs.checkStored(epoch, accepted)
	l.claim.store(next)
	l.reroute()
	return nil
}

// reroute is called after the claim or the metadata has changed.
func (l *locator) reroute() {
	l.mu.Lock()
	defer l.mu.Unlock()
	snap, listener := l.metadata.load(), l.self.Endpoints[0].Listener
	e, found := l.controller(snap).Endpoint(listener)
	if !found {
		e, found = snap.sender().Endpoint(listener)
	}
	address := ""
	if found {
		address = e.Address()
	}
	if old := l.route.load(); address != old.address {
		l.setRoute(address)
		old.cancel()
	}
}

func (l *locator) setRoute(address string) {
	next := route{address: address}
	next.ctx, next.cancel = context.WithCancel(l.ctx)
	l.route.store(next)
}
