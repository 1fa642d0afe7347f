package memory

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/driverkit"
)

type driver struct{ server *Server }

func (driver) String() string { return "memory://" }

func (driver) Close() error { return nil }

func (d driver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	s := d.server
	if err := s.enter(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()
	s.lastID++
	c := &conn{server: s, id: s.lastID, timeout: cfg.Timeout, life: driverkit.NewLife()}
	c.deadline = time.Now().Add(c.timeout)
	c.timer = time.AfterFunc(c.timeout, func() {
		s.mu.Lock()
		defer s.unlock()
		s.expireIfDue(c)
	})
	s.sessions[c.id] = c
	return c, nil
}

// conn is a session. The server's lock guards it.
type conn struct {
	server  *Server
	id      coord.SessionID
	timeout time.Duration
	life    *driverkit.Life

	deadline time.Time
	timer    *time.Timer
}

func (c *conn) touch() {
	c.deadline = time.Now().Add(c.timeout)
	c.timer.Reset(c.timeout)
}

// serve runs a call of a session that is still alive, under the server's lock.
func (c *conn) serve(ctx context.Context, call func() error) error {
	if err := c.server.enter(ctx); err != nil {
		return err
	}
	defer c.server.unlock()
	if err := c.life.Err(); err != nil {
		return err
	}
	return call()
}

func (c *conn) Info() coord.ConnInfo {
	return coord.ConnInfo{
		ID: c.id, Timeout: c.timeout,
		Limits: coord.Limits{MaxOps: 500, MaxBytes: 1_040_000, MaxValue: 1_000_000},
	}
}

func (c *conn) Heartbeat(ctx context.Context) error {
	return c.serve(ctx, func() error {
		c.touch()
		return nil
	})
}

func (c *conn) Get(ctx context.Context, paths []string) ([]coord.Node, error) {
	nodes := make([]coord.Node, len(paths))
	return nodes, c.serve(ctx, func() error {
		for i, path := range paths {
			if n := c.server.tree.nodes[path]; n != nil {
				nodes[i] = n.Node
				nodes[i].Data = slices.Clone(n.Data)
			}
		}
		return nil
	})
}

func (c *conn) Children(ctx context.Context, path string) (names []string, err error) {
	err = c.serve(ctx, func() error {
		n := c.server.tree.nodes[path]
		if n == nil {
			return coord.ErrNoNode
		}
		names = slices.Collect(maps.Keys(n.children))
		return nil
	})
	return names, err
}

func (c *conn) Commit(ctx context.Context, ops []coord.Op) (results []coord.Result, err error) {
	err = c.serve(ctx, func() (err error) {
		results, err = c.server.tree.commit(c.id, ops)
		for i, result := range results {
			c.server.due = append(c.server.due, change{result.Path, ops[i].Kind})
		}
		return err
	})
	return results, err
}

// Settle has nothing to wait for: a write applies during its call or never.
func (c *conn) Settle(ctx context.Context) error {
	return c.serve(ctx, func() error { return nil })
}

func (c *conn) Watch(ctx context.Context, path string, kind coord.WatchKind, notify func()) (stop func(), err error) {
	err = c.serve(ctx, func() error {
		stop = c.server.watches.Add(c.id, path, kind, notify)
		return nil
	})
	return stop, err
}

func (c *conn) Server(context.Context) (string, error) { return "memory", nil }

func (c *conn) End(ctx context.Context) error {
	err := c.serve(ctx, func() error {
		c.server.expire(c)
		return nil
	})
	if errors.Is(err, coord.ErrExpired) {
		return nil
	}
	return err
}

func (c *conn) Close() {
	c.server.mu.Lock()
	defer c.server.unlock()
	c.life.Close()
	c.server.watches.RemoveSession(c.id)
}
