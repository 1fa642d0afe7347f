package regenttest

import (
	"context"
	"math"
	"runtime/pprof"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord/memory"
)

func TestLeakedGoroutinesAreToldApartByTest(t *testing.T) {
	release := make(chan struct{})
	pprof.Do(t.Context(), pprof.Labels(leakLabel, "leaky"), func(context.Context) {
		go func() { <-release }()
	})
	require.Len(t, goroutines("leaky"), 1)
	require.Empty(t, goroutines("leak"))
	close(release)
	findLeaks(t, "leaky")
}

// The suite shrinks the store's nodes for this; here they have their real size.
func TestDrainAtFullSize(t *testing.T) {
	Backend{Virtual: true}.run(t, clusterTest{"memory", func(s *story) { drainLargestTopic(s, math.MaxInt) }},
		func(s *story) { s.store = memory.New() })
}
