package kafkawire

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// protocols is indexed by Kafka's number for each.
var protocols = []string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}

func (x *exchange) control(controller, epoch int32, brokerEpoch int64, kraft bool) cluster.Control {
	if kraft {
		x.refuse(cluster.ErrInvalidRequest.Errorf("a KRaft controller cannot govern this node"))
	}
	return cluster.Control{
		Controller:      cluster.BrokerID(controller),
		ControllerEpoch: cluster.ControllerEpoch(epoch),
		BrokerEpoch:     cluster.BrokerEpoch(brokerEpoch),
	}
}

func (x *exchange) sortedTopics() []cluster.Topic {
	for _, t := range x.topics {
		sortPartitions(t.Partitions)
	}
	return x.topics
}

func stateFrom(leader, leaderEpoch, partitionEpoch, controllerEpoch int32, isr []int32, recovery int8) cluster.PartitionState {
	return cluster.PartitionState{
		Leader: cluster.BrokerID(leader), LeaderEpoch: cluster.LeaderEpoch(leaderEpoch),
		PartitionEpoch: cluster.PartitionEpoch(partitionEpoch), ControllerEpoch: cluster.ControllerEpoch(controllerEpoch),
		ISR: brokerIDs(isr), Recovering: recovery != 0,
	}
}

func refusalsByPartition(refused []cluster.PartitionResult) map[cluster.TopicPartition]error {
	errs := make(map[cluster.TopicPartition]error, len(refused))
	for _, r := range refused {
		errs[r.TopicPartition] = r.Err
	}
	return errs
}

func (c *call) leaderAndISR(req *cluster.LeaderAndISRRequest) (cluster.Response, error) {
	out := &kmsg.LeaderAndISRRequest{
		Version: 7, ControllerID: int32(req.Controller), ControllerEpoch: int32(req.ControllerEpoch), BrokerEpoch: int64(req.BrokerEpoch),
	}
	setFlag(&out.UnknownTags, tagComplete, req.Complete)
	setFlag(&out.UnknownTags, tagMore, req.More)
	var in kmsg.LeaderAndISRResponse
	if err := c.roundTrip(withStates{out, req.Topics}, &in); err != nil || in.ErrorCode != 0 {
		return nil, first(err, cluster.Code(in.ErrorCode))
	}
	names := make(map[cluster.TopicID]string, len(req.Topics))
	for _, t := range req.Topics {
		names[t.ID] = t.Name
	}
	return &cluster.LeaderAndISRResponse{Refused: refusalsOfRoles(in.Topics, names)}, nil
}

// refusalsOfRoles takes a topic's name from names if the answer lacks it.
func refusalsOfRoles(topics []kmsg.LeaderAndISRResponseTopic, names map[cluster.TopicID]string) (refused []cluster.PartitionResult) {
	for _, t := range topics {
		name := textTag(&t.UnknownTags, tagTopicName, names[t.TopicID])
		for i := range t.Partitions {
			p := &t.Partitions[i]
			if err := entryError(&p.UnknownTags, p.ErrorCode); err != nil {
				refused = append(refused, cluster.PartitionResult{TopicPartition: partitionOf(name, p.Partition), Err: err})
			}
		}
	}
	return refused
}

func serveLeaderAndISR(x *exchange, in *kmsg.LeaderAndISRRequest) kmsg.Response {
	req := &cluster.LeaderAndISRRequest{
		Control:  x.control(in.ControllerID, in.ControllerEpoch, in.BrokerEpoch, in.IsKRaftController),
		Complete: flag(&in.UnknownTags, tagComplete),
		More:     flag(&in.UnknownTags, tagMore),
	}
	if data, found := tag(&in.UnknownTags, tagDelta); found {
		return serveDelta(x, req.Control, data)
	}
	if x.regent && in.IsFlexible() {
		req.Topics = x.sortedTopics()
		refused := ask(x, req).Refused
		return &kmsg.LeaderAndISRResponse{ErrorCode: codeOf(x.err), Topics: refusedRoles(refused)}
	}
	// Kafka's controller expects an entry for each partition. The reply is laid out
	// first, since it keeps the sender's order.
	replies := convert(x.topics, func(t *cluster.Topic) kmsg.LeaderAndISRResponseTopic {
		reply := kmsg.LeaderAndISRResponseTopic{TopicID: t.ID}
		reply.Partitions = convert(t.Partitions, func(p *cluster.Partition) kmsg.LeaderAndISRResponseTopicPartition {
			return kmsg.LeaderAndISRResponseTopicPartition{Topic: t.Name, Partition: int32(p.ID)}
		})
		return reply
	})
	req.Topics = x.sortedTopics()

	errs := refusalsByPartition(ask(x, req).Refused)
	out := &kmsg.LeaderAndISRResponse{ErrorCode: codeOf(x.err)}
	if x.err != nil {
		return out
	}
	out.Topics = replies
	for _, t := range replies {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			p.ErrorCode = entryCode(&p.UnknownTags, errs[partitionOf(p.Topic, p.Partition)])
		}
		if in.Version < 5 {
			out.Partitions = append(out.Partitions, t.Partitions...)
		}
	}
	return out
}

