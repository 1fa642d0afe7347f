package packed

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// putBack replaces nodes with those of an earlier copy of the store.
func (tr *tree) putBack(earlier *tree, names ...string) {
	for _, name := range names {
		tr.put(Folder+"/"+name, earlier.nodes[Folder+"/"+name].Data)
	}
}

func TestAManifestIsNotRebuiltBesideADamagedPage(t *testing.T) {
	tr := newTree(t, etcdLimits, topicOf("a", 500))
	earlier, im := tr.clone(), tr.load()
	tr.putTopic(im, topicOf("late", 2000))
	tr.put(Manifest, nil)
	tr.putBack(earlier, "index-0")
	tr.put(im.Topic("late").Locate(0), []byte("junk"))
	for _, im := range []*Image{new(Image), im} {
		_, err := im.Sync(tr)
		assert.ErrorAs(t, err, new(*Unusable))
	}
}

func TestAnOlderManifestAndIndexProveNoAbsence(t *testing.T) {
	tr := newTree(t, etcdLimits, topicOf("a", 2))
	earlier := tr.clone()
	tr.putTopic(tr.load(), topicOf("late", 2))
	tr.putBack(earlier, "manifest", "index-0")
	_, err := Read(tr, []string{"late"})
	assert.ErrorAs(t, err, new(*Unusable), "Read")
	_, err = Find(tr, []string{"a", "late"})
	assert.ErrorAs(t, err, new(*Unusable), "Find")
	_, err = List(tr)
	assert.ErrorAs(t, err, new(*Unusable), "List")
}

func TestARunningImageTakesNoEpochBack(t *testing.T) {
	for _, manifest := range []string{"older", "missing"} {
		tr := newTree(t, etcdLimits, topicOf("a", 2), topicOf("big", 40_000), topicOf("z", 2))
		earlier, writer := tr.clone(), tr.load()
		tr.raise(writer, "a")
		tr.raise(writer, "z")
		later, reader := tr.clone(), tr.load()
		tr.putBack(earlier, "manifest", "table-0", "page-0")
		if manifest == "missing" {
			tr.put(Manifest, nil)
		}
		for _, im := range []*Image{writer, reader, writer} {
			_, err := im.Sync(tr)
			require.ErrorAs(t, err, new(*Unusable), manifest)
			assert.ErrorContains(t, err, "table-0: it is an older copy")
		}
		tr.putBack(later, "table-0", "page-0")
		_, err := writer.Sync(tr)
		require.NoError(t, err)
		assert.EqualValues(t, 4, writer.Topic("a").Content().Partitions[0].LeaderEpoch)
	}
}

func TestEachTransactionOfAnAssignmentHasItsOwnRevision(t *testing.T) {
	c := topicOf("big", 12_000)
	whole := newTree(t, leastLimits, c)
	for i := range c.Partitions {
		c.Partitions[i].Replicas = ids{20, 21, 22}
	}
	seen := map[int32]bool{}
	for commits, done := 0, false; !done; commits++ {
		tr := whole.clone()
		im := tr.load()
		tr.commitsLeft = commits
		w := tr.edit(im)
		final := tr.assign(w, c)
		done = w.Close() == nil
		stored := tr.load().Topic("big").Revision()
		require.Equal(t, done, stored == final, "after %d transactions", commits)
		require.False(t, seen[stored.Edits], "after %d transactions", commits)
		seen[stored.Edits] = true
	}
	assert.Greater(t, len(seen), 3)
}
