package metastore

import (
	"context"
	"errors"
	"fmt"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/meta"
)

func decodeBalancer(node coord.Node) (b meta.Balancer) {
	if !node.Exists {
		return b
	}
	b, err := layout.DecodeBalancer(node.Data)
	if b.Revision = revisionOf(node); err != nil {
		b.Damage = &meta.Damage{Location: layout.Balancer, Cause: err}
	}
	return b
}

// writeFirstPolicy ignores a refusal, which means that an operator was first.
func writeFirstPolicy(io *fenced, policy cluster.BalancerPolicy) error {
	_, err := io.commit(nil, coord.Create(layout.Balancer, layout.EncodeBalancer(meta.Balancer{Policy: policy})))
	return err
}

// readOwnMoves takes a list that cannot be read for an empty one. Its moves then go on as an
// operator's would.
func readOwnMoves(io *fenced) ([]cluster.BalancerMove, error) {
	node, err := io.readOne(layout.BalancerMoves)
	moves, _ := layout.DecodeBalancerMoves(node.Data)
	return moves, err
}

func writeOwnMoves(io *fenced, moves []cluster.BalancerMove) error {
	return io.put([]string{layout.BalancerMoves}, [][]byte{layout.EncodeBalancerMoves(moves)})
}

// Balancer returns what operators have told the balancer. The job notes any damage.
func (j *Job) Balancer(ctx context.Context) (meta.Balancer, error) {
	nodes, err := j.get(ctx, layout.Balancer)
	if err != nil {
		return meta.Balancer{}, err
	}
	b := decodeBalancer(nodes[0])
	if b.Damage != nil {
		j.note("", layout.Balancer, b.Damage.Cause)
	}
	return b, nil
}

// EditBalancer stores what edit makes of it. edit is called again if another writer comes between.
func (j *Job) EditBalancer(ctx context.Context, edit func(*meta.Balancer) error) error {
	for {
		nodes, err := j.get(ctx, layout.Balancer)
		if err != nil {
			return err
		}
		b := decodeBalancer(nodes[0])
		if b.Damage != nil {
			return fmt.Errorf("%s cannot be read, so correct or remove it first: %w", layout.Balancer, b.Damage.Cause)
		}
		if err := edit(&b); err != nil {
			return err
		}
		switch err := j.commit(ctx, unguarded, []coord.Op{upsert(layout.Balancer, layout.EncodeBalancer(b), nodes[0])}); {
		case errors.Is(err, coord.ErrNoNode) && !nodes[0].Exists:
			return errors.New("no Regent node has run in this cluster, and Kafka's controller has no balancer")
		case errors.Is(err, coord.ErrTooLarge):
			return fmt.Errorf("there are more pins than %s can hold; pin whole topics instead: %w", layout.Balancer, err)
		case !errs.IsAny(err, coord.ErrExists, coord.ErrBadVersion, coord.ErrNoNode):
			return err
		}
	}
}
