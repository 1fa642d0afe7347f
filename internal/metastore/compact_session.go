package metastore

import (
	"context"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/layout/packed"
)

// compactLayout keeps topics and their states in the nodes of package packed.
type compactLayout struct{}

func (compactLayout) name() cluster.Layout { return cluster.LayoutCompact }

func (compactLayout) existing(ctx context.Context, s *Session, names []string) (map[string]bool, error) {
	view, err := packed.Find(packed.On(ctx, s.conn), names)
	if err != nil {
		return nil, err
	}
	existing := make(map[string]bool, len(view.Topics))
	for name := range view.Topics {
		existing[name] = true
	}
	return existing, nil
}

func (compactLayout) pins(ctx context.Context, s *Session, names []string) ([]topicPin, error) {
	view, err := packed.Find(packed.On(ctx, s.conn), names)
	if err != nil {
		return nil, err
	}
	pins := make([]topicPin, len(names))
	for i, name := range names {
		if t := view.Topics[name]; t != nil {
			pins[i] = topicPin{t.Revision().Origin, view.Guard(name)}
		}
	}
	return pins, nil
}

func (compactLayout) replicaRecords(ctx context.Context, s *Session, id cluster.BrokerID, partitions []cluster.TopicPartition) ([]ReplicaRecord, error) {
	view, err := packed.Read(packed.On(ctx, s.conn), topicNamesOf(partitions))
	if err != nil {
		return nil, err
	}
	records := make([]ReplicaRecord, len(partitions))
	for i, tp := range partitions {
		switch t := view.Topics[tp.Topic]; {
		case t == nil:
			records[i].TopicGone = true
		case t.Damage != nil:
			records[i].Damage = t.Damage
		default:
			p, listed := t.Partition(tp.Partition)
			unassigned := listed && !slices.Contains(p.Replicas, id)
			records[i] = ReplicaRecord{TopicID: t.ID, Unassigned: unassigned, Released: unassigned && p.HasState() && !slices.Contains(p.ISR, id)}
		}
	}
	return records, nil
}

// topicNamesOf returns each name once, sorted.
func topicNamesOf(partitions []cluster.TopicPartition) (names []string) {
	for i, tp := range partitions {
		if i == 0 || tp.Topic != partitions[i-1].Topic {
			names = append(names, tp.Topic)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
