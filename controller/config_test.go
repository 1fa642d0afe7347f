package controller

import (
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
)

func TestAPanickingLeaderPolicyKeepsTheAssignmentsOrder(t *testing.T) {
	var log strings.Builder
	s := fsm.Situation{Leaders: guarded(func(cluster.TopicPartition, []cluster.BrokerID) []cluster.BrokerID {
		panic("out of range")
	}, hclog.New(&hclog.LoggerOptions{Output: &log}))}
	p := &cluster.Partition{Assignment: cluster.Assignment{Replicas: []cluster.BrokerID{2, 1}}}
	for range 3 {
		require.EqualValues(t, 2, s.Preferred(p))
	}
	require.Equal(t, 1, strings.Count(log.String(), "out of range"))
}
