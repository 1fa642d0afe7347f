package broker

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/metastore"
)

// tenure is this process's ownership of one shard under one token. It outlasts the role to lead,
// since an owner still holds its shard while it finishes. The replica set's lock guards all but until.
type tenure struct {
	// until is nil unless the shard is held, and the zero time if no lease limits that.
	until atomic.Pointer[time.Time]
	// grant is the one that the store has confirmed the tenure under, and leaseEnd when its lease ends.
	grant    *metastore.Grant
	leaseEnd time.Time
	// released says that the service has finished for the handover in the present state, and reported
	// that the controller has answered that. dismissed says that the shard is no longer this node's.
	released, reported, dismissed bool
	// failedAt is when the service reported a failure.
	failedAt time.Time
}

func (t *tenure) held() bool {
	until := t.until.Load()
	return until != nil && (until.IsZero() || time.Now().Before(*until))
}

// Held reports whether this node may still act as the partition's leader in this role. It takes no
// lock for a shard, so ask it before each write.
//
// A shard is still held after [Change.Context] has ended for a handover, until the work has
// returned. With a lease it is not held from the moment that the lease runs out, even if the
// process has just woken from a pause. Without a lease the answer may be out of date, and only the
// leader epoch makes a write safe.
func (c *Change) Held() bool {
	if c.tenure != nil {
		return c.Kind == Lead && c.tenure.held()
	}
	return c.Kind == Lead && c.Context().Err() == nil
}

// shardTable has the replicas of single-owner topics that something waits on. The replica set's lock guards it.
type shardTable struct {
	// leased has those that are owned under a lease, and ending those that the service must finish with.
	leased, ending map[*replica]bool
	// unconfirmed is sent for a new lease, renewed after each renewal, and finished when the service may have finished.
	unconfirmed, renewed, finished signal
}

func newShardTable() shardTable {
	return shardTable{leased: map[*replica]bool{}, ending: map[*replica]bool{}, unconfirmed: newSignal(), renewed: newSignal(), finished: newSignal()}
}

func (t *shardTable) forget(r *replica) {
	if r.tenure != nil {
		r.tenure.until.Store(nil)
		delete(t.leased, r)
		delete(t.ending, r)
	}
}

// assignShard takes the controller's word for one shard. Only its owner has a role in it.
func (s *replicaSet) assignShard(name Replica, p *packed, complete bool) error {
	if p.leader != s.self.ID {
		if r := s.replica(name.TopicPartition); r != nil && r.tenure != nil && sameTopic(r.id, name.TopicID) && p.leaderEpoch > r.state.leaderEpoch {
			s.dismiss(r, p.leaderEpoch)
		}
		return nil
	}
	r := s.claimReplica(name)
	r.listed, r.unmanaged = complete, false
	delete(s.deletions.strays, r)
	switch {
	case r.tenure != nil && p.leaderEpoch < r.state.leaderEpoch:
		if complete {
			s.epochs.noteWentBack("the leader epoch of "+r.name().String(), int64(p.leaderEpoch), int64(r.state.leaderEpoch))
		}
		return r.fenced(p.leaderEpoch)
	case r.tenure == nil || r.tenure.dismissed || p.leaderEpoch > r.state.leaderEpoch:
		s.shards.forget(r)
		if r.tenure, r.state = new(tenure), *p; r.kind == Lead {
			r.kind = 0 // The new token needs a new role.
		}
		if p.singleOwner.Lease > 0 {
			s.shards.leased[r] = true
			s.shards.unconfirmed.send()
		}
	case p.partitionEpoch > r.state.partitionEpoch:
		r.state, r.tenure.released, r.tenure.reported = *p, false, false
	}
	s.reviewShard(r)
	return s.storageError(r)
}

// dismiss ends a tenure, since the shard has gone to another node or to none.
func (s *replicaSet) dismiss(r *replica, epoch cluster.LeaderEpoch) {
	r.tenure.dismissed, r.state.leaderEpoch = true, max(r.state.leaderEpoch, epoch)
	delete(s.shards.leased, r)
	s.reviewShard(r)
}

// reviewShard gives the replica the role that its tenure now calls for.
func (s *replicaSet) reviewShard(r *replica) {
	t, kind := r.tenure, Stop
	switch {
	case t.dismissed || t.released:
		t.until.Store(nil)
	case r.state.singleOwner.Lease == 0 || !t.leaseEnd.IsZero():
		t.until.Store(new(t.leaseEnd))
	}
	if t.dismissed || slices.Contains(r.state.list(removingList), s.self.ID) {
		s.shards.ending[r] = true
		s.shards.finished.send()
	} else if delete(s.shards.ending, r); t.held() {
		kind = Lead
	}
	if kind == r.kind {
		return
	}
	if r.kind = kind; kind == Stop && !r.delivered {
		r.retire(ErrReplaced)
		r.ready = true // The service knows nothing of it.
	} else {
		s.supersede(r)
	}
}

// endTenures takes the lock, and is called when the node gives up all that it has.
func (s *replicaSet) endTenures() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for r := range s.all() {
		s.shards.forget(r)
	}
}
