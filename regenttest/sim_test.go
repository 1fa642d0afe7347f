package regenttest

import (
	"context"
	"errors"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
)

// make sim runs thousands of seeds of this and of the other two simulations.
func TestSimulation(t *testing.T) {
	Simulate(t, Simulation{Seeds: 60, DetectFailures: true, Balancer: true, Deltas: true})
}

func serviceOf(h broker.HandlerFunc) func(*testing.T) func(cluster.BrokerID, cluster.StorageID) broker.Handler {
	return func(*testing.T) func(cluster.BrokerID, cluster.StorageID) broker.Handler {
		return func(cluster.BrokerID, cluster.StorageID) broker.Handler { return h }
	}
}

func TestAHandlerOfOnesOwnRunsInTheSimulation(t *testing.T) {
	var changes atomic.Int64
	Simulate(t, Simulation{Seeds: 10, Handler: serviceOf(func(ctx context.Context, u broker.Update) {
		changes.Add(int64(len(u.Changes)))
		broker.Dataless{}.Handle(ctx, u)
	})})
	require.Positive(t, changes.Load())
}

func TestAHandlerThatNeverFinishesFailsASeedWithATimeline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger := Simulation{Handler: serviceOf(func(ctx context.Context, _ broker.Update) { <-ctx.Done() })}.play(t, 1)
		require.ErrorContains(t, ledger.Violation(), "no recovery after the faults")
		for _, line := range []string{"shape: ", "create /controller", "LeaderAndISR", "became the active controller", "the faults stop", "VIOLATION"} {
			require.Contains(t, ledger.String(), line)
		}
	})
}

func TestEachFailedHistoryIsKept(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "failed")
	require.NoError(t, errors.Join(keepHistory(dir, 17, "one way"), keepHistory(dir, 17, "another")))
	files, err := filepath.Glob(filepath.Join(dir, "seed-17-*.txt"))
	require.NoError(t, err)
	require.Len(t, files, 2)
}

func TestWhichSeedsRun(t *testing.T) {
	for override, want := range map[string][2]uint64{"": {1, 7}, "17": {17, 17}, "5-9": {5, 9}} {
		first, last, err := Simulation{Seeds: 7}.seeds(override)
		require.NoError(t, err)
		require.Equal(t, want, [2]uint64{first, last})
	}
	for _, override := range []string{"x", "9-5", "-3", "1-", "1-2-3"} {
		_, _, err := Simulation{}.seeds(override)
		require.ErrorContains(t, err, "REGENT_SEEDS", override)
	}
}
