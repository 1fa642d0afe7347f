package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/health"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/ownership"
)

// owners looks after the shards of single-owner topics. Package ownership has the rules. This type
// keeps the clocks that they need, [dealer] chooses successors, and [spreader] paces planned moves.
//
// No clock is stored. So after a takeover each wait starts again, which is safe.
type owners struct {
	c *Controller
	// topics counts those of that kind.
	topics int
	// waits has the shards that are being handed over, or whose last owner's lease may still run.
	// timed lists those whose time is not yet up.
	waits map[*partition]*wait
	timed []*wait
	due   *alarm
	// unrevoked has the waits for a lease that have yet to begin.
	unrevoked []*wait
	// stuck has the shards that need a successor, and found none.
	stuck set[*partition]
}

// wait belongs to one leader epoch of one shard. Its end is zero until it has begun.
type wait struct {
	p     *partition
	epoch cluster.LeaderEpoch
	end   time.Time
}

func newOwners(c *Controller) owners {
	return owners{c: c, waits: map[*partition]*wait{}, due: c.newAlarm()}
}

// rules makes the decisions that are asked for. Each kind of topic has its own.
type rules interface {
	Reconcile(*cluster.Partition) fsm.Decision
	AlterISR(*cluster.Partition, cluster.BrokerID, cluster.ISRChange) (fsm.Decision, error)
	Reassign(*cluster.Partition, []cluster.BrokerID) (fsm.Decision, error)
	Elect(*cluster.Partition, cluster.ElectionKind) (fsm.Decision, error)
}

func (p *partition) rules(s fsm.Situation) rules {
	if p.isShard() {
		return p.topic.owners.situation(p)
	}
	return s
}

func (p *partition) isShard() bool { return p.topic.owners != nil }

func (o *owners) situation(p *partition) ownership.Situation {
	c := o.c
	mayTake := func(id cluster.BrokerID) bool {
		return c.members.isLive(id) && meta.MayOwn(c.members.byID[id].Broker, p.topic.Name) && !slices.Contains(p.Failed, id)
	}
	return ownership.Situation{
		Standing: func(id cluster.BrokerID) fsm.Standing { return c.members.standing(p, id) },
		Epoch:    c.epoch,
		MayTake:  mayTake,
		Choose: func(except cluster.BrokerID) cluster.BrokerID {
			return c.dealer.choose(p.topic.Name, func(id cluster.BrokerID) bool { return id != except && mayTake(id) })
		},
		TimeIsUp: o.timeIsUp(p),
	}
}

func (o *owners) waitOf(p *partition) *wait {
	if w := o.waits[p]; w != nil && w.epoch == p.LeaderEpoch {
		return w
	}
	return nil
}

func (o *owners) timeIsUp(p *partition) bool {
	w := o.waitOf(p)
	return w != nil && !w.end.IsZero() && !o.c.now.Before(w.end)
}

// decided starts and stops the clocks for a shard's state, which the store holds.
func (o *owners) decided(p *partition) {
	c, owner := o.c, o.c.members.standing(p, p.Leader)
	switch unowned := p.Leader == cluster.NoBroker; {
	case unowned && p.HasState() && p.SingleOwner.Lease > 0:
		o.awaitLease(p)
	case !unowned && p.Moving():
		if o.waitOf(p) == nil {
			o.begin(o.newWait(p), cmp.Or(p.SingleOwner.ReleaseTimeout, cluster.DefaultReleaseTimeout))
			c.spreader.rest(p)
		}
	default:
		if o.waits[p] != nil {
			delete(o.waits, p)
			c.spreader.lookAgain()
		}
	}
	if c.members.replicasDropped(); p.topic.marked {
		c.deletions.handedOver.add(p.topic)
	}
	if p.Leader == cluster.NoBroker || owner.Judged || ownership.MustRelease(owner) && !p.Moving() {
		o.stuck.add(p)
	}
}

func (o *owners) newWait(p *partition) *wait {
	o.waits[p] = &wait{p: p, epoch: p.LeaderEpoch}
	return o.waits[p]
}

func (o *owners) begin(w *wait, length time.Duration) {
	w.end, o.timed = o.c.now.Add(length), append(o.timed, w)
	o.due.set(w.end)
}

// awaitLease has the last owner's grants revoked. The store must already show that it has lost the shard.
func (o *owners) awaitLease(p *partition) {
	if o.waitOf(p) == nil {
		o.unrevoked = append(o.unrevoked, o.newWait(p))
		o.due.set(o.c.now)
	}
}

