package packed

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/regent/regent/coord"
)

// View is some topics, as a reader found them while the controller may have been writing. A topic
// that was asked for and is not in it did not exist: a verified index has said so.
type View struct {
	Topics map[string]*Topic
	// Faults lists the damaged nodes, other than pages, that the reader had to rebuild.
	Faults []*Damage
	// guards has, for each topic, a check that fails once it has been deleted.
	guards map[string]coord.Op
}

// Guard returns a check that fails if a topic of a view from [Find] has been deleted since. It
// may also fail because of another topic.
func (v *View) Guard(name string) coord.Op { return v.guards[name] }

// List returns every topic, without its partitions.
func List(src Source) (*View, error) { return (&lookup{src: src, all: true}).run(nil) }

// Find returns the named topics, without their partitions.
func Find(src Source, names []string) (*View, error) { return (&lookup{src: src}).run(names) }

// Read returns the named topics. It reads only the nodes on the way to them, and every table if one
// is absent, unless one of those other than a page is damaged.
func Read(src Source, names []string) (*View, error) {
	return (&lookup{src: src, pages: true}).run(names)
}

// lookup reads parents before their children. So a child may be newer than its parent says, but
// is never older. One that is gone, or no longer fits, may have been changed in between, so it
// counts as damaged only if a second pass expects the same of it.
type lookup struct {
	src        Source
	all, pages bool
	view       View
	// newest is the highest generation of any node that was read.
	newest int64
}

func (l *lookup) run(names []string) (*View, error) {
	l.view = View{Topics: map[string]*Topic{}, guards: map[string]coord.Op{}}
	var lastFault *Damage
	for range maxPasses {
		if len(names) == 0 && !l.all {
			return &l.view, nil
		}
		found, err := l.pass(names)
		if fault, ok := errors.AsType[*Damage](err); ok {
			if fault.same(lastFault) {
				return l.readEverything(names)
			}
			lastFault = fault
			continue
		} else if err != nil {
			return nil, err
		}
		if l.all {
			l.view.Topics = found
			return &l.view, nil
		}
		names = l.take(names, found)
	}
	return nil, ErrBusy
}

// take adds what a pass has found to the view, and returns the names that need another.
func (l *lookup) take(names []string, found map[string]*Topic) (again []string) {
	for _, name := range names {
		t, before := found[name], l.view.Topics[name]
		if t == nil {
			delete(l.view.Topics, name)
			continue
		}
		if l.view.Topics[name] = t; t.Damage != nil && (before == nil || !before.equal(&t.Header) || !t.Damage.same(before.Damage)) {
			again = append(again, name)
		}
	}
	return again
}

func (l *lookup) readEverything(names []string) (*View, error) {
	var im Image
	if _, err := im.Sync(l.src); err != nil {
		return nil, err
	}
	if l.view.Faults = im.faults; l.all {
		l.view.Topics = im.topics
		return &l.view, nil
	}
	for _, name := range names {
		delete(l.view.Topics, name)
		if t := im.topics[name]; t != nil {
			at := im.indexes[im.position(name)].ref()
			if !im.nodes[at].exists {
				at = manifestRef
			}
			l.view.Topics[name], l.view.guards[name] = t, coord.Check(at.path(), im.nodes[at].version)
		}
	}
	return &l.view, nil
}

// pass fails with a [*Damage] if a node other than a page does not fit.
func (l *lookup) pass(names []string) (map[string]*Topic, error) {
	m, err := l.manifest()
	if err != nil {
		return nil, err
	}
	topics, err := l.topics(m, names)
	if err != nil {
		return nil, err
	}
	// The manifest and an index may both be from before a topic's creation, which also wrote a table.
	absence := l.all || slices.ContainsFunc(names, func(name string) bool { return topics[name] == nil })
	tables, err := l.tables(m, topics, absence)
	if err == nil && l.pages {
		err = l.attachPages(tables, topics)
	}
	if err != nil || l.newest <= m.generation {
		return topics, err
	}
	_, err = l.manifest() // Unless it has moved on too, it is an older copy.
	return topics, err
}

