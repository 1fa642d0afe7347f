package kafkawire

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
)

var (
	ordersID, usersID = cluster.TopicID{1, 15: 2}, cluster.TopicID{3, 15: 4}
	orders0, orders1  = partitionOf("orders", 0), partitionOf("orders", 1)
	users0            = partitionOf("users", 0)
	someControl       = cluster.Control{Controller: 1, ControllerEpoch: 7, BrokerEpoch: 1 << 40}
	someSender        = cluster.Sender{Broker: 2, BrokerEpoch: 1 << 41}
	ordersEntity      = cluster.Entity{Type: cluster.TopicEntity, Name: "orders"}
)

func someBrokers() []cluster.Broker {
	return []cluster.Broker{
		{ID: 1, Epoch: 11, Rack: "a", ServiceAddress: "one:80", Process: "p", Storage: "s", Leaving: true, Endpoints: []cluster.Endpoint{
			{Listener: "INSIDE", Protocol: "SSL", Host: "one", Port: 1}, {Listener: "OUTSIDE", Protocol: "SASL_SSL", Host: "one.example", Port: 2},
		}},
		{ID: 2, Epoch: 12, ControllerOnly: true, Endpoints: []cluster.Endpoint{{Listener: "INSIDE", Protocol: "PLAINTEXT", Host: "::1", Port: 3}}},
	}
}

// someTopics sets every field that travels.
func someTopics() []cluster.Topic {
	return []cluster.Topic{
		{Name: "orders", ID: ordersID, Partitions: []cluster.Partition{
			{Assignment: cluster.Assignment{Replicas: ids{1, 2}}, PartitionState: cluster.PartitionState{Leader: 1, ISR: ids{1, 2}, ControllerEpoch: 1}},
			{
				ID: 1, Assignment: cluster.Assignment{Replicas: ids{1, 4, 3}, Adding: ids{4}, Removing: ids{3}}, Offline: ids{3, 4}, Annotated: true,
				PartitionState: cluster.PartitionState{Leader: 1, LeaderEpoch: 5, PartitionEpoch: 9, ControllerEpoch: 6, ISR: ids{1}, Recovering: true},
			},
		}},
		{Name: "users", ID: usersID, Partitions: []cluster.Partition{
			{Assignment: cluster.Assignment{Replicas: ids{3}}, Offline: ids{3}, PartitionState: cluster.PartitionState{Leader: cluster.NoBroker, LeaderEpoch: 1, ISR: ids{3}}},
		}},
	}
}

// quarantined has topics without partitions, a partition without a state, and one
// whose ISR an old Kafka has emptied.
func quarantined() []cluster.Topic {
	assignment := cluster.Assignment{Replicas: ids{1, 2}}
	return []cluster.Topic{
		{Name: "no-id"},
		{Name: "orders", ID: ordersID},
		{Name: "users", ID: usersID, Partitions: []cluster.Partition{
			{Assignment: assignment, PartitionState: cluster.PartitionState{Leader: cluster.NoBroker}},
			{ID: 1, Assignment: assignment, PartitionState: cluster.PartitionState{Leader: cluster.NoBroker, ControllerEpoch: 3}},
		}},
	}
}

func withoutIDs(topics []cluster.Topic) []cluster.Topic {
	for i := range topics {
		topics[i].ID = cluster.TopicID{}
	}
	return topics
}

type sample struct {
	req  cluster.Request
	resp cluster.Response
}

func (s sample) name() string { return strings.TrimPrefix(fmt.Sprintf("%T", s.req), "*cluster.") }

