package broker

import (
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/delta"
)

// This file applies the controller's requests to the replica set.

// validatePartition guards services that make file names of partitions.
func validatePartition(tp cluster.TopicPartition) error {
	if tp.Partition < 0 {
		return cluster.ErrUnknownTopicOrPartition.Errorf("partition number %d is negative", tp.Partition)
	}
	return cluster.ValidateTopicName(tp.Topic)
}

// applyRoles takes the lock, applies the roles that a request gives, and returns its refusals.
func (s *replicaSet) applyRoles(req controlRequest) (refused []cluster.PartitionResult) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.broadcast()
	step := s.stepper()
	note := func(name Replica, err error) {
		if err != nil {
			refused = append(refused, cluster.PartitionResult{TopicPartition: name.TopicPartition, Err: err})
		}
	}
	for i := range req.topics {
		t := &req.topics[i]
		if !t.givesRoles() {
			continue
		}
		name := Replica{cluster.TopicPartition{Topic: t.name}, t.id}
		if held := s.topic(t.name); held != nil && req.keepsQuarantined && len(t.pages) == 0 {
			for r := range held.replicas.all() {
				name.Partition = r.state.id
				step.next()
				note(name, s.keepQuarantined(name, req.complete))
			}
		}
		// Marked roles are the metadata itself, so it cannot be ahead of them.
		var described *packedTopic
		if t.kind == delta.Roles {
			described = s.metadata.load().topic(t.name)
		}
		validName, place := cluster.ValidateTopicName(t.name) == nil, -1
		for p := range t.pages.all() {
			place++
			if t.kind != delta.Roles && !t.roles.Has(place) {
				continue
			}
			step.next()
			name.Partition = p.id
			switch {
			case req.keepsQuarantined && (p.quarantined || !p.hasState()):
				note(name, s.keepQuarantined(name, req.complete))
			case !validName || p.id < 0:
				note(name, validatePartition(name.TopicPartition))
			default:
				note(name, s.assign(name, p, described, req.complete))
			}
		}
	}
	if req.complete {
		s.suspectOmitted()
	}
	return refused
}

// keepQuarantined leaves a replica and its role as they are.
func (s *replicaSet) keepQuarantined(name Replica, complete bool) error {
	r := s.replica(name.TopicPartition)
	if r == nil || !sameTopic(r.id, name.TopicID) {
		return nil
	}
	r.listed, r.unmanaged = complete, true
	delete(s.deletions.strays, r)
	return s.storageError(r)
}

// assign takes the controller's word for one partition, whose name is valid. described is its
// topic in the metadata, or nil.
func (s *replicaSet) assign(name Replica, p *packed, described *packedTopic, complete bool) error {
	replicas := p.list(replicaList)
	if s.self.ControllerOnly || !slices.Contains(replicas, s.self.ID) {
		return cluster.ErrUnknownTopicOrPartition.Errorf("broker %d is no replica of %v", s.self.ID, name.TopicPartition)
	}
	if p.singleOwner != nil {
		return s.assignShard(name, p, complete)
	}
	r := s.claimReplica(name)
	r.listed, r.unmanaged = complete, false
	delete(s.deletions.strays, r)

	switch sameEpoch := r.kind != 0 && p.leaderEpoch == r.state.leaderEpoch; {
	case r.kind != 0 && p.leaderEpoch < r.state.leaderEpoch:
		if complete {
			s.epochs.noteWentBack("the leader epoch of "+r.name().String(), int64(p.leaderEpoch), int64(r.state.leaderEpoch))
		}
		return r.fenced(p.leaderEpoch)
	case sameEpoch && r.active() && p.leader != r.state.leader:
		return cluster.ErrFencedLeaderEpoch.Errorf("leader epoch %d of %v belongs to leader %d", p.leaderEpoch, r.name(), r.state.leader)
	case sameEpoch && r.active():
		s.proposals.adoptPacked(r, p)
		if !slices.Equal(replicas, r.state.list(replicaList)) {
			r.state.setLists(replicas, r.state.list(isrList), r.state.recovering)
			s.supersede(r)
		}
	default:
		s.proposals.resolve(r, ErrReplaced)
		r.kind, r.state = Follow, *p
		if p.leader == s.self.ID {
			r.kind = Lead
		}
		s.supersede(r)
	}
	// The metadata may have overtaken the role, and nobody will send that state again.
	if described != nil && sameTopic(described.id, r.id) {
		if newer := described.pages.find(p.id); newer != nil {
			s.proposals.adoptPacked(r, newer)
		}
	}
	return s.storageError(r)
}

