package regenttest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// In each test here the controller deletes a node and loses the reply, and someone makes
// the node again before the controller has found out. Both nodes have version 0.

func (s scene) remakeAfterLostDelete(path string, remake ...coord.Op) {
	s.overwriteLostWriteIf(func(op coord.Op) bool { return op.Kind == coord.OpDelete && op.Path == path }, func() { s.write(remake...) })
}

func TestAPlanThatFollowsALostDeleteRuns(t *testing.T) {
	inScene(t, func(s scene) {
		next := layout.EncodePlan([]cluster.Move{{TopicPartition: scenePartition, Replicas: []cluster.BrokerID{3}}})
		s.remakeAfterLostDelete(layout.ReassignPartitions, coord.Create(layout.ReassignPartitions, next))
		s.move(1, 3)
		require.Equal(s, []cluster.BrokerID{3}, s.stored().Replicas)
	})
}

func TestAnElectionThatFollowsALostDeleteRuns(t *testing.T) {
	inScene(t, func(s scene) {
		request := func(topic string) coord.Op {
			return coord.Create(layout.PreferredElection, layout.EncodePartitionList([]cluster.TopicPartition{{Topic: topic}}))
		}
		s.remakeAfterLostDelete(layout.PreferredElection, request("second"))
		s.write(request("first"))
		s.rest()
		require.True(s, slices.ContainsFunc(s.description().Report.Dropped, func(n cluster.Note) bool { return n.Topic == "second" }))
	})
}

func TestAMarkerThatFollowsALostDeleteIsHeeded(t *testing.T) {
	inScene(t, func(s scene) {
		marker := coord.Create(layout.DeleteTopicPath("b"), nil)
		s.remakeAfterLostDelete(marker.Path, coord.Create(layout.TopicPath("b"), []byte(topicWithoutID)), marker)
		s.write(marker)
		s.rest()
		require.Len(s, s.description().Topics, 1)
		require.True(s, slices.ContainsFunc(s.description().Report.Decisions, func(n cluster.Note) bool { return n.Topic == "b" }), "the topic was made, and deleted")
	})
}

func TestATopicThatFollowsALostDeleteKeepsItsSettings(t *testing.T) {
	inScene(t, func(s scene) {
		path, settings := layout.SettingsPath(topicEntity("a")), cluster.Settings{"owner": "sales"}
		s.remakeAfterLostDelete(path, coord.Create(path, layout.EncodeSettings(settings, "")), coord.Create(layout.TopicPath("a"), []byte(topicWithoutID)))
		s.write(coord.Create(layout.DeleteTopicPath("a"), nil))
		s.rest()
		require.Len(s, s.description().Topics, 1)
		require.Equal(s, settings, s.Node(1).Settings(topicEntity("a")))
	})
}
