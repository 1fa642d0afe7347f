package broker_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
)

func (w *world) working(work func(c *broker.Change, ctx context.Context, ready func()) error) {
	w.start()
	w.service.on(func(u broker.Update) {
		for _, c := range u.Changes {
			c.Go(func(ctx context.Context, ready func()) error { return work(c, ctx, ready) })
		}
	})
}

func TestWorkWaitsOnlyForItsOwnPartition(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		began, start := make(chan string, 8), time.Now()
		w.working(func(c *broker.Change, ctx context.Context, ready func()) error {
			began <- fmt.Sprint(c.TopicPartition, "@", c.LeaderEpoch, " ", time.Since(start))
			if c.TopicPartition == t0 && c.LeaderEpoch == 0 {
				time.Sleep(time.Minute)
			}
			ready()
			<-ctx.Done()
			return ctx.Err()
		})
		w.tell(topic(idA, part(0, 1, 0, 1)))
		w.tell(topic(idA, part(0, 1, 1, 1), part(1, 1, 0, 1)))
		w.tell(topic(idA, part(0, 1, 2, 1), part(1, 1, 1, 1)))
		assert.Equal(t, 1, w.Health().OutOfSync)
		pass(time.Minute)
		assert.Zero(t, w.Health().OutOfSync)
		assert.Zero(t, w.Health().Failed, "the error of a role that has ended is no failure")
		for _, want := range []string{"t-0@0 0s", "t-1@0 0s", "t-1@1 0s", "t-0@2 1m0s"} {
			assert.Equal(t, want, <-began)
		}
	})
}

func TestADeleteAndCloseWaitForWork(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		events := make(chan string, 8)
		w.working(func(c *broker.Change, ctx context.Context, _ func()) error {
			if c.Kind != broker.Delete {
				<-ctx.Done()
				time.Sleep(time.Second)
			}
			events <- fmt.Sprint(c.Kind, " ", c.TopicPartition)
			return nil
		})
		w.tell(topic(idA, part(0, 1, 0, 1), part(1, 1, 0, 1)))
		require.NotEmpty(t, w.stop(deletionOf(t0, idA)))
		pass(time.Second)
		require.Empty(t, w.stop(deletionOf(t0, idA)))
		require.NoError(t, w.Close())
		require.Len(t, events, 3)
		assert.Equal(t, []string{"lead t-0", "delete t-0", "lead t-1"}, []string{<-events, <-events, <-events})
	})
}

func TestWorkThatGoesWrongFailsItsReplica(t *testing.T) {
	for want, end := range map[string]func() error{
		"disk":      func() error { return errors.New("disk") },
		"panicked":  func() error { panic("bug") },
		"goroutine": func() error { runtime.Goexit(); return nil },
	} {
		inWorld(t, func(t *testing.T, w *world) {
			w.working(func(_ *broker.Change, _ context.Context, ready func()) error {
				ready()
				return end()
			})
			w.tell(topic(idA, part(0, 1, 0, 1)))
			synctest.Wait()
			assert.ErrorContains(t, w.role(t0).Failure, want)
		})
	}
}
