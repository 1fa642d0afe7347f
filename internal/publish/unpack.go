package publish

import (
	"slices"
	"sync"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/xslices"
)

// unpack returns partitions as nodes are told them.
func (l *brokerList) unpack(partitions []*meta.Partition) []cluster.Partition {
	all := make([]cluster.Partition, len(partitions))
	for n, p := range partitions {
		whole := &all[n]
		*whole = p.Unpack()
		for i, id := range p.Replicas {
			switch {
			case l.up[id] && !slices.Contains(p.Failed, id):
			case whole.Offline == nil:
				whole.Offline = p.Replicas[i : i+1 : i+1] // A broker's death then allocates nothing here.
			default:
				whole.Offline = append(whole.Offline, id)
			}
		}
	}
	return all
}

// removed returns partitions as a tombstone lists them.
func removed(partitions []*meta.Partition) []cluster.Partition {
	return xslices.Map(partitions, func(p *meta.Partition) cluster.Partition {
		return cluster.Partition{ID: p.ID, Assignment: p.Assignment(), PartitionState: cluster.PartitionState{Leader: cluster.LeaderDeleted, ISR: p.ISR}}
	})
}

// sharedMetadata lets all nodes that keep up use one unpacked copy of a topic's update. Unpacking
// it for each node was a quarter of the controller's work in a large failover.
type sharedMetadata struct {
	partitions []*meta.Partition

	once     sync.Once
	brokers  *brokerList
	unpacked []cluster.Partition
}

// unpack returns nil unless a node is sent exactly these partitions, with the same brokers as
// the first node was.
func (s *sharedMetadata) unpack(partitions []*meta.Partition, brokers *brokerList) []cluster.Partition {
	if s == nil || !slices.Equal(partitions, s.partitions) {
		return nil
	}
	if s.once.Do(func() { s.brokers, s.unpacked = brokers, brokers.unpack(partitions) }); s.brokers != brokers {
		return nil
	}
	return s.unpacked
}
