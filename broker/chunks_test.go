package broker_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/layout"
)

func named(name string, partitions ...cluster.Partition) cluster.Topic {
	return cluster.Topic{Name: name, ID: cluster.TopicID{0: name[0]}, Partitions: partitions}
}

func (w *world) completeMetadata(topics ...cluster.Topic) {
	w.must(&cluster.UpdateMetadataRequest{Control: w.control(), Complete: true, Brokers: w.peers, Topics: topics})
}

// metadataChunk sends a chunk of a complete state that is not the last.
func (w *world) metadataChunk(topics ...cluster.Topic) {
	w.must(&cluster.UpdateMetadataRequest{Control: w.control(), Complete: true, More: true, Topics: topics})
}

func TestANodeListsTheFeaturesThatItsTransportCarries(t *testing.T) {
	for name, c := range map[string]struct {
		tweak func(*broker.Config)
		want  []cluster.Feature
	}{
		"plain":    {func(*broker.Config) {}, []cluster.Feature{cluster.FeatureBulkNotices, cluster.FeatureMigration}},
		"chunking": {withChunks, []cluster.Feature{cluster.FeatureBulkNotices, cluster.FeatureMigration, cluster.FeatureChunks}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.start(c.tweak)
				assert.Equal(t, c.want, w.Self().Features)
				registered, err := layout.DecodeBroker(1, w.node(layout.BrokerPath(1)))
				require.NoError(t, err)
				assert.Equal(t, c.want, registered.Features)
				assert.Empty(t, w.Metadata().Brokers[0].Features, "they are no part of the metadata")
			})
		})
	}
}

func TestChunksOfMetadataAreAppliedAsOne(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(withChunks)
		old := named("old", part(0, 1, 0, 1))
		w.completeMetadata(old)

		w.metadataChunk(named("u", part(0, 2, 0, 2)), topic(idA, part(0, 1, 0, 1)))
		for range 2 {
			w.metadataChunk(topic(idA, part(1, 2, 0, 2)))
		}
		assert.Equal(t, []cluster.Topic{old}, w.Metadata().Topics)
		assert.Equal(t, w.peers, w.Hint().Brokers)

		w.peers = w.peers[:2]
		// Only the first chunk need say Complete, and then the last may arrive twice.
		for range 2 {
			w.metadata(topic(idA, part(2, 2, 0, 2)))
			assert.Equal(t, []cluster.Topic{topic(idA, part(0, 1, 0, 1), part(1, 2, 0, 2), part(2, 2, 0, 2)), named("u", part(0, 2, 0, 2))}, w.Hint().Topics)
			assert.Equal(t, w.peers, w.Hint().Brokers)
		}
	})
}

func TestChunksOfRolesAreAppliedAsOne(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		gone := broker.Replica{TopicPartition: cluster.TopicPartition{Topic: "gone"}, TopicID: idB}
		w.start(withChunks, w.holding(gone, broker.Replica{TopicPartition: t0, TopicID: idA}, broker.Replica{TopicPartition: t1, TopicID: idA}))
		foreign := part(0, 2, 0, 2)
		foreign.Replicas = ids{2}

		resp := w.must(&cluster.LeaderAndISRRequest{
			Control: w.control(), Complete: true, More: true, Topics: []cluster.Topic{named("foreign", foreign), topic(idA, part(0, 1, 0, 1))},
		})
		assert.Empty(t, resp.(*cluster.LeaderAndISRResponse).Refused)
		pass(time.Minute)
		assert.Empty(t, w.service.told())

		assert.Equal(t, []cluster.Code{cluster.ErrUnknownTopicOrPartition}, w.completeRoles(topic(idA, part(1, 2, 0, 2))))
		assert.ElementsMatch(t, []string{"lead t-0/a@0", "follow t-1/a@0", "delete gone-0/b@0"}, w.service.told())
	})
}

func TestChunksOfAnEarlierSenderAreDropped(t *testing.T) {
	for name, replace := range map[string]func(*world){
		"connection": func(w *world) { w.conn++ },
		"controller": func(w *world) { w.elect(8) },
		"registration": func(w *world) {
			w.server.Expire(w.node(layout.BrokerPath(1)).Owner)
			pass(sessionTimeout)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.start(withChunks)
				w.metadataChunk(named("left", part(0, 1, 0, 1)))
				w.must(&cluster.LeaderAndISRRequest{Control: w.control(), More: true, Topics: []cluster.Topic{named("left", part(0, 1, 0, 1))}})
				replace(w)
				w.tell(topic(idA, part(0, 1, 0, 1)))
				assert.Equal(t, []cluster.Topic{topic(idA, part(0, 1, 0, 1))}, w.Metadata().Topics)
				assert.Nil(t, w.Hint().Topics, "no complete state has arrived")
				assert.Equal(t, []string{"lead t-0/a@0"}, w.service.told())
			})
		})
	}
}

func TestAFencedChunkNeitherJoinsNorDropsTheOthers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(withChunks)
		w.conn = 2
		w.metadataChunk(topic(idA, part(0, 1, 0, 1)))
		w.conn = 1
		_, err := w.send(&cluster.UpdateMetadataRequest{Control: w.control(), More: true, Topics: []cluster.Topic{named("late", part(0, 1, 0, 1))}})
		assert.ErrorIs(t, err, cluster.ErrBrokerNotAvailable)
		w.conn = 2
		w.completeMetadata()
		assert.Equal(t, []cluster.Topic{topic(idA, part(0, 1, 0, 1))}, w.Metadata().Topics)
	})
}

func TestTheRestOfARequestThatTimedOutIsNeverTakenForAllOfIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(withChunks)
		for id := range cluster.PartitionID(3) {
			w.metadataChunk(topic(idA, part(id, 1, 0, 1)))
			pass(time.Minute + time.Second)
		}
		pass(time.Minute)
		_, err := w.send(&cluster.UpdateMetadataRequest{Control: w.control(), Complete: true, Topics: []cluster.Topic{topic(idA, part(3, 1, 0, 1))}})
		assert.ErrorContains(t, err, "on a new connection")
		assert.Empty(t, w.Metadata().Topics)

		w.conn++
		w.completeMetadata(topic(idA, part(0, 1, 0, 1)))
		assert.Len(t, w.Metadata().Topics, 1)
	})
}

func TestTheChunksThatANodeHoldsAreBounded(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(withChunks)
		w.LimitChunks(10_000)
		chunk := &cluster.LeaderAndISRRequest{Control: w.control(), More: true, Topics: []cluster.Topic{manyPartitions(100, 1)}}
		w.must(chunk)
		for _, chunk.More = range []bool{true, false} {
			_, err := w.send(chunk)
			assert.ErrorContains(t, err, "more than the 10000 bytes")
		}
		assert.Empty(t, w.Roles())
		w.conn++
		w.must(chunk)
		assert.Len(t, w.Roles(), 100)
	})
}
