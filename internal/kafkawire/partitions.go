package kafkawire

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// partitionsResponse returns the result of each partition that was asked for, in
// order; if asked is nil, all results.
func partitionsResponse(asked []cluster.TopicPartition, results []cluster.PartitionResult) (cluster.Response, error) {
	if err := notController(results, func(r cluster.PartitionResult) error { return r.Err }); err != nil {
		return nil, err
	}
	if asked == nil {
		return &cluster.PartitionsResponse{Results: results}, nil
	}
	got := answers[cluster.TopicPartition, error]{}
	for _, r := range results {
		got.add(r.TopicPartition, r.Err)
	}
	return &cluster.PartitionsResponse{Results: convert(asked, func(tp *cluster.TopicPartition) cluster.PartitionResult {
		return cluster.PartitionResult{TopicPartition: *tp, Err: got.take(*tp, errNoResult)}
	})}, nil
}

func resultsByTopic(results []cluster.PartitionResult) [][]cluster.PartitionResult {
	return groupBy(results, func(r cluster.PartitionResult) string { return r.Topic })
}

// partitionList has the fields of the topics in both ElectLeaders and
// ListPartitionReassignments.
type partitionList = struct {
	Topic       string
	Partitions  []int32
	UnknownTags kmsg.Tags
}

func encodeLists[T ~partitionList](partitions []cluster.TopicPartition) []T {
	groups := groupBy(partitions, func(tp cluster.TopicPartition) string { return tp.Topic })
	return convert(groups, func(group *[]cluster.TopicPartition) T {
		return T{Topic: (*group)[0].Topic, Partitions: convert(*group, func(tp *cluster.TopicPartition) int32 { return int32(tp.Partition) })}
	})
}

func decodeLists[T ~partitionList](topics []T) []cluster.TopicPartition {
	if topics == nil {
		return nil
	}
	partitions := []cluster.TopicPartition{}
	for _, t := range topics {
		for _, p := range partitionList(t).Partitions {
			partitions = append(partitions, partitionOf(partitionList(t).Topic, p))
		}
	}
	return partitions
}

func (c *call) reassign(req *cluster.ReassignRequest) (cluster.Response, error) {
	out := &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: c.timeoutMillis()}
	setFlag(&out.UnknownTags, tagAllOrNothing, req.AllOrNothing)
	for _, moves := range groupBy(req.Moves, func(m cluster.Move) string { return m.Topic }) {
		out.Topics = append(out.Topics, kmsg.AlterPartitionAssignmentsRequestTopic{
			Topic: moves[0].Topic,
			Partitions: convert(moves, func(m *cluster.Move) kmsg.AlterPartitionAssignmentsRequestTopicPartition {
				return kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: int32(m.Partition), Replicas: wireIDs(m.Replicas)}
			}),
		})
	}
	var in kmsg.AlterPartitionAssignmentsResponse
	if err := c.roundTrip(out, &in); err != nil || in.ErrorCode != 0 {
		return nil, first(err, errorFrom(in.ErrorCode, in.ErrorMessage))
	}
	var results []cluster.PartitionResult
	for _, t := range in.Topics {
		for _, p := range t.Partitions {
			results = append(results, cluster.PartitionResult{TopicPartition: partitionOf(t.Topic, p.Partition), Err: errorFrom(p.ErrorCode, p.ErrorMessage)})
		}
	}
	return partitionsResponse(convert(req.Moves, func(m *cluster.Move) cluster.TopicPartition { return m.TopicPartition }), results)
}

func serveReassign(x *exchange, in *kmsg.AlterPartitionAssignmentsRequest) kmsg.Response {
	req := &cluster.ReassignRequest{AllOrNothing: flag(&in.UnknownTags, tagAllOrNothing)}
	for _, t := range in.Topics {
		for _, p := range t.Partitions {
			req.Moves = append(req.Moves, cluster.Move{TopicPartition: partitionOf(t.Topic, p.Partition), Replicas: brokerIDs(p.Replicas)})
		}
	}
	resp := ask(x, req)
	out := &kmsg.AlterPartitionAssignmentsResponse{ErrorCode: codeOf(x.err), ErrorMessage: messageOf(x.err)}
	if x.err != nil && !x.regent {
		// Java's client reads the code at the top, but names the partitions listed here.
		resp.Results = convert(req.Moves, func(m *cluster.Move) cluster.PartitionResult {
			return cluster.PartitionResult{TopicPartition: m.TopicPartition, Err: cluster.Code(out.ErrorCode)}
		})
	}
	for _, results := range resultsByTopic(resp.Results) {
		out.Topics = append(out.Topics, kmsg.AlterPartitionAssignmentsResponseTopic{
			Topic: results[0].Topic,
			Partitions: convert(results, func(r *cluster.PartitionResult) kmsg.AlterPartitionAssignmentsResponseTopicPartition {
				return kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: int32(r.Partition), ErrorCode: codeOf(r.Err), ErrorMessage: messageOf(r.Err)}
			}),
		})
	}
	return out
}

