package conformance

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/regent/regent/coord"
)

func nodeWatch(t *trial) {
	s, other := t.connect(), t.connect()
	f := t.follow(t.ctx, s, "/p/n", coord.WatchNode) // not even the root exists yet
	for _, writer := range []*coord.Session{other, s} {
		f.after(writer, create("/p", ""), create("/p/n", "1"))
		f.after(writer, put("/p/n", "2"))
		f.after(writer, put("/p/n", "3"))
		f.after(writer, remove("/p/n"), remove("/p"))
	}
}

func childrenWatch(t *trial) {
	s, other := t.connect(), t.connect()
	root, f := t.follow(t.ctx, s, "/", coord.WatchChildren), t.follow(t.ctx, s, "/p", coord.WatchChildren)
	for _, writer := range []*coord.Session{other, s} {
		t.reported(writer, []*follower{root, f}, create("/p", ""))
		f.after(writer, create("/p/a", ""))
		t.commit(writer, put("/p", "this must not use the watch up"), put("/p/a", "nor this"))
		f.after(writer, create("/p/b", ""), remove("/p/a"))
		f.after(writer, remove("/p/b"))
		t.reported(writer, []*follower{root, f}, remove("/p"))
	}
}

// change is one way in which the node "n" in a folder can change.
type change struct {
	before func(path string) coord.Op // what makes the node, if it is there at first
	steps  func(path string) []coord.Op
}

func changes() []change {
	old := func(path string) coord.Op { return create(path, "old") }
	only := func(op func(string) coord.Op) func(string) []coord.Op {
		return func(path string) []coord.Op { return []coord.Op{op(path)} }
	}
	set := func(data string, v coord.Version) func(string) []coord.Op {
		return only(func(path string) coord.Op { return coord.Set(path, []byte(data), v) })
	}
	return []change{
		{nil, only(old)},
		{nil, only(ephemeral)},
		{old, set("new", anyVersion)},
		{old, set("new", 0)},
		{old, set("old", anyVersion)},
		{old, set("", anyVersion)},
		{old, set(noise(20_000), anyVersion)},
		{ephemeral, set("new", anyVersion)},
		{old, only(remove)},
		{old, only(func(path string) coord.Op { return coord.Delete(path, 0) })},
		{ephemeral, only(remove)},
		// These leave the same value, version and list behind.
		{old, func(path string) []coord.Op { return []coord.Op{remove(path), old(path)} }},
		{nil, func(path string) []coord.Op { return []coord.Op{old(path), remove(path)} }},
	}
}

// prepare makes a folder for a change, and returns the followers that must hear of it.
func (t *trial) prepare(c change, dir string, owner, watcher *coord.Session) []*follower {
	path, ops := dir+"/n", []coord.Op{create(dir, "")}
	if c.before != nil {
		ops = append(ops, c.before(path))
	}
	t.commit(owner, ops...)
	t.catchUp(watcher)
	if c.steps(path)[0].Kind == coord.OpSet {
		return []*follower{t.follow(t.ctx, watcher, path, coord.WatchNode)}
	}
	return t.followAround(watcher, path)
}

// everyChange makes each change in each shape of transaction, from each distance to the watcher.
func everyChange(t *trial) {
	watcher := t.connectTo(t.shared, longTimeout)
	writers := []*coord.Session{watcher, t.connectTo(t.shared, longTimeout), t.connectTo(t.second, longTimeout)}
	t.commit(watcher, create("/guard", ""))
	guard := coord.Check("/guard", 0)
	shapes := []func(op coord.Op, other string) []coord.Op{
		func(op coord.Op, _ string) []coord.Op { return []coord.Op{op} },
		func(op coord.Op, _ string) []coord.Op { return []coord.Op{guard, op} },
		func(op coord.Op, other string) []coord.Op {
			return []coord.Op{create(other+"a", ""), op, create(other+"b", ""), guard}
		},
	}
	for n, c := range changes() {
		for i := range len(writers) * len(shapes) {
			if t.Quick && i != n%(len(writers)*len(shapes)) {
				continue
			}
			writer, shape, dir := writers[i%len(writers)], shapes[i/len(writers)], fmt.Sprint("/", n, "-", i)
			followers := t.prepare(c, dir, writer, watcher)
			mark(followers...)
			for step, op := range c.steps(dir + "/n") {
				t.commit(writer, shape(op, fmt.Sprint("/guard/", n, "-", i, "-", step))...)
			}
			t.hear(writer, followers...)
		}
	}
}