// claimReplica returns the replica that a role is for. One of another topic under
// the same name makes way for it.
func (s *replicaSet) claimReplica(name Replica) *replica {
	r, d := s.replica(name.TopicPartition), s.deletions.of(name.TopicPartition)
	if d != nil && (d.done || d.suspicion != nil && d.TopicID == name.TopicID) {
		s.deletions.forget(d)
	}
	if r != nil && !sameTopic(r.id, name.TopicID) {
		// With a deletion before it, r's role was held back, and the service has nothing of it.
		if d == nil {
			s.deletions.suspectReplaced(Replica{r.name(), r.id})
		}
		s.release(r)
		r = nil
	}
	if r == nil {
		r = s.hold(name)
	}
	if r.id.IsZero() {
		r.id = name.TopicID
	}
	if t := r.topic; t.settingsRead == 0 || t.id != r.id {
		t.id, t.settingsRead, t.hasSettings = r.id, s.settings.want(t.name), false
	}
	return r
}

// suspectOmitted follows a complete state, and has the store asked about the replicas that it left out.
func (s *replicaSet) suspectOmitted() {
	for r := range s.all() {
		switch {
		case r.listed:
		case r.tenure != nil:
			s.dismiss(r, r.state.leaderEpoch) // A shard leaves nothing here to delete.
		default:
			r.unmanaged = true
			s.deletions.suspectStray(r)
		}
		r.listed = false
	}
	// Deletes go ahead of a complete state, so nobody will ask about those that are done.
	step := s.stepper()
	for _, d := range s.deletions.byPartition {
		if step.next(); d.done {
			s.deletions.forget(d)
		}
	}
}

// applyMetadata takes the lock, publishes the next snapshot, and brings the roles up
// to date with it. A small update does both at once, so that no role seems older than
// the metadata.
func (s *replicaSet) applyMetadata(u *metadataUpdate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.broadcast()
	s.metadata.store(u.next)
	step := s.stepper()
	for i := range u.request.topics {
		step.next()
		t := &u.request.topics[i]
		held := s.held[t.name]
		if held == nil || t.kind == delta.Roles {
			continue
		}
		for p := range t.pages.all() {
			step.next()
			if r := held.replica(p.id); r != nil && sameTopic(r.id, t.id) && !s.proposals.adoptPacked(r, p) {
				r.notify() // an offline replica may be back
			}
		}
	}
	for _, name := range u.removed {
		step.next()
		s.forgetSettings(name)
	}
	for _, name := range u.added {
		step.next()
		s.settings.want(name) // a topic's first settings have no notice
	}
	if u.brokerArrived {
		s.reviews.batch(func() {
			for r := range s.all() {
				r.notify()
			}
		})
	}
}

// applyStops takes the lock and applies a StopReplica request. It returns the
// deletions that the answer depends on, and the refusals so far.
func (s *replicaSet) applyStops(stops []cluster.ReplicaStop) (deletions []*deletion, refused []cluster.PartitionResult) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.broadcast()
	step := s.stepper()
	for _, stop := range stops {
		step.next()
		if d, err := s.stopReplica(stop); err != nil {
			refused = append(refused, cluster.PartitionResult{TopicPartition: stop.TopicPartition, Err: err})
		} else if d != nil {
			deletions = append(deletions, d)
		}
	}
	return deletions, refused
}

func (s *replicaSet) stopReplica(stop cluster.ReplicaStop) (*deletion, error) {
	if err := validatePartition(stop.TopicPartition); err != nil {
		return nil, err
	}
	r := s.replica(stop.TopicPartition)
	meant := r != nil && sameTopic(r.id, stop.TopicID)
	if meant && r.kind != 0 && stop.LeaderEpoch >= 0 && stop.LeaderEpoch < r.state.leaderEpoch {
		return nil, r.fenced(stop.LeaderEpoch)
	}
	switch {
	case s.self.ControllerOnly:
	case stop.Delete:
		return s.deleteOnRequest(Replica{stop.TopicPartition, stop.TopicID}), nil
	case meant && r.tenure != nil:
		s.dismiss(r, stop.LeaderEpoch)
	case meant && r.kind != 0:
		r.state.leaderEpoch = max(r.state.leaderEpoch, stop.LeaderEpoch)
		if r.active() {
			s.proposals.resolve(r, ErrReplaced)
			r.kind, r.state.leader = Stop, cluster.NoBroker
			s.supersede(r)
		}
	}
	return nil, nil
}
