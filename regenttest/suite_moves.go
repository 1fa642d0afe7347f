package regenttest

import (
	"context"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

func moveTests() []clusterTest {
	return slices.Concat(
		[]clusterTest{
			{"a plan node moves a partition", planMoves},
			{"a move to a dead broker waits or is refused", moveToDeadBroker},
			{"cancelling never deletes the only live copy", cancelRefused},
			{"a move replaces a running one", replaceMove},
			{"a move changes the replication factor", changeReplicationFactor},
			{"a request runs its valid moves", mixedRequest},
			{"a plan node runs its valid moves", mixedPlanNode},
			{"the client refuses a plan with a bad entry whole", mixedPlan},
			{"an unreadable plan node is reported until repaired", unreadablePlan},
			{"a topic at the size cap is drained in waves", func(s *story) { drainLargestTopic(s, 8<<10) }},
		},
		variants("cancelling restores the replicas", cancelMove, map[string]cancellation{
			"none in sync":     {to: ids{0, 1, 3}, during: "replicas [0 1 3 2], isr [0 1 2]", heldOut: 3},
			"one in sync":      {to: ids{0, 3, 4}, during: "replicas [0 3 4 1 2], isr [0 1 2 3]", heldOut: 4},
			"in order":         {to: ids{2, 3, 4}, during: "replicas [2 3 4 0 1], isr [0 1 2 3]", heldOut: 4},
			"after a failover": {to: ids{2, 3, 4}, during: "replicas [2 3 4 0 1], isr [0 1 2 3]", heldOut: 4, failOver: true},
		}),
	)
}

func planMoves(s *story) {
	s.begin(1, 2)
	s.create("t", ids{1})
	s.putPlan(move("t-0", 2))
	s.endsAs("t-0", "leader 2, isr [2], replicas [2], epoch 2")
	s.awaitGone(layout.ReassignPartitions)
	s.expectHeld("", 1)
	s.expectHeld("t-0", 2)
}

func moveToDeadBroker(s *story) {
	s.begin(1, 2)
	s.create("t", ids{1})
	s.kill(2)
	s.settle()
	assert.ErrorIs(s, s.reassign("t-0", 2), cluster.ErrInvalidAssignment)
	s.putPlan(move("t-0", 2))
	s.endsAs("t-0", "leader 1, replicas [2 1], epoch 1")
	assert.True(s, s.node(layout.ReassignPartitions).Exists)

	s.start(2)
	s.endsAs("t-0", "leader 2, isr [2], replicas [2], epoch 2")
	s.awaitGone(layout.ReassignPartitions)
}

type cancellation struct {
	to       ids
	heldOut  cluster.BrokerID
	during   string
	failOver bool
}

func cancelMove(s *story, c cancellation) {
	s.begin(0, 1, 2, 3, 4)
	s.create("t", ids{0, 1, 2})
	s.c.HoldOut(c.heldOut)
	s.ok(s.reassign("t-0", c.to...))
	s.endsAs("t-0", c.during+", leader 0, epoch 1")
	s.expectHeld("t-0", c.to...)
	if c.failOver {
		s.failOver()
	}
	listed := ask(s, &cluster.ListReassignmentsRequest{}).Moves
	require.Len(s, listed, 1)
	assert.Equal(s, c.to, listed[0].Target())

	s.ok(s.reassign("t-0"))
	s.endsAs("t-0", "leader 0, isr [0 1 2], replicas [0 1 2], epoch 2")
	s.expectHeld("", 3, 4)
	s.expectHeld("t-0", 0, 1, 2)
	assert.ErrorIs(s, s.reassign("t-0"), cluster.ErrNoReassignment)
}

func cancelRefused(s *story) {
	s.begin(1, 2, 3)
	s.create("t", ids{1})
	s.c.HoldOut(3)
	s.ok(s.reassign("t-0", 2, 3))
	s.expect("t-0", "isr [1 2]")
	s.kill(1)
	s.expect("t-0", "leader 2")
	assert.ErrorIs(s, s.reassign("t-0"), cluster.ErrInvalidAssignment)
	s.endsAs("t-0", "leader 2, isr [2], replicas [2 3 1], epoch 2")
	assert.Equal(s, "t-0", s.held(2))
}

func replaceMove(s *story) {
	s.begin(1, 2, 3, 4)
	s.create("t", ids{1, 2})
	s.c.HoldOut(3, 4)
	s.ok(s.reassign("t-0", 1, 3))
	s.expectHeld("t-0", 3)
	s.ok(s.reassign("t-0", 4, 2))
	s.endsAs("t-0", "leader 1, replicas [4 2 1], adding [4], removing [1], epoch 2")
	s.expectHeld("", 3)

	s.c.HoldOut()
	s.endsAs("t-0", "leader 4, isr [2 4], replicas [4 2], epoch 3")
	s.expectHeld("", 1, 3)
}

func changeReplicationFactor(s *story) {
	s.begin(1, 2, 3)
	s.create("t", ids{1})
	s.ok(s.reassign("t-0", 1, 2, 3))
	s.endsAs("t-0", "leader 1, isr [1 2 3], replicas [1 2 3], adding [], epoch 2")
	s.ok(s.reassign("t-0", 3))
	s.endsAs("t-0", "leader 3, isr [3], replicas [3], epoch 3")
	s.expectHeld("", 1, 2)
}

// beginMixed returns a plan of a sound move, one to an unknown broker, and two
// of unknown partitions.
func (s *story) beginMixed() []cluster.Move {
	s.Helper()
	s.begin(1, 2, 3)
	s.create("t", ids{1}, ids{1})
	return []cluster.Move{move("t-0", 2), move("t-1", 99), move("t-9", 2), move("nope-0", 2)}
}

func mixedRequest(s *story) {
	plan := s.beginMixed()
	codes := map[string]cluster.Code{}
	for _, result := range ask(s, &cluster.ReassignRequest{Moves: plan}).Results {
		codes[result.String()] = cluster.CodeOf(result.Err)
	}
	assert.Equal(s, map[string]cluster.Code{
		"t-0": 0, "t-1": cluster.ErrInvalidAssignment, "t-9": cluster.ErrUnknownTopicOrPartition, "nope-0": cluster.ErrUnknownTopicOrPartition,
	}, codes)
	s.endsAs("t-0", "leader 2, replicas [2], epoch 2")
	s.endsAs("t-1", "replicas [1], epoch 0")
}

func mixedPlanNode(s *story) {
	s.putPlan(s.beginMixed()...)
	s.endsAs("t-0", "leader 2, replicas [2], epoch 2")
	s.endsAs("t-1", "leader 1, replicas [99 1], epoch 1")
	s.expectNote(waiting, "t-1", "99")
	s.expectNote(dropped, "t-9")
	s.expectNote(dropped, "nope-0")
	s.until("only the waiting move is left in the plan", func() bool {
		plan, err := layout.ParsePlan(s.node(layout.ReassignPartitions).Data)
		return err == nil && assert.ObjectsAreEqual([]cluster.Move{move("t-1", 99)}, plan.Moves)
	})
}

func mixedPlan(s *story) {
	plan := s.beginMixed()
	s.history.forget()
	_, err := s.admin.Reassign(s.ctx, plan, client.Pace{})
	var refusal *client.PlanError
	require.ErrorAs(s, err, &refusal)
	assert.Len(s, refusal.Bad, 3)
	s.quiet()
	assert.Empty(s, s.history.written(s.topicsFolder()))
}

func unreadablePlan(s *story) {
	const plan = `{"partitions":[{"topic":"t","partition":"0","replicas":["2"],"log_dirs":["any"]}`
	s.begin(1, 2)
	s.create("t", ids{1})
	s.put(layout.ReassignPartitions, plan+",]}")
	s.expectNote(unreadable, layout.ReassignPartitions, "comma")
	s.put(layout.ReassignPartitions, "\ufeff"+plan+"]}\r\n")
	s.endsAs("t-0", "leader 2, replicas [2], epoch 2")
	s.awaitGone(layout.ReassignPartitions)
}

// smallValues is a store whose nodes hold less, so that a test can fill one.
type smallValues struct {
	coord.Driver
	limit int
}

type smallValuesConn struct {
	coord.Conn
	limit int
}

func (d smallValues) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return smallValuesConn{conn, d.limit}, nil
}

