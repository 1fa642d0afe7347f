package etcd_test

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/etcd"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/faultproxy"
	"github.com/regent/regent/internal/testserver"
)

// startOn runs begin while only one of the members can be reached, so that its sessions start there.
func startOn(t *testing.T, server *testserver.Server, member int, begin func(addrs []string)) {
	var addrs []string
	for i, addr := range server.Addrs() {
		proxy, err := faultproxy.New(addr)
		require.NoError(t, err)
		t.Cleanup(proxy.Close)
		if i != member {
			proxy.Cut()
			defer proxy.Heal()
		}
		addrs = append(addrs, proxy.Addrs()...)
	}
	begin(addrs)
}

func TestABusyMemberIsKept(t *testing.T) {
	server := testserver.Shared(t, testserver.Etcd)
	var busy atomic.Pointer[grpc.ClientConn]
	var moved atomic.Bool
	// Once the fast reads have begun, their connection holds every other read for a while.
	queue := func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if read, ok := req.(*pb.RangeRequest); ok && bytes.HasSuffix(read.Key, []byte("fast")) {
			if !busy.CompareAndSwap(nil, cc) && busy.Load() != cc {
				moved.Store(true)
			}
		} else if ok && cc == busy.Load() {
			backoff.Sleep(ctx, 4*time.Second)
		}
		return invoke(ctx, method, req, reply, cc, opts...)
	}
	store, err := etcd.Open(etcd.Config{Client: newClient(t, server.Addrs(), grpc.WithChainUnaryInterceptor(queue)), Root: server.FreshRoot()})
	require.NoError(t, err)
	ctx, s := connect(t, store)
	read := func(path string) {
		_, err := s.Get(ctx, path)
		assert.ErrorIs(t, err, coord.ErrNoNode)
	}
	read("/fast")
	waiting, done := context.WithCancel(ctx)
	go func() {
		defer done()
		read("/slow")
	}()
	for backoff.Sleep(waiting, 10*time.Millisecond) {
		read("/fast")
	}
	read("/fast")
	assert.False(t, moved.Load())
}

func TestAnIsolatedMemberIsPassedOver(t *testing.T) {
	server := testserver.Start(t, testserver.Etcd, testserver.Options{Members: 3, Partitionable: true})
	// isolate cuts off the member that begin's sessions use, until the test ends.
	isolate := func(t *testing.T, afterLeader int, begin func(addrs []string)) {
		leader, err := server.Leader()
		require.NoError(t, err)
		member := (leader + afterLeader) % 3
		startOn(t, server, member, begin)
		require.NoError(t, server.Isolate(member))
		t.Cleanup(server.Rejoin)
	}

	t.Run("a follower, by every call on a borrowed client", func(t *testing.T) {
		var ctx context.Context
		var s *coord.Session
		root, woken := server.FreshRoot(), make(chan struct{}, 100)
		isolate(t, 1, func(addrs []string) {
			store, err := etcd.Open(etcd.Config{Client: newClient(t, addrs), Root: root})
			require.NoError(t, err)
			ctx, s = connect(t, store)
			require.NoError(t, s.Watch(ctx, "/watched", coord.WatchNode, func() { woken <- struct{}{} }))
		})
		_, other := connect(t, server.OpenAt(t, root))
		commitAll(ctx, t, other, []coord.Op{coord.Create("/watched", nil)})

		for i := range 10 {
			_, err := s.Get(ctx, "/watched")
			require.NoError(t, err)
			commitAll(ctx, t, s, []coord.Op{coord.CreateEphemeral(fmt.Sprint("/n", i), nil)})
		}
		select {
		case <-woken:
		case <-ctx.Done():
			require.FailNow(t, "the watch stayed on the isolated member")
		}
	})

	t.Run("a follower confirms no check from its own copy", func(t *testing.T) {
		leader, err := server.Leader()
		require.NoError(t, err)
		follower := (leader + 1) % 3
		store, err := server.Dial(server.Addrs()[follower:follower+1], server.FreshRoot())
		require.NoError(t, err)
		ctx, s := connect(t, store)
		commitAll(ctx, t, s, []coord.Op{coord.Create("/n", nil)})
		commitAll(ctx, t, s, []coord.Op{coord.Check("/n", 0)})

		require.NoError(t, server.Isolate(follower))
		defer server.Rejoin()
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, err = s.Commit(brief, coord.Check("/n", 0))
		require.Error(t, err)
	})

	t.Run("the leader, by an election and a new node", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		var store *coord.Store
		start := func(id cluster.BrokerID) *regent.Node {
			node, err := regent.Start(ctx, store, regent.Config{ID: id, Listen: "127.0.0.1:0"})
			require.NoError(t, err)
			t.Cleanup(func() { _ = node.Close() })
			return node
		}
		requireController := func(node *regent.Node, id cluster.BrokerID) {
			require.EventuallyWithT(t, func(collect *assert.CollectT) {
				assert.Equal(collect, id, node.Metadata().Controller)
			}, patience, 10*time.Millisecond)
		}
		var first, second *regent.Node
		isolate(t, 0, func(addrs []string) {
			var err error
			store, err = server.Dial(addrs, server.FreshRoot())
			require.NoError(t, err)
			t.Cleanup(func() { _ = store.Close() })
			first = start(1)
			requireController(first, 1)
			second = start(2)
		})

		_ = first.Close() // its session times out if etcd has no leader just then
		requireController(second, 2)
		start(3)
		admin, err := client.Connect(ctx, store, client.Config{})
		require.NoError(t, err)
		status, err := admin.Status(ctx)
		require.NoError(t, err)
		assert.EqualValues(t, 2, status.Controller)
	})
}
