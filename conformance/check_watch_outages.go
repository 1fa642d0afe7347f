package conformance

import (
	"fmt"
	"math/rand/v2"

	"github.com/regent/regent/coord"
)

// watchAcross has an outage come between a watcher and changes of every kind, which outage makes
// by calling makeChanges. The watches must report them, and go on working.
func (t *trial) watchAcross(outage func(watcher *coord.Session, l link, makeChanges func())) {
	writer, closing := t.connect(), t.connect()
	s, l := t.connectLinked(longTimeout)
	var all []*follower
	for n, c := range changes() {
		all = append(all, t.prepare(c, fmt.Sprint("/", n), writer, s)...)
	}
	t.commit(closing, create("/quiet", ""), create("/swap", ""), create("/swap/old", ""), create("/owned", ""), ephemeral("/owned/n"))
	t.catchUp(s)
	quiet := t.followAround(s, "/quiet/n")
	all = append(append(all, t.followAround(s, "/owned/n")...), t.follow(t.ctx, s, "/swap", coord.WatchChildren))
	// A watch that has fired may be kept in another way than one that has not.
	t.reported(writer, quiet, create("/quiet/n", ""))

	mark(all...)
	outage(s, l, func() {
		t.catchUp(writer)
		for n, c := range changes() {
			for _, op := range c.steps(fmt.Sprint("/", n, "/n")) {
				t.commit(writer, op)
			}
		}
		t.commit(writer, remove("/swap/old"), create("/swap/new", ""))
		t.endOn(t.conn(closing.ID()))
		t.catchUp(writer)
	})
	t.hear(writer, all...)

	ops := []coord.Op{remove("/quiet/n"), remove("/swap/new"), create("/owned/n", "")}
	for n := range changes() {
		if path := fmt.Sprint("/", n, "/n"); t.get(writer, path).Exists {
			ops = append(ops, remove(path))
		} else {
			ops = append(ops, create(path, ""))
		}
	}
	t.reported(writer, append(all, quiet...), ops...)
}

func watchAcrossReconnect(t *trial) { t.watchAcross(t.reconnect) }

// watchAcrossFaults breaks one watcher's link again and again, also while it is being repaired.
func watchAcrossFaults(t *trial) {
	writer := t.connect()
	s, l := t.connectLinked(longTimeout)
	t.commit(s, create("/p", ""))
	followers := t.followAround(s, "/p/n")
	// With DropReplies the store does send the notification.
	faults := []func(link){link.DropReplies, link.Cut, link.Stall}
	for round := range t.size(2, 12) {
		mark(followers...)
		faults[round%len(faults)](l)
		t.commit(writer, []coord.Op{create("/p/n", ""), remove("/p/n")}[round%2])
		t.pause(grace / 5)
		for range 1 + round/len(faults) {
			t.reconnect(s, l, func() {})
			t.pause(rand.N(2 * tick))
		}
		t.hear(writer, followers...)
	}
	t.reported(writer, followers, create("/p/n", "last"))
}

func manyWatchesAcrossReconnect(t *trial) {
	writer := t.connect()
	s, l := t.connectLinked(longTimeout)
	followers, first, second := t.manyFollowers(s, writer, 2100)
	t.reconnect(s, l, func() {
		mark(followers...)
		t.commitAll(writer, first)
	})
	t.hear(writer, followers...)
	mark(followers...)
	t.commitAll(writer, second)
	t.hear(writer, followers...)
}

func watchAcrossCompaction(t *trial) {
	t.watchAcross(func(s *coord.Session, l link, makeChanges func()) {
		t.reconnect(s, l, func() {
			makeChanges()
			t.hook("Compact", t.Compact)
		})
	})
}

func watchAcrossRestart(t *trial) {
	t.watchAcross(func(s *coord.Session, l link, makeChanges func()) {
		t.reconnect(s, l, func() {
			t.whileCrashed(func() {})
			makeChanges()
		})
	})
}
