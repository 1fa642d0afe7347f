package conformance

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime/pprof"
	"strconv"
	"strings"
	"time"

	"github.com/regent/regent/coord"
)

func closeEndsSession(t *trial) {
	observer, s := t.connect(), t.connect()
	t.commit(s, create("/n", ""), ephemeral("/mine"))
	t.closeSession(s)
	t.closeSession(s)
	t.await("Done to be closed", s.Done())
	t.everyCallFails(t.ctx, s, coord.ErrClosed)

	store, traced := t.openClosable(t.direct(t.root))
	s = t.connectTo(traced, longTimeout)
	t.commit(s, ephemeral("/mine"))
	t.must("close the store", errors.Join(store.Close(), store.Close()))
	t.everyCallFails(t.ctx, s, coord.ErrClosed)
	_, err := store.Connect(t.ctx, coord.SessionConfig{})
	t.expectErr("Connect on a closed store", err, coord.ErrClosed)
	// Store.Close leaves a session to time out if the store is slow to answer.
	t.catchUp(observer)
	t.excusedIf(t.conn(s.ID()).endFailed.Load, func() { t.missing(observer, "/mine") })
	t.holds(observer, "/n", "", 0)
}

// label runs f so that the goroutines which it starts, and theirs, can be told from all others in
// the process. It gives f, and returns, a function that counts them.
func (t *trial) label(name string, f func(count func() int)) (count func() int) {
	name = t.root + " " + name
	stacks := regexp.MustCompile(`(?m)^(\d+) @.*\n# labels: .*` + regexp.QuoteMeta(strconv.Quote(name)))
	count = func() (n int) {
		var profile strings.Builder
		t.must("list the goroutines", pprof.Lookup("goroutine").WriteTo(&profile, 1))
		for _, stack := range stacks.FindAllStringSubmatch(profile.String(), -1) {
			same, _ := strconv.Atoi(stack[1])
			n += same
		}
		return n
	}
	pprof.Do(t.ctx, pprof.Labels("conformance", name), func(context.Context) { f(count) })
	return count
}

// leavesNoGoroutine requires that stores leave nothing behind after use, which closes them.
func (t *trial) leavesNoGoroutine(name string, use func(i int)) {
	// A few goroutines may belong to the process, such as a pool's, but not one for each store.
	const stores = 6
	goroutines := t.label(name, func(func() int) {
		for i := range stores {
			use(i)
		}
	})
	for began, wait := time.Now(), 20*time.Millisecond; ; wait *= 2 {
		t.pause(wait)
		left := goroutines()
		if left < stores {
			return
		}
		if time.Since(began) > patience {
			t.fail(fmt.Sprintf("%d stores that were closed %s to leave no goroutine", stores, name), fmt.Sprint(left, " are left"))
		}
	}
}

func closeLeavesNoGoroutine(t *trial) {
	t.leavesNoGoroutine("in good order", func(i int) {
		store, traced := t.openClosable(t.direct(t.root))
		s := t.connectTo(traced, longTimeout)
		t.watch(t.ctx, s, "/", coord.WatchChildren, func() {})
		t.commit(s, ephemeral(fmt.Sprint("/", i)))
		t.must("close the store", store.Close())
	})
}

// closeWhileCutOff has a client that is trying to reconnect, and one whose dials have failed.
func closeWhileCutOff(t *trial) {
	r, l := t.route() // outside the label, as the link has goroutines too
	t.leavesNoGoroutine("while cut off", func(int) {
		l.Heal()
		store, traced := t.openClosable(r)
		s := t.connectTo(traced, longTimeout)
		t.watch(t.ctx, s, "/", coord.WatchChildren, func() {})
		l.Cut()
		_ = t.briefly(2*tick, func(ctx context.Context) error {
			_, err := traced.Connect(ctx, coord.SessionConfig{})
			return err
		})
		t.crashSession(s)
		t.must("close the store", store.Close())
	})
}

