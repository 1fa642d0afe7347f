package publish

import (
	"slices"
	"sync"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/delta"
	"github.com/regent/regent/internal/meta"
)

// sharedMetadata is some partitions of a topic, with all that is worked out from them. The
// first channel that needs a result makes it, and the others that keep up use the same.
type sharedMetadata struct {
	name       string
	id         cluster.TopicID
	partitions []*meta.Partition
	// brokers says which replicas are offline.
	brokers *brokerList
	// quarantined says that a partition has no state, or that there is none.
	quarantined bool

	mu       sync.Mutex
	unpacked []cluster.Partition
	body     []byte
	sum      delta.Digest
	// compared says that difference is set.
	compared   bool
	difference *sharedMetadata
	// hosts counts the replicas on each broker.
	hosts map[cluster.BrokerID]int
}

// lists reports whether these are its very partitions. m may be nil.
func (m *sharedMetadata) lists(partitions []*meta.Partition) bool {
	return m != nil && len(partitions) == len(m.partitions) && (len(partitions) == 0 || &partitions[0] == &m.partitions[0])
}

// metadataFor returns the entry's metadata, which is shared unless the node has fallen behind.
func (e *entry) metadataFor(brokers *brokerList) *sharedMetadata {
	if e.shared.lists(e.metadata) && e.shared.brokers == brokers {
		return e.shared
	}
	return &sharedMetadata{name: e.name, id: e.id, partitions: e.metadata, brokers: brokers}
}

// unpack returns nil unless a node is sent exactly these partitions, with the same brokers.
func (m *sharedMetadata) unpack(partitions []*meta.Partition, brokers *brokerList) []cluster.Partition {
	if !m.lists(partitions) || m.brokers != brokers {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.unpacked == nil {
		m.unpacked = brokers.unpack(partitions)
	}
	return m.unpacked
}

// encoded returns the body of a record.
func (m *sharedMetadata) encoded(scratch *partitionView) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.body == nil {
		scratch.encoded = scratch.encode(scratch.encoded[:0], m.name, m.id, m.partitions, m.brokers.view)
		m.body = slices.Clone(scratch.encoded)
	}
	return m.body
}

func (m *sharedMetadata) digest(scratch *partitionView) delta.Digest {
	body := m.encoded(scratch)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sum == (delta.Digest{}) {
		m.sum = delta.Sum(body)
	}
	return m.sum
}

// changed returns the partitions that differ from the cached ones, which is m itself if all do.
// It returns nil if none does, or if nothing was cached.
func (m *sharedMetadata) changed(cached cache) *sharedMetadata {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.compared || cached == nil {
		return m.difference
	}
	var view partitionView
	var changed []*meta.Partition
	prints := cached[m.id]
	for i, p := range m.partitions {
		if m.brokers.view(&view, p); i >= len(prints) || prints[i] != fingerprintOf(&view.Partition) {
			changed = append(changed, p)
		}
	}
	if m.compared = true; len(changed) == len(m.partitions) {
		m.difference = m
	} else if len(changed) > 0 {
		m.difference = &sharedMetadata{name: m.name, id: m.id, partitions: changed, brokers: m.brokers}
	}
	return m.difference
}

// implies reports whether a broker's roles are exactly the partitions that list it as a replica.
func (m *sharedMetadata) implies(id cluster.BrokerID, roles []*meta.Partition) bool {
	for _, role := range roles {
		if i := int(role.ID); i >= len(m.partitions) || m.partitions[i] != role || !slices.Contains(role.Replicas, id) {
			return false
		}
	}
	return m.replicasOn(id) == len(roles)
}

// fewPartitions are quicker to go through for each node than to count for all in a map.
const fewPartitions = 16

func (m *sharedMetadata) replicasOn(id cluster.BrokerID) (count int) {
	if len(m.partitions) <= fewPartitions {
		for _, p := range m.partitions {
			if slices.Contains(p.Replicas, id) {
				count++
			}
		}
		return count
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.hosts == nil {
		m.hosts = map[cluster.BrokerID]int{}
		for _, p := range m.partitions {
			for _, host := range p.Replicas {
				m.hosts[host]++
			}
		}
	}
	return m.hosts[id]
}
