package conformance_test

import (
	"bytes"
	"compress/zlib"
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/regent/regent/coord"
)

// sizeMutants go wrong only past some size or count.
func sizeMutants() []pinnedMutant {
	return []pinnedMutant{
		{1, "longest paths", "a long path fails unless it compresses", func(c *twisted) {
			c.refuseIf(func(ops Ops) bool {
				return slices.ContainsFunc(ops, func(op coord.Op) bool { return len(op.Path) > 2704 && compressed(op.Path) > 2704 })
			})
		}},
		{1, "longest paths", "a key is the first 4,000 bytes of its path", func(c *twisted) {
			c.rewrite(func(_ Ctx, op *coord.Op) { op.Path = op.Path[:min(len(op.Path), 4000)] })
		}},
		{1, "longest paths", "a long path does not fit into a notification", func(c *twisted) {
			c.filter(func(path string, _ coord.WatchKind) func() bool { return func() bool { return len(path) < 4000 } })
		}},
		{1, "longest paths", "the tree is 64 levels deep at most", func(c *twisted) {
			c.refuseIf(func(ops Ops) bool { return strings.Count(ops[len(ops)-1].Path, "/") > 64 })
		}},
		{3, "largest value", "a shorter value keeps the end of the longer one", func(c *twisted) {
			c.rewrite(func(ctx Ctx, op *coord.Op) {
				if old := c.node(ctx, op.Path).Data; op.Kind == coord.OpSet && len(old) > max(len(op.Data), 1<<16) {
					op.Data = slices.Concat(op.Data, old[len(op.Data):])
				}
			})
		}},
		{4, "versions count writes", "versions are compared in 16 bits", func(c *twisted) {
			c.rewrite(func(_ Ctx, op *coord.Op) { op.Version = coord.Version(int16(op.Version)) })
		}},
		{9, "largest reads", "a list of children is cut at 10,000", func(c *twisted) {
			c.relist(func(_ string, names []string) []string { return names[:min(len(names), 10_000)] })
		}},
		{9, "largest reads", "a read of more than 65,535 paths fails", func(c *twisted) {
			c.get = func(ctx Ctx, paths []string) ([]coord.Node, error) {
				if len(paths) > 65_535 {
					return nil, coord.ErrTooLarge
				}
				return c.right.Get(ctx, paths)
			}
		}},
		{9, "large reply", "a reply is cut at 16 MiB", func(c *twisted) {
			c.get = func(ctx Ctx, paths []string) ([]coord.Node, error) {
				nodes, err := c.right.Get(ctx, paths)
				for i, total := 0, 0; i < len(nodes); i++ {
					if total += len(nodes[i].Data); total > 16<<20 {
						nodes[i] = coord.Node{}
					}
				}
				return nodes, err
			}
		}},
		{9, "many nodes", "a bulk read leaves out owners", func(c *twisted) {
			c.get = func(ctx Ctx, paths []string) ([]coord.Node, error) {
				nodes, err := c.right.Get(ctx, paths)
				for i := 0; len(nodes) > 100 && i < len(nodes); i++ {
					nodes[i].Owner = 0
				}
				return nodes, err
			}
		}},
		{10, "fresh at every size", "reads of 100 nodes or more lag by a second", bulkReadsLag},
		{10, "reads never go back", "reads of 100 nodes or more lag behind single ones", bulkReadsLag},
		{10, "fresh at every size", "long lists are kept for a second", func(c *twisted) {
			c.relist(func(path string, names []string) []string {
				if len(names) < 100 {
					return names
				}
				return slices.Clone(c.keptFor(time.Second, path, slices.Clone(names)).([]string))
			})
		}},
		{11, "lists are whole", "a list is read in pages of 1,000 at different moments", func(c *twisted) {
			c.relist(func(path string, names []string) []string {
				if len(names) <= 1000 {
					return names
				}
				slices.Sort(names)
				time.Sleep(time.Millisecond)
				later, _ := c.right.Children(context.Background(), path)
				return append(names[:1000], slices.DeleteFunc(later, func(name string) bool { return name <= names[999] })...)
			})
		}},
		{13, "long refusals", "checks are skipped in more than 64 operations", checksSkippedIf(func(ops Ops) bool { return len(ops) > 64 })},
		{29, "old fence", "a fence is skipped in more than 64 operations", checksSkippedIf(func(ops Ops) bool { return len(ops) > 64 })},
		{13, "long refusals", "checks are skipped beside large values", checksSkippedIf(func(ops Ops) bool {
			return slices.ContainsFunc(ops, func(op coord.Op) bool { return len(op.Data) > 1<<16 })
		})},
		{13, "long refusals", "a long batch of sets ignores versions", func(c *twisted) {
			c.commit = func(ctx Ctx, ops Ops) (Results, error) {
				if len(ops) > 100 && !slices.ContainsFunc(ops, func(op coord.Op) bool { return op.Kind != coord.OpSet }) {
					ops = slices.Clone(ops)
					for i := range ops {
						ops[i].Version = coord.AnyVersion
					}
				}
				return c.right.Commit(ctx, ops)
			}
		}},
		{13, "long refusals", "blame counts from the start of a batch of 256", func(c *twisted) {
			c.misreport(func(_ Ctx, _ Ops, err error) (Results, error) {
				if refusal := refusalOf(err); refusal != nil {
					refusal.Index %= 256
				}
				return nil, err
			})
		}},
		{14, "up to the limits", "the last byte of the limit is too much", func(c *twisted) {
			c.refuseIf(func(ops Ops) bool {
				l := c.info.Limits
				l.MaxBytes--
				return l.Fit(ops) < len(ops)
			})
		}},
		{14, "long paths up to the limits", "each path is sent twice", func(c *twisted) {
			c.refuseIf(func(ops Ops) bool {
				paths := 0
				for _, op := range ops {
					paths += len(op.Path)
				}
				return 2*paths > c.info.Limits.MaxBytes
			})
		}},
		{7, "many ephemerals", "closing removes the first 1,000 ephemerals", func(c *twisted) {
			var made atomic.Int32
			c.rewrite(func(_ Ctx, op *coord.Op) { op.Ephemeral = op.Ephemeral && made.Add(1) <= 1000 })
		}},
		{20, "many events", "a watch dies after 1,024 events", func(c *twisted) {
			c.filter(func(string, coord.WatchKind) func() bool {
				var events atomic.Int32
				return func() bool { return events.Add(1) <= 1024 }
			})
		}},
		{20, "idle watch lasts", "a watch dies after a minute", func(c *twisted) {
			c.filter(func(string, coord.WatchKind) func() bool {
				armed := time.Now()
				return func() bool { return time.Since(armed) < time.Minute }
			})
		}},
		{21, "many watches", "a session has 4,096 watches at most", func(c *twisted) {
			var watches atomic.Int32
			c.filter(func(string, coord.WatchKind) func() bool {
				fits := watches.Add(1) <= 4096
				return func() bool { return fits }
			})
		}},
		{22, "many watches across a reconnect", "only 1,000 watches are armed again", func(c *twisted) {
			var watches atomic.Int32
			down := c.outage()
			c.filter(func(string, coord.WatchKind) func() bool {
				fits := watches.Add(1) <= 1000
				return func() bool { return fits || !down.Load() }
			})
		}},
	}
}

