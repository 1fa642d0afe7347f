package kafkawire

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

func failedTopic(err error) cluster.TopicResult { return cluster.TopicResult{Err: err} }

// topicsResponse returns the result of each topic that was asked for, in order.
func topicsResponse(asked []cluster.TopicRef, results []cluster.TopicResult) (cluster.Response, error) {
	if err := notController(results, func(r cluster.TopicResult) error { return r.Err }); err != nil {
		return nil, err
	}
	got := answers[cluster.TopicRef, cluster.TopicResult]{}
	for _, r := range results {
		got.add(cluster.TopicRef{Name: r.Name}, r)
		if !r.ID.IsZero() {
			got.add(cluster.TopicRef{ID: r.ID}, r)
		}
	}
	return &cluster.TopicsResponse{Results: convert(asked, func(t *cluster.TopicRef) cluster.TopicResult {
		return got.take(refOf(t.Name, t.ID), cluster.TopicResult{Name: t.Name, ID: t.ID, Err: errNoResult})
	})}, nil
}

// narrow keeps a number that is out of range from wrapping into a valid one.
func narrow(n int32) int16 { return int16(min(max(n, math.MinInt16), math.MaxInt16)) }

// singleOwnerExtras is what Kafka does not say of a new topic.
type singleOwnerExtras struct {
	cluster.SingleOwner
	ReplicationFactor int32 `json:"replication_factor"`
}

func (c *call) createTopics(req *cluster.CreateTopicsRequest) (cluster.Response, error) {
	out := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: c.timeoutMillis(), ValidateOnly: req.ValidateOnly}
	var asked []cluster.TopicRef
	for _, t := range req.Topics {
		topic := kmsg.CreateTopicsRequestTopic{Topic: t.Name, NumPartitions: t.Partitions, ReplicationFactor: narrow(t.ReplicationFactor)}
		for p, replicas := range t.Assignment {
			topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(p), Replicas: wireIDs(replicas)})
		}
		for _, key := range slices.Sorted(maps.Keys(t.Settings)) {
			topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: new(t.Settings[key])})
		}
		if t.SingleOwner != nil {
			// A controller that does not know the tag refuses this factor, and so makes no replicated topic instead.
			topic.ReplicationFactor = 0
			setJSON(&topic.UnknownTags, tagSingleOwner, singleOwnerExtras{*t.SingleOwner, t.ReplicationFactor})
		}
		out.Topics, asked = append(out.Topics, topic), append(asked, cluster.TopicRef{Name: t.Name})
	}
	var in kmsg.CreateTopicsResponse
	if err := c.roundTrip(out, &in); err != nil {
		return nil, err
	}
	return topicsResponse(asked, convert(in.Topics, func(t *kmsg.CreateTopicsResponseTopic) cluster.TopicResult {
		return cluster.TopicResult{
			Name: t.Topic, ID: t.TopicID, Partitions: max(t.NumPartitions, 0), ReplicationFactor: int32(max(t.ReplicationFactor, 0)),
			Err: errorFrom(t.ErrorCode, t.ErrorMessage),
		}
	}))
}

