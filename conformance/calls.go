package conformance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/regent/regent/coord"
)

// The calls that checks make. Each waits out ErrUnavailable, which the contract allows at any
// time, and fails the check on any error that it does not expect.

const anyVersion = coord.AnyVersion

func create(path, data string) coord.Op { return coord.Create(path, []byte(data)) }
func persistent(path string) coord.Op   { return create(path, "") }
func ephemeral(path string) coord.Op    { return coord.CreateEphemeral(path, nil) }
func sequential(prefix string) coord.Op { return coord.CreateSequential(prefix, nil) }
func put(path, data string) coord.Op    { return coord.Set(path, []byte(data), anyVersion) }
func remove(path string) coord.Op       { return coord.Delete(path, anyVersion) }

func ephemeralSequential(prefix string) coord.Op {
	op := sequential(prefix)
	op.Ephemeral = true
	return op
}

// each returns op(0) to op(n-1).
func each[T any](n int, op func(i int) T) []T {
	ops := make([]T, n)
	for i := range ops {
		ops[i] = op(i)
	}
	return ops
}

// try commits, and returns any outcome but "unavailable".
func (t *trial) try(s *coord.Session, ops ...coord.Op) (results []coord.Result, err error) {
	err = t.available(func(ctx context.Context) (err error) {
		results, err = s.Commit(ctx, ops...)
		return err
	})
	return results, err
}

func (t *trial) commit(s *coord.Session, ops ...coord.Op) []coord.Result {
	results, err := t.try(s, ops...)
	t.must(showOps(ops), err)
	return results
}

// won commits, and reports false if it is refused for the given cause.
func (t *trial) won(s *coord.Session, cause error, ops ...coord.Op) bool {
	_, err := t.try(s, ops...)
	if err != nil {
		t.expectErr(showOps(ops)+" to succeed, or else", err, cause)
	}
	return err == nil
}

// batches returns ops in as few transactions as the limits allow.
func (t *trial) batches(s *coord.Session, ops []coord.Op) (all [][]coord.Op) {
	for len(ops) > 0 {
		n := max(s.Limits().Fit(ops), 1)
		all, ops = append(all, ops[:n]), ops[n:]
	}
	return all
}

func (t *trial) commitAll(s *coord.Session, ops []coord.Op) (results []coord.Result) {
	for _, batch := range t.batches(s, ops) {
		results = append(results, t.commit(s, batch...)...)
	}
	return results
}

// createMany commits creates of persistent nodes, parents first, and deletes the nodes when the
// trial ends. That is much faster than the removal of the scratch root, which lists each node.
func (t *trial) createMany(s *coord.Session, creates []coord.Op) {
	var deletes []coord.Op
	t.atEnd(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), 2*patience)
		defer cancel()
		slices.Reverse(deletes)
		for _, batch := range t.batches(s, deletes) {
			_, _ = s.Commit(ctx, batch...) // what is left goes with the scratch root
		}
	})
	for _, batch := range t.batches(s, creates) {
		for _, result := range t.commit(s, batch...) {
			deletes = append(deletes, remove(result.Path))
		}
	}
}

// refused requires that the operation at index is blamed, for the cause.
func (t *trial) refused(s *coord.Session, index int, cause error, ops ...coord.Op) {
	_, err := t.try(s, ops...)
	t.expectErr(showOps(ops), err, cause)
	if refusal, ok := errors.AsType[*coord.OpError](err); !ok || refusal.Index != index {
		t.fail(fmt.Sprintf("%s: a refusal of operation %d", showOps(ops), index), err)
	}
}

func (t *trial) getMany(s *coord.Session, paths ...string) (nodes []coord.Node) {
	t.must("read "+showPaths(paths), t.available(func(ctx context.Context) (err error) {
		nodes, err = s.GetMany(ctx, paths)
		return err
	}))
	return nodes
}

func (t *trial) get(s *coord.Session, path string) coord.Node { return t.getMany(s, path)[0] }

func (t *trial) list(s *coord.Session, path string) (names []string, err error) {
	err = t.available(func(ctx context.Context) (err error) {
		names, err = s.Children(ctx, path)
		return err
	})
	return names, err
}

func (t *trial) children(s *coord.Session, path string) []string {
	names, err := t.list(s, path)
	t.must("list "+showPath(path), err)
	return names
}

// holds requires a node's bytes and version.
func (t *trial) holds(s *coord.Session, path, data string, version coord.Version) {
	n := t.get(s, path)
	if !n.Exists || string(n.Data) != data || n.Version != version {
		t.fail(fmt.Sprintf("%s to hold %s at version %d", showPath(path), showData([]byte(data)), version), n)
	}
}

func (t *trial) missing(s *coord.Session, path string) {
	expect(t, showPath(path), coord.Node{}, t.get(s, path))
}

// syncNode is written by catchUp.
const syncNode = "/sync"

// catchUp makes a session see all writes so far, which only a write of its own promises.
func (t *trial) catchUp(s *coord.Session) {
	t.must("write "+syncNode, t.persist(func(ctx context.Context) error {
		_, err := s.Commit(ctx, put(syncNode, ""))
		if errors.Is(err, coord.ErrNoNode) {
			_, err = s.Commit(ctx, create(syncNode, ""))
		}
		return err
	}, coord.ErrUnavailable, coord.ErrUnknownOutcome, coord.ErrExists))
}

// checkNothing is a transaction that only the store can answer, with ErrNoNode, and that changes nothing.
func checkNothing(s *coord.Session) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := s.Commit(ctx, coord.Check("/no such node", anyVersion))
		return err
	}
}

// roundTrip returns once the store has answered the session.
func (t *trial) roundTrip(s *coord.Session) {
	t.expectErr("a check of a missing node", t.answered(checkNothing(s)), coord.ErrNoNode)
}

// tree reads a node and all below it.
func (t *trial) tree(s *coord.Session, top string) map[string]coord.Node {
	var paths []string
	for queue := []string{top}; len(queue) > 0; queue = queue[1:] {
		paths = append(paths, queue[0])
		for _, name := range t.children(s, queue[0]) {
			queue = append(queue, strings.TrimSuffix(queue[0], "/")+"/"+name)
		}
	}
	nodes := map[string]coord.Node{}
	for i, n := range t.getMany(s, paths...) {
		nodes[paths[i]] = n
	}
	return nodes
}

func (t *trial) sameTree(what string, want, got map[string]coord.Node) {
	all := maps.Clone(want)
	maps.Copy(all, got)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		expect(t, what+", "+path, want[path], got[path])
	}
}

// pending is a commit that runs in the background.
type pending struct {
	done   <-chan struct{}
	cancel context.CancelFunc
	err    error
}

func (t *trial) begin(s *coord.Session, ops ...coord.Op) *pending {
	return t.beginWith(t.ctx, s, ops...)
}

func (t *trial) beginWith(ctx context.Context, s *coord.Session, ops ...coord.Op) *pending {
	ctx, cancel := context.WithCancel(ctx)
	p := &pending{cancel: cancel}
	p.done = t.spawn(func() { _, p.err = s.Commit(ctx, ops...) })
	return p
}

// outcome gives a commit some time to end by itself, and then ends its context.
func (t *trial) outcome(p *pending, wait time.Duration) error {
	t.within(wait, p.done)
	p.cancel()
	t.await("a commit to return when its context ends", p.done)
	return p.err
}

func (t *trial) settle(s *coord.Session) {
	t.must("settle", t.available(s.Settle))
}