func samples() []sample {
	refused := []cluster.PartitionResult{
		{TopicPartition: orders1, Err: cluster.ErrStorage.Errorf("the disk is full")},
		{TopicPartition: users0, Err: cluster.ErrTimedOut},
	}
	results := &cluster.PartitionsResponse{Results: append([]cluster.PartitionResult{{TopicPartition: orders0}}, refused...)}
	members := []cluster.ISRMember{{ID: 1, Epoch: 1 << 50}, {ID: 2, Epoch: cluster.UnknownBrokerEpoch}}
	isrResults := &cluster.AlterPartitionResponse{Results: []cluster.ISRResult{
		{State: someTopics()[0].Partitions[1].PartitionState}, {Err: cluster.ErrStalePartitionEpoch.Errorf("9 is stored")},
	}}
	metadata := &cluster.MetadataResponse{
		Metadata: cluster.Metadata{ClusterID: "c", Controller: 2, ControllerEpoch: 7, Brokers: someBrokers(), Topics: someTopics()},
		Listener: "OUTSIDE",
		Missing:  []cluster.TopicResult{{Name: "no!", Err: cluster.ErrInvalidTopic.Errorf("no '!'")}, {ID: cluster.TopicID{9}, Err: cluster.ErrUnknownTopicID}},
	}
	moves := &cluster.ListReassignmentsResponse{Moves: []cluster.Reassignment{{TopicPartition: orders1, Assignment: someTopics()[0].Partitions[1].Assignment}}}
	entities := []cluster.Entity{
		ordersEntity, {Type: cluster.BrokerEntity, Name: "1"}, {Type: cluster.BrokerEntity, Name: cluster.DefaultEntity},
		{Type: cluster.ClientEntity, Name: "x"}, {Type: cluster.UserEntity, Name: "x"},
	}
	altered := &cluster.SettingsResponse{Results: []cluster.SettingsResult{{Entity: entities[0]}, {Entity: entities[4], Err: cluster.ErrInvalidSettings.Errorf("no")}}}
	edits := []cluster.Edit{{Key: "a"}, {Op: cluster.EditUnset, Key: "b"}, {Op: cluster.EditAppend, Key: "c", Value: "1"}, {Op: cluster.EditSubtract, Key: "d", Value: "2"}}
	return []sample{
		{&cluster.LeaderAndISRRequest{Control: someControl, Complete: true, Topics: someTopics()}, &cluster.LeaderAndISRResponse{Refused: refused}},
		{&cluster.LeaderAndISRRequest{Control: someControl, Topics: withoutIDs(someTopics())}, &cluster.LeaderAndISRResponse{Refused: refused}},
		{&cluster.LeaderAndISRRequest{Control: someControl, Complete: true}, &cluster.LeaderAndISRResponse{}},
		{&cluster.LeaderAndISRRequest{Control: someControl, Complete: true, More: true, Topics: quarantined()}, &cluster.LeaderAndISRResponse{}},
		// The last chunk is answered with the refusals of the earlier ones too.
		{&cluster.LeaderAndISRRequest{Control: someControl, Topics: someTopics()[1:]}, &cluster.LeaderAndISRResponse{Refused: refused}},
		{&cluster.UpdateMetadataRequest{Control: someControl, More: true, Topics: quarantined()}, &cluster.UpdateMetadataResponse{}},
		{&cluster.UpdateMetadataRequest{Control: someControl, Complete: true, Brokers: someBrokers(), Topics: someTopics()}, &cluster.UpdateMetadataResponse{}},
		{&cluster.UpdateMetadataRequest{Control: someControl, Topics: []cluster.Topic{
			{Name: "gone", Partitions: []cluster.Partition{{PartitionState: cluster.PartitionState{Leader: cluster.LeaderDeleted}}}},
		}}, &cluster.UpdateMetadataResponse{}},
		{&cluster.StopReplicaRequest{Control: someControl, Replicas: []cluster.ReplicaStop{
			{TopicPartition: orders1, TopicID: usersID, LeaderEpoch: cluster.DeletingLeaderEpoch, Delete: true},
			{TopicPartition: orders0, TopicID: ordersID, LeaderEpoch: 3}, {TopicPartition: orders1, TopicID: ordersID}, {TopicPartition: users0},
		}}, &cluster.StopReplicaResponse{Refused: refused}},
		{&cluster.AlterPartitionRequest{Sender: someSender, Changes: []cluster.ISRChange{
			{TopicID: ordersID, Topic: "orders", Partition: 1, LeaderEpoch: 5, PartitionEpoch: 8, ISR: members, Recovering: true, Rewrite: true},
			{Topic: "users", ISR: members},
		}}, isrResults},
		{&cluster.AlterPartitionRequest{Sender: someSender, Changes: []cluster.ISRChange{{Topic: "orders", ISR: members, Rewrite: true}, {Topic: "users", ISR: members}}}, isrResults},
		{&cluster.ControlledShutdownRequest{Sender: someSender}, &cluster.ControlledShutdownResponse{Remaining: []cluster.TopicPartition{orders1, users0}}},
		{&cluster.AllocateProducerIDsRequest{Sender: someSender}, &cluster.AllocateProducerIDsResponse{First: 1 << 33, Count: 1000}},
		{&cluster.MetadataRequest{}, metadata},
		{&cluster.MetadataRequest{Await: &cluster.LeaderChange{TopicPartition: users0, TopicID: usersID, After: 3, Timeout: time.Second}}, metadata},
		{&cluster.LoadRequest{Topics: []string{"orders"}}, &cluster.LoadResponse{Age: time.Second, Replicas: []cluster.ReplicaLoad{
			{TopicID: usersID, Partition: 1, Load: cluster.Load{"bytes": 1.5}, Leads: true, LeaderLoad: cluster.Load{"requests": 2}},
		}}},
		{&cluster.BalancerRequest{Plan: true}, &cluster.BalancerResponse{
			Status: cluster.BalancerStatus{Queued: 2, Holds: []string{"It waits."}, Utilisation: map[cluster.BrokerID]float64{1: 0.5}},
			Moves:  []cluster.BalancerMove{{TopicPartition: users0, From: []cluster.BrokerID{1}, To: []cluster.BrokerID{2}, Reason: cluster.ForDrain}},
		}},
		{&cluster.HeartbeatRequest{Hold: time.Second}, &cluster.HeartbeatResponse{Process: "p1"}},
		{&cluster.WitnessRequest{Broker: 2, Process: "p1"}, &cluster.WitnessResponse{Finding: cluster.Silent}},
		{&cluster.MetadataRequest{Topics: []cluster.TopicRef{}}, metadata},
		{&cluster.MetadataRequest{Topics: []cluster.TopicRef{{Name: "orders"}, {ID: usersID}}}, metadata},
		{&cluster.CreateTopicsRequest{ValidateOnly: true, Topics: []cluster.NewTopic{
			{Name: "orders", Partitions: 2_000_000_000, ReplicationFactor: 3, Settings: cluster.Settings{"a": "", "b": "2"}},
			{Name: "users", Partitions: cluster.UseDefault, ReplicationFactor: cluster.UseDefault, Assignment: []ids{{1, 2}, {2, 1}}},
		}}, &cluster.TopicsResponse{Results: []cluster.TopicResult{
			{Name: "orders", ID: ordersID, Partitions: 4, ReplicationFactor: 3}, {Name: "users", Err: cluster.ErrTopicExists.Errorf("users exists")},
		}}},
		{&cluster.CreatePartitionsRequest{ValidateOnly: true, Topics: []cluster.Expansion{{Name: "orders", Partitions: 4}, {Name: "users", Partitions: 2, Assignment: []ids{{3}}}}},
			&cluster.TopicsResponse{Results: []cluster.TopicResult{
				{Name: "orders", ID: ordersID, Partitions: 4, ReplicationFactor: 2}, {Name: "users", Err: cluster.ErrReassignmentInProgress},
			}}},
		{&cluster.DeleteTopicsRequest{Topics: []cluster.TopicRef{{Name: "orders"}, {ID: usersID}, {ID: cluster.TopicID{9}}}},
			&cluster.TopicsResponse{Results: []cluster.TopicResult{
				{Name: "orders", ID: ordersID}, {Name: "users", ID: usersID}, {ID: cluster.TopicID{9}, Err: cluster.ErrUnknownTopicID},
			}}},
		{&cluster.ReassignRequest{AllOrNothing: true, Moves: []cluster.Move{
			{TopicPartition: orders0, Replicas: ids{3, 1}}, {TopicPartition: orders1}, {TopicPartition: users0, Replicas: ids{}},
		}}, results},
		{&cluster.ListReassignmentsRequest{}, moves},
		{&cluster.ListReassignmentsRequest{Partitions: []cluster.TopicPartition{}}, &cluster.ListReassignmentsResponse{}},
		{&cluster.ListReassignmentsRequest{Partitions: []cluster.TopicPartition{orders0, orders1, users0}}, moves},
		{&cluster.ElectLeadersRequest{}, results},
		{&cluster.ElectLeadersRequest{Kind: cluster.UncleanElection, Partitions: []cluster.TopicPartition{}}, &cluster.PartitionsResponse{Results: []cluster.PartitionResult{}}},
		{&cluster.ElectLeadersRequest{Kind: cluster.UncleanElection, Partitions: []cluster.TopicPartition{orders0, orders1, users0}}, results},
		{&cluster.DescribeSettingsRequest{Entities: entities}, &cluster.SettingsResponse{Results: []cluster.SettingsResult{
			{Entity: entities[0], Own: cluster.Settings{"a": "1", "long": strings.Repeat("x", 100_000)}, Inherited: cluster.Settings{"a": "2", "b": ""}, BuiltIn: cluster.Settings{"a": "3", "c": "4"}},
			{Entity: entities[1], Own: cluster.Settings{"a": "1"}, Inherited: cluster.Settings{"a": "2"}},
			{Entity: entities[2], Own: cluster.Settings{"a": "2"}},
			{Entity: entities[3], Own: cluster.Settings{"quota": "5"}, Inherited: cluster.Settings{"quota": "6"}},
			{Entity: entities[4], Err: cluster.ErrUnknown.Errorf("the node cannot be parsed")},
		}}},
		{&cluster.AlterSettingsRequest{ValidateOnly: true, Changes: []cluster.SettingsChange{{Entity: entities[0], Edits: edits}, {Entity: entities[4], Edits: edits}}}, altered},
		{&cluster.AlterSettingsRequest{ValidateOnly: true, Changes: []cluster.SettingsChange{{Entity: entities[0], Replace: true, Edits: edits[:1]}, {Entity: entities[4], Replace: true}}}, altered},
		{&cluster.AlterSettingsRequest{Changes: []cluster.SettingsChange{{Entity: entities[0], Replace: true, Edits: edits}, {Entity: entities[4], Edits: edits}}}, altered},
	}
}

