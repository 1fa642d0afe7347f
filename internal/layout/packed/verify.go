package packed

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// This file checks the nodes against each other. A page is the only copy of what it holds, so
// a damaged one takes out its topics. Any other node follows from the rest, and is rebuilt.

// Unusable means that a node other than a page is damaged, and that further damage keeps it from
// being rebuilt. Nothing then says which topics exist, so none may be taken for deleted.
type Unusable struct{ *Damage }

func (u *Unusable) Error() string {
	return u.Damage.Error() + ", and it cannot be rebuilt because other packed nodes are damaged too: put the nodes back, or restore a backup"
}

func decodeState(nodes map[ref]stored) (s state, err error) {
	s = state{pages: map[int32]*page{}, topics: map[string]*Topic{}}
	var lost *Damage
	if s.manifest, err = newestManifest(nodes); err != nil {
		lost = s.fault(manifestRef, stamp{}, err)
		if s.manifest = inferManifest(nodes); s.manifest == nil {
			return s, &Unusable{lost}
		}
	}
	for number := range int32(len(s.tables)) {
		if err := s.loadTable(nodes, number); err != nil {
			return s, err
		}
	}
	for _, x := range s.indexes {
		if err := s.loadIndex(nodes[x.ref()], x); err != nil {
			return s, err
		}
	}
	// Without the manifest, nothing else would show that an index is an older copy too. A
	// damaged page may have held the head that shows it.
	if lost != nil && (s.hasUnlistedHead() || s.hasDamagedPage()) {
		return s, &Unusable{lost}
	}
	addUnlistedPages(s.topics, s.pages)
	s.untidy = append(s.untidy, attach(s.topics, s.pages)...)
	for _, p := range s.pages {
		if p.damage != nil && p.users == 0 {
			p.damage, s.untidy = nil, append(s.untidy, p.ref())
		}
	}
	slices.SortFunc(s.untidy, ref.compare)
	for _, t := range s.topics {
		if lost != nil && t.Damage != nil {
			return s, &Unusable{lost}
		}
	}
	return s, nil
}

func (s *state) fault(r ref, want stamp, cause error) *Damage {
	d := &Damage{Path: r.path(), Cause: cause, want: want}
	s.faults, s.untidy = append(s.faults, d), append(s.untidy, r)
	return d
}

func newestManifest(nodes map[ref]stored) (*manifest, error) {
	m, err := decodeManifest(nodes[manifestRef])
	if err != nil {
		return nil, err
	}
	newest := int64(0)
	for _, node := range nodes {
		newest = max(newest, node.stamp.generation)
	}
	return m, m.checkAge(newest)
}

// checkAge refuses a manifest that is older than a node which was read before it.
func (m *manifest) checkAge(newest int64) error {
	if newest > m.generation {
		return fmt.Errorf("it is an older copy, of generation %d where %d was written", m.generation, newest)
	}
	return nil
}

// inferManifest returns nil unless the tables have no gap, and the indexes cover every name once.
func inferManifest(nodes map[ref]stored) *manifest {
	m := &manifest{}
	for _, r := range sortedRefs(nodes) {
		node := nodes[r]
		switch m.generation = max(m.generation, node.stamp.generation); r.kind {
		case tableKind:
			if node.err != nil || int(r.number) != len(m.tables) {
				return nil
			}
			m.tables = append(m.tables, node.stamp)
		case indexKind:
			x := &index{number: r.number, stamp: node.stamp}
			if node.err != nil || x.decode(node.body) != nil {
				return nil
			}
			m.indexes = append(m.indexes, x)
		}
	}
	slices.SortFunc(m.indexes, func(a, b *index) int { return strings.Compare(a.first, b.first) })
	next := ""
	for i, x := range m.indexes {
		if x.first != next || (x.next == "") != (i == len(m.indexes)-1) {
			return nil
		}
		next = x.next
	}
	if len(m.indexes) == 0 {
		return nil
	}
	return m
}