func (c *call) listReassignments(req *cluster.ListReassignmentsRequest) (cluster.Response, error) {
	out := &kmsg.ListPartitionReassignmentsRequest{
		TimeoutMillis: c.timeoutMillis(), Topics: encodeLists[kmsg.ListPartitionReassignmentsRequestTopic](req.Partitions),
	}
	var in kmsg.ListPartitionReassignmentsResponse
	if err := c.roundTrip(out, &in); err != nil || in.ErrorCode != 0 {
		return nil, first(err, errorFrom(in.ErrorCode, in.ErrorMessage))
	}
	resp := &cluster.ListReassignmentsResponse{}
	for _, t := range in.Topics {
		for _, p := range t.Partitions {
			resp.Moves = append(resp.Moves, cluster.Reassignment{
				TopicPartition: partitionOf(t.Topic, p.Partition),
				Assignment:     cluster.Assignment{Replicas: brokerIDs(p.Replicas), Adding: brokerIDs(p.AddingReplicas), Removing: brokerIDs(p.RemovingReplicas)},
			})
		}
	}
	slices.SortFunc(resp.Moves, func(a, b cluster.Reassignment) int { return a.Compare(b.TopicPartition) })
	return resp, nil
}

func serveListReassignments(x *exchange, in *kmsg.ListPartitionReassignmentsRequest) kmsg.Response {
	resp := ask(x, &cluster.ListReassignmentsRequest{Partitions: decodeLists(in.Topics)})
	out := &kmsg.ListPartitionReassignmentsResponse{ErrorCode: codeOf(x.err), ErrorMessage: messageOf(x.err)}
	for _, moves := range groupBy(resp.Moves, func(m cluster.Reassignment) string { return m.Topic }) {
		out.Topics = append(out.Topics, kmsg.ListPartitionReassignmentsResponseTopic{
			Topic: moves[0].Topic,
			Partitions: convert(moves, func(m *cluster.Reassignment) kmsg.ListPartitionReassignmentsResponseTopicPartition {
				return kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: int32(m.Partition), Replicas: wireIDs(m.Replicas), AddingReplicas: wireIDs(m.Adding), RemovingReplicas: wireIDs(m.Removing),
				}
			}),
		})
	}
	return out
}

func (c *call) electLeaders(req *cluster.ElectLeadersRequest) (cluster.Response, error) {
	out := &kmsg.ElectLeadersRequest{
		Version: 2, TimeoutMillis: c.timeoutMillis(), ElectionType: int8(req.Kind), Topics: encodeLists[kmsg.ElectLeadersRequestTopic](req.Partitions),
	}
	var in kmsg.ElectLeadersResponse
	if err := c.roundTrip(out, &in); err != nil || in.ErrorCode != 0 {
		return nil, first(err, cluster.Code(in.ErrorCode))
	}
	var results []cluster.PartitionResult
	for _, t := range in.Topics {
		for _, p := range t.Partitions {
			results = append(results, cluster.PartitionResult{TopicPartition: partitionOf(t.Topic, p.Partition), Err: errorFrom(p.ErrorCode, p.ErrorMessage)})
		}
	}
	return partitionsResponse(req.Partitions, results)
}

func serveElectLeaders(x *exchange, in *kmsg.ElectLeadersRequest) kmsg.Response {
	req := &cluster.ElectLeadersRequest{Kind: cluster.ElectionKind(in.ElectionType), Partitions: decodeLists(in.Topics)}
	if req.Kind != cluster.PreferredElection && req.Kind != cluster.UncleanElection {
		x.refuse(cluster.ErrInvalidRequest.Errorf("unknown election type %d", req.Kind))
	}
	resp := ask(x, req)
	if in.Version == 0 && x.unsayable(len(req.Partitions)) {
		return nil
	}
	out := &kmsg.ElectLeadersResponse{}
	if x.err != nil {
		resp.Results = convert(req.Partitions, func(tp *cluster.TopicPartition) cluster.PartitionResult {
			return cluster.PartitionResult{TopicPartition: *tp, Err: cluster.Code(codeOf(x.err))}
		})
		// Kafka says NOT_CONTROLLER on the partitions alone.
		if len(resp.Results) == 0 || cluster.CodeOf(x.err) != cluster.ErrNotController {
			out.ErrorCode = codeOf(x.err)
		}
	}
	for _, results := range resultsByTopic(resp.Results) {
		out.Topics = append(out.Topics, kmsg.ElectLeadersResponseTopic{
			Topic: results[0].Topic,
			Partitions: convert(results, func(r *cluster.PartitionResult) kmsg.ElectLeadersResponseTopicPartition {
				return kmsg.ElectLeadersResponseTopicPartition{Partition: int32(r.Partition), ErrorCode: codeOf(r.Err), ErrorMessage: messageOf(r.Err)}
			}),
		})
	}
	return out
}
