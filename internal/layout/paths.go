// Package layout knows where Regent keeps things in the store and how they are
// written: Kafka's nodes and JSON, further members that Kafka ignores, and a
// subtree of Regent's own. docs/format.md describes the result.
//
// Encoders write plain UTF-8 that Kafka 3.9 reads. Decoders also take what
// older Kafka versions wrote and what people save by hand. A decoder's error
// names the cause, and leaves the node's path to the caller.
package layout

import (
	"fmt"
	"strconv"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// The nodes that Kafka has too.
const (
	Controller         = "/controller"
	ControllerEpoch    = "/controller_epoch"
	BrokerIDs          = "/brokers/ids"
	BrokerSeqID        = "/brokers/seqid"
	Topics             = "/brokers/topics"
	ClusterID          = "/cluster/id"
	ConfigChanges      = "/config/changes"
	DeleteTopics       = "/admin/delete_topics"
	ReassignPartitions = "/admin/reassign_partitions"
	PreferredElection  = "/admin/preferred_replica_election"
	ISRChanges         = "/isr_change_notification"
	LogDirEvents       = "/log_dir_event_notification"
	ProducerIDBlock    = "/latest_producer_id_block"
)

// The nodes that only Regent has.
const (
	// EpochTokens is the parent of the token that a fence checks.
	EpochTokens = "/regent/epoch"
	// Candidates holds the registrations of controller-only nodes.
	Candidates = "/regent/candidates"
	// BrokerRecords holds a [BrokerRecord] for every broker ever seen.
	BrokerRecords = "/regent/brokers"
	// Retired holds an empty marker for each broker that is gone for good.
	Retired = "/regent/retired"
	// Report holds the controller's [cluster.Report].
	Report = "/regent/report"
	// Format holds the version of the stored format.
	Format = "/regent/format"
)

// Counter returns the controller epoch's counter.
func Counter() coord.Counter { return coord.Counter{Path: ControllerEpoch, Tokens: EpochTokens} }

// BrokerPath returns the path of a broker's registration.
func BrokerPath(id cluster.BrokerID) string { return numbered(BrokerIDs, id) }

// CandidatePath returns the path of a controller-only node's registration.
func CandidatePath(id cluster.BrokerID) string { return numbered(Candidates, id) }

// BrokerRecordPath returns the path of a broker's [BrokerRecord].
func BrokerRecordPath(id cluster.BrokerID) string { return numbered(BrokerRecords, id) }

// RetiredPath returns the path of the marker that retires a broker.
func RetiredPath(id cluster.BrokerID) string { return numbered(Retired, id) }

// TopicPath returns the path of a topic's assignment.
func TopicPath(name string) string { return Topics + "/" + name }

// PartitionsPath returns the parent of a topic's partitions.
func PartitionsPath(name string) string { return Topics + "/" + name + "/partitions" }

// PartitionPath returns the parent of a partition's state.
func PartitionPath(name string, p cluster.PartitionID) string {
	return numbered(PartitionsPath(name), p)
}

// StatePath returns the path of a partition's state.
func StatePath(name string, p cluster.PartitionID) string {
	var digits [11]byte // On the stack, so that a failover allocates once for each path.
	return Topics + "/" + name + "/partitions/" + string(strconv.AppendInt(digits[:0], int64(p), 10)) + "/state"
}

// DeleteTopicPath returns the path of the marker that asks for a deletion.
func DeleteTopicPath(name string) string { return DeleteTopics + "/" + name }

func numbered[N ~int32](parent string, n N) string { return parent + "/" + strconv.Itoa(int(n)) }

// ParseBrokerID reads the name of a node that is named for a broker. It refuses
// forms such as "007", which would give one broker two nodes.
func ParseBrokerID(childName string) (cluster.BrokerID, error) {
	id, err := strconv.ParseInt(childName, 10, 32)
	if err != nil || id < 0 || strconv.FormatInt(id, 10) != childName {
		return cluster.NoBroker, fmt.Errorf("the name %.40q is not a broker id", childName)
	}
	return cluster.BrokerID(id), nil
}
