package regenttest

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/metastore"
)

// These tests run on virtual time and default settings: 3 s of silence, and sessions of 18 s.

const (
	// atOnce is less than any timeout.
	atOnce = 50 * time.Millisecond
	// pastLimit is past the limit for silence, and pastSession past a session's end.
	pastLimit   = 4 * time.Second
	pastSession = 30 * time.Second
)

// detecting runs a test on a cluster whose partition a-0 has the given replicas. Without
// controller-only nodes, broker 1 is the controller.
func detecting(t *testing.T, cfg Config, replicas ids, play func(scene)) {
	synctest.Test(t, func(t *testing.T) {
		brokers := cfg.Brokers
		cfg.DetectFailures, cfg.Brokers = true, 1
		s := scene{T: t, Cluster: Start(t, cfg)}
		for id := range cluster.BrokerID(brokers - 1) {
			s.ok(s.Start(t.Context(), id+2))
		}
		var err error
		s.hand, err = s.Store().Connect(t.Context(), coord.SessionConfig{})
		s.ok(err)
		_, err = s.client.CreateTopic(t.Context(), cluster.NewTopic{Name: "a", Assignment: []ids{replicas}})
		s.ok(err)
		s.rest()
		play(s)
	})
}

func (s scene) failures() map[cluster.BrokerID]cluster.Failure {
	s.Helper()
	roster, err := metastore.On(s.hand).Roster(s.Context())
	s.ok(err)
	return roster.Failures
}

// after lets time pass, and requires the stored leader and ISR of a-0.
func (s scene) after(d time.Duration, leader cluster.BrokerID, isr ...cluster.BrokerID) {
	s.Helper()
	time.Sleep(d)
	p := s.stored()
	require.Equal(s, leader, p.Leader)
	require.ElementsMatch(s, isr, p.ISR)
}

func TestACrashIsNoticedAtOnce(t *testing.T) {
	for name, tc := range map[string]struct{ brokers, victim, witnesses int }{
		"a broker": {3, 2, 1}, "the controller": {3, 1, 1}, "a broker of two": {2, 2, 0}, "the controller of two": {2, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			victim := cluster.BrokerID(tc.victim)
			detecting(t, Config{Brokers: tc.brokers}, ids{victim, 3 - victim}, func(s scene) {
				s.ok(s.Crash(s.Context(), victim))
				s.after(atOnce, 3-victim, 3-victim)
				role, _ := s.Node(3 - victim).Role(scenePartition)
				require.Equal(s, 3-victim, role.Leader)
				f := s.failures()[victim]
				require.True(s, f.Verdict)
				require.Equal(s, cluster.Crashed, f.Finding)
				require.Equal(s, tc.witnesses > 0, f.Witness != cluster.NoBroker)

				time.Sleep(time.Second)
				require.Contains(s, s.description().Report.Waiting[0].Text, "the connection was refused")
				time.Sleep(pastSession)
				left, err := s.hand.Children(s.Context(), layout.Failures)
				s.ok(err)
				require.Empty(s, left)
			})
		})
	}
}

func TestSilenceIsNoticedInSecondsAndLiftedByAnAnswer(t *testing.T) {
	for name, victim := range map[string]cluster.BrokerID{"a broker": 2, "the controller": 1} {
		t.Run(name, func(t *testing.T) {
			detecting(t, Config{Brokers: 3}, ids{victim, 3}, func(s scene) {
				s.ok(s.Pause(victim))
				s.after(2400*time.Millisecond, victim, victim, 3)
				s.after(700*time.Millisecond, 3, 3)
				require.Equal(s, cluster.Silent, s.failures()[victim].Finding)

				s.ok(s.Resume(victim))
				s.after(3*time.Second, victim, victim, 3)
				require.Empty(s, s.failures())
				require.NoError(s, s.Node(victim).Health().Problem)
			})
		})
	}
}

func TestTheSessionDecidesWhereAVerdictWouldBeUnsafe(t *testing.T) {
	only := func(id cluster.BrokerID, change func(*regent.Config)) func(*regent.Config) {
		return func(cfg *regent.Config) {
			if cfg.ID == id {
				change(cfg)
			}
		}
	}
	disable := func(cfg *regent.Config) { cfg.DisableFailureDetection = true }
	pause := func(nodes ...cluster.BrokerID) func(scene) { return func(s scene) { s.ok(s.Pause(nodes...)) } }
	crash := func(s scene) { s.ok(s.Crash(s.Context(), 2)) }
	for name, tc := range map[string]struct {
		cfg   Config
		fault func(scene)
	}{
		"silence between two nodes":            {Config{Brokers: 2}, pause(2)},
		"over a third fall silent":             {Config{Brokers: 5}, pause(2, 5)},
		"the only witness cannot testify":      {Config{Brokers: 3, Configure: only(3, disable)}, crash},
		"the node has turned it off":           {Config{Brokers: 3, Configure: only(2, disable)}, crash},
		"the controller has turned it off":     {Config{Brokers: 3, Configure: only(1, disable)}, crash},
		"the node has its own session timeout": {Config{Brokers: 3, Configure: only(2, func(cfg *regent.Config) { cfg.SessionTimeout = 20 * time.Second })}, pause(2)},
	} {
		t.Run(name, func(t *testing.T) {
			detecting(t, tc.cfg, ids{2, 1}, func(s scene) {
				tc.fault(s)
				s.after(10*time.Second, 2, 1, 2)
				s.after(pastSession, 1, 1)
			})
		})
	}
}

