package client_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

func (r *rig) replicas() (lists []ids) {
	d, err := r.Describe(r.t.Context(), "t")
	require.NoError(r.t, err)
	for _, p := range d.Topics[0].Partitions {
		lists = append(lists, p.Replicas)
	}
	return lists
}

func TestPlanIsCheckedWhole(t *testing.T) {
	r := newRig(t)
	before := []ids{{1}, {1}, {1}, {1}, {1}, {1}}
	r.create("t", before...)
	_, err := r.Reassign(t.Context(), []cluster.Move{
		move(0, 2), move(1, 99), move(2, 2, 2), move(3), move(4, 2), move(4, 3), move(9, 2), move(-1, 2),
		{TopicPartition: cluster.TopicPartition{Topic: "nope"}, Replicas: ids{2}},
		{TopicPartition: cluster.TopicPartition{Topic: "../x"}, Replicas: ids{2}},
	}, client.Pace{})
	var refused *client.PlanError
	require.ErrorAs(t, err, &refused)
	var bad []int
	for _, b := range refused.Bad {
		bad = append(bad, b.Index)
	}
	assert.Equal(t, []int{1, 2, 3, 4, 5, 6, 7, 8, 9}, bad)
	assert.ErrorIs(t, refused.Bad[2].Err, cluster.ErrInvalidAssignment, "no replicas is not a cancellation")
	assert.Equal(t, before, r.replicas())
}

func TestPacedDrainAndUndo(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	before := []ids{{3, 1}, {2, 3}, {1, 2}, {3, 2}, {1, 3}, {3, 1}}
	r.create("t", before...)
	plan, err := r.GeneratePlan(ctx, client.Goal{Without: ids{3}})
	require.NoError(t, err)

	r.held.Store(true)
	var last client.Progress
	changes, err := r.Reassign(ctx, plan, client.Pace{MaxMoves: 2, Progress: func(p client.Progress) {
		moving, err := r.Moves(ctx)
		require.NoError(t, err)
		if r.held.Swap(false) {
			assert.Len(t, moving, 2)
		}
		assert.LessOrEqual(t, len(moving), 2)
		last = p
	}})
	require.NoError(t, err)
	assert.Equal(t, client.Progress{Done: len(changes)}, last)
	for _, replicas := range r.replicas() {
		assert.ElementsMatch(t, ids{1, 2}, replicas)
	}

	_, err = r.Reassign(ctx, client.Undo(changes), client.Pace{Wait: true})
	require.NoError(t, err)
	assert.Equal(t, before, r.replicas())
}

func TestCancellingAMoveStopsThePacing(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	r.create("t", ids{1}, ids{1})
	r.held.Store(true)
	plan := []cluster.Move{move(0, 2), move(1, 2)}
	_, err := r.Reassign(ctx, plan, client.Pace{MaxMoves: 1, Progress: func(client.Progress) {
		statuses, err := r.VerifyPlan(ctx, plan)
		require.NoError(t, err)
		assert.Equal(t, []client.MoveStatus{
			{Move: plan[0], State: client.MoveRunning, Current: ids{2, 1}, Awaited: ids{2}},
			{Move: plan[1], State: client.MoveElsewhere, Current: ids{1}},
		}, statuses)
		_, err = r.CancelMoves(ctx, []cluster.TopicPartition{tp(0)})
		require.NoError(t, err)
	}})
	assert.ErrorContains(t, err, "t-0 was cancelled")
	assert.Equal(t, []ids{{1}, {1}}, r.replicas())
}
