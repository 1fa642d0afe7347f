package client_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// stopped returns a rig whose nodes have stopped, and what they last knew.
func stopped(t *testing.T) (*rig, cluster.Metadata) {
	r := newRig(t)
	r.create("t", ids{1, 2}, ids{2, 3})
	saved, silent, err := client.Survey(t.Context(), r.nodes[1].Address(), client.Config{})
	require.NoError(t, err)
	require.Empty(t, silent)
	for id := range r.nodes {
		r.stop(id)
	}
	return r, saved
}

func (r *rig) describe() *client.Description {
	d, err := r.Describe(r.t.Context())
	require.NoError(r.t, err)
	return d
}

func TestARefusedRecoveryWritesNothing(t *testing.T) {
	r, saved := stopped(t)
	before := r.describe()
	for want, spoil := range map[string]func(*cluster.Metadata, *cluster.Partition){
		"is of cluster":       func(m *cluster.Metadata, _ *cluster.Partition) { m.ClusterID = "other" },
		"needs its id":        func(m *cluster.Metadata, _ *cluster.Partition) { m.Topics[0].ID = cluster.TopicID{} },
		"t is listed twice":   func(m *cluster.Metadata, _ *cluster.Partition) { m.Topics = append(m.Topics, m.Topics[0]) },
		"contains '/'":        func(m *cluster.Metadata, _ *cluster.Partition) { m.Topics[0].Name = "a/b" },
		"t-1: its ISR":        func(_ *cluster.Metadata, p *cluster.Partition) { p.ISR = ids{9} },
		"out of range":        func(_ *cluster.Metadata, p *cluster.Partition) { p.ID = 2_000_000_000 },
		"too large":           func(_ *cluster.Metadata, p *cluster.Partition) { p.ID = 100_000 },
		"t-1: leader epoch 2": func(_ *cluster.Metadata, p *cluster.Partition) { p.LeaderEpoch = math.MaxInt32 },
	} {
		m := saved
		m.Topics = slices.Clone(m.Topics)
		m.Topics[0].Partitions = slices.Clone(m.Topics[0].Partitions)
		spoil(&m, &m.Topics[0].Partitions[1])
		_, err := r.Recover(t.Context(), client.Recovery{Saved: &m})
		require.ErrorContains(t, err, want)
	}
	_, err := r.Recover(t.Context(), client.Recovery{Saved: &saved, DryRun: true})
	require.NoError(t, err)
	assert.Equal(t, before, r.describe())

	r.start(1)
	_, err = r.connect(client.Config{Timeout: time.Second}).Recover(t.Context(), client.Recovery{})
	require.ErrorContains(t, err, "node 1 is still registered")
}

func TestRecoveryFromTheBackupAloneRaisesEveryEpoch(t *testing.T) {
	r, _ := stopped(t)
	s, err := r.store().Connect(t.Context(), coord.SessionConfig{})
	require.NoError(t, err)
	require.NoError(t, s.DeleteTree(t.Context(), layout.PartitionPath("t", 1))) // as before its first leader
	before := r.describe()

	done, err := r.Recover(t.Context(), client.Recovery{Margin: 50})
	require.NoError(t, err)
	after := r.describe()
	assert.Equal(t, []string{"t"}, done.Unconfirmed)
	assert.Equal(t, before.ControllerEpoch+50, after.ControllerEpoch)
	for i, p := range after.Topics[0].Partitions {
		assert.Equal(t, before.Topics[0].Partitions[i].LeaderEpoch+50, p.LeaderEpoch)
	}
	assert.Equal(t, before.Topics[0].Partitions[0].ISR, after.Topics[0].Partitions[0].ISR)

	r.start(1)
	first, _, err := r.nodes[1].ProducerIDs(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 50_000, first)
}

