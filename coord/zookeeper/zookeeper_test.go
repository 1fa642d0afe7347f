package zookeeper_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/zookeeper"
	"github.com/regent/regent/internal/faultproxy"
	"github.com/regent/regent/internal/testserver"
)

const patience = time.Minute

func open(t *testing.T, cfg zookeeper.Config) *coord.Store {
	store, err := zookeeper.Open(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func connect(t *testing.T, store *coord.Store) (context.Context, *coord.Session) {
	t.Cleanup(func() { _ = store.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	s, err := store.Connect(ctx, coord.SessionConfig{})
	require.NoError(t, err)
	return ctx, s
}

func commit(ctx context.Context, t *testing.T, s *coord.Session, ops ...coord.Op) []coord.Result {
	t.Helper()
	results, err := s.Commit(ctx, ops...)
	require.NoError(t, err)
	return results
}

func TestCredentialsOnAStrictServer(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.ZooKeeper, testserver.Options{Settings: map[string]string{
		"DigestAuthenticationProvider.digestAlg": "SHA-256",
		"enforce.auth.enabled":                   "true", "enforce.auth.schemes": "digest",
	}})
	as := func(user, password string) *coord.Store {
		return open(t, zookeeper.Config{Servers: server.Addrs(), Root: "/orders", Username: user, Password: password})
	}

	t.Run("the user can use what it creates, and nobody else", func(t *testing.T) {
		ctx, s := connect(t, as("orders", "secret"))
		commit(ctx, t, s, coord.Create("/a", nil))
		_, err := s.Get(ctx, "/a")
		require.NoError(t, err)
		_, stranger := connect(t, as("orders", "wrong"))
		_, err = stranger.Get(ctx, "/a")
		require.ErrorIs(t, err, coord.ErrDenied)
	})
	t.Run("closing a session removes its ephemerals at once", func(t *testing.T) {
		ctx, s := connect(t, as("orders", "secret"))
		commit(ctx, t, s, coord.CreateEphemeral("/e", nil))
		require.NoError(t, s.Close(ctx))
		_, other := connect(t, as("orders", "secret"))
		_, err := other.Get(ctx, "/e")
		require.ErrorIs(t, err, coord.ErrNoNode)
	})
	t.Run("a client without credentials is told the setting", func(t *testing.T) {
		ctx, s := connect(t, as("", ""))
		_, err := s.Commit(ctx, coord.Create("/b", nil))
		require.ErrorIs(t, err, coord.ErrDenied)
		require.NotErrorIs(t, err, coord.ErrUnknownOutcome)
		require.ErrorContains(t, err, "enforce.auth.enabled")
	})
}

func TestANodeNamesLocalSessionsThatCannotBeUpgraded(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.ZooKeeper, testserver.Options{Members: 2, Settings: map[string]string{"localSessionsEnabled": "true"}})
	for _, addr := range server.Addrs() { // the leader and a follower
		store := open(t, zookeeper.Config{Servers: []string{addr}, Root: server.FreshRoot()})
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		_, err := regent.Start(ctx, store, regent.Config{ID: 1, Listen: "127.0.0.1:0"})
		cancel()
		require.ErrorIs(t, err, coord.ErrDenied)
		require.ErrorContains(t, err, "localSessionsUpgradingEnabled")
	}
}

func TestOneClientTooManyIsToldTheLimit(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.ZooKeeper, testserver.Options{Settings: map[string]string{"maxClientCnxns": "2"}})
	store := server.Open(t)
	connect(t, store)
	ctx, last := connect(t, store)
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
		_, err := store.Connect(ctx, coord.SessionConfig{})
		assert.ErrorContains(collect, err, "maxClientCnxns")
	}, patience, time.Millisecond)
	require.NoError(t, last.Close(ctx), "a client within the limit can still end its session")
}

var watchCount = regexp.MustCompile(`zk_watch_count\s+(\d+)`)

// requireWatches waits until the server holds so many watches.
func requireWatches(t *testing.T, server *testserver.Server, holds func(count int) bool) (count int) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		conn, err := net.Dial("tcp", server.Addrs()[0])
		require.NoError(collect, err)
		defer func() { _ = conn.Close() }()
		_, _ = io.WriteString(conn, "mntr")
		answer, _ := io.ReadAll(conn)
		found := watchCount.FindSubmatch(answer)
		require.NotNil(collect, found)
		count, _ = strconv.Atoi(string(found[1]))
		assert.True(collect, holds(count), "the server holds %d watches", count)
	}, patience, 10*time.Millisecond)
	return count
}

