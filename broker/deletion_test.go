package broker_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/layout"
)

func TestASlowDeleteIsAnsweredAtOnceAndAskedAboutAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		deletes := w.service.postpone(broker.Delete)
		began := time.Now()
		for range 3 {
			assert.Equal(t, []cluster.Code{cluster.ErrTimedOut}, w.stop(deletionOf(t0, idA)))
		}
		assert.Less(t, time.Since(began), time.Second)
		(<-deletes)(nil)
		assert.Empty(t, w.stop(deletionOf(t0, idA)))
		assert.Equal(t, []string{"delete t-0/a@0"}, w.service.told())
	})
}

func TestKafkasControllerIsKeptWaitingForADelete(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.tell(topic(idA, part(0, 1, 0, 1)))
		deletes := w.service.postpone(broker.Delete)
		go func() {
			time.Sleep(20 * time.Second)
			(<-deletes)(nil)
		}()
		assert.Empty(t, w.stop(deletionOf(t0, cluster.TopicID{})))
		assert.Equal(t, []string{"lead t-0/a@0", "delete t-0/a@0"}, w.service.told())

		began := time.Now()
		assert.Equal(t, []cluster.Code{cluster.ErrTimedOut}, w.stop(deletionOf(t1, cluster.TopicID{})))
		assert.Less(t, time.Since(began), 30*time.Second)
	})
}

func TestADeleteSparesAnotherTopicAndANewerRole(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.tell(topic(idB, part(0, 1, 5, 1)))
		assert.Empty(t, w.stop(deletionOf(t0, idA)))
		assert.Equal(t, []cluster.Code{cluster.ErrFencedLeaderEpoch},
			w.stop(cluster.ReplicaStop{TopicPartition: t0, TopicID: idB, LeaderEpoch: 4, Delete: true}))
		assert.Equal(t, []string{"lead t-0/b@5"}, w.service.told())
		assert.Equal(t, broker.Lead, w.role(t0).Kind)
	})
}

func TestARoleWaitsForTheDeleteBeforeIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		deletes := w.service.postpone(broker.Delete)
		w.stop(deletionOf(t0, idA))
		w.tell(topic(idB, part(0, 1, 0, 1)))
		assert.Equal(t, []string{"delete t-0/a@0"}, w.service.told())

		(<-deletes)(errors.New("file in use"))
		assert.Equal(t, []cluster.Code{cluster.ErrStorage}, w.stop(deletionOf(t0, idA)))
		assert.Equal(t, []cluster.Code{cluster.ErrStorage}, w.roles(topic(idB, part(0, 1, 0, 1))))
		assert.Len(t, w.children(layout.LogDirEvents), 1)

		(<-deletes)(nil)
		assert.Empty(t, w.stop(deletionOf(t0, idA)))
		assert.Equal(t, []string{"delete t-0/a@0", "lead t-0/b@0"}, w.service.told())
		assert.NoError(t, w.role(t0).Failure)
		assert.Len(t, w.children(layout.LogDirEvents), 2)
	})
}

func TestANewTopicReplacesAnOldOneOnceTheStoreConfirms(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.storeTopic("t", idA, ids{1})
		w.start(w.holding(broker.Replica{TopicPartition: t0, TopicID: idA}))
		w.tell(topic(idB, part(0, 1, 0, 1)))
		pass(time.Minute)
		w.put(layout.TopicPath("t"), []byte("junk"))
		pass(time.Minute)
		assert.Empty(t, w.service.told())

		w.storeTopic("t", idB, ids{1})
		pass(time.Minute)
		assert.Equal(t, []string{"delete t-0/a@0", "lead t-0/b@0"}, w.service.told())
	})
}

func TestAnOldTopicThatComesBackKeepsItsData(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.storeTopic("t", idA, ids{1})
		w.start()
		for _, id := range []cluster.TopicID{idA, idB, idA} {
			w.tell(topic(id, part(0, 1, 0, 1)))
		}
		pass(time.Minute)
		assert.Equal(t, []string{"lead t-0/a@0", "lead t-0/a@0"}, w.service.told())
	})
}

func TestStraysNeedACompleteStateAndTheStoresWord(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var held []broker.Replica
		for _, name := range []string{"assigned", "deleted", "in-sync", "lagging", "listed", "moved", "remade", "stateless", "unreadable"} {
			held = append(held, broker.Replica{TopicPartition: cluster.TopicPartition{Topic: name}, TopicID: idA})
		}
		w.storeTopic("assigned", idA, ids{2, 1})
		w.storeTopic("lagging", idA, ids{1})
		for name, isr := range map[string]ids{"moved": {2}, "in-sync": {2, 1}} {
			w.storeTopic(name, idA, ids{2})
			w.put(layout.StatePath(name, 0), layout.EncodeState(cluster.PartitionState{Leader: 2, ISR: isr}, ""))
		}
		w.storeTopic("stateless", idA, ids{2})
		w.storeTopic("remade", idB, ids{1})
		w.put(layout.TopicPath("unreadable"), []byte("junk"))
		fallBehind := w.lagging(layout.TopicPath("lagging"))
		w.start(w.holding(held...))

		listed := cluster.Topic{Name: "listed", ID: idA, Partitions: []cluster.Partition{part(0, 1, 0, 1)}}
		w.tell(listed)
		pass(time.Minute)
		assert.Equal(t, []string{"lead listed-0/a@0"}, w.service.told())

		fallBehind()
		w.completeRoles(listed)
		pass(time.Minute)
		assert.Equal(t, []string{"delete deleted-0/a@0", "delete moved-0/a@0", "delete remade-0/a@0"}, w.service.told())
	})
}

func TestAStrayIsJudgedOnceANewTopicOfItsNameHasAnID(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.storeTopic("t", cluster.TopicID{}, ids{1})
		w.start(w.holding(broker.Replica{TopicPartition: t0, TopicID: idA}))
		w.completeRoles()
		pass(time.Minute)
		assert.Empty(t, w.service.told())

		w.storeTopic("t", idB, ids{2})
		pass(time.Minute)
		assert.Equal(t, []string{"delete t-0/a@0"}, w.service.told())
	})
}

func TestAStrayIsKeptIfItIsAssignedBeforeTheStoreAnswers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(w.holding(broker.Replica{TopicPartition: t0, TopicID: idA}))
		w.metadata()
		w.server.Freeze()
		w.completeRoles()
		w.roles(topic(idA, part(0, 1, 0, 1)))
		w.server.Thaw()
		pass(time.Minute)
		assert.Equal(t, []string{"lead t-0/a@0"}, w.service.told())
	})
}

func TestAnEmptiedStoreDeletesNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(w.holding(broker.Replica{TopicPartition: t0, TopicID: idA}))
		require.NoError(t, w.admin.DeleteTree(w.ctx, layout.ClusterID))
		w.completeRoles()
		pass(time.Minute)
		assert.Empty(t, w.service.told())
	})
}
