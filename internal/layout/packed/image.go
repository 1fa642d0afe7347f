package packed

import (
	"errors"
	"maps"
	"slices"

	"github.com/regent/regent/internal/meta"
)

// ErrBusy means that the layout changed during each of many attempts to read it.
var ErrBusy = errors.New("the packed nodes keep changing while they are read")

// maxPasses bounds those attempts.
const maxPasses = 100

// Image is the whole layout in memory, at about the size that it has in the store. The zero
// Image is ready for [Image.Sync]. It is not safe for concurrent use.
type Image struct {
	// nodes has what was last read or written. It is nil until all has been read.
	nodes map[ref]stored
	// suspects may differ from that although the manifest does not: they are damaged, or a
	// transaction that wrote them was refused.
	suspects []ref
	// held has the stamps of the tables and indexes as they were last verified or written.
	held map[ref]stamp
	// state follows from the nodes, unless stale is set. A [Writer] changes it first.
	state
	stale bool
}

// state is the layout, decoded.
type state struct {
	*manifest
	pages  map[int32]*page
	topics map[string]*Topic
	// faults lists the tables and indexes, or the manifest, that had to be rebuilt.
	faults []*Damage
	// untidy lists those, and the pages that hold leftovers of an unfinished change.
	untidy []ref
	// open is a page number below which no page has much room.
	open int32
}

// Sync brings the image up to date, and returns the topics that someone else has changed, or
// that have been damaged or repaired. When nothing has happened, it costs one read.
//
// It fails with an [*Unusable] if the nodes do not show which topics there are.
func (im *Image) Sync(src Source) (changed []string, err error) {
	before := im.topics
	if im.nodes != nil {
		intact := !im.stale
		moved, err := im.catchUp(src, im.suspects)
		if err != nil || !moved && !im.stale {
			return nil, err
		}
		if intact {
			if changed, ok := im.follow(); ok {
				return changed, nil
			}
		}
		if next, err := im.decode(); err == nil && len(next.faults) == 0 {
			return im.adopt(next, before), nil
		}
	}
	// Only a listing shows the nodes that a damaged manifest does not name.
	im.nodes = map[ref]stored{}
	next, err := im.load(src)
	if err != nil {
		im.nodes = nil
		return nil, err
	}
	return im.adopt(next, before), nil
}

func (im *Image) load(src Source) (state, error) {
	names, err := src.Children(Folder)
	if err != nil {
		return state{}, err
	}
	var refs []ref
	for _, name := range names {
		if r, ok := parseRef(name); ok {
			refs = append(refs, r)
		}
	}
	if _, err := im.catchUp(src, refs); err != nil {
		return state{}, err
	}
	return im.decode()
}

func (im *Image) adopt(next state, before map[string]*Topic) (changed []string) {
	im.state, im.stale, im.suspects, im.held = next, false, nil, next.branches()
	for _, p := range im.pages {
		if p.damage != nil {
			im.suspects = append(im.suspects, p.ref())
		}
	}
	slices.SortFunc(im.suspects, ref.compare)
	for name, was := range before {
		if now := im.topics[name]; now == nil || now.Revision() != was.Revision() {
			changed = append(changed, name)
		}
	}
	slices.Sort(changed)
	return changed
}

// catchUp reads the manifest, the given nodes, and all that differ from what their parent lists.
// It ends when the manifest has stood still during that, so a node that still differs is damaged.
func (im *Image) catchUp(src Source, also []ref) (moved bool, err error) {
	if moved, err = im.read(src, append([]ref{manifestRef}, also...)); err != nil || !moved && !im.stale {
		return moved, err
	}
	im.stale = true
	for range maxPasses {
		for _, outdated := range []func() []ref{im.outdatedBranches, im.outdatedPages} {
			if _, err := im.read(src, outdated()); err != nil {
				return true, err
			}
		}
		if again, err := im.read(src, []ref{manifestRef}); err != nil || !again {
			return true, err
		}
	}
	return true, ErrBusy
}

// read reports whether any of the nodes has changed.
func (im *Image) read(src Source, refs []ref) (changed bool, err error) {
	found, err := fetch(src, refs)
	for i, now := range found {
		if was := im.nodes[refs[i]]; was.exists == now.exists && was.version == now.version && was.stamp == now.stamp {
			continue
		}
		if changed = true; now.exists {
			im.nodes[refs[i]] = now
		} else {
			delete(im.nodes, refs[i])
		}
	}
	return changed, err
}

// differing returns the nodes of some kinds that are not held as they are listed.
func (im *Image) differing(listed map[ref]stamp, kinds ...kind) (refs []ref) {
	for r := range im.nodes {
		if _, ok := listed[r]; !ok && slices.Contains(kinds, r.kind) {
			refs = append(refs, r)
		}
	}
	for r, want := range listed {
		if im.nodes[r].stamp != want {
			refs = append(refs, r)
		}
	}
	slices.SortFunc(refs, ref.compare)
	return refs
}

func (im *Image) outdatedBranches() []ref {
	m, err := decodeManifest(im.nodes[manifestRef])
	if err != nil {
		return nil
	}
	return im.differing(m.branches(), tableKind, indexKind)
}

// branches returns the stamps of the tables and indexes.
func (m *manifest) branches() map[ref]stamp {
	listed := map[ref]stamp{}
	for i, s := range m.tables {
		listed[ref{tableKind, int32(i)}] = s
	}
	for _, x := range m.indexes {
		listed[x.ref()] = x.stamp
	}
	return listed
}

func (im *Image) outdatedPages() []ref {
	listed := map[ref]stamp{}
	for r, node := range im.nodes {
		if r.kind != tableKind {
			continue
		}
		if t := new(table); t.decode(node.body) == nil {
			for i, s := range t {
				if s.generation > 0 {
					listed[ref{pageKind, r.number*pagesPerTable + int32(i)}] = s
				}
			}
		}
	}
	return im.differing(listed, pageKind)
}

// Topic returns a topic, or nil if there is none of that name.
func (im *Image) Topic(name string) *Topic { return im.topics[name] }

// Len returns the number of topics.
func (im *Image) Len() int { return len(im.topics) }

// Names returns those of all topics, sorted.
func (im *Image) Names() []string {
	names := make([]string, 0, len(im.topics))
	for _, x := range im.indexes {
		for _, t := range x.topics {
			names = append(names, t.Name)
		}
	}
	return names
}

// Faults returns the nodes other than pages that were found damaged, and were rebuilt in
// memory. The next [Writer] stores them.
func (im *Image) Faults() []*Damage { return im.faults }

// Current reports whether the image is as the store was at the last [Image.Sync] or write.
func (im *Image) Current() bool { return im.nodes != nil && !im.stale }

// States looks up partitions' states.
func (im *Image) States(parts []meta.StateRead) []meta.StoredState {
	var (
		states = make([]meta.StoredState, len(parts))
		lists  arena
		at     cursor
		t      *Topic
	)
	for i := range parts {
		p, s := &parts[i], &states[i]
		if t == nil || t.Name != p.Topic {
			if t = im.topics[p.Topic]; t == nil {
				continue
			}
		}
		switch r, found := at.seek(t, p.Partition); {
		case !found && int32(p.Partition) < t.Partitions:
			s.Damage = meta.Hidden{Cause: t.Damage.Cause}
		case len(r.state) > 0:
			extra, _ := lists.state(r.state, &s.State) // Records are checked before they are kept.
			s.Presence, s.Extra = meta.Present, meta.Extra(extra)
		}
	}
	return states
}

func sortedRefs[V any](m map[ref]V) []ref { return slices.SortedFunc(maps.Keys(m), ref.compare) }
