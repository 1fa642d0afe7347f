package broker_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
)

// This file uses only the exported API and the harness, so that it can be copied into
// a checkout of an earlier release and measure that too.

const (
	stallWriters    = 8
	stallTopics     = 1000
	stallPartitions = 1000 // in each topic
	// stallPause lies between two writes of one writer. Eight writers that never
	// paused would mostly measure their own wait for a core.
	stallPause  = 100 * time.Microsecond
	healthPause = 100 * time.Millisecond
)

// BenchmarkWriteStall reports the longest that a write takes, on any of eight
// partitions, while a broker is sent the complete metadata and roles of 1,000,000
// partitions and its Health is asked for again and again. It also reports the longest
// time between two writes, which adds the wait for a core.
//
// There are two floors. In "other-broker" all of that goes to a second broker in the
// process, which shares only the cores and the collector. In "no-traffic" nothing is
// sent, and the process only collects its garbage once.
func BenchmarkWriteStall(b *testing.B) {
	for _, name := range []string{"same-broker", "other-broker", "no-traffic"} {
		b.Run(name, func(b *testing.B) {
			writing := newStallBroker(b)
			loaded := writing
			if name == "other-broker" {
				loaded = newStallBroker(b)
			}
			state := []cluster.Topic{writing.hot}
			for i := range stallTopics {
				t := cluster.Topic{Name: fmt.Sprintf("t%04d", i), ID: cluster.TopicID{1, byte(i), byte(i >> 8)}}
				for id := range cluster.PartitionID(stallPartitions) {
					t.Partitions = append(t.Partitions, part(id, 1+cluster.BrokerID(id%3), 0, 1, 2, 3))
				}
				state = append(state, t)
			}
			load := func() { loaded.complete(state, stallTopics*stallPartitions) }
			if name == "no-traffic" {
				load = func() { runtime.GC(); time.Sleep(time.Second) }
			}
			runtime.GC()

			var write, gap time.Duration
			for b.Loop() {
				for _, t := range state[1:] {
					for i := range t.Partitions {
						t.Partitions[i].LeaderEpoch++ // so that every role is a new one
					}
				}
				w, g := timeWrites(b, writing.trackers, func(ctx context.Context) {
					for ctx.Err() == nil {
						loaded.Health()
						time.Sleep(healthPause)
					}
				}, load)
				write, gap = max(write, w), max(gap, g)
			}
			b.ReportMetric(write.Seconds()*1000, "longest-write-ms")
			b.ReportMetric(gap.Seconds()*1000, "longest-gap-ms")
		})
	}
}

// stallBroker leads the partitions of one topic, each with a tracker.
type stallBroker struct {
	*world
	hot      cluster.Topic
	trackers []*broker.Tracker
	// handled gets the number of changes of each call of the handler.
	handled chan int
}

func newStallBroker(b *testing.B) *stallBroker {
	s := &stallBroker{world: newWorld(b), hot: cluster.Topic{Name: "hot", ID: idA}, handled: make(chan int, stallTopics*stallPartitions)}
	for id := range cluster.PartitionID(stallWriters) {
		s.hot.Partitions = append(s.hot.Partitions, part(id, 1, 0, 1, 2))
	}
	var err error
	s.Broker, err = s.launch(handledBy(broker.HandlerFunc(func(_ context.Context, u broker.Update) {
		for _, c := range u.Changes {
			if c.Topic == s.hot.Name {
				tracker, err := c.Track(broker.TrackerConfig{MaxLag: time.Hour})
				assert.NoError(b, err)
				s.trackers = append(s.trackers, tracker)
			}
		}
		s.handled <- len(u.Changes)
	})))
	require.NoError(b, err)
	s.complete([]cluster.Topic{s.hot}, stallWriters)
	require.Len(b, s.trackers, stallWriters)
	return s
}

// complete sends a complete state, and waits until the handler has taken its new roles.
func (s *stallBroker) complete(topics []cluster.Topic, newRoles int) {
	_, err := s.Serve(s.ctx, cluster.Peer{}, &cluster.UpdateMetadataRequest{Control: s.control(), Complete: true, Brokers: s.peers, Topics: topics})
	require.NoError(s.t, err)
	_, err = s.Serve(s.ctx, cluster.Peer{}, &cluster.LeaderAndISRRequest{Control: s.control(), Complete: true, Topics: topics})
	require.NoError(s.t, err)
	for newRoles > 0 {
		newRoles -= <-s.handled
	}
}

// timeWrites writes to each tracker, with background running too, for as long as load
// takes. It returns the longest write, and the longest time from one's end to the next's.
func timeWrites(b *testing.B, trackers []*broker.Tracker, background func(context.Context), load func()) (write, gap time.Duration) {
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	var running sync.WaitGroup
	writes, gaps := make([]time.Duration, len(trackers)), make([]time.Duration, len(trackers))
	for i, tracker := range trackers {
		running.Go(func() {
			last := time.Now()
			for end := tracker.Position().End + 1; ctx.Err() == nil; end++ {
				began := time.Now()
				if err := replicatedWrite(b.Context(), tracker, end); err != nil {
					b.Error(err)
					return
				}
				now := time.Now()
				writes[i], gaps[i], last = max(writes[i], now.Sub(began)), max(gaps[i], now.Sub(last)), now
				time.Sleep(stallPause)
			}
		})
	}
	running.Go(func() { background(ctx) })
	load()
	stop()
	running.Wait()
	return slices.Max(writes), slices.Max(gaps)
}

// replicatedWrite makes all of a leader's calls for one write, those for its follower's fetch included.
func replicatedWrite(ctx context.Context, tracker *broker.Tracker, end int64) error {
	if err := tracker.Writable(ctx); err != nil {
		return err
	}
	tracker.Appended(end)
	if _, err := tracker.Fetched(ctx, broker.Progress{Follower: 2, BrokerEpoch: 200, TopicID: idA, End: end}); err != nil {
		return err
	}
	return tracker.WaitAcknowledged(ctx, end)
}
