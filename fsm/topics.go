package fsm

import (
	"slices"
	"strings"

	"github.com/regent/regent/cluster"
)

// Weight is the most that a partition at rest can add to its topic's node, in
// bytes, whichever brokers hold it: eleven for each id with its comma, and
// twelve for its number and punctuation.
func Weight(replicas int) int { return 12 + 11*replicas }

// CheckWeight refuses a topic whose partitions together weigh too much for a
// store whose nodes hold maxValue bytes. A tenth of the node stays free for
// moves, so that any topic that can be created can be drained.
func CheckWeight(topic string, weight, replicationFactor, maxValue int) error {
	if limit := maxValue / 10 * 9; weight > limit {
		return cluster.ErrInvalidPartitions.Errorf("topic %s would be too large for this store, which holds %d partitions of %d replicas in one topic",
			topic, limit/Weight(replicationFactor), replicationFactor)
	}
	return nil
}

// NameKey is equal for two topic names that may not both exist. Kafka's metrics
// cannot tell '.' from '_'.
func NameKey(name string) string { return strings.ReplaceAll(name, ".", "_") }

// ExpansionStart returns the Start and Shift for placing further partitions of a
// topic, so that they continue the pattern that began with partition 0's first
// replica. brokers is sorted by id.
func ExpansionStart(brokers []cluster.Broker, first cluster.BrokerID) int {
	return max(0, slices.IndexFunc(brokers, func(b cluster.Broker) bool { return b.ID >= first }))
}
