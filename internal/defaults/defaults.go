// Package defaults fills in the fields that a caller has left at zero, so that a node, a client and
// the command line all read a zero in the same way.
package defaults

import (
	"cmp"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
)

// NewTopic returns t with each count that is zero left to the controller.
func NewTopic(t cluster.NewTopic) cluster.NewTopic {
	t.Partitions = cmp.Or(t.Partitions, cluster.UseDefault)
	t.ReplicationFactor = cmp.Or(t.ReplicationFactor, cluster.UseDefault)
	return t
}

// BalancerPolicy takes each field from the first of the policies that sets it, or else gives it the
// default that [cluster.BalancerPolicy] documents.
func BalancerPolicy(policies ...cluster.BalancerPolicy) cluster.BalancerPolicy {
	p := cluster.BalancerPolicy{
		Mode: cluster.BalancerOff, RepairAfter: 15 * time.Minute, MaxMoves: 20, MaxMovesPerBroker: 4, Interval: 30 * time.Second,
	}
	for _, given := range slices.Backward(policies) {
		p = cluster.BalancerPolicy{
			Mode:              cmp.Or(given.Mode, p.Mode),
			RepairAfter:       cmp.Or(given.RepairAfter, p.RepairAfter),
			MaxMoves:          cmp.Or(given.MaxMoves, p.MaxMoves),
			MaxMovesPerBroker: cmp.Or(given.MaxMovesPerBroker, p.MaxMovesPerBroker),
			Interval:          cmp.Or(given.Interval, p.Interval),
		}
	}
	return p
}
