package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// followSessions puts the broker's watches on each session in turn, and passes
// on the changes of its state.
func (m *Member) followSessions() {
	for pause := new(backoff); m.ctx.Err() == nil; {
		s, err := m.cfg.Sessions.Session(m.ctx)
		if err == nil {
			err = m.follow(s)
		}
		switch {
		case err == nil:
			*pause = 0
		case s == nil && errors.Is(err, coord.ErrClosed):
			m.fail(fmt.Errorf("the store was closed under the running node: %w", err))
		default:
			if !isOutage(err) && *pause == 0 && m.ctx.Err() == nil {
				m.log.Warn("cannot watch the store; trying again", "error", err)
			}
			sleep(m.ctx, pause.next())
		}
	}
}

// follow returns nil when s or the broker ends.
func (m *Member) follow(s *coord.Session) error {
	ctx, cancel := context.WithCancel(m.ctx)
	defer cancel()
	own, _ := m.paths()
	err := errors.Join(
		s.Watch(ctx, own, coord.WatchNode, m.wake.registration.ring),
		s.Watch(ctx, layout.Controller, coord.WatchNode, m.wake.claim.ring),
		s.Watch(ctx, layout.ConfigChanges, coord.WatchChildren, m.wake.settings.ring),
	)
	if err != nil {
		return err
	}
	m.mu.Lock()
	m.settings.reload = true // notices may have come and gone between sessions
	m.mu.Unlock()
	m.wake.registration.ring()
	m.wake.claim.ring()
	m.wake.settings.ring()

	for {
		state, next := s.State()
		m.wake.handler.ring()
		if state == coord.Expired {
			return nil
		}
		select {
		case <-next:
		case <-ctx.Done():
			return nil
		}
	}
}

// inDoubt needs m.mu held.
func (m *Member) inDoubt() bool {
	state, _ := m.session.State()
	return state != coord.Live || !m.registered
}
