package zookeeper

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/coord"
)

// parallelReads is how many reads of one node are in flight for one call.
const parallelReads = 64

func (c *conn) Get(ctx context.Context, paths []string) ([]coord.Node, error) {
	paths = slices.Clone(paths)
	nodes := make([]coord.Node, len(paths))
	err := c.read(ctx, func() error {
		if len(paths) <= parallelReads || c.driver.noMultiRead.Load() || slices.ContainsFunc(paths, hidden) {
			return each(ctx, len(paths), parallelReads, func(i int) error { return c.getOne(paths[i], &nodes[i]) })
		}
		return each(ctx, (len(paths)-1)/multiReadNodes+1, parallelMultiReads, func(i int) error {
			from, to := i*multiReadNodes, min((i+1)*multiReadNodes, len(paths))
			return c.multiRead(paths[from:to], nodes[from:to])
		})
	})
	if err != nil {
		return nil, err
	}
	return nodes, nil
}

func (c *conn) getOne(path string, node *coord.Node) error {
	if hidden(path) {
		return nil
	}
	data, stat, err := c.link.client.Get(path)
	if err == nil {
		*node = coord.Node{
			Exists: true, Data: data, Version: coord.Version(stat.Version),
			Created: coord.Stamp(stat.Czxid), Owner: coord.SessionID(stat.EphemeralOwner),
		}
	}
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	return err
}

// each calls do for 0 to n-1, several at a time, until one fails or ctx ends.
func each(ctx context.Context, n, atOnce int, do func(i int) error) error {
	if n == 1 {
		return do(0)
	}
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range min(n, atOnce) {
		group.Go(func() error {
			for ctx.Err() == nil {
				i := int(next.Add(1)) - 1
				if i >= n {
					return nil
				}
				if err := do(i); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}
