package packed

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"sort"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/meta"
)

// Attributes is what a topic has besides its partitions.
type Attributes struct {
	Name string
	ID   cluster.TopicID
	// RepairedEpoch is the highest leader epoch that a repair has written.
	RepairedEpoch cluster.LeaderEpoch
	// SingleOwner is nil for a replicated topic.
	SingleOwner *cluster.SingleOwner
	Extra       layout.Extra
}

func (a Attributes) equal(b Attributes) bool {
	if a.SingleOwner != nil && b.SingleOwner != nil && *a.SingleOwner == *b.SingleOwner {
		b.SingleOwner = a.SingleOwner
	}
	return a == b
}

// Header is what both the index and the topic's head say, so that either can be lost.
type Header struct {
	Attributes
	Partitions int32
	// origin is the generation in which the topic was created. serial is that in which its
	// partitions were placed, which a repair does again, and tells its runs from leftovers.
	origin, serial int64
}

func (h *Header) appendTo(out []byte) []byte {
	out = append(appendLong(appendBytes(out, h.Name), h.serial), h.ID[:]...)
	out = appendNumber(appendNumber(appendLong(out, h.origin), h.Partitions), h.RepairedEpoch)
	if out = appendBytes(out, h.Extra); h.SingleOwner == nil {
		return append(out, replicated)
	}
	return appendLong(appendLong(append(out, singleOwner), h.SingleOwner.Lease.Milliseconds()), h.SingleOwner.ReleaseTimeout.Milliseconds())
}

// The kinds of topic, as they are stored.
const (
	replicated = iota
	singleOwner
)

func (h *Header) equal(other *Header) bool {
	return h.Attributes.equal(other.Attributes) && h.Partitions == other.Partitions && h.origin == other.origin && h.serial == other.serial
}

func (in *input) header() (h Header) {
	h.Name, h.serial = in.name(), in.long()
	copy(h.ID[:], in.take(len(h.ID)))
	h.origin, h.Partitions, h.RepairedEpoch = in.long(), in.number(), cluster.LeaderEpoch(in.number())
	if h.Extra = layout.Extra(in.bytes()); in.upTo(singleOwner) == singleOwner {
		h.SingleOwner = &cluster.SingleOwner{Lease: time.Duration(in.number()) * time.Millisecond, ReleaseTimeout: time.Duration(in.number()) * time.Millisecond}
		in.require(h.SingleOwner.Validate() == nil)
	}
	in.require(!h.ID.IsZero() && h.origin > 0 && h.Partitions > 0 && h.Partitions <= cluster.MaxRequestPartitions)
	return h
}

// size is about what a header with these takes. The margin for each operation covers the rest.
func (a *Attributes) size() int {
	size := len(a.Name) + len(a.ID) + len(a.Extra) + 15
	if a.SingleOwner != nil {
		size += 8
	}
	return size
}

// Topic is a stored topic. One that belongs to an [Image] changes with it.
type Topic struct {
	Header
	// Damage is the first of its pages that cannot be used, or nil.
	Damage *Damage

	// edits counts the changes of its assignment.
	edits int32
	// pages has the numbers of its pages, in order.
	pages []int32
	// runs is sorted by partition. It has gaps if the topic is damaged.
	runs []*run
}

func (t *Topic) entrySize() int { return t.size() + 2 + 2*len(t.pages) }

// Revision differs for each assignment that the topic has had, and while it is damaged.
func (t *Topic) Revision() meta.Revision {
	if t.Damage != nil {
		return meta.Revision{Origin: t.origin, Edits: -1}
	}
	return meta.Revision{Origin: t.origin, Edits: t.edits}
}

// LastWritten returns the latest generation in which a page that it can be read from was written.
func (t *Topic) LastWritten() (generation int64) {
	for _, r := range t.runs {
		generation = max(generation, r.page.stamp.generation)
	}
	return generation
}

// PlacedAs reports whether two topics were put in the same generation, with the same id and
// repaired epoch. Later changes of assignments and states do not alter that.
func (t *Topic) PlacedAs(other *Topic) bool {
	return t.serial == other.serial && t.ID == other.ID && t.RepairedEpoch == other.RepairedEpoch
}

// runOf returns the run that has a partition, or nil.
func (t *Topic) runOf(p cluster.PartitionID) *run {
	i := sort.Search(len(t.runs), func(i int) bool { return t.runs[i].end() > int32(p) })
	if i == len(t.runs) || t.runs[i].first > int32(p) {
		return nil
	}
	return t.runs[i]
}

// Locate returns the page that has a partition, or else the damaged one.
func (t *Topic) Locate(p cluster.PartitionID) string {
	if r := t.runOf(p); r != nil {
		return r.page.ref().path()
	} else if t.Damage != nil {
		return t.Damage.Path
	}
	return Folder
}

