//go:build linux

package kv_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/examples/internal/program"
	"github.com/regent/regent/examples/kv"
	"github.com/regent/regent/internal/faultproxy"
	"github.com/regent/regent/internal/testserver"
)

type node struct {
	*program.Process
	id                           cluster.BrokerID
	dir, http, listen, advertise string
	link                         *faultproxy.Proxy // from the controller and from witnesses
	held                         bool              // that link
	flags                        []string
}

func (n *node) hold() { n.held = true; n.link.HoldRequests() }
func (n *node) heal() { n.held = false; n.link.Heal() }

// openLink has the advertised address lead to the node. A closed link looks like a crash.
func (n *node) openLink(t *testing.T) {
	var err error
	n.link, err = faultproxy.At(n.advertise, n.listen)
	require.NoError(t, err)
	t.Cleanup(n.link.Close)
}

// world is kv processes on a real store, and all that was asked of them.
type world struct {
	t           *testing.T
	ctx         context.Context
	binary, url string
	partitions  int
	nodes       []*node
	store       *coord.Store // the first
	admin       *client.Client
	transport   *http.Transport
	history     history
	serial      atomic.Int64
}

func emptyWorld(t *testing.T, kind testserver.Kind, binary string) *world {
	server := testserver.Shared(t, kind)
	root := server.FreshRoot()
	w := &world{
		t: t, ctx: t.Context(), binary: binary, url: server.URLAt(root), store: server.OpenAt(t, root),
		transport: &http.Transport{MaxIdleConnsPerHost: 16}, history: history{began: time.Now()},
	}
	t.Cleanup(w.transport.CloseIdleConnections)
	var err error
	w.admin, err = client.Connect(w.ctx, w.store, client.Config{Timeout: 10 * time.Second})
	require.NoError(t, err)
	t.Cleanup(func() { _ = w.admin.Close() })
	return w
}

// add starts a node with the next id, from 0.
func (w *world) add(flags ...string) {
	t := w.t
	n := &node{id: cluster.BrokerID(len(w.nodes)), dir: t.TempDir(), http: testserver.FreeAddr(t), listen: testserver.FreeAddr(t), advertise: testserver.FreeAddr(t), flags: flags}
	w.nodes = append(w.nodes, n)
	w.start(n)
}

// newWorld has four nodes, whose replicas the test places itself.
func newWorld(t *testing.T, kind testserver.Kind, binary string) *world {
	w := emptyWorld(t, kind, binary)
	for range 4 {
		// With a long limit for silence, a held link delays what a node hears, and takes nothing from it.
		w.add("-session-timeout", "2s", "-fail-after", "10m", "-max-lag", "1s")
	}
	w.await("the end of balancing", func(*client.Description) bool {
		_, err := w.admin.SetBalancer(w.ctx, cluster.BalancerPolicy{Mode: cluster.BalancerOff})
		return err == nil
	})
	w.await("the topic", func(*client.Description) bool {
		_, err := w.admin.CreateTopic(w.ctx, cluster.NewTopic{
			Name: kv.Topic, Assignment: slices.Repeat([][]cluster.BrokerID{{0, 1, 2}}, kv.Partitions),
			Settings: cluster.Settings{cluster.SettingMinISR: "2"},
		})
		return err == nil || errors.Is(err, cluster.ErrTopicExists)
	})
	return w
}

func (w *world) start(n *node) {
	n.openLink(w.t)
	args := []string{"-store", w.url, "-id", fmt.Sprint(n.id), "-dir", n.dir, "-http", n.http, "-listen", n.listen, "-advertise", n.advertise}
	n.Process = program.Start(w.t, exec.Command(w.binary, append(args, n.flags...)...), syscall.SIGKILL)
}

