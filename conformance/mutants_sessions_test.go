package conformance_test

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/regent/regent/coord"
)

// lastHeartbeat keeps the time, in nanoseconds, at which the store last heard from the session.
func lastHeartbeat(c *twisted) *atomic.Int64 {
	heard := new(atomic.Int64)
	heard.Store(time.Now().UnixNano())
	c.heartbeat = func(ctx Ctx) error {
		err := c.right.Heartbeat(ctx)
		if err == nil {
			heard.Store(time.Now().UnixNano())
		}
		return err
	}
	return heard
}

// noFreshTimeout expires sessions that a restart finds past their time, once the store is next used.
// A heartbeat that comes first saves its session.
func noFreshTimeout(c *twisted) {
	heard := lastHeartbeat(c)
	c.after(&c.onRestart, func() {
		time.AfterFunc(time.Second, func() {
			if time.Since(time.Unix(0, heard.Load())) > c.info.Timeout {
				c.expire(c.info.ID)
			}
		})
	})
}

// grants has the store keep another timeout than the one that the driver reports.
func grants(granted func(asked time.Duration) time.Duration) func(*twisted) {
	return func(c *twisted) {
		conn, err := c.dialWith(context.Background(), granted(c.info.Timeout))
		if asked := c.info.Timeout; err == nil {
			c.use(conn)
			c.info.Timeout = asked
		}
	}
}

// waitsOnSilentStore gives a call a deadline of its own for one last request.
func (c *twisted) waitsOnSilentStore(d time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	_ = c.right.Settle(ctx)
}

