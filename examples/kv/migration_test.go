//go:build linux

package kv_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/examples/internal/program"
	"github.com/regent/regent/examples/kv"
	"github.com/regent/regent/internal/testserver"
)

const shardsTopic, doomedTopic = "shards", "doomed"

func TestMigrationsUnderLoad(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t, testserver.ZooKeeper, program.Build(t, "./cmd/kv"))
	for i, kind := range []testserver.Kind{testserver.Etcd, testserver.Postgres, testserver.ZooKeeper} {
		server := testserver.Shared(t, kind)
		root := server.FreshRoot()
		// With a long limit for silence, a held link delays what a node hears, and takes nothing from it.
		next, flags := server.OpenAt(t, root), []string{"-next-store", server.URLAt(root), "-fail-after", "10m"}
		if i == 0 {
			w.startForMigrations(flags)
		} else {
			w.restartAll(flags)
		}
		stopOwners := w.startOwners(next)
		w.migrate(next)
		stopOwners()
		w.store, w.url = next, server.URLAt(root)
	}
	require.NoError(t, w.history.check())
}

func (w *world) startForMigrations(flags []string) {
	for range 4 {
		w.add(flags...)
	}
	w.await("four nodes", func(d *client.Description) bool {
		return d.Controller != cluster.NoBroker && len(d.Brokers) == len(w.nodes)
	})
	_, err := w.admin.SetBalancer(w.ctx, cluster.BalancerPolicy{Mode: cluster.BalancerOff})
	require.NoError(w.t, err)
	w.create(cluster.NewTopic{
		Name: kv.Topic, Assignment: slices.Repeat([][]cluster.BrokerID{{0, 1, 2}}, kv.Partitions), Settings: cluster.Settings{cluster.SettingMinISR: "2"},
	})
}

// startOwners runs two nodes of another service in this process, and returns once each owns a shard.
func (w *world) startOwners(next *coord.Store) (stop func()) {
	var owners []*regent.Node
	for i := range 2 {
		node, err := regent.Start(w.ctx, w.store, regent.Config{
			ID: cluster.BrokerID(len(w.nodes) + i), Listen: "127.0.0.1:0", Role: regent.RoleBroker, NextStore: next, FailAfter: 10 * time.Minute,
		})
		require.NoError(w.t, err)
		w.t.Cleanup(func() { _ = node.Close() })
		owners = append(owners, node)
	}
	w.await("an owner for each shard", func(d *client.Description) bool {
		shards := partitionsOf(d, shardsTopic)
		if shards == nil {
			_, _ = w.admin.CreateTopic(w.ctx, cluster.NewTopic{Name: shardsTopic, Partitions: 2, SingleOwner: &cluster.SingleOwner{}})
		}
		return len(shards) == 2 && shards[0].Leader != shards[1].Leader &&
			!slices.ContainsFunc(shards, func(p cluster.Partition) bool { return client.Moving(&p) || p.Leader == cluster.NoBroker })
	})
	return func() {
		for _, node := range owners {
			require.NoError(w.t, node.Close())
		}
	}
}

func (w *world) create(topic cluster.NewTopic) {
	_, err := w.admin.CreateTopic(w.ctx, topic)
	require.NoError(w.t, err)
}

func partitionsOf(d *client.Description, topic string) []cluster.Partition {
	if i := slices.IndexFunc(d.Topics, func(t client.Topic) bool { return t.Name == topic }); i >= 0 {
		return d.Topics[i].Partitions
	}
	return nil
}

func atRest(d *client.Description) bool {
	return d.Controller != cluster.NoBroker && !slices.ContainsFunc(partitionsOf(d, kv.Topic), func(p cluster.Partition) bool {
		return client.Offline(&p) || client.UnderReplicated(&p) || client.Moving(&p)
	})
}

func (w *world) restartAll(flags []string) {
	for _, n := range w.nodes {
		n.Stop(syscall.SIGTERM)
		n.link.Close()
		n.flags = flags
		w.start(n)
		w.await("the node's return", func(d *client.Description) bool { return d.Brokers[n.id].Live && atRest(d) })
	}
}

