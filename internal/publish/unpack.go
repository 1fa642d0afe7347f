package publish

import (
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/delta"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/xslices"
)

// unpack returns partitions as nodes are told them.
func (l *brokerList) unpack(partitions []*meta.Partition) []cluster.Partition {
	all := make([]cluster.Partition, len(partitions))
	for n, p := range partitions {
		whole := &all[n]
		p.UnpackInto(whole)
		for i, id := range p.Replicas {
			switch {
			case l.online(p, id):
			case whole.Offline == nil:
				whole.Offline = p.Replicas[i : i+1 : i+1] // A broker's death then allocates nothing here.
			default:
				whole.Offline = append(whole.Offline, id)
			}
		}
	}
	return all
}

func (l *brokerList) online(p *meta.Partition, replica cluster.BrokerID) bool {
	return l.up[replica] && !slices.Contains(p.Failed, replica)
}

// removed returns partitions as a tombstone lists them.
func removed(partitions []*meta.Partition) []cluster.Partition {
	return xslices.Map(partitions, func(p *meta.Partition) cluster.Partition {
		var v partitionView
		viewRemoved(&v, p)
		return v.Partition
	})
}

// partitionView holds one partition after another as nodes are told it, so that encoding them
// allocates nothing.
type partitionView struct {
	cluster.Partition
	offline []cluster.BrokerID
	encoded []byte
}

type viewer func(*partitionView, *meta.Partition)

func (l *brokerList) view(v *partitionView, p *meta.Partition) {
	v.offline = v.offline[:0]
	for _, id := range p.Replicas {
		if !l.online(p, id) {
			v.offline = append(v.offline, id)
		}
	}
	p.UnpackInto(&v.Partition)
	v.Offline = v.offline
}

func viewRemoved(v *partitionView, p *meta.Partition) {
	v.Partition = cluster.Partition{ID: p.ID, Assignment: p.Assignment(), PartitionState: cluster.PartitionState{Leader: cluster.LeaderDeleted, ISR: p.ISR}}
}

// encode appends the body of a record.
func (v *partitionView) encode(out []byte, name string, id cluster.TopicID, partitions []*meta.Partition, view viewer) []byte {
	out = delta.AppendTopic(out, name, id, len(partitions))
	for _, p := range partitions {
		view(v, p)
		out = delta.AppendPartition(out, &v.Partition)
	}
	return out
}