// refusedRoles answers one of Regent's controllers, which needs only the refusals.
// They may be about partitions of earlier chunks, so each topic carries its name.
func refusedRoles(refused []cluster.PartitionResult) []kmsg.LeaderAndISRResponseTopic {
	byTopic := groupBy(refused, func(r cluster.PartitionResult) string { return r.Topic })
	return convert(byTopic, func(results *[]cluster.PartitionResult) (reply kmsg.LeaderAndISRResponseTopic) {
		reply.UnknownTags.Set(tagTopicName, []byte((*results)[0].Topic))
		reply.Partitions = convert(*results, func(r *cluster.PartitionResult) (p kmsg.LeaderAndISRResponseTopicPartition) {
			p.Partition = int32(r.Partition)
			p.ErrorCode = entryCode(&p.UnknownTags, r.Err)
			return p
		})
		return reply
	})
}

func (c *call) updateMetadata(req *cluster.UpdateMetadataRequest) (cluster.Response, error) {
	out := &kmsg.UpdateMetadataRequest{
		Version: 8, ControllerID: int32(req.Controller), ControllerEpoch: int32(req.ControllerEpoch), BrokerEpoch: int64(req.BrokerEpoch),
	}
	setFlag(&out.UnknownTags, tagComplete, req.Complete)
	setFlag(&out.UnknownTags, tagMore, req.More)
	out.LiveBrokers = convert(req.Brokers, func(b *cluster.Broker) kmsg.UpdateMetadataRequestLiveBroker {
		broker := kmsg.UpdateMetadataRequestLiveBroker{ID: int32(b.ID), Rack: orNull(b.Rack)}
		setBrokerExtras(&broker.UnknownTags, *b)
		broker.Endpoints = convert(b.Endpoints, func(e *cluster.Endpoint) kmsg.UpdateMetadataRequestLiveBrokerEndpoint {
			return kmsg.UpdateMetadataRequestLiveBrokerEndpoint{
				Host: e.Host, Port: e.Port, ListenerName: e.Listener, SecurityProtocol: int16(max(slices.Index(protocols, e.Protocol), 0)),
			}
		})
		return broker
	})
	var in kmsg.UpdateMetadataResponse
	if err := c.roundTrip(withStates{out, req.Topics}, &in); err != nil || in.ErrorCode != 0 {
		return nil, first(err, cluster.Code(in.ErrorCode))
	}
	return &cluster.UpdateMetadataResponse{}, nil
}

func serveUpdateMetadata(x *exchange, in *kmsg.UpdateMetadataRequest) kmsg.Response {
	req := &cluster.UpdateMetadataRequest{
		Control:  x.control(in.ControllerID, in.ControllerEpoch, in.BrokerEpoch, in.IsKRaftController),
		Complete: flag(&in.UnknownTags, tagComplete),
		More:     flag(&in.UnknownTags, tagMore),
	}
	req.Brokers = convert(in.LiveBrokers, func(b *kmsg.UpdateMetadataRequestLiveBroker) cluster.Broker {
		broker, err := brokerFrom(b.ID, b.Rack, &b.UnknownTags)
		x.refuse(invalid(err))
		broker.Endpoints = convert(b.Endpoints, func(e *kmsg.UpdateMetadataRequestLiveBrokerEndpoint) cluster.Endpoint {
			endpoint := cluster.Endpoint{Listener: e.ListenerName, Host: e.Host, Port: e.Port}
			if n := int(e.SecurityProtocol); 0 <= n && n < len(protocols) {
				endpoint.Protocol = protocols[n]
			}
			return endpoint
		})
		return broker
	})
	req.Topics = x.sortedTopics()
	ask(x, req)
	return &kmsg.UpdateMetadataResponse{ErrorCode: codeOf(x.err)}
}

