package core

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/meta"
)

// announcer turns what a step has stored into an [Update]. It does so by running the
// partition and replica state machines: each move calls for its own message.
type announcer struct {
	c *Controller
	// recipients has every registered node. synced has those that have had the complete
	// state, and unsynced those that wait for it.
	recipients map[cluster.BrokerID]Recipient
	synced     map[cluster.BrokerID]bool
	unsynced   set[cluster.BrokerID]
	// partial has those that got their complete state during a quarantine. It could not say
	// exactly what to keep, so they may still list topics that are gone.
	partial set[cluster.BrokerID]
	serial  int
	// begun says that the first complete state of this term has been sent.
	begun bool
	// trouble says why updates do not reach a node.
	trouble map[cluster.BrokerID]error
	reports queue[ReplicaReport]

	// brokers and unreachable are the lists that the publisher was last given.
	brokers     []cluster.Broker
	unreachable []cluster.BrokerID
	// The rest collects the present step's update.
	brokersChanged bool
	pending        []*topic
	urgent         bool
	update         Update
	// roles and stops are empty, and lend their memory to one topic after another.
	roles []Role
	stops []Stop
}

func newAnnouncer(c *Controller) announcer {
	return announcer{
		c: c, recipients: map[cluster.BrokerID]Recipient{}, synced: map[cluster.BrokerID]bool{}, trouble: map[cluster.BrokerID]error{},
	}
}

// longestGuess bounds a list that is made before its length is known.
const longestGuess = 1024

// announce has the nodes told of p when the step ends.
func (a *announcer) announce(p *partition) {
	if t := p.topic; !p.pending {
		if len(t.pending) == 0 {
			a.pending = append(a.pending, t)
			t.pending = make([]*partition, 0, min(t.dirty+1, longestGuess)) // The dirty ones tend to follow.
		}
		p.pending, t.pending = true, append(t.pending, p)
	}
}

// takeUpdate ends a step. It returns nil if there is nothing to tell.
func (a *announcer) takeUpdate() *Update {
	if a.brokersChanged {
		list, unreachable := a.c.members.forMetadata(), sortedKeys(a.c.failures.standing)
		if !reflect.DeepEqual(list, a.brokers) || !slices.Equal(unreachable, a.unreachable) {
			a.brokers, a.unreachable = list, unreachable
			a.update.Brokers, a.update.Unreachable = list, unreachable
		}
	}
	a.update.Topics = slices.Grow(a.update.Topics, len(a.pending))
	a.pending = slices.DeleteFunc(a.pending, func(t *topic) bool {
		a.announceTopic(t)
		return len(t.pending) == 0
	})
	u := a.update
	u.ControllerEpoch, u.Urgent = a.c.epoch, a.urgent
	a.update, a.brokersChanged, a.urgent, a.roles, a.stops = Update{}, false, false, nil, nil
	if u.Recipients == nil && u.Brokers == nil && len(u.Topics) == 0 && len(u.CompleteFor) == 0 {
		return nil
	}
	return &u
}

func (a *announcer) announceTopic(t *topic) {
	ending := t.deleting || t.gone
	ready := t.pending[:0]
	var held []*partition
	for _, p := range t.pending {
		// A topic's new partitions appear together. A client that saw only some of
		// them would send its keys to the wrong ones.
		if p.unannounced && t.dirtyNew > 0 && !ending {
			held = append(held, p)
			continue
		}
		p.pending = false
		if ending || p.fitToAnnounce() {
			ready = append(ready, p)
		}
	}
	if t.pending = held; len(ready) == 0 {
		return
	}
	slices.SortFunc(ready, func(p, q *partition) int { return cmp.Compare(p.ID, q.ID) })
	u := TopicUpdate{Name: t.Name, ID: t.ID, Removed: ending, Roles: a.roles, Stops: a.stops}
	if len(a.synced) > 0 && !ending {
		u.Partitions = make([]*meta.Partition, 0, len(ready))
	}
	for _, p := range ready {
		s := a.c.leaders.situation(p)
		a.stepPartition(&u, s, p)
		if p.isShard() && !t.deleting {
			a.c.owners.tell(&u, p)
		} else {
			a.stepReplicas(&u, s, p)
		}
		p.changed, p.newRoles = false, false
	}
	a.roles, a.stops = u.Roles[:0], u.Stops[:0]
	u.Roles, u.Stops = moveOut(u.Roles), moveOut(u.Stops)
	if len(u.Partitions)+len(u.Stops) > 0 {
		a.update.Topics = append(a.update.Topics, u)
	}
	a.c.moves.announced(t, ready)
	a.c.pacer.announced(ready)
	a.c.deletions.announced(t)
}

