package regenttest

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// Each test here is a bug that the simulation found, or one of the same kind, cut
// down to its cause.

// scene is three brokers and a controller, with one partition on brokers 1 and 2.
type scene struct {
	*testing.T
	*Cluster
	hand *coord.Session
}

var scenePartition = cluster.TopicPartition{Topic: "a"}

func inScene(t *testing.T, play func(scene)) {
	inSceneOf(t, Config{Brokers: 3, Controllers: 1, Deltas: true}, play)
}

func inSceneOf(t *testing.T, cfg Config, play func(scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := scene{T: t, Cluster: Start(t, cfg)}
		var err error
		s.hand, err = s.Store().Connect(t.Context(), coord.SessionConfig{})
		s.ok(err)
		_, err = s.client.CreateTopic(t.Context(), cluster.NewTopic{Name: "a", Assignment: [][]cluster.BrokerID{{1, 2}}})
		s.ok(err)
		s.rest()
		play(s)
	})
}

func (s scene) ok(err error) {
	s.Helper()
	require.NoError(s, err)
}

// rest lets all happen that will without a further step.
func (s scene) rest() { time.Sleep(10 * time.Second) }

func (s scene) write(ops ...coord.Op) {
	s.Helper()
	_, err := s.hand.Commit(s.Context(), ops...)
	s.ok(err)
}

func (s scene) damage(path string) (undo func()) {
	node, err := s.hand.Get(s.Context(), path)
	s.ok(err)
	s.write(coord.Set(path, []byte("{"), coord.AnyVersion))
	return func() { s.write(coord.Set(path, node.Data, coord.AnyVersion)) }
}

func (s scene) move(target ...cluster.BrokerID) {
	s.write(coord.Create(layout.ReassignPartitions, layout.EncodePlan([]cluster.Move{{TopicPartition: scenePartition, Replicas: target}})))
	s.rest()
}

func TestAStrayIsDeletedOnceItsTopicCanBeReadAgain(t *testing.T) {
	inScene(t, func(s scene) {
		s.ok(s.Kill(s.Context(), 2))
		s.move(1)
		undo := s.damage(layout.TopicPath("a"))
		s.ok(s.Start(s.Context(), 2))
		s.rest()
		require.Len(s, s.Replicas(2), 1, "unreadable means keep")
		undo()
		s.rest()
		require.Empty(s, s.Replicas(2))
	})
}

func TestAMoveThatEndsAsItsTopicIsRepairedDeletesTheOldReplica(t *testing.T) {
	inScene(t, func(s scene) {
		// The controller dies with only the last write of the move left to make.
		s.InterceptWrites(func(_ cluster.BrokerID, ops []coord.Op) Fate {
			if slices.ContainsFunc(ops, func(op coord.Op) bool { return op.Path == layout.StatePath("a", 0) }) {
				if role, _ := s.Node(1).Role(scenePartition); slices.Contains(role.Proposed, 3) {
					return CrashAfter
				}
			}
			return Deliver
		})
		s.move(1, 3)
		require.Nil(s, s.Node(FirstController))
		s.InterceptWrites(nil)
		undo := s.damage(layout.StatePath("a", 0))
		s.ok(s.Start(s.Context(), FirstController))
		s.rest()
		undo()
		s.rest()
		require.Empty(s, s.Replicas(2))
	})
}

// overwriteLostWrite drops the reply to the next write of path, and has someone
// else write before the controller can find out how it fared.
func (s scene) overwriteLostWrite(path string, other func()) {
	s.overwriteLostWriteIf(func(op coord.Op) bool { return op.Path == path }, other)
}

func (s scene) overwriteLostWriteIf(chosen func(coord.Op) bool, other func()) {
	s.InterceptWrites(func(_ cluster.BrokerID, ops []coord.Op) Fate {
		if !slices.ContainsFunc(ops, chosen) {
			return Deliver
		}
		s.InterceptWrites(nil)
		time.AfterFunc(time.Millisecond, other)
		return LoseReply
	})
}

func (s scene) ask(req cluster.RequestFor[*cluster.TopicsResponse]) error {
	conn, err := s.Transport().Dial(s.Context(), s.Node(FirstController).Address())
	s.ok(err)
	resp, err := cluster.Call(s.Context(), conn, req)
	s.ok(errors.Join(err, conn.Close()))
	return resp.Results[0].Err
}

func TestACreationThatWasStoredAndThenEditedIsNotCalledRefused(t *testing.T) {
	create := func(name string) *cluster.CreateTopicsRequest {
		return &cluster.CreateTopicsRequest{Topics: []cluster.NewTopic{{Name: name, Partitions: 1, ReplicationFactor: 1}}}
	}
	inScene(t, func(s scene) {
		s.overwriteLostWrite(layout.TopicPath("b"), func() { s.damage("/config/topics/b")() })
		require.NoError(s, s.ask(create("b")))
		s.overwriteLostWrite(layout.TopicPath("c"), func() { s.damage(layout.TopicPath("c")) })
		require.ErrorIs(s, s.ask(create("c")), cluster.ErrTimedOut, "whose topic it is cannot be told")
	})
}

func TestAnExpansionThatWasStoredAndThenEditedIsNotCalledRefused(t *testing.T) {
	expand := func(total int32) *cluster.CreatePartitionsRequest {
		return &cluster.CreatePartitionsRequest{Topics: []cluster.Expansion{{Name: "a", Partitions: total}}}
	}
	inScene(t, func(s scene) {
		s.overwriteLostWrite(layout.TopicPath("a"), func() { s.damage(layout.TopicPath("a"))() })
		require.NoError(s, s.ask(expand(2)))
		s.overwriteLostWrite(layout.TopicPath("a"), func() { s.damage(layout.TopicPath("a")) })
		require.ErrorIs(s, s.ask(expand(3)), cluster.ErrTimedOut, "whether it was stored cannot be told")
	})
}

func TestARoleThatArrivesAfterNewerMetadataTakesItsState(t *testing.T) {
	inScene(t, func(s scene) {
		// Broker 2's role as the next leader waits at the controller.
		s.SetLink(FirstController, 2, Link{Cut: true})
		s.ok(s.Kill(s.Context(), 1))
		s.rest()
		// The partition epoch alone moves on, which only the metadata tells.
		s.damage(layout.StatePath("a", 0))()
		s.write(coord.CreateSequential(layout.ISRChanges+"/isr_change_", layout.EncodePartitionList([]cluster.TopicPartition{scenePartition})))
		time.Sleep(time.Minute)
		s.SetLink(FirstController, 2, Link{})
		s.rest()
		role, _ := s.Node(2).Role(scenePartition)
		require.EqualValues(s, 3, role.PartitionEpoch, "with an older one, each ISR change would be refused")
	})
}

func TestALeaderKeepsAProposalWhoseRepeatWasFenced(t *testing.T) {
	inScene(t, func(s scene) {
		// Taking in broker 3 ends the move and the leadership, so the repeat is fenced.
		s.HoldOut(3)
		s.move(3, 2)
		s.SetLink(1, FirstController, Link{Repeat: true})
		s.SetLink(FirstController, 1, Link{Hold: true, Only: func(req cluster.Request) bool { return req.Class() == cluster.ClassControl }})
		s.HoldOut()
		time.Sleep(150 * time.Millisecond)
		successor, _ := s.Node(3).Role(scenePartition)
		require.EqualValues(s, 3, successor.Leader)
		deposed, _ := s.Node(1).Role(scenePartition)
		require.Contains(s, deposed.Proposed, successor.Leader, "or it acknowledges writes that its successor lacks")
	})
}
