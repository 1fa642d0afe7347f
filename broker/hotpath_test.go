package broker_test

import (
	"context"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
)

// The tests of this file that run in real time do so because a goroutine that waits
// for a mutex would stop virtual time.

// trackInRealTime returns broker 1 leading t-0 at leader epoch 4, with an empty log.
func trackInRealTime(t *testing.T, isr ...cluster.BrokerID) (*world, *broker.Tracker) {
	changes := make(chan *broker.Change, 1)
	w := runningWorld(t, func(_ context.Context, u broker.Update) {
		for _, c := range u.Changes {
			changes <- c
		}
	})
	w.controller.answersISR(accept)
	led := []cluster.Topic{topic(idA, part(0, 1, 4, isr...))}
	w.serveState(led, led)
	tracker, err := (<-changes).Track(broker.TrackerConfig{MaxLag: time.Hour})
	require.NoError(t, err)
	return w, tracker
}

func TestWritesReadsAndMetadataWaitForNoSharedLock(t *testing.T) {
	w, tracker := trackInRealTime(t, 1)
	release := sync.OnceFunc(w.HoldLocks())
	defer release()
	done := make(chan struct{})
	go func() {
		defer close(done)
		assert.NoError(t, tracker.Writable(w.ctx))
		tracker.Appended(1)
		assert.NoError(t, tracker.WaitAcknowledged(w.ctx, 1))
		_, err := tracker.ConfirmRead(w.ctx)
		assert.NoError(t, err)
		assert.NoError(t, tracker.Check(progress(2, 1, 0)))
		_, err = tracker.Fetched(w.ctx, progress(2, 1, 0))
		assert.NoError(t, err)

		leader, err := w.Leader(t0)
		assert.NoError(t, err)
		assert.Equal(t, described(1), leader)
		assert.Len(t, w.Metadata().Topics, 1)
		assert.Equal(t, w.Self().Epoch, w.Epoch())
		assert.Empty(t, w.Settings(topicT))
	}()
	select {
	case <-done:
	case <-time.After(30 * time.Second):
		t.Error("a call has waited for a lock")
	}
	release()
	<-done
	require.Eventually(t, func() bool { return len(w.role(t0).ISR) == 2 }, time.Minute, time.Millisecond, "the follower that caught up meanwhile joins")
}

// A follower joins again and again while writes are acknowledged as fast as they can be.
func TestNoWriteIsAcknowledgedThatAJoiningFollowerLacks(t *testing.T) {
	w, tracker := trackInRealTime(t, 1)
	var followerEnd, acknowledged, joins atomic.Int64
	w.controller.answersISR(func(c cluster.ISRChange) cluster.ISRResult {
		if len(c.ISR) == 2 {
			joins.Add(1)
			assert.LessOrEqual(t, acknowledged.Load(), followerEnd.Load(), "the follower could be elected now")
		}
		return accept(c)
	})
	ctx, stop := context.WithCancel(w.ctx)
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for end := int64(1); ctx.Err() == nil; end++ { // With an ISR of one, no wait would notice the end.
			if tracker.Appended(end); tracker.WaitAcknowledged(ctx, end) != nil {
				return
			}
			acknowledged.Store(end)
			runtime.Gosched()
		}
	})
	for began := time.Now(); joins.Load() < 200; runtime.Gosched() {
		require.Less(t, time.Since(began), time.Minute)
		if role := w.role(t0); len(role.ISR) == 2 {
			_, err := w.ChangeISR(ctx, role, []cluster.ISRMember{{ID: 1}})
			require.NoError(t, err)
		} else if role.Proposed == nil {
			followerEnd.Store(tracker.Position().End)
			_, err := tracker.Fetched(ctx, progress(2, followerEnd.Load(), 0))
			require.NoError(t, err)
		}
	}
}

func TestOneISRChangeCopiesLittleOfTheMetadata(t *testing.T) {
	for name, topics := range map[string][]cluster.Topic{"many topics": spread(20_000, 1), "many partitions": spread(1, 20_000)} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.start()
				w.metadata(topics...)
				one := topics[len(topics)/2]
				one.Partitions = one.Partitions[:1]
				const changes = 100
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				for range changes {
					one.Partitions[0].PartitionEpoch++
					w.metadata(one)
				}
				runtime.ReadMemStats(&after)
				// A pointer to each partition alone would take 160,000 bytes.
				assert.Less(t, (after.TotalAlloc-before.TotalAlloc)/changes, uint64(32<<10))
			})
		})
	}
}

// metadataModel is the metadata as plain maps.
type metadataModel map[string]map[cluster.PartitionID]cluster.Partition

func (m metadataModel) apply(t cluster.Topic) {
	if m[t.Name] == nil {
		m[t.Name] = map[cluster.PartitionID]cluster.Partition{}
	}
	for _, p := range t.Partitions {
		if m[t.Name][p.ID] = p; p.Leader == cluster.LeaderDeleted {
			delete(m[t.Name], p.ID)
		}
	}
}

func (m metadataModel) topics() []cluster.Topic {
	topics := []cluster.Topic{}
	for _, name := range slices.Sorted(maps.Keys(m)) {
		t := named(name)
		for _, id := range slices.Sorted(maps.Keys(m[name])) {
			t.Partitions = append(t.Partitions, m[name][id])
		}
		if len(t.Partitions) > 0 {
			topics = append(topics, t)
		}
	}
	return topics
}

// randomUpdate has a few runs of partitions in any order, of which some are removals.
func randomUpdate(random *rand.Rand, epoch cluster.LeaderEpoch) cluster.Topic {
	t := named(string(rune('a' + random.IntN(3))))
	for range 1 + random.IntN(3) {
		leader := []cluster.BrokerID{1, 2, cluster.LeaderDeleted}[random.IntN(3)]
		for id, n := random.IntN(200), random.IntN(150); n >= 0; id, n = id+1+random.IntN(20)/19, n-1 {
			t.Partitions = append(t.Partitions, part(cluster.PartitionID(id), leader, epoch, ids{1, 2, 3}[random.IntN(3):]...))
		}
	}
	return t
}

func TestUpdatesGiveWhatAMapWouldAndLeaveEarlierSnapshotsAlone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		random, model := rand.New(rand.NewPCG(1, 2)), metadataModel{}
		for epoch := range cluster.LeaderEpoch(150) {
			earlier, was := w.Snapshot(), model.topics()
			send, updates := w.metadata, []cluster.Topic{randomUpdate(random, epoch), randomUpdate(random, epoch)}
			if epoch%10 == 0 {
				send, model = w.completeMetadata, metadataModel{}
			}
			send(updates...)
			model.apply(updates[0])
			model.apply(updates[1])
			require.Equal(t, model.topics(), w.Metadata().Topics)
			require.Equal(t, was, earlier())
			for id := range cluster.PartitionID(400) {
				p, _ := w.Partition(cluster.TopicPartition{Topic: "a", Partition: id})
				require.Equal(t, model["a"][id].ISR, p.ISR)
			}
		}
	})
}
