package regenttest

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// These tests run on virtual time, with the policy's defaults unless they say otherwise.

const (
	repairAfter = 15 * time.Minute
	// aMoment is enough for a survey and the moves that follow from it.
	aMoment = 2 * time.Second
)

var (
	repairing = cluster.BalancerPolicy{Mode: cluster.BalancerRepair}
	balancing = cluster.BalancerPolicy{Mode: cluster.BalancerBalance}
)

// site describes a cluster with two controller-only nodes, and the topic a.
type site struct {
	// racks has a letter for each broker, or a dot for none. Only the first so many are started, if that is set.
	racks     string
	started   int
	policy    cluster.BalancerPolicy
	replicas  []ids
	configure func(*regent.Config)
}

func (st site) run(t *testing.T, play func(scene)) {
	synctest.Test(t, func(t *testing.T) {
		if st.started == 0 {
			st.started = len(st.racks)
		}
		s := scene{T: t, Cluster: Start(t, Config{Brokers: st.started, Controllers: 2, Configure: func(cfg *regent.Config) {
			if cfg.ID < FirstController && st.racks[cfg.ID-1] != '.' {
				cfg.Rack = st.racks[cfg.ID-1 : cfg.ID]
			}
			if cfg.Controller.Balancer = st.policy; st.configure != nil {
				st.configure(cfg)
			}
		}})}
		var err error
		s.hand, err = s.Store().Connect(t.Context(), coord.SessionConfig{Timeout: time.Hour})
		s.ok(err)
		_, err = s.client.CreateTopic(t.Context(), cluster.NewTopic{Name: "a", Assignment: st.replicas})
		s.ok(err)
		time.Sleep(aMoment)
		play(s)
	})
}

// placed returns the replicas of each partition of a topic.
func (s scene) placed(topic string) (lists []ids) {
	s.Helper()
	d, err := s.client.Describe(s.Context(), topic)
	s.ok(err)
	for _, p := range d.Topics[0].Partitions {
		lists = append(lists, p.Replicas)
	}
	return lists
}

// placedAfter lets time pass, and requires the replicas of the topic a.
func (s scene) placedAfter(d time.Duration, want ...ids) {
	s.Helper()
	time.Sleep(d)
	require.Equal(s, want, s.placed("a"))
}

func (s scene) balancer() cluster.BalancerStatus {
	s.Helper()
	status, err := s.client.BalancerStatus(s.Context())
	s.ok(err)
	return status
}

func (s scene) killController() {
	s.Helper()
	controller := s.description().Controller
	s.ok(s.Kill(s.Context(), controller))
	s.ok(s.Start(s.Context(), controller))
}

func TestALostBrokerIsReplacedOnceItsTimeIsUpWhoeverIsTheController(t *testing.T) {
	site{racks: "abcc", policy: repairing, replicas: []ids{{1, 2, 3}}}.run(t, func(s scene) {
		s.ok(s.Kill(s.Context(), 3))
		killed := time.Now()
		time.Sleep(repairAfter / 2)
		s.killController()
		s.placedAfter(repairAfter/2-time.Second, ids{1, 2, 3})
		require.WithinDuration(s, killed, s.description().Brokers[2].DownSince, time.Second)
		require.WithinDuration(s, killed, s.Node(s.description().Controller).ControllerStats().DownSince[3], time.Second)
		s.placedAfter(time.Second+aMoment, ids{1, 2, 4})
	})
}

func TestNothingIsReplacedWhileTheBalancerIsOff(t *testing.T) {
	site{racks: "....", replicas: []ids{{1, 2, 3}}}.run(t, func(s scene) {
		s.ok(s.Kill(s.Context(), 3))
		s.placedAfter(2*repairAfter, ids{1, 2, 3})
		moves, err := s.client.BalancerPlan(s.Context())
		s.ok(err)
		require.Equal(s, []cluster.BalancerMove{{TopicPartition: scenePartition, From: ids{1, 2, 3}, To: ids{1, 2, 4}, Reason: cluster.ForRepair}}, moves)
		s.placedAfter(aMoment, ids{1, 2, 3})

		_, err = s.client.SetBalancer(s.Context(), repairing)
		s.ok(err)
		s.placedAfter(aMoment, ids{1, 2, 4})
	})
}

func TestOnlyANewClusterTakesTheEmbeddersPolicy(t *testing.T) {
	var upgraded bool
	configure := func(cfg *regent.Config) {
		if upgraded {
			cfg.Controller.Balancer = balancing
		}
	}
	site{racks: "..", replicas: []ids{{1}}, configure: configure}.run(t, func(s scene) {
		upgraded = true
		s.killController()
		s.killController()
		require.Equal(s, cluster.BalancerOff, s.balancer().Policy.Mode)
	})
}

