// Package ownership holds the rules for one shard of a single-owner topic, as package fsm does for
// a replicated partition. It is pure.
//
// A shard's state is one of three:
//
//	owned        Leader and the ISR name the owner.
//	handed over  The same, and Queued names the successor. The owner has been told to finish.
//	unowned      There is no Leader, and the ISR names the last owner, whose lease may still run.
//
// The leader epoch rises whenever Leader, or its process, changes, and at no other time.
package ownership

import (
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
)

// Situation is all that a decision about one shard depends on, besides the shard itself.
type Situation struct {
	Standing func(cluster.BrokerID) fsm.Standing
	// Epoch is the deciding controller's.
	Epoch cluster.ControllerEpoch
	// MayTake reports whether a broker can be given the shard. Choose returns the best of those
	// but one, or NoBroker.
	MayTake func(cluster.BrokerID) bool
	Choose  func(except cluster.BrokerID) cluster.BrokerID
	// TimeIsUp says that the wait in the shard's present state is over. In a handover that is the
	// release timeout. In an unowned shard it is a whole lease since the last owner's grants were revoked.
	TimeIsUp bool
}

// Reconcile decides what p must become, given how its brokers stand.
func (s Situation) Reconcile(p *cluster.Partition) fsm.Decision {
	owner := s.Standing(p.Leader)
	switch {
	case !p.HasState():
		return s.give(p, s.successor(p, p.Replicas))
	case p.Leader == cluster.NoBroker:
		if p.SingleOwner.Lease == 0 || s.TimeIsUp {
			return s.give(p, s.successor(p, p.Queued))
		}
	case owner.Restarted:
		return s.Renew(p)
	case !owner.Registered() && owner.Presence != fsm.Silent:
		return s.takeAway(p, s.successor(p, p.Queued))
	case owner.Judged || s.TimeIsUp:
		// An owner that may still work is better than none.
		if next := s.successor(p, p.Queued); next != cluster.NoBroker {
			return s.takeAway(p, next)
		}
		return s.handOver(p, nil)
	case len(p.Queued) == 0 && MustRelease(owner):
		if next := s.Choose(p.Leader); next != cluster.NoBroker {
			return s.handOver(p, []cluster.BrokerID{next})
		}
	}
	return fsm.Decision{Next: *p}
}

// MustRelease reports whether an owner that stands so can finish, but cannot go on.
func MustRelease(owner fsm.Standing) bool { return owner.Presence == fsm.Leaving || owner.Failed }

// Renew gives p a new token. The owner may keep it, but another process of that id may still run.
func (s Situation) Renew(p *cluster.Partition) fsm.Decision {
	if !p.HasState() {
		return s.Reconcile(p)
	}
	d := s.takeAway(p, s.successor(p, slices.Concat(p.Queued, p.ISR)))
	if p.Leader == cluster.NoBroker && d.Next.Leader == cluster.NoBroker {
		d.Next.LeaderEpoch, d.Next.ControllerEpoch, d.WriteState = p.LeaderEpoch+1, s.Epoch, true
	}
	return d
}

// AlterISR takes the owner's word that it has finished. That must be about the very state that is
// stored, since a handover may have been called off and begun again meanwhile.
func (s Situation) AlterISR(p *cluster.Partition, sender cluster.BrokerID, c cluster.ISRChange) (fsm.Decision, error) {
	switch {
	case len(c.ISR) > 0:
		return fsm.Decision{}, cluster.ErrInvalidRequest.Errorf("a shard has no ISR to change")
	case c.LeaderEpoch > p.LeaderEpoch || c.PartitionEpoch > p.PartitionEpoch:
		return fsm.Decision{}, cluster.ErrNotController
	case c.LeaderEpoch < p.LeaderEpoch:
		return fsm.Decision{}, cluster.ErrFencedLeaderEpoch
	case c.PartitionEpoch < p.PartitionEpoch:
		return fsm.Decision{}, cluster.ErrStalePartitionEpoch
	case sender != p.Leader || len(p.Queued) == 0:
		return fsm.Decision{}, cluster.ErrInvalidRequest.Errorf("broker %d was not told to release the shard", sender)
	case !s.MayTake(p.Queued[0]) && s.MayTake(p.Leader):
		return s.handOver(p, nil), nil // The successor has gone, so the owner goes on with its token.
	}
	return s.give(p, s.successor(p, p.Queued)), nil
}

