package broker

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

var errUnconfirmed = errors.New("a replica's name is given to a new topic, but the store does not confirm that the old one is gone")

var errUnreadable = errors.New("a replica may be a stray, and is kept until its topic's node can be read")

var errMayBeInSync = errors.New("a replica is no longer assigned, and is kept until its partition's state shows an ISR without it")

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
	released, err := m.readReleased(ctx, s, suspects, topics)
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
			case gone || released[suspect]:
				delete(m.strays, r)
				m.deleteStray(r)
			case !assigned(t, suspect.Partition, m.self.ID):
				err = errMayBeInSync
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

// readReleased finds the suspects that have left both the assignment and the ISR, as
// after a move. The assignment alone may be an edit that the controller has refused.
func (m *Member) readReleased(ctx context.Context, s *coord.Session, suspects []*suspicion, topics map[string]*layout.Topic) (map[*suspicion]bool, error) {
	var unassigned []*suspicion
	var paths []string
	for _, suspect := range suspects {
		if t := topics[suspect.Topic]; t != nil && !assigned(t, suspect.Partition, m.self.ID) {
			unassigned, paths = append(unassigned, suspect), append(paths, layout.StatePath(suspect.Topic, suspect.Partition))
		}
	}
	if len(paths) == 0 {
		return nil, nil
	}
	nodes, err := s.GetMany(ctx, paths)
	if err != nil {
		return nil, err
	}
	released := map[*suspicion]bool{}
	for i, node := range nodes {
		state, _, err := layout.DecodeState(node)
		released[unassigned[i]] = node.Exists && err == nil && !slices.Contains(state.ISR, m.self.ID)
	}
	return released, nil
}
