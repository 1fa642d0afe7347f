package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// hearingPatience is how long the answer to an admin request waits for another
// broker to hear the result.
const hearingPatience = time.Second

// call is a request on its way through the loop.
type call struct {
	ctx context.Context
	req cluster.Request

	// The loop sets these before it closes done.
	resp     cluster.Response
	refusal  error
	channels []*channel
	done     chan struct{}
}

func (c *call) complete(channels map[cluster.BrokerID]*channel) {
	if c.req.Class() == cluster.ClassAdmin {
		c.channels = slices.Collect(maps.Values(channels))
	}
	close(c.done)
}

// submit runs on the caller's goroutine. A refusal that it returns for the whole
// request never means that the request had no effect, unless it is ErrBusy.
func (r *reign) submit(ctx context.Context, req cluster.Request) (cluster.Response, error) {
	c := &call{ctx: ctx, req: req, done: make(chan struct{})}
	if !r.events.postCall(c) {
		return nil, cluster.ErrBusy.Errorf("%d requests are waiting for the controller already", r.cfg.MaxWaitingRequests)
	}
	if err := r.awaitAnswer(c); err != nil {
		return nil, err
	}
	// Clients go on to read the result from this node, or from any other.
	var hearing sync.WaitGroup
	for _, ch := range c.channels {
		patience := hearingPatience
		if ch.to.ID == r.cfg.Self.ID {
			patience = callTimeout
		}
		hearing.Go(func() { ch.awaitDelivery(ctx, patience) })
	}
	hearing.Wait()
	if c.refusal != nil {
		return nil, c.refusal
	}
	return c.resp, nil
}

// awaitAnswer tells an operator what holds up a request, if waiting will not mend it.
func (r *reign) awaitAnswer(c *call) error {
	var look <-chan time.Time
	if c.req.Class() == cluster.ClassAdmin {
		ticker := time.NewTicker(time.Second)
		defer ticker.Stop()
		look = ticker.C
	}
	for {
		select {
		case <-c.done:
			return nil
		case <-r.ctx.Done():
			return cluster.ErrNotController
		case <-c.ctx.Done():
			return cluster.ErrTimedOut
		case <-look:
			if trouble := r.meter.snapshot().Trouble; errors.Is(trouble, coord.ErrNoSpace) || errors.Is(trouble, coord.ErrDenied) {
				return cluster.ErrTimedOut.Errorf("%v; the controller keeps trying, so the work may still finish", trouble)
			}
		}
	}
}

// answer carries out a request.
func (r *reign) answer(c *call) (err error) {
	if c.ctx.Err() != nil {
		c.refusal = cluster.ErrTimedOut
		return nil
	}
	switch req := c.req.(type) {
	case *cluster.AlterPartitionRequest:
		return r.fromBroker(c, req.Sender, cluster.ErrStaleBrokerEpoch, func() (cluster.Response, error) { return r.alterPartitions(req) })
	case *cluster.ControlledShutdownRequest:
		sender := req.Sender
		if m := r.members[sender.Broker]; m != nil && sender.BrokerEpoch == cluster.UnknownBrokerEpoch {
			sender.BrokerEpoch = m.Epoch
		}
		return r.fromBroker(c, sender, cluster.ErrBrokerNotAvailable, func() (cluster.Response, error) { return r.shutDown(r.members[req.Broker]) })
	case *cluster.AllocateProducerIDsRequest:
		return r.fromBroker(c, req.Sender, cluster.ErrBrokerNotRegistered, func() (resp cluster.Response, err error) {
			resp, c.refusal, err = r.allocateProducerIDs(req.Broker)
			return resp, err
		})
	case *cluster.CreateTopicsRequest:
		c.resp, err = r.createTopics(req)
	case *cluster.CreatePartitionsRequest:
		c.resp, err = r.expandTopics(req)
	case *cluster.DeleteTopicsRequest:
		c.resp, err = r.markTopics(req)
	case *cluster.ReassignRequest:
		c.resp, err = r.reassign(req)
	case *cluster.ListReassignmentsRequest:
		c.resp = r.listReassignments(req)
	case *cluster.ElectLeadersRequest:
		c.resp, err = r.electLeaders(req)
	default:
		c.refusal = cluster.ErrInvalidRequest.Errorf("the controller does not serve %T", req)
	}
	return err
}

// fromBroker carries out a request if it is from a broker's present registration.
func (r *reign) fromBroker(c *call, sender cluster.Sender, unregistered cluster.Code, serve func() (cluster.Response, error)) (err error) {
	if err := r.catchUp(sender); err != nil {
		return err
	}
	if c.refusal = r.checkSender(sender, unregistered); c.refusal == nil {
		c.resp, err = serve()
	}
	return err
}