func TestRetiredBrokersAndFailedReplicasAreReplacedAtOnce(t *testing.T) {
	site{racks: "....", policy: repairing, replicas: []ids{{1, 2, 3}}}.run(t, func(s scene) {
		s.ok(s.Kill(s.Context(), 3))
		_, err := s.client.RemoveBroker(s.Context(), 3)
		s.ok(err)
		s.placedAfter(aMoment, ids{1, 2, 4})
		s.ok(s.Start(s.Context(), 3))
		s.Node(2).ReportFailed(scenePartition, cluster.ErrStorage)
		s.placedAfter(aMoment, ids{1, 3, 4})
	})
}

func TestASecondDeadReplicaDoesNotBlockARepair(t *testing.T) {
	site{racks: "abcabc", policy: repairing, replicas: []ids{{1, 2, 3}}}.run(t, func(s scene) {
		s.HoldOut(6)
		s.ok(s.Kill(s.Context(), 3))
		time.Sleep(repairAfter / 2)
		s.ok(s.Kill(s.Context(), 2))
		s.placedAfter(repairAfter/2+aMoment, ids{1, 2, 6, 3})
		s.killController()
		s.HoldOut()
		s.placedAfter(aMoment, ids{1, 2, 6})
		s.placedAfter(repairAfter/2, ids{1, 5, 6})
	})
}

func TestACopyIsCalledOffOnceItIsOfNoUse(t *testing.T) {
	for name, tc := range map[string]struct {
		event func(scene)
		want  ids
	}{
		"the lost broker is back": {func(s scene) { s.ok(s.Start(s.Context(), 3)) }, ids{1, 2, 3}},
		"the new one has died":    {func(s scene) { s.ok(s.Kill(s.Context(), 6)); time.Sleep(regent.DefaultSessionTimeout) }, ids{1, 2, 3}},
		"the new one restarts":    {func(s scene) { s.ok(s.Kill(s.Context(), 6)); time.Sleep(time.Second); s.ok(s.Start(s.Context(), 6)) }, ids{1, 2, 6, 3}},
		"the leader has died too": {func(s scene) { s.ok(s.Kill(s.Context(), 1, 2)); s.ok(s.client.Pin(s.Context(), "a")) }, ids{1, 2, 6, 3}},
		"the topic is pinned":     {func(s scene) { s.ok(s.client.Pin(s.Context(), "a")) }, ids{1, 2, 3}},
		"nothing has happened":    {func(scene) {}, ids{1, 2, 6, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			site{racks: "abcabc", policy: cluster.BalancerPolicy{Mode: cluster.BalancerRepair, RepairAfter: time.Second}, replicas: []ids{{1, 2, 3}}}.run(t, func(s scene) {
				s.HoldOut(4, 5, 6)
				s.ok(s.Kill(s.Context(), 3))
				s.placedAfter(aMoment, ids{1, 2, 6, 3})
				s.killController()
				s.ok(s.client.SetCordon(s.Context(), 4, cluster.Cordoned))
				s.ok(s.client.SetCordon(s.Context(), 5, cluster.Cordoned))
				tc.event(s)
				s.placedAfter(aMoment, tc.want)
			})
		})
	}
}

func TestABrokerOnWhichACopyFailsIsPassedOver(t *testing.T) {
	site{racks: "....", policy: repairing, replicas: []ids{{1, 2}, {1, 4}}}.run(t, func(s scene) {
		s.HoldOut(3)
		s.Node(2).ReportFailed(scenePartition, cluster.ErrStorage)
		s.placedAfter(aMoment, ids{1, 3, 2}, ids{1, 4})
		s.Node(3).ReportFailed(scenePartition, cluster.ErrStorage)
		s.placedAfter(aMoment, ids{1, 4}, ids{1, 4})
		require.Contains(s, s.balancer().Holds, "Nothing moves to broker 3 for a while, since a copy has failed there.")
	})
}

func TestADrainDropsNoHealthyReplicaWhileAnotherIsDown(t *testing.T) {
	site{racks: ".....", policy: repairing, replicas: []ids{{1, 2, 3}}}.run(t, func(s scene) {
		s.HoldOut(4)
		s.ok(s.client.SetCordon(s.Context(), 1, cluster.Draining))
		s.placedAfter(aMoment, ids{4, 2, 3, 1})
		s.ok(s.Kill(s.Context(), 3))
		s.HoldOut(5)
		s.placedAfter(repairAfter/2, ids{4, 2, 3, 1})
		s.placedAfter(repairAfter/2+aMoment, ids{4, 2, 5, 1})
		require.ElementsMatch(s, ids{1, 2, 4}, s.stored().ISR)
	})
}

