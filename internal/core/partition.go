package core

import (
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/meta"
)

// partition is the controller's copy of a partition, and what is left to do about it.
type partition struct {
	// Partition is what the store holds. It is replaced at each change.
	*meta.Partition
	topic *topic
	// replicas are those that brokers were last told about.
	replicas []replica
	// decided is the generation of the membership that it was last reconciled with.
	decided generation

	presence meta.Presence
	phase    fsm.PartitionPhase
	counted  tally

	// dirty says that it must be reconciled. It waits for that in its lane, unless it
	// is unread: then its state must be read first.
	dirty, unread bool
	lane          lane
	quarantined   bool
	// needsNewEpoch asks for a new leader epoch even if nothing else changes.
	needsNewEpoch bool
	// undecided says that it was last found to be [fsm.Situation.Undecided].
	undecided bool

	// changed says that brokers must hear of it once it has been reconciled, and
	// newRoles that its replicas must, not only the metadata. pending says that it
	// is in its topic's list of that name.
	changed, newRoles, pending bool
	// unannounced says that it is new to the brokers' metadata.
	unannounced bool
}

type replica struct {
	id    cluster.BrokerID
	phase fsm.ReplicaPhase
}

// managed reports whether decisions are made for the partition.
func (p *partition) managed() bool { return !p.quarantined && p.topic.managed() }

// fitToAnnounce is false while its state is in doubt, or must get a new leader epoch first.
func (p *partition) fitToAnnounce() bool { return p.managed() && !p.unread && !p.needsNewEpoch }

func (p *partition) name() cluster.TopicPartition {
	return cluster.TopicPartition{Topic: p.topic.Name, Partition: p.ID}
}

func (p *partition) key() meta.Key {
	return meta.Key{Kind: meta.State, Topic: p.topic.Name, Partition: p.ID}
}

// whole returns the partition as package fsm takes it.
func (p *partition) whole() *cluster.Partition {
	return &cluster.Partition{ID: p.ID, Assignment: p.Assignment(), PartitionState: p.State(), SingleOwner: p.SingleOwner}
}

// waitsToMove reports whether it has a queued move that has not begun.
func (p *partition) waitsToMove() bool { return len(p.Queued) > 0 && fsm.Waiting(p.whole()) }

// setDirty keeps the topic's counts in step.
func (p *partition) setDirty(dirty bool) {
	if p.dirty == dirty {
		return
	}
	step := -1
	if p.dirty = dirty; dirty {
		step = 1
	}
	if p.topic.dirty += step; p.unannounced {
		p.topic.dirtyNew += step
	}
}

func (p *partition) setUnannounced(unannounced bool) {
	dirty := p.dirty
	p.setDirty(false)
	p.unannounced = unannounced
	p.setDirty(dirty)
}

func (p *partition) replica(id cluster.BrokerID) *replica {
	for i := range p.replicas {
		if p.replicas[i].id == id {
			return &p.replicas[i]
		}
	}
	return nil
}

// listReplicas adds the assigned replicas that p.replicas lacks.
func (p *partition) listReplicas() {
	if p.replicas == nil {
		p.replicas = make([]replica, 0, len(p.Replicas))
	}
	for _, id := range p.Replicas {
		if p.replica(id) == nil {
			p.replicas = append(p.replicas, replica{id: id})
		}
	}
}
