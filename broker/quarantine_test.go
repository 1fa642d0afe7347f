package broker_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
)

// stateless is how the controller lists a quarantined partition.
func stateless(id cluster.PartitionID) cluster.Partition {
	return cluster.Partition{ID: id, Assignment: cluster.Assignment{Replicas: ids{1, 2, 3}}}
}

func leaderless(id cluster.PartitionID) cluster.Partition { return part(id, cluster.NoBroker, 0) }

func annotated(p cluster.Partition) cluster.Partition {
	p.Annotated = true
	return p
}

func TestMetadataKeepsWhatIsQuarantined(t *testing.T) {
	for name, send := range map[string]func(*world, ...cluster.Topic){"complete": (*world).completeMetadata, "merged": (*world).metadata} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.start(withChunks)
				p0, p1 := part(0, 1, 3, 1, 2), part(1, 2, 4, 2)
				w.completeMetadata(named("no-id", p0), named("remade", p0), topic(idA, p0, p1), named("whole", p0, p1))

				remade := cluster.Topic{Name: "remade", ID: idB, Partitions: []cluster.Partition{stateless(0)}}
				for range 2 {
					send(w, cluster.Topic{Name: "no-id"}, remade, topic(idA, stateless(0), p1, stateless(2)), named("unknown"), named("whole"))
				}
				remade.Partitions[0] = leaderless(0)
				assert.Equal(t, []cluster.Topic{named("no-id", p0), remade, topic(idA, p0, p1, leaderless(2)), named("whole", p0, p1)}, w.Metadata().Topics)
				_, err := w.Leader(cluster.TopicPartition{Topic: "t", Partition: 2})
				assert.ErrorIs(t, err, cluster.ErrLeaderNotAvailable)
				assert.Equal(t, 5, w.Health().Replicas, "a partition without a state has no replica that could be in sync")
				assert.Equal(t,
					[]cluster.Topic{named("no-id", annotated(p0)), topic(idA, annotated(p0), p1), named("whole", annotated(p0), annotated(p1))},
					w.Hint().Topics, "a new controller must read what was kept, and is given no made-up state")

				repaired := topic(idA, part(0, 2, 9, 2), p1, part(2, 1, 9, 1))
				w.metadata(repaired)
				assert.Equal(t, repaired, w.Hint().Topics[1])
			})
		})
	}
}

func TestACompleteStateKeepsNoEarlierTopicInPlaceOfAQuarantinedOne(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(withChunks)
		w.completeMetadata(topic(idA, part(0, 1, 0, 1)))
		w.completeMetadata(topic(idB))
		assert.Empty(t, w.Metadata().Topics)
	})
}

func TestANodeWithoutTheFeatureKeepsNothingThatHasNoState(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.completeMetadata(topic(idA, part(0, 1, 0, 1)), named("whole", part(0, 1, 0, 1)))
		w.completeMetadata(topic(idA, stateless(0)), named("whole"))
		assert.Empty(t, w.Metadata().Topics)
	})
}

func TestRolesAndReplicasAreKeptWhileTheyAreQuarantined(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		// The store has neither topic, so whatever a complete state omits is deleted.
		w.start(withChunks)
		w.tell(topic(idA, part(0, 1, 3, 1), part(1, 1, 3, 1)), named("whole", part(0, 1, 3, 1)))
		w.service.told()
		w.ReportFailed(t1, errors.New("disk on fire"))

		refused := w.completeRoles(topic(idA, stateless(0), stateless(1), stateless(2)), cluster.Topic{Name: "whole"})
		assert.Equal(t, []cluster.Code{cluster.ErrStorage}, refused, "an answer that left t-1 out would bring it online")
		pass(time.Minute)
		assert.Empty(t, w.service.told())
		assert.NoError(t, w.Health().Problem)
		assert.Len(t, w.Roles(), 3)
		assert.Equal(t, broker.Lead, w.role(t0).Kind)

		w.completeRoles(topic(idA), cluster.Topic{Name: "whole", ID: idB})
		assert.Equal(t, []string{"delete whole-0/w@0"}, w.service.told(), "the quarantined topic is a later one")
	})
}

func TestAnOfflinePartitionWithAnEmptyISRIsListedAndFollowed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(withChunks)
		offline := leaderless(0)
		offline.ControllerEpoch = 1
		both := topic(idA, offline, part(1, 1, 0, 1))
		w.completeMetadata(both)
		require.Empty(t, w.completeRoles(both))
		assert.Equal(t, []cluster.Topic{both}, w.Metadata().Topics)
		assert.Equal(t, []cluster.Topic{both}, w.Hint().Topics)
		assert.Equal(t, []string{"follow t-0/a@0", "lead t-1/a@0"}, w.service.told())

		offline.PartitionEpoch++
		w.metadata(topic(idA, offline))
		assert.EqualValues(t, 1, w.role(t0).PartitionEpoch)
		w.tell(topic(idA, part(0, 1, 2, 1)))
		assert.Equal(t, []string{"lead t-0/a@2"}, w.service.told())
	})
}
