package conformance_test

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/regent/regent/conformance"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/harness"
)

// mutant is the memory backend with one mistake, and the rule that must catch it.
type mutant struct {
	rule  int
	name  string
	twist func(c *twisted)
}

// twisted is a connection whose methods can be replaced. Right is the one that it started as.
type twisted struct {
	right coord.Conn
	*world
	dialWith func(ctx context.Context, timeout time.Duration) (coord.Conn, error)

	info      coord.ConnInfo
	heartbeat func(context.Context) error
	get       func(context.Context, []string) ([]coord.Node, error)
	children  func(context.Context, string) ([]string, error)
	commit    func(context.Context, []coord.Op) ([]coord.Result, error)
	settle    func(context.Context) error
	watch     func(context.Context, string, coord.WatchKind, func()) (func(), error)
	end       func(context.Context) error
	close     func()
}

// world is what a mutant's connections share.
type world struct {
	notes   sync.Map
	counter atomic.Int64
	lock    chan struct{}         // held by whoever has put something into it
	over    chan struct{}         // closed when a pinned mutant's test is
	expire  func(coord.SessionID) // acts at the store, whatever the state of the link

	mu        sync.Mutex
	onCrash   []func()
	onRestart []func()
	onCompact []func()
}

// keptFor returns the value that was first noted under a key, until a time after that.
func (w *world) keptFor(d time.Duration, key, value any) any {
	kept, old := w.notes.LoadOrStore(key, value)
	if !old {
		time.AfterFunc(d, func() { w.notes.Delete(key) })
	}
	return kept
}

func (w *world) after(event *[]func(), f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*event = append(*event, f)
}

func (w *world) hook(event *[]func(), hook func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		err := hook(ctx)
		w.mu.Lock()
		due := *event
		*event = nil
		w.mu.Unlock()
		for _, f := range due {
			f()
		}
		return err
	}
}

func (m mutant) harness() conformance.Harness {
	h, _ := m.harnessAndWorld()
	return h
}

func (m mutant) harnessAndWorld() (conformance.Harness, *world) {
	w := &world{lock: make(chan struct{}, 1), over: make(chan struct{})}
	h := harness.Memory(func(d coord.Driver) coord.Driver { return twistedDriver{d, w, m.twist} })
	h.Restart, h.Failover = w.hook(&w.onRestart, h.Restart), w.hook(&w.onRestart, h.Failover)
	h.Crash, h.Compact = w.hook(&w.onCrash, h.Crash), w.hook(&w.onCompact, h.Compact)
	w.expire = func(id coord.SessionID) { _ = h.Expire(context.Background(), id) }
	return h, w
}

type twistedDriver struct {
	coord.Driver
	world *world
	twist func(*twisted)
}

func (d twistedDriver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	right, err := d.Driver.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	c := &twisted{world: d.world, dialWith: func(ctx context.Context, timeout time.Duration) (coord.Conn, error) {
		return d.Driver.Dial(ctx, coord.SessionConfig{Timeout: timeout, Logger: cfg.Logger})
	}}
	c.use(right)
	d.twist(c)
	return c, nil
}

// use makes every method that of the given connection.
func (c *twisted) use(right coord.Conn) {
	c.right, c.info, c.heartbeat, c.get, c.children = right, right.Info(), right.Heartbeat, right.Get, right.Children
	c.commit, c.settle, c.watch, c.end, c.close = right.Commit, right.Settle, right.Watch, right.End, right.Close
}

func (c *twisted) Info() coord.ConnInfo                       { return c.info }
func (c *twisted) Heartbeat(ctx context.Context) error        { return c.heartbeat(ctx) }
func (c *twisted) Settle(ctx context.Context) error           { return c.settle(ctx) }
func (c *twisted) Server(ctx context.Context) (string, error) { return c.right.Server(ctx) }
func (c *twisted) End(ctx context.Context) error              { return c.end(ctx) }
func (c *twisted) Close()                                     { c.close() }

func (c *twisted) Get(ctx context.Context, paths []string) ([]coord.Node, error) {
	return c.get(ctx, paths)
}

func (c *twisted) Children(ctx context.Context, path string) ([]string, error) {
	return c.children(ctx, path)
}

