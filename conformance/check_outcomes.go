package conformance

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/regent/regent/coord"
)

// staging bounds the wait for a write to get where a check wants it. A backend that reads before it
// writes may never get there; the check goes on, and its assertions still hold.
const staging = 5 * time.Second

// breakOnceLanded breaks a link that is dropping replies, once a write has got through.
func (t *trial) breakOnceLanded(l link, landed func() bool) {
	t.soon(staging, landed)
	l.Cut()
	l.Heal()
}

func lostReply(t *trial) {
	observer := t.connect()
	t.commit(observer, create("/set", ""), create("/cas", ""), create("/fenced", ""), create("/made", ""), create("/kept", ""),
		create("/doomed", ""), create("/doomed/c", ""), create("/q", ""), create("/there", ""))
	type counter func(*coord.Session) int
	version := func(path string) counter { return func(s *coord.Session) int { return int(t.get(s, path).Version) } }
	count := func(path string) counter { return func(s *coord.Session) int { return len(t.children(s, path)) } }
	cases := []struct {
		ops     []coord.Op
		applied counter // nil if the store refuses it
	}{
		{[]coord.Op{put("/set", "")}, version("/set")},
		{[]coord.Op{coord.Set("/cas", nil, 0)}, version("/cas")},
		{[]coord.Op{coord.Check("/there", 0), put("/fenced", "")}, version("/fenced")},
		{[]coord.Op{ephemeral("/made/c")}, count("/made")},
		{[]coord.Op{create("/kept/c", "")}, count("/kept")},
		{[]coord.Op{remove("/doomed/c")}, func(s *coord.Session) int { return 1 - count("/doomed")(s) }},
		{[]coord.Op{sequential("/q/")}, count("/q")},
		// A backend that guesses the outcome from a read takes these for applied.
		{[]coord.Op{create("/there", "")}, nil},
		{[]coord.Op{remove("/none")}, nil},
	}
	t.together(len(cases), func(i int) {
		ops, applied := cases[i].ops, cases[i].applied
		s, l := t.connectLinked(longTimeout)
		t.catchUp(s)
		landed := func() bool { return applied(observer) > 0 }
		if applied == nil {
			applied, landed = func(*coord.Session) int { return 0 }, func() bool { t.pause(grace); return true }
		}
		applied(s) // a backend that keeps reads must not give this one again after Settle
		l.DropReplies()
		p := t.begin(s, ops...)
		t.breakOnceLanded(l, landed)
		err := t.outcome(p, staging)
		t.settle(s)
		settled := applied(s)
		t.pause(grace)
		t.catchUp(observer)
		t.truthful(err, applied(observer))
		expect(t, showOps(ops)+": the times applied, as the session read it after Settle", applied(observer), settled)
	})
}

// waitCutShort has something other than a broken connection end the wait for a reply.
func waitCutShort(t *trial) {
	observer := t.connect()
	ways := []struct {
		timeout, deadline time.Duration
		end               func(s *coord.Session, p *pending, l link, path string)
	}{
		{longTimeout, patience, func(_ *coord.Session, p *pending, _ link, _ string) { p.cancel() }},
		{longTimeout, 2 * grace, func(_ *coord.Session, p *pending, _ link, _ string) { t.within(patience, p.done) }},
		{longTimeout, patience, func(s *coord.Session, _ *pending, _ link, _ string) { t.crashSession(s) }},
		// The session times out. The Expire hook would not do, as it may have to go through this link.
		{t.shortTimeout(), patience, func(s *coord.Session, _ *pending, l link, path string) {
			l.Stall()
			t.awaitGone(observer, s.Timeout(), path+"/mine")
			l.Cut()
			l.Heal()
		}},
	}
	t.together(len(ways), func(i int) {
		s, l := t.connectLinked(ways[i].timeout)
		path := fmt.Sprint("/", i)
		t.whileAlive(s.ID(), func() {
			t.commit(s, create(path, ""), ephemeral(path+"/mine"))
			t.commit(observer, put(path+"/mine", ""))
		})
		l.HoldReplies()
		ctx, cancel := context.WithTimeout(t.ctx, ways[i].deadline)
		defer cancel()
		p := t.beginWith(ctx, s, put(path, ""))
		t.soon(staging, func() bool { return t.get(observer, path).Version > 0 })
		ways[i].end(s, p, l, path)
		err := t.outcome(p, staging)
		l.Heal()
		t.pause(grace)
		t.catchUp(observer)
		t.truthful(err, int(t.get(observer, path).Version))
	})
}

