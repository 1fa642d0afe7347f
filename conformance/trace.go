package conformance

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/regent/regent/coord"
)

// traceLength is how many of the last operations a failure shows.
const traceLength = 40

// trace keeps a trial's latest calls to the driver, and its faults.
type trace struct {
	sessions atomic.Int32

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

func (tr *trace) wrap(d coord.Driver) coord.Driver {
	return wrapConns(d, func(c coord.Conn) coord.Conn {
		traced := tracedConn{c, tr, fmt.Sprint("session ", tr.sessions.Add(1))}
		traced.note("connect", fmt.Sprintf("id %#x, timeout %v", c.Info().ID, c.Info().Timeout), nil)
		return traced
	})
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
	trace *trace
	name  string
}

func (c tracedConn) note(call, answer string, err error) {
	if err != nil {
		answer = show(err)
	}
	c.trace.add(c.name + ": " + call + " -> " + answer)
}

func (c tracedConn) Get(ctx context.Context, paths []string) ([]coord.Node, error) {
	nodes, err := c.Conn.Get(ctx, paths)
	c.note("get "+showPaths(paths), showSome(nodes, showNode), err)
	return nodes, err
}

func (c tracedConn) Children(ctx context.Context, path string) ([]string, error) {
	names, err := c.Conn.Children(ctx, path)
	c.note("list "+showPath(path), showPaths(names), err)
	return names, err
}

func (c tracedConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	results, err := c.Conn.Commit(ctx, ops)
	c.note(showOps(ops), "applied", err)
	return results, err
}

func (c tracedConn) Settle(ctx context.Context) error {
	err := c.Conn.Settle(ctx)
	c.note("settle", "settled", err)
	return err
}

func (c tracedConn) Watch(ctx context.Context, path string, kind coord.WatchKind, notify func()) (func(), error) {
	stop, err := c.Conn.Watch(ctx, path, kind, notify)
	c.note(fmt.Sprintf("watch %v %s", kind, showPath(path)), "armed", err)
	return stop, err
}

func (c tracedConn) End(ctx context.Context) error {
	err := c.Conn.End(ctx)
	c.note("end", "ended", err)
	return err
}

type tracedLink struct {
	link
	trace *trace
}

func (l tracedLink) Cut()          { l.trace.add("link: cut"); l.link.Cut() }
func (l tracedLink) Stall()        { l.trace.add("link: stalled"); l.link.Stall() }
func (l tracedLink) HoldRequests() { l.trace.add("link: holds requests"); l.link.HoldRequests() }
func (l tracedLink) DropReplies()  { l.trace.add("link: drops replies"); l.link.DropReplies() }
func (l tracedLink) Heal()         { l.trace.add("link: healed"); l.link.Heal() }

func (l tracedLink) Strand() func() {
	l.trace.add("link: closed on the client's side, with requests still in it")
	deliver := l.link.Strand()
	return func() {
		l.trace.add("link: the old requests arrive")
		deliver()
	}
}

// show words a value for a failure. What came from the store is quoted or cut short.
func show(v any) string {
	switch v := v.(type) {
	case nil:
		return "success"
	case coord.Node:
		return showNode(v)
	case []string:
		return showPaths(v)
	case error:
		if refusal, ok := errors.AsType[*coord.OpError](v); ok {
			return fmt.Sprintf("operation %d refused: %v", refusal.Index, refusal.Err)
		}
	}
	return fmt.Sprint(v)
}

func showNode(n coord.Node) string {
	if !n.Exists {
		return "missing"
	}
	return fmt.Sprintf("%s (version %d, stamp %d, owner %#x)", showData(n.Data), n.Version, n.Created, n.Owner)
}

func showData(data []byte) string {
	const most = 24
	if len(data) > most {
		return fmt.Sprintf("%q... (%d bytes)", data[:most], len(data))
	}
	return fmt.Sprintf("%q", data)
}

func showPath(path string) string { return fmt.Sprintf("%.80q", path) }

func showPaths(paths []string) string { return showSome(paths, showPath) }

func showOps(ops []coord.Op) string {
	return showSome(ops, func(op coord.Op) string {
		if len(op.Data) == 0 {
			return fmt.Sprintf("%.120s", op)
		}
		return fmt.Sprintf("%.120s = %s", op, showData(op.Data))
	})
}

func showSome[T any](items []T, word func(T) string) string {
	const most = 8
	var words []string
	for _, item := range items[:min(len(items), most)] {
		words = append(words, word(item))
	}
	if len(items) > most {
		words = append(words, fmt.Sprintf("and %d more", len(items)-most))
	}
	return "[" + strings.Join(words, "; ") + "]"
}
