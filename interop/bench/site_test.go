//go:build interop

package bench

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/measure"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/interop/kafkatest"
)

const (
	coldStart  work = "cold-start"
	isrChange  work = "isr-change"
	isrWritten work = "isr-written-bytes"
)

// scope is a part of a test, with a context and clean-ups of its own.
type scope struct {
	testing.TB
	ctx      context.Context
	cleanups []func()
}

func (s *scope) Context() context.Context { return s.ctx }
func (s *scope) Cleanup(f func())         { s.cleanups = append(s.cleanups, f) }

// within ends all that f has started before it returns.
func within(t testing.TB, f func(testing.TB)) {
	ctx, cancel := context.WithCancel(t.Context())
	s := &scope{TB: t, ctx: ctx}
	defer func() {
		cancel()
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
	}()
	f(s)
}

// site is a subject that starts a new cluster for each cycle. It works only through requests and
// package client, so it takes either layout. Its clock stops at the brokers' handlers.
type site struct {
	t testing.TB
	// server is nil for the memory store, whose controllers run in this process.
	server *testserver.Server
	nodeOptions
	// tiny has each partition in a topic of its own.
	tiny bool
}

// withRoot calls f with an empty root and two candidates that have yet to start.
func (s site) withRoot(f func(t testing.TB, store *coord.Store, first, second candidate)) {
	if s.server == nil {
		within(s.t, func(t testing.TB) {
			store := memoryStore(t)
			f(t, store, &localNode{t: t, id: 2000, store: store, layout: s.Layout}, &localNode{t: t, id: 2001, store: store, layout: s.Layout})
		})
		return
	}
	root := s.server.FreshRoot()
	within(s.t, func(t testing.TB) {
		node := func(id cluster.BrokerID) candidate {
			return &regentNode{t: t, child: child{
				ID: id, Kind: s.server.Kind(), Servers: s.server.Addrs(), Root: root,
				Listen: testserver.FreeAddr(t), Probe: testserver.FreeAddr(t), nodeOptions: s.nodeOptions,
			}}
		}
		f(t, s.server.OpenAt(t, root), node(2000), node(2001))
	})
	within(s.t, func(t testing.TB) { // The next cycle must not find a fuller store.
		require.NoError(t, connect(t, s.server.OpenAt(t, root)).DeleteTree(t.Context(), "/"))
	})
}

func (s site) cycle(c run) {
	defer debug.FreeOSMemory() // The next subject may need it.
	s.withRoot(func(t testing.TB, store *coord.Store, first, second candidate) {
		r := &rig{t: t, store: store, active: first, standby: second, handler: broker.Dataless{}}
		r.line.AtHandler, r.stored = true, r.checkByClient
		if slices.Contains(c.only, isrChange) { // Dataless would take the followers in again.
			r.handler = broker.HandlerFunc(func(context.Context, broker.Update) {})
		}
		if r.start().topics = plan(c.size); s.tiny {
			r.topics = smallTopics("topic", c.size)
		}
		r.createByRequest(c)
		if slices.Contains(c.only, isrChange) {
			r.changeISRs(c)
		} else {
			r.loseBrokers(c)
		}
		r.requireNoFailures()
		// The controllers go first, or they would handle the end of every broker.
		r.standby.halt()
		r.active.halt()
		if s.Layout == cluster.LayoutKafka { // That is far quicker than finding the nodes by listing them.
			commit(t, r.session, removal(r.topics)...)
		}
	})
}

func (r *rig) checkByClient(agreed []cluster.Topic) error {
	c, err := client.Connect(r.t.Context(), r.store, client.Config{Timeout: patience})
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	stored, err := c.Describe(r.t.Context())
	if err != nil {
		return err
	}
	same := func(a, b cluster.Partition) bool { return sameState(a.PartitionState, b.PartitionState) }
	if len(stored.Topics) != len(agreed) {
		return fmt.Errorf("the store has %d topics, and the brokers have %d", len(stored.Topics), len(agreed))
	}
	for i, t := range stored.Topics {
		if t.Name != agreed[i].Name || !slices.EqualFunc(t.Partitions, agreed[i].Partitions, same) {
			return fmt.Errorf("the store and the brokers differ in %s", t.Name)
		}
	}
	return nil
}

// untimed reaches a goal without the checks that follow a measured one.
func (r *rig) untimed(g measure.Goal, trigger func()) {
	race := r.line.Expect(g)
	trigger()
	r.finish(race, time.Now())
	r.settle()
}

