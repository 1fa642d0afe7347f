package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
)

// disk is what a broker keeps from one run to the next.
type disk struct {
	id        cluster.StorageID
	clusterID string
	replicas  map[cluster.TopicPartition]*replica
}

type replica struct {
	id    cluster.TopicID
	epoch cluster.LeaderEpoch // of its latest role
	data  writes
}

// Host is the rig's side of a process.
type Host interface {
	// Pass waits while the process is paused, and fails if it is dead.
	Pass(ctx context.Context) error
	Paused() bool
	Died() <-chan struct{}
}

// Process is one run of a node.
type Process struct {
	ledger *Ledger
	id     cluster.BrokerID
	host   Host
	// member returns nil until the node has started.
	member func() *broker.Member

	disk            *disk
	controllerEpoch cluster.ControllerEpoch // the highest that it has accepted
	roles           map[cluster.TopicPartition]*broker.Change
	settings        map[string]bool // the topics whose settings it has been given
	slowUntil       time.Time
	resetUntil      time.Time
}

// Launch records a new run of a node, on its last disk or on an empty one.
func (l *Ledger) Launch(id cluster.BrokerID, host Host, member func() *broker.Member, wipe bool) *Process {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := &Process{
		ledger: l, id: id, host: host, member: member,
		roles: map[cluster.TopicPartition]*broker.Change{}, settings: map[string]bool{},
	}
	if last := l.processes[id]; last != nil && !wipe {
		p.disk = last.disk
	} else {
		name := fmt.Sprintf("disk-%d-%d", id, time.Since(l.began))
		p.disk = &disk{id: cluster.StorageID(name), replicas: map[cluster.TopicPartition]*replica{}}
	}
	l.processes[id] = p
	return p
}

// Storage returns what a service finds on its disk when it starts.
func (p *Process) Storage() (id cluster.StorageID, clusterID string, held []broker.Replica) {
	p.ledger.mu.Lock()
	defer p.ledger.mu.Unlock()
	for _, tp := range slices.SortedFunc(maps.Keys(p.disk.replicas), cluster.TopicPartition.Compare) {
		held = append(held, broker.Replica{TopicPartition: tp, TopicID: p.disk.replicas[tp].id})
	}
	return p.disk.id, p.disk.clusterID, held
}

// SlowDown makes a node's handler late for a while, and its deletes slow or failing.
func (l *Ledger) SlowDown(id cluster.BrokerID, d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.processes[id]; p != nil {
		p.slowUntil = time.Now().Add(d)
	}
}

// delay returns how long a step of the handler takes.
func (p *Process) delay(step string) time.Duration {
	p.ledger.mu.Lock()
	defer p.ledger.mu.Unlock()
	if left := time.Until(p.slowUntil); left > 0 {
		return time.Duration(p.ledger.Draw(p.id, step)>>1) % left
	}
	return 0
}

func (p *Process) dead() bool {
	select {
	case <-p.host.Died():
		return true
	default:
		return false
	}
}

// Handler checks each role and passes it on to service. With none, the model of
// a replicated service takes it.
func (p *Process) Handler(service broker.Handler) broker.Handler {
	next := service
	if service == nil {
		next = broker.Dataless{Admit: p.admit}
	}
	return broker.HandlerFunc(func(ctx context.Context, u broker.Update) {
		if p.sleep(ctx, p.delay("handle")) != nil || !p.take(u, service == nil) {
			return
		}
		for _, c := range u.Changes {
			if c.Kind == broker.Delete {
				p.remove(c, service == nil)
			}
		}
		next.Handle(ctx, u)
	})
}

func (p *Process) sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return p.host.Pass(ctx)
}

