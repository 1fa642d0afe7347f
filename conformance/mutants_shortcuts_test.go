package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/regent/regent/coord"
)

// shortcutMutants save a request or a copy where the contract does not allow it.
func shortcutMutants() []pinnedMutant {
	return []pinnedMutant{
		{3, "slices are the caller's", "the values of one read share a buffer with open capacity", func(c *twisted) {
			c.get = func(ctx Ctx, paths []string) ([]coord.Node, error) {
				nodes, err := c.right.Get(ctx, paths)
				reply := make([]byte, 0, 1<<10)
				for i, n := range nodes {
					reply = append(reply, n.Data...)
					nodes[i].Data = reply[len(reply)-len(n.Data):]
				}
				return nodes, err
			}
		}},
		{10, "overlapping reads", "a listing joins an identical one that is under way", func(c *twisted) {
			var flights singleflight.Group
			c.children = func(ctx Ctx, path string) ([]string, error) {
				return joined(&flights, path, func() ([]string, error) { return c.right.Children(ctx, path) })
			}
		}},
		{10, "overlapping reads", "a read joins an identical one that is under way", func(c *twisted) {
			var flights singleflight.Group
			c.get = func(ctx Ctx, paths []string) ([]coord.Node, error) {
				return joined(&flights, fmt.Sprint(paths), func() ([]coord.Node, error) { return c.right.Get(ctx, paths) })
			}
		}},
		{24, "overlapping heartbeats", "a heartbeat takes the answer to an earlier one", func(c *twisted) {
			var flights singleflight.Group
			c.heartbeat = func(ctx Ctx) error {
				return (<-flights.DoChan("", func() (any, error) { return nil, c.right.Heartbeat(ctx) })).Err
			}
		}},
		{18, "lost reply", "sets at any version are sent again as idempotent", func(c *twisted) {
			c.misreport(func(ctx Ctx, ops Ops, err error) (Results, error) {
				conditional := func(op coord.Op) bool { return op.Kind != coord.OpSet || op.Version != coord.AnyVersion }
				if lost(err) && !slices.ContainsFunc(ops, conditional) {
					return c.retry(ctx, ops)
				}
				return nil, err
			})
		}},
		{20, "every change", "a node watch drops events that leave the version as it was", func(c *twisted) {
			c.watch = func(ctx Ctx, path string, kind coord.WatchKind, notify func()) (func(), error) {
				look := func() string { n := c.node(detached(ctx), path); return fmt.Sprint(n.Exists, n.Version) }
				var last atomic.Value
				last.Store(look())
				return c.right.Watch(ctx, path, kind, func() {
					time.AfterFunc(time.Millisecond, func() {
						if now := look(); last.Swap(now) != now || kind != coord.WatchNode {
							notify()
						}
					})
				})
			}
		}},
		{32, "end while cut off", "End is sent once, even if it did not arrive", func(c *twisted) {
			var sent atomic.Bool
			c.end = func(ctx Ctx) error {
				if sent.Load() {
					return nil
				}
				defer sent.Store(true)
				return c.right.End(ctx)
			}
		}},
		{34, "denied is not missing", "a read of several nodes leaves out what is denied", deniedIsLeftOutPast(1)},
	}
}

// joined shares one call, and the time that its reply takes, among all who ask meanwhile.
func joined[T any](flights *singleflight.Group, key string, call func() ([]T, error)) ([]T, error) {
	answer := <-flights.DoChan(key, func() (any, error) {
		defer time.Sleep(time.Millisecond / 2)
		return call()
	})
	return slices.Clone(answer.Val.([]T)), answer.Err
}

func deniedIsLeftOutPast(count int) func(*twisted) {
	return func(c *twisted) {
		c.get = func(ctx Ctx, paths []string) ([]coord.Node, error) {
			nodes, err := c.right.Get(ctx, paths)
			if errors.Is(err, coord.ErrDenied) && len(paths) > count {
				return make([]coord.Node, len(paths)), nil
			}
			return nodes, err
		}
	}
}

