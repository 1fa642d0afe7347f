package regenttest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/invariant"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/regenttest/internal/memnet"
)

// The two stores of a migration.
const (
	source = iota
	target
)

// twoStores is a cluster between two memory stores, on virtual time. It checks every write that any
// process makes to either, and every role that a node is given.
type twoStores struct {
	t       *testing.T
	servers [2]*memory.Server
	network memnet.Network
	logs    logTail
	nodes   map[cluster.BrokerID]*tappedNode
	// admin has both stores, and is never killed.
	admin  *client.Client
	ending sync.WaitGroup

	// mu is held across each write, so that the checks see them in the stores' order.
	mu sync.Mutex
	// filled says that a root has a format's node, and phase is that of its transfer.
	filled  [2]bool
	phase   [2]layout.Phase
	checker *invariant.Checker
	epoch   int
	deleted map[string]bool
	// afterWrite is called with the lock held. If it reports true, the write's reply is lost.
	afterWrite func(store int, ops []coord.Op) bool
}

// tappedProcess is a node or a command, with its own way to each store.
type tappedProcess struct {
	stores [2]*coord.Store
	dead   atomic.Bool
}

type tappedNode struct {
	*tappedProcess
	*regent.Node
}

func newTwoStores(t *testing.T) *twoStores {
	w := &twoStores{
		t: t, servers: [2]*memory.Server{memory.NewServer(), memory.NewServer()},
		nodes: map[cluster.BrokerID]*tappedNode{}, checker: invariant.New(), deleted: map[string]bool{},
	}
	t.Cleanup(func() {
		w.ending.Wait()
		time.Sleep(time.Minute) // for messages on their way, which nobody waits for
		if t.Failed() {
			t.Log(strings.Join(w.logs.last(150), ""))
		}
	})
	p := w.process()
	w.admin = w.connect(p, p.stores[target])
	return w
}

func (w *twoStores) logger(name string) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Name: name, Output: &w.logs, TimeFormat: "04:05.000"})
}

func (w *twoStores) process() *tappedProcess {
	p := new(tappedProcess)
	for i, server := range w.servers {
		store := server.Store()
		w.t.Cleanup(func() { _ = store.Close() })
		p.stores[i] = store.Wrap(func(d coord.Driver) coord.Driver { return tapDriver{d, tap{w, p, i}} })
	}
	return p
}

func (w *twoStores) connect(p *tappedProcess, next *coord.Store) *client.Client {
	c, err := client.Connect(w.t.Context(), p.stores[source], client.Config{
		Transport: &w.network, NextStore: next, Timeout: 15 * time.Second, ElectionWait: time.Minute,
	})
	require.NoError(w.t, err)
	w.t.Cleanup(func() { _ = c.Close() })
	return c
}

// tryStart runs a node on the source, with the target as its next store.
func (w *twoStores) tryStart(id cluster.BrokerID, configure func(*regent.Config)) (*regent.Node, error) {
	p := w.process()
	cfg := regent.Config{
		ID: id, Listen: simAddress(id), Transport: &w.network, NextStore: p.stores[target], StorageID: "disk",
		SessionTimeout: 6 * time.Second, FailAfter: 2 * time.Second, Handler: watchedHandler{w, id}, Logger: w.logger(fmt.Sprint(id)),
	}
	if cfg.Controller.DisableAutoRebalance = true; configure != nil {
		configure(&cfg)
	}
	node, err := regent.Start(w.t.Context(), p.stores[source], cfg)
	if err == nil {
		w.nodes[node.ID()] = &tappedNode{p, node}
		w.t.Cleanup(func() { _ = node.Close() })
	}
	return node, err
}

func (w *twoStores) start(id cluster.BrokerID, configure func(*regent.Config)) *regent.Node {
	node, err := w.tryStart(id, configure)
	require.NoError(w.t, err)
	return node
}

// kill leaves the node's sessions to time out.
func (w *twoStores) kill(id cluster.BrokerID) {
	node := w.nodes[id]
	node.dead.Store(true)
	w.ending.Go(func() { _ = node.Close() })
}

func (w *twoStores) phases() [2]layout.Phase {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.phase
}

// onWrite replaces what follows each write.
func (w *twoStores) onWrite(after func(store int, ops []coord.Op) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.afterWrite = after
}

// await polls on virtual time.
func (w *twoStores) await(limit time.Duration, check func() error) {
	w.t.Helper()
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if err := check(); err == nil || time.Since(began) > limit {
			require.NoError(w.t, err, "after %v", limit)
			return
		}
	}
}

func (w *twoStores) describe() *client.Description {
	d, err := w.admin.Describe(w.t.Context())
	require.NoError(w.t, err)
	return d
}

