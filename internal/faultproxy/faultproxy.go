// Package faultproxy is a TCP proxy that fails the way networks do. It knows no protocol.
//
// Beyond cutting and stalling, it can lose a reply after its request got through, and deliver a
// request after the client has given up on the connection. Those two faults separate a write that
// was refused from one whose outcome is unknown.
package faultproxy

import (
	"bytes"
	"context"
	"net"
	"sync"
)

// maxHeld bounds what is kept for one direction of one connection. Past it, TCP holds the sender.
const maxHeld = 8 << 20

type mode int

const (
	healthy mode = iota
	cut
	stalled
	blackholed
	holdingRequests
	holdingReplies
	droppingReplies
)

// Proxy stands in front of one or more servers. A fault applies to all of them, and lasts until
// Heal or the next fault.
type Proxy struct {
	listeners []net.Listener
	life      context.Context
	stop      context.CancelFunc
	workers   sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	mode    mode
	closed  bool
	links   map[*link]struct{}
}

// link is one client's connection and its twin to the server. Proxy.mu guards it.
type link struct {
	client, server    net.Conn
	requests, replies flow
	dead              bool
	lossy             bool // bytes were dropped, so the stream makes no sense any more
	stranded, late    bool // the client's side is closed; its requests may now go on
}

type flow struct {
	held  []byte
	ended bool
}

// Route is where a proxy takes clients, and how it reaches their server.
type Route struct {
	Listener net.Listener
	Dial     func(context.Context) (net.Conn, error)
}

// New listens on a free loopback port for each target.
func New(targets ...string) (*Proxy, error) {
	return At("127.0.0.1:0", targets...)
}

// At is New on a given address. Once that proxy is closed, the address refuses connections, as a
// crashed server's does, until another is opened there.
func At(address string, targets ...string) (*Proxy, error) {
	p := On()
	for _, target := range targets {
		l, err := net.Listen("tcp", address)
		if err != nil {
			p.Close()
			return nil, err
		}
		p.accept(Route{l, func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", target) }})
	}
	return p, nil
}

// On returns a proxy on the caller's routes. Closing it closes their listeners.
func On(routes ...Route) *Proxy {
	p := &Proxy{links: map[*link]struct{}{}}
	p.life, p.stop = context.WithCancel(context.Background())
	p.changed = sync.NewCond(&p.mu)
	for _, route := range routes {
		p.accept(route)
	}
	return p
}

func (p *Proxy) accept(route Route) {
	p.listeners = append(p.listeners, route.Listener)
	p.workers.Go(func() {
		for {
			client, err := route.Listener.Accept()
			if err != nil {
				return
			}
			p.workers.Go(func() { p.serve(client, route) })
		}
	})
}

// Addrs returns the addresses to dial, in the order of the targets.
func (p *Proxy) Addrs() []string {
	addrs := make([]string, len(p.listeners))
	for i, l := range p.listeners {
		addrs[i] = l.Addr().String()
	}
	return addrs
}

// Cut closes every connection, and each new one as it arrives.
func (p *Proxy) Cut() { p.set(cut) }

// Stall holds all bytes in both directions and closes nothing.
func (p *Proxy) Stall() { p.set(stalled) }

// Blackhole is Stall, but the servers do not even see new connections, as when packets vanish.
func (p *Proxy) Blackhole() { p.set(blackholed) }

// HoldRequests holds what clients send, and lets replies through.
func (p *Proxy) HoldRequests() { p.set(holdingRequests) }

// HoldReplies holds what servers send, and lets requests through.
func (p *Proxy) HoldReplies() { p.set(holdingReplies) }

// DropReplies lets requests through and discards what servers send. A connection that lost
// bytes is closed when the fault ends.
func (p *Proxy) DropReplies() { p.set(droppingReplies) }

// Heal ends the fault and delivers what was held.
func (p *Proxy) Heal() { p.set(healthy) }

// Holds reports whether a held request contains these bytes.
func (p *Proxy) Holds(part []byte) (found bool) {
	p.update(func() {
		for l := range p.links {
			found = found || bytes.Contains(l.requests.held, part)
		}
	})
	return found
}

// Strand closes the clients' side of every connection and heals the proxy for new ones. The
// servers notice nothing, and get the requests that were held only when deliver is called.
func (p *Proxy) Strand() (deliver func()) {
	var stranded []*link
	p.update(func() {
		p.mode = healthy
		for l := range p.links {
			l.stranded = true
			_ = l.client.Close()
			stranded = append(stranded, l)
		}
	})
	return func() {
		p.update(func() {
			for _, l := range stranded {
				l.late = true
			}
		})
	}
}

// Close ends all connections and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	p.stop()
	for _, l := range p.listeners {
		_ = l.Close()
	}
	p.update(func() {
		p.closed = true
		for l := range p.links {
			p.kill(l)
		}
	})
	p.workers.Wait()
}

func (p *Proxy) update(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.changed.Broadcast()
}

func (p *Proxy) set(m mode) {
	p.update(func() {
		p.mode = m
		for l := range p.links {
			if !l.stranded && (m == cut || l.lossy && m != droppingReplies) {
				p.kill(l)
			}
		}
	})
}

func (p *Proxy) kill(l *link) {
	l.dead = true
	_ = l.client.Close()
	_ = l.server.Close()
	delete(p.links, l)
}

func (p *Proxy) serve(client net.Conn, route Route) {
	var server net.Conn
	p.mu.Lock()
	for p.mode == blackholed && !p.closed {
		p.changed.Wait()
	}
	refuse := p.mode == cut
	p.mu.Unlock()
	if !refuse {
		server, _ = route.Dial(p.life)
	}
	if server == nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.update(func() {
		p.links[l] = struct{}{}
		if p.closed || p.mode == cut {
			p.kill(l)
		}
	})
	p.workers.Go(func() { p.receive(l, &l.requests, client) })
	p.workers.Go(func() { p.receive(l, &l.replies, server) })
	p.workers.Go(func() { p.forward(l, &l.requests, server) })
	p.forward(l, &l.replies, client)
}

func (p *Proxy) receive(l *link, f *flow, from net.Conn) {
	buf := make([]byte, 32<<10)
	for done := false; !done; {
		n, err := from.Read(buf)
		p.update(func() {
			for len(f.held) > maxHeld && !l.dead {
				p.changed.Wait()
			}
			if f == &l.replies && (p.mode == droppingReplies || l.stranded) {
				l.lossy = l.lossy || n > 0
			} else {
				f.held = append(f.held, buf[:n]...)
			}
			f.ended = err != nil
			done = f.ended || l.dead
		})
	}
}

// ready reports whether a flow has something to pass on now: bytes, or its end.
func (p *Proxy) ready(l *link, f *flow) bool {
	request := f == &l.requests
	switch {
	case l.stranded && request:
		// The server's side stays open, or it might drop the request unread.
		return l.late && len(f.held) > 0
	case l.stranded:
		return f.ended
	case p.mode == stalled, p.mode == blackholed, p.mode == holdingRequests && request, p.mode == holdingReplies && !request:
		return false
	}
	return len(f.held) > 0 || f.ended
}

func (p *Proxy) forward(l *link, f *flow, to net.Conn) {
	for {
		var data []byte
		p.update(func() {
			for !l.dead && !p.ready(l, f) {
				p.changed.Wait()
			}
			data, f.held = f.held, nil
		})
		if len(data) > 0 {
			if _, err := to.Write(data); err == nil {
				continue
			}
		}
		p.update(func() { p.kill(l) })
		return
	}
}
