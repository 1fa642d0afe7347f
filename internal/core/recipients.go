package core

import (
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
)

// This file has the announcer's dealings with each node: who is sent updates, and
// what comes back.

// connect keeps one channel to each registration, and none to any other. It returns the
// nodes whose channel it has closed.
func (a *announcer) connect(brokers, candidates []cluster.Broker) (closed []cluster.BrokerID) {
	nodes := map[cluster.BrokerID]cluster.Broker{}
	for _, b := range slices.Concat(candidates, brokers) {
		nodes[b.ID] = b
	}
	for _, id := range sortedKeys(a.recipients) {
		if now, was := nodes[id], a.recipients[id]; now.Epoch != was.Epoch || !slices.Equal(now.Endpoints, was.Endpoints) {
			delete(a.recipients, id)
			delete(a.synced, id)
			delete(a.trouble, id)
			closed = append(closed, id)
		}
	}
	changed, list := len(closed) > 0, make([]Recipient, 0, len(nodes))
	for _, id := range sortedKeys(nodes) {
		if _, open := a.recipients[id]; !open {
			a.serial++
			a.recipients[id], changed = Recipient{Channel{id, a.serial}, nodes[id]}, true
			a.unsynced.add(id)
		}
		list = append(list, a.recipients[id])
	}
	if a.brokersChanged = true; changed {
		a.update.Recipients = list
	}
	return closed
}

// allHave reports whether every registered node has a feature.
func (a *announcer) allHave(f cluster.Feature) bool {
	for _, r := range a.recipients {
		if !r.Has(f) {
			return false
		}
	}
	return true
}

// forgetAnswers drops what closed channels have learnt about p, or were about to. The
// new channels find it out again.
func (a *announcer) forgetAnswers(p *partition, closed []cluster.BrokerID) {
	for i := range p.replicas {
		if r := &p.replicas[i]; slices.Contains(closed, r.id) {
			a.moveReplica(p, r, r.phase.Answered(false))
			if slices.Contains(p.Failed, r.id) {
				p.Partition = p.WithFailure(r.id, false)
			}
		}
	}
}

func (a *announcer) isOpen(ch Channel) bool { return a.recipients[ch.Node].Channel == ch }

func (a *announcer) noteHealth(e ChannelHealth) {
	if !a.isOpen(e.Channel) {
		return
	}
	if delete(a.trouble, e.Channel.Node); e.Trouble != nil {
		a.trouble[e.Channel.Node] = e.Trouble
	}
	if e.Overflowed {
		a.unsynced.add(e.Channel.Node)
	}
	a.c.report.changed()
}

// resync has every node sent the complete state again.
func (a *announcer) resync() {
	for _, id := range sortedKeys(a.recipients) {
		a.unsynced.add(id)
	}
}

// quarantineEnded has the complete state sent again to the nodes that have had only part of one.
func (a *announcer) quarantineEnded() {
	for a.partial.len() > 0 {
		a.unsynced.add(a.partial.pop())
	}
}

// resendRoles sends brokers all their roles again.
func (a *announcer) resendRoles(brokers []cluster.BrokerID) {
	wanted := map[cluster.BrokerID]bool{}
	for _, id := range brokers {
		wanted[id] = a.synced[id]
	}
	for t := range a.c.topics.all() {
		if roles := t.appendRoles(nil, wanted); len(roles) > 0 {
			a.update.Topics = append(a.update.Topics, TopicUpdate{Name: t.Name, ID: t.ID, Roles: roles})
		}
	}
}

// takeReports acts on what brokers have answered about their replicas.
func (a *announcer) takeReports() bool {
	if a.reports.len() == 0 {
		return false
	}
	for taken := 0; a.reports.len() > 0 && taken < a.c.stepSize(longStep); {
		report := a.reports.pop()
		if taken += len(report.Replicas); a.isOpen(report.Channel) {
			for _, status := range report.Replicas {
				a.takeStatus(report.Channel.Node, status)
			}
		}
	}
	return true
}

func (a *announcer) takeStatus(id cluster.BrokerID, status ReplicaStatus) {
	c := a.c
	p := c.topics.byID[status.Topic].partition(status.Partition)
	if p == nil || p.replica(id) == nil {
		return
	}
	switch r := p.replica(id); status.Condition {
	case Failed, Recovered:
		if status.Condition == Failed {
			c.log(Warn, "a replica has failed", "broker", id, "partition", p.name())
			c.pacer.replicaFailed(p, id)
			c.spreader.replicaFailed(p, id)
		}
		p.Partition = p.WithFailure(id, status.Condition == Failed)
		c.leaders.markDirty(p)
		c.surveys.startAfresh()
	case Deleted, NotDeleted:
		a.moveReplica(p, r, r.phase.Answered(status.Condition == Deleted))
		c.deletions.noteAnswer(p.topic, r.phase != fsm.ReplicaDeletionIneligible)
	}
}
