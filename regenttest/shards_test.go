package regenttest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/regenttest/internal/fault"
)

const (
	shardTopic = "s"
	shardLease = 10 * time.Second
)

var firstShard = cluster.TopicPartition{Topic: shardTopic}

// shardScene is a scene whose brokers flush for a while after each role as a shard's owner.
type shardScene struct {
	scene
	*shardLog
}

type shardLog struct {
	mu    sync.Mutex
	flush time.Duration
	runs  []*shardRunLog
	kinds map[broker.Kind]int
}

// shardRunLog is one run of the work. Its times are zero until they have come.
type shardRunLog struct {
	*broker.Change
	by                     cluster.BrokerID
	began, ended, returned time.Time
}

func (l *shardLog) handler(id cluster.BrokerID) broker.Handler {
	return broker.HandlerFunc(func(ctx context.Context, u broker.Update) {
		broker.Dataless{}.Handle(ctx, u)
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, c := range u.Changes {
			if c.Topic != shardTopic {
				continue
			}
			if l.kinds[c.Kind]++; c.Kind == broker.Lead {
				c.Go(func(role context.Context, ready func()) error {
					run := &shardRunLog{Change: c, by: id}
					l.note(func() { run.began, l.runs = time.Now(), append(l.runs, run) })
					ready()
					<-role.Done()
					var flush time.Duration
					l.note(func() { run.ended, flush = time.Now(), l.flush })
					time.Sleep(flush)
					l.note(func() { run.returned = time.Now() })
					return nil
				})
			}
		}
	})
}

