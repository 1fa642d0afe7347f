package cluster

import "fmt"

// Layout is how a cluster keeps its topics and their states in the store. The first node to
// start chooses it. docs/format.md describes both.
type Layout string

// The layouts.
const (
	// LayoutKafka has a store node for each topic and each partition, as Kafka's ZooKeeper mode does.
	// Kafka's brokers, controller and tools can use such a cluster.
	LayoutKafka Layout = "kafka"
	// LayoutCompact packs many partitions into each store node, which makes a large failover much
	// faster. Only Regent reads it.
	LayoutCompact Layout = "compact"
)

// Validate refuses an unknown layout. The empty one, which leaves the choice open, is valid.
func (l Layout) Validate() error {
	if l != "" && l != LayoutKafka && l != LayoutCompact {
		return fmt.Errorf("the layout %.40q is unknown: use %s or %s", string(l), LayoutKafka, LayoutCompact)
	}
	return nil
}
