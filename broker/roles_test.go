package broker_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

func TestRolesFollowTheLeaderEpoch(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.tell(topic(idA, part(0, 1, 3, 1, 2), part(1, 2, 0, 2)))
		assert.Equal(t, []string{"lead t-0/a@3", "follow t-1/a@0"}, w.service.told())
		assert.Equal(t, broker.Role{
			Kind: broker.Lead, TopicPartition: t0, TopicID: idA, Leader: 1, LeaderEpoch: 3, PartitionEpoch: 3, Replicas: ids{1, 2, 3}, ISR: ids{1, 2},
		}, w.Roles()[0])

		repeat := part(0, 1, 3, 1, 2, 3)
		repeat.PartitionEpoch = 4
		assert.Empty(t, w.roles(topic(idA, repeat)))
		assert.Empty(t, w.roles(topic(idA, part(0, 1, 3, 1, 2))))
		assert.Equal(t, ids{1, 2, 3}, w.role(t0).ISR, "the higher partition epoch stays")

		foreign := part(2, 2, 0, 2)
		foreign.Replicas = ids{2}
		assert.Equal(t,
			[]cluster.Code{cluster.ErrFencedLeaderEpoch, cluster.ErrFencedLeaderEpoch, cluster.ErrUnknownTopicOrPartition, cluster.ErrInvalidTopic},
			w.roles(topic(idA, part(0, 2, 2, 2), part(0, 2, 3, 2), foreign), cluster.Topic{Name: "../x", Partitions: []cluster.Partition{repeat}}))
		assert.Equal(t, []cluster.Code{cluster.ErrFencedLeaderEpoch}, w.stop(cluster.ReplicaStop{TopicPartition: t0, TopicID: idA, LeaderEpoch: 2}))
		assert.Empty(t, w.service.told())

		for range 2 {
			assert.Empty(t, w.stop(cluster.ReplicaStop{TopicPartition: t0, TopicID: idA, LeaderEpoch: 4}))
		}
		assert.Equal(t, []cluster.Code{cluster.ErrFencedLeaderEpoch}, w.roles(topic(idA, repeat)))
		w.tell(topic(idA, part(0, 2, 4, 2)))
		assert.Equal(t, []string{"stop t-0/a@4", "follow t-0/a@4"}, w.service.told())
	})
}

func TestWhatWaitsForABlockedHandlerIsMerged(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		gate := make(chan struct{})
		w.service.on(func(u broker.Update) {
			if len(u.Changes) > 0 {
				<-gate
			}
		})
		w.tell(topic(idA, part(0, 1, 0, 1), part(1, 1, 0, 1)))
		w.service.told()
		first := w.service.last().Context()

		for epoch := range cluster.LeaderEpoch(50) {
			w.tell(topic(idA, part(0, 2, epoch+1, 2), part(1, 2, epoch+1, 2)))
		}
		assert.ErrorIs(t, context.Cause(first), broker.ErrReplaced)
		assert.Equal(t, 2, w.Health().Waiting)
		assert.Equal(t, []cluster.Code{cluster.ErrTimedOut}, w.stop(deletionOf(t1, idA)))
		w.tell(topic(idA, part(1, 2, 60, 2)))
		pass(time.Minute)
		assert.GreaterOrEqual(t, w.Health().HandlerBusy, time.Minute)

		close(gate)
		synctest.Wait()
		assert.Equal(t, []string{"delete t-1/a@0", "follow t-0/a@50", "follow t-1/a@60"}, w.service.told())
	})
}

func TestCloseDoesNotWaitForEverOnAHandler(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.tell(topic(idA, part(0, 1, 0, 1)))
		role := w.service.last().Context()
		gate := make(chan struct{})
		defer close(gate)
		w.service.on(func(broker.Update) { <-gate })
		w.tell(topic(idA, part(1, 1, 0, 1)))
		assert.ErrorContains(t, w.Close(), "has not returned")
		assert.ErrorIs(t, context.Cause(role), broker.ErrStopped)
		assert.NoError(t, w.Err())
	})
}

