package fsm

import (
	"slices"

	"github.com/regent/regent/cluster"
)

// AlterISR decides a leader's proposal. The leader epoch stays as it is. The
// checks come in Kafka's order, which its brokers rely on.
func (s Situation) AlterISR(p *cluster.Partition, sender cluster.BrokerID, c cluster.ISRChange) (Decision, error) {
	isr := make([]cluster.BrokerID, len(c.ISR))
	for i, member := range c.ISR {
		isr[i] = member.ID
	}
	d := Decision{Next: *p}
	stale := c.PartitionEpoch < p.PartitionEpoch
	switch {
	case !p.HasState():
		return Decision{}, cluster.ErrUnknownTopicOrPartition
	case c.LeaderEpoch > p.LeaderEpoch || c.PartitionEpoch > p.PartitionEpoch:
		// A leader that is ahead has heard from a newer controller.
		return Decision{}, cluster.ErrNotController
	case c.LeaderEpoch < p.LeaderEpoch:
		return Decision{}, cluster.ErrFencedLeaderEpoch
	case sender != p.Leader:
		return Decision{}, cluster.ErrInvalidRequest.Errorf("broker %d is not the leader", sender)
	case slices.Equal(isr, p.ISR) && c.Recovering == p.Recovering && (stale || !c.Rewrite):
		return d, nil // a repeat
	case stale:
		return Decision{}, cluster.ErrStalePartitionEpoch
	case c.Recovering && (len(isr) > 1 || !p.Recovering):
		return Decision{}, cluster.ErrInvalidRequest.Errorf("only the sole leader after an unclean election can be recovering")
	case cluster.ValidateReplicas(isr) != nil || !slices.Contains(isr, sender) || len(idsOutside(isr, p.Replicas)) > 0:
		return Decision{}, cluster.ErrInvalidRequest.Errorf("an ISR must hold its leader, and only replicas, once each")
	}
	// Members that are in already are not checked, so that a leader in controlled
	// shutdown can still take in the follower that will replace it.
	for _, member := range c.ISR {
		current := member.Epoch == cluster.UnknownBrokerEpoch || member.Epoch == s.Standing(member.ID).Epoch
		if !slices.Contains(p.ISR, member.ID) && (!s.available(member.ID) || !current) {
			return Decision{}, cluster.ErrIneligibleReplica
		}
	}
	d.Next.ISR, d.Next.Recovering, d.Next.ControllerEpoch = isr, c.Recovering, s.Epoch
	d.WriteState = true
	return d, nil
}
