package controller

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/detect"
	"github.com/regent/regent/internal/metastore"
	"github.com/regent/regent/internal/verdict"
)

// standby watches the active controller while this node is a candidate, and deposes one
// that has failed. The election then runs as it would at the end of that node's session.
type standby struct {
	cfg      Config
	session  *metastore.Session
	detector *detect.Detector
	// wasCutOff says that this node has once resigned for not reaching the others. It then
	// deposes only a controller that has answered it before.
	wasCutOff bool
}

// run watches one controller after another, until ctx ends.
func (s standby) run(ctx context.Context) {
	changed := make(chan struct{}, 1)
	notify := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	if !persist(ctx, func() error { return s.session.WatchIncumbent(ctx, notify) }) {
		return
	}
	var watched metastore.Incumbent
	stop := func() {}
	defer func() { stop() }()
	for {
		var now metastore.Incumbent
		if !persist(ctx, func() (err error) { now, err = s.session.Incumbent(ctx); return err }) {
			return
		}
		if !now.Is(watched) {
			stop()
			watched, stop = now, inBackground(ctx, func(ctx context.Context) { s.watch(ctx, now) })
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func (s standby) watch(ctx context.Context, incumbent metastore.Incumbent) {
	if !detect.Detects(incumbent.Broker) || incumbent.Process == s.cfg.Self.Process {
		return
	}
	stop, mayJudge := func() {}, !s.wasCutOff
	defer func() { stop() }()
	s.detector.Watch(ctx, incumbent.Broker, s.peers, func(o verdict.Observation) {
		// An answer calls off a verdict that still waits for the store.
		stop()
		mayJudge = mayJudge || o.Finding == cluster.Answers
		// The witnesses are a sample of the cluster, beside this node and the controller.
		if f := o.Amid(o.Mute+1, o.Asked+2).Failure(s.cfg.Self.ID); f.Verdict && mayJudge {
			f.Time = time.Now().Truncate(time.Millisecond)
			stop = inBackground(ctx, func(ctx context.Context) { s.depose(ctx, incumbent, f) })
		}
	})
}

var errJudged = errors.New("a verdict stands against this node")

// peers refuses a node that counts as failed itself. Two nodes that nobody can reach would
// otherwise depose each other in turn.
func (s standby) peers(ctx context.Context) ([]cluster.Broker, error) {
	roster, err := s.session.Roster(ctx)
	if roster.Failures[s.cfg.Self.ID].Verdict {
		return nil, errJudged
	}
	return slices.DeleteFunc(roster.Nodes, func(b cluster.Broker) bool {
		f := roster.Failures[b.ID]
		return f.Verdict && f.Finding == cluster.Crashed
	}), err
}

func (s standby) depose(ctx context.Context, incumbent metastore.Incumbent, f cluster.Failure) {
	persist(ctx, func() error {
		deposed, err := s.session.Depose(ctx, incumbent, f)
		if deposed {
			s.cfg.Logger.Warn("deposed the controller", "broker", f.Broker, "address", f.Address, "evidence", f.Evidence, "witness", f.Witness)
		}
		return err
	})
}

// persist repeats a call until it succeeds. It reports false if ctx or the session ends first.
func persist(ctx context.Context, call func() error) bool {
	for pause := new(backoff.Backoff); ; {
		if err := call(); err == nil || errors.Is(err, coord.ErrExpired) || !pause.Wait(ctx) {
			return err == nil
		}
	}
}

// inBackground starts work, and returns what ends it and waits for it.
func inBackground(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}
