package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/metastore"
)

// DefaultMargin is how far [Client.Recover] raises epochs, unless told otherwise.
const DefaultMargin = 100_000

// producerBlock is how many producer ids the controller gives out at a time.
const producerBlock = 1000

// Recovery says how to mend a store that was restored from an older backup.
type Recovery struct {
	// Saved is what the brokers last knew; see [Survey]. Its topics, replicas and
	// ISRs replace the backup's. Without it the backup's stand, and each broker
	// deletes the replicas that it was given after the backup.
	Saved *cluster.Metadata
	// Margin is added to every epoch. It must exceed the number of times that any
	// one has risen since Saved or, without that, the backup. Zero is [DefaultMargin].
	Margin int32
	// DryRun only tells what would be done.
	DryRun bool
}

// Recovered says what a recovery changed.
type Recovered struct {
	// ControllerEpoch is the raised one. The next controller has one more.
	ControllerEpoch cluster.ControllerEpoch `json:"controller_epoch"`
	// Partitions counts those whose leader epoch was raised, which is all.
	Partitions int `json:"partitions"`
	// Added names the saved topics that the backup lacked, or had an earlier topic
	// in place of. They have no settings.
	Added []string `json:"added"`
	// Changed lists the other partitions whose replicas or ISR the backup had wrong.
	Changed []cluster.TopicPartition `json:"changed"`
	// Unconfirmed names the topics that only the backup has. They are kept.
	Unconfirmed []string `json:"unconfirmed"`
}

// Recover raises the controller epoch, every leader epoch and the producer ids
// above all that a restored store has forgotten. No node may run: it waits, up to
// the client's timeout, for the registrations in the backup to expire.
//
// It checks everything before it writes, but writes in many transactions. If it
// fails part of the way, run it again before any node starts.
func (c *Client) Recover(ctx context.Context, rec Recovery) (Recovered, error) {
	if rec.Margin = cmp.Or(rec.Margin, DefaultMargin); rec.Margin < 0 {
		return Recovered{}, fmt.Errorf("the margin is %d, and must be above 0", rec.Margin)
	}
	if rec.Saved == nil {
		rec.Saved = &cluster.Metadata{}
	}
	if err := checkSaved(rec.Saved); err != nil {
		return Recovered{}, fmt.Errorf("the saved metadata: %w", err)
	}
	if !rec.DryRun {
		if err := c.awaitDeserted(ctx); err != nil {
			return Recovered{}, err
		}
	}
	return read(ctx, c, func(ctx context.Context, r *reader) (Recovered, error) {
		m := mending{Recovery: rec, reader: r}
		m.done = Recovered{Added: []string{}, Changed: []cluster.TopicPartition{}, Unconfirmed: []string{}}
		err := m.plan(ctx)
		if err == nil && !rec.DryRun {
			err = m.write(ctx)
		}
		return m.done, err
	})
}

func checkSaved(m *cluster.Metadata) error {
	names := map[string]bool{}
	for _, t := range m.Topics {
		switch err := cluster.ValidateTopicName(t.Name); {
		case err != nil:
			return err
		case names[t.Name]:
			return fmt.Errorf("topic %s is listed twice", t.Name)
		case t.ID.IsZero() || len(t.Partitions) == 0:
			return fmt.Errorf("topic %s needs its id and its partitions", t.Name)
		}
		names[t.Name] = true
		for i, p := range t.Partitions {
			err := cluster.ValidateReplicas(p.Replicas)
			switch {
			case err != nil:
			case p.ID < 0 || p.ID >= cluster.MaxRequestPartitions || i > 0 && p.ID <= t.Partitions[i-1].ID:
				err = errors.New("its number is out of range or out of order")
			case cluster.ValidateReplicas(p.ISR) != nil || !within(p.ISR, p.Replicas):
				err = fmt.Errorf("its ISR %v must list one or more of its replicas", p.ISR)
			}
			if err != nil {
				return fmt.Errorf("partition %s-%d: %w", t.Name, p.ID, err)
			}
		}
	}
	return nil
}

func within(some, all []cluster.BrokerID) bool {
	return !slices.ContainsFunc(some, func(id cluster.BrokerID) bool { return !slices.Contains(all, id) })
}

