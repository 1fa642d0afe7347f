package broker

import (
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/regent/regent/cluster"
)

// dispatcher owns the one goroutine that calls the handler, and the work that the
// handler starts with [Change.Go].
type dispatcher struct {
	member   *Member
	replicas *replicaSet
	handler  Handler
	// done is closed once the handler's last call and all its work have returned.
	done chan struct{}
	// inDoubt is what the handler was last told.
	inDoubt bool

	work sync.WaitGroup
	mu   sync.Mutex
	// working holds, for each partition, a channel that is closed when its latest work returns.
	working map[cluster.TopicPartition]chan struct{}
}

func newDispatcher(m *Member, handler Handler) *dispatcher {
	return &dispatcher{member: m, replicas: m.replicas, handler: handler, done: make(chan struct{}), working: map[cluster.TopicPartition]chan struct{}{}}
}

func (d *dispatcher) run() {
	s := d.replicas
	defer close(d.done)
	defer d.work.Wait()
	// Unless the broker has stopped, only runtime.Goexit gets here, as in t.FailNow.
	defer s.fail(errGoexit)
	for s.outbox.wake.wait(s.ctx) {
		if u, ok := d.nextUpdate(); ok {
			changes := slices.Clone(u.Changes) // the handler may reorder or filter its own
			d.finish(changes, d.handle(u))
		}
	}
}

// nextUpdate reports false if there is nothing to tell.
func (d *dispatcher) nextUpdate() (Update, bool) {
	s := d.replicas
	s.mu.Lock()
	u := Update{Member: d.member, InDoubt: d.member.registrar.current.load().inDoubt(), Changes: d.takeChanges()}
	settings := s.outbox.settings
	s.outbox.settings = nil
	ok := len(u.Changes) > 0 || len(settings) > 0 || u.InDoubt != d.inDoubt
	if ok {
		d.inDoubt, s.outbox.busySince = u.InDoubt, time.Now()
	} else {
		s.changed.broadcast()
	}
	if s.outbox.waiting() > 0 {
		s.outbox.wake.send()
	}
	s.mu.Unlock()

	u.Settings = slices.SortedFunc(maps.Values(settings), func(a, b EntitySettings) int { return compareEntities(a.Entity, b.Entity) })
	return u, ok
}

// takeChanges needs the replica set's lock held.
func (d *dispatcher) takeChanges() (changes []*Change) {
	s := d.replicas
	deletes, roles := s.outbox.takeBatch()
	changes = slices.Grow(changes, len(deletes)+len(roles))
	for _, del := range deletes {
		role := Role{Kind: Delete, TopicPartition: del.TopicPartition, TopicID: del.TopicID, Leader: cluster.NoBroker}
		changes = append(changes, &Change{Role: role, dispatcher: d, deletion: del})
	}
	// A few changes share their allocations. With more, one that the service keeps would hold much memory.
	const together = 10
	for some := range slices.Chunk(roles, together) {
		size := 0
		for _, r := range some {
			size += r.roleIDs()
		}
		made, ids := make([]Change, len(some)), make([]cluster.BrokerID, size)
		for i, r := range some {
			if r.queued = false; s.deliverable(r) {
				c := &made[i]
				r.pending, r.delivered = false, true
				c.dispatcher, c.replica, c.tenure, c.generation = d, r, r.tenure, r.generation
				r.describe(&c.Role, s.failure(r), ids[:r.roleIDs()])
				changes, ids = append(changes, c), ids[r.roleIDs():]
			}
		}
	}
	return changes
}

// isWorking reports whether some work that was started for the partition has yet to return.
func (d *dispatcher) isWorking(tp cluster.TopicPartition) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.working[tp] != nil
}

// handle turns a panic of the handler into an error.
func (d *dispatcher) handle(u Update) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			d.replicas.log.Error("the handler panicked; the changes of that call fail", "panic", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("the handler panicked: %v", cause)
		}
	}()
	d.handler.Handle(d.replicas.ctx, u)
	return nil
}

// finish ends the changes of a call, except those that a handler which returned has left open.
func (d *dispatcher) finish(changes []*Change, err error) {
	s := d.replicas
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range changes {
		if err != nil || !c.later {
			c.finish(err)
		}
	}
	s.outbox.busySince = time.Time{}
	s.changed.broadcast()
}
