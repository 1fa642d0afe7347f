package conformance_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/regent/regent/coord"
)

func detached(ctx Ctx) Ctx { return context.WithoutCancel(ctx) }

// retry sends a commit again once the store can be reached.
func (c *twisted) retry(ctx Ctx, ops Ops) (Results, error) {
	for {
		time.Sleep(10 * time.Millisecond)
		if results, err := c.right.Commit(ctx, ops); !errors.Is(err, coord.ErrUnavailable) || ctx.Err() != nil {
			return results, err
		}
	}
}

func blindRetry(c *twisted) {
	c.misreport(func(ctx Ctx, ops Ops, err error) (Results, error) {
		if lost(err) && ctx.Err() == nil {
			return c.retry(ctx, ops)
		}
		return nil, err
	})
}

func lostIsUnavailable(c *twisted) {
	c.misreport(func(_ Ctx, _ Ops, err error) (Results, error) {
		if lost(err) {
			err = coord.ErrUnavailable
		}
		return nil, err
	})
}

func outcomeMutants() []mutant {
	return []mutant{
		{18, "a blind retry after a lost reply", blindRetry},
		{18, "a lost reply is called unavailable", lostIsUnavailable},
		{18, "a write that was called unavailable is sent later", func(c *twisted) {
			c.misreport(func(ctx Ctx, ops Ops, err error) (Results, error) {
				if errors.Is(err, coord.ErrUnavailable) {
					time.AfterFunc(200*time.Millisecond, func() { _, _ = c.right.Commit(detached(ctx), ops) })
				}
				return nil, err
			})
		}},
		{19, "an unknown write lands after it was settled", func(c *twisted) {
			c.settle = c.right.Heartbeat
		}},
		{19, "settling works only once", func(c *twisted) {
			var used atomic.Bool
			c.settle = func(ctx Ctx) error {
				if used.Swap(true) {
					return nil
				}
				return c.right.Settle(ctx)
			}
		}},
		{19, "settling refuses the writes under way", func(c *twisted) {
			var generation atomic.Int64
			c.settle = func(ctx Ctx) error {
				generation.Add(1)
				return c.right.Settle(ctx)
			}
			c.commit = func(ctx Ctx, ops Ops) (Results, error) {
				sent := generation.Load()
				time.Sleep(time.Millisecond)
				if generation.Load() != sent {
					return nil, &coord.OpError{Err: coord.ErrBadVersion}
				}
				return c.right.Commit(ctx, ops)
			}
		}},
		{30, "the owner of an ephemeral is not named", func(c *twisted) {
			c.misread(func(_ string, n *coord.Node) { n.Owner = 0 })
			c.rewrite(func(Ctx, *coord.Op) { time.Sleep(time.Second) }) // candidates would spin
		}},
		{31, "a read ignores its context", func(c *twisted) {
			c.get = func(ctx Ctx, paths []string) ([]coord.Node, error) { return c.right.Get(detached(ctx), paths) }
		}},
		{34, "a denied node reads as missing", deniedIsLeftOutPast(0)},
	}
}

// outage returns a flag that is set once a commit has found the link cut.
func (c *twisted) outage() *atomic.Bool {
	down := new(atomic.Bool)
	c.misreport(func(_ Ctx, _ Ops, err error) (Results, error) {
		if errors.Is(err, coord.ErrUnavailable) {
			down.Store(true)
		}
		return nil, err
	})
	return down
}

// deafWhile drops all notifications while the flag is set.
func (c *twisted) deafWhile(flag *atomic.Bool) {
	c.filter(func(string, coord.WatchKind) func() bool { return func() bool { return !flag.Load() } })
}

