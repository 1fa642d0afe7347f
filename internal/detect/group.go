package detect

import (
	"context"
	"slices"
	"sync"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/verdict"
)

// Group watches every node of a cluster, as the controller does.
type Group struct {
	d        *Detector
	ctx      context.Context
	report   func(verdict.Observation)
	watchers sync.WaitGroup
	// stops has one for each process that is watched. It belongs to the caller of Set.
	stops map[cluster.ProcessID]context.CancelFunc

	mu      sync.Mutex
	nodes   []cluster.Broker
	crashed map[cluster.ProcessID]bool
}

// Group returns a group without nodes. report is called from any goroutine, and must not block.
func (d *Detector) Group(ctx context.Context, report func(verdict.Observation)) *Group {
	return &Group{d: d, ctx: ctx, report: report, crashed: map[cluster.ProcessID]bool{}}
}

// Set replaces the nodes. Only those that detect failures themselves are watched. This node is
// too, since its own updates go to the address that it advertises.
func (g *Group) Set(nodes []cluster.Broker) {
	g.mu.Lock()
	defer g.mu.Unlock()
	stops := map[cluster.ProcessID]context.CancelFunc{}
	for _, node := range nodes {
		if !Detects(g.d.self) || !Detects(node) {
			continue
		}
		if stops[node.Process] = g.stops[node.Process]; stops[node.Process] == nil {
			ctx, stop := context.WithCancel(g.ctx)
			stops[node.Process] = stop
			g.watchers.Go(func() { g.watch(ctx, node) })
		}
	}
	for process, stop := range g.stops {
		if stops[process] == nil {
			stop()
		}
	}
	g.nodes, g.stops = nodes, stops
}

func (g *Group) watch(ctx context.Context, node cluster.Broker) {
	defer g.setCrashed(node.Process, false)
	g.d.Watch(ctx, node, g.peers, func(o verdict.Observation) {
		g.setCrashed(node.Process, o.Finding == cluster.Crashed && o.Given())
		g.report(o)
	})
}

func (g *Group) setCrashed(process cluster.ProcessID, crashed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if delete(g.crashed, process); crashed {
		g.crashed[process] = true
	}
}

func (g *Group) peers(context.Context) ([]cluster.Broker, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(g.nodes), func(b cluster.Broker) bool { return g.crashed[b.Process] }), nil
}

// Close ends the watchers, and waits for them.
func (g *Group) Close() {
	g.Set(nil)
	g.watchers.Wait()
}
