package conformance

import (
	"slices"
	"strings"
)

func oneLiveAddress(t *trial) {
	r, l := t.route()
	if len(r.Addrs) > 0 {
		dead, deadLink := t.proxyTo(t.Addrs[0])
		deadLink.Cut()
		// A label this long cannot be put into a DNS query, so the lookup fails on this machine.
		r.Addrs = slices.Concat([]string{strings.Repeat("x", 64) + ".invalid:1", dead[0]}, r.Addrs, dead)
	}
	s := t.connectTo(t.open(r), longTimeout)
	t.atEnd(l.Heal)
	t.commit(s, ephemeral("/mine"))
	t.reconnect(s, l, func() {})
	t.stillOwns(s, "/mine")
}

// sessionMoves gives a client two ways to the store. The one that it is using fails for good, and
// then the other takes new sessions and the old one with its watches. A store without addresses has
// one way only, and passes.
func sessionMoves(fault func(link)) func(*trial) {
	return func(t *trial) {
		if len(t.Addrs) == 0 {
			return
		}
		writer := t.connect()
		first, failing := t.proxyTo(t.Addrs...)
		second, spare := t.proxyTo(t.Addrs...)
		spare.Cut()
		store := t.openAt(slices.Concat(first, second)...)
		t.atEnd(failing.Heal)
		s := t.connectTo(store, longTimeout)
		t.commit(s, create("/p", ""), ephemeral("/mine"))
		followers := t.followAround(s, "/p/n")
		t.heartbeat(t.conn(s.ID()))

		spare.Heal()
		fault(failing)
		t.commit(writer, create("/p/n", ""))
		t.together(2, func(i int) {
			if i == 0 {
				t.closeSession(t.connectTo(store, longTimeout))
			} else {
				t.heartbeat(t.conn(s.ID()))
			}
		})
		t.stillOwns(s, "/mine")
		t.hear(writer, followers...)
		t.reported(writer, followers, remove("/p/n"))
	}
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
