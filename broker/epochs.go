package broker

import (
	"errors"
	"fmt"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/cluster"
)

// ErrStoreWentBack is the [Health.Problem] of a store that holds lower
// epochs than this broker has seen. The broker refuses them and deletes no stray
// replica. It clears when a controller with a higher epoch takes over.
var ErrStoreWentBack = errors.New("the store's epochs went back, as after a restore from a backup")

// epochGuard remembers the highest controller epoch that the broker has accepted,
// and whether any epoch has been seen to go back since then.
type epochGuard struct {
	log hclog.Logger
	// mu orders the writers of state.
	mu    sync.Mutex
	state published[epochState]
}

type epochState struct {
	controller cluster.ControllerEpoch
	wentBack   error
}

func newEpochGuard(log hclog.Logger) *epochGuard {
	g := &epochGuard{log: log}
	g.state.store(epochState{})
	return g
}

func (g *epochGuard) controllerEpoch() cluster.ControllerEpoch { return g.state.load().controller }

func (g *epochGuard) wentBack() error { return g.state.load().wentBack }

// accept records the epoch of a controller that the broker is about to obey.
func (g *epochGuard) accept(c cluster.Control) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if c.ControllerEpoch > g.controllerEpoch() {
		g.log.Info("heard from a new controller", "controller", c.Controller, "controller_epoch", c.ControllerEpoch)
		g.state.store(epochState{controller: c.ControllerEpoch})
	}
}

// checkStored compares the store's controller epoch with the one that had been
// accepted before it was read.
func (g *epochGuard) checkStored(stored, accepted cluster.ControllerEpoch) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if stored < accepted && accepted == g.controllerEpoch() {
		g.raise("the controller epoch", int64(stored), int64(accepted))
	}
}

// noteWentBack records that the named epoch is lower than it was.
func (g *epochGuard) noteWentBack(what string, now, before int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.raise(what, now, before)
}

func (g *epochGuard) raise(what string, now, before int64) {
	if state := g.state.load(); state.wentBack == nil {
		state.wentBack = fmt.Errorf("%w: %s is %d, and was %d", ErrStoreWentBack, what, now, before)
		g.state.store(state)
		g.log.Error("the store's epochs went back; was it restored from a backup?", "epoch", what, "now", now, "before", before)
	}
}
