package audit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/delta"
)

// Draw returns a number that depends only on the seed, the time and its
// arguments. A shared generator would depend on the order of goroutines.
func (l *Ledger) Draw(id cluster.BrokerID, about string) uint64 {
	sum := l.seed<<16 ^ uint64(id)
	for i := range len(about) {
		sum = (sum ^ uint64(about[i])) * 0x100000001b3
	}
	var source rand.PCG
	source.Seed(sum, uint64(time.Since(l.began)))
	source.Uint64()
	return source.Uint64()
}

// Lag returns how long a message takes. One in 64 takes far longer than the rest.
func (l *Ledger) Lag(id cluster.BrokerID, about string) time.Duration {
	draw := l.Draw(id, about)
	lag := 1 + time.Duration(draw>>8)%l.latency
	if draw%64 == 0 {
		return 30 * lag
	}
	return lag
}

// Store returns the view of a memory store through which one writer works.
// Delaying writes is left to the caller: one that is on its way here would not
// be settled.
func (l *Ledger) Store(store *coord.Store, writer cluster.BrokerID) *coord.Store {
	return store.Wrap(func(d coord.Driver) coord.Driver { return driver{d, l, writer} })
}

type driver struct {
	coord.Driver
	ledger *Ledger
	writer cluster.BrokerID
}

func (d driver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	inner, err := d.Driver.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return session{inner, d.ledger, d.writer}, nil
}

type session struct {
	coord.Conn
	ledger *Ledger
	writer cluster.BrokerID
}

func (s session) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	results, err := s.Conn.Commit(ctx, ops)
	if err == nil {
		s.ledger.applied(s.writer, s.Info().ID, ops, results)
	}
	return results, err
}

// wait follows a read, so that a node always acts on the past.
func (s session) wait(about string) {
	if s.writer != Operator {
		time.Sleep(s.ledger.Lag(s.writer, about))
	}
}

func (s session) Get(ctx context.Context, paths []string) ([]coord.Node, error) {
	defer s.wait(paths[0])
	return s.Conn.Get(ctx, paths)
}

func (s session) Children(ctx context.Context, path string) ([]string, error) {
	defer s.wait(path)
	return s.Conn.Children(ctx, path)
}

func (s session) Settle(ctx context.Context) error {
	defer s.wait("settle")
	return s.Conn.Settle(ctx)
}

func (s session) Watch(ctx context.Context, path string, kind coord.WatchKind, notify func()) (func(), error) {
	return s.Conn.Watch(ctx, path, kind, func() { time.AfterFunc(s.ledger.Lag(s.writer, path), notify) })
}

// Transport returns the process's way onto a network.
func (p *Process) Transport(network cluster.Transport) cluster.Transport {
	return transport{network, p}
}

type transport struct {
	cluster.Transport
	process *Process
}

// Carries hides the features from some nodes of every third seed, as if they ran an earlier release.
func (t transport) Carries(f cluster.Feature) bool {
	inner, ok := t.Transport.(cluster.FeatureTransport)
	return ok && inner.Carries(f) && (t.process.ledger.seed%3 != 0 || t.process.id%2 == 0)
}

func (t transport) Listen(address string) (cluster.Listener, error) {
	inner, err := t.Transport.Listen(address)
	if err != nil {
		return nil, err
	}
	return listener{inner, t.process}, nil
}

func (t transport) Dial(ctx context.Context, address string) (cluster.Conn, error) {
	inner, err := t.Transport.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	return conn{inner, t.process, address}, nil
}

// Reset makes most calls of a node fail for a while, before or after they are served.
func (l *Ledger) Reset(id cluster.BrokerID, d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.processes[id]; p != nil {
		p.resetUntil = time.Now().Add(d)
	}
}

var errReset = errors.New("the connection was reset")

type conn struct {
	cluster.Conn
	process *Process
	address string
}

func (c conn) Call(ctx context.Context, req cluster.Request) (cluster.Response, error) {
	p, l := c.process, c.process.ledger
	l.mu.Lock()
	troubled := time.Now().Before(p.resetUntil)
	l.mu.Unlock()
	draw := l.Draw(p.id, c.address) % 4
	if !troubled || draw == 0 {
		return c.Conn.Call(ctx, req)
	}
	if draw == 1 {
		_, _ = c.Conn.Call(ctx, req) // the answer is what gets lost
	}
	return nil, errReset
}

type listener struct {
	cluster.Listener
	process *Process
}

func (l listener) Serve(s cluster.Server) error { return l.Listener.Serve(server{s, l.process}) }

type server struct {
	cluster.Server
	process *Process
}

