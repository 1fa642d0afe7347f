package controller

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
)

// outbox collects one event's news, for each node that has a channel.
type outbox map[cluster.BrokerID]*backlog

// wantsNews is false if every channel is about to get the complete state.
func (out outbox) wantsNews() bool {
	for _, b := range out {
		if !b.allMetadata {
			return true
		}
	}
	return false
}

// publish runs the state machines of the touched partitions, and hands what
// follows to the channels. The store holds all of it by now.
func (r *reign) publish() {
	if len(r.touched) == 0 && len(r.farewells) == 0 && !r.brokersChanged {
		return
	}
	out := make(outbox, len(r.channels))
	for id, ch := range r.channels {
		out[id] = newBacklog()
		out[id].allMetadata = ch.needsAll() // asked once, since a delivery changes the answer
	}
	r.publishBrokers(out)
	for _, t := range r.farewells {
		out.farewell(t)
	}
	for _, t := range r.touched {
		r.publishTopic(out, t)
	}
	r.touched, r.farewells, r.journal.dirty = nil, nil, true
	var complete map[cluster.TopicID]cluster.Topic
	for id, ch := range r.channels {
		if out[id].allMetadata {
			if complete == nil {
				complete = r.allMetadata()
			}
			out[id].brokers = r.brokers
			out[id].makeComplete(complete, r.allRoles(id))
		}
		ch.offer(out[id])
	}
}

func (r *reign) publishBrokers(out outbox) {
	if !r.brokersChanged {
		return
	}
	r.brokersChanged = false
	if list := r.listBrokers(); !reflect.DeepEqual(list, r.brokers) {
		r.brokers = list
		for _, b := range out {
			b.brokers = list
		}
	}
}

func (r *reign) publishTopic(out outbox, t *topic) {
	parts := t.touched
	t.touched = nil
	for _, p := range parts {
		p.touched, p.untold = false, false
	}
	if t.fault != "" || t.vanished {
		return
	}
	slices.SortFunc(parts, func(a, b *partition) int { return cmp.Compare(a.ID, b.ID) })
	news := cluster.Topic{Name: t.name, ID: t.id}
	roles := map[cluster.BrokerID][]*partition{}
	announce, heeded := false, out.wantsNews()
	for _, p := range parts {
		s := r.situation(p, 0)
		announce = announce || t.deleting && p.phase != fsm.PartitionNonExistent
		r.stepPartition(s, p)
		r.stepReplicas(out, roles, s, p)
		p.newRoles = false
		if heeded && p.hasState() && !t.deleting {
			if news.Partitions == nil {
				news.Partitions = make([]cluster.Partition, 0, len(parts))
			}
			news.Partitions = append(news.Partitions, p.news())
		}
	}
	if announce {
		out.bury(t)
	}
	for id, b := range out {
		// A channel that is about to get the complete state needs no part of it.
		if len(news.Partitions) > 0 && !b.allMetadata {
			b.metadata[t.id] = news
			b.addRoles(t, roles[id])
		}
	}
	r.scheduleMoves(t)
}

func (r *reign) stepPartition(s fsm.Situation, p *partition) {
	facts := fsm.PartitionFacts{HasState: p.hasState(), HasLeader: p.Leader != cluster.NoBroker, Deleting: p.topic.deleting}
	for next := p.phase.Step(facts); next != p.phase; next = p.phase.Step(facts) {
		p.phase = next
	}
	r.count(p, tallyOf(s, p))
	if p.counted&imbalanced != 0 && !r.cfg.DisableAutoRebalance && r.rejoining[p.topic.name] == nil && r.rejoined(p) {
		r.rejoining[p.topic.name] = p.topic
		r.events.postAfter(evRejoin, rejoinDelay)
	}
}

