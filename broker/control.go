package broker

import (
	"context"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/delta"
)

// How long the answer to a StopReplica request waits for its deletions.
const (
	// Regent's controller asks again about a deletion, and holds back the broker's
	// other roles while it waits for an answer.
	deleteWait = 50 * time.Millisecond
	// Kafka's controller never asks again, and waits 30 s for an answer.
	kafkaDeleteWait = 25 * time.Second
)

// controlServer answers the controller's requests. Each passes the fence, is joined
// with its earlier chunks, and is then applied to the metadata or the replicas.
type controlServer struct {
	fence    fence
	replicas *replicaSet

	// The fence lets one request at a time use the rest.
	packer                     packer
	metadataChunks, roleChunks assembler
	deltas                     deltaServer
}

func newControlServer(registrar *registrar, locator *locator, replicas *replicaSet) *controlServer {
	c := &controlServer{
		fence:          fence{process: registrar.process, registrar: registrar, epochs: registrar.epochs, locator: locator},
		replicas:       replicas,
		metadataChunks: assembler{maxBytes: maxChunkBytes},
		roleChunks:     assembler{maxBytes: maxChunkBytes},
	}
	c.deltas = deltaServer{replicas: replicas, packer: &c.packer, parts: assembler{maxBytes: maxChunkBytes}}
	return c
}

func (c *controlServer) pack(control cluster.Control, complete bool, kind delta.Kind, topics []cluster.Topic) controlRequest {
	return controlRequest{
		Control: control, complete: complete, topics: c.packer.packTopics(kind, topics),
		keepsQuarantined: c.fence.self.Has(cluster.FeatureChunks),
	}
}

func (c *controlServer) updateMetadata(ctx context.Context, from cluster.Peer, req *cluster.UpdateMetadataRequest) (cluster.Response, error) {
	err := c.fence.pass(ctx, from, req.Control, func() error {
		whole, last, err := c.metadataChunks.add(from, c.pack(req.Control, req.Complete, delta.Merge, req.Topics), req.More)
		if last {
			c.replicas.applyMetadata(c.replicas.metadata.load().update(whole, req.Brokers))
			c.fence.locator.reroute()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return &cluster.UpdateMetadataResponse{}, nil
}

func (c *controlServer) leaderAndISR(ctx context.Context, from cluster.Peer, req *cluster.LeaderAndISRRequest) (cluster.Response, error) {
	resp := &cluster.LeaderAndISRResponse{}
	err := c.fence.pass(ctx, from, req.Control, func() error {
		whole, last, err := c.roleChunks.add(from, c.pack(req.Control, req.Complete, delta.Roles, req.Topics), req.More)
		if last {
			resp.Refused = c.replicas.applyRoles(whole)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return resp, nil
}

func (c *controlServer) stopReplicas(ctx context.Context, from cluster.Peer, req *cluster.StopReplicaRequest) (cluster.Response, error) {
	resp := &cluster.StopReplicaResponse{}
	var deletions []*deletion
	err := c.fence.pass(ctx, from, req.Control, func() error {
		deletions, resp.Refused = c.replicas.applyStops(req.Replicas)
		return nil
	})
	if err != nil {
		return nil, err
	}
	wait := deleteWait
	for _, stop := range req.Replicas {
		if stop.TopicID.IsZero() {
			wait = kafkaDeleteWait
		}
	}
	resp.Refused = append(resp.Refused, c.replicas.awaitDeletions(ctx, wait, deletions)...)
	return resp, nil
}

func (c *controlServer) close() {
	c.metadataChunks.close()
	c.roleChunks.close()
	c.deltas.parts.close()
}
