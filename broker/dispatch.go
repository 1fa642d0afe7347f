package broker

import (
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
)

// maxBatch bounds the changes of one call, and so the memory that it takes.
const maxBatch = 4096

// outbox is what waits for the handler. It names replicas, not roles, so a role
// that is replaced while it waits takes no room.
type outbox struct {
	roles     []*replica
	deletes   []*deletion
	settings  map[cluster.Entity]EntitySettings
	toldDoubt bool
	busySince time.Time
}

func (o *outbox) drained() bool {
	return len(o.roles) == 0 && len(o.deletes) == 0 && o.busySince.IsZero()
}

// take removes and returns up to n from the front of queue.
func take[T any](queue *[]T, n int) []T {
	all := *queue
	if len(all) <= n {
		*queue = nil
		return all
	}
	*queue = all[n:]
	return all[:n:n]
}

// deliverable needs m.mu held. Whatever ends one of these waits calls offer.
func (m *Member) deliverable(r *replica) bool {
	d := m.deletions[r.name()]
	return r.untold && r.topic.settings == settingsRead && (d == nil || d.done) && (r.failure == nil || r.kind == Stop)
}

// offer needs m.mu held.
func (m *Member) offer(r *replica) {
	if !r.queued && m.deliverable(r) {
		r.queued = true
		m.outbox.roles = append(m.outbox.roles, r)
		m.wake.handler.ring()
	}
}

// dispatch is the one goroutine that calls the handler.
func (m *Member) dispatch() {
	defer close(m.dispatched)
	defer m.roleWork.Wait()
	// Unless the broker has stopped, only runtime.Goexit gets here, as in t.FailNow.
	defer m.fail(errGoexit)
	for m.wake.handler.wait(m.ctx) {
		u, news := m.nextUpdate()
		if !news {
			continue
		}
		changes := slices.Clone(u.Changes) // the handler may reorder or filter its own
		err := m.handle(u)

		m.mu.Lock()
		for _, c := range changes {
			if err != nil || !c.later {
				c.finish(err)
			}
		}
		m.outbox.busySince = time.Time{}
		m.changed.broadcast()
		m.mu.Unlock()
	}
}

func (m *Member) nextUpdate() (u Update, news bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	o := &m.outbox
	u = Update{Member: m, InDoubt: m.inDoubt()}
	u.Settings = slices.SortedFunc(maps.Values(o.settings), func(a, b EntitySettings) int { return compareEntities(a.Entity, b.Entity) })
	o.settings = nil
	for _, d := range take(&o.deletes, maxBatch) {
		role := Role{Kind: Delete, TopicPartition: d.TopicPartition, TopicID: d.TopicID, Leader: cluster.NoBroker}
		u.Changes = append(u.Changes, &Change{Role: role, m: m, deletion: d})
	}
	for _, r := range take(&o.roles, maxBatch-len(u.Changes)) {
		if r.queued = false; m.deliverable(r) {
			r.untold = false
			u.Changes = append(u.Changes, &Change{Role: m.roleOf(r), m: m, replica: r, generation: r.generation})
		}
	}
	if !o.drained() {
		m.wake.handler.ring()
	}
	if len(u.Changes) == 0 && len(u.Settings) == 0 && u.InDoubt == o.toldDoubt {
		m.changed.broadcast()
		return u, false
	}
	o.toldDoubt, o.busySince = u.InDoubt, time.Now()
	return u, true
}

func (m *Member) handle(u Update) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			m.log.Error("the handler panicked; the changes of that call fail", "panic", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("the handler panicked: %v", cause)
		}
	}()
	m.cfg.Handler.Handle(m.ctx, u)
	return nil
}
