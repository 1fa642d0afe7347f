package conformance_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/regent/regent/coord"
)

func nodeMutants() []mutant {
	return []mutant{
		{1, "names lose their case", func(c *twisted) {
			c.rewrite(func(_ Ctx, op *coord.Op) { op.Path = strings.ToLower(op.Path) })
		}},
		{2, "a root sees roots that start like it", func(c *twisted) {
			c.children = func(ctx Ctx, path string) ([]string, error) {
				names, err := c.right.Children(ctx, path)
				more, _ := c.right.Children(ctx, path+"b")
				return append(names, more...), err
			}
		}},
		{3, "a value ends at its first NUL", func(c *twisted) {
			c.rewrite(func(_ Ctx, op *coord.Op) { op.Data, _, _ = bytes.Cut(op.Data, []byte{0}) })
		}},
		{3, "an empty value reads as missing", func(c *twisted) {
			c.misread(func(_ string, n *coord.Node) { n.Exists = len(n.Data) > 0 })
		}},
		{4, "versions start at 1", func(c *twisted) {
			c.misread(func(_ string, n *coord.Node) {
				if n.Exists {
					n.Version++
				}
			})
		}},
		{4, "a version survives re-creation", func(c *twisted) {
			c.applied(func(ctx Ctx, op coord.Op) {
				if op.Kind == coord.OpSet {
					c.notes.Store(op.Path, c.node(ctx, op.Path).Version)
				} else if old, ok := c.notes.Load(op.Path); ok && op.Kind == coord.OpCreate {
					for range old.(coord.Version) {
						_, _ = c.right.Commit(ctx, Ops{coord.Set(op.Path, op.Data, coord.AnyVersion)})
					}
				}
			})
		}},
		{4, "a delete ignores the version", func(c *twisted) {
			c.rewrite(func(_ Ctx, op *coord.Op) {
				if op.Kind == coord.OpDelete {
					op.Version = coord.AnyVersion
				}
			})
		}},
		{4, "the sequence counter lives in the parent", func(c *twisted) {
			c.applied(func(ctx Ctx, op coord.Op) {
				if parent, _ := coord.SplitPath(op.Path); op.Sequential {
					_, _ = c.right.Commit(ctx, Ops{coord.Set(parent, c.node(ctx, parent).Data, coord.AnyVersion)})
				}
			})
		}},
		{5, "the stamp is that of the last write", func(c *twisted) {
			c.misread(func(_ string, n *coord.Node) { n.Created += coord.Stamp(n.Version) })
		}},
		{6, "missing parents are made", func(c *twisted) {
			c.rewrite(func(ctx Ctx, op *coord.Op) {
				if parent, _ := coord.SplitPath(op.Path); op.Kind == coord.OpCreate && strings.HasSuffix(parent, "/none") {
					_, _ = c.right.Commit(ctx, Ops{coord.Create(parent, nil)})
				}
			})
		}},
		{6, "children are looked for before the delete", func(c *twisted) {
			c.commit = func(ctx Ctx, ops Ops) (Results, error) {
				if names, _ := c.right.Children(ctx, ops[0].Path); ops[0].Kind == coord.OpDelete && len(names) == 0 {
					time.Sleep(time.Millisecond)
					names, _ = c.right.Children(ctx, ops[0].Path)
					for _, name := range names { // what a flat store would leave as orphans
						_, _ = c.right.Commit(ctx, Ops{coord.Delete(ops[0].Path+"/"+name, coord.AnyVersion)})
					}
				} else if ops[0].Kind == coord.OpCreate {
					time.Sleep(time.Millisecond / 2)
				}
				return c.right.Commit(ctx, ops)
			}
		}},
		{7, "an ephemeral outlives its session", func(c *twisted) {
			c.rewrite(func(_ Ctx, op *coord.Op) { op.Ephemeral = false })
		}},
		{7, "an ephemeral turns persistent on a write", func(c *twisted) {
			c.applied(func(ctx Ctx, op coord.Op) {
				if op.Kind == coord.OpSet && c.node(ctx, op.Path).Owner != 0 {
					for _, redo := range (Ops{coord.Delete(op.Path, coord.AnyVersion), coord.Create(op.Path, nil), op}) {
						_, _ = c.right.Commit(ctx, Ops{redo})
					}
				}
			})
		}},
		{7, "closing deletes ephemerals by path", func(c *twisted) {
			var mine sync.Map
			c.applied(func(_ Ctx, op coord.Op) {
				if op.Ephemeral {
					mine.Store(op.Path, true)
				}
			})
			c.endsByDeleting(&mine)
		}},
		{8, "a sequence number is the number of children", func(c *twisted) {
			c.rewrite(func(ctx Ctx, op *coord.Op) {
				if parent, _ := coord.SplitPath(op.Path); op.Sequential {
					names, _ := c.right.Children(ctx, parent)
					op.Path, op.Sequential = fmt.Sprintf("%s%010d", op.Path, len(names)), false
				}
			})
		}},
		{9, "children include grandchildren", func(c *twisted) {
			c.children = func(ctx Ctx, path string) ([]string, error) {
				names, err := c.right.Children(ctx, path)
				for _, name := range slices.Clone(names) {
					below, _ := c.right.Children(ctx, path+"/"+name)
					names = append(names, below...)
				}
				return names, err
			}
		}},
		{9, "only the first page is read", func(c *twisted) {
			c.get = func(ctx Ctx, paths []string) ([]coord.Node, error) {
				nodes, err := c.right.Get(ctx, paths)
				clear(nodes[min(len(nodes), 1000):])
				return nodes, err
			}
		}},
		{10, "reads come from a cache that only own writes refresh", func(c *twisted) {
			var cache sync.Map
			c.applied(func(_ Ctx, op coord.Op) { cache.Delete(op.Path) })
			c.misread(func(path string, n *coord.Node) {
				cached, _ := cache.LoadOrStore(path, *n)
				*n = cached.(coord.Node)
			})
		}},
		{10, "a reconnect lands on a server that lags", func(c *twisted) {
			var first, lagging sync.Map
			c.misreport(func(_ Ctx, _ Ops, err error) (Results, error) {
				if errors.Is(err, coord.ErrUnavailable) {
					first.Range(func(path, n any) bool { lagging.Store(path, n); return true })
				}
				return nil, err
			})
			c.misread(func(path string, n *coord.Node) {
				first.LoadOrStore(path, *n)
				if old, ok := lagging.LoadAndDelete(path); ok {
					*n = old.(coord.Node)
				}
			})
		}},
	}
}

