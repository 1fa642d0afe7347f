package broker

import (
	"context"
	"fmt"
	"time"

	"github.com/regent/regent/cluster"
)

const (
	dialTimeout = 5 * time.Second
	callTimeout = 30 * time.Second
	// defaultPatience bounds a call to the controller whose context has no deadline.
	defaultPatience = 30 * time.Second
)

// route is where requests for the controller go.
type route struct {
	address string // empty if there is nowhere
	// ctx ends when the address changes, so that no call waits on a frozen
	// controller once another has taken over.
	ctx    context.Context
	cancel context.CancelFunc
}

// controller returns the active controller by the store's word, or by the
// metadata where that is newer. It needs m.mu held.
func (m *Member) controller() cluster.Broker {
	if m.view.source.ControllerEpoch > m.claim.epoch && m.wentBack == nil {
		return m.view.sender()
	}
	return m.claim.holder
}

// reroute needs m.mu held.
func (m *Member) reroute() {
	listener := m.self.Endpoints[0].Listener
	e, found := m.controller().Endpoint(listener)
	if !found {
		e, found = m.view.sender().Endpoint(listener)
	}
	address := ""
	if found {
		address = e.Address()
	}
	if address != m.route.address {
		m.route.cancel()
		m.route.address = address
		m.route.ctx, m.route.cancel = context.WithCancel(m.ctx)
	}
}

// link is one goroutine's connection to the controller.
type link struct {
	m     *Member
	route route
	conn  cluster.Conn
}

// connect makes sure that the link leads to the current controller.
func (l *link) connect(ctx context.Context) error {
	if l.conn != nil && l.route.ctx.Err() == nil {
		return nil
	}
	l.close()
	l.m.mu.Lock()
	l.route = l.m.route
	l.m.mu.Unlock()
	if l.route.address == "" {
		return cluster.ErrNotController.Errorf("no controller is active")
	}
	ctx, release := bound(ctx, l.route.ctx, dialTimeout)
	defer release()
	conn, err := l.m.cfg.Transport.Dial(ctx, l.route.address)
	if err != nil {
		return fmt.Errorf("reach the controller: %w", err)
	}
	l.conn = conn
	return nil
}

func (l *link) close() {
	if l.conn != nil {
		_ = l.conn.Close() // nothing waits on it
		l.conn = nil
	}
}

// call sends req on a connected link, and closes the link if that fails.
func call[R cluster.Response](ctx context.Context, l *link, req cluster.RequestFor[R]) (R, error) {
	ctx, release := bound(ctx, l.route.ctx, callTimeout)
	defer release()
	resp, err := cluster.Call(ctx, l.conn, req)
	if err != nil {
		l.close()
	}
	return resp, err
}

// insist repeats a request, across failovers, until it is answered, ctx ends, or
// giveUp, which may be nil, returns an error.
func insist[R cluster.Response](ctx context.Context, m *Member, build func(cluster.Sender) cluster.RequestFor[R], giveUp func() error) (resp R, err error) {
	l := link{m: m}
	defer l.close()
	var last error
	for pause := new(backoff); ; {
		if err = l.connect(ctx); err == nil {
			resp, err = call(ctx, &l, build(cluster.Sender{Broker: m.self.ID, BrokerEpoch: m.Epoch()}))
		}
		if code := cluster.CodeOf(err); code == 0 || code == cluster.ErrNotAuthorized || code == cluster.ErrInvalidRequest {
			return resp, err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if giveUp != nil {
			if err := giveUp(); err != nil {
				return resp, err
			}
		}
		paused, release := bound(ctx, l.route.ctx, pause.next())
		<-paused.Done()
		release()
		if m.ctx.Err() != nil {
			return resp, ErrStopped
		}
		if ctx.Err() != nil {
			return resp, fmt.Errorf("no controller has answered (%w): %w", ctx.Err(), last)
		}
	}
}

// patience gives ctx a deadline if it has none, and ends it with the broker.
func (m *Member) patience(ctx context.Context) (context.Context, func()) {
	limit := defaultPatience
	if deadline, ok := ctx.Deadline(); ok {
		limit = time.Until(deadline)
	}
	return bound(ctx, m.ctx, limit)
}
