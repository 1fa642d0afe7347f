package regenttest

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// Each test here edits the store by hand, at an awkward moment.

func (s scene) set(path, data string) {
	s.Helper()
	s.write(coord.Set(path, []byte(data), coord.AnyVersion))
}

func (s scene) description() *client.Description {
	s.Helper()
	d, err := s.client.Describe(s.Context())
	s.ok(err)
	return d
}

// unseen makes an edit while there is no controller, and starts one afresh.
func (s scene) unseen(edit func()) {
	s.Helper()
	s.ok(s.Kill(s.Context(), FirstController))
	edit()
	s.ok(s.Start(s.Context(), FirstController))
	s.rest()
}

// toStandby makes an edit that a standby, which has heard the metadata, finds.
func (s scene) toStandby(edit func()) {
	s.Helper()
	s.startStandby()
	s.failOver(edit)
}

func (s scene) startStandby() {
	s.Helper()
	s.ok(s.Start(s.Context(), FirstController+1))
	s.rest()
}

// failOver makes an edit that the controller does not live to see.
func (s scene) failOver(edit func()) {
	s.Helper()
	s.ok(s.Pause(FirstController))
	edit()
	s.ok(s.Kill(s.Context(), FirstController))
	s.rest()
}

const topicWithoutID = `{"version":1,"partitions":{"0":[1,2]}}`

func TestEditThatLosesATopicIDUnseenDeletesNothing(t *testing.T) {
	path := layout.TopicPath("a")
	for name, edit := range map[string]func(scene){
		"dropped": func(s scene) { s.unseen(func() { s.set(path, topicWithoutID) }) },
		"repaired without it": func(s scene) {
			s.unseen(func() { s.damage(path) })
			s.set(path, topicWithoutID)
		},
		"dropped from a topic that Kafka made": func(s scene) {
			s.set(layout.PartitionsPath("a"), "")
			s.toStandby(func() { s.set(path, topicWithoutID) })
		},
		"changed": func(s scene) {
			other := layout.Topic{ID: cluster.TopicID{7, 7}, Partitions: []cluster.Assignment{{Replicas: []cluster.BrokerID{1, 2}}}}
			s.unseen(func() { s.set(path, string(layout.EncodeTopic(other))) })
			require.Len(s, s.description().Report.Unreadable, 1)
			require.Len(s, s.Replicas(1), 1)
			s.set(path, topicWithoutID)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(s scene) {
				held := s.Replicas(1)
				edit(s)
				s.rest()
				require.Equal(s, held, s.Replicas(1))
				require.Equal(s, held[0].TopicID, s.description().Topics[0].ID)
				s.ok(s.AwaitSettled(s.Context()))
			})
		})
	}
}

func TestEditThatRemovesAStateBeforeAFailoverKeepsItsEpoch(t *testing.T) {
	for _, path := range []string{layout.StatePath("a", 0), layout.PartitionsPath("a")} {
		inScene(t, func(s scene) {
			s.ok(s.Kill(s.Context(), 1))
			s.HoldOut(1)
			s.ok(s.Start(s.Context(), 1))
			s.toStandby(func() { s.ok(s.hand.DeleteTree(s.Context(), path)) })
			s.repair()
			p := s.description().Topics[0].Partitions[0]
			require.Equal(s, []cluster.BrokerID{2}, p.ISR, "broker 1 has not caught up")
			role, _ := s.Node(2).Role(scenePartition)
			require.Equal(s, broker.Lead, role.Kind)
			require.Equal(s, p.LeaderEpoch, role.LeaderEpoch)
		})
	}
}

func TestEditThatRemovesATopicAndPutsItBackKeepsItsEpoch(t *testing.T) {
	inScene(t, func(s scene) {
		s.ok(s.Kill(s.Context(), 1))
		s.rest()
		before := s.stored().LeaderEpoch
		remove, putBack := s.copyTopic()
		remove()
		putBack()
		s.repairAndElect()
		require.Greater(s, s.stored().LeaderEpoch, before)
		role, _ := s.Node(2).Role(scenePartition)
		require.Equal(s, broker.Lead, role.Kind)
	})
}

