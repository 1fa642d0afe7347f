//go:build interop

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/measure"
	"github.com/regent/regent/interop/kafkatest"
)

const (
	crowdPartitions      = 3000
	newPartition    work = "new-partition"
)

func bytesOf(w work) work { return w + "-bytes" }
func cpuOf(w work) work   { return w + "-cpu" }

// crowd is many brokers in this process, under a controller in another. No node sends heartbeats:
// those grow in step with the brokers, and so would hide what grows faster.
type crowd struct {
	*rig
	layout cluster.Layout
	mu     sync.Mutex // guards brokers while they start
}

// measureCrowd starts so many brokers, and records what each kind of work costs their controller.
func measureCrowd(s site, brokers, runs int, c run) {
	s.NoHeartbeats = true
	s.withRoot(func(t testing.TB, store *coord.Store, first, second candidate) {
		k := &crowd{rig: &rig{t: t, store: store, session: connect(t, store), active: first, standby: second, brokers: map[cluster.BrokerID]*regent.Node{}}}
		k.layout = s.Layout
		t.Cleanup(k.stopBrokers)
		// The brokers start first, or each would be announced to all before it.
		var starting errgroup.Group
		starting.SetLimit(16)
		for id := range cluster.BrokerID(brokers) {
			starting.Go(func() error { return k.join(id + 1) })
		}
		require.NoError(t, starting.Wait())
		first.start()
		k.awaitController()
		second.start()
		k.await(k.listed(k.live()...))

		k.topics = plan(crowdPartitions)
		for i := range crowdPartitions {
			p := &k.topics[i/topicSize].Partitions[i%topicSize]
			p.Replicas = []cluster.BrokerID{cluster.BrokerID(1 + i%brokers), cluster.BrokerID(1 + (i+1)%brokers), cluster.BrokerID(1 + (i+2)%brokers)}
		}
		require.NoError(t, k.requestTopics(k.topics))
		k.await(k.reached(k.topics, measure.Whole))
		for i := range runs + 1 {
			this := c
			if i == 0 { // It warms up.
				this = run{record: func(work, float64) {}}
			}
			k.round(this, cluster.BrokerID(1+i*replicaCount%brokers), i)
		}
		k.standby.halt()
		k.active.halt()
	})
}

func (k *crowd) join(id cluster.BrokerID) error {
	node, err := regent.Start(k.t.Context(), k.store, regent.Config{
		ID: id, Listen: "127.0.0.1:0", Role: regent.RoleBroker, SessionTimeout: sessionTimeout, DisableFailureDetection: true, Logger: logger(id),
		Layout: k.layout,
	})
	k.mu.Lock()
	defer k.mu.Unlock()
	if err == nil {
		k.brokers[id] = node
	}
	return err
}

func (k *crowd) round(c run, victim cluster.BrokerID, number int) {
	added := []cluster.Topic{{Name: fmt.Sprint("added-", number), Partitions: k.topics[0].Partitions[:1]}}
	k.cost(c, newPartition, k.reached(added, measure.Whole), func() { require.NoError(k.t, k.requestTopics(added)) })

	its := measure.Short(k.topics, func(_ string, p *cluster.Partition) bool { return !slices.Contains(p.Replicas, victim) })
	k.cost(c, death, k.reached(its, measure.RidOf(victim)), func() {
		require.NoError(k.t, k.brokers[victim].Close())
		delete(k.brokers, victim)
	})
	k.cost(c, rejoin, k.reached(its, measure.Whole), func() { require.NoError(k.t, k.join(victim)) })

	old, epoch := k.active, k.brokers[victim].Metadata(added[0].Name).ControllerEpoch
	k.active, k.standby = k.standby, old
	k.cost(c, takeover, func(node *regent.Node) error {
		if node.Metadata(added[0].Name).ControllerEpoch <= epoch {
			return fmt.Errorf("it has heard only of controller epoch %d", epoch)
		}
		return nil
	}, func() {
		old.halt()
		commit(k.t, k.session, coord.Delete(layout.Controller, coord.AnyVersion), coord.Delete(old.registration(), coord.AnyVersion))
	})
	old.start()
}

// condition returns an error while a broker does not show it.
type condition func(*regent.Node) error

func (k *crowd) listed(ids ...cluster.BrokerID) condition {
	return func(node *regent.Node) error {
		for _, id := range ids {
			if _, ok := node.Broker(id); !ok {
				return fmt.Errorf("it does not list broker %d", id)
			}
		}
		return nil
	}
}

func (k *crowd) reached(topics []cluster.Topic, g goal) condition {
	names := measure.Names(topics)
	return func(node *regent.Node) error {
		for _, tp := range names {
			if p, err := node.Partition(tp); err != nil || !g(tp.Topic, &p) {
				return fmt.Errorf("it has %v as %+v", tp, p)
			}
		}
		return nil
	}
}

func (k *crowd) await(holds condition) {
	for id, node := range k.brokers {
		kafkatest.Await(k.t, fmt.Sprint("broker ", id, " is up to date"), func() error { return holds(node) })
	}
}

// cost counts from the trigger until every broker shows the result, and the controller has been quiet
// for long enough to have stored its report.
func (k *crowd) cost(c run, w work, result condition, trigger func()) {
	before := k.quietUsage()
	stop := k.profile(c, w)
	trigger()
	k.await(result)
	after := k.quietUsage()
	stop()
	c.record(bytesOf(w), after.bytes-before.bytes)
	c.record(cpuOf(w), after.cpu-before.cpu)
}

func (k *crowd) quietUsage() usage {
	const span, keepAlives = 1200 * time.Millisecond, 300
	for began, before := time.Now(), usageOf(k.t, k.active.pid()); ; {
		time.Sleep(span)
		now := usageOf(k.t, k.active.pid())
		if now.bytes-before.bytes <= keepAlives {
			return now
		}
		require.Less(k.t, time.Since(began), patience, "the controller is never quiet")
		before = now
	}
}

// usage is what a process has sent and received, and its seconds of CPU.
type usage struct{ bytes, cpu float64 }

// usageOf reads the scheduler's clock, since a small cluster's work takes less than one tick of [cpuTime].
func usageOf(t testing.TB, pid int) (u usage) {
	fields := func(path string) []string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return strings.Fields(string(text))
	}
	counts := fields(fmt.Sprintf("/proc/%d/io", pid))
	u.bytes = number(t, counts[1]) + number(t, counts[3])
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	require.NoError(t, err)
	require.NotEmpty(t, threads, "this kernel does not show its scheduler's clock")
	for _, path := range threads {
		u.cpu += number(t, fields(path)[0]) / 1e9
	}
	return u
}