func (c *call) stopReplica(req *cluster.StopReplicaRequest) (cluster.Response, error) {
	// Version 4 adds only the KRaft flag; see reorderStopReplica.
	out := &kmsg.StopReplicaRequest{
		Version: 3, ControllerID: int32(req.Controller), ControllerEpoch: int32(req.ControllerEpoch), BrokerEpoch: int64(req.BrokerEpoch),
	}
	topicOf := func(r cluster.ReplicaStop) cluster.TopicRef { return cluster.TopicRef{Name: r.Topic, ID: r.TopicID} }
	for _, stops := range groupBy(req.Replicas, topicOf) {
		topic := kmsg.StopReplicaRequestTopic{Topic: stops[0].Topic}
		topic.UnknownTags.Set(tagTopicID, stops[0].TopicID[:])
		topic.PartitionStates = convert(stops, func(r *cluster.ReplicaStop) kmsg.StopReplicaRequestTopicPartitionState {
			return kmsg.StopReplicaRequestTopicPartitionState{Partition: int32(r.Partition), LeaderEpoch: int32(r.LeaderEpoch), Delete: r.Delete}
		})
		out.Topics = append(out.Topics, topic)
	}
	var in kmsg.StopReplicaResponse
	if err := c.roundTrip(out, &in); err != nil || in.ErrorCode != 0 {
		return nil, first(err, cluster.Code(in.ErrorCode))
	}
	resp := &cluster.StopReplicaResponse{}
	// A partition may be listed twice, once for each topic that had its name.
	seen := map[cluster.TopicPartition]bool{}
	for _, p := range in.Partitions {
		tp := partitionOf(p.Topic, p.Partition)
		if err := entryError(&p.UnknownTags, p.ErrorCode); err != nil && !seen[tp] {
			seen[tp] = true
			resp.Refused = append(resp.Refused, cluster.PartitionResult{TopicPartition: tp, Err: err})
		}
	}
	return resp, nil
}

// reorderStopReplica reorders a version 4 body for kmsg, which expects the controller
// epoch before the KRaft flag where Kafka sends it after.
func reorderStopReplica(req kmsg.Request, body []byte) {
	if req.Key() == kmsg.StopReplica.Int16() && req.GetVersion() == 4 {
		kraft := body[4]
		copy(body[4:8], body[5:9])
		body[8] = kraft
	}
}

func serveStopReplica(x *exchange, in *kmsg.StopReplicaRequest) kmsg.Response {
	req := &cluster.StopReplicaRequest{Control: x.control(in.ControllerID, in.ControllerEpoch, in.BrokerEpoch, in.IsKRaftController)}
	size := 0
	for _, t := range in.Topics {
		size += len(t.Partitions) + len(t.PartitionStates)
	}
	req.Replicas = slices.Grow(req.Replicas, size)
	replies := make([]kmsg.StopReplicaResponsePartition, 0, size)
	for _, t := range in.Topics {
		var id cluster.TopicID
		if raw, found := tag(&t.UnknownTags, tagTopicID); found && copy(id[:], raw) != len(id) {
			x.refuse(invalid(badTagError(tagTopicID)))
		}
		add := func(partition int32, epoch cluster.LeaderEpoch, remove bool) {
			req.Replicas = append(req.Replicas, cluster.ReplicaStop{TopicPartition: partitionOf(t.Topic, partition), TopicID: id, LeaderEpoch: epoch, Delete: remove})
			replies = append(replies, kmsg.StopReplicaResponsePartition{Topic: t.Topic, Partition: partition})
		}
		for _, p := range t.Partitions {
			add(p, cluster.UnknownLeaderEpoch, in.DeletePartitions)
		}
		for _, p := range t.PartitionStates {
			add(p.Partition, cluster.LeaderEpoch(p.LeaderEpoch), p.Delete)
		}
	}
	errs := refusalsByPartition(ask(x, req).Refused)
	if x.err != nil {
		return &kmsg.StopReplicaResponse{ErrorCode: codeOf(x.err)}
	}
	for i := range replies {
		p := &replies[i]
		p.ErrorCode = entryCode(&p.UnknownTags, errs[partitionOf(p.Topic, p.Partition)])
	}
	return &kmsg.StopReplicaResponse{Partitions: replies}
}