func TestMovesWithoutALeaderHoldUpNoOthers(t *testing.T) {
	site{racks: "....", policy: cluster.BalancerPolicy{Mode: cluster.BalancerRepair, MaxMoves: 1}, replicas: []ids{{1}, {2}}}.run(t, func(s scene) {
		s.HoldOut(3, 4)
		s.ok(s.client.SetCordon(s.Context(), 2, cluster.Cordoned))
		s.ok(s.client.SetCordon(s.Context(), 1, cluster.Draining))
		s.placedAfter(aMoment, ids{3, 1}, ids{2})
		s.ok(s.Kill(s.Context(), 1))
		s.HoldOut()
		s.ok(s.client.SetCordon(s.Context(), 2, cluster.Draining))
		s.placedAfter(aMoment, ids{3, 1}, ids{4})
	})
}

func TestMovesArePacedAndTheMostEndangeredGoFirst(t *testing.T) {
	policy := cluster.BalancerPolicy{Mode: cluster.BalancerRepair, RepairAfter: time.Second, MaxMoves: 3, MaxMovesPerBroker: 2}
	site{racks: ".....", policy: policy, replicas: slices.Repeat([]ids{{1, 2, 3}}, 10)}.run(t, func(s scene) {
		_, err := s.client.Reassign(s.Context(), []cluster.Move{{TopicPartition: cluster.TopicPartition{Topic: "a", Partition: 9}, Replicas: ids{2, 3}}}, client.Pace{})
		s.ok(err)
		s.ok(s.client.SetCordon(s.Context(), 1, cluster.Cordoned))
		s.HoldOut(4, 5)
		s.ok(s.Kill(s.Context(), 3))
		time.Sleep(aMoment)
		status := s.balancer()
		require.Len(s, status.Running, 3)
		require.Equal(s, 7, status.Queued)
		require.EqualValues(s, 9, status.Running[2].Partition, "it has one replica left")
		require.LessOrEqual(s, max(len(s.Replicas(4)), len(s.Replicas(5))), 2)

		s.HoldOut()
		time.Sleep(5 * aMoment)
		require.NotContains(s, slices.Concat(s.placed("a")...), cluster.BrokerID(3))
	})
}

func TestNoMoveStartsWhileOverAThirdOfTheBrokersAreDown(t *testing.T) {
	site{racks: ".....", policy: repairing, replicas: []ids{{1, 2, 3}, {1, 2, 4}}}.run(t, func(s scene) {
		s.ok(s.Kill(s.Context(), 3, 4))
		s.placedAfter(2*repairAfter, ids{1, 2, 3}, ids{1, 2, 4})
		require.Contains(s, s.balancer().Holds[0], "over a third of the brokers are down: [3 4]")
		require.Contains(s, s.description().Report.Waiting[0].Text, "over a third")
		_, err := s.client.RemoveBroker(s.Context(), 4)
		s.ok(err)
		s.placedAfter(aMoment, ids{1, 2, 5}, ids{1, 2, 5})
	})
}

func TestNoMoveStartsJustAfterATakeoverOrAnOutage(t *testing.T) {
	for name, trouble := range map[string]func(scene){
		"a takeover": scene.killController,
		"an outage": func(s scene) {
			s.SetOutage(StoreFrozen)
			time.Sleep(15 * time.Second)
			s.SetOutage(StoreUp)
		},
	} {
		t.Run(name, func(t *testing.T) {
			site{racks: "...", replicas: []ids{{1, 2}}}.run(t, func(s scene) {
				trouble(s)
				s.ok(s.client.SetCordon(s.Context(), 2, cluster.Draining))
				s.placedAfter(regent.DefaultSessionTimeout/2, ids{1, 2})
				require.Contains(s, s.balancer().Holds[0], "just after a takeover or an outage")
				s.placedAfter(regent.DefaultSessionTimeout, ids{1, 3})
			})
		})
	}
}

func TestADrainedBrokerStaysEmptyWithTheBalancerOff(t *testing.T) {
	site{racks: "...", replicas: []ids{{3, 1}, {2, 3}, {1, 2}}}.run(t, func(s scene) {
		s.ok(s.client.Pin(s.Context(), "a", 1, 2))
		s.ok(s.client.SetCordon(s.Context(), 3, cluster.Draining))
		s.placedAfter(aMoment, ids{2, 1}, ids{2, 3}, ids{1, 2})
		require.Equal(s, "its replica on broker 3 cannot move: the partition is pinned", s.balancer().Problems[0].Text)
		s.ok(s.client.Unpin(s.Context(), "a", 1))
		s.ok(s.client.AwaitDrained(s.Context(), 3, nil))
		require.Equal(s, []cluster.PartitionID{2}, s.balancer().Pins[0].Partitions)

		s.killController()
		create := func(name string) ids {
			_, err := s.client.CreateTopic(s.Context(), cluster.NewTopic{Name: name, Partitions: 3, ReplicationFactor: 1})
			s.ok(err)
			return slices.Concat(s.placed(name)...)
		}
		require.NotContains(s, create("b"), cluster.BrokerID(3))
		s.ok(s.client.SetCordon(s.Context(), 3, ""))
		require.Contains(s, create("c"), cluster.BrokerID(3))
	})
}

