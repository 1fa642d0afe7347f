package regenttest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/balance"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/layout"
)

// interval is the policy's default.
const interval = 30 * time.Second

// reportFor has every broker report the loads of its replicas of the topic a, once in each interval.
func (s scene) reportFor(d time.Duration, load func(cluster.PartitionID) (replica, leader cluster.Load)) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(interval) {
		for _, id := range s.Running() {
			for _, role := range s.Node(id).Roles() {
				replica, leader := load(role.Partition)
				s.ok(s.Node(id).ReportLoad(role.TopicPartition, replica, leader))
			}
		}
	}
}

// countTopicWrites counts every change of an assignment from now on.
func (s scene) countTopicWrites() *atomic.Int64 {
	writes := new(atomic.Int64)
	s.InterceptWrites(func(_ cluster.BrokerID, ops []coord.Op) Fate {
		if slices.ContainsFunc(ops, func(op coord.Op) bool { return op.Kind == coord.OpSet && op.Path == layout.TopicPath("a") }) {
			writes.Add(1)
		}
		return Deliver
	})
	return writes
}

func tallyOf(lists []ids, weight func(cluster.PartitionID) float64) map[cluster.BrokerID]float64 {
	on := map[cluster.BrokerID]float64{}
	for p, list := range lists {
		for _, id := range list {
			on[id] += weight(cluster.PartitionID(p))
		}
	}
	return on
}

func one(cluster.PartitionID) float64 { return 1 }

// skewed makes a few partitions ten times as large as most.
func skewed(p cluster.PartitionID) float64 { return 1 + 9*math.Pow(float64(p%20)/19, 4) }

func bytesOf(size func(cluster.PartitionID) float64) func(cluster.PartitionID) (_, _ cluster.Load) {
	return func(p cluster.PartitionID) (_, _ cluster.Load) { return cluster.Load{"bytes": size(p)}, nil }
}

func TestLoadFollowsCapacityAndLeadersFollowTheNewOrder(t *testing.T) {
	larger := func(cfg *regent.Config) {
		if cfg.ID == 4 {
			cfg.Capacity = 2
		}
	}
	site{racks: "....", policy: balancing, replicas: slices.Repeat([]ids{{1, 2}}, 60), configure: larger}.run(t, func(s scene) {
		s.reportFor(20*time.Minute, bytesOf(skewed))
		on := tallyOf(s.placed("a"), skewed)
		total := on[1] + on[2] + on[3] + on[4]
		for id, share := range map[cluster.BrokerID]float64{1: 0.2, 2: 0.2, 3: 0.2, 4: 0.4} {
			require.InEpsilon(s, share*total, on[id], 0.1)
			require.InDelta(s, on[id]/total/share, s.balancer().Utilisation[id], 1e-6)
		}
		for _, p := range s.description().Topics[0].Partitions {
			require.Equal(s, p.Replicas[0], p.Leader)
		}
	})
}

func TestWhatLeadingCostsIsEvenedWithoutCopying(t *testing.T) {
	site{racks: "..", policy: balancing, replicas: slices.Repeat([]ids{{1, 2}}, 5)}.run(t, func(s scene) {
		s.reportFor(5*time.Minute, func(p cluster.PartitionID) (_, _ cluster.Load) {
			return nil, cluster.Load{"requests": []float64{4, 1, 1, 1, 1}[p]}
		})
		lists := s.placed("a")
		for _, list := range lists[1:] {
			require.NotEqual(s, lists[0][0], list[0])
		}
	})
}

// make long keeps the noise up for a day.
func TestNoiseStartsNoMove(t *testing.T) { noiseStartsNoMove(t, 2*time.Hour) }

func noiseStartsNoMove(t *testing.T, span time.Duration) {
	patient := func(cfg *regent.Config) { cfg.SessionTimeout = 10 * time.Minute } // Heartbeats would be most of the work.
	site{racks: "abcde", policy: balancing, replicas: slices.Repeat([]ids{{1, 2, 3}}, 60), configure: patient}.run(t, func(s scene) {
		random := rand.New(rand.NewPCG(1, 2))
		noisy := bytesOf(func(p cluster.PartitionID) float64 { return skewed(p) * (0.8 + 0.4*random.Float64()) })
		writes := s.countTopicWrites()
		s.reportFor(time.Hour, noisy)
		require.Positive(s, writes.Swap(0), "the first placement is uneven")
		s.reportFor(span, noisy)
		require.Zero(s, writes.Load())
		require.Empty(s, s.balancer().Holds)
	})
}

func TestARollingRestartMovesNothing(t *testing.T) {
	site{racks: "abcde", policy: balancing, replicas: slices.Repeat([]ids{{1, 2, 3}}, 40)}.run(t, func(s scene) {
		s.reportFor(time.Hour, bytesOf(skewed))
		writes := s.countTopicWrites()
		for _, id := range s.Running() {
			_, err := s.Shutdown(s.Context(), id)
			s.ok(err)
			s.reportFor(5*time.Minute, bytesOf(skewed))
			s.ok(s.Start(s.Context(), id))
			s.reportFor(3*time.Minute, bytesOf(skewed))
		}
		s.reportFor(time.Hour, bytesOf(skewed))
		require.Zero(s, writes.Load())
	})
}

