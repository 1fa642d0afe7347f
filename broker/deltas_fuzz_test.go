package broker

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/delta"
)

// FuzzDelta reads a message as a node does, and lays it over an empty snapshot.
func FuzzDelta(f *testing.F) {
	replicas := []cluster.BrokerID{1, 2}
	brokers := delta.BrokerChange{Removed: replicas, Set: []cluster.Broker{{ID: 1, Endpoints: []cluster.Endpoint{{Host: "h"}}}}}
	for _, step := range []cluster.PartitionID{1, 0, -pageSize} { // The last two take a page for each partition.
		data := delta.AppendTopic(append(delta.Header{Mode: delta.Checked}.Append(nil, brokers.Encode()), byte(delta.Replace)), "t", cluster.TopicID{1}, 200)
		for i := range cluster.PartitionID(200) {
			data = delta.AppendPartition(data, &cluster.Partition{ID: i * step, Offline: replicas[:i%3], PartitionState: cluster.PartitionState{LeaderEpoch: 1}})
		}
		f.Add(data)
	}
	marked := append(delta.AppendMarks(delta.Header{More: true}.Append(nil, nil), delta.Marks{1}), byte(delta.Merge))
	f.Add(delta.AppendPartition(delta.AppendTopic(marked, "t", cluster.TopicID{1}, 1), &cluster.Partition{Offline: replicas}))
	f.Add(delta.AppendTopic([]byte{0, 1, 0}, "t", cluster.TopicID{}, delta.MaxSize))
	f.Add(append(make([]byte, 21), 0xff, 0xff, 0x7f)) // It claims two million brokers.
	f.Fuzz(func(t *testing.T, data []byte) {
		pk := new(packer)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		in := delta.NewReader(data)
		topics := pk.packRecords(in)
		runtime.ReadMemStats(&after)
		require.LessOrEqual(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<10+48*len(data)))
		if in.Err() != nil {
			return
		}
		u := emptySnapshot().updateTopics(controlRequest{topics: topics, complete: in.Mode == delta.Complete, keepsQuarantined: in.Mode != delta.Checked})
		u.changeBrokers(&in.Brokers)
		u.next.compare(in.Topics)
		described, _ := u.next.describeTopics(nil)
		for _, topic := range described {
			require.NoError(t, cluster.ValidateTopicName(topic.Name))
			require.True(t, slices.IsSortedFunc(topic.Partitions, func(a, b cluster.Partition) int { return int(a.ID) - int(b.ID) }))
		}
	})
}
