package fault

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/regenttest/internal/memnet"
)

var errLost = errors.New("the connection was lost")

// Link is what happens to messages in one direction between two nodes. It has
// the fields of the rig's exported type, where they are documented.
type Link struct {
	Cut, Hold, Repeat bool
	Delay             time.Duration
	Only              func(cluster.Request) bool
}

type route struct{ from, to cluster.BrokerID }

// SetLink replaces the faults from one node to another.
func (w *World) SetLink(from, to cluster.BrokerID, l Link) {
	w.change(func() { w.links[route{from, to}] = l })
}

// link returns what applies to req, or to its answer; nil stands for a dial.
// The caller holds the lock.
func (w *World) link(r route, req cluster.Request) Link {
	l := w.links[r]
	if l.Only != nil && (req == nil || !l.Only(req)) {
		return Link{}
	}
	return l
}

// CallObserver sees each request that a node has served, with its outcome.
type CallObserver func(to cluster.BrokerID, req cluster.Request, resp cluster.Response, err error)

// ObserveCalls replaces the observer.
func (w *World) ObserveCalls(f CallObserver) { w.locked(func() { w.served = f }) }

// cross takes one message over a route. A lost message is noticed when the
// link is restored, as by a reset.
func (w *World) cross(ctx context.Context, r route, req cluster.Request) error {
	var l Link
	var lost bool
	if err := w.wait(ctx, func() bool {
		l = w.link(r, req)
		lost = lost || l.Cut
		return !l.Cut && !l.Hold
	}); err != nil {
		return err
	}
	if lost {
		return errLost
	}
	if l.Delay <= 0 {
		return nil
	}
	select {
	case <-time.After(l.Delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Transport returns the process's way onto a network.
func (p *Process) Transport(network cluster.Transport) cluster.Transport {
	return transport{p, network}
}

type transport struct {
	process *Process
	network cluster.Transport
}

// Carries passes on the features that faults are known to work with.
func (t transport) Carries(f cluster.Feature) bool {
	inner, ok := t.network.(cluster.FeatureTransport)
	return ok && (f == cluster.FeatureChunks || f == cluster.FeatureHeartbeats || f == cluster.FeatureBalancer || f == cluster.FeatureSingleOwner || f == cluster.FeatureDeltas) && inner.Carries(f)
}

// Without returns a transport that does not carry a feature.
func Without(t cluster.Transport, hidden cluster.Feature) cluster.Transport {
	return without{t, hidden}
}

type without struct {
	cluster.Transport
	hidden cluster.Feature
}

func (t without) Carries(f cluster.Feature) bool {
	inner, ok := t.Transport.(cluster.FeatureTransport)
	return ok && f != t.hidden && inner.Carries(f)
}

func (t transport) Listen(address string) (cluster.Listener, error) {
	inner, err := t.network.Listen(address)
	if err != nil {
		return nil, err
	}
	p := t.process
	l := &listener{Listener: inner, process: p, close: sync.OnceValue(inner.Close)}
	p.world.locked(func() {
		p.world.owners[inner.Address()] = p.id
		p.listeners = append(p.listeners, l)
	})
	return l, nil
}

func (t transport) Dial(ctx context.Context, address string) (cluster.Conn, error) {
	p, w := t.process, t.process.world
	if err := p.Pass(ctx); err != nil {
		return nil, err
	}
	c := &conn{process: p, turn: make(chan struct{}, 1), out: route{p.id, cluster.NoBroker}}
	w.locked(func() {
		if to, ok := w.owners[address]; ok {
			c.out.to = to
		}
	})
	c.back = route{c.out.to, c.out.from}
	err := w.wait(ctx, func() bool { return !w.link(c.out, nil).Cut && !w.link(c.back, nil).Cut })
	if err == nil {
		c.inner, err = t.network.Dial(ctx, address)
	}
	if err != nil {
		return nil, err
	}
	c.open, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

type listener struct {
	cluster.Listener
	process *Process
	close   func() error
}

func (l *listener) Serve(s cluster.Server) error { return l.Listener.Serve(server{s, l}) }
func (l *listener) Close() error                 { return l.close() }

type server struct {
	cluster.Server
	listener *listener
}

func (s server) Serve(ctx context.Context, from cluster.Peer, req cluster.Request) (cluster.Response, error) {
	p := s.listener.process
	if err := s.pass(ctx); err != nil {
		return nil, err
	}
	resp, refusal := s.Server.Serve(ctx, from, req)
	var observe CallObserver
	p.world.locked(func() { observe = p.world.served })
	if observe != nil {
		observe(p.id, req, resp, refusal)
	}
	if err := s.pass(ctx); err != nil {
		return nil, err
	}
	return resp, refusal
}

// pass fails only when the connection has gone: a dead process must not even
// answer with an error.
func (s server) pass(ctx context.Context) error {
	err := s.listener.process.Pass(ctx)
	if err != nil {
		<-ctx.Done()
	}
	return err
}

type conn struct {
	process    *Process
	inner      cluster.Conn
	out, back  route
	turn       chan struct{}
	open       context.Context
	cancel     context.CancelFunc
	travelling bool // a request outlives its call, and keeps inner open; guarded by the world's lock
}

func (c *conn) Call(ctx context.Context, req cluster.Request) (cluster.Response, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.open.Err() != nil {
		return nil, errLost
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.open, cancel)()

	resp, err := c.exchange(ctx, req)
	if broken(err) {
		_ = c.Close()
	}
	return resp, err
}

func broken(err error) bool {
	var code cluster.Code
	return err != nil && !errors.As(err, &code)
}

func (c *conn) exchange(ctx context.Context, req cluster.Request) (cluster.Response, error) {
	if err := c.process.Pass(ctx); err != nil {
		return nil, err
	}
	resp, refusal := c.send(ctx, req)
	if broken(refusal) {
		return nil, refusal
	}
	if err := c.process.world.cross(ctx, c.back, req); err != nil {
		return nil, err
	}
	if err := c.process.Pass(ctx); err != nil {
		return nil, err
	}
	return resp, refusal
}

// send delivers req. One that is held or delayed has left the sender, and so
// arrives even if the sender gives up or dies meanwhile.
func (c *conn) send(ctx context.Context, req cluster.Request) (cluster.Response, error) {
	w := c.process.world
	var l Link
	w.locked(func() {
		l = w.link(c.out, req)
		c.travelling = !l.Cut && (l.Hold || l.Delay > 0)
	})
	if l.Cut || !l.Hold && l.Delay <= 0 {
		return c.deliver(ctx, req, l)
	}
	var (
		sent    = memnet.Copy(req)
		arrived = make(chan struct{})
		resp    cluster.Response
		err     error
	)
	w.tasks.Go(func() {
		defer close(arrived)
		resp, err = c.deliver(w.ctx, sent, l)
		w.locked(func() { c.travelling = false })
		if c.open.Err() != nil {
			_ = c.inner.Close()
		}
	})
	select {
	case <-arrived:
		return resp, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *conn) deliver(ctx context.Context, req cluster.Request, l Link) (cluster.Response, error) {
	if err := c.process.world.cross(ctx, c.out, req); err != nil {
		return nil, err
	}
	resp, err := c.inner.Call(ctx, req)
	if l.Repeat && repeatable(req) && !broken(err) {
		return c.inner.Call(ctx, req)
	}
	return resp, err
}

// repeatable reports whether req is of a kind that nodes send again by themselves.
func repeatable(req cluster.Request) bool {
	return req.Class() == cluster.ClassControl || req.Class() == cluster.ClassMember
}

func (c *conn) Close() error {
	c.cancel()
	var travelling bool
	c.process.world.locked(func() { travelling = c.travelling })
	if travelling {
		return nil
	}
	return c.inner.Close()
}
