package core

import (
	"cmp"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
)

// placer places new partitions while the balancer balances. Their load is not known yet, so it
// deals them out by capacity, and favours the brokers that the last plan found least utilised.
// It counts what it has dealt since that plan, so that many small topics spread as one large does.
type placer struct{ replicas, leaders map[cluster.BrokerID]float64 }

// placement returns the policy for new partitions. The embedder's always wins.
func (c *Controller) placement() fsm.PlacementPolicy {
	if c.cfg.Placement != nil || !c.policy.balances() {
		return c.cfg.Placement
	}
	if c.placer.replicas == nil {
		c.placer = placer{map[cluster.BrokerID]float64{}, map[cluster.BrokerID]float64{}}
	}
	return func(p fsm.Placement) ([][]cluster.BrokerID, error) { return c.placer.place(p, c.surveys.latest) }
}

// seat is a broker that can be dealt replicas.
type seat struct {
	id   cluster.BrokerID
	rack string
	// weight is how many it gets, beside the others.
	weight, dealt float64
}

func (pl placer) place(p fsm.Placement, latest PlanMade) ([][]cluster.BrokerID, error) {
	var seats []*seat
	for _, b := range slices.Concat(p.Brokers[p.Start%len(p.Brokers):], p.Brokers[:p.Start%len(p.Brokers)]) {
		favour := 1.0
		if utilisation, known := latest.Utilisation[b.ID]; known {
			favour = min(max(2-utilisation, 0.5), 1.25)
		}
		if !slices.Contains(latest.Full, b.ID) {
			seats = append(seats, &seat{b.ID, b.Rack, cmp.Or(b.Capacity, 1) * favour, pl.replicas[b.ID]})
		}
	}
	if len(seats) < p.ReplicationFactor {
		return nil, cluster.ErrInvalidReplicationFactor.Errorf("%d replicas do not fit: brokers %v have reached their limits, and %d others are left", p.ReplicationFactor, latest.Full, len(seats))
	}
	lists := make([][]cluster.BrokerID, p.Partitions)
	for i := range lists {
		var chosen []*seat
		for range p.ReplicationFactor {
			next := nextSeat(seats, chosen)
			next.dealt++
			chosen, pl.replicas[next.id] = append(chosen, next), next.dealt
		}
		slices.SortStableFunc(chosen, func(a, b *seat) int {
			return cmp.Compare((pl.leaders[a.id]+0.5)/a.weight, (pl.leaders[b.id]+0.5)/b.weight)
		})
		pl.leaders[chosen[0].id]++
		for _, s := range chosen {
			lists[i] = append(lists[i], s.id)
		}
	}
	return lists, nil
}

// nextSeat returns the one that has been dealt least, among those in the racks that the partition
// has least of.
func nextSeat(seats, chosen []*seat) (best *seat) {
	var fewest int
	for _, s := range seats {
		sharing := 0
		for _, other := range chosen {
			if other.rack == s.rack && s.rack != "" {
				sharing++
			}
		}
		better := best == nil || cmp.Or(cmp.Compare(sharing, fewest), cmp.Compare((s.dealt+0.5)/s.weight, (best.dealt+0.5)/best.weight)) < 0
		if better && !slices.Contains(chosen, s) {
			best, fewest = s, sharing
		}
	}
	return best
}
