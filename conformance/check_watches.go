package conformance

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/regent/regent/coord"
)

// follower uses a watch as the controller does: it reads once, and again when notified. As a
// watch may fire for nothing, what the follower ends up knowing is all that can be judged.
type follower struct {
	t    *trial
	what string
	view atomic.Pointer[string]
}

const (
	viewMissing = "missing"
	viewEmpty   = "[]"
)

func (t *trial) follow(ctx context.Context, s *coord.Session, path string, kind coord.WatchKind) *follower {
	f := &follower{t: t, what: fmt.Sprintf("what a %v watcher of %s reads when notified", kind, path)}
	read := func() {
		view := t.view(s, path, kind)
		f.view.Store(&view)
	}
	notified := make(chan struct{}, 1)
	t.watch(ctx, s, path, kind, func() {
		select {
		case notified <- struct{}{}:
		default:
		}
	})
	read()
	t.spawn(func() {
		for {
			select {
			case <-notified:
				read()
			case <-ctx.Done():
				return
			}
		}
	})
	return f
}

func (t *trial) watch(ctx context.Context, s *coord.Session, path string, kind coord.WatchKind, notify func()) {
	t.must("watch "+path, t.available(func() error { return s.Watch(ctx, path, kind, notify) }))
}

// view is a node's text or its list of children.
func (t *trial) view(s *coord.Session, path string, kind coord.WatchKind) string {
	if kind == coord.WatchNode {
		if n := t.get(s, path); n.Exists {
			return string(n.Data)
		}
		return viewMissing
	}
	names, err := t.list(s, path)
	if errors.Is(err, coord.ErrNoNode) {
		return viewMissing
	}
	t.must("list "+path, err)
	return "[" + strings.Join(names, " ") + "]"
}

func (f *follower) sees(view string) {
	eventually(f.t, f.what, view, func() string { return *f.view.Load() })
}

// after commits, and waits for the follower to know.
func (f *follower) after(s *coord.Session, view string, ops ...coord.Op) {
	f.t.commit(s, ops...)
	f.sees(view)
}

func nodeWatch(t *trial) {
	s, other := t.connect(), t.connect()
	f := t.follow(t.ctx, s, "/p/n", coord.WatchNode) // not even the root exists yet
	for _, writer := range []*coord.Session{other, s} {
		f.after(writer, "1", create("/p", ""), create("/p/n", "1"))
		f.after(writer, "2", put("/p/n", "2"))
		f.after(writer, "3", put("/p/n", "3"))
		f.after(writer, viewMissing, remove("/p/n"), remove("/p"))
	}
	f.after(other, "", create("/p", ""), ephemeral("/p/n"))
	t.closeSession(other)
	f.sees(viewMissing)
}

func childrenWatch(t *trial) {
	s, other := t.connect(), t.connect()
	root := t.follow(t.ctx, s, "/", coord.WatchChildren)
	f := t.follow(t.ctx, s, "/p", coord.WatchChildren)
	for _, writer := range []*coord.Session{other, s} {
		f.after(writer, viewEmpty, create("/p", ""))
		root.sees("[p]")
		f.after(writer, "[a]", create("/p/a", ""))
		t.commit(writer, put("/p", "this must not use the watch up"))
		f.after(writer, "[b]", create("/p/b", ""), remove("/p/a"))
		f.after(writer, viewEmpty, remove("/p/b"))
		f.after(writer, viewMissing, remove("/p"))
		root.sees(viewEmpty)
	}
	f.after(other, "[e]", create("/p", ""), ephemeral("/p/e"))
	t.closeSession(other)
	f.sees(viewEmpty)
}

func armedOnReturn(t *trial) {
	s, writer := t.connect(), t.connect()
	for i := range 12 {
		path := fmt.Sprint("/", i)
		var notified atomic.Bool
		t.watch(t.ctx, s, path, coord.WatchKind(i%2), func() { notified.Store(true) })
		t.commit(writer, create(path, ""))
		eventually(t, "a notification of a change made right after Watch returned", true, notified.Load)
	}
}

func bursts(t *trial) {
	s, writer := t.connect(), t.connect()
	t.commit(s, create("/n", ""))
	node, children := t.follow(t.ctx, s, "/n", coord.WatchNode), t.follow(t.ctx, s, "/n", coord.WatchChildren)
	for _, length := range []int{2, 3, 30} {
		t.together(length, func(i int) {
			child := fmt.Sprint("/n/", i)
			t.commit(writer, put("/n", "passing"), create(child, ""))
			t.commit(writer, remove(child))
		})
		t.pause(time.Millisecond)
		last := fmt.Sprint("last", length)
		node.after(writer, last, put("/n", last), create("/n/"+last, ""))
		children.sees("[" + last + "]")
		children.after(writer, viewEmpty, remove("/n/"+last))
	}
}

func manyWatches(t *trial) {
	const count, armers = 300, 10
	s, writer := t.connect(), t.connect()
	var creates, sets []coord.Op
	for i := range count {
		creates, sets = append(creates, create(fmt.Sprint("/", i), "1")), append(sets, put(fmt.Sprint("/", i), "2"))
	}
	followers := make([]*follower, count)
	t.together(armers, func(first int) {
		for i := first; i < count; i += armers {
			followers[i] = t.follow(t.ctx, s, creates[i].Path, coord.WatchNode)
		}
	})
	for _, ops := range [][]coord.Op{creates, sets} {
		t.commitAll(writer, ops)
		for i, f := range followers {
			f.sees(string(ops[i].Data))
		}
	}
}

