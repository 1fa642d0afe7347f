package broker

import (
	"sync"

	"github.com/regent/regent/cluster"
)

// HoldLocks takes every lock that control traffic, Health or another partition can hold.
func (b *Broker) HoldLocks() (release func()) {
	locks := []*sync.Mutex{&b.control.fence.mu, &b.replicas.mu, &b.settings.mu, &b.locator.mu, &b.epochs.mu, &b.dispatcher.mu}
	for _, mu := range locks {
		mu.Lock()
	}
	return func() {
		for _, mu := range locks {
			mu.Unlock()
		}
	}
}

// LimitChunks replaces the bound on the chunks of one request.
func (b *Broker) LimitChunks(bytes int) {
	b.control.metadataChunks.maxBytes, b.control.roleChunks.maxBytes = bytes, bytes
}

// Snapshot returns a function that describes the metadata as it is at this call.
func (b *Broker) Snapshot() func() []cluster.Topic {
	snap := b.metadata.load()
	return func() []cluster.Topic {
		topics, _ := snap.describeTopics(nil)
		return topics
	}
}
