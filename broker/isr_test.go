package broker_test

import (
	"context"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
)

var withTwo = []cluster.ISRMember{{ID: 1}, {ID: 2, Epoch: 200}}

// leadAlone has broker 1 lead t-0 as the only member of its ISR.
func (w *world) leadAlone() {
	w.start()
	w.tell(topic(idA, part(0, 1, 0, 1)))
}

func (w *world) addTwo(ctx context.Context) pending {
	role := w.role(t0)
	return begin(func() error { _, err := w.ChangeISR(ctx, role, withTwo); return err })
}

func TestChangeISRReturnsWhatIsStored(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.leadAlone()
		w.controller.answersISR(refuse(cluster.ErrIneligibleReplica))
		require.ErrorIs(t, <-w.addTwo(w.ctx), cluster.ErrIneligibleReplica)
		assert.Equal(t, []cluster.ISRChange{{TopicID: idA, Topic: "t", ISR: []cluster.ISRMember{{ID: 1, Epoch: w.Epoch()}, {ID: 2, Epoch: 200}}}}, w.controller.isrChanges())
		assert.Nil(t, w.role(t0).Proposed)

		w.controller.answersISR(accept)
		role, err := w.ChangeISR(w.ctx, w.role(t0), withTwo)
		require.NoError(t, err)
		assert.Equal(t, ids{1, 2}, role.ISR)
		assert.EqualValues(t, 1, role.PartitionEpoch)
	})
}

func TestChangeISRIsCheckedBeforeItIsSent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.leadAlone()
		deposed := w.role(t0)
		w.tell(topic(idA, part(0, 1, 1, 1), part(1, 2, 0, 2)))
		role, behind := w.role(t0), w.role(t0)
		behind.PartitionEpoch--
		for _, c := range []struct {
			role broker.Role
			isr  []cluster.ISRMember
			want cluster.Code
		}{
			{w.role(t1), withTwo, cluster.ErrNotLeader},
			{deposed, withTwo, cluster.ErrFencedLeaderEpoch},
			{behind, withTwo, cluster.ErrStalePartitionEpoch},
			{role, withTwo[1:], cluster.ErrInvalidRequest},
			{role, []cluster.ISRMember{{ID: 1}, {ID: 1}}, cluster.ErrInvalidRequest},
			{role, []cluster.ISRMember{{ID: 1}, {ID: 4}}, cluster.ErrInvalidRequest},
		} {
			_, err := w.ChangeISR(w.ctx, c.role, c.isr)
			assert.ErrorIs(t, err, c.want)
		}
		assert.Empty(t, w.controller.requests())
	})
}

func TestAnUnansweredChangeStaysProposedUntilItIsKnown(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.leadAlone()
		ctx, cancel := context.WithTimeout(w.ctx, time.Minute)
		defer cancel()
		require.ErrorIs(t, <-w.addTwo(ctx), broker.ErrPending)
		assert.Equal(t, ids{1, 2}, w.role(t0).Proposed)
		require.ErrorIs(t, <-w.addTwo(w.ctx), cluster.ErrBusy)

		w.controller.answersISR(accept)
		pass(2 * time.Second)
		assert.Equal(t, ids{1, 2}, w.role(t0).ISR)
		assert.Nil(t, w.role(t0).Proposed)
	})
}

func TestARefusalAfterALostAnswerVoidsTheFirstAttempt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.leadAlone()
		call := w.addTwo(w.ctx)
		w.controller.answersISR(refuse(cluster.ErrIneligibleReplica))
		pass(time.Minute)
		require.True(t, call.waiting(), "the first attempt can still land")

		w.controller.requests()
		w.controller.answersISR(accept)
		require.ErrorIs(t, <-call, cluster.ErrIneligibleReplica)
		assert.Equal(t, []cluster.ISRChange{{TopicID: idA, Topic: "t", ISR: []cluster.ISRMember{{ID: 1, Epoch: w.Epoch()}}, Rewrite: true}}, w.controller.isrChanges())
		assert.Equal(t, ids{1}, w.role(t0).ISR)
		assert.EqualValues(t, 1, w.role(t0).PartitionEpoch)
	})
}

func TestAnAttemptThatLandsLateIsNotCalledRefused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.leadAlone()
		call := w.addTwo(w.ctx)
		w.controller.answersISR(func(c cluster.ISRChange) cluster.ISRResult {
			if c.Rewrite {
				return cluster.ISRResult{Err: cluster.ErrStalePartitionEpoch}
			}
			return cluster.ISRResult{Err: cluster.ErrIneligibleReplica}
		})
		pass(time.Minute)
		require.True(t, call.waiting())

		landed := part(0, 1, 0, 1, 2)
		landed.PartitionEpoch = 1
		w.metadata(topic(idA, landed))
		require.NoError(t, <-call)
	})
}

