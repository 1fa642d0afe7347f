package broker_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
)

// spread returns topics whose partitions lie on three of five brokers in turn.
func spread(topics, partitions int) []cluster.Topic {
	all := make([]cluster.Topic, topics)
	for i := range all {
		all[i] = cluster.Topic{Name: fmt.Sprintf("topic-%06d", i), ID: cluster.TopicID{1, byte(i), byte(i >> 8), byte(i >> 16)}}
		for id := range partitions {
			var replicas ids
			for n := range 3 {
				replicas = append(replicas, cluster.BrokerID(1+(i+id+n)%5))
			}
			p := part(cluster.PartitionID(id), replicas[0], 0, replicas...)
			p.Replicas = replicas
			all[i].Partitions = append(all[i].Partitions, p)
		}
	}
	return all
}

// rolesOf returns the partitions that broker 1 holds.
func rolesOf(topics []cluster.Topic) (held []cluster.Topic) {
	for _, t := range topics {
		t.Partitions = slices.DeleteFunc(slices.Clone(t.Partitions), func(p cluster.Partition) bool { return !slices.Contains(p.Replicas, 1) })
		if len(t.Partitions) > 0 {
			held = append(held, t)
		}
	}
	return held
}

// serve is must for a test that runs in real time.
func (w *world) serve(req cluster.Request) {
	_, err := w.Serve(w.ctx, cluster.Peer{}, req)
	require.NoError(w.t, err)
}

func (w *world) serveState(metadata, roles []cluster.Topic) {
	w.serve(&cluster.UpdateMetadataRequest{Control: w.control(), Brokers: w.peers, Topics: metadata})
	w.serve(&cluster.LeaderAndISRRequest{Control: w.control(), Topics: roles})
}

func runningWorld(t testing.TB, handler broker.HandlerFunc) *world {
	w := newWorld(t)
	var err error
	w.Broker, err = w.launch(handledBy(handler))
	require.NoError(t, err)
	return w
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkControl reports what a partition costs a broker of five: the memory, the
// time until the handler has its first role and then a new one, and one ISR change.
func BenchmarkControl(b *testing.B) {
	for _, shape := range [][2]int{{10, 20_000}, {2000, 100}, {100_000, 1}} {
		b.Run(fmt.Sprintf("%dx%d", shape[0], shape[1]), func(b *testing.B) {
			n := float64(shape[0] * shape[1])
			var created, changed, single time.Duration
			var bytes float64
			for b.Loop() {
				topics := spread(shape[0], shape[1])
				roles, waiting, handled := rolesOf(topics), 0, make(chan int, 1<<16)
				w := runningWorld(b, func(_ context.Context, u broker.Update) { handled <- len(u.Changes) })
				send := func() time.Duration {
					for _, t := range roles {
						waiting += len(t.Partitions)
					}
					began := time.Now()
					for w.serveState(topics, roles); waiting > 0; {
						waiting -= <-handled
					}
					return time.Since(began)
				}
				empty := liveHeap()
				created += send()
				bytes += liveHeap() - empty
				for _, t := range slices.Concat(topics, roles) {
					for i := range t.Partitions {
						t.Partitions[i].LeaderEpoch++
					}
				}
				changed += send()

				one := []cluster.Topic{{Name: topics[0].Name, ID: topics[0].ID, Partitions: topics[0].Partitions[:1]}}
				began := time.Now()
				for range 1000 {
					one[0].Partitions[0].PartitionEpoch++
					w.serve(&cluster.UpdateMetadataRequest{Control: w.control(), Brokers: w.peers, Topics: one})
				}
				single += time.Since(began) / 1000
				require.NoError(b, w.Close())
			}
			runs := float64(b.N)
			b.ReportMetric(bytes/n/runs, "B/partition")
			b.ReportMetric(float64(created)/n/runs, "create-ns/partition")
			b.ReportMetric(float64(changed)/n/runs, "change-ns/partition")
			b.ReportMetric(float64(single)/runs, "isr-change-ns")
		})
	}
}

// BenchmarkFailoverBesideBulkWork reports the longest that a new leader takes to reach
// the metadata and then the handler, when it is sent between two steps of other work.
// The handler takes 20 µs for each change.
func BenchmarkFailoverBesideBulkWork(b *testing.B) {
	const perChange = 20 * time.Microsecond
	run := func(b *testing.B, topics []cluster.Topic, perStep int, deleting bool) {
		var longest time.Duration
		for b.Loop() {
			told := make(chan struct{}, 1)
			w := runningWorld(b, func(_ context.Context, u broker.Update) {
				for _, c := range u.Changes {
					if c.Topic == "t" {
						told <- struct{}{}
					}
					for began := time.Now(); time.Since(began) < perChange; {
						continue
					}
				}
			})
			var epoch cluster.LeaderEpoch
			failOver := func() time.Duration {
				epoch++
				moved, began := []cluster.Topic{topic(idA, part(0, 1+cluster.BrokerID(epoch%2), epoch, 1, 2))}, time.Now()
				w.serveState(moved, moved)
				<-told
				return time.Since(began)
			}
			failOver()
			if deleting {
				w.serveState(topics, rolesOf(topics))
				require.Eventually(b, func() bool { return w.Health().InSync }, time.Minute, 10*time.Millisecond)
			}
			for step := range slices.Chunk(topics, perStep) {
				if deleting {
					w.serve(&cluster.StopReplicaRequest{Control: w.control(), Replicas: deletionsOf(rolesOf(step))})
				} else {
					w.serveState(step, rolesOf(step))
				}
				longest = max(longest, failOver())
			}
			require.NoError(b, w.Close())
		}
		b.ReportMetric(longest.Seconds()*1000, "longest-ms")
	}
	b.Run("create", func(b *testing.B) { run(b, spread(500, 1000), 20, false) })
	b.Run("delete", func(b *testing.B) { run(b, spread(5000, 10), 1000, true) })
}

func deletionsOf(topics []cluster.Topic) (stops []cluster.ReplicaStop) {
	for _, t := range topics {
		for _, p := range t.Partitions {
			stops = append(stops, deletionOf(cluster.TopicPartition{Topic: t.Name, Partition: p.ID}, t.ID))
		}
	}
	return stops
}
