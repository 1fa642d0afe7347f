package coord_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/testserver"
)

func TestServerThatLostItsDataExpiresItsSessions(t *testing.T) {
	onRealStores(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{})
		s, err := open(t, kind, access{Servers: server.Addrs()}).Connect(bounded(t), coord.SessionConfig{Timeout: 6 * time.Second})
		require.NoError(t, err)
		commit(t, s, coord.Create("/a", nil))

		server.Crash()
		require.NoError(t, os.RemoveAll(filepath.Join(server.Dir(0), "data")))
		require.NoError(t, server.Restart())
		receive(t, s.Done())
		require.ErrorIs(t, s.Err(), coord.ErrExpired)
	})
}

func TestClosingAStoreLeavesNoGoroutine(t *testing.T) {
	onAllStores(t, func(t *testing.T, store *coord.Store) {
		before := goleak.IgnoreCurrent()
		s := connect(t, store)
		win(t, s)
		require.NoError(t, s.Watch(t.Context(), "/", coord.WatchChildren, func() {}))
		require.NoError(t, store.Close())

		err := goleak.Find(before)
		for deadline := time.Now().Add(patience); err != nil && time.Now().Before(deadline); {
			err = goleak.Find(before)
		}
		require.NoError(t, err)
	})
}
