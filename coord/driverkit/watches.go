package driverkit

import (
	"cmp"
	"slices"
	"sync"

	"github.com/regent/regent/coord"
)

// Watches is a registry of watches, for one session or for many. The zero value
// is ready, and is safe for concurrent use. It calls the notify functions on the
// caller's goroutine, and holds no lock meanwhile.
type Watches struct {
	mu sync.Mutex
	// byTarget's slices are replaced and never changed, so that they can be read
	// without the lock.
	byTarget  map[target][]*watch
	bySession map[coord.SessionID]map[*watch]struct{}
	added     uint64
}

type target struct {
	path string
	kind coord.WatchKind
}

type watch struct {
	target
	session coord.SessionID
	notify  func()
	order   uint64
}

// Add registers a session's watch, until stop or [Watches.RemoveSession] is
// called.
func (ws *Watches) Add(session coord.SessionID, path string, kind coord.WatchKind, notify func()) (stop func()) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.byTarget == nil {
		ws.byTarget, ws.bySession = map[target][]*watch{}, map[coord.SessionID]map[*watch]struct{}{}
	}
	if ws.bySession[session] == nil {
		ws.bySession[session] = map[*watch]struct{}{}
	}
	ws.added++
	w := &watch{target{path, kind}, session, notify, ws.added}
	ws.byTarget[w.target] = append(slices.Clip(ws.byTarget[w.target]), w)
	ws.bySession[session][w] = struct{}{}
	return func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		ws.remove(w)
	}
}

// RemoveSession removes all of a session's watches.
func (ws *Watches) RemoveSession(session coord.SessionID) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for w := range ws.bySession[session] {
		ws.remove(w)
	}
}

func (ws *Watches) remove(w *watch) {
	delete(ws.bySession[w.session], w)
	if len(ws.bySession[w.session]) == 0 {
		delete(ws.bySession, w.session)
	}
	ws.byTarget[w.target] = slices.DeleteFunc(slices.Clone(ws.byTarget[w.target]), func(other *watch) bool { return other == w })
	if len(ws.byTarget[w.target]) == 0 {
		delete(ws.byTarget, w.target)
	}
}

// Changed notifies the watches that an applied operation concerns. The removal
// of an ephemeral node counts as a delete.
func (ws *Watches) Changed(path string, how coord.OpKind) {
	if how == coord.OpCheck {
		return
	}
	ws.Notify(path, coord.WatchNode)
	if how != coord.OpSet {
		parent, _ := coord.SplitPath(path)
		ws.Notify(path, coord.WatchChildren)
		ws.Notify(parent, coord.WatchChildren)
	}
}

// Notify notifies the watches of one kind on one path. It only compares paths,
// so a driver whose store reports changes under other keys, such as hashes, can
// give those keys to Add and Notify.
func (ws *Watches) Notify(path string, kind coord.WatchKind) {
	ws.mu.Lock()
	due := ws.byTarget[target{path, kind}]
	ws.mu.Unlock()
	for _, w := range due {
		w.notify()
	}
}

// NotifyAll notifies every watch, oldest first. Call it when changes may have
// been missed, once they are being followed again.
func (ws *Watches) NotifyAll() {
	var due []*watch
	ws.mu.Lock()
	for _, watches := range ws.byTarget {
		due = append(due, watches...)
	}
	ws.mu.Unlock()
	slices.SortFunc(due, func(a, b *watch) int { return cmp.Compare(a.order, b.order) })
	for _, w := range due {
		w.notify()
	}
}
