package controller

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
)

var testTopic = cluster.TopicID{1}

func atEpoch(epoch cluster.LeaderEpoch, ids ...cluster.PartitionID) cluster.Topic {
	return cluster.Topic{Name: "t", ID: testTopic, Partitions: mapSlice(ids, func(id cluster.PartitionID) cluster.Partition {
		return cluster.Partition{ID: id, PartitionState: cluster.PartitionState{LeaderEpoch: epoch}}
	})}
}

func withRoles(t cluster.Topic) *backlog {
	b := newBacklog()
	b.roles[t.ID], b.metadata[t.ID] = t, t
	return b
}

func withStop(id cluster.PartitionID, remove bool) *backlog {
	b := newBacklog()
	b.stop(cluster.ReplicaStop{TopicPartition: cluster.TopicPartition{Topic: "t", Partition: id}, TopicID: testTopic, Delete: remove})
	return b
}

func epochs(t cluster.Topic) [][2]int {
	return mapSlice(t.Partitions, func(p cluster.Partition) [2]int { return [2]int{int(p.ID), int(p.LeaderEpoch)} })
}

func TestBacklogHoldsOnlyTheLatestState(t *testing.T) {
	shared := atEpoch(0, 0, 2, 4)
	b := withRoles(shared)
	for epoch := range cluster.LeaderEpoch(100) {
		b.absorb(withRoles(atEpoch(epoch+1, 1, 2)))
	}
	want := [][2]int{{0, 0}, {1, 100}, {2, 100}, {4, 0}}
	require.Equal(t, want, epochs(b.roles[testTopic]))
	require.Equal(t, want, epochs(b.metadata[testTopic]))
	require.Equal(t, atEpoch(0, 0, 2, 4), shared, "other channels hold the same slice")
}

func TestBacklogNeverMergesADeleteAway(t *testing.T) {
	b := withRoles(atEpoch(1, 0, 1, 2))
	b.absorb(withStop(0, true))
	b.absorb(withStop(1, false))
	require.Equal(t, [][2]int{{2, 1}}, epochs(b.roles[testTopic]))

	b.absorb(withStop(0, false))
	b.absorb(withRoles(atEpoch(2, 0, 1)))
	require.Equal(t, withStop(0, true).stops, b.stops)
	require.Equal(t, [][2]int{{0, 2}, {1, 2}, {2, 1}}, epochs(b.roles[testTopic]))
}

func TestBacklogStaysCompleteUnderLaterNews(t *testing.T) {
	complete := newBacklog()
	complete.makeComplete(withRoles(atEpoch(1, 0)).metadata, withRoles(atEpoch(1, 0)).roles)
	b := withRoles(atEpoch(0, 0, 7))
	b.absorb(complete)
	b.absorb(withRoles(atEpoch(2, 1)))
	require.True(t, b.allMetadata && b.allRoles)
	require.Equal(t, [][2]int{{0, 1}, {1, 2}}, epochs(b.metadata[testTopic]))

	burial := newBacklog()
	burial.buried[testTopic] = atEpoch(0, 0, 1)
	b.absorb(burial)
	require.Empty(t, b.metadata)
	require.Empty(t, b.roles)
}
