package controller_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/regenttest"
)

// treeOfT lists the nodes of topic t, leaves first.
var treeOfT = []string{layout.StatePath("t", 0), layout.PartitionPath("t", 0), layout.PartitionsPath("t"), layout.TopicPath("t")}

// withStuckDeletion plays with no controller, on a topic t as Kafka would have made it,
// whose deletion waits for broker 2. The marker came by each route in turn.
func withStuckDeletion(t *testing.T, play func(*testing.T, *regenttest.Cluster, hand)) {
	for _, route := range []string{"by request", "by hand"} {
		t.Run(route, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := regenttest.Start(t, regenttest.Config{Brokers: 2, Controllers: 1})
				h := handOn(t, c)
				h.write(coord.Create(layout.TopicPath("t"), topicOn(2, 1)))
				h.write(coord.Set(layout.PartitionsPath("t"), nil, coord.AnyVersion))
				h.ok(c.Kill(t.Context(), 2))
				if route == "by hand" {
					h.write(coord.Create(layout.DeleteTopicPath("t"), nil))
				} else {
					_, err := c.Client().DeleteTopic(t.Context(), "t")
					h.ok(err)
				}
				h.ok(c.Kill(t.Context(), regenttest.FirstController))
				play(t, c, h)
			})
		})
	}
}

func TestALeftoverMarkerSparesTheNextTopicOfThatName(t *testing.T) {
	for name, first := range map[string][]byte{"sound": topicOn(1, 1), "unreadable at first": nil} {
		t.Run(name, func(t *testing.T) {
			withStuckDeletion(t, func(t *testing.T, c *regenttest.Cluster, h hand) {
				for _, path := range treeOfT {
					h.write(coord.Delete(path, coord.AnyVersion))
				}
				h.write(coord.Create(layout.TopicPath("t"), first))
				h.ok(c.Start(t.Context(), regenttest.FirstController))
				if first == nil {
					h.write(coord.Set(layout.TopicPath("t"), topicOn(1, 1), coord.AnyVersion))
				}

				leader, err := c.Node(1).Leader(cluster.TopicPartition{Topic: "t"})
				require.NoError(t, err)
				require.EqualValues(t, 1, leader.ID)
				_, err = h.Get(t.Context(), layout.DeleteTopicPath("t"))
				require.ErrorIs(t, err, coord.ErrNoNode)
			})
		})
	}
}

func TestRewritingATopicWithoutItsIDDoesNotUndoItsDeletion(t *testing.T) {
	withStuckDeletion(t, func(t *testing.T, c *regenttest.Cluster, h hand) {
		h.write(coord.Set(layout.TopicPath("t"), topicOn(1, 1), coord.AnyVersion))
		h.ok(c.Start(t.Context(), regenttest.FirstController))

		_, err := h.Get(t.Context(), layout.TopicPath("t"))
		require.ErrorIs(t, err, coord.ErrNoNode)
	})
}

func TestAMarkerThatCannotNameItsTopicIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := regenttest.Start(t, regenttest.Config{Brokers: 1, Controllers: 1})
		h := handOn(t, c)
		h.write(coord.Create(layout.TopicPath("t"), []byte("junk")))
		h.write(coord.Create(layout.DeleteTopicPath("t"), nil))
		h.ok(c.Pause(regenttest.FirstController))
		h.write(coord.Delete(layout.TopicPath("t"), coord.AnyVersion))
		h.write(coord.Create(layout.TopicPath("t"), topicOn(1, 1)))
		h.ok(c.Resume(regenttest.FirstController))

		leader, err := c.Node(1).Leader(cluster.TopicPartition{Topic: "t"})
		require.NoError(t, err)
		require.EqualValues(t, 1, leader.ID)
		status, err := c.Client().Status(t.Context())
		require.NoError(t, err)
		require.Len(t, status.Report.Dropped, 1)
		require.Contains(t, status.Report.Dropped[0].Text, "unreadable")
	})
}

func TestAMarkerWaitsForItsOwnTopicToBeRepaired(t *testing.T) {
	withStuckDeletion(t, func(t *testing.T, c *regenttest.Cluster, h hand) {
		h.write(coord.Set(layout.TopicPath("t"), []byte("junk"), coord.AnyVersion))
		h.ok(c.Start(t.Context(), regenttest.FirstController))
		h.write(coord.Set(layout.TopicPath("t"), topicOn(1, 1), coord.AnyVersion))

		_, err := h.Get(t.Context(), layout.TopicPath("t"))
		require.ErrorIs(t, err, coord.ErrNoNode)
	})
}

func TestADeletionLeavesNoTraceOnATreeThatReplacedItsTopic(t *testing.T) {
	withStuckDeletion(t, func(t *testing.T, c *regenttest.Cluster, h hand) {
		h.ok(c.Start(t.Context(), regenttest.FirstController))
		h.ok(c.Pause(regenttest.FirstController))
		// The marker goes first, so the controller puts it back before it sees the new topic.
		for _, path := range append([]string{layout.DeleteTopicPath("t")}, treeOfT...) {
			h.write(coord.Delete(path, coord.AnyVersion))
		}
		doc := layout.Topic{ID: cluster.TopicID{1}, Partitions: []cluster.Assignment{{Replicas: []cluster.BrokerID{1}}}}
		h.write(coord.Create(layout.TopicPath("t"), layout.EncodeTopic(doc)))
		h.write(coord.Create(layout.PartitionsPath("t"), nil))
		h.ok(c.Resume(regenttest.FirstController))

		folder, err := h.Get(t.Context(), layout.PartitionsPath("t"))
		require.NoError(t, err)
		require.Equal(t, doc.ID, layout.DecodeKeptID(folder.Data))
		leader, err := c.Node(1).Leader(cluster.TopicPartition{Topic: "t"})
		require.NoError(t, err)
		require.EqualValues(t, 1, leader.ID)
	})
}

func TestTheEndOfADeletionSparesTheStatesOfATreeThatReplacedItsTopic(t *testing.T) {
	withStuckDeletion(t, func(t *testing.T, c *regenttest.Cluster, h hand) {
		h.ok(c.Start(t.Context(), regenttest.FirstController))
		h.ok(c.Pause(regenttest.FirstController))
		h.write(coord.Create(layout.RetiredPath(2), nil)) // which ends the deletion
		h.ok(h.DeleteTree(t.Context(), layout.TopicPath("t")))
		h.write(coord.Create(layout.TopicPath("t"), topicOn(1, 1)))
		h.ok(h.EnsurePath(t.Context(), layout.PartitionPath("t", 0)))
		state := cluster.PartitionState{Leader: 1, LeaderEpoch: 7, ControllerEpoch: 1, ISR: []cluster.BrokerID{1}}
		h.write(coord.Create(layout.StatePath("t", 0), layout.EncodeState(state, "")))
		h.ok(c.Resume(regenttest.FirstController))

		role, _ := c.Node(1).Role(cluster.TopicPartition{Topic: "t"})
		require.EqualValues(t, 7, role.LeaderEpoch)
	})
}