func TestRecoveryReplacesAnEarlierTopicOfTheName(t *testing.T) {
	r, saved := stopped(t)
	s, err := r.store().Connect(t.Context(), coord.SessionConfig{})
	require.NoError(t, err)
	_, err = s.Commit(t.Context(), coord.Create(layout.DeleteTopicPath("t"), nil))
	require.NoError(t, err)
	saved.Topics[0].ID[0]++
	saved.Topics[0].Partitions = saved.Topics[0].Partitions[:1]

	for _, added := range [][]string{{"t"}, {}} { // repeating it is safe
		done, err := r.Recover(t.Context(), client.Recovery{Saved: &saved})
		require.NoError(t, err)
		assert.Equal(t, added, done.Added)
		topic := r.describe().Topics[0]
		assert.Equal(t, saved.Topics[0].ID, topic.ID)
		assert.Len(t, topic.Partitions, 1)
		assert.False(t, topic.Deleting)
	}
}

func TestRecoveryKeepsACopyOfEachSavedID(t *testing.T) {
	r, saved := stopped(t)
	s, err := r.store().Connect(t.Context(), coord.SessionConfig{})
	require.NoError(t, err)
	for _, lost := range []string{layout.TopicPath("t"), layout.PartitionsPath("t")} {
		require.NoError(t, s.DeleteTree(t.Context(), lost))
		_, err = r.Recover(t.Context(), client.Recovery{Saved: &saved})
		require.NoError(t, err)
		folder, err := s.Get(t.Context(), layout.PartitionsPath("t"))
		require.NoError(t, err)
		assert.Equal(t, saved.Topics[0].ID, layout.DecodeKeptID(folder.Data), "without %s", lost)
	}
}

func TestAnEmptyISRIsDescribedSavedAndRecovered(t *testing.T) {
	r, _ := stopped(t)
	s, ctx := r.session(), t.Context()
	r.overwrite(s, layout.StatePath("t", 0), `{"version":1,"leader":-1,"leader_epoch":0,"controller_epoch":1,"isr":[]}`)
	require.NoError(t, s.DeleteTree(ctx, layout.PartitionPath("t", 1))) // It is as before its first leader.
	before := r.describe()
	assert.Empty(t, before.Report.Unreadable)
	assert.True(t, before.Topics[0].Partitions[0].HasState())
	assert.Equal(t, ids{}, before.Topics[0].Partitions[0].ISR)

	saved := &cluster.Metadata{ClusterID: before.ClusterID, Topics: []cluster.Topic{before.Topics[0].Topic}}
	for i, rec := range []client.Recovery{{Margin: 50}, {Margin: 50, Saved: saved}} {
		done, err := r.Recover(ctx, rec)
		require.NoError(t, err)
		assert.Empty(t, done.Changed)
		after := r.describe().Topics[0].Partitions
		assert.Equal(t, ids{}, after[0].ISR, "a recovery must not make up an ISR")
		assert.EqualValues(t, 50*(i+1), after[0].LeaderEpoch)
		assert.Equal(t, ids{2, 3}, after[1].ISR)
	}
}

func TestRecoveryRemovesAllOfAnEarlierTopicAndKeepsUnlistedEpochs(t *testing.T) {
	r, saved := stopped(t)
	s, ctx := r.session(), t.Context()
	r.overwrite(s, layout.TopicPath("t"), `{"partitions":{"0":[1,2]}}`)
	r.overwrite(s, layout.StatePath("t", 1), `{"leader":2,"leader_epoch":900,"controller_epoch":1,"isr":[2]}`)
	_, err := r.Recover(ctx, client.Recovery{Saved: &saved, Margin: 50})
	require.NoError(t, err)
	assert.EqualValues(t, 950, r.describe().Topics[0].Partitions[1].LeaderEpoch)

	require.NoError(t, s.EnsurePath(ctx, layout.PartitionPath("t", 0)+"/notes/mine"))
	saved.Topics[0].ID[0]++
	_, err = r.Recover(ctx, client.Recovery{Saved: &saved, Margin: 50})
	require.NoError(t, err)
	below, err := s.Children(ctx, layout.PartitionPath("t", 0))
	require.NoError(t, err)
	assert.Equal(t, []string{"state"}, below)
}
