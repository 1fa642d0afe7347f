package statuspage

import (
	"context"
	"errors"
	"time"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

const (
	// balancerTimeout keeps a controller that does not answer from holding up the rest.
	balancerTimeout = time.Second
	// refusalPause is long, since a controller logs each request of someone who is no admin.
	refusalPause = 10 * time.Minute
)

// source takes snapshots of a cluster, one at a time.
type source struct {
	client *client.Client
	// refusal is what the controller said at refusedAt, when it last refused to tell of its balancer.
	refusal   balancerView
	refusedAt time.Time
}

func (s *source) read(ctx context.Context) (*snapshot, error) {
	d, err := s.client.Describe(ctx)
	if err != nil {
		return nil, err
	}
	return newSnapshot(d, s.balancer(ctx, d.Controller)), nil
}

func (s *source) balancer(ctx context.Context, controller cluster.BrokerID) balancerView {
	switch {
	case controller == cluster.NoBroker:
		return balancerView{Unknown: "There is no controller to ask."}
	case time.Since(s.refusedAt) < refusalPause:
		return s.refusal
	}
	ctx, cancel := context.WithTimeout(ctx, balancerTimeout)
	defer cancel()
	status, err := s.client.BalancerStatus(ctx)
	if err == nil {
		return balancerView{BalancerStatus: &status}
	}
	unknown := balancerView{Unknown: "The controller could not be asked: " + err.Error()}
	if errors.Is(err, cluster.ErrNotAuthorized) {
		s.refusal, s.refusedAt = unknown, time.Now()
	}
	return unknown
}
