package kafkawire

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// framed takes a header and body in hex.
func framed(t testing.TB, text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	require.NoError(t, err)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(b))), b...)
}

// If this fails after an upgrade of kmsg, reorderStopReplica is no longer needed.
func TestStopReplicaV4IsReadInKafkasFieldOrder(t *testing.T) {
	server := answering(&cluster.StopReplicaResponse{}, nil)
	peer := dialRaw(t, serve(t, Config{}, server))
	resp := &kmsg.StopReplicaResponse{Version: 4}
	peer.write(framed(t, "0005 0004 0000002a ffff 00  00000001 00 00000007 0000000000000009 01 00")).read(resp)
	assert.Zero(t, resp.ErrorCode)
	assert.Equal(t, &cluster.StopReplicaRequest{Control: cluster.Control{Controller: 1, ControllerEpoch: 7, BrokerEpoch: 9}}, receive(t, server.got))

	peer.write(framed(t, "0005 0004 0000002a ffff 00  00000001 01 00000007 0000000000000009 01 00")).read(resp)
	assert.EqualValues(t, cluster.ErrInvalidRequest, resp.ErrorCode, "a KRaft controller")
	assert.Empty(t, server.got)
}

func TestStopReplicaIsSentAsV3(t *testing.T) {
	conn, got := kafkaPeer(t, &kmsg.StopReplicaResponse{})
	_, err := conn.Call(t.Context(), &cluster.StopReplicaRequest{Control: cluster.Control{Controller: 1, ControllerEpoch: 7, BrokerEpoch: 9}})
	require.NoError(t, err)
	req := receive(t, got)
	assert.EqualValues(t, 3, req.GetVersion())
	assert.Equal(t, "000000010000000700000000000000090100", hex.EncodeToString(req.AppendTo(nil)))
}

func TestAPIVersionsListsKafka39sRanges(t *testing.T) {
	peer := dialRaw(t, serve(t, Config{}, answering(nil, nil)))
	resp := &kmsg.ApiVersionsResponse{}
	peer.write(frameOf(&kmsg.ApiVersionsRequest{Version: 5})).read(resp)
	assert.EqualValues(t, 35, resp.ErrorCode)
	assert.Equal(t, []kmsg.ApiVersionsResponseApiKey{{ApiKey: 18, MaxVersion: 4}}, resp.ApiKeys)

	resp.Version = 4
	peer.write(frameOf(&kmsg.ApiVersionsRequest{Version: 4, ClientSoftwareName: "bad name", ClientSoftwareVersion: "1"})).read(resp)
	assert.EqualValues(t, cluster.ErrInvalidRequest, resp.ErrorCode)

	peer.write(frameOf(&kmsg.ApiVersionsRequest{Version: 4, ClientSoftwareName: "a-b", ClientSoftwareVersion: "1.0"})).read(resp)
	assert.Zero(t, resp.ErrorCode)
	newest := map[int16]int16{}
	for _, k := range resp.ApiKeys {
		newest[k.ApiKey] = k.MaxVersion
	}
	assert.Equal(t, map[int16]int16{3: 12, 4: 7, 5: 4, 6: 8, 7: 3, 18: 4, 19: 7, 20: 6, 29: 3, 30: 3, 31: 3, 32: 4, 33: 2, 35: 4, 37: 3, 43: 2, 44: 1, 45: 0, 46: 0, 48: 1, 49: 1, 56: 3, 60: 1, 67: 0}, newest)
}

