package layout

import (
	"errors"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/jsondoc"
)

type stateNode struct {
	Version         natural           `json:"version"`
	Leader          brokerOrNone      `json:"leader"`
	LeaderEpoch     natural           `json:"leader_epoch"`
	ControllerEpoch natural           `json:"controller_epoch"`
	ISR             brokerList        `json:"isr"`
	Recovering      bit               `json:"leader_recovery_state,omitempty"`
	LostStorage     cluster.StorageID `json:"regent_lost_storage,omitempty"`
	Queued          brokerList        `json:"regent_queued,omitempty"`
}

// EncodeState returns a partition's state node. The partition epoch is not in
// the data: it is the node's version.
func EncodeState(s cluster.PartitionState, extra Extra) []byte {
	return AppendState(make([]byte, 0, PlainStateSize), &s, extra)
}

// PlainStateSize is enough for nearly every state.
const PlainStateSize = 88

// AppendState is [EncodeState] into a buffer, which a failover's many writes can share.
func AppendState(out []byte, s *cluster.PartitionState, extra Extra) []byte {
	if !s.Recovering && s.LostStorage == "" && len(s.Queued) == 0 {
		return withMembers(appendPlainState(out, s), extra)
	}
	node := stateNode{
		Version: 1, Leader: brokerOrNone(s.Leader), LeaderEpoch: natural(s.LeaderEpoch), ControllerEpoch: natural(s.ControllerEpoch),
		ISR: s.ISR, LostStorage: s.LostStorage, Queued: s.Queued,
	}
	if s.ISR == nil {
		node.ISR = brokerList{}
	}
	if s.Recovering {
		node.Recovering = 1
	}
	return withMembers(append(out, jsondoc.Marshal(&node)...), extra)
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
	var n stateNode
	extra, err := jsondoc.Unmarshal(data, 1, &n, "leader", "leader_epoch", "controller_epoch", "isr")
	s := cluster.PartitionState{
		Leader: cluster.BrokerID(n.Leader), LeaderEpoch: cluster.LeaderEpoch(n.LeaderEpoch), ControllerEpoch: cluster.ControllerEpoch(n.ControllerEpoch),
		ISR: n.ISR, Recovering: n.Recovering == 1, LostStorage: n.LostStorage, Queued: n.Queued,
	}
	// Kafka before 0.11 emptied the ISR of an offline partition, and later ones still run on that.
	if err == nil && s.ISR == nil && (s.Leader != cluster.NoBroker || s.LeaderEpoch == 0 && s.ControllerEpoch == 0) {
		err = errors.New("the ISR is empty")
	}
	return s, Extra(extra), err
}
