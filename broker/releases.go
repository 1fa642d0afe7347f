package broker

import (
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/errs"
)

// failedShardPause keeps a shard that fails on every node from circling at full speed.
const failedShardPause = time.Second

// releaser owns the one goroutine that tells the controller which shards the service has finished with.
type releaser struct {
	dispatcher *dispatcher
	link       *link
}

func (w releaser) run() {
	s := w.dispatcher.replicas
	var pause backoff.Backoff
	var retry <-chan time.Time
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.shards.finished:
		case <-retry:
		}
		replicas, changes, later := w.collect()
		if retry = nil; w.report(replicas, changes) && !later {
			pause.Reset()
		} else {
			retry = time.After(pause.Next())
		}
	}
}

// collect returns the releases to report, and whether any must wait. It forgets the shards that
// are over. The service has finished with one when its stop is done, and all its work has returned.
func (w releaser) collect() (replicas []*replica, changes []cluster.ISRChange, later bool) {
	s := w.dispatcher.replicas
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range inOrder(s.shards.ending) {
		switch t := r.tenure; {
		case !r.ready || w.dispatcher.isWorking(r.name()):
		case t.dismissed:
			s.release(r)
		case t.reported:
		case time.Since(t.failedAt) < failedShardPause || len(changes) == maxProposals:
			later = true
		default:
			t.released = true
			t.until.Store(nil)
			replicas, changes = append(replicas, r), append(changes, cluster.ISRChange{
				TopicID: r.id, Topic: r.topic.name, Partition: r.state.id, LeaderEpoch: r.state.leaderEpoch, PartitionEpoch: r.state.partitionEpoch,
			})
		}
	}
	return replicas, changes, later
}

// report returns false if some release must be sent again.
func (w releaser) report(replicas []*replica, changes []cluster.ISRChange) bool {
	if len(changes) == 0 {
		return true
	}
	s := w.dispatcher.replicas
	ctx, release := s.withDeadline(s.ctx)
	defer release()
	resp, err := callUntilAnswered(ctx, w.link, func(from cluster.Sender) cluster.RequestFor[*cluster.AlterPartitionResponse] {
		return &cluster.AlterPartitionRequest{Sender: from, Changes: changes}
	}, nil)
	if err != nil || len(resp.Results) != len(changes) {
		s.log.Debug("the release of shards got no answer; trying again", "shards", len(changes), "error", err)
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	all := true
	for i, r := range replicas {
		// A newer state follows each of these answers.
		answered := resp.Results[i].Err == nil || errs.IsAny(resp.Results[i].Err, cluster.ErrFencedLeaderEpoch, cluster.ErrStalePartitionEpoch)
		if all = all && answered; answered && r.state.leaderEpoch == changes[i].LeaderEpoch && r.state.partitionEpoch == changes[i].PartitionEpoch {
			r.tenure.reported = true
		}
	}
	return all
}