func TestStaleLoadsStopBalancingButNoRepair(t *testing.T) {
	site{racks: "....", started: 3, policy: balancing, replicas: slices.Repeat([]ids{{1, 2, 3}}, 12)}.run(t, func(s scene) {
		s.reportFor(5*time.Minute, bytesOf(one))
		time.Sleep(6 * time.Minute)
		s.ok(s.Start(s.Context(), 4))
		time.Sleep(5 * time.Minute)
		require.Empty(s, s.Replicas(4))
		require.Contains(s, s.balancer().Holds[0], "the loads of broker 1 are stale")

		s.Node(3).ReportFailed(scenePartition, cluster.ErrStorage)
		time.Sleep(aMoment)
		require.Len(s, s.Replicas(4), 1)
		s.reportFor(5*time.Minute, bytesOf(one))
		require.Len(s, s.Replicas(4), 9)
	})
}

func TestAPartitionThatWasJustMovedRests(t *testing.T) {
	site{racks: "..", policy: balancing, replicas: []ids{{1}, {2}}}.run(t, func(s scene) {
		s.ok(s.client.Pin(s.Context(), "a", 0))
		_, err := s.client.Reassign(s.Context(), []cluster.Move{{TopicPartition: cluster.TopicPartition{Topic: "a", Partition: 1}, Replicas: ids{1}}}, client.Pace{})
		s.ok(err)
		s.placedAfter(19*interval, ids{1}, ids{1})
		s.placedAfter(3*interval, ids{1}, ids{2})
	})
}

func TestNewPartitionsArePlacedByCapacityAndRack(t *testing.T) {
	larger := func(cfg *regent.Config) {
		if cfg.ID%2 == 0 {
			cfg.Capacity = 3
		}
	}
	site{racks: "aabb", policy: balancing, replicas: []ids{{1, 2, 3, 4}}, configure: larger}.run(t, func(s scene) {
		var lists []ids
		for i := range 40 {
			_, err := s.client.CreateTopic(s.Context(), cluster.NewTopic{Name: fmt.Sprint("b", i), Partitions: 1, ReplicationFactor: 2})
			s.ok(err)
			lists = append(lists, s.placed(fmt.Sprint("b", i))...)
		}
		on := tallyOf(lists, one)
		require.InDelta(s, 40, on[1]+on[2], 0, "each has a replica in each rack")
		require.Greater(s, min(on[2], on[4]), 3*max(on[1], on[3]), "the larger ones are also the less utilised")
		require.Positive(s, min(on[1], on[3]))
	})
}

func TestTheEmbeddersPoliciesWin(t *testing.T) {
	own := func(cfg *regent.Config) {
		cfg.Controller.Placement = func(p fsm.Placement) ([][]cluster.BrokerID, error) {
			return slices.Repeat([]ids{{2, 1}}, p.Partitions), nil
		}
		cfg.Controller.Leaders = func(_ cluster.TopicPartition, replicas ids) ids { return replicas }
	}
	site{racks: "...", policy: balancing, replicas: slices.Repeat([]ids{{1, 2}}, 6), configure: own}.run(t, func(s scene) {
		_, err := s.client.CreateTopic(s.Context(), cluster.NewTopic{Name: "b", Partitions: 2, ReplicationFactor: 2})
		s.ok(err)
		s.placedAfter(time.Hour, slices.Repeat([]ids{{1, 2}}, 6)...)
		require.Equal(s, []ids{{2, 1}, {2, 1}}, s.placed("b"))
	})
}

type plannerFunc func(balance.Snapshot) balance.Plan

func (f plannerFunc) Plan(s balance.Snapshot, _ balance.Options) (balance.Plan, error) {
	return f(s), nil
}

func TestNoPlannerCanBreakALimit(t *testing.T) {
	moving := func(from, to ids) plannerFunc {
		return func(balance.Snapshot) balance.Plan {
			return balance.Plan{Moves: []cluster.BalancerMove{{TopicPartition: scenePartition, From: from, To: to, Reason: cluster.ForBalance}}}
		}
	}
	for name, tc := range map[string]struct {
		planner plannerFunc
		want    ids
	}{
		"a valid move":            {moving(ids{1, 2}, ids{1, 3}), ids{1, 3}},
		"from another assignment": {moving(ids{2, 1}, ids{1, 3}), ids{1, 2}},
		"to fewer replicas":       {moving(ids{1, 2}, ids{1}), ids{1, 2}},
		"to a cordoned broker":    {moving(ids{1, 2}, ids{1, 4}), ids{1, 2}},
		"to an unknown broker":    {moving(ids{1, 2}, ids{1, 7}), ids{1, 2}},
		"a panic":                 {func(balance.Snapshot) balance.Plan { panic("on purpose") }, ids{1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			site{racks: "....", replicas: []ids{{1, 2}}, configure: func(cfg *regent.Config) { cfg.Controller.Planner = tc.planner }}.run(t, func(s scene) {
				s.ok(s.client.SetCordon(s.Context(), 4, cluster.Cordoned))
				_, err := s.client.SetBalancer(s.Context(), balancing)
				s.ok(err)
				s.placedAfter(5*time.Minute, tc.want)
			})
		})
	}
}

func TestABadLoadIsRefused(t *testing.T) {
	site{racks: ".", replicas: []ids{{1}}}.run(t, func(s scene) {
		for _, amount := range []float64{-1, math.Inf(1), math.NaN()} {
			require.ErrorContains(s, s.Node(1).ReportLoad(scenePartition, cluster.Load{"bytes": amount}, nil), `the load "bytes" is`)
			require.ErrorIs(s, s.Node(1).ReportLoad(scenePartition, nil, cluster.Load{"bytes": amount}), cluster.ErrInvalidRequest)
		}
	})
}
