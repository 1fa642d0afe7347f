package balance_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/balance"
	"github.com/regent/regent/balance/balancetest"
	"github.com/regent/regent/cluster"
)

type ids = []cluster.BrokerID

var everything = balance.Options{Racks: true, Leaders: true, Replicas: true}

// snapshot has brokers from 1 in the given racks, and one topic whose replicas weigh 1 byte each.
func snapshot(racks string, replicas ...ids) balance.Snapshot {
	s := balance.Snapshot{Dimensions: []string{"bytes"}}
	for i, rack := range racks {
		s.Brokers = append(s.Brokers, balance.Broker{ID: cluster.BrokerID(i + 1), Rack: string(rack)})
	}
	for i, list := range replicas {
		s.Partitions = append(s.Partitions, balance.Partition{
			TopicPartition: cluster.TopicPartition{Topic: "t", Partition: cluster.PartitionID(i)}, Replicas: list, InSync: len(list), Load: []float64{1},
		})
	}
	return s
}

func plan(t *testing.T, s balance.Snapshot, o balance.Options) balance.Plan {
	t.Helper()
	plan, err := balance.Greedy{}.Plan(s, o)
	require.NoError(t, err)
	return plan
}

// after returns each partition's replicas once a plan is carried out.
func after(s balance.Snapshot, plan balance.Plan) (lists []ids) {
	for _, p := range s.Partitions {
		if i := slices.IndexFunc(plan.Moves, func(m cluster.BalancerMove) bool { return m.TopicPartition == p.TopicPartition }); i >= 0 {
			p.Replicas = plan.Moves[i].To
		}
		lists = append(lists, p.Replicas)
	}
	return lists
}

func counts(lists []ids) map[cluster.BrokerID]int {
	on := map[cluster.BrokerID]int{}
	for _, id := range slices.Concat(lists...) {
		on[id]++
	}
	return on
}

func TestThePeakEndsNearItsLowerBound(t *testing.T) {
	seed := uint64(0)
	for _, c := range []balancetest.Case{
		{Brokers: 10, Replicas: 1500}, {Brokers: 7, Replicas: 1500, Racks: 3}, {Brokers: 12, Replicas: 1500, MixedSizes: true}, {Brokers: 40, Replicas: 2400, Racks: 1},
	} {
		for _, c.Loads = range []balancetest.Loads{balancetest.Even, balancetest.Skewed, balancetest.TwoDimensional} {
			for _, c.Event = range []balancetest.Event{balancetest.Added, balancetest.Lost, balancetest.Drained} {
				seed++
				c.Seed = seed
				s, err := c.Generate()
				require.NoError(t, err)
				result, err := balancetest.Run(balance.Greedy{}, s)
				if assert.NoError(t, err, "%+v", c) {
					assert.InDelta(t, 1.025, result.End.Peak/result.Bound, 0.025+1e-9, "%v, %d racks", c, c.Racks)
				}
			}
		}
	}
}

func TestANewBrokerGetsItsShareAndNothingElseMoves(t *testing.T) {
	s, err := balancetest.Case{Brokers: 10, Replicas: 3000, Loads: balancetest.Even, Event: balancetest.Added}.Generate()
	require.NoError(t, err)
	result, err := balancetest.Run(balance.Greedy{}, s)
	require.NoError(t, err)
	assert.InDelta(t, 1.0/11, result.End.Moved, 0.004)
}

func TestTheSameInputGivesTheSamePlanAndIsNotChanged(t *testing.T) {
	c := balancetest.Case{Brokers: 10, Replicas: 900, Loads: balancetest.TwoDimensional, Event: balancetest.Lost}
	s, err := c.Generate()
	require.NoError(t, err)
	require.Equal(t, plan(t, s, everything), plan(t, s, everything))
	fresh, err := c.Generate()
	require.NoError(t, err)
	require.Equal(t, fresh, s)
}