// repairAndElect repairs a topic that every node has forgotten, so that nobody can say who is in sync.
func (s scene) repairAndElect() {
	s.Helper()
	s.repair()
	require.Equal(s, cluster.NoBroker, s.stored().Leader)
	_, err := s.client.ElectLeaders(s.Context(), cluster.UncleanElection, scenePartition)
	s.ok(err)
	s.rest()
}

// copyTopic returns what removes topic a by hand, and what puts it back as it is now.
func (s scene) copyTopic() (remove, putBack func()) {
	s.Helper()
	path := layout.TopicPath("a")
	node, err := s.hand.Get(s.Context(), path)
	s.ok(err)
	remove = func() {
		s.ok(s.hand.DeleteTree(s.Context(), path))
		s.rest()
	}
	return remove, func() {
		s.write(coord.Create(path, node.Data))
		s.rest()
	}
}

func (s scene) restartEmpty(id cluster.BrokerID) {
	s.Helper()
	s.ok(s.Kill(s.Context(), id))
	s.ok(s.Wipe(id))
	s.HoldOut(id)
	s.ok(s.Start(s.Context(), id))
	s.rest()
}

func TestEditThatPutsATopicBackElectsNoEmptiedBroker(t *testing.T) {
	for name, play := range map[string]func(s scene, remove func()){
		"emptied while it was gone": func(s scene, remove func()) {
			remove()
			s.restartEmpty(1)
		},
		"emptied while it was quarantined": func(s scene, remove func()) {
			s.damage(layout.TopicPath("a"))
			s.rest()
			s.restartEmpty(1)
			remove()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(s scene) {
				remove, putBack := s.copyTopic()
				play(s, remove)
				putBack()
				s.repairAndElect()
				require.Equal(s, []cluster.BrokerID{2}, s.stored().ISR)
				require.EqualValues(s, 2, s.stored().Leader)
			})
		})
	}
}

func TestEditThatPutsBackAnOfflineTopicNamesNoLeaderUnasked(t *testing.T) {
	inScene(t, func(s scene) {
		const annotated = `{"version":1,"leader":2,"leader_epoch":1,"controller_epoch":1,"isr":[2],"note":"x"}`
		s.ok(s.Kill(s.Context(), 1))
		s.rest()
		s.unseen(func() { s.set(layout.StatePath("a", 0), annotated) })
		s.ok(s.Kill(s.Context(), 2))
		s.rest()
		remove, putBack := s.copyTopic()
		remove()
		putBack()
		s.ok(s.Start(s.Context(), 2))
		s.rest()
		s.repairAndElect()
		require.EqualValues(s, 2, s.stored().Leader)
	})
}

func TestEditOfOneTopicCostsNoOtherItsKeptID(t *testing.T) {
	inScene(t, func(s scene) {
		_, err := s.client.CreateTopic(s.Context(), cluster.NewTopic{Name: "b", Partitions: 1, ReplicationFactor: 1})
		s.ok(err)
		s.unseen(func() {
			s.set(layout.PartitionsPath("a"), "")
			s.set(layout.PartitionsPath("b"), "")
			s.InterceptWrites(func(_ cluster.BrokerID, ops []coord.Op) Fate {
				if slices.ContainsFunc(ops, func(op coord.Op) bool { return op.Path == layout.PartitionsPath("a") }) {
					s.InterceptWrites(nil)
					s.damage(layout.TopicPath("b"))()
				}
				return Deliver
			})
		})
		folder, err := s.hand.Get(s.Context(), layout.PartitionsPath("a"))
		s.ok(err)
		require.Equal(s, s.Replicas(2)[0].TopicID, layout.DecodeKeptID(folder.Data))
	})
}

func TestEditThatDamagesAKeptIDIsNotOverwritten(t *testing.T) {
	inScene(t, func(s scene) {
		s.unseen(func() { s.damage(layout.PartitionsPath("a")) })
		folder, err := s.hand.Get(s.Context(), layout.PartitionsPath("a"))
		s.ok(err)
		require.Equal(s, "{", string(folder.Data))
		s.ok(s.AwaitSettled(s.Context()))
	})
}

