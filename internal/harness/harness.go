// Package harness holds what the conformance tests of this module's backends share.
package harness

import (
	"context"
	"os"
	"slices"
	"sync/atomic"

	"github.com/regent/regent/conformance"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
)

// Quick is the value of [conformance.Harness.Quick] for this module's backends. They run the quick
// suite unless REGENT_FULL_SUITE is set, as it is by "make conformance", "make ensemble",
// "make mutants" and "make long".
func Quick() bool { return os.Getenv("REGENT_FULL_SUITE") == "" }

// Processes is a store's servers, as package testserver runs them.
type Processes interface {
	Addrs() []string
	Dial(addrs []string, root string) (*coord.Store, error)
	Crash(members ...int)
	Restart(members ...int) error
	Leader() (int, error)
	KillLeader() (int, error)
}

// Real returns a harness with the hooks that act on processes. The caller adds those that speak
// the store's protocol.
func Real(servers Processes) conformance.Harness {
	return conformance.Harness{
		Addrs: servers.Addrs(),
		Open:  func(r conformance.Route) (*coord.Store, error) { return servers.Dial(r.Addrs, r.Root) },
		Crash: func(context.Context) error {
			servers.Crash()
			return nil
		},
		Restart: func(context.Context) error { return servers.Restart() },
		Failover: func(context.Context) error {
			_, err := servers.KillLeader()
			if err == nil && len(servers.Addrs()) > 1 {
				_, err = servers.Leader() // elected without the old one
			}
			if err != nil {
				return err
			}
			return servers.Restart()
		},
	}
}

// Memory returns a harness on a new memory server. Its clients see the server through the given
// wrappers, which see the link's faults.
func Memory(wrappers ...func(coord.Driver) coord.Driver) conformance.Harness {
	server := memory.NewServer()
	var denied atomic.Pointer[string]
	do := func(steps ...func()) func(context.Context) error {
		return func(context.Context) error {
			for _, step := range steps {
				step()
			}
			return nil
		}
	}
	return conformance.Harness{
		Open: func(r conformance.Route) (*coord.Store, error) {
			store := server.Store().Wrap(func(d coord.Driver) coord.Driver { return r.Link(guard{d, &denied}) })
			for _, wrap := range wrappers {
				store = store.Wrap(wrap)
			}
			return store.Sub(r.Root)
		},
		Expire: func(_ context.Context, id coord.SessionID) error {
			server.Expire(id)
			return nil
		},
		Crash:    do(server.Stop),
		Restart:  do(server.Start),
		Failover: do(server.Stop, server.Start),
		Compact:  do(), // it keeps no history
		Deny: func(_ context.Context, path string) (func() error, error) {
			denied.Store(&path)
			return func() error {
				denied.Store(nil)
				return nil
			}, nil
		},
	}
}

// guard adds the permissions that the memory store does not have.
type guard struct {
	coord.Driver
	denied *atomic.Pointer[string]
}

func (g guard) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	c, err := g.Driver.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return guardedConn{c, g.denied}, nil
}

type guardedConn struct {
	coord.Conn
	denied *atomic.Pointer[string]
}

func (c guardedConn) forbids(path string) bool {
	denied := c.denied.Load()
	return denied != nil && *denied == path
}

func (c guardedConn) Get(ctx context.Context, paths []string) ([]coord.Node, error) {
	if slices.ContainsFunc(paths, c.forbids) {
		return nil, coord.ErrDenied
	}
	return c.Conn.Get(ctx, paths)
}

func (c guardedConn) Children(ctx context.Context, path string) ([]string, error) {
	if c.forbids(path) {
		return nil, coord.ErrDenied
	}
	return c.Conn.Children(ctx, path)
}

func (c guardedConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	if slices.ContainsFunc(ops, func(op coord.Op) bool { return c.forbids(op.Path) }) {
		return nil, coord.ErrDenied
	}
	return c.Conn.Commit(ctx, ops)
}
