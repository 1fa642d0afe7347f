package regent_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/kafkawire"
	"github.com/regent/regent/internal/testserver"
)

// tap notes when a store refuses a write, and keeps the newest connection.
type tap struct {
	coord.Driver
	cause error
	conn  atomic.Pointer[tappedConn]

	mu       sync.Mutex
	refusals []time.Time
}

type tappedConn struct {
	coord.Conn
	tap *tap
}

func (d *tap) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	tapped := &tappedConn{conn, d}
	d.conn.Store(tapped)
	return tapped, nil
}

func (c *tappedConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	results, err := c.Conn.Commit(ctx, ops)
	if errors.Is(err, c.tap.cause) {
		c.tap.mu.Lock()
		defer c.tap.mu.Unlock()
		c.tap.refusals = append(c.tap.refusals, time.Now())
	}
	return results, err
}

func (d *tap) refused() []time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.refusals)
}

// troubled is a controller and a broker on a real store that is about to refuse writes.
type troubled struct {
	t                *testing.T
	store            *coord.Store
	cause            error
	taps             [2]*tap
	controller, node *regent.Node
	logged           func() string
}

func startTroubled(t *testing.T, store *coord.Store, cause error) *troubled {
	c := &troubled{t: t, store: store, cause: cause}
	var mu sync.Mutex
	var text strings.Builder
	log := hclog.New(&hclog.LoggerOptions{Output: &text, Mutex: &mu})
	c.logged = func() string {
		mu.Lock()
		defer mu.Unlock()
		return text.String()
	}
	start := func(id cluster.BrokerID, role regent.Role) *regent.Node {
		tapped := store.Wrap(func(d coord.Driver) coord.Driver {
			c.taps[id] = &tap{Driver: d, cause: cause}
			return c.taps[id]
		})
		return startNode(t, tapped, regent.Config{ID: id, Role: role, Logger: log})
	}
	c.controller, c.node = start(0, regent.RoleBoth), start(1, regent.RoleBroker)
	createTopic(t, store, []cluster.BrokerID{0, 1})
	return c
}

// outlast has the store refuse writes from block until undo.
func (c *troubled) outlast(block, undo func()) {
	t := c.t
	admin, err := client.Connect(t.Context(), c.store, client.Config{Timeout: 5 * time.Second})
	require.NoError(t, err)
	block()

	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		_, err := admin.CreateTopic(t.Context(), cluster.NewTopic{Name: "late", Partitions: 1, ReplicationFactor: 1})
		assert.ErrorContains(collect, err, c.cause.Error())
		assert.ErrorIs(collect, err, cluster.ErrTimedOut, "the outcome is open")
	}, 30*time.Second, time.Millisecond)
	require.ErrorIs(t, c.controller.ControllerStats().Trouble, c.cause)
	assert.Contains(t, c.logged(), c.cause.Error())
	eventually(t, func() bool { return len(c.taps[0].refused()) > 8 })
	tries := c.taps[0].refused()
	assert.GreaterOrEqual(t, tries[8].Sub(tries[0]), time.Second, "the tries are spaced out")
	leader, err := c.node.Leader(cluster.TopicPartition{Topic: "t"})
	require.NoError(t, err)
	assert.EqualValues(t, 0, leader.ID)

	// A broker that loses its session now cannot come back, and says why.
	require.NoError(t, c.taps[1].conn.Load().End(t.Context()))
	eventually(t, func() bool { return errors.Is(c.node.Health().Problem, c.cause) })

	undo()
	eventually(t, func() bool {
		h := c.node.Health()
		return h.InSync && h.Problem == nil && c.controller.ControllerStats().Trouble == nil
	})
	_, err = admin.CreateTopic(t.Context(), cluster.NewTopic{Name: "after", Partitions: 1, ReplicationFactor: 2})
	require.NoError(t, err)
}

func TestAFullEtcdIsNamedAndOutlasted(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Etcd, testserver.Options{Settings: map[string]string{"quota-backend-bytes": "2000000"}})
	raw, err := clientv3.New(clientv3.Config{Endpoints: server.Addrs(), Logger: zap.NewNop()})
	require.NoError(t, err)
	defer func() { _ = raw.Close() }()
	ctx := t.Context()
	startTroubled(t, server.Open(t), coord.ErrNoSpace).outlast(func() {
		var err error
		for i := 0; err == nil; i++ {
			_, err = raw.Put(ctx, fmt.Sprint("filler", i), strings.Repeat("x", 200_000))
		}
		require.ErrorContains(t, err, "database space exceeded")
	}, func() {
		deleted, err := raw.Delete(ctx, "filler", clientv3.WithPrefix())
		require.NoError(t, err)
		_, err = raw.Compact(ctx, deleted.Header.Revision, clientv3.WithCompactPhysical())
		require.NoError(t, err)
		_, err = raw.Defragment(ctx, server.Addrs()[0])
		require.NoError(t, err)
		_, err = raw.AlarmDisarm(ctx, &clientv3.AlarmMember{})
		require.NoError(t, err)
	})
}

func TestADeniedWriteIsNamedAndOutlasted(t *testing.T) {
	t.Parallel()
	server := testserver.Shared(t, testserver.ZooKeeper)
	root := server.FreshRoot()
	raw, _, err := zk.Connect(server.Addrs(), time.Minute, zk.WithLogger(hclog.NewNullLogger().StandardLogger(nil)))
	require.NoError(t, err)
	defer raw.Close()
	allow := func(permissions int32) func() {
		return func() {
			for _, folder := range []string{"/brokers/topics", "/brokers/ids"} {
				_, err := raw.SetACL(root+folder, zk.WorldACL(permissions), -1)
				require.NoError(t, err)
			}
		}
	}
	startTroubled(t, server.OpenAt(t, root), coord.ErrDenied).outlast(allow(zk.PermRead|zk.PermAdmin), allow(zk.PermAll))
}

func TestTwoBillionPartitionsAreRefusedOverTheWire(t *testing.T) {
	store := memoryStore(t)
	node := startNode(t, store, regent.Config{ID: 1})
	createTopic(t, store, []cluster.BrokerID{1})
	conn, err := kafkawire.New(kafkawire.Config{}).Dial(t.Context(), node.Address())
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()

	// A million are within a request's limit, but not within a topic's.
	for _, count := range []int32{2_000_000_000, math.MaxInt32, 1_000_000} {
		for _, req := range []cluster.RequestFor[*cluster.TopicsResponse]{
			&cluster.CreateTopicsRequest{Topics: []cluster.NewTopic{{Name: "huge", Partitions: count, ReplicationFactor: 1}}},
			&cluster.CreatePartitionsRequest{Topics: []cluster.Expansion{{Name: "t", Partitions: count}}},
		} {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			resp, err := cluster.Call(t.Context(), conn, req)
			runtime.ReadMemStats(&after)
			require.NoError(t, err)
			require.ErrorIs(t, resp.Results[0].Err, cluster.ErrInvalidPartitions)
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(count), "not a byte for each partition")
		}
	}
}
