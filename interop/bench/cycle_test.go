//go:build interop

package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/measure"
	"github.com/regent/regent/interop/kafkatest"
)

// work names a measured quantity. It is in seconds unless its name says otherwise.
type work string

const (
	death       work = "death"
	shutdown    work = "shutdown"
	preferred   work = "preferred"
	creation    work = "creation"
	takeover    work = "takeover"
	rejoin      work = "rejoin"
	oneChange   work = "one-change"
	heap        work = "heap-bytes"
	standbyHeap work = "standby-heap-bytes"
	idle        work = "idle-controller-cores"
	idleBrokers work = "idle-brokers-cores"
)

// run is one cycle of one subject.
type run struct {
	size   int
	record func(work, float64)
	// profile, if set, starts the paths of profiles.
	profile string
	// thorough adds the cost of idling, and of a change to one partition.
	thorough bool
	// brief ends the cycle after the shutdown.
	brief bool
	// only, if set, leaves out the steps that none of these needs.
	only []work
}

func (c run) wants(some ...work) bool {
	return c.only == nil || slices.ContainsFunc(some, func(w work) bool { return slices.Contains(c.only, w) })
}

// subject is something that is timed.
type subject interface{ cycle(run) }

// cycle takes an empty cluster through every workload, and empties it again.
func (r *rig) cycle(c run) {
	r.prepare()
	r.create(c)
	if r.active.pid() != 0 {
		if c.thorough {
			r.rest(c)
		}
		c.record(heap, r.active.heap()-r.emptyHeap[r.active])
		c.record(standbyHeap, r.standby.heap()-r.emptyHeap[r.standby])
	}
	// These three leave the cluster as they found it.
	if c.wants(death, rejoin, preferred) {
		r.lose(c, 1)
		r.bringBack(c, 1)
		r.prefer(c)
	}
	if c.wants(shutdown, takeover) {
		r.shutDown(c, 1)
	}
	if c.brief || !c.wants(takeover) {
		r.standby.halt()
		commit(r.t, r.session, coord.Delete(r.standby.registration(), coord.AnyVersion))
	} else {
		r.bringBack(c, 1)
		// Broker 2 leads what broker 1 did. Broker 4 still has its even share.
		r.takeOver(c, 4)
	}
	r.reset()
}

// time runs a trigger, which returns the moment it took effect, and records how long
// the goal took from then. wrong counts the partitions that should be short of it.
func (r *rig) time(c run, w work, g measure.Goal, wrong int, trigger func() time.Time) {
	require.Len(r.t, measure.Names(g.Topics), wrong, "partitions that %s has to change", w)
	race := r.line.Expect(g)
	awaitQuiet(r.t, r.active.pid(), r.standby.pid())
	stop := r.profile(c, w)
	c.record(w, r.finish(race, trigger()))
	stop()
	// The finish line is checked against what the brokers themselves say at once.
	for _, t := range g.Topics {
		tp := cluster.TopicPartition{Topic: t.Name, Partition: t.Partitions[len(t.Partitions)-1].ID}
		for _, id := range g.Metadata {
			p, err := r.brokers[id].Partition(tp)
			require.True(r.t, err == nil && g.Reached(t.Name, &p), "%s ended early: broker %d has %v as %+v (%v)", w, id, tp, p, err)
		}
	}
	r.settle()
	kafkatest.Await(r.t, fmt.Sprint("the end state of ", w, " is right"), func() error { return r.check(g.Reached) })
}

func (r *rig) finish(race *measure.Race, began time.Time) float64 {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	end, err := race.Wait(ctx)
	require.NoError(r.t, err)
	return end.Sub(began).Seconds()
}

func (r *rig) profile(c run, w work) (stop func()) {
	if c.profile == "" {
		return func() {}
	}
	path := strings.ReplaceAll(c.profile, "*", string(w))
	stopBrokers, err := startProfile(path + "-brokers")
	require.NoError(r.t, err)
	stopController := r.active.profile(path + "-controller")
	return func() { stopController(); stopBrokers() }
}

// create writes the topics' nodes in batches. That spares Kafka its handler of
// CreateTopics, which is no part of its controller and writes them one by one.
func (r *rig) create(c run) {
	r.topics = plan(c.size)
	var ops []coord.Op
	for _, t := range r.topics {
		ops = append(ops, topicOp(r.t, t))
	}
	g := measure.Goal{Topics: r.topics, Reached: measure.Whole, Metadata: r.live(), Roles: r.live()}
	r.time(c, creation, g, c.size, func() time.Time {
		began := time.Now()
		commit(r.t, r.session, ops...)
		return began
	})
}

