package metastore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// Recovery is what a store that was restored from a backup is to become.
type Recovery struct {
	ControllerEpoch cluster.ControllerEpoch
	// Replaced lists topics that are removed, because a later one has their name.
	Replaced []*StoredTopic
	// Topics are written after that. A new one gets what Settings has under its name.
	Topics   []TopicRewrite
	Settings map[string]cluster.Settings
	// ProducerIDBlocks is how many blocks of producer ids are skipped.
	ProducerIDBlocks int32
}

// idsPerProducerBlock is how many producer ids the controller gives out at a time.
const idsPerProducerBlock = 1000

// Identity returns the cluster's id and its latest controller epoch. Unlike
// [Store.Begin], it fails if either cannot be read.
func (j *Job) Identity(ctx context.Context) (clusterID string, epoch cluster.ControllerEpoch, err error) {
	epoch, err = step(ctx, j, func(ctx context.Context, s *Session) (_ cluster.ControllerEpoch, err error) {
		if clusterID, err = s.ClusterID(ctx); err != nil {
			return 0, err
		}
		return s.ControllerEpoch(ctx, 0)
	})
	return clusterID, epoch, err
}

// Recover checks a whole recovery and, unless it is a dry run, writes it. It takes
// an epoch as a controller would, so that an election stops it. After a failure,
// the topics can be read and recovered again.
func (j *Job) Recover(ctx context.Context, r Recovery, dryRun bool) error {
	writeTopics, err := j.prepareRecovery(r)
	if err != nil {
		return err
	}
	skip, err := j.skipProducerIDs(ctx, r.ProducerIDBlocks)
	if err != nil || dryRun {
		return err
	}
	if err := j.writeRecovery(ctx, r, writeTopics, skip); err != nil {
		return fmt.Errorf("the recovery is incomplete, so run it again with every node stopped: %w", err)
	}
	return nil
}

func (j *Job) skipProducerIDs(ctx context.Context, blocks int32) (coord.Op, error) {
	nodes, err := j.get(ctx, layout.ProducerIDBlock)
	if err != nil {
		return coord.Op{}, err
	}
	data, err := skipProducerBlocks(nodes[0].Data, blocks)
	if err != nil {
		return coord.Op{}, fmt.Errorf("%s cannot be read, so correct or remove it first: %w", layout.ProducerIDBlock, err)
	}
	return upsert(layout.ProducerIDBlock, data, nodes[0]), nil
}

func (j *Job) writeRecovery(ctx context.Context, r Recovery, writeTopics func(context.Context, guard) error, skip coord.Op) error {
	g, err := step(ctx, j, func(ctx context.Context, s *Session) (guard, error) {
		fence, _, err := layout.Counter().Advance(ctx, s.conn, coord.Epoch(r.ControllerEpoch-1))
		return guard{fence: &fence, limits: fence.Limits(s.conn)}, err
	})
	if err != nil {
		return err
	}
	if err := admitSingleOwners(ctx, j, r.Topics); err != nil {
		return err
	}
	if err := writeTopics(ctx, g); err != nil {
		return err
	}
	if err := j.commit(ctx, g, []coord.Op{skip}); err != nil {
		return err
	}
	return endHold(ctx, j)
}

// firstSettings returns what creates the settings of a topic that the recovery adds, if it has any.
func (r Recovery) firstSettings(w TopicRewrite, limits coord.Limits) ([]coord.Op, error) {
	settings := r.Settings[w.Name]
	if w.Read != nil || len(settings) == 0 {
		return nil, nil
	}
	data := layout.EncodeSettings(settings, "")
	if len(data) > limits.MaxValue {
		return nil, fmt.Errorf("the settings of topic %s are %w for this store", w.Name, coord.ErrTooLarge)
	}
	return []coord.Op{coord.Create(topicSettingsPath(w.Name), data)}, nil
}

// leftoversBeside returns the markers and settings that earlier topics may have left in the way of
// the new ones.
func leftoversBeside(r Recovery) (paths []string) {
	for _, w := range r.Topics {
		if w.Read == nil {
			paths = append(paths, layout.DeleteTopicPath(w.Name), topicSettingsPath(w.Name))
		}
	}
	return paths
}

func (j kafkaJob) prepareRecovery(r Recovery) (func(context.Context, guard) error, error) {
	var ops []coord.Op
	for _, w := range r.Topics {
		t, err := j.encodeRewrite(w)
		if err != nil {
			return nil, err
		}
		// Settings come before their topic, which another attempt would take for complete.
		settings, err := r.firstSettings(w, j.limits)
		if err != nil {
			return nil, err
		}
		ops = append(append(append(append(ops, settings...), t.node...), t.folders...), t.states...)
	}
	// An earlier topic's own node goes last, because it is what tells another attempt that work is left.
	leftovers := leftoversBeside(r)
	for _, t := range r.Replaced {
		for _, ref := range t.appendRefs(nil, 0) {
			leftovers = append(leftovers, ref.statePath(), ref.folderPath())
		}
		leftovers = append(leftovers, t.folderPath(), t.nodePath())
	}
	return func(ctx context.Context, g guard) error {
		if err := j.removeAll(ctx, g, leftovers); err != nil {
			return err
		}
		return j.beginWrite(g, "writing nodes", len(ops)).commit(ctx, ops...)
	}, nil
}

// removeAll deletes those of the nodes that exist, in order, with all below them.
func (j *Job) removeAll(ctx context.Context, g guard, paths []string) error {
	var ops []coord.Op
	err := readEach(ctx, j, "looking for earlier topics", paths, func(path string) string { return path }, func(path string, node coord.Node) {
		if node.Exists {
			ops = append(ops, coord.Delete(path, node.Version))
		}
	})
	if err != nil {
		return err
	}
	return j.beginWrite(g, "removing nodes of earlier topics", len(ops)).inBatches(ops, func(batch []coord.Op) error {
		for len(batch) > 0 {
			err := j.commit(ctx, g, batch)
			refusal, ok := errors.AsType[*coord.OpError](err)
			if !ok || !errors.Is(err, coord.ErrNotEmpty) {
				return err
			}
			// Someone has put a node of their own below this one.
			top := refusal.Op.Path
			if _, err := step(ctx, j, func(ctx context.Context, s *Session) (struct{}, error) {
				return struct{}{}, s.conn.DeleteTree(ctx, top)
			}); err != nil {
				return err
			}
			batch = slices.DeleteFunc(slices.Clone(batch), func(op coord.Op) bool { return op.Path == top || strings.HasPrefix(op.Path, top+"/") })
		}
		return nil
	})
}