// sequentialIsReported watches the names that the next sequential nodes are likely to get.
func sequentialIsReported(t *trial) {
	watcher, writer := t.connect(), t.connect()
	for i, op := range []func(string) coord.Op{sequential, ephemeralSequential} {
		dir := fmt.Sprint("/", i)
		first, _ := strconv.Atoi(t.number(dir+"/s", t.commit(writer, create(dir, ""), op(dir+"/s"))[1]))
		t.catchUp(watcher)
		parent, byPath := t.follow(t.ctx, watcher, dir, coord.WatchChildren), map[string][]*follower{}
		for n := range 3 {
			path := fmt.Sprintf("%s/s%010d", dir, first+1+n)
			byPath[path] = []*follower{t.follow(t.ctx, watcher, path, coord.WatchNode), t.follow(t.ctx, watcher, path, coord.WatchChildren)}
		}
		path := t.commit(writer, op(dir+"/s"))[0].Path
		t.hear(writer, append(byPath[path], parent)...)
	}
}

func oddNamesAreReported(t *trial) {
	watcher, writer := t.connect(), t.connect()
	names := oddNameList()
	t.inParallel(len(names), func(i int) {
		dir := "/" + names[i]
		t.commit(writer, create(dir, ""))
		t.catchUp(watcher)
		t.reported(writer, t.followAround(watcher, dir+dir), create(dir+dir, ""))
	})
}

// endIsReported ends two sessions at once, with ephemerals in several places. Nothing reads until
// it is notified, so no read can prompt the store to notice a timeout.
func endIsReported(how sessionEnd) func(*trial) {
	return func(t *trial) {
		// One watcher shares the owners' client, and the other does not.
		watchers := []*coord.Session{t.connectTo(t.shared, longTimeout), t.connectTo(t.second, longTimeout)}
		owners := each(2, func(int) *coord.Session { return t.doomed(how, t.shortTimeout()) })
		var followers []*follower
		for i, owner := range owners {
			a, b := fmt.Sprint("/a", i), fmt.Sprint("/b", i)
			t.whileAlive(owner.ID(), func() {
				made := t.commit(owner, create(a, ""), create(b, ""), ephemeral(a+"/e"), ephemeralSequential(b+"/e"))[2:]
				for _, watcher := range watchers {
					t.commit(watcher, put(made[0].Path, ""))
					for _, result := range made {
						followers = append(followers, t.followAround(watcher, result.Path)...)
					}
				}
			})
		}
		mark(followers...)
		var delay time.Duration
		for _, owner := range owners {
			t.whileAlive(owner.ID(), func() { t.commit(owner, coord.Check("/a0", 0)) })
			delay = t.endSession(owner, how)
		}
		for _, f := range followers {
			if parent, _ := coord.SplitPath(f.path); parent == "/" {
				f.seesAfter(delay, viewEmpty)
			} else {
				f.seesAfter(delay, viewMissing)
			}
		}
	}
}

func armedOnReturn(t *trial) {
	s, writer := t.connect(), t.connect()
	for i := range t.size(12, 100) {
		path, kind := fmt.Sprint("/", i), coord.WatchKind(i%2)
		var f *follower
		if i%4 < 2 {
			// The change comes between the arming and the follower's first read.
			f = t.followBy(t.ctx, s, path, kind, func(notify func()) {
				t.watch(t.ctx, s, path, kind, notify)
				t.commit(writer, create(path, ""))
			})
			t.hear(writer, f)
			continue
		}
		// The change races the arming, and the watch must work whichever came first.
		t.together(2, func(side int) {
			if t.pause(rand.N(time.Millisecond)); side == 0 {
				f = t.follow(t.ctx, s, path, kind)
			} else {
				t.commit(writer, create(path, ""))
			}
		})
		if kind == coord.WatchNode {
			f.after(writer, put(path, "set"))
		} else {
			f.after(writer, create(path+"/c", ""))
		}
	}
}

