package broker

import (
	"context"
	"time"

	"github.com/regent/regent/cluster"
)

const (
	// maxChunkBytes bounds the memory that the chunks of one request may take.
	maxChunkBytes = 1 << 30
	// chunkTimeout is how long chunks are held while the next one does not come.
	chunkTimeout = 2 * time.Minute
)

type chunk struct {
	Complete, More bool
	Topics         []cluster.Topic
}

type partialRequest struct {
	chunk
	bytes  int
	expiry *time.Timer
}

// chunks holds the requests whose last chunk has not arrived yet.
type chunks struct {
	conn            uint64
	control         cluster.Control
	metadata, roles partialRequest
	// lost is set once chunks of this connection have been dropped.
	lost error
}

func (c *chunks) follow(conn uint64, control cluster.Control) {
	if conn != c.conn || control != c.control {
		c.drop(nil)
		c.conn, c.control = conn, control
	}
}

func (c *chunks) drop(why error) {
	c.metadata.take()
	c.roles.take()
	c.lost = why
}

func (p *partialRequest) take() chunk {
	if p.expiry != nil {
		p.expiry.Stop()
	}
	whole := p.chunk
	*p = partialRequest{}
	return whole
}

func (m *Member) controlInChunks(ctx context.Context, from cluster.Peer, c cluster.Control, p *partialRequest, next chunk, apply func(chunk)) (refusal error) {
	err := m.control(ctx, from, c, func() {
		if refusal = m.chunks.lost; refusal != nil {
			return
		}
		p.Complete, p.Topics = p.Complete || next.Complete, append(p.Topics, next.Topics...)
		if !next.More {
			apply(p.take())
			return
		}
		for _, t := range next.Topics {
			p.bytes += 64 + len(t.Name) + 88*len(t.Partitions)
		}
		if p.bytes > maxChunkBytes {
			refusal = cluster.ErrBusy.Errorf("the chunks of one request take more than %d bytes", maxChunkBytes)
			m.chunks.drop(refusal)
			return
		}
		if p.expiry != nil {
			p.expiry.Stop()
		}
		var expiry *time.Timer
		expiry = time.AfterFunc(chunkTimeout, func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			if p.expiry == expiry {
				m.chunks.drop(cluster.ErrBrokerNotAvailable.Errorf("the earlier chunks were dropped after %v: send all again on a new connection", chunkTimeout))
			}
		})
		p.expiry = expiry
	})
	if err != nil {
		return err
	}
	return refusal
}
