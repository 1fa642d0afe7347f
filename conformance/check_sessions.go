package conformance

import (
	"errors"
	"fmt"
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
	t.fragile(func() {
		m.Session, m.link = t.connectLinked(timeout)
		t.commit(m.Session, ephemeral("/mine"))
		t.commit(m.observer, put("/mine", ""))
	})
	return m
}

func idleSessionLives(t *trial) {
	other := t.connect()
	t.fragile(func() {
		s := t.connectTo(t.shared, t.shortTimeout())
		if s.ID() == 0 || s.ID() == other.ID() || s.Timeout() <= 0 {
			t.fail("an id of the session's own, and a timeout", fmt.Sprintf("id %#x, timeout %v", s.ID(), s.Timeout()))
		}
		t.commit(s, ephemeral("/mine"))
		t.within(2*s.Timeout(), s.Done())
		t.stillOwns(s, "/mine")
	})
}

func sessionSurvivesCut(t *trial) {
	s, l := t.connectLinked(longTimeout)
	t.commit(s, ephemeral("/mine"))
	for range 2 {
		t.reconnect(s, l, func() { t.pause(grace) })
		t.stillOwns(s, "/mine")
	}
}

func doubtComesFirst(fault func(link)) func(*trial) {
	return func(t *trial) {
		m := t.mortal(t.shortTimeout())
		fault(m.link)
		// Polling alone would give the session time to catch up.
		notified := make(chan struct{}, 1)
		t.watch(t.ctx, m.observer, "/mine", coord.WatchNode, func() {
			select {
			case notified <- struct{}{}:
			default:
			}
		})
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

func doubtEnds(t *trial) {
	m := t.mortal(2 * t.shortTimeout())
	t.fragile(func() {
		m.link.DropReplies()
		t.reaches(m.Session, coord.InDoubt)
	})
	_, changed := m.State()
	m.link.Heal()
	if state(m.Session) == coord.InDoubt {
		t.await("doubt to end once the store can be reached", changed)
	}
	// Either end is allowed, as long as it is true.
	err := untilAnswered(t.ctx, func() error {
		_, err := m.Commit(t.ctx, put("/mine", ""))
		return err
	})
	if errors.Is(err, coord.ErrExpired) {
		t.awaitGone(m.observer, m.Session, "/mine")
		return
	}
	t.must("a write to its ephemeral by a session that was in doubt and has not expired", err)
	if m.LastGap().IsZero() {
		t.fail("LastGap to tell of the silence", "no gap")
	}
}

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
	t.awaitGone(m.observer, m.Session, "/mine")
	t.pause(m.Timeout() / 2)
	t.fragile(func() {
		expect(t, "the state while the store cannot have said anything", coord.InDoubt, state(m.Session))
	})

	// A client library may keep this write for a new session of its own making.
	queued := t.begin(m.Session, put("/n", "queued"))
	t.pause(grace / 5)
	m.link.Heal()
	t.wroteNothing(t.outcome(queued, patience))
	t.staysExpired(m.Session, m.observer)
}

func revoked(t *trial) {
	observer := t.connect()
	t.commit(observer, create("/n", ""))
	// One writes at once, before a heartbeat can tell it. The other is idle, and must find out.
	for _, timeout := range []time.Duration{longTimeout, 3 * t.shortTimeout()} {
		var s *coord.Session
		t.fragile(func() {
			s = t.connectTo(t.shared, timeout)
			t.commit(s, ephemeral("/mine"))
			t.commit(observer, put("/mine", ""))
			t.trace.add("hook: Expire")
			t.must("the hook Expire", t.Expire(t.ctx, s.ID()))
		})
		t.awaitGone(observer, s, "/mine")
		if timeout == longTimeout {
			_, err := t.try(s, put("/n", "too late"))
			t.wroteNothing(err)
		}
		t.staysExpired(s, observer)
	}
}

func restartExpiresNobody(t *trial) {
	// The short session has to reconnect within its timeout, which a busy machine can prevent.
	t.fragile(func() {
		long, short := t.connect(), t.connectTo(t.shared, t.scaled(4*time.Second))
		t.commit(long, ephemeral("/long"))
		t.commit(short, ephemeral("/short"))
		t.whileCrashed(func() {
			t.pause(short.Timeout() + grace)
			expect(t, "the state while the store is down", coord.InDoubt, state(short))
		})
		t.stillOwns(short, "/short")
		t.stillOwns(long, "/long")
	})
}
