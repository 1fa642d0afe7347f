package broker

import (
	"context"
	"errors"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/metastore"
)

// The reasons for which a suspicion stays, and the store is asked again.
var (
	errUnconfirmed = errors.New("a replica's name is given to a new topic, but the store does not confirm that the old one is gone")
	errUnreadable  = errors.New("a replica may be a stray, and is kept until its topic's node can be read")
	errMayBeInSync = errors.New("a replica is no longer assigned, and is kept until its partition's state shows an ISR without it")
	errNoTopicID   = errors.New("a replica may be of an earlier topic, and is kept until its topic's node has an id")
)

// topicGone reports whether the store shows that the suspect's topic exists no more.
func (suspect *suspicion) topicGone(stored metastore.ReplicaRecord) bool {
	return stored.TopicGone || !sameTopic(stored.TopicID, suspect.TopicID)
}

// judge says whether an omitted replica is to be deleted. No controller need ever
// mention that replica again, so where there is a doubt the suspicion must stay.
func (suspect *suspicion) judge(stored metastore.ReplicaRecord) (stray bool, doubt error) {
	switch {
	case stored.Damage != nil:
		return false, errUnreadable
	case suspect.topicGone(stored) || stored.Released:
		return true, nil
	case stored.Unassigned:
		return false, errMayBeInSync
	case stored.TopicID.IsZero() && !suspect.TopicID.IsZero():
		return false, errNoTopicID
	}
	return false, nil
}

// strayChecker asks the store about each suspicion, and deletes what it confirms.
type strayChecker struct{ replicas *replicaSet }

// check returns an error while any suspicion stays, so that it is called again.
func (c strayChecker) check(ctx context.Context, session *metastore.Session) error {
	s, suspects := c.replicas, c.suspects()
	if len(suspects) == 0 {
		return nil
	}
	if err := checkCluster(ctx, session, s.clusterID); err != nil { // which also makes the read fresh
		return err
	}
	partitions := make([]cluster.TopicPartition, len(suspects))
	for i, suspect := range suspects {
		partitions[i] = suspect.TopicPartition
	}
	records, err := session.ReplicaRecords(ctx, s.self.ID, partitions)
	if err != nil {
		return err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	step := s.stepper()
	for i, suspect := range suspects {
		step.next()
		if wentBack := s.epochs.wentBack(); wentBack != nil {
			return wentBack
		}
		if damage := records[i].Damage; damage != nil && (i == 0 || suspects[i-1].Topic != suspect.Topic) {
			s.log.Debug("keeping the replicas of a topic that is damaged", "topic", suspect.Topic, "error", damage)
		}
		if doubt := c.act(suspect, records[i]); doubt != nil {
			err = doubt
		}
	}
	return err
}

// suspects returns every suspicion, sorted by partition.
func (c strayChecker) suspects() (suspects []*suspicion) {
	s := c.replicas
	s.mu.Lock()
	step := s.stepper()
	for _, suspect := range s.deletions.strays {
		suspects = append(suspects, suspect)
		step.next()
	}
	for _, d := range s.deletions.byPartition {
		if d.suspicion != nil {
			suspects = append(suspects, d.suspicion)
		}
		step.next()
	}
	s.mu.Unlock()
	slices.SortFunc(suspects, func(a, b *suspicion) int { return a.Compare(b.TopicPartition) })
	return suspects
}

// act does nothing about a suspicion that was lifted or replaced during the read.
func (c strayChecker) act(suspect *suspicion, stored metastore.ReplicaRecord) (doubt error) {
	s := c.replicas
	d, r := s.deletions.of(suspect.TopicPartition), s.replica(suspect.TopicPartition)
	switch {
	case d != nil && d.suspicion == suspect:
		if !suspect.topicGone(stored) {
			return errUnconfirmed
		}
		s.log.Info("deleting a replica of an earlier topic", "partition", d.TopicPartition, "topic_id", d.TopicID)
		s.deletions.run(d)
	case s.deletions.strays[r] == suspect:
		stray, doubt := suspect.judge(stored)
		if doubt != nil {
			return doubt
		}
		if delete(s.deletions.strays, r); stray {
			s.release(r)
		}
		// With a deletion before it, its role was held back, and the service has nothing of it.
		if stray && d == nil {
			s.log.Info("deleting a replica that is no longer assigned", "partition", r.name(), "topic_id", r.id)
			s.deletions.start(Replica{r.name(), r.id})
		}
	}
	return nil
}
