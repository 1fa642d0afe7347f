package regenttest

import (
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/layout"
)

func brokerTests() []clusterTest {
	return slices.Concat(
		[]clusterTest{
			{"a dead leader's partitions go to the first live ISR member", leaderDies},
			{"the controller dies with the leader", controllerDiesWithLeader},
			{"a whole ISR dies and only its leader can return", wholeISRDies},
			{"controlled shutdown stops at the last replica", shutdownToLastReplica},
			{"a partition with nowhere to go does not hang a shutdown", shutdownStranded},
			{"a second process with a live id fails", duplicateID},
			{"a quick restart waits out the old registration", quickRestart},
			{"a broker registers again after each expiry", repeatedExpiry},
			{"an emptied broker is not elected when nobody saw it restart", emptiedUnseen},
			{"an emptied last ISR member is not elected", emptiedLastMember},
			{"a broker with data refuses an empty root", wrongRoot},
			{"a broker without an id is given one", automaticID},
			{"a broker that is cut off delays nobody", cutOffBroker},
			{"repeated and delayed messages change nothing", unreliableLinks},
			{"removing a broker releases what waited for it", removeBroker},
		},
		variants("a restart leaves the ISR", restartUnseen, map[string]bool{"controller paused": false, "no controller": true}),
	)
}

func leaderDies(s *story) {
	s.begin(1, 2, 3, 4)
	s.create("t", ids{1, 2, 4, 3}, ids{3, 1, 2, 4})
	s.kill(2)
	s.expect("t-0", "leader 1, isr [1 3 4], epoch 1")
	s.c.HoldOut(2)
	s.start(2)
	s.settle()

	s.kill(1)
	s.endsAs("t-0", "leader 4, isr [3 4], epoch 2")
	s.expect("t-1", "leader 3, isr [3 4], epoch 2")
	s.c.HoldOut()
	s.start(1)
	s.endsAs("t-0", "leader 4, isr [1 2 3 4], epoch 2")
}

// beginSharing starts brokers that are candidates too, the first as controller.
func (s *story) beginSharing(configure func(*regent.Config), first cluster.BrokerID, others ...cluster.BrokerID) {
	s.Helper()
	s.prepare(configure)
	s.start(first)
	s.expectController(1)
	s.start(others...)
	s.settle()
}

func controllerDiesWithLeader(s *story) {
	s.beginSharing(nil, 0, 1)
	s.create("t", ids{0, 1})
	s.kill(0)
	s.endsAs("t-0", "leader 1, isr [1], epoch 1, controller 2")
}

func wholeISRDies(s *story) {
	s.beginDisplaced()
	s.create("u", ids{1, 2})
	s.ok(s.c.Pause(nodeA))
	s.kill(1, 2)
	s.ok(s.c.Resume(nodeA))
	s.expect("t-0", "leader -1, isr [2], epoch 2")
	s.expect("u-0", "leader -1, isr [1], epoch 1")

	s.start(2)
	s.endsAs("t-0", "leader 2, isr [2], epoch 3")
	s.endsAs("u-0", "leader -1, isr [1], epoch 1")
	s.start(1)
	s.endsAs("u-0", "leader 1, isr [1 2], epoch 2")
}

func shutdownToLastReplica(s *story) {
	s.begin(0, 1, 2)
	s.create("t", ids{0, 1, 2})
	leave := func(id cluster.BrokerID) []cluster.TopicPartition {
		return ask(s, &cluster.ControlledShutdownRequest{Sender: s.sender(id)}).Remaining
	}
	assert.Empty(s, leave(2))
	s.expect("t-0", "leader 0, isr [0 1], epoch 1")
	assert.Empty(s, leave(1))
	s.expect("t-0", "leader 0, isr [0], epoch 2")
	assert.Equal(s, []cluster.TopicPartition{partition("t-0")}, leave(0))

	s.failOver() // the next controller must not take them back in
	s.quiet()
	s.ok(s.matches(s.ctx, "t-0", "leader 0, isr [0], epoch 2"))
}

