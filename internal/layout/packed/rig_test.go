package packed

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/meta"
)

var (
	// leastLimits is the least that a store may offer.
	leastLimits = coord.Limits{MaxOps: 30, MaxBytes: 256 << 10, MaxValue: 250 << 10}
	etcdLimits  = coord.Limits{MaxOps: 125, MaxBytes: 1_040_000, MaxValue: 1_000_000, MaxPathBytes: 75_000}
	errCut      = errors.New("the writer has died")
)

// tree is a store that can be copied, cut off and changed between any two calls.
type tree struct {
	testing.TB
	nodes  map[string]coord.Node
	limits coord.Limits
	// commitsLeft, unless it is negative, is how many more transactions apply.
	commitsLeft int
	// beforeGet, if set, runs before each node is read.
	beforeGet             func(path string)
	commits, bytes, reads int
}

func newTree(t testing.TB, limits coord.Limits, topics ...Content) *tree {
	ops, err := Build(topics)
	require.NoError(t, err)
	tr := &tree{TB: t, nodes: map[string]coord.Node{}, limits: limits, commitsLeft: -1}
	for _, op := range ops[1:] {
		require.NoError(t, tr.commit([]coord.Op{op}))
	}
	return tr
}

func (tr *tree) clone() *tree {
	return &tree{TB: tr.TB, nodes: maps.Clone(tr.nodes), limits: tr.limits, commitsLeft: -1}
}

func (tr *tree) Get(paths []string) ([]coord.Node, error) {
	nodes := make([]coord.Node, len(paths))
	for i, path := range paths {
		if tr.beforeGet != nil {
			tr.beforeGet(path)
		}
		nodes[i] = tr.nodes[path]
		nodes[i].Data = slices.Clone(nodes[i].Data)
	}
	tr.reads += len(paths)
	return nodes, nil
}

func (tr *tree) Children(folder string) (names []string, err error) {
	for _, path := range slices.Sorted(maps.Keys(tr.nodes)) {
		names = append(names, strings.TrimPrefix(path, folder+"/"))
	}
	return names, nil
}

func (tr *tree) commit(ops []coord.Op) error {
	require.Equal(tr, len(ops), tr.limits.Fit(ops), "the transaction is too large")
	if tr.commitsLeft == 0 {
		return errCut
	}
	for _, op := range ops {
		if n := tr.nodes[op.Path]; n.Exists == (op.Kind == coord.OpCreate) || n.Exists && n.Version != op.Version {
			return coord.ErrBadVersion
		}
	}
	for _, op := range ops {
		if op.Kind == coord.OpDelete {
			delete(tr.nodes, op.Path)
		} else {
			tr.put(op.Path, op.Data)
		}
		tr.bytes += len(op.Path) + len(op.Data)
	}
	tr.commits++
	tr.commitsLeft--
	return nil
}

// put writes a node, or with nil removes it.
func (tr *tree) put(path string, data []byte) {
	n := tr.nodes[path]
	if n.Exists {
		n.Version++
	}
	n.Exists, n.Data = true, slices.Clone(data)
	if tr.nodes[path] = n; data == nil {
		delete(tr.nodes, path)
	}
}

func (tr *tree) load() *Image {
	im := new(Image)
	_, err := im.Sync(tr)
	require.NoError(tr, err)
	return im
}

func (tr *tree) edit(im *Image) *Writer { return im.Edit(tr.limits, tr.commit) }

func (tr *tree) putTopic(im *Image, c Content) {
	d, err := NewDraft(c)
	require.NoError(tr, err)
	w := tr.edit(im)
	w.Put(d)
	require.NoError(tr, w.Close())
}

// raise writes the next state of the given partitions, or of all if none is given.
func (tr *tree) raise(im *Image, name string, partitions ...cluster.PartitionID) []meta.Written {
	writes := nextStates(im.Topic(name), partitions)
	results := make([]meta.Written, len(writes))
	tr.edit(im).PutStates(writes, results)
	return results
}

func nextStates(t *Topic, partitions []cluster.PartitionID) (writes []meta.StateWrite) {
	ref := &meta.TopicRef{Name: t.Name, Revision: t.Revision()}
	for _, p := range t.Content().Partitions {
		if len(partitions) == 0 || slices.Contains(partitions, p.ID) {
			w := meta.StateWrite{Topic: ref, Partition: p.ID, Over: meta.Present, State: p.PartitionState}
			if !p.HasState() {
				w.Over, w.State = meta.Absent, cluster.PartitionState{Leader: p.Replicas[0], ISR: p.Replicas}
			}
			w.State.LeaderEpoch++
			writes = append(writes, w)
		}
	}
	return writes
}

func topicOf(name string, partitions int) Content {
	c := Content{Attributes: Attributes{Name: name}, Partitions: make([]cluster.Partition, partitions)}
	copy(c.ID[:], fmt.Sprintf("%16.16s", name[max(0, len(name)-16):]))
	for i := range c.Partitions {
		first := cluster.BrokerID(i % 7)
		replicas := []cluster.BrokerID{first, first + 1, first + 2}
		c.Partitions[i] = cluster.Partition{
			ID: cluster.PartitionID(i), Assignment: cluster.Assignment{Replicas: replicas},
			PartitionState: cluster.PartitionState{Leader: first, LeaderEpoch: 3, PartitionEpoch: 5, ControllerEpoch: 2, ISR: replicas},
		}
	}
	return c
}

func topicsOf(pattern string, topics, partitions int) (all []Content) {
	for i := range topics {
		all = append(all, topicOf(fmt.Sprintf(pattern, i), partitions))
	}
	return all
}

// contents has the topics that are not damaged.
func contents(topics map[string]*Topic) map[string]Content {
	all := map[string]Content{}
	for name, t := range topics {
		if t.Damage == nil {
			all[name] = t.Content()
		}
	}
	return all
}
