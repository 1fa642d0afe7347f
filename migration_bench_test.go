package regent_test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/testserver"
)

var migrationTopics = flag.Int("migration-topics", 100, "how many topics of 1,000 partitions BenchmarkMigration moves")

// BenchmarkMigration moves five nodes with three replicas of each partition. All times count from
// the write that stops changes: pause-s ends when the target is active, and change-s when its
// controller has stored a new topic. With a death, a broker crashes as changes stop, and
// replaced-s ends when another node knows a new leader for each of its partitions.
func BenchmarkMigration(b *testing.B) {
	for _, route := range []struct {
		from, to testserver.Kind
		layout   cluster.Layout
	}{
		{testserver.ZooKeeper, testserver.Etcd, cluster.LayoutKafka},
		{testserver.Etcd, testserver.Postgres, cluster.LayoutCompact},
		{testserver.Postgres, testserver.ZooKeeper, cluster.LayoutCompact},
	} {
		for _, death := range []bool{false, true} {
			b.Run(fmt.Sprintf("%s-%s-to-%s/death=%t", route.from, route.layout, route.to, death), func(b *testing.B) {
				times := map[string][]time.Duration{}
				for range b.N {
					from, to := testserver.Start(b, route.from, testserver.Options{}), testserver.Start(b, route.to, testserver.Options{})
					for unit, took := range timeMigration(b, from, to, route.layout, death) {
						times[unit] = append(times[unit], took)
					}
				}
				b.ReportMetric(0, "ns/op")
				for unit, all := range times {
					slices.Sort(all)
					b.ReportMetric(all[len(all)/2].Seconds(), unit)
				}
			})
		}
	}
}

// unended leaves its sessions to time out, as a process that crashes does.
type unended struct{ coord.Driver }

type unendedConn struct{ coord.Conn }

func (d unended) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	return unendedConn{conn}, err
}

func (unendedConn) End(context.Context) error { return nil }

func timeMigration(b *testing.B, from, to *testserver.Server, kind cluster.Layout, death bool) map[string]time.Duration {
	const patience, victim = 10 * time.Minute, 4
	ctx := b.Context()
	open := func(s *testserver.Server) *coord.Store {
		return s.OpenAt(b, "/migration").Wrap(func(d coord.Driver) coord.Driver { return unended{d} })
	}
	await := func(holds func() bool) { require.Eventually(b, holds, patience, 20*time.Millisecond) }
	var nodes []*regent.Node
	for id := range cluster.BrokerID(victim + 1) {
		// The nodes share this process's cores, so none is to be judged for a slow answer.
		cfg := regent.Config{ID: id, Listen: "127.0.0.1:0", Layout: kind, NextStore: open(to), FailAfter: time.Minute}
		node, err := regent.Start(ctx, open(from), cfg)
		require.NoError(b, err)
		defer func() { _ = node.Close() }()
		nodes = append(nodes, node)
	}
	next := open(to)
	admin, err := client.Connect(ctx, open(from), client.Config{NextStore: next, Timeout: patience, ElectionWait: patience})
	require.NoError(b, err)
	defer func() { _ = admin.Close() }()
	await(func() bool { return len(nodes[0].Metadata().Brokers) == len(nodes) })
	for i := range *migrationTopics {
		_, err := admin.CreateTopic(ctx, cluster.NewTopic{Name: fmt.Sprint("t", i), Partitions: 1000, ReplicationFactor: 3})
		require.NoError(b, err)
	}
	await(func() bool {
		replicas := 0
		for _, node := range nodes {
			h := node.Health()
			replicas += h.Replicas - h.OutOfSync
		}
		return replicas == *migrationTopics*1000*3
	})
	var led []cluster.TopicPartition
	for _, role := range nodes[victim].Roles() {
		if p, err := nodes[victim].Partition(role.TopicPartition); err == nil && p.Leader == victim {
			led = append(led, role.TopicPartition)
		}
	}

	stopped := make(chan time.Time, 1)
	source := open(from).Wrap(func(d coord.Driver) coord.Driver {
		return stopWatcher{d, func() {
			if stopped <- time.Now(); death {
				go func() { _ = nodes[victim].Close() }() // The deferred call waits for it.
			}
		}}
	})
	command, err := client.Connect(ctx, source, client.Config{Timeout: patience})
	require.NoError(b, err)
	defer func() { _ = command.Close() }()
	moved, err := client.Migrate(ctx, command, client.Migration{To: next})
	require.NoError(b, err)
	began, times := <-stopped, map[string]time.Duration{"pause-s": moved.Pause}
	if death {
		await(func() bool {
			led = slices.DeleteFunc(led, func(tp cluster.TopicPartition) bool {
				p, err := nodes[0].Partition(tp)
				return err == nil && p.Leader != victim && p.Leader != cluster.NoBroker
			})
			return len(led) == 0
		})
		times["replaced-s"] = time.Since(began)
		return times
	}
	_, err = admin.CreateTopic(ctx, cluster.NewTopic{Name: "after", Partitions: 1, ReplicationFactor: 3})
	require.NoError(b, err)
	times["change-s"] = time.Since(began)
	return times
}

// stopWatcher tells when the write that stops changes has applied.
type stopWatcher struct {
	coord.Driver
	stopped func()
}

type stopWatcherConn struct {
	coord.Conn
	stopped func()
}

func (d stopWatcher) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	return stopWatcherConn{conn, d.stopped}, err
}

func (c stopWatcherConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	results, err := c.Conn.Commit(ctx, ops)
	if last := ops[len(ops)-1]; err == nil && last.Path == layout.Format {
		if transfer, _ := layout.DecodeTransfer(last.Data); transfer.Phase == layout.Stopped {
			c.stopped()
		}
	}
	return results, err
}
