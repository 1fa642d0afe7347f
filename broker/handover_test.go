package broker_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/layout"
)

func (w *world) answerShutdown(remaining ...cluster.TopicPartition) {
	w.controller.answers(func(context.Context, string, cluster.Request) (cluster.Response, error) {
		return &cluster.ControlledShutdownResponse{Remaining: remaining}, nil
	})
}

func TestHandOverWaitsUntilTheHandlerHasHeard(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.put(layout.BrokerPath(2), nil) // so that it is not the last node
		single := part(2, 1, 0, 1)
		single.Replicas = ids{1}
		w.tell(topic(idA, part(0, 1, 0, 1, 2), part(1, 1, 0, 1), single))
		var led []cluster.TopicPartition
		call := begin(func() (err error) { led, err = w.HandOver(w.ctx); return err })
		pass(10 * time.Second) // the controller is dead
		w.answerShutdown(t1)
		w.elect(8)
		pass(time.Second)
		require.True(t, call.waiting())

		gate := make(chan struct{})
		w.service.on(func(broker.Update) { <-gate })
		w.stop(cluster.ReplicaStop{TopicPartition: t0, TopicID: idA, LeaderEpoch: 1})
		require.True(t, call.waiting())
		close(gate)
		require.NoError(t, <-call)
		assert.Equal(t, []cluster.TopicPartition{t1, {Topic: "t", Partition: 2}}, led)
	})
}

func TestHandOverGivesAFollowerAMomentToCatchUp(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.leadAlone()
		w.answerShutdown(t0)
		var led []cluster.TopicPartition
		call := begin(func() (err error) { led, err = w.HandOver(w.ctx); return err })
		pass(time.Second)
		w.tell(topic(idA, part(0, 2, 1, 2)))
		require.NoError(t, <-call)
		assert.Empty(t, led)
	})
}

func TestHandOverNeverHangs(t *testing.T) {
	noController := func(w *world) { require.NoError(w.t, w.admin.DeleteTree(w.ctx, layout.Controller)) }
	for name, c := range map[string]struct {
		arrange func(*world)
		within  time.Duration
		want    error
	}{
		"the controller never answers": {func(*world) {}, 30 * time.Second, context.DeadlineExceeded},
		"the moves are never told":     {func(w *world) { w.answerShutdown() }, 10 * time.Second, cluster.ErrTimedOut},
		"it is the last node":          {noController, 0, nil},
		"nobody runs for controller": {func(w *world) {
			w.put(layout.BrokerPath(2), nil)
			noController(w)
		}, 7 * time.Second, cluster.ErrNotController},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.leadAlone()
				c.arrange(w)
				synctest.Wait()
				began := time.Now()
				led, err := w.HandOver(w.ctx)
				assert.ErrorIs(t, err, c.want)
				assert.LessOrEqual(t, time.Since(began), c.within)
				assert.Equal(t, []cluster.TopicPartition{t0}, led)
			})
		})
	}
}
