package client

import (
	"context"
	"errors"
	"time"

	"github.com/regent/regent/cluster"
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
	job, err := c.begin(ctx)
	if err != nil {
		return cluster.NoBroker, 0, err
	}
	old := job.Controller
	if old.KRaft {
		return cluster.NoBroker, 0, errors.New("the controller's claim belongs to a KRaft migration, and is left alone")
	}
	if err := job.DeposeController(ctx); err != nil {
		return cluster.NoBroker, 0, err
	}
	for pause, start := newBackoff(), time.Now(); ; {
		switch job, err := c.begin(ctx); {
		case err != nil:
			return cluster.NoBroker, 0, err
		case job.Controller.Succeeds(old):
			return job.Controller.Active, job.Controller.Epoch, nil
		case time.Since(start) >= c.cfg.ElectionWait || !pause.Wait(ctx):
			return cluster.NoBroker, 0, gaveUp(ctx, cluster.ErrNotController.Errorf("no node of the cluster at %s ran for controller", c.job.StoreName), false)
		}
	}
}
