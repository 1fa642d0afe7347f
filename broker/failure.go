package broker

import (
	"context"
	"errors"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/metastore"
)

// ReportFailed says that a replica can no longer be served, as after a disk
// error. The context of its [Change] ends, and the controller takes it offline.
// Until [Member.ReportHealthy] or a restart, the handler is only told to stop or
// delete it. A partition that the broker does not hold is ignored.
func (m *Member) ReportFailed(tp cluster.TopicPartition, cause error) {
	s := m.replicas
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.replica(tp); r != nil {
		s.failReplica(r, cause)
	}
}

// ReportHealthy undoes a failure. The handler is given the replica's current
// role, and the controller brings it back online. The replica must still have all
// the data that it acknowledged: as the last of an ISR it leads again.
func (m *Member) ReportHealthy(tp cluster.TopicPartition) {
	s := m.replicas
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.replica(tp)
	if r == nil || r.failure == nil {
		return
	}
	s.log.Info("a replica is healthy again", "partition", tp)
	r.failure = nil
	if r.active() {
		s.supersede(r)
	}
	s.healthChanged.send()
}

func orUnnamed(cause error) error {
	if cause == nil {
		return errors.New("the service gave no cause")
	}
	return cause
}

func (s *replicaSet) failReplica(r *replica, cause error) {
	if r.failure != nil {
		return
	}
	r.failure = &replicaFailure{orUnnamed(cause)}
	s.log.Error("a replica has failed", "partition", r.name(), "error", r.failure.cause)
	if r.tenure != nil {
		r.tenure.failedAt = time.Now()
	}
	if r.active() {
		r.retire(s.storageError(r))
	}
	s.healthChanged.send()
}

// failure returns why a replica counts as failed, which it also does while the
// deletion before its role fails.
func (s *replicaSet) failure(r *replica) error {
	if r.failure != nil {
		return r.failure.cause
	}
	if d := s.deletions.of(r.name()); d != nil {
		return d.err
	}
	return nil
}

// storageError is how the controller is told of a failure. It is nil for a healthy replica.
func (s *replicaSet) storageError(r *replica) error {
	if err := s.failure(r); err != nil {
		return cluster.ErrStorage.Errorf("%v has failed: %v", r.name(), err)
	}
	return nil
}

// announceHealth has the controller ask which of the replicas have failed.
func (p *process) announceHealth(ctx context.Context, s *metastore.Session) error {
	return s.AnnounceReplicaHealth(ctx, p.self.ID)
}
