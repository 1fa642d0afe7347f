package coord_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
)

// simulated runs a test on a fake clock, where the default timeout of 18 s
// means a heartbeat every 3 s. It fails if a goroutine is left.
func simulated(t *testing.T, test func(*testing.T, *memory.Server, *coord.Store)) {
	synctest.Test(t, func(t *testing.T) {
		server := memory.NewServer()
		store := server.Store()
		defer func() { require.NoError(t, store.Close()) }()
		test(t, server, store)
	})
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func state(s *coord.Session) coord.State {
	state, _ := s.State()
	return state
}

func TestSessionDoubtsBeforeItCanExpire(t *testing.T) {
	simulated(t, func(t *testing.T, server *memory.Server, store *coord.Store) {
		s := connect(t, store)
		pass(time.Minute)
		assert.Zero(t, s.LastGap())
		_, changed := s.State()

		server.Freeze()
		froze := time.Now()
		pass(8 * time.Second)
		assert.Zero(t, s.LastGap())
		pass(2 * time.Second)
		assert.Equal(t, time.Now(), s.LastGap())
		<-changed
		assert.Equal(t, 12*time.Second, time.Since(froze))
		assert.Equal(t, coord.InDoubt, state(s))

		pass(time.Second)
		server.Thaw()
		thawed := time.Now()
		pass(time.Minute)
		assert.Equal(t, coord.Live, state(s))
		assert.Equal(t, thawed, s.LastGap())

		server.Freeze()
		pass(time.Minute)
		assert.Equal(t, coord.InDoubt, state(s), "only the store's word is expiry")
		server.Thaw()
		pass(time.Second)
		assert.Equal(t, coord.Expired, state(s))
		require.ErrorIs(t, s.Err(), coord.ErrExpired)
	})
}

func TestRestartExpiresOnlyTheCrashed(t *testing.T) {
	simulated(t, func(t *testing.T, server *memory.Server, store *coord.Store) {
		survivor, crashed := connect(t, store), connect(t, store)
		commit(t, crashed, coord.CreateEphemeral("/e", nil))
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		require.NoError(t, crashed.Close(ended))

		server.Stop()
		pass(time.Hour)
		_, err := survivor.Commit(t.Context(), coord.Create("/a", nil))
		require.ErrorIs(t, err, coord.ErrUnavailable)
		server.Start()
		pass(17 * time.Second)
		assert.True(t, get(t, survivor, "/e").Exists)
		pass(2 * time.Second)
		assert.False(t, get(t, survivor, "/e").Exists)
		assert.Equal(t, coord.Live, state(survivor))
	})
}

func TestKeeperReplacesASessionOnceAndOnRequest(t *testing.T) {
	simulated(t, func(t *testing.T, server *memory.Server, store *coord.Store) {
		view, tap := tapped(store)
		keeper, err := view.Keep(t.Context(), coord.SessionConfig{})
		require.NoError(t, err)
		first, err := keeper.Session(t.Context())
		require.NoError(t, err)
		assert.Zero(t, keeper.LastGap())

		server.Expire(first.ID())
		pass(time.Minute)
		assert.Len(t, tap.dialed(), 1)
		assert.Equal(t, time.Now(), keeper.LastGap())

		server.Stop()
		_, err = keeper.Session(bounded(t))
		require.ErrorIs(t, err, coord.ErrUnavailable)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		var wg sync.WaitGroup
		got := make([]*coord.Session, 5)
		for i := range got {
			wg.Go(func() { got[i], _ = keeper.Session(t.Context()) })
		}
		pass(time.Minute)
		server.Start()
		wg.Wait()
		opened := time.Now()
		pass(time.Minute)
		assert.Len(t, tap.dialed(), 2)
		for _, s := range got {
			assert.Equal(t, tap.dialed()[1].Info().ID, s.ID())
		}
		assert.Equal(t, opened, keeper.LastGap())

		require.NoError(t, keeper.Close(t.Context()))
		require.ErrorIs(t, got[0].Err(), coord.ErrClosed)
		_, err = keeper.Session(t.Context())
		require.ErrorIs(t, err, coord.ErrClosed)
	})
}

func TestClosingAKeeperEndsTheWaitForASession(t *testing.T) {
	simulated(t, func(t *testing.T, server *memory.Server, store *coord.Store) {
		keeper, err := store.Keep(t.Context(), coord.SessionConfig{})
		require.NoError(t, err)
		server.Expire(1)
		pass(time.Minute)
		server.Freeze()
		time.AfterFunc(time.Second, func() { assert.NoError(t, keeper.Close(t.Context())) })
		_, err = keeper.Session(t.Context())
		require.ErrorIs(t, err, coord.ErrClosed)
	})
}

func TestWatchersOfOneNodeEndApart(t *testing.T) {
	simulated(t, func(t *testing.T, _ *memory.Server, store *coord.Store) {
		s := connect(t, store)
		var brief, lasting atomic.Int32
		ctx, cancel := context.WithCancel(t.Context())
		require.NoError(t, s.Watch(ctx, "/a", coord.WatchNode, func() { brief.Add(1) }))
		require.NoError(t, s.Watch(t.Context(), "/a", coord.WatchNode, func() { lasting.Add(1) }))
		commit(t, s, coord.Create("/a", nil))
		cancel()
		synctest.Wait()
		commit(t, s, coord.Delete("/a", 0))
		assert.EqualValues(t, 1, brief.Load())
		assert.EqualValues(t, 2, lasting.Load())
	})
}

func TestViews(t *testing.T) {
	onAllStores(t, func(t *testing.T, store *coord.Store) {
		view, err := store.Sub("/a/b/")
		require.NoError(t, err)
		assert.Equal(t, store.String()+"/a/b", view.String())
		outer, inner := connect(t, store), connect(t, view)
		names, err := inner.Children(bounded(t), "/")
		require.NoError(t, err)
		assert.Empty(t, names)
		assert.False(t, get(t, outer, "/a").Exists, "reading made the root")

		assert.Equal(t, []coord.Result{{Path: "/e"}}, commit(t, inner, coord.CreateEphemeral("/e", nil)))
		assert.Equal(t, inner.ID(), get(t, outer, "/a/b/e").Owner)
		require.NoError(t, view.Close())
		require.ErrorIs(t, inner.Err(), coord.ErrClosed)
		assert.False(t, get(t, outer, "/a/b/e").Exists)
		_, err = view.Connect(bounded(t), coord.SessionConfig{})
		require.ErrorIs(t, err, coord.ErrClosed)

		require.NoError(t, outer.DeleteTree(bounded(t), "/"))
		assert.False(t, get(t, outer, "/a").Exists)
	})
}
