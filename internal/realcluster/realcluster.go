// Package realcluster connects the cluster tests to the real servers.
package realcluster

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/regenttest"
)

// Backend gives each test a fresh root on the shared server of that kind, or a
// server of its own to break. REGENT_SUITE_LAYOUT chooses the layout.
func Backend(kind testserver.Kind) regenttest.Backend {
	return regenttest.Backend{
		Layout: cluster.Layout(os.Getenv("REGENT_SUITE_LAYOUT")),
		Open:   func(t *testing.T) *coord.Store { return testserver.Shared(t, kind).Open(t) },
		Server: func(t *testing.T) regenttest.Server {
			s := testserver.Start(t, kind, testserver.Options{})
			return regenttest.Server{
				Store:  s.Open(t),
				Stop:   func() { s.Crash() },
				Start:  func() { require.NoError(t, s.Restart()) },
				Freeze: func() { s.Freeze() },
				Thaw:   func() { s.Thaw() },
			}
		},
	}
}