func TestStoppedWatchesAreRemovedAtTheServer(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.ZooKeeper, testserver.Options{})
	store := server.Open(t)
	ctx, s := connect(t, store)
	watch := func(path string, kind coord.WatchKind) (<-chan struct{}, context.CancelFunc) {
		ctx, stop := context.WithCancel(ctx)
		woken := make(chan struct{}, 1000)
		require.NoError(t, s.Watch(ctx, path, kind, func() { woken <- struct{}{} }))
		return woken, stop
	}
	kinds := []coord.WatchKind{coord.WatchNode, coord.WatchChildren}

	t.Run("the other kind of watch, and a new one, still fire", func(t *testing.T) {
		for i := range 100 {
			path, kind, other := fmt.Sprint("/n", i), kinds[i%2], kinds[i/2%2]
			change := coord.Create(path, nil)
			if i/4%2 == 0 {
				commit(ctx, t, s, change)
				change = coord.Delete(path, 0)
			}
			_, stopOld := watch(path, other)
			if kind == other {
				stopOld()
			}
			woken, stop := watch(path, kind)
			stopOld()
			_, stopLast := watch("/missing", kind)
			stopLast()
			commit(ctx, t, s, change)
			select {
			case <-woken:
			case <-ctx.Done():
				require.FailNow(t, "no notification", "%v watch on %s, beside a stopped %v watch", kind, path, other)
			}
			stop()
		}
		requireWatches(t, server, func(count int) bool { return count == 0 })
	})

	t.Run("deleted topics leave none", func(t *testing.T) {
		node, err := regent.Start(ctx, store, regent.Config{ID: 1, Listen: "127.0.0.1:0"})
		require.NoError(t, err)
		defer func() { require.NoError(t, node.Close()) }()
		admin, err := client.Connect(ctx, store, client.Config{ElectionWait: patience})
		require.NoError(t, err)
		churn := func(name string) {
			_, err := admin.CreateTopic(ctx, cluster.NewTopic{Name: name, Partitions: 1, ReplicationFactor: 1})
			require.NoError(t, err)
			_, err = admin.DeleteTopic(ctx, name)
			require.NoError(t, err)
		}
		churn("first")
		before := requireWatches(t, server, func(count int) bool { return count > 0 })
		const topics = 20
		for i := range topics {
			churn(fmt.Sprint("t", i))
		}
		// Watches that were being armed again may have been missing from the first count.
		requireWatches(t, server, func(count int) bool { return count < before+topics/2 })
	})
}

func TestSequenceSkipsNamesMadeByHand(t *testing.T) {
	ctx, s := connect(t, testserver.Shared(t, testserver.ZooKeeper).Open(t))
	const taken = 400
	var ops []coord.Op
	for i := range taken { // each create moves the sequence too
		ops = append(ops, coord.Create(fmt.Sprintf("/n-%010d", taken+i), nil))
	}
	commit(ctx, t, s, ops...)
	results := commit(ctx, t, s, coord.CreateSequential("/n-", nil))
	assert.Greater(t, results[0].Path, ops[taken-1].Path)
	names, err := s.Children(ctx, "/")
	require.NoError(t, err)
	assert.Len(t, names, taken+1)
}

func TestASessionLeavesASilentServerBeforeItIsInDoubt(t *testing.T) {
	t.Parallel()
	server := testserver.Shared(t, testserver.ZooKeeper)
	var proxies [2]*faultproxy.Proxy
	var addrs []string
	for i := range proxies {
		var err error
		proxies[i], err = faultproxy.New(server.Addrs()...)
		require.NoError(t, err)
		t.Cleanup(proxies[i].Close)
		addrs = append(addrs, proxies[i].Addrs()...)
	}
	proxies[1].Cut()
	store := open(t, zookeeper.Config{Servers: addrs, Root: server.FreshRoot()})
	ctx, s := connect(t, store)
	_, changed := s.State()
	proxies[1].Heal()
	proxies[0].Stall()

	require.NoError(t, s.Settle(ctx))
	select {
	case <-changed:
		require.FailNow(t, "the session was in doubt")
	default:
	}
}
