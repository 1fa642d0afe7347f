package invariant

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
)

type (
	ids   = []cluster.BrokerID
	state = cluster.PartitionState
)

var first = state{Leader: 1, LeaderEpoch: 4, PartitionEpoch: 7, ControllerEpoch: 2, ISR: ids{1, 2}}

func metadata(s state, replicas ...cluster.BrokerID) cluster.Metadata {
	p := cluster.Partition{Assignment: cluster.Assignment{Replicas: replicas}, PartitionState: s}
	return cluster.Metadata{
		Controller: 1, Brokers: []cluster.Broker{{ID: 1}, {ID: 2}},
		Topics: []cluster.Topic{{Name: "a", Partitions: []cluster.Partition{p}}},
	}
}

func TestStatesAreJudgedByTheOneBefore(t *testing.T) {
	for name, tc := range map[string]struct {
		edit    func(*state)
		unclean bool
		want    error
	}{
		"clean election":         {func(s *state) { s.Leader, s.LeaderEpoch = 2, 5 }, false, nil},
		"same epoch, new leader": {func(s *state) { s.Leader = 2 }, false, ErrTwoLeaders},
		"leader epoch":           {func(s *state) { s.LeaderEpoch = 3 }, false, ErrWentBack},
		"partition epoch":        {func(s *state) { s.PartitionEpoch = 6 }, false, ErrWentBack},
		"controller epoch":       {func(s *state) { s.ControllerEpoch = 1 }, false, ErrWentBack},
		"changed in place":       {func(s *state) { s.PartitionEpoch, s.ISR = 7, ids{1} }, false, ErrWentBack},
		"empty ISR":              {func(s *state) { s.Leader, s.ISR = -1, nil }, false, ErrBadISR},
		"leader not in the ISR":  {func(s *state) { s.ISR = ids{2} }, false, ErrBadISR},
		"outsider, unmarked":     {func(s *state) { s.Leader, s.LeaderEpoch, s.ISR = 3, 5, ids{3} }, true, ErrUnclean},
		"outsider, after a gap":  {func(s *state) { s.Leader, s.LeaderEpoch, s.PartitionEpoch, s.ISR = 3, 5, 9, ids{3} }, false, nil},
		"unclean, allowed":       {func(s *state) { s.Leader, s.LeaderEpoch, s.ISR, s.Recovering = 3, 5, ids{3}, true }, true, nil},
		"unclean, forbidden":     {func(s *state) { s.Leader, s.LeaderEpoch, s.ISR, s.Recovering = 3, 5, ids{3}, true }, false, ErrUnclean},
	} {
		c, next := New(), first
		require.NoError(t, c.State(Partition{}, first, false))
		next.PartitionEpoch++
		tc.edit(&next)
		require.ErrorIs(t, c.State(Partition{}, next, tc.unclean), tc.want, name)
	}
}

func TestControllers(t *testing.T) {
	c := New()
	require.NoError(t, c.Controller(1, 3))
	require.NoError(t, c.Controller(2, 2))
	require.ErrorIs(t, c.Controller(2, 3), ErrTwoControllers)
	require.NoError(t, c.Epoch(3))
	require.ErrorIs(t, c.Epoch(2), ErrWentBack)
}

func TestOneSnapshotMayShowAMoveInPart(t *testing.T) {
	c, never := New(), func(string) bool { return false }
	require.NoError(t, c.Snapshot(metadata(first, 1), never))
	require.NoError(t, c.Snapshot(metadata(first, 1, 2), never))
	require.NoError(t, c.Snapshot(metadata(first, 1), never))
	require.ErrorIs(t, c.Snapshot(metadata(first, 1), never), ErrBadISR)
}

func TestConverged(t *testing.T) {
	check := func(stored, view cluster.Metadata) error {
		return Converged(stored, map[cluster.BrokerID]cluster.Metadata{2: view})
	}
	sound, offline := metadata(first, 1, 2), metadata(state{Leader: -1, ISR: ids{2}}, 1, 2)
	waiting := metadata(state{Leader: -1, ISR: ids{3}}, 1, 3)
	require.NoError(t, check(sound, sound))
	require.NoError(t, check(waiting, waiting))
	require.ErrorContains(t, check(offline, offline), "no live leader")
	require.ErrorContains(t, check(sound, offline), "node 2 has a-0")
	require.ErrorContains(t, check(sound, cluster.Metadata{Controller: 1}), "lacks a-0")
	require.ErrorContains(t, check(cluster.Metadata{Controller: 1}, sound), "still lists a-0")
	require.ErrorContains(t, check(sound, cluster.Metadata{Controller: 2}), "follows controller 2")
}