func (c *Client) awaitDeserted(ctx context.Context) error {
	for pace, start := (backoff{}), time.Now(); ; {
		nodes, err := read(ctx, c, func(ctx context.Context, r *reader) ([]cluster.Broker, error) { return r.registered(ctx) })
		switch {
		case err != nil || len(nodes) == 0:
			return err
		case time.Since(start) >= c.cfg.Timeout || !pace.wait(ctx):
			return cmp.Or(ctx.Err(), fmt.Errorf("node %d is still registered: stop every node, and let its session expire", nodes[0].ID))
		}
	}
}

// mending is one attempt at a recovery.
type mending struct {
	Recovery
	*reader
	done Recovered
	// doomed are the trees of earlier topics, which go before ops apply.
	doomed []string
	ops    []coord.Op
}

// raise returns the margin above the higher of two epochs.
func raise[E ~int32](a, b E, margin int32) (E, error) {
	// Half of the range is left for the cluster's life.
	if raised := int64(max(a, b)) + int64(margin); raised <= math.MaxInt32/2 {
		return E(raised), nil
	}
	return 0, fmt.Errorf("epoch %d leaves no room for a margin of %d", max(a, b), margin)
}

func (m *mending) plan(ctx context.Context) error {
	id, err := metastore.On(m.s).ClusterID(ctx)
	if err != nil {
		return err
	}
	if saved := m.Saved.ClusterID; saved != id && (saved != "" || len(m.Saved.Topics) > 0) {
		return fmt.Errorf("the saved metadata is of cluster %.40q, and the store holds %q", saved, id)
	}
	epoch, err := layout.Counter().Read(ctx, m.s)
	if err != nil {
		return err
	}
	if m.done.ControllerEpoch, err = raise(cluster.ControllerEpoch(epoch), m.Saved.ControllerEpoch, m.Margin); err != nil {
		return err
	}
	names, err := m.children(ctx, layout.Topics)
	if err != nil {
		return err
	}
	topics := map[string]cluster.Topic{}
	for _, name := range names {
		topics[name] = cluster.Topic{Name: name}
	}
	for _, t := range m.Saved.Topics {
		topics[t.Name] = t
	}
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		if err := m.planTopic(ctx, topics[name]); err != nil {
			return err
		}
	}
	return m.planProducerIDs(ctx)
}

func unreadable(path string, cause error) error {
	return fmt.Errorf("%s cannot be read, so mend or remove it first: %w", path, cause)
}

// planTopic takes a saved topic, or only the name of one that was not saved.
func (m *mending) planTopic(ctx context.Context, saved cluster.Topic) error {
	name, path := saved.Name, layout.TopicPath(saved.Name)
	nodes, err := m.s.GetMany(ctx, []string{path, layout.PartitionsPath(name)})
	if err != nil {
		return err
	}
	node, folder := nodes[0], nodes[1]
	var topic layout.Topic
	if node.Exists {
		if topic, err = layout.DecodeTopic(node.Data); err != nil {
			return unreadable(path, err)
		}
	}
	added := len(saved.Partitions) > 0 && (!node.Exists || !topic.ID.IsZero() && topic.ID != saved.ID)
	switch {
	case added:
		// The marker of an earlier topic would delete this one. The topic's own node
		// goes last, as it is what tells another attempt that work is left.
		settings := layout.SettingsPath(cluster.Entity{Type: cluster.TopicEntity, Name: name})
		m.doomed = append(m.doomed, layout.DeleteTopicPath(name), settings, path)
		m.done.Added = append(m.done.Added, name)
		node, folder, topic = coord.Node{}, coord.Node{}, layout.Topic{}
	case len(saved.Partitions) == 0:
		m.done.Unconfirmed = append(m.done.Unconfirmed, name)
	}

	backup := slices.Clone(topic.Partitions)
	known := map[cluster.PartitionID]*cluster.Partition{}
	for i, p := range saved.Partitions {
		// Metadata leaves out a partition that never had a leader, and so has no data.
		for len(topic.Partitions) <= int(p.ID) {
			topic.Partitions = append(topic.Partitions, cluster.Assignment{Replicas: p.Replicas})
		}
		topic.ID, topic.Partitions[p.ID], known[p.ID] = saved.ID, p.Assignment, &saved.Partitions[i]
	}
	if len(known) > 0 {
		data := layout.EncodeTopic(topic)
		if len(data) > m.s.Limits().MaxValue {
			return fmt.Errorf("topic %s is %w for this store", name, coord.ErrTooLarge)
		}
		if _, err := layout.DecodeTopic(data); err != nil {
			return fmt.Errorf("the saved metadata: topic %s: %w", name, err)
		}
		m.put(path, data, node)
	}
	switch {
	case !topic.ID.IsZero() && topic.ID != layout.DecodeKeptID(folder.Data) && (len(known) > 0 || !folder.Exists):
		m.put(layout.PartitionsPath(name), layout.EncodeKeptID(topic.ID), folder)
	case !folder.Exists:
		m.put(layout.PartitionsPath(name), nil, folder)
	}

	var paths []string
	for p := range cluster.PartitionID(len(topic.Partitions)) {
		paths = append(paths, layout.PartitionPath(name, p), layout.StatePath(name, p))
	}
	if nodes = make([]coord.Node, len(paths)); !added {
		if nodes, err = m.s.GetMany(ctx, paths); err != nil {
			return err
		}
	}
	for i, a := range topic.Partitions {
		if !nodes[2*i].Exists {
			m.put(paths[2*i], nil, nodes[2*i])
		}
		tp := cluster.TopicPartition{Topic: name, Partition: cluster.PartitionID(i)}
		otherISR, err := m.planState(tp, a.Replicas, nodes[2*i+1], known[tp.Partition])
		if err != nil {
			return err
		}
		if !added && (otherISR || i >= len(backup) || !slices.Equal(a.Replicas, backup[i].Replicas)) {
			m.done.Changed = append(m.done.Changed, tp)
		}
	}
	return nil
}

