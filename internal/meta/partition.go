package meta

import (
	"slices"

	"github.com/regent/regent/cluster"
)

// Extra holds the parts of a stored value that this release does not know, so
// that a rewrite keeps them. It is "" if there are none.
type Extra string

// Partition is a [cluster.Partition] in under half the space, since there can be
// millions. It is never changed once it is made, so the controller, the backlog
// of every node and any snapshot share one copy, without a lock.
type Partition struct {
	Replicas, ISR []cluster.BrokerID
	*Rare

	ID              cluster.PartitionID
	Leader          cluster.BrokerID
	LeaderEpoch     cluster.LeaderEpoch
	PartitionEpoch  cluster.PartitionEpoch
	ControllerEpoch cluster.ControllerEpoch
	Recovering      bool
}

// Rare is what few partitions have. All the others share one empty value.
type Rare struct {
	Adding, Removing, Before, Queued []cluster.BrokerID
	// Failed lists the replicas that their brokers have reported as failed. It is
	// the one field that is not stored.
	Failed      []cluster.BrokerID
	LostStorage cluster.StorageID
	Extra       Extra
	// SingleOwner is stored with the topic, and shared by all its partitions.
	SingleOwner *cluster.SingleOwner
}

var nothingRare = &Rare{}

// NewPartition returns a partition that has no state yet.
func NewPartition(id cluster.PartitionID, a cluster.Assignment) *Partition {
	p := &Partition{ID: id, Leader: cluster.NoBroker, Replicas: a.Replicas}
	return p.with(&Rare{Adding: a.Adding, Removing: a.Removing, Before: a.Before})
}

// WithAssignment returns a copy of p that has the given assignment.
func (p Partition) WithAssignment(a cluster.Assignment) *Partition {
	rare := *p.Rare
	p.Replicas, rare.Adding, rare.Removing, rare.Before = a.Replicas, a.Adding, a.Removing, a.Before
	rare.Failed = slices.DeleteFunc(slices.Clone(rare.Failed), func(id cluster.BrokerID) bool { return !slices.Contains(a.Replicas, id) })
	return p.with(&rare)
}

// WithState returns a copy of p that has the given state.
func (p Partition) WithState(s cluster.PartitionState, extra Extra) *Partition {
	rare := *p.Rare
	p.Leader, p.LeaderEpoch, p.PartitionEpoch, p.ControllerEpoch = s.Leader, s.LeaderEpoch, s.PartitionEpoch, s.ControllerEpoch
	p.ISR, p.Recovering, rare.LostStorage, rare.Queued, rare.Extra = s.ISR, s.Recovering, s.LostStorage, s.Queued, extra
	if rare.SingleOwner != nil {
		p.Rare = new(rare)
		return p.WithAssignment(ShardAssignment(p.Assignment(), s))
	}
	return p.with(&rare)
}

// WithFailure returns a copy of p in which a replica has failed, or has not.
func (p Partition) WithFailure(id cluster.BrokerID, failed bool) *Partition {
	rare := *p.Rare
	rare.Failed = slices.DeleteFunc(slices.Clone(rare.Failed), func(other cluster.BrokerID) bool { return other == id })
	if failed {
		rare.Failed = append(rare.Failed, id)
	}
	return p.with(&rare)
}

func (p *Partition) with(r *Rare) *Partition {
	p.Rare = nothingRare
	if len(r.Adding)+len(r.Removing)+len(r.Before)+len(r.Queued)+len(r.Failed)+len(r.LostStorage)+len(r.Extra) > 0 || r.SingleOwner != nil {
		p.Rare = new(*r)
	}
	if slices.Equal(p.ISR, p.Replicas) {
		p.ISR = p.Replicas // One list then serves for both.
	}
	return p
}

// Assignment returns the partition's assignment.
func (p *Partition) Assignment() cluster.Assignment {
	return cluster.Assignment{Replicas: p.Replicas, Adding: p.Adding, Removing: p.Removing, Before: p.Before}
}

// State returns the partition's state.
func (p *Partition) State() cluster.PartitionState {
	return cluster.PartitionState{
		Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, ControllerEpoch: p.ControllerEpoch,
		ISR: p.ISR, Recovering: p.Recovering, LostStorage: p.LostStorage, Queued: p.Queued,
	}
}

// Unpack returns the partition without Offline. The result shares p's lists.
func (p *Partition) Unpack() (whole cluster.Partition) {
	p.UnpackInto(&whole)
	return whole
}

// UnpackInto is Unpack for loops over many partitions, which it spares a copy of each.
func (p *Partition) UnpackInto(whole *cluster.Partition) {
	whole.ID, whole.Leader, whole.LeaderEpoch, whole.PartitionEpoch = p.ID, p.Leader, p.LeaderEpoch, p.PartitionEpoch
	whole.Replicas, whole.ISR, whole.ControllerEpoch, whole.Recovering = p.Replicas, p.ISR, p.ControllerEpoch, p.Recovering
	whole.Adding, whole.Removing, whole.Before, whole.Queued = p.Adding, p.Removing, p.Before, p.Queued
	whole.LostStorage, whole.SingleOwner = p.LostStorage, p.SingleOwner
	whole.Annotated = p.Extra != "" || len(p.Queued) > 0 || p.LostStorage != ""
}

// HasState is [cluster.Partition.HasState].
func (p *Partition) HasState() bool {
	return len(p.ISR) > 0 || p.LeaderEpoch > 0 || p.ControllerEpoch > 0
}

// Moving is [cluster.Assignment.Moving].
func (p *Partition) Moving() bool { return len(p.Adding) > 0 || len(p.Removing) > 0 }
