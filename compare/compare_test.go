package compare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/testserver"
)

func inMemory(t *testing.T, names ...string) (stores []Store) {
	for _, name := range names {
		store := memory.New()
		t.Cleanup(func() { _ = store.Close() })
		stores = append(stores, Store{name, store})
	}
	return stores
}

func only(names ...string) []Workload {
	return slices.DeleteFunc(Workloads(), func(w Workload) bool { return !slices.Contains(names, w.Name) })
}

func requireEmpty(t *testing.T, store Store) {
	t.Helper()
	s, err := store.Store.Connect(t.Context(), coord.SessionConfig{})
	require.NoError(t, err)
	left, err := s.Children(t.Context(), "/")
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestEveryWorkloadOnEveryStore(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"memory", "zk", "etcd"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			stores := inMemory(t, kind)
			if kind != "memory" {
				stores[0].Store = testserver.Shared(t, testserver.Kind(kind)).Open(t)
			}
			// The crashed session's timeout has to outlast a slow machine's pause before the crash.
			report, err := Run(t.Context(), Config{Stores: stores, Sizes: []int{12}, Brokers: 3, ReplicationFactor: 2, Repetitions: 1, SessionTimeout: 3 * time.Second})
			require.NoError(t, err)
			require.Len(t, report.Results, len(Workloads()))
			for _, r := range report.Results {
				assert.Positive(t, r.Median, r.Workload)
				assert.Equal(t, r.Workload != "expiry", r.Usage.Transactions > 0, "%s: %+v", r.Workload, r.Usage)
			}
			assert.Regexp(t, `(?i)zookeeper \d|etcd \d|memory`, report.Stores[0].Server)
			requireEmpty(t, stores[0])
		})
	}
}

func TestBatchSetsTheNumberOfTransactions(t *testing.T) {
	t.Parallel()
	transactions := func(batch int) int64 {
		report, err := Run(t.Context(), Config{
			Stores: inMemory(t, "m"), Workloads: only("broker-loss"), Policy: Policies()[1], Sizes: []int{105}, Repetitions: 1, Batch: batch,
		})
		require.NoError(t, err)
		return report.Results[0].Usage.Transactions
	}
	assert.InDelta(t, 63+2, transactions(1), 2, "three fifths of the partitions, and the controller's own notes")
	assert.InDelta(t, 1+2, transactions(0), 2)
}

func TestDelayAndStatisticsOnVirtualTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		report, err := Run(t.Context(), Config{
			Stores: inMemory(t, "m"), Workloads: only("election", "fenced-write", "watch-delay", "expiry"), Repetitions: 2, Delay: 10 * time.Millisecond,
		})
		require.NoError(t, err)
		election, write, watch, expiry := report.Results[0], report.Results[1], report.Results[2], report.Results[3]
		assert.GreaterOrEqual(t, election.Median, 20*time.Millisecond, "the end, the notice and the winning write")
		assert.Zero(t, election.P99)
		assert.Equal(t, 10*time.Millisecond, write.Median)
		assert.Equal(t, 10*time.Millisecond, write.P99)
		assert.Equal(t, Usage{Transactions: 1, Ops: 3, BytesWritten: 80}, write.Usage)
		assert.Equal(t, 10*time.Millisecond, watch.Median, "half to the store, and half to the watcher")
		assert.InDelta(t, 2, expiry.Median.Seconds(), 0.1)
	})
}

func TestStoresTakeTurnsWithTheSameSeeds(t *testing.T) {
	study := func(seed uint64) (order []string, drawn []int) {
		w := Workload{Name: "w", Sized: true, Run: func(_ context.Context, t *Trial) error {
			drawn = append(drawn, t.Rand.Int())
			return t.Time(func() error { return nil })
		}}
		report, err := Run(t.Context(), Config{
			Stores: inMemory(t, "a", "b"), Workloads: []Workload{w}, Sizes: []int{1, 2}, Repetitions: 1, Seed: seed,
			Progress: func(p Progress) {
				order = append(order, fmt.Sprintf("%d/%d %d %s%d", p.Done, p.Total, p.Repetition, p.Store, p.Size))
			},
		})
		require.NoError(t, err)
		for _, r := range report.Results {
			require.Len(t, r.Samples, 1, "the warm-up is no sample")
		}
		return order, drawn
	}
	order, drawn := study(1)
	assert.Equal(t, []string{"0/8 0 a1", "1/8 0 b1", "2/8 0 a2", "3/8 0 b2", "4/8 1 b1", "5/8 1 a1", "6/8 1 b2", "7/8 1 a2"}, order)
	_, again := study(1)
	_, other := study(2)
	assert.Equal(t, drawn, again)
	assert.NotEqual(t, drawn, other)
	assert.Len(t, slices.Compact(drawn), 4)
}