func TestControlRepliesListEveryPartition(t *testing.T) {
	refused := []cluster.PartitionResult{{TopicPartition: orders1, Err: cluster.ErrStorage}}
	for version := int16(2); version <= 7; version++ {
		server := answering(&cluster.LeaderAndISRResponse{Refused: refused}, nil)
		resp := rawCall[*kmsg.LeaderAndISRResponse](t, server, &kmsg.LeaderAndISRRequest{Version: version, TopicStates: []kmsg.LeaderAndISRRequestTopicState{
			{Topic: "orders", TopicID: ordersID, PartitionStates: []kmsg.LeaderAndISRRequestTopicPartition{{Partition: 1}, {Partition: 0}}},
		}})
		if version < 5 {
			assert.Equal(t, []kmsg.LeaderAndISRResponseTopicPartition{{Topic: "orders", Partition: 1, ErrorCode: 56}, {Topic: "orders"}}, resp.Partitions)
		} else {
			assert.Equal(t, []kmsg.LeaderAndISRResponseTopic{{TopicID: ordersID, Partitions: []kmsg.LeaderAndISRResponseTopicPartition{{Partition: 1, ErrorCode: 56}, {}}}}, resp.Topics)
		}
		assert.Equal(t, []cluster.Partition{{ID: 0}, {ID: 1}}, receive(t, server.got).(*cluster.LeaderAndISRRequest).Topics[0].Partitions)
	}
	for version, epoch := range map[int16]cluster.LeaderEpoch{1: -1, 2: -1, 3: 4} {
		server := answering(&cluster.StopReplicaResponse{Refused: refused}, nil)
		resp := rawCall[*kmsg.StopReplicaResponse](t, server, &kmsg.StopReplicaRequest{Version: version, DeletePartitions: true, Topics: []kmsg.StopReplicaRequestTopic{
			{Topic: "orders", Partitions: []int32{0, 1}, PartitionStates: []kmsg.StopReplicaRequestTopicPartitionState{{LeaderEpoch: 4, Delete: true}, {Partition: 1}}},
		}})
		assert.Equal(t, []kmsg.StopReplicaResponsePartition{{Topic: "orders"}, {Topic: "orders", Partition: 1, ErrorCode: 56}}, resp.Partitions)
		assert.Equal(t, cluster.ReplicaStop{TopicPartition: orders0, LeaderEpoch: epoch, Delete: true}, receive(t, server.got).(*cluster.StopReplicaRequest).Replicas[0])
	}
}

func TestOnlyAFirstLeaderEpochIsNew(t *testing.T) {
	conn, got := kafkaPeer(t, &kmsg.LeaderAndISRResponse{})
	_, err := conn.Call(t.Context(), &cluster.LeaderAndISRRequest{Topics: someTopics()})
	require.NoError(t, err)
	states := receive(t, got).(*kmsg.LeaderAndISRRequest).TopicStates[0].PartitionStates
	assert.True(t, states[0].IsNew)
	assert.False(t, states[1].IsNew)
}

func TestNotControllerStandsWhereKafkaPutsIt(t *testing.T) {
	server := answering(nil, cluster.ErrNotController)
	created := rawCall[*kmsg.CreateTopicsResponse](t, server, &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "a"}, {Topic: "b"}}})
	expanded := rawCall[*kmsg.CreatePartitionsResponse](t, server, &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "a"}, {Topic: "b"}}})
	deleted := rawCall[*kmsg.DeleteTopicsResponse](t, server, &kmsg.DeleteTopicsRequest{TopicNames: []string{"a", "b"}})
	elected := rawCall[*kmsg.ElectLeadersResponse](t, server, &kmsg.ElectLeadersRequest{Version: 2, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: "a", Partitions: []int32{0, 1}}}})
	for i := range 2 {
		assert.Equal(t, []int16{41, 41, 41, 41}, []int16{created.Topics[i].ErrorCode, expanded.Topics[i].ErrorCode, deleted.Topics[i].ErrorCode, elected.Topics[0].Partitions[i].ErrorCode})
	}
	assert.Zero(t, elected.ErrorCode)
	assert.EqualValues(t, 41, rawCall[*kmsg.ElectLeadersResponse](t, server, &kmsg.ElectLeadersRequest{Version: 2}).ErrorCode)
	assert.EqualValues(t, 41, rawCall[*kmsg.AlterPartitionAssignmentsResponse](t, server, &kmsg.AlterPartitionAssignmentsRequest{}).ErrorCode)
	assert.EqualValues(t, 41, rawCall[*kmsg.ListPartitionReassignmentsResponse](t, server, &kmsg.ListPartitionReassignmentsRequest{}).ErrorCode)
	assert.EqualValues(t, 41, rawCall[*kmsg.AlterPartitionResponse](t, server, &kmsg.AlterPartitionRequest{}).ErrorCode)
	assert.EqualValues(t, 41, rawCall[*kmsg.AllocateProducerIDsResponse](t, server, &kmsg.AllocateProducerIDsRequest{}).ErrorCode)
	assert.EqualValues(t, 11, rawCall[*kmsg.ControlledShutdownResponse](t, server, &kmsg.ControlledShutdownRequest{Version: 3}).ErrorCode)
}

