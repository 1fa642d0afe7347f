package client

import (
	"context"
	"errors"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// ElectLeaders runs an election for the given partitions, each of which gets a
// result. With none given, a preferred election is for all that need one, and an
// unclean one is refused: an empty list must not put the whole cluster's data at risk.
func (c *Client) ElectLeaders(ctx context.Context, kind cluster.ElectionKind, partitions ...cluster.TopicPartition) ([]cluster.PartitionResult, error) {
	if len(partitions) == 0 {
		if kind == cluster.UncleanElection {
			return nil, cluster.ErrInvalidRequest.Errorf("an unclean election must name its partitions")
		}
		partitions = nil
	}
	resp, repeated, err := ask(ctx, c, &cluster.ElectLeadersRequest{Kind: kind, Partitions: partitions})
	if err != nil {
		return nil, err
	}
	return forgive(resp.Results, repeated, cluster.ErrElectionNotNeeded), nil
}

// forgive clears the refusal that a repeated request gets for its own first attempt.
func forgive(results []cluster.PartitionResult, repeated bool, done cluster.Code) []cluster.PartitionResult {
	for i, r := range results {
		if repeated && errors.Is(r.Err, done) {
			results[i].Err = nil
		}
	}
	return results
}

// ElectController deposes the controller and returns the winner of the election
// that follows, which may be the same node.
func (c *Client) ElectController(ctx context.Context) (cluster.BrokerID, cluster.ControllerEpoch, error) {
	current := func() (office, error) {
		return read(ctx, c, func(ctx context.Context, r *reader) (office, error) { return r.office(ctx) })
	}
	old, err := current()
	if err != nil {
		return cluster.NoBroker, 0, err
	}
	if old.kraft {
		return cluster.NoBroker, 0, errors.New("the controller's claim belongs to a KRaft migration, and is left alone")
	}
	if old.claim.Exists {
		// Every claim has version 0. The counter tells this one from the next.
		ops := []coord.Op{coord.Delete(layout.Controller, old.claim.Version)}
		if old.counter.Exists {
			ops = append(ops, coord.Check(layout.ControllerEpoch, old.counter.Version))
		}
		if err := c.commit(ctx, ops...); err != nil && !isAny(err, coord.ErrNoNode, coord.ErrBadVersion) {
			return cluster.NoBroker, 0, err
		}
	}
	for pace, start := (backoff{}), time.Now(); ; {
		now, err := current()
		switch {
		case err != nil:
			return cluster.NoBroker, 0, err
		case now.holder != cluster.NoBroker && now.claim.Created != old.claim.Created:
			return now.holder, now.epoch, nil
		case time.Since(start) >= c.cfg.ElectionWait || !pace.wait(ctx):
			return cluster.NoBroker, 0, gaveUp(ctx, cluster.ErrNotController.Errorf("no node of the cluster at %s ran for controller", c.store), false)
		}
	}
}
