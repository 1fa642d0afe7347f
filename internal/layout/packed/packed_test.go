package packed

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/meta"
)

type ids = []cluster.BrokerID

func fullTopic() Content {
	c := topicOf("full", 3)
	c.RepairedEpoch, c.Extra = 100_007, `"later":1`
	c.SingleOwner = &cluster.SingleOwner{Lease: 24 * time.Hour, ReleaseTimeout: time.Second}
	c.Partitions[1].Assignment = cluster.Assignment{Replicas: ids{math.MaxInt32, 2, 1}, Adding: ids{math.MaxInt32}, Removing: ids{1}, Before: ids{1, 2}}
	c.Partitions[1].PartitionState = cluster.PartitionState{
		Leader: math.MaxInt32, LeaderEpoch: math.MaxInt32, PartitionEpoch: 300, ControllerEpoch: 70_000,
		ISR: ids{math.MaxInt32}, Recovering: true, LostStorage: "disk", Queued: ids{9, 8},
	}
	c.Partitions[2].PartitionState = cluster.PartitionState{Leader: cluster.NoBroker}
	c.StateExtras = map[cluster.PartitionID]layout.Extra{1: `"newer":[2]`}
	for i := range c.Partitions {
		c.Partitions[i].SingleOwner = c.SingleOwner
	}
	return c
}

func TestEveryFieldIsStored(t *testing.T) {
	want := fullTopic()
	for _, value := range []any{want.Attributes, *want.SingleOwner, want.Partitions[1].Assignment, want.Partitions[1].PartitionState} {
		for field, v := range reflect.ValueOf(value).Fields() {
			require.False(t, v.IsZero(), "the test must set %T.%s, and the layout must store it", value, field.Name)
		}
	}
	for field := range reflect.TypeFor[layout.Topic]().Fields() {
		_, carried := reflect.TypeFor[Content]().FieldByName(field.Name)
		require.True(t, carried, "Kafka's layout stores a topic's %s", field.Name)
	}
	assert.Equal(t, want, newTree(t, etcdLimits, want).load().Topic("full").Content())
}

func TestWhatCouldNotBeReadBackIsRefused(t *testing.T) {
	for cause, spoil := range map[string]func(*Content){
		"contains '/'":           func(c *Content) { c.Name = "a/b" },
		"has no id":              func(c *Content) { c.ID = cluster.TopicID{} },
		"has 0 partitions":       func(c *Content) { c.Partitions = nil },
		"whole milliseconds":     func(c *Content) { c.SingleOwner = &cluster.SingleOwner{Lease: 1} },
		"t-1: the replica list":  func(c *Content) { c.Partitions[1].Replicas = nil },
		"is listed twice":        func(c *Content) { c.Partitions[1].ISR = ids{1, 1} },
		"the ISR is empty":       func(c *Content) { c.Partitions[1].ISR = nil },
		"negative number":        func(c *Content) { c.Partitions[1].PartitionEpoch = -1 },
		"not among the replicas": func(c *Content) { c.Partitions[1].Adding = ids{77} },
	} {
		c := topicOf("t", 2)
		spoil(&c)
		_, err := Build([]Content{c})
		assert.ErrorContains(t, err, cause)
	}
	_, err := Build([]Content{topicOf("t", 1), topicOf("t", 2)})
	assert.ErrorContains(t, err, "topic t is listed twice")
}

// history makes random changes, and keeps what the store should then hold.
type history struct {
	*tree
	r    *rand.Rand
	im   *Image
	want map[string]Content
}

func newHistory(t *testing.T, seed uint64) *history {
	tr := newTree(t, leastLimits)
	return &history{tree: tr, r: rand.New(rand.NewPCG(seed, 0)), im: tr.load(), want: map[string]Content{}}
}

func (h *history) size() int { return []int{1, 1, 2, 30, 500, 9000}[h.r.IntN(6)] }