func TestAControllerThatFallsSilentWithManyOthersIsNotDeposed(t *testing.T) {
	detecting(t, Config{Brokers: 5}, ids{1, 2}, func(s scene) {
		s.ok(s.Pause(1, 5))
		s.after(10*time.Second, 1, 1, 2)
		require.EqualValues(s, 1, s.description().Controller)
	})
}

func TestAVerdictKeepsTheLastISRMemberAndElectsNobodyUnclean(t *testing.T) {
	detecting(t, Config{Brokers: 3, Controllers: 1, Configure: func(cfg *regent.Config) { cfg.Controller.UncleanElection = true }}, ids{1, 2, 3}, func(s scene) {
		s.HoldOut(3)
		s.ok(s.Kill(s.Context(), 3))
		s.ok(s.Start(s.Context(), 3))
		s.ok(s.Crash(s.Context(), 2))
		s.after(atOnce, 1, 1)
		s.ok(s.Crash(s.Context(), 1))
		s.after(10*time.Second, 1, 1)
		s.after(pastSession, 3, 3)
	})
}

func TestSeveralVerdictsMoveLeadersButKeepTwoInEachISR(t *testing.T) {
	detecting(t, Config{Brokers: 4, Controllers: 1}, ids{1, 2, 3}, func(s scene) {
		s.ok(s.Crash(s.Context(), 1))
		s.after(atOnce, 2, 2, 3)
		s.ok(s.Crash(s.Context(), 2))
		s.after(atOnce, 3, 2, 3)
		s.ok(s.Start(s.Context(), 1))
		s.after(pastLimit, 1, 1, 3)
	})
}

func TestABrokerThatOnlyTheControllerCannotReachIsGivenNothingNew(t *testing.T) {
	detecting(t, Config{Brokers: 3, Controllers: 1}, ids{1, 2, 3}, func(s scene) {
		s.SetLink(FirstController, 1, Link{Cut: true})
		s.after(10*time.Second, 1, 1, 2, 3)
		require.False(s, s.failures()[1].Verdict)
		require.ErrorContains(s, s.Node(1).Health().Problem, s.Node(1).Address())

		_, err := s.client.CreateTopic(s.Context(), cluster.NewTopic{Name: "b", Assignment: []ids{{1, 2}}})
		s.ok(err)
		require.EqualValues(s, 2, s.description().Topics[1].Partitions[0].Leader)
		// It would not hear of the next leader epoch.
		s.ok(s.Kill(s.Context(), 3))
		s.after(atOnce, 2, 1, 2)
	})
}

func TestAWrongAdvertisedAddressIsNamed(t *testing.T) {
	wrong := func(cfg *regent.Config) {
		if cfg.ID == 2 {
			cfg.Advertise = "127.0.0.1:9"
		}
	}
	detecting(t, Config{Brokers: 2, Configure: wrong}, ids{2, 1}, func(s scene) {
		s.after(0, 1, 1)
		require.ErrorContains(s, s.Node(2).Health().Problem, "127.0.0.1:9")
		require.Contains(s, s.description().Report.Waiting[0].Text, "127.0.0.1:9")
	})
}

func TestTheNextControllerUpholdsAVerdict(t *testing.T) {
	detecting(t, Config{Brokers: 3, Controllers: 3}, ids{1, 2}, func(s scene) {
		s.ok(s.Pause(1))
		s.after(pastLimit, 2, 2)
		given := s.failures()[1]
		for range 2 {
			s.ok(s.Kill(s.Context(), s.description().Controller))
			time.Sleep(atOnce)
			given.ControllerEpoch++
			require.Equal(s, given, s.failures()[1])
		}
	})
}

