package etcd_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/faultproxy"
	"github.com/regent/regent/internal/realcluster"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/regenttest"
)

func TestCluster(t *testing.T) { regenttest.Run(t, realcluster.Backend(testserver.Etcd)) }

func TestControllerCatchesUpAfterItsWatchesWereCompacted(t *testing.T) {
	ctx := t.Context()
	server := testserver.Start(t, testserver.Etcd, testserver.Options{})
	root := server.FreshRoot()
	c := regenttest.Start(t, regenttest.Config{Store: server.OpenAt(t, root), Configure: func(cfg *regent.Config) {
		cfg.Role, cfg.SessionTimeout = regent.RoleBroker, time.Minute
	}})

	// Only the controller reaches the store through the proxy.
	proxy, err := faultproxy.New(server.Addrs()...)
	require.NoError(t, err)
	defer proxy.Close()
	store, err := server.Dial(proxy.Addrs(), root)
	require.NoError(t, err)
	defer func() { require.NoError(t, store.Close()) }()
	controller, err := regent.Start(ctx, store, regent.Config{
		ID: 9, Role: regent.RoleController, Listen: "127.0.0.1:0", Transport: c.Transport(), SessionTimeout: time.Minute,
	})
	require.NoError(t, err)
	defer func() { require.NoError(t, controller.Close()) }()
	require.NoError(t, c.Start(ctx, 1, 2, 3))
	require.NoError(t, c.Await(ctx, func(context.Context) error {
		if brokers := controller.Metadata().Brokers; len(brokers) < 4 {
			return fmt.Errorf("the controller knows only %v", brokers)
		}
		return nil
	}))
	_, err = c.Client().CreateTopic(ctx, cluster.NewTopic{Name: "t", Assignment: [][]cluster.BrokerID{{1, 2, 3}}})
	require.NoError(t, err)

	proxy.Cut()
	require.NoError(t, c.Kill(ctx, 1))
	admin, err := clientv3.New(clientv3.Config{Endpoints: server.Addrs(), Logger: zap.NewNop()})
	require.NoError(t, err)
	defer func() { require.NoError(t, admin.Close()) }()
	later, err := admin.Put(ctx, "a revision after the broker's death", "")
	require.NoError(t, err)
	_, err = admin.Compact(ctx, later.Header.Revision, clientv3.WithCompactPhysical())
	require.NoError(t, err)
	proxy.Heal()

	var state cluster.Partition
	require.NoError(t, c.Await(ctx, func(context.Context) (err error) {
		if state, err = c.Node(2).Partition(cluster.TopicPartition{Topic: "t"}); err == nil && state.Leader == 1 {
			return fmt.Errorf("the dead broker still leads: %+v", state)
		}
		return err
	}))
	require.Equal(t, cluster.PartitionState{
		Leader: 2, LeaderEpoch: 1, PartitionEpoch: 1, ControllerEpoch: 1, ISR: []cluster.BrokerID{2, 3},
	}, state.PartitionState)
}
