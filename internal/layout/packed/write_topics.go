package packed

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/meta"
)

// A topic may need many transactions, but appears, grows and goes in one: that which writes its
// index and its head. Runs that a change leaves behind when it is cut short belong to no topic,
// and the next Writer removes them.

// Draft is a topic that has been checked and encoded.
type Draft struct {
	attributes Attributes
	// Partition first+i has records[offsets[i]:offsets[i+1]]. Only an expansion starts above 0.
	first   int32
	records []byte
	offsets []int
}

// NewDraft refuses a topic that could not be read back.
func NewDraft(c Content) (*Draft, error) {
	return newDraft(c.Attributes, 0, len(c.Partitions), func(i int, r record) record {
		p := &c.Partitions[i]
		if r.assignment = appendAssignment(r.assignment, &p.Assignment); p.HasState() {
			r.state = appendState(r.state, &p.PartitionState, c.StateExtras[cluster.PartitionID(i)])
		}
		return r
	})
}

// NewAssignments is [NewDraft] for a topic without states.
func NewAssignments(a Attributes, assignments []cluster.Assignment) (*Draft, error) {
	return draftAssignments(a, 0, assignments)
}

func draftAssignments(a Attributes, first int, assignments []cluster.Assignment) (*Draft, error) {
	return newDraft(a, first, len(assignments), func(i int, r record) record {
		r.assignment = appendAssignment(r.assignment, &assignments[i])
		return r
	})
}

// newDraft has encode append each partition from the first to an empty record.
func newDraft(a Attributes, first, count int, encode func(int, record) record) (*Draft, error) {
	switch err := cluster.ValidateTopicName(a.Name); {
	case err != nil:
		return nil, err
	case a.ID.IsZero() || a.RepairedEpoch < 0:
		return nil, fmt.Errorf("topic %s has no id, or a negative epoch", a.Name)
	case a.SingleOwner != nil && a.SingleOwner.Validate() != nil:
		return nil, fmt.Errorf("topic %s: %w", a.Name, a.SingleOwner.Validate())
	case count == 0 || count > cluster.MaxRequestPartitions:
		return nil, fmt.Errorf("topic %s has %d partitions; it needs 1 to %d", a.Name, count, cluster.MaxRequestPartitions)
	}
	d := &Draft{attributes: a, first: int32(first), offsets: make([]int, 1, count-first+1)}
	var records checker
	var r record
	for i := first; i < count; i++ {
		r = encode(i, record{r.assignment[:0], r.state[:0]})
		if err := records.check(r); err != nil {
			return nil, fmt.Errorf("partition %s-%d: %w", a.Name, i, err)
		}
		d.records = r.appendTo(d.records)
		d.offsets = append(d.offsets, len(d.records))
	}
	return d, nil
}

func (d *Draft) count() int32 { return d.first + int32(len(d.offsets)-1) }

func (d *Draft) record(p int32) record {
	in := input{rest: d.records[d.offsets[p-d.first]:]}
	return in.record()
}

// What the transaction that lists or unlists a topic may take: up to three pages with their
// tables, an index, and a neighbour or the other half of it.
const (
	listingOps   = 8
	listingBytes = 2*maxIndexSize + 3*(4*pageWeight+maxTableSize)
)

// editsWrap keeps the count of edits from overflowing. Only its equality matters.
const editsWrap = 1 << 30

// Put stores a topic, in one transaction with the given operations. It takes the place of any
// topic of that name, and counts as a revision of it if they have the same id.
func (w *Writer) Put(d *Draft, with ...coord.Op) Ticket {
	im, old := w.im, w.im.topics[d.attributes.Name]
	t := &Topic{Header: Header{Attributes: d.attributes, Partitions: d.count(), origin: im.generation + 1, serial: im.generation + 1}}
	if old != nil && old.serial == t.serial {
		w.flush() // The old one was placed in this very transaction.
		t.origin, t.serial = t.origin+1, t.serial+1
	}
	if old != nil && old.ID == t.ID {
		// The old count may have been lost with the head, but it has risen by 2 a generation at most.
		t.origin, t.edits = old.origin, int32((2*t.serial+1)%editsWrap)
	}
	t.runs = w.place(t, d, with)
	w.relist(old, t)
	w.include(with)
	return w.release(old)
}