func shutdownStranded(s *story) {
	s.begin(1, 2, 3)
	s.create("t", ids{1, 2}, ids{1, 3})
	s.kill(2)
	s.endsAs("t-0", "isr [1]")
	stranded := []cluster.TopicPartition{partition("t-0")}
	check, err := s.admin.SafeToStop(s.ctx, 1)
	s.ok(err)
	assert.Equal(s, stranded, check.Stranded)

	remaining, err := s.c.Shutdown(s.ctx, 1)
	s.ok(err)
	assert.Equal(s, stranded, remaining)
	s.endsAs("t-0", "leader -1, isr [1], epoch 2")
	s.expect("t-1", "leader 3, isr [3], epoch 1")
}

// startBeside starts a process that the cluster does not count as one of its
// nodes, and ends it with the test.
func (s *story) startBeside(id cluster.BrokerID, adjust func(*regent.Config)) (*regent.Node, error) {
	cfg := s.c.nodeConfig(id)
	adjust(&cfg)
	p := s.c.newProcess(id)
	s.Cleanup(p.Die)
	err := s.c.launch(s.ctx, p, s.store, cfg)
	return p.node.Load(), err
}

func shortTimeoutFor1(cfg *regent.Config) {
	if cfg.ID == 1 {
		cfg.SessionTimeout = shortTimeout
	}
}

func duplicateID(s *story) {
	s.beginWith(shortTimeoutFor1, 1, 2)
	s.create("t", ids{1, 2})
	registration := s.node(layout.BrokerPath(1))
	_, err := s.startBeside(1, func(cfg *regent.Config) { cfg.SessionTimeout = longTimeout })
	require.ErrorContains(s, err, "already registered")
	assert.Equal(s, registration, s.node(layout.BrokerPath(1)))
	s.endsAs("t-0", "leader 1, isr [1 2], epoch 0")
}

func quickRestart(s *story) {
	s.begin(1, 2)
	s.create("t", ids{1, 2})
	s.ok(s.c.Pause(1)) // to everyone else, a dead process whose session has yet to end
	old := s.node(layout.BrokerPath(1))
	var node *regent.Node
	started := make(chan error, 1)
	go func() {
		var err error
		node, err = s.startBeside(1, func(*regent.Config) {})
		started <- err
	}()
	s.expectLog("node-1", "still registered")
	assert.Equal(s, old, s.node(layout.BrokerPath(1)))

	s.kill(1)
	s.ok(<-started)
	assert.Greater(s, node.Epoch(), cluster.BrokerEpoch(old.Created))
	s.expect("t-0", "leader 2, isr [1 2], epoch 1")
}

func repeatedExpiry(s *story) {
	s.begin(1, 2, 3)
	s.create("t", ids{1, 2, 3})
	node := s.c.Node(1)
	for _, epoch := range []string{"1", "2", "3"} {
		before := node.Epoch()
		s.ok(s.c.Pause(1))
		s.ok(s.c.Expire(s.ctx, 1))
		s.expect("t-0", "leader 2, isr [2 3], epoch "+epoch)
		s.ok(s.c.Resume(1))
		s.endsAs("t-0", "leader 2, isr [1 2 3], epoch "+epoch)
		require.Greater(s, node.Epoch(), before)
	}
}

func restartUnseen(s *story, noController bool) {
	s.begin(1, 2)
	s.create("t", ids{1, 2})
	s.c.HoldOut(1)
	s.ok(s.c.Pause(nodeA))
	s.kill(1)
	s.start(1)
	if noController {
		s.kill(nodeA)
		s.start(nodeB)
	} else {
		s.ok(s.c.Resume(nodeA))
	}
	s.endsAs("t-0", "leader 2, isr [2], epoch 1")
	s.c.HoldOut()
	s.endsAs("t-0", "leader 2, isr [1 2], epoch 1")
}

func emptiedUnseen(s *story) {
	s.beginSharing(nil, 1, 2)
	s.create("t", ids{1, 2})
	s.kill(1, 2)
	s.ok(s.c.Wipe(2))
	s.start(2)
	s.endsAs("t-0", "leader -1, isr [1], epoch 1")
	s.start(1)
	s.endsAs("t-0", "leader 1, isr [1 2], epoch 2")
}

