package regenttest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

const claimOfB = `{"version":2,"brokerid":9002,"timestamp":"1","kraftControllerEpoch":-1}`

func electionTests() []clusterTest {
	unsound := map[string]string{
		"junk": "junk", "empty object": "{}", "another id": claimOfB,
		"minus one": `{"version":2,"brokerid":-1,"timestamp":"1","kraftControllerEpoch":-1}`,
	}
	return slices.Concat(
		[]clusterTest{
			{"one of many wins and each successor adds one", oneWinner},
			{"deleting the claim brings an election", claimDeleted},
			{"a slow candidate spares the next claim", slowCandidate},
			{"a migration's claim is left alone", migrationClaim},
			{"a standby whose session ended can still win", standbyExpired},
			{"a controller paused past its session returns as a broker", pausedController},
			{"brokers refuse a deposed controller", deposedMessages},
			{"a counter with a newline is read", counterWithNewline},
		},
		variants("an overwritten claim brings an election", claimOverwritten, unsound),
		variants("a claim that nobody owns is removed", claimPersistent, map[string]string{"junk": "junk", "well formed": claimOfB}),
		variants("a missing counter resumes above every state", counterMissing, map[string][]string{
			"alone": {layout.ControllerEpoch}, "with its token": {layout.ControllerEpoch, layout.EpochTokens},
		}),
		variants("a garbage counter blocks elections until repaired", counterGarbage, map[string]string{"letters": "abc", "empty": ""}),
		variants("an election of unknown outcome counts once", electionUnknown, map[string]Fate{
			"reply lost": LoseReply, "request lost": LoseRequest, "lands late": LandLate,
		}),
		variants("an expired controller writes nothing", zombieExpired, chores),
		variants("the fence stops a deposed controller's write", zombieFenced, chores),
	)
}

func oneWinner(s *story) {
	s.prepare(nil)
	s.start(1, 2, 3, 4, 5)
	for epoch := cluster.ControllerEpoch(1); epoch <= 5; epoch++ {
		winner := s.expectController(epoch)
		s.settle()
		require.Len(s, s.history.written(layout.ControllerEpoch), 1)
		require.Equal(s, s.node(layout.BrokerPath(winner)).Owner, s.node(layout.Controller).Owner)
		s.history.forget()
		s.kill(winner)
	}
}

// untouchedThenRepaired checks that the elections so far left t-0 on [1 2 3]
// alone, and that the last winner watches the brokers.
func (s *story) untouchedThenRepaired(epoch cluster.ControllerEpoch) {
	s.Helper()
	s.expectController(epoch)
	s.endsAs("t-0", "leader 1, isr [1 2 3], epoch 0, controller 1")
	s.kill(1)
	s.endsAs("t-0", fmt.Sprint("leader 2, isr [2 3], epoch 1, controller ", epoch))
	s.expectController(epoch)
}

func (s *story) beginWithStandby() {
	s.Helper()
	s.begin(1, 2, 3)
	s.start(nodeB)
	s.create("t", ids{1, 2, 3})
}

func claimDeleted(s *story) {
	s.beginWithStandby()
	s.start(nodeC)
	for epoch := cluster.ControllerEpoch(2); epoch <= 6; epoch++ {
		s.commit(coord.Delete(layout.Controller, coord.AnyVersion))
		s.expectController(epoch)
	}
	s.untouchedThenRepaired(6)
}

func claimOverwritten(s *story, claim string) {
	s.beginWithStandby()
	s.put(layout.Controller, claim)
	s.untouchedThenRepaired(2)
}

// replaceClaim puts a persistent node in place of the claim, before any
// candidate can run.
func (s *story) replaceClaim(claim string) {
	s.Helper()
	s.ok(s.c.Pause(nodeA, nodeB))
	s.remove(layout.Controller)
	s.put(layout.Controller, claim)
	s.ok(s.c.Resume(nodeA, nodeB))
}

func claimPersistent(s *story, claim string) {
	s.beginWithStandby()
	s.replaceClaim(claim)
	s.untouchedThenRepaired(2)
}