// stepReplicas moves each replica to the phase that fits, with the request that
// each step calls for, and forgets the replicas that a move has removed.
func (r *reign) stepReplicas(out outbox, roles map[cluster.BrokerID][]*partition, s fsm.Situation, p *partition) {
	p.listReplicas()
	whole := p.unpacked()
	for i := range p.replicas {
		rep := &p.replicas[i]
		standing := s.Standing(rep.id)
		facts := fsm.ReplicaFacts{
			Doomed:    p.topic.deleting || !slices.Contains(p.Replicas, rep.id),
			Serving:   s.Serving(whole, rep.id),
			Reachable: standing.Registered(),
		}
		rep.offline = !standing.Up()
		tell := p.newRoles
		for next := rep.phase.Step(facts); next != rep.phase; next = rep.phase.Step(facts) {
			rep.phase = next
			switch {
			case !facts.Reachable:
			case next == fsm.ReplicaOnline:
				tell = true
			case next == fsm.ReplicaOffline && !rep.failed && p.hasState():
				out[rep.id].stop(stopOf(p, false))
			case next == fsm.ReplicaDeletionStarted:
				out[rep.id].stop(stopOf(p, true))
			}
		}
		if tell && facts.Reachable && rep.hasRole() && p.hasState() {
			roles[rep.id] = append(roles[rep.id], p)
		}
	}
	// A broker that is away learns from its next complete state what it has lost.
	p.replicas = slices.DeleteFunc(p.replicas, func(rep replica) bool { return !slices.Contains(p.Replicas, rep.id) })
}

// hasRole reports whether the replica is sent its partition's state. A failed
// one is, because the answer shows when it has recovered.
func (rep *replica) hasRole() bool {
	return rep.phase == fsm.ReplicaOnline || rep.phase == fsm.ReplicaOffline && rep.failed
}

func stopOf(p *partition, remove bool) cluster.ReplicaStop {
	stop := cluster.ReplicaStop{TopicPartition: p.name(), TopicID: p.topic.id, LeaderEpoch: p.LeaderEpoch, Delete: remove}
	switch {
	case p.topic.deleting:
		stop.LeaderEpoch = cluster.DeletingLeaderEpoch
	case !p.hasState():
		stop.LeaderEpoch = cluster.UnknownLeaderEpoch
	}
	return stop
}

// bury removes a topic from every node's metadata.
func (out outbox) bury(t *topic) {
	tombstone := t.asHeard()
	if len(tombstone.Partitions) == 0 {
		return
	}
	tombstone.Partitions = mapSlice(tombstone.Partitions, func(p cluster.Partition) cluster.Partition {
		return cluster.Partition{ID: p.ID, Assignment: p.Assignment, PartitionState: cluster.PartitionState{Leader: cluster.LeaderDeleted, ISR: p.ISR}}
	})
	for _, b := range out {
		b.buried[tombstone.ID] = tombstone
	}
}

// farewell ends a topic whose node has vanished. Absence deletes no data.
func (out outbox) farewell(t *topic) {
	out.bury(t)
	for _, p := range t.partitions {
		for _, rep := range p.replicas {
			if b := out[rep.id]; b != nil {
				b.stop(stopOf(p, false))
			}
		}
	}
}

// allMetadata returns every topic that brokers may know of. One that is out of
// play keeps the state that it was last published with, by this controller or the
// last, so that clients still find its leaders.
func (r *reign) allMetadata() map[cluster.TopicID]cluster.Topic {
	all := make(map[cluster.TopicID]cluster.Topic, len(r.topics))
	for _, t := range r.topics {
		if t.vouched && r.marked[t.name] == nil {
			// Its id may have gone to a sound topic since.
			if heard := t.asHeard(); cmp.Or(r.byID[heard.ID], t) == t {
				all[heard.ID] = heard
			}
			continue
		}
		parts := make([]cluster.Partition, 0, len(t.partitions))
		for _, p := range t.partitions {
			if p.hasState() && p.phase != fsm.PartitionNonExistent {
				parts = append(parts, p.news())
			}
		}
		if len(parts) > 0 {
			all[t.id] = cluster.Topic{Name: t.name, ID: t.id, Partitions: parts}
		}
	}
	return all
}

// allRoles returns every role of a broker. A topic that is out of play gives
// none: the broker may have restarted since its state was decided.
func (r *reign) allRoles(id cluster.BrokerID) map[cluster.TopicID]cluster.Topic {
	if m := r.members[id]; m == nil || !m.standing.Registered() {
		return nil
	}
	b := newBacklog()
	var parts []*partition
	for _, t := range r.topics {
		parts = parts[:0]
		for _, p := range t.partitions {
			if rep := p.replica(id); rep != nil && rep.hasRole() && p.hasState() && t.inPlay() {
				parts = append(parts, p)
			}
		}
		b.addRoles(t, parts)
	}
	return b.roles
}
