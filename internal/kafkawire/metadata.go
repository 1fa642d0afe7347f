package kafkawire

import (
	"cmp"
	"crypto/tls"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// viewExtras is what Kafka's Metadata response does not say of the cluster.
type viewExtras struct {
	Listener        string                                  `json:"listener"`
	ControllerEpoch cluster.ControllerEpoch                 `json:"controller_epoch"`
	Endpoints       map[cluster.BrokerID][]cluster.Endpoint `json:"endpoints"`
}

// awaitExtras is a [cluster.LeaderChange].
type awaitExtras struct {
	cluster.TopicPartition
	TopicID cluster.TopicID     `json:"topic_id"`
	After   cluster.LeaderEpoch `json:"after"`
	Timeout time.Duration       `json:"timeout_ns"`
}

func (c *call) metadata(req *cluster.MetadataRequest) (cluster.Response, error) {
	out := &kmsg.MetadataRequest{Version: 12, Topics: convert(req.Topics, func(t *cluster.TopicRef) kmsg.MetadataRequestTopic {
		return kmsg.MetadataRequestTopic{Topic: nameOf(*t), TopicID: t.ID}
	})}
	if req.Await != nil {
		setJSON(&out.UnknownTags, tagAwait, awaitExtras(*req.Await))
	}
	var in kmsg.MetadataResponse
	if err := c.roundTrip(out, &in); err != nil {
		return nil, err
	}
	// Kafka does not name the listener, and by custom it is named for its protocol.
	protocol := "PLAINTEXT"
	if _, secured := c.stream.(*tls.Conn); secured {
		protocol = "SSL"
	}
	resp, err := metadataFrom(&in, protocol)
	if err != nil {
		return nil, c.fail(out, err)
	}
	return resp, nil
}

// nameOf returns null for a topic that is given by id alone.
func nameOf(t cluster.TopicRef) *string {
	if t.Name == "" && !t.ID.IsZero() {
		return nil
	}
	return &t.Name
}

func metadataFrom(in *kmsg.MetadataResponse, protocol string) (*cluster.MetadataResponse, error) {
	view := viewExtras{Listener: protocol}
	if err := readJSON(&in.UnknownTags, tagView, &view); err != nil {
		return nil, err
	}
	resp := &cluster.MetadataResponse{Listener: view.Listener, Metadata: cluster.Metadata{
		ClusterID: orEmpty(in.ClusterID), Controller: cluster.BrokerID(in.ControllerID), ControllerEpoch: view.ControllerEpoch,
	}}
	for _, b := range in.Brokers {
		broker, err := brokerFrom(b.NodeID, b.Rack, &b.UnknownTags)
		if err != nil {
			return nil, err
		}
		if broker.Endpoints = view.Endpoints[broker.ID]; broker.Endpoints == nil {
			broker.Endpoints = []cluster.Endpoint{{Listener: view.Listener, Protocol: protocol, Host: b.Host, Port: b.Port}}
		}
		resp.Brokers = append(resp.Brokers, broker)
	}
	for _, t := range in.Topics {
		if err := entryError(&t.UnknownTags, t.ErrorCode); err != nil {
			resp.Missing = append(resp.Missing, cluster.TopicResult{Name: orEmpty(t.Topic), ID: t.TopicID, Err: err})
			continue
		}
		partitions := convert(t.Partitions, func(p *kmsg.MetadataResponseTopicPartition) cluster.Partition {
			return cluster.Partition{
				ID: cluster.PartitionID(p.Partition), Assignment: cluster.Assignment{Replicas: brokerIDs(p.Replicas)},
				PartitionState: stateFrom(p.Leader, p.LeaderEpoch, 0, 0, p.ISR, 0), Offline: brokerIDs(p.OfflineReplicas),
			}
		})
		err := readVarints(&t.UnknownTags, tagEpochs, func(next func() int64) {
			for i := range partitions {
				partitions[i].PartitionEpoch, partitions[i].ControllerEpoch = cluster.PartitionEpoch(next()), cluster.ControllerEpoch(next())
			}
		})
		extras, _ := tag(&t.UnknownTags, tagPartitions)
		if err = first(err, decodePartitionExtras(extras, partitions)); err != nil {
			return nil, err
		}
		sortPartitions(partitions)
		resp.Topics = append(resp.Topics, cluster.Topic{Name: orEmpty(t.Topic), ID: t.TopicID, Partitions: partitions})
	}
	slices.SortFunc(resp.Brokers, func(a, b cluster.Broker) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(resp.Topics, func(a, b cluster.Topic) int { return cmp.Compare(a.Name, b.Name) })
	return resp, nil
}

// topicsAsked lists each topic once, since a repeat would multiply the response.
func topicsAsked(in *kmsg.MetadataRequest) []cluster.TopicRef {
	if in.Topics == nil || in.Version == 0 && len(in.Topics) == 0 {
		return nil
	}
	refs, seen := []cluster.TopicRef{}, map[cluster.TopicRef]bool{}
	for _, t := range in.Topics {
		if ref := refOf(orEmpty(t.Topic), t.TopicID); !seen[ref] {
			seen[ref] = true
			refs = append(refs, ref)
		}
	}
	return refs
}

// reachable returns the brokers that have an endpoint, as the asker reaches them.
func reachable(resp *cluster.MetadataResponse) (brokers []kmsg.MetadataResponseBroker, live map[cluster.BrokerID]bool) {
	live = map[cluster.BrokerID]bool{}
	for _, b := range resp.Brokers {
		if e, ok := b.Endpoint(resp.Listener); ok {
			broker := kmsg.MetadataResponseBroker{NodeID: int32(b.ID), Host: e.Host, Port: e.Port, Rack: orNull(b.Rack)}
			setBrokerExtras(&broker.UnknownTags, b)
			brokers, live[b.ID] = append(brokers, broker), true
		}
	}
	return brokers, live
}

func serveMetadata(x *exchange, in *kmsg.MetadataRequest) kmsg.Response {
	asked := topicsAsked(in)
	var await *awaitExtras
	if readJSON(&in.UnknownTags, tagAwait, &await) != nil {
		await = nil // Answering at once is always allowed.
	}
	resp := ask(x, &cluster.MetadataRequest{Topics: asked, Await: (*cluster.LeaderChange)(await)})
	if x.unsayable(len(asked)) {
		return nil
	}
	if x.err != nil {
		resp.Controller = cluster.NoBroker
		resp.Missing = convert(asked, func(t *cluster.TopicRef) cluster.TopicResult {
			return cluster.TopicResult{Name: t.Name, ID: t.ID, Err: x.err}
		})
	}
	out := kmsg.NewPtrMetadataResponse()
	out.ClusterID, out.ControllerID = orNull(resp.ClusterID), int32(resp.Controller)
	var live map[cluster.BrokerID]bool
	out.Brokers, live = reachable(resp)
	if x.regent {
		view := viewExtras{resp.Listener, resp.ControllerEpoch, map[cluster.BrokerID][]cluster.Endpoint{}}
		for _, b := range resp.Brokers {
			view.Endpoints[b.ID] = b.Endpoints
		}
		setJSON(&out.UnknownTags, tagView, view)
	}
	out.Topics = convert(resp.Topics, func(t *cluster.Topic) kmsg.MetadataResponseTopic {
		topic := kmsg.NewMetadataResponseTopic()
		topic.Topic, topic.TopicID = &t.Name, t.ID
		topic.IsInternal = t.Name == "__consumer_offsets" || t.Name == "__transaction_state"
		topic.Partitions = convert(t.Partitions, func(p *cluster.Partition) kmsg.MetadataResponseTopicPartition {
			return describePartition(p, live, in.Version)
		})
		if x.regent {
			var epochs []byte
			for i := range t.Partitions {
				epochs = kbin.AppendVarlong(epochs, int64(t.Partitions[i].PartitionEpoch))
				epochs = kbin.AppendVarlong(epochs, int64(t.Partitions[i].ControllerEpoch))
			}
			topic.UnknownTags.Set(tagEpochs, epochs)
			if extras := partitionExtras(t.Partitions, metadataExtras); extras != nil {
				topic.UnknownTags.Set(tagPartitions, extras)
			}
		}
		return topic
	})
	for _, missing := range resp.Missing {
		topic := kmsg.NewMetadataResponseTopic()
		topic.Topic, topic.TopicID = nameOf(cluster.TopicRef{Name: missing.Name, ID: missing.ID}), missing.ID
		topic.ErrorCode = entryCode(&topic.UnknownTags, first(missing.Err, cluster.ErrUnknownTopicOrPartition))
		out.Topics = append(out.Topics, topic)
	}
	return out
}

func describePartition(p *cluster.Partition, live map[cluster.BrokerID]bool, version int16) kmsg.MetadataResponseTopicPartition {
	out := kmsg.MetadataResponseTopicPartition{
		Partition: int32(p.ID), Leader: int32(p.Leader), LeaderEpoch: int32(p.LeaderEpoch),
		Replicas: wireIDs(p.Replicas), ISR: wireIDs(p.ISR), OfflineReplicas: wireIDs(p.Offline),
	}
	if version == 0 {
		// Clients of that age fail on a replica that is not among the brokers.
		dead := func(id int32) bool { return !live[cluster.BrokerID(id)] }
		out.Replicas, out.ISR = slices.DeleteFunc(slices.Clone(out.Replicas), dead), slices.DeleteFunc(slices.Clone(out.ISR), dead)
		if len(out.Replicas) < len(p.Replicas) {
			out.ErrorCode = codeReplicaNotAvailable
		}
	}
	if !live[p.Leader] {
		out.Leader, out.ErrorCode = int32(cluster.NoBroker), int16(cluster.ErrLeaderNotAvailable)
	}
	return out
}

func serveDescribeCluster(x *exchange, in *kmsg.DescribeClusterRequest) kmsg.Response {
	const brokerEndpoints = 1
	if in.Version >= 1 && in.EndpointType != brokerEndpoints {
		x.refuse(cluster.Code(codeMismatchedEndpointType).Errorf("this is a broker's endpoint, not a KRaft controller's"))
	}
	resp := ask(x, &cluster.MetadataRequest{Topics: []cluster.TopicRef{}})
	brokers, live := reachable(resp)
	out := kmsg.NewPtrDescribeClusterResponse()
	out.ErrorCode, out.ErrorMessage, out.ClusterID, out.EndpointType = codeOf(x.err), messageOf(x.err), resp.ClusterID, brokerEndpoints
	if out.ControllerID = int32(cluster.NoBroker); live[resp.Controller] {
		out.ControllerID = int32(resp.Controller)
	}
	out.Brokers = convert(brokers, func(b *kmsg.MetadataResponseBroker) kmsg.DescribeClusterResponseBroker {
		return kmsg.DescribeClusterResponseBroker{NodeID: b.NodeID, Host: b.Host, Port: b.Port, Rack: b.Rack}
	})
	return out
}
