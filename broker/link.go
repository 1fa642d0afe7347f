package broker

import (
	"context"
	"fmt"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/backoff"
)

const (
	dialTimeout = 5 * time.Second
	callTimeout = 30 * time.Second
	// defaultTimeout bounds a call to the controller whose context has no deadline.
	defaultTimeout = 30 * time.Second
)

// link is one goroutine's connection to the controller.
type link struct {
	transport cluster.Transport
	locator   *locator
	registrar *registrar
	route     route
	conn      cluster.Conn
}

// connect makes sure that the link leads to the current controller.
func (l *link) connect(ctx context.Context) error {
	if l.conn != nil && l.route.ctx.Err() == nil {
		return nil
	}
	l.close()
	if l.route = l.locator.route.load(); l.route.address == "" {
		return cluster.ErrNotController.Errorf("no controller is active")
	}
	ctx, release := bound(ctx, l.route.ctx, dialTimeout)
	defer release()
	conn, err := l.transport.Dial(ctx, l.route.address)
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

// callUntilAnswered repeats a request, across failovers, until it is answered, ctx
// ends, or giveUp, which may be nil, returns an error. It then closes the link.
func callUntilAnswered[R cluster.Response](ctx context.Context, l *link, build func(cluster.Sender) cluster.RequestFor[R], giveUp func() error) (resp R, err error) {
	defer l.close()
	var last error
	for pause := new(backoff.Backoff); ; {
		if err = l.connect(ctx); err == nil {
			resp, err = call(ctx, l, build(l.registrar.sender()))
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
		// A new controller ends the pause at once.
		paused, release := bound(ctx, l.route.ctx, pause.Next())
		<-paused.Done()
		release()
		if l.locator.ctx.Err() != nil {
			return resp, ErrStopped
		}
		if ctx.Err() != nil {
			return resp, fmt.Errorf("no controller has answered (%w): %w", ctx.Err(), last)
		}
	}
}
