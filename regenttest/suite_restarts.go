package regenttest

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

func restartTests() []clusterTest {
	tests := []clusterTest{{"a rolling restart never leaves a partition leaderless", rollingRestart}}
	for name, work := range map[string]func(*story){"deletion": deleteAll, "reassignment": moveAll, "controlled shutdown": handAllOver} {
		tests = append(tests, variants("a crash after any write loses nothing/"+name, func(s *story, batch int) {
			crashAfterEachWrite(s, batch, work)
		}, map[string]int{"whole batches": 0, "batches of one": 1})...)
	}
	return tests
}

func rollingRestart(s *story) {
	const partitions = 1000
	brokers := ids{1, 2, 3, 4, 5}
	s.beginSharing(rebalanceEvery(24*time.Hour), 1, brokers[1:]...)
	_, err := s.admin.CreateTopic(s.ctx, cluster.NewTopic{Name: "t", Partitions: partitions, ReplicationFactor: 3})
	s.ok(err)
	s.settle()
	s.history.forget()
	for _, id := range brokers {
		s.shutDown(id)
		for _, p := range s.describe().Topics[0].Partitions {
			require.NotContains(s, p.ISR, id, "partition %d", p.ID)
		}
		s.start(id)
		s.settle()
	}
	s.until("every partition has its preferred leader", func() bool {
		return !slices.ContainsFunc(s.describe().Topics[0].Partitions, func(p cluster.Partition) bool { return p.Leader != p.Replicas[0] })
	})
	s.settle()
	states := s.states()
	require.GreaterOrEqual(s, len(states), 6*partitions, "each replica leaves and joins")
	for _, state := range states {
		require.Contains(s, state.ISR, state.Leader)
	}
}

// crashAfterEachWrite runs work again and again, killing the controller after its
// first write, then after its second, until it gets through. The work starts
// from topic t, checks its own end state, and leaves brokers 1 to 4 running.
func crashAfterEachWrite(s *story, batch int, work func(*story)) {
	s.beginWith(func(cfg *regent.Config) { cfg.Controller.MaxBatch = batch }, 1, 2, 3, 4)
	s.start(nodeB)
	for last := int64(1); ; last++ {
		s.Logf("crashing after write %d", last)
		s.create("t", ids{1, 2}, ids{2, 1}, ids{1, 3})
		active, epoch, err := s.c.AwaitController(s.ctx)
		s.ok(err)
		var writes atomic.Int64
		s.c.InterceptWrites(func(id cluster.BrokerID, ops []coord.Op) Fate {
			// The report is written by the clock, and would make the count vary.
			if id == active && !touches(ops, layout.Report) && writes.Add(1) == last {
				return CrashAfter
			}
			return Deliver
		})
		work(s)
		if writes.Swap(last) < last {
			require.Greater(s, last, int64(1), "the work writes")
			return
		}
		s.expectController(epoch + 1)
		s.start(active)
		if s.hasTopic("t") {
			deleteAll(s)
		}
	}
}

func deleteAll(s *story) {
	_, err := s.admin.DeleteTopic(s.ctx, "t")
	s.ok(err)
	s.awaitDeleted("t")
	require.Empty(s, s.held(1)+s.held(2)+s.held(3)+s.held(4), "the topic's nodes outlast its replicas")
	s.settle()
}

func moveAll(s *story) {
	s.putPlan(move("t-0", 3, 4), move("t-1", 2, 4), move("t-2", 3))
	s.awaitGone(layout.ReassignPartitions)
	s.settle()
	for p, facts := range []string{
		"leader 3, isr [3 4], replicas [3 4]", "leader 2, isr [2 4], replicas [2 4]", "leader 3, isr [3], replicas [3]",
	} {
		s.ok(s.matches(s.ctx, fmt.Sprint("t-", p), facts+", adding [], removing [], queued []"))
	}
	for id, replicas := range map[cluster.BrokerID]string{1: "", 2: "t-1", 3: "t-0 t-2", 4: "t-0 t-1"} {
		s.expectHeld(replicas, id)
	}
}

func handAllOver(s *story) {
	s.shutDown(1)
	for p, facts := range []string{"leader 2, isr [2]", "leader 2, isr [2]", "leader 3, isr [3]"} {
		s.ok(s.matches(s.ctx, fmt.Sprint("t-", p), facts+", epoch 1"))
	}
	s.start(1)
	s.settle()
	s.ok(s.matches(s.ctx, "t-0", "leader 2, isr [1 2], epoch 1"))
}
