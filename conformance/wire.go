package conformance

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/regent/regent/coord"
)

// wire is the link for a store that has no network. It gives a driver's calls the fates that the
// proxy gives to bytes, and does what a correct client does about them: it wakes watches after
// an outage, and Settle voids the requests that are still on their way. It blocks only on
// channels, so it runs under testing/synctest.
type wire struct {
	mu      sync.Mutex
	fault   fault
	changed chan struct{} // closed when the fault changes
	breaks  int           // how often the connection has been closed
	held    []*heldCommit
	watches map[*func()]struct{}
}

type fault int

const (
	noFault fault = iota
	faultCut
	faultStall
	faultHoldReplies
	faultDropReplies
)

var errConnectionLost = errors.New("connection lost")

// heldCommit is a transaction that has left the client and not reached the store.
type heldCommit struct {
	from     *wiredConn
	ops      []coord.Op
	stranded bool
	taken    bool          // delivery has begun, or never will
	done     chan struct{} // closed once results and err are set
	results  []coord.Result
	err      error
}

func newWire() *wire {
	return &wire{changed: make(chan struct{}), watches: map[*func()]struct{}{}}
}

func (w *wire) Cut()          { w.set(faultCut, true) }
func (w *wire) Stall()        { w.set(faultStall, false) }
func (w *wire) HoldRequests() { w.set(faultStall, false) }
func (w *wire) HoldReplies()  { w.set(faultHoldReplies, false) }
func (w *wire) DropReplies()  { w.set(faultDropReplies, false) }
func (w *wire) Heal()         { w.set(noFault, false) }

func (w *wire) Holds(part []byte) bool {
	return len(w.heldWhere(func(h *heldCommit) bool {
		return slices.ContainsFunc(h.ops, func(op coord.Op) bool { return bytes.Contains(op.Data, part) })
	})) > 0
}

func (w *wire) Strand() (deliver func()) {
	stranded := w.heldWhere(func(h *heldCommit) bool {
		h.stranded = true
		return true
	})
	w.set(noFault, true)
	return func() { w.finish(stranded, true) }
}

// heldWhere calls match under the lock.
func (w *wire) heldWhere(match func(*heldCommit) bool) []*heldCommit {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.held), func(h *heldCommit) bool { return !match(h) })
}

// finish delivers or voids the commits, and returns once none of them is on its way.
func (w *wire) finish(commits []*heldCommit, deliver bool) {
	for _, h := range commits {
		w.mu.Lock()
		mine := !h.taken
		h.taken = true
		w.mu.Unlock()
		if mine {
			if h.err = errConnectionLost; deliver {
				h.results, h.err = h.from.Conn.Commit(context.Background(), h.ops)
			}
			close(h.done)
		}
		<-h.done
		w.mu.Lock()
		w.held = slices.DeleteFunc(w.held, func(other *heldCommit) bool { return other == h })
		w.mu.Unlock()
	}
}

func (w *wire) set(f fault, breaks bool) {
	w.mu.Lock()
	was := w.fault
	if breaks || was == faultDropReplies {
		w.breaks++
	}
	w.fault = f
	close(w.changed)
	w.changed = make(chan struct{})
	watches := slices.Collect(maps.Keys(w.watches))
	w.mu.Unlock()
	if f == faultStall {
		return
	}
	w.finish(w.heldWhere(func(h *heldCommit) bool { return !h.stranded }), f != faultCut)
	if f == noFault && was != noFault {
		for _, notify := range watches {
			(*notify)()
		}
	}
}

func (w *wire) state() (fault, int, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.fault, w.breaks, w.changed
}

// outlast waits while one of the faults lasts, and fails if the connection has broken since it was at
// the given count.
func (w *wire) outlast(ctx context.Context, breaks int, faults ...fault) error {
	for {
		now, nowBreaks, changed := w.state()
		if nowBreaks != breaks {
			return errConnectionLost
		}
		if !slices.Contains(faults, now) {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// carry takes a call to the store and its answer back.
func (w *wire) carry(ctx context.Context, call func() error) error {
	f, breaks, _ := w.state()
	if f == faultCut {
		return coord.ErrUnavailable
	}
	if err := w.outlast(ctx, breaks, faultStall); err != nil {
		return err
	}
	answer := call()
	if err := w.outlast(ctx, breaks, faultStall, faultHoldReplies, faultDropReplies); err != nil {
		return err
	}
	return answer
}

func (w *wire) wrap(d coord.Driver) coord.Driver { return wiredDriver{d, w} }

type wiredDriver struct {
	coord.Driver
	wire *wire
}

func (d wiredDriver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	var c coord.Conn
	err := d.wire.carry(ctx, func() (err error) {
		c, err = d.Driver.Dial(ctx, cfg)
		return err
	})
	if err == nil {
		return &wiredConn{c, d.wire}, nil
	}
	if c != nil {
		c.Close()
	}
	return nil, err
}

type wiredConn struct {
	coord.Conn
	wire *wire
}

func (c *wiredConn) Heartbeat(ctx context.Context) error {
	return c.wire.carry(ctx, func() error { return c.Conn.Heartbeat(ctx) })
}

func (c *wiredConn) End(ctx context.Context) error {
	return c.wire.carry(ctx, func() error { return c.Conn.End(ctx) })
}

func (c *wiredConn) Get(ctx context.Context, paths []string) (nodes []coord.Node, err error) {
	err = c.wire.carry(ctx, func() (err error) {
		nodes, err = c.Conn.Get(ctx, paths)
		return err
	})
	return nodes, err
}

func (c *wiredConn) Children(ctx context.Context, path string) (names []string, err error) {
	err = c.wire.carry(ctx, func() (err error) {
		names, err = c.Conn.Children(ctx, path)
		return err
	})
	return names, err
}

func (c *wiredConn) Settle(ctx context.Context) error {
	return c.wire.carry(ctx, func() error {
		c.wire.finish(c.wire.heldWhere(func(h *heldCommit) bool { return h.from == c }), false)
		return c.Conn.Settle(ctx)
	})
}

func (c *wiredConn) Commit(ctx context.Context, ops []coord.Op) (results []coord.Result, err error) {
	w := c.wire
	w.mu.Lock()
	if w.fault != faultStall {
		w.mu.Unlock()
		err = w.carry(ctx, func() (err error) {
			results, err = c.Conn.Commit(ctx, ops)
			return err
		})
		return results, err
	}
	h, breaks := &heldCommit{from: c, ops: slices.Clone(ops), done: make(chan struct{})}, w.breaks
	for i, op := range ops {
		h.ops[i].Data = slices.Clone(op.Data) // the caller may change it while the commit is held
	}
	w.held = append(w.held, h)
	w.mu.Unlock()
	if err := w.outlast(ctx, breaks, faultStall); err != nil {
		return nil, err
	}
	w.finish([]*heldCommit{h}, true)
	return h.results, h.err
}

func (c *wiredConn) Watch(ctx context.Context, path string, kind coord.WatchKind, notify func()) (func(), error) {
	w := c.wire
	var stop func()
	err := w.carry(ctx, func() (err error) {
		stop, err = c.Conn.Watch(ctx, path, kind, func() {
			if f, _, _ := w.state(); f == noFault {
				notify()
			}
		})
		return err
	})
	if err != nil {
		if stop != nil {
			stop()
		}
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watches[&notify] = struct{}{}
	return func() {
		stop()
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.watches, &notify)
	}, nil
}