// forgetful confirms sets of some nodes without making them.
type forgetful struct {
	coord.Driver
	suffix string
}

type forgetfulConn struct {
	coord.Conn
	suffix string
}

func (f forgetful) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := f.Driver.Dial(ctx, cfg)
	return forgetfulConn{conn, f.suffix}, err
}

func (f forgetfulConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	if last := ops[len(ops)-1]; last.Kind != coord.OpSet || !strings.HasSuffix(last.Path, f.suffix) {
		return f.Conn.Commit(ctx, ops)
	}
	var results []coord.Result
	for _, op := range ops {
		results = append(results, coord.Result{Path: op.Path, Version: op.Version + 1})
	}
	return results, nil
}

func TestAWrongRunIsNeverAFastOne(t *testing.T) {
	t.Parallel()
	for workload, suffix := range map[string]string{"broker-loss": "/state", "controlled-shutdown": "/state", "fenced-write": node} {
		stores := inMemory(t, "cheat")
		stores[0].Store = stores[0].Store.Wrap(func(d coord.Driver) coord.Driver { return forgetful{d, suffix} })
		report, err := Run(t.Context(), Config{Stores: stores, Workloads: only(workload), Sizes: []int{10}, Repetitions: 1})
		require.ErrorContains(t, err, "on cheat: wrong end state", workload)
		require.Nil(t, report)
		requireEmpty(t, stores[0])
	}
}

func TestAnInterruptedStudyKeepsItsSamplesAndLeavesNoNode(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stores := inMemory(t, "m")
	w := Workload{Name: "w", Sized: true, Run: func(ctx context.Context, t *Trial) error {
		_, err := t.Cluster(ctx)
		if err = errors.Join(err, t.Time(func() error { return nil })); err != nil || t.repetition < 2 {
			return err
		}
		return t.TimeUntil(ctx, func(string, *cluster.Partition) bool { return false }, func() error { cancel(); return nil })
	}}
	report, err := Run(ctx, Config{Stores: stores, Workloads: []Workload{w}, Sizes: []int{3}})
	require.ErrorIs(t, err, context.Canceled)
	assert.Contains(t, report.Incomplete, "w, 3 partitions on m")
	assert.Len(t, report.Results[0].Samples, 1)
	requireEmpty(t, stores[0])
}

func TestBadOptionsAreNamed(t *testing.T) {
	idle := Workload{Name: "idle", Run: func(context.Context, *Trial) error { return nil }}
	for cause, o := range map[string]Config{
		"a store is missing":          {Stores: []Store{{Name: "m"}}},
		`store "a" is given twice`:    {Stores: inMemory(t, "a", "a")},
		"a store has no name":         {Stores: inMemory(t, "")},
		"a size must be":              {Sizes: []int{10, 0}},
		`size "7" is given twice`:     {Sizes: []int{7, 7}},
		"below the number of brokers": {Brokers: 3},
		"repetitions":                 {Repetitions: -1},
		"batch":                       {Batch: -1},
		"delay":                       {Delay: -1},
		"the policy has no name":      {Policy: Policy{Placement: placeInRing}},
		"nothing to run":              {Workloads: []Workload{{Name: "w"}}},
		"has timed nothing":           {Workloads: []Workload{idle}},
	} {
		if o.Stores == nil {
			o.Stores = inMemory(t, "m")
		}
		_, err := Run(t.Context(), o)
		assert.ErrorContains(t, err, cause)
	}
}