// revoke begins the waits for leases. They count from when the store has answered.
func (o *owners) revoke() bool {
	waits := o.unrevoked
	if o.unrevoked = nil; len(waits) == 0 {
		return false
	}
	var brokers []cluster.BrokerID
	for _, w := range waits {
		if brokers = append(brokers, w.p.ISR...); len(w.p.ISR) == 0 {
			brokers = nil // After a repair, anyone may have been the last owner.
			break
		}
	}
	slices.Sort(brokers)
	o.c.do(&meta.RevokeGrants{Brokers: slices.Compact(brokers)}, func() {
		for _, w := range waits {
			o.begin(w, w.p.SingleOwner.Lease)
		}
	})
	return true
}

// expire has the shards reconciled whose time is up.
func (o *owners) expire() (found bool) {
	if !o.due.take() {
		return false
	}
	o.timed = slices.DeleteFunc(o.timed, func(w *wait) bool {
		switch {
		case o.waits[w.p] != w:
		case o.c.now.Before(w.end):
			o.due.set(w.end)
			return false
		default:
			found = true
			o.c.leaders.markDirty(w.p)
		}
		return true
	})
	return found
}

// brokersChanged has the shards that found no successor look again.
func (o *owners) brokersChanged() {
	for _, p := range o.stuck.take(o.stuck.len()) {
		o.c.leaders.markDirty(p)
	}
}

// forget lets go of a topic that is no longer in the store.
func (o *owners) forget(t *topic) {
	o.topics--
	for _, p := range t.partitions {
		delete(o.waits, p)
	}
}

// holdsUpDeletion reports whether a topic's deletion must wait for a shard's last owner. One that is
// gone has no data to wait for. But a lease must end before a new topic can take the name, whatever
// has been answered, since the answer may be from a later process than the one that holds it.
func (o *owners) holdsUpDeletion(p *partition, r replica) bool {
	if p.SingleOwner.Lease > 0 && p.HasState() {
		if o.awaitLease(p); !o.timeIsUp(p) {
			return true
		}
	}
	owner := o.c.members.standing(p, r.id)
	return r.phase != fsm.ReplicaDeletionSuccessful && owner.Registered() && !owner.Judged
}

// admit refuses the cluster's first single-owner topic while some node could not run beside it.
func (o *owners) admit() error {
	c := o.c
	if o.topics > 0 {
		return nil
	}
	var nodes []cluster.Broker
	seen := map[cluster.BrokerID]bool{}
	for _, id := range sortedKeys(c.announcer.recipients) {
		nodes, seen[id] = append(nodes, c.announcer.recipients[id].Broker), true
	}
	for t := range c.topics.all() {
		for _, p := range t.partitions {
			for _, id := range p.Replicas {
				if !seen[id] && c.members.presence(id) != fsm.Retired {
					nodes = append(nodes, cluster.Broker{ID: id, Features: c.members.lastFeatures(id)})
				}
				seen[id] = true
			}
		}
	}
	return health.RequireFeature(cluster.FeatureSingleOwner, nodes, "a single-owner topic")
}

// tell adds to u the role of a shard's owner, and a stop for whoever had it before. A successor
// hears nothing until it is the owner, and nobody is told to delete what lives elsewhere.
func (o *owners) tell(u *TopicUpdate, p *partition) {
	c, owner := o.c, p.Leader
	if p.topic.gone {
		owner = cluster.NoBroker
	}
	for _, r := range p.replicas {
		if r.id != owner && p.HasState() && c.members.standing(p, r.id).Registered() {
			u.Stops = append(u.Stops, stopOf(p, r.id, false))
		}
	}
	told := p.replica(owner) != nil && !p.newRoles
	if p.replicas = p.replicas[:0]; owner != cluster.NoBroker {
		if p.replicas = append(p.replicas, replica{owner, fsm.ReplicaOnline}); !told && c.announcer.synced[owner] {
			u.Roles = append(u.Roles, Role{owner, p.Partition})
		}
	}
}

// failed lists the shards whose owner has reported them failed, and that no other node can take.
func (o *owners) failed() (shards []*partition) {
	for p := range o.stuck.has {
		if p.managed() && !p.Moving() && slices.Contains(p.Failed, p.Leader) {
			shards = append(shards, p)
		}
	}
	slices.SortFunc(shards, func(p, q *partition) int { return p.name().Compare(q.name()) })
	return shards
}

// whyWaiting explains a shard that is unowned, or is being handed over.
func (o *owners) whyWaiting(p *partition) string {
	switch {
	case p.Leader != cluster.NoBroker:
		return fmt.Sprintf("handover to broker %d waits for %s to finish", ownership.Destination(p.whole()), o.c.report.nameBrokers(p.ISR))
	case o.waitOf(p) != nil && !o.timeIsUp(p):
		return "has no owner until its last owner's lease has ended"
	}
	return "has no owner, since no live node serves its topic"
}