// moveOut returns a list's items in memory of their own, or nil, and clears the list for its next use.
func moveOut[T any](list []T) []T {
	defer clear(list)
	return append([]T(nil), list...)
}

// stepPartition moves p to the phase that fits, and adds its metadata or tombstone to u.
func (a *announcer) stepPartition(u *TopicUpdate, s fsm.Situation, p *partition) {
	existed := p.phase != fsm.PartitionNonExistent
	facts := fsm.PartitionFacts{HasState: p.HasState(), HasLeader: p.Leader != cluster.NoBroker, Deleting: u.Removed}
	for next := p.phase.Step(facts); next != p.phase && a.movePartition(p, next); {
		next = p.phase.Step(facts)
	}
	switch p.phase {
	case fsm.PartitionOnline, fsm.PartitionOffline:
		if p.setUnannounced(false); len(a.synced) > 0 {
			u.Partitions = append(u.Partitions, p.Partition)
		}
	case fsm.PartitionNonExistent:
		if existed {
			u.Partitions = append(u.Partitions, p.Partition)
		}
	}
	a.c.topics.recount(p, a.c.tallyOf(s, p))
	a.c.elections.announced(p)
}

// stepReplicas moves each replica to the phase that fits, adds the roles and stops that
// this calls for to u, and forgets the replicas that a move has removed.
func (a *announcer) stepReplicas(u *TopicUpdate, s fsm.Situation, p *partition) {
	p.listReplicas()
	whole := p.whole()
	for i := range p.replicas {
		r := &p.replicas[i]
		var standing fsm.Standing
		a.c.members.fillStanding(&standing, p, r.id)
		facts := fsm.ReplicaFacts{
			Doomed:    p.topic.deleting || !slices.Contains(p.Replicas, r.id),
			Serving:   !p.topic.gone && s.Serving(whole, r.id),
			Reachable: standing.Registered(),
		}
		newRole := p.newRoles
		for next := r.phase.Step(facts); next != r.phase && a.moveReplica(p, r, next); next = r.phase.Step(facts) {
			switch {
			case !facts.Reachable:
			case next == fsm.ReplicaOnline:
				newRole = true
			case next == fsm.ReplicaOffline && !standing.Failed && p.HasState():
				u.Stops = append(u.Stops, stopOf(p, r.id, false))
			case next == fsm.ReplicaDeletionStarted:
				u.Stops = append(u.Stops, stopOf(p, r.id, true))
			}
		}
		if newRole && a.synced[r.id] && p.hasRole(r) {
			u.Roles = append(u.Roles, Role{r.id, p.Partition})
		}
	}
	// A broker that is away learns from its next complete state what it has lost.
	p.replicas = slices.DeleteFunc(p.replicas, func(r replica) bool { return !slices.Contains(p.Replicas, r.id) })
}

// movePartition changes a partition's phase, or ends the term if that is illegal.
func (a *announcer) movePartition(p *partition, next fsm.PartitionPhase) (legal bool) {
	if !p.phase.CanBecome(next) {
		a.c.out.Err = fmt.Errorf("partition %v cannot go from %v to %v", p.name(), p.phase, next)
		return false
	}
	p.phase = next
	return true
}

