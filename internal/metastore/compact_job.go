package metastore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/layout/packed"
	"github.com/regent/regent/internal/meta"
)

// compactJob is the compact layout as a program outside the cluster uses it.
type compactJob struct{ job *Job }

func (compactLayout) forJob(j *Job) jobTopics { return compactJob{j} }

func (c compactJob) source(ctx context.Context) packed.Source { return jobSource{ctx, c.job} }

// jobSource reads in a job's steps.
type jobSource struct {
	ctx context.Context
	job *Job
}

func (s jobSource) Children(folder string) ([]string, error) { return s.job.children(s.ctx, folder) }

func (s jobSource) Get(paths []string) ([]coord.Node, error) {
	if len(paths) <= nodesInFirstStep {
		return s.job.get(s.ctx, paths...)
	}
	nodes := make([]coord.Node, 0, len(paths))
	keep := func(_ string, node coord.Node) { nodes = append(nodes, node) }
	err := readEach(s.ctx, s.job, "reading partitions", paths, func(path string) string { return path }, keep)
	return nodes, err
}

func (c compactJob) noteFaults(view *packed.View) {
	for _, fault := range view.Faults {
		c.job.note("", fault.Path, fmt.Errorf("%w; no topic is affected, and 'regent elect controller' has it rebuilt", fault.Cause))
	}
}

func (c compactJob) TopicNames(ctx context.Context) ([]string, error) {
	view, err := packed.List(c.source(ctx))
	if err != nil {
		return nil, err
	}
	c.noteFaults(view)
	// A tool that was written for Kafka's layout may have tried to create a topic.
	strays, err := c.job.children(ctx, layout.Topics)
	for _, path := range childPaths(layout.Topics, strays) {
		c.job.note("", path, errors.New("it is ignored, since this cluster has the compact layout: create topics by request"))
	}
	return slices.Sorted(maps.Keys(view.Topics)), err
}

func (c compactJob) Assignments(ctx context.Context, names []string) ([]*StoredTopic, error) {
	// Markers are read first; see [kafkaJob.Assignments].
	deleting, err := c.job.deleting(ctx, names)
	if err != nil {
		return nil, err
	}
	view, err := packed.Read(c.source(ctx), names)
	if err != nil {
		return nil, err
	}
	c.noteFaults(view)
	var topics []*StoredTopic
	for _, name := range names {
		if t := view.Topics[name]; t != nil {
			topics = append(topics, c.unpack(t, deleting[name]))
		}
	}
	markWrongIDs(topics)
	return topics, nil
}

func (c compactJob) unpack(from *packed.Topic, deleting bool) *StoredTopic {
	content, revision := from.Content(), from.Revision()
	t := &StoredTopic{
		Topic:    cluster.Topic{Name: from.Name, ID: from.ID, Partitions: content.Partitions},
		Deleting: deleting, KeptID: from.ID, RepairedEpoch: from.RepairedEpoch, extra: from.Extra,
		node: coord.Node{Exists: true, Created: coord.Stamp(revision.Origin), Version: coord.Version(revision.Edits)},
	}
	if from.Damage != nil {
		t.Damage = &Damage{LostPage, from.Damage.Path, from.Damage.Cause}
	}
	for i := range t.Partitions {
		switch p := &t.Partitions[i]; {
		case len(p.Replicas) == 0:
			t.setDamagedState(p.ID, t.Damage)
		case c.job.exhausted(&p.PartitionState):
			t.setDamagedState(p.ID, &Damage{ExhaustedEpoch, from.Locate(p.ID), errExhausted})
			p.PartitionState = cluster.PartitionState{Leader: cluster.NoBroker}
		case p.SingleOwner != nil:
			p.Assignment = meta.ShardAssignment(p.Assignment, p.PartitionState)
		}
	}
	for p, extra := range content.StateExtras {
		t.setNodes(p, partitionNodes{extra: extra})
	}
	return t
}

func (c compactJob) Topics(ctx context.Context, names []string) ([]*StoredTopic, error) {
	topics, err := c.Assignments(ctx, names)
	for _, t := range topics {
		c.job.noteDamage(t)
	}
	return topics, err
}

func (c compactJob) Partitions(ctx context.Context, partitions []cluster.TopicPartition) ([]*StoredTopic, error) {
	return c.Assignments(ctx, topicNamesOf(partitions))
}

// ReadUnlisted has nothing to add, since a topic's index has the number of its partitions.
func (compactJob) ReadUnlisted(context.Context, *StoredTopic) error { return nil }

// content returns a copy of the topic for a rewrite to be laid over. A nil topic has none.
func (t *StoredTopic) content() packed.Content {
	if t == nil {
		return packed.Content{}
	}
	c := packed.Content{Partitions: slices.Clone(t.Partitions), StateExtras: map[cluster.PartitionID]layout.Extra{}}
	c.Attributes = packed.Attributes{Name: t.Name, ID: cmp.Or(t.ID, t.KeptID), RepairedEpoch: t.RepairedEpoch, SingleOwner: t.SingleOwner(), Extra: t.extra}
	for p, nodes := range t.unusual {
		c.StateExtras[p] = nodes.extra
	}
	return c
}

