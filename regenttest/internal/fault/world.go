// Package fault stands between in-process nodes and everything outside them:
// the store and each other. It pauses and kills a node by holding or refusing
// all of its calls, since goroutines themselves cannot be stopped.
package fault

import (
	"context"
	"errors"
	"sync"

	"github.com/regent/regent/cluster"
)

var errDead = errors.New("the process is dead")

// World is what the processes of one cluster share.
type World struct {
	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mu        sync.Mutex    // guards the rest, and each process's state
	changed   chan struct{} // closed and replaced at every change
	outage    Outage
	intercept Interceptor
	applied   WriteObserver
	usage     map[cluster.BrokerID]*Usage
	links     map[route]Link
	owners    map[string]cluster.BrokerID // by address
	served    CallObserver
}

// NewWorld returns a world without faults.
func NewWorld() *World {
	w := &World{
		changed: make(chan struct{}),
		usage:   map[cluster.BrokerID]*Usage{},
		links:   map[route]Link{},
		owners:  map[string]cluster.BrokerID{},
	}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	return w
}

// Close drops what is still on its way. The processes must have stopped.
func (w *World) Close() {
	w.cancel()
	w.tasks.Wait()
}

func (w *World) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// change is locked for an f that waiters must hear of.
func (w *World) change(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
	close(w.changed)
	w.changed = make(chan struct{})
}

// wait returns once ready, which runs under the lock, is true.
func (w *World) wait(ctx context.Context, ready func() bool) error {
	for {
		w.mu.Lock()
		ok, changed := ready(), w.changed
		w.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-w.ctx.Done():
			return errDead
		}
	}
}

// Process is one run of a node, from its start to its death.
type Process struct {
	world *World
	id    cluster.BrokerID
	died  chan struct{}

	paused, dead bool
	sessions     []*session
	listeners    []*listener
}

// NewProcess adds a running process. Several may have the same id.
func (w *World) NewProcess(id cluster.BrokerID) *Process {
	return &Process{world: w, id: id, died: make(chan struct{})}
}

// SetPaused holds or releases all that enters and leaves the process. A pause
// that outlasts a session's timeout ends that session.
func (p *Process) SetPaused(paused bool) { p.world.change(func() { p.paused = paused }) }

// Paused reports whether the process is paused.
func (p *Process) Paused() (paused bool) {
	p.world.locked(func() { paused = p.paused })
	return paused
}

// Die cuts the process off for good. Its sessions stay until they are ended or
// time out.
func (p *Process) Die() {
	var listeners []*listener
	p.world.change(func() {
		if !p.dead {
			close(p.died)
		}
		p.dead, listeners = true, p.listeners
	})
	for _, l := range listeners {
		_ = l.Close()
	}
}

// Died is closed by Die.
func (p *Process) Died() <-chan struct{} { return p.died }

// Pass waits while the process is paused, and fails if it is dead.
func (p *Process) Pass(ctx context.Context) error {
	var dead bool
	err := p.world.wait(ctx, func() bool {
		dead = p.dead
		return dead || !p.paused
	})
	if dead {
		return errDead
	}
	return err
}