func TestEditToTheLastEpochQuarantinesOnlyItsPartition(t *testing.T) {
	const state = `{"version":1,"leader":1,"leader_epoch":%d,"controller_epoch":%d,"isr":[1,2]}`
	for _, data := range []string{fmt.Sprintf(state, 0, math.MaxInt32), fmt.Sprintf(state, math.MaxInt32, 1)} {
		inScene(t, func(s scene) {
			s.unseen(func() { s.set(layout.StatePath("a", 0), data) })
			require.True(s, s.Node(FirstController).ControllerStats().Active)
			require.Len(s, s.description().Report.Unreadable, 1)
			s.set(layout.StatePath("a", 0), fmt.Sprintf(state, 0, 1))
			s.rest()
			require.Empty(s, s.description().Report.Unreadable)
		})
	}
}

func TestEditOfTheReportStopsNoTakeover(t *testing.T) {
	inScene(t, func(s scene) {
		s.unseen(func() {
			s.ok(s.hand.EnsurePath(s.Context(), layout.Report))
			s.set(layout.Report, `{"version":1,"controller_epoch":2147483647}`)
		})
		require.EqualValues(s, 2, s.Node(FirstController).ControllerStats().Epoch)
	})
}

func TestEditThatRepairsSettingsIsPickedUp(t *testing.T) {
	inScene(t, func(s scene) {
		path, repaired := layout.SettingsPath(topicEntity("a")), cluster.Settings{"owner": "sales"}
		s.unseen(func() { s.damage(path) })
		require.Len(s, s.description().Report.Unreadable, 1)
		s.set(path, string(layout.EncodeSettings(repaired, "")))
		s.rest()
		require.Equal(s, repaired, s.Node(1).Settings(topicEntity("a")))
		require.Empty(s, s.description().Report.Unreadable)
	})
}

func TestEditThatRemovesAMovingTopicEndsItsPlan(t *testing.T) {
	inScene(t, func(s scene) {
		s.move(1, 99)
		s.ok(s.hand.DeleteTree(s.Context(), layout.TopicPath("a")))
		s.rest()
		_, err := s.hand.Get(s.Context(), layout.ReassignPartitions)
		require.ErrorIs(s, err, coord.ErrNoNode)
	})
}

func TestEditThatRemovesAFolderStopsNoWork(t *testing.T) {
	create := func(s scene) {
		_, err := s.client.CreateTopic(s.Context(), cluster.NewTopic{Name: "b", Partitions: 1, ReplicationFactor: 3})
		s.ok(err)
	}
	for folder, work := range map[string]func(scene){
		layout.BrokerIDs: create,
		layout.Topics:    create,
		"/config":        create,
		layout.LogDirEvents: func(s scene) {
			s.Node(1).ReportFailed(scenePartition, nil)
			s.rest()
			require.EqualValues(s, 2, s.description().Topics[0].Partitions[0].Leader)
		},
	} {
		t.Run(folder, func(t *testing.T) {
			inScene(t, func(s scene) {
				s.ok(s.Pause(1, 2, 3))
				s.ok(s.hand.DeleteTree(s.Context(), folder))
				s.ok(s.Resume(1, 2, 3))
				s.rest()
				work(s)
			})
		})
	}
}

func TestEditThatMakesAFolderEphemeralEndsACreation(t *testing.T) {
	inScene(t, func(s scene) {
		s.ok(s.hand.DeleteTree(s.Context(), "/config/topics"))
		s.write(coord.CreateEphemeral("/config/topics", nil))
		_, err := s.client.CreateTopic(s.Context(), cluster.NewTopic{Name: "b", Partitions: 1, ReplicationFactor: 1})
		require.ErrorContains(s, err, "the store keeps refusing")
	})
}

func TestEditToAHighControllerEpochLeavesItsStatesReadable(t *testing.T) {
	inScene(t, func(s scene) {
		s.unseen(func() { s.set(layout.Counter().Path, "2147000000") })
		s.ok(s.Kill(s.Context(), 1))
		s.rest()
		s.unseen(func() {})
		d := s.description()
		require.EqualValues(s, 2147000001, d.Topics[0].Partitions[0].ControllerEpoch)
		require.Empty(s, d.Report.Unreadable)
	})
}