func slowCandidate(s *story) {
	s.beginWithStandby()
	s.ok(s.c.Pause(nodeA, nodeB))
	s.remove(layout.Controller)
	s.put(layout.Controller, "junk") // at version 0, as the next claim will be
	aboutToRemove := s.trap(nodeB, layout.Controller, s.pausing(nodeB, LandLate))
	s.ok(s.c.Resume(nodeB))
	aboutToRemove()

	s.ok(s.c.Resume(nodeA))
	require.Equal(s, nodeA, s.expectController(2))
	claim := s.node(layout.Controller)
	s.c.LandWrites(s.ctx)
	s.ok(s.c.Resume(nodeB))
	s.untouchedThenRepaired(2)
	require.Equal(s, claim, s.node(layout.Controller))
}

func migrationClaim(s *story) {
	const claim = `{"version":2,"brokerid":3000,"timestamp":"1","kraftControllerEpoch":0}`
	s.beginWithStandby()
	s.replaceClaim(claim)
	s.expectLog("node-9001", layout.Controller, "left alone")
	s.expectLog("node-9002", layout.Controller, "left alone")
	s.expectNoController()
	assert.Equal(s, claim, s.read(layout.Controller))
	assert.True(s, noted(s.report().Unreadable, layout.Controller, "KRaft"))

	s.remove(layout.Controller)
	s.untouchedThenRepaired(2)
}

func (s *story) expectNoController() {
	s.Helper()
	idle := func() bool {
		return !slices.ContainsFunc(s.c.Running(), func(id cluster.BrokerID) bool { return s.c.Node(id).ControllerStats().Active })
	}
	s.until("no node acts as controller", idle)
	s.linger()
	require.True(s, idle())
}

func standbyExpired(s *story) {
	s.beginWithStandby()
	s.ok(s.c.Expire(s.ctx, nodeB))
	s.kill(nodeA)
	require.Equal(s, nodeB, s.expectController(2))
	s.untouchedThenRepaired(2)
	require.Equal(s, s.node(layout.CandidatePath(nodeB)).Owner, s.node(layout.Controller).Owner)
}

func counterMissing(s *story, paths []string) {
	s.begin(1, 2)
	for range 4 {
		s.failOver()
	}
	s.create("t", ids{1, 2})
	s.expect("t-0", "controller 5")
	s.kill(nodeA)
	for _, path := range paths {
		s.remove(path)
	}
	s.start(nodeA)
	s.expectController(6)
	s.expectLog("[WARN]", "node-9001", "epoch")
	s.kill(1)
	s.endsAs("t-0", "leader 2, isr [2], epoch 1, controller 6")
}

// spoilCounter writes the counter and ends the term, at one moment.
func (s *story) spoilCounter(text string) {
	s.Helper()
	s.commit(coord.Set(layout.ControllerEpoch, []byte(text), coord.AnyVersion), coord.Delete(layout.Controller, coord.AnyVersion))
}

func counterWithNewline(s *story) {
	s.beginWithStandby()
	s.spoilCounter("7\n")
	s.untouchedThenRepaired(8)
}

func counterGarbage(s *story, text string) {
	s.beginWithStandby()
	s.spoilCounter(text)
	s.history.forget()
	s.expectLog("node-9001", layout.ControllerEpoch, text)
	s.expectLog("node-9002", layout.ControllerEpoch, text)
	s.expectNoController()
	assert.False(s, s.node(layout.Controller).Exists)
	assert.Empty(s, s.history.written("/controller"))
	assert.True(s, noted(s.report().Unreadable, layout.ControllerEpoch, fmt.Sprintf("%q", text)))

	s.put(layout.ControllerEpoch, "7")
	s.untouchedThenRepaired(8)
}

func electionUnknown(s *story, fate Fate) {
	s.begin(1, 2, 3)
	s.create("t", ids{1, 2, 3})
	s.kill(nodeA)
	ran := s.trap(nodeB, layout.Controller, func() Fate { return fate })
	s.start(nodeB)
	ran()
	s.untouchedThenRepaired(2)
}

func pausedController(s *story) {
	s.beginSharing(shortTimeoutFor1, 1, 2, 3)
	s.create("t", ids{1, 2, 3})

	s.ok(s.c.Pause(1))
	successor := s.expectController(2)
	s.endsAs("t-0", "leader 2, isr [2 3], epoch 1")
	s.history.forget()
	s.ok(s.c.Resume(1))
	s.endsAs("t-0", "leader 2, isr [1 2 3], epoch 1, controller 2")
	require.Equal(s, successor, s.expectController(2))
	s.wroteOnly(1, layout.BrokerPath(1))
}

