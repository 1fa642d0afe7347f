package testserver

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/regent/regent/internal/faultproxy"
)

// peerRouter is a flavour whose members can reach each other through proxies.
type peerRouter interface {
	// peerRoutes listens for the connections that one member opens to another.
	peerRoutes(from, to *member) ([]faultproxy.Route, error)
}

func dialer(network, addr string) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, addr) }
}

func (s *Server) startPeerProxies() error {
	if !s.opts.Partitionable {
		return nil
	}
	router, ok := s.flavour.(peerRouter)
	if !ok {
		return fmt.Errorf("the members of %s cannot be partitioned", s.kind)
	}
	for _, from := range s.members {
		from.proxies = map[*member]*faultproxy.Proxy{}
		for _, to := range s.members {
			if to == from {
				continue
			}
			routes, err := router.peerRoutes(from, to)
			if err != nil {
				return err
			}
			from.proxies[to] = faultproxy.On(routes...)
			s.cleanup = append(s.cleanup, from.proxies[to].Close)
		}
	}
	return nil
}

// Isolate makes all traffic between one member and the others vanish, while clients can still
// reach it. It does not wait for any member to notice.
func (s *Server) Isolate(index int) error {
	if !s.opts.Partitionable {
		return errors.New("isolating a member needs Options.Partitionable")
	}
	s.each([]int{index}, func(m *member) {
		m.isolated = true
		for peer, proxy := range m.proxies {
			proxy.Blackhole()
			peer.proxies[m].Blackhole()
		}
	})
	return nil
}

// Rejoin ends all isolation. [Server.Leader] then waits for those members too.
func (s *Server) Rejoin() {
	s.each(nil, func(m *member) {
		m.isolated = false
		for _, proxy := range m.proxies {
			proxy.Heal()
		}
	})
}
