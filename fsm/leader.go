package fsm

import (
	"slices"

	"github.com/regent/regent/cluster"
)

// Reconcile decides what p must become, given how its brokers stand: its first
// leader, the next one, a smaller ISR, the end of a move. It looks at facts, not
// at the event that changed them, so any controller can call it at any time.
// Reconciling the result changes nothing more, unless a leader is Restarted.
func (s Situation) Reconcile(p *cluster.Partition) Decision {
	return s.conclude(p, s.reconcile(p))
}

// Renew is Reconcile, with the leader epoch raised even if nothing changes.
// That is the only way to make Kafka's brokers take in a new assignment.
func (s Situation) Renew(p *cluster.Partition) Decision {
	d := s.reconcile(p)
	d.WriteState = true
	return s.conclude(p, d)
}

// CanWait reports whether brokers may be told of p as it is, before it has been
// reconciled: it has a valid leader, and at worst followers to drop from its ISR.
func (s Situation) CanWait(p *cluster.Partition) bool {
	if !slices.Contains(p.ISR, p.Leader) || !s.available(p.Leader) || p.LostStorage != "" || p.Moving() || len(idsOutside(p.ISR, p.Replicas)) > 0 {
		return false
	}
	return !slices.ContainsFunc(p.ISR, func(id cluster.BrokerID) bool { return s.Standing(id).Restarted })
}

// Undecided reports whether some members of p's ISR have restarted, and it is not known whether
// any other has kept running. If one has, only it is sure to have the whole log. If none has, the
// restarted ones are all that is left. So they stay in the ISR and do not lead, and must
// still count as Restarted when p is next reconciled.
func (s Situation) Undecided(p *cluster.Partition) bool {
	var restarted, unconfirmed bool
	for _, id := range p.ISR {
		switch standing := s.Standing(id); {
		case !standing.Up() || !standing.holdsData(p):
		case standing.Restarted:
			restarted = true
		case standing.Unconfirmed:
			unconfirmed = true
		default:
			return false
		}
	}
	return restarted && unconfirmed
}

func (s Situation) reconcile(p *cluster.Partition) Decision {
	d := Decision{Next: *p}
	if !p.HasState() {
		s.firstLeader(&d.Next)
		return d
	}
	adoptStrangers(&d.Next)
	s.repairLeadership(&d)
	if d.Next.Leader == cluster.NoBroker && s.Unclean {
		s.electUnclean(&d)
	}
	s.advanceMove(&d)
	return d
}

func (s Situation) firstLeader(p *cluster.Partition) {
	p.PartitionState = cluster.PartitionState{Leader: s.best(p, s.available), ISR: keepIDs(p.Replicas, s.available)}
}

// holdsData reports whether a member of p's ISR still has the storage that it had when it was in sync.
func (s Standing) holdsData(p *cluster.Partition) bool {
	if p.LostStorage != "" {
		return s.Storage == p.LostStorage
	}
	return s.LostStorage == ""
}

// repairLeadership shrinks the ISR to the members that can be relied on, and
// makes sure that one of them leads.
func (s Situation) repairLeadership(d *Decision) {
	p := &d.Next
	// In most failovers no member is any of these, and the rules for them can be passed over.
	var anyRestarted, anyLeaving, anyJudged bool
	isr := keepIDs(p.ISR, func(id cluster.BrokerID) bool {
		member := s.Standing(id)
		anyRestarted, anyLeaving, anyJudged = anyRestarted || member.Restarted, anyLeaving || member.Presence == Leaving, anyJudged || member.Judged
		return member.Up() && member.holdsData(p)
	})
	if len(isr) == 0 {
		s.keepLastMember(p)
		return
	}
	restarted := func(id cluster.BrokerID) bool { return anyRestarted && s.Standing(id).Restarted }
	leaving := func(id cluster.BrokerID) bool { return anyLeaving && s.Standing(id).Presence == Leaving }
	p.LostStorage = ""
	if anyRestarted && s.Undecided(p) {
		if p.ISR = isr; !slices.Contains(isr, p.Leader) || restarted(p.Leader) {
			p.Leader = cluster.NoBroker
		}
		return
	}
	// A restart may have lost the tail of the log; those that kept running have it.
	if steady := keepIDs(isr, func(id cluster.BrokerID) bool { return !restarted(id) }); len(steady) > 0 {
		isr = steady
	}
	gone, judged := !slices.Contains(isr, p.Leader), anyJudged && s.Standing(p.Leader).Judged
	if gone || judged || leaving(p.Leader) {
		next := s.successor(p, isr)
		if next == cluster.NoBroker && (gone || judged) {
			// A broker that is about to leave is still better than no leader.
			next = s.best(p, func(id cluster.BrokerID) bool {
				return slices.Contains(isr, id) && leaving(id) && !s.Standing(id).Unreachable
			})
		}
		if next != cluster.NoBroker || gone {
			p.Leader = next
		}
	}
	p.ISR = isr
	if p.Leader == cluster.NoBroker {
		return
	}
	p.ISR = keepIDs(isr, func(id cluster.BrokerID) bool { return id == p.Leader || !leaving(id) })
	if anyJudged {
		p.ISR = s.withoutJudged(p.Leader, p.ISR)
	}
	if restarted(p.Leader) {
		d.WriteState = true // one process must not continue another's leader epoch
	}
}

