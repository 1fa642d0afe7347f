package cluster

// Control opens every request from the controller to a broker.
type Control struct {
	Controller      BrokerID
	ControllerEpoch ControllerEpoch
	// BrokerEpoch is the recipient's.
	BrokerEpoch BrokerEpoch
}

// Class returns [ClassControl].
func (Control) Class() Class { return ClassControl }

// LeaderAndISRRequest gives a broker its roles. It may arrive twice.
type LeaderAndISRRequest struct {
	answeredBy[*LeaderAndISRResponse]
	Control
	// Complete says that Topics holds every role that the controller has for the
	// broker. Kafka's controller never says so.
	Complete bool
	// More is as in [UpdateMetadataRequest]. The answer to the last chunk lists
	// the refusals of all.
	More   bool
	Topics []Topic
}

// LeaderAndISRResponse lists only the partitions that were refused.
// [ErrStorage] takes a replica offline until a later answer leaves it out.
type LeaderAndISRResponse struct {
	isResponse
	Refused []PartitionResult
}

// UpdateMetadataRequest updates a node's view of the cluster.
type UpdateMetadataRequest struct {
	answeredBy[*UpdateMetadataResponse]
	Control
	// Complete says that Topics replaces all that the node holds. Otherwise it is
	// merged, partition by partition; see [LeaderDeleted]. Kafka's controller
	// never says so.
	//
	// A node with [FeatureChunks] keeps what it holds of a quarantined topic, which
	// is listed without partitions, and of a quarantined partition, which is listed
	// without a state. If it holds nothing of such a partition, it shows it as
	// having no leader, so that clients still count the topic's partitions rightly.
	Complete bool
	// More says that this is one chunk of a larger request, whose Topics continue
	// in the next request on the same connection, perhaps in the middle of a topic.
	// The node applies all chunks at once when the last arrives, and takes Brokers
	// from that one. Only a node with [FeatureChunks] is sent chunks.
	More bool
	// Brokers always replaces the node's list.
	Brokers []Broker
	Topics  []Topic
}

// UpdateMetadataResponse confirms an [UpdateMetadataRequest].
type UpdateMetadataResponse struct{ isResponse }

// Leader epochs that a [ReplicaStop] carries in place of a real one.
const (
	UnknownLeaderEpoch  LeaderEpoch = -1
	DeletingLeaderEpoch LeaderEpoch = -2
)

// ReplicaStop ends a broker's role in one partition.
type ReplicaStop struct {
	TopicPartition
	// TopicID is zero when Kafka's controller is the sender.
	TopicID     TopicID
	LeaderEpoch LeaderEpoch
	// Delete asks for the replica's data to be removed too.
	Delete bool
}

// StopReplicaRequest stops or deletes replicas. It may arrive twice.
type StopReplicaRequest struct {
	answeredBy[*StopReplicaResponse]
	Control
	Replicas []ReplicaStop
}

// StopReplicaResponse lists only the replicas that are not done. [ErrTimedOut]
// means that a deletion is under way; the controller asks again.
type StopReplicaResponse struct {
	isResponse
	Refused []PartitionResult
}
