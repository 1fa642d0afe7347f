//go:build interop

package bench

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/examples/kv"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/interop/kafkatest"
)

const (
	gapAtBroker     work = "gap-broker-killed"
	gapAtController work = "gap-controller-killed"
)

var gapFaults = map[work]fault{gapAtBroker: {signal: syscall.SIGKILL}, gapAtController: {signal: syscall.SIGKILL, controller: true}}

// longestGap is the aim for the time between two acknowledged writes.
const longestGap = 300 * time.Millisecond

// measureWriteGaps adds the rows of what a client of examples/kv sees across a kill.
func measureWriteGaps(b *testing.B, s *study, stores []testserver.Kind, rows []work, runs int) {
	s.note("The key-value example has %d nodes and %d partitions, each with a client that writes without pause.", replicaCount, kv.Partitions)
	for _, kind := range stores {
		name := "examples/kv on " + string(kind)
		require.True(b, b.Run(name, func(b *testing.B) {
			store := newKVStore(b, startServer(b, kind))
			for _, w := range rows {
				for range runs {
					s.add(name, kv.Partitions, w, store.gapAcross(gapFaults[w]).Seconds())
				}
				x := s.find(name, kv.Partitions, w)
				s.row(titles[w], name, x, "", verdict(fmt.Sprint("under ", longestGap), x.median() < longestGap.Seconds()))
			}
		}))
	}
}

// kvStore is the example's processes, on default settings, and a client of theirs.
type kvStore struct {
	*fleet
	client kv.Client
}

func newKVStore(t testing.TB, server *testserver.Server) kvStore {
	root := server.FreshRoot()
	f := commandFleet(t, replicaCount, buildCommand(t, "examples/kv/cmd/kv"), func(id, address string) []string {
		return []string{"-store", server.URLAt(root), "-id", id, "-listen", address, "-http", testserver.FreeAddr(t), "-dir", t.TempDir()}
	})
	topic := cluster.Topic{Name: kv.Topic, Partitions: make([]cluster.Partition, kv.Partitions)}
	for i := range topic.Partitions {
		for j := range replicaCount {
			topic.Partitions[i].Replicas = append(topic.Partitions[i].Replicas, cluster.BrokerID(1+(i+j)%replicaCount))
		}
	}
	f.create([]cluster.Topic{topic}, cluster.Settings{cluster.SettingMinISR: "2"})
	routes, err := client.Connect(t.Context(), server.OpenAt(t, root), client.Config{})
	require.NoError(t, err)
	transport := &http.Transport{MaxIdleConnsPerHost: kv.Partitions}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		_ = routes.Close()
	})
	return kvStore{f, kv.Client{Cluster: routes, Transport: transport}}
}

// gapAcross returns the longest time that any partition went without an acknowledged write.
func (s kvStore) gapAcross(fault fault) time.Duration {
	const writesAfter = 50
	ctx, stop := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	writers := make([]writer, kv.Partitions)
	for i := range writers {
		running.Go(func() { writers[i].run(ctx, s.client, keyIn(cluster.PartitionID(i))) })
	}
	victim := s.choose(fault)
	awaitWrites := func(since time.Time) {
		for i := range writers {
			kafkatest.Await(s.t, "writes are acknowledged", func() error { return writers[i].has(writesAfter, since) })
		}
	}
	awaitWrites(time.Time{})
	killed := time.Now()
	victim.Kill()
	awaitWrites(time.Now())
	stop()
	running.Wait()

	var longest time.Duration
	for i := range writers {
		acks := writers[i].acks
		for j := 1; j < len(acks); j++ {
			if acks[j].After(killed) {
				longest = max(longest, acks[j].Sub(acks[j-1]))
			}
		}
	}
	s.revive(victim, fault.signal)
	return longest
}

func keyIn(p cluster.PartitionID) string {
	for i := 0; ; i++ {
		if key := fmt.Sprint("key", i); kv.PartitionOf(key).Partition == p {
			return key
		}
	}
}

// writer notes when each of its writes was acknowledged.
type writer struct {
	mu   sync.Mutex
	acks []time.Time
	err  error
}

func (w *writer) run(ctx context.Context, c kv.Client, key string) {
	for ctx.Err() == nil {
		err := c.Put(ctx, key, []byte("value"))
		w.mu.Lock()
		if w.err = err; err == nil {
			w.acks = append(w.acks, time.Now())
		}
		w.mu.Unlock()
	}
}

func (w *writer) has(writes int, since time.Time) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.acks) < writes || w.acks[len(w.acks)-writes].Before(since) {
		return fmt.Errorf("there are too few; the last write gave: %w", w.err)
	}
	return nil
}
