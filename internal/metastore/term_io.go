package metastore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/xslices"
)

// fenced reads and writes nodes during a term. Its methods ride out trouble with the store,
// so an error that one returns ends the term; a refusal travels beside it.
type fenced struct {
	*Session
	term      *coord.Term
	ctx       context.Context
	candidate Candidate
}

func (f *fenced) awaitLive() error {
	for f.ctx.Err() == nil {
		state, changed := f.State()
		switch state {
		case coord.Live:
			return nil
		case coord.Expired:
			return coord.ErrExpired
		}
		select {
		case <-changed:
		case <-f.ctx.Done():
		}
	}
	return context.Cause(f.ctx)
}

// persist repeats a call to the store until it succeeds, or the term is over.
func (f *fenced) persist(what string, call func() error) error {
	var pause backoff.Backoff
	for failures := 0; ; failures++ {
		if err := f.awaitLive(); err != nil {
			return err
		}
		err := call()
		switch {
		case err == nil:
			if failures > 0 {
				f.candidate.Trouble(nil)
			}
			return nil
		case f.ctx.Err() != nil:
			return context.Cause(f.ctx)
		case errs.IsAny(err, coord.ErrFenced, coord.ErrExpired, coord.ErrClosed):
			return err
		}
		f.candidate.Trouble(fmt.Errorf("%s: %w", what, err))
		if failures%30 == 0 {
			f.candidate.Logger.Warn("the store failed; trying again", "operation", what, "error", err)
		}
		pause.Wait(f.ctx)
	}
}

func (f *fenced) read(paths ...string) (nodes []coord.Node, err error) {
	if len(paths) == 0 {
		return nil, nil
	}
	err = f.persist("read "+paths[0], func() (err error) {
		nodes, err = f.conn.GetMany(f.ctx, paths)
		return err
	})
	return nodes, err
}

func (f *fenced) readOne(path string) (coord.Node, error) {
	nodes, err := f.read(path)
	if err != nil {
		return coord.Node{}, err
	}
	return nodes[0], nil
}

// maxListedName is far above the length of any valid name. The paths that go with a longer
// one might be too long to read.
const maxListedName = 1024

// list returns the names in a folder. A missing one is empty.
func (f *fenced) list(folder string) (names []string, err error) {
	err = f.persist("list "+folder, func() (err error) {
		names, err = f.children(f.ctx, folder)
		return err
	})
	return slices.DeleteFunc(names, func(name string) bool { return len(name) > maxListedName }), err
}

func childPaths(folder string, names []string) []string {
	return xslices.Map(names, func(name string) string { return folder + "/" + name })
}

// watchesInFlight is how many watches are being armed at once.
const watchesInFlight = 32

// watches are those of one term, by path.
type watches struct {
	io      *fenced
	stop    map[string]context.CancelFunc
	changed func(meta.Key)
}

// add arms a watch on each path that has none. notify is given the path's index.
func (w *watches) add(paths []string, kind coord.WatchKind, notify func(i int)) error {
	var group errgroup.Group
	group.SetLimit(watchesInFlight)
	for i, path := range paths {
		if w.stop[path] != nil {
			continue
		}
		ctx, cancel := context.WithCancel(w.io.ctx)
		w.stop[path] = cancel
		group.Go(func() error {
			return w.io.persist("watch "+path, func() error { return w.io.conn.Watch(ctx, path, kind, func() { notify(i) }) })
		})
	}
	return group.Wait()
}

func (w *watches) remove(path string) {
	if stop := w.stop[path]; stop != nil {
		stop()
		delete(w.stop, path)
	}
}

// isRefusal reports whether err says that the same write would fail again.
func isRefusal(err error) bool {
	return !errors.Is(err, coord.ErrFenced) && !errors.Is(err, coord.ErrUnknownOutcome) && errs.IsAny(err,
		coord.ErrNoNode, coord.ErrExists, coord.ErrBadVersion, coord.ErrNotEmpty, coord.ErrEphemeralParent, coord.ErrTooLarge, coord.ErrInvalid)
}
