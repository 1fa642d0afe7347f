package packed

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/meta"
)

// assign gives a topic the attributes and assignments of c.
func (tr *tree) assign(w *Writer, c Content) meta.Revision {
	assignments := make([]cluster.Assignment, len(c.Partitions))
	for i, p := range c.Partitions {
		assignments[i] = p.Assignment
	}
	_, revision, err := w.Assign(w.im.Topic(c.Name), c.Attributes, assignments)
	require.NoError(tr, err)
	return revision
}

func TestOneAssignmentCopiesNoMoreOfALargerTopic(t *testing.T) {
	allocated := func(partitions int) uint64 {
		tr := newTree(t, etcdLimits, topicOf("t", partitions))
		im := tr.load()
		assignments := im.Topic("t").Assignments()
		assignments[5].Replicas = ids{20, 21, 22}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		w := tr.edit(im)
		_, _, err := w.Assign(im.Topic("t"), im.Topic("t").Attributes, assignments)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		runtime.ReadMemStats(&after)
		require.Equal(t, assignments, tr.load().Topic("t").Assignments())
		return after.TotalAlloc - before.TotalAlloc
	}
	assert.Less(t, allocated(50_000), 3*allocated(1000))
}

func TestAnInvalidAssignmentChangesNothing(t *testing.T) {
	c := topicOf("t", 500)
	tr := newTree(t, etcdLimits, c)
	im := tr.load()
	valid := im.Topic("t").Assignments()
	valid[0].Replicas = ids{9}
	for cause, assignments := range map[string][]cluster.Assignment{
		"t-499: the replica list": append(slices.Clone(valid[:499]), cluster.Assignment{}),
		"t-500: the replica list": append(slices.Clone(valid), cluster.Assignment{}),
		"cannot shrink":           valid[:499],
	} {
		w := tr.edit(im)
		_, _, err := w.Assign(im.Topic("t"), c.Attributes, assignments)
		assert.ErrorContains(t, err, cause)
		require.NoError(t, w.Close())
		assert.Equal(t, c, im.Topic("t").Content())
		assert.Equal(t, c, tr.load().Topic("t").Content())
	}
}