func emptiedLastMember(s *story) {
	s.beginOffline()
	s.ok(s.c.Wipe(1))
	s.start(1)
	s.endsAs("t-0", "leader -1, isr [1], epoch 3")
	s.failOver()
	s.endsAs("t-0", "leader -1, isr [1], epoch 3")

	s.ok(s.elect(cluster.UncleanElection, "t-0"))
	s.endsAs("t-0", "leader 2, isr [1 2], epoch 4")
}

func wrongRoot(s *story) {
	s.begin(1)
	s.create("t", ids{1})
	s.kill(1)
	elsewhere, err := s.store.Sub("/mistyped")
	s.ok(err)
	cfg := s.c.nodeConfig(1)
	cfg.Role = regent.RoleBoth
	require.ErrorContains(s, s.c.launch(s.ctx, s.c.newProcess(1), elsewhere, cfg), cfg.ClusterID)
	assert.Equal(s, "t-0", s.held(1))
	assert.False(s, s.node("/mistyped").Exists)
}

func automaticID(s *story) {
	s.begin()
	for _, want := range (ids{1001, 1002}) {
		node, err := s.startBeside(want, func(cfg *regent.Config) { cfg.ID = regent.AutoID })
		s.ok(err)
		require.Equal(s, want, node.ID())
	}
	assert.Equal(s, []string{"1001", "1002"}, s.children(layout.BrokerIDs))
}

func cutOffBroker(s *story) {
	s.begin(1, 2, 3)
	s.create("t", ids{1, 2, 3})
	s.c.SetLink(nodeA, 3, Link{Cut: true})
	s.kill(1)
	s.until("broker 2 hears that it leads", func() bool { return s.c.Node(2).Health().Leaders == 1 })
	_, err := s.admin.CreateTopic(s.ctx, cluster.NewTopic{Name: "u", Assignment: []ids{{2, 3}}})
	s.ok(err)
	s.expectHeld("t-0 u-0", 2)
	assert.Equal(s, "t-0", s.held(3))

	s.c.SetLink(nodeA, 3, Link{})
	s.endsAs("t-0", "leader 2, isr [2 3], epoch 1")
	s.expectHeld("t-0 u-0", 3)
}

func unreliableLinks(s *story) {
	s.begin(1, 2, 3)
	for _, id := range (ids{1, 2, 3}) {
		s.c.SetLink(nodeA, id, Link{Repeat: true, Delay: time.Duration(id) * 5 * time.Millisecond})
		s.c.SetLink(id, nodeA, Link{Repeat: true})
	}
	s.create("t", ids{1, 2})
	s.shutDown(1)
	s.start(1)
	s.endsAs("t-0", "leader 2, isr [1 2], epoch 1")
	s.ok(s.reassign("t-0", 3, 1))
	s.endsAs("t-0", "leader 3, isr [1 3], replicas [3 1], epoch 3")
	s.ok(s.deleteTopic("t"))
	s.awaitDeleted("t")
	s.expectHeld("", 1, 2, 3)
}

func removeBroker(s *story) {
	s.begin(1, 2, 3)
	s.create("doomed", ids{1, 3})
	s.create("moving", ids{1})
	s.create("t", ids{3, 2})
	s.kill(2)
	s.expect("t-0", "isr [3]")
	s.c.HoldOut(2, 3)
	s.start(2)
	s.ok(s.reassign("moving-0", 1, 3))
	_, err := s.admin.RemoveBroker(s.ctx, 3)
	require.ErrorIs(s, err, cluster.ErrInvalidRequest, "a live broker is not removed")
	s.kill(3)
	s.ok(s.deleteTopic("doomed"))
	s.expectNote(waiting, "doomed", "3")
	s.expect("t-0", "leader -1")

	removal, err := s.admin.RemoveBroker(s.ctx, 3)
	s.ok(err)
	assert.Equal(s, []string{"doomed"}, removal.Deletions)
	assert.Equal(s, []cluster.TopicPartition{partition("t-0")}, removal.NeedUnclean)
	s.awaitDeleted("doomed")
	s.endsAs("moving-0", "leader 1, replicas [1], adding []")
	s.endsAs("t-0", "leader -1, isr [3]")

	s.start(3) // it was not gone for good after all
	s.awaitGone(layout.RetiredPath(3))
	s.endsAs("t-0", "leader 3")
	s.expectHeld("t-0", 3)
}
