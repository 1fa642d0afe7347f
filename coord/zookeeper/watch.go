package zookeeper

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/regent/regent/coord"
)

const rearmPause = 250 * time.Millisecond

type watchKey struct {
	path string
	kind coord.WatchKind
}

// watches makes lasting watches of ZooKeeper's, which fire once and go with
// the connection. A spent watch is armed again first and notified second, so
// the read that follows leaves no gap. The server forgets a stopped watch when
// it next fires.
type watches struct {
	wake chan struct{}

	mu     sync.Mutex
	notify map[watchKey]func()
	spent  map[watchKey]struct{}
}

func newWatches() *watches {
	return &watches{wake: make(chan struct{}, 1), notify: map[watchKey]func(){}, spent: map[watchKey]struct{}{}}
}

func (w *watches) lookup(key watchKey) func() {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.notify[key]
}

func (w *watches) onChildren(path string) bool {
	return w.lookup(watchKey{path, coord.WatchChildren}) != nil
}

func (w *watches) fired(e zk.Event) {
	if e.Type != zk.EventNodeChildrenChanged {
		w.spend(watchKey{e.Path, coord.WatchNode})
	}
	if e.Type != zk.EventNodeDataChanged {
		w.spend(watchKey{e.Path, coord.WatchChildren})
	}
}

// lost spends every watch, for a new connection.
func (w *watches) lost() {
	w.mu.Lock()
	keys := slices.Collect(maps.Keys(w.notify))
	w.mu.Unlock()
	w.spend(keys...)
}

func (w *watches) spend(keys ...watchKey) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, key := range keys {
		if w.notify[key] != nil {
			w.spent[key] = struct{}{}
		}
	}
	if len(w.spent) > 0 {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

func (w *watches) takeSpent() []watchKey {
	w.mu.Lock()
	defer w.mu.Unlock()
	keys := slices.Collect(maps.Keys(w.spent))
	clear(w.spent)
	return keys
}

func (c *conn) Watch(ctx context.Context, path string, kind coord.WatchKind, notify func()) (func(), error) {
	w, key := c.watches, watchKey{path, kind}
	w.mu.Lock()
	w.notify[key] = notify
	w.mu.Unlock()
	stop := func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.notify, key)
		delete(w.spent, key)
	}
	if err := c.arm(ctx, key); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

// arm makes the reads on which socket.Write sets the watch flag.
func (c *conn) arm(ctx context.Context, key watchKey) error {
	return c.read(ctx, func() error {
		for {
			if key.kind == coord.WatchChildren {
				if _, _, err := c.link.client.Children(key.path); !errors.Is(err, zk.ErrNoNode) {
					return err
				}
			}
			exists, _, err := c.link.client.Exists(key.path)
			if err != nil || !exists || key.kind == coord.WatchNode {
				return err
			}
		}
	})
}

// rearm serves spent watches until the link ends.
func (c *conn) rearm() {
	w, ctx := c.watches, c.link.life
	for {
		select {
		case <-w.wake:
		case <-ctx.Done():
			return
		}
		keys := w.takeSpent()
		var denied atomic.Bool
		err := each(ctx, len(keys), parallelReads, func(i int) error {
			err := c.arm(ctx, keys[i])
			if errors.Is(err, coord.ErrDenied) { // the watcher's read will say so
				denied.Store(true)
				w.spend(keys[i])
			} else if err != nil {
				return err
			}
			if notify := w.lookup(keys[i]); notify != nil {
				notify()
			}
			return nil
		})
		if err != nil {
			w.spend(keys...)
		}
		if err != nil || denied.Load() {
			select {
			case <-time.After(rearmPause):
			case <-ctx.Done():
			}
		}
	}
}
