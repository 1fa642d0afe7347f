// Package memnet is a transport that stays inside the process. It blocks only
// on channels, so it runs under testing/synctest.
package memnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"syscall"

	"github.com/regent/regent/cluster"
)

var errBroken = errors.New("the connection is closed")

// Network is a set of addresses that can reach each other. The zero value is
// an empty network.
type Network struct {
	mu        sync.Mutex
	listeners map[string]*listener
	lastPort  int
}

// Carries reports whether the network delivers all that the feature sends.
func (*Network) Carries(f cluster.Feature) bool {
	return f == cluster.FeatureChunks || f == cluster.FeatureHeartbeats || f == cluster.FeatureBalancer || f == cluster.FeatureSingleOwner || f == cluster.FeatureDeltas
}

// Listen binds a host:port. Any host will do, and port 0 picks an unused one.
func (n *Network) Listen(address string) (cluster.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("listen: %w", err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for port == "0" {
		n.lastPort = n.lastPort%50_000 + 1
		if address = net.JoinHostPort(host, strconv.Itoa(10_000+n.lastPort)); n.listeners[address] == nil {
			break
		}
	}
	if n.listeners[address] != nil {
		return nil, fmt.Errorf("listen on %s: the address is in use", address)
	}
	l := &listener{network: n, address: address, serving: make(chan struct{})}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	if n.listeners == nil {
		n.listeners = map[string]*listener{}
	}
	n.listeners[address] = l
	return l, nil
}

// Dial connects to a bound address.
func (n *Network) Dial(ctx context.Context, address string) (cluster.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.listeners[address]
	if l == nil {
		return nil, fmt.Errorf("dial %s: %w", address, syscall.ECONNREFUSED)
	}
	l.accepted++
	c := &conn{listener: l, turn: make(chan struct{}, 1), peer: cluster.Peer{Conn: l.accepted, Address: "in-process"}}
	c.ctx, c.cancel = context.WithCancel(l.ctx)
	return c, nil
}

type listener struct {
	network  *Network
	address  string
	accepted uint64 // guarded by the network's lock
	ctx      context.Context
	cancel   context.CancelFunc
	serving  chan struct{} // closed once server is set
	server   cluster.Server
	calls    sync.WaitGroup
}

func (l *listener) Address() string { return l.address }

func (l *listener) Serve(s cluster.Server) error {
	l.server = s
	close(l.serving)
	<-l.ctx.Done()
	l.calls.Wait()
	return nil
}

func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.network.listeners[l.address] == l {
		delete(l.network.listeners, l.address)
	}
	l.cancel()
	return nil
}

// run starts f unless the listener is closed, so that Serve can wait for it.
func (l *listener) run(f func()) bool {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.ctx.Err() != nil {
		return false
	}
	l.calls.Go(f)
	return true
}

type conn struct {
	listener *listener
	peer     cluster.Peer
	turn     chan struct{}
	ctx      context.Context
	cancel   context.CancelFunc
}

func (c *conn) Call(ctx context.Context, req cluster.Request) (cluster.Response, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := c.await(ctx, c.listener.serving); err != nil {
		return nil, err
	}
	var (
		sent     = Copy(req)
		answered = make(chan struct{})
		resp     cluster.Response
		refusal  error
	)
	if !c.listener.run(func() {
		defer close(answered)
		resp, refusal = c.listener.server.Serve(c.ctx, c.peer, sent)
		resp = Copy(resp)
	}) {
		return nil, errBroken
	}
	if err := c.await(ctx, answered); err != nil {
		return nil, err
	}
	if refusal != nil {
		return nil, copyError(refusal)
	}
	return resp, nil
}

// await waits for done. A caller that gives up breaks the connection, as it
// must on a stream where its answer would come next.
func (c *conn) await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
	case <-c.ctx.Done():
	case <-ctx.Done():
		c.cancel()
		return ctx.Err()
	}
	if c.ctx.Err() != nil {
		return errBroken
	}
	return nil
}

func (c *conn) Close() error {
	c.cancel()
	return nil
}
