package controller

import (
	"cmp"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// What the brokers have heard stands in for nodes that are damaged or gone.

// unknownStorage is no broker's, so a partition that names it needs an unclean election.
const unknownStorage cluster.StorageID = "(unknown)"

// maxRemoved bounds the topics that are remembered after their node has gone.
const maxRemoved = 1024

// hinted holds partitions as the brokers have heard of them.
type hinted map[cluster.TopicID][]cluster.Partition

func (h hinted) of(p *partition) *cluster.Partition { return p.among(h[p.topic.id]) }

func (p *partition) among(list []cluster.Partition) *cluster.Partition {
	if int(p.ID) < len(list) && list[p.ID].ID == p.ID {
		return &list[p.ID]
	}
	return nil
}

// lastHeard returns nil if p is not known to have been given out.
func (r *reign) lastHeard(p *partition) *cluster.Partition {
	if heard := r.removed.of(p); heard != nil || p.topic.heard.ID != p.topic.id {
		return heard
	}
	return p.among(p.topic.heard.Partitions)
}

// recall fills in a state whose node was removed, or is unreadable and may be removed
// next. A first state would put every live replica in the ISR, at an epoch that the
// brokers refuse.
func (r *reign) recall(p *partition) {
	heard := r.lastHeard(p)
	if heard == nil || !heard.HasState() || p.hasState() || p.topic.deleting {
		return
	}
	state := heard.PartitionState
	if heard.Annotated && state.Leader == cluster.NoBroker && state.LostStorage == "" {
		state.LostStorage = unknownStorage // metadata does not say whether that was the annotation
	}
	p.setState(state, "")
	p.renew = true
}

// asHeard returns t as the brokers know it. The partitions are t.heard's own while
// t has no id, and a fresh copy otherwise.
func (t *topic) asHeard() cluster.Topic {
	if t.id.IsZero() {
		return t.heard
	}
	return cluster.Topic{Name: t.name, ID: t.id, Partitions: mapSlice(t.partitions, (*partition).news)}
}

// rememberRemoved keeps the states of a topic whose node has gone, in case it is put back.
func (r *reign) rememberRemoved(t *topic) {
	if len(r.removed) >= maxRemoved || t.deleting {
		return
	}
	heard := t.asHeard()
	if t.id.IsZero() {
		heard.Partitions = slices.Clone(heard.Partitions) // the channels may share them
	} else {
		for i := range heard.Partitions {
			heard.Partitions[i].Annotated = false // these states are whole
		}
	}
	for _, m := range r.members {
		noteLostStorage(heard.Partitions, m.ID, m.record.Owed[t.name].LostStorage)
	}
	r.removed[heard.ID] = heard.Partitions
}

// noteLostStorage keeps states that nobody reconciles from naming an emptied broker as in sync.
func noteLostStorage(parts []cluster.Partition, id cluster.BrokerID, lost cluster.StorageID) {
	if lost == "" {
		return
	}
	for i := range parts {
		p := &parts[i]
		at := slices.Index(p.ISR, id)
		if at < 0 {
			continue
		}
		if len(p.ISR) > 1 {
			p.ISR = slices.Concat(p.ISR[:at], p.ISR[at+1:])
		} else {
			p.LostStorage = cmp.Or(p.LostStorage, lost)
		}
		if p.Leader == id {
			p.Leader = cluster.NoBroker
		}
	}
}

// vouchForDamaged finds out which of the named topics are out of play, but still
// stand in the store as they were heard. This node's metadata may lag the others'.
func (r *reign) vouchForDamaged(names []string) error {
	var unnamed []*topic
	for _, name := range names {
		t := r.topics[name]
		if t == nil {
			continue
		}
		if t.fault == "" {
			t.agreed = nil
			continue
		}
		if err := r.vouchFor(t); err != nil {
			return err
		}
		if t.vouched && t.id.IsZero() && r.byID[t.heard.ID] == nil {
			unnamed = append(unnamed, t)
		}
	}
	return r.keepIDs(unnamed...)
}

// vouchFor asks about each state only once: a failed mend raises its version too.
func (r *reign) vouchFor(t *topic) error {
	if t.agreed == nil {
		t.agreed = map[cluster.PartitionID]bool{}
		t.heard.Partitions = slices.Clone(t.heard.Partitions) // correctHeard changes them
	}
	heard := t.asHeard().Partitions
	var doubted, unasked []int
	for i, p := range heard {
		if t.id.IsZero() || !t.partitions[i].stored {
			doubted = append(doubted, i)
			if _, asked := t.agreed[p.ID]; !asked {
				unasked = append(unasked, i)
			}
		}
	}
	nodes, err := r.read(mapSlice(unasked, func(i int) string { return layout.StatePath(t.name, heard[i].ID) })...)
	if err != nil {
		return err
	}
	for n, i := range unasked {
		p := &heard[i]
		t.agreed[p.ID] = p.HasState() && nodes[n].Exists && r.correctHeard(p, nodes[n])
		if !t.id.IsZero() {
			t.partitions[i].setState(p.PartitionState, t.partitions[i].extra)
		}
	}
	// With a partition missing, clients would send their keys to the wrong ones.
	t.vouched = (!t.id.IsZero() || len(doubted) > 0) && !slices.ContainsFunc(doubted, func(i int) bool { return !t.agreed[heard[i].ID] })
	return nil
}

// correctHeard reports whether p was heard as its state's node last stood. If writes were
// missed, it corrects p, which may yet be recalled.
func (r *reign) correctHeard(p *cluster.Partition, node coord.Node) (agreed bool) {
	state, _, cause := r.decodeState(node)
	missed := int64(node.Version) - int64(p.PartitionEpoch)
	if cause != nil {
		missed-- // the write that damaged it
	}
	switch {
	case missed < 0:
		return false
	case cause == nil:
		// A later topic of the same name can be at the same version.
		agreed = missed == 0 && state.Leader == p.Leader && state.LeaderEpoch == p.LeaderEpoch &&
			state.ControllerEpoch == p.ControllerEpoch && slices.Equal(state.ISR, p.ISR)
		if !agreed {
			p.PartitionState, p.Annotated = state, false
		}
		return agreed
	case missed > 0:
		p.Leader, p.LostStorage = cluster.NoBroker, unknownStorage
		p.LeaderEpoch = cluster.LeaderEpoch(min(int64(p.LeaderEpoch)+missed, lastEpoch))
	}
	return missed == 0
}
