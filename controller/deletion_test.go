package controller_test

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/regenttest"
)

func TestALeftoverMarkerSparesTheNextTopicOfThatName(t *testing.T) {
	for _, byHand := range []bool{false, true} {
		t.Run(fmt.Sprint("marked by hand: ", byHand), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, c := t.Context(), regenttest.Start(t, regenttest.Config{Brokers: 2, Controllers: 1})
				must := func(_ any, err error) {
					t.Helper()
					require.NoError(t, err)
					synctest.Wait()
				}
				hand, err := c.Store().Connect(ctx, coord.SessionConfig{})
				require.NoError(t, err)
				must(c.Client().CreateTopic(ctx, cluster.NewTopic{Name: "t", Assignment: [][]cluster.BrokerID{{2}}}))
				must(nil, c.Kill(ctx, 2)) // the deletion waits for it
				if byHand {
					must(hand.Commit(ctx, coord.Create(layout.DeleteTopicPath("t"), nil)))
				} else {
					must(c.Client().DeleteTopic(ctx, "t"))
				}

				must(nil, c.Kill(ctx, regenttest.FirstController))
				for _, path := range []string{layout.StatePath("t", 0), layout.PartitionPath("t", 0), layout.PartitionsPath("t"), layout.TopicPath("t")} {
					must(hand.Commit(ctx, coord.Delete(path, coord.AnyVersion)))
				}
				next := layout.Topic{Partitions: []cluster.Assignment{{Replicas: []cluster.BrokerID{1}}}}
				must(hand.Commit(ctx, coord.Create(layout.TopicPath("t"), layout.EncodeTopic(next))))
				must(nil, c.Start(ctx, regenttest.FirstController))

				leader, err := c.Node(1).Leader(cluster.TopicPartition{Topic: "t"})
				require.NoError(t, err)
				require.EqualValues(t, 1, leader.ID)
				_, err = hand.Get(ctx, layout.DeleteTopicPath("t"))
				require.ErrorIs(t, err, coord.ErrNoNode)
			})
		})
	}
}
