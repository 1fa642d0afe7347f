package conformance

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/regent/regent/coord"
)

// ended returns a context that is already over.
func ended(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return ctx
}

type call struct {
	name string
	make func(context.Context) error
}

// callsOn has one call of each kind that needs the store, on the node /n.
func callsOn(s *coord.Session) []call {
	return []call{
		{"Get", func(ctx context.Context) error { _, err := s.Get(ctx, "/n"); return err }},
		{"GetMany", func(ctx context.Context) error { _, err := s.GetMany(ctx, []string{"/n", "/m"}); return err }},
		{"Children", func(ctx context.Context) error { _, err := s.Children(ctx, "/n"); return err }},
		{"Commit", func(ctx context.Context) error { _, err := s.Commit(ctx, put("/n", "written")); return err }},
	}
}

// callsThatMayKnow are those that a backend may answer without the store.
func callsThatMayKnow(s *coord.Session) []call {
	return []call{
		{"Settle", s.Settle},
		{"Watch", func(ctx context.Context) error { return s.Watch(ctx, "/n", coord.WatchNode, func() {}) }},
	}
}

func (t *trial) everyCallFails(ctx context.Context, s *coord.Session, want error) {
	for _, c := range append(callsOn(s), callsThatMayKnow(s)...) {
		t.expectErr(c.name, c.make(ctx), want)
	}
}

func endedContext(t *trial) {
	s := t.connect()
	t.commit(s, create("/n", ""))
	t.everyCallFails(ended(t.ctx), s, context.Canceled)
	_, err := t.shared.Connect(ended(t.ctx), coord.SessionConfig{})
	t.expectErr("Connect", err, context.Canceled)
	t.catchUp(s)
	t.holds(s, "/n", "", 0)
}

// callsOnConn has one call of each kind that a session must be alive for.
func callsOnConn(c coord.Conn) []call {
	return []call{
		{"Heartbeat", c.Heartbeat},
		{"Get", func(ctx context.Context) error { _, err := c.Get(ctx, []string{"/n"}); return err }},
		{"Children", func(ctx context.Context) error { _, err := c.Children(ctx, "/n"); return err }},
		{"Commit", func(ctx context.Context) error { _, err := c.Commit(ctx, []coord.Op{put("/n", "written")}); return err }},
		{"Settle", c.Settle},
		{"Watch", func(ctx context.Context) error { _, err := c.Watch(ctx, "/n", coord.WatchNode, func() {}); return err }},
	}
}

// heedsContext ends a call's context, by its deadline and by cancelling it, while the store does
// not answer. It returns the errors.
func (t *trial) heedsContext(c call) (errs [2]error) {
	t.together(len(errs), func(i int) {
		ctx, cancel := context.WithCancel(t.ctx)
		defer cancel()
		if i == 0 {
			defer time.AfterFunc(grace, cancel).Stop()
		} else {
			ctx, cancel = context.WithTimeout(ctx, grace)
			defer cancel()
		}
		t.returnsWithin(grace+prompt, c.name+" to return when its context ends", func() { errs[i] = c.make(ctx) })
	})
	return errs
}

func silentStore(t *trial) {
	faults := []func(link){link.Stall, link.Cut}
	t.commit(t.connect(), create("/n", ""), create("/m", "m"))
	t.together(len(faults), func(i int) {
		store, l := t.linked()
		s, closing := t.connectTo(store, longTimeout), t.connectTo(store, longTimeout)
		t.catchUp(s)
		faults[i](l)
		// The calls must not queue behind this one, and Settle now has something to wait for.
		blocked := t.begin(s, put("/n", ""))
		_ = t.outcome(t.begin(s, put("/n", "")), tick)

		many := each(1500, func(i int) string { return fmt.Sprint("/", i) })
		needStore := append(callsOn(s),
			call{"GetMany of many", func(ctx context.Context) error { _, err := s.GetMany(ctx, many); return err }},
			call{"Connect", func(ctx context.Context) error {
				_, err := store.Connect(ctx, coord.SessionConfig{Timeout: longTimeout})
				return err
			}})
		calls := slices.Concat(needStore, callsThatMayKnow(s), []call{
			{"Close", closing.Close},
			{"Conn.Heartbeat", t.conn(s.ID()).Heartbeat},
			{"Server", func(ctx context.Context) error { _, err := s.Server(ctx); return err }},
			{"Conn.Info", func(context.Context) error { t.conn(s.ID()).Info(); return nil }},
		})
		t.together(len(calls), func(i int) {
			for _, err := range t.heedsContext(calls[i]) {
				if i < len(needStore) && !transient(err) {
					t.fail(calls[i].name+" on a silent store to be unavailable or unknown", err)
				}
			}
		})
		_ = t.outcome(blocked, 0)
		l.Heal()
		// Abandoned calls leave the session in working order, and their replies go to nobody else.
		t.holds(s, "/m", "m", 0)
		t.catchUp(s)
		t.holds(s, "/m", "m", 0)
	})
}

func deniedIsNotMissing(t *trial) {
	s := t.connect()
	t.commit(s, create("/n", "secret"), create("/m", ""))
	t.allDenied(s)
	s = t.connect()
	t.catchUp(s)
	t.holds(s, "/n", "secret", 0)
	t.holds(s, "/m", "", 0)
}

func (t *trial) allDenied(s *coord.Session) {
	var allow func() error
	t.hook("Deny", func(ctx context.Context) (err error) {
		allow, err = t.Deny(ctx, t.root+"/n")
		return err
	})
	defer t.hook("allow", func(context.Context) error { return allow() })
	// The server that answers reads may hear of the change late.
	t.soon(patience, func() bool {
		_, err := s.Get(t.ctx, "/n")
		return err != nil && !transient(err)
	})
	calls := append(callsOn(s), call{"Commit of several operations", func(ctx context.Context) error {
		_, err := s.Commit(ctx, create("/new", ""), put("/m", ""), coord.Set("/n", nil, 0))
		return err
	}})
	for _, count := range []int{150, 1500} { // a bulk read takes another path, which may leave out what it cannot see
		paths := append(each(count, func(i int) string { return fmt.Sprint("/", i) }), "/n", "/m")
		calls = append(calls, call{"GetMany of many", func(ctx context.Context) error { _, err := s.GetMany(ctx, paths); return err }})
	}
	for _, c := range calls {
		t.expectErr(c.name+" without permission", t.available(c.make), coord.ErrDenied)
	}
}
