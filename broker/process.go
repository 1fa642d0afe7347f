package broker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/metastore"
)

// storeTimeout bounds the store's work for one step of a start, or for one request.
const storeTimeout = 10 * time.Second

// process is what all parts of a running broker share: who it is, how long it
// lives, and its way to the store. Its fields are fixed once it has registered.
type process struct {
	self      cluster.Broker
	clusterID string
	log       hclog.Logger
	store     *metastore.Store
	ctx       context.Context
	stop      context.CancelCauseFunc
}

// fail stops the broker for good.
func (p *process) fail(err error) {
	if p.ctx.Err() == nil {
		p.log.Error("the broker cannot go on", "error", err)
		p.stop(err)
	}
}

// fatal returns why the broker stopped by itself, if it did.
func (p *process) fatal() error {
	if err := context.Cause(p.ctx); !errors.Is(err, ErrStopped) {
		return err
	}
	return nil
}

// storeStep is work on one session of the store, which is safe to repeat.
type storeStep func(context.Context, *metastore.Session) error

func (p *process) onSession(ctx context.Context, step storeStep) error {
	s, err := p.store.Session(ctx)
	if err != nil {
		return err
	}
	return step(ctx, s)
}

// attempt runs step, and again after an outage, for at most storeTimeout.
func (p *process) attempt(ctx context.Context, step storeStep) error {
	ctx, release := bound(ctx, p.ctx, storeTimeout)
	defer release()
	var paused error
	for pause := new(backoff.Backoff); ; {
		err := p.onSession(ctx, step)
		if !metastore.IsOutage(err) || errors.Is(err, coord.ErrClosed) {
			return err
		}
		if errors.Is(err, metastore.ErrPaused) {
			paused = err
		}
		if !pause.Wait(ctx) {
			return cmp.Or(paused, err) // The try that runs out of time may not say what held up the others.
		}
	}
}

// work runs step after each signal, and again while it fails, until the broker stops.
func (p *process) work(task string, wake signal, step storeStep) {
	for wake.wait(p.ctx) {
		var pause backoff.Backoff
		for logged := ""; ; {
			err := p.onSession(p.ctx, step)
			if err == nil || p.ctx.Err() != nil {
				break
			}
			// The session logs its own outages.
			if !metastore.IsOutage(err) && err.Error() != logged {
				logged = err.Error()
				p.log.Warn("work in the store failed and will be tried again", "task", task, "error", err)
			}
			if !pause.Wait(p.ctx) {
				return
			}
		}
	}
}

// withDeadline gives ctx a deadline if it has none, and ends it with the broker.
func (p *process) withDeadline(ctx context.Context) (context.Context, func()) {
	limit := defaultTimeout
	if deadline, ok := ctx.Deadline(); ok {
		limit = time.Until(deadline)
	}
	return bound(ctx, p.ctx, limit)
}
