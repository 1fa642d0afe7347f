package client_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

// reach routes to t-0 until it gets to the wanted service.
func reach(t *testing.T, c *client.Client, service string) (route client.Route) {
	t.Helper()
	require.NoError(t, c.OnLeader(t.Context(), tp(0), func(_ context.Context, r client.Route) error {
		if route = r; r.Leader.ServiceAddress != service {
			return cluster.ErrNotLeader
		}
		return nil
	}))
	return route
}

func TestRoutesAreCachedAndFollowTheLeader(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	c := r.connect(client.Config{RouteAge: time.Hour, Timeout: patience})
	r.create("t", ids{2, 3}, ids{1, 2})
	first := reach(t, c, "service-2:80")

	r.once(func(context.Context, func() (cluster.Response, error)) (cluster.Response, error) { return nil, io.EOF })
	again, err := c.Route(ctx, tp(0))
	require.NoError(t, err)
	assert.Equal(t, first, again)
	n, err := c.PartitionCount(ctx, "t")
	require.NoError(t, err)
	assert.Equal(t, 2, n)
	assert.NotNil(t, r.intercept.Swap(nil), "a node was asked again")

	r.stop(2)
	assert.Greater(t, reach(t, c, "service-3:80").LeaderEpoch, first.LeaderEpoch)

	_, err = c.Route(ctx, tp(7))
	assert.ErrorIs(t, err, cluster.ErrUnknownTopicOrPartition)
	_, err = c.Route(ctx, cluster.TopicPartition{Topic: "nope"})
	assert.ErrorIs(t, err, cluster.ErrUnknownTopicOrPartition)
}

func TestOldRoutesAreLookedUpAgain(t *testing.T) {
	r := newRig(t)
	c := r.connect(client.Config{RouteAge: time.Millisecond, Timeout: patience})
	r.create("t", ids{2})
	reach(t, c, "service-2:80")
	r.stop(2)
	assert.EventuallyWithT(t, func(collect *assert.CollectT) {
		_, err := c.Route(t.Context(), tp(0))
		assert.ErrorIs(collect, err, cluster.ErrLeaderNotAvailable)
	}, patience, 10*time.Millisecond)
}

func TestRoutingNeedsNoStore(t *testing.T) {
	r := newRig(t)
	r.create("t", ids{2, 3})
	reach(t, r.Client, "service-2:80")
	fresh := r.connect(client.Config{Timeout: patience})
	r.server.Stop()
	defer r.server.Start()
	reach(t, fresh, "service-2:80")
}
