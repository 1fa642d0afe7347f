package client

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/regent/regent/cluster"
)

func TestASurveyKeepsTheNewestOfEachPartition(t *testing.T) {
	at := func(id cluster.PartitionID, leader cluster.LeaderEpoch, version cluster.PartitionEpoch) cluster.Partition {
		return cluster.Partition{ID: id, PartitionState: cluster.PartitionState{LeaderEpoch: leader, PartitionEpoch: version}}
	}
	topic := func(name string, id byte, partitions ...cluster.Partition) cluster.Topic {
		return cluster.Topic{Name: name, ID: cluster.TopicID{id}, Partitions: partitions}
	}
	view := func(epoch cluster.ControllerEpoch, topics ...cluster.Topic) cluster.Metadata {
		return cluster.Metadata{ControllerEpoch: epoch, Topics: topics}
	}
	assert.Equal(t,
		view(2, topic("a", 1, at(0, 3, 5), at(1, 2, 2), at(2, 0, 0)), topic("b", 3, at(0, 0, 0)), topic("c", 4, at(0, 0, 0))),
		newest([]cluster.Metadata{
			view(1, topic("a", 1, at(0, 1, 1)), topic("b", 2, at(0, 9, 9))),
			view(2, topic("a", 1, at(0, 3, 4), at(1, 2, 2)), topic("b", 3, at(0, 0, 0))),
			view(2, topic("a", 1, at(0, 3, 5), at(1, 1, 1), at(2, 0, 0)), topic("c", 4, at(0, 0, 0))),
		}))
}
