package metastore

import (
	"context"
	"fmt"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/layout/packed"
	"github.com/regent/regent/internal/meta"
)

// topicLayout is a way to keep topics and their states. All else is stored alike in every layout.
type topicLayout interface {
	name() cluster.Layout
	// existing returns the set of those named topics that exist.
	existing(ctx context.Context, s *Session, names []string) (map[string]bool, error)
	// pins returns one for each name.
	pins(ctx context.Context, s *Session, names []string) ([]topicPin, error)
	replicaRecords(ctx context.Context, s *Session, id cluster.BrokerID, partitions []cluster.TopicPartition) ([]ReplicaRecord, error)
	forTerm(*fenced, *watches) termTopics
	forJob(*Job) jobTopics
}

// topicPin ties a write elsewhere to a topic. Its origin is zero if there is no such topic.
type topicPin struct {
	// origin differs for a topic that was deleted and made again.
	origin int64
	// check fails if the topic has been deleted.
	check coord.Op
}

// termTopics carries out the controller's calls about topics; package meta describes each.
type termTopics interface {
	meta.Layout
	list() ([]string, error)
	read([]meta.TopicRef) ([]meta.StoredTopic, error)
	write([]meta.TopicWrite) ([]meta.TopicWritten, error)
	keepIDs([]meta.TopicRef) error
	erase([]meta.Erasure) error
	readStates([]meta.StateRead) ([]meta.StoredState, error)
	writeStates([]meta.StateWrite) ([]meta.Written, error)
}

// jobTopics is the part of a [Job] that depends on the layout.
type jobTopics interface {
	// TopicNames returns the names of all topics, sorted.
	TopicNames(ctx context.Context) ([]string, error)
	// Assignments returns those of the named topics that exist, in the same order. Their states
	// need not have been read.
	Assignments(ctx context.Context, names []string) ([]*StoredTopic, error)
	// Topics returns those of the named topics that exist, in the same order, with
	// their states and all the damage that the store alone shows. That two topics
	// share an id shows only if both are named.
	Topics(ctx context.Context, names []string) ([]*StoredTopic, error)
	// Partitions returns the topics of the given partitions, sorted by name and with
	// the states of at least those partitions. The names must be valid.
	Partitions(ctx context.Context, partitions []cluster.TopicPartition) ([]*StoredTopic, error)
	// ReadUnlisted adds to a result of Topics the partitions that the store has
	// and the topic does not list. They have no replicas.
	ReadUnlisted(ctx context.Context, t *StoredTopic) error
	// CheckRewrite returns the error that writing w would give before its first write.
	CheckRewrite(w TopicRewrite) error
	// Repair writes over one topic while the cluster runs. Each state gets at least
	// the partition epoch that it has in w. The topic's quarantine lasts until its states
	// are valid. After a failure, the topic can be read and repaired again.
	Repair(ctx context.Context, w TopicRewrite) error
	// prepareRecovery checks a recovery's topics, and returns what writes them under a guard.
	prepareRecovery(r Recovery) (write func(context.Context, guard) error, err error)
}

// layoutOf tells the layout from the nodes [layout.Topics] and [packed.Folder]. Either is enough,
// since a compact cluster that was taken for the other kind would seem to have no topics.
func layoutOf(topics, folder coord.Node) topicLayout {
	if folder.Exists || string(topics.Data) == packed.Mark {
		return compactLayout{}
	}
	return kafkaLayout{}
}

// layout is read each time, because a cluster may move to another root, and so change it.
func (s *Session) layout(ctx context.Context) (topicLayout, error) {
	nodes, err := s.conn.GetMany(ctx, []string{layout.Topics, packed.Folder})
	if err != nil {
		return nil, fmt.Errorf("read the layout: %w", err)
	}
	return layoutOf(nodes[0], nodes[1]), nil
}

// ShowPacked returns a packed node's data as JSON, or why it is not valid. For any other data it
// returns neither.
func ShowPacked(data []byte) ([]byte, error) {
	if !packed.Is(data) {
		return nil, nil
	}
	return packed.Show(data)
}
