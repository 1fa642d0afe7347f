package regenttest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
)

func TestACrashedBrokerTakesItsIDAgainAtOnce(t *testing.T) {
	restart := func(s scene, id cluster.BrokerID) time.Duration {
		began := time.Now()
		s.ok(s.Start(s.Context(), id))
		return time.Since(began)
	}
	t.Run("alone, as the controller", func(t *testing.T) {
		detecting(t, Config{Brokers: 1}, ids{1}, func(s scene) {
			s.ok(s.Crash(s.Context(), 1))
			require.Less(s, restart(s, 1), time.Second)
			time.Sleep(atOnce)
			require.True(s, s.Node(1).Health().InSync)
			s.after(pastSession, 1, 1)
			require.True(s, s.Node(1).Health().Registered, "the old session's end takes nothing with it")
		})
	})
	t.Run("but not with data on storage that has no id", func(t *testing.T) {
		anonymous := func(cfg *regent.Config) {
			cfg.StorageID, cfg.Handler = "", broker.HandlerFunc(func(ctx context.Context, u broker.Update) { broker.Dataless{}.Handle(ctx, u) })
		}
		detecting(t, Config{Brokers: 3, Configure: anonymous}, ids{2, 3}, func(s scene) {
			s.ok(s.Crash(s.Context(), 2))
			require.Greater(s, restart(s, 2), 10*time.Second)
		})
	})
	t.Run("but not with other storage", func(t *testing.T) {
		detecting(t, Config{Brokers: 3}, ids{2, 3}, func(s scene) {
			s.ok(s.Crash(s.Context(), 2))
			s.ok(s.Wipe(2))
			require.Greater(s, restart(s, 2), 10*time.Second)
		})
	})
}

func TestALiveBrokersIDCannotBeTaken(t *testing.T) {
	for name, tc := range map[string]struct {
		advertise string
		pause     bool
	}{
		"it answers": {}, "its address refuses, but it answers the challenge": {advertise: "127.0.0.1:9"}, "it is only frozen": {pause: true},
	} {
		t.Run(name, func(t *testing.T) {
			var twin regent.Config
			detecting(t, Config{Brokers: 3, Configure: func(cfg *regent.Config) {
				if cfg.ID == 2 {
					twin, cfg.Advertise = regent.Config{ID: 2, Listen: "twin:9092", StorageID: cfg.StorageID}, tc.advertise
				}
			}}, ids{1, 3}, func(s scene) {
				epoch := s.Node(2).Epoch()
				if twin.Transport = s.Transport(); tc.pause {
					s.ok(s.Pause(2))
					time.AfterFunc(5*time.Second, func() { _ = s.Resume(2) })
				}
				_, err := regent.Start(s.Context(), s.Store(), twin)
				require.ErrorContains(s, err, "that process is alive")
				require.Equal(s, epoch, s.Node(2).Epoch())
			})
		})
	}
}

// Brokers that rejoin at once find the sessions of those that died with them still there.
func TestRestartedBrokersStayInTheISRUntilTheFateOfTheLastMemberIsKnown(t *testing.T) {
	for name, tc := range map[string]struct {
		controllers int
		takeovers   int
	}{"with no controller left": {}, "under a controller that survives": {controllers: 1}, "across takeovers": {3, 2}} {
		for _, alive := range []bool{false, true} {
			t.Run(name+map[bool]string{false: ", it has died", true: ", it was frozen"}[alive], func(t *testing.T) {
				detecting(t, Config{Brokers: 3, Controllers: tc.controllers}, ids{1, 2, 3}, func(s scene) {
					s.ok(s.Pause(3))
					time.Sleep(2 * time.Second)
					s.ok(s.Crash(s.Context(), 1, 2))
					s.ok(s.Start(s.Context(), 1, 2))
					for range tc.takeovers {
						time.Sleep(time.Second)
						s.ok(s.Kill(s.Context(), s.description().Controller))
					}
					time.Sleep(pastLimit)
					p := s.stored()
					require.Contains(s, ids{3, cluster.NoBroker}, p.Leader)
					require.Greater(s, len(p.ISR), 1)
					if s.HoldOut(1, 2); alive {
						s.ok(s.Resume(3))
						s.after(time.Second, 3, 3)
						return
					}
					s.ok(s.Kill(s.Context(), 3))
					time.Sleep(time.Second)
					require.Contains(s, ids{1, 2}, s.stored().Leader)
				})
			})
		}
	}
}
