package packed

import (
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/meta"
)

// Writer changes an [Image] and the store, in as few transactions as the store allows. Each
// transaction checks the manifest's version, so they are sent one after the other. After the
// first that fails, the Writer sends nothing more, and the image needs an [Image.Sync].
type Writer struct {
	im     *Image
	limits coord.Limits
	commit func([]coord.Op) error

	// The transaction that is being filled. bytes bounds its size.
	dirty map[ref]bool
	extra []coord.Op
	bytes int

	// sent counts the transactions that have applied, and err is why the next has not.
	sent Ticket
	err  error
}

// Ticket names the transaction in which a change takes effect.
type Ticket int

// Edit begins to change an image that is [Image.Current]. commit applies one transaction. The
// changes begin with whatever the image has found to need rebuilding or removing.
func (im *Image) Edit(limits coord.Limits, commit func([]coord.Op) error) *Writer {
	// The longest path is that of a topic's settings.
	const longestPath = 300
	if limits.OpBytes += longestPath; limits.MaxPathBytes > 0 {
		limits.MaxOps = min(limits.MaxOps, limits.MaxPathBytes/limits.OpBytes)
	}
	w := &Writer{im: im, limits: limits, commit: commit, dirty: map[ref]bool{}}
	w.reset()
	for _, r := range im.untidy {
		size := maxIndexSize
		if r.kind == pageKind {
			size = im.pages[r.number].size()
		}
		w.need(2, size+maxTableSize)
		w.mark(r, size)
	}
	im.untidy, im.faults = nil, nil
	return w
}

// Close sends the last transaction, and returns the error of any.
func (w *Writer) Close() error {
	w.flush()
	return w.err
}

// Outcome says, after [Writer.Close], why a change has not been stored, or returns nil.
func (w *Writer) Outcome(t Ticket) error {
	switch {
	case t < w.sent || w.err == nil:
		return nil
	case t == w.sent && errors.Is(w.err, coord.ErrTooLarge):
		return meta.ErrTooLarge
	}
	return meta.ErrConflict
}

// ticket names the transaction that is being filled.
func (w *Writer) ticket() Ticket {
	if w.err != nil {
		return w.sent + 1
	}
	return w.sent
}

func (w *Writer) reset() {
	clear(w.dirty)
	w.extra, w.bytes = nil, w.im.size()+w.limits.OpBytes
}

// need sends the transaction if so many more operations and bytes might not fit into it.
func (w *Writer) need(ops, bytes int) {
	if len(w.dirty)+len(w.extra)+ops+1 > w.limits.MaxOps || w.bytes+bytes+ops*(w.limits.OpBytes+envelopeSize) > w.limits.MaxBytes {
		w.flush()
	}
}

// mark has a node written. size is what it takes so far.
func (w *Writer) mark(r ref, size int) {
	if w.dirty[r] {
		return
	}
	w.dirty[r], w.bytes = true, w.bytes+size+w.limits.OpBytes+envelopeSize
	if r.kind == pageKind {
		number := r.number / pagesPerTable
		for ; len(w.im.tables) <= int(number); w.im.tables = append(w.im.tables, stamp{}) {
			w.mark(ref{tableKind, int32(len(w.im.tables))}, maxTableSize)
		}
		w.mark(ref{tableKind, number}, maxTableSize)
	}
}

// touch has a page written that is about to grow by so many bytes.
func (w *Writer) touch(p *page, growth int) {
	if !w.dirty[p.ref()] {
		w.mark(p.ref(), p.size())
	}
	w.bytes += growth
}

// include adds the caller's operations to the transaction.
func (w *Writer) include(ops []coord.Op) {
	w.extra, w.bytes = append(w.extra, ops...), w.bytes+dataSize(ops)+len(ops)*w.limits.OpBytes
}

func dataSize(ops []coord.Op) (size int) {
	for _, op := range ops {
		size += len(op.Data)
	}
	return size
}