func TestRequestsAndResponsesArriveAsSent(t *testing.T) {
	for _, s := range samples() {
		t.Run(s.name(), func(t *testing.T) {
			server := answering(s.resp, nil)
			resp, err := dial(t, Config{}, serve(t, Config{}, server)).Call(t.Context(), s.req)
			require.NoError(t, err)
			assert.Equal(t, s.req, receive(t, server.got))
			assert.Equal(t, s.resp, resp)
		})
	}
}

func TestAWholeRefusalKeepsItsCodeAndText(t *testing.T) {
	for _, c := range []struct{ given, want error }{
		{cluster.ErrNotController, cluster.ErrNotController},
		{cluster.ErrStaleControllerEpoch, cluster.ErrStaleControllerEpoch},
		{fmt.Errorf("queue: %w", cluster.ErrBusy), cluster.ErrBusy.Errorf("queue: %v", cluster.ErrBusy)},
		{errors.New("no code"), cluster.ErrUnknown.Errorf("no code")},
		{errors.New(strings.Repeat("€", 20_000)), cluster.ErrUnknown.Errorf("%s...", strings.Repeat("€", maxMessage/3))},
	} {
		conn := dial(t, Config{}, serve(t, Config{}, answering(nil, c.given)))
		for _, s := range samples() {
			resp, err := conn.Call(t.Context(), s.req)
			assert.Nil(t, resp, s.name())
			assert.Equal(t, c.want, err, s.name())
		}
	}
}

