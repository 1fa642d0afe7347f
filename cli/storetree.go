package cli

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/client"
	"github.com/regent/regent/coord"
)

// A store lists the children of one node at a time, so a tree is listed with many
// calls in flight.
const (
	parallelLists = 64
	listsPerStep  = 1024
)

// inStep bounds one step of a command on the store's tree by --timeout.
func (a *app) inStep(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	err := work(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("not finished within --timeout %v: %w", a.timeout, err)
	}
	return err
}

func (a *app) children(ctx context.Context, s *coord.Session, node string) (names []string, err error) {
	err = a.inStep(ctx, func(ctx context.Context) error {
		names, err = s.Children(ctx, node)
		return err
	})
	return names, err
}

// descendants returns the sorted paths of all nodes below top.
func (a *app) descendants(ctx context.Context, s *coord.Session, top string) ([]string, error) {
	progress := stepPrinter{app: a}
	found := []string{top}
	for listed := 0; listed < len(found); {
		progress.report(client.Stage{Name: "listing nodes", Done: listed, Total: len(found)})
		parents := found[listed:min(len(found), listed+listsPerStep)]
		below := make([][]string, len(parents))
		lists, ctx := errgroup.WithContext(ctx)
		lists.SetLimit(parallelLists)
		for i, parent := range parents {
			lists.Go(func() error {
				names, err := a.children(ctx, s, parent)
				for _, name := range names {
					below[i] = append(below[i], path.Join(parent, name))
				}
				if errors.Is(err, coord.ErrNoNode) && parent != top {
					return nil // Someone has deleted it meanwhile.
				}
				return err
			})
		}
		if err := lists.Wait(); err != nil {
			return nil, err
		}
		listed, found = listed+len(parents), append(found, slices.Concat(below...)...)
	}
	slices.Sort(found[1:])
	return found[1:], nil
}

// deleteTree deletes top and all below it, given a listing of those nodes. It lists
// them again if someone else changes the tree. The root itself stays.
func (a *app) deleteTree(ctx context.Context, s *coord.Session, top string, below []string) error {
	for {
		var ops []coord.Op
		for _, node := range slices.Backward(append([]string{top}, below...)) {
			if node != "/" {
				ops = append(ops, coord.Delete(node, coord.AnyVersion))
			}
		}
		err := a.commitInSteps(ctx, s, "deleting nodes", ops)
		if !errors.Is(err, coord.ErrNoNode) && !errors.Is(err, coord.ErrNotEmpty) {
			return err
		}
		if below, err = a.descendants(ctx, s, top); errors.Is(err, coord.ErrNoNode) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (a *app) commitInSteps(ctx context.Context, s *coord.Session, doing string, ops []coord.Op) error {
	progress := stepPrinter{app: a}
	for done := 0; done < len(ops); {
		progress.report(client.Stage{Name: doing, Done: done, Total: len(ops)})
		batch := ops[done : done+max(1, s.Limits().Fit(ops[done:]))]
		err := a.inStep(ctx, func(ctx context.Context) error {
			_, err := s.Commit(ctx, batch...)
			return err
		})
		if err != nil {
			return err
		}
		done += len(batch)
	}
	return nil
}
