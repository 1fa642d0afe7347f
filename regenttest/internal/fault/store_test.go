package fault_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/regenttest/internal/fault"
)

const timeout = 6 * time.Second

type storeRig struct {
	*testing.T
	world        *fault.World
	process      *fault.Process
	own, outside *coord.Session
}

// onStore runs f with a process that holds the ephemeral /alive.
func onStore(t *testing.T, lease time.Duration, f func(storeRig)) {
	synctest.Test(t, func(t *testing.T) {
		store, world := memory.New(), fault.NewWorld()
		r := storeRig{T: t, world: world, process: world.NewProcess(1)}
		defer world.Close()
		defer func() { require.NoError(t, store.Close()) }()
		var err error
		r.outside, err = store.Connect(t.Context(), coord.SessionConfig{})
		require.NoError(t, err)
		r.own, err = r.process.Store(store, lease).Connect(t.Context(), coord.SessionConfig{Timeout: timeout})
		require.NoError(t, err)
		_, err = r.own.Commit(t.Context(), coord.CreateEphemeral("/alive", nil))
		require.NoError(t, err)
		f(r)
	})
}

func (r storeRig) exists(path string) bool {
	nodes, err := r.outside.GetMany(r.Context(), []string{path})
	require.NoError(r, err)
	return nodes[0].Exists
}

func (r storeRig) state() coord.State {
	synctest.Wait()
	state, _ := r.own.State()
	return state
}

func TestEachFateLeavesTheWriteWhereItSays(t *testing.T) {
	for fate, want := range map[fault.Fate]struct{ atOnce, settled bool }{
		fault.LoseReply: {true, true}, fault.LoseRequest: {false, false}, fault.LandLate: {false, true},
	} {
		onStore(t, 0, func(r storeRig) {
			r.world.Intercept(func(cluster.BrokerID, []coord.Op) fault.Fate { return fate })
			_, err := r.own.Commit(r.Context(), coord.Create("/x", nil))
			require.ErrorIs(r, err, coord.ErrUnknownOutcome)
			require.Equal(r, want.atOnce, r.exists("/x"), "fate %d", fate)
			require.NoError(r, r.own.Settle(r.Context()))
			require.Equal(r, want.settled, r.exists("/x"), "fate %d, settled", fate)
		})
	}
}

func TestNothingFollowsACrash(t *testing.T) {
	onStore(t, 0, func(r storeRig) {
		r.world.Intercept(func(cluster.BrokerID, []coord.Op) fault.Fate { return fault.CrashAfter })
		_, err := r.own.Commit(r.Context(), coord.Create("/last", []byte("abc")))
		require.ErrorIs(r, err, coord.ErrUnknownOutcome)
		_, err = r.own.Commit(r.Context(), coord.Create("/next", nil))
		require.ErrorIs(r, err, coord.ErrUnavailable)
		require.Error(r, r.own.Close(r.Context()))
		require.Equal(r, []bool{true, false, true}, []bool{r.exists("/last"), r.exists("/next"), r.exists("/alive")})
		require.Equal(r, fault.Usage{Transactions: 2, Ops: 2, BytesWritten: 3}, r.world.Usage(1))

		require.NoError(r, r.process.Expire(r.Context()))
		require.False(r, r.exists("/alive"))
	})
}

func TestAPauseHoldsNotificationsAndEndsTheSessionInTime(t *testing.T) {
	onStore(t, time.Hour, func(r storeRig) {
		fired := make(chan struct{}, 10)
		require.NoError(r, r.own.Watch(r.Context(), "/x", coord.WatchNode, func() { fired <- struct{}{} }))
		r.process.SetPaused(true)
		_, err := r.outside.Commit(r.Context(), coord.Create("/x", nil))
		require.NoError(r, err)
		time.Sleep(timeout - time.Second)
		require.Equal(r, coord.InDoubt, r.state())
		require.Empty(r, fired)
		r.process.SetPaused(false)
		time.Sleep(timeout)
		require.Equal(r, coord.Live, r.state())
		require.NotEmpty(r, fired)

		r.process.SetPaused(true)
		time.Sleep(timeout + time.Second)
		require.False(r, r.exists("/alive"))
		require.Equal(r, coord.InDoubt, r.state())
		r.process.SetPaused(false)
		require.Equal(r, coord.Expired, r.state())
	})
}

func TestAStoppedStoreKeepsSessionsAndAFrozenOneEndsThem(t *testing.T) {
	for outage, want := range map[fault.Outage]coord.State{fault.Stopped: coord.Live, fault.Frozen: coord.Expired} {
		onStore(t, 0, func(r storeRig) {
			r.world.SetOutage(outage)
			time.Sleep(3 * timeout)
			require.Equal(r, coord.InDoubt, r.state())
			r.world.SetOutage(fault.Up)
			time.Sleep(time.Second)
			require.Equal(r, want, r.state())
			require.Equal(r, want == coord.Live, r.exists("/alive"))
		})
	}
}
