package testserver

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCrashFreezeAndStop(t *testing.T) {
	for _, kind := range Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			s := Start(t, kind, Options{})
			assert.Regexp(t, `^((ZooKeeper|etcd) 3|PostgreSQL \d+)[.\d]+, 1 server$`, s.String())
			assert.NotEqual(t, s.URL(), s.URL())
			serving := func() bool {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				_, err := s.flavour.probe(ctx, s, s.members[0])
				return err == nil
			}

			s.Freeze()
			require.Eventually(t, func() bool { return !serving() }, patience, 10*time.Millisecond)
			s.Thaw()
			require.Eventually(t, serving, patience, 10*time.Millisecond)
			s.Crash()
			assert.False(t, serving())
			require.NoError(t, s.Restart())
			require.Eventually(t, serving, patience, 10*time.Millisecond)
			s.Stop()
			assert.False(t, serving())
			assert.NoDirExists(t, s.Dir(0))
		})
	}
}

func TestAServerThatCannotStartSaysWhy(t *testing.T) {
	_, err := Launch(Etcd, Options{Settings: map[string]string{"no-such-flag": "1"}})
	require.ErrorContains(t, err, "no-such-flag")

	t.Setenv("REGENT_ZOOKEEPER_JARS", t.TempDir())
	_, err = Launch(ZooKeeper, Options{})
	require.ErrorContains(t, err, "no zookeeper*.jar")
}

func TestReservedAddressesDiffer(t *testing.T) {
	seen := map[string]bool{}
	for range 300 { // enough for random picks to collide
		addr := FreeAddr(t)
		require.False(t, seen[addr], addr)
		seen[addr] = true
	}
}

func TestAnIsolatedLeaderIsReplacedAndRejoins(t *testing.T) {
	for _, kind := range []Kind{ZooKeeper, Etcd} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			s := Start(t, kind, Options{Members: 3, Partitionable: true})
			old, err := s.Leader()
			require.NoError(t, err)
			require.NoError(t, s.Isolate(old))
			next, err := s.Leader()
			require.NoError(t, err)
			assert.NotEqual(t, old, next)
			require.Eventually(t, func() bool {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				_, err := s.flavour.probe(ctx, s, s.members[old])
				return err != nil && ctx.Err() == nil
			}, patience, 10*time.Millisecond, "the isolated member says that it cannot serve")
			conn, err := dialer("tcp", s.Addrs()[old])(t.Context())
			require.NoError(t, err, "it still takes clients")
			require.NoError(t, conn.Close())

			s.Rejoin()
			_, err = s.Leader()
			require.NoError(t, err)
		})
	}
}
