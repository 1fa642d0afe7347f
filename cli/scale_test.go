package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// distant is a store whose every call takes time, and more for each node that it reads.
type distant struct {
	coord.Driver
	latency time.Duration
	calls   *atomic.Int64
}

func (d distant) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	return distantConn{conn, d}, err
}

type distantConn struct {
	coord.Conn
	store distant
}

func (c distantConn) travel(ctx context.Context, nodes int) error {
	c.store.calls.Add(1)
	select {
	case <-time.After(c.store.latency * time.Duration(1+nodes/1000)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c distantConn) Get(ctx context.Context, paths []string) ([]coord.Node, error) {
	if err := c.travel(ctx, len(paths)); err != nil {
		return nil, err
	}
	return c.Conn.Get(ctx, paths)
}

func (c distantConn) Children(ctx context.Context, path string) ([]string, error) {
	if err := c.travel(ctx, 0); err != nil {
		return nil, err
	}
	return c.Conn.Children(ctx, path)
}

func (c distantConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	if err := c.travel(ctx, 0); err != nil {
		return nil, err
	}
	return c.Conn.Commit(ctx, ops)
}

// savedTopics returns a recovery's file with n topics, whose ids start with the given byte.
func savedTopics(t *testing.T, n int, generation byte) string {
	saved := cluster.Metadata{ClusterID: "c"}
	for i := range n {
		one := []cluster.BrokerID{1}
		p := cluster.Partition{Assignment: cluster.Assignment{Replicas: one}, PartitionState: cluster.PartitionState{Leader: 1, ISR: one}}
		saved.Topics = append(saved.Topics, cluster.Topic{Name: fmt.Sprint("t", i), ID: cluster.TopicID{generation, byte(i), byte(i >> 8)}, Partitions: []cluster.Partition{p}})
	}
	data, err := json.Marshal(saved)
	require.NoError(t, err)
	return string(data)
}

func TestLongJobsWorkInBulkAndOutlastTheTimeout(t *testing.T) {
	const topics, latency, timeout = 2000, time.Second, 10 * time.Second
	synctest.Test(t, func(t *testing.T) {
		sh := newShell(t)
		sh.ok("store", "set", "/cluster/id", `{"id":"c"}`)
		sh.ok("store", "set", "/brokers/topics", "")
		sh.ok("store", "set", "/regent/epoch", "")
		sh.ok("store", "set", "/config/topics", "")
		near, store := sh.config.Stores["mem"], distant{latency: latency, calls: new(atomic.Int64)}
		direct, err := near(StoreConfig{Root: "/root"})
		require.NoError(t, err)
		session, err := direct.Connect(t.Context(), coord.SessionConfig{})
		require.NoError(t, err)
		for i := range topics {
			_, err := session.Commit(t.Context(), coord.Create(fmt.Sprint("/config/topics/t", i), []byte(`{"config":{"k":"v"}}`)))
			require.NoError(t, err)
		}
		require.NoError(t, session.Close(t.Context()))
		sh.config.Stores["mem"] = func(c StoreConfig) (*coord.Store, error) {
			opened, err := near(c)
			require.NoError(t, err)
			return opened.Wrap(func(d coord.Driver) coord.Driver { return distant{d, store.latency, store.calls} }), nil
		}
		run := func(code int, mostCalls int64, progress string, args ...string) (stdout, stderr string) {
			store.calls.Store(0)
			began := time.Now()
			stdout, stderr = sh.exits(code, append(args, "--timeout", timeout.String())...)
			assert.Greater(t, time.Since(began), timeout, args)
			assert.LessOrEqual(t, store.calls.Load(), mostCalls, args)
			assert.Contains(t, stderr, progress, args)
			return stdout, stderr
		}

		_, stderr := run(exitFailure, 20, "reading settings: 2000 of 2000", "configs", "get", "topics")
		assert.Equal(t, topics, strings.Count(stderr, "does not exist"))
		for _, generation := range []byte{1, 1, 2} { // The topics are added, then confirmed, then replaced.
			sh.stdin = savedTopics(t, topics, generation)
			stdout, _ := run(exitOK, 90, "writing nodes: ", "recover", "run", "-")
			assert.Contains(t, stdout, "the leader epoch of 2000 partitions")
		}
		stdout, _ := run(exitOK, 30, "reading partitions: 2000 of 2000", "topics", "list")
		assert.Equal(t, topics+1, strings.Count(stdout, "\n"))
		run(exitOK, 4*topics+30, "deleting nodes: ", "store", "rm", "--recursive", "/brokers/topics")

		store.latency = 2 * timeout
		_, stderr = sh.exits(exitFailure, "status", "--timeout", timeout.String())
		assert.Contains(t, stderr, "no answer from the store")
	})
}
