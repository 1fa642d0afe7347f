package conformance

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/regent/regent/coord"
)

// staysExpired requires what holds once the store has ended a session. The observer has seen /n
// at version 0 and /mine gone.
func (t *trial) staysExpired(s, observer *coord.Session) {
	t.await("the session to hear that it has expired", s.Done())
	expect(t, "the state", coord.Expired, state(s))
	t.everyCallFails(t.ctx, s, coord.ErrExpired)
	t.pause(grace)
	t.catchUp(observer)
	t.holds(observer, "/n", "", 0)
	t.missing(observer, "/mine")
}

func (t *trial) wroteNothing(err error) {
	if err == nil {
		t.fail("a write by an expired session to fail", err)
	}
}

func timedOut(t *trial) {
	m := t.mortal(t.shortTimeout())
	m.link.Cut()
	t.beforeExpiry(m, func() {
		t.awaitGone(m.observer, m.Timeout(), "/mine")
		t.pause(m.Timeout() / 2)
		expect(t, "the state while the store cannot have said anything", coord.InDoubt, state(m.Session))
	})

	// A client library may keep this write for a new session of its own making.
	queued := t.begin(m.Session, put("/n", "queued"))
	t.pause(grace / 5)
	m.link.Heal()
	t.wroteNothing(t.outcome(queued, patience))
	t.staysExpired(m.Session, m.observer)
}

// revoked has an idle session find out by itself.
func revoked(t *trial) {
	observer, s := t.connect(), t.connectTo(t.shared, 3*t.shortTimeout())
	t.commit(observer, create("/n", ""))
	t.whileAlive(s.ID(), func() {
		t.commit(s, ephemeral("/mine"))
		t.commit(observer, put("/mine", ""))
		t.revoke(s.ID())
	})
	t.awaitGone(observer, s.Timeout(), "/mine")
	t.staysExpired(s, observer)
}

// endedWritesNothing tries each kind of write first thing on a session that has ended and has not
// heard of it. It uses bare connections, which no heartbeat tells.
func endedWritesNothing(how sessionEnd) func(*trial) {
	return func(t *trial) {
		observer := t.connect()
		t.commit(observer, create("/w", ""), create("/w/set", ""), create("/w/deleted", ""))
		before := t.tree(observer, "/w")
		long := each(min(observer.Limits().MaxOps, mostOps), func(i int) coord.Op { return create(fmt.Sprint("/w/", i), "") })
		writes := [][]coord.Op{
			{put("/w/set", "")}, {create("/w/new", "")}, {ephemeral("/w/new")}, {sequential("/w/")}, {remove("/w/deleted")},
			t.batches(observer, long)[0],
		}
		t.together(len(writes), func(i int) {
			store, l := t.linked()
			c, path := t.dial(store, how.timeout(t.shortTimeout())), fmt.Sprint("/", i)
			t.whileAlive(c.Info().ID, func() {
				t.commitOn(c, ephemeral(path))
				t.commit(observer, put(path, ""))
			})
			if how == byRevoke {
				t.revoke(c.Info().ID)
			} else {
				l.Cut()
			}
			t.awaitGone(observer, c.Info().Timeout, path)
			l.Heal()
			t.wroteNothing(t.available(func(ctx context.Context) error { return commitOn(ctx, c, writes[i]...) }))
			t.expectErr("a heartbeat", t.available(func(ctx context.Context) error {
				return classified(c.Heartbeat(ctx), coord.ErrUnavailable)
			}), coord.ErrExpired)
			t.connIsOver(c)
		})
		t.catchUp(observer)
		t.sameTree("after writes by sessions that had ended", before, t.tree(observer, "/w"))
	}
}

// connIsOver requires what holds once a connection has had the store's word that its session has ended.
func (t *trial) connIsOver(c coord.Conn) {
	for _, call := range callsOnConn(c) {
		t.expectErr("Conn."+call.name+" after the session has ended", t.briefly(patience, call.make), coord.ErrExpired)
	}
	t.endOn(c)
}

// lateWrite delivers writes after their session has closed.
func lateWrite(t *trial) {
	observer := t.connect()
	s, l := t.connectLinked(longTimeout)
	t.commit(s, create("/n", ""))
	t.held(s, l, put("/n", ""), ephemeral("/mine"))
	deliver := l.Strand()
	t.endOn(t.conn(s.ID()))
	t.catchUp(observer)
	before := t.get(observer, "/n")
	deliver()
	t.pause(grace)
	t.catchUp(observer)
	expect(t, "/n as it was when the session had ended", before, t.get(observer, "/n"))
	t.missing(observer, "/mine")
}