// await returns the first state of the cluster in which a condition holds.
func (w *world) await(what string, holds func(*client.Description) bool) *client.Description {
	w.t.Helper()
	for deadline := time.Now().Add(program.Patience); ; time.Sleep(100 * time.Millisecond) {
		d, err := w.admin.Describe(w.ctx)
		if err == nil && holds(d) {
			return d
		}
		if time.Now().After(deadline) {
			w.t.Fatalf("waited in vain for %s: %v\n%+v", what, err, d)
		}
	}
}

func everyPartition(holds func(*cluster.Partition) bool) func(*client.Description) bool {
	return func(d *client.Description) bool {
		return len(d.Topics) == 1 && len(d.Topics[0].Partitions) == kv.Partitions && d.Controller != cluster.NoBroker &&
			!slices.ContainsFunc(d.Topics[0].Partitions, func(p cluster.Partition) bool { return !holds(&p) })
	}
}

func (w *world) awaitWhole() *client.Description {
	w.t.Helper()
	return w.await("full ISRs", everyPartition(func(p *cluster.Partition) bool {
		return !client.Offline(p) && !client.UnderReplicated(p) && !client.Moving(p)
	}))
}

// cast returns the controller, and the other nodes with those that hold replicas first.
func (w *world) cast() (controller *node, others []*node) {
	d := w.awaitWhole()
	for _, n := range w.nodes {
		switch {
		case n.id == d.Controller:
			controller = n
		case slices.Contains(d.Topics[0].Partitions[0].Replicas, n.id):
			others = slices.Insert(others, 0, n)
		default:
			others = append(others, n)
		}
	}
	return controller, others
}

// assign starts to move every partition to the nodes.
func (w *world) assign(nodes ...*node) (replicas []cluster.BrokerID, err error) {
	for _, n := range nodes {
		replicas = append(replicas, n.id)
	}
	var plan []cluster.Move
	for p := range cluster.PartitionID(kv.Partitions) {
		plan = append(plan, cluster.Move{TopicPartition: cluster.TopicPartition{Topic: kv.Topic, Partition: p}, Replicas: replicas})
	}
	_, err = w.admin.Reassign(w.ctx, plan, client.Pace{})
	return replicas, err
}

// freeController deposes a controller that nobody can reach. On a busy machine, any
// node may become controller at any time.
func (w *world) freeController(d *client.Description) {
	if d.Controller != cluster.NoBroker && w.nodes[d.Controller].held {
		_, _, _ = w.admin.ElectController(w.ctx)
	}
}

// place returns once every partition rests on the nodes, and is led by the first.
func (w *world) place(nodes ...*node) {
	w.t.Helper()
	var replicas []cluster.BrokerID
	placed := everyPartition(func(p *cluster.Partition) bool { return slices.Equal(p.Replicas, replicas) && p.Leader == nodes[0].id })
	w.await("a placement", func(d *client.Description) bool {
		if placed(d) {
			return true
		}
		w.freeController(d)
		var err error
		if replicas, err = w.assign(nodes...); err == nil {
			_, err = w.admin.ElectLeaders(w.ctx, cluster.PreferredElection)
		}
		if err != nil {
			w.t.Log("placing:", err)
		}
		return false
	})
}

func (w *world) newWrite(key string) op {
	return op{write: true, key: key, value: fmt.Sprint(w.serial.Add(1))}
}

// route does an operation through the client.
func (w *world) route(ctx context.Context, o op) op {
	c := kv.Client{Cluster: w.admin, Partitions: w.partitions, Transport: w.transport}
	return w.history.record(o, func(o *op) {
		var err error
		if o.write {
			err = c.Put(ctx, o.key, []byte(o.value))
		} else {
			var value []byte
			value, err = c.Get(ctx, o.key)
			o.value = string(value)
		}
		if errors.Is(err, kv.ErrUnknownOutcome) {
			o.outcome = unknown
		} else if err != nil && !errors.Is(err, kv.ErrNotFound) {
			o.outcome = refused
		}
	})
}

