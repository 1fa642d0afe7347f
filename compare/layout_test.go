package compare

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
)

func TestTheLayoutSetsWhatAFailoverWrites(t *testing.T) {
	ops := map[cluster.Layout]int64{}
	for _, layout := range []cluster.Layout{cluster.LayoutKafka, cluster.LayoutCompact} {
		report, err := Run(t.Context(), Config{Stores: inMemory(t, "m"), Workloads: only("broker-loss"), Sizes: []int{500}, Repetitions: 1, Layout: layout})
		require.NoError(t, err)
		require.Len(t, report.Results[0].Samples, 1, "%+v", report.Results[0])
		assert.Equal(t, layout, report.Settings.Layout)
		ops[layout] = report.Results[0].Samples[0].Ops
	}
	assert.Less(t, 5*ops[cluster.LayoutCompact], ops[cluster.LayoutKafka])
}