func (m *mending) planState(tp cluster.TopicPartition, replicas []cluster.BrokerID, node coord.Node, saved *cluster.Partition) (otherISR bool, err error) {
	path := layout.StatePath(tp.Topic, tp.Partition)
	// A partition with no state in the backup may have had leaders since.
	old, extra := cluster.PartitionState{Leader: cluster.NoBroker, ISR: replicas}, layout.Extra("")
	if node.Exists {
		if old, extra, err = layout.DecodeState(node); err != nil {
			return false, unreadable(path, err)
		}
	}
	next := old
	if saved != nil {
		otherISR = !within(old.ISR, saved.ISR) || !within(saved.ISR, old.ISR)
		next = cluster.PartitionState{Leader: saved.Leader, LeaderEpoch: saved.LeaderEpoch, ISR: saved.ISR, Recovering: saved.Recovering}
		if !slices.Contains(next.ISR, next.Leader) {
			next.Leader = cluster.NoBroker
		}
		if next.Leader == cluster.NoBroker && !otherISR {
			next.LostStorage = old.LostStorage // which does not travel in metadata
		}
	}
	next.ControllerEpoch = m.done.ControllerEpoch
	if next.LeaderEpoch, err = raise(old.LeaderEpoch, next.LeaderEpoch, m.Margin); err != nil {
		return false, fmt.Errorf("%v: leader %w", tp, err)
	}
	m.put(path, layout.EncodeState(next, extra), node)
	m.done.Partitions++
	return otherISR, nil
}

func (m *mending) planProducerIDs(ctx context.Context) error {
	nodes, err := m.s.GetMany(ctx, []string{layout.ProducerIDBlock})
	if err != nil {
		return err
	}
	block, err := layout.DecodeProducerIDs(nodes[0].Data)
	if err != nil {
		return unreadable(layout.ProducerIDBlock, err)
	}
	block.Last += int64(m.Margin) * producerBlock
	block.First = block.Last - producerBlock + 1
	m.put(layout.ProducerIDBlock, layout.EncodeProducerIDs(block), nodes[0])
	return nil
}

// put plans a write over a node as it was read.
func (m *mending) put(path string, data []byte, was coord.Node) {
	if was.Exists {
		m.ops = append(m.ops, coord.Set(path, data, was.Version))
	} else {
		m.ops = append(m.ops, coord.Create(path, data))
	}
}

// write takes an epoch as a controller would, so that an election stops it.
func (m *mending) write(ctx context.Context) error {
	fence, _, err := layout.Counter().Advance(ctx, m.s, coord.Epoch(m.done.ControllerEpoch-1))
	for i := 0; err == nil && i < len(m.doomed); i++ {
		err = m.s.DeleteTree(ctx, m.doomed[i])
	}
	for ops := m.ops; err == nil && len(ops) > 0; {
		n := max(1, fence.Limits(m.s).Fit(ops))
		_, err = fence.Commit(ctx, m.s, ops[:n]...)
		ops = ops[n:]
	}
	if err != nil {
		return fmt.Errorf("the recovery is incomplete, so run it again with every node stopped: %w", err)
	}
	return nil
}