func TestAServerThatAnswersNothingIsAnError(t *testing.T) {
	conn := dial(t, Config{}, serve(t, Config{}, answering(nil, nil)))
	for _, s := range samples() {
		_, err := conn.Call(t.Context(), s.req)
		assert.ErrorIs(t, err, cluster.ErrUnknown, s.name())
	}
}

func TestWhatStaysInTheStoreIsNotSent(t *testing.T) {
	topics := someTopics()
	p := &topics[0].Partitions[1]
	p.Before, p.LostStorage, p.Queued = ids{3, 1}, "disk", ids{9}
	server := answering(&cluster.UpdateMetadataResponse{}, nil)
	_, err := dial(t, Config{}, serve(t, Config{}, server)).Call(t.Context(), &cluster.UpdateMetadataRequest{Topics: topics})
	require.NoError(t, err)
	assert.Equal(t, someTopics(), receive(t, server.got).(*cluster.UpdateMetadataRequest).Topics)
}

func TestResultsFollowTheRequestThoughTopicsAreGrouped(t *testing.T) {
	server := answering(&cluster.PartitionsResponse{Results: []cluster.PartitionResult{
		{TopicPartition: orders1}, {TopicPartition: orders1, Err: cluster.ErrInvalidRequest}, {TopicPartition: users0, Err: cluster.ErrNoReassignment},
	}}, nil)
	req := &cluster.ReassignRequest{Moves: []cluster.Move{{TopicPartition: orders1}, {TopicPartition: users0}, {TopicPartition: orders1}, {TopicPartition: orders0}}}
	resp, err := cluster.Call(t.Context(), dial(t, Config{}, serve(t, Config{}, server)), req)
	require.NoError(t, err)
	assert.Equal(t, []cluster.PartitionResult{
		{TopicPartition: orders1}, {TopicPartition: users0, Err: cluster.ErrNoReassignment},
		{TopicPartition: orders1, Err: cluster.ErrInvalidRequest}, {TopicPartition: orders0, Err: errNoResult},
	}, resp.Results)
}