// armedDuringOutage accepts an error from a Watch that cannot reach the store, but not a watch that
// is deaf, then or when it is asked for again.
func armedDuringOutage(t *trial) {
	writer := t.connect()
	faults := []func(link){link.Cut, link.HoldRequests, link.DropReplies}
	t.together(len(faults), func(i int) {
		s, l := t.connectLinked(longTimeout)
		t.catchUp(s)
		for _, kind := range []coord.WatchKind{coord.WatchNode, coord.WatchChildren} {
			path := fmt.Sprint("/", i, "-", int(kind))
			f := t.followBy(t.ctx, s, path, kind, func(notify func()) {
				ctx, cancel := context.WithCancel(t.ctx)
				t.atEnd(cancel)
				faults[i](l)
				giveUp := time.AfterFunc(grace, cancel)
				var err error
				t.returnsWithin(grace+prompt, "Watch to return when its context ends", func() { err = s.Watch(ctx, path, kind, notify) })
				if giveUp.Stop() && err == nil {
					t.commit(writer, create(path, ""))
					l.Heal()
					return
				}
				l.Heal()
				t.watch(t.ctx, s, path, kind, notify)
				t.commit(writer, create(path, ""))
			})
			t.hear(writer, f)
		}
	})
}

// idleWatchLasts outlasts the limits that servers and clients tend to put on a stream or a poll.
func idleWatchLasts(t *trial) {
	s := t.connectTo(t.shared, 0) // the default timeout
	t.commit(s, create("/p", ""), ephemeral("/mine"))
	followers := t.followAround(s, "/p/n")
	t.within(longestWait, s.Done())
	writer := t.connectTo(t.second, longTimeout)
	t.reported(writer, followers, create("/p/n", ""))
	t.stillOwns(s, "/mine")
}

func bursts(t *trial) {
	s, writer := t.connect(), t.connect()
	t.commit(s, create("/n", ""))
	both := []*follower{t.follow(t.ctx, s, "/n", coord.WatchNode), t.follow(t.ctx, s, "/n", coord.WatchChildren)}
	passing := func(i int) {
		child := fmt.Sprint("/n/", i)
		t.commit(writer, put("/n", "passing"), create(child, ""))
		t.commit(writer, remove(child))
	}
	// The last change comes at various times after the one before, as a watch that is armed anew
	// after each notification is deaf for a moment.
	for round := range t.size(6, 120) {
		t.together([]int{1, 2, 1, 3, 1, 30}[round%6], passing)
		t.pause(time.Duration(round%5) * rand.N(time.Millisecond))
		last := fmt.Sprint("/n/last", round)
		t.reported(writer, both, put("/n", last), create(last, ""))
		both[1].after(writer, remove(last))
	}
}

func manyEvents(t *trial) {
	s, writer := t.connect(), t.connect()
	t.commit(s, create("/n", ""))
	both := []*follower{t.follow(t.ctx, s, "/n", coord.WatchNode), t.follow(t.ctx, s, "/n", coord.WatchChildren)}
	const writers = 16
	rounds := 10_500 / writers
	t.together(writers, func(w int) {
		child := fmt.Sprint("/n/", w)
		for i := range rounds {
			t.commit(writer, put("/n", ""), []coord.Op{ephemeral(child), remove(child)}[i%2])
		}
	})
	for range 2 {
		t.reported(writer, both, put("/n", "last"), sequential("/n/"))
	}
	t.holds(writer, "/n", "last", coord.Version(writers*rounds+2))
}

// manyFollowers has node watches under one parent and under a parent each, and children watches.
// Its two lists of operations each change all that they follow.
func (t *trial) manyFollowers(s, writer *coord.Session, count int) (followers []*follower, first, second []coord.Op) {
	parents := each(count/3, func(i int) string { return fmt.Sprint("/", i) })
	t.commitAll(writer, append(each(len(parents), func(i int) coord.Op { return create(parents[i], "") }), create("/flat", "")))
	t.catchUp(s)
	followers = make([]*follower, 3*len(parents))
	t.inParallel(len(parents), func(i int) {
		followers[3*i] = t.follow(t.ctx, s, "/flat"+parents[i], coord.WatchNode)
		followers[3*i+1] = t.follow(t.ctx, s, parents[i]+"/n", coord.WatchNode)
		followers[3*i+2] = t.follow(t.ctx, s, parents[i], coord.WatchChildren)
	})
	for _, parent := range parents {
		first = append(first, create("/flat"+parent, ""), create(parent+"/n", ""))
		second = append(second, remove("/flat"+parent), remove(parent+"/n"))
	}
	return followers, first, second
}

func manyWatches(t *trial) {
	s, writer := t.connect(), t.connect()
	followers, first, second := t.manyFollowers(s, writer, t.size(240, 5100))
	for _, ops := range [][]coord.Op{first, second} {
		mark(followers...)
		t.commitAll(writer, ops)
		t.hear(writer, followers...)
	}
}
