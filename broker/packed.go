package broker

import (
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/delta"
)

// The lists of a packed partition, in the order in which they are kept.
const (
	replicaList = iota
	isrList
	addingList
	removingList
	offlineList
	lists
)

// shape is what many partitions have in common: all but their ids, leaders and two epochs. It
// is never changed, so that they can share it.
type shape struct {
	// ids holds all the lists, and starts has the start of each but the first.
	ids             []cluster.BrokerID
	singleOwner     *cluster.SingleOwner
	starts          [lists - 1]uint32
	controllerEpoch cluster.ControllerEpoch
	recovering      bool
	annotated       bool
	// quarantined says that the controller last listed the partition, or its topic,
	// without a state. Any state here is an earlier one.
	quarantined bool
}

// noShape is that of a partition of which nothing is known yet.
var noShape = &shape{}

// packed is a partition in a tenth of the space of a [cluster.Partition].
type packed struct {
	*shape
	id             cluster.PartitionID
	leader         cluster.BrokerID
	leaderEpoch    cluster.LeaderEpoch
	partitionEpoch cluster.PartitionEpoch
}

func packedOf(h delta.Head, s *shape) packed {
	return packed{s, h.ID, h.Leader, h.LeaderEpoch, h.PartitionEpoch}
}

// packer packs partitions. A cluster has far fewer sets of replicas than it has
// partitions, so it lets those with equal shapes share one. That spares memory, the
// collector's time, and decoding.
type packer struct {
	recent      delta.Shapes[shape]
	singleOwner *cluster.SingleOwner
	// These are only kept for their memory.
	encoded []byte
	decoded cluster.Partition
}

func (pk *packer) pack(p cluster.Partition) packed {
	p.Annotated = p.Annotated || p.LostStorage != "" || len(p.Queued) > 0
	pk.encoded = delta.AppendShape(pk.encoded[:0], &p)
	s := pk.recent.Find(pk.encoded)
	if s == nil {
		s = pk.newShape(pk.encoded, &p)
	}
	return packedOf(delta.HeadOf(&p), s)
}

// packNext packs the next partition of a message.
func (pk *packer) packNext(in *delta.Reader) packed {
	head, encoded := in.Partition()
	if s := pk.recent.Find(encoded); s != nil {
		return packedOf(head, s)
	}
	if !in.Shape(encoded, &pk.decoded) {
		return packedOf(head, noShape)
	}
	return packedOf(head, pk.newShape(encoded, &pk.decoded))
}

func (pk *packer) newShape(encoded []byte, p *cluster.Partition) *shape {
	all := [lists][]cluster.BrokerID{p.Replicas, p.ISR, p.Adding, p.Removing, p.Offline}
	s := &shape{ids: slices.Concat(all[:]...), controllerEpoch: p.ControllerEpoch, recovering: p.Recovering, annotated: p.Annotated}
	start := 0
	for i := range s.starts {
		start += len(all[i])
		s.starts[i] = uint32(start)
	}
	if p.SingleOwner != nil {
		if pk.singleOwner == nil || *pk.singleOwner != *p.SingleOwner {
			pk.singleOwner = new(*p.SingleOwner)
		}
		s.singleOwner = pk.singleOwner
	}
	pk.recent.Keep(encoded, s)
	return s
}

// setLists replaces the replicas and the ISR, and empties the other lists, which a role does not need.
func (k *packed) setLists(replicas, isr []cluster.BrokerID, recovering bool) {
	s, end := *k.shape, uint32(len(replicas)+len(isr))
	s.ids, s.starts, s.recovering = slices.Concat(replicas, isr), [lists - 1]uint32{uint32(len(replicas)), end, end, end}, recovering
	k.shape = &s
}

// quarantinedShapes has the quarantined form of each shape, so that partitions go on sharing them.
type quarantinedShapes map[*shape]*shape

// mark quarantines a partition. One without a state keeps only its lists and its kind.
func (q quarantinedShapes) mark(p *packed) {
	if !p.hasState() {
		*p = packed{id: p.id, shape: p.shape, leader: cluster.NoBroker}
	}
	if q[p.shape] == nil {
		s := *p.shape
		if !p.hasState() {
			s = shape{ids: s.ids, singleOwner: s.singleOwner, starts: s.starts}
		}
		s.quarantined = true
		q[p.shape] = &s
	}
	p.shape = q[p.shape]
}

