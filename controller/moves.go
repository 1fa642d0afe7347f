package controller

import (
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/layout"
)

const (
	// Moves of a topic whose node is larger than largeTopic bytes finish together,
	// every movesDelay, and a plan node of more than largePlan moves is trimmed as
	// seldom. A store keeps each rewrite in its history.
	largeTopic = 64 << 10
	largePlan  = 500
	movesDelay = 500 * time.Millisecond
)

// move is a request that has passed fsm.CheckMoves.
type move struct {
	p      *partition
	target []cluster.BrokerID
}

// reassign starts, replaces and cancels the moves of a request.
func (r *reign) reassign(req *cluster.ReassignRequest) (cluster.Response, error) {
	errs := r.checkMoves(req.Moves, r.live)
	if req.AllOrNothing && slices.ContainsFunc(errs, func(err error) bool { return err != nil }) {
		for i := range errs {
			if errs[i] == nil {
				errs[i] = cluster.ErrNotAttempted
			}
		}
	}
	var moves []move
	overridden := map[cluster.TopicPartition]bool{}
	for i, m := range req.Moves {
		if errs[i] == nil {
			moves = append(moves, move{r.lookup(m.TopicPartition), slices.Clone(m.Replicas)})
			if r.planned[m.TopicPartition] {
				overridden[m.TopicPartition] = true
			}
		}
	}
	// First out of the plan node, or the next controller would go back to that.
	if len(overridden) > 0 {
		if err := r.followPlan(overridden); err != nil {
			return nil, err
		}
	}
	refused, err := r.startMoves(moves, "reassignment requested")
	results := make([]cluster.PartitionResult, len(req.Moves))
	for i, m := range req.Moves {
		if results[i] = (cluster.PartitionResult{TopicPartition: m.TopicPartition, Err: errs[i]}); errs[i] == nil {
			results[i].Err, moves = refused[moves[0].p], moves[1:]
		}
	}
	return &cluster.PartitionsResponse{Results: results}, err
}

// checkMoves returns why each move cannot be made, or nil.
func (r *reign) checkMoves(moves []cluster.Move, mayAdd func(cluster.BrokerID) bool) []error {
	errs := fsm.CheckMoves(moves, func(tp cluster.TopicPartition) (*cluster.Partition, error) {
		p, err := r.find(tp)
		if err != nil {
			return nil, err
		}
		return p.unpacked(), nil
	}, mayAdd)
	weights := map[*topic]int{}
	for i, m := range moves {
		p := r.lookup(m.TopicPartition)
		if p == nil {
			continue
		}
		// A move that holds up a deletion may be cancelled, or go on as it is.
		newMove := m.Replicas != nil && !slices.Equal(m.Replicas, p.unpacked().Destination())
		if r.marked[m.Topic] != nil && (newMove || p.topic.deleting) {
			errs[i] = cluster.ErrUnknownTopicOrPartition.Errorf("topic %s is being deleted", m.Topic)
		}
		if errs[i] == nil {
			_, errs[i] = r.situation(p, 0).Reassign(p.unpacked(), m.Replicas)
		}
		if growth := fsm.Weight(len(m.Replicas)) - p.weight(); errs[i] == nil && growth > 0 {
			if weights[p.topic] == 0 {
				weights[p.topic] = p.topic.weight()
			}
			if errs[i] = fsm.CheckWeight(m.Topic, weights[p.topic]+growth, len(m.Replicas), r.session.Limits().MaxValue); errs[i] == nil {
				weights[p.topic] += growth
			}
		}
	}
	return errs
}

// startMoves starts the moves that fit into their topics' nodes, and queues the
// others in their partitions' states, to start as room is freed.
func (r *reign) startMoves(moves []move, why string) (refused map[*partition]error, err error) {
	targets := make(map[*partition][]cluster.BrokerID, len(moves))
	for _, m := range moves {
		targets[m.p] = m.target
	}
	reserved := map[*topic]int{}
	room := r.session.Limits().MaxValue
	return r.decide(mapSlice(moves, func(m move) *partition { return m.p }), why, func(s fsm.Situation, p *partition) (fsm.Decision, error) {
		d, err := s.Reassign(p.unpacked(), targets[p])
		if err != nil {
			return d, err
		}
		growth := layout.AssignmentSize(p.ID, d.Next.Assignment) - layout.AssignmentSize(p.ID, p.assignment())
		switch {
		case growth <= 0:
		case p.topic.size+reserved[p.topic]+growth <= room:
			reserved[p.topic] += growth
		case p.hasState():
			return s.Enqueue(p.unpacked(), targets[p]), nil
		default:
			return d, cluster.ErrBusy.Errorf("the node of topic %s is full until other moves finish", p.topic.name)
		}
		return d, nil
	})
}

// scheduleMoves arranges for the work that a change to t may have made possible.
func (r *reign) scheduleMoves(t *topic) {
	if t.moving > 0 && (t.size > largeTopic || slices.ContainsFunc(t.partitions, func(p *partition) bool { return len(p.Queued) > 0 })) {
		r.events.postAfter(evMoves, movesDelay)
	}
	switch {
	case len(r.planned) > largePlan:
		r.events.postAfter(evPlan, movesDelay)
	case len(r.planned) > 0:
		r.events.post(evPlan)
	}
}

// advanceMoves finishes the moves that were held back, and starts the next wave.
func (r *reign) advanceMoves() error {
	var running []*partition
	for _, p := range r.movingPartitions() {
		if p.moving() {
			running = append(running, p)
		}
	}
	if _, err := r.decide(running, "", func(s fsm.Situation, p *partition) (fsm.Decision, error) {
		s.HoldMoves = false
		return reconcile(s, p)
	}); err != nil {
		return err
	}
	var wave []move
	for _, p := range r.movingPartitions() {
		if fsm.Waiting(p.unpacked()) && r.marked[p.topic.name] == nil {
			wave = append(wave, move{p, p.Queued})
		}
	}
	_, err := r.startMoves(wave, "its turn to move came")
	return err
}

// movingPartitions returns those with a running or queued move, in order.
func (r *reign) movingPartitions() (parts []*partition) {
	if r.census.Moving == 0 {
		return nil
	}
	for _, t := range sorted(r.topics) {
		for i := 0; t.moving > 0 && t.inPlay() && i < len(t.partitions); i++ {
			if p := t.partitions[i]; p.moving() || fsm.Waiting(p.unpacked()) {
				parts = append(parts, p)
			}
		}
	}
	return parts
}

func (r *reign) listReassignments(req *cluster.ListReassignmentsRequest) cluster.Response {
	wanted := make(map[cluster.TopicPartition]bool, len(req.Partitions))
	for _, tp := range req.Partitions {
		wanted[tp] = true
	}
	resp := &cluster.ListReassignmentsResponse{}
	for _, p := range r.movingPartitions() {
		if req.Partitions != nil && !wanted[p.name()] {
			continue
		}
		a := p.assignment()
		if fsm.Waiting(p.unpacked()) {
			a = fsm.MoveBetween(p.assignment().Origin(), p.Queued)
		}
		resp.Moves = append(resp.Moves, cluster.Reassignment{TopicPartition: p.name(), Assignment: a})
	}
	return resp
}
