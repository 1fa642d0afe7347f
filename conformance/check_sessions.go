package conformance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/regent/regent/coord"
)

func state(s *coord.Session) coord.State {
	st, _ := s.State()
	return st
}

func (t *trial) reaches(s *coord.Session, want coord.State) {
	for {
		now, changed := s.State()
		if now == want {
			return
		}
		if now == coord.Expired || !t.within(s.Timeout()+patience, changed) {
			t.fail("the session to become "+want.String(), "it is "+now.String())
		}
	}
}

// stillOwns requires that the session can write, and is the one that made the ephemeral.
func (t *trial) stillOwns(s *coord.Session, path string) {
	t.catchUp(s)
	expect(t, "the owner of "+path, s.ID(), t.get(s, path).Owner)
	t.reaches(s, coord.Live)
}

// mortal is a session with a short timeout behind a link. It owns /mine, as the observer has seen.
type mortal struct {
	*coord.Session
	link     link
	observer *coord.Session
}

func (t *trial) mortal(timeout time.Duration) (m mortal) {
	m.observer = t.connect()
	t.commit(m.observer, create("/n", ""))
	m.Session, m.link = t.connectLinked(timeout)
	t.whileAlive(m.ID(), func() {
		t.commit(m.Session, ephemeral("/mine"))
		t.commit(m.observer, put("/mine", ""))
	})
	return m
}

func idleSessionLives(t *trial) {
	s := t.connectTo(t.shared, t.shortTimeout())
	t.whileAlive(s.ID(), func() {
		t.commit(s, ephemeral("/mine"))
		t.within(2*s.Timeout(), s.Done())
		t.stillOwns(s, "/mine")
	})
}

// busySessionLives keeps more calls under way than a pool has connections. Heartbeats must get past them.
func busySessionLives(t *trial) {
	s := t.connectTo(t.shared, 2*t.shortTimeout())
	t.whileAlive(s.ID(), func() { t.commit(s, ephemeral("/mine")) })
	until := time.Now().Add(s.Timeout() * 3 / 2)
	t.together(32, func(i int) {
		t.whileAlive(s.ID(), func() {
			for ; time.Now().Before(until); t.pause(tick / 2) {
				if i%4 == 0 {
					t.commit(s, put("/mine", ""))
				} else {
					t.get(s, "/mine")
				}
			}
		})
	})
	t.whileAlive(s.ID(), func() { t.stillOwns(s, "/mine") })
}

// idsAreNeverReused leaves the comparing to the wrapper that every client of the suite has.
func idsAreNeverReused(t *trial) {
	t.together(4, func(int) {
		for range t.size(2, 20) {
			t.closeSession(t.connect())
		}
	})
}

func sessionSurvivesCut(t *trial) {
	s, l := t.connectLinked(longTimeout)
	info := t.conn(s.ID()).Info()
	t.commit(s, ephemeral("/mine"))
	for i := range t.size(2, 6) {
		t.reconnect(s, l, func() { t.pause(grace) })
		t.stillOwns(s, "/mine")
		t.commit(s, ephemeral(fmt.Sprint("/mine", i)))
	}
	expect(t, "Conn.Info after reconnects", info, t.conn(s.ID()).Info())
	t.closeSession(s)
	observer := t.connect()
	t.catchUp(observer)
	expect(t, "the nodes left after the session closed", []string{syncNode[1:]}, t.children(observer, "/"))
}

// sessionSurvivesLongOutage takes the link away for half the timeout, which is longer than many
// clients go on trying.
func sessionSurvivesLongOutage(t *trial) {
	faults := []func(link){link.Cut, link.Stall}
	writer := t.connect()
	t.together(len(faults), func(i int) {
		s, l := t.connectLinked(longTimeout)
		path := fmt.Sprint("/", i)
		t.commit(s, ephemeral(path))
		f := t.follow(t.ctx, s, path, coord.WatchNode)
		t.heartbeat(t.conn(s.ID()))
		faults[i](l)
		t.pause(s.Timeout() / 2)
		t.commit(writer, put(path, "during the outage"))
		l.Heal()
		t.stillOwns(s, path)
		t.hear(writer, f)
		f.after(writer, put(path, "after it"))
	})
}

// longestWait bounds a check that lets time pass.
const longestWait = 65 * time.Second

// timeoutIsKept lets sessions time out, which must come neither early nor much too late.
func timeoutIsKept(asked ...time.Duration) func(*trial) {
	return func(t *trial) {
		observer := t.connect()
		t.together(len(asked), func(i int) {
			store, l := t.linked()
			c, path := t.dial(store, t.scaled(asked[i])), fmt.Sprint("/", i)
			timeout := c.Info().Timeout
			var renewed time.Time
			t.whileAlive(c.Info().ID, func() {
				t.commitOn(c, ephemeral(path))
				t.commit(observer, put(path, ""))
				// The second must count as much as the first.
				t.heartbeat(c)
				t.pause(min(timeout/8, 2*time.Second))
				renewed = t.heartbeat(c)
			})
			l.Cut()
			defer l.Heal()
			if latestExpiry(timeout) <= longestWait {
				t.awaitGone(observer, timeout, path)
			} else if !t.goneWithin(longestWait-5*time.Second, observer, path) {
				return
			}
			t.lastedFor(timeout, renewed, "an answered heartbeat began")
		})
	}
}

