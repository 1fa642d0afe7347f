package broker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/regent/regent/coord"
)

// ErrStoreWentBack is the [Health.Problem] of a store that holds lower
// epochs than this broker has seen. The broker refuses them and deletes no stray
// replica. It clears when a controller with a higher epoch takes over.
var ErrStoreWentBack = errors.New("the store's epochs went back, as after a restore from a backup")

// Health is how a broker is doing.
type Health struct {
	// Alive is false once the node has stopped.
	Alive bool
	// Registered says that the broker is in the store, on a live session.
	Registered bool
	// InSync says that the broker is registered and has heard from a controller
	// since, and that none of its replicas is out of sync.
	InSync bool
	// Session is the state of the session that holds the registration.
	Session coord.State
	// Replicas counts the replicas assigned to the broker, and Leaders those that
	// it leads.
	Replicas, Leaders int
	// OutOfSync counts the assigned replicas that are outside their ISR, failed,
	// or not made ready by the service yet.
	OutOfSync int
	// Failed counts the assigned replicas that have failed.
	Failed int
	// Waiting counts the changes that are queued for the handler.
	Waiting int
	// HandlerBusy is how long the handler's running call has lasted, if any.
	HandlerBusy time.Duration
	// Problem is what needs an operator: why the node stopped by itself,
	// [ErrStoreWentBack], or why it cannot register.
	Problem error
}

// Health takes time in proportion to the cluster's partitions.
func (m *Member) Health() Health {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := Health{
		Alive:   m.ctx.Err() == nil,
		Waiting: len(m.outbox.roles) + len(m.outbox.deletes),
		Problem: cmp.Or(m.fatal(), m.wentBack, m.cfg.Sessions.Refusal(), m.trouble),
	}
	h.Session, _ = m.session.State()
	h.Registered = h.Alive && m.registered && h.Session == coord.Live
	if !m.outbox.busySince.IsZero() {
		h.HandlerBusy = time.Since(m.outbox.busySince)
	}
	for name, t := range m.view.topics {
		held := m.held[name]
		for i := range t.partitions {
			if p := &t.partitions[i]; p.hasState() && slices.Contains(p.list(replicaList), m.self.ID) {
				m.count(&h, p, held.replica(p.id))
			}
		}
	}
	h.InSync = h.Registered && m.view.source.BrokerEpoch == m.epoch && h.OutOfSync == 0
	return h
}

func (m *Member) count(h *Health, p *packed, r *replica) {
	h.Replicas++
	if r == nil || !r.active() || !r.ready || !slices.Contains(p.list(isrList), m.self.ID) {
		h.OutOfSync++
	}
	if r != nil && r.kind == Lead {
		h.Leaders++
	}
	if r != nil && m.failure(r) != nil {
		h.Failed++
	}
}

// noteWentBack needs m.mu held.
func (m *Member) noteWentBack(what string, now, before int64) {
	if m.wentBack == nil {
		m.wentBack = fmt.Errorf("%w: %s is %d, and was %d", ErrStoreWentBack, what, now, before)
		m.log.Error("the store's epochs went back; was it restored from a backup?", "epoch", what, "now", now, "before", before)
	}
}