// draftRewrite lays a rewrite over a topic, which it changes.
func draftRewrite(c packed.Content, w TopicRewrite) (*packed.Draft, error) {
	c.Name, c.ID, c.RepairedEpoch, c.SingleOwner = w.Name, cmp.Or(w.ID, c.ID), max(w.RepairedEpoch, c.RepairedEpoch), cmp.Or(w.SingleOwner, c.SingleOwner)
	for i, a := range w.Assignments {
		if i == len(c.Partitions) {
			c.Partitions = append(c.Partitions, cluster.Partition{})
		}
		c.Partitions[i].Assignment = a
	}
	for _, next := range w.States {
		p := &c.Partitions[next.ID]
		if p.HasState() {
			next.PartitionEpoch = max(next.PartitionEpoch, p.PartitionEpoch+1)
		}
		p.PartitionState = next.PartitionState
	}
	draft, err := packed.NewDraft(c)
	if err != nil {
		return nil, fmt.Errorf("topic %s would not be valid: %w", w.Name, err)
	}
	return draft, nil
}

func (compactJob) CheckRewrite(w TopicRewrite) error {
	_, err := draftRewrite(w.Read.content(), w)
	return err
}

// Repair writes the whole topic to new places, and then switches to those in one transaction.
func (c compactJob) Repair(ctx context.Context, w TopicRewrite) error {
	var (
		image packed.Image
		// sent is the topic as the last attempt stored it, if that may have applied.
		sent *packed.Topic
	)
	for range maxAttempts {
		if _, err := image.Sync(c.source(ctx)); err != nil {
			return err
		}
		t := image.Topic(w.Name)
		if t != nil && sent != nil && t.PlacedAs(sent) && hasEpochs(t, w.States) {
			return nil
		}
		draft, err := c.draftRepair(t, w)
		if err != nil {
			return err
		}
		// That took time, and any write of the controller's since the last read would refuse this one.
		revision, written := t.Revision(), t.LastWritten()
		if _, err := image.Sync(c.source(ctx)); err != nil {
			return err
		}
		if t = image.Topic(w.Name); t == nil || t.Revision() != revision || t.LastWritten() != written {
			continue
		}
		writer := image.Edit(c.job.limits, func(ops []coord.Op) error { return c.job.commit(ctx, unguarded, ops) })
		ticket := writer.Put(draft)
		// Whatever is left of the old copy belongs to no topic, and the next writer removes it.
		if err = writer.Close(); writer.Outcome(ticket) == nil {
			return nil
		} else if !errs.IsAny(err, coord.ErrBadVersion, coord.ErrExists, coord.ErrNoNode) {
			return err
		}
		if sent = nil; errors.As(err, new(refusedRepeat)) {
			sent = image.Topic(w.Name)
		}
	}
	return errors.New("the controller kept writing while the repair was being stored")
}

// draftRepair lays a rewrite over the topic as it is now, which may be nil.
func (c compactJob) draftRepair(t *packed.Topic, w TopicRewrite) (*packed.Draft, error) {
	if t == nil || t.Revision() != revisionOf(w.Read.node) {
		return nil, ErrTopicChanged
	}
	// The controller goes on with the partitions that are not quarantined, so theirs are the latest states.
	now := c.unpack(t, false)
	if slices.ContainsFunc(w.States, func(p cluster.Partition) bool { return changedSince(w.Read, now, p.ID) }) {
		return nil, ErrTopicChanged
	}
	return draftRewrite(t.Content(), w)
}

// hasEpochs reports whether a topic's leader epochs have reached those of some states.
func hasEpochs(t *packed.Topic, states []cluster.Partition) bool {
	stored := t.Content().Partitions
	return !slices.ContainsFunc(states, func(p cluster.Partition) bool {
		return int(p.ID) >= len(stored) || stored[p.ID].LeaderEpoch < p.LeaderEpoch
	})
}

func changedSince(read, now *StoredTopic, p cluster.PartitionID) bool {
	if int(p) >= len(now.Partitions) {
		return false
	}
	was, is := &read.Partitions[p], &now.Partitions[p]
	return was.HasState() != is.HasState() || was.PartitionEpoch != is.PartitionEpoch
}

func (c compactJob) prepareRecovery(r Recovery) (func(context.Context, guard) error, error) {
	drafts, settings := make([]*packed.Draft, len(r.Topics)), make([][]coord.Op, len(r.Topics))
	for i, w := range r.Topics {
		var err error
		if drafts[i], err = draftRewrite(w.Read.content(), w); err != nil {
			return nil, err
		}
		if settings[i], err = r.firstSettings(w, c.job.limits); err != nil {
			return nil, err
		}
	}
	return func(ctx context.Context, g guard) error {
		var image packed.Image
		if _, err := image.Sync(c.source(ctx)); err != nil {
			return err
		}
		// A new topic takes the place of one that it replaces.
		if err := c.job.removeAll(ctx, g, leftoversBeside(r)); err != nil {
			return err
		}
		writer := image.Edit(g.limits, func(ops []coord.Op) error { return c.job.commit(ctx, g, ops) })
		return inSteps(c.job, "writing topics", drafts, func(some []*packed.Draft) error {
			for _, draft := range some {
				writer.Put(draft, settings[0]...)
				settings = settings[1:]
			}
			return writer.Close()
		})
	}, nil
}
