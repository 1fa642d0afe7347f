package broker

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/regent/regent/cluster"
)

// replicaSet holds the broker's replicas, their roles, and the work that waits on
// their behalf. One lock guards it all, because a role, its deletion and its ISR
// change must move together. No [Tracker] and no reader of metadata takes that lock,
// and long jobs hold it in short steps.
//
// Its methods need the lock held, except those whose comment says that they take it.
type replicaSet struct {
	*process
	epochs   *epochGuard
	metadata *metadataCache
	settings *settingsCache
	// loadReported is when the service last reported any. The lock guards it.
	loadReported time.Time
	// healthChanged is sent when a replica has failed or recovered.
	healthChanged signal
	// rounds is the latest round that any tracker has begun. It starts from the clock,
	// so that an echo meant for an earlier process cannot pass for a recent one.
	rounds atomic.Uint64

	mu sync.Mutex
	// changed is broadcast after a control request, a call of the handler and a deletion.
	changed condition
	held    map[string]*heldTopic
	// recent is the held topic that was last looked up, or nil.
	recent    *heldTopic
	deletions deletionTable
	outbox    outbox
	proposals proposalQueue
	reviews   reviewQueue
	shards    shardTable
}

func newReplicaSet(p *process, epochs *epochGuard, metadata *metadataCache, settings *settingsCache, declared []Replica) *replicaSet {
	s := &replicaSet{
		process: p, epochs: epochs, metadata: metadata, settings: settings, healthChanged: newSignal(),
		held:      map[string]*heldTopic{},
		outbox:    outbox{wake: newSignal()},
		proposals: proposalQueue{log: p.log, wake: newSignal()},
		reviews:   reviewQueue{wake: newSignal()},
		shards:    newShardTable(),
	}
	s.rounds.Store(uint64(time.Now().UnixMicro()))
	s.deletions = newDeletionTable(&s.outbox)
	for _, name := range declared {
		s.hold(name)
	}
	return s
}

func (s *replicaSet) stepper() stepper { return stepper{mu: &s.mu} }

// topic returns nil if the broker holds none of it. Requests list a topic's partitions together,
// so most lookups need no map.
func (s *replicaSet) topic(name string) *heldTopic {
	if s.recent == nil || s.recent.name != name {
		s.recent = s.held[name]
	}
	return s.recent
}

// replica returns nil if the broker does not hold the partition.
func (s *replicaSet) replica(tp cluster.TopicPartition) *replica {
	return s.topic(tp.Topic).replica(tp.Partition)
}

// all yields every replica, in steps. One that is added meanwhile may be left out.
func (s *replicaSet) all() iter.Seq[*replica] {
	return func(yield func(*replica) bool) {
		step := s.stepper()
		step.next()
		for _, t := range s.held {
			for r := range t.replicas.all() {
				if !yield(r) {
					return
				}
				step.next()
			}
		}
	}
}

// await waits, for at most limit, until holds is true, and reports whether it is.
// It releases the lock while it waits, and holds may do so too.
func (s *replicaSet) await(ctx context.Context, limit time.Duration, holds func() bool) bool {
	if holds() {
		return true
	}
	ctx, release := bound(ctx, s.ctx, limit)
	defer release()
	for {
		changed, ended := s.changed.changed(), ctx.Err() != nil
		if held := holds(); held || ended {
			return held
		}
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
}

// hold adds a replica without a role.
func (s *replicaSet) hold(name Replica) *replica {
	t := s.topic(name.Topic)
	if t == nil {
		t = &heldTopic{name: name.Topic}
		s.held[t.name] = t
	}
	r := &replica{topic: t, id: name.TopicID, state: packed{shape: noShape, id: name.Partition}}
	t.replicas.put(r)
	return r
}

// release forgets a replica.
func (s *replicaSet) release(r *replica) {
	s.proposals.resolve(r, ErrReplaced)
	r.retire(ErrReplaced)
	r.kind = 0
	s.shards.forget(r)
	delete(s.deletions.strays, r)
	r.topic.replicas.remove(r.state.id)
	if len(r.topic.replicas) == 0 {
		delete(s.held, r.topic.name)
		s.recent = nil
		s.forgetSettings(r.topic.name)
	}
}

// forgetSettings drops the settings of a topic, if it is neither held nor in the metadata.
func (s *replicaSet) forgetSettings(topic string) {
	if s.held[topic] == nil && s.metadata.load().topic(topic) == nil {
		s.settings.set(topicEntity(topic), nil)
	}
}

// supersede starts a new generation of the replica, for the handler to be told of.
func (s *replicaSet) supersede(r *replica) {
	r.retire(ErrReplaced)
	r.pending = true
	s.offer(r)
}

// deliverable reports whether the handler is to be given the replica's role now.
// Whatever ends one of these waits calls offer.
func (s *replicaSet) deliverable(r *replica) bool {
	d := s.deletions.of(r.name())
	return r.pending && r.topic.hasSettings && (d == nil || d.done) && (r.failure == nil || r.kind == Stop)
}

func (s *replicaSet) offer(r *replica) {
	if !r.queued && s.deliverable(r) {
		s.outbox.addRole(r)
	}
}

func (s *replicaSet) roleOf(r *replica) (role Role) {
	r.describe(&role, s.failure(r), make([]cluster.BrokerID, r.roleIDs()))
	return role
}
