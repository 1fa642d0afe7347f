package fsm_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
)

func moved(t *testing.T, p *cluster.Partition, target list) *cluster.Partition {
	t.Helper()
	d, err := given(nil).Reassign(p, target)
	require.NoError(t, err)
	return &d.Next
}

func TestMoveWaitsForItsTargetAndThenFinishesInOneStep(t *testing.T) {
	p := moved(t, led(list{1, 2, 3}, 1, list{1, 2, 3}), list{3, 4, 5})
	require.Equal(t, cluster.Assignment{Replicas: list{3, 4, 5, 1, 2}, Adding: list{4, 5}, Removing: list{1, 2}, Before: list{1, 2, 3}}, p.Assignment)

	p.ISR = list{1, 2, 3, 5}
	require.False(t, given(nil).Reconcile(p).WriteAssignment)

	p.ISR = list{1, 2, 3, 5, 4}
	held := given(nil)
	held.HoldMoves = true
	require.False(t, held.Reconcile(p).WriteAssignment)

	next := given(nil).Reconcile(p).Next
	require.Equal(t, cluster.Assignment{Replicas: list{3, 4, 5}}, next.Assignment)
	require.Equal(t, cluster.PartitionState{Leader: 3, ISR: list{3, 5, 4}, LeaderEpoch: 6, PartitionEpoch: 9, ControllerEpoch: 7}, next.PartitionState)
}

func TestCancelRestoresTheOrder(t *testing.T) {
	p := moved(t, led(list{1, 2, 3}, 1, list{1, 2, 3}), list{3, 4, 5})
	p.ISR = list{1, 2, 3, 4}
	p = moved(t, moved(t, p, list{4, 6, 2}), nil)
	require.Equal(t, cluster.Assignment{Replicas: list{1, 2, 3}}, p.Assignment)
	require.Equal(t, list{1, 2, 3}, p.ISR)
}

func TestTheOnlyCopyIsNeverDropped(t *testing.T) {
	p := moved(t, led(list{1}, 1, list{1}), list{2, 3})
	p.Leader, p.ISR = 2, list{2}
	_, err := given(standings{1: gone}).Reassign(p, nil)
	require.ErrorIs(t, err, cluster.ErrInvalidAssignment)

	replaced := moved(t, p, list{4})
	require.Equal(t, list{4, 1, 2}, replaced.Replicas)
	require.Equal(t, list{4}, replaced.Target())
}

func TestAnEditedAssignmentBecomesAMove(t *testing.T) {
	next := given(nil).Reconcile(led(list{2, 3}, 1, list{1, 2})).Next
	require.Equal(t, cluster.Assignment{Replicas: list{2, 3, 1}, Adding: list{3}, Removing: list{1}}, next.Assignment)
	require.EqualValues(t, 1, next.Leader)
}

func TestMovesDoNotWaitForRetiredBrokers(t *testing.T) {
	start := led(list{1, 2, 3}, 1, list{1, 2})
	d := given(standings{4: retired}).Reconcile(moved(t, start, list{1, 3, 4}))
	require.True(t, d.Abandoned)
	require.Equal(t, start.Assignment, d.Next.Assignment)

	p := moved(t, start, list{1, 3, 4})
	p.ISR = list{1, 2, 4}
	require.Equal(t, cluster.Assignment{Replicas: list{1, 3, 4}}, given(standings{3: retired}).Reconcile(p).Next.Assignment)
}

func TestAQueuedMoveIsKeptUntilItHasFinished(t *testing.T) {
	queued := given(nil).Enqueue(led(list{1}, 1, list{1}), list{2}).Next
	require.True(t, fsm.Waiting(&queued))
	require.Nil(t, moved(t, &queued, nil).Queued)

	p := moved(t, &queued, queued.Queued)
	require.False(t, fsm.Waiting(p))
	require.Equal(t, list{2}, p.Queued, "the state is stored first, and must still hold the move")
	p.ISR = list{1, 2}
	require.Nil(t, given(nil).Reconcile(p).Next.Queued)
}

