package embedetcd_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/regent/regent/internal/embedetcd"
)

const anyPort = "127.0.0.1:0"

func start(t *testing.T, dir string, flags ...string) (*embedetcd.Server, *clientv3.Client) {
	t.Helper()
	s, err := embedetcd.Start(t.Context(), embedetcd.Config{Dir: dir, Listen: anyPort, Flags: flags})
	require.NoError(t, err)
	t.Cleanup(s.Close)
	c, err := clientv3.New(clientv3.Config{Endpoints: []string{s.Addr()}, Logger: zap.NewNop()})
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return s, c
}

func TestDataSurvivesAStop(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "made", "on demand")
	s, c := start(t, dir)
	_, err := c.Put(t.Context(), "k", "v")
	require.NoError(t, err)
	<-c.Watch(t.Context(), "k", clientv3.WithCreatedNotify())
	s.Close()
	<-s.Done()

	_, c = start(t, dir)
	got, err := c.Get(t.Context(), "k")
	require.NoError(t, err)
	require.Len(t, got.Kvs, 1)
	assert.Equal(t, "v", string(got.Kvs[0].Value))
}

func TestServersStartAtOnce(t *testing.T) {
	var starting sync.WaitGroup
	for range 4 {
		cfg := embedetcd.Config{Dir: t.TempDir(), Listen: anyPort}
		starting.Go(func() {
			if s, err := embedetcd.Start(t.Context(), cfg); assert.NoError(t, err) {
				s.Close()
			}
		})
	}
	starting.Wait()
}

func TestRefusalsNameTheCause(t *testing.T) {
	busy := t.TempDir()
	start(t, busy)
	taken, err := net.Listen("tcp", anyPort)
	require.NoError(t, err)
	defer func() { _ = taken.Close() }()
	damaged := t.TempDir()
	db := filepath.Join(damaged, "member", "snap", "db")
	require.NoError(t, os.MkdirAll(filepath.Dir(db), 0o700))
	require.NoError(t, os.WriteFile(db, []byte(strings.Repeat("junk", 4096)), 0o600))

	for want, cfg := range map[string]embedetcd.Config{
		"is in use by another server":                  {Dir: busy, Listen: anyPort},
		taken.Addr().String() + ": address already in": {Dir: t.TempDir(), Listen: taken.Addr().String()},
		"missing port":               {Dir: t.TempDir(), Listen: "127.0.0.1"},
		"needs a data folder":        {Listen: anyPort},
		"cannot use the data folder": {Dir: db, Listen: anyPort},
		"cannot start etcd in":       {Dir: damaged, Listen: anyPort},
	} {
		_, err := embedetcd.Start(t.Context(), cfg)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "\n")
	}
}

func TestRewritesDoNotFillTheQuota(t *testing.T) {
	const quota, size, burst = 16 << 20, 512 << 10, 8
	_, c := start(t, t.TempDir(), "--quota-backend-bytes=16777216")
	value := strings.Repeat("x", size)
	for written := 0; written < 2*quota; written += burst * size {
		var first int64
		for i := range burst {
			put, err := c.Put(t.Context(), "large", value)
			require.NoError(t, err)
			if i == 0 {
				first = put.Header.Revision
			}
		}
		require.EventuallyWithT(t, func(collect *assert.CollectT) {
			_, err := c.Get(t.Context(), "large", clientv3.WithRev(first), clientv3.WithCountOnly())
			assert.ErrorIs(collect, err, rpctypes.ErrCompacted)
		}, 30*time.Second, 20*time.Millisecond)
	}
}
