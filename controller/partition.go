package controller

import (
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/layout"
)

// partition is a cluster.Partition, packed: there can be a million. Its lists
// are replaced, never changed in place, since the brokers' channels share them.
type partition struct {
	topic         *topic
	Replicas, ISR []cluster.BrokerID
	*unusual
	// replicas are those that brokers were last told about.
	replicas []replica

	ID              cluster.PartitionID
	Leader          cluster.BrokerID
	LeaderEpoch     cluster.LeaderEpoch
	PartitionEpoch  cluster.PartitionEpoch
	ControllerEpoch cluster.ControllerEpoch
	Recovering      bool

	phase   fsm.PartitionPhase
	counted tally
	// hasNode and stored say that its node and its state's node exist.
	hasNode, stored bool
	// renew asks for a new leader epoch even if nothing else changes.
	renew              bool
	unsettled, touched bool
	// untold says that it has not been published since it became unsettled. One
	// that an early complete state has carried is sent again only if it changes.
	untold bool
	// newRoles says that its replicas must be told, not only the metadata.
	newRoles bool
}

type replica struct {
	id     cluster.BrokerID
	phase  fsm.ReplicaPhase
	failed bool
	// offline is what brokers were last told.
	offline bool
}

// unusual is what few partitions have. It is replaced, never changed, and all
// that have none of it share usual.
type unusual struct {
	Adding, Removing, Before, Queued []cluster.BrokerID
	LostStorage                      cluster.StorageID
	// extra holds the state's unknown fields.
	extra layout.Extra
}

var usual = &unusual{}

func (p *partition) setUnusual(u unusual) {
	p.unusual = usual
	if len(u.Adding)+len(u.Removing)+len(u.Before)+len(u.Queued)+len(u.LostStorage)+len(u.extra) > 0 {
		p.unusual = new(u)
	}
}

func (p *partition) assignment() cluster.Assignment {
	return cluster.Assignment{Replicas: p.Replicas, Adding: p.Adding, Removing: p.Removing, Before: p.Before}
}

func (p *partition) state() cluster.PartitionState {
	return cluster.PartitionState{
		Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, ControllerEpoch: p.ControllerEpoch,
		ISR: p.ISR, Recovering: p.Recovering, LostStorage: p.LostStorage, Queued: p.Queued,
	}
}

func (p *partition) setState(s cluster.PartitionState, extra layout.Extra) {
	p.Leader, p.LeaderEpoch, p.PartitionEpoch, p.ControllerEpoch = s.Leader, s.LeaderEpoch, s.PartitionEpoch, s.ControllerEpoch
	p.ISR, p.Recovering = s.ISR, s.Recovering
	if slices.Equal(p.ISR, p.Replicas) {
		p.ISR = p.Replicas
	}
	u := *p.unusual
	u.LostStorage, u.Queued, u.extra = s.LostStorage, s.Queued, extra
	p.setUnusual(u)
}

// unpacked returns the partition as fsm takes it.
func (p *partition) unpacked() *cluster.Partition {
	return &cluster.Partition{ID: p.ID, Assignment: p.assignment(), PartitionState: p.state()}
}

// news returns the partition as brokers are told it.
func (p *partition) news() cluster.Partition {
	news := *p.unpacked()
	news.Annotated = p.extra != "" || len(p.Queued) > 0 || p.LostStorage != ""
	for _, rep := range p.replicas {
		if !rep.offline {
			continue
		}
		if i := slices.Index(p.Replicas, rep.id); i >= 0 && news.Offline == nil {
			news.Offline = p.Replicas[i : i+1 : i+1] // a broker's death then allocates nothing here
		} else {
			news.Offline = append(news.Offline, rep.id)
		}
	}
	return news
}

func (p *partition) hasState() bool { return len(p.ISR) > 0 }

func (p *partition) moving() bool { return p.assignment().Moving() }

func (p *partition) name() cluster.TopicPartition {
	return cluster.TopicPartition{Topic: p.topic.name, Partition: p.ID}
}

func (p *partition) statePath() string { return layout.StatePath(p.topic.name, p.ID) }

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

// assign keeps the topic's size in step with its partitions.
func (p *partition) assign(a cluster.Assignment) {
	if len(p.Replicas) > 0 {
		p.topic.size -= layout.AssignmentSize(p.ID, p.assignment())
		p.listReplicas() // those that go must be told, even if p was never published
	}
	p.topic.size += layout.AssignmentSize(p.ID, a)
	u := *p.unusual
	p.Replicas, u.Adding, u.Removing, u.Before = a.Replicas, a.Adding, a.Removing, a.Before
	p.setUnusual(u)
}
