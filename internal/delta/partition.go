package delta

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
)

// The flags of a partition. The common ones come first, since those fit in one byte.
const (
	// ownISR says that the ISR is listed, because it differs from the replicas.
	ownISR = 1 << iota
	hasOffline
	moving
	recovering
	annotated
	singleOwner
	partitionFlagsEnd

	// partitionBytes is the fewest that a partition takes.
	partitionBytes = 7
)

// AppendTopic begins the body of a record. That many calls of [AppendPartition] must follow.
// The digest of a topic is the [Sum] of a body that lists all its partitions.
func AppendTopic(out []byte, name string, id cluster.TopicID, partitions int) []byte {
	return appendCount(append(appendText(out, name), id[:]...), partitions)
}

// AppendPartition adds all that nodes are told of a partition.
func AppendPartition(out []byte, p *cluster.Partition) []byte {
	flags := flagIf(!slices.Equal(p.ISR, p.Replicas), ownISR) | flagIf(len(p.Offline) > 0, hasOffline) |
		flagIf(len(p.Adding)+len(p.Removing) > 0, moving) | flagIf(p.Recovering, recovering) | flagIf(p.Annotated, annotated) |
		flagIf(p.SingleOwner != nil, singleOwner)
	out = appendInt(appendInt(appendCount(out, flags), p.ID), p.Leader)
	out = appendInt(appendInt(appendInt(out, p.LeaderEpoch), p.PartitionEpoch), p.ControllerEpoch)
	if out = appendIDs(out, p.Replicas); flags&ownISR != 0 {
		out = appendIDs(out, p.ISR)
	}
	if flags&hasOffline != 0 {
		out = appendIDs(out, p.Offline)
	}
	if flags&moving != 0 {
		out = appendIDs(appendIDs(out, p.Adding), p.Removing)
	}
	if o := p.SingleOwner; o != nil {
		out = binary.AppendUvarint(binary.AppendUvarint(out, uint64(o.Lease)), uint64(o.ReleaseTimeout))
	}
	return out
}

func appendIDs(out []byte, ids []cluster.BrokerID) []byte {
	out = appendCount(out, len(ids))
	for _, id := range ids {
		out = appendInt(out, id)
	}
	return out
}

// ids reads a list into the memory that it has.
func (s *scanner) ids(list *[]cluster.BrokerID) {
	n := s.count(1)
	if n > cap(*list) {
		*list = make([]cluster.BrokerID, n)
	}
	*list = (*list)[:n]
	readInts(s, *list)
}

// partition reads into p, and uses the memory of its lists again.
func (s *scanner) partition(p *cluster.Partition) {
	flags := s.flags(partitionFlagsEnd)
	var head [5]int32
	readInts(s, head[:])
	p.ID, p.Leader, p.LeaderEpoch = cluster.PartitionID(head[0]), cluster.BrokerID(head[1]), cluster.LeaderEpoch(head[2])
	p.PartitionEpoch, p.ControllerEpoch = cluster.PartitionEpoch(head[3]), cluster.ControllerEpoch(head[4])
	p.Recovering, p.Annotated = flags&recovering != 0, flags&annotated != 0
	if s.ids(&p.Replicas); flags&ownISR != 0 {
		s.ids(&p.ISR)
	} else {
		p.ISR = append(p.ISR[:0], p.Replicas...)
	}
	if p.Offline = p.Offline[:0]; flags&hasOffline != 0 {
		s.ids(&p.Offline)
	}
	p.Adding = p.Adding[:0]
	if p.Removing = p.Removing[:0]; flags&moving != 0 {
		s.ids(&p.Adding)
		s.ids(&p.Removing)
	}
	if flags&singleOwner == 0 {
		p.SingleOwner = nil
	} else if o := (cluster.SingleOwner{Lease: time.Duration(s.uint64()), ReleaseTimeout: time.Duration(s.uint64())}); p.SingleOwner == nil || *p.SingleOwner != o {
		p.SingleOwner = new(o)
	}
}
