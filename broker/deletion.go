package broker

import (
	"context"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/backoff"
)

// deleteRetry is the pause before the handler is given a failed delete again.
const deleteRetry = 2 * time.Second

// deletion is the removal of one replica's data. A partition has at most one,
// and its roles are held back while that is not done, so that a slow delete
// cannot hit what came after it.
type deletion struct {
	Replica
	// suspicion is set until the store has confirmed that the topic is gone.
	suspicion *suspicion
	// asked keeps a finished deletion on record until the controller is told.
	asked   bool
	running bool // it is in the outbox, or with the service
	done    bool
	err     error // of the last try
}

// suspicion is a reason to delete that needs the store's confirmation. Only a
// read that began after it arose can give that, so each is a value of its own.
type suspicion struct{ Replica }

// deletionTable holds the deletions, and the replicas that may need one. The replica
// set's lock guards it.
type deletionTable struct {
	byPartition map[cluster.TopicPartition]*deletion
	// strays holds the replicas that a complete state has omitted.
	strays map[*replica]*suspicion
	outbox *outbox
	// suspected is sent for a new suspicion, and failed when the service fails a delete.
	suspected, failed signal
}

func newDeletionTable(o *outbox) deletionTable {
	return deletionTable{
		byPartition: map[cluster.TopicPartition]*deletion{}, strays: map[*replica]*suspicion{},
		outbox: o, suspected: newSignal(), failed: newSignal(),
	}
}

// of returns nil if the partition has no deletion.
func (t *deletionTable) of(tp cluster.TopicPartition) *deletion { return t.byPartition[tp] }

// start has the service delete a replica.
func (t *deletionTable) start(name Replica) *deletion {
	d := &deletion{Replica: name}
	t.byPartition[name.TopicPartition] = d
	t.run(d)
	return d
}

// run hands a deletion to the service, for the first time or again.
func (t *deletionTable) run(d *deletion) {
	d.suspicion, d.running = nil, true
	t.outbox.addDelete(d)
}

func (t *deletionTable) forget(d *deletion) {
	if t.byPartition[d.TopicPartition] == d {
		delete(t.byPartition, d.TopicPartition)
	}
}

// suspectStray has the store asked about a replica that a complete state has omitted.
func (t *deletionTable) suspectStray(r *replica) {
	t.strays[r] = &suspicion{Replica{r.name(), r.id}}
	t.suspected.send()
}

// suspectReplaced has the store asked about a replica whose name has gone to another topic.
func (t *deletionTable) suspectReplaced(name Replica) {
	t.byPartition[name.TopicPartition] = &deletion{Replica: name, suspicion: &suspicion{name}}
	t.suspected.send()
}

// deleteOnRequest deletes a replica because the controller has asked for that. It
// returns nil if nothing of the named replica can be there.
func (s *replicaSet) deleteOnRequest(name Replica) *deletion {
	r, d := s.replica(name.TopicPartition), s.deletions.of(name.TopicPartition)
	if d != nil && d.done && !sameTopic(d.TopicID, name.TopicID) {
		s.deletions.forget(d)
		d = nil
	}
	meant := r == nil || sameTopic(r.id, name.TopicID)
	if r != nil && meant {
		if name.TopicID.IsZero() {
			name.TopicID = r.id
		}
		s.release(r)
	}
	switch {
	case d == nil && meant:
		d = s.deletions.start(name)
	case d == nil, !sameTopic(d.TopicID, name.TopicID):
		return nil
	case d.suspicion != nil && d.TopicID == name.TopicID:
		s.deletions.run(d)
	}
	d.asked = true
	return d
}

// finishDeletion records how the service's delete has ended.
func (s *replicaSet) finishDeletion(d *deletion, err error) {
	r := s.replica(d.TopicPartition)
	if r != nil && (err == nil) != (d.err == nil) {
		s.healthChanged.send()
	}
	if err != nil && d.err == nil {
		s.log.Error("the service cannot delete a replica; trying again", "partition", d.TopicPartition, "error", err)
	}
	d.running, d.done, d.err = false, err == nil, err
	switch {
	case err != nil:
		s.deletions.failed.send()
	case !d.asked || r != nil:
		s.deletions.forget(d)
	}
	if r != nil {
		s.offer(r)
	}
	s.changed.broadcast()
}

// awaitDeletions takes the lock, waits at most limit for the deletions to end, and
// returns those that are not done.
func (s *replicaSet) awaitDeletions(ctx context.Context, limit time.Duration, deletions []*deletion) (refused []cluster.PartitionResult) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest := deletions
	s.await(ctx, limit, func() bool {
		for len(rest) > 0 && (rest[0].done || rest[0].err != nil) {
			rest = rest[1:]
		}
		return len(rest) == 0
	})
	step := s.stepper()
	for _, d := range deletions {
		step.next()
		result := cluster.PartitionResult{TopicPartition: d.TopicPartition, Err: cluster.ErrTimedOut}
		if d.done {
			s.deletions.forget(d)
			continue
		}
		if d.err != nil {
			result.Err = cluster.ErrStorage.Errorf("cannot delete %v: %v", d.TopicPartition, d.err)
		}
		refused = append(refused, result)
	}
	return refused
}

// retryDeletions hands failed deletes to the service again, until the broker stops. It takes the lock.
func (s *replicaSet) retryDeletions() {
	for s.deletions.failed.wait(s.ctx) && backoff.Sleep(s.ctx, deleteRetry) {
		s.mu.Lock()
		step := s.stepper()
		for _, d := range s.deletions.byPartition {
			if d.err != nil && !d.running {
				s.deletions.run(d)
			}
			step.next()
		}
		s.mu.Unlock()
	}
}
