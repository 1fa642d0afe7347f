package broker_test

import (
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
)

func TestMetadataIsMergedByPartition(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		_, err := w.Leader(t0)
		require.ErrorIs(t, err, cluster.ErrLeaderNotAvailable, "it cannot know yet that there is no such topic")

		moving := part(1, 2, 4, 2, 1)
		moving.Adding, moving.Removing, moving.Offline, moving.Recovering, moving.ControllerEpoch = ids{3}, ids{1}, ids{3}, true, 1
		far := part(2_000_000_000, cluster.NoBroker, 0, 3)
		w.metadata(topic(idA, far, moving, part(3, 1, 0, 1)))
		w.metadata(topic(idA, part(0, 3, 0, 3), part(3, cluster.LeaderDeleted, 0), part(4, cluster.NoBroker, 0)))
		w.metadata(topic(idB, part(0, cluster.LeaderDeleted, 0)))
		want := cluster.Metadata{
			ClusterID: w.clusterID, Controller: 9, ControllerEpoch: 1,
			Brokers: append(slices.Clone(w.peers), cluster.Broker{ID: 9, Epoch: cluster.UnknownBrokerEpoch, Endpoints: described(9).Endpoints}),
			Topics:  []cluster.Topic{topic(idA, part(0, 3, 0, 3), moving, far)},
		}
		got := w.Metadata()
		require.Equal(t, want, got)
		got.Topics[0].Partitions[0].ISR[0], got.Brokers[0].Endpoints[0].Host = 77, "scribble"
		require.Equal(t, want, w.Metadata("t", "t", "none"))
		p, err := w.Partition(t1)
		require.NoError(t, err)
		assert.Equal(t, moving, p)
		_, err = w.Leader(cluster.TopicPartition{Topic: "t", Partition: far.ID})
		assert.ErrorIs(t, err, cluster.ErrLeaderNotAvailable)

		w.metadata(topic(idB, part(1, 1, 0, 1)))
		resp := w.must(&cluster.MetadataRequest{Topics: []cluster.TopicRef{{ID: idB}, {ID: idA}, {Name: "none"}, {Name: "a b"}}}).(*cluster.MetadataResponse)
		assert.Equal(t, []cluster.Topic{topic(idB, part(1, 1, 0, 1))}, resp.Topics)
		for i, code := range []cluster.Code{cluster.ErrUnknownTopicID, cluster.ErrUnknownTopicOrPartition, cluster.ErrInvalidTopic} {
			assert.ErrorIs(t, resp.Missing[i].Err, code)
		}
		assert.Empty(t, w.must(&cluster.MetadataRequest{Topics: []cluster.TopicRef{}}).(*cluster.MetadataResponse).Topics)
	})
}

func TestOnlyCompleteMetadataReplacesAndMakesAHint(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.metadata(cluster.Topic{Name: "old", Partitions: []cluster.Partition{part(0, 1, 0, 1)}})
		assert.Nil(t, w.Hint().Topics)

		w.must(&cluster.UpdateMetadataRequest{Control: w.control(), Complete: true, Topics: []cluster.Topic{topic(idA, part(0, 1, 0, 1))}})
		w.metadata(topic(idA, part(1, 1, 0, 1)))
		assert.Equal(t, []cluster.Topic{topic(idA, part(0, 1, 0, 1), part(1, 1, 0, 1))}, w.Hint().Topics)
		assert.Equal(t, w.peers, w.Hint().Brokers)

		w.elect(8)
		w.metadata()
		assert.Nil(t, w.Hint().Topics, "this controller has not sent all that it knows")
	})
}

func manyPartitions(n int, isr ...cluster.BrokerID) cluster.Topic {
	big := topic(idA)
	for id := range cluster.PartitionID(n) {
		big.Partitions = append(big.Partitions, part(id, 1, 0, isr...))
	}
	return big
}

// BenchmarkMemory reports what a node keeps for each partition of the cluster,
// and what it adds for each that it holds.
func BenchmarkMemory(b *testing.B) {
	const n = 200_000
	topics := []cluster.Topic{manyPartitions(n, 1, 2, 3)}
	for b.Loop() {
		w := newWorld(b)
		var err error
		w.Broker, err = w.launch(handledBy(nil))
		require.NoError(b, err)
		empty := liveHeap()
		_, err = w.Serve(w.ctx, cluster.Peer{}, &cluster.UpdateMetadataRequest{Control: w.control(), Brokers: w.peers, Topics: topics})
		require.NoError(b, err)
		known := liveHeap()
		_, err = w.Serve(w.ctx, cluster.Peer{}, &cluster.LeaderAndISRRequest{Control: w.control(), Topics: topics})
		require.NoError(b, err)
		require.Eventually(b, func() bool { return w.Health().InSync }, time.Minute, time.Second)
		b.ReportMetric((known-empty)/n, "B/partition")
		b.ReportMetric((liveHeap()-known)/n, "B/replica")
	}
	runtime.KeepAlive(topics)
}