func TestTheMostEndangeredAreRepairedFirstAndRacksStayApart(t *testing.T) {
	s := snapshot("abcabc", ids{4, 5, 6}, ids{1, 5, 6}, ids{1, 2, 6}, ids{3, 4, 5})
	s.Brokers[0].State, s.Brokers[1].State, s.Brokers[2].State = balance.Lost, balance.Lost, balance.Draining
	s.Partitions[1].InSync, s.Partitions[2].InSync = 2, 1
	var got []string
	for _, m := range plan(t, s, balance.Options{}).Moves {
		got = append(got, fmt.Sprint(m.TopicPartition, m.To, m.Reason))
	}
	require.Equal(t, []string{"t-2 [4 5 6]repair", "t-1 [4 5 6]repair", "t-3 [6 4 5]drain"}, got)
}

func TestWhatCannotMoveIsNamed(t *testing.T) {
	for why, change := range map[string]func(*balance.Snapshot){
		"the partition is pinned":                          func(s *balance.Snapshot) { s.Partitions[0].Pinned = true },
		"no replica is in sync to copy from":               func(s *balance.Snapshot) { s.Partitions[0].InSync = 0 },
		"each of the 1 brokers that take replicas has one": func(s *balance.Snapshot) { s.Brokers[2].State = balance.Closed },
		"does not fit within the limits":                   func(s *balance.Snapshot) { s.Brokers[2].Limits = cluster.Load{"bytes": 0.5} },
	} {
		s := snapshot("abc", ids{1, 2})
		s.Brokers[0].State = balance.Lost
		change(&s)
		got := plan(t, s, everything)
		require.Empty(t, got.Moves, why)
		require.Len(t, got.Problems, 1, why)
		assert.Equal(t, "t-0", got.Problems[0].Subject)
		assert.Contains(t, got.Problems[0].Text, why)
	}
}

func TestWithTooLittleRoomWhatFitsIsMoved(t *testing.T) {
	s := snapshot("abc", slices.Repeat([]ids{{1, 2}}, 5)...)
	s.Brokers[0].State, s.Brokers[2].Limits = balance.Lost, cluster.Load{"bytes": 3}
	got := plan(t, s, everything)
	assert.Equal(t, 3, counts(after(s, got))[3])
	assert.Len(t, got.Problems, 2)
}

func TestABrokerOverItsLimitIsRelieved(t *testing.T) {
	s := snapshot("ab", ids{1}, ids{1}, ids{1}, ids{2}, ids{2}, ids{2})
	s.Brokers[0].Limits = cluster.Load{"bytes": 2}
	assert.Equal(t, map[cluster.BrokerID]int{1: 2, 2: 4}, counts(after(s, plan(t, s, everything))))
}

func TestALostRackIsDoubledAndLaterRestored(t *testing.T) {
	s := snapshot("aabc", ids{1, 3, 4})
	s.Brokers[3].State = balance.Lost
	require.Equal(t, []ids{{1, 3, 2}}, after(s, plan(t, s, everything)))

	s = snapshot("aabc", ids{1, 3, 2})
	require.Empty(t, plan(t, s, balance.Options{}).Moves)
	moves := plan(t, s, balance.Options{Racks: true}).Moves
	require.Len(t, moves, 1)
	assert.Subset(t, moves[0].To, ids{3, 4})
	assert.Equal(t, cluster.ForRacks, moves[0].Reason)
}

func TestLeadersMoveBeforeData(t *testing.T) {
	for _, leaderLoad := range [][]float64{nil, {5}} {
		s := snapshot("abcd", slices.Repeat([]ids{{1, 2}, {3, 4}}, 10)...)
		for i := range s.Partitions {
			s.Partitions[i].Topic, s.Partitions[i].LeaderLoad = fmt.Sprint("t", i), leaderLoad
		}
		leading := map[cluster.BrokerID]int{}
		for i, list := range after(s, plan(t, s, everything)) {
			assert.ElementsMatch(t, s.Partitions[i].Replicas, list)
			leading[list[0]]++
		}
		assert.Equal(t, map[cluster.BrokerID]int{1: 5, 2: 5, 3: 5, 4: 5}, leading)
	}
}

