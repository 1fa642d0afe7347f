package regenttest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/layout/packed"
)

// This file has all that the suite knows of layouts.

// aboutKafkasNodes has the beginnings of the names of the tests that edit a topic's node or a state
// by hand, or fill one. The compact layout has no such nodes, and has [packedTests] in their place.
var aboutKafkasNodes = []string{
	"a dropped topic id is written back",
	"a half removed topic is deleted",
	"a partition gets its first leader when a replica starts",
	"a topic at the size cap is drained in waves",
	"a tree that Kafka left is taken over",
	"an ISR notice makes the controller read the state",
	"an expired controller writes nothing/creation",
	"an unreadable state quarantines nothing else",
	"an unreadable topic is left alone until repaired",
	"an unreadable topic's replicas are kept",
	"the fence stops a deposed controller's write/creation",
	"unknown JSON fields are kept",
}

func testsFor(l cluster.Layout, tests []clusterTest) []clusterTest {
	if l != cluster.LayoutCompact {
		return tests
	}
	return append(slices.DeleteFunc(tests, func(test clusterTest) bool {
		return slices.ContainsFunc(aboutKafkasNodes, func(name string) bool { return strings.HasPrefix(test.name, name) })
	}), packedTests()...)
}

// topicsFolder returns the folder below which topics and states are kept.
func (s *story) topicsFolder() string {
	if s.backend.Layout == cluster.LayoutCompact {
		return packed.Folder
	}
	return layout.Topics
}

// packedTopic returns nil if the topic does not exist.
func packedTopic(ctx context.Context, s *coord.Session, name string) (*packed.Topic, error) {
	view, err := packed.Read(packed.On(ctx, s), []string{name})
	if err != nil {
		return nil, err
	}
	return view.Topics[name], nil
}

// statePath returns the node that holds a partition's state.
func (s *story) statePath(name string) string {
	s.Helper()
	tp := partition(name)
	if s.backend.Layout != cluster.LayoutCompact {
		return layout.StatePath(tp.Topic, tp.Partition)
	}
	t, err := packedTopic(s.ctx, s.hand, tp.Topic)
	s.ok(err)
	return t.Locate(tp.Partition)
}

func (s *story) hasTopic(name string) bool {
	s.Helper()
	if s.backend.Layout != cluster.LayoutCompact {
		return s.node(layout.TopicPath(name)).Exists
	}
	t, err := packedTopic(s.ctx, s.hand, name)
	s.ok(err)
	return t != nil
}

// readPartition goes around the client, and fails unless the partition has a state.
func (s *story) readPartition(ctx context.Context, tp cluster.TopicPartition) (p cluster.Partition, err error) {
	lacking := fmt.Errorf("the store lacks %v", tp)
	if s.backend.Layout == cluster.LayoutCompact {
		t, err := packedTopic(ctx, s.hand, tp.Topic)
		if t != nil {
			p, _ = t.Partition(tp.Partition)
		}
		if !p.HasState() {
			err = errors.Join(lacking, err)
		}
		return p, err
	}
	nodes, err := s.hand.GetMany(ctx, []string{layout.TopicPath(tp.Topic), layout.StatePath(tp.Topic, tp.Partition)})
	if err != nil {
		return p, err
	}
	topic, topicErr := layout.DecodeTopic(nodes[0].Data)
	state, _, stateErr := layout.DecodeState(nodes[1])
	if err := errors.Join(topicErr, stateErr); err != nil || int(tp.Partition) >= len(topic.Partitions) {
		return p, errors.Join(lacking, err)
	}
	return cluster.Partition{Assignment: topic.Partitions[tp.Partition], PartitionState: state}, nil
}

// states returns each partition state that was stored.
func (s *story) states() (states []cluster.PartitionState) {
	s.Helper()
	// A page repeats the states that a write has not changed.
	seen := map[string]bool{}
	for _, w := range s.history.written(s.topicsFolder()) {
		switch {
		case w.Kind == coord.OpDelete:
		case strings.HasSuffix(w.Path, "/state"):
			state, _, err := layout.DecodeState(coord.Node{Exists: true, Data: w.Data})
			s.ok(err)
			states = append(states, state)
		case packed.Is(w.Data):
			var page struct{ Topics []cluster.Topic }
			shown, err := packed.Show(w.Data)
			s.ok(errors.Join(err, json.Unmarshal(shown, &page)))
			for _, t := range page.Topics {
				for _, p := range t.Partitions {
					if key := fmt.Sprint(t.Name, " ", p.ID, " ", p.PartitionEpoch); p.HasState() && !seen[key] {
						seen[key], states = true, append(states, p.PartitionState)
					}
				}
			}
		}
	}
	return states
}
