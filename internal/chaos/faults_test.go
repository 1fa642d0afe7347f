//go:build chaos && linux

package chaos

import (
	"context"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/testserver"
)

// A fault begins when strike is called, and lasts until the run's next heal.
type fault struct {
	name string
	// Those on the store need its leader, so none may follow another unhealed.
	onStore bool
	// lethal ones spare the elders.
	lethal bool
	strike func(r *run, victim *node)
}

var faults = []fault{
	{name: "kill -9", lethal: true, strike: func(_ *run, n *node) { n.end(syscall.SIGKILL) }},
	{name: "kill -9 and start at once", lethal: true, strike: func(r *run, n *node) {
		n.end(syscall.SIGKILL)
		r.start(n)
	}},
	{name: "controlled shutdown", lethal: true, strike: func(_ *run, n *node) { n.end(syscall.SIGTERM) }},
	{name: "SIGSTOP", strike: func(_ *run, n *node) { n.signal(syscall.SIGSTOP) }},
	{name: "link to the store cut", strike: func(_ *run, n *node) { n.toStore.Cut() }},
	{name: "link to the store stalled", strike: func(_ *run, n *node) { n.toStore.Stall() }},
	{name: "replies of the store lost", strike: func(_ *run, n *node) { n.toStore.DropReplies() }},
	{name: "requests to the store delayed", strike: func(_ *run, n *node) { n.toStore.HoldRequests() }},
	{name: "link from other nodes cut", strike: func(_ *run, n *node) { n.inbound.Cut() }},
	{name: "connections from other nodes refused", strike: func(_ *run, n *node) { n.refuse() }},
	{name: "requests from other nodes delayed", strike: func(_ *run, n *node) { n.inbound.HoldRequests() }},
	{name: "replies to other nodes lost", strike: func(_ *run, n *node) { n.inbound.DropReplies() }},
	{name: "store leader killed", onStore: true, strike: func(r *run, _ *node) {
		r.server.Crash(r.storeLeader())
		r.manageFailover()
	}},
	{name: "store leader frozen", onStore: true, strike: func(r *run, _ *node) { r.server.Freeze(r.storeLeader()) }},
	{name: "store leader isolated", onStore: true, strike: func(r *run, _ *node) { r.isolate(0) }},
	{name: "store follower isolated", onStore: true, strike: func(r *run, n *node) { r.isolate(1 + int(n.id)%(len(r.server.Addrs())-1)) }},
	{name: "store quorum lost", onStore: true, strike: func(r *run, n *node) { r.server.Crash(int(n.id)%3, int(n.id+1)%3) }},
	{name: "whole store frozen", onStore: true, strike: func(r *run, _ *node) { r.server.Freeze() }},
	{name: "whole store restarted", onStore: true, strike: func(r *run, _ *node) { r.server.Crash() }},
}

// deck deals every fault once before it deals any again.
type deck struct {
	random *rand.Rand
	left   []int
}

func (d *deck) deal() fault {
	if len(d.left) == 0 {
		d.left = d.random.Perm(len(faults))
	}
	f := faults[d.left[0]]
	d.left = d.left[1:]
	return f
}

// storm lets one to three faults overlap, for less than a session timeout or
// for more, and heals them.
func (r *run) storm() {
	random, storeHit := r.deck.random, false
	for range 1 + random.IntN(3) {
		f, victim := r.deck.deal(), r.nodes[random.IntN(len(r.nodes))]
		if id := r.controller(); random.IntN(2) == 0 && id != cluster.NoBroker {
			victim = r.nodes[id-1]
		}
		if f.lethal && victim.id <= elders {
			victim = r.nodes[victim.id-1+elders]
		}
		if f.onStore && storeHit {
			r.heal()
		}
		storeHit = storeHit || f.onStore
		r.note("fault: %s (node %d)", f.name, victim.id)
		r.struck[f.name]++
		f.strike(r, victim)
		r.pass(time.Duration(random.Int64N(int64(sessionTimeout / 2))))
	}
	r.pass(time.Duration(random.Int64N(int64(2 * sessionTimeout))))
	r.heal()
	r.pass(time.Duration(random.Int64N(int64(sessionTimeout))))
}

func (r *run) heal() {
	r.note("heal")
	for _, n := range r.nodes {
		n.toStore.Heal()
		n.inbound.Heal()
		n.signal(syscall.SIGCONT)
		r.start(n)
	}
	r.server.Thaw()
	r.server.Rejoin()
	require.NoError(r.t, r.server.Restart())
}

// isolate cuts the store's leader, or a member so many places after it, off from its peers.
func (r *run) isolate(afterLeader int) {
	require.NoError(r.t, r.server.Isolate((r.storeLeader()+afterLeader)%len(r.server.Addrs())))
	r.manageFailover()
}

// manageFailover has PostgreSQL, which elects nobody, go on without the server that is out.
func (r *run) manageFailover() {
	if r.server.Kind() == testserver.Postgres {
		r.storeLeader()
	}
}

// electWhileIsolated requires a new controller, and a cluster that converges under it, while one of
// the store's members stays cut off. A storm shows only that the cluster recovers afterwards.
func (r *run) electWhileIsolated(afterLeader int) {
	r.note("an election, with the member %d after the store's leader isolated", afterLeader)
	r.isolate(afterLeader)
	defer r.heal()
	r.await("an election beside an isolated member", func(ctx context.Context) error {
		_, _, err := r.client.ElectController(ctx)
		return err
	})
	r.await("convergence beside an isolated member", r.converged())
}

// controller is the last winner that the journal knows of.
func (r *run) controller() (id cluster.BrokerID) {
	r.check(func(c *checker) {
		if id = c.controllers[c.epoch]; c.epoch == 0 {
			id = cluster.NoBroker
		}
	})
	return id
}

func (r *run) storeLeader() int {
	leader, err := r.server.Leader()
	require.NoError(r.t, err)
	return leader
}

// pass lets time go by, and ends the test if the run has failed.
func (r *run) pass(d time.Duration) {
	select {
	case <-time.After(d):
	case <-r.ctx.Done():
		r.t.Fatal(context.Cause(r.ctx))
	}
}