// watchAcross has an outage come between a watcher and changes of every kind, which outage makes
// by calling change. The watches must report them, and go on working.
func (t *trial) watchAcross(outage func(watcher *coord.Session, l link, change func())) {
	writer := t.connect()
	s, l := t.connectLinked(longTimeout)
	t.commit(s, create("/set", "0"), create("/deleted", ""), create("/parent", ""), create("/parent/old", ""), create("/quiet", ""))
	node := func(path string) *follower { return t.follow(t.ctx, s, path, coord.WatchNode) }
	set, deleted, created, quiet := node("/set"), node("/deleted"), node("/created"), node("/quiet")
	parent := t.follow(t.ctx, s, "/parent", coord.WatchChildren)
	set.after(writer, "1", put("/set", "1"))

	outage(s, l, func() {
		t.catchUp(writer)
		t.commit(writer, put("/set", "2"), remove("/deleted"), create("/created", "2"), remove("/parent/old"))
		t.catchUp(writer)
	})
	set.sees("2")
	deleted.sees(viewMissing)
	created.sees("2")
	parent.sees(viewEmpty)

	t.commit(writer, put("/set", "3"), create("/deleted", "3"), put("/created", "3"), put("/quiet", "3"), create("/parent/new", ""))
	for _, f := range []*follower{set, deleted, created, quiet} {
		f.sees("3")
	}
	parent.sees("[new]")
}

func watchAcrossReconnect(t *trial) {
	t.together(2, func(i int) {
		if i == 0 {
			t.watchAcross(t.reconnect)
			return
		}
		// Here the store did send the notification.
		writer := t.connect()
		s, l := t.connectLinked(longTimeout)
		f := t.follow(t.ctx, s, "/lost", coord.WatchNode)
		l.DropReplies()
		t.commit(writer, create("/lost", "1"))
		t.pause(grace / 5)
		t.reconnect(s, l, func() {})
		f.sees("1")
		f.after(writer, "2", put("/lost", "2"))
	})
}

func watchAcrossCompaction(t *trial) {
	t.watchAcross(func(s *coord.Session, l link, change func()) {
		t.reconnect(s, l, func() {
			change()
			t.hook("Compact", t.Compact)
		})
	})
}

func watchAcrossRestart(t *trial) {
	t.watchAcross(func(s *coord.Session, l link, change func()) {
		t.reconnect(s, l, func() {
			t.whileCrashed(func() {})
			change()
		})
	})
}

func cancelEndsOneWatch(t *trial) {
	s, closing, writer := t.connect(), t.connect(), t.connect()
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	var calls atomic.Int32
	count := func() { calls.Add(1) }
	t.commit(s, create("/n", "0"), create("/m", "0"))
	for _, path := range []string{"/n", "/m"} {
		t.watch(ctx, s, path, coord.WatchNode, count)
		t.watch(ctx, s, path, coord.WatchChildren, count)
	}
	t.watch(t.ctx, closing, "/n", coord.WatchNode, count)
	staying := t.follow(t.ctx, s, "/n", coord.WatchNode)
	cancel()
	t.closeSession(closing)
	t.pause(grace / 5) // for the watches to be stopped, and for calls under way to end
	again := t.follow(t.ctx, s, "/m", coord.WatchNode)

	// A call that began before the end may be late once, but none follows each change.
	for i := range 10 {
		value := fmt.Sprint(i + 1)
		staying.after(writer, value, put("/n", value), put("/m", value))
		again.sees(value)
		if i == 0 {
			calls.Store(0)
		}
	}
	if n := calls.Load(); n > 5 {
		t.fail("no notifications after a watch's context or session ended", fmt.Sprint(n, " of them"))
	}
}

// markingConn lets a check see whether the driver still holds a watch's notify function.
type markingConn struct {
	coord.Conn
	made func(weak.Pointer[func()])
}

func (c markingConn) Watch(ctx context.Context, path string, kind coord.WatchKind, notify func()) (func(), error) {
	mark := &notify
	c.made(weak.Make(mark))
	return c.Conn.Watch(ctx, path, kind, func() { (*mark)() })
}

func noLeakAfterCancel(t *trial) {
	const watches, tolerated = 200, 50
	var (
		mu    sync.Mutex
		marks []weak.Pointer[func()]
	)
	mark := func(p weak.Pointer[func()]) {
		mu.Lock()
		defer mu.Unlock()
		marks = append(marks, p)
	}
	var (
		s    *coord.Session
		idle int
	)
	goroutines := t.label(func(count func() int) {
		s = t.connectTo(t.open(t.direct(t.root)).Wrap(func(d coord.Driver) coord.Driver {
			return wrapConns(d, func(c coord.Conn) coord.Conn { return markingConn{c, mark} })
		}), longTimeout)
		t.commit(s, create("/p", ""))
		idle = count()
		for i := range watches {
			ctx, cancel := context.WithCancel(t.ctx)
			t.watch(ctx, s, fmt.Sprint("/p/", i), coord.WatchKind(i%2), func() {})
			cancel()
		}
	})
	var seen string
	for began, wait := time.Now(), 50*time.Millisecond; time.Since(began) < patience/2; wait *= 4 {
		t.pause(wait)
		runtime.GC()
		marks = slices.DeleteFunc(marks, func(p weak.Pointer[func()]) bool { return p.Value() == nil })
		more := goroutines() - idle
		if len(marks) <= tolerated && more <= tolerated {
			t.holds(s, "/p", "", 0) // the session was open all along
			return
		}
		seen = fmt.Sprintf("%d notify functions still held, and %d more goroutines", len(marks), more)
	}
	t.fail(fmt.Sprintf("%d cancelled watches to be let go", watches), seen)
}
