//go:build ensemble

package etcd_test

import (
	"cmp"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/internal/testserver"
)

func TestEnsembleConformance(t *testing.T) { runConformance(t, testserver.Options{Members: 3}) }

func TestInstalledEtcdConformance(t *testing.T) {
	binary, err := exec.LookPath(cmp.Or(os.Getenv("REGENT_ETCD"), "etcd"))
	require.NoError(t, err, "install the package etcd-server, or set REGENT_ETCD to an etcd binary")
	t.Run("alone", func(t *testing.T) { runConformance(t, testserver.Options{EtcdBinary: binary}) })
	t.Run("ensemble", func(t *testing.T) { runConformance(t, testserver.Options{EtcdBinary: binary, Members: 3}) })
}
