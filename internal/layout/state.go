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
	if r.err == nil && s.ISR == nil {
		r.fail(o.get("isr").errorf("the ISR is empty"))
	}
	return s, o.extra(), r.err
}

// scanPlainState reads the compact form, in any order of its five members, that
// nearly every state has: a takeover reads one for each partition. It judges
// nothing, and reports false for whatever else it meets.
func scanPlainState(data []byte) (s cluster.PartitionState, ok bool) {
	c := scanner{rest: data}
	seen, separator := 0, "{"
	for range 5 {
		if !c.skip(separator) {
			return s, false
		}
		separator = ","
		switch {
		case c.skip(`"version":1`):
			seen |= 1
		case c.skip(`"leader":-1`):
			seen, s.Leader = seen|2, cluster.NoBroker
		case c.skip(`"leader":`):
			seen, s.Leader = seen|2, cluster.BrokerID(c.number())
		case c.skip(`"leader_epoch":`):
			seen, s.LeaderEpoch = seen|4, cluster.LeaderEpoch(c.number())
		case c.skip(`"controller_epoch":`):
			seen, s.ControllerEpoch = seen|8, cluster.ControllerEpoch(c.number())
		case c.skip(`"isr":[`):
			seen, s.ISR = seen|16, c.ids()
		}
	}
	return s, seen == 31 && !c.failed && string(c.rest) == "}" && cluster.ValidateReplicas(s.ISR) == nil
}

type scanner struct {
	rest   []byte
	failed bool
}

func (c *scanner) skip(prefix string) bool {
	if len(c.rest) < len(prefix) || string(c.rest[:len(prefix)]) != prefix {
		return false
	}
	c.rest = c.rest[len(prefix):]
	return true
}

// number reads up to nine digits, which cannot overflow.
func (c *scanner) number() (n int32) {
	i := 0
	for ; i < len(c.rest) && i < 9 && '0' <= c.rest[i] && c.rest[i] <= '9'; i++ {
		n = n*10 + int32(c.rest[i]-'0')
	}
	c.failed = c.failed || i == 0 || i > 1 && c.rest[0] == '0'
	c.rest = c.rest[i:]
	return n
}

// ids reads the rest of a short list.
func (c *scanner) ids() []cluster.BrokerID {
	var buf [16]cluster.BrokerID
	for i := range buf {
		buf[i] = cluster.BrokerID(c.number())
		if c.skip("]") {
			return append(make([]cluster.BrokerID, 0, i+1), buf[:i+1]...)
		}
		if !c.skip(",") {
			break
		}
	}
	c.failed = true
	return nil
}
