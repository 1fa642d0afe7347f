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
// the read that follows leaves no gap. A stopped watch is removed at the server,
// which would otherwise keep it until it fires: on a deleted node, for ever.
type watches struct {
	wake chan struct{}

	mu      sync.Mutex
	notify  map[watchKey]func()
	spent   map[watchKey]struct{}
	stopped map[string]struct{} // paths on which the server may hold a watch too many
}

func newWatches() *watches {
	return &watches{
		wake: make(chan struct{}, 1), notify: map[watchKey]func(){},
		spent: map[watchKey]struct{}{}, stopped: map[string]struct{}{},
	}
}

func (w *watches) lookup(key watchKey) func() {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.notify[key]
}

func (w *watches) on(path string) (node, children bool) {
	return w.lookup(watchKey{path, coord.WatchNode}) != nil, w.lookup(watchKey{path, coord.WatchChildren}) != nil
}

// flagRead sets the watch flag on a read of a watched path, as it goes to the server. The library
// would do that too, but it then keeps a channel that cannot be removed, and restores the watch
// after a reconnect from a transaction id that it reads without a lock.
func (w *watches) flagRead(op uint32, request []byte) []byte {
	flagAt := len(request) - 1
	if node, children := w.on(string(request[pathAt:flagAt])); children || node && op == opExists {
		return append(request[:flagAt:flagAt], 1)
	}
	return request
}

// swapRemoval turns a plain delete, which the driver has no other use for, into the removal of the
// watches on its path that are not needed now. The library lacks that request, and the two have the
// same fields. Deciding here, in the order of the connection, keeps a removal from overtaking a new
// watch on the same path.
func (w *watches) swapRemoval(request []byte) []byte {
	const childWatches, allWatches = 1, 3
	typeAt := len(request) - 4
	op, watchType := uint32(opRemoveWatches), uint32(allWatches)
	switch node, children := w.on(string(request[pathAt:typeAt])); {
	case children: // it needs both types, so this request only asks
		op = opCheckWatches
	case node:
		watchType = childWatches
	}
	request = slices.Clone(request)
	order.PutUint32(request[opAt:], op)
	order.PutUint32(request[typeAt:], watchType)
	return request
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
		w.signal()
	}
}

func (w *watches) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *watches) takeWork() (spent []watchKey, stopped []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	spent, stopped = slices.Collect(maps.Keys(w.spent)), slices.Collect(maps.Keys(w.stopped))
	clear(w.spent)
	clear(w.stopped)
	return spent, stopped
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
		w.stopped[path] = struct{}{}
		w.signal()
	}
	if err := c.arm(ctx, key); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

// arm makes the reads on which flagRead sets the watch flag.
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

// maintainWatches arms spent watches again and removes stopped ones, until the link ends.
func (c *conn) maintainWatches() {
	ctx := c.link.life
	for {
		select {
		case <-c.watches.wake:
		case <-ctx.Done():
			return
		}
		spent, stopped := c.watches.takeWork()
		armed := c.rearm(ctx, spent)
		c.removeWatches(ctx, stopped)
		if !armed {
			select {
			case <-time.After(rearmPause):
			case <-ctx.Done():
			}
		}
	}
}

// rearm arms and notifies watches. If it returns false, some are still spent.
func (c *conn) rearm(ctx context.Context, keys []watchKey) bool {
	w := c.watches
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
	return err == nil && !denied.Load()
}

// removeWatches sends the deletes that swapRemoval turns into removals. None is repeated: it fails
// only if there is no such watch or the connection is lost, and watches go with the connection.
func (c *conn) removeWatches(ctx context.Context, paths []string) {
	const noSuchVersion = -2 // so that the request could never delete anything
	if c.driver.noRemoveWatches.Load() {
		return
	}
	_ = each(ctx, len(paths), parallelReads, func(i int) error {
		return c.read(ctx, func() error {
			if tooOld(c.link.client.Delete(paths[i], noSuchVersion)) { // before 3.5
				c.driver.noRemoveWatches.Store(true)
			}
			return nil
		})
	})
}
