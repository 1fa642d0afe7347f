//go:build chaos && linux

package chaos

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

func TestTheCheckerSeesEachViolation(t *testing.T) {
	type ids = []cluster.BrokerID
	type state = cluster.PartitionState
	writes := 0
	commit := func(node cluster.BrokerID, ops ...op) []entry {
		writes++
		id := fmt.Sprint(writes)
		return []entry{{Node: node, Sent: &write{id, ops}}, {Node: node, Ended: &outcome{id, true}}}
	}
	win := func(node cluster.BrokerID, epoch string) []entry {
		return commit(node, op{Kind: coord.OpSet, Path: layout.ControllerEpoch, Data: epoch})
	}
	fence := op{Kind: coord.OpCheck, Path: layout.EpochTokens + "/1"}
	set := func(over coord.Version, s state) op {
		return op{coord.OpSet, layout.StatePath("t", 0), string(layout.EncodeState(s, "")), over}
	}
	role := func(node cluster.BrokerID, kind broker.Kind, version cluster.PartitionEpoch, s state) []entry {
		return []entry{{Node: node, Role: &broker.Role{
			Kind: kind, TopicPartition: cluster.TopicPartition{Topic: "t"}, Replicas: ids{1, 2, 3},
			Leader: s.Leader, LeaderEpoch: s.LeaderEpoch, PartitionEpoch: version, ISR: s.ISR,
		}}}
	}
	first, next := state{Leader: 1, LeaderEpoch: 5, ISR: ids{1, 2}}, state{Leader: 2, LeaderEpoch: 6, ISR: ids{2}}
	start := slices.Concat(win(1, "1"), commit(1, fence, set(0, first)), role(2, broker.Follow, 1, first))
	refused := commit(1, fence, set(1, next))
	refused[1].Ended.Applied = false
	stray := cluster.Partition{Assignment: cluster.Assignment{Replicas: ids{1}}, PartitionState: first}
	stray.PartitionEpoch = 1

	check := func(rest []entry) string {
		c := newChecker()
		for _, e := range slices.Concat(start, rest) {
			c.take(e)
		}
		return strings.Join(c.violations, "\n")
	}
	require.Empty(t, check(slices.Concat(commit(1, fence, set(1, next)), role(2, broker.Lead, 2, next))))
	for want, rest := range map[string][]entry{
		"won twice":               win(2, "1"),
		"after a later election":  slices.Concat(win(2, "2"), commit(1, fence, set(1, next))),
		"which node 1 won":        commit(2, fence, set(1, next)),
		"without a fence":         commit(1, set(1, next)),
		"has two states":          commit(1, fence, set(0, next)),
		"two leaders":             commit(1, fence, set(1, state{Leader: 2, LeaderEpoch: 5, ISR: ids{2}})),
		"an epoch went back":      commit(1, fence, set(1, state{Leader: 1, LeaderEpoch: 4, ISR: ids{1}})),
		"from outside the ISR":    commit(1, fence, set(1, state{Leader: 3, LeaderEpoch: 6, ISR: ids{3}})),
		"an invalid ISR":          commit(1, fence, set(1, state{Leader: -1, LeaderEpoch: 6})),
		"the store never held":    role(2, broker.Lead, 2, next),
		"its write refused":       slices.Concat(refused[:1], role(2, broker.Lead, 2, next), refused[1:]),
		"which is assigned to it": role(2, broker.Delete, 0, state{}),
		"[1 2] and replicas [1]":  {{Read: &reading{"t", []cluster.Partition{stray}}}},
	} {
		assert.Contains(t, check(rest), want)
	}
}
