package coord

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// Watch calls notify, meaning "read again", after each change of the given
// kind to a node, which need not exist. The watch is armed when Watch returns:
// read after that, and no change is missed, across reconnects too. Changes may
// be merged, and notify may be called for nothing, from any goroutine.
//
// The watch lasts until ctx or the session ends; neither end is notified.
// Notify must not block or use the session.
func (s *Session) Watch(ctx context.Context, path string, kind WatchKind, notify func()) error {
	if err := ValidatePath(path); err != nil {
		return err
	}
	if notify == nil || (kind != WatchNode && kind != WatchChildren) {
		return fmt.Errorf("%w watch: it needs a known kind and a function to notify", ErrInvalid)
	}
	key := watchKey{path, kind}
	who := &watcher{ctx: ctx, session: s.ctx, notify: notify}
	err := s.read(ctx, func(ctx context.Context) error { return s.watches.add(ctx, s.conn, key, who) })
	if err != nil {
		return fmt.Errorf("watch %s: %w", showPath(path), err)
	}
	return nil
}

type watchKey struct {
	path string
	kind WatchKind
}

// watcher is one call of Watch.
type watcher struct {
	ctx, session context.Context
	notify       func()
	detach       func() bool
}

// sharedWatch is one watch at the driver, for all who asked for it.
type sharedWatch struct {
	armed chan struct{} // closed when the attempt to arm it is over
	stop  func()
	// watchers is replaced, never changed, so that a driver can call fire
	// under any lock of its own.
	watchers atomic.Pointer[[]*watcher]
}

func (w *sharedWatch) fire() {
	for _, who := range *w.watchers.Load() {
		if who.ctx.Err() == nil && who.session.Err() == nil {
			who.notify()
		}
	}
}

// watchSet merges a session's watches. The zero value is ready to use.
type watchSet struct {
	mu     sync.Mutex
	byKey  map[watchKey]*sharedWatch
	closed bool
}

func (ws *watchSet) add(ctx context.Context, conn Conn, key watchKey, who *watcher) error {
	for {
		ws.mu.Lock()
		w := ws.byKey[key]
		switch {
		case ws.closed:
			ws.mu.Unlock()
			return ErrClosed
		case w == nil:
			w = &sharedWatch{armed: make(chan struct{})}
			w.watchers.Store(new([]*watcher))
			if ws.byKey == nil {
				ws.byKey = map[watchKey]*sharedWatch{}
			}
			ws.byKey[key] = w
			ws.mu.Unlock()
			return ws.arm(ctx, conn, key, w, who)
		case w.stop != nil:
			ws.join(key, w, who)
			ws.mu.Unlock()
			return nil
		}
		ws.mu.Unlock()
		select {
		case <-w.armed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (ws *watchSet) arm(ctx context.Context, conn Conn, key watchKey, w *sharedWatch, who *watcher) error {
	defer close(w.armed)
	stop, err := conn.Watch(ctx, key.path, key.kind, w.fire)
	ws.mu.Lock()
	defer ws.mu.Unlock()
	switch {
	case err != nil:
		delete(ws.byKey, key)
		return err
	case ws.closed:
		return ErrClosed
	}
	w.stop = stop
	ws.join(key, w, who)
	return nil
}

// join is called with the lock held.
func (ws *watchSet) join(key watchKey, w *sharedWatch, who *watcher) {
	all := append(slices.Clip(*w.watchers.Load()), who)
	w.watchers.Store(&all)
	who.detach = context.AfterFunc(who.ctx, func() { ws.leave(key, w, who) })
}

func (ws *watchSet) leave(key watchKey, w *sharedWatch, who *watcher) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.closed {
		return
	}
	rest := slices.DeleteFunc(slices.Clone(*w.watchers.Load()), func(other *watcher) bool { return other == who })
	w.watchers.Store(&rest)
	if len(rest) == 0 {
		delete(ws.byKey, key)
		w.stop()
	}
}

// close lets go of the watchers. Closing the connection ends the driver's side.
func (ws *watchSet) close() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.closed = true
	for _, w := range ws.byKey {
		for _, who := range *w.watchers.Load() {
			who.detach()
		}
	}
	ws.byKey = nil
}
