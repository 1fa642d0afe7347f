package controller

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// Controller is one candidate for the office.
type Controller struct {
	cfg   Config
	meter *meter
	// reign is nil while this node is not the controller.
	reign atomic.Pointer[reign]
}

// New checks cfg and returns a candidate that has not yet run.
func New(cfg Config) (*Controller, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	return &Controller{cfg: cfg, meter: newMeter()}, nil
}

// Run campaigns and governs, session after session, until ctx ends or the
// sessions are closed. The claim is left to end with its session, so that the
// node's broker and its controller leave in one step.
func (c *Controller) Run(ctx context.Context) {
	election := coord.Election{
		Claim:   layout.Controller,
		Counter: layout.Counter(),
		Data: func() []byte {
			return layout.EncodeClaim(layout.Claim{Broker: c.cfg.Self.ID, Endpoints: c.cfg.Self.Endpoints}, time.Now())
		},
		Judge:  layout.JudgeClaim,
		Report: c.meter.setTrouble,
		Logger: c.cfg.Logger,
	}
	for failures := 0; backOff(ctx, failures) == nil; {
		session, err := c.cfg.Sessions.Session(ctx)
		if errors.Is(err, coord.ErrClosed) {
			return
		}
		var term *coord.Term
		if err == nil {
			term, err = election.Campaign(ctx, session)
		}
		if err != nil {
			failures++
			continue
		}
		if c.govern(ctx, session, term) {
			failures = 0
		} else {
			failures++
		}
	}
}

// govern serves one term, and reports whether it got as far as taking office.
func (c *Controller) govern(ctx context.Context, session *coord.Session, term *coord.Term) bool {
	r := newReign(c.cfg, c.meter, session, term)
	c.reign.Store(r)
	cause := r.run()
	c.reign.Store(nil)
	c.meter.resign()
	if ctx.Err() == nil {
		r.log.Info("resigned as controller", "epoch", r.epoch(), "cause", cause)
		resignCtx, cancel := context.WithTimeout(ctx, session.Timeout())
		defer cancel()
		if err := term.Resign(resignCtx); err != nil {
			r.log.Debug("could not remove the claim; the next campaign will", "error", err)
		}
	}
	return r.inOffice.Load()
}

// Serve answers the requests whose class is for the controller. It refuses with
// [cluster.ErrNotController] unless this node is the active one.
func (c *Controller) Serve(ctx context.Context, _ cluster.Peer, req cluster.Request) (cluster.Response, error) {
	r := c.reign.Load()
	if r == nil || !r.sessionLive() {
		return nil, cluster.ErrNotController
	}
	return r.submit(ctx, req)
}

// Stats returns the controller's present figures.
func (c *Controller) Stats() Stats {
	stats := c.meter.snapshot()
	if r := c.reign.Load(); r != nil && r.inOffice.Load() && r.sessionLive() {
		stats.Active, stats.Epoch, stats.QueueSize = true, r.epoch(), r.events.size()
	} else {
		stats.Census = Census{}
	}
	return stats
}

// backOff waits longer the more failures there have been, and not at all after
// none. It fails if ctx ends.
func backOff(ctx context.Context, failures int) error {
	if failures > 0 {
		timer := time.NewTimer(min(10*time.Millisecond<<min(failures, 8), time.Second))
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
