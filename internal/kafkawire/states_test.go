package kafkawire

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// The same partition, with no two fields alike, as each side has it.
var (
	movingPartition = cluster.Partition{
		ID:         1,
		Assignment: cluster.Assignment{Replicas: []cluster.BrokerID{6, 7, 8}, Adding: []cluster.BrokerID{7}, Removing: []cluster.BrokerID{8}},
		PartitionState: cluster.PartitionState{
			ControllerEpoch: 2, Leader: 6, LeaderEpoch: 4, PartitionEpoch: 5, ISR: []cluster.BrokerID{6, 8}, Recovering: true,
		},
		Offline: []cluster.BrokerID{8, 7},
	}
	kafkaRole = kmsg.LeaderAndISRRequestTopicPartition{
		Partition: 1, ControllerEpoch: 2, Leader: 6, LeaderEpoch: 4, ZKVersion: 5, ISR: []int32{6, 8},
		Replicas: []int32{6, 7, 8}, AddingReplicas: []int32{7}, RemovingReplicas: []int32{8}, LeaderRecoveryState: 1,
	}
	kafkaMetadata = kmsg.UpdateMetadataRequestTopicPartition{
		Partition: 1, ControllerEpoch: 2, Leader: 6, LeaderEpoch: 4, ZKVersion: 5, ISR: []int32{6, 8},
		Replicas: []int32{6, 7, 8}, OfflineReplicas: []int32{8, 7},
	}
)

func TestKmsgReadsTheStatesThatAreSent(t *testing.T) {
	topics := []cluster.Topic{{Name: "orders", ID: ordersID, Partitions: []cluster.Partition{movingPartition}}}

	conn, got := kafkaPeer(t, &kmsg.LeaderAndISRResponse{})
	_, err := conn.Call(t.Context(), &cluster.LeaderAndISRRequest{Topics: topics})
	require.NoError(t, err)
	roles := receive(t, got).(*kmsg.LeaderAndISRRequest).TopicStates[0]
	require.Equal(t, cluster.TopicRef{Name: "orders", ID: ordersID}, cluster.TopicRef{Name: roles.Topic, ID: roles.TopicID})
	require.Equal(t, []kmsg.LeaderAndISRRequestTopicPartition{kafkaRole}, roles.PartitionStates)

	conn, got = kafkaPeer(t, &kmsg.UpdateMetadataResponse{})
	_, err = conn.Call(t.Context(), &cluster.UpdateMetadataRequest{Topics: topics, Brokers: someBrokers()})
	require.NoError(t, err)
	metadata := receive(t, got).(*kmsg.UpdateMetadataRequest)
	require.Equal(t, []kmsg.UpdateMetadataRequestTopicPartition{kafkaMetadata}, metadata.TopicStates[0].PartitionStates)
	require.Len(t, metadata.LiveBrokers, len(someBrokers()))
}

func TestStatesThatKmsgSendsAreReadInEveryVersion(t *testing.T) {
	want := func(hasID bool, p cluster.Partition) []cluster.Topic {
		topic := cluster.Topic{Name: "orders", Partitions: []cluster.Partition{p}}
		if hasID {
			topic.ID = ordersID
		}
		return []cluster.Topic{topic, topic}
	}
	for version := int16(2); version <= 7; version++ {
		server := answering(&cluster.LeaderAndISRResponse{}, nil)
		topic := kmsg.LeaderAndISRRequestTopicState{Topic: "orders", TopicID: ordersID, PartitionStates: []kmsg.LeaderAndISRRequestTopicPartition{kafkaRole}}
		rawCall[*kmsg.LeaderAndISRResponse](t, server, &kmsg.LeaderAndISRRequest{Version: version, TopicStates: []kmsg.LeaderAndISRRequestTopicState{topic, topic}})
		p := movingPartition
		if p.Offline, p.Recovering = nil, version >= 6; version < 3 {
			p.Adding, p.Removing = nil, nil
		}
		require.Equal(t, want(version >= 5, p), receive(t, server.got).(*cluster.LeaderAndISRRequest).Topics, "version %d", version)
	}
	for version := int16(5); version <= 8; version++ {
		server := answering(&cluster.UpdateMetadataResponse{}, nil)
		topic := kmsg.UpdateMetadataRequestTopicState{Topic: "orders", TopicID: ordersID, PartitionStates: []kmsg.UpdateMetadataRequestTopicPartition{kafkaMetadata}}
		rawCall[*kmsg.UpdateMetadataResponse](t, server, &kmsg.UpdateMetadataRequest{
			Version: version, TopicStates: []kmsg.UpdateMetadataRequestTopicState{topic, topic}, LiveBrokers: []kmsg.UpdateMetadataRequestLiveBroker{{ID: 9}},
		})
		p := movingPartition
		p.Adding, p.Removing, p.Recovering = nil, nil, false
		got := receive(t, server.got).(*cluster.UpdateMetadataRequest)
		require.Equal(t, want(version >= 7, p), got.Topics, "version %d", version)
		require.EqualValues(t, 9, got.Brokers[0].ID, "version %d", version)
	}
}

// The layout is known to the scanner and to the reader, and must agree with kmsg's.
func FuzzStatesAreReadAsKmsgReadsThem(f *testing.F) {
	everyVersion(func(_ api, req kmsg.Request) {
		if _, ok := stateLayoutOf(req); ok {
			f.Add(req.Key(), req.GetVersion(), req.AppendTo(nil))
		}
	})
	f.Fuzz(func(t *testing.T, key, version int16, body []byte) {
		a, served := apiFor(kmsg.Key(key), version)
		if !served {
			return
		}
		req, x := a.key.Request(), &exchange{}
		req.SetVersion(version)
		if _, err := measure(a, req, body); err != nil {
			return
		}
		if x.cutStates(req, body); req.ReadFrom(body) != nil {
			return
		}
		var want, got []int32
		switch req := req.(type) {
		case *kmsg.LeaderAndISRRequest:
			for _, topic := range req.TopicStates {
				for _, p := range topic.PartitionStates {
					want = slices.Concat(want, []int32{p.Partition, p.Leader, p.LeaderEpoch, p.ZKVersion}, p.ISR, p.Replicas)
				}
			}
		case *kmsg.UpdateMetadataRequest:
			for _, topic := range req.TopicStates {
				for _, p := range topic.PartitionStates {
					want = slices.Concat(want, []int32{p.Partition, p.Leader, p.LeaderEpoch, p.ZKVersion}, p.ISR, p.Replicas)
				}
			}
		}
		for _, topic := range x.topics {
			for _, p := range topic.Partitions {
				got = slices.Concat(got, []int32{int32(p.ID), int32(p.Leader), int32(p.LeaderEpoch), int32(p.PartitionEpoch)}, wireIDs(p.ISR), wireIDs(p.Replicas))
			}
		}
		require.Equal(t, want, got)
	})
}
