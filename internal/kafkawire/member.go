package kafkawire

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

func senderFrom(id int32, epoch int64) cluster.Sender {
	return cluster.Sender{Broker: cluster.BrokerID(id), BrokerEpoch: cluster.BrokerEpoch(epoch)}
}

// changeKey names a partition by its topic's id or, lacking that, its name.
type changeKey struct {
	topic     cluster.TopicRef
	partition int32
}

func refOf(name string, id cluster.TopicID) cluster.TopicRef {
	if id.IsZero() {
		return cluster.TopicRef{Name: name}
	}
	return cluster.TopicRef{ID: id}
}

func (c *call) alterPartition(req *cluster.AlterPartitionRequest) (cluster.Response, error) {
	out := &kmsg.AlterPartitionRequest{Version: 3, BrokerID: int32(req.Broker), BrokerEpoch: int64(req.BrokerEpoch)}
	if !slices.ContainsFunc(req.Changes, func(c cluster.ISRChange) bool { return !c.TopicID.IsZero() }) {
		out.Version = 1 // the last in which Kafka takes names
	}
	for _, changes := range groupBy(req.Changes, func(c cluster.ISRChange) cluster.TopicRef { return refOf(c.Topic, c.TopicID) }) {
		topic := kmsg.AlterPartitionRequestTopic{Topic: changes[0].Topic, TopicID: changes[0].TopicID}
		if out.Version > 1 && topic.Topic != "" {
			topic.UnknownTags.Set(tagTopicName, []byte(topic.Topic))
		}
		topic.Partitions = convert(changes, func(c *cluster.ISRChange) kmsg.AlterPartitionRequestTopicPartition {
			return encodeChange(c, out.Version)
		})
		out.Topics = append(out.Topics, topic)
	}
	var in kmsg.AlterPartitionResponse
	if err := c.roundTrip(out, &in); err != nil || in.ErrorCode != 0 {
		return nil, first(err, cluster.Code(in.ErrorCode))
	}
	got := answers[changeKey, cluster.ISRResult]{}
	for _, t := range in.Topics {
		results := convert(t.Partitions, func(p *kmsg.AlterPartitionResponseTopicPartition) cluster.ISRResult {
			return cluster.ISRResult{
				State: stateFrom(p.LeaderID, p.LeaderEpoch, p.PartitionEpoch, 0, p.ISR, p.LeaderRecoveryState),
				Err:   entryError(&p.UnknownTags, p.ErrorCode),
			}
		})
		err := readVarints(&t.UnknownTags, tagEpochs, func(next func() int64) {
			for i := range results {
				results[i].State.ControllerEpoch = cluster.ControllerEpoch(next())
			}
		})
		if err != nil {
			return nil, c.fail(out, err)
		}
		topic := refOf(textTag(&t.UnknownTags, tagTopicName, t.Topic), t.TopidID)
		for i, p := range t.Partitions {
			got.add(changeKey{topic, p.Partition}, results[i])
		}
	}
	return &cluster.AlterPartitionResponse{Results: convert(req.Changes, func(c *cluster.ISRChange) cluster.ISRResult {
		return got.take(changeKey{refOf(c.Topic, c.TopicID), int32(c.Partition)}, cluster.ISRResult{Err: errNoResult})
	})}, nil
}

func encodeChange(c *cluster.ISRChange, version int16) kmsg.AlterPartitionRequestTopicPartition {
	p := kmsg.AlterPartitionRequestTopicPartition{
		Partition: int32(c.Partition), LeaderEpoch: int32(c.LeaderEpoch), PartitionEpoch: int32(c.PartitionEpoch),
		LeaderRecoveryState: recoveryState(c.Recovering),
	}
	setFlag(&p.UnknownTags, tagRewrite, c.Rewrite)
	if version >= 3 {
		p.NewEpochISR = convert(c.ISR, func(m *cluster.ISRMember) kmsg.AlterPartitionRequestTopicPartitionNewEpochISR {
			return kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{BrokerID: int32(m.ID), BrokerEpoch: int64(m.Epoch)}
		})
		return p
	}
	var epochs []byte
	for _, m := range c.ISR {
		p.NewISR, epochs = append(p.NewISR, int32(m.ID)), kbin.AppendVarlong(epochs, int64(m.Epoch))
	}
	p.UnknownTags.Set(tagEpochs, epochs)
	return p
}

func (x *exchange) changeFrom(topic string, id cluster.TopicID, p *kmsg.AlterPartitionRequestTopicPartition) cluster.ISRChange {
	change := cluster.ISRChange{
		TopicID: id, Topic: topic, Partition: cluster.PartitionID(p.Partition),
		LeaderEpoch: cluster.LeaderEpoch(p.LeaderEpoch), PartitionEpoch: cluster.PartitionEpoch(p.PartitionEpoch),
		Recovering: p.LeaderRecoveryState != 0, Rewrite: flag(&p.UnknownTags, tagRewrite),
	}
	for _, member := range p.NewISR {
		change.ISR = append(change.ISR, cluster.ISRMember{ID: cluster.BrokerID(member), Epoch: cluster.UnknownBrokerEpoch})
	}
	for _, m := range p.NewEpochISR {
		change.ISR = append(change.ISR, cluster.ISRMember{ID: cluster.BrokerID(m.BrokerID), Epoch: cluster.BrokerEpoch(m.BrokerEpoch)})
	}
	x.refuse(invalid(readVarints(&p.UnknownTags, tagEpochs, func(next func() int64) {
		for i := range change.ISR {
			change.ISR[i].Epoch = cluster.BrokerEpoch(next())
		}
	})))
	return change
}

