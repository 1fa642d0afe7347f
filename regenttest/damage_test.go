package regenttest

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// Each test here has a controller take over a damaged topic.

// dropFromISR leaves broker 1 running, and out of sync for good.
func (s scene) dropFromISR() {
	s.Helper()
	s.ok(s.Kill(s.Context(), 1))
	s.HoldOut(1)
	s.ok(s.Start(s.Context(), 1))
	s.rest()
}

func (s scene) stored() cluster.Partition {
	s.Helper()
	return s.description().Topics[0].Partitions[0]
}

// repair requires that some of topic a is quarantined, and ends that.
func (s scene) repair() {
	s.Helper()
	require.NotZero(s, s.quarantined())
	repair, err := s.client.PlanRepair(s.Context(), "a")
	s.ok(err)
	s.ok(s.client.Repair(s.Context(), repair))
	s.rest()
	require.Zero(s, s.quarantined())
}

func (s scene) quarantined() int {
	return s.Node(s.description().Controller).ControllerStats().Unreadable
}

// damageOfA names the nodes whose damage quarantines all that topic a has.
var damageOfA = map[string]string{"its state": layout.StatePath("a", 0), "its node": layout.TopicPath("a")}

func TestEditThatDamagesATopicKeepsItInTheMetadataAcrossAFailover(t *testing.T) {
	for name, path := range damageOfA {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(s scene) {
				before := s.Node(3).Metadata("a").Topics
				require.Len(s, before, 1)
				s.toStandby(func() { s.damage(path) })
				require.Len(s, s.description().Report.Unreadable, 1)
				require.Equal(s, before, s.Node(3).Metadata("a").Topics)

				s.ok(s.Pause(FirstController + 1))
				s.ok(s.hand.DeleteTree(s.Context(), layout.TopicPath("a")))
				s.ok(s.Resume(FirstController + 1))
				s.rest()
				require.Empty(s, s.Node(3).Metadata("a").Topics)
			})
		})
	}
}

func TestEditThatRepairsATopicAfterAFailoverMustKeepItsPartitions(t *testing.T) {
	inScene(t, func(s scene) {
		path := layout.TopicPath("a")
		const two = `{"version":1,"partitions":{"0":[1,2],"1":[2,3]}}`
		s.set(path, two)
		s.toStandby(func() { s.damage(path) })
		s.set(path, topicWithoutID)
		s.rest()
		require.Len(s, s.description().Report.Unreadable, 1)
		require.Contains(s, s.description().Report.Unreadable[0].Text, "the topic has 2")
		s.set(path, two)
		s.rest()
		require.Empty(s, s.description().Report.Unreadable)
	})
}

func TestEditThatRemovesAStateOfADamagedTopicAfterAFailoverKeepsItsISR(t *testing.T) {
	for name, path := range damageOfA {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(s scene) {
				s.dropFromISR()
				s.set(layout.PartitionsPath("a"), "") // as Kafka makes it
				held := s.Replicas(2)
				s.toStandby(func() { s.damage(path) })
				s.write(coord.Delete(layout.StatePath("a", 0), coord.AnyVersion))
				s.set(layout.TopicPath("a"), topicWithoutID)
				s.rest()
				s.repair()

				topic := s.description().Topics[0]
				require.Equal(s, held[0].TopicID, topic.ID)
				require.Equal(s, []cluster.BrokerID{2}, topic.Partitions[0].ISR, "broker 1 has not caught up")
				role, _ := s.Node(2).Role(scenePartition)
				require.Equal(s, broker.Lead, role.Kind)
				require.Equal(s, topic.Partitions[0].LeaderEpoch, role.LeaderEpoch)
			})
		})
	}
}

// toLaggingStandby damages a node for a standby that has not heard of broker 1
// losing its leadership and leaving the ISR.
func (s scene) toLaggingStandby(path string) (undo func()) {
	s.Helper()
	s.startStandby()
	s.SetLink(FirstController, FirstController+1, Link{Cut: true})
	s.dropFromISR()
	s.failOver(func() { undo = s.damage(path) })
	return undo
}

func TestAStandbyThatLagsSpreadsNothingOfADamagedTopic(t *testing.T) {
	for name, path := range damageOfA {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(s scene) {
				undo := s.toLaggingStandby(path)
				require.Equal(s, []cluster.BrokerID{2}, s.Node(3).Metadata("a").Topics[0].Partitions[0].ISR)

				undo()
				s.rest()
				require.Equal(s, []cluster.BrokerID{2}, s.Node(3).Metadata("a").Topics[0].Partitions[0].ISR)
			})
		})
	}
}

