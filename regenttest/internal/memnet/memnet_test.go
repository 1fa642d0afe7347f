package memnet_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/regenttest/internal/memnet"
)

type serveFunc func(context.Context, cluster.Peer) (cluster.Response, error)

func (f serveFunc) Serve(ctx context.Context, from cluster.Peer, _ cluster.Request) (cluster.Response, error) {
	return f(ctx, from)
}

func serve(t *testing.T, f serveFunc) (cluster.Listener, func() cluster.Conn) {
	var network memnet.Network
	l, err := network.Listen("node:0")
	require.NoError(t, err)
	_, err = network.Listen(l.Address())
	require.ErrorContains(t, err, "in use")
	go func() { _ = l.Serve(f) }()
	t.Cleanup(func() { _ = l.Close() })
	return l, func() cluster.Conn {
		conn, err := network.Dial(t.Context(), l.Address())
		require.NoError(t, err)
		return conn
	}
}

func TestRefusalsKeepTheirCodeAndConnectionsTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, dial := serve(t, func(_ context.Context, from cluster.Peer) (cluster.Response, error) {
			return nil, cluster.ErrBusy.Errorf("connection %d", from.Conn)
		})
		first, second := dial(), dial()
		_, err := second.Call(t.Context(), &cluster.MetadataRequest{})
		require.EqualError(t, err, "connection 2")
		_, err = first.Call(t.Context(), &cluster.MetadataRequest{})
		require.EqualError(t, err, "connection 1")
		require.ErrorIs(t, err, cluster.ErrBusy)
	})
}

func TestGivingUpOrClosingBreaksTheConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, dial := serve(t, func(ctx context.Context, _ cluster.Peer) (cluster.Response, error) {
			<-ctx.Done()
			return nil, cluster.ErrBusy
		})
		conn := dial()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := conn.Call(ctx, &cluster.MetadataRequest{})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		_, err = conn.Call(t.Context(), &cluster.MetadataRequest{})
		require.ErrorContains(t, err, "closed")

		time.AfterFunc(time.Second, func() { _ = l.Close() })
		_, err = dial().Call(t.Context(), &cluster.MetadataRequest{})
		require.ErrorContains(t, err, "closed")
	})
}

func TestCopySharesNothingAndDropsWhatDoesNotTravel(t *testing.T) {
	build := func() *cluster.MetadataResponse {
		p := cluster.Partition{Offline: []cluster.BrokerID{2}}
		p.Replicas, p.ISR = []cluster.BrokerID{1, 2}, []cluster.BrokerID{1}
		return &cluster.MetadataResponse{Metadata: cluster.Metadata{
			Brokers: []cluster.Broker{{ID: 1, Endpoints: []cluster.Endpoint{{Host: "a"}}}},
			Topics:  []cluster.Topic{{Name: "t", Partitions: []cluster.Partition{p}}},
		}}
	}
	sent := build()
	p := &sent.Topics[0].Partitions[0]
	p.Before, p.Queued, p.LostStorage = p.Replicas, p.Replicas, "disk"
	sent.Brokers[0].Features = []cluster.Feature{cluster.FeatureChunks}
	got := memnet.Copy[cluster.Response](sent)
	p.Replicas[0], p.ISR[0], p.Offline[0], sent.Brokers[0].Endpoints[0].Host = 9, 9, 9, "b"
	require.Equal(t, build(), got)

	own := cluster.Settings{"k": "v"}
	result := memnet.Copy(cluster.SettingsResult{Own: own, Err: errors.New("odd")})
	clear(own)
	require.Equal(t, cluster.Settings{"k": "v"}, result.Own)
	require.ErrorIs(t, result.Err, cluster.ErrUnknown)

	require.NotNil(t, memnet.Copy(&cluster.MetadataRequest{Topics: []cluster.TopicRef{}}).Topics, "empty means none, and nil all")
}