func (s *state) loadTable(nodes map[ref]stored, number int32) error {
	var t table
	at, want, first := ref{tableKind, number}, s.tables[number], number*pagesPerTable
	if cause := cmp.Or(nodes[at].matches(want), t.decode(nodes[at].body)); cause != nil {
		damage := s.fault(at, want, cause)
		for i := range t {
			t[i] = nodes[ref{pageKind, first + int32(i)}].stamp
		}
		// The manifest has the checksum of what was lost, so the result is no guess.
		if _, got := t.encode(number, want.generation); got != want {
			return &Unusable{damage}
		}
	}
	for i, want := range t {
		if at := (ref{pageKind, first + int32(i)}); want.generation > 0 {
			s.pages[at.number] = loadPage(at.number, want, nodes[at].body, nodes[at].matches(want))
		}
	}
	return nil
}

var errWrongRange = errors.New("it does not cover the names that the manifest says")

// load takes the topics from an index's body. It keeps the range that the manifest gave.
func (x *index) load(body []byte) error {
	read := index{number: x.number, stamp: x.stamp}
	if err := read.decode(body); err != nil {
		return err
	} else if read.first != x.first || read.next != x.next {
		return errWrongRange
	}
	*x = read
	return nil
}

func (s *state) loadIndex(node stored, x *index) error {
	cause := node.matches(x.stamp)
	if cause == nil {
		cause = x.load(node.body)
	}
	if cause != nil {
		damage := s.fault(x.ref(), x.stamp, cause)
		s.inferTopics(x)
		if _, got := x.encode(x.stamp.generation); got != x.stamp {
			return &Unusable{damage}
		}
	}
	for _, t := range x.topics {
		s.topics[t.Name] = t
	}
	return nil
}

// inferTopics fills an index from the pages. A topic exists if its head does.
func (s *state) inferTopics(x *index) {
	found := map[string]*Topic{}
	for _, p := range s.pages {
		for _, r := range p.runs {
			if rival := found[r.topic.Name]; r.first == 0 && x.covers(r.topic.Name) && (rival == nil || rival.serial < r.topic.serial) {
				found[r.topic.Name] = &Topic{Header: r.topic.Header}
			}
		}
	}
	for _, number := range slices.Sorted(maps.Keys(s.pages)) {
		for _, r := range s.pages[number].runs {
			if t := found[r.topic.Name]; t != nil && t.serial == r.topic.serial && r.first < t.Partitions {
				t.addPage(number)
			}
		}
	}
	x.topics, x.size = nil, 0
	for _, name := range slices.Sorted(maps.Keys(found)) {
		x.topics, x.size = append(x.topics, found[name]), x.size+found[name].entrySize()
	}
}

func (t *Topic) addPage(number int32) {
	if i, listed := slices.BinarySearch(t.pages, number); !listed {
		t.pages = slices.Insert(t.pages, i, number)
	}
}

func (s *state) hasUnlistedHead() bool {
	for _, p := range s.pages {
		for _, r := range p.runs {
			if t := s.topics[r.topic.Name]; r.first == 0 && (t == nil || !t.equal(&r.topic.Header)) {
				return true
			}
		}
	}
	return false
}

func (s *state) hasDamagedPage() bool {
	for _, p := range s.pages {
		if p.damage != nil {
			return true
		}
	}
	return false
}

// decode is decodeState for an image, which also knows what the store has held before. So it
// notices nodes that have gone back together, and agree with each other.
func (im *Image) decode() (state, error) {
	s, err := decodeState(im.nodes)
	if err != nil {
		return s, err
	}
	listed := s.branches()
	for _, r := range sortedRefs(im.held) {
		// An index may have been merged into its neighbour, but a table is never removed.
		if now, ok := listed[r]; (ok || r.kind == tableKind) && now.generation < im.held[r].generation {
			return s, &Unusable{&Damage{Path: r.path(), Cause: im.nodes[r].matches(im.held[r]), want: im.held[r]}}
		}
	}
	return s, nil
}

// addUnlistedPages adds, as damaged, the pages that a topic names and no table does.
func addUnlistedPages(topics map[string]*Topic, pages map[int32]*page) {
	for _, t := range topics {
		for _, number := range t.pages {
			if pages[number] == nil {
				pages[number] = loadPage(number, stamp{}, nil, errUnlisted)
			}
		}
	}
}
