package layout

import (
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// The text between the numbers of a plain state node.
const (
	beforeLeader          = `{"version":1,"leader":`
	beforeLeaderEpoch     = `,"leader_epoch":`
	beforeControllerEpoch = `,"controller_epoch":`
	beforeISR             = `,"isr":`
)

// EncodeState returns a partition's state node. The partition epoch is not in
// the data: it is the node's version.
func EncodeState(s cluster.PartitionState, extra Extra) []byte {
	out := make([]byte, 0, 96+len(extra))
	out = appendInt(out, beforeLeader, s.Leader)
	out = appendInt(out, beforeLeaderEpoch, s.LeaderEpoch)
	out = appendInt(out, beforeControllerEpoch, s.ControllerEpoch)
	out = appendIDs(out, beforeISR, s.ISR)
	if s.Recovering {
		out = append(out, `,"leader_recovery_state":1`...)
	}
	if s.LostStorage != "" {
		out = appendString(append(out, `,"regent_lost_storage":`...), string(s.LostStorage))
	}
	if len(s.Queued) > 0 {
		out = appendIDs(out, `,"regent_queued":`, s.Queued)
	}
	return closeObject(out, extra)
}

// DecodeState reads a partition's state node.
func DecodeState(n coord.Node) (s cluster.PartitionState, extra Extra, err error) {
	s, ok := scanPlainState(n.Data)
	if !ok {
		if s, extra, err = decodeAnyState(n.Data); err != nil {
			return cluster.PartitionState{}, "", err
		}
	}
	s.PartitionEpoch = cluster.PartitionEpoch(n.Version)
	return s, extra, nil
}

func decodeAnyState(data []byte) (cluster.PartitionState, Extra, error) {
	var r reader
	o := r.node(data, "version", "leader", "leader_epoch", "controller_epoch", "isr",
		"leader_recovery_state", "regent_lost_storage", "regent_queued")
	o.version(1)
	s := cluster.PartitionState{
		Leader:          cluster.BrokerID(r.int32(o.need("leader"), -1)),
		LeaderEpoch:     cluster.LeaderEpoch(r.int32(o.need("leader_epoch"), 0)),
		ControllerEpoch: cluster.ControllerEpoch(r.int32(o.need("controller_epoch"), 0)),
		ISR:             r.replicas(o.need("isr")),
		Recovering:      r.integer(o.get("leader_recovery_state"), 0, 1) == 1,
		LostStorage:     cluster.StorageID(r.text(o.get("regent_lost_storage"))),
		Queued:          r.replicas(o.get("regent_queued")),
	}
	// Kafka before 0.11 emptied the ISR of an offline partition, and later ones still run on that.
	if r.err == nil && s.ISR == nil && (s.Leader != cluster.NoBroker || s.LeaderEpoch == 0 && s.ControllerEpoch == 0) {
		r.fail(o.get("isr").errorf("the ISR is empty"))
	}
	return s, o.extra(), r.err
}
