package layout

import (
	"errors"
	"fmt"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/jsondoc"
)

// LogDirEventOp announces that a broker has failed replicas.
func LogDirEventOp(id cluster.BrokerID) coord.Op {
	data := jsondoc.Marshal(struct {
		Version int              `json:"version"`
		Broker  cluster.BrokerID `json:"broker"`
		Event   int              `json:"event"`
	}{1, id, 1})
	return coord.CreateSequential(LogDirEvents+"/log_dir_event_", data)
}

// DecodeLogDirEvent returns the broker that a node under [LogDirEvents] names.
func DecodeLogDirEvent(data []byte) (cluster.BrokerID, error) {
	var node struct {
		Broker natural `json:"broker"`
	}
	_, err := jsondoc.Unmarshal(data, 1, &node, "broker")
	return result(cluster.BrokerID(node.Broker), err)
}

// ProducerIDs is the last block of ids that was given out, bounds included.
type ProducerIDs struct {
	Broker cluster.BrokerID `json:"broker"`
	First  int64            `json:"block_start,string"`
	Last   int64            `json:"block_end,string"`
}

// EncodeProducerIDs returns the data of [ProducerIDBlock].
func EncodeProducerIDs(block ProducerIDs) []byte {
	return jsondoc.Marshal(struct {
		Version int `json:"version"`
		ProducerIDs
	}{1, block})
}

// DecodeProducerIDs reads [ProducerIDBlock]. Before the first block the node is
// empty, and Last is -1.
func DecodeProducerIDs(data []byte) (ProducerIDs, error) {
	var node struct {
		Broker brokerOrNone `json:"broker"`
		First  long         `json:"block_start"`
		Last   long         `json:"block_end"`
	}
	_, err := jsondoc.Unmarshal(data, 1, &node, "broker", "block_start", "block_end")
	switch {
	case errors.Is(err, jsondoc.ErrEmpty):
		return ProducerIDs{Broker: cluster.NoBroker, Last: -1}, nil
	case err != nil:
	case node.First < 0:
		err = fmt.Errorf(`"block_start" must be from 0, not %d`, node.First)
	case node.Last < node.First:
		err = fmt.Errorf(`"block_end" must be from %d, not %d`, node.First, node.Last)
	}
	return result(ProducerIDs{Broker: cluster.BrokerID(node.Broker), First: int64(node.First), Last: int64(node.Last)}, err)
}
