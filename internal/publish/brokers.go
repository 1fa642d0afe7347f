package publish

import (
	"slices"
	"sync"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/delta"
)

// brokerList is the list of brokers that goes with metadata. It is shared, and never changed.
type brokerList struct {
	all []cluster.Broker
	// up has those whose replicas are not offline.
	up map[cluster.BrokerID]bool
	// digests has that of each broker, and digest that of the list.
	digests map[cluster.BrokerID]delta.Digest
	digest  delta.Digest

	mu sync.Mutex
	// changes has the encoded way to this list from each that some node has, by its digest.
	changes map[delta.Digest][]byte
}

func newBrokerList(brokers []cluster.Broker, unreachable ...cluster.BrokerID) *brokerList {
	l := &brokerList{
		all: brokers, up: make(map[cluster.BrokerID]bool, len(brokers)),
		digests: make(map[cluster.BrokerID]delta.Digest, len(brokers)), changes: map[delta.Digest][]byte{},
	}
	for i := range brokers {
		b := &brokers[i]
		l.up[b.ID], l.digests[b.ID] = !b.ControllerOnly, delta.BrokerDigest(b)
		l.digest.Toggle(l.digests[b.ID])
	}
	for _, id := range unreachable {
		delete(l.up, id)
	}
	return l
}

// changeFrom returns the encoded change that leads from another list to this one.
func (l *brokerList) changeFrom(old *brokerList) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changes[old.digest] != nil {
		return l.changes[old.digest]
	}
	change := delta.BrokerChange{Whole: len(old.all) == 0, Result: l.digest}
	for _, b := range old.all {
		if _, listed := l.digests[b.ID]; !listed {
			change.Removed = append(change.Removed, b.ID)
		}
	}
	for _, b := range l.all {
		if l.digests[b.ID] != old.digests[b.ID] {
			change.Set = append(change.Set, b)
		}
	}
	l.changes[old.digest] = change.Encode()
	return l.changes[old.digest]
}

// changeOf returns the encoded change that a node needs if only its own registration is new to it.
func (l *brokerList) changeOf(id cluster.BrokerID) []byte {
	change := delta.BrokerChange{Result: l.digest}
	if i := slices.IndexFunc(l.all, func(b cluster.Broker) bool { return b.ID == id }); i >= 0 {
		change.Set = l.all[i : i+1]
	}
	return change.Encode()
}
