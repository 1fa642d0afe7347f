package metastore

import (
	"context"
	"fmt"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/xslices"
)

// kafkaLayout is the tree of Kafka's ZooKeeper mode, with a node for each topic and state.
type kafkaLayout struct{}

func (kafkaLayout) name() cluster.Layout { return cluster.LayoutKafka }

func (kafkaLayout) existing(ctx context.Context, s *Session, names []string) (map[string]bool, error) {
	existing := make(map[string]bool, len(names))
	// A topic's own node can be large, so it is read only if the small one below it
	// has not been made yet.
	for _, pathOf := range []func(string) string{layout.PartitionsPath, layout.TopicPath} {
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return existing[name] })
		nodes, err := s.conn.GetMany(ctx, xslices.Map(names, pathOf))
		if err != nil {
			return nil, err
		}
		for i, node := range nodes {
			if node.Exists {
				existing[names[i]] = true
			}
		}
	}
	return existing, nil
}

func (kafkaLayout) pins(ctx context.Context, s *Session, names []string) ([]topicPin, error) {
	paths := xslices.Map(names, layout.TopicPath)
	nodes, err := s.conn.GetMany(ctx, paths)
	pins := make([]topicPin, len(nodes))
	for i, node := range nodes {
		pins[i] = topicPin{int64(node.Created), coord.Check(paths[i], coord.AnyVersion)}
	}
	return pins, err
}

func (kafkaLayout) replicaRecords(ctx context.Context, s *Session, id cluster.BrokerID, partitions []cluster.TopicPartition) ([]ReplicaRecord, error) {
	var paths []string
	indexes := map[string][]int{}
	for i, tp := range partitions {
		if indexes[tp.Topic] == nil {
			paths = append(paths, layout.TopicPath(tp.Topic), layout.PartitionsPath(tp.Topic))
		}
		indexes[tp.Topic] = append(indexes[tp.Topic], i)
	}
	nodes, err := s.conn.GetMany(ctx, paths)
	if err != nil {
		return nil, err
	}
	records := make([]ReplicaRecord, len(partitions))
	var unassigned []int
	for n := 0; n < len(nodes); n += 2 {
		_, name := coord.SplitPath(paths[n])
		record, assignments := decodeReplicaTopic(nodes[n], nodes[n+1])
		for _, i := range indexes[name] {
			records[i] = record
			// A topic never loses partitions, so a node that lacks one has been damaged.
			if p := int(partitions[i].Partition); p < len(assignments) && !slices.Contains(assignments[p].Replicas, id) {
				records[i].Unassigned, unassigned = true, append(unassigned, i)
			}
		}
	}

	states, err := s.conn.GetMany(ctx, xslices.Map(unassigned, func(i int) string { return layout.StatePath(partitions[i].Topic, partitions[i].Partition) }))
	if err != nil {
		return nil, err
	}
	for n, i := range unassigned {
		state, _, err := layout.DecodeState(states[n])
		records[i].Released = states[n].Exists && err == nil && !slices.Contains(state.ISR, id)
	}
	return records, nil
}

// decodeReplicaTopic reads a topic's node, and the folder that keeps a copy of its id.
func decodeReplicaTopic(node, folder coord.Node) (ReplicaRecord, []cluster.Assignment) {
	if !node.Exists {
		return ReplicaRecord{TopicGone: true}, nil
	}
	t, err := layout.DecodeTopic(node.Data)
	if err != nil {
		return ReplicaRecord{Damage: err}, nil
	}
	if kept := layout.DecodeKeptID(folder.Data); !kept.IsZero() && !t.ID.IsZero() && kept != t.ID {
		return ReplicaRecord{Damage: fmt.Errorf("the topic's node has the id %v, but its partitions have %v", t.ID, kept)}, nil
	}
	return ReplicaRecord{TopicID: t.ID}, t.Partitions
}
