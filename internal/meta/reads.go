package meta

import (
	"time"

	"github.com/regent/regent/cluster"
)

// Call is one read or write that the controller's core asks for, as a pointer to
// one of this package's call types. Whoever carries it out fills in its Result.
// Every write is fenced by the controller epoch, and its outcome is always known.
type Call interface{ isCall() }

type call struct{}

func (call) isCall() {}

// List reads the names in a list, in order.
type List struct {
	call
	Kind   Kind
	Result []string
}

// ReadMembers reads who is in the cluster.
type ReadMembers struct {
	call
	// Doubted are brokers whose registration must be read even if no change of it
	// has been noticed.
	Doubted []cluster.BrokerID
	// Records asks for the brokers' records, the stored failures and the balancer's moves too.
	Records bool
	Result  Membership
}

// Membership is who is in the cluster. Its lists are sorted by id.
type Membership struct {
	// Brokers and Candidates are the registered nodes that do and do not hold replicas.
	Brokers, Candidates []cluster.Broker
	Retired             []cluster.BrokerID
	// Damaged lists the registrations that cannot be read.
	Damaged []Damage
	// Records has an empty record for one that cannot be read. That matches no
	// process, so the broker counts as restarted.
	Records map[cluster.BrokerID]BrokerRecord
	// Restarting lists those that have just vanished from Brokers, and are about to be back.
	Restarting []cluster.BrokerID
	// Failures is nil unless it was asked for. Objectors say that they reach nodes
	// which the controller cannot.
	Failures  map[cluster.BrokerID]cluster.Failure
	Objectors []cluster.BrokerID
	// Balancer is read with the members, since it says which of them may be given replicas.
	Balancer Balancer
	OwnMoves []cluster.BalancerMove
	// FirstGenerated and LastGenerated bound the ids that the store has handed out.
	FirstGenerated, LastGenerated cluster.BrokerID
	// LastGap is when this node's latest gap in contact with the store ended.
	LastGap time.Time
}

// TopicRef names a topic as it was read.
type TopicRef struct {
	Name     string
	ID       cluster.TopicID
	Revision Revision
}

// ReadTopics reads topics, and from then on reports their changes.
type ReadTopics struct {
	call
	// Topics may give a revision that the caller has already.
	Topics []TopicRef
	Result []StoredTopic
}

// StoredTopic is all that the store holds about a topic, apart from its states.
type StoredTopic struct {
	// TopicRef has the id that the assignment carries, which may be none.
	TopicRef
	// Assignments is nil if the topic is at the revision that the caller has, or if
	// Damage says why it cannot be read.
	Assignments []cluster.Assignment
	SingleOwner *cluster.SingleOwner
	Extra       Extra
	Damage      error
	// MayHaveStates is false if no partition has ever been given a state.
	MayHaveStates bool
	// KeptID is the copy of the id that is kept with the states. It outlives a
	// rewrite of the assignment, and is zero in a topic that only Kafka has handled.
	KeptID   cluster.TopicID
	Marker   StoredMarker
	Settings StoredSettings
}

// StoredMarker is a request to delete a topic. ID is zero until a controller has
// written into it which topic of that name is meant.
type StoredMarker struct {
	Revision Revision
	ID       cluster.TopicID
}

// ReadSettings reads the settings of topics. The name "" stands for the defaults.
type ReadSettings struct {
	call
	Topics []string
	Result []StoredSettings
}

// StoredSettings is one entity's settings, or why they cannot be read.
type StoredSettings struct {
	Values cluster.Settings
	Damage error
}

// ReadStates reads partitions' states.
type ReadStates struct {
	call
	Partitions []StateRead
	Result     []StoredState
}

// StateRead names a state to read.
type StateRead struct {
	cluster.TopicPartition
	// Cached, if set, is the result provided that its partition epoch is the stored
	// one. A store checks that much faster than it reads.
	Cached *cluster.PartitionState
}

// Presence says what the store holds in the place of a state.
type Presence uint8

// What can be in the place of a state.
const (
	// Absent is the normal condition of a partition that has had no leader.
	Absent Presence = iota
	// Emptied means that the place for the state was made, but holds none. Regent
	// makes both together, but Kafka does not.
	Emptied
	// Present means that something is stored there, whether or not it can be read.
	Present
)

// Hidden is the [StoredState.Damage] of a partition whose assignment is lost too. Unlike other
// damage, it does not show that the partition has had a state.
type Hidden struct{ Cause error }

func (h Hidden) Error() string { return h.Cause.Error() }

// StoredState is a state as it was read.
type StoredState struct {
	Presence Presence
	State    cluster.PartitionState
	Extra    Extra
	Damage   error
}

// ReadNotices reads notices of one kind, by the names that [List] gave.
type ReadNotices struct {
	call
	Kind   Kind
	Names  []string
	Result Notices
}

// Notices is all that some notices point to. Only the list of their kind is set.
type Notices struct {
	Partitions []cluster.TopicPartition
	Brokers    []cluster.BrokerID
	Entities   []cluster.Entity
	Damaged    []Damage
}

// ReadRequest reads the stored [Plan] or [Election].
type ReadRequest struct {
	call
	Kind   Kind
	Result StoredRequest
}

// StoredRequest is a plan or an election that an operator has stored.
type StoredRequest struct {
	Revision Revision
	// Entries have no replicas in an election.
	Entries []cluster.Move
	// Bad has the entries that cannot be read, and Damage is set if the whole cannot.
	Bad    []error
	Damage error
}

// ReadReport reads the last controller's report. One that is unreadable is empty.
type ReadReport struct {
	call
	Result cluster.Report
}