func TestAnOperatorsMoveWins(t *testing.T) {
	site{racks: "....", replicas: []ids{{1, 2}}}.run(t, func(s scene) {
		s.HoldOut(3, 4)
		s.ok(s.client.SetCordon(s.Context(), 2, cluster.Draining))
		s.placedAfter(aMoment, ids{1, 3, 2})
		// Even the very same move is then the operator's, and is not called off.
		_, err := s.client.Reassign(s.Context(), []cluster.Move{{TopicPartition: scenePartition, Replicas: ids{1, 3}}}, client.Pace{})
		s.ok(err)
		s.killController()
		s.ok(s.client.SetCordon(s.Context(), 2, ""))
		s.placedAfter(aMoment, ids{1, 3, 2})
		require.Empty(s, s.balancer().Running)
	})
}

func TestAPartitionThatLacksARackIsShownAndRestored(t *testing.T) {
	site{racks: "aabc", started: 3, replicas: []ids{{1, 2, 3}}}.run(t, func(s scene) {
		sharing := func(want int) {
			s.Helper()
			status, err := s.client.Status(s.Context())
			s.ok(err)
			require.Len(s, status.SharingRack, want)
			require.Equal(s, want, s.Node(status.Controller).ControllerStats().SharingRack)
		}
		sharing(0)
		s.ok(s.Start(s.Context(), 4))
		time.Sleep(aMoment)
		sharing(1)
		_, err := s.client.SetBalancer(s.Context(), repairing)
		s.ok(err)
		time.Sleep(aMoment)
		require.Subset(s, s.placed("a")[0], ids{3, 4})
		sharing(0)
	})
}

func TestStoppingIsNotSafeBelowTheMinimumISR(t *testing.T) {
	site{racks: "...", replicas: []ids{{1, 2, 3}}}.run(t, func(s scene) {
		s.setMinISR("2")
		harmed := func(stopping ...cluster.BrokerID) []cluster.TopicPartition {
			check, err := s.client.SafeToStopAll(s.Context(), stopping...)
			s.ok(err)
			require.Equal(s, check.Safe, len(check.UnderMinimum) == 0)
			return check.UnderMinimum
		}
		require.Empty(s, harmed(2))
		s.ok(s.Node(2).SafeToStop())
		require.Equal(s, []cluster.TopicPartition{scenePartition}, harmed(2, 3))

		s.ok(s.Kill(s.Context(), 3))
		time.Sleep(aMoment)
		require.Equal(s, []cluster.TopicPartition{scenePartition}, harmed(2))
		require.ErrorContains(s, s.Node(2).SafeToStop(), "a-0 would have fewer than the 2 replicas")

		for minimum, want := range map[string]int{"2": 0, "3": 1} {
			s.setMinISR(minimum)
			status, err := s.client.Status(s.Context())
			s.ok(err)
			require.Len(s, status.UnderMinimum, want)
			require.Equal(s, want, s.Node(status.Controller).ControllerStats().UnderMinimum)
		}
	})
}

func (s scene) setMinISR(minimum string) {
	s.Helper()
	s.ok(s.client.ChangeSettings(s.Context(), cluster.SettingsChange{
		Entity: cluster.Entity{Type: cluster.TopicEntity, Name: "a"}, Edits: []cluster.Edit{{Key: cluster.SettingMinISR, Value: minimum}},
	}))
	time.Sleep(aMoment)
}

func TestDamageTurnsTheBalancerOffAndLiftsNoCordon(t *testing.T) {
	site{racks: "..", policy: balancing, replicas: []ids{{1}}}.run(t, func(s scene) {
		s.ok(s.client.SetCordon(s.Context(), 2, cluster.Cordoned))
		time.Sleep(aMoment)
		_, err := s.hand.Commit(s.Context(), coord.Set(layout.Balancer, []byte(`{"mode":"all"}`), coord.AnyVersion))
		s.ok(err)
		time.Sleep(aMoment)
		status := s.balancer()
		require.Equal(s, cluster.BalancerOff, status.Policy.Mode)
		require.Equal(s, cluster.Cordoned, status.Cordons[2])
		require.Equal(s, layout.Balancer, s.description().Report.Unreadable[0].Subject)
		require.ErrorContains(s, s.client.SetCordon(s.Context(), 2, ""), "correct or remove it first")
	})
}