func (l *lookup) manifest() (*manifest, error) {
	nodes, err := fetch(l.src, []ref{manifestRef})
	if err != nil {
		return nil, err
	}
	m, cause := decodeManifest(nodes[0])
	if cause == nil {
		cause = m.checkAge(l.newest)
	}
	if cause != nil {
		return nil, &Damage{Path: Manifest, Cause: cause, want: nodes[0].stamp}
	}
	return m, nil
}

// accept returns why a node cannot be the one that its parent listed, nor a later one.
func (l *lookup) accept(node stored, want stamp) error {
	if l.newest = max(l.newest, node.stamp.generation); node.stamp.generation > want.generation {
		return nil
	}
	return node.matches(want)
}

func (l *lookup) topics(m *manifest, names []string) (map[string]*Topic, error) {
	indexes := m.indexes
	if !l.all {
		needed := map[*index]bool{}
		for _, name := range names {
			needed[m.indexes[m.position(name)]] = true
		}
		indexes = slices.DeleteFunc(slices.Clone(indexes), func(x *index) bool { return !needed[x] })
	}
	refs := make([]ref, len(indexes))
	for i, x := range indexes {
		refs[i] = x.ref()
	}
	nodes, err := fetch(l.src, refs)
	if err != nil {
		return nil, err
	}
	topics, versions := make(map[string]*Topic, len(names)), map[*index]coord.Version{}
	for i, x := range indexes {
		if cause := cmp.Or(l.accept(nodes[i], x.stamp), x.load(nodes[i].body)); cause != nil {
			return nil, &Damage{Path: x.ref().path(), Cause: cause, want: x.stamp}
		}
		if versions[x] = nodes[i].version; l.all {
			for _, t := range x.topics {
				topics[t.Name] = t
			}
		}
	}
	for _, name := range names {
		x := m.indexes[m.position(name)]
		if i, found := x.search(name); found {
			if topics[name] = x.topics[i]; !l.pages {
				l.view.guards[name] = coord.Check(x.ref().path(), versions[x])
			}
		}
	}
	return topics, nil
}

// tables reads those that list the topics' pages, or else all.
func (l *lookup) tables(m *manifest, topics map[string]*Topic, all bool) (map[ref]*table, error) {
	tables := map[ref]*table{}
	if all {
		for number := range int32(len(m.tables)) {
			tables[ref{tableKind, number}] = new(table)
		}
	} else if l.pages {
		for _, t := range topics {
			for _, number := range t.pages {
				if at := (ref{tableKind, number / pagesPerTable}); tables[at] == nil && int(at.number) < len(m.tables) {
					tables[at] = new(table)
				}
			}
		}
	}
	refs := sortedRefs(tables)
	nodes, err := fetch(l.src, refs)
	if err != nil {
		return nil, err
	}
	for i, at := range refs {
		want := m.tables[at.number]
		if cause := cmp.Or(l.accept(nodes[i], want), tables[at].decode(nodes[i].body)); cause != nil {
			return nil, &Damage{Path: at.path(), Cause: cause, want: want}
		}
	}
	return tables, nil
}

func (l *lookup) attachPages(tables map[ref]*table, topics map[string]*Topic) error {
	wanted := map[ref]stamp{}
	for _, t := range topics {
		for _, number := range t.pages {
			if listing := tables[ref{tableKind, number / pagesPerTable}]; listing != nil {
				wanted[ref{pageKind, number}] = listing[number%pagesPerTable]
			}
		}
	}
	maps.DeleteFunc(wanted, func(_ ref, want stamp) bool { return want.generation == 0 })
	refs := sortedRefs(wanted)
	nodes, err := fetch(l.src, refs)
	if err != nil {
		return err
	}
	pages := make(map[int32]*page, len(refs))
	for i, at := range refs {
		pages[at.number] = loadPage(at.number, wanted[at], nodes[i].body, l.accept(nodes[i], wanted[at]))
	}
	addUnlistedPages(topics, pages)
	attach(topics, pages)
	return nil
}
