package regenttest

import (
	"errors"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/layout"
)

func leaderTests() []clusterTest {
	return slices.Concat(
		[]clusterTest{
			{"a preferred election waits for nobody", preferredElection},
			{"a joining broker gets its leaderships back", rebalanceOnJoin},
			{"the periodic rebalance keeps to its threshold", periodicRebalance},
		},
		variants("an unclean election", uncleanElection, map[string]func(*story){
			"by request":       func(s *story) { s.ok(s.elect(cluster.UncleanElection, "t-0")) },
			"by topic setting": func(s *story) { s.set(topicEntity("t"), cluster.SettingUncleanElection, "true") },
			"by cluster default": func(s *story) {
				s.set(cluster.Entity{Type: cluster.BrokerEntity, Name: cluster.DefaultEntity}, cluster.SettingUncleanElection, "true")
			},
		}),
	)
}

func isrTests() []clusterTest {
	return slices.Concat(
		[]clusterTest{
			{"bad ISR requests change nothing", badISRRequests},
			{"a late request for an emptied follower is refused", lateISRRequest},
			{"a failed replica goes offline until it is healthy", failedReplica},
		},
		variants("an ISR write of unknown outcome is never called refused", unknownISRWrite, map[string]Fate{
			"reply lost": LoseReply, "request lost": LoseRequest, "lands late": LandLate,
		}),
	)
}

// beginShrunk leaves t-0 on [1 2] with 2 stopped, at leader epoch 1.
func (s *story) beginShrunk() {
	s.Helper()
	s.begin(1, 2)
	s.create("t", ids{1, 2})
	s.kill(2)
	s.endsAs("t-0", "leader 1, isr [1], epoch 1")
}

// beginOffline goes on until only 2 runs, and t-0 waits for 1 at leader epoch 2.
func (s *story) beginOffline() {
	s.Helper()
	s.beginShrunk()
	s.kill(1)
	s.expect("t-0", "leader -1")
	s.start(2)
	s.endsAs("t-0", "leader -1, isr [1], epoch 2")
}

func holdISRRequests() Link { return Link{Hold: true, Only: isA[*cluster.AlterPartitionRequest]} }

func uncleanElection(s *story, allow func(*story)) {
	s.beginOffline()
	s.c.SetLink(2, nodeA, holdISRRequests())
	allow(s)
	s.expect("t-0", "leader 2, isr [2], epoch 3, recovering true, controller 1")
	if s.backend.Layout != cluster.LayoutCompact {
		assert.Contains(s, s.read(s.statePath("t-0")), `"leader_recovery_state":1`)
	}
	s.expectLog("[WARN]", "node-9001", "unclean")

	grow := s.proposal("t-0", 2, 1)
	grow.Changes[0].Recovering = true
	assert.ErrorIs(s, ask(s, grow).Results[0].Err, cluster.ErrInvalidRequest)
	assert.ErrorIs(s, s.elect(cluster.UncleanElection, "t-0"), cluster.ErrElectionNotNeeded)

	s.c.SetLink(2, nodeA, Link{})
	s.endsAs("t-0", "leader 2, isr [2], epoch 3, recovering false")
}

func preferredElection(s *story) {
	s.begin(1, 2)
	s.create("t", ids{1, 2})
	s.shutDown(1)
	s.putPreferredElection("t-0")
	s.awaitGone(layout.PreferredElection)
	assert.ErrorIs(s, s.elect(cluster.PreferredElection, "t-0"), cluster.ErrPreferredLeaderNotAvailable)

	s.start(1)
	s.endsAs("t-0", "leader 2, isr [1 2], epoch 1")
	s.putPreferredElection("t-0")
	s.awaitGone(layout.PreferredElection)
	s.endsAs("t-0", "leader 1, isr [1 2], epoch 2")
	assert.ErrorIs(s, s.elect(cluster.PreferredElection, "t-0"), cluster.ErrElectionNotNeeded)
}

func rebalanceEvery(interval time.Duration) func(*regent.Config) {
	return func(cfg *regent.Config) {
		cfg.Controller.DisableAutoRebalance, cfg.Controller.RebalanceInterval = false, interval
	}
}

func rebalanceOnJoin(s *story) {
	s.beginWith(rebalanceEvery(24*time.Hour), 1, 2)
	// One partition in twenty is below the periodic task's threshold, so not even
	// a controller's first round would move it.
	s.create("t", ids{1, 2})
	s.create("solo", slices.Repeat([]ids{{1}}, 19)...)
	s.kill(1)
	s.expect("t-0", "leader 2")
	s.c.HoldOut(1)
	s.start(1)
	s.endsAs("t-0", "leader 2, isr [2], epoch 1")
	s.c.HoldOut()
	s.endsAs("t-0", "leader 1, isr [1 2], epoch 2")
}