// take reports false if the process has died, and so may not touch the disk.
func (p *Process) take(u broker.Update, modelled bool) bool {
	l := p.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.dead() {
		return false
	}
	p.disk.clusterID = u.Member.ClusterID()
	for _, s := range u.Settings {
		if s.Entity.Type == cluster.TopicEntity {
			p.settings[s.Entity.Name] = true
		}
	}
	for _, c := range u.Changes {
		l.Notef("role  of %d: %v %v, led by %d at %d/%d", p.id, c.Kind, c.TopicPartition, c.Leader, c.LeaderEpoch, c.PartitionEpoch)
		stored := l.find(c.TopicID, c.Partition)
		delete(p.roles, c.TopicPartition)
		switch {
		case stored == nil:
			l.failf("a role that the store never held: node %d was given %+v", p.id, c.Role)
		case c.Kind == broker.Delete:
			p.checkDelete(stored)
		case c.Kind != broker.Stop:
			p.takeRole(c, stored)
			if modelled && c.Kind == broker.Lead {
				p.checkData(c, stored)
			}
		}
	}
	return true
}

func (p *Process) takeRole(c *broker.Change, stored *partition) {
	l, r := p.ledger, p.disk.replicas[c.TopicPartition]
	if r == nil {
		r = &replica{id: c.TopicID}
		p.disk.replicas[c.TopicPartition] = r
	}
	state := cluster.PartitionState{Leader: c.Leader, LeaderEpoch: c.LeaderEpoch, PartitionEpoch: c.PartitionEpoch, ISR: c.ISR, Recovering: c.Recovering}
	switch {
	case !stored.held(state, c.Replicas) || !slices.Contains(c.Replicas, p.id) || (c.Kind == broker.Lead) != (c.Leader == p.id):
		l.failf("a role that the store never held: node %d was given %+v", p.id, c.Role)
	case r.id != c.TopicID:
		l.failf("two topics' data under one name: node %d holds %v of topic %v, and was given %+v", p.id, c.TopicPartition, r.id, c.Role)
	case c.LeaderEpoch < r.epoch:
		l.failf("a role went back: node %d had leader epoch %d, and was given %+v", p.id, r.epoch, c.Role)
	case !p.settings[c.Topic]:
		l.failf("a role came before its topic's settings: node %d was given %+v", p.id, c.Role)
	}
	if c.Kind == broker.Lead {
		if other := stored.ledBy[c.LeaderEpoch]; other != nil && other != p {
			l.failf("two processes led in one leader epoch: node %d was given %+v", p.id, c.Role)
		}
		stored.ledBy[c.LeaderEpoch] = p
	}
	r.epoch, p.roles[c.TopicPartition] = c.LeaderEpoch, c
}

// checkDelete allows a delete that a later move has overtaken, so long as it hits
// nothing that the broker was given since.
func (p *Process) checkDelete(stored *partition) {
	if p.ledger.byID[stored.name.TopicID].marked || !slices.Contains(stored.Replicas, p.id) {
		return
	}
	removedAt, removed := stored.removed[p.id]
	if r := p.disk.replicas[stored.name.TopicPartition]; !removed || r != nil && r.id == stored.name.TopicID && r.epoch > removedAt {
		p.ledger.failf("an assigned replica was deleted: %v on node %d", stored.name, p.id)
	}
}

// remove carries out a delete, at once unless it is the model's and slowed down.
func (p *Process) remove(c *broker.Change, modelled bool) {
	erase := func() {
		p.ledger.mu.Lock()
		defer p.ledger.mu.Unlock()
		if r := p.disk.replicas[c.TopicPartition]; r != nil && r.id == c.TopicID && !p.dead() {
			delete(p.disk.replicas, c.TopicPartition)
		}
	}
	switch delay := p.delay(c.String()); {
	case delay == 0 || !modelled:
		erase()
	case delay%3 == 0:
		c.Fail(errors.New("the disk is busy"))
	default:
		finish := c.Later()
		go func() {
			if p.sleep(c.Context(), delay) == nil {
				erase()
				finish(nil)
			}
		}()
	}
}

// Strays returns an error if any disk holds a replica that the store does not
// assign to it.
func (l *Ledger) Strays() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, p := range l.processes {
		for tp, r := range p.disk.replicas {
			if t := l.topics[tp.Topic]; t == nil || t.id != r.id || !slices.Contains(t.partitions[tp.Partition].Replicas, id) {
				return fmt.Errorf("node %d still holds %v of topic %v", id, tp, r.id)
			}
		}
	}
	return nil
}