// Remove deletes a topic, in one transaction with the given operations.
func (w *Writer) Remove(t *Topic, with ...coord.Op) Ticket {
	w.need(listingOps+len(with), listingBytes+dataSize(with))
	w.relist(t, nil)
	w.include(with)
	return w.release(t)
}

// Assign gives a topic that is not damaged new attributes and assignments, which may be for more
// partitions. States stay. Changed assignments that fit into one transaction get one. It changes
// nothing if any could not be read back.
func (w *Writer) Assign(t *Topic, a Attributes, assignments []cluster.Assignment) (Ticket, meta.Revision, error) {
	if len(assignments) < int(t.Partitions) {
		return 0, meta.Revision{}, fmt.Errorf("topic %s cannot shrink", t.Name)
	}
	d, err := draftAssignments(a, int(t.Partitions), assignments)
	if err != nil {
		return 0, meta.Revision{}, err
	}
	changed, size := map[*run][]byte{}, 0
	for _, r := range t.runs {
		if !r.isAssigned(assignments) {
			records, err := r.withAssignments(assignments)
			if err != nil {
				return 0, meta.Revision{}, err
			}
			changed[r], size = records, size+r.page.size()+len(records)+maxTableSize
		}
	}
	head := t.runs[0].page
	w.need(2*len(changed)+2, size+head.size()+maxTableSize)
	revise := func() {
		w.touch(head, 0)
		t.edits = (t.edits + 1) % editsWrap
	}
	revise()
	for _, r := range t.runs {
		if records, ok := changed[r]; ok {
			if w.need(2, r.page.size()+len(records)+maxTableSize); !w.dirty[head.ref()] {
				revise() // A new transaction has begun, and may be the last that applies.
			}
			w.touch(r.page, len(records))
			r.records = records
		}
	}
	if !d.attributes.equal(t.Attributes) || d.count() > t.Partitions {
		// The index must not show the new pages before all of them are written.
		grown := &Topic{Header: t.Header, pages: slices.Clone(t.pages)}
		added := w.place(grown, d, nil)
		x := w.im.indexes[w.im.position(t.Name)]
		w.mark(x.ref(), x.size)
		w.touch(head, d.attributes.size())
		x.size -= t.entrySize()
		t.Attributes, t.Partitions, t.pages, t.edits = d.attributes, d.count(), grown.pages, (t.edits+1)%editsWrap
		for _, r := range added {
			r.topic, t.runs = t, append(t.runs, r)
		}
		w.grow(x, t.entrySize())
	}
	return w.ticket(), t.Revision(), nil
}

// isAssigned reports whether a run already has its part of a topic's assignments.
func (r *run) isAssigned(assignments []cluster.Assignment) bool {
	var scratch [128]byte
	in := input{rest: r.records}
	for p := r.first; p < r.end(); p++ {
		if !bytes.Equal(in.record().assignment, appendAssignment(scratch[:0], &assignments[p])) {
			return false
		}
	}
	return true
}

func (r *run) withAssignments(assignments []cluster.Assignment) ([]byte, error) {
	var records checker
	var encoded []byte
	out, in := make([]byte, 0, len(r.records)), input{rest: r.records}
	for p := r.first; p < r.end(); p++ {
		encoded = appendAssignment(encoded[:0], &assignments[p])
		if err := records.check(record{assignment: encoded}); err != nil {
			return nil, fmt.Errorf("partition %s-%d: %w", r.topic.Name, p, err)
		}
		out = record{encoded, in.record().state}.appendTo(out)
	}
	return out, nil
}

