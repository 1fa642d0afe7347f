//go:build ensemble

package etcd_test

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/internal/testserver"
)

func TestEnsembleConformance(t *testing.T) {
	runConformance(t, testserver.Options{Members: 3, Partitionable: true})
}

func installedEtcd(t *testing.T) string {
	binary, err := exec.LookPath(cmp.Or(os.Getenv("REGENT_ETCD"), "etcd"))
	require.NoError(t, err, "install the package etcd-server, or set REGENT_ETCD to an etcd binary")
	return binary
}

func TestInstalledEtcdAtItsQuota(t *testing.T) { testFullStore(t, installedEtcd(t)) }

func TestInstalledEtcdConformance(t *testing.T) {
	binary := installedEtcd(t)
	t.Run("alone", func(t *testing.T) { runConformance(t, testserver.Options{EtcdBinary: binary}) })
	t.Run("ensemble", func(t *testing.T) {
		runConformance(t, testserver.Options{EtcdBinary: binary, Members: 3, Partitionable: true})
	})
}

func TestCancelledReadsSpareAnOldEtcd(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "etcd")
	out, err := exec.CommandContext(t.Context(), "../../scripts/build-etcd.sh", "v3.5.4", binary).CombinedOutput()
	require.NoError(t, err, "%s", out)
	server := testserver.Start(t, testserver.Etcd, testserver.Options{EtcdBinary: binary})
	ctx, s := connect(t, server.Open(t))
	paths := fill(ctx, t, s, 1000)
	for i := range 400 {
		brief, cancel := context.WithTimeout(ctx, time.Duration(i/2)*50*time.Microsecond)
		if i%2 == 0 {
			_, _ = s.Children(brief, "/")
		} else {
			_, _ = s.GetMany(brief, paths)
		}
		cancel()
	}
	name, err := s.Server(ctx)
	require.NoError(t, err, "the server is still up")
	require.Equal(t, "etcd 3.5.4", name)
}
