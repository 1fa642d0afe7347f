package broker

import (
	"context"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
)

const (
	// Regent's controller asks again about a deletion, and holds back the broker's
	// other roles while it waits for an answer.
	deleteMoment = 50 * time.Millisecond
	// Kafka's controller never asks again, and waits 30 s for an answer.
	deleteKafka = 25 * time.Second
)

// validatePartition guards services that make file names of partitions.
func validatePartition(tp cluster.TopicPartition) error {
	if tp.Partition < 0 {
		return cluster.ErrUnknownTopicOrPartition.Errorf("partition number %d is negative", tp.Partition)
	}
	return cluster.ValidateTopicName(tp.Topic)
}

func (m *Member) leaderAndISR(ctx context.Context, from cluster.Peer, req *cluster.LeaderAndISRRequest) (cluster.Response, error) {
	resp := &cluster.LeaderAndISRResponse{}
	err := m.controlInChunks(ctx, from, req.Control, &m.chunks.roles, chunk{req.Complete, req.More, req.Topics}, func(req chunk) {
		if req.Complete {
			m.startOver()
		}
		keeps := m.self.Has(cluster.FeatureChunks)
		for _, t := range req.Topics {
			if held := m.held[t.Name]; keeps && held != nil && len(t.Partitions) == 0 {
				for _, r := range held.replicas {
					m.keepQuarantined(r, t.ID, resp)
				}
			}
			for i := range t.Partitions {
				p := &t.Partitions[i]
				tp := cluster.TopicPartition{Topic: t.Name, Partition: p.ID}
				if keeps && !p.HasState() {
					m.keepQuarantined(m.replica(tp), t.ID, resp)
					continue
				}
				if err := m.assign(Replica{tp, t.ID}, p, req.Complete); err != nil {
					resp.Refused = append(resp.Refused, cluster.PartitionResult{TopicPartition: tp, Err: err})
				}
			}
		}
		if req.Complete {
			m.suspectOmitted()
		}
	})
	if err != nil {
		return nil, err
	}
	return resp, nil
}

func (m *Member) keepQuarantined(r *replica, id cluster.TopicID, resp *cluster.LeaderAndISRResponse) {
	if r == nil || !sameTopic(r.id, id) {
		return
	}
	r.omitted, r.quarantined = false, true
	delete(m.strays, r)
	if err := m.failure(r); err != nil {
		resp.Refused = append(resp.Refused, cluster.PartitionResult{TopicPartition: r.name(), Err: cluster.ErrStorage.Errorf("%v has failed: %v", r.name(), err)})
	}
}

// assign takes the controller's word for one partition.
func (m *Member) assign(name Replica, p *cluster.Partition, complete bool) error {
	if err := validatePartition(name.TopicPartition); err != nil {
		return err
	}
	if m.self.ControllerOnly || !slices.Contains(p.Replicas, m.self.ID) {
		return cluster.ErrUnknownTopicOrPartition.Errorf("broker %d is no replica of %v", m.self.ID, name.TopicPartition)
	}
	r := m.claimReplica(name)
	r.omitted, r.quarantined = false, false
	delete(m.strays, r)

	switch sameEpoch := r.kind != 0 && p.LeaderEpoch == r.state.leaderEpoch; {
	case r.kind != 0 && p.LeaderEpoch < r.state.leaderEpoch:
		if complete {
			m.noteWentBack("the leader epoch of "+r.name().String(), int64(p.LeaderEpoch), int64(r.state.leaderEpoch))
		}
		return r.fenced(p.LeaderEpoch)
	case sameEpoch && r.active() && p.Leader != r.state.leader:
		return cluster.ErrFencedLeaderEpoch.Errorf("leader epoch %d of %v belongs to leader %d", p.LeaderEpoch, r.name(), r.state.leader)
	case sameEpoch && r.active():
		m.adopt(r, &p.PartitionState)
		if !slices.Equal(p.Replicas, r.state.list(replicaList)) {
			r.state.setLists([lists][]cluster.BrokerID{p.Replicas, r.state.list(isrList)})
			m.supersede(r)
		}
	default:
		m.resolve(r, ErrReplaced)
		r.kind, r.state = Follow, pack(p)
		if p.Leader == m.self.ID {
			r.kind = Lead
		}
		m.supersede(r)
	}
	m.adoptFromView(r)
	if err := m.failure(r); err != nil {
		return cluster.ErrStorage.Errorf("%v has failed: %v", r.name(), err)
	}
	return nil
}

