package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// Outage is the state of the store as all processes see it.
type Outage int

// The outages, documented on the rig's exported type.
const (
	Up Outage = iota
	Stopped
	Frozen
)

// SetOutage begins or ends an outage. The real store is not touched.
func (w *World) SetOutage(o Outage) { w.change(func() { w.outage = o }) }

// Fate is what becomes of one transaction.
type Fate int

// The fates, documented on the rig's exported type.
const (
	Deliver Fate = iota
	LoseReply
	LoseRequest
	LandLate
	CrashAfter
)

// Interceptor picks the fate of a transaction that a node is about to send.
type Interceptor func(id cluster.BrokerID, ops []coord.Op) Fate

// Intercept replaces the interceptor.
func (w *World) Intercept(f Interceptor) { w.locked(func() { w.intercept = f }) }

// WriteObserver sees each transaction that the store has confirmed, before its
// sender does.
type WriteObserver func(id cluster.BrokerID, ops []coord.Op, results []coord.Result)

// ObserveWrites replaces the observer.
func (w *World) ObserveWrites(f WriteObserver) { w.locked(func() { w.applied = f }) }

// Usage counts what was asked of the store. It has the fields of the rig's
// exported type.
type Usage struct {
	Reads, NodesRead, BytesRead     int64
	Transactions, Ops, BytesWritten int64
}

// Usage adds up the usage of the given nodes, or of all.
func (w *World) Usage(ids ...cluster.BrokerID) (total Usage) {
	w.locked(func() {
		for id, u := range w.usage {
			if len(ids) == 0 || slices.Contains(ids, id) {
				total.add(*u)
			}
		}
	})
	return total
}

func (u *Usage) add(v Usage) {
	u.Reads += v.Reads
	u.NodesRead += v.NodesRead
	u.BytesRead += v.BytesRead
	u.Transactions += v.Transactions
	u.Ops += v.Ops
	u.BytesWritten += v.BytesWritten
}

func (p *Process) count(u Usage) {
	w := p.world
	w.locked(func() {
		if w.usage[p.id] == nil {
			w.usage[p.id] = &Usage{}
		}
		w.usage[p.id].add(u)
	})
}

// Store returns the process's view of a store.
//
// A lease above the session timeout is asked of the store in its place. The
// process then doubts its session as early as ever, and a pause or freeze ends
// it as early as ever, but a slow machine does not.
func (p *Process) Store(store *coord.Store, lease time.Duration) *coord.Store {
	return store.Wrap(func(d coord.Driver) coord.Driver { return driver{d, p, lease} })
}

type driver struct {
	coord.Driver
	process *Process
	lease   time.Duration
}

func (d driver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	p := d.process
	if err := p.reach(ctx); err != nil {
		return nil, err
	}
	timeout := cfg.Timeout
	cfg.Timeout = max(timeout, d.lease)
	inner, err := d.Driver.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	s := newSession(p, inner)
	if d.lease > timeout {
		s.info.Timeout = min(s.info.Timeout, timeout)
	}
	p.world.locked(func() { p.sessions = append(p.sessions, s) })
	p.world.tasks.Go(s.attend)
	return s, nil
}

// reach waits until a message can pass between the process and the store.
func (p *Process) reach(ctx context.Context) error {
	w := p.world
	var refusal error
	err := w.wait(ctx, func() bool {
		switch {
		case p.dead:
			refusal = errDead
		case !p.paused && w.outage == Stopped:
			refusal = errors.New("the store is stopped")
		default:
			return !p.paused && w.outage == Up
		}
		return true
	})
	if err = errors.Join(err, refusal); err != nil {
		return fmt.Errorf("%w: %w", coord.ErrUnavailable, err)
	}
	return nil
}

// Expire ends the process's sessions at the store, whatever its state.
func (p *Process) Expire(ctx context.Context) error {
	var errs []error
	for _, s := range p.openSessions() {
		errs = append(errs, s.revoke(ctx))
	}
	return errors.Join(errs...)
}

// Release drops the connections of a dead process, which Close leaves open so
// that Expire can still use them.
func (p *Process) Release() {
	for _, s := range p.openSessions() {
		s.drop()
	}
}

func (p *Process) openSessions() (sessions []*session) {
	p.world.locked(func() { sessions = slices.Clone(p.sessions) })
	return sessions
}
