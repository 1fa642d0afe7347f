package cluster

import "slices"

// Feature is something that a node can do beyond Kafka's protocol. A node lists
// its features in its registration, and is sent only what it has listed, so nodes
// of different releases, and Kafka's brokers, can share a cluster.
type Feature string

// The features of this release.
const (
	// FeatureChunks says that the node takes a control request in several chunks,
	// and keeps what it knows of quarantined topics; see [UpdateMetadataRequest].
	// It needs a [FeatureTransport].
	FeatureChunks Feature = "chunks"
	// FeatureBulkNotices says that the node reads a notice that names the changed
	// settings of many entities, and can tell when it has missed a notice, so that
	// notices need not be kept for long.
	FeatureBulkNotices Feature = "bulk_notices"
	// FeatureHeartbeats says that the node takes part in failure detection: it answers
	// a [HeartbeatRequest] and a [WitnessRequest], and may get a verdict. It needs a
	// [FeatureTransport], whose Dial must fail with an error that matches
	// syscall.ECONNREFUSED if, and only if, nothing listens at the address.
	FeatureHeartbeats Feature = "heartbeats"
	// FeatureBalancer says that the node answers a [LoadRequest] and, as controller, a
	// [BalancerRequest]. It needs a [FeatureTransport].
	FeatureBalancer Feature = "balancer"
	// FeatureSingleOwner says that the node can own shards, and be the controller of a [SingleOwner]
	// topic. It needs a [FeatureTransport] that carries that field of a [Partition] and a [NewTopic].
	FeatureSingleOwner Feature = "single_owner"
	// FeatureMigration says that the node reads the compact layout, and follows its cluster to another
	// store or stops when that has moved.
	FeatureMigration Feature = "migration"
)

// Has reports whether the node lists the feature.
func (b Broker) Has(f Feature) bool { return slices.Contains(b.Features, f) }

// FeatureTransport is a [Transport] that carries the requests and fields of some
// features too. A node on any other transport neither lists nor uses those
// features, so a transport that was written before them works as it did.
// The interface gains no methods: a later feature is a new constant.
type FeatureTransport interface {
	Transport
	// Carries reports whether the transport delivers all that the feature sends.
	// It must report false for a feature that it does not know.
	Carries(Feature) bool
}
