package client

import (
	"context"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/errs"
)

// OnKey is [Client.OnLeader] for the partition that [cluster.PartitionForKey] gives a key.
func (c *Client) OnKey(ctx context.Context, topic, key string, do func(context.Context, Route) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
	defer cancel()
	for pause := newBackoff(); ; {
		partitions, err := c.PartitionCount(ctx, topic)
		switch {
		case err == nil:
			return c.OnLeader(ctx, cluster.TopicPartition{Topic: topic, Partition: cluster.PartitionForKey(key, max(partitions, 1))}, do)
		case !errs.IsAny(err, cluster.ErrLeaderNotAvailable, cluster.ErrBrokerNotAvailable):
			return err
		case !pause.Wait(ctx):
			return gaveUp(ctx, err, false)
		}
	}
}
