package conformance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/regent/regent/coord"
)

const (
	// staging bounds the wait for a write to get where a check wants it. A backend that reads
	// before it writes may never get there; the check goes on, and its assertions still hold.
	staging = 5 * time.Second
	// grace is the time that a wrong backend gets to do what it must not.
	grace = 500 * time.Millisecond
)

// reconnect cuts the link, lets the client find out, runs meanwhile, and heals the link.
func (t *trial) reconnect(s *coord.Session, l link, meanwhile func()) {
	l.Cut()
	ctx, cancel := context.WithTimeout(t.ctx, 50*time.Millisecond)
	defer cancel()
	if _, err := s.Commit(ctx, coord.Check("/no such node", anyVersion)); errors.Is(err, coord.ErrNoNode) {
		t.fail("no answer through a cut link; does Open follow the route?", err)
	} else if !transient(err) {
		t.fail("a write through a cut link to be unavailable or unknown", err)
	}
	meanwhile()
	l.Heal()
}

// truthful requires that a commit's error fits the number of times that it was applied.
func (t *trial) truthful(err error, applied int) {
	switch {
	case err == nil && applied != 1:
		t.fail("a write that succeeded to be applied once", fmt.Sprintf("applied %d times", applied))
	case errors.Is(err, coord.ErrUnknownOutcome) && applied > 1:
		t.fail("a write to be applied at most once", fmt.Sprintf("applied %d times", applied))
	case err != nil && !errors.Is(err, coord.ErrUnknownOutcome) && applied != 0:
		t.fail("success or an unknown outcome for a write that was applied", err)
	}
}

// breakOnceLanded breaks a link that is dropping replies, once a write has got through.
func (t *trial) breakOnceLanded(l link, landed func() bool) {
	t.soon(staging, landed)
	l.Cut()
	l.Heal()
}

func lostReply(t *trial) {
	observer := t.connect()
	t.commit(observer, create("/set", ""), create("/cas", ""), create("/made", ""), create("/doomed", ""), create("/doomed/c", ""), create("/q", ""))
	version := func(path string) func() int { return func() int { return int(t.get(observer, path).Version) } }
	count := func(path string) int { return len(t.children(observer, path)) }
	cases := []struct {
		op      coord.Op
		applied func() int
	}{
		{put("/set", ""), version("/set")},
		{coord.Set("/cas", nil, 0), version("/cas")},
		{ephemeral("/made/c"), func() int { return count("/made") }},
		{remove("/doomed/c"), func() int { return 1 - count("/doomed") }},
		{sequential("/q/"), func() int { return count("/q") }},
	}
	t.together(len(cases), func(i int) {
		s, l := t.connectLinked(longTimeout)
		t.catchUp(s)
		l.DropReplies()
		p := t.begin(s, cases[i].op)
		t.breakOnceLanded(l, func() bool { return cases[i].applied() > 0 })
		err := t.outcome(p, staging)
		t.settle(s)
		t.pause(grace)
		t.catchUp(observer)
		t.truthful(err, cases[i].applied())
	})
}

func writeWhileCutOff(t *trial) {
	s, l := t.connectLinked(longTimeout)
	t.commit(s, create("/n", ""))
	var err error
	t.reconnect(s, l, func() { err = t.outcome(t.begin(s, put("/n", "")), grace) })
	t.catchUp(s)
	t.pause(grace)
	t.truthful(err, int(t.get(s, "/n").Version))
}

// settledStays holds a write in the link, and has abandon make the client give up on it. What a
// read shows after Settle must still hold once the write has had its chance to arrive.
func (t *trial) settledStays(abandon func(*pending, link) (deliver func())) {
	const marker = "a write that is on its way"
	s, l := t.connectLinked(longTimeout)
	t.commit(s, create("/n", ""))
	for range 2 { // settling must work more than once
		before := t.get(s, "/n").Version
		l.HoldRequests()
		p := t.begin(s, put("/n", marker))
		t.soon(staging, func() bool { return l.Holds([]byte(marker)) })
		deliver := abandon(p, l)
		err := t.outcome(p, staging)
		t.settle(s)
		settled := t.get(s, "/n")
		deliver()
		t.pause(grace)
		t.catchUp(s)
		expect(t, "/n as it was read after Settle", settled, t.get(s, "/n"))
		t.truthful(err, int(settled.Version-before))
	}
}

func lateRequest(t *trial) {
	t.settledStays(func(_ *pending, l link) func() { return l.Strand() })
}

func abandonedRequest(t *trial) {
	t.settledStays(func(p *pending, l link) func() {
		_ = t.outcome(p, 0)
		// Settle begins while the write is still held, and the connection never breaks.
		t.spawn(func() {
			t.pause(grace / 5)
			l.Heal()
		})
		return func() {}
	})
}

func settleBesideWrites(t *trial) {
	const writers, each = 3, 10
	s := t.connect()
	t.commit(s, create("/n", ""), create("/other", ""), ephemeral("/mine"))
	writing := t.spawn(func() {
		t.together(writers, func(int) {
			for range each {
				t.commit(s, put("/n", ""))
				t.pause(rand.N(2 * time.Millisecond))
			}
		})
	})
	for done := false; !done; done = t.within(time.Millisecond, writing) {
		// A backend may skip settling when it knows every outcome.
		_ = t.outcome(t.begin(s, put("/other", "")), 200*time.Microsecond)
		t.settle(s)
	}
	t.holds(s, "/n", "", writers*each)
	t.holds(s, "/mine", "", 0)
	expect(t, "the root's children", []string{"mine", "n", "other"}, t.children(s, "/"))
}

func writesSurviveCrash(t *trial) { t.writesSurvive(func() { t.whileCrashed(func() {}) }) }

func writesSurviveFailover(t *trial) { t.writesSurvive(func() { t.hook("Failover", t.Failover) }) }

func (t *trial) writesSurvive(outage func()) {
	s := t.connect()
	t.commit(s, create("/kept", ""), create("/kept/a", ""), create("/kept/gone", ""))
	numbered := t.commit(s, sequential("/kept/"))[0]
	stamp := t.get(s, numbered.Path).Created
	var before map[string]coord.Node
	t.linearizable([]*coord.Session{t.connect(), t.connect(), t.connect()}, func(progress func()) {
		progress()
		t.commit(s, put("/kept/a", "last"), remove("/kept/gone"), remove(numbered.Path))
		before = t.tree(s, "/kept")
		outage()
		progress()
	})

	s = t.connect()
	t.catchUp(s)
	t.sameTree("after the outage", before, t.tree(s, "/kept"))
	next := t.commit(s, sequential("/kept/"))[0]
	if n := t.get(s, next.Path); next.Path <= numbered.Path || n.Created <= stamp {
		t.fail(fmt.Sprintf("a number above %s and a stamp above %d", numbered.Path, stamp), next.Path+": "+showNode(n))
	}
}
