package kafkawire

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// Kafka's ZooKeeper mode has no heartbeat between nodes. Regent's borrows the frame of
// KRaft's, leaves its fields empty, and puts all that it says in a tag.

// heartbeatExtras is a heartbeat or, with a process, a request to a witness. In a response
// it has the process that answers, or the witness's finding.
type heartbeatExtras struct {
	Millis  int64             `json:"ms,omitempty"`
	Broker  cluster.BrokerID  `json:"broker,omitempty"`
	Process cluster.ProcessID `json:"process,omitempty"`
	Finding cluster.Finding   `json:"finding,omitempty"`
}

func (s *scanner) heartbeat() { s.skip(4 + 8 + 8 + 1 + 1) }

func (c *call) sendHeartbeat(sent heartbeatExtras) (answer heartbeatExtras, err error) {
	var out kmsg.BrokerHeartbeatRequest
	var in kmsg.BrokerHeartbeatResponse
	setJSON(&out.UnknownTags, tagHeartbeat, sent)
	if err := c.roundTrip(&out, &in); err != nil || in.ErrorCode != 0 {
		return answer, first(err, cluster.Code(in.ErrorCode))
	}
	return answer, readJSON(&in.UnknownTags, tagHeartbeat, &answer)
}

func (c *call) heartbeat(req *cluster.HeartbeatRequest) (cluster.Response, error) {
	answer, err := c.sendHeartbeat(heartbeatExtras{Millis: req.Hold.Milliseconds()})
	if err != nil {
		return nil, err
	}
	return &cluster.HeartbeatResponse{Process: answer.Process}, nil
}

func (c *call) witness(req *cluster.WitnessRequest) (cluster.Response, error) {
	answer, err := c.sendHeartbeat(heartbeatExtras{Broker: req.Broker, Process: req.Process})
	if err != nil {
		return nil, err
	}
	return &cluster.WitnessResponse{Finding: answer.Finding}, nil
}

func serveHeartbeat(x *exchange, in *kmsg.BrokerHeartbeatRequest) kmsg.Response {
	if flag(&in.UnknownTags, tagLoads) {
		return serveLoads(x, in)
	}
	var got, answer heartbeatExtras
	if !flag(&in.UnknownTags, tagHeartbeat) || readJSON(&in.UnknownTags, tagHeartbeat, &got) != nil {
		x.refuse(cluster.ErrInvalidRequest.Errorf("this node is no KRaft controller"))
	}
	if got.Process == "" {
		hold := time.Duration(min(got.Millis, maxTimeout.Milliseconds())) * time.Millisecond
		answer.Process = ask(x, &cluster.HeartbeatRequest{Hold: hold}).Process
	} else {
		answer.Finding = ask(x, &cluster.WitnessRequest{Broker: got.Broker, Process: got.Process}).Finding
	}
	out := &kmsg.BrokerHeartbeatResponse{ErrorCode: codeOf(x.err)}
	setJSON(&out.UnknownTags, tagHeartbeat, answer)
	return out
}