// list returns one list, which must not be changed. An empty one is nil.
func (k *shape) list(which int) []cluster.BrokerID { return k.listIn(k.ids, which) }

// listIn returns one list from a copy of the shape's ids.
func (k *shape) listIn(ids []cluster.BrokerID, which int) []cluster.BrokerID {
	start, end := 0, len(ids)
	if which > 0 {
		start = int(k.starts[which-1])
	}
	if which < len(k.starts) {
		end = int(k.starts[which])
	}
	if start == end {
		return nil
	}
	return ids[start:end:end]
}

// hasState is [cluster.Partition.HasState].
func (k *packed) hasState() bool {
	return k.starts[isrList] > k.starts[replicaList] || k.leaderEpoch > 0 || k.controllerEpoch > 0
}

// deleted reports whether this is an update that removes the partition.
func (k *packed) deleted() bool { return k.leader == cluster.LeaderDeleted }

// state returns the partition's state, whose ISR must not be changed.
func (k *packed) state() cluster.PartitionState {
	return cluster.PartitionState{
		Leader: k.leader, LeaderEpoch: k.leaderEpoch, PartitionEpoch: k.partitionEpoch,
		ControllerEpoch: k.controllerEpoch, ISR: k.list(isrList), Recovering: k.recovering,
	}
}

// unpack returns a copy that shares nothing.
func (k *packed) unpack() (p cluster.Partition) {
	k.unpackInto(&p, make([]cluster.BrokerID, len(k.ids)))
	return p
}

// unpackInto is unpack, with ids as the memory for the lists.
func (k *packed) unpackInto(p *cluster.Partition, ids []cluster.BrokerID) {
	copy(ids, k.ids)
	if k.viewIn(p, ids); k.singleOwner != nil {
		p.SingleOwner = new(*k.singleOwner)
	}
}

// view sets all that a node knows of p, whose lists must not be changed.
func (k *packed) view(p *cluster.Partition) { k.viewIn(p, k.ids) }

func (k *packed) viewIn(p *cluster.Partition, ids []cluster.BrokerID) {
	p.ID, p.Leader, p.LeaderEpoch, p.PartitionEpoch = k.id, k.leader, k.leaderEpoch, k.partitionEpoch
	p.Replicas, p.ISR, p.Offline = k.listIn(ids, replicaList), k.listIn(ids, isrList), k.listIn(ids, offlineList)
	p.Adding, p.Removing = k.listIn(ids, addingList), k.listIn(ids, removingList)
	p.ControllerEpoch, p.Recovering, p.Annotated, p.SingleOwner = k.controllerEpoch, k.recovering, k.annotated, k.singleOwner
}

// packedTopic is a topic's partitions, all of them or those that a request lists.
// In a snapshot of the metadata it is never changed.
type packedTopic struct {
	name string
	id   cluster.TopicID
	// In a request, pages are in the sender's order, and several may have one number.
	pages pages
	// kind says whether a request lists them as metadata or as roles.
	kind delta.Kind
	// roles marks the partitions of metadata that are roles of this broker too.
	roles delta.Marks
}

func (t packedTopic) givesRoles() bool { return t.kind == delta.Roles || len(t.roles) > 0 }

// packTopics packs the topics of a request. It cuts their partitions into pages, so
// that the metadata can take those of a new topic without copying them.
func (pk *packer) packTopics(kind delta.Kind, topics []cluster.Topic) []packedTopic {
	all := make([]packedTopic, len(topics))
	for i, t := range topics {
		all[i] = packedTopic{name: t.Name, id: t.ID, kind: kind, pages: make(pages, 0, (len(t.Partitions)+pageSize-1)/pageSize)}
		for rest := t.Partitions; len(rest) > 0; {
			n := 1
			for n < len(rest) && samePage(rest[n-1].ID, rest[n].ID) {
				n++
			}
			next := make(page, n)
			for j := range next {
				next[j] = pk.pack(rest[j])
			}
			all[i].pages, rest = append(all[i].pages, next), rest[n:]
		}
	}
	return all
}
