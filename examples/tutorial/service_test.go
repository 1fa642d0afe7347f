package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/regenttest"
)

func TestTicketsStayUniqueWhenTheLeaderDies(t *testing.T) {
	c := regenttest.Start(t, regenttest.Config{Brokers: 3, Service: serve})
	ctx, tp := t.Context(), cluster.TopicPartition{Topic: "tickets"}

	topic := cluster.NewTopic{Name: "tickets", Assignment: [][]cluster.BrokerID{{1, 2, 3}}}
	topic.Settings = cluster.Settings{"tickets.prefix": "far too long"}
	_, err := c.Client().CreateTopic(ctx, topic)
	require.ErrorIs(t, err, cluster.ErrInvalidSettings)
	topic.Settings = cluster.Settings{"tickets.prefix": "T"}
	_, err = c.Client().CreateTopic(ctx, topic)
	require.NoError(t, err)

	ticket, err := take(ctx, c.Client(), tp)
	require.NoError(t, err)
	require.Regexp(t, `^T0\.0\.\d+$`, ticket)

	require.NoError(t, c.Kill(ctx, 1))
	ticket, err = take(ctx, c.Client(), tp)
	require.NoError(t, err)
	require.Regexp(t, `^T0\.1\.\d+$`, ticket)
}