func (c *twisted) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	return c.commit(ctx, ops)
}

func (c *twisted) Watch(ctx context.Context, path string, kind coord.WatchKind, notify func()) (func(), error) {
	return c.watch(ctx, path, kind, notify)
}

// node reads what the store really holds.
func (c *twisted) node(ctx context.Context, path string) coord.Node {
	if nodes, err := c.right.Get(ctx, []string{path}); err == nil {
		return nodes[0]
	}
	return coord.Node{}
}

// rewrite changes each operation on its way to the store.
func (c *twisted) rewrite(change func(ctx context.Context, op *coord.Op)) {
	c.commit = func(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
		changed := make([]coord.Op, len(ops))
		for i, op := range ops {
			change(ctx, &op)
			changed[i] = op
		}
		return c.right.Commit(ctx, changed)
	}
}

// misread changes each node on its way from the store.
func (c *twisted) misread(change func(path string, n *coord.Node)) {
	c.get = func(ctx context.Context, paths []string) ([]coord.Node, error) {
		nodes, err := c.right.Get(ctx, paths)
		if err != nil {
			return nil, err
		}
		for i := range nodes {
			change(paths[i], &nodes[i])
		}
		return nodes, nil
	}
}

// misreport changes the error of a commit that failed.
func (c *twisted) misreport(change func(ctx context.Context, ops []coord.Op, err error) ([]coord.Result, error)) {
	c.commit = func(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
		results, err := c.right.Commit(ctx, ops)
		if err != nil {
			return change(ctx, ops, err)
		}
		return results, nil
	}
}

// applied calls then for each operation of a commit that succeeded.
func (c *twisted) applied(then func(ctx context.Context, op coord.Op)) {
	commit := c.commit
	c.commit = func(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
		results, err := commit(ctx, ops)
		if err != nil {
			return nil, err
		}
		for i, op := range ops {
			op.Path = results[i].Path
			then(ctx, op)
		}
		return results, nil
	}
}

// filter gives each watch a function that says whether a notification gets through.
func (c *twisted) filter(newFilter func(path string, kind coord.WatchKind) func() bool) {
	c.watch = func(ctx context.Context, path string, kind coord.WatchKind, notify func()) (func(), error) {
		pass := newFilter(path, kind)
		return c.right.Watch(ctx, path, kind, func() {
			if pass() {
				notify()
			}
		})
	}
}

// split commits ops in transactions of the given size.
func (c *twisted) split(ctx context.Context, ops []coord.Op, size int, between func()) (all []coord.Result, _ error) {
	for start := 0; start < len(ops); start += size {
		if start > 0 {
			between()
		}
		results, err := c.right.Commit(ctx, ops[start:min(start+size, len(ops))])
		if refusal := refusalOf(err); refusal != nil {
			refusal.Index += start
		}
		if err != nil {
			return nil, err
		}
		all = append(all, results...)
	}
	return all, nil
}

// relist changes each list of children on its way from the store.
func (c *twisted) relist(change func(path string, names []string) []string) {
	c.children = func(ctx context.Context, path string) ([]string, error) {
		names, err := c.right.Children(ctx, path)
		if err != nil {
			return nil, err
		}
		return change(path, names), nil
	}
}

// refuseIf turns some transactions down as too large.
func (c *twisted) refuseIf(tooLarge func([]coord.Op) bool) {
	c.commit = func(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
		if tooLarge(ops) {
			return nil, coord.ErrTooLarge
		}
		return c.right.Commit(ctx, ops)
	}
}

// commitAsAnother commits through a session that outlives the test.
func (c *twisted) commitAsAnother(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	other, err := c.dialWith(ctx, time.Hour)
	if err != nil {
		return nil, err
	}
	return other.Commit(ctx, ops)
}

// endsByDeleting has End delete the paths, whoever owns them by then.
func (c *twisted) endsByDeleting(paths *sync.Map) {
	c.end = func(ctx context.Context) error {
		for path := range paths.Range {
			_, _ = c.right.Commit(ctx, []coord.Op{coord.Delete(path.(string), coord.AnyVersion)})
		}
		return c.right.End(ctx)
	}
}
