package controller

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/core"
	"github.com/regent/regent/internal/detect"
	"github.com/regent/regent/internal/metastore"
)

// Controller is one candidate for controller.
//
// Deprecated: regent.Start runs one, and no other program needs to. It keeps working.
type Controller struct {
	cfg   Config
	meter *meter
	// term is nil while this node is not the controller.
	term atomic.Pointer[term]
	// lostTerm is when this node last resigned or was deposed, and cutOff when it last resigned
	// for being cut off. Both belong to Run.
	lostTerm, cutOff time.Time
}

// New checks cfg and returns a candidate that has not yet run.
//
// Deprecated: regent.Start calls it, and no other program needs to. It keeps working.
func New(cfg Config) (*Controller, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	return &Controller{cfg: cfg, meter: newMeter()}, nil
}

// Run campaigns and serves as controller, session after session, until ctx ends or the
// sessions are closed. The claim is left to end with its session, so that the node's broker
// and its controller leave in one step.
func (c *Controller) Run(ctx context.Context) {
	store := metastore.New(c.cfg.Sessions)
	for pause := new(backoff.Backoff); ctx.Err() == nil; {
		var won *metastore.Term
		session, err := store.Session(ctx)
		if errors.Is(err, coord.ErrClosed) {
			return
		} else if err == nil {
			won, err = c.campaign(ctx, store, session)
		}
		if err == nil && c.serveTerm(ctx, won) {
			pause.Reset()
		} else {
			pause.Wait(ctx)
		}
	}
}

const (
	// A node that has lost its term within lastInLineFor, or that others cannot reach, lets
	// the other candidates try first for yieldFor.
	lastInLineFor = time.Minute
	yieldFor      = 500 * time.Millisecond
	// One that has resigned for being cut off yields as long again, and does not resign again,
	// for resignPause. Nodes that are all cut off would otherwise take turns for ever.
	resignPause = 10 * time.Minute
)

// campaign waits until this node has won, and meanwhile watches whoever holds the claim.
func (c *Controller) campaign(ctx context.Context, store *metastore.Store, session *metastore.Session) (*metastore.Term, error) {
	self := c.cfg.Self
	candidate := metastore.Candidate{Self: self, MaxBatch: c.cfg.MaxBatch, Trouble: c.meter.setTrouble, Yield: func() {}, Logger: c.cfg.Logger}
	if detect.Detects(self) {
		defer inBackground(ctx, standby{c.cfg, session, detect.New(self, c.cfg.Transport), !c.cutOff.IsZero()}.run)()
		candidate.Yield = func() {
			failures, _ := session.Failures(ctx, self) // The election meets the same error, and reports it.
			if len(failures) > 0 || time.Since(c.lostTerm) < lastInLineFor {
				backoff.Sleep(ctx, yieldFor)
			}
			if time.Since(c.cutOff) < resignPause {
				backoff.Sleep(ctx, yieldFor)
			}
		}
	}
	return store.Campaign(ctx, session, candidate)
}

// serveTerm serves one term, and reports whether the node got as far as being active.
func (c *Controller) serveTerm(ctx context.Context, won *metastore.Term) bool {
	t := newTerm(c.cfg, c.meter, won)
	defer func() { t.stopPlanning() }() // A long plan must not hold up the resignation below.
	t.mayResign = time.Since(c.cutOff) > resignPause
	c.term.Store(t)
	cause := t.run()
	c.term.Store(nil)
	if !errors.Is(cause, coord.ErrExpired) {
		c.lostTerm = time.Now()
	}
	if errors.Is(cause, core.ErrCutOff) {
		c.cutOff = time.Now()
	}
	wasActive := c.meter.endTerm()
	if ctx.Err() == nil {
		c.cfg.Logger.Info("resigned as controller", "epoch", won.Epoch(), "cause", cause)
		ctx, cancel := context.WithTimeout(ctx, won.SessionTimeout())
		defer cancel()
		if err := won.Resign(ctx); err != nil {
			c.cfg.Logger.Debug("could not remove the claim; the next campaign will", "error", err)
		}
	}
	return wasActive
}

// Serve answers the requests whose class is for the controller. It refuses with
// [cluster.ErrNotController] unless this node is the active one.
func (c *Controller) Serve(ctx context.Context, _ cluster.Peer, req cluster.Request) (cluster.Response, error) {
	t := c.term.Load()
	if t == nil || !t.store.Live() {
		return nil, cluster.ErrNotController
	}
	return t.serve(ctx, req)
}

// Stats returns the controller's present figures.
func (c *Controller) Stats() Stats {
	stats := c.meter.snapshot()
	if t := c.term.Load(); t != nil && stats.Active && t.store.Live() {
		stats.QueueSize, stats.DownSince = stats.QueueSize+t.inbox.size(), maps.Clone(stats.DownSince)
	} else {
		stats.Active, stats.Epoch, stats.QueueSize, stats.Census, stats.DownSince = false, 0, 0, Census{}, nil
	}
	return stats
}
