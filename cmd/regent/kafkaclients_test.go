//go:build unix

package main

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestKafkaClientsAdministerATopic(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		s.startThree()
		withKadm(t, s, s.addresses[2])
		withSarama(t, s, s.addresses[3])
	})
}

func (s *site) awaitNoTopics() {
	s.eventually(func(c *assert.CollectT) { assert.Zero(c, s.status(c).Topics) })
	s.awaitServed()
}

func withKadm(t *testing.T, s *site, seed string) {
	ctx := t.Context()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(seed))
	require.NoError(t, err)
	defer admin.Close()

	_, err = admin.CreateTopic(ctx, 1, 2, map[string]*string{"retention.ms": new("1")}, "k")
	require.NoError(t, err)
	expanded, err := admin.UpdatePartitions(ctx, 2, "k")
	require.NoError(t, err)
	require.NoError(t, expanded.Error())

	altered, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "segment.ms", Value: new("2")}}, "k")
	require.NoError(t, err)
	require.NoError(t, altered[0].Err)
	assert.Equal(t, "retention.ms=1\nsegment.ms=2\n", s.ok(t, "configs", "get", "topics", "k"))
	s.eventually(func(c *assert.CollectT) {
		described, err := admin.DescribeTopicConfigs(ctx, "k")
		require.NoError(c, err)
		values := map[string]string{}
		for _, config := range described[0].Configs {
			values[config.Key] = config.MaybeValue()
		}
		assert.Equal(c, "2", values["segment.ms"])
		assert.Equal(c, "delete", values["cleanup.policy"], "the command declares Kafka's settings")
	})

	moved, err := admin.AlterPartitionAssignments(ctx, kadm.AlterPartitionAssignmentsReq{"k": {0: {3, 1, 2}, 1: {2}}})
	require.NoError(t, err)
	require.NoError(t, moved.Error())
	s.eventually(func(c *assert.CollectT) {
		topics, err := admin.ListTopics(ctx, "k")
		require.NoError(c, err)
		assert.Equal(c, []int32{3, 1, 2}, topics["k"].Partitions[0].Replicas)
		assert.Equal(c, []int32{2}, topics["k"].Partitions[1].Replicas)
		assert.EqualValues(c, 2, topics["k"].Partitions[1].Leader)
	})

	_, err = admin.DeleteTopic(ctx, "k")
	require.NoError(t, err)
	s.awaitNoTopics()
}

func withSarama(t *testing.T, s *site, seed string) {
	cfg := sarama.NewConfig()
	cfg.Admin.Timeout = patience
	admin, err := sarama.NewClusterAdmin([]string{seed}, cfg)
	require.NoError(t, err)
	defer func() { _ = admin.Close() }()

	require.NoError(t, admin.CreateTopic("s", &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: 2}, false))
	require.NoError(t, admin.CreatePartitions("s", 2, nil, false))
	require.NoError(t, admin.IncrementalAlterConfig(sarama.TopicResource, "s", map[string]sarama.IncrementalAlterConfigsEntry{
		"segment.ms": {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: new("2")},
	}, false))
	s.eventually(func(c *assert.CollectT) {
		topics, err := admin.ListTopics()
		require.NoError(c, err)
		assert.Equal(c, map[string]*string{"segment.ms": new("2")}, topics["s"].ConfigEntries)
	})

	require.NoError(t, admin.AlterPartitionReassignments("s", [][]int32{{3, 1, 2}, {2}}))
	s.eventually(func(c *assert.CollectT) {
		topics, err := admin.DescribeTopics([]string{"s"})
		require.NoError(c, err)
		require.Len(c, topics[0].Partitions, 2)
		assert.Equal(c, []int32{3, 1, 2}, topics[0].Partitions[0].Replicas)
		assert.Equal(c, []int32{2}, topics[0].Partitions[1].Replicas)
		assert.EqualValues(c, 2, topics[0].Partitions[1].Leader)
	})

	require.NoError(t, admin.DeleteTopic("s"))
	s.awaitNoTopics()
}
