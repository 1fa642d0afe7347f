package broker

import (
	"context"
	"errors"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// ReportFailed says that a replica can no longer be served, as after a disk
// error. The context of its [Change] ends, and the controller takes it offline.
// Until [Member.ReportHealthy] or a restart, the handler is only told to stop or
// delete it. A partition that the broker does not hold is ignored.
func (m *Member) ReportFailed(tp cluster.TopicPartition, cause error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r := m.replica(tp); r != nil {
		m.failReplica(r, cause)
	}
}

// ReportHealthy undoes a failure. The handler is given the replica's current
// role, and the controller brings it back online. The replica must still have all
// the data that it acknowledged: as the last of an ISR it leads again.
func (m *Member) ReportHealthy(tp cluster.TopicPartition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.replica(tp)
	if r == nil || r.failure == nil {
		return
	}
	m.log.Info("a replica is healthy again", "partition", tp)
	r.failure = nil
	if r.active() {
		m.supersede(r)
	}
	m.wake.failures.ring()
}

func orUnnamed(cause error) error {
	if cause == nil {
		return errors.New("the service gave no cause")
	}
	return cause
}

func (m *Member) failReplica(r *replica, cause error) {
	if r.failure != nil {
		return
	}
	r.failure = orUnnamed(cause)
	m.log.Error("a replica has failed", "partition", r.name(), "error", r.failure)
	if r.active() {
		r.retire(cluster.ErrStorage.Errorf("%v has failed: %v", r.name(), r.failure))
	}
	m.wake.failures.ring()
}

// failure also counts a role as failed while the deletion before it fails.
func (m *Member) failure(r *replica) error {
	if d := m.deletions[r.name()]; d != nil && r.failure == nil {
		return d.err
	}
	return r.failure
}

// announceFailures makes the controller send all roles again, and so learn from
// the answers which replicas have failed. A repeat does no harm.
func announceFailures(id cluster.BrokerID) func(context.Context, *coord.Session) error {
	return func(ctx context.Context, s *coord.Session) error {
		_, err := s.Commit(ctx, layout.LogDirEventOp(id))
		if errors.Is(err, coord.ErrNoNode) { // someone has removed the folder
			if err = s.EnsurePath(ctx, layout.LogDirEvents); err == nil {
				_, err = s.Commit(ctx, layout.LogDirEventOp(id))
			}
		}
		return err
	}
}
