package conformance

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/faultproxy"
)

// longTimeout is for sessions that are not meant to expire.
const longTimeout = 40 * time.Second

// shortTimeout is for sessions whose timeout the check waits out.
func (t *trial) shortTimeout() time.Duration { return t.scaled(2 * time.Second) }

// open returns a client whose calls are traced, and closes it at the end.
func (t *trial) open(r Route) *coord.Store {
	_, traced := t.openClosable(r)
	return traced
}

// openClosable also returns the store itself, as closing the traced view leaves the driver open.
func (t *trial) openClosable(r Route) (store, traced *coord.Store) {
	store, err := t.Open(r)
	t.must("open the store", err)
	t.atEnd(func() { _ = store.Close() })
	return store, store.Wrap(t.traced)
}

func (t *trial) connectTo(store *coord.Store, timeout time.Duration) (s *coord.Session) {
	// The context ends when the call returns, which must not end the session.
	t.must("connect", t.available(func(ctx context.Context) (err error) {
		s, err = store.Connect(ctx, coord.SessionConfig{Timeout: timeout})
		return err
	}))
	return s
}

// connect opens a session that meets no faults. Sessions take turns between two clients, so that
// nothing inside one client, such as a lock, can do what the store has to.
func (t *trial) connect() *coord.Session {
	if t.connects.Add(1)%2 == 0 {
		return t.connectTo(t.second, longTimeout)
	}
	return t.connectTo(t.shared, longTimeout)
}

func (t *trial) closeSession(s *coord.Session) { t.must("close the session", s.Close(t.ctx)) }

// crashSession drops a session's connection without telling the store.
func (t *trial) crashSession(s *coord.Session) {
	t.returnsWithin(prompt, "Conn.Close to return without waiting for the store", func() { _ = s.Close(ended(t.ctx)) })
}

// dial opens a bare connection, for the promises of [coord.Conn] that a session would hide. Nothing
// sends its heartbeats.
func (t *trial) dial(store *coord.Store, timeout time.Duration) (c coord.Conn) {
	var driver coord.Driver
	store.Wrap(func(d coord.Driver) coord.Driver {
		driver = d
		return d
	})
	t.must("dial", t.available(func(ctx context.Context) (err error) {
		c, err = driver.Dial(ctx, coord.SessionConfig{Timeout: timeout, Logger: hclog.NewNullLogger()})
		return classified(err, coord.ErrUnavailable)
	}))
	t.atEnd(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), prompt)
		defer cancel()
		_ = c.End(ctx)
		c.Close()
	})
	return c
}

// classified does for a bare connection what a session does: an error that the driver has not
// classified is taken as the given one.
func classified(err, otherwise error) error {
	if _, refusal := errors.AsType[*coord.OpError](err); err == nil || refusal {
		return err
	}
	for _, known := range []error{
		coord.ErrUnavailable, coord.ErrExpired, coord.ErrDenied, coord.ErrNoSpace, coord.ErrTooLarge, otherwise,
	} {
		if errors.Is(err, known) {
			return err
		}
	}
	return fmt.Errorf("%w: %w", otherwise, err)
}

func commitOn(ctx context.Context, c coord.Conn, ops ...coord.Op) error {
	_, err := c.Commit(ctx, ops)
	return classified(err, coord.ErrUnknownOutcome)
}

func (t *trial) commitOn(c coord.Conn, ops ...coord.Op) {
	t.must(showOps(ops), t.available(func(ctx context.Context) error { return commitOn(ctx, c, ops...) }))
}

// heartbeat sends heartbeats until one is answered, and returns when that one began.
func (t *trial) heartbeat(c coord.Conn) (began time.Time) {
	t.must("a heartbeat", t.answered(func(ctx context.Context) error {
		// As in a session, one that hangs on a dead connection does not hold up the next for long.
		ctx, cancel := context.WithTimeout(ctx, longTimeout/6)
		defer cancel()
		began = time.Now()
		return classified(c.Heartbeat(ctx), coord.ErrUnavailable)
	}))
	return began
}

func (t *trial) endOn(c coord.Conn) {
	t.must("End", t.answered(func(ctx context.Context) error { return classified(c.End(ctx), coord.ErrUnavailable) }))
}

// link is one client's way to the store. See package faultproxy for the faults.
type link interface {
	Cut()
	Stall()
	HoldRequests()
	HoldReplies()
	DropReplies()
	Heal()
	Holds(part []byte) bool
	Strand() (deliver func())
}

// proxy is a link to servers that have addresses.
type proxy interface {
	link
	Addrs() []string
	Close()
}

func tcpProxy(targets ...string) (proxy, error) { return faultproxy.New(targets...) }

// proxyTo returns addresses that lead to the targets, and the link that breaks them.
func (t *trial) proxyTo(targets ...string) ([]string, link) {
	p, err := t.newProxy(targets...)
	t.must("start the fault proxy", err)
	t.atEnd(p.Close)
	context.AfterFunc(t.ctx, p.Heal) // a call that ignores its context must not keep a failed trial from ending
	return p.Addrs(), tracedLink{p, t.trace}
}

// route returns a way to the trial's root, and the link that breaks it.
func (t *trial) route() (r Route, l link) {
	r = t.direct(t.root)
	if len(t.Addrs) > 0 {
		r.Addrs, l = t.proxyTo(t.Addrs...)
		return r, l
	}
	w := newWire()
	t.atEnd(w.Heal)
	context.AfterFunc(t.ctx, w.Heal)
	r.Link = w.wrap
	return r, tracedLink{w, t.trace}
}

// openAt opens a client of the trial's root that dials the given addresses.
func (t *trial) openAt(addrs ...string) *coord.Store {
	r := t.direct(t.root)
	r.Addrs = addrs
	return t.open(r)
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

// reconnect cuts the link, lets the client find out, runs meanwhile, and heals the link.
func (t *trial) reconnect(s *coord.Session, l link, meanwhile func()) {
	l.Cut()
	if err := t.briefly(tick, checkNothing(s)); errors.Is(err, coord.ErrNoNode) {
		t.fail("no answer through a cut link; does Open follow the route?", err)
	} else if !transient(err) {
		t.fail("a write through a cut link to be unavailable or unknown", err)
	}
	meanwhile()
	l.Heal()
}

// hook calls one of the harness's hooks.
func (t *trial) hook(name string, call func(context.Context) error) {
	t.trace.fault("hook: " + name)
	t.trace.restarted.Store(true)
	if err := t.callHook(call); err != nil {
		t.fail("the hook "+name+" to work", err)
	}
}

func (t *trial) callHook(call func(context.Context) error) error {
	t.hookTurn <- struct{}{}
	defer func() { <-t.hookTurn }()
	// Other checks follow, so a failure must not leave the store half broken.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), checkWait)
	defer cancel()
	return call(ctx)
}

// revoke ends a session at the store, behind its client's back.
func (t *trial) revoke(id coord.SessionID) {
	t.trace.add("hook: Expire")
	t.must("the hook Expire", t.callHook(func(ctx context.Context) error {
		t.conn(id).renewals.end()
		return t.Expire(ctx, id)
	}))
}

// whileCrashed runs f between a crash and a restart.
func (t *trial) whileCrashed(f func()) {
	defer t.hook("Restart", t.Restart)
	t.hook("Crash", t.Crash)
	f()
}
