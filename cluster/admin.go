package cluster

import "time"

type admin struct{}

// Class returns [ClassAdmin].
func (admin) Class() Class { return ClassAdmin }

// UseDefault as a count in a [NewTopic] leaves the choice to the controller.
const UseDefault = -1

// NewTopic describes a topic to create: by counts, or by Assignment with both
// counts left at UseDefault.
type NewTopic struct {
	Name              string
	Partitions        int32
	ReplicationFactor int32
	// Assignment lists the replicas of partition 0, 1 and so on.
	Assignment [][]BrokerID
	Settings   Settings
	// SingleOwner makes it a topic of that kind. ReplicationFactor may then be left at zero.
	SingleOwner *SingleOwner
}

// CreateTopicsRequest creates topics, each whole or not at all. It is answered
// once their first leaders are stored.
type CreateTopicsRequest struct {
	answeredBy[*TopicsResponse]
	admin
	Topics       []NewTopic
	ValidateOnly bool
}

// Expansion adds partitions to a topic.
type Expansion struct {
	Name string
	// Partitions is the new total.
	Partitions int32
	// Assignment, if given, lists the replicas of each added partition.
	Assignment [][]BrokerID
}

// CreatePartitionsRequest expands topics.
type CreatePartitionsRequest struct {
	answeredBy[*TopicsResponse]
	admin
	Topics       []Expansion
	ValidateOnly bool
}

// TopicRef names a topic by one of its name and its id.
type TopicRef struct {
	Name string
	ID   TopicID
}

// DeleteTopicsRequest marks topics for deletion. It is answered once the marks
// are stored; the deletion may wait longer, for brokers and reassignments.
type DeleteTopicsRequest struct {
	answeredBy[*TopicsResponse]
	admin
	Topics []TopicRef
}

// TopicResult is the outcome for one topic. Err is nil on success.
type TopicResult struct {
	Name              string
	ID                TopicID
	Partitions        int32
	ReplicationFactor int32
	Err               error
}

// TopicsResponse has one result for each topic of the request, in order.
type TopicsResponse struct {
	isResponse
	Results []TopicResult
}

// Move asks for a partition to end up on Replicas. Nil cancels a running move.
type Move struct {
	TopicPartition
	Replicas []BrokerID `json:"replicas"`
}

// ReassignRequest starts, replaces or cancels moves. It is answered once they
// are stored, not once they have finished.
type ReassignRequest struct {
	answeredBy[*PartitionsResponse]
	admin
	Moves []Move
	// AllOrNothing starts no move if any is refused; the valid ones then get [ErrNotAttempted].
	AllOrNothing bool
}

// ElectionKind says which leader an [ElectLeadersRequest] wants.
type ElectionKind int8

// The elections that can be asked for.
const (
	// PreferredElection gives leadership to the preferred replica, if in sync.
	PreferredElection ElectionKind = iota
	// UncleanElection gives a leaderless partition to any live replica, and may
	// lose acknowledged data.
	UncleanElection
)

// ElectLeadersRequest runs elections.
type ElectLeadersRequest struct {
	answeredBy[*PartitionsResponse]
	admin
	Kind ElectionKind
	// Partitions is nil for all; the answer then omits those that needed none.
	Partitions []TopicPartition
}

// PartitionsResponse has one result for each partition of the request.
type PartitionsResponse struct {
	isResponse
	Results []PartitionResult
}

// ListReassignmentsRequest asks which partitions are moving.
type ListReassignmentsRequest struct {
	answeredBy[*ListReassignmentsResponse]
	// Partitions is nil for all.
	Partitions []TopicPartition
}

// Class returns [ClassControllerQuery].
func (*ListReassignmentsRequest) Class() Class { return ClassControllerQuery }

// Reassignment is a move that is running or queued.
type Reassignment struct {
	TopicPartition
	Assignment
}

// ListReassignmentsResponse lists moves by topic and partition.
type ListReassignmentsResponse struct {
	isResponse
	Moves []Reassignment
}

// MetadataRequest asks a node for its view of the cluster.
type MetadataRequest struct {
	answeredBy[*MetadataResponse]
	// Topics is nil for all, and empty for none.
	Topics []TopicRef
	// Await, if set, asks the node to hold its answer back until that change. A node or a
	// transport that does not know the field answers at once.
	Await *LeaderChange
}

// LeaderChange is what a [MetadataRequest] waits for: that a partition has a later leader
// epoch than After, or that its name has passed to another topic, or to none.
type LeaderChange struct {
	TopicPartition
	TopicID TopicID
	After   LeaderEpoch
	// Timeout ends the wait. A node waits for 30 s at most.
	Timeout time.Duration
}

// Class returns [ClassQuery].
func (*MetadataRequest) Class() Class { return ClassQuery }

// MetadataResponse holds the topics that were found, and an error for each
// that was not.
type MetadataResponse struct {
	isResponse
	Metadata
	// Listener names the endpoints that the asker can use.
	Listener string
	Missing  []TopicResult
}
