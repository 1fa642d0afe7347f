package layout

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// BenchmarkNodes sets the hand-written code beside encoding/json. "bare" is that
// package at its best, with no checks and none of the lenient forms.
func BenchmarkNodes(b *testing.B) {
	type bareState struct {
		Version         int `json:"version"`
		Leader          int `json:"leader"`
		LeaderEpoch     int `json:"leader_epoch"`
		ControllerEpoch int `json:"controller_epoch"`
		ISR             ids `json:"isr"`
	}
	type bareTopic struct {
		ID         cluster.TopicID `json:"topic_id"`
		Partitions map[int]ids     `json:"partitions"`
	}
	s, topic, bare := stateOf(1, 1, 2, 3).Value, Topic{ID: topicID}, bareTopic{topicID, map[int]ids{}}
	for p := range 1000 {
		topic.Partitions, bare.Partitions[p] = append(topic.Partitions, cluster.Assignment{Replicas: s.ISR}), s.ISR
	}
	stateData, topicData := EncodeState(s, ""), EncodeTopic(topic)
	for _, c := range []struct {
		name string
		run  func() error
	}{
		{"encode state/json", func() error { EncodeState(s, ""); return nil }},
		{"decode state/by hand", func() error { _, _, err := DecodeState(coord.Node{Data: stateData}); return err }},
		{"decode state/json", func() error { _, _, err := decodeAnyState(stateData); return err }},
		{"decode state/bare", func() error { return json.Unmarshal(stateData, new(bareState)) }},
		{"encode 1000 assignments/by hand", func() error { EncodeTopic(topic); return nil }},
		{"encode 1000 assignments/bare", func() error { _, err := json.Marshal(bare); return err }},
		{"decode 1000 assignments/by hand", func() error { _, err := DecodeTopic(topicData); return err }},
		{"decode 1000 assignments/json", func() error { _, err := decodeAnyTopic(topicData); return err }},
		{"decode 1000 assignments/bare", func() error { return json.Unmarshal(topicData, new(bareTopic)) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			require.NoError(b, c.run())
			for b.Loop() {
				_ = c.run()
			}
		})
	}
}
