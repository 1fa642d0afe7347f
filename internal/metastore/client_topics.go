package metastore

import (
	"context"
	"errors"
	"strconv"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// StoredTopic is a topic as the store holds it. A partition whose state is
// missing, damaged or was not read has no leader and no state.
type StoredTopic struct {
	// Topic has the id and the assignments that the topic's own node gives.
	cluster.Topic
	Deleting bool
	// KeptID is the copy of the id that is kept with the partitions, or zero.
	KeptID cluster.TopicID
	// RepairedEpoch is the highest leader epoch that a repair has written, or zero.
	RepairedEpoch cluster.LeaderEpoch
	// Damage is what is wrong with the topic's own node, or nil.
	Damage *Damage
	// DamagedStates has an entry for each partition whose state is damaged.
	DamagedStates map[cluster.PartitionID]*Damage

	// The rest is what a write over the topic needs. The nodes lack their data.
	node, folder coord.Node
	extra        layout.Extra
	// obstacles removes the ephemeral folders.
	obstacles []coord.Op
	// unusual holds the partitions that have anything but a valid, plain state. The
	// version of such a state is its partition epoch, so most need no entry.
	unusual map[cluster.PartitionID]partitionNodes
}

// partitionNodes is a partition's folder and state as they were read.
type partitionNodes struct {
	hasFolder bool
	state     coord.Node
	extra     layout.Extra
}

func (t *StoredTopic) nodesOf(p cluster.PartitionID) partitionNodes {
	if nodes, ok := t.unusual[p]; ok || int(p) >= len(t.Partitions) {
		return nodes
	}
	return partitionNodes{hasFolder: true, state: coord.Node{Exists: true, Version: coord.Version(t.Partitions[p].PartitionEpoch)}}
}

func (t *StoredTopic) setNodes(p cluster.PartitionID, nodes partitionNodes) {
	if t.unusual == nil {
		t.unusual = map[cluster.PartitionID]partitionNodes{}
	}
	t.unusual[p] = nodes
}

// addPartition appends a partition whose state has not been read.
func (t *StoredTopic) addPartition(a cluster.Assignment) {
	t.Partitions = append(t.Partitions, cluster.Partition{
		ID: cluster.PartitionID(len(t.Partitions)), Assignment: a, PartitionState: cluster.PartitionState{Leader: cluster.NoBroker},
	})
}

// partitionRef is one partition of a topic that is being read.
type partitionRef struct {
	topic *StoredTopic
	id    cluster.PartitionID
}

func (r partitionRef) folderPath() string { return layout.PartitionPath(r.topic.Name, r.id) }
func (r partitionRef) statePath() string  { return layout.StatePath(r.topic.Name, r.id) }

func (t *StoredTopic) appendRefs(refs []partitionRef, from int) []partitionRef {
	for _, p := range t.Partitions[from:] {
		refs = append(refs, partitionRef{t, p.ID})
	}
	return refs
}

func (t *StoredTopic) nodePath() string   { return layout.TopicPath(t.Name) }
func (t *StoredTopic) folderPath() string { return layout.PartitionsPath(t.Name) }

func withoutData(node coord.Node) coord.Node {
	node.Data = nil
	return node
}

// kafkaJob is Kafka's layout as a program outside the cluster uses it.
type kafkaJob struct{ *Job }

func (kafkaLayout) forJob(j *Job) jobTopics { return kafkaJob{j} }

func (j kafkaJob) TopicNames(ctx context.Context) ([]string, error) {
	return j.children(ctx, layout.Topics)
}

func (j kafkaJob) Assignments(ctx context.Context, names []string) ([]*StoredTopic, error) {
	// Markers are read first. They go last in a deletion, so a topic that is read
	// without one is not the remains of a deletion that was under way before.
	deleting, err := j.deleting(ctx, names)
	if err != nil {
		return nil, err
	}
	var topics []*StoredTopic
	err = readEach(ctx, j.Job, "reading topics", names, layout.TopicPath, func(name string, node coord.Node) {
		if node.Exists {
			topics = append(topics, decodeStoredTopic(name, node, deleting[name]))
		}
	})
	if err != nil {
		return nil, err
	}
	err = readEach(ctx, j.Job, "reading topic ids", topics, (*StoredTopic).folderPath, func(t *StoredTopic, folder coord.Node) {
		if t.folder = t.takeFolder(t.folderPath(), folder); folder.Owner != 0 {
			t.markDamaged(EphemeralFolder, errors.New("its folder of partitions is ephemeral"))
		}
		t.KeptID, t.RepairedEpoch = layout.DecodePartitionsFolder(folder.Data)
	})
	markWrongIDs(topics)
	return topics, err
}

// deleting returns a set that has those of the named topics that are marked for deletion.
func (j *Job) deleting(ctx context.Context, names []string) (map[string]bool, error) {
	marked := map[string]bool{}
	if len(names) <= maxNodesPerStep {
		return marked, readEach(ctx, j, "reading deletions", names, layout.DeleteTopicPath, func(name string, node coord.Node) {
			marked[name] = node.Exists
		})
	}
	all, err := j.children(ctx, layout.DeleteTopics)
	for _, name := range all {
		marked[name] = true
	}
	return marked, err
}

func (j kafkaJob) Topics(ctx context.Context, names []string) ([]*StoredTopic, error) {
	topics, err := j.Assignments(ctx, names)
	if err != nil {
		return nil, err
	}
	var refs []partitionRef
	for _, t := range topics {
		refs = t.appendRefs(refs, 0)
	}
	if err := j.readStates(ctx, refs); err != nil {
		return nil, err
	}
	if err := j.markUnlistedPartitions(ctx, topics); err != nil {
		return nil, err
	}
	if err := j.confirmDamage(ctx, topics); err != nil {
		return nil, err
	}
	for _, t := range topics {
		j.noteDamage(t)
	}
	return topics, nil
}

// readStates reads partitions' states, and finds out whether the missing ones were removed.
func (j kafkaJob) readStates(ctx context.Context, refs []partitionRef) error {
	var missing, suspects []partitionRef
	err := readEach(ctx, j.Job, "reading partitions", refs, partitionRef.statePath, func(r partitionRef, node coord.Node) {
		if j.decodeState(r, node); !node.Exists {
			missing = append(missing, r)
		}
	})
	if err != nil {
		return err
	}
	err = readEach(ctx, j.Job, "reading new partitions", missing, partitionRef.folderPath, func(r partitionRef, folder coord.Node) {
		r.topic.setNodes(r.id, partitionNodes{hasFolder: r.topic.takeFolder(r.folderPath(), folder).Exists})
		if folder.Owner != 0 {
			r.topic.markDamagedState(r.id, EphemeralFolder, errors.New("the node above it is ephemeral"))
		} else if folder.Exists {
			suspects = append(suspects, r)
		}
	})
	if err != nil {
		return err
	}
	// The controller may have written a partition's first state between the two reads.
	return readEach(ctx, j.Job, "reading new partitions", suspects, partitionRef.statePath, func(r partitionRef, node coord.Node) {
		if node.Exists {
			delete(r.topic.unusual, r.id)
			j.decodeState(r, node)
		} else {
			r.topic.markRemovedState(r.id)
		}
	})
}

func (j kafkaJob) Partitions(ctx context.Context, partitions []cluster.TopicPartition) ([]*StoredTopic, error) {
	// A move passes from the state's queue to the assignment. Read in that order,
	// it cannot be missed in both.
	states := make([]coord.Node, 0, len(partitions))
	path := func(tp cluster.TopicPartition) string { return layout.StatePath(tp.Topic, tp.Partition) }
	err := readEach(ctx, j.Job, "reading partitions", partitions, path, func(_ cluster.TopicPartition, node coord.Node) { states = append(states, node) })
	if err != nil {
		return nil, err
	}
	topics, err := j.Assignments(ctx, topicNamesOf(partitions))
	byName := make(map[string]*StoredTopic, len(topics))
	for _, t := range topics {
		byName[t.Name] = t
	}
	for i, tp := range partitions {
		if t := byName[tp.Topic]; t != nil && int(tp.Partition) < len(t.Partitions) {
			j.decodeState(partitionRef{t, tp.Partition}, states[i])
		}
	}
	return topics, err
}

func (j kafkaJob) ReadUnlisted(ctx context.Context, t *StoredTopic) error {
	names, err := j.children(ctx, t.folderPath())
	if err != nil {
		return err
	}
	listed := len(t.Partitions)
	for _, name := range names {
		if p, err := strconv.Atoi(name); err == nil && strconv.Itoa(p) == name && p < cluster.MaxRequestPartitions {
			for len(t.Partitions) <= p {
				t.addPartition(cluster.Assignment{})
			}
		}
	}
	return j.readStates(ctx, t.appendRefs(nil, listed))
}

// OwnerOf returns the name of the topic that an id belongs to, or "" if no topic
// has it. It reads every topic.
func (j *Job) OwnerOf(ctx context.Context, id cluster.TopicID) (string, error) {
	names, err := j.TopicNames(ctx)
	if err != nil {
		return "", err
	}
	topics, err := j.Assignments(ctx, names)
	if owner := idOwners(topics)[id]; owner != nil {
		return owner.Name, err
	}
	return "", err
}
