package audit

import (
	"reflect"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/defaults"
	"github.com/regent/regent/internal/layout"
)

// balancer is what the store holds of the balancer. No seed changes the limits once they are set.
type balancer struct {
	policy cluster.BalancerPolicy
	own    []cluster.BalancerMove
}

func (l *Ledger) policyWritten(op coord.Op) {
	b, err := layout.DecodeBalancer(op.Data)
	l.check(err)
	l.balancer.policy = defaults.BalancerPolicy(b.Policy)
}

// ownMovesWritten checks the pace. The balancer stores each move here before it begins.
func (l *Ledger) ownMovesWritten(op coord.Op) {
	moves, err := layout.DecodeBalancerMoves(op.Data)
	l.check(err)
	before := l.balancer.own
	l.balancer.own = moves
	isNew := func(m cluster.BalancerMove) bool {
		return !slices.ContainsFunc(before, func(old cluster.BalancerMove) bool { return reflect.DeepEqual(old, m) })
	}
	// A move that has no leader copies nothing. If one returns, only new moves must wait.
	moves = slices.DeleteFunc(slices.Clone(moves), func(m cluster.BalancerMove) bool {
		t := l.topics[m.Topic]
		return t == nil || int(m.Partition) >= len(t.partitions) || t.partitions[m.Partition].Leader == cluster.NoBroker
	})
	if slices.ContainsFunc(moves, isNew) && len(moves) > l.balancer.policy.MaxMoves {
		l.failf("the balancer runs too many moves: %s", op.Data)
	}
	for _, m := range moves {
		for _, id := range absent(m.To, m.From) {
			sharing := slices.DeleteFunc(slices.Clone(moves), func(other cluster.BalancerMove) bool { return !slices.Contains(absent(other.To, other.From), id) })
			if isNew(m) && len(sharing) > l.balancer.policy.MaxMovesPerBroker {
				l.failf("the balancer copies too much to broker %d: %s", id, op.Data)
			}
		}
		if len(m.To) != len(m.From) {
			l.failf("the balancer changes the number of replicas: %s", op.Data)
		}
	}
}

// reassigned checks a controller's change to a partition that the balancer is moving. It may drop
// as many of the old replicas as it has new ones in sync, and no more.
func (l *Ledger) reassigned(p *partition, next cluster.Assignment) {
	i := slices.IndexFunc(l.balancer.own, func(m cluster.BalancerMove) bool { return m.TopicPartition == p.name.TopicPartition })
	if i < 0 || !slices.Equal(p.Origin(), l.balancer.own[i].From) || len(absent(p.Replicas, slices.Concat(l.balancer.own[i].From, l.balancer.own[i].To))) > 0 {
		return
	}
	from := l.balancer.own[i].From
	if dropped, gained := absent(from, next.Replicas), absent(p.ISR, from); len(dropped) > len(gained) {
		l.failf("the balancer dropped the replicas %v of %v with only %v in sync in their place", dropped, p.name, gained)
	}
}

// absent returns those of ids that others lacks.
func absent(ids, others []cluster.BrokerID) []cluster.BrokerID {
	return slices.DeleteFunc(slices.Clone(ids), func(id cluster.BrokerID) bool { return slices.Contains(others, id) })
}