func TestAStandbyThatLagsLeavesARemovedStateToTheRepair(t *testing.T) {
	for name, path := range damageOfA {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(s scene) {
				s.toLaggingStandby(path)
				last, _ := s.Node(2).Role(scenePartition)
				s.write(coord.Delete(layout.StatePath("a", 0), coord.AnyVersion))
				s.rest()
				s.repair()
				require.Equal(s, []cluster.BrokerID{2}, s.stored().ISR, "the brokers know more than the standby")
				require.EqualValues(s, 2, s.stored().Leader)
				require.Greater(s, s.stored().LeaderEpoch, last.LeaderEpoch)
			})
		})
	}
}

func TestAStandbyThatLagsKeepsNoEarlierTopicsID(t *testing.T) {
	inScene(t, func(s scene) {
		s.startStandby()
		s.SetLink(FirstController, FirstController+1, Link{Cut: true})
		s.write(coord.Create(layout.DeleteTopicPath("a"), nil))
		s.rest()
		_, err := s.client.CreateTopic(s.Context(), cluster.NewTopic{Name: "a", Assignment: [][]cluster.BrokerID{{2, 3}}})
		s.ok(err)
		s.rest()
		held := s.Replicas(3)
		var undo func()
		s.failOver(func() {
			s.set(layout.PartitionsPath("a"), "") // as Kafka makes it
			undo = s.damage(layout.TopicPath("a"))
		})
		undo()
		s.rest()
		require.Empty(s, s.description().Report.Unreadable)
		require.Equal(s, held, s.Replicas(3))
	})
}

func TestEditThatRemovesADamagedTopicChangesNoSentRequest(t *testing.T) {
	inSceneOf(t, Config{Brokers: 3, Controllers: 1}, func(s scene) {
		s.damage(layout.TopicPath("a"))
		s.rest()
		var sent atomic.Pointer[cluster.Partition]
		s.SetLink(FirstController, 1, Link{Repeat: true, Only: func(req cluster.Request) bool {
			if update, ok := req.(*cluster.UpdateMetadataRequest); ok && update.Complete && len(update.Topics) > 0 {
				sent.Store(&update.Topics[0].Partitions[0])
			}
			return false
		}})
		s.restartEmpty(1)
		before := *sent.Load()
		s.ok(s.hand.DeleteTree(s.Context(), layout.TopicPath("a")))
		s.rest()
		require.Equal(s, before, *sent.Load())
	})
}

func TestEditThatFailsToRepairAStateKeepsItsTopicInTheMetadata(t *testing.T) {
	inScene(t, func(s scene) {
		before := s.Node(3).Metadata("a").Topics
		s.toStandby(func() { s.damage(layout.StatePath("a", 0)) })
		s.damage(layout.StatePath("a", 0))
		s.rest()
		s.ok(s.Kill(s.Context(), 3))
		s.ok(s.Start(s.Context(), 3))
		s.rest()
		require.Equal(s, before, s.Node(2).Metadata("a").Topics)

		s.write(coord.Delete(layout.StatePath("a", 0), coord.AnyVersion))
		s.rest()
		s.repair()
		require.EqualValues(s, 1, s.stored().Leader)
	})
}

func TestEditThatDropsPartitionsIsRefusedByTheStandbyToo(t *testing.T) {
	inScene(t, func(s scene) {
		s.set(layout.TopicPath("a"), `{"version":1,"partitions":{"0":[1,2],"1":[2,3]}}`)
		s.toStandby(func() { s.set(layout.TopicPath("a"), topicWithoutID) })
		require.Len(s, s.description().Report.Unreadable, 1)
		require.Len(s, s.Node(3).Metadata("a").Topics[0].Partitions, 2)
	})
}

func TestEditThatRemovesTheFolderOfADamagedTopicKeepsItsISR(t *testing.T) {
	inScene(t, func(s scene) {
		s.dropFromISR()
		var undo func()
		s.toStandby(func() {
			undo = s.damage(layout.TopicPath("a"))
			s.ok(s.hand.DeleteTree(s.Context(), layout.PartitionsPath("a")))
		})
		undo()
		s.rest()
		s.repair()
		require.Equal(s, []cluster.BrokerID{2}, s.stored().ISR)
	})
}

