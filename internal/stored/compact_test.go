package stored

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout/packed"
	"github.com/regent/regent/regenttest"
)

func recordedLayout() cluster.Layout {
	if *recordCompact {
		return cluster.LayoutCompact
	}
	return cluster.LayoutKafka
}

var recordedShards = cluster.SingleOwner{Lease: 2 * time.Second, ReleaseTimeout: 7 * time.Second}

// onLaterPages keeps the first page full while it creates topics, so that what that page held before
// can be damaged alone. It returns the first page.
func onLaterPages(t *testing.T, c *regenttest.Cluster, create func()) string {
	ctx := t.Context()
	_, err := c.Client().CreateTopic(ctx, cluster.NewTopic{Name: "filler", Assignment: slices.Repeat([]ids{{3}}, 500)})
	require.NoError(t, err)
	create()
	_, err = c.Client().DeleteTopic(ctx, "filler")
	require.NoError(t, err)
	require.NoError(t, c.Await(ctx, func(ctx context.Context) error {
		if _, err := c.Client().Describe(ctx, "filler"); !errors.Is(err, cluster.ErrUnknownTopicOrPartition) {
			return fmt.Errorf("the filler is still there (%w)", err)
		}
		return nil
	}))
	return packed.Folder + "/page-0"
}

// editPackedTopics makes [passingEdits], and adds a single-owner topic of several runs.
func editPackedTopics(t *testing.T, s *coord.Session) {
	var image packed.Image
	_, err := image.Sync(packed.On(t.Context(), s))
	require.NoError(t, err)
	w := image.Edit(s.Limits(), func(ops []coord.Op) error {
		_, err := s.Commit(t.Context(), ops...)
		return err
	})
	put := func(c packed.Content) {
		draft, err := packed.NewDraft(c)
		require.NoError(t, err)
		w.Put(draft)
	}
	for topic, edit := range passingEdits {
		c := image.Topic(topic).Content()
		edit(&c.Partitions[1].PartitionState)
		c.Partitions[1].PartitionEpoch++
		c.RepairedEpoch = 1
		put(c)
	}
	shards := packed.Content{Attributes: packed.Attributes{Name: "shards", ID: cluster.TopicID{9}, SingleOwner: &recordedShards, Extra: `"later":1`}}
	for p := range cluster.PartitionID(300) {
		owner := ids{1 + cluster.BrokerID(p)%2}
		shards.Partitions = append(shards.Partitions, cluster.Partition{
			Assignment:     cluster.Assignment{Replicas: owner},
			PartitionState: cluster.PartitionState{Leader: owner[0], LeaderEpoch: cluster.LeaderEpoch(p), PartitionEpoch: 1000, ControllerEpoch: 1, ISR: owner},
		})
	}
	put(shards)
	require.NoError(t, w.Close())
}

// readsPacked holds a compact recording against what was written into it, since it has no text to compare with.
func readsPacked(t *testing.T, d *client.Description, nodes map[string]string) {
	assert.JSONEq(t, `{"version":2}`, nodes["/regent/format"])
	states := map[string]string{}
	for name, p := range partitions(d) {
		states[name] = fmt.Sprintf("replicas %v, leader %d, epoch %d, isr %v", p.Replicas, p.Leader, p.LeaderEpoch, p.ISR)
	}
	assert.Equal(t, map[string]string{
		"doomed-0": "replicas [1 4], leader 1, epoch 1, isr [1]",
		"lost-0":   "replicas [5 4], leader -1, epoch 3, isr [5]",
		"mended-0": "replicas [5 4], leader 5, epoch 1, isr [5]",
		"moving-0": "replicas [3 1 2], leader 2, epoch 1, isr [2 1]",
		"moving-1": "replicas [1 2], leader 1, epoch 0, isr [1 2]",
		"steady-0": "replicas [1 2], leader 1, epoch 0, isr [1 2]",
		"steady-1": "replicas [2 1], leader 1, epoch 1, isr [1]",
	}, states)
	shards := d.Topics[slices.IndexFunc(d.Topics, func(t client.Topic) bool { return t.Name == "shards" })]
	assert.Equal(t, cluster.TopicID{9}, shards.ID)
	assert.Equal(t, &recordedShards, shards.SingleOwner())
	require.Len(t, shards.Partitions, 300)
	for i, p := range shards.Partitions {
		require.Equal(t, []int{1 + i%2, i, 1000}, []int{int(p.Leader), int(p.LeaderEpoch), int(p.PartitionEpoch)})
	}
}
