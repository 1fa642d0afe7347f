package kafkawire

import (
	"context"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/regent/regent/cluster"
)

// model is a cluster of two nodes, with room for one topic. Its first request for
// the controller finds that the controller has moved from node 2 to node 1.
type model struct {
	mu         sync.Mutex
	brokers    []cluster.Broker
	controller cluster.BrokerID
	topic      cluster.Topic
	settings   cluster.Settings
}

// startModel returns the address of node 1.
func startModel(t testing.TB) string {
	m := &model{controller: 2}
	listeners := []cluster.Listener{listen(t, Config{}), listen(t, Config{})}
	for i, l := range listeners {
		host, text, _ := net.SplitHostPort(l.Address())
		port, _ := strconv.Atoi(text)
		m.brokers = append(m.brokers, cluster.Broker{ID: cluster.BrokerID(i + 1), Rack: "r", Endpoints: []cluster.Endpoint{{Host: host, Port: int32(port)}}})
	}
	for i, l := range listeners {
		serveOn(t, l, serverFunc(func(_ context.Context, _ cluster.Peer, req cluster.Request) (cluster.Response, error) {
			m.mu.Lock()
			defer m.mu.Unlock()
			if req.Class().ForController() {
				if m.controller = 1; i != 0 {
					return nil, cluster.ErrNotController
				}
			}
			return m.serve(req)
		}))
	}
	return listeners[0].Address()
}

func (m *model) grow(partitions int32) cluster.Response {
	for p := int32(len(m.topic.Partitions)); p < partitions; p++ {
		m.topic.Partitions = append(m.topic.Partitions, cluster.Partition{
			ID: cluster.PartitionID(p), Assignment: cluster.Assignment{Replicas: ids{1}}, PartitionState: cluster.PartitionState{Leader: 1, LeaderEpoch: 3, ISR: ids{1}},
		})
	}
	return &cluster.TopicsResponse{Results: []cluster.TopicResult{{Name: m.topic.Name, ID: m.topic.ID, Partitions: partitions, ReplicationFactor: 1}}}
}

func (m *model) serve(req cluster.Request) (cluster.Response, error) {
	switch req := req.(type) {
	case *cluster.MetadataRequest:
		return m.metadata(req), nil
	case *cluster.CreateTopicsRequest:
		if m.topic.Name != "" {
			return &cluster.TopicsResponse{Results: []cluster.TopicResult{{Err: cluster.ErrTopicExists.Errorf("one is enough")}}}, nil
		}
		m.topic, m.settings = cluster.Topic{Name: req.Topics[0].Name, ID: ordersID}, req.Topics[0].Settings
		return m.grow(req.Topics[0].Partitions), nil
	case *cluster.CreatePartitionsRequest:
		return m.grow(req.Topics[0].Partitions), nil
	case *cluster.DeleteTopicsRequest:
		m.topic = cluster.Topic{}
		return m.grow(0), nil
	case *cluster.ReassignRequest:
		resp := &cluster.PartitionsResponse{}
		for _, move := range req.Moves {
			m.topic.Partitions[move.Partition].Assignment = cluster.Assignment{Replicas: slices.Concat(move.Replicas, ids{1}), Adding: move.Replicas, Removing: ids{1}}
			resp.Results = append(resp.Results, cluster.PartitionResult{TopicPartition: move.TopicPartition})
		}
		return resp, nil
	case *cluster.ListReassignmentsRequest:
		resp := &cluster.ListReassignmentsResponse{}
		for _, p := range m.topic.Partitions {
			if p.Moving() {
				resp.Moves = append(resp.Moves, cluster.Reassignment{TopicPartition: partitionOf(m.topic.Name, int32(p.ID)), Assignment: p.Assignment})
			}
		}
		return resp, nil
	case *cluster.ElectLeadersRequest:
		return &cluster.PartitionsResponse{Results: convert(req.Partitions, func(tp *cluster.TopicPartition) cluster.PartitionResult {
			return cluster.PartitionResult{TopicPartition: *tp, Err: cluster.ErrElectionNotNeeded}
		})}, nil
	case *cluster.DescribeSettingsRequest:
		return &cluster.SettingsResponse{Results: convert(req.Entities, func(*cluster.Entity) cluster.SettingsResult {
			return cluster.SettingsResult{Own: m.settings, BuiltIn: cluster.Settings{cluster.SettingMinISR: "1"}}
		})}, nil
	case *cluster.AlterSettingsRequest:
		return &cluster.SettingsResponse{Results: convert(req.Changes, func(c *cluster.SettingsChange) (r cluster.SettingsResult) {
			m.settings, r.Err = c.Apply(m.settings)
			return r
		})}, nil
	}
	return nil, cluster.ErrInvalidRequest
}

func (m *model) metadata(req *cluster.MetadataRequest) *cluster.MetadataResponse {
	resp := &cluster.MetadataResponse{Metadata: cluster.Metadata{ClusterID: "model", Controller: m.controller, Brokers: m.brokers}}
	asked := req.Topics
	if asked == nil && m.topic.Name != "" {
		asked = []cluster.TopicRef{{Name: m.topic.Name}}
	}
	for _, t := range asked {
		if t.Name == m.topic.Name {
			resp.Topics = append(resp.Topics, copyTopic(&m.topic))
		} else {
			resp.Missing = append(resp.Missing, cluster.TopicResult{Name: t.Name, Err: cluster.ErrUnknownTopicOrPartition})
		}
	}
	return resp
}

