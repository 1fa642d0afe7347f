package controller

import (
	"errors"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/layout"
)

// followPlan starts the moves in the plan node, and strikes from it those that
// are finished, wrong or overridden. Nobody can be answered here, so the sound
// entries run and the others are reported.
func (r *reign) followPlan(overridden map[cluster.TopicPartition]bool) error {
	for round := 0; backOff(r.ctx, round) == nil; round++ {
		r.planned = nil
		node, plan, ok, err := r.readPlan()
		if !ok {
			return err
		}
		entries := len(plan.Moves) + len(plan.Bad)
		left, err := r.runPlan(slices.DeleteFunc(plan.Moves, func(m cluster.Move) bool { return overridden[m.TopicPartition] }))
		if err != nil || len(left) > 0 && len(left) == entries {
			return err
		}
		// What was dropped is on record before its only other trace goes.
		if err := r.saveDropped(); err != nil {
			return err
		}
		op := coord.Delete(layout.ReassignPartitions, node.Version)
		if len(left) > 0 {
			op = coord.Set(layout.ReassignPartitions, layout.EncodePlan(left), node.Version)
		}
		if refusal, err := r.commit(op); !errors.Is(refusal, coord.ErrBadVersion) {
			return err
		}
	}
	return r.ctx.Err()
}

// readPlan reports false if there is no plan node to act on.
func (r *reign) readPlan() (node coord.Node, plan layout.Plan, ok bool, err error) {
	if node, err = r.readOne(layout.ReassignPartitions); err != nil {
		return node, plan, false, err
	}
	var cause error
	if node.Exists {
		plan, cause = layout.ParsePlan(node.Data)
	}
	if errors.Is(cause, layout.ErrEmptyPlan) {
		plan.Bad, cause = []error{cause}, nil
	}
	r.noteUnreadable(layout.ReassignPartitions, "", cause)
	for _, bad := range plan.Bad {
		r.noteDropped("", layout.ReassignPartitions, bad.Error())
	}
	return node, plan, node.Exists && cause == nil, nil
}

// runPlan returns the entries that are under way.
func (r *reign) runPlan(entries []cluster.Move) (left []cluster.Move, err error) {
	// The plan may have overtaken the watch on a topic that it names.
	if slices.ContainsFunc(entries, func(m cluster.Move) bool { return r.topics[m.Topic] == nil }) {
		if err := errors.Join(r.refreshTopicList(nil), r.converge()); err != nil {
			return nil, err
		}
	}
	// As under Kafka, a move through the node may wait for a broker to appear.
	errs := r.checkMoves(entries, func(id cluster.BrokerID) bool {
		m := r.members[id]
		return m == nil || m.standing.Presence != fsm.Retired
	})
	var moves []move
	for i, m := range entries {
		if p := r.lookup(m.TopicPartition); errs[i] == nil && !slices.Equal(m.Replicas, p.unpacked().Destination()) {
			moves = append(moves, move{p, m.Replicas})
		}
	}
	refused, err := r.startMoves(moves, "the plan node lists it")
	if err != nil {
		return nil, err
	}
	r.planned = map[cluster.TopicPartition]bool{}
	for i, m := range entries {
		p := r.lookup(m.TopicPartition)
		if errs[i] == nil {
			errs[i] = refused[p]
		}
		switch {
		case errs[i] != nil:
			r.noteDropped(m.Topic, m.String(), "not moved: "+errs[i].Error())
		case p != nil && (p.moving() || fsm.Waiting(p.unpacked())):
			left, r.planned[m.TopicPartition] = append(left, m), true
		}
	}
	return left, nil
}
