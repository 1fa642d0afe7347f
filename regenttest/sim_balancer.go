package regenttest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/meta"
)

// simPolicy is hasty, so that the balancer acts in the midst of the faults.
var simPolicy = cluster.BalancerPolicy{
	Mode: cluster.BalancerBalance, RepairAfter: time.Second, MaxMoves: 2, MaxMovesPerBroker: 1, Interval: 300 * time.Millisecond,
}

var simBalancerActions = []simAction{(*simRun).drain, (*simRun).drain, (*simRun).pin}

// tellBalancer replaces all that the balancer has been told, for a while.
func (s *simRun) tellBalancer(ctx context.Context, r *rand.Rand, told meta.Balancer) {
	tell := func(told meta.Balancer) {
		told.Policy = simPolicy
		s.byHand(ctx, coord.Set(layout.Balancer, layout.EncodeBalancer(told), coord.AnyVersion))
	}
	tell(told)
	s.last(span(r, 4*simSession))
	tell(meta.Balancer{})
}

func (s *simRun) drain(ctx context.Context, r *rand.Rand) {
	s.tellBalancer(ctx, r, meta.Balancer{Cordons: map[cluster.BrokerID]cluster.Cordon{pick(r, s.brokers...): pick(r, cluster.Draining, cluster.Draining, cluster.Cordoned)}})
}

func (s *simRun) pin(ctx context.Context, r *rand.Rand) {
	if t, _, ok := s.anyPartition(r); ok {
		s.tellBalancer(ctx, r, meta.Balancer{Pins: []cluster.Pin{{Topic: t.Name, TopicID: t.ID}}})
	}
}

// balancerRests checks that the balancer has ended all its moves.
func (s *simRun) balancerRests(ctx context.Context) error {
	nodes, err := s.hand.GetMany(ctx, []string{layout.BalancerMoves})
	if err != nil || !nodes[0].Exists {
		return err
	}
	moves, err := layout.DecodeBalancerMoves(nodes[0].Data)
	// A partition that has lost its last replica in sync has nobody to copy from.
	moves = slices.DeleteFunc(moves, func(m cluster.BalancerMove) bool {
		return slices.ContainsFunc(s.ledger.Topics(), func(t cluster.Topic) bool {
			return t.Name == m.Topic && int(m.Partition) < len(t.Partitions) && t.Partitions[m.Partition].Leader == cluster.NoBroker
		})
	})
	if len(moves) > 0 {
		return fmt.Errorf("the balancer has not ended its moves: %v", moves)
	}
	return err
}
