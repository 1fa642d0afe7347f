package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/errs"
)

// ErrNotSent is for the function that [Client.OnLeader] calls. Wrap it when the connection
// to the leader was never made, so that nothing can have been done.
var ErrNotSent = errors.New("the request was not sent")

// AwaitRoute waits until a partition has a newer route than old, and returns that. A node
// holds the question open and answers as soon as it hears of the change. Kafka's brokers and
// nodes of the first release answer at once, and are asked again after a pause.
//
// Only ctx bounds the wait. It ends early if the topic is deleted.
func (c *Client) AwaitRoute(ctx context.Context, old Route) (Route, error) {
	for pause := newBackoff(); ; {
		r, err := c.Route(ctx, old.TopicPartition)
		switch {
		case err == nil && (r.TopicID != old.TopicID || r.LeaderEpoch > old.LeaderEpoch):
			return r, nil
		case ctx.Err() != nil:
			return Route{}, ctx.Err()
		case err != nil && !errs.IsAny(err, cluster.ErrLeaderNotAvailable, cluster.ErrBrokerNotAvailable):
			return Route{}, err
		}
		if !c.awaitNews(ctx, old.TopicPartition, probeTimeout, pause.Next()) {
			c.Forget(old)
		}
	}
}

// awaitNews reports whether a node has told of a newer state of a partition than the cached
// one. It waits for that up to longest, and takes at least shortest if none comes.
func (c *Client) awaitNews(ctx context.Context, tp cluster.TopicPartition, longest, shortest time.Duration) bool {
	paused := time.NewTimer(shortest)
	defer paused.Stop()
	if c.askForNews(ctx, tp, longest) {
		return true
	}
	select {
	case <-paused.C:
	case <-ctx.Done():
	}
	return false
}

func (c *Client) askForNews(ctx context.Context, tp cluster.TopicPartition, longest time.Duration) bool {
	cached := c.routes.get(tp.Topic)
	if cached == nil || tp.Partition < 0 || int(tp.Partition) >= len(cached.routes) {
		return false
	}
	// The leader is the node most likely to have failed.
	seen := cached.routes[tp.Partition]
	leader := addresses([]cluster.Broker{seen.Leader}, c.cfg.ListenerName)
	nodes := append(slices.DeleteFunc(c.routes.nextNodes(), func(a string) bool { return slices.Contains(leader, a) }), leader...)
	if len(nodes) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 2*longest)
	defer cancel()
	resp, err := callAt(ctx, c.cfg.Transport, nodes[0], &cluster.MetadataRequest{
		Topics: []cluster.TopicRef{{Name: tp.Topic}},
		Await:  &cluster.LeaderChange{TopicPartition: tp, TopicID: seen.TopicID, After: seen.LeaderEpoch, Timeout: longest},
	})
	if err != nil || len(resp.Topics) != 1 {
		return false
	}
	table := newRouteTable(resp.Topics[0], resp.Brokers, c.routes.get(tp.Topic))
	// Another id may be an earlier topic's, which a look-up at several nodes sorts out.
	if table.id != cached.id || int(tp.Partition) >= len(table.routes) || table.routes[tp.Partition].LeaderEpoch <= seen.LeaderEpoch {
		return false
	}
	c.routes.put(tp.Topic, table)
	return true
}
