package regenttest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/kafkawire"
	"github.com/regent/regent/regenttest/internal/fault"
)

// process is one run of a node.
type process struct {
	*fault.Process
	id      cluster.BrokerID
	node    atomic.Pointer[regent.Node] // nil until it has started
	service io.Closer                   // from Config.Service, if any
	holder  atomic.Bool                 // it is not controller-only
	crashed atomic.Bool                 // its session is left to time out
	busy    chan struct{}               // holds a token while the handler runs
	gone    chan struct{}               // closed once its goroutines have ended
	err     error                       // what went wrong in ending it; set before gone
}

func closed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

func (p *process) running() bool {
	node := p.node.Load()
	return node != nil && !closed(p.Died()) && !closed(node.Done())
}

// Start starts nodes, all at once, and returns when they have registered. An id
// that has run before comes back on the storage that it had; see [Cluster.Wipe].
func (c *Cluster) Start(ctx context.Context, ids ...cluster.BrokerID) error {
	errs := make([]error, len(ids))
	var wg sync.WaitGroup
	for i, id := range ids {
		wg.Go(func() {
			if err := c.startNode(ctx, id); err != nil {
				errs[i] = fmt.Errorf("start node %d: %w", id, err)
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

func (c *Cluster) startNode(ctx context.Context, id cluster.BrokerID) error {
	if id < 0 {
		return errors.New("the id is negative")
	}
	p, err := c.admit(id)
	if err != nil {
		return err
	}
	return c.launch(ctx, p, c.cfg.Store, c.nodeConfig(id))
}

// admit makes the next process under an id, once the last one has gone.
func (c *Cluster) admit(id cluster.BrokerID) (*process, error) {
	c.mu.Lock()
	last := c.nodes[id]
	c.mu.Unlock()
	if last != nil {
		if node := last.node.Load(); node != nil && closed(node.Done()) {
			last.Die() // it stopped by itself
		}
		if closed(last.Died()) {
			<-last.gone
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return nil, errors.New("the cluster is closed")
	case c.nodes[id] != last || last != nil && !closed(last.gone):
		return nil, errors.New("it is running")
	}
	c.nodes[id] = c.newProcess(id)
	return c.nodes[id], nil
}

// newProcess returns a process that must then be launched.
func (c *Cluster) newProcess(id cluster.BrokerID) *process {
	c.alive.Add(1)
	return &process{Process: c.world.NewProcess(id), id: id, busy: make(chan struct{}, 1), gone: make(chan struct{})}
}

func (c *Cluster) nodeConfig(id cluster.BrokerID) regent.Config {
	cfg := regent.Config{ID: id, Listen: "127.0.0.1:0", Logger: c.cfg.Logger.Named(fmt.Sprint("node-", id))}
	if id >= FirstController {
		cfg.Role = regent.RoleController
	} else {
		if c.cfg.Controllers > 0 {
			cfg.Role = regent.RoleBroker
		}
		d := c.disk(id)
		cfg.StorageID = d.id
		if c.cfg.Handler != nil {
			cfg.Handler = c.cfg.Handler(id)
		} else if c.cfg.Service == nil {
			cfg.ClusterID, cfg.Replicas = d.contents()
			cfg.Handler = recorder{d, &broker.Dataless{Admit: c.admitted}}
		}
	}
	if c.cfg.Configure != nil {
		c.cfg.Configure(&cfg)
	}
	return cfg
}

// launch starts a node as p, and sees to its end.
func (c *Cluster) launch(ctx context.Context, p *process, store *coord.Store, cfg regent.Config) error {
	if c.cfg.Service != nil && cfg.Role != regent.RoleController {
		service, err := c.cfg.Service(&cfg)
		if err != nil {
			p.Die()
			c.cleanUp(p, p.Store(store, c.cfg.lease))
			return err
		}
		p.service = service
	}
	switch {
	case cfg.Transport != nil:
	case c.cfg.TCP:
		cfg.Transport = kafkawire.New(kafkawire.Config{
			TLS: cfg.TLS, NodeIdentities: cfg.NodeIdentities, AdminIdentities: cfg.AdminIdentities, Limits: kafkawire.Limits(cfg.Limits), Logger: cfg.Logger,
		})
		cfg.TLS, cfg.NodeIdentities, cfg.AdminIdentities, cfg.Limits = nil, nil, nil, regent.Limits{}
	default:
		cfg.Transport = c.network
	}
	cfg.Transport, cfg.Layout = p.Transport(cfg.Transport), cmp.Or(cfg.Layout, c.cfg.Layout)
	if !c.cfg.Deltas {
		cfg.Transport = fault.Without(cfg.Transport, cluster.FeatureDeltas)
	}
	if !c.cfg.DetectFailures {
		cfg.FailAfter, cfg.DisableFailureDetection = 0, true
	}
	p.holder.Store(cfg.Role != regent.RoleController)
	if service := cfg.Handler; service != nil {
		cfg.Handler = broker.HandlerFunc(func(ctx context.Context, u broker.Update) {
			p.busy <- struct{}{}
			defer func() { <-p.busy }()
			if p.Pass(ctx) == nil {
				service.Handle(ctx, u)
			}
		})
	}
	store = p.Store(store, c.cfg.lease)

	ctx, cancel := context.WithTimeout(ctx, c.cfg.Patience)
	defer cancel()
	started := make(chan struct{})
	go func() {
		<-p.Died()
		cancel()
		<-started
		c.cleanUp(p, store)
	}()
	node, err := regent.Start(ctx, store, cfg)
	p.node.Store(node)
	close(started)
	if err != nil {
		p.Die()
		<-p.gone
	}
	return err
}

func (c *Cluster) cleanUp(p *process, store *coord.Store) {
	defer c.alive.Done()
	defer close(p.gone)
	ctx, cancel := context.WithTimeout(c.ctx, c.cfg.Patience)
	defer cancel()
	if !p.crashed.Load() {
		p.err = p.Expire(ctx)
	}
	// The dead cannot reach the store, so these report only that.
	if node := p.node.Load(); node != nil {
		_ = node.Close()
	}
	if p.service != nil {
		p.err = errors.Join(p.err, p.service.Close())
	}
	_ = store.Close()
	p.Release()
	// A node does not wait for its handler, but its next run must have the storage to itself.
	select {
	case p.busy <- struct{}{}:
		<-p.busy
	case <-ctx.Done():
		if len(p.busy) > 0 {
			p.err = errors.Join(p.err, fmt.Errorf("the handler of node %d does not return", p.id))
		}
	}
}

// processes returns the latest process of each node, by id.
func (c *Cluster) processes() (all []*process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(c.nodes)) {
		all = append(all, c.nodes[id])
	}
	return all
}

func (c *Cluster) find(ids ...cluster.BrokerID) (found []*process, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range ids {
		if c.nodes[id] == nil {
			return nil, fmt.Errorf("node %d was never started", id)
		}
		found = append(found, c.nodes[id])
	}
	return found, nil
}

// Node returns the running node with the id, or nil. Stop it through the
// cluster, and not through its own methods.
func (c *Cluster) Node(id cluster.BrokerID) *regent.Node {
	if found, err := c.find(id); err == nil && found[0].running() {
		return found[0].node.Load()
	}
	return nil
}

// Running lists the nodes that have started and not stopped, paused ones included.
func (c *Cluster) Running() (ids []cluster.BrokerID) {
	for _, p := range c.processes() {
		if p.running() {
			ids = append(ids, p.id)
		}
	}
	return ids
}

// Kill stops nodes as SIGKILL would, all at one moment, and ends their sessions
// without waiting for the timeout. A node that has stopped is left as it is.
func (c *Cluster) Kill(ctx context.Context, ids ...cluster.BrokerID) error {
	return c.stop(ctx, ids, false)
}

// Crash is [Cluster.Kill], but leaves the sessions for the store to time out.
func (c *Cluster) Crash(ctx context.Context, ids ...cluster.BrokerID) error {
	return c.stop(ctx, ids, true)
}

func (c *Cluster) stop(ctx context.Context, ids []cluster.BrokerID, crash bool) error {
	found, err := c.find(ids...)
	for _, p := range found {
		p.crashed.Store(crash)
	}
	kill(found)
	for _, p := range found {
		select {
		case <-p.gone:
			err = errors.Join(err, p.err)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}

func kill(processes []*process) {
	for _, p := range processes {
		p.SetPaused(true) // so that none sees another die
	}
	for _, p := range processes {
		p.Die()
	}
}

// Shutdown stops a node gracefully, and returns the partitions that it could
// not hand over.
func (c *Cluster) Shutdown(ctx context.Context, id cluster.BrokerID) ([]cluster.TopicPartition, error) {
	node := c.Node(id)
	if node == nil {
		return nil, fmt.Errorf("node %d is not running", id)
	}
	bounded, cancel := context.WithTimeout(ctx, c.cfg.Patience)
	defer cancel()
	remaining, err := node.Shutdown(bounded)
	return remaining, errors.Join(err, c.Kill(ctx, id))
}

// Pause holds nodes as SIGSTOP would. One that stays paused for its session
// timeout loses its session.
func (c *Cluster) Pause(ids ...cluster.BrokerID) error { return c.setPaused(ids, true) }

// Resume lets paused nodes go on.
func (c *Cluster) Resume(ids ...cluster.BrokerID) error { return c.setPaused(ids, false) }

func (c *Cluster) setPaused(ids []cluster.BrokerID, paused bool) error {
	found, err := c.find(ids...)
	for _, p := range found {
		p.SetPaused(paused)
	}
	return err
}

// Expire ends the nodes' sessions at the store. A node that is not paused
// notices at once, and registers again.
func (c *Cluster) Expire(ctx context.Context, ids ...cluster.BrokerID) error {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.Patience)
	defer cancel()
	found, err := c.find(ids...)
	for _, p := range found {
		err = errors.Join(err, p.Expire(ctx))
	}
	return err
}
