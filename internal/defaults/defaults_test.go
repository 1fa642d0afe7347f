package defaults

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
)

func TestEachFieldOfAPolicyComesFromTheFirstThatSetsIt(t *testing.T) {
	change := cluster.BalancerPolicy{MaxMoves: 7}
	stored := cluster.BalancerPolicy{Mode: cluster.BalancerRepair, MaxMoves: 9}
	require.Equal(t, cluster.BalancerPolicy{
		Mode: cluster.BalancerRepair, RepairAfter: 15 * time.Minute, MaxMoves: 7, MaxMovesPerBroker: 4, Interval: 30 * time.Second,
	}, BalancerPolicy(change, stored))
	require.NoError(t, BalancerPolicy().Validate())
}