// step makes one change, and returns the topic that it is about with what that becomes.
func (h *history) step() (name string, next *Content, err error) {
	name = fmt.Sprint("t", h.r.IntN(6))
	t, w := h.im.Topic(name), h.edit(h.im)
	c := h.want[name]
	c.Partitions = slices.Clone(c.Partitions)
	switch choice := h.r.IntN(8); {
	case t == nil || choice == 0:
		c = topicOf(name, h.size())
		d, _ := NewDraft(c)
		w.Put(d)
	case choice == 1:
		w.Remove(t)
		return name, nil, w.Close()
	case choice < 5:
		if choice == 2 {
			c.Partitions[h.r.IntN(len(c.Partitions))].Assignment = cluster.Assignment{Replicas: ids{cluster.BrokerID(h.r.IntN(500)), 600}}
		} else {
			for range h.size() {
				p := cluster.Partition{ID: cluster.PartitionID(len(c.Partitions)), Assignment: cluster.Assignment{Replicas: ids{1, 2}}}
				p.Leader = cluster.NoBroker
				c.Partitions = append(c.Partitions, p)
			}
		}
		h.assign(w, c)
	default:
		p := cluster.PartitionID(h.r.IntN(len(c.Partitions)))
		writes := nextStates(t, []cluster.PartitionID{p})
		if c.Partitions[p].PartitionState = writes[0].State; writes[0].Over == meta.Present {
			c.Partitions[p].PartitionEpoch++
		}
		w.PutStates(writes, make([]meta.Written, 1))
	}
	return name, &c, w.Close()
}

func (h *history) note(name string, c *Content) {
	if delete(h.want, name); c != nil {
		h.want[name] = *c
	}
}

func sameContent(a, b Content) bool {
	return a.equal(b.Attributes) && slices.EqualFunc(a.Partitions, b.Partitions, func(p, q cluster.Partition) bool {
		return p.Equal(q.Assignment) && slices.Equal(p.ISR, q.ISR) && p.Leader == q.Leader && p.LeaderEpoch == q.LeaderEpoch && p.PartitionEpoch == q.PartitionEpoch
	})
}

func (h *history) holds(topics map[string]*Topic) bool {
	return len(topics) == len(h.want) && maps.EqualFunc(contents(topics), h.want, sameContent)
}

func TestAChangeThatIsCutShortIsWholeOrAbsent(t *testing.T) {
	cuts := 0
	for seed := range uint64(4) {
		h := newHistory(t, seed)
		for range 40 {
			h.commitsLeft = []int{-1, 0, 1, 1, 2}[h.r.IntN(5)]
			name, next, err := h.step()
			h.commitsLeft = -1
			fresh := h.load()
			if err == nil || !h.holds(fresh.topics) {
				h.note(name, next)
			}
			require.True(t, h.holds(fresh.topics), "seed %d: the store holds neither the old nor the new %s", seed, name)
			require.Empty(t, fresh.Faults())
			if err != nil && len(fresh.untidy) > 0 {
				cuts++
			}
			_, err = h.im.Sync(h)
			require.NoError(t, err)
			require.True(t, h.holds(h.im.topics))
		}
		view, err := Read(h, []string{"t0", "t1", "t2", "t3", "t4", "t5"})
		require.NoError(t, err)
		require.True(t, h.holds(view.Topics))

		w := h.edit(h.im)
		for name := range h.want {
			w.Remove(h.im.Topic(name))
		}
		require.NoError(t, w.Close())
		for path := range h.nodes {
			require.NotContains(t, path, "page-", "a page outlives every topic")
		}
	}
	assert.Positive(t, cuts, "no change left runs behind")
}

func TestAReaderBesideAWriterSeesNoDamageAndMissesNoTopic(t *testing.T) {
	h := newHistory(t, 7)
	h.putTopic(h.im, topicOf("steady", 700))
	reader, writes := h.clone(), 0
	reader.nodes = h.nodes
	reader.beforeGet = func(string) {
		if writes > 0 && h.r.IntN(6) == 0 {
			writes--
			name, next, err := h.step()
			require.NoError(t, err)
			h.note(name, next)
		}
	}
	for range 60 {
		writes = 3
		view, err := Read(reader, []string{"steady", "t0", "t1", "t2", "t3", "t4", "t5"})
		require.NoError(t, err)
		require.Contains(t, view.Topics, "steady")
		require.Empty(t, view.Faults)
		require.Len(t, contents(view.Topics), len(view.Topics), "a topic was taken for damaged")
	}
}

func TestIndexesSplitAndMerge(t *testing.T) {
	all := topicsOf(strings.Repeat("long.", 40)+"%d", 1500, 1)
	tr := newTree(t, leastLimits)
	im := tr.load()
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	w := tr.edit(im)
	for _, c := range all {
		d, _ := NewDraft(c)
		w.Put(d)
	}
	require.NoError(t, w.Close())
	require.Greater(t, len(im.indexes), 4)
	assert.Less(t, len(tr.nodes[Manifest].Data), 500, "the manifest repeats the names' common start")
	listed, err := List(tr)
	require.NoError(t, err)
	require.Len(t, listed.Topics, len(all))
	require.Equal(t, slices.Sorted(maps.Keys(listed.Topics)), tr.load().Names())

	tr.reads = 0
	view, err := Read(tr, []string{all[9].Name, "absent"})
	require.NoError(t, err)
	assert.Equal(t, map[string]Content{all[9].Name: all[9]}, contents(view.Topics))
	assert.LessOrEqual(t, tr.reads, 5, "the manifest, two indexes, a table and a page")

	w = tr.edit(im)
	for _, c := range all[1:] {
		w.Remove(im.Topic(c.Name))
	}
	require.NoError(t, w.Close())
	fresh := tr.load()
	assert.Equal(t, []string{all[0].Name}, fresh.Names())
	assert.Len(t, fresh.indexes, 1)
	assert.Empty(t, fresh.Faults())
}

