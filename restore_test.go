package regent_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/testserver"
)

// disk is a service that remembers its replicas across restarts.
type disk struct {
	mu   sync.Mutex
	held map[broker.Replica]cluster.LeaderEpoch
}

func (d *disk) Handle(ctx context.Context, u broker.Update) {
	d.mu.Lock()
	for _, c := range u.Changes {
		name := broker.Replica{TopicPartition: c.TopicPartition, TopicID: c.TopicID}
		if c.Kind == broker.Delete {
			delete(d.held, name)
		} else if c.Kind != broker.Stop {
			d.held[name] = c.LeaderEpoch
		}
	}
	d.mu.Unlock()
	broker.Dataless{}.Handle(ctx, u)
}

func (d *disk) contents() map[broker.Replica]cluster.LeaderEpoch {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.held)
}

func TestARestoredStoreIsNamedAndRecovered(t *testing.T) {
	t.Parallel()
	for _, kind := range testserver.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			restoreAndRecover(t, testserver.Start(t, kind, testserver.Options{}))
		})
	}
}

func restoreAndRecover(t *testing.T, server *testserver.Server) {
	ctx, root := t.Context(), server.FreshRoot()
	data, backup := filepath.Join(server.Dir(0), "data"), filepath.Join(t.TempDir(), "backup")
	copyCold := func(from, to string) {
		server.Crash()
		require.NoError(t, os.RemoveAll(to))
		require.NoError(t, os.CopyFS(to, os.DirFS(from)))
		require.NoError(t, server.Restart())
	}
	connect := func() *client.Client {
		c, err := client.Connect(ctx, server.OpenAt(t, root), client.Config{Timeout: time.Minute, ElectionWait: time.Minute})
		require.NoError(t, err)
		return c
	}
	var (
		nodes     [2]*regent.Node
		disks     = [2]*disk{{held: map[broker.Replica]cluster.LeaderEpoch{}}, {held: map[broker.Replica]cluster.LeaderEpoch{}}}
		clusterID string
	)
	startAll := func() {
		for id, d := range disks {
			nodes[id] = startNode(t, server.OpenAt(t, root), regent.Config{
				ID: cluster.BrokerID(id), Handler: d, SessionTimeout: 4 * time.Second,
				ClusterID: clusterID, Replicas: slices.Collect(maps.Keys(d.contents())),
			})
		}
		clusterID = nodes[0].ClusterID()
	}
	holding := func(first, second int) func() bool {
		return func() bool {
			return nodes[0].Health().InSync && nodes[1].Health().InSync && len(disks[0].contents()) == first && len(disks[1].contents()) == second
		}
	}

	startAll()
	admin := connect()
	_, err := admin.CreateTopic(ctx, cluster.NewTopic{Name: "old", Assignment: [][]cluster.BrokerID{{0}, {1}}})
	require.NoError(t, err)
	copyCold(data, backup)

	// What the backup lacks: a topic, a move and some elections.
	_, err = admin.CreateTopic(ctx, cluster.NewTopic{Name: "new", Assignment: [][]cluster.BrokerID{{0, 1}}})
	require.NoError(t, err)
	moved := cluster.TopicPartition{Topic: "old"}
	_, err = admin.Reassign(ctx, []cluster.Move{{TopicPartition: moved, Replicas: []cluster.BrokerID{1}}}, client.Pace{Wait: true})
	require.NoError(t, err)
	var epoch cluster.ControllerEpoch
	for range 8 {
		_, epoch, err = admin.ElectController(ctx)
		require.NoError(t, err)
	}
	eventually(t, func() bool {
		return nodes[0].Metadata().ControllerEpoch >= epoch && nodes[1].Metadata().ControllerEpoch >= epoch
	})
	eventually(t, holding(1, 3))

	copyCold(backup, data)
	before := [2]map[broker.Replica]cluster.LeaderEpoch{disks[0].contents(), disks[1].contents()}
	admin = connect()
	eventually(t, func() bool { return errors.Is(nodes[0].Health().Problem, broker.ErrStoreWentBack) })
	eventually(t, func() bool {
		s, err := admin.Status(ctx)
		return err == nil && slices.ContainsFunc(s.Report.Waiting, func(n cluster.Note) bool { return strings.Contains(n.Text, "older backup") })
	})

	saved, silent, err := client.Survey(ctx, nodes[0].Address(), client.Config{})
	require.NoError(t, err)
	require.Empty(t, silent)
	for _, node := range nodes {
		_ = node.Close() // a registration that stays is waited for
	}
	done, err := admin.Recover(ctx, client.Recovery{Saved: &saved})
	require.NoError(t, err)
	assert.Equal(t, []string{"new"}, done.Added)
	assert.Equal(t, []cluster.TopicPartition{moved}, done.Changed)

	startAll()
	eventually(t, holding(1, 3))
	for id, node := range nodes {
		assert.Greater(t, node.Metadata().ControllerEpoch, epoch)
		require.NoError(t, node.Health().Problem)
		for replica, seen := range before[id] {
			assert.Greater(t, disks[id].contents()[replica], seen, "the leader epoch of %v on broker %d", replica, id)
		}
	}
}
