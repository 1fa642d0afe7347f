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
	"github.com/regent/regent/internal/faultproxy"
)

// The calls that checks make. Each waits out ErrUnavailable, which the contract allows at any
// time, and fails the check on any error that it does not expect.

const anyVersion = coord.AnyVersion

func create(path, data string) coord.Op { return coord.Create(path, []byte(data)) }
func ephemeral(path string) coord.Op    { return coord.CreateEphemeral(path, nil) }
func sequential(prefix string) coord.Op { return coord.CreateSequential(prefix, nil) }
func put(path, data string) coord.Op    { return coord.Set(path, []byte(data), anyVersion) }
func remove(path string) coord.Op       { return coord.Delete(path, anyVersion) }

// open returns a client whose calls are traced, and closes it at the end.
func (t *trial) open(r Route) *coord.Store {
	store, err := t.Open(r)
	t.must("open the store", err)
	t.atEnd(func() { _ = store.Close() })
	return store.Wrap(t.trace.wrap)
}

func (t *trial) connectTo(store *coord.Store, timeout time.Duration) *coord.Session {
	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel() // which must not end the session
	s, err := store.Connect(ctx, coord.SessionConfig{Timeout: timeout})
	t.must("connect", err)
	return s
}

// connect opens a session that meets no faults.
func (t *trial) connect() *coord.Session { return t.connectTo(t.shared, longTimeout) }

// link is one client's way to the store. See package faultproxy for the faults.
type link interface {
	Cut()
	Stall()
	HoldRequests()
	DropReplies()
	Heal()
	Holds(part []byte) bool
	Strand() (deliver func())
}

// route returns a way to the trial's root, and the link that breaks it.
func (t *trial) route() (Route, link) {
	r := t.direct(t.root)
	if len(t.Addrs) == 0 {
		w := newWire()
		t.atEnd(w.Heal)
		r.Link = w.wrap
		return r, tracedLink{w, t.trace}
	}
	proxy, err := faultproxy.New(t.Addrs...)
	t.must("start the fault proxy", err)
	t.atEnd(proxy.Close)
	r.Addrs = proxy.Addrs()
	return r, tracedLink{proxy, t.trace}
}

// linked opens a client of its own, behind a link.
func (t *trial) linked() (*coord.Store, link) {
	r, l := t.route()
	store := t.open(r)
	t.atEnd(l.Heal) // before the store closes, so that its sessions can
	return store, l
}

func (t *trial) connectLinked(timeout time.Duration) (*coord.Session, link) {
	store, l := t.linked()
	return t.connectTo(store, timeout), l
}

// try commits, and returns any outcome but "unavailable".
func (t *trial) try(s *coord.Session, ops ...coord.Op) (results []coord.Result, err error) {
	err = t.available(func() (err error) {
		results, err = s.Commit(t.ctx, ops...)
		return err
	})
	return results, err
}

func (t *trial) available(f func() error) error { return repeat(t.ctx, f, coord.ErrUnavailable) }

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

func (t *trial) commitAll(s *coord.Session, ops []coord.Op) {
	for _, batch := range t.batches(s, ops) {
		t.commit(s, batch...)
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
	t.must("read "+showPaths(paths), t.available(func() (err error) {
		nodes, err = s.GetMany(t.ctx, paths)
		return err
	}))
	return nodes
}

func (t *trial) get(s *coord.Session, path string) coord.Node { return t.getMany(s, path)[0] }

func (t *trial) list(s *coord.Session, path string) (names []string, err error) {
	err = t.available(func() (err error) {
		names, err = s.Children(t.ctx, path)
		return err
	})
	return names, err
}

func (t *trial) children(s *coord.Session, path string) []string {
	names, err := t.list(s, path)
	t.must("list "+path, err)
	return names
}

// holds requires a node's bytes and version.
func (t *trial) holds(s *coord.Session, path, data string, version coord.Version) {
	n := t.get(s, path)
	if !n.Exists || string(n.Data) != data || n.Version != version {
		t.fail(fmt.Sprintf("%q to hold %s at version %d", path, showData([]byte(data)), version), n)
	}
}

func (t *trial) missing(s *coord.Session, path string) {
	expect(t, path, coord.Node{}, t.get(s, path))
}

// awaitGone waits for an ephemeral that the observer has seen to go with its owner's timeout.
func (t *trial) awaitGone(observer, owner *coord.Session, path string) {
	wait := owner.Timeout() + patience
	if !t.soon(wait, func() bool { return !t.get(observer, path).Exists }) {
		t.fail(path+" to go when its session times out", fmt.Sprintf("it is still there after %v", wait))
	}
}

// syncNode is written by catchUp.
const syncNode = "/sync"

// catchUp makes a session see all writes so far, which only a write of its own promises.
func (t *trial) catchUp(s *coord.Session) {
	t.must("write "+syncNode, repeat(t.ctx, func() error {
		_, err := s.Commit(t.ctx, put(syncNode, ""))
		if errors.Is(err, coord.ErrNoNode) {
			_, err = s.Commit(t.ctx, create(syncNode, ""))
		}
		return err
	}, coord.ErrUnavailable, coord.ErrUnknownOutcome, coord.ErrExists))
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

// hook calls one of the harness's hooks.
func (t *trial) hook(name string, call func(context.Context) error) {
	t.trace.add("hook: " + name)
	// Other checks follow, so a failure must not leave the store half broken.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), checkWait)
	defer cancel()
	if err := call(ctx); err != nil {
		t.fail("the hook "+name+" to work", err)
	}
}

// whileCrashed runs f between a crash and a restart.
func (t *trial) whileCrashed(f func()) {
	defer t.hook("Restart", t.Restart)
	t.hook("Crash", t.Crash)
	f()
}

// pending is a commit that runs in the background.
type pending struct {
	done   <-chan struct{}
	cancel context.CancelFunc
	err    error
}

func (t *trial) begin(s *coord.Session, ops ...coord.Op) *pending {
	ctx, cancel := context.WithCancel(t.ctx)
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
	ctx, cancel := context.WithTimeout(t.ctx, 2*patience)
	defer cancel()
	t.must("settle", s.Settle(ctx))
}
