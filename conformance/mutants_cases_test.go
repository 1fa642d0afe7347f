package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/regent/regent/coord"
)

// dataCaseMutants forget one case in the handling of nodes.
func dataCaseMutants() []pinnedMutant {
	return []pinnedMutant{
		{1, "odd names", "an underscore is a wildcard in a list", func(c *twisted) {
			c.relist(func(path string, names []string) []string {
				more, _ := c.right.Children(context.Background(), strings.ReplaceAll(path, "_", "."))
				return slices.Compact(append(names, more...))
			})
		}},
		{2, "top of the store", "the store's own keys are listed", func(c *twisted) {
			c.relist(func(path string, names []string) []string {
				if path == "/" {
					names = append(names, "sessions")
				}
				return names
			})
		}},
		{2, "top of the store", "the top of the store cannot be watched", func(c *twisted) {
			c.filter(func(path string, _ coord.WatchKind) func() bool { return func() bool { return path != "/" } })
		}},
		{3, "slices are the caller's", "a repeated path gets the same slice", func(c *twisted) {
			c.get = func(ctx Ctx, paths []string) ([]coord.Node, error) {
				nodes, err := c.right.Get(ctx, paths)
				for i := range nodes {
					nodes[i] = nodes[slices.Index(paths, paths[i])]
				}
				return nodes, err
			}
		}},
		{3, "slices are the caller's", "the caller's paths are sorted", func(c *twisted) {
			c.get = func(ctx Ctx, paths []string) ([]coord.Node, error) {
				defer slices.Sort(paths)
				return c.right.Get(ctx, paths)
			}
		}},
		{3, "slices are the caller's", "lists share a buffer", func(c *twisted) {
			buffer := make([]string, 0, 16)
			c.relist(func(path string, names []string) []string {
				if strings.HasSuffix(path, "/p") || strings.HasSuffix(path, "/q") && c.counter.Add(1) == 1 {
					return append(buffer, names...)
				}
				return names
			})
		}},
		{5, "stamps grow", "a child moves its parent's stamp", func(c *twisted) {
			c.applied(func(_ Ctx, op coord.Op) {
				if parent, _ := coord.SplitPath(op.Path); op.Sequential {
					c.notes.Store(parent, true)
				} else if op.Kind == coord.OpDelete {
					c.notes.Delete(op.Path)
				}
			})
			c.misread(func(path string, n *coord.Node) {
				if _, moved := c.notes.Load(path); moved {
					n.Created++
				}
			})
		}},
		{7, "path taken over", "a refused create is remembered as an ephemeral", func(c *twisted) {
			var mine sync.Map
			c.misreport(func(_ Ctx, ops Ops, err error) (Results, error) {
				for _, op := range ops[min(len(ops), 1):] {
					mine.Store(op.Path, op.Ephemeral)
				}
				return nil, err
			})
			c.end = func(ctx Ctx) error {
				for path, ephemeral := range mine.Range {
					if ephemeral.(bool) {
						_, _ = c.right.Commit(ctx, Ops{coord.Delete(path.(string), coord.AnyVersion)})
					}
				}
				return c.right.End(ctx)
			}
		}},
		{7, "owner crashes", "a sequential ephemeral is persistent", func(c *twisted) {
			c.rewrite(func(_ Ctx, op *coord.Op) { op.Ephemeral = op.Ephemeral && !op.Sequential })
		}},
		{8, "taken names", "a sequential create fails on a name made by hand", func(c *twisted) {
			c.commit = func(ctx Ctx, ops Ops) (Results, error) {
				if last, ok := c.notes.Load(ops[0].Path); ok && ops[0].Sequential {
					n, _ := strconv.Atoi(strings.TrimPrefix(last.(string), ops[0].Path))
					if c.node(ctx, fmt.Sprintf("%s%010d", ops[0].Path, n+1)).Exists {
						return nil, &coord.OpError{Err: coord.ErrExists}
					}
				}
				results, err := c.right.Commit(ctx, ops)
				if err == nil && ops[0].Sequential {
					c.notes.Store(ops[0].Path, results[0].Path)
				}
				return results, err
			}
		}},
		{17, "writes survive a failover", "a failover loses the last 20 ms of writes", func(c *twisted) {
			c.applied(func(ctx Ctx, op coord.Op) {
				if at := time.Now(); op.Kind == coord.OpCreate && strings.Contains(op.Path, "/ledger/") {
					c.after(&c.onRestart, func() {
						if time.Since(at) < 20*time.Millisecond {
							_, _ = c.right.Commit(detached(ctx), Ops{coord.Delete(op.Path, coord.AnyVersion)})
						}
					})
				}
			})
		}},
		{17, "quiet restart", "stamps go on from the highest that is stored", func(c *twisted) {
			var stamps sync.Map // of the nodes that were made since the restart
			c.after(&c.onRestart, func() {
				for path := range c.notes.Range {
					c.counter.Store(max(c.counter.Load(), int64(c.node(context.Background(), path.(string)).Created)))
				}
			})
			c.applied(func(_ Ctx, op coord.Op) {
				if c.notes.Store(op.Path, true); op.Kind == coord.OpCreate && c.counter.Load() > 0 {
					stamps.Store(op.Path, coord.Stamp(c.counter.Add(1)))
				}
			})
			c.misread(func(path string, n *coord.Node) {
				if stamp, ok := stamps.Load(path); ok {
					n.Created = stamp.(coord.Stamp)
				}
			})
		}},
		{34, "denied is not missing", "a bulk read leaves out what is denied", deniedIsLeftOutPast(100)},
	}
}