func topicOp(t testing.TB, topic cluster.Topic) coord.Op {
	id, err := cluster.NewTopicID(rand.Reader)
	require.NoError(t, err)
	node := layout.Topic{ID: id}
	for _, p := range topic.Partitions {
		node.Partitions = append(node.Partitions, p.Assignment)
	}
	return coord.Create(layout.TopicPath(topic.Name), layout.EncodeTopic(node))
}

func held(size int) int { return size * replicaCount / brokerCount }
func led(size int) int  { return size / brokerCount }

func (r *rig) lose(c run, id cluster.BrokerID) {
	g := measure.Goal{Topics: r.short(measure.RidOf(id)), Reached: measure.RidOf(id), Metadata: r.live(id), Roles: r.live(id)}
	r.time(c, death, g, held(c.size), func() time.Time { return r.kill(id) })
}

// bringBack starts a broker, and waits until it is in every ISR again.
func (r *rig) bringBack(c run, id cluster.BrokerID) {
	g := measure.Goal{Topics: r.short(measure.Whole), Reached: measure.Whole, Metadata: append(r.live(), id)}
	r.time(c, rejoin, g, held(c.size), func() time.Time {
		began := time.Now()
		r.startBroker(id)
		return began
	})
}

func ledByFirst(_ string, p *cluster.Partition) bool { return p.Leader == p.Replicas[0] }

func (r *rig) prefer(c run) {
	wrong := led(c.size)
	elect := func(topics []cluster.Topic) (measure.Goal, func() time.Time) {
		req := &cluster.ElectLeadersRequest{Kind: cluster.PreferredElection, Partitions: measure.Names(topics)}
		return measure.Goal{Topics: topics, Reached: ledByFirst, Metadata: r.live(), Roles: r.live()}, func() time.Time {
			began := time.Now()
			resp, err := call(r, req)
			require.NoError(r.t, err)
			require.Equal(r.t, -1, slices.IndexFunc(resp.Results, func(p cluster.PartitionResult) bool { return p.Err != nil }), "a refused election")
			return began
		}
	}
	if c.thorough {
		first := r.short(ledByFirst)[0]
		awaitQuiet(r.t, r.active.pid(), r.standby.pid())
		for _, p := range first.Partitions {
			g, trigger := elect([]cluster.Topic{{Name: first.Name, Partitions: []cluster.Partition{p}}})
			race := r.line.Expect(g)
			c.record(oneChange, r.finish(race, trigger()))
			wrong--
		}
	}
	g, trigger := elect(r.short(ledByFirst))
	r.time(c, preferred, g, wrong, trigger)
}

// shutDown asks in the broker's name, and stops it only afterwards, so that its leaving
// is no part of the time.
func (r *rig) shutDown(c run, id cluster.BrokerID) {
	g := measure.Goal{Topics: r.short(measure.RidOf(id)), Reached: measure.RidOf(id), Metadata: r.live(), Roles: r.live(id)}
	r.time(c, shutdown, g, held(c.size), func() time.Time {
		began := time.Now()
		resp, err := call(r, &cluster.ControlledShutdownRequest{Sender: cluster.Sender{Broker: id, BrokerEpoch: r.brokers[id].Epoch()}})
		require.NoError(r.t, err)
		require.Empty(r.t, resp.Remaining)
		return began
	})
	r.kill(id)
	r.settle()
}

// takeOver halts the controller and a broker, and then removes the controller's nodes as
// the end of its session would.
func (r *rig) takeOver(c run, id cluster.BrokerID) {
	g := measure.Goal{Topics: r.short(measure.LedByOther(id)), Reached: measure.LedByOther(id), Metadata: r.live(id), Roles: r.live(id)}
	old := r.active
	r.active, r.standby = r.standby, old
	r.time(c, takeover, g, led(c.size), func() time.Time {
		old.halt()
		r.kill(id)
		began := time.Now()
		commit(r.t, r.session, coord.Delete(layout.Controller, coord.AnyVersion), coord.Delete(old.registration(), coord.AnyVersion))
		return began
	})
	kafkatest.Await(r.t, "the dead broker is in no ISR", func() error { return r.check(measure.RidOf(id)) })
}

// rest measures the cores that an idle cluster keeps busy.
func (r *rig) rest(c run) {
	const span = 3 * time.Second
	awaitQuiet(r.t, r.active.pid())
	controller, brokers := cpuTime(r.t, r.active.pid()), cpuTime(r.t, os.Getpid())
	time.Sleep(span)
	c.record(idle, (cpuTime(r.t, r.active.pid())-controller).Seconds()/span.Seconds())
	c.record(idleBrokers, (cpuTime(r.t, os.Getpid())-brokers).Seconds()/span.Seconds())
}
