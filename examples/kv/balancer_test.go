//go:build linux

package kv_test

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/examples/internal/program"
	"github.com/regent/regent/examples/kv"
	"github.com/regent/regent/internal/testserver"
)

// make long runs this on every store, with 120 partitions and four times the writes.
func TestTheClusterRepairsAndBalancesItself(t *testing.T) {
	repairsAndBalances(t, 48, 160*time.Millisecond, testserver.ZooKeeper)
}

// repairsAndBalances has its writers pause for so long after each write. The stores take turns, since
// each has six nodes.
func repairsAndBalances(t *testing.T, partitions int, pause time.Duration, kinds ...testserver.Kind) {
	binary := program.Build(t, "./cmd/kv")
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			w := emptyWorld(t, kind, binary)
			w.partitions = partitions
			join := func(rack rune, capacity int) {
				w.add("-rack", string(rack), "-capacity", fmt.Sprint(capacity), "-partitions", fmt.Sprint(partitions), "-session-timeout", "6s", "-max-lag", "10s")
			}
			for _, rack := range "caabb" {
				join(rack, 1)
			}
			w.await("five nodes", func(d *client.Description) bool { return len(d.Brokers) == 5 && d.Controller != cluster.NoBroker })
			_, err := w.admin.SetBalancer(w.ctx, cluster.BalancerPolicy{Mode: cluster.BalancerBalance, RepairAfter: 3 * time.Second, Interval: 500 * time.Millisecond})
			require.NoError(t, err)
			_, err = w.admin.CreateTopic(w.ctx, cluster.NewTopic{Name: kv.Topic, Partitions: int32(partitions), ReplicationFactor: 3, Settings: cluster.Settings{cluster.SettingMinISR: "2"}})
			require.NoError(t, err)
			w.fill()
			stop := w.trickle(pause)
			defer stop()

			// From here on, nobody tells the cluster anything.
			w.kill(w.nodes[0])
			require.NoError(t, os.RemoveAll(w.nodes[0].dir))
			join('c', 2)
			join('d', 2)
			moving := w.await("a move", func(d *client.Description) bool {
				return d.Controller > 0 && slices.ContainsFunc(d.Topics[0].Partitions, func(p cluster.Partition) bool { return p.Moving() })
			})
			w.kill(w.nodes[moving.Controller])
			w.start(w.nodes[moving.Controller])
			var why error
			defer func() { t.Log("the last look found:", why) }()
			w.await("an even cluster", func(d *client.Description) bool {
				why = w.checkEven(d)
				return why == nil
			})
			stop()
			w.readBack()
		})
	}
}

// fill writes values of very different sizes.
func (w *world) fill() {
	var writers errgroup.Group
	writers.SetLimit(8)
	for i := range 3 * w.partitions {
		writers.Go(func() error {
			o := w.newWrite(fmt.Sprint("large", i))
			o.value += strings.Repeat(".", 500+i%10*i%10*300)
			for deadline := time.Now().Add(program.Patience); w.route(w.ctx, o).outcome != done; time.Sleep(20 * time.Millisecond) {
				if time.Now().After(deadline) {
					return fmt.Errorf("%s was never written", o.key)
				}
			}
			return nil
		})
	}
	require.NoError(w.t, writers.Wait())
}

// trickle keeps writing new keys until stop is called.
func (w *world) trickle(pause time.Duration) (stop func()) {
	running, cancel := context.WithCancel(w.ctx)
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for ; running.Err() == nil; time.Sleep(pause) {
				w.route(running, w.newWrite(fmt.Sprint("once", w.serial.Add(1))))
			}
		})
	}
	return func() { cancel(); clients.Wait() }
}

func (w *world) acknowledged() []op {
	return w.history.where(func(o op) bool { return o.write && o.outcome == done })
}

// checkEven goes by what the test has written, and not by what the nodes report.
func (w *world) checkEven(d *client.Description) error {
	sizes := map[cluster.PartitionID]float64{}
	for _, o := range w.acknowledged() {
		sizes[kv.PartitionAmong(o.key, w.partitions).Partition] += float64(len(o.key) + len(o.value))
	}
	held, total := map[cluster.BrokerID]float64{}, 0.0
	for _, p := range d.Topics[0].Partitions {
		racks := map[string]bool{}
		for _, id := range p.Replicas {
			racks[d.Brokers[id].Rack], held[id], total = true, held[id]+sizes[p.ID], total+sizes[p.ID]
		}
		if len(p.Replicas) != 3 || len(racks) != 3 || client.UnderReplicated(&p) || client.Offline(&p) {
			return fmt.Errorf("partition %d is on %v, with %v in sync", p.ID, p.Replicas, p.ISR)
		}
	}
	const capacity = 4*1 + 2*2
	for _, b := range d.Brokers[1:] {
		if utilisation := held[b.ID] / total / (b.Capacity / capacity); !(math.Abs(utilisation-1) <= 0.1) {
			return fmt.Errorf("node %d is at %.2f of an even share", b.ID, utilisation)
		}
	}
	return nil
}

func (w *world) readBack() {
	var readers errgroup.Group
	readers.SetLimit(8)
	acknowledged := w.acknowledged()
	for _, written := range acknowledged {
		readers.Go(func() error {
			if read := w.route(w.ctx, op{key: written.key}); read.outcome != done || read.value != written.value {
				return fmt.Errorf("%w: key %s, read with outcome %v", errLost, written.key, read.outcome)
			}
			return nil
		})
	}
	require.NoError(w.t, readers.Wait())
	w.t.Logf("%d acknowledged writes were read back", len(acknowledged))
}