func (w *Writer) flush() {
	defer w.reset()
	if len(w.dirty) == 0 || w.err != nil {
		return
	}
	im := w.im
	im.generation++
	w.dirty[manifestRef] = true
	// In this order, each node's stamp is known before its parent is encoded.
	refs, ops := sortedRefs(w.dirty), w.extra
	written := make([]stored, len(refs))
	for i, r := range refs {
		was := im.nodes[r]
		switch data, s := im.encodeNode(r); {
		case data == nil && was.exists:
			ops = append(ops, coord.Delete(r.path(), was.version))
		case data == nil:
		case was.exists:
			ops, written[i] = append(ops, coord.Set(r.path(), data, was.version)), sealed(r, data, s, was.version+1)
		default:
			ops, written[i] = append(ops, coord.Create(r.path(), data)), sealed(r, data, s, 0)
		}
	}
	if w.err = w.commit(ops); w.err != nil {
		im.stale, im.suspects = true, append(im.suspects, refs...)
		return
	}
	for i, r := range refs {
		if im.nodes[r] = written[i]; !written[i].exists {
			delete(im.nodes, r)
		}
		if r.kind == tableKind || r.kind == indexKind {
			im.held[r] = written[i].stamp
		}
	}
	im.suspects = slices.DeleteFunc(im.suspects, func(r ref) bool { return w.dirty[r] })
	w.sent++
}

// Witnesses returns the operations of a transaction whose results show that it has applied. If it
// stores a page, that leaves out the manifest and the tables, which other writes soon replace.
func Witnesses(ops []coord.Op) []coord.Op {
	is := func(op coord.Op, k kind) bool { return strings.HasPrefix(op.Path, Folder+"/"+kindNames[k]) }
	if !slices.ContainsFunc(ops, func(op coord.Op) bool { return is(op, pageKind) && len(op.Data) > 0 }) {
		return ops
	}
	return slices.DeleteFunc(slices.Clone(ops), func(op coord.Op) bool { return is(op, tableKind) || is(op, manifestKind) })
}

func sealed(r ref, data []byte, s stamp, version coord.Version) stored {
	return stored{exists: true, version: version, stamp: s, body: data[len(open(r, s.generation, 0)) : len(data)-checksumSize]}
}

// encodeNode returns a node in the present generation, and gives its parent the stamp. It returns
// nil for one that is to be removed.
func (s *state) encodeNode(r ref) (data []byte, sealed stamp) {
	switch r.kind {
	case pageKind:
		if p := s.pages[r.number]; p != nil && len(p.runs) > 0 {
			data, p.stamp = p.encode(s.generation)
			return data, p.stamp
		}
		delete(s.pages, r.number)
	case tableKind:
		var t table
		for i := range t {
			if p := s.pages[r.number*pagesPerTable+int32(i)]; p != nil {
				t[i] = p.stamp
			}
		}
		data, sealed = t.encode(r.number, s.generation)
		s.tables[r.number] = sealed
	case indexKind:
		if i := slices.IndexFunc(s.indexes, func(x *index) bool { return x.number == r.number }); i >= 0 {
			data, sealed = s.indexes[i].encode(s.generation)
			s.indexes[i].stamp = sealed
		}
	case manifestKind:
		return s.encode()
	}
	return data, sealed
}

// Build returns the operations that create [Folder] and a layout with these topics in it. They
// may be split over any number of transactions, in order; the last creates the manifest.
func Build(topics []Content) ([]coord.Op, error) {
	first := &index{}
	im := &Image{nodes: map[ref]stored{}, held: map[ref]stamp{}, state: state{
		manifest: &manifest{indexes: []*index{first}}, pages: map[int32]*page{}, topics: map[string]*Topic{}, untidy: []ref{first.ref()},
	}}
	all := []coord.Op{coord.Create(Folder, nil)}
	w := im.Edit(coord.Limits{MaxOps: math.MaxInt / 2, MaxBytes: math.MaxInt / 2}, func(ops []coord.Op) error {
		all = append(all, ops...)
		return nil
	})
	for _, c := range topics {
		d, err := NewDraft(c)
		if err != nil {
			return nil, err
		}
		if im.topics[c.Name] != nil {
			return nil, errors.New("topic " + c.Name + " is listed twice")
		}
		w.Put(d)
	}
	err := w.Close()
	return all, err
}