func (l *shardLog) note(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

// runsOf returns those of one shard, oldest first.
func (l *shardLog) runsOf(p cluster.PartitionID) (runs []shardRunLog) {
	l.note(func() {
		for _, run := range l.runs {
			if run.Partition == p {
				runs = append(runs, *run)
			}
		}
	})
	return runs
}

func withShards(t *testing.T, flush time.Duration, configure func(*regent.Config), play func(shardScene)) {
	log := &shardLog{flush: flush, kinds: map[broker.Kind]int{}}
	inSceneOf(t, Config{Brokers: 3, Controllers: 1, Deltas: true, Handler: log.handler, Configure: configure}, func(s scene) {
		play(shardScene{s, log})
		s.ok(s.Close())
		time.Sleep(flush) // for work that outlasts its node
	})
}

// create makes shards, or without a count one on broker 1.
func (s shardScene) create(kind cluster.SingleOwner, count int32) {
	t := cluster.NewTopic{Name: shardTopic, Partitions: count, SingleOwner: &kind}
	if count == 0 {
		t.Assignment = [][]cluster.BrokerID{{1}}
	}
	_, err := s.client.CreateTopic(s.Context(), t)
	s.ok(err)
	s.rest()
}

func (s shardScene) handOver(to cluster.BrokerID) {
	conn, err := s.network.Dial(s.Context(), s.Node(s.active()).Address())
	s.ok(err)
	defer func() { _ = conn.Close() }()
	resp, err := cluster.Call(s.Context(), conn, &cluster.ReassignRequest{Moves: []cluster.Move{{TopicPartition: firstShard, Replicas: []cluster.BrokerID{to}}}})
	s.ok(err)
	s.ok(resp.Results[0].Err)
}

// counts returns how many shards run on each of brokers 1 to 4.
func (s shardScene) counts() (counts [4]int) {
	s.note(func() {
		for _, run := range s.runs {
			if run.ended.IsZero() {
				counts[run.by-1]++
			}
		}
	})
	return counts
}

func (s shardScene) reportText() string { return fmt.Sprint(s.description().Report) }

func TestAnotherControllerFinishesAHandover(t *testing.T) {
	withShards(t, 20*time.Second, nil, func(s shardScene) {
		s.create(cluster.SingleOwner{}, 0)
		s.handOver(2)
		s.rest()
		require.Contains(s, s.reportText(), "handover to broker 2 waits for broker 1 to finish")
		require.True(s, s.runsOf(0)[0].Held(), "an owner holds its shard while it flushes")
		s.unseen(func() {})
		s.rest()
		runs := s.runsOf(0)
		require.Len(s, runs, 2)
		require.Equal(s, []any{cluster.BrokerID(2), cluster.LeaderEpoch(1), runs[0].returned}, []any{runs[1].by, runs[1].LeaderEpoch, runs[1].began})
		require.False(s, runs[0].Held())
		require.Equal(s, map[broker.Kind]int{broker.Lead: 2, broker.Stop: 1}, s.kinds, "nobody follows, and nobody deletes")
		require.Empty(s, slices.DeleteFunc(s.Node(1).Roles(), func(r broker.Role) bool { return r.Topic != shardTopic }))
	})
}

func TestAHandoverThatIsCalledOffKeepsTheToken(t *testing.T) {
	withShards(t, 20*time.Second, nil, func(s shardScene) {
		s.create(cluster.SingleOwner{}, 0)
		s.handOver(2)
		s.rest()
		s.handOver(1)
		time.Sleep(time.Minute)
		runs := s.runsOf(0)
		require.Len(s, runs, 2)
		require.Equal(s, []any{cluster.BrokerID(1), cluster.LeaderEpoch(0), runs[0].returned}, []any{runs[1].by, runs[1].LeaderEpoch, runs[1].began})
	})
}

func TestAMissedReleaseTimeoutIsReportedAndALeaseIsWaitedOut(t *testing.T) {
	for _, lease := range []time.Duration{0, shardLease} {
		withShards(t, time.Hour, nil, func(s shardScene) {
			s.create(cluster.SingleOwner{ReleaseTimeout: 3 * time.Second, Lease: lease}, 0)
			s.handOver(2)
			time.Sleep(time.Minute)
			runs := s.runsOf(0)
			require.Len(s, runs, 2)
			require.Equal(s, []any{cluster.BrokerID(2), 3*time.Second + lease}, []any{runs[1].by, runs[1].began.Sub(runs[0].ended)})
			require.False(s, runs[0].Held())
			require.Contains(s, s.reportText(), "broker 1 did not finish within the release timeout")
		})
	}
}

func TestAnOwnerThatHearsNothingStopsBeforeItsSuccessorStarts(t *testing.T) {
	withShards(t, 0, nil, func(s shardScene) {
		s.create(cluster.SingleOwner{Lease: shardLease}, 0)
		// It still reaches the store, so only the revocation keeps it from renewing.
		s.InterceptWrites(func(_ cluster.BrokerID, ops []coord.Op) Fate {
			if ops[len(ops)-1].Path == layout.BrokerPath(1) {
				return LoseRequest
			}
			return Deliver
		})
		s.write(coord.Delete(layout.BrokerPath(1), coord.AnyVersion))
		time.Sleep(time.Minute)
		runs := s.runsOf(0)
		require.Len(s, runs, 2)
		require.NotEqual(s, runs[0].by, runs[1].by)
		require.True(s, !runs[0].ended.IsZero() && runs[0].ended.Before(runs[1].began))
	})
}

func TestTheWaitForALeaseStartsAgainAfterATakeover(t *testing.T) {
	withShards(t, 0, nil, func(s shardScene) {
		s.create(cluster.SingleOwner{Lease: time.Minute}, 0)
		s.ok(s.Kill(s.Context(), 1))
		time.Sleep(40 * time.Second)
		require.Contains(s, s.reportText(), "has no owner until its last owner's lease has ended")
		takeover := time.Now()
		s.unseen(func() {})
		time.Sleep(2 * time.Minute)
		require.GreaterOrEqual(s, s.runsOf(0)[1].began.Sub(takeover), time.Minute)
	})
}

func TestAnOutageOfTheStoreSuspendsOnlyLeasedShards(t *testing.T) {
	for lease, runs := range map[time.Duration]int{0: 1, shardLease: 2} {
		withShards(t, 0, nil, func(s shardScene) {
			s.create(cluster.SingleOwner{Lease: lease}, 0)
			s.SetOutage(StoreStopped)
			time.Sleep(shardLease)
			require.Equal(s, lease == 0, s.runsOf(0)[0].Held())
			s.SetOutage(StoreUp)
			s.rest()
			require.Len(s, s.runsOf(0), runs)
			last := s.runsOf(0)[runs-1]
			require.Equal(s, []any{cluster.BrokerID(1), cluster.LeaderEpoch(0), true}, []any{last.by, last.LeaderEpoch, last.Held()})
		})
	}
}

func TestShardsFollowCapacitiesAndWhoServesThem(t *testing.T) {
	configure := func(cfg *regent.Config) {
		cfg.Capacity, cfg.Serves = map[cluster.BrokerID]float64{2: 2}[cfg.ID], map[cluster.BrokerID][]string{3: {"other"}}[cfg.ID]
	}
	withShards(t, time.Second, configure, func(s shardScene) {
		s.create(cluster.SingleOwner{}, 60)
		require.Equal(s, [4]int{20, 40}, s.counts())

		s.ok(s.Start(s.Context(), 4))
		time.Sleep(surveyAndOneFlush)
		require.Equal(s, 4, s.counts()[3], "the default pace is four at a time to one broker")
		s.rest()
		require.Equal(s, [4]int{15, 30, 0, 15}, s.counts())

		s.ok(s.client.SetCordon(s.Context(), 1, cluster.Draining))
		s.rest()
		require.Equal(s, [4]int{0, 40, 0, 20}, s.counts())

		// A failover has no pace, no brake and no regard for a cordon.
		s.ok(s.Kill(s.Context(), 2, 4))
		time.Sleep(time.Second)
		require.Equal(s, [4]int{60}, s.counts())
		check, err := s.client.SafeToStop(s.Context(), 1)
		s.ok(err)
		require.Contains(s, check.Stranded, firstShard)

		s.ok(s.Kill(s.Context(), 1))
		s.rest()
		require.Contains(s, s.reportText(), "has no owner, since no live node serves its topic")
		s.ok(s.Start(s.Context(), 4))
		s.rest()
		require.Equal(s, [4]int{3: 60}, s.counts())
		require.Zero(s, s.Node(FirstController).ControllerStats().UncleanElections)
	})
}

const surveyAndOneFlush = 1500 * time.Millisecond

func TestShardsAreSpreadByTheirLoads(t *testing.T) {
	withShards(t, 0, nil, func(s shardScene) {
		s.create(cluster.SingleOwner{}, 30)
		for range 10 {
			for id := range cluster.BrokerID(3) {
				for p := range cluster.PartitionID(30) {
					load := cluster.Load{"requests": 1}
					if p == 0 {
						load["requests"] = 15
					}
					s.ok(s.Node(id+1).ReportLoad(cluster.TopicPartition{Topic: shardTopic, Partition: p}, load, nil))
				}
			}
			time.Sleep(30 * time.Second)
		}
		hot := s.runsOf(0)
		require.Equal(s, 1, s.counts()[hot[len(hot)-1].by-1], "the owner of the hot shard has it alone, among %v", s.counts())
	})
}

func TestAFailedShardGoesToAnotherNode(t *testing.T) {
	withShards(t, 0, nil, func(s shardScene) {
		s.create(cluster.SingleOwner{}, 0)
		s.Node(1).ReportFailed(firstShard, errors.New("its database refuses"))
		s.rest()
		runs := s.runsOf(0)
		require.Len(s, runs, 2)
		require.NotEqual(s, cluster.BrokerID(1), runs[1].by)
	})
}

func TestTheFirstSingleOwnerTopicWaitsForEveryNode(t *testing.T) {
	var old cluster.Transport
	configure := func(cfg *regent.Config) { cfg.Transport = old }
	withShards(t, 0, configure, func(s shardScene) {
		try := func() (format string, err error) {
			s.rest()
			_, err = s.client.CreateTopic(s.Context(), cluster.NewTopic{Name: shardTopic, SingleOwner: &cluster.SingleOwner{}})
			node, readErr := s.hand.Get(s.Context(), layout.Format)
			s.ok(readErr)
			return string(node.Data), err
		}
		s.ok(s.Kill(s.Context(), 1, 2, 3))
		old = fault.Without(s.network, cluster.FeatureSingleOwner)
		s.ok(s.Start(s.Context(), 2, 3))
		old = nil
		_, err := try()
		require.ErrorContains(s, err, "nodes [2 3] lack it", "broker 1 is down, and had the feature")

		s.ok(s.Kill(s.Context(), 2, 3))
		s.ok(s.Start(s.Context(), 1))
		s.unseen(func() {})
		format, err := try()
		require.ErrorContains(s, err, "nodes [2] lack it", "only broker 2 holds a replica")
		require.JSONEq(s, `{"version":1}`, format)

		_, err = s.client.RemoveBroker(s.Context(), 2)
		s.ok(err)
		format, err = try()
		s.ok(err)
		require.JSONEq(s, `{"version":2}`, format)
	})
}

func TestARepairKeepsATopicsSingleOwners(t *testing.T) {
	withShards(t, 0, nil, func(s shardScene) {
		s.create(cluster.SingleOwner{Lease: shardLease}, 0)
		s.toStandby(func() { s.damage(layout.TopicPath(shardTopic)); s.damage(layout.StatePath(shardTopic, 0)) })
		plan, err := s.client.PlanRepair(s.Context(), shardTopic)
		s.ok(err)
		s.ok(s.client.Repair(s.Context(), plan))
		time.Sleep(time.Minute)
		runs := s.runsOf(0)
		require.Len(s, runs, 2)
		require.True(s, runs[1].Held() && runs[1].LeaderEpoch > runs[0].LeaderEpoch && runs[0].ended.Before(runs[1].began))
	})
}

func TestWhatMakesNoSenseForShardsIsRefused(t *testing.T) {
	withShards(t, 0, nil, func(s shardScene) {
		s.create(cluster.SingleOwner{}, 3)
		_, err := s.client.ExpandTopic(s.Context(), cluster.Expansion{Name: shardTopic, Partitions: 4})
		require.ErrorContains(s, err, "keeps its count")
		_, err = s.client.Reassign(s.Context(), []cluster.Move{{TopicPartition: firstShard, Replicas: []cluster.BrokerID{2, 3}}}, client.Pace{})
		require.ErrorContains(s, err, "a shard has one owner")
		_, err = s.client.GeneratePlan(s.Context(), client.Goal{Topics: []string{shardTopic}})
		require.ErrorContains(s, err, "spreads those by itself")
		_, err = s.client.CreateTopic(s.Context(), cluster.NewTopic{Name: "b", ReplicationFactor: 2, SingleOwner: &cluster.SingleOwner{}})
		require.ErrorIs(s, err, cluster.ErrInvalidReplicationFactor)
		_, err = s.client.CreateTopic(s.Context(), cluster.NewTopic{Name: "b", SingleOwner: &cluster.SingleOwner{Lease: time.Millisecond}})
		require.ErrorContains(s, err, "the lease is 1ms")

		s.ok(s.client.ChangeSettings(s.Context(), cluster.SettingsChange{
			Entity: cluster.Entity{Type: cluster.TopicEntity, Name: shardTopic}, Edits: []cluster.Edit{{Key: cluster.SettingMinISR, Value: "2"}},
		}))
		s.rest()
		require.Empty(s, s.description().Status().UnderMinimum)
		check, err := s.client.SafeToStop(s.Context(), 3)
		s.ok(err)
		require.True(s, check.Safe && s.Node(3).SafeToStop() == nil)
	})
}

// The topic is replicated here. Its one replica has nowhere to go, so its role ends only with the node.
func TestShutdownWaitsForWorkAsLongAsItsCallerAllows(t *testing.T) {
	for allowed, flushes := range map[time.Duration]bool{time.Minute: true, 6 * time.Second: false} {
		withShards(t, 8*time.Second, nil, func(s shardScene) {
			s.createAs(shardTopic, []cluster.BrokerID{1})
			s.rest()
			ctx, cancel := context.WithTimeout(s.Context(), allowed)
			defer cancel()
			_, err := s.Node(1).Shutdown(ctx)
			require.Equal(s, []bool{flushes, flushes}, []bool{err == nil, !s.runsOf(0)[0].returned.IsZero()}, "%v", err)
		})
	}
}

func TestAShardThatFailsOnTheOnlyNodeIsReported(t *testing.T) {
	withShards(t, 0, nil, func(s shardScene) {
		s.create(cluster.SingleOwner{}, 0)
		s.ok(s.Kill(s.Context(), 2, 3))
		s.Node(1).ReportFailed(firstShard, errors.New("its database refuses"))
		s.rest()
		require.Contains(s, s.reportText(), "has failed on broker 1, and no other live node serves its topic")
		s.Node(1).ReportHealthy(firstShard)
		s.rest()
		require.Equal(s, [4]int{1}, s.counts())
	})
}

func TestAShardThatFailsEverywhereStopsNoSpreading(t *testing.T) {
	withShards(t, 0, nil, func(s shardScene) {
		s.create(cluster.SingleOwner{}, 40)
		for second := range 60 {
			if second == 10 {
				s.ok(s.Start(s.Context(), 4))
			}
			for _, id := range s.Running() {
				s.Node(id).ReportFailed(firstShard, errors.New("its data is bad"))
			}
			time.Sleep(time.Second)
		}
		require.InDelta(s, 10, s.counts()[3], 1)
	})
}

func TestAHandoverWhoseSuccessorDies(t *testing.T) {
	for name, tc := range map[string]struct {
		flush time.Duration
		owner cluster.BrokerID
		token cluster.LeaderEpoch
	}{"leaves the owner its token": {5 * time.Second, 1, 0}, "passes over an owner that is stuck": {time.Hour, 3, 1}} {
		withShards(t, tc.flush, nil, func(s shardScene) {
			s.create(cluster.SingleOwner{}, 0)
			s.handOver(2)
			s.ok(s.Kill(s.Context(), 2))
			time.Sleep(time.Minute)
			runs := s.runsOf(0)
			require.Len(s, runs, 2, name)
			require.Equal(s, []any{tc.owner, tc.token}, []any{runs[1].by, runs[1].LeaderEpoch}, name)
		})
	}
}

func TestADeletionWaitsOutTheLeaseOfAnEarlierProcess(t *testing.T) {
	withShards(t, 0, nil, func(s shardScene) {
		s.create(cluster.SingleOwner{Lease: time.Minute}, 0)
		killed := time.Now()
		s.ok(s.Kill(s.Context(), 1))
		s.ok(s.Start(s.Context(), 1))
		deleted, err := s.client.DeleteTopic(s.Context(), shardTopic)
		s.ok(err)
		s.ok(s.client.AwaitDeletion(s.Context(), deleted))
		require.GreaterOrEqual(s, time.Since(killed), time.Minute)
	})
}
