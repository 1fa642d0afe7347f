package metastore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/layout"
)

// ErrTopicChanged means that a write over a topic was refused, because someone
// else has changed the topic since it was read.
var ErrTopicChanged = errors.New("the topic has changed since it was read")

// TopicRewrite says what a repair or a recovery makes of one topic.
type TopicRewrite struct {
	Name string
	// Read is the result of [Job.Topics] that is written over, or nil for a new topic.
	Read *StoredTopic
	// ID goes into the copy that is kept with the partitions, and into the topic's
	// node if that is written.
	ID cluster.TopicID
	// Assignments is indexed by partition. Nil leaves the topic's node as it is.
	Assignments []cluster.Assignment
	// SingleOwner is written with Assignments. Nil keeps what was read.
	SingleOwner *cluster.SingleOwner
	// States lists the partitions whose state is written.
	States []cluster.Partition
	// RepairedEpoch, if set, becomes the topic's [StoredTopic.RepairedEpoch].
	RepairedEpoch cluster.LeaderEpoch
}

// topicOps are the writes of one topic. Each checks the version that was read.
type topicOps struct {
	// folders makes room for the states, and node is empty if the topic's node stays.
	folders, states, node []coord.Op
}

func (j kafkaJob) encodeRewrite(w TopicRewrite) (ops topicOps, err error) {
	t := cmp.Or(w.Read, &StoredTopic{Topic: cluster.Topic{Name: w.Name}})
	if w.Assignments != nil {
		data := layout.EncodeTopic(layout.Topic{ID: w.ID, Partitions: w.Assignments, SingleOwner: cmp.Or(w.SingleOwner, t.SingleOwner()), Extra: t.extra})
		if len(data) > j.limits.MaxValue {
			return ops, fmt.Errorf("topic %s is %w for this store", w.Name, coord.ErrTooLarge)
		}
		if _, err := layout.DecodeTopic(data); err != nil {
			return ops, fmt.Errorf("topic %s would not be valid: %w", w.Name, err)
		}
		ops.node = []coord.Op{upsert(t.nodePath(), data, t.node)}
	}
	outdated := !w.ID.IsZero() && (w.ID != t.KeptID || w.RepairedEpoch > t.RepairedEpoch)
	if t.folder.Exists && outdated || !t.folder.Exists && len(w.States) > 0 {
		data := layout.EncodePartitionsFolder(w.ID, max(w.RepairedEpoch, t.RepairedEpoch))
		ops.folders = []coord.Op{upsert(t.folderPath(), data, t.folder)}
	}
	for _, p := range w.States {
		ref, nodes := partitionRef{t, p.ID}, t.nodesOf(p.ID)
		if !nodes.hasFolder {
			ops.folders = append(ops.folders, coord.Create(ref.folderPath(), nil))
		}
		ops.states = append(ops.states, upsert(ref.statePath(), layout.EncodeState(p.PartitionState, nodes.extra), nodes.state))
	}
	return ops, nil
}

func (j kafkaJob) CheckRewrite(w TopicRewrite) error {
	_, err := j.encodeRewrite(w)
	return err
}

// underRepair fills a node between two writes of a repair. It cannot be parsed,
// so the node stays quarantined if the repair is interrupted.
var underRepair = []byte("a repair has not finished")

// Repair writes the topic's node last, so that its quarantine lasts until the states are valid.
func (j kafkaJob) Repair(ctx context.Context, w TopicRewrite) error {
	ops, err := j.encodeRewrite(w)
	if err != nil {
		return err
	}
	path, version := w.Read.nodePath(), w.Read.node.Version
	if w.Read.node.Owner != 0 && len(ops.node) > 0 {
		// An ephemeral node cannot become persistent, and no transaction may write a path twice.
		err = j.commit(ctx, unguarded, []coord.Op{coord.Delete(path, version)})
		if version, ops.node[0].Version = 0, 0; err == nil {
			err = j.commit(ctx, unguarded, []coord.Op{coord.Create(path, underRepair)})
		}
	}
	g := guard{check: []coord.Op{coord.Check(path, version)}, limits: j.limits}
	if err == nil {
		err = j.beginWrite(g, "removing ephemeral nodes", len(w.Read.obstacles)).commit(ctx, w.Read.obstacles...)
	}
	if err == nil {
		err = j.writeRepair(ctx, g, ops, w.States)
	}
	if errs.IsAny(err, coord.ErrBadVersion, coord.ErrExists, coord.ErrNoNode) {
		return fmt.Errorf("%w: %w", ErrTopicChanged, err)
	}
	return err
}

func (j kafkaJob) writeRepair(ctx context.Context, g guard, ops topicOps, states []cluster.Partition) error {
	// A partition epoch is the version of the state's node, and starts again from 0 if
	// that is removed. Kafka's brokers refuse a lower one than they hold, and writing
	// the node is the only way to raise it.
	shortfall := func(i int) int { return max(0, int(states[i].PartitionEpoch)-int(versionAfter(ops.states[i]))) }
	total := len(ops.folders) + len(ops.states) + len(ops.node)
	var behind []int
	for i := range states {
		if total += shortfall(i); shortfall(i) > 0 {
			behind = append(behind, i)
		}
	}
	write := j.beginWrite(g, "writing nodes", total)
	err := write.commit(ctx, ops.folders...)
	for err == nil && len(behind) > 0 {
		round := make([]coord.Op, len(behind))
		for n, i := range behind {
			op := ops.states[i]
			round[n], ops.states[i] = op, coord.Set(op.Path, op.Data, versionAfter(op))
			round[n].Data = underRepair
		}
		err = write.commit(ctx, round...)
		behind = slices.DeleteFunc(behind, func(i int) bool { return shortfall(i) == 0 })
	}
	if err != nil {
		return err
	}
	return write.commit(ctx, slices.Concat(ops.states, ops.node)...)
}

func versionAfter(op coord.Op) coord.Version {
	if op.Kind == coord.OpCreate {
		return 0
	}
	return op.Version + 1
}
