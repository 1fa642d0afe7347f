package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// onStore runs work, which must be safe to repeat, until the store has answered
// it or the client's timeout has passed.
func onStore[T any](ctx context.Context, c *Client, work func(context.Context, *coord.Session) (T, error)) (result T, err error) {
	bounded, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
	defer cancel()
	for pace := (backoff{}); ; {
		var s *coord.Session
		if s, err = c.sessions.Session(bounded); err == nil {
			result, err = work(bounded, s)
		}
		if !transient(err) {
			return result, err
		}
		if !pace.wait(bounded) {
			if !errors.Is(err, bounded.Err()) {
				err = fmt.Errorf("%w (%w)", err, bounded.Err())
			}
			return result, fmt.Errorf("no answer from the store %s: %w", c.store, err)
		}
	}
}

// inCluster is onStore for work that needs the root to hold a cluster.
func inCluster[T any](ctx context.Context, c *Client, work func(context.Context, *coord.Session) (T, error)) (T, error) {
	return onStore(ctx, c, func(ctx context.Context, s *coord.Session) (none T, err error) {
		nodes, err := s.GetMany(ctx, []string{layout.ClusterID, layout.BrokerIDs})
		if err != nil {
			return none, err
		}
		if !nodes[0].Exists && !nodes[1].Exists {
			return none, fmt.Errorf("%w at %s: check the root, or start a broker there", ErrNoCluster, c.store)
		}
		return work(ctx, s)
	})
}

// catchUp makes the session's next reads show what the controller has written.
// A server of an ensemble may lag, but not behind a transaction of the session's
// own, and this one only checks.
func (c *Client) catchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	s, err := c.sessions.Session(ctx)
	if err == nil {
		_, err = s.Commit(ctx, coord.Check(layout.BrokerIDs, coord.AnyVersion))
	}
	if err != nil {
		c.cfg.Logger.Debug("reads may lag behind the change", "error", err)
	}
}

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

// backoff spaces attempts, from 10ms up to half a second.
type backoff struct{ last time.Duration }

// wait reports false if ctx ended first.
func (b *backoff) wait(ctx context.Context) bool {
	b.last = min(max(2*b.last, 10*time.Millisecond), 500*time.Millisecond)
	timer := time.NewTimer(b.last)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// transient reports whether err is about reaching the store, not about its content.
func transient(err error) bool {
	return isAny(err, coord.ErrUnavailable, coord.ErrExpired, coord.ErrUnknownOutcome, context.DeadlineExceeded)
}

// commit applies a transaction that is safe to repeat.
func (c *Client) commit(ctx context.Context, ops ...coord.Op) error {
	_, err := onStore(ctx, c, func(ctx context.Context, s *coord.Session) ([]coord.Result, error) { return s.Commit(ctx, ops...) })
	return err
}