// Reassign begins a handover to the one broker in target. Nil, or the owner itself, calls one off.
func (s Situation) Reassign(p *cluster.Partition, target []cluster.BrokerID) (fsm.Decision, error) {
	if slices.Equal(target, p.ISR) {
		target = nil
	}
	switch {
	case len(target) > 1:
		return fsm.Decision{}, cluster.ErrInvalidAssignment.Errorf("a shard has one owner, but %d brokers are listed", len(target))
	case slices.Equal(target, p.Queued):
		return fsm.Decision{Next: *p}, nil
	case len(target) == 1 && !s.MayTake(target[0]):
		return fsm.Decision{}, cluster.ErrInvalidAssignment.Errorf("broker %d is not a live node that serves this topic", target[0])
	case !p.HasState():
		return s.give(p, target[0]), nil
	case target == nil && MustRelease(s.Standing(p.Leader)):
		return fsm.Decision{}, cluster.ErrInvalidAssignment.Errorf("broker %d cannot keep the shard", p.Leader)
	}
	return s.handOver(p, target), nil
}

// Elect refuses: a shard has no preferred owner, and is given to any node as soon as that is safe.
func (Situation) Elect(p *cluster.Partition, _ cluster.ElectionKind) (fsm.Decision, error) {
	if p.Leader == cluster.NoBroker {
		return fsm.Decision{}, cluster.ErrNoEligibleLeader.Errorf("the shard waits for a lease to end, or for a node that serves it")
	}
	return fsm.Decision{}, cluster.ErrElectionNotNeeded
}

// successor returns the first of the wanted brokers that can take the shard, or else the best one
// that is not its owner.
func (s Situation) successor(p *cluster.Partition, wanted []cluster.BrokerID) cluster.BrokerID {
	if i := slices.IndexFunc(wanted, s.MayTake); i >= 0 {
		return wanted[i]
	}
	return s.Choose(p.Leader)
}

// takeAway ends an ownership without the owner's word. With a lease, that is stored by itself, so
// that the owner can renew no more before the wait for the successor begins. A handover then keeps a
// successor, since the shard must not go back to an owner that is stuck.
func (s Situation) takeAway(p *cluster.Partition, next cluster.BrokerID) fsm.Decision {
	if p.SingleOwner.Lease == 0 {
		return s.give(p, next)
	}
	d := s.give(p, cluster.NoBroker)
	if len(p.Queued) > 0 && next != cluster.NoBroker && !slices.Contains(p.ISR, next) {
		d.Next.Queued = []cluster.BrokerID{next}
	}
	return d
}

// give makes a broker, or NoBroker, the owner under a new token.
func (s Situation) give(p *cluster.Partition, to cluster.BrokerID) fsm.Decision {
	if to == cluster.NoBroker && p.Leader == cluster.NoBroker {
		return s.handOver(p, nil)
	}
	d := fsm.Decision{Next: *p, WriteState: true}
	if d.Next.Leader, d.Next.Queued, d.Next.ControllerEpoch = to, nil, s.Epoch; to != cluster.NoBroker {
		d.Next.ISR = []cluster.BrokerID{to}
	}
	if p.HasState() {
		d.Next.LeaderEpoch++
	}
	return d
}

func (s Situation) handOver(p *cluster.Partition, successor []cluster.BrokerID) fsm.Decision {
	d := fsm.Decision{Next: *p, WriteState: !slices.Equal(successor, p.Queued)}
	if d.WriteState {
		d.Next.Queued, d.Next.ControllerEpoch = successor, s.Epoch
	}
	return d
}

// Destination returns the broker that a shard has, or is on its way to, or NoBroker.
func Destination(p *cluster.Partition) cluster.BrokerID {
	switch {
	case !p.HasState():
		return p.Replicas[0]
	case len(p.Queued) > 0:
		return p.Queued[0]
	}
	return p.Leader
}