// outcomeCaseMutants forget one of the ways in which a write can lose its reply.
func outcomeCaseMutants() []pinnedMutant {
	unavailableIf := func(when func(*twisted, Ctx, error) bool) func(*twisted) {
		return func(c *twisted) {
			c.misreport(func(ctx Ctx, _ Ops, err error) (Results, error) {
				if when(c, ctx, err) {
					err = coord.ErrUnavailable
				}
				return nil, err
			})
		}
	}
	return []pinnedMutant{
		{18, "wait cut short", "a deadline is called unavailable", unavailableIf(func(_ *twisted, _ Ctx, err error) bool {
			return errors.Is(err, context.DeadlineExceeded)
		})},
		{18, "wait cut short", "a write that Close cuts short is called unavailable", unavailableIf(func(_ *twisted, ctx Ctx, _ error) bool {
			return errors.Is(context.Cause(ctx), coord.ErrClosed)
		})},
		{18, "wait cut short", "a lost reply is called expiry once the session has ended", func(c *twisted) {
			c.misreport(func(ctx Ctx, _ Ops, err error) (Results, error) {
				if time.Sleep(time.Millisecond); lost(err) && errors.Is(c.right.Heartbeat(ctx), coord.ErrExpired) {
					err = coord.ErrExpired
				}
				return nil, err
			})
		}},
		{18, "lost reply", "a create whose node is there is taken for applied", func(c *twisted) {
			c.misreport(func(ctx Ctx, ops Ops, err error) (Results, error) {
				if time.Sleep(time.Millisecond); lost(err) && ops[0].Kind == coord.OpCreate && c.node(ctx, ops[0].Path).Exists {
					return Results{{Path: ops[0].Path}}, nil
				}
				return nil, err
			})
		}},
		{19, "settle after a failure", "a Settle that failed counts as done", func(c *twisted) {
			var unknown atomic.Bool
			c.misreport(func(_ Ctx, _ Ops, err error) (Results, error) {
				unknown.CompareAndSwap(false, lost(err))
				return nil, err
			})
			c.settle = func(ctx Ctx) error {
				if !unknown.Swap(false) {
					return nil
				}
				return c.right.Settle(ctx)
			}
		}},
	}
}

// deafTo drops the notifications that come while such a transaction is being committed.
func deafTo(match func(Ops) bool) func(*twisted) {
	return func(c *twisted) {
		c.commit = func(ctx Ctx, ops Ops) (Results, error) {
			if match(ops) {
				c.counter.Add(1)
				defer c.counter.Add(-1)
			}
			return c.right.Commit(ctx, ops)
		}
		c.filter(func(string, coord.WatchKind) func() bool { return func() bool { return c.counter.Load() == 0 } })
	}
}

// deafToExpiry has watches of the given kinds fire for commits and for End alone.
func deafToExpiry(kinds ...coord.WatchKind) func(*twisted) {
	return func(c *twisted) {
		during := func() func() {
			c.counter.Add(1)
			return func() { c.counter.Add(-1) }
		}
		c.commit = func(ctx Ctx, ops Ops) (Results, error) { defer during()(); return c.right.Commit(ctx, ops) }
		c.end = func(ctx Ctx) error { defer during()(); return c.right.End(ctx) }
		c.filter(func(_ string, kind coord.WatchKind) func() bool {
			return func() bool { return c.counter.Load() > 0 || !slices.Contains(kinds, kind) }
		})
	}
}

