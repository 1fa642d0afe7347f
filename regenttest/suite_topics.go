package regenttest

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/layout"
)

func topicTests() []clusterTest {
	return []clusterTest{
		{"the first start lays out Kafka's nodes", firstStart},
		{"a topic is created and expanded", createAndExpand},
		{"a bad topic is refused and nothing is written", badTopics},
		{"a partition gets its first leader when a replica starts", firstLeaderWaits},
		{"placement keeps racks apart", rackPlacement},
		{"a dropped topic id is written back", droppedTopicID},
		{"a tree that Kafka left is taken over", kafkaTree},
	}
}

func firstStart(s *story) {
	s.begin()
	for path, want := range map[string][]string{
		"/": {
			"admin", "brokers", "cluster", "config", "consumers", "controller", "controller_epoch",
			"isr_change_notification", "latest_producer_id_block", "log_dir_event_notification",
		},
		"/admin":   {"delete_topics"},
		"/brokers": {"ids", "seqid", "topics"},
		"/cluster": {"id"},
		"/config":  {"brokers", "changes", "clients", "topics", "users"},
	} {
		assert.Subset(s, s.children(path), want, path)
	}
}

func createAndExpand(s *story) {
	s.begin(1, 2, 3)
	_, err := s.admin.CreateTopic(s.ctx, cluster.NewTopic{Name: "t", Partitions: 3, ReplicationFactor: 2})
	s.ok(err)
	_, err = s.admin.ExpandTopic(s.ctx, cluster.Expansion{Name: "t", Partitions: 6})
	s.ok(err)
	s.settle()
	d := s.describe()
	for _, p := range d.Topics[0].Partitions {
		assert.Equal(s, cluster.PartitionState{Leader: p.Replicas[0], ISR: p.Replicas, ControllerEpoch: 1}, p.PartitionState)
	}
	for _, b := range d.Brokers[:3] {
		assert.Equal(s, 2, b.Leaders, "broker %d", b.ID)
		assert.Len(s, s.c.Replicas(b.ID), 4, "broker %d", b.ID)
	}
}

func (s *story) createError(t cluster.NewTopic) error {
	s.Helper()
	return ask(s, &cluster.CreateTopicsRequest{Topics: []cluster.NewTopic{t}}).Results[0].Err
}

func badTopics(s *story) {
	s.begin(1, 2)
	s.create("a.b", ids{1})
	s.history.forget()
	for _, c := range []struct {
		topic cluster.NewTopic
		want  cluster.Code
	}{
		{cluster.NewTopic{Name: "a.b", Partitions: 1, ReplicationFactor: 1}, cluster.ErrTopicExists},
		{cluster.NewTopic{Name: "a_b", Partitions: 1, ReplicationFactor: 1}, cluster.ErrInvalidTopic},
		{cluster.NewTopic{Name: "a/b", Partitions: 1, ReplicationFactor: 1}, cluster.ErrInvalidTopic},
		{cluster.NewTopic{Name: "t", Partitions: 1, ReplicationFactor: 3}, cluster.ErrInvalidReplicationFactor},
		{cluster.NewTopic{Name: "t", Partitions: 2_000_000_000, ReplicationFactor: 1}, cluster.ErrInvalidPartitions},
		{cluster.NewTopic{Name: "t", Partitions: 1, ReplicationFactor: 1, Settings: cluster.Settings{cluster.SettingMinISR: "0"}}, cluster.ErrInvalidSettings},
	} {
		assert.ErrorIs(s, s.createError(c.topic), c.want, "%+v", c.topic)
	}
	assert.Empty(s, s.history.written(s.topicsFolder()))
	assert.Empty(s, s.history.written("/config"))
}

func firstLeaderWaits(s *story) {
	s.begin(1)
	s.put(layout.TopicPath("t"), `{"version":1,"partitions":{"0":[2,3],"1":[2,1]}}`)
	s.endsAs("t-1", "leader 1, isr [1], epoch 0")
	assert.False(s, s.node(layout.StatePath("t", 0)).Exists)
	s.start(3)
	s.endsAs("t-0", "leader 3, isr [3], epoch 0")
}

