package core

import (
	"slices"
	"time"

	"github.com/regent/regent/balance"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/defaults"
	"github.com/regent/regent/internal/meta"
)

// policy is what operators have told the balancer, and what that means for each broker.
//
// The balancer has three more parts. [surveys] has the planner look at the cluster, outside the
// loop. [pacer] starts and minds the moves that come back, and [placer] places new partitions.
type policy struct {
	c *Controller
	// BalancerPolicy has its defaults filled in.
	cluster.BalancerPolicy
	stored   meta.Balancer
	draining []cluster.BrokerID
	// shunnedUntil has the brokers on which a copy has failed.
	shunnedUntil map[cluster.BrokerID]time.Time
}

// read takes in what is stored. Damage turns the balancer off, but lifts no cordon.
func (p *policy) read(now meta.Balancer) {
	if now.Revision == p.stored.Revision && p.Mode != "" {
		return
	}
	if now.Damage != nil {
		p.c.log(Error, "the balancer is off, since its node cannot be read", "node", now.Damage.Location, "error", now.Damage.Cause)
		now.Cordons, now.Pins = p.stored.Cordons, p.stored.Pins
	}
	p.stored, p.BalancerPolicy, p.draining = now, defaults.BalancerPolicy(now.Policy), nil
	for _, id := range sortedKeys(now.Cordons) {
		if now.Cordons[id] == cluster.Draining && now.Damage == nil {
			p.draining = append(p.draining, id)
		}
	}
	p.c.surveys.startAfresh()
}

// storeFirst gives a new cluster the embedder's policy. One that has topics is left as it is, so
// that no upgrade starts moving data.
func (p *policy) storeFirst() {
	c := p.c
	if first := c.cfg.Balancer; first != (cluster.BalancerPolicy{}) && !p.stored.Revision.Exists() && len(c.topics.byName) == 0 {
		c.do(&meta.WriteFirstPolicy{Policy: first}, func() { c.members.due.set(c.now) })
	}
}

// active reports whether the balancer may have anything to plan.
func (p *policy) active() bool { return p.repairs() || len(p.draining) > 0 || p.c.owners.topics > 0 }

// isDone reports whether it is only to drain, and those brokers are empty.
func (p *policy) isDone() bool {
	if p.repairs() || p.c.owners.topics > 0 {
		return false
	}
	for range p.c.topics.hostedBy(p.draining...) {
		return false
	}
	return true
}

func (p *policy) repairs() bool { return p.Mode == cluster.BalancerRepair || p.balances() }

func (p *policy) balances() bool { return p.Mode == cluster.BalancerBalance }

func (p *policy) isPinned(part *partition) bool {
	return p.stored.IsPinned(part.topic.Name, part.topic.ID, part.ID)
}

// isOpen reports whether a broker may be given replicas that nobody has asked it to have.
func (p *policy) isOpen(id cluster.BrokerID) bool {
	return p.c.members.isLive(id) && p.stored.Cordons[id] == ""
}

func (p *policy) isShunned(id cluster.BrokerID) bool { return p.c.now.Before(p.shunnedUntil[id]) }

// takesCopies reports whether the balancer may move a replica to a broker.
func (p *policy) takesCopies(id cluster.BrokerID) bool { return p.isOpen(id) && !p.isShunned(id) }

// downSince is zero unless a broker is gone or has a verdict. For one of which there is no record,
// it is the start of the term.
func (p *policy) downSince(id cluster.BrokerID) time.Time {
	switch m, f := p.c.members.byID[id], p.c.failures.standing[id]; {
	case m == nil:
		return p.c.takeover.began
	case m.presence == fsm.Retired:
		return p.c.takeover.began.Add(-p.RepairAfter) // Nothing waits for it.
	case m.presence == fsm.Gone:
		return m.record.Down
	case f.Verdict:
		return f.Time
	}
	return time.Time{}
}

// repairDue returns when a broker's replicas are to be replaced, or zero if it is not down.
func (p *policy) repairDue(id cluster.BrokerID) time.Time {
	if since := p.downSince(id); !since.IsZero() {
		return since.Add(p.RepairAfter)
	}
	return time.Time{}
}

func (p *policy) stateOf(id cluster.BrokerID, repairs bool) balance.State {
	switch due := p.repairDue(id); {
	case repairs && !due.IsZero() && !p.c.now.Before(due):
		return balance.Lost
	case slices.Contains(p.draining, id):
		return balance.Draining
	case p.takesCopies(id):
		return balance.Open
	}
	return balance.Closed
}

// mustLeave reports whether a replica is to be replaced.
func (p *policy) mustLeave(part *partition, id cluster.BrokerID) bool {
	return p.stateOf(id, p.repairs()) >= balance.Draining || p.repairs() && slices.Contains(part.Failed, id)
}
