package conformance

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/regent/regent/coord"
)

const (
	// notifyWait is how long a notification may take while nothing else happens. After a fault it
	// is outageNotifyWait, because the client may have to find out that its connection is dead.
	notifyWait       = 10 * time.Second
	outageNotifyWait = 30 * time.Second

	// followerReadsAtOnce bounds one session's reads. No store promises to be fair to thousands of
	// calls at once, and on a busy machine one of them would wait until the check gave up.
	followerReadsAtOnce = 32

	viewMissing = "missing"
	viewEmpty   = "children []"
)

// follower uses a watch as the controller does: it reads once, and again when notified. A watch
// may fire for nothing, so all that can be required is that a notification follows a change, and
// that the follower ends up knowing of it.
type follower struct {
	t    *trial
	s    *coord.Session
	path string
	kind coord.WatchKind

	notifications atomic.Int64
	marked        int64 // the notifications before the change that is awaited
	latest        atomic.Pointer[reading]
	updated       chan struct{}
}

// reading is what a follower read after a number of notifications.
type reading struct {
	view  string
	after int64
}

func (t *trial) follow(ctx context.Context, s *coord.Session, path string, kind coord.WatchKind) *follower {
	return t.followBy(ctx, s, path, kind, func(notify func()) { t.watch(ctx, s, path, kind, notify) })
}

// followBy is follow with the arming left to the caller.
func (t *trial) followBy(ctx context.Context, s *coord.Session, path string, kind coord.WatchKind, arm func(notify func())) *follower {
	f := &follower{t: t, s: s, path: path, kind: kind, updated: make(chan struct{}, 1)}
	notified := make(chan struct{}, 1)
	arm(func() {
		f.notifications.Add(1)
		raise(notified)
	})
	f.read()
	t.spawn(func() {
		for {
			select {
			case <-notified:
				f.read()
			case <-ctx.Done():
				return
			}
		}
	})
	return f
}

// followAround returns the three followers that must hear when a node is created or deleted.
func (t *trial) followAround(s *coord.Session, path string) []*follower {
	parent, _ := coord.SplitPath(path)
	return []*follower{
		t.follow(t.ctx, s, path, coord.WatchNode),
		t.follow(t.ctx, s, path, coord.WatchChildren),
		t.follow(t.ctx, s, parent, coord.WatchChildren),
	}
}

func (t *trial) watch(ctx context.Context, s *coord.Session, path string, kind coord.WatchKind, notify func()) {
	t.must("watch "+showPath(path), t.available(func(context.Context) error { return s.Watch(ctx, path, kind, notify) }))
}

func (f *follower) read() {
	slots := f.t.conn(f.s.ID()).followerSlots
	slots <- struct{}{}
	defer func() { <-slots }()
	after := f.notifications.Load()
	f.latest.Store(&reading{f.view(f.s), after})
	f.t.followerReads.Add(1)
	raise(f.updated)
}

// view reads the followed node, or its list of children, through a session.
func (f *follower) view(s *coord.Session) string {
	if f.kind == coord.WatchNode {
		return showNode(f.t.get(s, f.path))
	}
	names, err := f.t.list(s, f.path)
	if errors.Is(err, coord.ErrNoNode) {
		return viewMissing
	}
	f.t.must("list "+showPath(f.path), err)
	return fmt.Sprintf("children %q", names)
}

// mark is called before a change. Only later notifications count for it.
func mark(followers ...*follower) {
	for _, f := range followers {
		f.marked = f.notifications.Load()
	}
}

// sees waits until a notification since the mark has made the follower read the view.
func (f *follower) sees(view string) { f.seesAfter(0, view) }

// seesAfter is sees for a change that may itself take a while to come.
func (f *follower) seesAfter(delay time.Duration, view string) {
	t := f.t
	knows := func() bool {
		r := f.latest.Load()
		return r.after > f.marked && r.view == view
	}
	wait := delay + notifyWait
	if t.trace.faulted.Load() {
		wait = delay + outageNotifyWait
	}
	if f.await(wait, knows) {
		return
	}
	// A store that has stalled must not pass for a lost notification.
	t.roundTrip(f.s)
	if f.await(prompt, knows) {
		return
	}
	seen := "never notified"
	if n := f.notifications.Load() - f.marked; n > 0 {
		seen = fmt.Sprintf("read stale: after the last of %d notifications it read %.200s", n, f.latest.Load().view)
	}
	t.fail(fmt.Sprintf("a %v watcher of %s to be notified, and then to read %.200s", f.kind, showPath(f.path), view),
		fmt.Sprintf("%s; a read now gives %.200s", seen, f.view(f.s)))
}

// await reports whether done holds before all of the trial's followers have been idle for d.
func (f *follower) await(d time.Duration, done func() bool) bool {
	for began, idle := time.Now(), time.Duration(0); !done(); {
		if idle >= d || time.Since(began) > d+3*patience {
			return false
		}
		reads := f.t.followerReads.Load()
		f.t.within(tick, f.updated)
		if idle += tick; reads != f.t.followerReads.Load() || f.latest.Load().after != f.notifications.Load() {
			idle = 0
		}
	}
	return true
}

// hear requires that the followers come to know what the writer, whose reads are fresh, reads now.
func (t *trial) hear(writer *coord.Session, followers ...*follower) {
	t.inParallel(len(followers), func(i int) { followers[i].sees(followers[i].view(writer)) })
}

// reported commits, and requires that each of the followers hears of it.
func (t *trial) reported(writer *coord.Session, followers []*follower, ops ...coord.Op) {
	mark(followers...)
	t.commit(writer, ops...)
	t.hear(writer, followers...)
}

// after is reported for one follower.
func (f *follower) after(writer *coord.Session, ops ...coord.Op) {
	f.t.reported(writer, []*follower{f}, ops...)
}
