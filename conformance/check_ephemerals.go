package conformance

import (
	"fmt"
	"time"

	"github.com/regent/regent/coord"
)

// sessionEnd is one of the ways in which a session ends. Each may take its own path through a
// backend, so what must follow from the end of a session is checked for all of them.
type sessionEnd int

const (
	byClose sessionEnd = iota
	byRevoke
	byTimeout
)

// timeout returns the timeout for a session that is to end in this way.
func (how sessionEnd) timeout(short time.Duration) time.Duration {
	if how == byTimeout {
		return short
	}
	return longTimeout
}

func (t *trial) doomed(how sessionEnd, short time.Duration) *coord.Session {
	return t.connectTo(t.shared, how.timeout(short))
}

// endSession returns how much longer the session's ephemerals may last.
func (t *trial) endSession(s *coord.Session, how sessionEnd) time.Duration {
	switch how {
	case byClose:
		t.closeSession(s)
	case byRevoke:
		t.revoke(s.ID())
	case byTimeout:
		t.crashSession(s)
		return latestExpiry(s.Timeout())
	}
	return 0
}

// latestExpiry is when a silent session must be gone. It leaves room for a store that looks for
// such sessions only now and then.
func latestExpiry(timeout time.Duration) time.Duration { return timeout*5/4 + 10*time.Second }

// awaitGone waits for an ephemeral that the observer has seen to go with its owner's timeout.
func (t *trial) awaitGone(observer *coord.Session, timeout time.Duration, path string) {
	limit := latestExpiry(timeout)
	if t.trace.restarted.Load() {
		limit += patience
	}
	if !t.goneWithin(limit, observer, path) {
		t.fail(fmt.Sprintf("%s to go when its session's timeout of %v is over", path, timeout), fmt.Sprintf("it is still there after %v", limit))
	}
}

// goneWithin counts the limit in ticks and leaves the reads out of it, so a slow store stretches it.
func (t *trial) goneWithin(limit time.Duration, observer *coord.Session, path string) bool {
	for range limit / (2 * tick) {
		if !t.get(observer, path).Exists {
			return true
		}
		t.pause(2 * tick)
	}
	t.catchUp(observer)
	return !t.get(observer, path).Exists
}

func ownerSurvivesWrites(t *trial) {
	owner, other := t.connect(), t.connect()
	t.commit(owner, create("/p", ""))
	var paths []string
	for _, result := range t.commit(owner, ephemeral("/p/a"), ephemeral("/p/b"), ephemeralSequential("/p/")) {
		paths = append(paths, result.Path)
	}
	t.commit(owner, put(paths[0], "by the owner"))
	t.commit(other, put(paths[1], "by another"), coord.Set(paths[2], nil, 0), put("/p", ""), ephemeral("/theirs"))
	for i, n := range t.getMany(other, paths...) {
		expect(t, "the owner of "+paths[i], owner.ID(), n.Owner)
	}
	expect(t, "the owner of a persistent node", 0, t.get(other, "/p").Owner)

	t.closeSession(owner)
	t.catchUp(other)
	expect(t, "the ephemerals left after their session closed", nil, t.children(other, "/p"))
	t.commit(other, remove("/p"), coord.Check("/theirs", 0))
}

// ownerEnds requires that the end of a session takes what the session owns then, and nothing else.
func ownerEnds(how sessionEnd) func(*trial) {
	return func(t *trial) {
		// The two share a client, which must keep their ephemerals apart.
		owner, other := t.doomed(how, t.shortTimeout()), t.connectTo(t.shared, longTimeout)
		var doomed []string
		t.whileAlive(owner.ID(), func() {
			t.commit(owner, create("/kept", ""), create("/p", ""), ephemeral("/taken"), ephemeral("/replaced"), ephemeral("/remade"))
			for _, made := range t.commit(owner, ephemeral("/p/set"), ephemeral("/p/not deleted"), ephemeralSequential("/p/")) {
				doomed = append(doomed, made.Path)
			}
			t.refused(owner, 0, coord.ErrExists, ephemeral("/taken"))
			t.refused(owner, 2, coord.ErrNoNode, remove("/p/not deleted"), ephemeral("/not made"), remove("/none"))
			t.commit(owner, remove("/remade"))
			t.commit(owner, create("/remade", ""))
			t.refused(other, 0, coord.ErrExists, ephemeral("/taken"))
			t.commit(other, remove("/taken"), remove("/replaced"), put("/p/set", "by another"))
			t.commit(other, ephemeral("/taken"), create("/replaced", ""), create("/not made", ""))
		})
		t.endSession(owner, how)
		for _, path := range doomed {
			if how == byClose {
				t.catchUp(other)
				t.missing(other, path)
			}
			t.awaitGone(other, owner.Timeout(), path)
		}
		expect(t, "the ephemerals left", nil, t.children(other, "/p"))
		for _, path := range []string{"/kept", "/taken", "/replaced", "/remade", "/not made"} {
			t.holds(other, path, "", 0)
		}
		expect(t, "the owner of /taken after its earlier owner ended", other.ID(), t.get(other, "/taken").Owner)
		t.commit(other, create("/p/set", ""))
		t.holds(other, "/p/set", "", 0)
		t.commit(other, remove("/p/set"), remove("/p"))
	}
}

func manyEphemerals(t *trial) {
	const count = 2500 // more than a transaction takes, and more than the usual page
	ways := []sessionEnd{byClose, byTimeout}
	t.together(len(ways), func(i int) {
		owner, observer, parent := t.doomed(ways[i], 4*t.shortTimeout()), t.connect(), fmt.Sprint("/", i)
		ops := each(count, func(i int) coord.Op { return ephemeral(fmt.Sprint(parent, "/", i)) })
		t.whileAlive(owner.ID(), func() {
			t.commit(owner, create(parent, ""))
			t.commitAll(owner, ops)
			t.catchUp(observer)
			expect(t, "the number of ephemerals", count, len(t.children(observer, parent)))
		})
		f := t.follow(t.ctx, observer, parent, coord.WatchChildren)
		delay := t.endSession(owner, ways[i])
		if ways[i] == byClose {
			t.catchUp(observer)
			expect(t, "the ephemerals left after their session closed", nil, t.children(observer, parent))
		}
		f.seesAfter(delay, viewEmpty)
	})
}
