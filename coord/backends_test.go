package coord_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/etcd"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/coord/postgres"
	"github.com/regent/regent/coord/zookeeper"
	"github.com/regent/regent/internal/testserver"
)

const patience = time.Minute

// access is what the two real backends' configurations have in common.
type access = zookeeper.Config

func open(t testing.TB, kind testserver.Kind, a access) *coord.Store {
	t.Helper()
	var store *coord.Store
	var err error
	switch kind {
	case testserver.ZooKeeper:
		store, err = zookeeper.Open(a)
	case testserver.Postgres:
		store, err = postgres.Open(postgres.Config{URL: testserver.PostgresURL(a.Servers, a.Root), TLS: a.TLS, Username: a.Username, Password: a.Password, Logger: a.Logger})
	default:
		store, err = etcd.Open(etcd.Config{Endpoints: a.Servers, Root: a.Root, TLS: a.TLS, Username: a.Username, Password: a.Password, Logger: a.Logger})
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func onRealStores(t *testing.T, test func(*testing.T, testserver.Kind)) {
	for _, kind := range testserver.Kinds() {
		t.Run(string(kind), func(t *testing.T) { test(t, kind) })
	}
}

func onAllStores(t *testing.T, test func(*testing.T, *coord.Store)) {
	t.Run("memory", func(t *testing.T) {
		store := memory.New()
		t.Cleanup(func() { require.NoError(t, store.Close()) })
		test(t, store)
	})
	onRealStores(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Shared(t, kind)
		test(t, open(t, kind, access{Servers: server.Addrs(), Root: server.FreshRoot()}))
	})
}

func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func connect(t testing.TB, store *coord.Store) *coord.Session {
	t.Helper()
	s, err := store.Connect(bounded(t), coord.SessionConfig{})
	require.NoError(t, err)
	return s
}

func commit(t testing.TB, s *coord.Session, ops ...coord.Op) []coord.Result {
	t.Helper()
	results, err := s.Commit(bounded(t), ops...)
	require.NoError(t, err)
	return results
}

func get(t testing.TB, s *coord.Session, path string) coord.Node {
	t.Helper()
	nodes, err := s.GetMany(bounded(t), []string{path})
	require.NoError(t, err)
	return nodes[0]
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}

// tap is a driver that hands out its connections and can take over one commit.
type tap struct {
	coord.Driver

	mu     sync.Mutex
	conns  []coord.Conn
	match  func(coord.Op) bool
	divert func(send func() error) error
}

func tapped(store *coord.Store) (*coord.Store, *tap) {
	d := new(tap)
	return store.Wrap(func(inner coord.Driver) coord.Driver {
		d.Driver = inner
		return d
	}), d
}

// next hands the next transaction with such an operation to divert.
func (d *tap) next(kind coord.OpKind, path string, divert func(send func() error) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.match, d.divert = func(op coord.Op) bool { return op.Kind == kind && op.Path == path }, divert
}

func (d *tap) dialed() []coord.Conn {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.conns)
}

func (d *tap) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.conns = append(d.conns, conn)
	return tapConn{conn, d}, nil
}

type tapConn struct {
	coord.Conn
	tap *tap
}

func (c tapConn) Commit(ctx context.Context, ops []coord.Op) (results []coord.Result, err error) {
	divert := func(send func() error) error { return send() }
	c.tap.mu.Lock()
	if c.tap.match != nil && slices.ContainsFunc(ops, c.tap.match) {
		divert, c.tap.match = c.tap.divert, nil
	}
	c.tap.mu.Unlock()
	err = divert(func() (err error) {
		results, err = c.Conn.Commit(ctx, ops)
		return err
	})
	return results, err
}

var errCut = errors.New("connection cut")

func loseReply(send func() error) error {
	if err := send(); err != nil {
		return err
	}
	return errCut
}

func loseRequest(func() error) error { return errCut }
