//go:build interop

package bench

import (
	"errors"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// inFlight lists how many transactions the bare writes try to keep under way at once.
var inFlight = []int{1, 4, 16}

// bare makes the writes that each workload needs in Kafka's layout, and nothing else: encoded
// beforehand, version-checked and in full transactions. It is the store's best, and so makes
// each workload's writes once for each of [inFlight], and records the fastest.
type bare struct {
	t       testing.TB
	session *coord.Session
}

func newBare(t testing.TB, store *coord.Store) bare {
	b := bare{t, connect(t, store)}
	require.NoError(t, b.session.EnsurePath(t.Context(), layout.Topics))
	return b
}

// write shares the topics out among goroutines, so that each topic's writes keep their order. It
// returns the seconds that they took.
func (b bare) write(topics []cluster.Topic, goroutines int, opsOf func(cluster.Topic) []coord.Op) float64 {
	shares, errs := make([][]coord.Op, goroutines), make([]error, goroutines)
	for i, t := range topics {
		shares[i%goroutines] = append(shares[i%goroutines], opsOf(t)...)
	}
	awaitQuiet(b.t)
	var writing sync.WaitGroup
	began := time.Now()
	for i, ops := range shares {
		writing.Go(func() { errs[i] = commitAll(b.t.Context(), b.session, ops) })
	}
	writing.Wait()
	took := time.Since(began).Seconds()
	require.NoError(b.t, errors.Join(errs...))
	return took
}

func (b bare) cycle(c run) {
	topics := plan(c.size)
	create := func(t cluster.Topic) []coord.Op {
		ops := []coord.Op{topicOp(b.t, t), coord.Create(layout.PartitionsPath(t.Name), nil)}
		for _, p := range t.Partitions {
			ops = append(ops, coord.Create(layout.PartitionPath(t.Name, p.ID), nil),
				coord.Create(layout.StatePath(t.Name, p.ID), layout.EncodeState(p.PartitionState, "")))
		}
		return ops
	}
	empty := func() { b.write(topics, 4, func(t cluster.Topic) []coord.Op { return removal([]cluster.Topic{t}) }) }
	best := b.write(topics, inFlight[len(inFlight)-1], create)
	if !c.brief && c.wants(creation) {
		for _, n := range inFlight[:len(inFlight)-1] {
			empty()
			best = min(best, b.write(topics, n, create))
		}
		c.record(creation, best)
	}
	// rewrite changes the partitions that have broker 1 among their first replicas.
	rewrite := func(w work, first int) {
		if !c.wants(w) {
			return
		}
		best := math.Inf(1)
		for _, n := range inFlight {
			best = min(best, b.write(topics, n, func(t cluster.Topic) (ops []coord.Op) {
				for i := range t.Partitions {
					if p := &t.Partitions[i]; slices.Contains(p.Replicas[:first], 1) {
						p.LeaderEpoch++
						ops = append(ops, coord.Set(layout.StatePath(t.Name, p.ID), layout.EncodeState(p.PartitionState, ""), coord.Version(p.PartitionEpoch)))
						p.PartitionEpoch++
					}
				}
				return ops
			}))
		}
		c.record(w, best)
	}
	rewrite(death, replicaCount)
	rewrite(shutdown, replicaCount)
	if !c.brief {
		rewrite(rejoin, replicaCount)
		rewrite(preferred, 1)
		rewrite(takeover, 1)
	}
	empty()
}