func periodicRebalance(s *story) {
	s.beginWith(rebalanceEvery(200*time.Millisecond), 1, 2, 3, 4)
	time.Sleep(2 * time.Second) // brokers that have only just joined are exempt from the threshold

	// Reordering replicas changes the preferred leader, but not the leader.
	s.create("within", append([]ids{{2, 1}}, slices.Repeat([]ids{{1, 2}}, 9)...)...)
	s.create("beyond", append([]ids{{4, 3}}, slices.Repeat([]ids{{3, 4}}, 8)...)...)
	s.ok(s.reassign("within-0", 1, 2))
	s.ok(s.reassign("beyond-0", 3, 4))
	s.endsAs("beyond-0", "leader 3, epoch 2")
	s.endsAs("within-0", "leader 2, replicas [1 2], epoch 1")
}

func badISRRequests(s *story) {
	s.beginShrunk()
	before := s.node(s.statePath("t-0"))
	assert.ErrorIs(s, ask(s, s.proposal("t-0", 1, 2)).Results[0].Err, cluster.ErrIneligibleReplica)
	assert.ErrorIs(s, ask(s, s.proposal("t-0", 1, 7)).Results[0].Err, cluster.ErrInvalidRequest)
	for epoch, want := range map[cluster.LeaderEpoch]error{0: cluster.ErrFencedLeaderEpoch, 2: cluster.ErrNotController} {
		req := s.proposal("t-0", 1)
		req.Changes[0].LeaderEpoch = epoch
		assert.ErrorIs(s, ask(s, req).Results[0].Err, want, "leader epoch %d", epoch)
	}
	stale := s.proposal("t-0", 1)
	stale.BrokerEpoch--
	_, err := call(s, nodeA, stale)
	assert.ErrorIs(s, err, cluster.ErrStaleBrokerEpoch)
	assert.Equal(s, before, s.node(s.statePath("t-0")))
}

func unknownISRWrite(s *story, fate Fate) {
	s.beginShrunk()
	s.c.HoldOut(2)
	s.start(2)
	s.settle()
	written := s.trap(nodeA, s.statePath("t-0"), func() Fate { return fate })
	result := ask(s, s.proposal("t-0", 1, 2)).Results[0]
	written()
	s.c.LandWrites(s.ctx)
	s.ok(result.Err)
	s.endsAs("t-0", "leader 1, isr [1 2], epoch 1")
	assert.Equal(s, s.stored("t-0").PartitionEpoch, result.State.PartitionEpoch)
}

func lateISRRequest(s *story) {
	s.beginShrunk()
	s.c.SetLink(1, nodeA, holdISRRequests())
	s.start(2)
	s.until("the leader asks for 2", func() bool {
		role, _ := s.c.Node(1).Role(partition("t-0"))
		return slices.Contains(role.Proposed, 2)
	})
	s.c.HoldOut(2)
	s.kill(2)
	s.ok(s.c.Wipe(2))
	s.start(2)
	s.expectHeld("t-0", 2)

	s.c.SetLink(1, nodeA, Link{})
	s.expectServed("a refusal of the late request", func(call served) bool {
		resp, ok := call.resp.(*cluster.AlterPartitionResponse)
		return ok && errors.Is(resp.Results[0].Err, cluster.ErrIneligibleReplica)
	})
	s.endsAs("t-0", "leader 1, isr [1], epoch 1")
}

func failedReplica(s *story) {
	s.begin(1, 2)
	s.create("t", ids{1, 2}, ids{1, 2})
	tp := partition("t-0")
	s.c.Node(1).ReportFailed(tp, errors.New("the disk is gone"))
	s.endsAs("t-0", "leader 2, isr [2], epoch 1")
	assert.NotEmpty(s, s.history.written(layout.LogDirEvents))
	s.until("the notice is removed", func() bool { return len(s.children(layout.LogDirEvents)) == 0 })

	// A new controller learns of the failure from the broker's first answer. Until
	// then, only the replica's not catching up keeps it out of the ISR.
	s.c.HoldOut(1)
	s.failOver()
	s.endsAs("t-0", "leader 2, isr [2], epoch 1")
	s.until("the metadata shows the replica offline", func() bool {
		p, _ := s.c.Node(2).Partition(tp)
		return slices.Equal(p.Offline, ids{1})
	})
	assert.ErrorIs(s, ask(s, s.proposal("t-0", 2, 1)).Results[0].Err, cluster.ErrIneligibleReplica)

	s.c.HoldOut()
	s.c.Node(1).ReportHealthy(tp)
	s.endsAs("t-0", "leader 2, isr [1 2], epoch 1")
	s.endsAs("t-1", "leader 1, isr [1 2], epoch 0")
	role, _ := s.c.Node(1).Role(tp)
	require.Equal(s, broker.Follow, role.Kind)
}
