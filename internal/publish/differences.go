package publish

import (
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/delta"
	"github.com/regent/regent/internal/meta"
)

// This file gives a node the complete state without sending what it has. The controller
// guesses what the node lacks, and the node's digests show where the guess fell short. So a
// wrong guess costs bytes, and nothing else.

// extent is how much of a topic a node has been sent.
type extent uint8

const (
	// sinceCached is what differs from the metadata that the controller's own node had at the
	// takeover. The other nodes have most likely had the same.
	sinceCached extent = iota
	// hosted adds the node's own partitions, which are those that its absence has changed.
	hosted
	whole
)

// offered is a topic of a complete state.
type offered struct {
	*sharedMetadata
	digest delta.Digest
	sent   extent
}

func (u *update) sendDifferences(entries []*entry, cached cache) ([]cluster.PartitionResult, error) {
	header, topics := delta.Header{Mode: delta.Checked}, make([]offered, 0, len(entries))
	for _, e := range entries {
		if !e.listed {
			if len(e.roles) > 0 {
				u.add(delta.Roles, e.name, e.id, e.roles, u.brokers.view)
			}
			continue
		}
		m := e.metadataFor(u.brokers)
		t := offered{sharedMetadata: m, digest: m.digest(&u.scratch)}
		header.Topics.Toggle(t.digest)
		if changed := m.changed(cached); changed == m {
			u.addShared(delta.Replace, m, nil)
			t.sent = whole
		} else if changed != nil {
			u.addShared(delta.Merge, changed, nil)
		}
		if topics = append(topics, t); !m.implies(u.to.ID, e.roles) {
			u.add(delta.Roles, e.name, e.id, e.roles, u.brokers.view)
		}
	}
	return u.finish(header, func(held []delta.TopicDigest) { u.addDiffering(topics, held) })
}

// addDiffering adds more of each topic that the node has otherwise, and removes those that it
// should not have.
func (u *update) addDiffering(topics []offered, held []delta.TopicDigest) {
	theirs := make(map[string]delta.Digest, len(held))
	for _, t := range held {
		theirs[t.Name] = t.Digest
	}
	for i := range topics {
		t := &topics[i]
		digest, has := theirs[t.name]
		if delete(theirs, t.name); digest == t.digest {
			continue
		}
		var own []*meta.Partition
		if has && t.sent == sinceCached {
			own = slices.DeleteFunc(slices.Clone(t.partitions), func(p *meta.Partition) bool { return !slices.Contains(p.Replicas, u.to.ID) })
		}
		if len(own) > 0 && len(own) < len(t.partitions) {
			u.add(delta.Merge, t.name, t.id, own, u.brokers.view)
			t.sent = hosted
		} else {
			u.addShared(delta.Replace, t.sharedMetadata, nil)
			t.sent = whole
		}
	}
	for _, t := range held {
		if _, extra := theirs[t.Name]; extra {
			u.add(delta.Replace, t.Name, cluster.TopicID{}, nil, nil)
		}
	}
}

// anyQuarantined reports whether a node is to keep what it has of something. The controller
// cannot know the digest of that.
func anyQuarantined(entries []*entry) bool {
	return slices.ContainsFunc(entries, func(e *entry) bool {
		if e.shared.lists(e.metadata) {
			return e.listed && e.shared.quarantined
		}
		return e.listed && quarantined(e.metadata)
	})
}

func quarantined(partitions []*meta.Partition) bool {
	return len(partitions) == 0 || slices.ContainsFunc(partitions, func(p *meta.Partition) bool { return !p.HasState() })
}

// cache is the metadata that the controller's node had at the takeover, cut down to what shows
// whether a partition has changed since.
type cache map[cluster.TopicID][]fingerprint

// fingerprint is a hash of a partition's epochs and lists. Few partitions change without it.
type fingerprint uint32

func newCache(topics []cluster.Topic) cache {
	if len(topics) == 0 {
		return nil
	}
	c := make(cache, len(topics))
	for _, t := range topics {
		prints := make([]fingerprint, len(t.Partitions))
		for i := range prints {
			prints[i] = fingerprintOf(&t.Partitions[i])
		}
		c[t.ID] = prints
	}
	return c
}

func fingerprintOf(p *cluster.Partition) fingerprint {
	var sum fingerprint
	add := func(n int32) { sum = (sum<<5 | sum>>27 + fingerprint(n) + 1) * 0x9e3779b1 }
	add(int32(p.ID))
	add(int32(p.LeaderEpoch))
	add(int32(p.PartitionEpoch))
	for _, list := range [...][]cluster.BrokerID{p.Replicas, p.Offline, p.Adding, p.Removing} {
		add(int32(len(list)))
		for _, id := range list {
			add(int32(id))
		}
	}
	return sum
}