// withoutJudged drops the members that have a verdict, as far as a wrong one can do no harm.
// It drops none unless the leader is in good standing, and leaves two while several
// verdicts stand, since those more likely show a fault of the network.
func (s Situation) withoutJudged(leader cluster.BrokerID, isr []cluster.BrokerID) []cluster.BrokerID {
	if s.Standing(leader).Judged {
		return isr
	}
	spare := len(isr) - 1
	if s.SeveralVerdicts {
		spare--
	}
	return keepIDs(isr, func(id cluster.BrokerID) bool {
		if spare <= 0 || !s.Standing(id).Judged {
			return true
		}
		spare--
		return false
	})
}

// keepLastMember takes the partition offline with one member left in its ISR,
// the one to wait for: the former leader, unless it is known to have lost its
// data or to be gone for good.
func (s Situation) keepLastMember(p *cluster.Partition) {
	if len(p.ISR) == 0 {
		return // An old Kafka kept no member, so only an unclean election can help.
	}
	candidates := keepIDs(p.ISR, func(id cluster.BrokerID) bool {
		return s.Standing(id).holdsData(p) && s.Standing(id).Presence != Retired
	})
	if len(candidates) == 0 {
		candidates = p.ISR
	}
	last := candidates[max(0, slices.Index(candidates, p.Leader))]
	if p.LostStorage == "" {
		p.LostStorage = s.Standing(last).LostStorage
	}
	p.Leader = cluster.NoBroker
	if len(p.ISR) > 1 {
		p.ISR = []cluster.BrokerID{last}
	}
}

// electUnclean gives a leaderless partition to any available replica.
func (s Situation) electUnclean(d *Decision) {
	p := &d.Next
	mayReturn := func(id cluster.BrokerID) bool { return s.Standing(id).Presence == Silent || s.Standing(id).Unreachable }
	if slices.ContainsFunc(p.ISR, mayReturn) || s.Undecided(p) {
		return // a clean leader may be moments away
	}
	// An available ISR member is here only because its disk is empty: last choice.
	leader := s.best(p, func(id cluster.BrokerID) bool { return s.available(id) && !slices.Contains(p.ISR, id) })
	if leader == cluster.NoBroker {
		leader = s.best(p, s.available)
	}
	if leader != cluster.NoBroker {
		p.Leader, p.ISR, p.Recovering, p.LostStorage = leader, []cluster.BrokerID{leader}, true, ""
		d.Unclean, d.WriteState = true, true
	}
}

// Elect decides an election that was asked for.
func (s Situation) Elect(p *cluster.Partition, kind cluster.ElectionKind) (Decision, error) {
	d := Decision{Next: *p}
	switch kind {
	case cluster.PreferredElection:
		preferred := s.Preferred(p)
		if p.HasState() && p.Leader == preferred {
			return Decision{}, cluster.ErrElectionNotNeeded
		}
		if !s.available(preferred) || !slices.Contains(p.ISR, preferred) || !s.Standing(preferred).holdsData(p) || s.Undecided(p) {
			return Decision{}, cluster.ErrPreferredLeaderNotAvailable.Errorf("the preferred leader, broker %d, is not live and in sync", preferred)
		}
		d.Next.Leader = preferred
	case cluster.UncleanElection:
		if p.HasState() && p.Leader != cluster.NoBroker {
			return Decision{}, cluster.ErrElectionNotNeeded
		}
		if p.HasState() {
			s.electUnclean(&d)
		}
		if !d.Unclean {
			return Decision{}, cluster.ErrNoEligibleLeader.Errorf("no replica is live, or an in-sync one is about to return")
		}
	default:
		return Decision{}, cluster.ErrInvalidRequest.Errorf("unknown kind of election: %d", kind)
	}
	return s.conclude(p, d), nil
}

// Imbalanced applies Kafka's threshold: of the partitions that prefer a broker,
// more than percent in a hundred are not led by it.
func Imbalanced(notLed, preferring, percent int) bool { return notLed*100 > preferring*percent }

// Stranded reports whether stopping broker id would leave p without a leader.
func Stranded(p *cluster.Partition, id cluster.BrokerID, live func(cluster.BrokerID) bool) bool {
	return p.HasState() && p.Leader == id &&
		!slices.ContainsFunc(p.ISR, func(other cluster.BrokerID) bool { return other != id && live(other) })
}
