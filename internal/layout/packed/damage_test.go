package packed

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/meta"
)

// aged returns a store, and an earlier copy of it in which every node differs. The topic "late"
// is only in the later one.
func aged(t *testing.T) (now, earlier *tree, names []string) {
	long := strings.Repeat("x", 220)
	earlier = newTree(t, etcdLimits, append(topicsOf("a%d"+long, 300, 1), topicOf("big", 600), topicOf("c", 2))...)
	now = earlier.clone()
	im := now.load()
	now.putTopic(im, topicOf("late", 1))
	now.putTopic(im, topicOf("a0", 1))
	for _, name := range im.Names() {
		now.raise(im, name)
	}
	require.Len(t, im.indexes, 2)
	return now, earlier, im.Names()
}

// spoilers has the ways to damage a node, each under what its cause must say.
func spoilers(earlier *tree) map[string]func(tr *tree, path string) {
	return map[string]func(*tree, string){
		"checksum is wrong": func(tr *tree, path string) {
			data := slices.Clone(tr.nodes[path].Data)
			data[len(data)/2] ^= 4
			tr.put(path, data)
		},
		"not a packed node": func(tr *tree, path string) { tr.put(path, []byte(`{"version":1}`)) },
		"missing":           func(tr *tree, path string) { tr.put(path, nil) },
		"older copy":        func(tr *tree, path string) { tr.put(path, earlier.nodes[path].Data) },
		"a copy of":         func(tr *tree, path string) { tr.put(path, tr.nodes[Folder+"/page-1"].Data) },
	}
}

func TestADamagedPageTakesOutOnlyItsTopics(t *testing.T) {
	healthy, earlier, names := aged(t)
	want := healthy.load()
	for _, p := range []*page{want.pages[0], want.Topic("big").runs[1].page, want.Topic("c").runs[0].page} {
		var held []string
		for _, r := range p.runs {
			held = append(held, r.topic.Name)
		}
		slices.Sort(held)
		for cause, spoil := range spoilers(earlier) {
			tr, path := healthy.clone(), p.ref().path()
			running := tr.load()
			spoil(tr, path)
			require.ErrorIs(t, tr.raise(running, held[0], cluster.PartitionID(firstIn(running.Topic(held[0]), p.number)))[0].Err, meta.ErrConflict)
			changed, err := running.Sync(tr)
			require.NoError(t, err)
			assert.Equal(t, held, changed)

			view, err := Read(tr, names)
			require.NoError(t, err)
			for _, topics := range []map[string]*Topic{view.Topics, tr.load().topics, running.topics} {
				require.Len(t, topics, len(names), "a topic passes for deleted")
				for name, got := range topics {
					if !slices.Contains(held, name) {
						require.Nil(t, got.Damage, name)
						continue
					}
					require.NotNil(t, got.Damage, name)
					assert.Equal(t, path, got.Damage.Path)
					assert.ErrorContains(t, got.Damage.Cause, cause)
					assert.Equal(t, want.Topic(name).Header, got.Header)
				}
			}

			// Other topics go on, and the damaged page is left as it is for whoever can put it right.
			damaged := tr.nodes[path]
			tr.putTopic(running, topicOf("new", 300))
			require.NoError(t, tr.raise(running, "new")[0].Err)
			assert.Equal(t, damaged, tr.nodes[path])
			tr.put(path, healthy.nodes[path].Data)
			changed, err = running.Sync(tr)
			require.NoError(t, err)
			assert.Equal(t, held, changed)
			assert.Equal(t, want.Topic(held[0]).Content(), running.Topic(held[0]).Content())
		}
	}
}

func firstIn(t *Topic, page int32) int32 {
	return t.runs[slices.IndexFunc(t.runs, func(r *run) bool { return r.page.number == page })].first
}

func TestADamagedPageGoesWithTheLastOfItsTopics(t *testing.T) {
	tr := newTree(t, etcdLimits, topicOf("a", 2), topicOf("b", 2))
	path, healthy := Folder+"/page-0", tr.nodes[Folder+"/page-0"].Data
	tr.put(path, []byte("junk"))
	im := tr.load()
	origin := im.Topic("a").Revision().Origin
	repaired := topicOf("a", 2)
	repaired.Partitions[0].LeaderEpoch = 100_003
	tr.putTopic(im, repaired)
	assert.Equal(t, origin, im.Topic("a").Revision().Origin, "a repaired topic is still the same topic")
	assert.NotNil(t, tr.load().Topic("b").Damage)

	restored := tr.clone()
	restored.put(path, healthy)
	assert.Equal(t, map[string]Content{"a": repaired, "b": topicOf("b", 2)}, contents(restored.load().topics), "the old copy of a must not come back")

	w := tr.edit(im)
	w.Remove(im.Topic("b"))
	require.NoError(t, w.Close())
	assert.NotContains(t, tr.nodes, path)
	assert.Equal(t, map[string]Content{"a": repaired}, contents(tr.load().topics))
}

func TestAnyOtherNodeIsNamedAndRebuilt(t *testing.T) {
	healthy, earlier, names := aged(t)
	want := contents(healthy.load().topics)
	for _, name := range []string{"manifest", "table-0", "index-0", "index-1"} {
		for cause, spoil := range spoilers(earlier) {
			tr, path := healthy.clone(), Folder+"/"+name
			spoil(tr, path)
			view, err := Read(tr, names)
			require.NoError(t, err, "%s: %s", name, cause)
			im := tr.load()
			for _, faults := range [][]*Damage{view.Faults, im.Faults()} {
				require.Len(t, faults, 1, "%s: %s", name, cause)
				assert.Equal(t, path, faults[0].Path)
				assert.ErrorContains(t, faults[0].Cause, cause)
			}
			require.True(t, maps.EqualFunc(want, contents(view.Topics), sameContent))
			found, err := Find(tr, []string{"late"})
			require.NoError(t, err)
			require.Contains(t, found.Topics, "late")

			require.NoError(t, tr.edit(im).Close())
			im = tr.load()
			assert.Empty(t, im.Faults())
			require.True(t, maps.EqualFunc(want, contents(im.topics), sameContent))
		}
	}
}

func TestNoTwoDamagedNodesMakeATopicPassForDeleted(t *testing.T) {
	healthy, earlier, names := aged(t)
	want := healthy.load()
	paths := []string{Manifest, Folder + "/table-0", Folder + "/index-1", want.Topic("late").Locate(0)}
	spoil, unusable := spoilers(earlier), 0
	for i, first := range paths {
		for _, second := range paths[i+1:] {
			for _, ways := range [][2]string{{"missing", "missing"}, {"missing", "older copy"}, {"older copy", "missing"}, {"older copy", "older copy"}} {
				tr := healthy.clone()
				spoil[ways[0]](tr, first)
				spoil[ways[1]](tr, second)
				var im Image
				if _, err := im.Sync(tr); err != nil {
					require.ErrorAs(t, err, new(*Unusable))
					unusable++
					continue
				}
				require.Equal(t, names, im.Names(), "%s and %s: %s", first, second, ways)
				for name, got := range contents(im.topics) {
					require.True(t, sameContent(want.Topic(name).Content(), got), "%s and %s: %s", first, second, ways)
				}
			}
		}
	}
	assert.Positive(t, unusable)

	clear(healthy.nodes)
	_, err := Find(healthy, names)
	assert.ErrorContains(t, err, Manifest+": it is missing, and it cannot be rebuilt")
}