func newTopicFrom(t kmsg.CreateTopicsRequestTopic) (cluster.NewTopic, error) {
	topic := cluster.NewTopic{Name: t.Topic, Partitions: t.NumPartitions, ReplicationFactor: int32(t.ReplicationFactor)}
	var extras *singleOwnerExtras
	if err := readJSON(&t.UnknownTags, tagSingleOwner, &extras); err != nil {
		return topic, invalid(err)
	} else if extras != nil {
		topic.SingleOwner, topic.ReplicationFactor = &extras.SingleOwner, extras.ReplicationFactor
	}
	slices.SortFunc(t.ReplicaAssignment, func(a, b kmsg.CreateTopicsRequestTopicReplicaAssignment) int {
		return cmp.Compare(a.Partition, b.Partition)
	})
	for i, a := range t.ReplicaAssignment {
		if int(a.Partition) != i {
			return topic, cluster.ErrInvalidAssignment.Errorf("partitions must be numbered from 0 without gaps or repeats, but %d stands where %d belongs", a.Partition, i)
		}
		topic.Assignment = append(topic.Assignment, brokerIDs(a.Replicas))
	}
	if len(t.Configs) > 0 {
		topic.Settings = cluster.Settings{}
	}
	for _, c := range t.Configs {
		if c.Value == nil {
			return topic, cluster.ErrInvalidSettings.Errorf("setting %.60q has no value", c.Name)
		}
		if _, twice := topic.Settings[c.Name]; twice {
			return topic, cluster.ErrInvalidRequest.Errorf("setting %.60q is given twice", c.Name)
		}
		topic.Settings[c.Name] = *c.Value
	}
	return topic, nil
}

func serveCreateTopics(x *exchange, in *kmsg.CreateTopicsRequest) kmsg.Response {
	var topics sieve[cluster.NewTopic]
	for _, t := range in.Topics {
		topics.add(newTopicFrom(t))
	}
	resp := ask(x, &cluster.CreateTopicsRequest{Topics: topics.sound, ValidateOnly: in.ValidateOnly})
	if x.unsayable(len(in.Topics)) {
		return nil
	}
	out := &kmsg.CreateTopicsResponse{}
	for i, r := range merge(x, topics, resp.Results, failedTopic) {
		topic := kmsg.NewCreateTopicsResponseTopic()
		topic.Topic, topic.TopicID, topic.ErrorCode, topic.ErrorMessage = in.Topics[i].Topic, r.ID, codeOf(r.Err), messageOf(r.Err)
		topic.Configs = []kmsg.CreateTopicsResponseTopicConfig{} // Java's client cannot take null
		if r.Err == nil {
			topic.NumPartitions, topic.ReplicationFactor = r.Partitions, narrow(r.ReplicationFactor)
			for _, c := range in.Topics[i].Configs {
				config := kmsg.CreateTopicsResponseTopicConfig{Name: c.Name, Source: int8(kmsg.ConfigSourceDynamicTopicConfig), IsSensitive: x.secrets.Covers(c.Name)}
				if !config.IsSensitive {
					config.Value = c.Value
				}
				topic.Configs = append(topic.Configs, config)
			}
		}
		out.Topics = append(out.Topics, topic)
	}
	return out
}

// expansionExtras is what Kafka does not say of a topic that has grown.
type expansionExtras struct {
	ID                cluster.TopicID `json:"id"`
	Partitions        int32           `json:"partitions"`
	ReplicationFactor int32           `json:"replication_factor"`
}

func (c *call) createPartitions(req *cluster.CreatePartitionsRequest) (cluster.Response, error) {
	out := &kmsg.CreatePartitionsRequest{Version: 3, TimeoutMillis: c.timeoutMillis(), ValidateOnly: req.ValidateOnly}
	var asked []cluster.TopicRef
	for _, t := range req.Topics {
		topic := kmsg.CreatePartitionsRequestTopic{Topic: t.Name, Count: t.Partitions}
		for _, replicas := range t.Assignment {
			topic.Assignment = append(topic.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: wireIDs(replicas)})
		}
		out.Topics, asked = append(out.Topics, topic), append(asked, cluster.TopicRef{Name: t.Name})
	}
	var in kmsg.CreatePartitionsResponse
	if err := c.roundTrip(out, &in); err != nil {
		return nil, err
	}
	var results []cluster.TopicResult
	for _, t := range in.Topics {
		var e expansionExtras
		if err := readJSON(&t.UnknownTags, tagExpanded, &e); err != nil {
			return nil, c.fail(out, err)
		}
		results = append(results, cluster.TopicResult{
			Name: t.Topic, ID: e.ID, Partitions: e.Partitions, ReplicationFactor: e.ReplicationFactor, Err: errorFrom(t.ErrorCode, t.ErrorMessage),
		})
	}
	return topicsResponse(asked, results)
}

