package stored

import (
	"bytes"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/testserver"
)

// backedUp is a recorded store's backup, and how that store describes itself once its nodes are gone.
type backedUp struct {
	file []byte
	want *client.Description
}

func connect(t *testing.T, store *coord.Store) *client.Client {
	c, err := client.Connect(t.Context(), store, client.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// backUp saves a store while the recorded registrations are still in it.
func backUp(t *testing.T, store *coord.Store, endRecordedSessions func()) backedUp {
	var file bytes.Buffer
	_, err := client.SaveBackup(t.Context(), connect(t, store), &file)
	require.NoError(t, err)
	endRecordedSessions()
	want, err := connect(t, store).Describe(t.Context())
	require.NoError(t, err)
	return backedUp{file.Bytes(), want}
}

// restoresEverywhere restores a backup on each backend, in each layout.
func (b backedUp) restoresEverywhere(t *testing.T) {
	for _, layout := range []cluster.Layout{cluster.LayoutKafka, cluster.LayoutCompact} {
		b.restoresIn(t, layout)
	}
}

func (b backedUp) restoresIn(t *testing.T, layout cluster.Layout) {
	const margin = 7
	stores := map[string]*coord.Store{"memory": memory.New()}
	defer func() { _ = stores["memory"].Close() }()
	for _, kind := range testserver.Kinds() {
		stores[string(kind)] = testserver.Shared(t, kind).Open(t)
	}
	for name, store := range stores {
		c, name := connect(t, store), name+" "+string(layout)
		_, err := client.RestoreBackup(t.Context(), c, bytes.NewReader(b.file), client.Restore{Layout: layout, AcceptDataLoss: true, Margin: margin})
		require.NoError(t, err, name)
		got, err := c.Describe(t.Context())
		require.NoError(t, err, name)
		assert.Equal(t, b.want.ClusterID, got.ClusterID, name)
		assert.Equal(t, b.want.ControllerEpoch+margin, got.ControllerEpoch, name)
		assert.Equal(t, b.want.Brokers, got.Brokers, name)
		assert.Equal(t, b.want.Report, got.Report, name)
		assert.Equal(t, withoutEpochs(b.want.Topics, margin), withoutEpochs(got.Topics, 0), name)
		for _, e := range entities {
			settings, err := c.Settings(t.Context(), e)
			require.NoError(t, err, name)
			assert.Equal(t, cluster.Settings{"owner": e.Name}, settings, name)
		}
	}
}

// withoutEpochs leaves only the leader epochs, raised by the margin.
func withoutEpochs(topics []client.Topic, margin cluster.LeaderEpoch) []client.Topic {
	topics = slices.Clone(topics)
	for i := range topics {
		topics[i].Partitions = slices.Clone(topics[i].Partitions)
		for n := range topics[i].Partitions {
			p := &topics[i].Partitions[n]
			if margin > 0 && !p.HasState() {
				p.ISR = p.Replicas // A restore gives it a state without a leader.
			}
			p.LeaderEpoch, p.PartitionEpoch, p.ControllerEpoch = p.LeaderEpoch+margin, 0, 0
			if margin > 0 && p.SingleOwner != nil && p.SingleOwner.Lease > 0 {
				p.Leader = cluster.NoBroker // A restored shard waits for a whole lease.
			}
		}
	}
	return topics
}

func TestARestoredRecordingCarriesOn(t *testing.T) {
	t.Parallel()
	server, recorded := startEmbedded(t, t.TempDir())
	raw := dialEtcd(t, server.Addr())
	restoreEtcd(t, raw, loadEntries(t, filepath.Join("testdata/v1", etcdFile)))
	backup, store := backUp(t, recorded, func() { revokeLeases(t, raw) }), memory.New()
	t.Cleanup(func() { _ = store.Close() })
	_, err := client.RestoreBackup(t.Context(), connect(t, store), bytes.NewReader(backup.file), client.Restore{AcceptDataLoss: true, Margin: 1})
	require.NoError(t, err)
	carriesOn(t, store, backup.want, 1)
}