func TestKafkasNotControllerRefusesTheWholeRequest(t *testing.T) {
	for _, c := range []struct {
		req  cluster.Request
		resp kmsg.Response
	}{
		{&cluster.CreateTopicsRequest{}, &kmsg.CreateTopicsResponse{Topics: []kmsg.CreateTopicsResponseTopic{{ErrorCode: 41}, {ErrorCode: 41}}}},
		{&cluster.CreatePartitionsRequest{}, &kmsg.CreatePartitionsResponse{Topics: []kmsg.CreatePartitionsResponseTopic{{ErrorCode: 41}}}},
		{&cluster.DeleteTopicsRequest{}, &kmsg.DeleteTopicsResponse{Topics: []kmsg.DeleteTopicsResponseTopic{{ErrorCode: 41}}}},
		{&cluster.ElectLeadersRequest{}, &kmsg.ElectLeadersResponse{Topics: []kmsg.ElectLeadersResponseTopic{{Partitions: []kmsg.ElectLeadersResponseTopicPartition{{ErrorCode: 41}}}}}},
		{&cluster.ReassignRequest{}, &kmsg.AlterPartitionAssignmentsResponse{ErrorCode: 41}},
		{&cluster.ListReassignmentsRequest{}, &kmsg.ListPartitionReassignmentsResponse{ErrorCode: 41}},
		{&cluster.AlterPartitionRequest{}, &kmsg.AlterPartitionResponse{ErrorCode: 41}},
		{&cluster.AllocateProducerIDsRequest{}, &kmsg.AllocateProducerIDsResponse{ErrorCode: 41}},
		{&cluster.ControlledShutdownRequest{}, &kmsg.ControlledShutdownResponse{ErrorCode: 11}},
	} {
		conn, _ := kafkaPeer(t, c.resp)
		_, err := conn.Call(t.Context(), c.req)
		assert.Equal(t, cluster.ErrNotController, err, "%T", c.req)
	}
}

func TestARefusalWithNoPlaceClosesTheConnection(t *testing.T) {
	address := serve(t, Config{}, answering(nil, cluster.ErrBusy))
	dialRaw(t, address).write(frameOf(&kmsg.MetadataRequest{Version: 12})).requireClosed()
	dialRaw(t, address).write(frameOf(&kmsg.ElectLeadersRequest{})).requireClosed()
}

func TestKafkasAlterPartitionReplyIsMatchedByID(t *testing.T) {
	conn, got := kafkaPeer(t, &kmsg.AlterPartitionResponse{Topics: []kmsg.AlterPartitionResponseTopic{
		{TopidID: usersID, Partitions: []kmsg.AlterPartitionResponseTopicPartition{{ErrorCode: 74}}},
		{TopidID: ordersID, Partitions: []kmsg.AlterPartitionResponseTopicPartition{{Partition: 1, PartitionEpoch: 11}, {PartitionEpoch: 10}}},
	}})
	resp, err := cluster.Call(t.Context(), conn, &cluster.AlterPartitionRequest{Changes: []cluster.ISRChange{
		{TopicID: ordersID, Topic: "orders"}, {TopicID: usersID}, {TopicID: ordersID, Topic: "orders", Partition: 1},
	}})
	require.NoError(t, err)
	assert.EqualValues(t, 3, receive(t, got).GetVersion())
	assert.Equal(t, []cluster.ISRResult{
		{State: cluster.PartitionState{PartitionEpoch: 10}}, {Err: cluster.ErrFencedLeaderEpoch}, {State: cluster.PartitionState{PartitionEpoch: 11}},
	}, resp.Results)
}

func TestKafkasMetadataIsSortedAndGivenEndpoints(t *testing.T) {
	conn, _ := kafkaPeer(t, &kmsg.MetadataResponse{
		ControllerID: 2, Brokers: []kmsg.MetadataResponseBroker{{NodeID: 2, Host: "b", Port: 2}, {NodeID: 1, Host: "a", Port: 1}},
		Topics: []kmsg.MetadataResponseTopic{{Topic: new("z")}, {Topic: new("y"), Partitions: []kmsg.MetadataResponseTopicPartition{{Partition: 1}, {}}}},
	})
	resp, err := cluster.Call(t.Context(), conn, &cluster.MetadataRequest{})
	require.NoError(t, err)
	assert.Equal(t, cluster.Broker{ID: 1, Epoch: -1, Endpoints: []cluster.Endpoint{{Listener: resp.Listener, Protocol: "PLAINTEXT", Host: "a", Port: 1}}}, resp.Brokers[0])
	assert.Equal(t, []cluster.Topic{{Name: "y", Partitions: []cluster.Partition{{}, {ID: 1}}}, {Name: "z"}}, resp.Topics)
}