func serveCreatePartitions(x *exchange, in *kmsg.CreatePartitionsRequest) kmsg.Response {
	var topics sieve[cluster.Expansion]
	for _, t := range in.Topics {
		lists := convert(t.Assignment, func(a *kmsg.CreatePartitionsRequestTopicAssignment) []cluster.BrokerID { return brokerIDs(a.Replicas) })
		topics.add(cluster.Expansion{Name: t.Topic, Partitions: t.Count, Assignment: lists}, nil)
	}
	resp := ask(x, &cluster.CreatePartitionsRequest{Topics: topics.sound, ValidateOnly: in.ValidateOnly})
	if x.unsayable(len(in.Topics)) {
		return nil
	}
	out := &kmsg.CreatePartitionsResponse{}
	for i, r := range merge(x, topics, resp.Results, failedTopic) {
		topic := kmsg.CreatePartitionsResponseTopic{Topic: in.Topics[i].Topic, ErrorCode: codeOf(r.Err), ErrorMessage: messageOf(r.Err)}
		if x.regent {
			setJSON(&topic.UnknownTags, tagExpanded, expansionExtras{r.ID, r.Partitions, r.ReplicationFactor})
		}
		out.Topics = append(out.Topics, topic)
	}
	return out
}

func (c *call) deleteTopics(req *cluster.DeleteTopicsRequest) (cluster.Response, error) {
	out := &kmsg.DeleteTopicsRequest{Version: 6, TimeoutMillis: c.timeoutMillis()}
	out.Topics = convert(req.Topics, func(t *cluster.TopicRef) kmsg.DeleteTopicsRequestTopic {
		return kmsg.DeleteTopicsRequestTopic{Topic: nameOf(*t), TopicID: t.ID}
	})
	var in kmsg.DeleteTopicsResponse
	if err := c.roundTrip(out, &in); err != nil {
		return nil, err
	}
	return topicsResponse(req.Topics, convert(in.Topics, func(t *kmsg.DeleteTopicsResponseTopic) cluster.TopicResult {
		return cluster.TopicResult{Name: orEmpty(t.Topic), ID: t.TopicID, Err: errorFrom(t.ErrorCode, t.ErrorMessage)}
	}))
}

func serveDeleteTopics(x *exchange, in *kmsg.DeleteTopicsRequest) kmsg.Response {
	asked := convert(in.TopicNames, func(name *string) cluster.TopicRef { return cluster.TopicRef{Name: *name} })
	for _, t := range in.Topics {
		asked = append(asked, cluster.TopicRef{Name: orEmpty(t.Topic), ID: t.TopicID})
	}
	var topics sieve[cluster.TopicRef]
	for _, t := range asked {
		var fault error
		if t.Name != "" && !t.ID.IsZero() {
			fault = cluster.ErrInvalidRequest.Errorf("give a topic's name or its id, not both")
		}
		topics.add(t, fault)
	}
	resp := ask(x, &cluster.DeleteTopicsRequest{Topics: topics.sound})
	if x.unsayable(len(asked)) {
		return nil
	}
	out := &kmsg.DeleteTopicsResponse{}
	for i, r := range merge(x, topics, resp.Results, failedTopic) {
		ref := cluster.TopicRef{Name: cmp.Or(asked[i].Name, r.Name), ID: cmp.Or(asked[i].ID, r.ID)}
		topic := kmsg.DeleteTopicsResponseTopic{Topic: nameOf(ref), TopicID: ref.ID, ErrorCode: codeOf(r.Err), ErrorMessage: messageOf(r.Err)}
		if in.Version < 3 && topic.ErrorCode == int16(cluster.ErrDeletionDisabled) {
			topic.ErrorCode = int16(cluster.ErrInvalidRequest)
		}
		out.Topics = append(out.Topics, topic)
	}
	return out
}