// sessionCaseMutants break a promise about a session's time, its end or its connection.
func sessionCaseMutants() []pinnedMutant {
	return []pinnedMutant{
		{24, "ids are never reused", "ids are handed out again", func(c *twisted) { c.info.ID = 1 + c.info.ID%4 }},
		{24, "short timeouts are kept", "the timeout is rounded down", grants(func(d time.Duration) time.Duration { return d.Truncate(time.Second) })},
		{24, "long timeouts are kept", "the store caps the timeout at 30 s", grants(func(d time.Duration) time.Duration { return min(d, 30*time.Second) })},
		{24, "long timeouts are kept", "a session lasts twice its timeout", grants(func(d time.Duration) time.Duration { return 2 * d })},
		{24, "short timeouts are kept", "a heartbeat soon after another is not sent", func(c *twisted) {
			var sent atomic.Int64
			c.heartbeat = func(ctx Ctx) error {
				if time.Since(time.Unix(0, sent.Load())) < c.info.Timeout/4 {
					return nil
				}
				sent.Store(time.Now().UnixNano())
				return c.right.Heartbeat(ctx)
			}
		}},
		{24, "idle session lives", "a short timeout is not renewed", func(c *twisted) {
			if c.info.Timeout < 5*time.Second { // a retry with a longer timeout would pass
				c.heartbeat = c.right.Settle
			}
		}},
		{24, "busy session lives", "heartbeats wait for a pool that calls keep full", func(c *twisted) {
			var calls atomic.Int32
			c.get = func(ctx Ctx, paths []string) ([]coord.Node, error) {
				calls.Add(1)
				defer calls.Add(-1)
				time.Sleep(time.Second + rand.N(time.Second))
				return c.right.Get(ctx, paths)
			}
			c.heartbeat = func(ctx Ctx) error {
				if calls.Load() >= 4 {
					return coord.ErrUnavailable
				}
				return c.right.Heartbeat(ctx)
			}
		}},
		{24, "session survives a long outage", "the client stops reconnecting after 10 s", func(c *twisted) {
			var failures atomic.Int32
			c.heartbeat = func(ctx Ctx) error {
				err := c.right.Heartbeat(ctx)
				if err != nil && failures.Add(1) > 50 {
					c.right.Close()
				}
				return err
			}
		}},
		{24, "stalled client", "a stalled client keeps the writers' lock", func(c *twisted) {
			c.commit = func(ctx Ctx, ops Ops) (Results, error) {
				select {
				case c.lock <- struct{}{}:
				case <-ctx.Done():
					return nil, coord.ErrUnavailable
				}
				defer func() { <-c.lock }()
				time.Sleep(time.Millisecond)
				return c.right.Commit(ctx, ops)
			}
		}},
		{25, "heartbeat asks the store", "a recent answer stands in for a heartbeat", func(c *twisted) {
			c.heartbeat = func(ctx Ctx) error {
				if _, recent := c.notes.Load(c); recent {
					return nil
				}
				err := c.right.Heartbeat(ctx)
				if err == nil {
					c.keptFor(100*time.Millisecond, c, true)
				}
				return err
			}
		}},
		{26, "no write after revoking", "deletes do not check the session", writesAfterEnd(func(ops Ops) bool { return ops[0].Kind == coord.OpDelete })},
		{26, "no write after a timeout", "long transactions do not check the session", writesAfterEnd(func(ops Ops) bool { return len(ops) > 64 })},
		{27, "restart expires nobody", "sessions get no fresh timeout after a restart", noFreshTimeout},
		{27, "restart expires nobody", "sessions get half a timeout after a restart", func(c *twisted) {
			var beats atomic.Int32
			c.heartbeat = func(ctx Ctx) error {
				err := c.right.Heartbeat(ctx)
				if err == nil {
					beats.Add(1)
				}
				return err
			}
			c.after(&c.onRestart, func() {
				before := beats.Load()
				time.AfterFunc(c.info.Timeout/2, func() {
					if beats.Load() == before {
						c.expire(c.info.ID)
					}
				})
			})
		}},
		{31, "silent store", "a heartbeat waits for a deadline of its own", func(c *twisted) {
			c.heartbeat = func(ctx Ctx) error {
				c.waitsOnSilentStore(5 * time.Second)
				return c.right.Heartbeat(ctx)
			}
		}},
		{31, "silent store", "a read heeds a deadline but no cancellation", func(c *twisted) {
			c.children = func(ctx Ctx, path string) ([]string, error) {
				if deadline, ok := ctx.Deadline(); ok {
					c.waitsOnSilentStore(time.Until(deadline))
				} else {
					c.waitsOnSilentStore(time.Minute)
				}
				return c.right.Children(ctx, path)
			}
		}},
		{32, "close on a silent store", "Close takes 20 s on a frozen server", func(c *twisted) {
			c.close = func() {
				c.waitsOnSilentStore(20 * time.Second)
				c.right.Close()
			}
		}},
		{32, "close on a silent store", "stopping a watch waits for the store", func(c *twisted) {
			c.watch = func(ctx Ctx, path string, kind coord.WatchKind, notify func()) (func(), error) {
				stop, err := c.right.Watch(ctx, path, kind, notify)
				return func() { c.waitsOnSilentStore(5 * time.Second); stop() }, err
			}
		}},
		{32, "close only drops the connection", "Close ends the session", func(c *twisted) {
			c.close = func() { c.expire(c.info.ID) }
		}},
		{32, "close only drops the connection", "a closed connection still reads", func(c *twisted) { c.close = func() {} }},
		{32, "end leaves the connection open", "End closes the connection", func(c *twisted) {
			var over atomic.Bool
			c.end = func(ctx Ctx) error { over.Store(true); return c.right.End(ctx) }
			c.get = func(ctx Ctx, paths []string) ([]coord.Node, error) {
				if over.Load() {
					return nil, coord.ErrUnavailable
				}
				return c.right.Get(ctx, paths)
			}
		}},
		{32, "end leaves the connection open", "a second End fails", func(c *twisted) {
			c.end = func(ctx Ctx) error { return cmp.Or(c.right.Heartbeat(ctx), c.right.End(ctx)) }
		}},
		{32, "end while cut off", "End hides its failure", func(c *twisted) {
			c.end = func(ctx Ctx) error { _ = c.right.End(ctx); return nil }
		}},
		{32, "close while cut off", "a connection that is down keeps its goroutine", func(c *twisted) {
			c.close = func() {
				if errors.Is(c.right.Settle(context.Background()), coord.ErrUnavailable) {
					go func() { <-c.over }()
				}
				c.right.Close()
			}
		}},
	}
}

func writesAfterEnd(match func(Ops) bool) func(*twisted) {
	return func(c *twisted) {
		c.misreport(func(ctx Ctx, ops Ops, err error) (Results, error) {
			if errors.Is(err, coord.ErrExpired) && match(ops) {
				return c.commitAsAnother(ctx, ops)
			}
			return nil, err
		})
	}
}