// moveReplica changes a replica's phase, or ends the term if that is illegal.
func (a *announcer) moveReplica(p *partition, r *replica, next fsm.ReplicaPhase) (legal bool) {
	if next != r.phase && !r.phase.CanBecome(next) {
		a.c.out.Err = fmt.Errorf("the replica of %v on broker %d cannot go from %v to %v", p.name(), r.id, r.phase, next)
		return false
	}
	r.phase = next
	return true
}

// hasRole reports whether a replica is sent its partition's state. A failed one is,
// because the answer shows when it has recovered. A quarantined partition gives no
// roles, since the broker may have restarted since its state was decided.
func (p *partition) hasRole(r *replica) bool {
	return r != nil && p.managed() && p.HasState() && !p.unannounced &&
		(r.phase == fsm.ReplicaOnline || r.phase == fsm.ReplicaOffline && slices.Contains(p.Failed, r.id))
}

func stopOf(p *partition, id cluster.BrokerID, remove bool) Stop {
	stop := cluster.ReplicaStop{TopicPartition: p.name(), TopicID: p.topic.ID, LeaderEpoch: p.LeaderEpoch, Delete: remove}
	switch {
	case p.topic.deleting:
		stop.LeaderEpoch = cluster.DeletingLeaderEpoch
	case !p.HasState():
		stop.LeaderEpoch = cluster.UnknownLeaderEpoch
	}
	return Stop{id, stop}
}

// sendCompleteState gives the nodes that wait for it every topic and all their roles.
// It runs once no partition needs a new leader, and every restart is recorded.
func (a *announcer) sendCompleteState() bool {
	if a.unsynced.len() == 0 && a.begun {
		return false
	}
	if !a.begun {
		a.begun = true
		a.c.log(Info, "became the active controller", "epoch", a.c.epoch, "topics", len(a.c.topics.byName), "partitions", a.c.topics.counts[existing])
	}
	wanted := map[cluster.BrokerID]bool{}
	for _, id := range a.unsynced.take(a.unsynced.len()) {
		if _, registered := a.recipients[id]; registered {
			wanted[id], a.synced[id] = true, true
		}
	}
	a.update.CompleteFor = sortedKeys(wanted)
	var quarantined bool
	for t := range a.c.topics.all() {
		roles := t.appendRoles(a.roles, wanted)
		a.roles = roles[:0]
		u := TopicUpdate{Name: t.Name, ID: t.ID, Partitions: make([]*meta.Partition, 0, len(t.partitions)), Roles: moveOut(roles)}
		for _, p := range t.partitions {
			// Of a quarantined partition, nodes get the last state that was fit to tell.
			if _, setBack := a.c.leaders.floors[p]; p.needsNewEpoch && setBack {
				u.Partitions = append(u.Partitions, meta.NewPartition(p.ID, p.Assignment()))
			} else if p.quarantined || t.quarantined && !p.HasState() || p.HasState() && !p.unannounced {
				u.Partitions = append(u.Partitions, p.Partition)
			}
		}
		if !t.deleting && (len(u.Partitions) > 0 || t.quarantined && cluster.ValidateTopicName(t.Name) == nil) {
			a.update.Complete = append(a.update.Complete, u)
			quarantined = quarantined || t.quarantined || t.quarantinedStates > 0
		}
	}
	for _, id := range a.update.CompleteFor {
		if quarantined {
			a.partial.add(id)
		}
	}
	return true
}

// appendRoles adds those that the given brokers have in t.
func (t *topic) appendRoles(roles []Role, of map[cluster.BrokerID]bool) []Role {
	for _, p := range t.partitions {
		for i := range p.replicas {
			if r := &p.replicas[i]; of[r.id] && p.hasRole(r) {
				roles = append(roles, Role{r.id, p.Partition})
			}
		}
	}
	return roles
}
