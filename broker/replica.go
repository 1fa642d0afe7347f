package broker

import (
	"context"
	"time"

	"github.com/regent/regent/cluster"
)

// heldTopic is the replicas that the broker holds under one topic name. The
// replica set's lock guards it.
type heldTopic struct {
	name     string
	replicas replicaTable
	// The handler is given no role until the settings of the topic with this id have
	// been read, by the read with the number settingsRead or by a later one.
	id           cluster.TopicID
	settingsRead readNumber
	hasSettings  bool
}

// replica returns nil if there is none. t may be nil.
func (t *heldTopic) replica(id cluster.PartitionID) *replica {
	if t == nil {
		return nil
	}
	return t.replicas.get(id)
}

// replica is one partition that the service holds, or is about to. The replica
// set's lock guards it.
type replica struct {
	topic *heldTopic
	id    cluster.TopicID
	state packed
	// generation counts the replica's roles, and so tells the newest Change from earlier ones.
	generation uint32
	kind       Kind // zero while the service has only declared the replica
	pending    bool // the handler has yet to be given this generation
	queued     bool // it is in the outbox
	delivered  bool // the handler has been given some generation
	ready      bool // the service has finished the Change of this generation
	listed     bool // by the complete state that is being applied
	// unmanaged says that the controller has omitted or quarantined the replica, and
	// so will not move its leadership.
	unmanaged bool
	failure   *replicaFailure
	load      *reportedLoad
	role      *roleContext // made when the service first asks for it
	proposal  *proposal
	tenure    *tenure      // set if it is a shard
	policy    isrPolicy    // set while the replica leads, if the service has chosen one
	review    *reviewTimes // made when a review is first scheduled
}

// replicaFailure and reviewTimes are apart, because few replicas have them. A replica then takes
// two of the processor's cache lines, which is most of what a new role costs.
type replicaFailure struct{ cause error }

type reviewTimes struct {
	next      time.Time // of the policy's next review
	restUntil time.Time // no ISR change is proposed before this, after a refusal
}

func (r *replica) times() *reviewTimes {
	if r.review == nil {
		r.review = &reviewTimes{}
	}
	return r.review
}

// roleContext is the context of one generation.
type roleContext struct {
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

// notify tells the ISR policy, if there is one, that what it decides from has changed.
func (r *replica) notify() {
	if r.policy != nil {
		r.policy.changed(r)
	}
}

// retire ends all that belongs to the present generation.
func (r *replica) retire(cause error) {
	if r.role != nil {
		r.role.end(cause)
	}
	r.generation++
	r.role, r.policy, r.pending, r.ready = nil, nil, false, false
	if r.review != nil {
		r.review.restUntil = time.Time{}
	}
}

// roleIDs is the length of the replicas and the ISR together.
func (r *replica) roleIDs() int { return int(r.state.starts[isrList]) }

// describe fills in an empty role, which then shares nothing. ids is the memory for its lists.
func (r *replica) describe(role *Role, failure error, ids []cluster.BrokerID) {
	s := &r.state
	copy(ids, s.ids)
	role.Kind, role.Topic, role.Partition, role.TopicID = r.kind, r.topic.name, s.id, r.id
	role.Leader, role.LeaderEpoch, role.PartitionEpoch = s.leader, s.leaderEpoch, s.partitionEpoch
	role.Replicas, role.ISR, role.Recovering, role.Failure = s.listIn(ids, replicaList), s.listIn(ids, isrList), s.recovering, failure
	if r.tenure != nil && r.kind == Stop {
		role.Leader = cluster.NoBroker
	}
	if r.proposal != nil {
		role.Proposed = r.proposal.ids()
	}
}
