package metastore

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/testserver"
)

var (
	benchTopics     = flag.Int("topics", 500, "topics in BenchmarkLayouts")
	benchPartitions = flag.Int("partitions", 100, "partitions of each")
)

// BenchmarkLayouts times the store's share of a controller's work, in steps of the size that the core takes.
func BenchmarkLayouts(b *testing.B) {
	stores := map[string]func(*testing.B) *coord.Store{"memory": func(b *testing.B) *coord.Store {
		store := memory.New()
		b.Cleanup(func() { _ = store.Close() })
		return store
	}}
	names := []string{"memory"}
	for _, kind := range testserver.Kinds() {
		names = append(names, string(kind))
		stores[string(kind)] = func(b *testing.B) *coord.Store { return testserver.Start(b, kind, testserver.Options{}).Open(b) }
	}
	for _, name := range names {
		for _, l := range []cluster.Layout{cluster.LayoutKafka, cluster.LayoutCompact} {
			b.Run(name+"/"+string(l), func(b *testing.B) {
				c := newBenchCluster(b, stores[name](b), l)
				b.Run("every state", func(b *testing.B) {
					for b.Loop() {
						c.write(b, c.states)
					}
				})
				b.Run("one state", func(b *testing.B) {
					for i := 0; b.Loop(); i = (i + 7919) % len(c.states) {
						c.write(b, c.states[i:i+1])
					}
				})
				b.Run("takeover", func(b *testing.B) {
					for b.Loop() {
						c.takeOver(b)
						c.load(b)
					}
				})
			})
		}
	}
}

type benchCluster struct {
	ctx    context.Context
	store  *Store
	term   *Term
	states []meta.StateWrite
}

func newBenchCluster(b *testing.B, store *coord.Store, l cluster.Layout) *benchCluster {
	sessions, err := store.Keep(b.Context(), coord.SessionConfig{Timeout: 40 * time.Second})
	require.NoError(b, err)
	b.Cleanup(func() { _ = sessions.Close(context.Background()) })
	c := &benchCluster{ctx: b.Context(), store: New(sessions)}
	s, err := c.store.Session(c.ctx)
	require.NoError(b, err)
	_, err = s.EnsureLayout(c.ctx, rand.Reader, l)
	require.NoError(b, err)
	c.takeOver(b)

	assignments := make([]cluster.Assignment, *benchPartitions)
	for p := range assignments {
		first := cluster.BrokerID(p % 5)
		assignments[p].Replicas = []cluster.BrokerID{first, (first + 1) % 5, (first + 2) % 5}
	}
	topics := make([]meta.TopicWrite, *benchTopics)
	for i := range topics {
		topics[i].Name, topics[i].Assignments = fmt.Sprintf("topic-%06d", i), assignments
		topics[i].ID, _ = cluster.NewTopicID(rand.Reader)
	}
	for some := range slices.Chunk(topics, 512) {
		require.NoError(b, c.term.Do(&meta.WriteTopics{Topics: some}))
	}
	for _, t := range c.load(b) {
		for p, a := range assignments {
			state := cluster.PartitionState{Leader: a.Replicas[0], ControllerEpoch: 1, ISR: a.Replicas}
			c.states = append(c.states, meta.StateWrite{Topic: &t.TopicRef, Partition: cluster.PartitionID(p), State: state})
		}
	}
	c.write(b, c.states)
	return c
}

func (c *benchCluster) takeOver(b *testing.B) {
	if c.term != nil {
		require.NoError(b, c.term.Resign(c.ctx))
	}
	s, err := c.store.Session(c.ctx)
	require.NoError(b, err)
	c.term, err = c.store.Campaign(c.ctx, s, Candidate{Trouble: func(error) {}, Yield: func() {}, Logger: hclog.NewNullLogger()})
	require.NoError(b, err)
	require.NoError(b, c.term.Watch(func(meta.Key) {}))
}

func (c *benchCluster) load(b *testing.B) (topics []meta.StoredTopic) {
	list := &meta.List{Kind: meta.TopicList}
	require.NoError(b, c.term.Do(list))
	require.Len(b, list.Result, *benchTopics)
	for names := range slices.Chunk(list.Result, 8192) {
		read := &meta.ReadTopics{Topics: make([]meta.TopicRef, len(names))}
		for i, name := range names {
			read.Topics[i].Name = name
		}
		require.NoError(b, c.term.Do(read))
		topics = append(topics, read.Result...)
	}
	for some := range slices.Chunk(c.states, 256*c.term.Layout().Batch()) {
		read := &meta.ReadStates{Partitions: make([]meta.StateRead, len(some))}
		for i := range some {
			read.Partitions[i].TopicPartition = cluster.TopicPartition{Topic: some[i].Topic.Name, Partition: some[i].Partition}
		}
		require.NoError(b, c.term.Do(read))
		require.Equal(b, meta.Present, read.Result[0].Presence)
	}
	return topics
}

func (c *benchCluster) write(b *testing.B, states []meta.StateWrite) {
	for some := range slices.Chunk(states, 16*c.term.Layout().Batch()) {
		write := &meta.WriteStates{States: some}
		require.NoError(b, c.term.Do(write))
		for i, result := range write.Result {
			if some[i].Over, some[i].State.PartitionEpoch = meta.Present, result.PartitionEpoch; result.Err != nil {
				b.Fatal(result.Err)
			}
		}
	}
}