// must returns v once it has checked that there is no error.
func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		return v
	}
}

func TestFranzGoAdministersATopic(t *testing.T) {
	client := must(kgo.NewClient(kgo.SeedBrokers(startModel(t)), kgo.MetadataMinAge(10*time.Millisecond)))(t)
	defer client.Close()
	admin, ctx := kadm.NewClient(client), t.Context()

	created := must(admin.CreateTopic(ctx, 2, 1, map[string]*string{"a": new("1")}, "orders"))(t)
	assert.EqualValues(t, ordersID, created.ID)
	again := must(admin.CreateTopics(ctx, 2, 1, nil, "orders"))(t)["orders"]
	assert.ErrorIs(t, again.Err, kerr.TopicAlreadyExists)
	assert.Equal(t, "one is enough", again.ErrMessage)
	require.NoError(t, must(admin.UpdatePartitions(ctx, 3, "orders"))(t).Error())

	view := must(admin.Metadata(ctx, "orders"))(t)
	assert.Equal(t, "model", view.Cluster)
	assert.Equal(t, []int32{1, 2}, view.Brokers.NodeIDs())
	assert.Equal(t, kadm.PartitionDetail{Topic: "orders", Partition: 2, Leader: 1, LeaderEpoch: 3, Replicas: []int32{1}, ISR: []int32{1}}, view.Topics["orders"].Partitions[2])

	require.NoError(t, must(admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Op: kadm.AppendConfig, Name: "a", Value: new("2")}}, "orders"))(t)[0].Err)
	configs := must(admin.DescribeTopicConfigs(ctx, "orders"))(t)[0].Configs
	assert.Equal(t, []string{"a=1,2 DYNAMIC_TOPIC_CONFIG", "min.insync.replicas=1 DEFAULT_CONFIG"},
		convert(configs, func(c *kadm.Config) string { return c.Key + "=" + c.MaybeValue() + " " + c.Source.String() }))

	require.NoError(t, must(admin.AlterPartitionAssignments(ctx, kadm.AlterPartitionAssignmentsReq{"orders": {1: {2}}}))(t).Error())
	one := kadm.TopicsSet{"orders": {1: {}}}
	assert.Equal(t, []int32{2}, must(admin.ListPartitionReassignments(ctx, one))(t)["orders"][1].AddingReplicas)
	assert.ErrorIs(t, must(admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, one))(t)["orders"][1].Err, kerr.ElectionNotNeeded)

	must(admin.DeleteTopic(ctx, "orders"))(t)
	assert.Empty(t, must(admin.ListTopics(ctx))(t))
}

func TestSaramaAdministersATopic(t *testing.T) {
	for _, version := range []sarama.KafkaVersion{sarama.V2_4_0_0, sarama.V3_9_0_0, sarama.MaxVersion} {
		t.Run(version.String(), func(t *testing.T) {
			cfg := sarama.NewConfig()
			cfg.Version, cfg.Admin.Timeout = version, patience
			admin := must(sarama.NewClusterAdmin([]string{startModel(t)}, cfg))(t)
			defer func() { assert.NoError(t, admin.Close()) }()

			detail := &sarama.TopicDetail{NumPartitions: 2, ReplicationFactor: 1, ConfigEntries: map[string]*string{"a": new("1")}}
			require.NoError(t, admin.CreateTopic("orders", detail, false))
			assert.ErrorIs(t, admin.CreateTopic("orders", detail, false), sarama.ErrTopicAlreadyExists)
			require.NoError(t, admin.CreatePartitions("orders", 3, nil, false))
			brokers, controller, err := admin.DescribeCluster()
			require.NoError(t, err)
			assert.Len(t, brokers, 2)
			assert.EqualValues(t, 1, controller)
			assert.Equal(t, []int32{1}, must(admin.DescribeTopics([]string{"orders"}))(t)[0].Partitions[2].Isr)

			require.NoError(t, admin.AlterConfig(sarama.TopicResource, "orders", map[string]*string{"b": new("2")}, false))
			edit := map[string]sarama.IncrementalAlterConfigsEntry{"c": {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: new("3")}}
			require.NoError(t, admin.IncrementalAlterConfig(sarama.TopicResource, "orders", edit, false))
			assert.Equal(t, map[string]*string{"b": new("2"), "c": new("3")}, must(admin.ListTopics())(t)["orders"].ConfigEntries)

			require.NoError(t, admin.AlterPartitionReassignments("orders", [][]int32{{2}}))
			assert.Equal(t, []int32{2}, must(admin.ListPartitionReassignments("orders", []int32{0}))(t)["orders"][0].AddingReplicas)
			elected := must(admin.ElectLeaders(sarama.PreferredElection, map[string][]int32{"orders": {0}}))(t)
			assert.Equal(t, sarama.ErrElectionNotNeeded, elected["orders"][0].ErrorCode)

			require.NoError(t, admin.DeleteTopic("orders"))
			assert.Empty(t, must(admin.ListTopics())(t))
		})
	}
}
