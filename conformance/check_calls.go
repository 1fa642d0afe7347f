package conformance

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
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

func silentStore(t *trial) {
	store, l := t.linked()
	s, closing := t.connectTo(store, longTimeout), t.connectTo(store, longTimeout)
	t.commit(s, create("/n", ""))
	l.Stall()
	needStore := append(callsOn(s), call{"Connect", func(ctx context.Context) error {
		_, err := store.Connect(ctx, coord.SessionConfig{Timeout: longTimeout})
		return err
	}})
	calls := slices.Concat(needStore, callsThatMayKnow(s), []call{{"Close", closing.Close}})
	// Below the time after which a client gives up on a silent connection by itself.
	limit := t.scaled(longTimeout / 4)
	t.together(len(calls), func(i int) {
		ctx, cancel := context.WithTimeout(t.ctx, grace)
		defer cancel()
		var err error
		returned := t.spawn(func() { err = calls[i].make(ctx) })
		t.fragile(func() {
			if !t.within(limit, returned) {
				t.fail(calls[i].name+" to return when its context ends", fmt.Sprintf("still waiting after %v", limit))
			}
		})
		if i < len(needStore) && !transient(err) {
			t.fail(calls[i].name+" on a silent store to be unavailable or unknown", err)
		}
	})
	l.Heal()
	t.catchUp(s) // abandoned calls leave the session in working order
}

func closeEndsSession(t *trial) {
	observer, s := t.connect(), t.connect()
	t.commit(s, create("/n", ""), ephemeral("/mine"))
	t.closeSession(s)
	t.closeSession(s)
	t.await("Done to be closed", s.Done())
	t.everyCallFails(t.ctx, s, coord.ErrClosed)

	store, err := t.Open(t.direct(t.root))
	t.must("open the store", err)
	t.atEnd(func() { _ = store.Close() })
	s = t.connectTo(store, longTimeout)
	t.commit(s, ephemeral("/mine"))
	t.must("close the store", errors.Join(store.Close(), store.Close()))
	t.everyCallFails(t.ctx, s, coord.ErrClosed)
	_, err = store.Connect(t.ctx, coord.SessionConfig{})
	t.expectErr("Connect on a closed store", err, coord.ErrClosed)
	// Store.Close leaves a session to time out if the store is slow to answer.
	t.catchUp(observer)
	t.fragile(func() { t.missing(observer, "/mine") })
	t.holds(observer, "/n", "", 0)
}

// label runs f so that the goroutines which it starts, and theirs, can be told from all others in
// the process. It gives f, and returns, a function that counts them.
func (t *trial) label(f func(count func() int)) (count func() int) {
	stacks := regexp.MustCompile(`(?m)^(\d+) @.*\n# labels: .*` + regexp.QuoteMeta(strconv.Quote(t.root)))
	count = func() (n int) {
		var profile strings.Builder
		t.must("list the goroutines", pprof.Lookup("goroutine").WriteTo(&profile, 1))
		for _, stack := range stacks.FindAllStringSubmatch(profile.String(), -1) {
			same, _ := strconv.Atoi(stack[1])
			n += same
		}
		return n
	}
	pprof.Do(t.ctx, pprof.Labels("conformance", t.root), func(context.Context) { f(count) })
	return count
}

func closeLeavesNoGoroutine(t *trial) {
	// A few goroutines may belong to the process, such as a pool's, but not one for each store.
	const stores = 6
	goroutines := t.label(func(func() int) {
		for i := range stores {
			store, err := t.Open(t.direct(t.root))
			t.must("open the store", err)
			t.atEnd(func() { _ = store.Close() })
			s := t.connectTo(store, longTimeout)
			t.watch(t.ctx, s, "/", coord.WatchChildren, func() {})
			t.commit(s, ephemeral(fmt.Sprint("/", i)))
			t.must("close the store", store.Close())
		}
	})
	for began, wait := time.Now(), 20*time.Millisecond; ; wait *= 2 {
		t.pause(wait)
		left := goroutines()
		if left < stores {
			return
		}
		if time.Since(began) > patience {
			t.fail(fmt.Sprintf("%d closed stores to leave no goroutine", stores), fmt.Sprint(left, " are left"))
		}
	}
}

func oneLiveAddress(t *trial) {
	r, l := t.route()
	if len(r.Addrs) > 0 {
		dead, deadLink := t.route()
		deadLink.Cut()
		// A label this long cannot be put into a DNS query, so the lookup fails on this machine.
		r.Addrs = slices.Concat([]string{strings.Repeat("x", 64) + ".invalid:1", dead.Addrs[0]}, r.Addrs)
	}
	s := t.connectTo(t.open(r), longTimeout)
	t.atEnd(l.Heal)
	t.commit(s, ephemeral("/mine"))
	t.reconnect(s, l, func() {})
	t.stillOwns(s, "/mine")
}

func connectKeepsTrying(t *trial) {
	r, l := t.route()
	l.Cut()
	store := t.open(r)
	connected := t.spawn(func() { t.commit(t.connectTo(store, longTimeout), create("/n", "")) })
	if t.within(grace, connected) {
		t.fail("no session through a cut link; does Open follow the route?", "a session")
	}
	l.Heal()
	t.await("Connect to succeed once the store can be reached", connected)
}

func deniedIsNotMissing(t *trial) {
	s := t.connect()
	t.commit(s, create("/n", "secret"))
	t.allDenied(s)
	s = t.connect()
	t.catchUp(s)
	t.holds(s, "/n", "secret", 0)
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
	for _, c := range callsOn(s) {
		t.expectErr(c.name+" without permission", t.available(func() error { return c.make(t.ctx) }), coord.ErrDenied)
	}
}