func TestAHandlerThatEndsItsGoroutineStopsTheBroker(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.service.on(func(broker.Update) { runtime.Goexit() })
		w.roles(topic(idA, part(0, 1, 0, 1)))
		assert.ErrorContains(t, w.Err(), "ended the goroutine")
	})
}

func TestASlowLoadDelaysNoOtherRole(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		assert.False(t, w.Health().InSync, "it has heard from no controller")
		loads := w.service.postpone(broker.Follow)
		w.tell(topic(idA, part(0, 2, 0, 1, 2)))
		w.tell(topic(idA, part(1, 1, 0, 1, 2)))
		w.tell(topic(idA, part(0, 3, 1, 1, 3)))
		assert.Equal(t, []string{"follow t-0/a@0", "lead t-1/a@0", "follow t-0/a@1"}, w.service.told())

		(<-loads)(context.Canceled) // of the role that was replaced
		assert.Equal(t, broker.Health{Alive: true, Registered: true, Session: coord.Live, Replicas: 2, Leaders: 1, OutOfSync: 1}, w.Health())
		(<-loads)(nil)
		assert.True(t, w.Health().InSync)
		w.metadata(topic(idA, part(0, 3, 2, 3)))
		assert.False(t, w.Health().InSync)
	})
}

func TestAFailedReplicaIsReportedUntilItIsHealthy(t *testing.T) {
	errDisk := errors.New("disk on fire")
	for name, fail := range map[string]func(broker.Update, *broker.Change){
		"Fail":         func(_ broker.Update, c *broker.Change) { c.Fail(errDisk) },
		"Later":        func(_ broker.Update, c *broker.Change) { go c.Later()(errDisk) },
		"ReportFailed": func(u broker.Update, c *broker.Change) { u.Member.ReportFailed(c.TopicPartition, errDisk) },
		"panic":        func(broker.Update, *broker.Change) { panic(errDisk) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.start()
				w.service.on(func(u broker.Update) {
					for _, c := range u.Changes {
						fail(u, c)
					}
				})
				w.tell(topic(idA, part(0, 1, 0, 1, 2)))
				w.service.on(nil)
				assert.Error(t, w.service.last().Context().Err())
				assert.ErrorContains(t, w.role(t0).Failure, "disk on fire")
				assert.Equal(t, 1, w.Health().Failed)
				assert.Len(t, w.children(layout.LogDirEvents), 1)

				assert.Equal(t, []cluster.Code{cluster.ErrStorage}, w.roles(topic(idA, part(0, 2, 1, 2), part(1, 1, 0, 1))))
				assert.Equal(t, []string{"lead t-0/a@0", "lead t-1/a@0"}, w.service.told())

				w.ReportHealthy(t0)
				synctest.Wait()
				assert.Len(t, w.children(layout.LogDirEvents), 2)
				assert.Equal(t, []string{"follow t-0/a@1"}, w.service.told())
				assert.Empty(t, w.roles(topic(idA, part(0, 2, 1, 2))))
			})
		})
	}
}

func TestAFailoverOvertakesBulkWorkOnItsWayToTheHandler(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.tell(topic(idA, part(0, 2, 0, 1, 2)))
		calls := make(chan []*broker.Change)
		w.service.on(func(u broker.Update) {
			if len(u.Changes) > 0 {
				calls <- u.Changes
			}
		})
		created, deleted := rolesOf(spread(1, 5000)), []cluster.Topic{named("gone", manyPartitions(3000, 1).Partitions...)}
		w.tell(created...)
		w.stop(deletionsOf(deleted)...)
		w.tell(topic(idA, part(0, 1, 1, 1)))

		running := <-calls
		assert.LessOrEqual(t, len(running), 512, "this is all that the failover waits for")
		next := <-calls
		require.Len(t, next, 1)
		assert.Equal(t, w.role(t0), next[0].Role)
		for rest := 6000 - len(running); rest > 0; {
			rest -= len(<-calls)
		}
		synctest.Wait()
		assert.Zero(t, w.Health().Waiting)
	})
}
