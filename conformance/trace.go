package conformance

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/regent/regent/coord"
)

// traceLength is how many of the last operations a failure shows.
const traceLength = 40

// trace keeps a trial's latest calls to the driver, and its faults.
type trace struct {
	sessions atomic.Int32
	// Once these are set, notifications and expiries may take longer.
	faulted, restarted atomic.Bool

	mu      sync.Mutex
	entries []traceEntry
}

type traceEntry struct {
	text  string
	times int
}

func (tr *trace) add(text string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if last := len(tr.entries) - 1; last >= 0 && tr.entries[last].text == text {
		tr.entries[last].times++
		return
	}
	tr.entries = append(tr.entries[max(0, len(tr.entries)+1-traceLength):], traceEntry{text, 1})
}

func (tr *trace) lines() (lines []string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, e := range tr.entries {
		if e.times > 1 {
			e.text += fmt.Sprintf(" (%d times)", e.times)
		}
		lines = append(lines, e.text)
	}
	return lines
}

// fault notes something that may break a client's connection.
func (tr *trace) fault(text string) {
	tr.faulted.Store(true)
	tr.add(text)
}

// traced wraps every client of a trial. Besides keeping the trace, it holds every session of every
// check to two promises: that its id is new, and that it does not expire early.
func (t *trial) traced(d coord.Driver) coord.Driver { return tracedDriver{d, t} }

type tracedDriver struct {
	coord.Driver
	t *trial
}

func (d tracedDriver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	began := time.Now()
	inner, err := d.Driver.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	t, info := d.t, inner.Info()
	c := &tracedConn{
		Conn: inner, t: t, name: fmt.Sprint("session ", t.trace.sessions.Add(1)),
		renewals: renewals{timeout: info.Timeout, latest: began}, followerSlots: make(chan struct{}, followerReadsAtOnce),
	}
	t.conns.Store(info.ID, c)
	granted := fmt.Sprintf("id %#x, timeout %v", info.ID, info.Timeout)
	c.note("connect", granted, nil)
	if _, used := t.sessionIDs.LoadOrStore(info.ID, true); used || info.ID == 0 || info.Timeout <= 0 {
		t.record(&abort{Failure: Failure{Expected: "an id that no other session has had, and a timeout", Seen: granted}})
	}
	return c, nil
}

// conn returns the connection under one of the trial's sessions.
func (t *trial) conn(id coord.SessionID) *tracedConn {
	c, ok := t.conns.Load(id)
	if !ok {
		t.fail("Conn.Info to stay the same", fmt.Sprintf("the id %#x, which it did not give at first", id))
	}
	return c.(*tracedConn)
}

func wrapConns(d coord.Driver, wrap func(coord.Conn) coord.Conn) coord.Driver {
	return wrappingDriver{d, wrap}
}

type wrappingDriver struct {
	coord.Driver
	wrap func(coord.Conn) coord.Conn
}

func (d wrappingDriver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	c, err := d.Driver.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return d.wrap(c), nil
}

type tracedConn struct {
	coord.Conn
	t         *trial
	name      string
	renewals  renewals
	endFailed atomic.Bool

	followerSlots chan struct{} // one is held by each follower that is reading
}

func (c *tracedConn) note(call, answer string, err error) {
	if err != nil {
		answer = show(err)
	}
	c.t.trace.add(c.name + ": " + call + " -> " + answer)
	if failure := c.renewals.judge(err); failure != nil {
		c.t.record(&abort{Failure: *failure})
	}
}

// Heartbeat is traced only when it brings word of an expiry. The others would crowd out the rest.
func (c *tracedConn) Heartbeat(ctx context.Context) error {
	began := time.Now()
	err := c.Conn.Heartbeat(ctx)
	if err == nil {
		c.renewals.renewed(began)
	} else if errors.Is(err, coord.ErrExpired) {
		c.note("heartbeat", "", err)
	}
	return err
}

func (c *tracedConn) Get(ctx context.Context, paths []string) ([]coord.Node, error) {
	nodes, err := c.Conn.Get(ctx, paths)
	c.note("get "+showPaths(paths), showSome(nodes, showNode), err)
	return nodes, err
}

func (c *tracedConn) Children(ctx context.Context, path string) ([]string, error) {
	names, err := c.Conn.Children(ctx, path)
	c.note("list "+showPath(path), showPaths(names), err)
	return names, err
}

func (c *tracedConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	results, err := c.Conn.Commit(ctx, ops)
	c.note(showOps(ops), "applied", err)
	return results, err
}

func (c *tracedConn) Settle(ctx context.Context) error {
	err := c.Conn.Settle(ctx)
	c.note("settle", "settled", err)
	return err
}

func (c *tracedConn) Watch(ctx context.Context, path string, kind coord.WatchKind, notify func()) (func(), error) {
	stop, err := c.Conn.Watch(ctx, path, kind, notify)
	c.note(fmt.Sprintf("watch %v %s", kind, showPath(path)), "armed", err)
	return stop, err
}

func (c *tracedConn) End(ctx context.Context) error {
	c.renewals.end()
	err := c.Conn.End(ctx)
	c.endFailed.Store(err != nil)
	c.note("end", "ended", err)
	return err
}

func (c *tracedConn) Close() {
	c.renewals.end()
	c.Conn.Close()
}

type tracedLink struct {
	link
	trace *trace
}

func (l tracedLink) Cut()          { l.trace.fault("link: cut"); l.link.Cut() }
func (l tracedLink) Stall()        { l.trace.fault("link: stalled"); l.link.Stall() }
func (l tracedLink) HoldRequests() { l.trace.fault("link: holds requests"); l.link.HoldRequests() }
func (l tracedLink) HoldReplies()  { l.trace.fault("link: holds replies"); l.link.HoldReplies() }
func (l tracedLink) DropReplies()  { l.trace.fault("link: drops replies"); l.link.DropReplies() }
func (l tracedLink) Heal()         { l.trace.fault("link: healed"); l.link.Heal() }

func (l tracedLink) Strand() func() {
	l.trace.fault("link: closed on the client's side, with requests still in it")
	deliver := l.link.Strand()
	return func() {
		l.trace.fault("link: the old requests arrive")
		deliver()
	}
}
