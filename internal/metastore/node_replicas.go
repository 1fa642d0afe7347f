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

// ReplicaRecord is what the store says about one partition on one broker. Wherever
// the store leaves a doubt, it says what makes the broker keep its replica.
type ReplicaRecord struct {
	// TopicGone says that no topic has the partition's name.
	TopicGone bool
	// Damage says why the topic cannot be read. The fields below are then zero.
	Damage error
	// TopicID is zero while the topic has none.
	TopicID cluster.TopicID
	// Unassigned says that the partition's replicas do not include the broker.
	Unassigned bool
	// Released says that its stored ISR does not either, as after a move. The
	// assignment alone may be an edit that the controller has refused.
	Released bool
}

// ReplicaRecords reads what the store says about a broker's replicas of the given
// partitions, and returns it in the same order.
func (s *Session) ReplicaRecords(ctx context.Context, id cluster.BrokerID, partitions []cluster.TopicPartition) ([]ReplicaRecord, error) {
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
