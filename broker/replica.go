package broker

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
)

// All in this file needs Member.mu held.

// heldTopic is the replicas that the broker holds under one topic name.
type heldTopic struct {
	name     string
	replicas map[cluster.PartitionID]*replica
	// Roles wait until settings says that those of the topic id have been read.
	id       cluster.TopicID
	settings settingsStage
}

// replica is one partition that the service holds, or is about to.
type replica struct {
	topic *heldTopic
	id    cluster.TopicID
	state packed
	// generation tells the newest Change from earlier ones.
	generation  uint32
	kind        Kind // zero while the service has only declared it
	untold      bool // the handler has yet to be given this generation
	queued      bool
	ready       bool
	omitted     bool // by the latest complete state
	quarantined bool
	failure     error
	tenure      *tenure // made when the service first asks for it
	proposal    *proposal
	keeper      keeper
	due         time.Time // of the keeper's next review
	restUntil   time.Time // after a refusal
}

// tenure is the context of one generation.
type tenure struct {
	ctx context.Context
	end context.CancelCauseFunc
}

func (r *replica) name() cluster.TopicPartition {
	return cluster.TopicPartition{Topic: r.topic.name, Partition: r.state.id}
}

func (r *replica) active() bool { return r.kind == Lead || r.kind == Follow }

func (r *replica) fenced(epoch cluster.LeaderEpoch) error {
	return cluster.ErrFencedLeaderEpoch.Errorf("leader epoch %d of %v is below %d", epoch, r.name(), r.state.leaderEpoch)
}

// notify tells the keeper, if any, that what it decides from has changed.
func (r *replica) notify() {
	if r.keeper != nil {
		r.keeper.changed(r)
	}
}

// retire ends all that belongs to the present generation.
func (r *replica) retire(cause error) {
	if r.tenure != nil {
		r.tenure.end(cause)
	}
	r.generation++
	r.tenure, r.keeper, r.untold, r.ready, r.restUntil = nil, nil, false, false, time.Time{}
}

func (t *heldTopic) replica(id cluster.PartitionID) *replica {
	if t == nil {
		return nil
	}
	return t.replicas[id]
}

func (m *Member) replica(tp cluster.TopicPartition) *replica {
	return m.held[tp.Topic].replica(tp.Partition)
}

func (m *Member) replicas() iter.Seq[*replica] {
	return func(yield func(*replica) bool) {
		for _, t := range m.held {
			for _, r := range t.replicas {
				if !yield(r) {
					return
				}
			}
		}
	}
}

// hold adds a replica without a role.
func (m *Member) hold(name Replica) *replica {
	t := m.held[name.Topic]
	if t == nil {
		t = &heldTopic{name: name.Topic, replicas: map[cluster.PartitionID]*replica{}}
		m.held[t.name] = t
	}
	r := &replica{topic: t, id: name.TopicID, state: packed{id: name.Partition}}
	t.replicas[name.Partition] = r
	return r
}

// release forgets a replica.
func (m *Member) release(r *replica) {
	m.resolve(r, ErrReplaced)
	r.retire(ErrReplaced)
	r.kind = 0
	delete(m.strays, r)
	delete(r.topic.replicas, r.state.id)
	if len(r.topic.replicas) == 0 {
		delete(m.held, r.topic.name)
		m.forgetSettings(r.topic.name)
	}
}

// claimReplica returns the replica that a role is for. One of another topic
// under the same name makes way for it.
func (m *Member) claimReplica(name Replica) *replica {
	r, d := m.replica(name.TopicPartition), m.deletions[name.TopicPartition]
	if d != nil && (d.done || d.suspicion != nil && d.TopicID == name.TopicID) {
		m.forgetDeletion(d)
	}
	if r != nil && !sameTopic(r.id, name.TopicID) {
		if d == nil { // else r was held back, and the service has nothing of it
			m.suspectReplaced(r)
		}
		m.release(r)
		r = nil
	}
	if r == nil {
		r = m.hold(name)
	}
	if r.id.IsZero() {
		r.id = name.TopicID
	}
	if t := r.topic; t.settings == settingsUnwanted || t.id != r.id {
		t.id, t.settings = r.id, settingsWanted
		m.wantSettings(topicEntity(t.name))
	}
	return r
}

// supersede starts a new generation, for the handler to be told of.
func (m *Member) supersede(r *replica) {
	r.retire(ErrReplaced)
	r.untold = true
	m.offer(r)
}

// adopt takes a newer state of the same leadership, from any source, and reports
// whether it was one.
func (m *Member) adopt(r *replica, s *cluster.PartitionState) bool {
	now := &r.state
	if !r.active() || len(s.ISR) == 0 && s.Leader != cluster.NoBroker || s.Leader != now.leader || s.LeaderEpoch != now.leaderEpoch || s.PartitionEpoch <= now.partitionEpoch {
		return false
	}
	now.setLists([lists][]cluster.BrokerID{now.list(replicaList), s.ISR})
	now.partitionEpoch, now.recovering = s.PartitionEpoch, s.Recovering
	if p := r.proposal; p != nil {
		// No attempt at the old partition epoch can land any more.
		m.resolve(r, p.outcome(now))
	} else {
		r.notify()
	}
	return true
}

func (m *Member) roleOf(r *replica) Role {
	s := r.state
	s.ids = slices.Clone(s.ids)
	role := Role{
		Kind: r.kind, TopicPartition: r.name(), TopicID: r.id,
		Leader: s.leader, LeaderEpoch: s.leaderEpoch, PartitionEpoch: s.partitionEpoch,
		Replicas: s.list(replicaList), ISR: s.list(isrList), Recovering: s.recovering,
		Failure: m.failure(r),
	}
	if r.proposal != nil {
		role.Proposed = r.proposal.ids()
	}
	return role
}
