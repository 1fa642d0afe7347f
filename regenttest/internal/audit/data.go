package audit

import (
	"slices"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
)

// The model of a replicated service. A follower copies its leader's data while
// both have roles of one leader epoch, and a write is acknowledged once all of
// the ISR, stored or proposed, has it. The model asks no more of Regent than the
// documentation of package broker tells a service to.

// writes is a set of writes, with a bit for each round.
type writes uint64

const maxRounds = 64

type ack struct {
	write writes
	epoch cluster.LeaderEpoch
}

// role returns the role that the process is able to act in now, if any.
func (p *Process) role(tp cluster.TopicPartition) *broker.Change {
	if p == nil || p.roles[tp] == nil || p.dead() || p.host.Paused() || p.member() == nil || p.roles[tp].Context().Err() != nil {
		return nil
	}
	return p.roles[tp]
}

// follows reports whether the process is in the leader's role's epoch.
func (p *Process) follows(lead *broker.Change) bool {
	own := p.role(lead.TopicPartition)
	return own != nil && own.TopicID == lead.TopicID && own.LeaderEpoch == lead.LeaderEpoch
}

// admit lets a follower catch up, and reports whether it has.
func (p *Process) admit(tp cluster.TopicPartition, id cluster.BrokerID) bool {
	l := p.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	lead, follower := p.role(tp), l.processes[id]
	if lead == nil || lead.Kind != broker.Lead || !follower.follows(lead) {
		return false
	}
	// The proposal will name this registration, so it must be the one that caught up.
	if known, _ := p.member().Broker(id); known.Epoch != follower.member().Epoch() {
		return false
	}
	follower.disk.replicas[tp].data = p.disk.replicas[tp].data
	return true
}

// Write has each node that believes itself a leader take one write. All other
// goroutines must be at rest.
func (l *Ledger) Write() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.round == maxRounds {
		return
	}
	l.round++
	for _, p := range l.processes {
		for tp, c := range p.roles {
			if c.Kind == broker.Lead && p.role(tp) != nil {
				p.write(c, 1<<(l.round-1))
			}
		}
	}
}

func (p *Process) write(lead *broker.Change, w writes) {
	l, tp := p.ledger, lead.TopicPartition
	stored := l.find(lead.TopicID, lead.Partition)
	p.checkData(lead, stored)
	now, _ := p.member().Role(tp)
	needed := slices.Concat(now.ISR, now.Proposed)
	if now.Recovering || slices.ContainsFunc(needed, func(id cluster.BrokerID) bool { return !l.processes[id].follows(lead) }) {
		return
	}
	data := p.disk.replicas[tp].data | w
	for _, id := range needed {
		l.processes[id].disk.replicas[tp].data = data
	}
	stored.acks = append(stored.acks, ack{w, lead.LeaderEpoch})
}

// checkData checks that a leader has all that was acknowledged up to its epoch,
// since the last unclean election before that.
func (p *Process) checkData(lead *broker.Change, stored *partition) {
	var since cluster.LeaderEpoch
	for _, s := range stored.states {
		if s.Recovering && s.LeaderEpoch <= lead.LeaderEpoch {
			since = s.LeaderEpoch
		}
	}
	for _, a := range stored.acks {
		if since <= a.epoch && a.epoch <= lead.LeaderEpoch && p.disk.replicas[lead.TopicPartition].data&a.write == 0 {
			p.ledger.failf("acknowledged data was lost: node %d leads %v in epoch %d without a write of epoch %d", p.id, stored.name, lead.LeaderEpoch, a.epoch)
		}
	}
}
