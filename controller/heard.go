package controller

import (
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// What the brokers have heard stands in for nodes that are damaged or gone.

// unknownStorage is no broker's, so a partition that names it needs an unclean election.
const unknownStorage cluster.StorageID = "(unknown)"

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

// asHeard returns t as the brokers know it.
func (t *topic) asHeard() cluster.Topic {
	if t.id.IsZero() {
		return t.heard
	}
	return cluster.Topic{Name: t.name, ID: t.id, Partitions: mapSlice(t.partitions, (*partition).news)}
}

// vouchForDamaged finds out which of the named topics are out of play, but still
// stand in the store as they were heard. This node's metadata may lag the others'.
func (r *reign) vouchForDamaged(names []string) error {
	for _, name := range names {
		t := r.topics[name]
		if t == nil || t.fault == "" {
			continue
		}
		var doubted []cluster.Partition
		for i, p := range t.asHeard().Partitions {
			if t.id.IsZero() || !t.partitions[i].stored {
				doubted = append(doubted, p)
			}
		}
		nodes, err := r.read(mapSlice(doubted, func(p cluster.Partition) string { return layout.StatePath(name, p.ID) })...)
		if err != nil {
			return err
		}
		t.vouched = !t.id.IsZero() || len(doubted) > 0
		for i, node := range nodes {
			version := coord.Version(doubted[i].PartitionEpoch)
			if _, _, cause := r.decodeState(node); cause != nil {
				version++ // the write that damaged it
			}
			// With a partition missing, clients would send their keys to the wrong ones.
			t.vouched = t.vouched && doubted[i].HasState() && node.Exists && node.Version == version
		}
	}
	return nil
}
