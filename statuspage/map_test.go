package statuspage

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/regent/regent/cluster"
)

func TestAMapIsBoundedCountsEachPartitionAndHidesNoFailure(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var topics []*topic
		total := 0
		for i, size := range append(rapid.SliceOfN(rapid.IntRange(0, 2000), 0, 60).Draw(t, "sizes"), 1) {
			topics, total = append(topics, &topic{states: make([]state, size)}), total+size
			topics[i].Name, topics[i].summary.Partitions = fmt.Sprintf("t%02d", i), size
		}
		hurt := rapid.SampledFrom(topics).Filter(func(t *topic) bool { return len(t.states) > 0 }).Draw(t, "topic")
		p := rapid.IntRange(0, len(hurt.states)-1).Draw(t, "partition")
		hurt.states[p] = offline

		var cells, counted int
		var found []cluster.TopicPartition
		for _, row := range mapOf(topics) {
			for _, cell := range row.Cells {
				require.Positive(t, cell.Count)
				if cells, counted = cells+1, counted+cell.Count; cell.State == offline {
					found = append(found, cell.TopicPartition)
				}
			}
		}
		require.LessOrEqual(t, cells, mapRows*lineCells)
		require.Equal(t, total, counted)
		require.Equal(t, []cluster.TopicPartition{{Topic: hurt.Name, Partition: cluster.PartitionID(p)}}, found)
	})
}
