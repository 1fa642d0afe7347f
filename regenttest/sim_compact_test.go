package regenttest

import (
	"testing"

	"github.com/regent/regent/cluster"
)

func TestSimulationInTheCompactLayout(t *testing.T) {
	Simulate(t, Simulation{Seeds: 20, DetectFailures: true, Balancer: true, Deltas: true, Layout: cluster.LayoutCompact})
}
