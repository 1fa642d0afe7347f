package postgres

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/driverkit"
)

const (
	minTimeout = time.Second
	// slowCall is the longest that a call may take before the pool looks for
	// another primary.
	slowCall = time.Second
)

// conn is one session: a row of regent_sessions, which outlives any connection.
type conn struct {
	client     *client
	info       coord.ConnInfo
	life       *driverkit.Life
	generation driverkit.Generation
	leave      func()
	// warned is set while the server is unsuitable, which is logged once.
	warned atomic.Bool
}

func newConn(cl *client, timeout time.Duration, leave func()) *conn {
	// Ids from a sequence would be given again after a restore from a backup.
	id := coord.SessionID(1 + rand.Int64N(math.MaxInt64))
	return &conn{client: cl, life: driverkit.NewLife(), leave: sync.OnceFunc(leave), info: coord.ConnInfo{
		ID: id, Timeout: max(timeout, minTimeout).Truncate(time.Microsecond),
		Limits: coord.Limits{MaxOps: 500, MaxBytes: 1_040_000, MaxValue: 1_000_000},
	}}
}

func (c *conn) request(l lane) request {
	return request{lane: l, slow: min(slowCall, c.info.Timeout/6)}
}

func (c *conn) open(ctx context.Context) error {
	cl := c.client
	if err := cl.start(ctx); err != nil {
		return err
	}
	var isDue bool
	// A first copy that arrived late could bring the session back after it had expired.
	opening := c.request(heartbeats)
	opening.once = true
	err := cl.pool.run(ctx, opening, func(ctx context.Context, l *link, _ func()) (err error) {
		args := []any{c.info.ID, c.info.Timeout, cl.listener.backend.Load()}
		isDue, err = cl.reaper.read(ctx, l, "CALL regent_open($1, $2, $3, $4, $5, NULL, NULL)", args)
		return err
	})
	if err != nil {
		return err
	}
	cl.reaper.addSession(c.info.ID, c.info.Timeout)
	if isDue {
		// If no other client is left to reap, this one must not read dead ephemerals.
		ctx, cancel := context.WithTimeout(ctx, c.info.Timeout/3)
		defer cancel()
		_ = cl.reaper.reap(ctx) // the reaper tries again, and logs why it cannot
	}
	return nil
}

// call runs one of the session's calls. A server that has become unsuitable since
// the session was opened is an outage, which an operator can end.
func (c *conn) call(ctx context.Context, f func(context.Context) error) error {
	return c.life.Call(ctx, func(ctx context.Context) error {
		err := f(ctx)
		if !errors.Is(err, coord.ErrInvalid) {
			return err
		}
		if !c.warned.Swap(true) {
			c.client.pool.log.Warn("PostgreSQL cannot serve as the store", "error", err)
		}
		return fmt.Errorf("%w: %s", coord.ErrUnavailable, err.Error())
	})
}

// callAlive runs a procedure that reports whether the session still exists.
func (c *conn) callAlive(ctx context.Context, in lane, procedure func(ctx context.Context, l *link, alive *bool) error) error {
	var alive bool
	err := c.client.pool.run(ctx, c.request(in), func(ctx context.Context, l *link, _ func()) error { return procedure(ctx, l, &alive) })
	if err == nil && !alive {
		return coord.ErrExpired
	}
	return err
}

func (c *conn) Info() coord.ConnInfo { return c.info }

func (c *conn) Heartbeat(ctx context.Context) error {
	err := c.call(ctx, func(ctx context.Context) error {
		return c.callAlive(ctx, heartbeats, func(ctx context.Context, l *link, alive *bool) error {
			args := []any{c.info.ID, c.client.listener.backend.Load()}
			_, err := c.client.reaper.read(ctx, l, "CALL regent_heartbeat($1, $2, $3, $4, NULL, NULL, NULL)", args, alive)
			return err
		})
	})
	if err == nil {
		c.warned.Store(false)
	}
	return err
}

func (c *conn) Settle(ctx context.Context) error {
	return c.call(ctx, func(ctx context.Context) error {
		return c.generation.Settle(func(generation int64) error {
			return c.callAlive(ctx, writes, func(ctx context.Context, l *link, alive *bool) error {
				return l.call(ctx, "CALL regent_settle($1, $2, NULL)", []any{c.info.ID, generation}, alive)
			})
		})
	})
}

// Watch needs no round trip: the listener has followed all changes since before
// the session was opened, or will fire every watch when it does so again.
func (c *conn) Watch(_ context.Context, path string, kind coord.WatchKind, notify func()) (func(), error) {
	stop := c.client.listener.watch(c.info.ID, path, kind, notify)
	if err := c.life.Err(); err != nil { // asked last, so that a concurrent Close leaves no watch
		stop()
		return nil, err
	}
	return stop, nil
}

func (c *conn) Server(context.Context) (string, error) {
	if err := c.life.Err(); err != nil {
		return "", err
	}
	return "PostgreSQL " + c.client.pool.current().server.version, nil
}

func (c *conn) End(ctx context.Context) error {
	return c.life.End(ctx, func(ctx context.Context) error {
		return c.client.pool.run(ctx, c.request(writes), func(ctx context.Context, l *link, _ func()) error {
			return l.call(ctx, "CALL regent_end($1)", []any{c.info.ID})
		})
	})
}

func (c *conn) Close() {
	c.life.Close()
	c.client.listener.watches.RemoveSession(c.info.ID)
	c.client.reaper.removeSession(c.info.ID)
	c.leave()
}
