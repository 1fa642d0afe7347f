package broker

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"

	"github.com/regent/regent/cluster"
)

// idIndex finds a snapshot's topics by their ids. Few clients ask that way, and keeping the index is
// most of what a new topic costs a node. So it is first built when one does, and kept from then on.
type idIndex struct {
	// used is shared by all the snapshots of a node.
	used  *atomic.Bool
	build sync.Once
	// names is nil until it is built, unless the snapshot has had it from the one before.
	names *btree.BTreeG[*cluster.TopicRef]
}

func (s *snapshot) namesByID() *btree.BTreeG[*cluster.TopicRef] {
	index := &s.byID
	index.used.Store(true)
	index.build.Do(func() {
		if index.names != nil {
			return
		}
		less := func(a, b *cluster.TopicRef) bool { return bytes.Compare(a.ID[:], b.ID[:]) < 0 }
		index.names = btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
		for _, t := range s.topics.Scan {
			index.replace(nil, t)
		}
	})
	return index.names
}

// replace keeps the index right when one topic replaces another of its name. Either may be nil.
func (x *idIndex) replace(old, t *packedTopic) {
	if x.names == nil || old != nil && t != nil && old.id == t.id {
		return
	}
	if old != nil {
		x.names.Delete(&cluster.TopicRef{ID: old.id})
	}
	if t != nil && !t.id.IsZero() {
		x.names.Set(&cluster.TopicRef{Name: t.name, ID: t.id})
	}
}
