package metastore

import (
	"context"

	"github.com/regent/regent/cluster"
)

// ReplicaRecord is what the store says about one partition on one broker. Wherever
// the store leaves a doubt, it says what makes the broker keep its replica.
type ReplicaRecord struct {
	// TopicGone says that no topic has the partition's name.
	TopicGone bool
	// Damage says why the topic cannot be read. The fields below are then zero.
	Damage error
	// TopicID is zero while the topic has none.
	TopicID cluster.TopicID
	// Unassigned says that the partition's replicas do not include the broker.
	Unassigned bool
	// Released says that its stored ISR does not either, as after a move. The
	// assignment alone may be an edit that the controller has refused.
	Released bool
}

// ReplicaRecords reads what the store says about a broker's replicas of the given
// partitions, and returns it in the same order.
func (s *Session) ReplicaRecords(ctx context.Context, id cluster.BrokerID, partitions []cluster.TopicPartition) ([]ReplicaRecord, error) {
	topics, err := s.layout(ctx)
	if err != nil {
		return nil, err
	}
	return topics.replicaRecords(ctx, s, id, partitions)
}
