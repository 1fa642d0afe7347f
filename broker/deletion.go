package broker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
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
	running bool // queued, or with the service
	done    bool
	err     error // of the last try
}

// suspicion is a reason to delete that needs the store's confirmation. Only a
// read that began after it arose can give that, so each is its own value.
type suspicion struct{ Replica }

// deleteOnRequest returns nil if nothing of the named replica can be there.
func (m *Member) deleteOnRequest(name Replica) *deletion {
	r, d := m.replica(name.TopicPartition), m.deletions[name.TopicPartition]
	if d != nil && d.done && !sameTopic(d.TopicID, name.TopicID) {
		m.forgetDeletion(d)
		d = nil
	}
	meant := r == nil || sameTopic(r.id, name.TopicID)
	if r != nil && meant {
		if name.TopicID.IsZero() {
			name.TopicID = r.id
		}
		m.release(r)
	}
	switch {
	case d == nil && meant:
		d = &deletion{Replica: name}
		m.deletions[name.TopicPartition] = d
		m.begin(d)
	case d == nil, !sameTopic(d.TopicID, name.TopicID):
		return nil
	case d.suspicion != nil && d.TopicID == name.TopicID:
		m.begin(d)
	}
	d.asked = true
	return d
}

func (m *Member) begin(d *deletion) {
	d.suspicion, d.running = nil, true
	m.outbox.deletes = append(m.outbox.deletes, d)
	m.wake.handler.ring()
}

func (m *Member) finishDeletion(d *deletion, err error) {
	r := m.replica(d.TopicPartition)
	if r != nil && (err == nil) != (d.err == nil) {
		m.wake.failures.ring()
	}
	if err != nil && d.err == nil {
		m.log.Error("the service cannot delete a replica; trying again", "partition", d.TopicPartition, "error", err)
	}
	d.running, d.done, d.err = false, err == nil, err
	switch {
	case err != nil:
		m.wake.deletions.ring()
	case !d.asked || r != nil:
		m.forgetDeletion(d)
	}
	if r != nil {
		m.offer(r)
	}
	m.changed.broadcast()
}

func (m *Member) forgetDeletion(d *deletion) {
	if m.deletions[d.TopicPartition] == d {
		delete(m.deletions, d.TopicPartition)
	}
}

func (m *Member) retryDeletions() {
	for m.wake.deletions.wait(m.ctx) && sleep(m.ctx, deleteRetry) {
		m.mu.Lock()
		for _, d := range m.deletions {
			if d.err != nil && !d.running {
				m.begin(d)
			}
		}
		m.mu.Unlock()
	}
}

// startOver prepares for a complete state. Deletes go ahead of it, so nobody will
// ask about those that are done.
func (m *Member) startOver() {
	maps.DeleteFunc(m.deletions, func(_ cluster.TopicPartition, d *deletion) bool { return d.done })
	for r := range m.replicas() {
		r.omitted = true
	}
}

func (m *Member) suspectOmitted() {
	for r := range m.replicas() {
		if r.omitted {
			m.strays[r] = &suspicion{Replica{r.name(), r.id}}
			m.wake.strays.ring()
		}
	}
}

func (m *Member) suspectReplaced(r *replica) {
	name := Replica{r.name(), r.id}
	m.deletions[name.TopicPartition] = &deletion{Replica: name, suspicion: &suspicion{name}}
	m.wake.strays.ring()
}

var errUnconfirmed = errors.New("a replica's name is given to a new topic, but the store does not confirm that the old one is gone")

var errUnreadable = errors.New("a replica may be a stray, and is kept until its topic's node can be read")

var errNoTopicID = errors.New("a replica may be of an earlier topic, and is kept until its topic's node has an id")

// confirmStrays reads the store for each suspicion, and deletes what it confirms.
func (m *Member) confirmStrays(ctx context.Context, s *coord.Session) error {
	m.mu.Lock()
	suspects := slices.Collect(maps.Values(m.strays))
	for _, d := range m.deletions {
		if d.suspicion != nil {
			suspects = append(suspects, d.suspicion)
		}
	}
	m.mu.Unlock()
	if len(suspects) == 0 {
		return nil
	}
	slices.SortFunc(suspects, func(a, b *suspicion) int { return a.Compare(b.TopicPartition) })
	if err := checkCluster(ctx, s, m.clusterID); err != nil { // which also makes the read fresh
		return err
	}
	topics, err := m.readTopics(ctx, s, suspects)
	if err != nil {
		return err
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.wentBack != nil {
		return m.wentBack
	}
	for _, suspect := range suspects {
		t, readable := topics[suspect.Topic]
		gone := readable && (t == nil || !sameTopic(t.ID, suspect.TopicID))
		if d := m.deletions[suspect.TopicPartition]; d != nil && d.suspicion == suspect {
			if !gone {
				err = errUnconfirmed
				continue
			}
			m.log.Info("deleting a replica of an earlier topic", "partition", d.TopicPartition, "topic_id", d.TopicID)
			m.begin(d)
		} else if r := m.replica(suspect.TopicPartition); m.strays[r] == suspect {
			// No controller need ever mention this replica again, so a doubt must stay.
			switch {
			case !readable:
				err = errUnreadable
			case gone || !assigned(t, suspect.Partition, m.self.ID):
				delete(m.strays, r)
				m.deleteStray(r)
			case t.ID.IsZero() && !suspect.TopicID.IsZero():
				err = errNoTopicID
			default:
				delete(m.strays, r)
			}
		}
	}
	return err
}

func (m *Member) deleteStray(r *replica) {
	name := Replica{r.name(), r.id}
	m.release(r)
	if m.deletions[name.TopicPartition] != nil {
		return // its role was held back, so the service has nothing of it
	}
	m.log.Info("deleting a replica that is no longer assigned", "partition", name.TopicPartition, "topic_id", name.TopicID)
	d := &deletion{Replica: name}
	m.deletions[name.TopicPartition] = d
	m.begin(d)
}

// assigned errs towards keeping: a topic never loses partitions, so a node that
// lacks one has been damaged.
func assigned(t *layout.Topic, p cluster.PartitionID, id cluster.BrokerID) bool {
	return int(p) >= len(t.Partitions) || slices.Contains(t.Partitions[p].Replicas, id)
}

// readTopics gives nil for a topic that does not exist, and leaves out one that
// cannot be read, or whose id is not the one that its folder keeps. The suspects are sorted.
func (m *Member) readTopics(ctx context.Context, s *coord.Session, suspects []*suspicion) (map[string]*layout.Topic, error) {
	var names, paths []string
	for i, suspect := range suspects {
		if i == 0 || suspect.Topic != suspects[i-1].Topic {
			names, paths = append(names, suspect.Topic), append(paths, layout.TopicPath(suspect.Topic), layout.PartitionsPath(suspect.Topic))
		}
	}
	nodes, err := s.GetMany(ctx, paths)
	if err != nil {
		return nil, err
	}
	topics := map[string]*layout.Topic{}
	for i, name := range names {
		node, kept := nodes[2*i], layout.DecodeKeptID(nodes[2*i+1].Data)
		if !node.Exists {
			topics[name] = nil
		} else if t, err := layout.DecodeTopic(node.Data); err == nil && sameTopic(t.ID, kept) {
			topics[name] = &t
		} else {
			m.log.Debug("keeping the replicas of a topic that is damaged", "topic", name, "error", err)
		}
	}
	return topics, nil
}
