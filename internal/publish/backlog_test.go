package publish

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/meta"
)

func changeOf(partitions []*meta.Partition) change {
	return change{id: cluster.TopicID{1}, metadata: partitions, roles: partitions, listed: true}
}

func TestAStalledNodesTopicIsNotCopiedForEachChange(t *testing.T) {
	const partitions, step = 100_000, 500
	all := make([]*meta.Partition, partitions)
	for i := range all {
		all[i] = &meta.Partition{ID: cluster.PartitionID(i)}
	}
	b := &backlog{started: true}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for some := range slices.Chunk(all, step) {
		b.add("t", changeOf(some), true)
		b.add("t", changeOf(all[:1]), false)
	}
	runtime.ReadMemStats(&after)
	const twoLists = 2 * 8 * partitions
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(20*twoLists))
	assert.True(t, slices.Equal(all, b.take(1).entries[0].metadata))
}

func TestMergingKeepsTheLatestAndChangesNoSharedList(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 50 {
		b, latest := &backlog{started: true}, make([]*meta.Partition, 60)
		var shared, copies [][]*meta.Partition
		share := func(list []*meta.Partition) {
			shared, copies = append(shared, list[:cap(list)]), append(copies, slices.Clone(list[:cap(list)]))
		}
		var taken *parcel
		for i := range 12 {
			var some []*meta.Partition
			for id := range latest {
				if r.IntN(10) == 0 || id == i {
					latest[id] = &meta.Partition{ID: cluster.PartitionID(id)}
					some = append(some, latest[id])
				}
			}
			share(some)
			switch b.add("t", changeOf(some), r.IntN(2) == 0); i {
			case 4:
				taken = b.take(1)
				share(taken.entries[0].metadata)
			case 8:
				b.putBack(taken)
			}
		}
		e, want := b.take(1).entries[0], slices.DeleteFunc(latest, func(p *meta.Partition) bool { return p == nil })
		require.True(t, slices.Equal(want, e.metadata) && slices.Equal(want, e.roles))
		require.True(t, slices.EqualFunc(shared, copies, slices.Equal))
	}
}