func TestMetadataInEveryVersion(t *testing.T) {
	topics := someTopics()
	topics[1].Partitions[0].Leader = 3 // not among the brokers
	view := &cluster.MetadataResponse{Listener: "OUTSIDE", Metadata: cluster.Metadata{ClusterID: "c", Controller: 9, Brokers: someBrokers(), Topics: topics}}
	for version := range int16(13) {
		server := answering(view, nil)
		resp := rawCall[*kmsg.MetadataResponse](t, server, &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{}})
		assert.Equal(t, version == 0, receive(t, server.got).(*cluster.MetadataRequest).Topics == nil, "only in v0 is empty all")
		assert.Equal(t, "one.example", resp.Brokers[0].Host)
		moving, dead := resp.Topics[0].Partitions[1], resp.Topics[1].Partitions[0]
		assert.Equal(t, "-1 5", fmt.Sprint(dead.Leader, dead.ErrorCode))
		assert.Equal(t, map[bool]string{true: "[1] 9", false: "[1 4 3] 0"}[version == 0], fmt.Sprint(moving.Replicas, moving.ErrorCode))
	}
	assert.Equal(t, ids{1, 4, 3}, topics[0].Partitions[1].Replicas, "the server's own lists")

	described := rawCall[*kmsg.DescribeClusterResponse](t, answering(view, nil), &kmsg.DescribeClusterRequest{Version: 1, EndpointType: 1})
	assert.Equal(t, "0 c -1 2", fmt.Sprint(described.ErrorCode, " ", described.ClusterID, " ", described.ControllerID, len(described.Brokers)))
	described = rawCall[*kmsg.DescribeClusterResponse](t, answering(view, nil), &kmsg.DescribeClusterRequest{Version: 1, EndpointType: 2})
	assert.EqualValues(t, 114, described.ErrorCode)
}

func TestRepeatsDoNotMultiplyAResponse(t *testing.T) {
	server := answering(&cluster.MetadataResponse{}, nil)
	rawCall[*kmsg.MetadataResponse](t, server, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new("a")}, {Topic: new("a")}}})
	assert.Equal(t, &cluster.MetadataRequest{Topics: []cluster.TopicRef{{Name: "a"}}}, receive(t, server.got))

	server = answering(&cluster.SettingsResponse{Results: []cluster.SettingsResult{{}}}, nil)
	orders := kmsg.DescribeConfigsRequestResource{ResourceType: 2, ResourceName: "orders"}
	resp := rawCall[*kmsg.DescribeConfigsResponse](t, server, &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{orders, orders}})
	assert.Equal(t, &cluster.DescribeSettingsRequest{Entities: []cluster.Entity{ordersEntity}}, receive(t, server.got))
	assert.Equal(t, []int16{0, 42}, []int16{resp.Resources[0].ErrorCode, resp.Resources[1].ErrorCode})
}

func TestSettingsShowTheirSource(t *testing.T) {
	server := answering(&cluster.SettingsResponse{Results: []cluster.SettingsResult{{
		Own:       cluster.Settings{"a": "own", "long": strings.Repeat("x", 40_000)},
		Inherited: cluster.Settings{"a": "hidden", "b": "inherited"}, BuiltIn: cluster.Settings{"b": "hidden", "c": "built in"},
	}}}, nil)
	describe := func(kind kmsg.ConfigResourceType, name string, keys ...string) (shown []string) {
		req := &kmsg.DescribeConfigsRequest{Version: 1, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: keys}}}
		for _, c := range rawCall[*kmsg.DescribeConfigsResponse](t, server, req).Resources[0].Configs {
			shown = append(shown, fmt.Sprintf("%s=%s %d %v", c.Name, orEmpty(c.Value), c.Source, c.IsSensitive))
		}
		return shown
	}
	assert.Equal(t, []string{"a=own 1 false", "b=inherited 3 false", "c=built in 5 false", "long= 1 true"}, describe(2, "orders"))
	assert.Equal(t, []string{"a=own 2 false"}, describe(4, "1", "a", "unset"))
	assert.Equal(t, []string{"a=own 3 false"}, describe(4, "", "a"))
}