func (c smallValuesConn) Info() coord.ConnInfo {
	info := c.Conn.Info()
	info.Limits.MaxValue = min(info.Limits.MaxValue, c.limit)
	return info
}

// largestTopic returns how many partitions of two replicas a topic can have.
func (s *story) largestTopic() int {
	s.Helper()
	fits, tooMany := 1, cluster.MaxRequestPartitions
	for tooMany-fits > 1 {
		n := min(2*fits, (fits+tooMany)/2)
		topic := cluster.NewTopic{Name: "t", Partitions: int32(n), ReplicationFactor: 2}
		if err := ask(s, &cluster.CreateTopicsRequest{Topics: []cluster.NewTopic{topic}, ValidateOnly: true}).Results[0].Err; err == nil {
			fits = n
		} else {
			require.ErrorIs(s, err, cluster.ErrInvalidPartitions)
			tooMany = n
		}
	}
	return fits
}

func drainLargestTopic(s *story, nodeBytes int) {
	whole := s.store
	s.store = whole.Wrap(func(d coord.Driver) coord.Driver { return smallValues{d, nodeBytes} })
	s.begin(1, 2)
	s.store = whole
	partitions := s.largestTopic()
	_, err := s.admin.CreateTopic(s.ctx, cluster.NewTopic{Name: "t", Partitions: int32(partitions), ReplicationFactor: 2})
	s.ok(err)
	s.start(3, 4)
	s.settle()

	plan, err := s.admin.GeneratePlan(s.ctx, client.Goal{Without: ids{1, 2}})
	s.ok(err)
	require.Len(s, plan, partitions)
	s.c.HoldOut(3, 4)
	s.history.forget()
	_, err = s.admin.Reassign(s.ctx, plan, client.Pace{})
	s.ok(err)
	s.settle()
	queued := slices.DeleteFunc(s.describe("t").Topics[0].Partitions, func(p cluster.Partition) bool { return p.Moving() })
	require.NotEmpty(s, queued, "the moves do not all fit at once")

	s.failOver()
	s.c.HoldOut()
	s.expectHeld("", 1, 2)
	s.settle()
	for i, p := range s.describe("t").Topics[0].Partitions {
		require.Equal(s, cluster.Assignment{Replicas: plan[i].Replicas}, p.Assignment, "partition %d", i)
		require.Empty(s, p.Queued, "partition %d", i)
	}
	rewrites := slices.DeleteFunc(s.history.written(layout.TopicPath("t")), func(w write) bool { return w.Path != layout.TopicPath("t") })
	assert.Less(s, len(rewrites), partitions/4, "moves share the rewrites of the topic's node")
}