// place puts a draft's partitions into pages, and returns their runs.
// The first run is placed last, and the transaction is left with room for listing the topic.
func (w *Writer) place(t *Topic, d *Draft, with []coord.Op) (runs []*run) {
	from, left := d.first, 0
	for p := from; p < d.count(); p++ {
		left += d.record(p).weight()
	}
	room := func() { w.need(listingOps+len(with), listingBytes+2*t.size()+dataSize(with)) }
	room()
	for to := d.count(); to > from; {
		room()
		r := &run{topic: t, first: to}
		var free int
		r.page, free = w.im.openPage(left + t.size())
		for free -= r.overhead(); r.first > from; r.first-- {
			weight := d.record(r.first - 1).weight()
			if r.weight+weight > free && r.first < to {
				break
			}
			r.weight += weight
		}
		r.count, r.records = to-r.first, d.records[d.offsets[r.first-d.first]:d.offsets[to-d.first]]
		w.touch(r.page, r.overhead()+len(r.records))
		r.page.runs = append(r.page.runs, r)
		t.addPage(r.page.number)
		runs, to, left = append(runs, r), r.first, left-r.weight
	}
	slices.Reverse(runs)
	return runs
}

// openPage returns the first page that has room for a weight, or for a good part of it.
func (s *state) openPage(weight int) (p *page, free int) {
	for ; ; s.open++ {
		if p = s.pages[s.open]; p == nil {
			p = &page{number: s.open}
			s.pages[s.open] = p
		}
		if free = pageWeight - p.weight(); p.damage == nil && free >= min(weight, pageWeight/4) {
			return p, free
		}
	}
}

// relist replaces a topic in its index, and drops the old one's head. Either may be nil.
func (w *Writer) relist(old, t *Topic) {
	im, name := w.im, ""
	if old != nil {
		name = old.Name
	} else {
		name = t.Name
	}
	x := im.indexes[im.position(name)]
	w.mark(x.ref(), x.size)
	i, _ := x.search(name)
	if old != nil {
		x.topics, x.size = slices.Delete(x.topics, i, i+1), x.size-old.entrySize()
		delete(im.topics, name)
		if head := old.runOf(0); head != nil {
			w.vacate(head.page, old)
		}
	}
	if t != nil {
		x.topics, im.topics[name] = slices.Insert(x.topics, i, t), t
		w.grow(x, t.entrySize())
	} else if len(x.topics) == 0 && len(im.indexes) > 1 {
		w.merge(x)
	}
}

// grow notes that an index has grown, and halves it if it is too large.
func (w *Writer) grow(x *index, growth int) {
	if x.size, w.bytes = x.size+growth, w.bytes+growth; x.size <= maxIndexSize || len(x.topics) < 2 {
		return
	}
	im, half := w.im, len(x.topics)/2
	last, first := x.topics[half-1].Name, x.topics[half].Name
	upper := &index{first: first[:sharedPrefix(last, first)+1], next: x.next, topics: slices.Clone(x.topics[half:])}
	for slices.ContainsFunc(im.indexes, func(other *index) bool { return other.number == upper.number }) {
		upper.number++
	}
	for _, t := range upper.topics {
		upper.size += t.entrySize()
	}
	x.topics, x.next, x.size = slices.Clone(x.topics[:half]), upper.first, x.size-upper.size
	im.indexes = slices.Insert(im.indexes, im.position(x.first)+1, upper)
	w.mark(upper.ref(), 4*maxNameLength)
}

// merge gives the names of an empty index to a neighbour.
func (w *Writer) merge(x *index) {
	im := w.im
	i := im.position(x.first)
	im.indexes = slices.Delete(im.indexes, i, i+1)
	neighbour := im.indexes[max(i-1, 0)]
	if i == 0 {
		neighbour.first = ""
	} else {
		neighbour.next = x.next
	}
	w.mark(neighbour.ref(), neighbour.size)
}

// release frees the pages of a topic that has just been unlisted, if any. It returns the
// ticket of that.
func (w *Writer) release(old *Topic) Ticket {
	ticket := w.ticket()
	if old == nil {
		return ticket
	}
	for _, number := range old.pages {
		switch p := w.im.pages[number]; {
		case p == nil:
		case p.damage != nil && p.users > 1:
			p.users--
		case p.damage != nil || slices.ContainsFunc(p.runs, func(r *run) bool { return r.topic == old }):
			w.need(2, p.size()+maxTableSize)
			p.damage = nil
			w.vacate(p, old)
		}
	}
	return ticket
}

func (w *Writer) vacate(p *page, t *Topic) {
	p.drop(t)
	w.touch(p, 0)
	w.im.open = min(w.im.open, p.number)
}
