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
// is safe. Large clusters are read and written in steps, which
// [Client.WithProgress] can follow.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/kafkawire"
	"github.com/regent/regent/internal/metastore"
)

// ErrNoCluster means that no node has ever started on the store's root, which is
// often a mistyped one.
var ErrNoCluster = metastore.ErrNoCluster

// Config adjusts a client. The zero value works.
type Config struct {
	// Transport reaches the nodes. Nil means Kafka's protocol over TCP.
	Transport cluster.Transport
	// TLS secures the default transport.
	TLS *tls.Config
	// ListenerName chooses among a node's endpoints. The default is its first.
	ListenerName string
	// Timeout bounds each change, and each step of a read or of a long job, retries
	// included. It should outlast a failover, which takes the nodes' session
	// timeout. Default 30s.
	Timeout time.Duration
	// ElectionWait is how long a change waits while there is no controller and
	// no sign of one to come. Default 5s.
	ElectionWait time.Duration
	// RouteAge is how long a route is used before it is looked up again. Default 5s.
	RouteAge time.Duration
	// NextStore is where the cluster may migrate to; see [Migrate]. The client follows it there. Without
	// it, calls that need the store then fail with [ErrMoved]. It stays the caller's to close.
	NextStore *coord.Store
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
	follower *metastore.Follower
	sessions *coord.Keeper
	store    *metastore.Store
	job      *metastore.JobConfig
	routes   *routeCache
}

const sessionTimeout = 18 * time.Second

func (cfg Config) session() coord.SessionConfig {
	return coord.SessionConfig{Timeout: sessionTimeout, Logger: cfg.Logger}
}

// Connect opens a session on store; ctx bounds only that. The cluster need not
// exist yet. The store stays the caller's to close.
func Connect(ctx context.Context, store *coord.Store, cfg Config) (*Client, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, cfg.Timeout)
	defer cancel()
	follower := metastore.Follow(metastore.FollowerConfig{Store: store, Next: cfg.NextStore, Session: cfg.session(), Client: true})
	sessions, err := follower.Store().Keep(ctx, cfg.session())
	if err != nil {
		follower.Close()
		return nil, err
	}
	c := &Client{
		cfg: cfg, follower: follower, sessions: sessions, store: metastore.New(sessions), routes: newRouteCache(),
		job: &metastore.JobConfig{StoreName: store.String(), StepTimeout: cfg.Timeout},
	}
	// With the nodes' addresses in hand, routing can start even if the store fails next.
	if nodes, err := c.nodeAddresses(ctx); err == nil {
		c.routes.setNodes(nodes)
	}
	return c, nil
}

// Close ends the client's session, and leaves the store open.
func (c *Client) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	defer c.follower.Close()
	return c.sessions.Close(ctx)
}
