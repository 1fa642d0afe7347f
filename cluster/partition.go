package cluster

import (
	"cmp"
	"slices"
	"strconv"
)

// PartitionID numbers a topic's partitions from 0.
type PartitionID int32

// LeaderEpoch rises whenever the controller changes a partition. There is at
// most one leader for each value, so a service fences its own traffic with it.
type LeaderEpoch int32

// PartitionEpoch rises with every write of a partition's state, those that
// leaders ask for included.
type PartitionEpoch int32

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string      `json:"topic"`
	Partition PartitionID `json:"partition"`
}

// String returns the name in Kafka's form, such as "orders-3".
func (tp TopicPartition) String() string { return tp.Topic + "-" + strconv.Itoa(int(tp.Partition)) }

// Compare orders partitions by topic, then by number.
func (tp TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(tp.Topic, other.Topic), cmp.Compare(tp.Partition, other.Partition))
}

// Assignment says which brokers hold a partition.
type Assignment struct {
	// Replicas lists the brokers, the preferred leader first. During a move it
	// is the target followed by the replicas that are being removed.
	Replicas []BrokerID `json:"replicas"`
	Adding   []BrokerID `json:"adding,omitempty"`
	Removing []BrokerID `json:"removing,omitempty"`
	// Before is what Replicas was when the running move began, if known. It does
	// not travel between nodes.
	Before []BrokerID `json:"before,omitempty"`
}

// Moving reports whether a reassignment is running.
func (a Assignment) Moving() bool { return len(a.Adding) > 0 || len(a.Removing) > 0 }

// Target returns the replicas that remain when the running move has finished.
func (a Assignment) Target() []BrokerID { return without(a.Replicas, a.Removing) }

// Origin returns the replicas that remain if the running move is cancelled.
func (a Assignment) Origin() []BrokerID {
	origin := without(a.Replicas, a.Adding)
	// Before only supplies the order: another writer may have left it stale.
	if a.Moving() && len(a.Before) == len(origin) && len(without(origin, a.Before)) == 0 {
		return a.Before
	}
	return origin
}

// Equal reports whether both list the same brokers in the same order.
func (a Assignment) Equal(b Assignment) bool {
	return slices.Equal(a.Replicas, b.Replicas) && slices.Equal(a.Adding, b.Adding) &&
		slices.Equal(a.Removing, b.Removing) && slices.Equal(a.Before, b.Before)
}

func without(ids, drop []BrokerID) []BrokerID {
	if len(drop) == 0 {
		return ids
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id BrokerID) bool { return slices.Contains(drop, id) })
}

// PartitionState is what the store holds about a partition's leadership.
type PartitionState struct {
	// Leader is NoBroker while the partition is offline.
	Leader         BrokerID       `json:"leader"`
	LeaderEpoch    LeaderEpoch    `json:"leader_epoch"`
	PartitionEpoch PartitionEpoch `json:"partition_epoch"`
	// ControllerEpoch is that of the controller that last wrote the state.
	ControllerEpoch ControllerEpoch `json:"controller_epoch"`
	// ISR lists the in-sync replicas. It is empty in a partition that has no state
	// yet, and in an offline one whose last ISR member an old Kafka removed.
	ISR []BrokerID `json:"isr"`
	// Recovering is set by an unclean election and cleared by the leader.
	Recovering bool `json:"recovering,omitempty"`
	// LostStorage is set when the last ISR member came back without its data. It
	// names the storage that had the data, and does not travel between nodes.
	LostStorage StorageID `json:"lost_storage,omitempty"`
	// Queued is the target of an accepted move that waits for room in the
	// topic's node. It does not travel between nodes.
	Queued []BrokerID `json:"queued,omitempty"`
}

// Partition is all that is known about one partition of a topic.
type Partition struct {
	ID PartitionID `json:"partition"`
	Assignment
	PartitionState
	// Offline lists the replicas whose broker is gone, does not answer the controller, or has
	// reported them failed. They cannot join the ISR.
	Offline []BrokerID `json:"offline,omitempty"`
	// SingleOwner is nil unless the topic is of that kind. It is the same for all of a topic's partitions.
	SingleOwner *SingleOwner `json:"single_owner,omitempty"`
	// Annotated says that the stored state has fields that are not sent between nodes, so a new
	// controller must read it from the store.
	Annotated bool `json:"-"`
}

// HasState reports whether the partition has ever had a leader.
func (p *Partition) HasState() bool {
	return len(p.ISR) > 0 || p.LeaderEpoch > 0 || p.ControllerEpoch > 0
}

// Destination returns the replicas that the partition has once every accepted
// move, running or queued, has finished.
func (p *Partition) Destination() []BrokerID {
	if len(p.Queued) > 0 {
		return p.Queued
	}
	return p.Target()
}
