//go:build interop

package upgrade

import (
	"context"
	"os/exec"
	"path"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/release"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/regenttest"
)

func TestTheReleaseRefusesACompactClusterAndWritesNothing(t *testing.T) {
	binary := release.Command(t)
	for _, kind := range []testserver.Kind{testserver.ZooKeeper, testserver.Etcd} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			server := testserver.Start(t, kind, testserver.Options{})
			store := server.OpenAt(t, "/compact")
			c := regenttest.Start(t, regenttest.Config{Store: store, Brokers: 2, Layout: cluster.LayoutCompact})
			_, err := c.Client().CreateTopic(t.Context(), cluster.NewTopic{Name: "t", Partitions: 3, ReplicationFactor: 2})
			require.NoError(t, err)
			require.NoError(t, c.Kill(t.Context(), 1, 2))
			s, err := store.Connect(t.Context(), coord.SessionConfig{})
			require.NoError(t, err)
			before := wholeTree(t, s, "/")

			for _, args := range [][]string{
				{"broker", "--id=1", "--listen=127.0.0.1:0"},
				{"broker", "--listen=127.0.0.1:0"},
				{"status"},
				{"topics", "list"},
				{"topics", "describe", "t"},
				{"recover", "run", "--backup-only"},
			} {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				out, err := exec.CommandContext(ctx, binary, append(args, "--store", server.URLAt("/compact"))...).CombinedOutput()
				cancel()
				assert.Error(t, err, "%v", args)
				assert.Contains(t, string(out), "newer than this release", "%v", args)
			}
			assert.Equal(t, before, wholeTree(t, s, "/"))
		})
	}
}

func wholeTree(t *testing.T, s *coord.Session, top string) map[string]coord.Node {
	nodes := map[string]coord.Node{}
	for todo := []string{top}; len(todo) > 0; todo = todo[1:] {
		node, err := s.Get(t.Context(), todo[0])
		require.NoError(t, err)
		names, err := s.Children(t.Context(), todo[0])
		require.NoError(t, err)
		nodes[todo[0]] = node
		for _, name := range names {
			todo = append(todo, path.Join(todo[0], name))
		}
	}
	return nodes
}
