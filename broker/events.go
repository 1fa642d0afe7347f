package broker

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
)

// Event is a change in who is in the cluster, or in who is its controller.
type Event struct {
	Kind EventKind
	// Broker is the broker that the event is about. It has only its ID in an event about the
	// controller.
	Broker cluster.Broker
}

// EventKind says what an [Event] is.
type EventKind uint8

// The kinds of event. A broker that restarts leaves, and then joins.
const (
	BrokerJoined EventKind = iota + 1
	BrokerLeft
	// BecameController and StoppedBeingController are only about this node. They may be out of date,
	// like any role without a lease. For work that must not run twice, use a topic with one shard.
	BecameController
	StoppedBeingController
)

// String returns a few words, for logs.
func (k EventKind) String() string {
	if k < BrokerJoined || k > StoppedBeingController {
		return "none"
	}
	return [...]string{"joined", "left", "became the controller", "stopped being the controller"}[k-BrokerJoined]
}

// Events yields the brokers that are there now, as having joined, and then each change, until ctx
// ends or the node stops. Nothing is queued for a slow reader: it is told how the present differs
// from what it last saw. Nodes that only run for controller are not listed.
func (m *Member) Events(ctx context.Context) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		var seen map[cluster.BrokerID]*peer
		for wasController := false; ; {
			snap, replaced := m.metadata.watch()
			_, claimed := m.locator.claim.watch()
			events := append(missingFrom(snap.brokers, seen, BrokerLeft), missingFrom(seen, snap.brokers, BrokerJoined)...)
			if is := m.ctx.Err() == nil && m.locator.controller(snap).ID == m.self.ID; is != wasController {
				e := Event{StoppedBeingController, cluster.Broker{ID: m.self.ID}}
				if wasController = is; is {
					e.Kind = BecameController
				}
				events = append(events, e)
			}
			for _, e := range events {
				if !yield(e) {
					return
				}
			}
			if seen = snap.brokers; m.ctx.Err() != nil && !wasController {
				return
			}
			select {
			case <-replaced:
			case <-claimed:
			case <-m.ctx.Done():
			case <-ctx.Done():
				return
			}
		}
	}
}

// missingFrom returns an event for each of the brokers whose registration some others lack.
func missingFrom(others, brokers map[cluster.BrokerID]*peer, kind EventKind) (events []Event) {
	for _, id := range slices.Sorted(maps.Keys(brokers)) {
		if other, listed := others[id]; !brokers[id].ControllerOnly && (!listed || other.Epoch != brokers[id].Epoch) {
			events = append(events, Event{kind, cloneBroker(brokers[id].Broker)})
		}
	}
	return events
}
