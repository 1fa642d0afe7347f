package coord_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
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

func TestRestoredZooKeeperEndsASessionThatHasSeenMore(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.ZooKeeper, testserver.Options{})
	store := open(t, testserver.ZooKeeper, access{Servers: server.Addrs()})
	s, err := store.Connect(bounded(t), coord.SessionConfig{Timeout: 6 * time.Second})
	require.NoError(t, err)
	commit(t, s, coord.CreateEphemeral("/e", nil))
	data, backup := filepath.Join(server.Dir(0), "data"), filepath.Join(t.TempDir(), "backup")
	require.NoError(t, os.CopyFS(backup, os.DirFS(data)))
	for range 10 {
		commit(t, s, coord.Set("/e", nil, coord.AnyVersion))
	}

	server.Crash()
	require.NoError(t, os.RemoveAll(data))
	require.NoError(t, os.Rename(backup, data))
	require.NoError(t, server.Restart())
	receive(t, s.Done())
	require.ErrorIs(t, s.Err(), coord.ErrExpired)
	assert.False(t, get(t, connect(t, store), "/e").Exists)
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
