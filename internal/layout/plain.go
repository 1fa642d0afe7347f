package layout

import (
	"bytes"
	"strconv"

	"github.com/regent/regent/cluster"
)

// A takeover reads a state and a list of replicas for each partition, and with
// encoding/json that costs a large share of its time; see BenchmarkNodes. So the two
// forms that nearly all of them have are read by hand.

// appendPlainState writes a state's five members. With encoding/json, that took 15% of the
// event loop's time in a large failover, during which the store waits.
func appendPlainState(out []byte, s *cluster.PartitionState) []byte {
	out = append(out, `{"version":1,"leader":`...)
	out = strconv.AppendInt(out, int64(s.Leader), 10)
	out = strconv.AppendInt(append(out, `,"leader_epoch":`...), int64(s.LeaderEpoch), 10)
	out = strconv.AppendInt(append(out, `,"controller_epoch":`...), int64(s.ControllerEpoch), 10)
	out = append(out, `,"isr":[`...)
	for i, id := range s.ISR {
		if i > 0 {
			out = append(out, ',')
		}
		out = strconv.AppendInt(out, int64(id), 10)
	}
	return append(out, "]}"...)
}

// scanPlainState reads a state without spaces, with its five members in any order.
// It judges nothing, and reports false for whatever else it meets.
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

// scanPlainTopic does the same for a topic at rest, as EncodeTopic writes it.
func scanPlainTopic(data []byte) (t Topic, ok bool) {
	c := scanner{rest: data}
	if !c.skip(`{"version":3,"topic_id":"`) {
		return t, false
	}
	id, rest, _ := bytes.Cut(c.rest, []byte(`","partitions":{"`))
	if c.rest = rest; t.ID.UnmarshalText(id) != nil || t.ID.String() != string(id) {
		return t, false
	}
	t.Partitions = make([]cluster.Assignment, 0, min(bytes.Count(rest, []byte("[")), cluster.MaxRequestPartitions))
	for more := true; more; more = c.skip(`,"`) {
		if int(c.number()) != len(t.Partitions) || !c.skip(`":[`) || len(t.Partitions) == cluster.MaxRequestPartitions {
			return t, false
		}
		replicas := c.ids()
		if c.failed || cluster.ValidateReplicas(replicas) != nil {
			return t, false
		}
		t.Partitions = append(t.Partitions, cluster.Assignment{Replicas: replicas})
	}
	return t, string(c.rest) == `},"adding_replicas":{},"removing_replicas":{}}`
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
