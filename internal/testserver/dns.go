package testserver

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/regent/regent/internal/faultproxy"
)

// resolverFor returns a resolver that gives these IPv4 addresses, in this order, for any name. It
// sends nothing to the network.
func resolverFor(addrs []string) *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() {
			defer func() { _ = server.Close() }()
			_ = answerQuery(server, addrs) // the lookup then fails
		}()
		return client, nil
	}}
}

func answerQuery(conn net.Conn, addrs []string) error {
	var size uint16
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return err
	}
	query := make([]byte, size)
	if _, err := io.ReadFull(conn, query); err != nil {
		return err
	}
	var m dnsmessage.Message
	if err := m.Unpack(query); err != nil {
		return err
	}
	m.Response, m.Authoritative = true, true
	if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
		for _, addr := range addrs {
			m.Answers = append(m.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: q.Name, Type: q.Type, Class: q.Class},
				Body:   &dnsmessage.AResource{A: netip.MustParseAddr(addr).As4()},
			})
		}
	}
	answer, err := m.Pack()
	if err == nil {
		_, err = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...))
	}
	return err
}

// NameWithDeadAddresses returns a HOST:PORT, and a resolver for it, whose last address is the given
// server's. The two before it accept connections and close them. It needs Linux, where all of
// 127.0.0.0/8 is loopback.
func NameWithDeadAddresses(t testing.TB, server string) (string, *net.Resolver) {
	t.Helper()
	dead := []string{"127.0.0.2", "127.0.0.3"}
	for _, ip := range dead {
		l, err := net.Listen("tcp", net.JoinHostPort(ip, portOf(server)))
		require.NoError(t, err)
		proxy := faultproxy.On(faultproxy.Route{Listener: l, Dial: dialer("tcp", server)})
		proxy.Cut()
		t.Cleanup(proxy.Close)
	}
	return "store.test:" + portOf(server), resolverFor(append(dead, "127.0.0.1"))
}
