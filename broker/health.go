package broker

import (
	"cmp"
	"slices"
	"time"

	"github.com/regent/regent/coord"
)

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
	// [ErrStoreWentBack], why it cannot register, or that the controller cannot reach it.
	Problem error
}

// Health takes time in proportion to the cluster's partitions, but stalls no write.
func (m *Member) Health() Health {
	registered, snap := m.registrar.current.load(), m.metadata.load()
	h := Health{
		Alive:   m.ctx.Err() == nil,
		Problem: cmp.Or(m.fatal(), m.epochs.wentBack(), m.store.Refusal(), registered.problem, m.standing.problem.load()),
	}
	h.Session, _ = registered.session.State()
	h.Registered = h.Alive && registered.held && h.Session == coord.Live
	h.countWaiting(m.replicas)
	for _, t := range snap.topics.Scan {
		for _, pg := range t.pages {
			h.countReplicas(m.replicas, t.name, pg)
		}
	}
	h.InSync = h.Registered && snap.source.BrokerEpoch == registered.epoch && h.OutOfSync == 0
	return h
}

func (h *Health) countWaiting(s *replicaSet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h.Waiting = s.outbox.waiting()
	if since := s.outbox.busySince; !since.IsZero() {
		h.HandlerBusy = time.Since(since)
	}
}

// countReplicas holds the replica set's lock for only one page of partitions.
func (h *Health) countReplicas(s *replicaSet, topic string, pg page) {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.held[topic]
	for i := range pg {
		p := &pg[i]
		// No replica of a partition without a state could be in sync.
		if !p.hasState() || !slices.Contains(p.list(replicaList), s.self.ID) {
			continue
		}
		if p.singleOwner != nil && (p.leader != s.self.ID || len(p.list(removingList)) > 0) {
			continue // The shard is on its way to or from this node.
		}
		r := held.replica(p.id)
		h.Replicas++
		if r == nil || !r.active() || !r.ready || !slices.Contains(p.list(isrList), s.self.ID) {
			h.OutOfSync++
		}
		if r != nil && r.kind == Lead {
			h.Leaders++
		}
		if r != nil && s.failure(r) != nil {
			h.Failed++
		}
	}
}