func TestAHugeReplicationFactorDoesNotWrapAround(t *testing.T) {
	server := answering(nil, cluster.ErrBusy)
	req := &cluster.CreateTopicsRequest{Topics: []cluster.NewTopic{{Name: "t", Partitions: 1, ReplicationFactor: 1<<16 + 1}}}
	_, err := dial(t, Config{}, serve(t, Config{}, server)).Call(t.Context(), req)
	require.ErrorIs(t, err, cluster.ErrBusy)
	assert.ErrorIs(t, receive(t, server.got).(*cluster.CreateTopicsRequest).Topics[0].Validate(), cluster.ErrInvalidReplicationFactor)
}

// manyTopics returns topics of 1,000 partitions as they are after a broker's death.
func manyTopics(partitions int) (topics []cluster.Topic) {
	for i := range partitions / 1000 {
		topic := cluster.Topic{Name: fmt.Sprintf("topic-%04d", i), ID: cluster.TopicID{1, byte(i), byte(i >> 8)}}
		for p := range cluster.PartitionID(1000) {
			topic.Partitions = append(topic.Partitions, cluster.Partition{
				ID: p, Assignment: cluster.Assignment{Replicas: ids{1, 2, 3}}, Offline: ids{3},
				PartitionState: cluster.PartitionState{Leader: 1, LeaderEpoch: 1, PartitionEpoch: 1, ControllerEpoch: 1, ISR: ids{1, 2}},
			})
		}
		topics = append(topics, topic)
	}
	return topics
}

func TestALargeRequestArrivesWhole(t *testing.T) {
	server := answering(&cluster.LeaderAndISRResponse{}, nil)
	req := &cluster.LeaderAndISRRequest{Topics: manyTopics(10_000)}
	_, err := dial(t, Config{}, serve(t, Config{}, server)).Call(t.Context(), req)
	require.NoError(t, err)
	got := receive(t, server.got).(*cluster.LeaderAndISRRequest)
	assert.True(t, assert.ObjectsAreEqual(req, got))

}