func (s server) Serve(ctx context.Context, from cluster.Peer, req cluster.Request) (cluster.Response, error) {
	p, l := s.process, s.process.ledger
	control, isControl := l.inspect(req)
	time.Sleep(l.Lag(p.id, "request"))
	floor := p.fences()
	resp, err := s.Server.Serve(ctx, from, req)
	switch req.(type) {
	case *cluster.HeartbeatRequest, *cluster.LoadRequest:
		return resp, err // They would fill the timeline.
	}
	if asked, ok := req.(*cluster.WitnessRequest); ok && err == nil {
		l.testified(testimony{p.id, asked.Process, resp.(*cluster.WitnessResponse).Finding})
	}
	l.add(func() string { return fmt.Sprintf("net   to %d: %s: %s", p.id, describe(req), outcome(resp, err)) })
	if isControl && err == nil {
		p.accepted(control, floor)
	}
	return resp, err
}

// inspect checks that a control request says only what the store has held.
func (l *Ledger) inspect(req cluster.Request) (c cluster.Control, isControl bool) {
	var topics []cluster.Topic
	var metadata int // how many of the topics, from the first, are metadata and not roles
	var unreadable error
	switch req := req.(type) {
	case *cluster.LeaderAndISRRequest:
		c, topics = req.Control, req.Topics
	case *cluster.UpdateMetadataRequest:
		c, topics, metadata = req.Control, req.Topics, len(req.Topics)
	case *cluster.DeltaRequest:
		var m delta.Message
		m, unreadable = delta.Decode(req.Data)
		c, topics, metadata = req.Control, slices.Concat(m.Metadata, m.Roles), len(m.Metadata)
	case *cluster.StopReplicaRequest:
		c = req.Control
	default:
		return c, false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.check(l.checker.Controller(c.Controller, c.ControllerEpoch)); c.ControllerEpoch > l.epoch {
		l.failf("controller %d uses epoch %d, which nobody has won", c.Controller, c.ControllerEpoch)
	}
	l.check(unreadable)
	for i, t := range topics {
		for _, p := range t.Partitions {
			removal := p.Leader == cluster.LeaderDeleted && l.byID[t.ID] != nil && l.byID[t.ID].marked
			quarantined := !p.HasState() && p.Leader == cluster.NoBroker && i < metadata
			if !removal && !quarantined && !l.find(t.ID, p.ID).held(p.PartitionState, p.Replicas) {
				l.failf("told before it was stored: controller %d sent %s as %+v", c.Controller, t.Name, p)
			}
		}
	}
	return c, true
}

func describe(req cluster.Request) string {
	brief := func(c cluster.Control, complete bool, topics []cluster.Topic) string {
		text := fmt.Sprintf("%+v, complete %t", c, complete)
		for _, t := range topics {
			for _, p := range t.Partitions {
				text += fmt.Sprintf(", %s-%d led by %d at %d/%d", t.Name, p.ID, p.Leader, p.LeaderEpoch, p.PartitionEpoch)
			}
		}
		return text
	}
	switch req := req.(type) {
	case *cluster.LeaderAndISRRequest:
		return "LeaderAndISR " + brief(req.Control, req.Complete, req.Topics)
	case *cluster.UpdateMetadataRequest:
		return "UpdateMetadata " + brief(req.Control, req.Complete, req.Topics)
	case *cluster.DeltaRequest:
		m, _ := delta.Decode(req.Data) // inspect has reported one that cannot be read.
		complete := m.Mode != delta.Changes
		return fmt.Sprintf("Delta part %d, metadata %s; roles %s", m.Part, brief(req.Control, complete, m.Metadata), brief(req.Control, complete, m.Roles))
	}
	return strings.TrimPrefix(fmt.Sprintf("%T %v", req, req), "*cluster.")
}

func outcome(resp cluster.Response, err error) string {
	if err != nil {
		return "refused: " + err.Error()
	}
	if answer, ok := resp.(*cluster.DeltaResponse); ok {
		return fmt.Sprintf("refused %v, needs more: %t", answer.Refused, len(answer.Data) > 0)
	}
	return fmt.Sprint(resp)
}

// fence is the lowest epochs that a process may still accept.
type fence struct {
	controller cluster.ControllerEpoch
	broker     cluster.BrokerEpoch
}

func (p *Process) fences() fence {
	p.ledger.mu.Lock()
	defer p.ledger.mu.Unlock()
	f := fence{controller: p.controllerEpoch}
	if m := p.member(); m != nil {
		f.broker = m.Epoch()
	}
	return f
}

// accepted checks a request that the process has acted on, against what it knew
// before the request arrived.
func (p *Process) accepted(c cluster.Control, floor fence) {
	l := p.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.BrokerEpoch < floor.broker {
		l.failf("a request for an earlier registration was accepted: node %d at broker epoch %d took %+v", p.id, floor.broker, c)
	}
	if c.ControllerEpoch < floor.controller {
		l.failf("a deposed controller was obeyed: node %d had seen epoch %d, and took %+v", p.id, floor.controller, c)
	}
	p.controllerEpoch = max(p.controllerEpoch, c.ControllerEpoch)
}