// adoptFromView catches a role up with metadata that has overtaken it, and that
// nobody will send again.
func (m *Member) adoptFromView(r *replica) {
	p := m.view.partition(r.name())
	if p != nil && p.partitionEpoch > r.state.partitionEpoch && sameTopic(r.id, m.view.topics[r.topic.name].id) {
		newer := p.unpack()
		m.adopt(r, &newer.PartitionState)
	}
}

func (m *Member) updateMetadata(ctx context.Context, from cluster.Peer, req *cluster.UpdateMetadataRequest) (cluster.Response, error) {
	control, brokers := req.Control, req.Brokers
	err := m.controlInChunks(ctx, from, control, &m.chunks.metadata, chunk{req.Complete, req.More, req.Topics}, func(req chunk) {
		v := &m.view
		v.complete = req.Complete || v.complete && v.source == control
		v.source = control
		arrived := v.setBrokers(brokers)
		before := v.topics
		if req.Complete {
			v.topics, v.names = map[string]*viewTopic{}, map[cluster.TopicID]string{}
		}
		for i := range req.Topics {
			m.mergeTopic(&req.Topics[i], before[req.Topics[i].Name])
		}
		if req.Complete {
			for name := range before {
				m.forgetSettings(name)
			}
		}
		if arrived {
			for r := range m.replicas() {
				r.notify()
			}
		}
		m.reroute()
	})
	if err != nil {
		return nil, err
	}
	return &cluster.UpdateMetadataResponse{}, nil
}

func (m *Member) mergeTopic(update *cluster.Topic, before *viewTopic) {
	if cluster.ValidateTopicName(update.Name) != nil {
		return
	}
	m.view.merge(update)
	if m.self.Has(cluster.FeatureChunks) {
		m.view.keepQuarantined(update, before)
	}
	if now := m.view.topics[update.Name]; now == nil {
		m.forgetSettings(update.Name)
	} else if before == nil || before.id != now.id {
		m.wantSettings(topicEntity(update.Name)) // a topic's first settings have no notice
	}
	held := m.held[update.Name]
	for i := range update.Partitions {
		p := &update.Partitions[i]
		if r := held.replica(p.ID); r != nil && sameTopic(r.id, update.ID) && !m.adopt(r, &p.PartitionState) {
			r.notify() // an offline replica may be back
		}
	}
}

func (m *Member) stopReplicas(ctx context.Context, from cluster.Peer, req *cluster.StopReplicaRequest) (cluster.Response, error) {
	resp := &cluster.StopReplicaResponse{}
	refuse := func(tp cluster.TopicPartition, err error) {
		resp.Refused = append(resp.Refused, cluster.PartitionResult{TopicPartition: tp, Err: err})
	}
	var awaited []*deletion
	patience := deleteMoment
	err := m.control(ctx, from, req.Control, func() {
		for _, stop := range req.Replicas {
			if d, err := m.stopReplica(stop); err != nil {
				refuse(stop.TopicPartition, err)
			} else if d != nil {
				awaited = append(awaited, d)
			}
			if stop.TopicID.IsZero() {
				patience = deleteKafka
			}
		}
	})
	if err != nil {
		return nil, err
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	rest := awaited
	m.await(ctx, patience, func() bool {
		for len(rest) > 0 && (rest[0].done || rest[0].err != nil) {
			rest = rest[1:]
		}
		return len(rest) == 0
	})
	for _, d := range awaited {
		switch {
		case d.done:
			m.forgetDeletion(d)
		case d.err != nil:
			refuse(d.TopicPartition, cluster.ErrStorage.Errorf("cannot delete %v: %v", d.TopicPartition, d.err))
		default:
			refuse(d.TopicPartition, cluster.ErrTimedOut)
		}
	}
	return resp, nil
}

// stopReplica returns the deletion that the answer depends on, if any.
func (m *Member) stopReplica(stop cluster.ReplicaStop) (*deletion, error) {
	if err := validatePartition(stop.TopicPartition); err != nil {
		return nil, err
	}
	r := m.replica(stop.TopicPartition)
	meant := r != nil && sameTopic(r.id, stop.TopicID)
	if meant && r.kind != 0 && stop.LeaderEpoch >= 0 && stop.LeaderEpoch < r.state.leaderEpoch {
		return nil, r.fenced(stop.LeaderEpoch)
	}
	switch {
	case m.self.ControllerOnly:
	case stop.Delete:
		return m.deleteOnRequest(Replica{stop.TopicPartition, stop.TopicID}), nil
	case meant && r.kind != 0:
		r.state.leaderEpoch = max(r.state.leaderEpoch, stop.LeaderEpoch)
		if r.active() {
			m.resolve(r, ErrReplaced)
			r.kind, r.state.leader = Stop, cluster.NoBroker
			m.supersede(r)
		}
	}
	return nil, nil
}
