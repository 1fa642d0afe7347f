package broker

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
)

func TestAReplicaTableActsAsASortedMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var table replicaTable
	model := map[cluster.PartitionID]*replica{}
	for round := range 5000 {
		id := []cluster.PartitionID{0, 1 << 20, math.MaxInt32 - 199, -100}[random.IntN(4)] + cluster.PartitionID(random.IntN(200))
		if growing := round/1000%2 == 0; growing == (random.IntN(10) > 0) {
			model[id] = &replica{state: packed{id: id}}
			table.put(model[id])
		} else {
			delete(model, id)
			table.remove(id)
		}
		require.True(t, model[id] == table.get(id) && model[id^1] == table.get(id^1), "partition %d", id)
	}
	var visited []cluster.PartitionID
	for r := range table.all() {
		visited = append(visited, r.state.id)
		table.remove(r.state.id)
	}
	require.NotEmpty(t, visited)
	require.Equal(t, slices.Sorted(maps.Keys(model)), visited)
	require.Empty(t, table)
}
