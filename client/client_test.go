package client_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
)

func TestEmptyRootIsNoClusterAndStaysEmpty(t *testing.T) {
	ctx, store := t.Context(), memory.New()
	defer func() { _ = store.Close() }()
	root, err := store.Sub("/typo")
	require.NoError(t, err)
	c, err := client.Connect(ctx, root, client.Config{})
	require.NoError(t, err)

	_, err = c.Status(ctx)
	assert.ErrorIs(t, err, client.ErrNoCluster)
	assert.ErrorContains(t, err, "/typo")
	_, err = c.CreateTopic(ctx, cluster.NewTopic{Name: "t"})
	assert.ErrorIs(t, err, client.ErrNoCluster)
	_, err = c.Route(ctx, tp(0))
	assert.ErrorIs(t, err, client.ErrNoCluster)
	require.NoError(t, c.Close())

	s, err := store.Connect(ctx, coord.SessionConfig{})
	require.NoError(t, err)
	children, err := s.Children(ctx, "/")
	require.NoError(t, err)
	assert.Empty(t, children)
}

func TestWithoutAController(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	r.create("t", ids{1, 2}, ids{2, 3})
	for id := range r.nodes {
		r.stop(id)
	}
	s, err := r.store().Connect(ctx, coord.SessionConfig{})
	require.NoError(t, err)
	_, err = s.Commit(ctx, coord.Create("/brokers/topics/bad", []byte("junk")), coord.Create("/brokers/ids/x", nil),
		coord.Create("/admin/reassign_partitions", []byte("{,}")), coord.Set("/brokers/topics/t/partitions/1/state", nil, coord.AnyVersion))
	require.NoError(t, err)

	status, err := r.Status(ctx)
	require.NoError(t, err)
	assert.Equal(t, cluster.NoBroker, status.Controller)
	assert.Equal(t, []cluster.TopicPartition{tp(0), tp(1)}, status.Offline)
	var unreadable []string
	for _, n := range status.Report.Unreadable {
		unreadable = append(unreadable, n.Subject)
	}
	assert.Equal(t, []string{"/admin/reassign_partitions", "/brokers/ids/x", "/brokers/topics/bad", "/brokers/topics/t/partitions/1/state"}, unreadable)

	_, err = r.connect(client.Config{ElectionWait: 50 * time.Millisecond}).CreateTopic(ctx, cluster.NewTopic{Name: "u"})
	assert.ErrorIs(t, err, cluster.ErrNotController)
	assert.NotErrorIs(t, err, cluster.ErrTimedOut, "nothing was sent")
}

func TestLostReplyIsStillASuccess(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	r.losingReply(func() {
		topic, err := r.CreateTopic(ctx, cluster.NewTopic{Name: "t", Assignment: []ids{{2, 1}}, Settings: cluster.Settings{"a": "b"}})
		require.NoError(t, err)
		assert.EqualValues(t, 2, topic.Partitions[0].Leader)
	})
	r.losingReply(func() {
		topic, err := r.ExpandTopic(ctx, cluster.Expansion{Name: "t", Partitions: 3})
		require.NoError(t, err)
		assert.Len(t, topic.Partitions, 3)
	})
	r.losingReply(func() {
		entity := cluster.Entity{Type: cluster.TopicEntity, Name: "t"}
		require.NoError(t, r.ChangeSettings(ctx, cluster.SettingsChange{Entity: entity, Edits: []cluster.Edit{{Op: cluster.EditAppend, Key: "a", Value: "c"}}}))
		settings, err := r.Settings(ctx, entity)
		require.NoError(t, err)
		assert.Equal(t, cluster.Settings{"a": "b,c"}, settings)
	})
	r.held.Store(true)
	r.losingReply(func() {
		_, err := r.Reassign(ctx, []cluster.Move{move(0, 2, 3)}, client.Pace{})
		require.NoError(t, err)
	})
	r.losingReply(func() {
		results, err := r.CancelMoves(ctx, []cluster.TopicPartition{tp(0)})
		require.NoError(t, err)
		assert.Equal(t, []cluster.PartitionResult{{TopicPartition: tp(0)}}, results)
	})

	_, err := r.CreateTopic(ctx, cluster.NewTopic{Name: "t", Assignment: []ids{{2, 1}}})
	assert.ErrorIs(t, err, cluster.ErrTopicExists)
	_, err = r.ExpandTopic(ctx, cluster.Expansion{Name: "t", Partitions: 3})
	assert.ErrorIs(t, err, cluster.ErrInvalidPartitions)
}

