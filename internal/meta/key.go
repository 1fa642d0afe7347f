package meta

import "github.com/regent/regent/cluster"

// Kind is a kind of thing that the store holds.
type Kind uint8

// The kinds. Those marked as lists can be read with [List].
const (
	// Members is the registrations, the marks of retired brokers, objections, and [Balancer].
	Members Kind = iota + 1
	// TopicList lists the topics.
	TopicList
	// TopicDoc is one topic's id and assignment.
	TopicDoc
	// State is one partition's leader and ISR.
	State
	// Markers lists the topics that are marked for deletion.
	Markers
	// Marker is the mark of one topic.
	Marker
	// Plan is the reassignment plan that an operator has stored.
	Plan
	// Election is the preferred election that an operator has stored.
	Election
	// ISRNotices lists the notices of leaders that store their ISR themselves.
	ISRNotices
	// FailureNotices lists the notices of brokers whose replicas have failed or recovered.
	FailureNotices
	// SettingsNotices lists the notices of changed settings.
	SettingsNotices
	// Settings is one topic's settings, or without a topic the brokers' defaults.
	Settings
	// ProducerIDs is the last block of producer ids that was given out.
	ProducerIDs
)

// Key names one thing in the store, whatever the layout. Topic and Partition are
// set only where the kind needs them.
type Key struct {
	Kind      Kind
	Topic     string
	Partition cluster.PartitionID
}

// Damage says why something in the store cannot be used.
type Damage struct {
	// Location is where an operator finds it.
	Location string
	Cause    error
}

// Revision tells what was read from whatever is stored in its place later. The
// zero Revision stands for something that does not exist.
type Revision struct {
	// Origin differs for a thing that was removed and made again, and Edits for one
	// that was changed. Only their equality means anything.
	Origin int64
	Edits  int32
}

// Exists reports whether the thing was there when it was read.
func (r Revision) Exists() bool { return r.Origin != 0 }

// Layout is what the controller must know of how the store is laid out.
type Layout interface {
	// Batch is how many partitions' states one transaction takes.
	Batch() int
	// LoadBatch is how many topics to read at a time during a takeover.
	LoadBatch() int
	// MaxTopicSize bounds the stored size of a topic's assignment.
	MaxTopicSize() int
	// TopicSize is the most that a topic takes, apart from its partitions.
	TopicSize(Extra) int
	// AssignmentSize is what one partition adds to that.
	AssignmentSize(cluster.PartitionID, cluster.Assignment) int
	// Locate tells an operator where to find something.
	Locate(Key) string
}