func TestCheckMovesJudgesEachEntry(t *testing.T) {
	to := func(p cluster.PartitionID, replicas list) cluster.Move {
		return cluster.Move{TopicPartition: cluster.TopicPartition{Topic: "t", Partition: p}, Replicas: replicas}
	}
	errs := fsm.CheckMoves(
		[]cluster.Move{to(0, list{2, 7}), to(1, list{99}), to(2, list{}), to(3, list{2, 2}), to(4, nil), to(5, list{2}), to(5, list{2}), to(9, list{2})},
		func(tp cluster.TopicPartition) (*cluster.Partition, error) {
			if tp.Partition == 9 {
				return nil, cluster.ErrUnknownTopicOrPartition
			}
			return led(list{1, 7}, 1, list{1}), nil
		},
		func(id cluster.BrokerID) bool { return id < 3 })
	for i, want := range []error{
		nil, cluster.ErrInvalidAssignment, cluster.ErrInvalidAssignment, cluster.ErrInvalidAssignment,
		cluster.ErrNoReassignment, cluster.ErrInvalidRequest, cluster.ErrInvalidRequest, cluster.ErrUnknownTopicOrPartition,
	} {
		require.ErrorIs(t, errs[i], want, "entry %d", i)
	}
}

func TestOnlyARepeatMayKeepAddingADeadBroker(t *testing.T) {
	p := led(list{1}, 1, list{1})
	p.Assignment = fsm.MoveBetween(list{1}, list{2, 3})
	check := func(target list) error {
		return fsm.CheckMoves([]cluster.Move{{Replicas: target}},
			func(cluster.TopicPartition) (*cluster.Partition, error) { return p, nil },
			func(id cluster.BrokerID) bool { return id != 3 })[0]
	}
	require.NoError(t, check(list{2, 3}))
	require.NoError(t, check(list{2, 1}))
	require.ErrorIs(t, check(list{3, 1}), cluster.ErrInvalidAssignment)
}

// The controller may die between storing a state and storing its assignment, so
// each new state must be sound beside the old assignment as well as the new.
func TestEveryHistoryKeepsAPartitionSound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.Map(rapid.IntRange(1, 5), func(i int) cluster.BrokerID { return cluster.BrokerID(i) })
		replicas := rapid.SliceOfNDistinct(id, 1, 3, rapid.ID)
		brokers := standings{}
		s := given(brokers)
		s.Unclean = rapid.Bool().Draw(t, "unclean")
		p := s.Reconcile(&cluster.Partition{Assignment: cluster.Assignment{Replicas: replicas.Draw(t, "replicas")}}).Next
		take := func(d fsm.Decision, err error) {
			if err != nil {
				return
			}
			next := d.Next
			require.NotEmpty(t, next.ISR)
			require.Subset(t, p.Replicas, next.ISR)
			require.Subset(t, next.Replicas, next.ISR)
			require.NoError(t, cluster.ValidateReplicas(next.Replicas))
			require.NotEmpty(t, next.Target())
			if next.Leader != cluster.NoBroker {
				require.Contains(t, next.ISR, next.Leader)
				require.True(t, slices.Contains(p.ISR, next.Leader) || d.Unclean && s.Unclean)
			}
			if next.Leader != p.Leader || d.WriteAssignment {
				require.Equal(t, p.LeaderEpoch+1, next.LeaderEpoch)
			}
			p = next
		}
		t.Repeat(map[string]func(*rapid.T){
			"broker": func(t *rapid.T) {
				brokers[id.Draw(t, "id")] = rapid.SampledFrom([]fsm.Standing{{Presence: fsm.Live}, gone, leaving, silent, retired, failed}).Draw(t, "standing")
			},
			"move":   func(t *rapid.T) { take(s.Reassign(&p, replicas.Draw(t, "target"))) },
			"cancel": func(*rapid.T) { take(s.Reassign(&p, nil)) },
			"elect":  func(*rapid.T) { take(s.Elect(&p, cluster.PreferredElection)) },
			"catch up": func(t *rapid.T) {
				c := cluster.ISRChange{LeaderEpoch: p.LeaderEpoch}
				for _, member := range append(slices.Clone(p.ISR), id.Draw(t, "follower")) {
					c.ISR = append(c.ISR, cluster.ISRMember{ID: member, Epoch: cluster.UnknownBrokerEpoch})
				}
				take(s.AlterISR(&p, p.Leader, c))
			},
			"": func(t *rapid.T) {
				take(s.Reconcile(&p), nil)
				require.False(t, s.Reconcile(&p).WriteState, "reconciling must come to rest")
				if slices.ContainsFunc(p.ISR, func(id cluster.BrokerID) bool { return s.Standing(id).Presence == fsm.Live && s.Standing(id).Up() }) {
					require.NotEqual(t, cluster.NoBroker, p.Leader)
				}
			},
		})
	})
}