func writeWhileCutOff(t *trial) {
	s, l := t.connectLinked(longTimeout)
	t.commit(s, create("/n", "sent"))
	var err error
	t.reconnect(s, l, func() {
		data := []byte("sent")
		err = t.outcome(t.begin(s, coord.Set("/n", data, anyVersion)), grace)
		clear(data)
	})
	t.catchUp(s)
	t.pause(grace)
	n := t.get(s, "/n")
	t.truthful(err, int(n.Version))
	expect(t, "the value, though the caller changed its slice after the call", "sent", string(n.Data))
}

// held begins writes that the link holds on their way to the store.
func (t *trial) held(s *coord.Session, l link, ops ...coord.Op) []*pending {
	const marker = "a write that is on its way"
	l.HoldRequests()
	writes := each(len(ops), func(i int) *pending {
		op := ops[i]
		if op.Kind != coord.OpDelete {
			op.Data = []byte(marker)
		}
		return t.begin(s, op)
	})
	t.soon(staging, func() bool { return l.Holds([]byte(marker)) })
	t.pause(tick) // for the other writes
	return writes
}

// settledStays holds writes in the link, and has abandon make the client give up on them. What a
// read shows after Settle must still hold once the writes have had their chance to arrive.
func (t *trial) settledStays(abandon func(*coord.Session, []*pending, link) (deliver func())) {
	s, l := t.connectLinked(longTimeout)
	paths := []string{"/set", "/created", "/deleted"}
	t.commit(s, create(paths[0], ""), create(paths[2], ""))
	// Settling must work more than once, and for more than the latest write.
	for _, ops := range [][]coord.Op{{put(paths[0], "")}, {put(paths[0], ""), ephemeral(paths[1]), remove(paths[2])}} {
		before := t.getMany(s, paths...)
		writes := t.held(s, l, ops...)
		deliver := abandon(s, writes, l)
		errs := each(len(writes), func(i int) error { return t.outcome(writes[i], staging) })
		t.settle(s)
		settled := t.getMany(s, paths...)
		deliver()
		t.pause(grace)
		t.catchUp(s)
		for i, err := range errs {
			expect(t, paths[i]+" as it was read after Settle", settled[i], t.get(s, paths[i]))
			applied := int(settled[i].Version - before[i].Version)
			if settled[i].Exists != before[i].Exists {
				applied = 1
			}
			t.truthful(err, applied)
		}
	}
}

func lateRequest(t *trial) {
	t.settledStays(func(_ *coord.Session, _ []*pending, l link) func() { return l.Strand() })
}

func abandonedRequest(t *trial) {
	t.settledStays(func(_ *coord.Session, writes []*pending, l link) func() {
		for _, p := range writes {
			_ = t.outcome(p, 0)
		}
		// Settle begins while the writes are still held, and the connection never breaks.
		t.spawn(func() {
			t.pause(grace / 5)
			l.Heal()
		})
		return func() {}
	})
}

// settleAfterFailure has a first Settle fail, which must leave the work for the next one.
func settleAfterFailure(t *trial) {
	t.settledStays(func(s *coord.Session, writes []*pending, l link) func() {
		deliver := l.Strand()
		l.Cut()
		for _, p := range writes {
			_ = t.outcome(p, grace)
		}
		_ = t.briefly(grace, s.Settle)
		l.Heal()
		return deliver
	})
}

func settleBesideWrites(t *trial) {
	const writers = 4
	// The neighbour shares the client, and its writes are not the session's to void.
	s, neighbour, rounds := t.connectTo(t.shared, longTimeout), t.connectTo(t.shared, longTimeout), t.size(8, 60)
	t.commit(s, create("/n", ""), create("/other", ""), ephemeral("/mine"))
	writing := t.spawn(func() {
		t.together(writers, func(i int) {
			for range rounds {
				t.commit([]*coord.Session{neighbour, s}[min(i, 1)], put("/n", ""))
				t.pause(rand.N(2 * time.Millisecond))
			}
		})
	})
	for done := false; !done; done = t.within(time.Millisecond, writing) {
		// A backend may skip settling when it knows every outcome.
		_ = t.outcome(t.begin(s, put("/other", "")), 200*time.Microsecond)
		t.settle(s)
	}
	t.commit(s, put("/other", ""))
	t.holds(s, "/n", "", coord.Version(writers*rounds))
	t.holds(s, "/mine", "", 0)
	expect(t, "the root's children", []string{"mine", "n", "other"}, t.children(s, "/"))
}