func TestAFlappingBrokerLeadsAgainLaterEachTime(t *testing.T) {
	detecting(t, Config{Brokers: 3}, ids{2, 3}, func(s scene) {
		for _, hold := range []time.Duration{0, 10 * time.Second, 20 * time.Second} {
			s.ok(s.Pause(2))
			s.after(pastLimit, 3, 3)
			s.ok(s.Resume(2))
			if hold > 0 {
				s.after(hold-time.Second, 3, 2, 3)
			}
			s.after(3*time.Second, 2, 2, 3)
		}
	})
}

func TestAnOutageOfTheStoreGivesNoVerdict(t *testing.T) {
	for _, outage := range []Outage{StoreStopped, StoreFrozen} {
		detecting(t, Config{Brokers: 3}, ids{2, 3}, func(s scene) {
			epoch := s.stored().LeaderEpoch
			s.SetOutage(outage)
			time.Sleep(pastSession)
			s.SetOutage(StoreUp)
			s.after(pastSession, 2, 2, 3)
			require.Equal(s, epoch, s.stored().LeaderEpoch)
		})
	}
}

func TestTheEndOfAMassSilenceGivesNoVerdict(t *testing.T) {
	detecting(t, Config{Brokers: 5}, ids{2, 3}, func(s scene) {
		s.ok(s.Pause(2, 5))
		time.Sleep(8 * time.Second)
		s.ok(s.Resume(5))
		s.after(time.Second, 2, 2, 3)
		s.ok(s.Resume(2))
		time.Sleep(pastLimit)
		require.Zero(s, s.Node(1).ControllerStats().Verdicts)
	})
}

func TestAVerdictLapsesUnderAControllerThatWouldNeverLiftIt(t *testing.T) {
	detecting(t, Config{Brokers: 3, Controllers: 1}, ids{2, 3}, func(s scene) {
		s.ok(s.Pause(2))
		s.after(pastLimit, 3, 3)
		s.ok(s.Kill(s.Context(), FirstController))
		s.ok(s.Resume(2))
		_, err := s.hand.Commit(s.Context(), coord.CreateEphemeral(layout.Controller, layout.EncodeClaim(layout.Claim{Broker: 7}, time.Now())))
		s.ok(err)
		time.Sleep(pastLimit)
		require.Empty(s, s.failures())
		require.NoError(s, s.Node(2).Health().Problem)
	})
}

func TestALastMemberWithAVerdictIsNotSafeToStop(t *testing.T) {
	detecting(t, Config{Brokers: 3}, ids{2}, func(s scene) {
		s.ok(s.Pause(2))
		s.after(pastLimit, 2, 2)
		check, err := s.client.SafeToStop(s.Context(), 2)
		s.ok(err)
		require.False(s, check.Safe)
	})
}

func TestNobodyIsElectedUncleanWhileAnISRMemberMayBeAlive(t *testing.T) {
	detecting(t, Config{Brokers: 3, Controllers: 1}, ids{1, 2, 3}, func(s scene) {
		s.HoldOut(3)
		s.ok(s.Kill(s.Context(), 3))
		s.ok(s.Start(s.Context(), 3))
		s.SetLink(FirstController, 2, Link{Cut: true})
		time.Sleep(pastLimit)
		s.ok(s.Kill(s.Context(), 1))
		s.after(atOnce, cluster.NoBroker, 2)
		_, _ = s.client.ElectLeaders(s.Context(), cluster.UncleanElection, scenePartition) // The stored state is the judge.
		s.after(atOnce, cluster.NoBroker, 2)
	})
}

func TestAControllerNamesItsOwnWrongAddress(t *testing.T) {
	configure := func(cfg *regent.Config) {
		if cfg.ID == 1 {
			cfg.Advertise = "127.0.0.1:9"
		} else {
			cfg.Role = regent.RoleBroker
		}
	}
	synctest.Test(t, func(t *testing.T) {
		c := Start(t, Config{DetectFailures: true, Configure: configure})
		require.NoError(t, c.Start(t.Context(), 1, 2))
		time.Sleep(pastLimit)
		require.ErrorContains(t, c.Node(1).Health().Problem, "127.0.0.1:9")
		require.Equal(t, 1, c.Node(1).ControllerStats().UnreachableNodes)
	})
}

func TestAWitnessTriesOnlyWhatTheStoreNames(t *testing.T) {
	detecting(t, Config{Brokers: 3}, ids{2, 3}, func(s scene) {
		conn, err := s.Transport().Dial(s.Context(), s.Node(3).Address())
		s.ok(err)
		defer func() { _ = conn.Close() }()
		for process, want := range map[cluster.ProcessID]cluster.Finding{s.description().Brokers[1].Process: cluster.Answers, "unknown": ""} {
			resp, err := cluster.Call(s.Context(), conn, &cluster.WitnessRequest{Broker: 2, Process: process})
			s.ok(err)
			require.Equal(s, want, resp.Finding)
		}
	})
}