func writesRaceEnd(how sessionEnd) func(*trial) {
	return func(t *trial) {
		rival := t.connect()
		if how == byTimeout {
			t.together(4, func(round int) { t.raceEnd(rival, fmt.Sprint("/", round), how) })
			return
		}
		for round := range t.size(5, 40) {
			t.raceEnd(rival, fmt.Sprint("/", round), how)
		}
	}
}

// raceEnd ends a session while it writes and sends heartbeats, and while a rival takes over its
// paths. The stamp of the rival's node tells which writes came after the end.
func (t *trial) raceEnd(rival *coord.Session, dir string, how sessionEnd) {
	const writers = 4
	c := t.dial(t.shared, how.timeout(t.shortTimeout()))
	defer c.Close()
	info, claim, replaced := c.Info(), dir+"/claim", dir+"/replaced"
	t.whileAlive(info.ID, func() {
		t.commitOn(c, create(dir, ""), create(dir+"/w", ""), ephemeral(claim), ephemeral(replaced))
	})
	if how == byTimeout {
		t.pause(info.Timeout - grace/2)
	}

	var outcomes sync.Map // of the persistent creates, by name
	writing := make(chan struct{}, 1)
	over := t.spawn(func() {
		t.await("a write", writing)
		ending := t.spawn(func() {
			t.pause(rand.N(2 * time.Millisecond))
			if how == byRevoke {
				t.revoke(info.ID)
				return
			}
			if how == byTimeout { // A store may count writes as heartbeats, so the session may outlast this.
				t.goneWithin(2*grace, rival, claim)
			}
			t.endOn(c)
		})
		t.pause(rand.N(2 * time.Millisecond))
		t.won(rival, coord.ErrNoNode, remove(replaced))
		t.commit(rival, create(replaced, ""))
		if !t.soon(patience, func() bool { return t.won(rival, coord.ErrExists, create(claim, "")) }) {
			t.fail(claim+" to go with its session", "it is still there")
		}
		// This heartbeat must not take the answer to an earlier one that is still under way.
		if t.briefly(staging, c.Heartbeat) == nil {
			t.fail("a heartbeat to fail once the session's ephemerals are gone", nil)
		}
		t.await("the session to be ended", ending)
	})
	// keep makes a call again and again, and requires that one which begins after the end fails.
	keep := func(what string, call func(ctx context.Context, i int) error) {
		for i, last := 0, false; !last; i++ {
			last = isClosed(over)
			err := t.briefly(staging, func(ctx context.Context) error { return call(ctx, i) })
			if raise(writing); err == nil && last {
				t.fail(what+" to fail once the session's ephemerals are gone", nil)
			}
			if t.yield(i); err != nil || i > 50 {
				t.pause(time.Duration(min(i, 10)) * time.Millisecond)
			}
		}
	}
	t.together(writers+2, func(w int) {
		if w < writers {
			keep("a write", func(ctx context.Context, i int) error {
				name := fmt.Sprint(w, "-", i)
				if w%2 == 0 {
					return commitOn(ctx, c, ephemeral(dir+"/w/"+name))
				}
				err := commitOn(ctx, c, create(dir+"/w/"+name, ""))
				outcomes.Store(name, err)
				return err
			})
		} else if how != byTimeout {
			keep("a heartbeat", func(ctx context.Context, _ int) error { return c.Heartbeat(ctx) })
		}
	})
	t.auditEnd(rival, dir, &outcomes)
}

func (t *trial) auditEnd(rival *coord.Session, dir string, outcomes *sync.Map) {
	t.catchUp(rival)
	t.holds(rival, dir+"/claim", "", 0)
	t.holds(rival, dir+"/replaced", "", 0)
	end := t.get(rival, dir+"/claim").Created
	var names []string
	var nodes []coord.Node
	// A backend may take a moment to remove the last of a session's ephemerals.
	t.soon(staging, func() bool {
		names = t.children(rival, dir+"/w")
		nodes = t.getMany(rival, each(len(names), func(i int) string { return dir + "/w/" + names[i] })...)
		return !slices.ContainsFunc(nodes, func(n coord.Node) bool { return n.Owner != 0 || !n.Exists })
	})
	for i, n := range nodes {
		if n.Owner != 0 || n.Created > end {
			t.fail("no ephemeral left, and no write applied, after the end of the session", names[i]+": "+showNode(n))
		}
	}
	for name, outcome := range outcomes.Range {
		err, _ := outcome.(error)
		applied := 0
		if _, found := slices.BinarySearch(names, name.(string)); found {
			applied = 1
		}
		t.truthful(err, applied)
	}
	t.commitAll(rival, each(len(names), func(i int) coord.Op { return remove(dir + "/w/" + names[i]) }))
}
