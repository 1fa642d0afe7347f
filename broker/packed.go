package broker

import (
	"slices"

	"github.com/regent/regent/cluster"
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

// packed is a partition in a third of the space of a [cluster.Partition], with
// one allocation for all of its lists.
type packed struct {
	ids             []cluster.BrokerID // never changed, so copies may share it
	starts          [lists - 1]uint32  // of each list but the first
	id              cluster.PartitionID
	leader          cluster.BrokerID
	leaderEpoch     cluster.LeaderEpoch
	partitionEpoch  cluster.PartitionEpoch
	controllerEpoch cluster.ControllerEpoch
	recovering      bool
	annotated       bool
	// quarantined says that the controller last listed the partition without a state.
	quarantined bool
}

func pack(p *cluster.Partition) packed {
	k := packed{
		id: p.ID, leader: p.Leader, leaderEpoch: p.LeaderEpoch, partitionEpoch: p.PartitionEpoch,
		controllerEpoch: p.ControllerEpoch, recovering: p.Recovering,
		annotated: p.Annotated || p.LostStorage != "" || len(p.Queued) > 0,
	}
	k.setLists([lists][]cluster.BrokerID{p.Replicas, p.ISR, p.Adding, p.Removing, p.Offline})
	return k
}

func (k *packed) setLists(all [lists][]cluster.BrokerID) {
	k.ids = slices.Concat(all[:]...)
	start := 0
	for i := range k.starts {
		start += len(all[i])
		k.starts[i] = uint32(start)
	}
}

// list returns one list, not to be changed; nil if it is empty.
func (k *packed) list(which int) []cluster.BrokerID {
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

// unpack returns a copy that shares nothing.
func (k packed) unpack() cluster.Partition {
	k.ids = slices.Clone(k.ids)
	return cluster.Partition{
		ID:         k.id,
		Assignment: cluster.Assignment{Replicas: k.list(replicaList), Adding: k.list(addingList), Removing: k.list(removingList)},
		PartitionState: cluster.PartitionState{
			Leader: k.leader, LeaderEpoch: k.leaderEpoch, PartitionEpoch: k.partitionEpoch,
			ControllerEpoch: k.controllerEpoch, ISR: k.list(isrList), Recovering: k.recovering,
		},
		Offline:   k.list(offlineList),
		Annotated: k.annotated,
	}
}

func (k *packed) hasState() bool {
	return len(k.list(isrList)) > 0 || k.leaderEpoch > 0 || k.controllerEpoch > 0
}