// comparesOnly notifies if a node watch finds a difference in what key makes of the node.
func comparesOnly(key func(coord.Node) string, while func(*twisted) func() bool) func(*twisted) {
	return func(c *twisted) {
		comparing := while(c)
		c.filter(func(path string, kind coord.WatchKind) func() bool {
			var last atomic.Value
			last.Store(key(c.node(context.Background(), path)))
			return func() bool {
				now := key(c.node(context.Background(), path))
				return last.Swap(now) != now || kind != coord.WatchNode || !comparing()
			}
		})
	}
}

// watchCaseMutants miss one kind of change, or lose a watch in one situation.
func watchCaseMutants() []pinnedMutant {
	return []pinnedMutant{
		{20, "owner times out", "a timeout fires no watch", deafToExpiry(coord.WatchNode, coord.WatchChildren)},
		{20, "owner times out", "a timeout fires no node watch", deafToExpiry(coord.WatchNode)},
		{20, "owner times out", "a timeout fires no children watch", deafToExpiry(coord.WatchChildren)},
		{20, "owner is revoked", "revoking fires no watch", deafToExpiry(coord.WatchNode, coord.WatchChildren)},
		{30, "successor after a timeout", "a timeout wakes no candidate", deafToExpiry(coord.WatchNode)},
		{20, "sequential node", "a sequential create fires no watch", deafTo(func(ops Ops) bool { return ops[0].Sequential })},
		{20, "every change", "a fenced write fires no watch", deafTo(func(ops Ops) bool { return ops[0].Kind == coord.OpCheck })},
		{20, "every change", "a large value does not fit into a notification", deafTo(func(ops Ops) bool {
			return slices.ContainsFunc(ops, func(op coord.Op) bool { return len(op.Data) > 8000 })
		})},
		{20, "every change", "a set of the same bytes fires no watch", comparesOnly(
			func(n coord.Node) string { return fmt.Sprint(n.Exists, string(n.Data)) },
			func(*twisted) func() bool { return func() bool { return true } })},
		{22, "watch across a reconnect", "versions are compared after an outage", comparesOnly(
			func(n coord.Node) string { return fmt.Sprint(n.Exists, n.Version) },
			func(c *twisted) func() bool { return c.outage().Load })},
		{20, "watches on odd names", "a comma splits a notification", func(c *twisted) {
			c.filter(func(path string, _ coord.WatchKind) func() bool {
				return func() bool { return !strings.Contains(path, ",") }
			})
		}},
		{20, "armed during an outage", "a watch that cannot be armed is called armed", func(c *twisted) {
			c.watch = func(ctx Ctx, path string, kind coord.WatchKind, notify func()) (func(), error) {
				if stop, err := c.right.Watch(ctx, path, kind, notify); err == nil {
					return stop, nil
				}
				return func() {}, nil
			}
		}},
		{20, "armed during an outage", "arming waits for the store whatever its context", func(c *twisted) {
			c.watch = func(ctx Ctx, path string, kind coord.WatchKind, notify func()) (func(), error) {
				return c.right.Watch(detached(ctx), path, kind, notify)
			}
		}},
		{22, "watch across many faults", "watches survive three reconnects", func(c *twisted) {
			var breaks atomic.Int32
			c.misreport(func(_ Ctx, _ Ops, err error) (Results, error) {
				if errors.Is(err, coord.ErrUnavailable) {
					breaks.Add(1)
				}
				return nil, err
			})
			c.filter(func(string, coord.WatchKind) func() bool { return func() bool { return breaks.Load() <= 3 } })
		}},
		{17, "writes survive a failover", "watches stay with the old leader", func(c *twisted) {
			var moved atomic.Bool
			c.after(&c.onRestart, func() { moved.Store(true) })
			c.deafWhile(&moved)
		}},
		{23, "stop leaves the others", "stopping one kind of watch stops the other", func(c *twisted) {
			var stopped sync.Map
			c.watch = func(ctx Ctx, path string, kind coord.WatchKind, notify func()) (func(), error) {
				stopped.Delete(path)
				stop, err := c.right.Watch(ctx, path, kind, func() {
					if _, gone := stopped.Load(path); !gone {
						notify()
					}
				})
				return func() { stopped.Store(path, true); stop() }, err
			}
		}},
	}
}
