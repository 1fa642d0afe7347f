package conformance

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/regent/regent/coord"
)

func writesSurviveCrash(t *trial) { t.writesSurvive(func() { t.whileCrashed(func() {}) }) }

func writesSurviveFailover(t *trial) { t.writesSurvive(func() { t.hook("Failover", t.Failover) }) }

// writesSurvive writes up to the very moment of an outage. Nodes, numbers, stamps, sessions and
// watches must all go on from where they were.
func (t *trial) writesSurvive(outage func()) {
	s, owner, closed := t.connect(), t.connect(), t.connect()
	t.commit(s, create("/kept", ""), create("/kept/a", ""), create("/kept/gone", ""), create("/kept/large", noise(largestData(s.Limits(), "/kept/large")/4)))
	t.commit(owner, ephemeral("/kept/owned"), create("/watched", ""))
	t.commit(closed, ephemeral("/kept/closed"))
	followers := t.followAround(owner, "/watched/n")
	writes := t.newLedger(s, "/ledger")

	var before map[string]coord.Node
	var numbered coord.Result
	var stamp coord.Stamp
	t.linearizable([]*coord.Session{t.connect(), t.connect(), t.connect()}, func(progress func()) {
		progress()
		stop := writes.keepWriting(s, owner)
		t.closeSession(closed)
		// The newest node is deleted, so that nothing that is left tells its number or its stamp.
		numbered = t.commit(s, sequential("/kept/"))[0]
		stamp = t.get(s, numbered.Path).Created
		t.commit(s, put("/kept/a", "last"), remove("/kept/gone"), remove(numbered.Path))
		before = t.tree(s, "/kept")
		t.must("a last write", t.answered(func(ctx context.Context) error { return writes.write(ctx, s) }))
		outage()
		stop()
		progress()
	})

	s = t.connect()
	writes.audit(s)
	t.sameTree("after the outage", before, t.tree(s, "/kept"))
	next := t.commit(s, sequential("/kept/"))[0]
	if n := t.get(s, next.Path); next.Path <= numbered.Path || n.Created <= stamp {
		t.fail(fmt.Sprintf("a number above %s and a stamp above %d", numbered.Path, stamp), next.Path+": "+showNode(n))
	}
	t.reported(s, followers, create("/watched/n", ""))
	t.stillOwns(owner, "/kept/owned")
	t.endOn(t.conn(owner.ID()))
	t.catchUp(s)
	t.missing(s, "/kept/owned")
}

// countersSurvive makes and removes the newest nodes and sessions right before an outage, while
// nothing else writes. A store that works out its counters from what it holds finds the highest gone.
func (t *trial) countersSurvive(s *coord.Session, outage func()) {
	const newest = 5
	t.commit(s, create("/q", ""))
	var numbered string
	var stamp coord.Stamp
	for range newest {
		t.closeSession(t.connect())
		numbered = t.commit(s, sequential("/q/"))[0].Path
		stamp = t.get(s, numbered).Created
		t.commit(s, remove(numbered))
	}
	outage()
	t.roundTrip(s)
	next := t.commit(s, sequential("/q/"))[0].Path
	if n := t.get(s, next); next <= numbered || n.Created <= stamp {
		t.fail(fmt.Sprintf("a number above %s and a stamp above %d, those of a node that was deleted before the outage", numbered, stamp),
			next+": "+showNode(n))
	}
	for range newest {
		t.connect() // every new session's id is compared with all before it
	}
}

func quietFailover(t *trial) {
	t.countersSurvive(t.connect(), func() { t.hook("Failover", t.Failover) })
}

// quietRestart also has a session that expired before the crash, a client that closes during it,
// and one that connects.
func quietRestart(t *trial) {
	m := t.mortal(t.shortTimeout())
	m.link.Cut()
	t.awaitGone(m.observer, m.Timeout(), "/mine")

	var connected <-chan struct{}
	t.closesPromptly(t.direct(t.root), func(whileSilent func()) {
		t.countersSurvive(m.observer, func() {
			t.whileCrashed(func() {
				connected = t.spawn(func() { t.connect() })
				whileSilent()
			})
		})
	})
	t.await("a Connect that began while the store was down to succeed", connected)
	m.link.Heal()
	t.staysExpired(m.Session, m.observer)
}

// restartExpiresNobody keeps the store down for longer than two sessions' timeout. One of them never
// comes back, so it cannot win a race against a store that would expire it too early.
func restartExpiresNobody(t *trial) {
	timeout := t.scaled(time.Duration(t.size(4, 10)) * time.Second)
	absent := t.mortal(timeout)
	observer, returning := absent.observer, t.connectTo(t.second, timeout)
	t.commit(observer, ephemeral("/long"))
	t.whileAlive(returning.ID(), func() { t.commit(returning, ephemeral("/returning")) })

	// This one has used up a part of its timeout, which the restart must give back.
	t.whileAlive(absent.ID(), func() { t.heartbeat(t.conn(absent.ID())) })
	absent.link.Cut()
	t.pause(absent.Timeout() * time.Duration(t.size(0, 40)) / 100)

	var early bool
	var restarted time.Time
	var firstLook time.Duration
	t.whileCrashed(func() {
		early = t.conn(absent.ID()).renewals.mayHaveTimedOut() || t.conn(returning.ID()).renewals.mayHaveTimedOut()
		t.pause(absent.Timeout() + grace)
		t.excusedIf(func() bool { return early }, func() {
			expect(t, "the state while the store is down", coord.InDoubt, state(returning))
		})
		restarted = time.Now() // the store cannot be back before this
	})
	t.excusedIf(func() bool { return early }, func() {
		// New sessions and writes prompt a store that looks for silent sessions only when it is used.
		t.connect()
		t.catchUp(observer)
		t.soon(absent.Timeout()+patience, func() bool {
			nodes := t.getMany(observer, "/mine", "/returning")
			firstLook = cmp.Or(firstLook, time.Since(restarted)+1)
			return !nodes[0].Exists || !nodes[1].Exists
		})
		t.lastedFor(absent.Timeout(), restarted, "a restart")
		if firstLook > absent.Timeout()*9/10 && t.attempt < attempts-1 {
			t.interrupt("a restart that leaves time to see an early expiry", fmt.Sprint("one that took ", firstLook.Round(time.Millisecond)))
		}
	})
	t.awaitGone(observer, absent.Timeout(), "/mine")
	t.stillOwns(observer, "/long")
	// The store may have been back for much of the timeout before any client could get through.
	t.excusedIf(func() bool { return early || firstLook > absent.Timeout()/2 }, func() { t.stillOwns(returning, "/returning") })
}
