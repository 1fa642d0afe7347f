package testserver

import (
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/etcd"
	"github.com/regent/regent/coord/postgres"
	"github.com/regent/regent/coord/zookeeper"
)

// Open returns a store on a fresh root, which is closed when the test ends.
func (s *Server) Open(t testing.TB) *coord.Store {
	t.Helper()
	return s.OpenAt(t, s.FreshRoot())
}

// OpenAt is Open on a given root.
func (s *Server) OpenAt(t testing.TB, root string) *coord.Store {
	t.Helper()
	store, err := s.Dial(s.Addrs(), root)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// Dial returns a store that reaches the server at the given addresses, such as a proxy's. The
// caller closes it.
func (s *Server) Dial(addrs []string, root string) (*coord.Store, error) {
	var client *tls.Config
	if s.opts.TLS != nil {
		client = s.opts.TLS.Client
	}
	return s.kind.Dial(addrs, root, client)
}

// Dial is [Server.Dial] for a process other than the one that started the server. The TLS
// configuration may be nil.
func (k Kind) Dial(addrs []string, root string, client *tls.Config) (*coord.Store, error) {
	switch k {
	case ZooKeeper:
		return zookeeper.Open(zookeeper.Config{Servers: addrs, Root: root, TLS: client})
	case Postgres:
		return postgres.Open(postgres.Config{URL: PostgresURL(addrs, ""), Root: root, TLS: client})
	}
	return etcd.Open(etcd.Config{Endpoints: addrs, Root: root, TLS: client})
}
