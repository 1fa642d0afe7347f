package regenttest

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

func (w *twoStores) closeNodes() {
	for id, node := range w.nodes {
		require.NoError(w.t, node.Close())
		delete(w.nodes, id)
	}
}

// restored returns other stores, whose source holds a backup of this cluster.
func (w *twoStores) restored(in cluster.Layout) *twoStores {
	var file bytes.Buffer
	_, err := client.SaveBackup(w.t.Context(), w.admin, &file)
	require.NoError(w.t, err)
	other := newTwoStores(w.t)
	_, err = client.RestoreBackup(w.t.Context(), other.admin, &file, client.Restore{Layout: in, AcceptDataLoss: true, Margin: 10})
	require.NoError(w.t, err)
	return other
}

func TestAMigrationAfterTheWayBackLiesAboveTheEpochOfAnAbsentBroker(t *testing.T) {
	onTwoStores(t, func(t *testing.T, w *twoStores) {
		absent, hand := w.start(4, nil), w.byHand(source)
		for range 1000 { // The first store's stamps are far above those of the restored one.
			_, err := hand.Commit(t.Context(), coord.Set("/config", nil, coord.AnyVersion))
			require.NoError(t, err)
		}
		_, err := w.migrate(w.process())
		require.NoError(t, err)
		w.create(cluster.NewTopic{Name: "later", Assignment: [][]cluster.BrokerID{{4}}})
		before, back := absent.Epoch(), w.restored(cluster.LayoutKafka)
		w.closeNodes()

		back.start(1, nil)
		back.await(migrationPatience, back.converged)
		_, err = back.migrate(back.process())
		require.NoError(t, err)
		assert.Greater(t, back.start(4, nil).Epoch(), before)
	})
}

func TestARestoreRaisesAPartitionThatHadNoState(t *testing.T) {
	for _, in := range []cluster.Layout{cluster.LayoutKafka, cluster.LayoutCompact} {
		for name, kind := range map[string]*cluster.SingleOwner{"replicas": nil, "shard": {}} {
			t.Run(string(in)+" "+name, func(t *testing.T) {
				onTwoStores(t, func(t *testing.T, w *twoStores) {
					w.closeNodes()
					topic := layout.Topic{ID: cluster.TopicID{1}, SingleOwner: kind, Partitions: []cluster.Assignment{{Replicas: []cluster.BrokerID{4}}}}
					_, err := w.byHand(source).Commit(t.Context(), coord.Create(layout.TopicPath("n"), layout.EncodeTopic(topic)))
					require.NoError(t, err)
					require.False(t, topicNamed(w.describe(), "n").Partitions[0].HasState())

					back := w.restored(in)
					back.start(4, nil)
					back.await(migrationPatience, func() error {
						if p := topicNamed(back.describe(), "n").Partitions[0]; p.Leader != 4 {
							return fmt.Errorf("the partition is %+v", p)
						}
						return nil
					})
					assert.Greater(t, topicNamed(back.describe(), "n").Partitions[0].LeaderEpoch, cluster.LeaderEpoch(10))
				})
			})
		}
	}
}
