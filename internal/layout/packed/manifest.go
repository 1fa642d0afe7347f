package packed

import (
	"slices"
	"sort"
	"strings"

	"github.com/regent/regent/cluster"
)

// manifest lists the tables and the indexes.
type manifest struct {
	generation int64
	tables     []stamp
	// indexes is sorted by the first name that each covers. That is "" for the first.
	indexes []*index
}

// pagesPerTable keeps both a table and the manifest near 1 KB at millions of partitions.
const pagesPerTable = 128

// table has the stamp of each page in a range of numbers.
type table [pagesPerTable]stamp

const (
	maxStampSize = 10 + checksumSize
	maxTableSize = pagesPerTable * maxStampSize
	// maxIndexSize is where an index is split. Only creations, expansions and deletions write one.
	maxIndexSize = 64 << 10
)

// index lists the topics from the name first up to, but not including, the name next. The last
// index has "" for that.
type index struct {
	number      int32
	stamp       stamp
	first, next string
	// topics is sorted by name, and size bounds what they take.
	topics []*Topic
	size   int
}

func (x *index) ref() ref { return ref{indexKind, x.number} }

func (x *index) covers(name string) bool { return x.first <= name && (x.next == "" || name < x.next) }

func (x *index) search(name string) (int, bool) {
	return slices.BinarySearchFunc(x.topics, name, func(t *Topic, name string) int { return strings.Compare(t.Name, name) })
}

// position returns which index covers a name.
func (m *manifest) position(name string) int {
	return sort.Search(len(m.indexes), func(i int) bool { return m.indexes[i].first > name }) - 1
}

// size bounds the manifest's data.
func (m *manifest) size() int {
	size := envelopeSize + 10 + len(m.tables)*maxStampSize
	for _, x := range m.indexes {
		size += 10 + len(x.first) + maxStampSize
	}
	return size
}

func sharedPrefix(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

func (m *manifest) encode() ([]byte, stamp) {
	out := appendNumber(open(manifestRef, m.generation, m.size()), int32(len(m.tables)))
	for _, s := range m.tables {
		out = appendStamp(out, s)
	}
	last := ""
	for _, x := range m.indexes {
		// Every write carries the manifest, so long names that begin alike must not swell it.
		shared := sharedPrefix(last, x.first)
		out = appendBytes(appendNumber(appendNumber(out, x.number), int32(shared)), x.first[shared:])
		out, last = appendStamp(out, x.stamp), x.first
	}
	return seal(out, m.generation)
}

// decodeManifest returns indexes without their topics.
func decodeManifest(s stored) (*manifest, error) {
	if err := s.valid(); err != nil {
		return nil, err
	}
	in := input{rest: s.body}
	m := &manifest{generation: s.stamp.generation, tables: make([]stamp, in.count(1+checksumSize))}
	for i := range m.tables {
		m.tables[i] = in.stamp()
	}
	numbers := map[int32]bool{}
	for last := (&index{}); len(in.rest) > 0; {
		x := &index{number: in.number()}
		x.first = last.first[:in.upTo(uint64(len(last.first)))] + string(in.bytes())
		x.stamp = in.stamp()
		in.require(!numbers[x.number] && x.stamp.generation > 0 && len(x.first) <= maxNameLength)
		in.require(len(m.indexes) == 0 && x.first == "" || len(m.indexes) > 0 && x.first > last.first)
		numbers[x.number], last.next, last, m.indexes = true, x.first, x, append(m.indexes, x)
	}
	in.require(len(m.indexes) > 0)
	return m, in.end()
}

func (t *table) encode(number int32, generation int64) ([]byte, stamp) {
	out, used := open(ref{tableKind, number}, generation, maxTableSize), len(t)
	for used > 0 && t[used-1] == (stamp{}) {
		used--
	}
	for _, s := range t[:used] {
		out = appendStamp(out, s)
	}
	return seal(out, generation)
}

func (t *table) decode(body []byte) error {
	in := input{rest: body}
	for i := 0; i < len(t) && len(in.rest) > 0; i++ {
		t[i] = in.stamp()
	}
	return in.end()
}

func (x *index) encode(generation int64) ([]byte, stamp) {
	out := appendBytes(appendBytes(open(x.ref(), generation, x.size+2*(2+maxNameLength)), x.first), x.next)
	for _, t := range x.topics {
		out = appendNumber(t.appendTo(out), int32(len(t.pages)))
		last := int32(0)
		for _, number := range t.pages {
			out, last = appendNumber(out, number-last), number
		}
	}
	return seal(out, generation)
}

// decode sets the range and the topics.
func (x *index) decode(body []byte) error {
	in := input{rest: body}
	x.first, x.next, x.topics, x.size = string(in.bytes()), string(in.bytes()), nil, 0
	for last := ""; len(in.rest) > 0; {
		t := &Topic{Header: in.header()}
		t.pages = make([]int32, in.count(1))
		in.require(t.Name > last && x.covers(t.Name) && len(t.pages) > 0)
		number := int32(0)
		for i := range t.pages {
			step := in.number()
			number += step
			in.require(number >= 0 && (i == 0 || step > 0))
			t.pages[i] = number
		}
		last, x.topics, x.size = t.Name, append(x.topics, t), x.size+t.entrySize()
	}
	return in.end()
}

// maxNameLength is that of a topic's name.
const maxNameLength = 249

func (in *input) name() string {
	name := string(in.bytes())
	in.require(!in.failed && cluster.ValidateTopicName(name) == nil)
	return name
}
