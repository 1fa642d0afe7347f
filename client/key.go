package client

import (
	"context"

	"github.com/regent/regent/cluster"
)

// OnKey is [Client.OnLeader] for the partition that [cluster.PartitionForKey] gives a key.
func (c *Client) OnKey(ctx context.Context, topic, key string, do func(context.Context, Route) error) error {
	partitions, err := c.PartitionCount(ctx, topic)
	if err != nil {
		return err
	}
	return c.OnLeader(ctx, cluster.TopicPartition{Topic: topic, Partition: cluster.PartitionForKey(key, max(partitions, 1))}, do)
}