func watchMutants() []mutant {
	return []mutant{
		{20, "a watch fires once", func(c *twisted) {
			c.filter(func(string, coord.WatchKind) func() bool {
				var fired atomic.Bool
				return func() bool { return !fired.Swap(true) }
			})
		}},
		{20, "a watch on a missing node does nothing", func(c *twisted) {
			c.watch = func(ctx Ctx, path string, kind coord.WatchKind, notify func()) (func(), error) {
				if !c.node(ctx, path).Exists {
					notify = func() {}
				}
				return c.right.Watch(ctx, path, kind, notify)
			}
		}},
		{20, "a watch is armed after the call returns", func(c *twisted) {
			c.filter(func(string, coord.WatchKind) func() bool {
				armed := time.Now().Add(time.Millisecond)
				return func() bool { return time.Now().After(armed) }
			})
		}},
		{21, "merging drops the last change", func(c *twisted) {
			c.watch = func(ctx Ctx, path string, kind coord.WatchKind, notify func()) (func(), error) {
				var quietUntil atomic.Int64
				return c.right.Watch(ctx, path, kind, func() {
					if now := time.Now(); now.UnixNano() >= quietUntil.Load() {
						quietUntil.Store(now.Add(2 * time.Millisecond).UnixNano())
						notify()
					}
				})
			}
		}},
		{21, "a full event queue drops notifications", func(c *twisted) {
			var queued atomic.Int32
			c.filter(func(string, coord.WatchKind) func() bool {
				return func() bool {
					time.AfterFunc(time.Millisecond, func() { queued.Add(-1) })
					return queued.Add(1) <= 100
				}
			})
		}},
		{22, "a watch is lost on reconnect", func(c *twisted) { c.deafWhile(c.outage()) }},
		{22, "changes during an outage are not reported", func(c *twisted) {
			var down atomic.Bool
			c.misreport(func(_ Ctx, _ Ops, err error) (Results, error) {
				if errors.Is(err, coord.ErrUnavailable) {
					down.Store(true)
					time.AfterFunc(time.Nanosecond, func() { down.Store(false) })
				}
				return nil, err
			})
			c.deafWhile(&down)
		}},
		{22, "a watch ends on compaction", func(c *twisted) {
			var compacted atomic.Bool
			c.after(&c.onCompact, func() { compacted.Store(true) })
			c.deafWhile(&compacted)
		}},
		{23, "a cancelled watch is kept", func(c *twisted) {
			c.watch = func(ctx Ctx, path string, kind coord.WatchKind, notify func()) (func(), error) {
				_, err := c.right.Watch(ctx, path, kind, notify)
				return func() {}, err
			}
		}},
		{23, "a cancelled watch leaves its goroutine", func(c *twisted) {
			closed := make(chan struct{})
			c.close = sync.OnceFunc(func() { close(closed); c.right.Close() })
			c.watch = func(ctx Ctx, path string, kind coord.WatchKind, notify func()) (func(), error) {
				go func() { <-closed }()
				return c.right.Watch(ctx, path, kind, notify)
			}
		}},
	}
}

// afterExpiry has another session take over the chosen calls once the first has expired.
func (c *twisted) afterExpiry(heartbeats bool) {
	var current atomic.Pointer[coord.Conn]
	current.Store(&c.right)
	use := func(ctx Ctx, call func(coord.Conn) error) error {
		err := call(*current.Load())
		if errors.Is(err, coord.ErrExpired) {
			if fresh, dialErr := c.dialWith(ctx, c.info.Timeout); dialErr == nil {
				current.Store(&fresh)
				return call(fresh)
			}
		}
		return err
	}
	c.commit = func(ctx Ctx, ops Ops) (results Results, err error) {
		err = use(ctx, func(conn coord.Conn) (err error) {
			results, err = conn.Commit(ctx, ops)
			return err
		})
		return results, err
	}
	if heartbeats {
		c.heartbeat = func(ctx Ctx) error { return use(ctx, func(conn coord.Conn) error { return conn.Heartbeat(ctx) }) }
	}
}

func expiresByItsOwnClock(c *twisted) {
	var heard atomic.Int64
	heard.Store(time.Now().UnixNano())
	c.heartbeat = func(ctx Ctx) error {
		err := c.right.Heartbeat(ctx)
		if err == nil {
			heard.Store(time.Now().UnixNano())
		} else if time.Since(time.Unix(0, heard.Load())) > c.info.Timeout {
			return coord.ErrExpired
		}
		return err
	}
}

func sessionMutants() []mutant {
	return []mutant{
		{24, "heartbeats do not renew the session", func(c *twisted) {
			c.heartbeat = func(ctx Ctx) error { return c.right.Settle(ctx) }
		}},
		{24, "a lost connection is taken for expiry", func(c *twisted) {
			c.misreport(func(_ Ctx, _ Ops, err error) (Results, error) {
				if errors.Is(err, coord.ErrUnavailable) {
					err = coord.ErrExpired
				}
				return nil, err
			})
		}},
		{25, "the timeout is the one asked for, not the one granted", func(c *twisted) {
			c.info.Timeout *= 2
		}},
		{25, "a heartbeat counts once it is sent", func(c *twisted) {
			c.heartbeat = func(ctx Ctx) error {
				if err := c.right.Heartbeat(ctx); errors.Is(err, coord.ErrExpired) {
					return err
				}
				return nil
			}
		}},
		{26, "a session is silently replaced", func(c *twisted) { c.afterExpiry(true) }},
		{26, "an expired session can still write", func(c *twisted) { c.afterExpiry(false) }},
		{26, "the client's clock declares expiry", expiresByItsOwnClock},
		{27, "a long restart expires sessions by the client's clock", expiresByItsOwnClock},
		{27, "a restart forgets the sessions", func(c *twisted) {
			c.after(&c.onRestart, func() { _ = c.right.End(context.Background()) })
		}},
		{32, "closing only drops the connection", func(c *twisted) {
			c.end = func(Ctx) error { return nil }
		}},
		{33, "the client never reconnects", func(c *twisted) {
			down := c.outage()
			commit := c.commit
			c.commit = func(ctx Ctx, ops Ops) (Results, error) {
				if down.Load() {
					return nil, coord.ErrUnavailable
				}
				return commit(ctx, ops)
			}
		}},
	}
}
