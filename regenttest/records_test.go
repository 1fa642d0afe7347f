package regenttest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/layout"
)

func TestAGeneratedIDsRecordGoesOnceNothingRefersToIt(t *testing.T) {
	inScene(t, func(s scene) {
		hasRecord := func(id cluster.BrokerID) bool {
			nodes, err := s.hand.GetMany(s.Context(), []string{layout.BrokerRecordPath(id)})
			s.ok(err)
			return nodes[0].Exists
		}
		node, err := regent.Start(s.Context(), s.Store(), regent.Config{
			ID: regent.AutoID, Role: regent.RoleBroker, Listen: "passing:9092", Transport: s.Transport(), Handler: broker.Dataless{},
		})
		s.ok(err)
		s.move(1, node.ID())
		_, err = node.Shutdown(s.Context())
		s.ok(err)
		s.ok(s.Kill(s.Context(), 3))
		s.rest()
		require.True(s, hasRecord(node.ID()), "a partition names it")
		s.move(1, 2)
		require.False(s, hasRecord(node.ID()))
		require.True(s, hasRecord(3), "a broker with an id of its own may return")
	})
}

func TestAnOldKafkasEmptyISRIsNoDamage(t *testing.T) {
	inScene(t, func(s scene) {
		s.set(layout.TopicPath("a"), `{"version":1,"partitions":{"0":[1,2],"1":[2,3]}}`)
		s.rest()
		s.unseen(func() {
			s.set(layout.StatePath("a", 0), `{"version":1,"leader":-1,"leader_epoch":4,"controller_epoch":1,"isr":[]}`)
		})
		s.ok(s.Kill(s.Context(), 2))
		s.rest()
		require.Empty(s, s.description().Report.Unreadable)
		partitions := s.Node(3).Metadata("a").Topics[0].Partitions
		require.Equal(s, []cluster.BrokerID{cluster.NoBroker, 3}, []cluster.BrokerID{partitions[0].Leader, partitions[1].Leader})

		results, err := s.client.ElectLeaders(s.Context(), cluster.UncleanElection, scenePartition)
		s.ok(err)
		s.ok(results[0].Err)
		require.EqualValues(s, 1, s.stored().Leader)
		require.Greater(s, s.stored().LeaderEpoch, cluster.LeaderEpoch(4))
	})
}
