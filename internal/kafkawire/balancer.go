package kafkawire

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// Kafka has no balancer. A question about Regent's borrows the frame of DescribeQuorum, and a
// request for loads that of the heartbeat. Each puts all that it says in a tag.

// loadExtras has Topics in a request, and the rest in a response.
type loadExtras struct {
	Topics   []string              `json:"topics,omitempty"`
	Replicas []cluster.ReplicaLoad `json:"replicas,omitempty"`
	Age      time.Duration         `json:"age_ns,omitempty"`
}

func (c *call) loads(req *cluster.LoadRequest) (cluster.Response, error) {
	var out kmsg.BrokerHeartbeatRequest
	var in kmsg.BrokerHeartbeatResponse
	setJSON(&out.UnknownTags, tagLoads, loadExtras{Topics: req.Topics})
	if err := c.roundTrip(&out, &in); err != nil || in.ErrorCode != 0 {
		return nil, first(err, cluster.Code(in.ErrorCode))
	}
	var answer loadExtras
	if err := readJSON(&in.UnknownTags, tagLoads, &answer); err != nil {
		return nil, err
	}
	return &cluster.LoadResponse{Replicas: answer.Replicas, Age: answer.Age}, nil
}

func serveLoads(x *exchange, in *kmsg.BrokerHeartbeatRequest) kmsg.Response {
	var got loadExtras
	if err := readJSON(&in.UnknownTags, tagLoads, &got); err != nil {
		x.refuse(cluster.ErrInvalidRequest.Errorf("%v", err))
	}
	resp := ask(x, &cluster.LoadRequest{Topics: got.Topics})
	out := &kmsg.BrokerHeartbeatResponse{ErrorCode: codeOf(x.err)}
	setJSON(&out.UnknownTags, tagLoads, loadExtras{Replicas: resp.Replicas, Age: resp.Age})
	return out
}

// balancerExtras has Plan in a request, and the rest in a response.
type balancerExtras struct {
	Plan   bool                   `json:"plan,omitempty"`
	Status cluster.BalancerStatus `json:"status,omitzero"`
	Moves  []cluster.BalancerMove `json:"moves,omitempty"`
}

func (s *scanner) describeQuorum() {
	s.eachName(func() {
		s.topic()
		s.eachPartition(func() { s.skip(4) })
	})
}

func (c *call) balancer(req *cluster.BalancerRequest) (cluster.Response, error) {
	var out kmsg.DescribeQuorumRequest
	var in kmsg.DescribeQuorumResponse
	setJSON(&out.UnknownTags, tagBalancer, balancerExtras{Plan: req.Plan})
	if err := c.roundTrip(&out, &in); err != nil || in.ErrorCode != 0 {
		return nil, first(err, cluster.Code(in.ErrorCode))
	}
	var answer balancerExtras
	if err := readJSON(&in.UnknownTags, tagBalancer, &answer); err != nil {
		return nil, err
	}
	return &cluster.BalancerResponse{Status: answer.Status, Moves: answer.Moves}, nil
}

func serveBalancer(x *exchange, in *kmsg.DescribeQuorumRequest) kmsg.Response {
	var got balancerExtras
	if !flag(&in.UnknownTags, tagBalancer) || readJSON(&in.UnknownTags, tagBalancer, &got) != nil {
		x.refuse(cluster.ErrInvalidRequest.Errorf("this node is no KRaft controller"))
	}
	resp := ask(x, &cluster.BalancerRequest{Plan: got.Plan})
	out := &kmsg.DescribeQuorumResponse{ErrorCode: codeOf(x.err)}
	setJSON(&out.UnknownTags, tagBalancer, balancerExtras{Status: resp.Status, Moves: resp.Moves})
	return out
}
