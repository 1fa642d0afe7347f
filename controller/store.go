package controller

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"

	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/coord"
)

// How many transactions, and how many watches being armed, are in flight at once.
const (
	commitsInFlight = 4
	watchesInFlight = 32
)

// awaitLive waits out any doubt about the session. It is safe on any goroutine.
func (r *reign) awaitLive() error {
	for r.ctx.Err() == nil {
		state, changed := r.session.State()
		switch state {
		case coord.Live:
			return nil
		case coord.Expired:
			return coord.ErrExpired
		}
		select {
		case <-changed:
		case <-r.ctx.Done():
		}
	}
	return context.Cause(r.ctx)
}

// persist repeats a call to the store until it succeeds or the reign is over.
// It is safe on any goroutine.
func (r *reign) persist(what string, call func() error) error {
	for failures := 0; ; failures++ {
		if err := errors.Join(backOff(r.ctx, failures), r.awaitLive()); err != nil {
			return err
		}
		err := call()
		switch {
		case err == nil:
			if failures > 0 {
				r.meter.setTrouble(nil)
			}
			return nil
		case r.ctx.Err() != nil:
			return context.Cause(r.ctx)
		case errors.Is(err, coord.ErrFenced), errors.Is(err, coord.ErrExpired), errors.Is(err, coord.ErrClosed):
			return err
		}
		r.meter.setTrouble(fmt.Errorf("%s: %w", what, err))
		if failures%30 == 0 {
			r.log.Warn("the store failed; trying again", "operation", what, "error", err)
		}
	}
}

func (r *reign) read(paths ...string) (nodes []coord.Node, err error) {
	if len(paths) == 0 {
		return nil, nil
	}
	err = r.persist("read "+paths[0], func() (err error) {
		nodes, err = r.session.GetMany(r.ctx, paths)
		return err
	})
	return nodes, err
}

func (r *reign) readOne(path string) (coord.Node, error) {
	nodes, err := r.read(path)
	if err != nil {
		return coord.Node{}, err
	}
	return nodes[0], nil
}

// children lists a folder. A missing one is empty.
func (r *reign) children(folder string) (names []string, err error) {
	err = r.persist("list "+folder, func() (err error) {
		if names, err = r.session.Children(r.ctx, folder); errors.Is(err, coord.ErrNoNode) {
			return nil
		}
		return err
	})
	return names, err
}

// childPaths lists a folder's children by their whole paths.
func (r *reign) childPaths(folder string) ([]string, error) {
	names, err := r.children(folder)
	return mapSlice(names, func(name string) string { return folder + "/" + name }), err
}

func mapSlice[From, To any](from []From, convert func(From) To) []To {
	to := make([]To, len(from))
	for i, item := range from {
		to[i] = convert(item)
	}
	return to
}

// watch arms a watch on each path that has none. notify gets the path's index.
func (r *reign) watch(paths []string, kind coord.WatchKind, notify func(i int)) error {
	var group errgroup.Group
	group.SetLimit(watchesInFlight)
	for i, path := range paths {
		if r.watches[path] != nil {
			continue
		}
		ctx, cancel := context.WithCancel(r.ctx)
		r.watches[path] = cancel
		group.Go(func() error {
			return r.persist("watch "+path, func() error { return r.session.Watch(ctx, path, kind, func() { notify(i) }) })
		})
	}
	return group.Wait()
}

func (r *reign) unwatch(path string) {
	if cancel := r.watches[path]; cancel != nil {
		cancel()
		delete(r.watches, path)
	}
}

// commit applies one fenced transaction, or returns why the store refused it.
// The outcome is never left unknown. It is safe on any goroutine.
func (r *reign) commit(ops ...coord.Op) (refusal, err error) {
	unknown := false
	err = r.persist("write "+ops[0].Path, func() error {
		if unknown {
			applied, err := r.settle(ops)
			if applied || err != nil {
				return err
			}
			unknown = false
		}
		_, err := r.term.Fence().Commit(r.ctx, r.session, ops...)
		if unknown = errors.Is(err, coord.ErrUnknownOutcome); !unknown && isRefusal(err) {
			refusal = err
			return nil
		}
		return err
	})
	return refusal, err
}