func compressed(text string) int {
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.Len()
}

func checksSkippedIf(skip func(Ops) bool) func(*twisted) {
	return func(c *twisted) {
		c.commit = func(ctx Ctx, ops Ops) (Results, error) {
			if skip(ops) {
				ops = slices.Clone(ops)
				for i, op := range ops {
					if op.Kind == coord.OpCheck {
						ops[i] = coord.Check(op.Path[:1+strings.Index(op.Path[1:], "/")], coord.AnyVersion) // the scratch root
					}
				}
			}
			return c.right.Commit(ctx, ops)
		}
	}
}

// bulkReadsLag answers large reads with what each node was before the last second's writes.
func bulkReadsLag(c *twisted) {
	c.rewrite(func(ctx Ctx, op *coord.Op) {
		if op.Kind == coord.OpSet {
			c.keptFor(time.Second, op.Path, c.node(ctx, op.Path))
		}
	})
	c.get = func(ctx Ctx, paths []string) ([]coord.Node, error) {
		nodes, err := c.right.Get(ctx, paths)
		for i := 0; len(nodes) >= 100 && i < len(nodes); i++ {
			if old, ok := c.notes.Load(paths[i]); ok {
				nodes[i] = old.(coord.Node)
			}
		}
		return nodes, err
	}
}
