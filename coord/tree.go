package coord

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/internal/errs"
)

// parallelLists is how many nodes DeleteTree lists at a time.
const parallelLists = 32

// EnsurePath creates the missing nodes along a path, persistent and empty. It
// writes nothing if the path exists, and is safe to repeat after any error.
func (s *Session) EnsurePath(ctx context.Context, path string) error {
	if _, err := s.Get(ctx, path); !errors.Is(err, ErrNoNode) {
		return err
	}
	return makePath(path, func(op Op) error {
		_, err := s.Commit(ctx, op)
		return err
	})
}

// DeleteTree deletes a node and all below it, leaves first, in as many
// transactions as that takes. A missing node is fine, and "/" is emptied. It
// starts over when others change the tree, and is safe to repeat after any error.
func (s *Session) DeleteTree(ctx context.Context, path string) error {
	for {
		paths, err := s.listTree(ctx, path)
		if err != nil {
			return err
		}
		var ops []Op
		for _, path := range slices.Backward(paths) {
			if path != "/" {
				ops = append(ops, Delete(path, AnyVersion))
			}
		}
		for len(ops) > 0 && err == nil {
			n := max(s.info.Limits.Fit(ops), 1)
			_, err = s.Commit(ctx, ops[:n]...)
			ops = ops[n:]
		}
		if !errs.IsAny(err, ErrNoNode, ErrNotEmpty) {
			return err
		}
	}
}

// listTree returns the paths of a tree, level by level from the top.
func (s *Session) listTree(ctx context.Context, top string) ([]string, error) {
	var all []string
	for level := []string{top}; len(level) > 0; {
		below := make([][]string, len(level))
		exists := make([]bool, len(level))
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelLists)
		for i, path := range level {
			group.Go(func() error {
				names, err := s.Children(ctx, path)
				if errors.Is(err, ErrNoNode) {
					return nil
				}
				for j, name := range names {
					names[j] = childPath(path, name)
				}
				below[i], exists[i] = names, true
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		for i, path := range level {
			if exists[i] {
				all = append(all, path)
			}
		}
		level = slices.Concat(below...)
	}
	return all, nil
}
