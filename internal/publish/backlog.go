package publish

import (
	"cmp"
	"container/list"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/meta"
)

// change is what one node must hear about the topics of one name. Its lists are in the order
// of the partitions. They may be shared with other nodes, so only its own are changed in place.
type change struct {
	// stops are sent first, so that no delete can hit a later replica.
	stops []cluster.ReplicaStop
	// tombstones are topics that have left the metadata.
	tombstones []tombstone
	// id is that of the topic which metadata and roles are about.
	id              cluster.TopicID
	metadata, roles []*meta.Partition
	// shared may have the metadata unpacked or encoded.
	shared *sharedMetadata
	// listed puts the topic in the metadata even without partitions.
	listed bool
	// ownsMetadata and ownsRoles say that nothing else refers to those lists.
	ownsMetadata, ownsRoles bool
}

type tombstone struct {
	id         cluster.TopicID
	partitions []*meta.Partition
}

func (c *change) size() int {
	size := len(c.stops) + len(c.metadata)
	for _, t := range c.tombstones {
		size += len(t.partitions)
	}
	return max(size, len(c.roles))
}

// absorb lays a newer change over c.
func (c *change) absorb(newer change) {
	for _, t := range newer.tombstones {
		if c.tombstones = append(slices.Clip(c.tombstones), t); t.id == c.id {
			c.metadata, c.roles, c.listed = nil, nil, false
		}
	}
	if len(newer.stops) > 0 {
		c.stops = merge(c.stops, newer.stops, compareStops, func(older, newer cluster.ReplicaStop) cluster.ReplicaStop {
			newer.Delete = newer.Delete || older.Delete // A delete is never replaced by a stop that keeps the data.
			return newer
		})
		c.roles = slices.DeleteFunc(slices.Clone(c.roles), func(p *meta.Partition) bool {
			_, stopped := slices.BinarySearchFunc(newer.stops, cluster.ReplicaStop{TopicID: c.id, TopicPartition: cluster.TopicPartition{Partition: p.ID}}, compareStops)
			return stopped
		})
	}
	if !newer.listed && len(newer.roles) == 0 {
		return
	}
	if newer.id != c.id {
		c.id, c.metadata, c.roles = newer.id, nil, nil
	}
	c.metadata, c.ownsMetadata = overlay(c.metadata, newer.metadata, c.ownsMetadata)
	c.roles, c.ownsRoles = overlay(c.roles, newer.roles, c.ownsRoles)
	c.listed, c.shared = c.listed || newer.listed, newer.shared
	if len(c.stops) > 0 && len(newer.roles) > 0 {
		c.stops = slices.DeleteFunc(slices.Clone(c.stops), func(s cluster.ReplicaStop) bool {
			_, hasRole := slices.BinarySearchFunc(newer.roles, &meta.Partition{ID: s.Partition}, comparePartitions)
			return hasRole && s.TopicID == c.id && !s.Delete
		})
	}
}

// overlay lays newer partitions over a list, and reports whether the result is the caller's own.
// A list is copied only the first time, or each change for a stalled node would cost the whole topic.
func overlay(older, newer []*meta.Partition, own bool) ([]*meta.Partition, bool) {
	switch {
	case len(older) == 0:
		return newer, false
	case len(newer) == 0:
		return older, own
	case !own || len(newer) > len(older)/searchesPerPass:
		return merge(older, newer, comparePartitions, func(_, newer *meta.Partition) *meta.Partition { return newer }), true
	}
	var added []*meta.Partition
	for _, p := range newer {
		if i, found := slices.BinarySearchFunc(older, p, comparePartitions); found {
			older[i] = p
		} else {
			added = append(added, p)
		}
	}
	// From the end, so that each partition moves once.
	end := len(older)
	older = append(older, added...)
	for n, p := range slices.Backward(added) {
		i, _ := slices.BinarySearchFunc(older[:end], p, comparePartitions)
		copy(older[i+n+1:], older[i:end])
		older[i+n], end = p, i
	}
	return older, true
}

// searchesPerPass is about how many partitions a merge passes in the time of one search.
const searchesPerPass = 16

func comparePartitions(a, b *meta.Partition) int { return cmp.Compare(a.ID, b.ID) }

func compareStops(a, b cluster.ReplicaStop) int {
	return cmp.Or(slices.Compare(a.TopicID[:], b.TopicID[:]), cmp.Compare(a.Partition, b.Partition))
}

// merge returns the union of two sorted lists. both makes one item of two that are equal.
func merge[T any](older, newer []T, compare func(a, b T) int, both func(older, newer T) T) []T {
	if len(older) == 0 {
		return newer
	} else if len(newer) == 0 {
		return older
	}
	merged := make([]T, 0, len(older)+len(newer))
	for len(older) > 0 && len(newer) > 0 {
		switch order := compare(older[0], newer[0]); {
		case order < 0:
			merged, older = append(merged, older[0]), older[1:]
		case order > 0:
			merged, newer = append(merged, newer[0]), newer[1:]
		default:
			merged, older, newer = append(merged, both(older[0], newer[0])), older[1:], newer[1:]
		}
	}
	return append(append(merged, older...), newer...)
}

// entry is a change that waits in a backlog.
type entry struct {
	name string
	change
	urgent bool
	// since is the number of the oldest update that it holds a part of.
	since int
}