func (s *story) wroteOnly(id cluster.BrokerID, path string) {
	s.Helper()
	for _, w := range s.history.written("/") {
		assert.False(s, w.by == id && w.Path != path, "%v", w)
	}
}

// chore is work that a node asks for. It starts from t-0 on [1 2], led by 2 at
// leader epoch 1.
type chore struct {
	ask, done func(*story)
}

var chores = map[string]chore{
	"creation": {
		func(s *story) { s.put(layout.TopicPath("u"), `{"version":2,"partitions":{"0":[1,2]}}`) },
		func(s *story) { s.endsAs("u-0", "leader 1, isr [1 2], epoch 0, controller 2") },
	},
	"deletion": {
		func(s *story) { s.put(layout.DeleteTopicPath("t"), "") },
		func(s *story) {
			s.awaitDeleted("t")
			s.expectHeld("", 1, 2)
		},
	},
	"preferred election": {
		func(s *story) { s.putPreferredElection("t-0") },
		func(s *story) { s.endsAs("t-0", "leader 1, isr [1 2], epoch 2, controller 2") },
	},
	"reassignment": {
		func(s *story) { s.putPlan(move("t-0", 2, 3)) },
		func(s *story) { s.endsAs("t-0", "leader 2, isr [2 3], replicas [2 3], epoch 3, controller 2") },
	},
}

// beginDisplaced leaves t-0 on [1 2], in sync, and led by 2 at leader epoch 1.
func (s *story) beginDisplaced() {
	s.Helper()
	s.begin(1, 2, 3)
	s.create("t", ids{1, 2})
	s.shutDown(1)
	s.start(1)
	s.endsAs("t-0", "leader 2, isr [1 2], epoch 1")
}

// stopAtWork pauses A as it sends the chore's first write.
func (s *story) stopAtWork(work chore, fate Fate) {
	s.Helper()
	s.beginDisplaced()
	s.start(nodeB)
	s.settle()
	stopped := s.trap(nodeA, s.topicsFolder(), s.pausing(nodeA, fate))
	work.ask(s)
	stopped()
}

func zombieExpired(s *story, work chore) {
	s.stopAtWork(work, Deliver)
	s.ok(s.c.Expire(s.ctx, nodeA))
	s.expectController(2)
	work.done(s)

	s.history.forget()
	s.ok(s.c.Resume(nodeA))
	s.settle()
	work.done(s)
	require.Equal(s, nodeB, s.expectController(2))
	s.wroteOnly(nodeA, layout.CandidatePath(nodeA))
}

// Here A's session lives, and its write arrives before B has changed any node
// that it checks. Nothing but the fence stands in its way.
func zombieFenced(s *story, work chore) {
	s.stopAtWork(work, LandLate)
	stopped := s.trap(nodeB, s.topicsFolder(), s.pausing(nodeB, Deliver))
	s.remove(layout.Controller)
	stopped()

	s.history.forget()
	sent := s.c.Usage(nodeA).Transactions
	s.c.LandWrites(s.ctx)
	require.Greater(s, s.c.Usage(nodeA).Transactions, sent)
	s.ok(s.c.Resume(nodeA, nodeB))
	work.done(s)
	require.Equal(s, nodeB, s.expectController(2))
	s.wroteOnly(nodeA, layout.CandidatePath(nodeA))
}

func deposedMessages(s *story) {
	s.beginWithStandby()
	held := make(chan struct{}, 1)
	s.c.SetLink(nodeA, 3, Link{Hold: true, Only: func(req cluster.Request) bool {
		if !isA[*cluster.LeaderAndISRRequest](req) {
			return false
		}
		select {
		case held <- struct{}{}:
		default:
		}
		return true
	}})
	s.kill(1)
	s.until("the old controller's roles are on their way", func() bool { return len(held) > 0 })
	s.kill(nodeA)
	s.expectController(2)
	s.kill(2)
	s.endsAs("t-0", "leader 3, isr [3], epoch 2")

	s.c.SetLink(nodeA, 3, Link{})
	s.expectServed("a refusal of the old controller", func(call served) bool {
		return call.by == 3 && errors.Is(call.err, cluster.ErrStaleControllerEpoch)
	})
	s.settle()
}