func transactionMutants() []mutant {
	return []mutant{
		{11, "a transaction half applies", func(c *twisted) {
			c.commit = func(ctx Ctx, ops Ops) (Results, error) { return c.split(ctx, ops, 1, func() {}) }
		}},
		{11, "a long transaction is split", func(c *twisted) {
			c.commit = func(ctx Ctx, ops Ops) (Results, error) { return c.split(ctx, ops, 128, func() {}) }
		}},
		{12, "checks see the state before the transaction", func(c *twisted) {
			c.commit = func(ctx Ctx, ops Ops) (Results, error) {
				for i, op := range ops {
					if n := c.node(ctx, op.Path); op.Kind == coord.OpCheck && !n.Exists {
						return nil, &coord.OpError{Index: i, Err: coord.ErrNoNode}
					}
				}
				return c.right.Commit(ctx, ops)
			}
		}},
		{13, "the last operation is blamed", func(c *twisted) {
			c.misreport(func(_ Ctx, ops Ops, err error) (Results, error) {
				if refusal := refusalOf(err); refusal != nil && !errors.Is(err, coord.ErrNoNode) {
					refusal.Index = len(ops) - 1
				}
				return nil, err
			})
		}},
		{13, "a missing node is called a wrong version", func(c *twisted) {
			c.misreport(func(_ Ctx, ops Ops, err error) (Results, error) {
				if refusal := refusalOf(err); refusal != nil && ops[refusal.Index].Version > 0 {
					refusal.Err = coord.ErrBadVersion
				}
				return nil, err
			})
		}},
		{14, "the limits leave no room for the backend's guards", func(c *twisted) {
			c.commit = func(ctx Ctx, ops Ops) (Results, error) {
				if len(ops)+1 > c.info.Limits.MaxOps {
					return nil, coord.ErrTooLarge
				}
				return c.right.Commit(ctx, ops)
			}
		}},
		{14, "the limits are too low", func(c *twisted) { c.info.Limits.MaxOps = 25 }},
		{15, "a write of the same bytes is skipped", sameBytesSkipped},
		{16, "the version is compared in the client", versionComparedInClient},
		{17, "a commit is lost at a restart", func(c *twisted) {
			c.applied(func(ctx Ctx, op coord.Op) {
				if op.Kind == coord.OpDelete {
					c.after(&c.onRestart, func() { _, _ = c.right.Commit(detached(ctx), Ops{coord.Create(op.Path, nil)}) })
				}
			})
		}},
		{28, "an epoch repeats", versionComparedInClient},
		{29, "a fence is checked apart from its write", func(c *twisted) {
			c.commit = func(ctx Ctx, ops Ops) (Results, error) {
				checks := slices.IndexFunc(ops, func(op coord.Op) bool { return op.Kind != coord.OpCheck })
				if checks <= 0 {
					return c.right.Commit(ctx, ops)
				}
				return c.split(ctx, ops, checks, func() { time.Sleep(time.Millisecond) })
			}
		}},
		{29, "a check of any version passes on a missing node", func(c *twisted) {
			c.rewrite(func(_ Ctx, op *coord.Op) {
				if op.Kind == coord.OpCheck && op.Version == coord.AnyVersion {
					op.Path, _ = coord.SplitPath(op.Path)
				}
			})
		}},
	}
}

func sameBytesSkipped(c *twisted) {
	c.rewrite(func(ctx Ctx, op *coord.Op) {
		if op.Kind == coord.OpSet && bytes.Equal(op.Data, c.node(ctx, op.Path).Data) && !strings.HasSuffix(op.Path, "/sync") {
			op.Kind = coord.OpCheck
		}
	})
}

// versionComparedInClient reads, compares, and then writes without a condition.
func versionComparedInClient(c *twisted) {
	c.commit = func(ctx Ctx, ops Ops) (Results, error) {
		blind := slices.Clone(ops)
		for i, op := range ops {
			n := c.node(ctx, op.Path)
			if op.Kind == coord.OpSet && n.Exists && op.Version == n.Version {
				blind[i].Version = coord.AnyVersion
			}
		}
		time.Sleep(10 * time.Millisecond)
		for i, op := range ops { // in a flat store, a put makes or replaces and a delete never fails
			exists := c.node(ctx, op.Path).Exists
			if token := strings.Contains(op.Path, "/tokens/"); token && op.Kind == coord.OpCreate && exists {
				blind[i] = coord.Set(op.Path, op.Data, coord.AnyVersion)
			} else if token && op.Kind == coord.OpDelete && !exists {
				blind[i] = coord.Check(ops[0].Path, coord.AnyVersion)
			}
		}
		return c.right.Commit(ctx, blind)
	}
}