func TestKafkaCannotMistakeAReplacementForAnEdit(t *testing.T) {
	conn, got := kafkaPeer(t, &kmsg.IncrementalAlterConfigsResponse{Resources: []kmsg.IncrementalAlterConfigsResponseResource{{ResourceName: "orders", ErrorCode: 42}}})
	change := cluster.SettingsChange{Entity: ordersEntity, Replace: true, Edits: []cluster.Edit{{Op: cluster.EditAppend, Key: "a"}}}
	resp, err := cluster.Call(t.Context(), conn, &cluster.AlterSettingsRequest{Changes: []cluster.SettingsChange{change}})
	require.NoError(t, err)
	assert.Equal(t, kmsg.ConfigResourceTypeUnknown, receive(t, got).(*kmsg.IncrementalAlterConfigsRequest).Resources[0].ResourceType)
	assert.Equal(t, []cluster.SettingsResult{{Entity: ordersEntity, Err: cluster.ErrInvalidRequest}}, resp.Results)
}

func TestAnEntryWithNoMeaningIsRefusedAlone(t *testing.T) {
	type assignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment
	server := answering(&cluster.TopicsResponse{Results: []cluster.TopicResult{{}}}, nil)
	created := rawCall[*kmsg.CreateTopicsResponse](t, server, &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: "gap", ReplicaAssignment: assignment{{Partition: 0}, {Partition: 2_000_000_000}}},
		{Topic: "sound", ReplicaAssignment: assignment{{Partition: 1, Replicas: []int32{2}}, {Partition: 0, Replicas: []int32{1}}}},
		{Topic: "null", Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "a"}}},
		{Topic: "twice", Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "a", Value: new("1")}, {Name: "a", Value: new("2")}}},
	}})
	assert.Equal(t, []int16{39, 0, 40, 42}, convert(created.Topics, func(r *kmsg.CreateTopicsResponseTopic) int16 { return r.ErrorCode }))
	assert.Equal(t, []cluster.NewTopic{{Name: "sound", Assignment: []ids{{1}, {2}}}}, receive(t, server.got).(*cluster.CreateTopicsRequest).Topics)

	deleted := rawCall[*kmsg.DeleteTopicsResponse](t, server, &kmsg.DeleteTopicsRequest{Version: 6, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new("a"), TopicID: ordersID}}})
	assert.EqualValues(t, 42, deleted.Topics[0].ErrorCode)
	assert.Empty(t, receive(t, server.got).(*cluster.DeleteTopicsRequest).Topics)

	server = answering(&cluster.SettingsResponse{Results: []cluster.SettingsResult{{}}}, nil)
	altered := rawCall[*kmsg.IncrementalAlterConfigsResponse](t, server, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: 8, ResourceName: "1"},
		{ResourceType: 2, ResourceName: "users", Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "a"}}},
		{ResourceType: 2, ResourceName: "orders", Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "a", Op: 1}}},
	}})
	assert.Equal(t, []int16{42, 42, 0}, convert(altered.Resources, func(r *kmsg.IncrementalAlterConfigsResponseResource) int16 { return r.ErrorCode }))
	assert.Equal(t, []cluster.SettingsChange{{Entity: ordersEntity, Edits: []cluster.Edit{{Op: cluster.EditUnset, Key: "a"}}}},
		receive(t, server.got).(*cluster.AlterSettingsRequest).Changes)
}

func TestARequestsTimeoutIsItsDeadline(t *testing.T) {
	deadlines := make(chan time.Time, 1)
	server := serverFunc(func(ctx context.Context, _ cluster.Peer, _ cluster.Request) (cluster.Response, error) {
		deadline, _ := ctx.Deadline()
		deadlines <- deadline
		return nil, context.DeadlineExceeded
	})
	for millis, want := range map[int32]time.Duration{-1: defaultTimeout, 0: defaultTimeout, 600_000: 10 * time.Minute, 1<<31 - 1: maxTimeout} {
		before := time.Now()
		resp := rawCall[*kmsg.DeleteTopicsResponse](t, server, &kmsg.DeleteTopicsRequest{TopicNames: []string{"a"}, TimeoutMillis: millis})
		assert.WithinRange(t, receive(t, deadlines), before.Add(want), time.Now().Add(want))
		assert.EqualValues(t, cluster.ErrTimedOut, resp.Topics[0].ErrorCode)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
	defer cancel()
	_, err := dial(t, Config{}, serve(t, Config{}, server)).Call(ctx, &cluster.ElectLeadersRequest{})
	require.ErrorIs(t, err, cluster.ErrTimedOut)
	want, _ := ctx.Deadline()
	assert.WithinDuration(t, want, receive(t, deadlines), patience)
}
