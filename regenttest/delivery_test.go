package regenttest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
)

func TestAStatePastTheRequestLimitGoesInChunks(t *testing.T) {
	c := Start(t, Config{Brokers: 3, Controllers: 2, TCP: true, Configure: func(cfg *regent.Config) { cfg.Limits.MaxRequestPartitions = 100 }})
	for _, name := range []string{"a", "b"} {
		_, err := c.Client().CreateTopic(t.Context(), cluster.NewTopic{Name: name, Partitions: 60, ReplicationFactor: 3})
		require.NoError(t, err)
	}
	d, err := c.Client().Describe(t.Context())
	require.NoError(t, err)
	require.NoError(t, c.Kill(t.Context(), d.Controller, 1))
	require.NoError(t, c.AwaitSettled(t.Context()))

	for _, id := range []cluster.BrokerID{2, 3} {
		for _, name := range []string{"a", "b"} {
			for p := range cluster.PartitionID(60) {
				role, _ := c.Node(id).Role(cluster.TopicPartition{Topic: name, Partition: p})
				require.Contains(t, []cluster.BrokerID{2, 3}, role.Leader)
			}
		}
	}
}

func TestANodeThatGetsNoUpdatesIsNamed(t *testing.T) {
	inScene(t, func(s scene) {
		s.SetLink(FirstController, 3, Link{Cut: true})
		s.ok(s.Kill(s.Context(), 1))
		s.rest()
		require.Equal(s, 1, s.Node(FirstController).ControllerStats().StalledNodes)
		waiting := s.description().Report.Waiting
		require.Len(s, waiting, 1)
		require.Equal(s, "broker 3", waiting[0].Subject)

		s.SetLink(FirstController, 3, Link{})
		s.rest()
		require.Zero(s, s.Node(FirstController).ControllerStats().StalledNodes)
		require.Empty(s, s.description().Report.Waiting)
	})
}
