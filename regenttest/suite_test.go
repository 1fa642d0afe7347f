package regenttest

import (
	"context"
	"runtime/pprof"
	"testing"

	"github.com/stretchr/testify/require"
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