// migrate moves the cluster under load, while a reassignment and a deletion wait for a node.
func (w *world) migrate(next *coord.Store) {
	t := w.t
	admin, err := client.Connect(w.ctx, w.store, client.Config{NextStore: next, Timeout: program.Patience, ElectionWait: program.Patience})
	require.NoError(t, err)
	t.Cleanup(func() { _ = admin.Close() })
	w.admin = admin
	deaf, before := w.leaveWorkUndone()

	began := int64(time.Since(w.history.began))
	stop := sync.OnceFunc(w.routedLoad())
	defer stop()
	w.awaitProgress()
	moved, err := client.Migrate(w.ctx, admin, client.Migration{To: next})
	require.NoError(t, err)
	require.Len(t, moved.Nodes, len(w.nodes)+2)
	_, err = admin.SetBalancer(w.ctx, cluster.BalancerPolicy{Mode: cluster.BalancerOff}) // It waits for the new controller.
	require.NoError(t, err)
	w.awaitProgress()
	after := w.await("the new controller", func(d *client.Description) bool { return d.ControllerEpoch > before.ControllerEpoch })
	stop()
	require.Empty(t, w.history.where(func(o op) bool { return o.start >= began && o.outcome != done }), "requests have failed")
	t.Logf("to %v: %d requests", next, len(w.history.where(func(o op) bool { return o.start >= began })))
	for _, topic := range []string{kv.Topic, shardsTopic} {
		for i, p := range partitionsOf(after, topic) {
			was := partitionsOf(before, topic)[i]
			require.Equal(t, []any{was.Leader, was.LeaderEpoch, was.Assignment}, []any{p.Leader, p.LeaderEpoch, p.Assignment}, "%s-%d", topic, i)
			require.GreaterOrEqual(t, p.PartitionEpoch, was.PartitionEpoch)
		}
	}
	require.NotEmpty(t, partitionsOf(after, doomedTopic))
	for _, id := range moved.Nodes {
		require.Greater(t, after.Brokers[id].Epoch, before.Brokers[id].Epoch)
		require.Equal(t, before.Brokers[id].Process, after.Brokers[id].Process)
	}

	deaf.heal()
	ended := w.await("the end of both jobs", func(d *client.Description) bool { return atRest(d) && partitionsOf(d, doomedTopic) == nil })
	require.NoError(t, w.audit(w.nodes[partitionsOf(ended, kv.Topic)[0].Leader], w.history.began))
}

// leaveWorkUndone starts a reassignment and a deletion that need the node without keys, and keeps that
// node from hearing of them.
func (w *world) leaveWorkUndone() (deaf *node, d *client.Description) {
	replicas := partitionsOf(w.await("full ISRs", atRest), kv.Topic)[0].Replicas
	deaf = w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return !slices.Contains(replicas, n.id) })]
	// A controller that hears nothing could not be asked for either job.
	for id := w.await("a controller", atRest).Controller; id == deaf.id; {
		var err error
		id, _, err = w.admin.ElectController(w.ctx)
		require.NoError(w.t, err)
	}
	_, err := w.admin.ElectLeaders(w.ctx, cluster.PreferredElection)
	require.NoError(w.t, err)
	w.create(cluster.NewTopic{Name: doomedTopic, Assignment: [][]cluster.BrokerID{{deaf.id}}})
	deaf.hold()
	_, err = w.admin.DeleteTopic(w.ctx, doomedTopic)
	require.NoError(w.t, err)
	_, err = w.assign(w.nodes[replicas[0]], w.nodes[replicas[1]], deaf)
	require.NoError(w.t, err)
	return deaf, w.await("the start of the reassignment", func(d *client.Description) bool {
		return !slices.ContainsFunc(partitionsOf(d, kv.Topic), func(p cluster.Partition) bool { return !p.Moving() })
	})
}

// routedLoad keeps clients busy that use the library's routing, until stop is called. Each request
// runs to its end.
func (w *world) routedLoad() (stop func()) {
	running, cancel := context.WithCancel(w.ctx)
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for ; running.Err() == nil; time.Sleep(5 * time.Millisecond) {
				o := op{key: fmt.Sprint("hot", rand.IntN(16))}
				if rand.IntN(2) == 0 {
					o = w.newWrite(o.key)
				}
				w.route(w.ctx, o)
			}
		})
	}
	return func() { cancel(); clients.Wait() }
}
