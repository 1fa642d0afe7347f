package conformance_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/regent/regent/coord"
)

// raceMutants do in two steps what must be done in one.
func raceMutants() []pinnedMutant {
	return []pinnedMutant{
		{5, "stamps under contention", "the stamp is drawn before the lock is taken", func(c *twisted) {
			c.commit = func(ctx Ctx, ops Ops) (Results, error) {
				stamp := coord.Stamp(c.counter.Add(1))
				time.Sleep(rand.N(100 * time.Microsecond))
				results, err := c.right.Commit(ctx, ops)
				for i, result := range results {
					if ops[i].Kind == coord.OpCreate {
						c.notes.Store(result.Path, stamp)
					}
				}
				return results, err
			}
			c.misread(func(path string, n *coord.Node) {
				if stamp, ok := c.notes.Load(path); ok && n.Exists {
					n.Created = stamp.(coord.Stamp)
				}
			})
		}},
		{5, "stamps under contention", "a set's version is read after the commit", func(c *twisted) {
			c.commit = func(ctx Ctx, ops Ops) (Results, error) {
				results, err := c.right.Commit(ctx, ops)
				time.Sleep(100 * time.Microsecond)
				for i := range results {
					if ops[i].Kind == coord.OpSet {
						results[i].Version = c.node(ctx, ops[i].Path).Version
					}
				}
				return results, err
			}
		}},
		{11, "no half is seen", "a node is looked for apart from its list", func(c *twisted) {
			c.children = func(ctx Ctx, path string) ([]string, error) {
				names, _ := c.right.Children(ctx, path)
				time.Sleep(100 * time.Microsecond)
				_, err := c.right.Children(ctx, path)
				return names, err
			}
			c.commit = func(ctx Ctx, ops Ops) (Results, error) {
				time.Sleep(rand.N(200 * time.Microsecond))
				return c.right.Commit(ctx, ops)
			}
		}},
		{16, "racing pairs", "checks take no lock", decidedEarly(func(ctx Ctx, c *twisted, op coord.Op) bool {
			n := c.node(ctx, op.Path)
			return op.Kind == coord.OpCheck && n.Exists && op.Version == coord.AnyVersion
		})},
		{16, "racing pairs", "a delete compares the version before it locks", func(c *twisted) {
			c.commit = func(ctx Ctx, ops Ops) (Results, error) {
				if n := c.node(ctx, ops[0].Path); len(ops) == 1 && ops[0].Kind == coord.OpDelete && n.Exists && n.Version == ops[0].Version {
					ops = Ops{coord.Delete(ops[0].Path, coord.AnyVersion)}
				}
				time.Sleep(time.Millisecond + rand.N(100*time.Microsecond))
				return c.right.Commit(ctx, ops)
			}
		}},
		{16, "racing pairs", "blame is worked out after the refusal", func(c *twisted) {
			c.commit = func(ctx Ctx, ops Ops) (Results, error) {
				time.Sleep(time.Millisecond + rand.N(100*time.Microsecond))
				results, err := c.right.Commit(ctx, ops)
				if refusal := refusalOf(err); refusal != nil && errors.Is(err, coord.ErrNoNode) {
					time.Sleep(2 * time.Millisecond)
					if c.node(ctx, ops[refusal.Index].Path).Exists {
						refusal.Err = coord.ErrNotEmpty
					}
				}
				return results, err
			}
		}},
		{16, "refusals are fresh", "a transaction of checks is answered from what was read", func(c *twisted) {
			var read sync.Map
			c.misread(func(path string, n *coord.Node) { read.Store(path, *n) })
			c.commit = func(ctx Ctx, ops Ops) (Results, error) {
				if n, ok := read.Load(ops[0].Path); ok && len(ops) == 1 && ops[0].Kind == coord.OpCheck && n.(coord.Node).Exists {
					return Results{{Path: ops[0].Path}}, nil
				}
				return c.right.Commit(ctx, ops)
			}
		}},
		{26, "writes race closing", "the session is checked before the write", sessionCheckedEarly},
		{26, "writes race revoking", "the session is checked before the write that a revoking races", sessionCheckedEarly},
		{26, "writes race a timeout", "the session is checked before the write that a timeout races", sessionCheckedEarly},
		{26, "writes race closing", "ephemerals are listed, and then deleted by path", func(c *twisted) {
			var mine sync.Map
			c.applied(func(_ Ctx, op coord.Op) {
				if op.Ephemeral {
					mine.Store(op.Path, true)
				}
			})
			c.end = func(ctx Ctx) error {
				var doomed Ops
				for path := range mine.Range {
					if c.node(ctx, path.(string)).Owner == c.info.ID {
						doomed = append(doomed, coord.Delete(path.(string), coord.AnyVersion))
					}
				}
				time.Sleep(2 * time.Millisecond)
				for _, op := range doomed {
					_, _ = c.right.Commit(ctx, Ops{op})
				}
				return c.right.End(ctx)
			}
		}},
		{26, "writes race closing", "a heartbeat joins the one under way", func(c *twisted) {
			var flights singleflight.Group
			c.heartbeat = func(ctx Ctx) error {
				return (<-flights.DoChan("", func() (any, error) {
					defer time.Sleep(20 * time.Millisecond) // the answer is on its way
					return nil, c.right.Heartbeat(ctx)
				})).Err
			}
		}},
		{21, "bursts", "a watch is armed again after the notification", func(c *twisted) {
			c.filter(func(string, coord.WatchKind) func() bool {
				var deaf atomic.Bool
				return func() bool {
					if deaf.Swap(true) {
						return false
					}
					time.AfterFunc(50*time.Microsecond, func() { deaf.Store(false) })
					return true
				}
			})
		}},
		{20, "node watch", "the notification comes before a read shows the change", notifiesEarly},
	}
}

// decidedEarly turns the checks that pass at first into ones that cannot fail, and then commits.
func decidedEarly(passes func(Ctx, *twisted, coord.Op) bool) func(*twisted) {
	return func(c *twisted) {
		c.commit = func(ctx Ctx, ops Ops) (Results, error) {
			ops = slices.Clone(ops)
			for i, op := range ops {
				if passes(ctx, c, op) {
					ops[i].Path, _ = coord.SplitPath(op.Path)
				}
			}
			time.Sleep(time.Millisecond + rand.N(100*time.Microsecond))
			return c.right.Commit(ctx, ops)
		}
	}
}

// sessionCheckedEarly lets a write through if the session was alive a moment before.
func sessionCheckedEarly(c *twisted) {
	c.commit = func(ctx Ctx, ops Ops) (Results, error) {
		if err := c.right.Settle(ctx); err != nil {
			return nil, err
		}
		time.Sleep(5 * time.Millisecond)
		results, err := c.right.Commit(ctx, ops)
		if errors.Is(err, coord.ErrExpired) {
			return c.commitAsAnother(ctx, ops)
		}
		return results, err
	}
}

// notifiesEarly reads from a replica that gets others' writes a moment after their notifications.
func notifiesEarly(c *twisted) {
	var seen sync.Map
	var lagging atomic.Bool
	c.filter(func(string, coord.WatchKind) func() bool {
		return func() bool {
			lagging.Store(true)
			time.AfterFunc(time.Millisecond, func() { lagging.Store(false) })
			return true
		}
	})
	c.misread(func(path string, n *coord.Node) {
		if old, ok := seen.Load(path); ok && lagging.Load() {
			*n = old.(coord.Node)
		}
		seen.Store(path, *n)
	})
}
