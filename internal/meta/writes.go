package meta

import (
	"errors"

	"github.com/regent/regent/cluster"
)

// Why a write was not made.
var (
	// ErrConflict means that the store did not hold what this write, or another in
	// its transaction, was decided from. Read again, and decide again.
	ErrConflict = errors.New("the store has changed")
	// ErrTooLarge means that the value does not fit, so trying again is no use.
	ErrTooLarge = errors.New("it is too large to be written")
)

// Written is the outcome of writing one state.
type Written struct {
	// PartitionEpoch is that of the new state.
	PartitionEpoch cluster.PartitionEpoch
	Err            error
}

// WriteStates stores states, each whole or not at all.
type WriteStates struct {
	call
	States []StateWrite
	Result []Written
}

// StateWrite is a state to store. It carries the partition epoch that it was
// decided from.
type StateWrite struct {
	Topic     *TopicRef
	Partition cluster.PartitionID
	Over      Presence
	State     cluster.PartitionState
	Extra     Extra
}

// WriteTopics stores topics' assignments, each whole or not at all.
type WriteTopics struct {
	call
	Topics []TopicWrite
	Result []TopicWritten
}

// TopicWrite replaces the revision of a topic that was read. Without a revision it
// creates the topic, together with its settings.
type TopicWrite struct {
	TopicRef
	Assignments []cluster.Assignment
	SingleOwner *cluster.SingleOwner
	Extra       Extra
	Settings    cluster.Settings
}

// TopicWritten is the outcome of writing one topic. A created topic gets its
// revision only by being read.
type TopicWritten struct {
	Revision Revision
	Err      error
}

// KeepIDs gives each topic the [StoredTopic.KeptID] that it lacks.
type KeepIDs struct {
	call
	Topics []TopicRef
}

// WriteMarkers stores or removes requests to delete topics.
type WriteMarkers struct {
	call
	Markers []MarkerWrite
	Result  []error
}

// MarkerWrite replaces the marker that was read, if any.
type MarkerWrite struct {
	Topic string
	Over  Revision
	// ID is the topic to delete. Zero removes the marker.
	ID cluster.TopicID
	// Orphaned says that the topic does not exist, so that any settings left of it
	// go with the marker.
	Orphaned bool
}

// Erase removes what is stored of topics that are being deleted. It leaves alone
// a topic that has taken the place of the one named.
type Erase struct {
	call
	Parts []Erasure
}

// Erasure removes the states of partitions From up to, but not including, To. If
// From is 0, the topic then goes too, with its settings and marker in one
// transaction, so that the next controller finds all of those or none.
type Erasure struct {
	Topic    TopicRef
	From, To cluster.PartitionID
}

// WriteBrokers changes what the store remembers of brokers.
type WriteBrokers struct {
	call
	Records map[cluster.BrokerID]BrokerRecord
	// Returned brokers lose their mark as retired, and Forgotten ones their record too.
	Returned, Forgotten []cluster.BrokerID
}

// WriteFailures stores failures, and removes those of the Lifted nodes.
type WriteFailures struct {
	call
	Failures map[cluster.BrokerID]cluster.Failure
	Lifted   []cluster.BrokerID
}

// WriteRequest leaves only the given entries in the [Plan] that was read. Without
// any, it removes the plan or the [Election].
type WriteRequest struct {
	call
	Kind    Kind
	Over    Revision
	Entries []cluster.Move
	Result  error
}

// RemoveNotices removes notices of one kind, oldest first.
type RemoveNotices struct {
	call
	Kind  Kind
	Names []string
	// Early says that a node may not have read them yet, and must be able to tell.
	Early bool
}

// AnnounceSettings tells every node to read again the settings that
// [ReadSettings] would.
type AnnounceSettings struct {
	call
	Topics []string
}

// WriteReport stores the controller's report.
type WriteReport struct {
	call
	Report cluster.Report
}

// RaiseEpoch moves the controller epoch above the given one.
type RaiseEpoch struct {
	call
	Above  cluster.ControllerEpoch
	Result cluster.ControllerEpoch
}

// ReserveProducerIDs takes the next Count producer ids for a broker.
type ReserveProducerIDs struct {
	call
	Broker cluster.BrokerID
	Count  int32
	Result struct {
		First int64
		// Damage says why the last block cannot be read or followed.
		Damage error
	}
}
