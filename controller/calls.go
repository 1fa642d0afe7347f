package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/core"
	"github.com/regent/regent/internal/publish"
)

// calls holds the requests that the core has yet to answer.
type calls struct {
	maxWaiting int

	mu   sync.Mutex
	last core.RequestID
	open map[core.RequestID]*call
	// Brokers and clients are counted apart, so that clients cannot crowd out an ISR change.
	fromBrokers, fromClients int
}

type call struct {
	class cluster.Class
	// The loop sets reply and receipt before it closes done.
	reply   core.Reply
	receipt publish.Receipt
	done    chan struct{}
}

func newCalls(maxWaiting int) *calls {
	return &calls{maxWaiting: maxWaiting, open: map[core.RequestID]*call{}}
}

func (cs *calls) count(class cluster.Class) *int {
	if class == cluster.ClassMember {
		return &cs.fromBrokers
	}
	return &cs.fromClients
}

// add returns nil if too many requests wait, beside the one that is being served.
func (cs *calls) add(class cluster.Class) (core.RequestID, *call) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if *cs.count(class) > cs.maxWaiting {
		return 0, nil
	}
	*cs.count(class)++
	cs.last++
	cs.open[cs.last] = &call{class: class, done: make(chan struct{})}
	return cs.last, cs.open[cs.last]
}

func (cs *calls) answer(replies []core.Reply, receipt func() publish.Receipt) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, reply := range replies {
		c := cs.open[reply.ID]
		delete(cs.open, reply.ID)
		*cs.count(c.class)--
		if c.reply = reply; c.class == cluster.ClassAdmin {
			c.receipt = receipt()
		}
		close(c.done)
	}
}

// serve runs on the caller's goroutine. An error that it returns for the whole request never
// means that the request had no effect, unless it is ErrBusy.
func (t *term) serve(ctx context.Context, req cluster.Request) (cluster.Response, error) {
	id, c := t.calls.add(req.Class())
	if c == nil {
		return nil, cluster.ErrBusy.Errorf("%d requests are waiting for the controller already", t.cfg.MaxWaitingRequests)
	}
	t.inbox.post(core.Request{ID: id, Body: req})
	var look <-chan time.Time
	if c.class == cluster.ClassAdmin {
		look = time.Tick(time.Second)
	}
	for {
		select {
		case <-c.done:
			if reply, ok := c.reply.Response.(core.BalancerReply); ok {
				return t.completeReply(ctx, reply)
			}
			c.receipt.Await(ctx)
			return c.reply.Response, c.reply.Err
		case <-t.ended:
			return nil, cluster.ErrNotController
		case <-ctx.Done():
			t.inbox.post(core.Abandoned{ID: id})
			return nil, cluster.ErrTimedOut
		case <-look:
			// An operator is told what holds up a request, if waiting will not cure it.
			if trouble := t.meter.snapshot().Trouble; errors.Is(trouble, coord.ErrNoSpace) || errors.Is(trouble, coord.ErrDenied) {
				t.inbox.post(core.Abandoned{ID: id})
				return nil, cluster.ErrTimedOut.Errorf("%v; the controller keeps trying, so the work may still finish", trouble)
			}
		}
	}
}

// completeReply makes the plan that was asked for, if any, outside the loop.
func (t *term) completeReply(ctx context.Context, reply core.BalancerReply) (cluster.Response, error) {
	if reply.Survey != nil {
		plan, err := t.planning.Preview(ctx, reply.Survey)
		if err != nil {
			return nil, cluster.ErrUnknown.Errorf("there is no plan: %v", err)
		}
		reply.Moves = plan.Moves
	}
	return reply.BalancerResponse, nil
}