func rackPlacement(s *story) {
	racks := map[cluster.BrokerID]string{0: "r1", 5: "r1", 3: "r2", 4: "r2", 1: "r3", 2: "r3"}
	s.beginWith(func(cfg *regent.Config) {
		cfg.Rack = racks[cfg.ID]
		cfg.Controller.Placement = func(p fsm.Placement) ([]ids, error) {
			p.Start, p.Shift = 0, 0
			return fsm.KafkaPlacement(p)
		}
	}, 0, 1, 2, 3, 4, 5)
	t, err := s.admin.CreateTopic(s.ctx, cluster.NewTopic{Name: "t", Partitions: 7, ReplicationFactor: 3})
	s.ok(err)
	var placed []ids
	for _, p := range t.Partitions {
		placed = append(placed, p.Replicas)
	}
	assert.Equal(s, []ids{{0, 3, 1}, {3, 1, 5}, {1, 5, 4}, {5, 4, 2}, {4, 2, 0}, {2, 0, 3}, {0, 4, 2}}, placed)

	s.start(6)
	s.settle()
	assert.ErrorContains(s, s.createError(cluster.NewTopic{Name: "u", Partitions: 1, ReplicationFactor: 3}), "rack")
}

func droppedTopicID(s *story) {
	s.begin(1, 2)
	id := s.create("t", ids{1, 2})
	s.put(layout.TopicPath("t"), `{"version":2,"partitions":{"0":[1,2],"1":[1,2]}}`)
	s.until("the id is back", func() bool { return s.describe("t").Topics[0].ID == id })
	s.kill(nodeA)
	s.start(nodeB)
	s.endsAs("t-1", "leader 1, isr [1 2], epoch 0")
	assert.Equal(s, id, s.describe("t").Topics[0].ID)
	s.expectHeld("t-0 t-1", 1, 2)
}

const kafkaTopic = "shop.orders.v5"

// putKafkaTree writes what a stopped Kafka 2.x cluster of three leaves behind.
func (s *story) putKafkaTree() {
	s.Helper()
	for _, path := range []string{
		layout.DeleteTopics, layout.BrokerIDs, layout.BrokerSeqID, "/config/brokers", layout.ConfigChanges, "/config/clients",
		"/config/users", "/consumers", layout.ISRChanges, layout.LogDirEvents,
	} {
		s.put(path, "")
	}
	s.put(layout.TopicPath(kafkaTopic), `{"version":2,"partitions":{"2":[1],"1":[0],"0":[2]},"adding_replicas":{},"removing_replicas":{}}`)
	for p, leader := range []int{2, 0, 1} {
		s.put(layout.StatePath(kafkaTopic, cluster.PartitionID(p)),
			fmt.Sprintf(`{"controller_epoch":104,"leader":%d,"version":1,"leader_epoch":0,"isr":[%[1]d]}`, leader))
	}
	s.put(layout.ClusterID, `{"version":"1","id":"q3Jc0mVxT9uYb1sWkE7dLg"}`)
	s.put("/config/topics/"+kafkaTopic, `{"version":1,"config":{}}`)
	s.put(layout.ControllerEpoch, "104")
	s.put(layout.ProducerIDBlock, `{"version":1,"broker":0,"block_start":"7000","block_end":"7999"}`)
}

func kafkaTree(s *story) {
	s.prepare(nil)
	s.putKafkaTree()
	s.start(0, 1, 2)
	s.expectController(105)
	s.settle()
	t := s.describe().Topics[0]
	assert.False(s, t.ID.IsZero(), "the topic is given an id")
	for p, leader := range (ids{2, 0, 1}) {
		name := fmt.Sprint(kafkaTopic, "-", p)
		s.expect(name, fmt.Sprintf("leader %d, isr [%[1]d]", leader))
		s.expectHeld(name, leader)
	}
	assert.False(s, slices.ContainsFunc(s.states(), func(state cluster.PartitionState) bool {
		return state.ControllerEpoch != 105 || state.LeaderEpoch == 0
	}), "every write continues the epochs")

	node := s.c.Node(1)
	assert.Equal(s, "q3Jc0mVxT9uYb1sWkE7dLg", node.ClusterID())
	first, _, err := node.ProducerIDs(s.ctx)
	s.ok(err)
	require.EqualValues(s, 8000, first)
}
