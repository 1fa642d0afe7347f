package controller

import (
	"math"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/layout"
)

// producerIDBlock is how many ids one request is given.
const producerIDBlock = 1000

// alterPartitions stores the ISR changes that a leader asks for.
func (r *reign) alterPartitions(req *cluster.AlterPartitionRequest) (cluster.Response, error) {
	results := make([]cluster.ISRResult, len(req.Changes))
	index := make(map[*partition]int, len(req.Changes))
	parts := make([]*partition, 0, len(req.Changes))
	for i, c := range req.Changes {
		name := c.Topic
		if !c.TopicID.IsZero() {
			t := r.byID[c.TopicID]
			if t == nil {
				results[i].Err = cluster.ErrUnknownTopicID
				continue
			}
			name = t.name
		}
		p, err := r.find(cluster.TopicPartition{Topic: name, Partition: c.Partition})
		if _, twice := index[p]; twice {
			err = cluster.ErrInvalidRequest.Errorf("the partition is listed twice")
		}
		if results[i].Err = err; err == nil {
			index[p], parts = i, append(parts, p)
		}
	}
	refused, err := r.decide(parts, "", func(s fsm.Situation, p *partition) (fsm.Decision, error) {
		return s.AlterISR(p.unpacked(), req.Broker, req.Changes[index[p]])
	})
	for _, p := range parts {
		if results[index[p]].Err = refused[p]; refused[p] == nil {
			results[index[p]].State = p.state()
			r.unsettle(p) // a move or a shutdown may have waited for this
		}
	}
	return &cluster.AlterPartitionResponse{Results: results}, err
}

// shutDown moves leadership off a broker. The mark is stored first, so that the
// next controller carries on unasked.
func (r *reign) shutDown(m *member) (cluster.Response, error) {
	parts := r.hostedBy(m.ID)
	if m.standing.Presence != fsm.Leaving {
		m.standing.Presence, r.brokersChanged = fsm.Leaving, true
		record := m.record
		record.Leaving = true
		if err := r.saveRecord(m, record); err != nil {
			return nil, err
		}
		r.log.Info("a broker is shutting down", "broker", m.ID)
		r.noteDecision("", brokerSubject(m.ID), "began a controlled shutdown")
		for _, p := range parts {
			r.unsettle(p)
		}
	}
	err := r.converge()
	resp := &cluster.ControlledShutdownResponse{}
	for _, p := range parts {
		if p.hasState() && p.Leader == m.ID && len(p.Replicas) > 1 && !p.topic.deleting && !p.topic.vanished {
			resp.Remaining = append(resp.Remaining, p.name())
		}
	}
	return resp, err
}

// allocateProducerIDs reserves the block after the stored one.
func (r *reign) allocateProducerIDs(broker cluster.BrokerID) (resp cluster.Response, refusal, err error) {
	for round := 0; backOff(r.ctx, round) == nil; round++ {
		node, err := r.readOne(layout.ProducerIDBlock)
		if err != nil {
			return nil, nil, err
		}
		last, cause := layout.DecodeProducerIDs(node.Data)
		r.noteUnreadable(layout.ProducerIDBlock, "", cause)
		switch {
		case cause != nil:
			return nil, cluster.ErrUnknown.Errorf("%s is unreadable: %v", layout.ProducerIDBlock, cause), nil
		case last.Last > math.MaxInt64-producerIDBlock:
			return nil, cluster.ErrUnknown.Errorf("all producer ids are used up"), nil
		}
		block := layout.ProducerIDs{Broker: broker, First: last.Last + 1, Last: last.Last + producerIDBlock}
		conflict, err := r.commit(upsert(layout.ProducerIDBlock, layout.EncodeProducerIDs(block), node))
		if conflict == nil {
			return &cluster.AllocateProducerIDsResponse{First: block.First, Count: producerIDBlock}, nil, err
		}
	}
	return nil, nil, r.ctx.Err()
}

// upsert writes data over the node as it was read, or creates it.
func upsert(path string, data []byte, read coord.Node) coord.Op {
	if read.Exists {
		return coord.Set(path, data, read.Version)
	}
	return coord.Create(path, data)
}