// endLeavesConnOpen checks what [coord.Conn] says of End.
func endLeavesConnOpen(t *trial) {
	observer, c := t.connect(), t.dial(t.shared, longTimeout)
	t.commitOn(c, create("/n", ""), ephemeral("/mine"))
	var name string
	t.must("Server", t.available(func(ctx context.Context) (err error) {
		name, err = c.Server(ctx)
		return classified(err, coord.ErrUnavailable)
	}))
	if name == "" {
		t.fail("the server's name and version", "an empty string")
	}
	t.endOn(c)
	t.catchUp(observer)
	t.missing(observer, "/mine")
	t.connIsOver(c)
	t.catchUp(observer)
	t.holds(observer, "/n", "", 0)
}

// endWhileCutOff requires that End succeeds only if it did its work, and can be tried again.
func endWhileCutOff(t *trial) {
	observer := t.connect()
	faults := []func(link){link.Cut, link.Stall, link.DropReplies}
	t.together(len(faults), func(i int) {
		store, l := t.linked()
		c, path := t.dial(store, longTimeout), fmt.Sprint("/", i)
		t.commitOn(c, ephemeral(path))
		faults[i](l)
		if errs := t.heedsContext(call{"Conn.End", c.End}); errs[0] != nil && errs[1] != nil {
			l.Heal()
			t.endOn(c)
		}
		t.catchUp(observer)
		t.missing(observer, path)
	})
}

// closeOnlyDrops checks what [coord.Conn] says of Close: to the store it is a crash.
func closeOnlyDrops(t *trial) {
	observer, c := t.connect(), t.dial(t.shared, t.shortTimeout())
	var renewed time.Time
	t.whileAlive(c.Info().ID, func() {
		t.commitOn(c, create("/n", ""), ephemeral("/mine"))
		t.commit(observer, put("/mine", ""))
		renewed = t.heartbeat(c)
	})
	calls := callsOnConn(c)
	t.together(len(calls)+2, func(i int) {
		if i >= len(calls) {
			t.returnsWithin(prompt, "Conn.Close to return during other calls", c.Close)
		} else if calls[i].name != "Commit" {
			_ = t.briefly(grace, calls[i].make)
		}
	})
	for _, call := range calls {
		if t.briefly(grace, call.make) == nil {
			t.fail("Conn."+call.name+" to fail after Close", nil)
		}
	}
	t.awaitGone(observer, c.Info().Timeout, "/mine")
	t.lastedFor(c.Info().Timeout, renewed, "its last heartbeat, though the connection was closed")
	t.holds(observer, "/n", "", 0)
}

func closeOnSilentStore(t *trial) {
	faults := []func(link){link.Stall, link.Cut}
	t.together(len(faults), func(i int) {
		r, l := t.route()
		t.closesPromptly(r, func(whileSilent func()) {
			faults[i](l)
			defer l.Heal()
			whileSilent()
		})
	})
}

// closesPromptly opens a client with watches and calls under way, and takes it apart while the store
// does not answer.
func (t *trial) closesPromptly(r Route, silence func(whileSilent func())) {
	store, traced := t.openClosable(r)
	s := t.connectTo(traced, longTimeout)
	t.catchUp(s)
	t.watch(t.ctx, s, "/", coord.WatchChildren, func() {})
	stop := t.watchOn(t.conn(s.ID()), "/n", coord.WatchNode, func() {})
	silence(func() {
		// Closing the session would end the contexts of its calls first, so this write goes around it.
		t.spawn(func() { _ = commitOn(t.ctx, t.conn(s.ID()), put(syncNode, "")) })
		t.pause(2 * tick)
		t.returnsWithin(prompt, "a watch's stop function to return without waiting for the store", stop)
		t.crashSession(s)
		t.returnsWithin(prompt, "a store without sessions to close without waiting for its servers", func() { _ = store.Close() })
	})
}
