package layout

import (
	"errors"
	"math"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// LogDirEventOp announces that a broker has failed replicas.
func LogDirEventOp(id cluster.BrokerID) coord.Op {
	data := append(appendInt(nil, `{"version":1,"broker":`, id), `,"event":1}`...)
	return coord.CreateSequential(LogDirEvents+"/log_dir_event_", data)
}

// DecodeLogDirEvent returns the broker that a node under [LogDirEvents] names.
func DecodeLogDirEvent(data []byte) (cluster.BrokerID, error) {
	var r reader
	o := r.node(data, "broker")
	o.version(1)
	id := cluster.BrokerID(r.int32(o.need("broker"), 0))
	return result(&r, id)
}

// ProducerIDs is the last block of ids that was given out, bounds included.
type ProducerIDs struct {
	Broker cluster.BrokerID `json:"broker"`
	First  int64            `json:"block_start,string"`
	Last   int64            `json:"block_end,string"`
}

// EncodeProducerIDs returns the data of [ProducerIDBlock].
func EncodeProducerIDs(block ProducerIDs) []byte {
	return marshal(struct {
		Version int `json:"version"`
		ProducerIDs
	}{1, block})
}

// DecodeProducerIDs reads [ProducerIDBlock]. Before the first block the node is
// empty, and Last is -1.
func DecodeProducerIDs(data []byte) (ProducerIDs, error) {
	var r reader
	o := r.node(data, "broker", "block_start", "block_end")
	if errors.Is(r.err, errNoData) {
		return ProducerIDs{Broker: cluster.NoBroker, Last: -1}, nil
	}
	o.version(1)
	var block ProducerIDs
	block.Broker = cluster.BrokerID(r.int32(o.need("broker"), -1))
	block.First = r.integer(o.need("block_start"), 0, math.MaxInt64)
	block.Last = r.integer(o.need("block_end"), block.First, math.MaxInt64)
	return result(&r, block)
}
