package controller

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// loadStates learns the states of partitions that are new to the context. fresh
// are the topics among theirs that are new too.
func (r *reign) loadStates(fresh []*topic, parts []*partition, hint []cluster.Topic) error {
	held := make(hinted, len(hint))
	for _, t := range hint {
		held[t.ID] = t.Partitions
	}
	// Without a folder there is nothing to read, unless it has gone missing.
	parts = slices.DeleteFunc(parts, func(p *partition) bool { return !p.topic.hasFolder && !p.hasState() && r.lastHeard(p) == nil })
	unconfirmed, err := r.confirmHint(parts, held)
	if err != nil {
		return err
	}
	if err := r.readStates(unconfirmed); err != nil {
		return err
	}
	for _, p := range unconfirmed {
		r.recall(p)
	}
	for _, t := range fresh {
		delete(r.removed, t.id)
		t.heard = cluster.Topic{}
	}
	return r.outrank(parts)
}

// lastEpoch leaves room to count on from any stored epoch.
const lastEpoch = math.MaxInt32 - 1<<20

// decodeState also refuses a state whose epochs would overflow when raised.
func (r *reign) decodeState(node coord.Node) (cluster.PartitionState, layout.Extra, error) {
	state, extra, err := layout.DecodeState(node)
	if err == nil && (state.LeaderEpoch > lastEpoch || state.ControllerEpoch > max(lastEpoch, r.epoch())) {
		err = fmt.Errorf("an epoch is above %d, which leaves no room to raise it", lastEpoch)
	}
	return state, extra, err
}

func (r *reign) findFolders(topics []*topic) error {
	nodes, err := r.read(mapSlice(topics, func(t *topic) string { return layout.PartitionsPath(t.name) })...)
	for i, node := range nodes {
		topics[i].hasFolder = node.Exists
	}
	return err
}

// confirmHint takes states from the node's own metadata where the store confirms
// their versions, which is far quicker than reading them. It returns the rest.
func (r *reign) confirmHint(parts []*partition, held hinted) (rest []*partition, err error) {
	if len(held) == 0 {
		return parts, nil
	}
	checks := writes{ops: make([]coord.Op, 0, len(parts))}
	var checked []*partition
	var states []*cluster.PartitionState
	for _, p := range parts {
		heard := held.of(p)
		// A sole ISR member may be recovering, which metadata does not show.
		if heard == nil || len(heard.ISR) < 2 || heard.Annotated {
			rest = append(rest, p)
			continue
		}
		state := &heard.PartitionState
		checks.add(coord.Check(p.statePath(), coord.Version(state.PartitionEpoch)))
		checked, states = append(checked, p), append(states, state)
	}
	refusals, err := r.commitAll(checks)
	if err != nil {
		return nil, err
	}
	for i, p := range checked {
		if refusals[i] != nil {
			rest = append(rest, p)
			continue
		}
		state := *states[i]
		state.Recovering = false
		r.adoptState(p, state, "")
	}
	return rest, nil
}

// readStates replaces the partitions' states with the store's.
func (r *reign) readStates(parts []*partition) error {
	nodes, err := r.read(mapSlice(parts, (*partition).statePath)...)
	if err != nil {
		return err
	}
	var missing []*partition
	for i, p := range parts {
		if !nodes[i].Exists {
			missing = append(missing, p)
			continue
		}
		state, extra, cause := r.decodeState(nodes[i])
		if cause == nil {
			r.adoptState(p, state, extra)
		} else if p.topic.inPlay() {
			if err := r.faultState(p, cause); err != nil {
				return err
			}
		}
	}
	return r.noteMissing(missing)
}

func (r *reign) adoptState(p *partition, state cluster.PartitionState, extra layout.Extra) {
	if p.stored && state.PartitionEpoch == p.PartitionEpoch {
		return
	}
	if p.hasState() && (state.LeaderEpoch < p.LeaderEpoch || state.LeaderEpoch == p.LeaderEpoch && state.Leader != p.Leader) {
		// Someone has edited it. No epoch may go back, or have two leaders.
		state.LeaderEpoch, p.renew = p.LeaderEpoch, true
	}
	p.newRoles = p.newRoles || !p.hasState() || state.LeaderEpoch != p.LeaderEpoch
	p.setState(state, extra)
	p.hasNode, p.stored = true, true
	r.unsettle(p)
}

// faultState takes p's topic out of play, and watches for the state's repair.
func (r *reign) faultState(p *partition, cause error) error {
	name, path := p.topic.name, p.statePath()
	r.fault(p.topic, path, cause)
	if err := r.watch([]string{path}, coord.WatchNode, func(int) { r.events.postTopic(name) }); err != nil {
		return err
	}
	// It may have been mended before the watch was armed.
	node, err := r.readOne(path)
	if _, _, cause := r.decodeState(node); !node.Exists || cause == nil {
		r.events.postTopic(name)
	}
	return err
}

// noteMissing finds out which nodes the partitions' states will need above them.
// A state that the context still has is written again, with its epoch continued.
func (r *reign) noteMissing(parts []*partition) error {
	nodes, err := r.read(mapSlice(parts, func(p *partition) string { return layout.PartitionPath(p.topic.name, p.ID) })...)
	if err != nil {
		return err
	}
	var topics []*topic
	for i, p := range parts {
		p.hasNode, p.stored, p.renew = nodes[i].Exists, false, p.hasState()
		if p.renew {
			r.unsettle(p)
		}
		topics = append(topics, p.topic)
	}
	return r.findFolders(slices.Compact(topics))
}

// outrank raises the controller epoch above any that a stored state carries,
// which it is unless the counter was lost or set back.
func (r *reign) outrank(parts []*partition) error {
	var highest cluster.ControllerEpoch
	for _, p := range parts {
		highest = max(highest, p.ControllerEpoch)
	}
	// Once in office, states with this controller's own epoch are to be expected.
	if r.inOffice.Load() && highest == r.epoch() {
		return nil
	}
	return r.raiseAbove(highest)
}

func (r *reign) raiseAbove(seen cluster.ControllerEpoch) error {
	if seen < r.epoch() {
		return nil
	}
	r.log.Warn("the controller epoch is not above one that the store holds; raising it", "epoch", r.epoch(), "stored", seen)
	var refusal error
	err := r.persist("raise the controller epoch", func() error {
		err := r.term.Raise(r.ctx, coord.Epoch(seen))
		if isRefusal(err) {
			refusal, err = err, nil
		}
		return err
	})
	return errors.Join(refusal, err)
}