// lastedFor is called once a session's ephemeral was seen to be gone. That is never earlier than it
// went, so a slow machine cannot make this fail.
func (t *trial) lastedFor(timeout time.Duration, since time.Time, event string) {
	if lasted := time.Since(since); lasted < timeout-timeout/50 {
		t.fail(fmt.Sprintf("a session to last for its timeout of %v after %s", timeout, event),
			fmt.Sprint("its ephemeral was gone after ", lasted.Round(time.Millisecond)))
	}
}

// heartbeatAsksTheStore requires that nothing but a new answer counts as one.
func heartbeatAsksTheStore(t *trial) {
	faults := []func(link){link.Cut, link.Stall, link.DropReplies}
	t.together(len(faults), func(i int) {
		store, l := t.linked()
		c := t.dial(store, longTimeout)
		t.commitOn(c, ephemeral(fmt.Sprint("/", i)))
		t.heartbeat(c)
		faults[i](l)
		defer l.Heal()
		for range 2 {
			if t.briefly(grace, c.Heartbeat) == nil {
				t.fail("a heartbeat to fail while the store cannot answer", nil)
			}
		}
	})
}

// overlappingHeartbeats begins a heartbeat while the answer to an earlier one is on its way. That
// answer renews the session from the earlier moment only.
func overlappingHeartbeats(t *trial) {
	observer := t.connect()
	store, l := t.linked()
	c := t.dial(store, 2*t.shortTimeout())
	timeout := c.Info().Timeout
	var renewed time.Time
	t.whileAlive(c.Info().ID, func() {
		t.commitOn(c, ephemeral("/mine"))
		t.commit(observer, put("/mine", ""))
		t.heartbeat(c)
		l.HoldReplies()
		t.spawn(func() { _ = t.briefly(timeout, c.Heartbeat) })
		t.pause(timeout / 4)
		t.together(2, func(i int) {
			if i == 0 {
				renewed = t.heartbeat(c)
			} else {
				t.pause(tick)
				l.Heal()
			}
		})
	})
	l.Cut()
	t.awaitGone(observer, timeout, "/mine")
	t.lastedFor(timeout, renewed, "an answered heartbeat began, while an earlier one was under way")
}

// stalledClient stops clients in the middle of their writes, where they may hold a lock at the store.
func stalledClient(t *trial) {
	other := t.connect()
	t.commit(other, create("/n", ""))
	for round := range 4 {
		s, l := t.connectLinked(t.shortTimeout())
		path := fmt.Sprint("/", round)
		t.whileAlive(s.ID(), func() {
			t.commit(s, ephemeral(path))
			t.commit(other, put(path, ""))
		})
		ctx, stop := context.WithCancel(t.ctx)
		for range 4 {
			t.spawn(func() {
				for i := 0; ctx.Err() == nil; i++ {
					_, _ = s.Commit(ctx, put("/n", ""))
					t.yield(i)
				}
			})
		}
		t.pause(tick + rand.N(tick))
		l.Stall()
		t.commit(other, put("/n", ""))
		t.awaitGone(other, s.Timeout(), path)
		stop()
		t.crashSession(s)
	}
}

func doubtComesFirst(fault func(link)) func(*trial) {
	return func(t *trial) {
		m := t.mortal(t.shortTimeout())
		fault(m.link)
		// Polling alone would give the session time to catch up.
		notified := make(chan struct{}, 1)
		t.watch(t.ctx, m.observer, "/mine", coord.WatchNode, func() { raise(notified) })
		for deadline := time.Now().Add(m.Timeout() + patience); t.get(m.observer, "/mine").Exists; {
			if time.Now().After(deadline) {
				t.fail("a session that is cut off to time out", "/mine is still there")
			}
			t.within(100*time.Millisecond, notified)
		}
		if state(m.Session) == coord.Live {
			t.fail("the session to be in doubt before others see its ephemeral gone", "it is live")
		}
	}
}

// beforeExpiry is called right after a fault, for steps that fail if the session had timed out before it.
func (t *trial) beforeExpiry(m mortal, steps func()) {
	early := t.conn(m.ID()).renewals.mayHaveTimedOut()
	t.excusedIf(func() bool { return early }, steps)
}

func doubtEnds(t *trial) {
	m := t.mortal(2 * t.shortTimeout())
	m.link.DropReplies()
	t.beforeExpiry(m, func() { t.reaches(m.Session, coord.InDoubt) })
	_, changed := m.State()
	m.link.Heal()
	if state(m.Session) == coord.InDoubt {
		t.await("doubt to end once the store can be reached", changed)
	}
	// Either end is allowed, as long as it is true.
	err := t.answered(func(ctx context.Context) error {
		_, err := m.Commit(ctx, put("/mine", ""))
		return err
	})
	if errors.Is(err, coord.ErrExpired) {
		t.awaitGone(m.observer, m.Timeout(), "/mine")
		return
	}
	t.must("a write to its ephemeral by a session that was in doubt and has not expired", err)
	if m.LastGap().IsZero() {
		t.fail("LastGap to tell of the silence", "no gap")
	}
}
