package regenttest_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/regenttest"
)

var orders = cluster.NewTopic{Name: "orders", Assignment: [][]cluster.BrokerID{{1, 2}}}

func withOrders(t *testing.T, cfg regenttest.Config) *regenttest.Cluster {
	cfg.Brokers, cfg.Controllers = 2, 1
	c := regenttest.Start(t, cfg)
	_, err := c.Client().CreateTopic(t.Context(), orders)
	require.NoError(t, err)
	require.NoError(t, c.AwaitSettled(t.Context()))
	return c
}

func TestAHandlerOfOnesOwnHearsNothingWhilePausedOrDead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		told := make(chan string, 10)
		c := withOrders(t, regenttest.Config{Handler: func(id cluster.BrokerID) broker.Handler {
			return broker.HandlerFunc(func(_ context.Context, u broker.Update) {
				for _, change := range u.Changes {
					if id == 2 {
						told <- change.Kind.String()
					}
				}
			})
		}})
		require.Equal(t, "follow", <-told)

		require.NoError(t, c.Pause(2))
		require.NoError(t, c.Kill(t.Context(), 1))
		time.Sleep(time.Second)
		require.Empty(t, told)
		require.NoError(t, c.Resume(2))
		require.Equal(t, "lead", <-told)

		require.NoError(t, c.Kill(t.Context(), 2))
		require.Empty(t, told)
		require.Nil(t, c.Node(2))
		require.Equal(t, []cluster.BrokerID{regenttest.FirstController}, c.Running())
	})
}

func TestSettlingWaitsForASlowHandler(t *testing.T) {
	for name, load := range map[string]func(*broker.Change){
		"blocking": func(*broker.Change) { time.Sleep(time.Minute) },
		"finishing later": func(change *broker.Change) {
			finish := change.Later()
			time.AfterFunc(time.Minute, func() { finish(nil) })
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			withOrders(t, regenttest.Config{Handler: func(cluster.BrokerID) broker.Handler {
				return broker.HandlerFunc(func(_ context.Context, u broker.Update) {
					for _, change := range u.Changes {
						load(change)
					}
				})
			}})
			require.GreaterOrEqual(t, time.Since(began), time.Minute, name)
		})
	}
}

func TestACrashLeavesTheSessionToTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const timeout = 30 * time.Second
		c := withOrders(t, regenttest.Config{Configure: func(cfg *regent.Config) { cfg.SessionTimeout = timeout }})
		began := time.Now()
		require.NoError(t, c.Crash(t.Context(), 1))
		require.NoError(t, c.Start(t.Context(), 1))
		require.InDelta(t, timeout.Seconds(), time.Since(began).Seconds(), 5)
		require.NoError(t, c.AwaitSettled(t.Context()))
		require.Equal(t, 1, c.Node(2).Health().Leaders)
	})
}

func TestStorageOutlastsARestartUntilWiped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := withOrders(t, regenttest.Config{})
		restart := func(between func()) cluster.StorageID {
			require.NoError(t, c.Kill(t.Context(), 2))
			between()
			require.NoError(t, c.Start(t.Context(), 2))
			require.NoError(t, c.AwaitSettled(t.Context()))
			b, _ := c.Node(1).Broker(2)
			d, err := c.Client().Describe(t.Context())
			require.NoError(t, err)
			require.Equal(t, b.Epoch, d.Brokers[1].Epoch)
			return d.Brokers[1].Storage
		}
		first := restart(func() { require.Len(t, c.Replicas(2), 1) })
		require.Equal(t, first, restart(func() {}))
		require.NotEqual(t, first, restart(func() {
			require.NoError(t, c.Wipe(2))
			require.Empty(t, c.Replicas(2))
		}))
	})
}

func TestMisuseIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := withOrders(t, regenttest.Config{})
		require.ErrorContains(t, c.Start(t.Context(), 1), "node 1: it is running")
		require.ErrorContains(t, c.Wipe(1), "node 1: it is running")
		require.ErrorContains(t, c.Kill(t.Context(), 1, 7), "node 7 was never started")
		require.NotNil(t, c.Node(1))
		require.NoError(t, c.Close())
		require.ErrorContains(t, c.Start(t.Context(), 1), "closed")

		_, err := regenttest.New(t.Context(), regenttest.Config{Brokers: 2, Configure: func(cfg *regent.Config) { cfg.Listen = "" }})
		require.ErrorContains(t, err, "start node 2")
	})
}

func TestAFailedWaitShowsTheStateAndTheLogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := withOrders(t, regenttest.Config{Patience: time.Second})
		never := errors.New("pigs do not fly")
		err := c.Await(t.Context(), func(context.Context) error { return never })
		require.ErrorIs(t, err, never)
		require.ErrorContains(t, err, `"orders"-0: leader 1, isr [1 2]`)
		require.ErrorContains(t, err, "node-9001")

		c.SetLink(regenttest.FirstController, 2, regenttest.Link{Cut: true})
		require.NoError(t, c.Kill(t.Context(), 1))
		require.ErrorContains(t, c.AwaitSettled(t.Context()), "node 2: its view of broker 1 is stale")
	})
}

func TestUsageCountsEachNodeOverTCP(t *testing.T) {
	c := withOrders(t, regenttest.Config{TCP: true})
	all, controller := c.Usage(), c.Usage(regenttest.FirstController)
	require.Positive(t, controller.BytesWritten)
	require.Greater(t, all.Transactions, controller.Transactions)
	require.Greater(t, all.BytesRead, controller.BytesRead)
}