func TestADeposedLeaderKeepsAChangeInDoubtUntilItsNextRole(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.leadAlone()
		call := w.addTwo(w.ctx)
		w.controller.answersISR(refuse(cluster.ErrFencedLeaderEpoch))
		pass(time.Minute)
		assert.Equal(t, ids{1, 2}, w.role(t0).Proposed, "broker 2 may have been added, and lead by now")

		w.tell(topic(idA, part(0, 2, 1, 2)))
		require.ErrorIs(t, <-call, broker.ErrReplaced)
		w.controller.requests()
		pass(time.Minute)
		assert.Empty(t, w.controller.requests(), "a follower sends nothing")
	})
}

func TestRequestsLeaveAFrozenControllerForItsSuccessor(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.leadAlone()
		w.controller.answers(func(ctx context.Context, address string, req cluster.Request) (cluster.Response, error) {
			if address != "node8:1" {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			if req, ok := req.(*cluster.AlterPartitionRequest); ok {
				return &cluster.AlterPartitionResponse{Results: []cluster.ISRResult{accept(req.Changes[0])}}, nil
			}
			return &cluster.AllocateProducerIDsResponse{First: 3000, Count: 1000}, nil
		})
		var first int64
		calls := []pending{w.addTwo(w.ctx), begin(func() (err error) { first, _, err = w.ProducerIDs(w.ctx); return err })}
		w.elect(8)
		for _, call := range calls {
			require.False(t, call.waiting())
			require.NoError(t, <-call)
		}
		assert.EqualValues(t, 3000, first)
	})
}

func TestDatalessAddsLiveFollowersAfterCatchUp(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(handledBy(broker.Dataless{CatchUp: 10 * time.Second}))
		w.controller.answersISR(accept)
		w.peers = w.peers[:2]
		recovering, offline := part(0, 1, 0, 1), part(1, 1, 0, 1)
		recovering.Recovering, offline.Offline = true, ids{2}
		w.tell(topic(idA, recovering, offline, part(2, 2, 0, 2)))
		assert.False(t, w.role(t0).Recovering)
		pass(9 * time.Second)
		assert.Equal(t, ids{1}, w.role(t0).ISR)
		pass(time.Second)
		assert.Equal(t, ids{1, 2}, w.role(t0).ISR)
		assert.Equal(t, cluster.ISRMember{ID: 2, Epoch: 200}, w.controller.isrChanges()[1].ISR[1])

		w.peers = append(w.peers, described(3))
		w.peers[2].Leaving = true
		w.metadata()
		pass(time.Minute)
		assert.Empty(t, w.controller.requests())

		w.peers[2] = described(3)
		w.metadata(topic(idA, part(1, 1, 0, 1)))
		assert.Equal(t, ids{1, 2}, w.role(t1).ISR)
		pass(10 * time.Second)
		assert.Equal(t, ids{1, 2, 3}, w.role(t0).ISR)
	})
}

func TestDatalessHeedsAdmitAndRestsAfterARefusal(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		open := time.Now().Add(time.Minute)
		w.start(handledBy(broker.Dataless{Admit: func(_ cluster.TopicPartition, id cluster.BrokerID) bool {
			return id == 2 && time.Now().After(open)
		}}))
		w.controller.answersISR(refuse(cluster.ErrIneligibleReplica))
		w.tell(topic(idA, part(0, 1, 0, 1, 3)))
		pass(time.Minute)
		assert.Empty(t, w.controller.requests())
		for range 50 {
			pass(100 * time.Millisecond)
			w.metadata(topic(idA, part(0, 1, 0, 1, 3))) // as Kafka does after each refusal
		}
		assert.Len(t, w.controller.requests(), 10)

		w.controller.answersISR(accept)
		pass(time.Second)
		assert.Equal(t, ids{1, 3, 2}, w.role(t0).ISR)
	})
}

func TestDatalessBatchesWithoutAGoroutinePerPartition(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(handledBy(nil))
		w.controller.answersISR(accept)
		w.peers = w.peers[:1]
		idle := runtime.NumGoroutine()
		w.tell(manyPartitions(12_000, 1))
		w.peers = []cluster.Broker{described(1), described(2), described(3)}
		w.metadata()
		assert.Less(t, runtime.NumGoroutine(), idle+100)
		assert.LessOrEqual(t, len(w.controller.requests()), 2)
		assert.False(t, slices.ContainsFunc(w.Roles(), func(r broker.Role) bool { return len(r.ISR) != 3 }))
	})
}
