package delta

import (
	"encoding/binary"
	"hash/maphash"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
)

// The flags of a shape.
const (
	// ownISR says that the ISR is listed, because it differs from the replicas.
	ownISR = 1 << iota
	hasOffline
	moving
	recovering
	annotated
	singleOwner
	shapeFlagsEnd
)

// partitionBytes is the fewest that a partition takes.
const partitionBytes = 8

// Head is the numbers that are a partition's own. All the rest is its shape, which many
// partitions have in common, and which a node therefore decodes once for all of them.
type Head struct {
	ID             cluster.PartitionID
	Leader         cluster.BrokerID
	LeaderEpoch    cluster.LeaderEpoch
	PartitionEpoch cluster.PartitionEpoch
}

// HeadOf returns the head of p.
func HeadOf(p *cluster.Partition) Head { return Head{p.ID, p.Leader, p.LeaderEpoch, p.PartitionEpoch} }

// CopyTo sets the head of p.
func (h Head) CopyTo(p *cluster.Partition) {
	p.ID, p.Leader, p.LeaderEpoch, p.PartitionEpoch = h.ID, h.Leader, h.LeaderEpoch, h.PartitionEpoch
}

// AppendTopic begins the body of a record. That many calls of [AppendPartition] must follow.
// The digest of a topic is the [Sum] of a body that lists all its partitions.
func AppendTopic(out []byte, name string, id cluster.TopicID, partitions int) []byte {
	return appendCount(append(appendText(out, name), id[:]...), partitions)
}

// AppendPartition adds all that nodes are told of a partition: its head, and then its shape.
func AppendPartition(out []byte, p *cluster.Partition) []byte {
	out = appendInt(appendInt(appendInt(appendInt(out, p.ID), p.Leader), p.LeaderEpoch), p.PartitionEpoch)
	// The shape's length is known only afterwards, and nearly always fits in one byte.
	at := len(out)
	out = AppendShape(append(out, 0), p)
	if size := len(out) - at - 1; size >= 0x80 {
		return slices.Replace(out, at, at+1, appendCount(nil, size)...)
	}
	out[at] = byte(len(out) - at - 1)
	return out
}

// AppendShape adds all of a partition but its head.
func AppendShape(out []byte, p *cluster.Partition) []byte {
	flags := flagIf(!slices.Equal(p.ISR, p.Replicas), ownISR) | flagIf(len(p.Offline) > 0, hasOffline) |
		flagIf(len(p.Adding)+len(p.Removing) > 0, moving) | flagIf(p.Recovering, recovering) | flagIf(p.Annotated, annotated) |
		flagIf(p.SingleOwner != nil, singleOwner)
	if out = appendIDs(appendInt(appendCount(out, flags), p.ControllerEpoch), p.Replicas); flags&ownISR != 0 {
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

// partition reads a head, and the bytes of the shape.
func (s *scanner) partition() (Head, []byte) {
	var n [4]int32
	readInts(s, n[:])
	head := Head{cluster.PartitionID(n[0]), cluster.BrokerID(n[1]), cluster.LeaderEpoch(n[2]), cluster.PartitionEpoch(n[3])}
	return head, s.bytes(s.count(1))
}

// shape decodes one into p, and uses the memory of p's lists again.
func (s *scanner) shape(encoded []byte, p *cluster.Partition) {
	in := scanner{data: encoded}
	flags := in.flags(shapeFlagsEnd)
	p.ControllerEpoch, p.Recovering, p.Annotated = cluster.ControllerEpoch(in.int32()), flags&recovering != 0, flags&annotated != 0
	if in.ids(&p.Replicas); flags&ownISR != 0 {
		in.ids(&p.ISR)
	} else {
		p.ISR = append(p.ISR[:0], p.Replicas...)
	}
	if p.Offline = p.Offline[:0]; flags&hasOffline != 0 {
		in.ids(&p.Offline)
	}
	p.Adding = p.Adding[:0]
	if p.Removing = p.Removing[:0]; flags&moving != 0 {
		in.ids(&p.Adding)
		in.ids(&p.Removing)
	}
	if flags&singleOwner == 0 {
		p.SingleOwner = nil
	} else if o := (cluster.SingleOwner{Lease: time.Duration(in.uint64()), ReleaseTimeout: time.Duration(in.uint64())}); p.SingleOwner == nil || *p.SingleOwner != o {
		p.SingleOwner = new(o)
	}
	if in.left() > 0 {
		in.fail(errLong)
	}
	if in.err != nil {
		s.fail(in.err)
	}
}

// Shapes remembers what its user has made of the latest shapes, by their encoding. The zero
// value is ready.
type Shapes[T any] struct {
	slots [1 << 10]struct {
		encoded string
		made    *T
	}
}

var shapeSeed = maphash.MakeSeed()

// Find returns nil if the shape is not remembered.
func (s *Shapes[T]) Find(encoded []byte) *T {
	if slot := &s.slots[s.index(encoded)]; slot.encoded == string(encoded) {
		return slot.made
	}
	return nil
}

// Keep remembers a shape, perhaps in place of another.
func (s *Shapes[T]) Keep(encoded []byte, made *T) {
	slot := &s.slots[s.index(encoded)]
	slot.encoded, slot.made = string(encoded), made
}

func (s *Shapes[T]) index(encoded []byte) uint64 {
	return maphash.Bytes(shapeSeed, encoded) % uint64(len(s.slots))
}