// recoveryMutants come back from an outage with less than they had.
func recoveryMutants() []pinnedMutant {
	return []pinnedMutant{
		{17, "quiet restart", "a restart recovers the last session id from the surviving sessions", idsFromSurvivors},
		{17, "quiet failover", "a failover recovers the last session id from the surviving sessions", idsFromSurvivors},
		{27, "restart expires nobody", "a restart gives a session only the time that it had left", func(c *twisted) {
			heard := lastHeartbeat(c)
			c.after(&c.onCrash, func() {
				last := heard.Load()
				left := c.info.Timeout - time.Since(time.Unix(0, last))
				c.after(&c.onRestart, func() {
					time.AfterFunc(left, func() {
						if heard.Load() == last {
							c.expire(c.info.ID)
						}
					})
				})
			})
		}},
	}
}

func idsFromSurvivors(c *twisted) {
	c.info.ID = coord.SessionID(c.counter.Add(1))
	c.notes.Store(c, true)
	c.end = func(ctx Ctx) error { c.notes.Delete(c); return c.right.End(ctx) }
	c.after(&c.onRestart, func() {
		var highest coord.SessionID
		for survivor := range c.notes.Range {
			highest = max(highest, survivor.(*twisted).info.ID)
		}
		c.counter.Store(int64(highest))
	})
}

// bookkeepingMutants keep a wrong account of what lies beside the nodes.
func bookkeepingMutants() []pinnedMutant {
	return []pinnedMutant{
		{7, "path taken over", "a delete cleans the caller's list of ephemerals and not the owner's", func(c *twisted) {
			var mine sync.Map
			c.applied(func(_ Ctx, op coord.Op) {
				if op.Ephemeral {
					mine.Store(op.Path, true)
				} else if op.Kind == coord.OpDelete {
					mine.Delete(op.Path)
				}
			})
			c.endsByDeleting(&mine)
		}},
		{8, "numbers grow", "a set rewrites the row and loses its sequence counter", func(c *twisted) {
			c.rewrite(func(_ Ctx, op *coord.Op) {
				if parent, _ := coord.SplitPath(op.Path); op.Sequential {
					next, _ := c.notes.LoadOrStore(parent, new(atomic.Int64))
					op.Path, op.Sequential = fmt.Sprintf("%s%010d", op.Path, next.(*atomic.Int64).Add(1)), false
				} else if op.Kind == coord.OpSet {
					c.notes.Delete(op.Path)
				}
			})
		}},
		{1, "odd names", "an underscore is a wildcard when a delete looks for children", func(c *twisted) {
			c.commit = func(ctx Ctx, ops Ops) (Results, error) {
				for i, op := range ops {
					like := strings.ReplaceAll(op.Path, "_", "+")
					if names, _ := c.right.Children(ctx, like); op.Kind == coord.OpDelete && like != op.Path && len(names) > 0 {
						return nil, &coord.OpError{Index: i, Err: coord.ErrNotEmpty}
					}
				}
				return c.right.Commit(ctx, ops)
			}
		}},
		{14, "up to the limits", "the limits forget that an ephemeral sequential create costs three items", func(c *twisted) {
			c.refuseIf(func(ops Ops) bool {
				items := len(ops)
				for _, op := range ops {
					for _, extra := range []bool{op.Ephemeral, op.Sequential} {
						if extra {
							items++
						}
					}
				}
				return items > 2*c.info.Limits.MaxOps
			})
		}},
		{20, "owner times out", "a timeout does not tell a children watch on the ephemeral itself", func(c *twisted) {
			c.filter(func(path string, kind coord.WatchKind) func() bool {
				ephemeral := c.node(context.Background(), path).Owner != 0
				return func() bool { return kind == coord.WatchNode || !ephemeral }
			})
		}},
	}
}