func TestRepeatedCreateDoesNotClaimAnotherTopic(t *testing.T) {
	r := newRig(t)
	r.once(func(context.Context, func() (cluster.Response, error)) (cluster.Response, error) {
		r.create("t", ids{1})
		return nil, io.EOF
	})
	_, err := r.CreateTopic(t.Context(), cluster.NewTopic{Name: "t", Partitions: 5})
	assert.ErrorIs(t, err, cluster.ErrTopicExists)
}

func TestRepeatedDeleteSparesANewTopicOfTheSameName(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	r.create("t", ids{1})
	r.once(func(_ context.Context, send func() (cluster.Response, error)) (cluster.Response, error) {
		_, err := send()
		require.NoError(t, err)
		r.eventually(func(c *assert.CollectT, s *client.Status) { assert.Zero(c, s.Topics) })
		r.create("t", ids{2})
		return nil, io.EOF
	})
	old, err := r.DeleteTopic(ctx, "t")
	require.NoError(t, err)
	require.NoError(t, r.AwaitDeletion(ctx, old))
	d, err := r.Describe(ctx, "t")
	require.NoError(t, err)
	assert.False(t, d.Topics[0].Deleting)
}

func TestChangeLeavesASilentControllerForItsSuccessor(t *testing.T) {
	r := newRig(t)
	r.once(func(ctx context.Context, _ func() (cluster.Response, error)) (cluster.Response, error) {
		r.stop(1)
		<-ctx.Done()
		return nil, ctx.Err()
	})
	r.create("t", ids{2, 3})
}

func TestElections(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	r.create("t", ids{2, 3})
	r.stop(2)
	r.eventually(func(c *assert.CollectT, s *client.Status) { assert.Empty(c, s.Offline) })
	results, err := r.ElectLeaders(ctx, cluster.PreferredElection, tp(0))
	require.NoError(t, err)
	assert.ErrorIs(t, results[0].Err, cluster.ErrPreferredLeaderNotAvailable)

	r.start(2)
	r.eventually(func(c *assert.CollectT, s *client.Status) { assert.Empty(c, s.UnderReplicated) })
	results, err = r.ElectLeaders(ctx, cluster.PreferredElection)
	require.NoError(t, err)
	assert.Equal(t, []cluster.PartitionResult{{TopicPartition: tp(0)}}, results)

	_, err = r.ElectLeaders(ctx, cluster.UncleanElection)
	require.ErrorIs(t, err, cluster.ErrInvalidRequest)

	_, epoch, err := r.ElectController(ctx)
	require.NoError(t, err)
	assert.EqualValues(t, 2, epoch)
}

func TestStoppingAndRemovingABroker(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	r.create("t", ids{3, 1}, ids{3, 2}, ids{3, 1})
	_, err := r.Reassign(ctx, []cluster.Move{move(0, 3)}, client.Pace{Wait: true})
	require.NoError(t, err)
	r.create("gone", ids{1, 3})
	check, err := r.SafeToStop(ctx, 2)
	require.NoError(t, err)
	assert.True(t, check.Safe)

	r.stop(2)
	r.eventually(func(c *assert.CollectT, _ *client.Status) {
		p, err := r.nodes[3].Partition(tp(1))
		require.NoError(c, err)
		assert.Equal(c, ids{3}, p.ISR)
	})
	check, err = r.SafeToStop(ctx, 3)
	require.NoError(t, err)
	assert.False(t, check.Safe)
	assert.Equal(t, []cluster.TopicPartition{tp(0), tp(1)}, check.Stranded)
	_, err = r.RemoveBroker(ctx, 3)
	assert.ErrorContains(t, err, "still registered")
	_, err = r.RemoveBroker(ctx, 99)
	assert.ErrorIs(t, err, cluster.ErrBrokerNotRegistered)

	r.stop(3)
	gone, err := r.DeleteTopic(ctx, "gone")
	require.NoError(t, err)
	removal, err := r.RemoveBroker(ctx, 3)
	require.NoError(t, err)
	assert.Equal(t, client.Removal{
		Broker: 3, Deletions: []string{"gone"}, Assigned: []cluster.TopicPartition{tp(0), tp(1), tp(2)},
		NeedUnclean: []cluster.TopicPartition{tp(1)}, Lost: []cluster.TopicPartition{tp(0)},
	}, removal)
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	require.NoError(t, r.AwaitDeletion(bounded, gone))
}