func (r *rig) createByRequest(c run) {
	const perRequest = 50_000
	g := measure.Goal{Topics: r.topics, Reached: measure.Whole, Metadata: r.live(), Roles: r.live()}
	request := func() {
		for some := range slices.Chunk(r.topics, perRequest/len(r.topics[0].Partitions)) {
			require.NoError(r.t, r.requestTopics(some))
		}
	}
	if c.wants(creation) {
		r.time(c, creation, g, c.size, func() time.Time {
			began := time.Now()
			request()
			return began
		})
	} else {
		r.untimed(g, request)
	}
	if r.active.pid() != 0 && c.wants(heap) {
		c.record(heap, r.active.heap()-r.emptyHeap[r.active])
	}
}

// loseBrokers has another broker go in each step, so that each leads its even share when it does.
func (r *rig) loseBrokers(c run) {
	steps := []struct {
		work
		victim cluster.BrokerID
		do     func(run, cluster.BrokerID)
	}{{death, 1, r.lose}, {shutdown, 5, r.shutDown}, {takeover, 4, r.loseWithController}, {coldStart, 3, r.loseWithAllControllers}}
	gone := cluster.NoBroker
	for _, step := range steps {
		if !c.wants(step.work) {
			continue
		}
		if gone != cluster.NoBroker {
			r.untimed(measure.Goal{Topics: r.short(measure.Whole), Reached: measure.Whole, Metadata: append(r.live(), gone)}, func() { r.startBroker(gone) })
		}
		step.do(c, step.victim)
		gone = step.victim
	}
}

// loseWithController is [rig.takeOver], timed until the broker has left every ISR too, as in a death.
func (r *rig) loseWithController(c run, id cluster.BrokerID) {
	old := r.active
	r.active, r.standby = r.standby, old
	r.loseAfter(c, takeover, id, old, func() {})
}

// loseWithAllControllers leaves the failover to a new process, whose start is part of the time.
func (r *rig) loseWithAllControllers(c run, id cluster.BrokerID) {
	r.standby.halt()
	require.NoError(r.t, r.session.DeleteTree(r.t.Context(), r.standby.registration()))
	old := r.active
	r.active, r.standby = r.standby, old
	c.profile = "" // The process that would be profiled does not run yet.
	r.loseAfter(c, coldStart, id, old, r.active.start)
}

func (r *rig) loseAfter(c run, w work, id cluster.BrokerID, controller candidate, then func()) {
	g := measure.Goal{Topics: r.short(measure.RidOf(id)), Reached: measure.RidOf(id), Metadata: r.live(id), Roles: r.live(id)}
	r.time(c, w, g, held(c.size), func() time.Time {
		controller.halt()
		r.kill(id)
		began := time.Now()
		commit(r.t, r.session, coord.Delete(layout.Controller, coord.AnyVersion), coord.Delete(controller.registration(), coord.AnyVersion))
		then()
		return began
	})
}

// changeISRs has leaders drop a follower, one partition after another, all over the cluster. There
// are enough of them for the average to include what a layout writes only now and then.
func (r *rig) changeISRs(c run) {
	changes := min(c.size, 2000)
	written := func() float64 { return 0 }
	if node, ok := r.active.(*regentNode); ok {
		written = func() float64 { return number(r.t, node.must("/written")) }
	}
	awaitQuiet(r.t, r.active.pid(), r.standby.pid())
	defer r.profile(c, isrChange)()
	before, dropped := written(), map[cluster.TopicPartition]bool{}
	for i := range changes {
		t := r.topics[i%len(r.topics)]
		p := t.Partitions[i/len(r.topics)]
		tp, leader := cluster.TopicPartition{Topic: t.Name, Partition: p.ID}, r.brokers[p.Replicas[0]]
		role, _ := leader.Role(tp)
		isr := []cluster.ISRMember{{ID: p.Replicas[0], Epoch: cluster.UnknownBrokerEpoch}, {ID: p.Replicas[1], Epoch: cluster.UnknownBrokerEpoch}}
		began := time.Now()
		_, err := leader.ChangeISR(r.t.Context(), role, isr)
		c.record(isrChange, time.Since(began).Seconds())
		require.NoError(r.t, err)
		dropped[tp] = true
	}
	kafkatest.Await(r.t, "the store and the brokers have the changes", func() error {
		return r.check(func(topic string, p *cluster.Partition) bool {
			return dropped[cluster.TopicPartition{Topic: topic, Partition: p.ID}] == (len(p.ISR) < replicaCount)
		})
	})
	c.record(isrWritten, (written()-before)/float64(changes))
}