// ask does an operation on one node, whether that leads or not.
func (w *world) ask(ctx context.Context, n *node, o op) (_ op, status int) {
	o = w.history.record(o, func(o *op) {
		o.outcome = unknown
		req, _ := http.NewRequestWithContext(ctx, map[bool]string{false: "GET", true: "PUT"}[o.write], "http://"+n.http+"/keys/"+o.key, strings.NewReader(o.value))
		resp, err := w.transport.RoundTrip(req)
		if err != nil {
			return
		}
		defer func() { _ = resp.Body.Close() }()
		body, err := io.ReadAll(resp.Body)
		switch status = resp.StatusCode; {
		case err != nil || status == http.StatusGatewayTimeout:
		case status == http.StatusOK:
			o.outcome, o.value = done, string(body)
		case status == http.StatusNoContent || status == http.StatusNotFound:
			o.outcome = done
		default:
			o.outcome = refused
		}
	})
	return o, status
}

// insist repeats an operation on one node until it is done.
func (w *world) insist(n *node, next func() op) (op, error) {
	ctx, cancel := context.WithTimeout(w.ctx, program.Patience)
	defer cancel()
	for ; ; time.Sleep(20 * time.Millisecond) {
		o, status := w.ask(ctx, n, next())
		if o.outcome == done {
			return o, nil
		}
		if ctx.Err() != nil {
			return o, fmt.Errorf("node %d never did %+v; the last status is %d", n.id, o, status)
		}
	}
}

func (w *world) mustWrite(n *node, key string) {
	w.t.Helper()
	_, err := w.insist(n, func() op { return w.newWrite(key) })
	require.NoError(w.t, err)
}

// load keeps clients busy until stop is called. Some go through the routing and some
// to any node, so deposed leaders are asked too. They contend for a few keys, and one
// writes keys of its own, so that no loss is hidden by a later write.
func (w *world) load() (stop func()) {
	running, cancel := context.WithCancel(w.ctx)
	var clients sync.WaitGroup
	for i := range 7 {
		clients.Go(func() {
			for ; running.Err() == nil; time.Sleep(40 * time.Millisecond) {
				o := op{key: fmt.Sprint("hot", rand.IntN(8))}
				if i == 0 {
					time.Sleep(50 * time.Millisecond)
					o = w.newWrite(fmt.Sprint("once", w.serial.Add(1)))
				} else if rand.IntN(2) == 0 {
					o = w.newWrite(o.key)
				}
				ctx, cancel := context.WithTimeout(running, 3*time.Second)
				if i < 3 {
					w.route(ctx, o)
				} else {
					w.ask(ctx, w.nodes[rand.IntN(len(w.nodes))], o)
				}
				cancel()
			}
		})
	}
	return func() { cancel(); clients.Wait() }
}

// awaitProgress returns once each partition has done new writes and reads for the load.
func (w *world) awaitProgress() {
	w.t.Helper()
	since := int64(time.Since(w.history.began))
	w.await("progress", func(*client.Description) bool {
		kinds := map[string]bool{}
		ops := w.history.where(func(o op) bool { return o.start > since && o.outcome == done })
		for _, o := range ops {
			kinds[fmt.Sprint(kv.PartitionOf(o.key), o.write)] = true
		}
		return len(kinds) == 2*kv.Partitions && len(ops) >= 30
	})
}

// audit reads back from the leader each key that has had an acknowledged write since
// a time.
func (w *world) audit(leader *node, since time.Time) error {
	keys := map[string]bool{}
	for _, o := range w.history.where(func(o op) bool { return o.write && o.outcome == done && o.end >= int64(since.Sub(w.history.began)) }) {
		keys[o.key] = true
	}
	var readers errgroup.Group
	readers.SetLimit(16)
	for key := range keys {
		readers.Go(func() error {
			o, err := w.insist(leader, func() op { return op{key: key} })
			if err == nil && o.value == "" {
				err = fmt.Errorf("%w: key %s", errLost, key)
			}
			return err
		})
	}
	return readers.Wait()
}
