package core

import (
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/verdict"
)

// Event is something that has happened outside the core.
type Event interface{ isEvent() }

// Changed says that something in the store may have changed.
type Changed meta.Key

// RequestID ties a [Reply] to its [Request].
type RequestID uint64

// Request is a request from a broker or a client.
type Request struct {
	ID   RequestID
	Body cluster.Request
}

// Abandoned says that nobody waits for a reply any more. The request is dropped
// unless it has begun.
type Abandoned struct{ ID RequestID }

// ReplicaReport is what a broker has answered about its replicas.
type ReplicaReport struct {
	Channel  Channel
	Replicas []ReplicaStatus
}

// ReplicaStatus is a change in the condition of one replica.
type ReplicaStatus struct {
	Topic     cluster.TopicID
	Partition cluster.PartitionID
	Condition Condition
}

// Condition is what a broker says of a replica.
type Condition uint8

// The conditions of a replica.
const (
	Failed Condition = iota + 1
	Recovered
	Deleted
	// NotDeleted means that the deletion has failed or is still under way.
	NotDeleted
)

// ChannelHealth says that updates no longer reach a node, or do again.
type ChannelHealth struct {
	Channel Channel
	// Trouble is nil once they do.
	Trouble error
	// Overflowed asks for the complete state, to replace a backlog that has grown too long.
	Overflowed bool
}

// Observed is what the failure detector has found out about a node.
type Observed verdict.Observation

func (Observed) isEvent()      {}
func (PlanMade) isEvent()      {}
func (Changed) isEvent()       {}
func (Request) isEvent()       {}
func (Abandoned) isEvent()     {}
func (ReplicaReport) isEvent() {}
func (ChannelHealth) isEvent() {}

// Output is what the core wants done.
type Output struct {
	// Call is the next call of a step that has not ended. Carry it out, and then call
	// [Controller.Resume].
	Call meta.Call
	// Update is for the nodes, and is to be handed on before Replies are.
	Update  *Update
	Replies []Reply
	// Survey is for the planner.
	Survey *Survey
	Log    []LogLine

	// The rest is set when a step has ended.

	// Duty names the work of the step, for metrics. Continued says that an earlier
	// step began that work.
	Duty      string
	Continued bool
	// Idle says that there is nothing to do until an event comes, or until Wake if
	// that is not zero.
	Idle bool
	Wake time.Time
	// Err ends the term. Unless it is [ErrCutOff], the core has found a bug in itself.
	Err error
}

// Reply answers a [Request].
type Reply struct {
	ID       RequestID
	Response cluster.Response
	Err      error
}

// LogLine is a fixed message, with keys and values in turn.
type LogLine struct {
	Level   Level
	Message string
	Args    []any
}

// Level is how much a [LogLine] matters.
type Level uint8

// The levels.
const (
	Info Level = iota
	Warn
	Error
)

// Channel names the way to one registration of one node. No two have the same Serial.
type Channel struct {
	Node   cluster.BrokerID
	Serial int
}

// Recipient is a node that is sent updates.
type Recipient struct {
	Channel Channel
	cluster.Broker
}

// Update is what one step has changed. The store holds all of it.
type Update struct {
	ControllerEpoch cluster.ControllerEpoch
	// Recipients and Brokers replace the last lists, unless they are nil. Unreachable
	// comes with Brokers. A replica is offline if its broker is in that, or not in Brokers.
	Recipients  []Recipient
	Brokers     []cluster.Broker
	Unreachable []cluster.BrokerID
	// Topics is for every recipient that has had a complete state, and is in the
	// order in which the changes were made.
	Topics []TopicUpdate
	// Urgent says that Topics should overtake what is waiting about other topics.
	Urgent bool
	// Complete is every topic, for the nodes in CompleteFor. It comes after Topics.
	Complete    []TopicUpdate
	CompleteFor []cluster.BrokerID
}

// TopicUpdate is what nodes must hear of one topic. Its lists are in the order of
// the partitions.
type TopicUpdate struct {
	Name string
	ID   cluster.TopicID
	// Partitions is the metadata. In a complete state, a quarantined partition of
	// which nothing is known has no state, and such a topic has no partitions.
	Partitions []*meta.Partition
	// Removed makes it a tombstone: the topic leaves the metadata.
	Removed bool
	Roles   []Role
	Stops   []Stop
}

// Role tells a broker to lead or follow a partition.
type Role struct {
	Broker    cluster.BrokerID
	Partition *meta.Partition
}

// Stop tells a broker to stop or delete a replica.
type Stop struct {
	Broker cluster.BrokerID
	cluster.ReplicaStop
}
