package layout

import (
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/jsondoc"
)

// keptNode is a copy of a topic's id, in the folder of its partitions or in its
// deletion marker. There it outlives a rewrite of the topic's own node.
type keptNode struct {
	ID       cluster.TopicID `json:"regent_topic_id"`
	Repaired natural         `json:"regent_repaired_epoch,omitempty"`
}

// EncodeKeptID returns a copy of a topic's id.
func EncodeKeptID(id cluster.TopicID) []byte { return jsondoc.Marshal(keptNode{ID: id}) }

// DecodeKeptID returns zero for a node without a valid copy, such as Kafka's.
func DecodeKeptID(data []byte) cluster.TopicID {
	id, _ := DecodePartitionsFolder(data)
	return id
}

// EncodePartitionsFolder returns the data of the folder of a topic's partitions: the
// copy of its id and, after a repair, the highest leader epoch that one has written.
// A topic without an id gets an empty folder, as Kafka's are.
func EncodePartitionsFolder(id cluster.TopicID, repaired cluster.LeaderEpoch) []byte {
	if id.IsZero() {
		return nil
	}
	return jsondoc.Marshal(keptNode{id, natural(repaired)})
}

// DecodePartitionsFolder returns zeros for what the folder lacks.
func DecodePartitionsFolder(data []byte) (cluster.TopicID, cluster.LeaderEpoch) {
	var node keptNode
	if len(data) > 0 {
		// The id is decoded first, so it survives an error in the epoch.
		_, _ = jsondoc.Unmarshal(data, jsondoc.AnyVersion, &node)
	}
	return node.ID, cluster.LeaderEpoch(node.Repaired)
}
