package layout

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// Image is all that a cluster keeps, in a form that depends on no store and no layout. It is what a
// backup holds, and what a migration copies.
type Image struct {
	ImageHead
	// Nodes are those for which [IsCopied] holds, sorted by path.
	Nodes []ImageNode
	// Topics is sorted by name.
	Topics []ImageTopic
}

// ImageHead has the cluster's identity, and the counters that a store keeps as versions or stamps.
type ImageHead struct {
	ClusterID string `json:"cluster_id"`
	// Time is when the reading began.
	Time time.Time `json:"time"`
	// Format and Layout are those of the store that the image was read from.
	Format          int                     `json:"format"`
	Layout          cluster.Layout          `json:"layout"`
	ControllerEpoch cluster.ControllerEpoch `json:"controller_epoch"`
	// BrokerEpoch is the highest that a registration or a broker's record had.
	BrokerEpoch cluster.BrokerEpoch `json:"broker_epoch"`
	// DrawnIDs counts the broker ids that the store has handed out.
	DrawnIDs int32 `json:"drawn_broker_ids"`
}

// ImageNode is a persistent node that is copied as it is.
type ImageNode struct {
	Path string
	Data []byte
}

// ImageTopic is a topic with its states.
type ImageTopic struct {
	Name string
	Topic
	RepairedEpoch cluster.LeaderEpoch
	// States is indexed by partition.
	States []ImageState
}

// ImageState is the state of one partition, if it has one.
type ImageState struct {
	Exists bool
	cluster.PartitionState
	Extra Extra
}

// Partitions counts those of all topics.
func (im *Image) Partitions() (n int) {
	for _, t := range im.Topics {
		n += len(t.Partitions)
	}
	return n
}

// FormatIn returns the data of [Format] for the image in a layout.
func (im *Image) FormatIn(l cluster.Layout) []byte {
	if l == cluster.LayoutCompact || slices.ContainsFunc(im.Topics, func(t ImageTopic) bool { return t.SingleOwner != nil }) {
		return EncodeFormatVersion(SecondFormat)
	}
	return EncodeFormat()
}

// TopLevel lists the nodes directly under the root that belong to a cluster.
func TopLevel() (paths []string) {
	for _, path := range append(Skeleton(), Controller, ControllerEpoch, "/feature") {
		if strings.Count(path, "/") == 1 {
			paths = append(paths, path)
		}
	}
	return paths
}

// notCopied lists the nodes that are left out of [Image.Nodes], with all below them. Either the image
// has what they hold in another form, or they mean something only to the sessions of one store.
// Notices are of that kind: a new controller and a new session read everything anyway.
var notCopied = []string{
	Topics, Regent + "/packed", ClusterID, Format, Origin, ControllerEpoch, EpochTokens, BrokerSeqID,
	Controller, BrokerIDs, Candidates, Challenges, Objections, Grants, NextStores,
	ConfigChanges, ISRChanges, LogDirEvents,
}

// IsCopied reports whether a persistent node belongs into [Image.Nodes].
func IsCopied(path string) bool {
	within := func(top string) bool {
		below, found := strings.CutPrefix(path, top)
		return found && (below == "" || below[0] == '/')
	}
	return slices.ContainsFunc(topLevel, within) && !slices.ContainsFunc(notCopied, within) && !strings.HasPrefix(path, TransferToken(""))
}

var topLevel = TopLevel()

// KafkaOps returns the creates that store a topic in Kafka's layout, parents first. The partition
// epochs are versions there, and so start again.
func (t *ImageTopic) KafkaOps() []coord.Op {
	ops := []coord.Op{coord.Create(TopicPath(t.Name), EncodeTopic(t.Topic))}
	for p, s := range t.States {
		if !s.Exists {
			continue
		}
		if len(ops) == 1 {
			ops = append(ops, coord.Create(PartitionsPath(t.Name), EncodePartitionsFolder(t.ID, t.RepairedEpoch)))
		}
		id := cluster.PartitionID(p)
		ops = append(ops, coord.Create(PartitionPath(t.Name, id), nil), coord.Create(StatePath(t.Name, id), EncodeState(s.PartitionState, s.Extra)))
	}
	return ops
}

// Difference names the first thing in which a copy that was read back differs from the image, or
// returns nil. Counters may have grown, and the copy may have folders that the image lacks.
func (im *Image) Difference(read *Image) error {
	switch {
	case read.ClusterID != im.ClusterID:
		return fmt.Errorf("it has the cluster id %.40q", read.ClusterID)
	case read.ControllerEpoch < im.ControllerEpoch || read.DrawnIDs < im.DrawnIDs:
		return fmt.Errorf("it has controller epoch %d and %d drawn ids, for %d and %d", read.ControllerEpoch, read.DrawnIDs, im.ControllerEpoch, im.DrawnIDs)
	case len(read.Topics) != len(im.Topics):
		return fmt.Errorf("it has %d topics, for %d", len(read.Topics), len(im.Topics))
	}
	for _, n := range im.Nodes {
		i, found := slices.BinarySearchFunc(read.Nodes, n, CompareNodes)
		if !found || !bytes.Equal(read.Nodes[i].Data, n.Data) {
			return fmt.Errorf("%s differs", n.Path)
		}
	}
	for i, t := range im.Topics {
		other := read.Topics[i]
		if other.Name != t.Name || !t.SameNode(other.Topic) || !slices.EqualFunc(t.States, other.States, ImageState.equal) {
			return fmt.Errorf("topic %s differs", t.Name)
		}
	}
	return nil
}

// CompareNodes gives the order of [Image.Nodes].
func CompareNodes(a, b ImageNode) int { return strings.Compare(a.Path, b.Path) }

// SameNode reports whether a topic's node says the same as this topic's.
func (t *ImageTopic) SameNode(other Topic) bool {
	return bytes.Equal(EncodeTopic(t.Topic), EncodeTopic(other))
}

func (s ImageState) equal(other ImageState) bool {
	return s.Exists == other.Exists && s.PartitionEpoch == other.PartitionEpoch &&
		bytes.Equal(EncodeState(s.PartitionState, s.Extra), EncodeState(other.PartitionState, other.Extra))
}
