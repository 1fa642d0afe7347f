package cluster

// Sender opens every request from a broker to the controller.
type Sender struct {
	Broker      BrokerID
	BrokerEpoch BrokerEpoch
}

// Class returns [ClassMember].
func (Sender) Class() Class { return ClassMember }

// ISRMember is a replica that a leader wants in the ISR.
type ISRMember struct {
	ID BrokerID
	// Epoch is that of the registration which the leader saw catch up, or
	// UnknownBrokerEpoch. It matters only for a replica that joins.
	Epoch BrokerEpoch
}

// ISRChange is a leader's proposal for one partition.
type ISRChange struct {
	// TopicID names the topic. Only where it is zero is Topic used.
	TopicID        TopicID
	Topic          string
	Partition      PartitionID
	LeaderEpoch    LeaderEpoch
	PartitionEpoch PartitionEpoch
	// ISR is empty when the owner of a shard says that it has finished, as it was told to.
	ISR        []ISRMember
	Recovering bool
	// Rewrite raises the partition epoch even if nothing else changes, which
	// voids every earlier proposal that may still be on its way.
	Rewrite bool
}

// AlterPartitionRequest asks for ISR changes. Sending it again is safe.
type AlterPartitionRequest struct {
	answeredBy[*AlterPartitionResponse]
	Sender
	Changes []ISRChange
}

// ISRResult is the stored state after a change, or why it was refused.
type ISRResult struct {
	State PartitionState
	Err   error
}

// AlterPartitionResponse has one result for each change, in order. An error in
// its place says nothing about whether the changes were stored.
type AlterPartitionResponse struct {
	isResponse
	Results []ISRResult
}

// ControlledShutdownRequest asks for the sender's leaderships to be moved away.
// Sending it again is safe.
type ControlledShutdownRequest struct {
	answeredBy[*ControlledShutdownResponse]
	Sender
}

// ControlledShutdownResponse lists the partitions of more than one replica that
// the broker still leads. Brokers may not have heard of the moves yet.
type ControlledShutdownResponse struct {
	isResponse
	Remaining []TopicPartition
}

// AllocateProducerIDsRequest asks for a block of ids that nobody else gets.
type AllocateProducerIDsRequest struct {
	answeredBy[*AllocateProducerIDsResponse]
	Sender
}

// AllocateProducerIDsResponse grants Count ids, from First.
type AllocateProducerIDsResponse struct {
	isResponse
	First int64
	Count int32
}
