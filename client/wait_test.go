package client_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// afterNextReply runs work between the next call's answer and its return.
func (r *rig) afterNextReply(work func()) {
	r.once(func(_ context.Context, send func() (cluster.Response, error)) (cluster.Response, error) {
		resp, err := send()
		work()
		return resp, err
	})
}

func TestAWaitForLeadersEndsWhenTheTopicIsDeleted(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	deleteTopic := func() {
		old, err := r.DeleteTopic(ctx, "t")
		require.NoError(t, err)
		require.NoError(t, r.AwaitDeletion(ctx, old))
	}
	r.afterNextReply(deleteTopic)
	_, err := r.CreateTopic(ctx, cluster.NewTopic{Name: "t"})
	assert.ErrorIs(t, err, cluster.ErrUnknownTopicOrPartition)

	r.afterNextReply(func() { deleteTopic(); r.create("t", ids{1}) })
	_, err = r.CreateTopic(ctx, cluster.NewTopic{Name: "t"})
	assert.ErrorIs(t, err, cluster.ErrUnknownTopicOrPartition, "another's topic is not the one that was asked for")

	r.afterNextReply(func() { deleteTopic(); r.create("t", ids{1}) })
	_, err = r.ExpandTopic(ctx, cluster.Expansion{Name: "t", Partitions: 2})
	assert.ErrorIs(t, err, cluster.ErrUnknownTopicOrPartition)
}

func TestAWaitForLeadersEndsWhenNobodyCanElectThem(t *testing.T) {
	for want, data := range map[string]string{"no controller now": `{"partitions":{"0":[1]}}`, "repair it first": "junk"} {
		t.Run(want, func(t *testing.T) {
			r, s := withoutController(t)
			claim := layout.EncodeClaim(layout.Claim{Broker: 1}, time.Now())
			_, err := s.Commit(t.Context(), coord.CreateEphemeral(layout.Controller, claim))
			require.NoError(t, err)
			// This stands in for a controller that stores the topic, answers and dies.
			r.once(func(ctx context.Context, _ func() (cluster.Response, error)) (cluster.Response, error) {
				_, err := s.Commit(ctx, coord.Create(layout.TopicPath("new"), []byte(data)), coord.Delete(layout.Controller, 0))
				return &cluster.TopicsResponse{Results: []cluster.TopicResult{{Name: "new"}}}, err
			})
			_, err = r.connect(client.Config{Timeout: patience, ElectionWait: 50 * time.Millisecond}).CreateTopic(t.Context(), cluster.NewTopic{Name: "new"})
			assert.ErrorContains(t, err, want)
		})
	}
}

func TestAWaitForADeletionEndsWhenItIsWithdrawn(t *testing.T) {
	r, s := withoutController(t)
	ctx, marker := t.Context(), layout.DeleteTopicPath("t")
	_, err := s.Commit(ctx, coord.Create(marker, nil))
	require.NoError(t, err)
	withdrawing := r.WithProgress(func(step client.Stage) {
		if step.Name == "reading topics" { // The marker has been read by now.
			require.NoError(t, s.DeleteTree(ctx, marker))
		}
	})
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	assert.ErrorContains(t, withdrawing.AwaitDeletion(bounded, r.describe().Topics[0]), "no longer marked")
}

func TestARecoveryDoesNotWaitForARegistrationThatNeverExpires(t *testing.T) {
	r, saved := stopped(t)
	_, err := r.session().Commit(t.Context(), coord.Create(layout.BrokerPath(1), layout.EncodeBroker(saved.Brokers[0], time.Now())))
	require.NoError(t, err)
	_, err = r.Recover(t.Context(), client.Recovery{})
	assert.ErrorContains(t, err, "will never expire")
}
