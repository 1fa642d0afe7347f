package controller

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
)

type stopsAnything struct{ cluster.Conn }

func (stopsAnything) Call(context.Context, cluster.Request) (cluster.Response, error) {
	return &cluster.StopReplicaResponse{}, nil
}

// A move can put the partition back on the broker before the loop has heard of
// the failure, which it then holds against the new replica.
func TestDeletingAFailedReplicaTakesBackItsFailure(t *testing.T) {
	ch := &channel{reign: &reign{events: newQueue(1)}, conn: stopsAnything{}, answers: newAnswers(), failed: map[replicaKey]bool{}}
	tp, key := cluster.TopicPartition{Topic: "a"}, replicaKey{topic: cluster.TopicID{1}}
	ch.noteFailures(
		[]cluster.Topic{{Name: "a", ID: key.topic, Partitions: make([]cluster.Partition, 1)}},
		[]cluster.PartitionResult{{TopicPartition: tp, Err: cluster.ErrStorage}},
	)
	require.Equal(t, map[replicaKey]bool{key: true}, ch.takeAnswers().failed)

	work := newBacklog()
	work.stop(cluster.ReplicaStop{TopicPartition: tp, TopicID: key.topic, Delete: true})
	require.NoError(t, ch.sendStops(t.Context(), cluster.Control{}, work))
	require.Equal(t, map[replicaKey]bool{key: false}, ch.takeAnswers().failed)
}
