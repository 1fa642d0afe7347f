package measure

import (
	"context"
	"sync"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/delta"
)

// heldParts keeps the messages of an update until the broker has applied it.
type heldParts struct {
	mu    sync.Mutex
	parts [][]byte
}

// add returns all the messages of an update, once the answer shows that it is applied.
func (h *heldParts) add(req *cluster.DeltaRequest, resp *cluster.DeltaResponse) (applied [][]byte, mode delta.Mode) {
	h.mu.Lock()
	defer h.mu.Unlock()
	header := delta.NewReader(req.Data).Header
	if header.Part == 0 {
		h.parts = nil
	}
	if h.parts = append(h.parts, req.Data); !header.More && len(resp.Data) == 0 {
		applied, h.parts = h.parts, nil
	}
	return applied, header.Mode
}

var shapePool = sync.Pool{New: func() any { return new(delta.Shapes[cluster.Partition]) }}

// hearUpdate takes in the messages of an update that a broker has applied.
func (r *Race) hearUpdate(id cluster.BrokerID, parts [][]byte, mode delta.Mode, refusals []cluster.PartitionResult) {
	metadata, roles := r.open(hearer{id, inMetadata}, nil), r.open(hearer{id, inRoles}, refusals)
	defer metadata.close()
	defer roles.close()
	shapes := shapePool.Get().(*delta.Shapes[cluster.Partition])
	defer shapePool.Put(shapes)
	for _, data := range parts {
		in := delta.NewReader(data)
		for rec, ok := in.Next(); ok; rec, ok = in.Next() {
			metadata.turnTo(rec.Name)
			roles.turnTo(rec.Name)
			for i := range rec.Partitions {
				head, shape := in.Partition()
				p := shapes.Find(shape)
				if p == nil {
					p = new(cluster.Partition)
					in.Shape(shape, p) // The broker has read the same bytes.
					shapes.Keep(shape, p)
				}
				head.CopyTo(p)
				if rec.Kind != delta.Roles {
					metadata.hear(p)
				}
				// In a checked state, the roles follow from the metadata.
				if rec.Kind == delta.Roles || rec.Roles.Has(i) || mode == delta.Checked {
					roles.hear(p)
				}
			}
		}
	}
}

// Handler returns h, with the roles that it has returned from counted for the broker.
func (l *Line) Handler(id cluster.BrokerID, h broker.Handler) broker.Handler {
	return broker.HandlerFunc(func(ctx context.Context, u broker.Update) {
		h.Handle(ctx, u)
		race := l.race.Load()
		if race == nil {
			return
		}
		account := race.open(hearer{id, inHandler}, nil)
		defer account.close()
		var p cluster.Partition
		for _, c := range u.Changes {
			p.ID, p.Replicas, p.Leader, p.ISR = c.Partition, c.Replicas, c.Leader, c.ISR
			account.turnTo(c.Topic)
			account.hear(&p)
		}
	})
}
