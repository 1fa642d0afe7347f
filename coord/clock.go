package coord

import (
	"context"
	"sync"
	"time"
)

const (
	beatsPerTimeout = 6
	// quickRetry is how soon a failed heartbeat is followed by the next.
	quickRetry = 200 * time.Millisecond
)

// clock works out a session's state from its heartbeats.
type clock struct {
	timeout time.Duration

	mu      sync.Mutex
	state   State
	changed chan struct{}
	sent    time.Time // of the latest heartbeat that was answered
	heard   time.Time // the latest answer
	gapEnd  time.Time
}

func newClock(timeout time.Duration, dialed time.Time) *clock {
	return &clock{timeout: timeout, changed: make(chan struct{}), sent: dialed, heard: time.Now()}
}

// since also consults the wall clock, as the monotonic one stands still while
// the machine is suspended.
func since(t time.Time) time.Duration {
	return max(time.Since(t), time.Since(t.Round(0)))
}

// liveFor is how much longer the session is certainly alive. The last third
// of the timeout is a margin for the store's clock and its coarse timers.
func (c *clock) liveFor() time.Duration { return c.timeout*2/3 - since(c.sent) }

func (c *clock) inGap() bool { return c.state != Live || since(c.heard) >= c.timeout/2 }

func (c *clock) refresh() {
	switch {
	case c.state == Expired:
	case c.liveFor() > 0:
		c.move(Live)
	default:
		c.move(InDoubt)
	}
}

func (c *clock) move(to State) {
	if c.state != to {
		c.state = to
		close(c.changed)
		c.changed = make(chan struct{})
	}
}

func (c *clock) read() (State, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refresh()
	return c.state, c.changed
}

// tick brings the state up to date and says when to do so next.
func (c *clock) tick() (State, time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refresh()
	if c.state != Live {
		return c.state, c.timeout
	}
	return Live, c.liveFor()
}

func (c *clock) answered(sent time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refresh()
	now := time.Now()
	if c.inGap() {
		c.gapEnd = now
	}
	c.heard = now
	if sent.After(c.sent) {
		c.sent = sent
	}
	c.refresh()
}

func (c *clock) lastGap() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refresh()
	if c.inGap() {
		return time.Now()
	}
	return c.gapEnd
}

// expire moves to Expired and, the first time, runs also as part of that step.
func (c *clock) expire(also func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state == Expired {
		return false
	}
	also()
	c.move(Expired)
	return true
}

// beat sends heartbeats until the session ends. They overlap, so that one lost
// on a dead connection does not hold up the next.
func (s *Session) beat() {
	interval := max(s.info.Timeout/beatsPerTimeout, time.Millisecond)
	answers := make(chan error, beatsPerTimeout)
	inFlight := 0

	state, wait := s.clock.tick()
	due, doubt := time.NewTimer(min(interval, wait/2)), time.NewTimer(wait)
	defer due.Stop()
	defer doubt.Stop()
	for {
		select {
		case <-s.Done():
			return
		case <-due.C:
			due.Reset(interval)
			if inFlight < beatsPerTimeout {
				inFlight++
				go func() { answers <- s.heartbeat() }()
			}
		case err := <-answers:
			inFlight--
			if err != nil && inFlight == 0 {
				due.Reset(min(interval, quickRetry))
			}
		case <-doubt.C:
		}

		was := state
		state, wait = s.clock.tick()
		doubt.Reset(wait)
		switch {
		case was == Live && state == InDoubt:
			s.log.Warn("store session in doubt")
		case was == InDoubt && state == Live:
			s.log.Info("store session live again")
		}
	}
}

func (s *Session) heartbeat() error {
	// An answer that takes longer than this could not make the session live.
	ctx, cancel := context.WithTimeout(s.ctx, s.info.Timeout*2/3)
	defer cancel()
	sent := time.Now()
	err := s.conn.Heartbeat(ctx)
	if err == nil {
		s.clock.answered(sent)
	} else if s.notice(err); s.Err() == nil {
		s.log.Debug("heartbeat failed", "error", err)
	}
	return err
}
