package controller

import (
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// firstRebalance is how long after a takeover imbalance is first checked.
const firstRebalance = 5 * time.Second

// watched lists the fixed nodes that a controller watches.
var watched = []struct {
	path  string
	kind  coord.WatchKind
	event eventKind
}{
	{layout.BrokerIDs, coord.WatchChildren, evBrokers},
	{layout.Candidates, coord.WatchChildren, evBrokers},
	{layout.Retired, coord.WatchChildren, evBrokers},
	{layout.Topics, coord.WatchChildren, evTopicList},
	{layout.DeleteTopics, coord.WatchChildren, evMarkers},
	{layout.ISRChanges, coord.WatchChildren, evISRNotices},
	{layout.LogDirEvents, coord.WatchChildren, evLogDirNotices},
	{layout.ConfigChanges, coord.WatchChildren, evSettings},
	{layout.ReassignPartitions, coord.WatchNode, evPlan},
	{layout.PreferredElection, coord.WatchNode, evPreferred},
}

// takeOver loads the context. Every partition comes in unsettled and every
// channel fresh, so the end of the event repairs the cluster and sends each
// broker the complete state.
func (r *reign) takeOver() error {
	hint := r.cfg.Hint()
	for _, step := range []func() error{
		r.armWatches, // first, so that no change after a read is missed
		r.loadReport,
		r.dropNotices,
		r.readSettingsNotices,
		func() error { return r.loadRecords(hint.Brokers) },
		r.refreshBrokers,
		func() error { return r.refreshTopicList(hint.Topics) },
		r.refreshMarkers,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	r.renewForeignMoves()
	r.events.post(evPlan)
	r.events.post(evPreferred)
	if !r.cfg.DisableAutoRebalance {
		r.events.postAfter(evRebalance, min(firstRebalance, r.cfg.RebalanceInterval))
	}
	r.noteDecision("", brokerSubject(r.cfg.Self.ID), "became the controller")
	return nil
}

func (r *reign) armWatches() error {
	for _, w := range watched {
		if err := r.watch([]string{w.path}, w.kind, func(int) { r.events.post(w.event) }); err != nil {
			return err
		}
	}
	return nil
}

// dropNotices removes notices unread: the takeover learns all that they say.
func (r *reign) dropNotices() error {
	if err := r.removeChildren(layout.ISRChanges); err != nil {
		return err
	}
	return r.removeChildren(layout.LogDirEvents)
}

// renewForeignMoves raises the leader epoch of each move that one of Kafka's
// brokers leads. Kafka's controller stores a move before it raises the epoch; if
// it died in between, those brokers would ignore the move for good.
func (r *reign) renewForeignMoves() {
	foreign := func(id cluster.BrokerID) bool {
		m := r.members[id]
		return m != nil && m.standing.Registered() && m.Process == ""
	}
	for _, p := range r.unsettled {
		if p.moving() && slices.ContainsFunc(p.ISR, foreign) {
			p.renew = true
		}
	}
}