// converged requires every living node to be registered, and to know what the store holds.
func (w *twoStores) converged() error {
	d, err := w.admin.Describe(w.t.Context())
	if err != nil {
		return err
	}
	stored := cluster.Metadata{ClusterID: d.ClusterID, Controller: d.Controller, ControllerEpoch: d.ControllerEpoch}
	for _, t := range d.Topics {
		if !t.Deleting {
			stored.Topics = append(stored.Topics, t.Topic)
		}
	}
	views := map[cluster.BrokerID]cluster.Metadata{}
	for _, b := range d.Brokers {
		if b.Live {
			stored.Brokers = append(stored.Brokers, b.Broker)
		}
	}
	for id, node := range w.nodes {
		if node.dead.Load() {
			continue
		}
		h := node.Health()
		if !h.InSync || h.Problem != nil || !slices.ContainsFunc(stored.Brokers, func(b cluster.Broker) bool { return b.Epoch == node.Epoch() }) {
			return fmt.Errorf("node %d at epoch %d is not in step with the store: %+v", id, node.Epoch(), h)
		}
		views[id] = node.Metadata()
	}
	return invariant.Converged(stored, views)
}

// applied checks a transaction that a store has taken.
func (w *twoStores) applied(store int, ops []coord.Op) {
	for _, op := range ops {
		switch closed := store == source && (w.phase[source] == layout.Stopped || w.phase[source] == layout.Moved); {
		case op.Kind == coord.OpCheck:
		case op.Path == layout.Format:
			transfer, err := layout.DecodeTransfer(op.Data)
			assert.NoError(w.t, err)
			assert.NotEqual(w.t, layout.Moved, w.phase[store], "the switch was written over")
			w.filled[store], w.phase[store] = op.Kind != coord.OpDelete, transfer.Phase
		case closed:
			w.t.Errorf("the source took %v in the phase %s", op, w.phase[source])
		case op.Path == layout.Controller && op.Kind == coord.OpCreate:
			assert.Contains(w.t, []layout.Phase{"", layout.Joining}, w.phase[store], "an election in store %d", store)
		case op.Path == layout.ControllerEpoch && op.Kind == coord.OpSet:
			epoch, _ := strconv.Atoi(string(op.Data))
			assert.Greater(w.t, epoch, w.epoch, "the controller epoch")
			w.epoch = epoch
		}
	}
	if w.filled[target] && w.phase[target] == "" && w.phase[source] != layout.Moved && w.afterWrite != nil {
		w.t.Errorf("there are two clusters: the target is active, and the source is in the phase %q", w.phase[source])
	}
}

// watchedHandler holds no data, and shows each role to the checker.
type watchedHandler struct {
	w  *twoStores
	id cluster.BrokerID
}

func (h watchedHandler) Handle(ctx context.Context, u broker.Update) {
	h.w.mu.Lock()
	for _, c := range u.Changes {
		h.w.deleted[c.Topic] = h.w.deleted[c.Topic] || c.Kind == broker.Delete
		if c.Kind == broker.Lead {
			assert.NoError(h.w.t, h.w.checker.Leader(invariant.Partition{TopicPartition: c.TopicPartition, TopicID: c.TopicID}, h.id, c.LeaderEpoch))
		}
	}
	h.w.mu.Unlock()
	broker.Dataless{}.Handle(ctx, u)
}

// tap is one process's way to one store.
type tap struct {
	w       *twoStores
	process *tappedProcess
	store   int
}

// travel takes a moment, and fails for a process that is dead.
func (t tap) travel() error {
	if time.Sleep(time.Millisecond); t.process.dead.Load() {
		return coord.ErrUnavailable
	}
	return nil
}

type tapDriver struct {
	coord.Driver
	tap
}

func (d tapDriver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	if err := d.travel(); err != nil {
		return nil, err
	}
	conn, err := d.Driver.Dial(ctx, cfg)
	return tapConn{conn, d.tap}, err
}

type tapConn struct {
	coord.Conn
	tap
}

// Info allows the fewest operations that a store may, so that a copy takes several transactions.
func (c tapConn) Info() coord.ConnInfo {
	info := c.Conn.Info()
	info.Limits.MaxOps = 32
	return info
}

func (c tapConn) Heartbeat(ctx context.Context) error {
	if err := c.travel(); err != nil {
		return err
	}
	return c.Conn.Heartbeat(ctx)
}

func (c tapConn) End(ctx context.Context) error {
	if err := c.travel(); err != nil {
		return err
	}
	return c.Conn.End(ctx)
}

func (c tapConn) Get(ctx context.Context, paths []string) ([]coord.Node, error) {
	nodes, err := c.Conn.Get(ctx, paths)
	return nodes, errors.Join(err, c.travel()) // So a process always acts on the past.
}

func (c tapConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	if err := c.travel(); err != nil {
		return nil, err
	}
	c.w.mu.Lock()
	defer c.w.mu.Unlock()
	results, err := c.Conn.Commit(ctx, ops)
	if err != nil || !slices.ContainsFunc(ops, func(op coord.Op) bool { return op.Kind != coord.OpCheck }) {
		return results, err
	}
	if c.w.applied(c.store, ops); c.w.afterWrite != nil && c.w.afterWrite(c.store, ops) || c.process.dead.Load() {
		return nil, coord.ErrUnknownOutcome
	}
	return results, nil
}
