package controller

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/core"
	"github.com/regent/regent/internal/detect"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/metastore"
	"github.com/regent/regent/internal/planning"
	"github.com/regent/regent/internal/publish"
	"github.com/regent/regent/internal/verdict"
)

// term joins the core to the store and the nodes, from an election until this node is deposed.
type term struct {
	cfg      Config
	meter    *meter
	store    *metastore.Term
	inbox    *inbox
	calls    *calls
	planning *planning.Runner
	// stopPlanning waits for the planner. It belongs to the goroutine that calls run.
	stopPlanning func()
	// mayResign lets the core end the term if this node is cut off.
	mayResign bool
	// ended is closed when the loop has returned.
	ended chan struct{}
}

func newTerm(cfg Config, m *meter, store *metastore.Term) *term {
	return &term{stopPlanning: func() {}, planning: planning.New(cfg.Self, cfg.Transport, cfg.Planner), cfg: cfg, meter: m, store: store, inbox: newInbox(), calls: newCalls(cfg.MaxWaitingRequests), ended: make(chan struct{})}
}

// run is the event loop. It returns why the term ended.
func (t *term) run() error {
	ctx := t.store.Context()
	cached := t.cfg.Hint()
	publisher := publish.New(ctx, publish.Config{Self: t.cfg.Self, Transport: t.cfg.Transport, Cached: cached, Report: t.inbox.post, Logger: t.cfg.Logger})
	defer publisher.Close()
	watchers := detect.New(t.cfg.Self, t.cfg.Transport).Group(ctx, func(o verdict.Observation) { t.inbox.post(core.Observed(o)) })
	defer watchers.Close()
	defer close(t.ended)
	if err := t.store.Watch(func(key meta.Key) { t.inbox.post(core.Changed(key)) }); err != nil {
		return err
	}
	logic := core.New(t.coreConfig(cached))
	for {
		// A controller whose session is in doubt decides nothing.
		if err := t.store.AwaitLive(); err != nil {
			return err
		}
		events, waited := t.inbox.take()
		began := time.Now()
		out, err := t.step(logic, began, events)
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if out.Err != nil {
			if !errors.Is(out.Err, core.ErrCutOff) {
				t.cfg.Logger.Error("the controller has found a bug in itself, and starts afresh", "error", out.Err)
			}
			return out.Err
		}
		// The store now holds all that the step has decided, so the nodes may hear of it.
		if out.Update != nil {
			publisher.Publish(out.Update)
			watch(watchers, out.Update.Recipients)
		}
		if out.Survey != nil {
			t.stopPlanning() // The last survey has been answered.
			t.stopPlanning = inBackground(ctx, func(ctx context.Context) { t.plan(ctx, out.Survey) })
		}
		t.meter.stepped(out, waited, time.Since(began), logic.Figures())
		t.calls.answer(out.Replies, publisher.Receipt)
		if out.Idle {
			t.inbox.wait(ctx, out.Wake)
		}
	}
}

// step runs one step of the core, and carries out each read and write that it asks for.
func (t *term) step(logic *core.Controller, now time.Time, events []core.Event) (core.Output, error) {
	out := logic.Step(now, events)
	for {
		t.log(out.Log)
		if out.Call == nil {
			return out, nil
		}
		if err := t.store.Do(out.Call); err != nil {
			return out, err
		}
		out = logic.Resume(time.Now())
	}
}

func (t *term) plan(ctx context.Context, survey *core.Survey) {
	if made, err := t.planning.Answer(ctx, survey); err == nil {
		t.inbox.post(made)
	}
}

func watch(watchers *detect.Group, recipients []core.Recipient) {
	if recipients == nil {
		return
	}
	nodes := make([]cluster.Broker, len(recipients))
	for i, to := range recipients {
		nodes[i] = to.Broker
	}
	watchers.Set(nodes)
}

func (t *term) coreConfig(cached cluster.Metadata) core.Config {
	cfg := t.cfg
	return core.Config{
		Self: cfg.Self, Epoch: t.store.Epoch(), Layout: t.store.Layout(), Cached: cached, Random: cfg.Random,
		DetectFailures: detect.Detects(cfg.Self), MayResign: t.mayResign, Balancer: cfg.Balancer,
		AutoRebalance: !cfg.DisableAutoRebalance, RebalanceInterval: cfg.RebalanceInterval, ImbalancePercent: cfg.ImbalancePercent,
		TopicDeletion: !cfg.DisableTopicDeletion, UncleanElection: cfg.UncleanElection,
		DefaultPartitions: cfg.DefaultPartitions, DefaultReplicationFactor: cfg.DefaultReplicationFactor,
		Grace:     cmp.Or(cfg.Grace, t.store.SessionTimeout()),
		Placement: cfg.Placement, Leaders: cfg.Leaders, ValidateSettings: cfg.ValidateSettings,
	}
}

func (t *term) log(lines []core.LogLine) {
	levels := [...]hclog.Level{core.Info: hclog.Info, core.Warn: hclog.Warn, core.Error: hclog.Error}
	for _, line := range lines {
		t.cfg.Logger.Log(levels[line.Level], line.Message, line.Args...)
	}
}
