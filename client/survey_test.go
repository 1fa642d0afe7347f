package client

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/regent/regent/cluster"
)

func TestASurveyKeepsTheNewestOfEachPartition(t *testing.T) {
	at := func(id cluster.PartitionID, leader cluster.LeaderEpoch, version cluster.PartitionEpoch) cluster.Partition {
		return cluster.Partition{ID: id, Assignment: cluster.Assignment{Replicas: brokers{1}}, PartitionState: cluster.PartitionState{LeaderEpoch: leader, PartitionEpoch: version, ISR: brokers{1}}}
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

func TestASurveyPrefersAnyStateToNone(t *testing.T) {
	emptied := unserved(0, 1, 2)
	emptied.ControllerEpoch, emptied.ISR = 1, brokers{}
	want := cluster.Topic{Name: "t", ID: ownID, Partitions: []cluster.Partition{emptied}}
	assert.Equal(t, []cluster.Topic{want}, newest([]cluster.Metadata{
		{Topics: []cluster.Topic{{Name: "t"}, {Name: "only-a-name"}}},
		{Topics: []cluster.Topic{{Name: "t", ID: ownID, Partitions: []cluster.Partition{unserved(0, 1, 2), unserved(1)}}}},
		{Topics: []cluster.Topic{want}},
	}).Topics)
}