// isRefusal reports whether err says that the same write would fail again.
func isRefusal(err error) bool {
	if errors.Is(err, coord.ErrFenced) {
		return false
	}
	for _, cause := range []error{
		coord.ErrNoNode, coord.ErrExists, coord.ErrBadVersion, coord.ErrNotEmpty,
		coord.ErrEphemeralParent, coord.ErrTooLarge, coord.ErrInvalid,
	} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}

// settle finds out whether a transaction of unknown outcome was applied. If
// others have written over it since, the answer is no, and sending it again
// ends in a refusal and a fresh read.
func (r *reign) settle(ops []coord.Op) (applied bool, err error) {
	if err := r.session.Settle(r.ctx); err != nil {
		return false, err
	}
	nodes, err := r.session.GetMany(r.ctx, mapSlice(ops, func(op coord.Op) string { return op.Path }))
	if err != nil {
		return false, err
	}
	for i, op := range ops {
		n := nodes[i]
		switch op.Kind {
		case coord.OpCheck:
			continue
		case coord.OpDelete:
			applied = !n.Exists
		case coord.OpCreate:
			applied = n.Exists && n.Version == 0 && bytes.Equal(n.Data, op.Data)
		case coord.OpSet:
			applied = n.Exists && bytes.Equal(n.Data, op.Data) && (op.Version == coord.AnyVersion || n.Version == op.Version+1)
		}
		if !applied {
			return false, nil
		}
	}
	return applied, nil
}

// writes is a list of operations in groups that must not be split.
type writes struct {
	ops []coord.Op
	// ends has the index in ops at which each group ends.
	ends []int
}

func (w *writes) add(group ...coord.Op) {
	w.ops = append(w.ops, group...)
	w.ends = append(w.ends, len(w.ops))
}

// commitAll packs independent groups into as few transactions as the store
// allows. For each group it returns the refusal of its transaction, or nil.
func (r *reign) commitAll(w writes) (refusals []error, err error) {
	refusals = make([]error, len(w.ends))
	limits := r.term.Fence().Limits(r.session)
	var group errgroup.Group
	group.SetLimit(commitsInFlight)
	for next, start := 0, 0; next < len(w.ends); {
		first, room := next, start+limits.Fit(w.ops[start:])
		for next++; next < len(w.ends) && w.ends[next] <= room && next-first != r.cfg.MaxBatch; {
			next++
		}
		ops, results := w.ops[start:w.ends[next-1]], refusals[first:next]
		start += len(ops)
		group.Go(func() error {
			refusal, err := r.commit(ops...)
			for i := range results {
				results[i] = refusal
			}
			return err
		})
	}
	return refusals, group.Wait()
}

// put writes a node that only the controller writes, whether or not it exists.
func (r *reign) put(node string, data []byte) error {
	refusal, err := r.commit(coord.Set(node, data, coord.AnyVersion))
	if errors.Is(refusal, coord.ErrNoNode) {
		refusal, err = r.create(node, data)
	}
	if refusal != nil {
		return fmt.Errorf("write %s: %w", node, refusal)
	}
	return err
}

// create makes a node, and any folders above it that someone has removed.
func (r *reign) create(node string, data []byte) (refusal, err error) {
	refusal, err = r.commit(coord.Create(node, data))
	if folder := path.Dir(node); errors.Is(refusal, coord.ErrNoNode) && folder != "/" {
		if _, err := r.create(folder, nil); err != nil {
			return nil, err
		}
		return r.commit(coord.Create(node, data))
	}
	return refusal, err
}

// remove deletes nodes, none above another, with whatever lies below them.
// Missing ones are fine.
func (r *reign) remove(paths ...string) error {
	var w writes
	for _, node := range paths {
		w.add(coord.Delete(node, coord.AnyVersion))
	}
	refusals, err := r.commitAll(w)
	for i := 0; i < len(paths) && err == nil; i++ {
		if refusals[i] != nil {
			err = r.removeTree(paths[i])
		}
	}
	return err
}

func (r *reign) removeTree(node string) error {
	for round := 0; ; round++ {
		refusal, err := r.commit(coord.Delete(node, coord.AnyVersion))
		if !errors.Is(refusal, coord.ErrNotEmpty) {
			return err
		}
		if err := errors.Join(r.removeChildren(node), backOff(r.ctx, round)); err != nil {
			return err
		}
	}
}

func (r *reign) removeChildren(folder string) error {
	paths, err := r.childPaths(folder)
	if err != nil {
		return err
	}
	return r.remove(paths...)
}
