package postgres

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/driverkit"
)

// A notification's payload is a series of entries, each a letter and a path's
// tag, or else one hint.
const (
	entryNode     = 'n' // the node was set
	entryBoth     = 'b' // the node was created or deleted
	entryChildren = 'c' // a child of the node was created or deleted
	// hintTimeout is followed by the timeout, in milliseconds, of a session that has
	// made an ephemeral node. It tells reapers how soon to look.
	hintTimeout = 't'

	entryBytes = 1 + 2*tagBytes
	// payloadEntries fit into the server's limit of 8,000 bytes.
	payloadEntries = 600
)

const (
	// The listener asks for a sign of life after each pingEvery, and waits
	// pingWait for it. The server drops it after listenerIdle without one.
	pingEvery    = 5 * time.Second
	pingWait     = 10 * time.Second
	listenerIdle = "20s"

	firstPause, longestPause = 20 * time.Millisecond, 250 * time.Millisecond
)

// listener follows every change in the schema on one connection, so a watch
// costs the server nothing and is armed without a round trip.
type listener struct {
	pool    *pool
	reaper  *reaper
	watches driverkit.Watches // by tag
	// backend is the server's process for the connection. While that process
	// exists, reapers know that the sessions' holder is still connected.
	backend atomic.Int32
}

func (ls *listener) watch(session coord.SessionID, path string, kind coord.WatchKind, notify func()) (stop func()) {
	return ls.watches.Add(session, tagOf(hash(path)), kind, notify)
}

// connect returns a link that listens.
func (ls *listener) connect(ctx context.Context) (*link, error) {
	l, err := ls.pool.connect(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, pingWait)
	defer cancel()
	l.onNotification = ls.dispatch
	if _, err := l.Exec(ctx, "SET idle_session_timeout = '"+listenerIdle+"'; LISTEN "+pgx.Identifier{l.server.channel}.Sanitize()); err != nil {
		l.close()
		return nil, classify(err)
	}
	ls.backend.Store(l.backend)
	return l, nil
}

// run follows the link, and then its successors, until ctx ends. After each break
// it fires every watch, so it needs no history.
func (ls *listener) run(ctx context.Context, l *link) {
	for {
		err := follow(l)
		l.close()
		if ctx.Err() != nil {
			return
		}
		ls.pool.log.Debug("the connection that carries watches broke", "error", err)
		if l.term.ctx.Err() == nil {
			ls.pool.dropIdle() // a write on a dead link would have an unknown outcome
		}
		for pause := firstPause; ; pause = min(2*pause, longestPause) {
			if l, err = ls.connect(ctx); err == nil {
				break
			}
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return
			}
		}
		ls.watches.NotifyAll()
		ls.reaper.lookWithin(0)
	}
}

// follow reads notifications until the link breaks or its term ends.
func follow(l *link) error {
	for {
		ctx, cancel := context.WithTimeout(l.term.ctx, pingEvery)
		var err error
		for err == nil {
			err = l.PgConn().WaitForNotification(ctx)
		}
		cancel()
		if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return err
		}
		ctx, cancel = context.WithTimeout(l.term.ctx, pingWait)
		err = l.Ping(ctx)
		cancel()
		if err != nil {
			return err
		}
	}
}

// dispatch ignores what it cannot read, since any role may notify the channel.
func (ls *listener) dispatch(payload string) {
	if digits, ok := strings.CutPrefix(payload, string(hintTimeout)); ok {
		if ms, err := strconv.ParseUint(digits, 10, 32); err == nil {
			ls.reaper.lookWithin(time.Duration(ms) * time.Millisecond)
		}
		return
	}
	for ; len(payload) >= entryBytes; payload = payload[entryBytes:] {
		letter, tag := payload[0], payload[1:entryBytes]
		if letter == entryNode || letter == entryBoth {
			ls.watches.Notify(tag, coord.WatchNode)
		}
		if letter == entryChildren || letter == entryBoth {
			ls.watches.Notify(tag, coord.WatchChildren)
		}
	}
}