func serveAlterPartition(x *exchange, in *kmsg.AlterPartitionRequest) kmsg.Response {
	req := &cluster.AlterPartitionRequest{Sender: senderFrom(in.BrokerID, in.BrokerEpoch)}
	for _, t := range in.Topics {
		name := textTag(&t.UnknownTags, tagTopicName, t.Topic)
		for i := range t.Partitions {
			req.Changes = append(req.Changes, x.changeFrom(name, t.TopicID, &t.Partitions[i]))
		}
	}
	asked := len(req.Changes)
	results := ask(x, req).Results
	if len(results) != asked {
		x.refuse(errNoResult)
	}
	if x.err != nil {
		return &kmsg.AlterPartitionResponse{ErrorCode: codeOf(x.err)}
	}
	return &kmsg.AlterPartitionResponse{Topics: convert(in.Topics, func(t *kmsg.AlterPartitionRequestTopic) kmsg.AlterPartitionResponseTopic {
		topic := kmsg.AlterPartitionResponseTopic{Topic: t.Topic, TopidID: t.TopicID}
		if name, found := tag(&t.UnknownTags, tagTopicName); found {
			topic.UnknownTags.Set(tagTopicName, name)
		}
		var epochs []byte
		for _, p := range t.Partitions {
			r := results[0]
			results = results[1:]
			reply := kmsg.AlterPartitionResponseTopicPartition{
				Partition: p.Partition, LeaderID: int32(r.State.Leader), LeaderEpoch: int32(r.State.LeaderEpoch), ISR: wireIDs(r.State.ISR),
				LeaderRecoveryState: recoveryState(r.State.Recovering), PartitionEpoch: int32(r.State.PartitionEpoch),
			}
			reply.ErrorCode = entryCode(&reply.UnknownTags, r.Err)
			if in.Version < 2 && reply.ErrorCode == int16(cluster.ErrIneligibleReplica) {
				reply.ErrorCode = int16(cluster.ErrNotAttempted)
			}
			topic.Partitions = append(topic.Partitions, reply)
			epochs = kbin.AppendVarlong(epochs, int64(r.State.ControllerEpoch))
		}
		topic.UnknownTags.Set(tagEpochs, epochs)
		return topic
	})}
}

func (c *call) controlledShutdown(req *cluster.ControlledShutdownRequest) (cluster.Response, error) {
	out := &kmsg.ControlledShutdownRequest{Version: 3, BrokerID: int32(req.Broker), BrokerEpoch: int64(req.BrokerEpoch)}
	var in kmsg.ControlledShutdownResponse
	if err := c.roundTrip(out, &in); err != nil {
		return nil, err
	}
	switch code := cluster.Code(in.ErrorCode); code {
	case 0:
	case cluster.ErrStaleControllerEpoch:
		return nil, cluster.ErrNotController
	default:
		return nil, code
	}
	return &cluster.ControlledShutdownResponse{
		Remaining: convert(in.PartitionsRemaining, func(p *kmsg.ControlledShutdownResponsePartitionsRemaining) cluster.TopicPartition {
			return partitionOf(p.Topic, p.Partition)
		}),
	}, nil
}

func serveControlledShutdown(x *exchange, in *kmsg.ControlledShutdownRequest) kmsg.Response {
	resp := ask(x, &cluster.ControlledShutdownRequest{Sender: senderFrom(in.BrokerID, in.BrokerEpoch)})
	out := &kmsg.ControlledShutdownResponse{ErrorCode: codeOf(x.err)}
	if out.ErrorCode == int16(cluster.ErrNotController) {
		out.ErrorCode = int16(cluster.ErrStaleControllerEpoch) // as Kafka says it for this request
	}
	out.PartitionsRemaining = convert(resp.Remaining, func(tp *cluster.TopicPartition) kmsg.ControlledShutdownResponsePartitionsRemaining {
		return kmsg.ControlledShutdownResponsePartitionsRemaining{Topic: tp.Topic, Partition: int32(tp.Partition)}
	})
	return out
}

func (c *call) allocateProducerIDs(req *cluster.AllocateProducerIDsRequest) (cluster.Response, error) {
	out := &kmsg.AllocateProducerIDsRequest{BrokerID: int32(req.Broker), BrokerEpoch: int64(req.BrokerEpoch)}
	var in kmsg.AllocateProducerIDsResponse
	if err := c.roundTrip(out, &in); err != nil || in.ErrorCode != 0 {
		return nil, first(err, cluster.Code(in.ErrorCode))
	}
	return &cluster.AllocateProducerIDsResponse{First: in.ProducerIDStart, Count: in.ProducerIDLen}, nil
}

func serveAllocateProducerIDs(x *exchange, in *kmsg.AllocateProducerIDsRequest) kmsg.Response {
	resp := ask(x, &cluster.AllocateProducerIDsRequest{Sender: senderFrom(in.BrokerID, in.BrokerEpoch)})
	return &kmsg.AllocateProducerIDsResponse{ErrorCode: codeOf(x.err), ProducerIDStart: resp.First, ProducerIDLen: resp.Count}
}
