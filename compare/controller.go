package compare

import (
	"context"
	"fmt"
	"slices"

	"github.com/regent/regent/cluster"
)

// controllerLink reaches the controller directly. The client would read the store while the clock runs.
type controllerLink struct {
	id        cluster.BrokerID
	address   string
	transport cluster.Transport
}

func (t *Trial) controller(ctx context.Context) (controllerLink, error) {
	id, _, err := t.cluster.AwaitController(ctx)
	if err != nil {
		return controllerLink{}, err
	}
	return controllerLink{id, t.cluster.Node(id).Address(), t.cluster.Transport()}, nil
}

func ask[R cluster.Response](ctx context.Context, l controllerLink, req cluster.RequestFor[R]) (resp R, err error) {
	conn, err := l.transport.Dial(ctx, l.address)
	if err != nil {
		return resp, err
	}
	defer func() { _ = conn.Close() }()
	return cluster.Call(ctx, conn, req)
}

func (l controllerLink) create(ctx context.Context, topics []cluster.Topic) error {
	for some := range slices.Chunk(topics, 1000) { // a request's size is bounded
		req := &cluster.CreateTopicsRequest{}
		for _, t := range some {
			topic := cluster.NewTopic{Name: t.Name, Partitions: cluster.UseDefault, ReplicationFactor: cluster.UseDefault}
			for _, p := range t.Partitions {
				topic.Assignment = append(topic.Assignment, p.Replicas)
			}
			req.Topics = append(req.Topics, topic)
		}
		resp, err := ask(ctx, l, req)
		if err != nil {
			return err
		}
		for _, result := range resp.Results {
			if result.Err != nil {
				return fmt.Errorf("create %s: %w", result.Name, result.Err)
			}
		}
	}
	return nil
}

// change sends a request that has a result for each partition.
func (l controllerLink) change(ctx context.Context, req cluster.RequestFor[*cluster.PartitionsResponse]) error {
	resp, err := ask(ctx, l, req)
	if err != nil {
		return err
	}
	for _, result := range resp.Results {
		if result.Err != nil {
			return fmt.Errorf("%v: %w", result.TopicPartition, result.Err)
		}
	}
	return nil
}