// records yields the partitions that can be read, in order.
func (t *Topic) records() iter.Seq2[cluster.PartitionID, record] {
	return func(yield func(cluster.PartitionID, record) bool) {
		for _, r := range t.runs {
			in := input{rest: r.records}
			for p := r.first; p < r.end(); p++ {
				if !yield(cluster.PartitionID(p), in.record()) {
					return
				}
			}
		}
	}
}

// HasStates reports whether any partition that can be read has a state.
func (t *Topic) HasStates() bool {
	for _, r := range t.records() {
		if len(r.state) > 0 {
			return true
		}
	}
	return false
}

// Assignments is indexed by partition. One whose page is damaged has no replicas.
func (t *Topic) Assignments() []cluster.Assignment {
	var lists arena
	all := make([]cluster.Assignment, t.Partitions)
	for p, r := range t.records() {
		all[p], _ = lists.assignment(r.assignment) // Records are checked before they are kept.
	}
	return all
}

// Content is a whole topic, decoded.
type Content struct {
	Attributes
	// Partitions is indexed by partition. One has a stored state if it [cluster.Partition.HasState].
	Partitions []cluster.Partition
	// StateExtras has the unknown members of the states that have any.
	StateExtras map[cluster.PartitionID]layout.Extra
}

// Content decodes the topic. A partition whose page is damaged has no replicas.
func (t *Topic) Content() Content {
	c := Content{Attributes: t.Attributes, Partitions: make([]cluster.Partition, t.Partitions)}
	for i := range c.Partitions {
		p := &c.Partitions[i]
		p.ID, p.Leader, p.SingleOwner = cluster.PartitionID(i), cluster.NoBroker, t.SingleOwner
	}
	var lists arena
	for p, r := range t.records() {
		if extra := lists.partition(r, &c.Partitions[p]); extra != "" {
			if c.StateExtras == nil {
				c.StateExtras = map[cluster.PartitionID]layout.Extra{}
			}
			c.StateExtras[p] = extra
		}
	}
	return c
}

// partition decodes a record that has been checked.
func (lists *arena) partition(r record, into *cluster.Partition) (extra layout.Extra) {
	if into.Assignment, _ = lists.assignment(r.assignment); len(r.state) > 0 {
		extra, _ = lists.state(r.state, &into.PartitionState)
	}
	return extra
}

// cursor finds records, fastest in ascending order.
type cursor struct {
	run  *run
	next int32
	in   input
}

// seek reports false if no page that can be read has the partition.
func (c *cursor) seek(t *Topic, p cluster.PartitionID) (r record, found bool) {
	if c.run == nil || c.run.topic != t || int32(p) < c.next || int32(p) >= c.run.end() {
		if c.run = t.runOf(p); c.run == nil {
			return r, false
		}
		c.next, c.in = c.run.first, input{rest: c.run.records}
	}
	for ; c.next <= int32(p); c.next++ {
		r = c.in.record()
	}
	return r, true
}

var errLacksPartitions = errors.New("the topic's pages do not hold the partitions that its index lists")

// attach gives topics their runs and their damage. pages must have each page that a topic
// names. It returns the pages that had runs of no such topic, which it drops.
func attach(topics map[string]*Topic, pages map[int32]*page) (untidy []ref) {
	for _, p := range pages {
		had := len(p.runs)
		p.runs = slices.DeleteFunc(p.runs, func(r *run) bool {
			t := topics[r.topic.Name]
			if t == nil || t.serial != r.topic.serial || r.first >= t.Partitions {
				return true
			}
			if _, named := slices.BinarySearch(t.pages, p.number); !named {
				return true
			}
			if r.first == 0 {
				t.edits = r.topic.edits
			}
			r.topic, t.runs = t, append(t.runs, r)
			return false
		})
		if len(p.runs) < had {
			untidy = append(untidy, p.ref())
		}
	}
	for _, t := range topics {
		for _, number := range t.pages {
			if p := pages[number]; p.damage != nil {
				p.users++
				t.Damage = cmp.Or(t.Damage, p.damage)
			}
		}
		t.checkRuns()
	}
	return untidy
}

func (t *Topic) checkRuns() {
	slices.SortFunc(t.runs, func(a, b *run) int { return cmp.Compare(a.first, b.first) })
	var next, held int32
	for _, r := range t.runs {
		if r.first < next || r.end() > t.Partitions {
			t.runs, held = nil, 0
			break
		}
		next, held = r.end(), held+r.count
	}
	if held < t.Partitions && t.Damage == nil {
		t.Damage = &Damage{Path: ref{pageKind, t.pages[0]}.path(), Cause: errLacksPartitions, want: stamp{generation: t.serial}}
	}
}

// Partition decodes one partition. It reports false if no page that can be read has it.
func (t *Topic) Partition(id cluster.PartitionID) (p cluster.Partition, found bool) {
	p = cluster.Partition{ID: id, PartitionState: cluster.PartitionState{Leader: cluster.NoBroker}, SingleOwner: t.SingleOwner}
	r, found := new(cursor).seek(t, id)
	if found {
		new(arena).partition(r, &p)
	}
	return p, found
}
