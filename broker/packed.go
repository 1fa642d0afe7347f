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

// shape is what many partitions have in common: all their lists in one slice, and their kind
// of topic. It is never changed, so that they can share it.
type shape struct {
	ids         []cluster.BrokerID
	singleOwner *cluster.SingleOwner
	starts      [lists - 1]uint32 // of each list but the first
}

// noShape is that of a partition of which nothing is known yet.
var noShape = &shape{}

// packed is a partition in a seventh of the space of a [cluster.Partition].
type packed struct {
	*shape
	id              cluster.PartitionID
	leader          cluster.BrokerID
	leaderEpoch     cluster.LeaderEpoch
	partitionEpoch  cluster.PartitionEpoch
	controllerEpoch cluster.ControllerEpoch
	recovering      bool
	annotated       bool
	// quarantined says that the controller last listed the partition, or its topic,
	// without a state. Any state here is an earlier one.
	quarantined bool
}

// packer packs partitions. A cluster has far fewer sets of replicas than it has
// partitions, so it lets those with equal lists share them. That spares both memory
// and the collector's time.
type packer struct {
	scratch     []cluster.BrokerID
	singleOwner *cluster.SingleOwner
	// recent holds the latest shape for each value of a small hash.
	recent [1 << 10]*shape
}

func (pk *packer) pack(p *cluster.Partition) packed {
	k := packed{
		id: p.ID, leader: p.Leader, leaderEpoch: p.LeaderEpoch, partitionEpoch: p.PartitionEpoch,
		controllerEpoch: p.ControllerEpoch, recovering: p.Recovering,
		annotated: p.Annotated || p.LostStorage != "" || len(p.Queued) > 0,
	}
	next := shape{ids: pk.scratch[:0]}
	if p.SingleOwner != nil {
		if pk.singleOwner == nil || *pk.singleOwner != *p.SingleOwner {
			pk.singleOwner = new(*p.SingleOwner)
		}
		next.singleOwner = pk.singleOwner
	}
	var hash uint32
	for i, list := range [lists]*[]cluster.BrokerID{&p.Replicas, &p.ISR, &p.Adding, &p.Removing, &p.Offline} {
		for _, id := range *list {
			next.ids, hash = append(next.ids, id), (hash+uint32(id)+1)*0x9e3779b1
		}
		if i < len(next.starts) {
			next.starts[i] = uint32(len(next.ids))
		}
	}
	shared := &pk.recent[hash>>22]
	if k.shape = *shared; k.shape == nil || k.starts != next.starts || k.singleOwner != next.singleOwner || !slices.Equal(k.ids, next.ids) {
		k.shape = &shape{slices.Clone(next.ids), next.singleOwner, next.starts}
		*shared, pk.scratch = k.shape, next.ids
	}
	return k
}

// setLists replaces the replicas and the ISR, and empties the other lists, which a role does not need.
func (k *packed) setLists(replicas, isr []cluster.BrokerID) {
	end := uint32(len(replicas) + len(isr))
	k.shape = &shape{slices.Concat(replicas, isr), k.singleOwner, [lists - 1]uint32{uint32(len(replicas)), end, end, end}}
}

// clone returns a shape that shares nothing.
func (k shape) clone() shape {
	if k.ids = slices.Clone(k.ids); k.singleOwner != nil {
		k.singleOwner = new(*k.singleOwner)
	}
	return k
}

// list returns one list, which must not be changed. An empty one is nil.
func (k *shape) list(which int) []cluster.BrokerID {
	start, end := 0, len(k.ids)
	if which > 0 {
		start = int(k.starts[which-1])
	}
	if which < len(k.starts) {
		end = int(k.starts[which])
	}
	if start == end {
		return nil
	}
	return k.ids[start:end:end]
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
func (k packed) unpack() (p cluster.Partition) {
	k.shape = new(k.clone())
	k.view(&p)
	return p
}

// view sets p to the partition, whose lists must not be changed.
func (k *packed) view(p *cluster.Partition) {
	*p = cluster.Partition{
		ID:             k.id,
		Assignment:     cluster.Assignment{Replicas: k.list(replicaList), Adding: k.list(addingList), Removing: k.list(removingList)},
		PartitionState: k.state(),
		Offline:        k.list(offlineList),
		SingleOwner:    k.singleOwner,
		Annotated:      k.annotated,
	}
}

// packedTopic is a topic's partitions, all of them or those that a request lists.
// In a snapshot of the metadata it is never changed.
type packedTopic struct {
	name string
	id   cluster.TopicID
	// In a request, pages are in the sender's order, and several may have one number.
	pages pages
	// kind is that of the record which it came in, if any.
	kind delta.Kind
}

// packTopics packs the topics of a request. It cuts their partitions into pages, so
// that the metadata can take those of a new topic without copying them.
func (pk *packer) packTopics(topics []cluster.Topic) []packedTopic {
	all := make([]packedTopic, len(topics))
	for i, t := range topics {
		all[i] = packedTopic{name: t.Name, id: t.ID, pages: make(pages, 0, (len(t.Partitions)+pageSize-1)/pageSize)}
		for rest := t.Partitions; len(rest) > 0; {
			n := 1
			for n < len(rest) && samePage(rest[n-1].ID, rest[n].ID) {
				n++
			}
			next := make(page, n)
			for j := range next {
				next[j] = pk.pack(&rest[j])
			}
			all[i].pages, rest = append(all[i].pages, next), rest[n:]
		}
	}
	return all
}