// backlog is what one node has yet to hear.
type backlog struct {
	epoch   cluster.ControllerEpoch
	brokers *brokerList
	// newBrokers says that the node has not had that list.
	newBrokers bool
	// started says that the node has been given a complete state, which it may still wait for.
	// Until then it is sent nothing. complete says that the entries leave nothing out.
	started, complete bool
	// cached comes with the first complete state of a term.
	cached cache

	// The entries wait in two queues, oldest first.
	urgent, normal list.List
	byName         map[string]*list.Element
	tombstones     int
	// overtaken says that the last parcel took urgent entries alone, while others waited.
	overtaken bool
	// sendNow says that something waits which should not be held back to be merged. That
	// includes whatever the last parcel has left.
	sendNow bool
	// updates counts those that have been offered.
	updates int
}

func (b *backlog) empty() bool {
	return !b.started || len(b.byName) == 0 && !b.newBrokers && !b.complete
}

func (b *backlog) setBrokers(brokers *brokerList) {
	b.brokers, b.newBrokers = brokers, b.newBrokers || brokers != b.brokers
}

func (b *backlog) queue(urgent bool) *list.List {
	if urgent {
		return &b.urgent
	}
	return &b.normal
}

func (b *backlog) add(name string, c change, urgent bool) {
	if !b.started {
		c.metadata, c.roles, c.listed = nil, nil, false
	}
	if c.size() == 0 && !c.listed {
		return
	}
	b.sendNow = b.sendNow || len(c.roles)+len(c.stops) > 0
	var e *entry
	if waiting := b.byName[name]; waiting == nil {
		e = &entry{name: name, since: b.updates}
	} else if e = waiting.Value.(*entry); e.urgent || !urgent {
		b.tombstones += len(c.tombstones)
		e.absorb(c)
		return
	} else {
		b.remove(waiting)
	}
	e.absorb(c)
	e.urgent = urgent
	b.put(e, b.queue(urgent).PushBack(e))
}

// expect spares an empty backlog the growing of its map, when many topics are about to come.
func (b *backlog) expect(topics int) {
	if b.byName == nil && topics > 8 {
		b.byName = make(map[string]*list.Element, topics)
	}
}

func (b *backlog) put(e *entry, at *list.Element) {
	if b.byName == nil {
		b.byName = map[string]*list.Element{}
	}
	b.byName[e.name], b.tombstones = at, b.tombstones+len(e.tombstones)
}

func (b *backlog) remove(at *list.Element) *entry {
	e := at.Value.(*entry)
	b.queue(e.urgent).Remove(at)
	if delete(b.byName, e.name); len(b.byName) == 0 {
		b.byName = nil // A map keeps the memory of its largest size.
	}
	b.tombstones -= len(e.tombstones)
	return e
}

// maxTombstones bounds the deleted topics that are remembered for a node which cannot be reached.
// Past it, a complete state takes their place.
const maxTombstones = 4096

// startOver drops the metadata and roles, for a complete state to take their place.
func (b *backlog) startOver(cached cache) {
	overflowed := b.started && b.tombstones > maxTombstones
	for _, at := range b.byName {
		e := at.Value.(*entry)
		if e.metadata, e.roles, e.listed = nil, nil, false; overflowed {
			b.tombstones, e.tombstones = b.tombstones-len(e.tombstones), nil
		}
		if e.size() == 0 {
			b.remove(at)
		}
	}
	b.started, b.complete, b.cached = true, true, cached
}

// parcel is what one delivery takes out of a backlog.
type parcel struct {
	epoch      cluster.ControllerEpoch
	brokers    *brokerList
	newBrokers bool
	complete   bool
	cached     cache
	entries    []*entry
	// upTo is the number of an update of which, as of those before it, the backlog keeps nothing.
	upTo int
}

// take removes about size partitions' worth of whole topics, urgent ones first. Those go alone,
// but not twice in a row, or a steady stream of them would starve the rest. A complete state is
// taken whole.
func (b *backlog) take(size int) *parcel {
	p := &parcel{epoch: b.epoch, brokers: b.brokers, newBrokers: b.newBrokers, complete: b.complete, cached: b.cached, upTo: b.updates}
	p.entries = make([]*entry, 0, min(size, len(b.byName)))
	fill := func(queue *list.List) {
		for room := size; queue.Len() > 0 && (room > 0 || p.complete); {
			e := b.remove(queue.Front())
			e.ownsMetadata, e.ownsRoles = false, false // A delivery refers to them.
			p.entries, room = append(p.entries, e), room-max(1, e.size())
		}
	}
	fill(&b.urgent)
	// While more urgent ones wait than a parcel takes, a failover is under way.
	alone := len(p.entries) > 0 && !p.complete && (!b.overtaken || b.urgent.Len() > 0)
	if !alone {
		fill(&b.normal)
	}
	b.newBrokers, b.complete, b.cached, b.overtaken = false, false, nil, alone && b.normal.Len() > 0
	if b.sendNow = !b.empty(); b.urgent.Len() > 0 {
		p.upTo = 0 // An entry can turn urgent late, so that queue does not show its oldest.
	} else if oldest := b.normal.Front(); oldest != nil {
		p.upTo = oldest.Value.(*entry).since - 1
	}
	return p
}

// putBack returns what a delivery has left of a parcel, beneath what has come since.
func (b *backlog) putBack(p *parcel) {
	for _, e := range slices.Backward(p.entries) {
		if b.complete { // A newer complete state has come, which replaces these.
			e.metadata, e.roles, e.listed = nil, nil, false
		}
		if waiting := b.byName[e.name]; waiting != nil {
			newer := b.remove(waiting)
			e.absorb(newer.change)
			e.urgent = e.urgent || newer.urgent
		}
		if e.shared = nil; e.size() > 0 || e.listed {
			b.put(e, b.queue(e.urgent).PushFront(e))
		}
	}
	if b.newBrokers = b.newBrokers || p.newBrokers; p.complete && !b.complete {
		b.complete, b.cached = true, p.cached
	}
}
