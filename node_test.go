package regent_test

import (
	"context"
	"crypto/tls"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/controller"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/kafkawire"
	"github.com/regent/regent/internal/testserver"
)

const anyPort = "127.0.0.1:0"

func startNode(t *testing.T, store *coord.Store, cfg regent.Config) *regent.Node {
	cfg.Listen = anyPort
	node, err := regent.Start(t.Context(), store, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = node.Close() })
	return node
}

func memoryStore(t *testing.T) *coord.Store {
	store := memory.New()
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, time.Minute, 10*time.Millisecond)
}

func createTopic(t *testing.T, store *coord.Store, assignment ...[]cluster.BrokerID) {
	admin, err := client.Connect(t.Context(), store, client.Config{ElectionWait: time.Minute})
	require.NoError(t, err)
	defer func() { require.NoError(t, admin.Close()) }()
	_, err = admin.CreateTopic(t.Context(), cluster.NewTopic{
		Name: "t", Partitions: cluster.UseDefault, ReplicationFactor: cluster.UseDefault, Assignment: assignment,
	})
	require.NoError(t, err)
}

func TestABadStartWritesNothing(t *testing.T) {
	taken, err := net.Listen("tcp", anyPort)
	require.NoError(t, err)
	defer func() { _ = taken.Close() }()
	store := memoryStore(t)
	session, err := store.Connect(t.Context(), coord.SessionConfig{Timeout: time.Minute})
	require.NoError(t, err)

	for want, cfg := range map[string]regent.Config{
		`"" is not host:port`:        {},
		`"127.0.0.1:70000" is not`:   {Listen: "127.0.0.1:70000"},
		"the address to advertise":   {Listen: anyPort, Advertise: "a b:1"},
		"address already in use":     {Listen: taken.Addr().String()},
		"the id -2 is negative":      {Listen: anyPort, ID: -2},
		"unknown Role 3":             {Listen: anyPort, Role: 3},
		"can be negative":            {Listen: anyPort, SessionTimeout: -1},
		"without a Handler":          {Listen: anyPort, CatchUp: 1, Handler: broker.Dataless{}},
		"the listener name":          {Listen: anyPort, ListenerName: "a://"},
		"without TLS":                {Listen: ":0", Advertise: anyPort},
		"peers cannot dial":          {Listen: anyPort, Advertise: "0.0.0.0:1"},
		"need TLS":                   {Listen: anyPort, NodeIdentities: []string{"n"}},
		"but Transport is set":       {Listen: anyPort, TLS: &tls.Config{}, Transport: kafkawire.New(kafkawire.Config{})},
		"RebalanceInterval":          {Listen: anyPort, ID: regent.AutoID, Controller: controller.Options{RebalanceInterval: -1}},
		"Replicas needs ClusterID":   {Listen: anyPort, Replicas: make([]broker.Replica, 1)},
		"the store holds no cluster": {Listen: anyPort, ClusterID: "elsewhere"},
	} {
		_, err := regent.Start(t.Context(), store, cfg)
		if assert.ErrorContains(t, err, want) {
			assert.NotContains(t, err.Error(), "\n")
		}
	}
	names, err := session.Children(t.Context(), "/")
	require.NoError(t, err)
	assert.Empty(t, names)
}

func TestAnUnreachableStoreFailsTheStartAndFreesThePort(t *testing.T) {
	server := memory.NewServer()
	store := server.Store()
	defer func() { _ = store.Close() }()
	cfg := regent.Config{Listen: testserver.FreeAddr(t)}
	server.Stop()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := regent.Start(ctx, store, cfg)
	require.ErrorIs(t, err, coord.ErrUnavailable)

	server.Start()
	node, err := regent.Start(t.Context(), store, cfg)
	require.NoError(t, err)
	assert.Equal(t, cfg.Listen, node.Address())
	require.NoError(t, node.Close())
}

func TestEachRoleDoesOnlyItsOwnWork(t *testing.T) {
	store := memoryStore(t)
	member := startNode(t, store, regent.Config{ID: regent.AutoID, Role: regent.RoleBroker, ServiceAddress: "service:80"})
	candidate := startNode(t, store, regent.Config{ID: 5, Role: regent.RoleController})
	createTopic(t, store, []cluster.BrokerID{1001})

	eventually(t, func() bool {
		leader, err := candidate.Leader(cluster.TopicPartition{Topic: "t"})
		return err == nil && leader.ServiceAddress == "service:80" && member.ControllerID() == 5
	})
	assert.True(t, candidate.ControllerStats().Active)
	assert.False(t, member.ControllerStats().Active)
	assert.Empty(t, candidate.Roles())

	first, count, err := member.ProducerIDs(t.Context())
	require.NoError(t, err)
	next, _, err := member.ProducerIDs(t.Context())
	require.NoError(t, err)
	assert.Equal(t, first+int64(count), next)
}

func TestShutdownDownToTheLastNode(t *testing.T) {
	for _, kind := range testserver.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			store := testserver.Shared(t, kind).Open(t)
			first := startNode(t, store, regent.Config{ID: 1})
			eventually(t, func() bool { return first.ControllerStats().Active })
			last := startNode(t, store, regent.Config{ID: 2})
			eventually(t, func() bool { return last.Health().InSync })
			createTopic(t, store, []cluster.BrokerID{1, 2}, []cluster.BrokerID{2, 1})
			eventually(t, func() bool { h := first.Health(); return h.InSync && h.Replicas == 2 })

			stranded, err := first.Shutdown(t.Context())
			require.NoError(t, err)
			assert.Empty(t, stranded)
			<-first.Done()
			assert.NoError(t, first.Err())
			eventually(t, func() bool { return last.Health().Leaders == 2 })

			stranded, err = last.Shutdown(t.Context())
			require.NoError(t, err)
			assert.Equal(t, []cluster.TopicPartition{{Topic: "t"}, {Topic: "t", Partition: 1}}, stranded)
			_, err = last.Shutdown(t.Context())
			assert.NoError(t, err)
		})
	}
}

func TestANodeStopsWhenItsStoreIsClosed(t *testing.T) {
	store := memoryStore(t)
	node := startNode(t, store, regent.Config{})
	require.NoError(t, store.Close())
	<-node.Done()
	assert.ErrorIs(t, node.Err(), coord.ErrClosed)
}

func TestRolesHaveNames(t *testing.T) {
	for _, role := range []regent.Role{regent.RoleBoth, regent.RoleBroker, regent.RoleController} {
		parsed, err := regent.ParseRole(role.String())
		require.NoError(t, err)
		assert.Equal(t, role, parsed)
	}
	_, err := regent.ParseRole("leader")
	assert.ErrorContains(t, err, "use both, broker or controller")
}
