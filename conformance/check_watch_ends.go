package conformance

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/regent/regent/coord"
)

func cancelEndsOneWatch(t *trial) {
	s, closing, writer := t.connectTo(t.shared, longTimeout), t.connectTo(t.shared, longTimeout), t.connectTo(t.second, longTimeout)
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
		t.reported(writer, []*follower{staying, again}, put("/n", ""), put("/m", ""))
		if i == 0 {
			calls.Store(0)
		}
	}
	if n := calls.Load(); n > 5 {
		t.fail("no notifications after a watch's context or session ended", fmt.Sprint(n, " of them"))
	}
}

// stopLeavesOthers stops each of the watches that a backend may serve from one subscription. The
// others must go on, and so must a new one that takes its place at once.
func stopLeavesOthers(t *trial) {
	s, neighbour, writer := t.connectTo(t.shared, longTimeout), t.connectTo(t.shared, longTimeout), t.connectTo(t.second, longTimeout)
	type watch struct {
		s    *coord.Session
		path string
		kind coord.WatchKind
	}
	watches := []watch{
		{s, "/n", coord.WatchNode}, {s, "/n", coord.WatchChildren}, {s, "", coord.WatchChildren}, {s, "/nn", coord.WatchNode},
		{neighbour, "/n", coord.WatchNode},
	}
	t.inParallel(2*len(watches), func(round int) {
		dir, stopped := fmt.Sprint("/", round), round/2
		t.commit(s, create(dir, ""))
		t.catchUp(neighbour)
		stops := make([]func(), len(watches))
		follow := func(i int) *follower {
			w := watches[i]
			return t.followBy(t.ctx, w.s, dir+w.path, w.kind, func(notify func()) {
				stops[i] = t.watchOn(t.conn(w.s.ID()), dir+w.path, w.kind, notify)
			})
		}
		followers := each(len(watches), follow)
		if stops[stopped](); round%2 == 0 {
			followers[stopped] = follow(stopped)
		} else {
			followers = slices.Delete(followers, stopped, stopped+1)
		}
		t.pause(grace / 5) // for a stop that works in the background
		t.reported(writer, followers, create(dir+"/n", ""), create(dir+"/nn", ""))
		t.reported(writer, followers, remove(dir+"/n"), remove(dir+"/nn"))
	})
}

func (t *trial) watchOn(c coord.Conn, path string, kind coord.WatchKind, notify func()) (stop func()) {
	t.must("watch "+path, t.available(func(ctx context.Context) (err error) {
		stop, err = c.Watch(ctx, path, kind, notify)
		return classified(err, coord.ErrUnavailable)
	}))
	return stop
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
	goroutines := t.label("watches", func(count func() int) {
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