func TestEditThatPutsADamagedTopicBackBeforeBrokersLookKeepsItsISR(t *testing.T) {
	inScene(t, func(s scene) {
		s.dropFromISR()
		path := layout.TopicPath("a")
		node, err := s.hand.Get(s.Context(), path)
		s.ok(err)
		held := s.Replicas(2)
		s.toStandby(func() { s.damage(path) })
		s.ok(s.Pause(1, 2, FirstController+1))
		s.ok(s.hand.DeleteTree(s.Context(), path))
		s.write(coord.Create(path, node.Data))
		s.ok(s.Resume(1, 2, FirstController+1))
		s.rest()
		s.repair()
		require.Equal(s, []cluster.BrokerID{2}, s.stored().ISR)
		require.Equal(s, held, s.Replicas(2))
	})
}

func TestEditThatRemovesADamagedTopicDeletesItsReplicas(t *testing.T) {
	inScene(t, func(s scene) {
		s.toStandby(func() { s.damage(layout.TopicPath("a")) })
		require.Len(s, s.Replicas(2), 1)
		s.ok(s.hand.DeleteTree(s.Context(), layout.TopicPath("a")))
		s.rest()
		require.Empty(s, s.Replicas(2))
	})
}

func TestEditThatRemovesTheFolderAndTheIDOfADamagedTopicDeletesNothing(t *testing.T) {
	inScene(t, func(s scene) {
		held := s.Replicas(2)
		s.toStandby(func() { s.damage(layout.TopicPath("a")) })
		s.ok(s.hand.DeleteTree(s.Context(), layout.PartitionsPath("a")))
		s.set(layout.TopicPath("a"), topicWithoutID)
		s.rest()
		require.Equal(s, held, s.Replicas(2))
		require.Equal(s, held[0].TopicID, s.description().Topics[0].ID)
	})
}

func TestEditOfTheReplicasOfAQuarantinedTopicDeletesNothing(t *testing.T) {
	for name, spoil := range map[string]func(scene){
		"a partition is dropped": func(s scene) {
			s.set(layout.TopicPath("a"), `{"version":1,"partitions":{"0":[1,2],"1":[2,3]}}`)
			s.rest()
		},
		"its state is damaged": func(s scene) { s.damage(layout.StatePath("a", 0)) },
	} {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(s scene) {
				spoil(s)
				held := s.Replicas(1)
				s.toStandby(func() { s.set(layout.TopicPath("a"), `{"version":1,"partitions":{"0":[3]}}`) })
				require.Len(s, s.description().Report.Unreadable, 1)
				require.Equal(s, held, s.Replicas(1))
			})
		})
	}
}

func TestEditThatRemovesAStateElectsNoEmptiedBroker(t *testing.T) {
	inScene(t, func(s scene) {
		s.ok(s.Kill(s.Context(), 2))
		s.rest()
		s.ok(s.Kill(s.Context(), 1))
		s.ok(s.Wipe(1))
		s.ok(s.Start(s.Context(), 1))
		s.toStandby(func() { s.damage(layout.StatePath("a", 0)) })
		s.write(coord.Delete(layout.StatePath("a", 0), coord.AnyVersion))
		s.rest()
		s.repair()
		require.Equal(s, []cluster.BrokerID{1}, s.stored().ISR)
		require.Equal(s, cluster.NoBroker, s.stored().Leader)
	})
}

func TestEditThatRepairsKafkasTopicWithAnotherIDDeletesNothing(t *testing.T) {
	for name, likeKafkas := range map[string]func(scene){
		"loaded while sound": func(s scene) { s.unseen(func() { s.set(layout.PartitionsPath("a"), "") }) },
		"never loaded":       func(s scene) { s.set(layout.PartitionsPath("a"), "") },
	} {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(s scene) {
				likeKafkas(s)
				held := s.Replicas(2)
				s.toStandby(func() { s.damage(layout.TopicPath("a")) })
				other := layout.Topic{ID: cluster.TopicID{7, 7}, Partitions: []cluster.Assignment{{Replicas: []cluster.BrokerID{1, 2}}}}
				s.set(layout.TopicPath("a"), string(layout.EncodeTopic(other)))
				s.rest()
				require.Equal(s, held, s.Replicas(2))
				require.Len(s, s.description().Report.Unreadable, 1)
			})
		})
	}
}

func TestADeletionThatKafkaBeganOutlastsDamageToItsTopic(t *testing.T) {
	inScene(t, func(s scene) {
		s.ok(s.Kill(s.Context(), 2))
		_, err := s.client.DeleteTopic(s.Context(), "a")
		s.ok(err)
		s.rest()
		var undo func()
		s.unseen(func() {
			s.set(layout.DeleteTopicPath("a"), "")
			undo = s.damage(layout.TopicPath("a"))
		})
		undo()
		s.rest()
		require.Empty(s, s.Replicas(1))
		require.True(s, s.description().Topics[0].Deleting)
	})
}
