package memory_test

import (
	"testing"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/regenttest"
)

func TestCluster(t *testing.T)        { runCluster(t, cluster.LayoutKafka) }
func TestCompactCluster(t *testing.T) { runCluster(t, cluster.LayoutCompact) }

func runCluster(t *testing.T, layout cluster.Layout) {
	regenttest.Run(t, regenttest.Backend{
		Layout: layout,
		Open:   func(*testing.T) *coord.Store { return memory.New() },
		Server: func(*testing.T) regenttest.Server {
			s := memory.NewServer()
			return regenttest.Server{Store: s.Store(), Stop: s.Stop, Start: s.Start, Freeze: s.Freeze, Thaw: s.Thaw}
		},
		Virtual: true,
	})
}
