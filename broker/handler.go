package broker

import (
	"context"

	"github.com/regent/regent/cluster"
)

// Handler is the service's side of a broker.
//
// Handle is called from one goroutine, in order, and perhaps before the node's
// start has returned. Its context ends when the node stops. Work that takes
// long belongs on another goroutine; see [Change.Go].
//
// While Handle blocks, the broker still answers the controller and serves
// metadata. What waits is merged, so the next call has only the newest role of
// each partition, and every delete. If Handle panics, the panic is logged, every
// change of that call fails, and the calls go on.
type Handler interface {
	Handle(ctx context.Context, u Update)
}

// HandlerFunc makes a function a [Handler].
type HandlerFunc func(ctx context.Context, u Update)

// Handle calls f.
func (f HandlerFunc) Handle(ctx context.Context, u Update) { f(ctx, u) }

// Update is what one call of a [Handler] is told. The handler may keep it.
type Update struct {
	// Member is the broker that is calling the handler.
	Member *Member
	// InDoubt is set while the broker may have lost its registration, and a call is made when it
	// changes. It may come too late to rely on: only the leader epoch makes writes and reads safe.
	InDoubt bool
	// Settings lists the entities whose settings are new. Apply it before
	// Changes: a topic's settings come no later than its first role.
	Settings []EntitySettings
	// Changes names each partition at most once.
	Changes []*Change
}

// EntitySettings is all that is now stored for one entity.
type EntitySettings struct {
	Entity   cluster.Entity
	Settings cluster.Settings
	// Err says why the stored settings cannot be read. Settings then holds the
	// last that could be, if any.
	Err error
}

// Kind says what a broker is to do with a replica.
type Kind uint8

// The kinds of role.
const (
	// Lead takes the partition's writes.
	Lead Kind = iota + 1
	// Follow copies from the leader, if there is one.
	Follow
	// Stop does neither, and keeps the data.
	Stop
	// Delete removes the data. It may name a replica that the service does not
	// hold, which is no failure. The partition gets no other role until it is done.
	Delete
)

// String returns "lead", "follow", "stop" or "delete".
func (k Kind) String() string {
	if k < Lead || k > Delete {
		return "none"
	}
	return [...]string{"lead", "follow", "stop", "delete"}[k-Lead]
}

// Replica names one partition's data on a broker.
type Replica struct {
	cluster.TopicPartition
	// TopicID distinguishes the topic from an earlier one of its name. It is zero in a delete by
	// Kafka's controller of a replica that the broker did not know of.
	TopicID cluster.TopicID
}

// Role is a broker's part in one partition, at one moment.
type Role struct {
	Kind Kind
	cluster.TopicPartition
	// TopicID is as in [Replica].
	TopicID cluster.TopicID
	// Leader is [cluster.NoBroker] while the partition is offline, and in a stop
	// or a delete.
	Leader         cluster.BrokerID
	LeaderEpoch    cluster.LeaderEpoch
	PartitionEpoch cluster.PartitionEpoch
	Replicas       []cluster.BrokerID
	// ISR is the stored in-sync set. It can change within a leader epoch, and the
	// handler is not called for that; see [Member.Role].
	ISR []cluster.BrokerID
	// Proposed is the ISR that this leader has asked for, while the store may or
	// may not hold it. A write needs the members of both.
	Proposed []cluster.BrokerID
	// Recovering follows an unclean election, until the leader clears it.
	Recovering bool
	// Failure is set while the replica counts as failed.
	Failure error
}
