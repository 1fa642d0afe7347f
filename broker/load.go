package broker

import (
	"cmp"
	"maps"
	"time"

	"github.com/regent/regent/cluster"
)

// reportedLoad is never changed once it is made.
type reportedLoad struct{ replica, leader cluster.Load }

// ReportLoad tells the balancer what a replica costs this broker, and what leading it costs on top
// of that, which counts only while it does lead. Either may be nil. Report each replica about once a
// minute: a broker's loads are stale once it has reported none for five.
//
// It refuses a load that is not valid, and ignores a replica that this broker does not hold.
func (m *Member) ReportLoad(tp cluster.TopicPartition, replica, leader cluster.Load) error {
	if err := cmp.Or(replica.Validate(), leader.Validate()); err != nil {
		return cluster.ErrInvalidRequest.Errorf("%v: %v", tp, err)
	}
	load, s := &reportedLoad{maps.Clone(replica), maps.Clone(leader)}, m.replicas
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.replica(tp); r != nil {
		r.load, s.loadReported = load, time.Now()
	}
	return nil
}

// loads takes the lock for one topic at a time.
func (s *replicaSet) loads(topics []string) *cluster.LoadResponse {
	resp := &cluster.LoadResponse{}
	add := func(topic string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.loadReported.IsZero() || s.held[topic] == nil {
			return
		}
		resp.Age = time.Since(s.loadReported)
		for r := range s.held[topic].replicas.all() {
			if r.load != nil && r.failure == nil {
				resp.Replicas = append(resp.Replicas, cluster.ReplicaLoad{TopicID: r.id, Partition: r.state.id, Load: r.load.replica, Leads: r.kind == Lead, LeaderLoad: r.load.leader})
			}
		}
	}
	for _, topic := range topics {
		add(topic)
	}
	return resp
}
