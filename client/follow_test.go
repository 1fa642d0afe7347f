package client_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/regenttest"
)

// countedDials counts the connections that a client opens.
type countedDials struct {
	cluster.Transport
	dials atomic.Int64
}

func (c *countedDials) Dial(ctx context.Context, address string) (cluster.Conn, error) {
	c.dials.Add(1)
	return c.Transport.Dial(ctx, address)
}

var followed = cluster.TopicPartition{Topic: "t"}

// crashLeaderAfter returns a cluster in which broker 1 leads t-0, and crashes after d.
func crashLeaderAfter(t *testing.T, d time.Duration, replicas ...cluster.BrokerID) (*regenttest.Cluster, *client.Client, *countedDials) {
	c := regenttest.Start(t, regenttest.Config{Brokers: 3, Controllers: 1, DetectFailures: true})
	_, err := c.Client().CreateTopic(t.Context(), cluster.NewTopic{Name: "t", Assignment: [][]cluster.BrokerID{replicas}})
	require.NoError(t, err)
	transport := &countedDials{Transport: c.Transport()}
	follower, err := client.Connect(t.Context(), c.Store(), client.Config{Transport: transport, RouteAge: time.Hour})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, follower.Close()) })
	time.AfterFunc(d, func() { _ = c.Crash(t.Context(), 1) })
	return c, follower, transport
}

func TestAwaitRouteFollowsACrashAtOnceWithoutPolling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const crash = 1700 * time.Millisecond
		_, follower, transport := crashLeaderAfter(t, crash, 1, 2)
		began := time.Now()
		old, err := follower.Route(t.Context(), followed)
		require.NoError(t, err)
		next, err := follower.AwaitRoute(t.Context(), old)
		require.NoError(t, err)
		require.EqualValues(t, 2, next.Leader.ID)
		require.Less(t, time.Since(began), crash+20*time.Millisecond)
		require.EqualValues(t, 2, transport.dials.Load())

		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		_, err = follower.AwaitRoute(ctx, next)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestOnLeaderRepeatsWhatWasNeverSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const crash = 1700 * time.Millisecond
		_, follower, _ := crashLeaderAfter(t, crash, 1, 2)
		began := time.Now()
		require.NoError(t, follower.OnLeader(t.Context(), followed, func(_ context.Context, r client.Route) error {
			if r.Leader.ID == 1 {
				return fmt.Errorf("%w: connection refused", client.ErrNotSent)
			}
			return nil
		}))
		require.Less(t, time.Since(began), crash+20*time.Millisecond)
	})
}

func TestAFailedBrokerIsShownAndNotCountedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _, _ := crashLeaderAfter(t, time.Second, 1)
		time.Sleep(2 * time.Second)
		status, err := c.Client().Status(t.Context())
		require.NoError(t, err)
		require.Equal(t, cluster.Crashed, status.Brokers[0].Failure.Finding)
		require.Equal(t, []cluster.TopicPartition{followed}, status.Offline)

		_, err = c.Client().CreateTopic(t.Context(), cluster.NewTopic{Name: "u", Assignment: [][]cluster.BrokerID{{2, 3}}})
		require.NoError(t, err)
		c.SetLink(regenttest.FirstController, 3, regenttest.Link{Cut: true})
		time.Sleep(5 * time.Second)
		check, err := c.Client().SafeToStop(t.Context(), 2)
		require.NoError(t, err)
		require.Equal(t, []cluster.TopicPartition{{Topic: "u"}}, check.Stranded, "broker 3 would not be told to lead")
	})
}