func TestAStateIsWrittenOnlyOverTheOneItWasDecidedFrom(t *testing.T) {
	tr := newTree(t, etcdLimits, topicOf("t", 4), topicOf("u", 1))
	im, rival := tr.load(), tr.load()
	writes := nextStates(im.Topic("t"), nil)
	writes[1].State.PartitionEpoch--
	writes[2].Over = meta.Absent
	writes[3].Topic = &meta.TopicRef{Name: "t", Revision: meta.Revision{Origin: 99}}
	results := make([]meta.Written, len(writes))
	tr.edit(im).PutStates(writes, results)
	assert.Equal(t, []meta.Written{{PartitionEpoch: 6}, {Err: meta.ErrConflict}, {Err: meta.ErrConflict}, {Err: meta.ErrConflict}}, results)

	assert.ErrorIs(t, tr.raise(rival, "u")[0].Err, meta.ErrConflict, "the rival has not seen the first write")
	require.False(t, rival.Current())
	_, err := rival.Sync(tr)
	require.NoError(t, err)
	assert.Equal(t, []meta.Written{{PartitionEpoch: 7}}, tr.raise(rival, "t", 0))
	assert.EqualValues(t, 5, tr.load().Topic("u").Content().Partitions[0].PartitionEpoch)
}

func TestWritesThatSpanTransactionsEachGetTheirOwnOutcome(t *testing.T) {
	tr := newTree(t, leastLimits, topicOf("t", 20_000))
	im := tr.load()
	tr.commitsLeft = 2
	results := tr.raise(im, "t")
	stored := 0
	for i, p := range tr.load().Topic("t").Content().Partitions {
		require.Equal(t, results[i].Err == nil, p.PartitionEpoch == 6, "partition %d", i)
		stored += int(p.PartitionEpoch - 5)
	}
	assert.True(t, 0 < stored && stored < len(results), "%d were stored", stored)
}

func TestWhatAChangeWrites(t *testing.T) {
	for name, topics := range map[string][]Content{
		"large topics": topicsOf("orders-%d", 200, 1000), "small topics": topicsOf("orders-%d", 100_000, 1),
	} {
		t.Run(name, func(t *testing.T) {
			tr := newTree(t, etcdLimits, topics...)
			im := tr.load()
			const changes = 100
			tr.bytes, tr.commits, tr.reads = 0, 0, 0
			for i := range changes {
				c := topics[i*len(topics)/changes]
				require.NoError(t, tr.raise(im, c.Name, cluster.PartitionID(i*7%len(c.Partitions)))[0].Err)
			}
			assert.Equal(t, changes, tr.commits)
			assert.Zero(t, tr.reads)
			assert.Less(t, tr.bytes/changes, 8000, "bytes for one ISR change")

			var writes []meta.StateWrite
			for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(len(topics)) {
				writes = append(writes, nextStates(im.Topic(topics[i].Name), nil)...)
			}
			tr.commits = 0
			tr.edit(im).PutStates(writes, make([]meta.Written, len(writes)))
			assert.LessOrEqual(t, tr.commits, len(im.pages)/100+1, "transactions for every state, in any order")
		})
	}
}

func BenchmarkMillionPartitions(b *testing.B) {
	tr := newTree(b, etcdLimits, topicsOf("orders-%d", 1000, 1000)...)
	im := tr.load()
	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			tr.load()
		}
	})
	b.Run("rewrite", func(b *testing.B) {
		var writes []meta.StateWrite
		for _, name := range im.Names() {
			writes = append(writes, nextStates(im.Topic(name), nil)...)
		}
		results := make([]meta.Written, len(writes))
		tr.bytes = 0
		for b.Loop() {
			tr.edit(im).PutStates(writes, results)
			for i, result := range results {
				writes[i].State.PartitionEpoch = result.PartitionEpoch
			}
		}
		require.NoError(b, results[0].Err)
		b.ReportMetric(float64(tr.bytes)/float64(b.N)/float64(len(writes)), "stored-B/partition")
	})
}