func TestReplicasFollowCapacityWithoutLoads(t *testing.T) {
	s := snapshot("abc", slices.Repeat([]ids{{1}}, 40)...)
	s.Dimensions, s.Brokers[2].Capacity = nil, 2
	for i := range s.Partitions {
		s.Partitions[i].Load = nil
	}
	assert.Equal(t, map[cluster.BrokerID]int{1: 10, 2: 10, 3: 20}, counts(after(s, plan(t, s, everything))))
}

func TestOnlyFreePartitionsAreBalanced(t *testing.T) {
	s := snapshot("ab", ids{1}, ids{1}, ids{1}, ids{1}, ids{1}, ids{1})
	s.Partitions[0].Pinned, s.Partitions[1].Moving, s.Partitions[2].Resting, s.Partitions[3].Pinned = true, true, true, true
	assert.Equal(t, []ids{{1}, {1}, {1}, {1}, {2}, {2}}, after(s, plan(t, s, everything)))
}

func TestASmallGainMovesNothing(t *testing.T) {
	s := snapshot("ab", slices.Concat(slices.Repeat([]ids{{1}}, 104), slices.Repeat([]ids{{2}}, 96))...)
	assert.NotEmpty(t, plan(t, s, balance.Options{Replicas: true}).Moves)
	assert.Empty(t, plan(t, s, balance.Options{Replicas: true, MinGain: 0.05}).Moves)
}

func TestATopicOnFewBrokersIsSpreadAlthoughTheLoadIsEven(t *testing.T) {
	s := snapshot("abcd", slices.Concat(slices.Repeat([]ids{{1}, {2}}, 20), slices.Repeat([]ids{{3}, {4}}, 20))...)
	for i := 40; i < 80; i++ {
		s.Partitions[i].Topic = "u"
	}
	lists := after(s, plan(t, s, everything))
	assert.Equal(t, map[cluster.BrokerID]int{1: 20, 2: 20, 3: 20, 4: 20}, counts(lists))
	for _, topic := range [][]ids{lists[:40], lists[40:]} {
		for _, n := range counts(topic) {
			assert.LessOrEqual(t, n, 15)
		}
	}
}

func TestABadSnapshotIsRefused(t *testing.T) {
	for why, change := range map[string]func(*balance.Snapshot){
		`t-0: the load "bytes" is -1`:  func(s *balance.Snapshot) { s.Partitions[0].Load[0] = -1 },
		`the load "bytes" is NaN`:      func(s *balance.Snapshot) { s.Partitions[0].LeaderLoad = []float64{math.NaN()} },
		`the load "bytes" is +Inf`:     func(s *balance.Snapshot) { s.Partitions[0].Load[0] = math.Inf(1) },
		"2 entries for 1 dimensions":   func(s *balance.Snapshot) { s.Partitions[0].Load = []float64{1, 2} },
		"broker 2: the capacity is -3": func(s *balance.Snapshot) { s.Brokers[1].Capacity = -3 },
		"broker 7 is not among":        func(s *balance.Snapshot) { s.Partitions[0].Replicas = ids{7} },
		"broker 1 is listed twice":     func(s *balance.Snapshot) { s.Brokers[1].ID = 1 },
	} {
		s := snapshot("ab", ids{1})
		change(&s)
		_, err := balance.Greedy{}.Plan(s, everything)
		assert.ErrorContains(t, err, why)
	}
}

// The figures are WAGED's on this cluster, which has replicas almost as large as a broker's share.
func TestLargeReplicasWasteFewCopies(t *testing.T) {
	cases := balancetest.Cases()
	at := slices.IndexFunc(cases, func(c balancetest.Case) bool {
		return c.Brokers == 100 && c.Loads == balancetest.Skewed && c.Event == balancetest.Drained
	})
	s, err := cases[at].Generate()
	require.NoError(t, err)
	result, err := balancetest.Run(balance.Greedy{}, s)
	require.NoError(t, err)
	assert.LessOrEqual(t, result.MovedToReach(1.027), 0.0794)
}
