// Package client is for programs outside a cluster: it finds leaders, inspects
// the cluster and asks for changes.
//
// A [Client] has three sources. It inspects by reading the store, so that works
// with no controller and writes nothing. It sends changes to the controller,
// and follows it across failovers. It routes from the brokers' metadata, so that
// works while the store is down.
//
// A refusal matches a [cluster.Code]. An error that matches
// [cluster.ErrTimedOut] leaves open whether the change was made; asking again
// is safe.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/kafkawire"
	"github.com/regent/regent/internal/layout"
)

// ErrNoCluster means that no node has ever started on the store's root.
var ErrNoCluster = errors.New("no cluster")

// Config adjusts a client. The zero value works.
type Config struct {
	// Transport reaches the nodes. Nil means Kafka's protocol over TCP.
	Transport cluster.Transport
	// TLS secures the default transport.
	TLS *tls.Config
	// Listener chooses among a node's endpoints. The default is its first.
	Listener string
	// Timeout bounds each read and each change, retries included. It should
	// outlast a failover, which takes the nodes' session timeout. Default 30s.
	Timeout time.Duration
	// ElectionWait is how long a change waits while there is no controller and
	// no sign of one to come. Default 5s.
	ElectionWait time.Duration
	// RouteAge is how long a route is used before it is looked up again. Default 5s.
	RouteAge time.Duration
	// Logger is silent by default.
	Logger hclog.Logger
}

func (cfg Config) withDefaults() (Config, error) {
	switch {
	case cfg.Transport != nil && cfg.TLS != nil:
		return cfg, errors.New("client: Config.TLS is for the default transport, but Config.Transport is set too")
	case cfg.Timeout < 0 || cfg.ElectionWait < 0 || cfg.RouteAge < 0:
		return cfg, errors.New("client: Config.Timeout, ElectionWait and RouteAge cannot be negative")
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, 30*time.Second)
	cfg.ElectionWait = cmp.Or(cfg.ElectionWait, 5*time.Second)
	cfg.RouteAge = cmp.Or(cfg.RouteAge, 5*time.Second)
	if cfg.Logger == nil {
		cfg.Logger = hclog.NewNullLogger()
	}
	if cfg.Transport == nil {
		cfg.Transport = kafkawire.New(kafkawire.Config{TLS: cfg.TLS, Logger: cfg.Logger})
	}
	return cfg, nil
}

// Client talks to one cluster. It is safe for concurrent use.
type Client struct {
	cfg      Config
	store    string
	sessions *coord.Keeper
	routes   *routeCache
}

const sessionTimeout = 18 * time.Second

// Connect opens a session on store; ctx bounds only that. The cluster need not
// exist yet. The store stays the caller's to close.
func Connect(ctx context.Context, store *coord.Store, cfg Config) (*Client, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, cfg.Timeout)
	defer cancel()
	sessions, err := store.Keep(ctx, coord.SessionConfig{Timeout: sessionTimeout, Logger: cfg.Logger})
	if err != nil {
		return nil, err
	}
	c := &Client{cfg: cfg, store: store.String(), sessions: sessions, routes: newRouteCache()}
	// Learnt now, the nodes' addresses let routing start even if the store fails next.
	if nodes, err := c.nodeAddresses(ctx); err == nil {
		c.routes.setNodes(nodes)
	}
	return c, nil
}

// Close ends the client's session.
func (c *Client) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	return c.sessions.Close(ctx)
}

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
