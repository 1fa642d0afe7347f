package core

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/meta"
)

// This file has the loader's reading of partitions' states.

// lastEpoch leaves room to count on from any stored epoch.
const lastEpoch = math.MaxInt32 - 1<<20

var errStateMissing = errors.New("the state is missing, although the partition has had a leader")

// readState has p's state read, and p reconciled after that.
func (l *loader) readState(p *partition) {
	if !p.unread {
		p.unread, p.lane = true, noLane
		p.topic.unread++
		p.setDirty(p.managed())
		l.unread.push(p)
	}
}

func (l *loader) readStates() bool {
	c := l.c
	if l.unread.len() == 0 {
		return false
	}
	parts := l.unread.take(c.stepSize(longStep))
	read := &meta.ReadStates{Partitions: make([]meta.StateRead, len(parts))}
	for i, p := range parts {
		read.Partitions[i].TopicPartition = p.name()
		// Metadata does not show whether a sole ISR member is recovering, nor an annotation.
		if cached := p.topic.cached.partition(p.topic.ID, p.ID); !c.takeover.loaded && cached != nil && len(cached.ISR) > 1 && !cached.Annotated {
			read.Partitions[i].Cached = &cached.PartitionState
		}
	}
	c.do(read, func() {
		var highest cluster.ControllerEpoch
		for i, p := range parts {
			p.unread = false
			if p.topic.unread--; !p.topic.gone && !p.topic.deleting {
				l.takeState(p, &read.Result[i])
				highest = max(highest, p.ControllerEpoch)
				l.topicRead(p.topic)
			} else {
				p.setDirty(false)
			}
		}
		c.takeover.outrank(highest)
	})
	return true
}

// lastKnown returns the latest that is known of a partition, or nil if it is not known to
// have had a state.
func (l *loader) lastKnown(p *partition) *cluster.Partition {
	if p.HasState() {
		return p.whole()
	}
	return p.topic.cached.partition(p.topic.ID, p.ID)
}

func (l *loader) takeState(p *partition, stored *meta.StoredState) {
	c, state, known := l.c, stored.State, l.lastKnown(p)
	damage := stored.Damage
	switch {
	case damage != nil:
	case stored.Presence != meta.Present:
		// A first state would put every live replica in the ISR, at epoch 0. Only Kafka
		// makes the place for a state before the state.
		emptied := stored.Presence == meta.Emptied && p.topic.keptID && p.presence != meta.Emptied
		wasDamaged := p.quarantined && !errors.As(c.quarantine.damaged[p.key()], new(meta.Hidden))
		if known != nil || emptied || wasDamaged {
			damage = errStateMissing
		}
	case state.LeaderEpoch > lastEpoch || state.ControllerEpoch > max(lastEpoch, c.epoch):
		damage = fmt.Errorf("an epoch is above %d, which leaves no room to raise it", lastEpoch)
	case p.quarantined && c.quarantine.isUnwritable(p.key()) && state.PartitionEpoch == p.PartitionEpoch:
		return
	}
	if damage != nil {
		c.quarantine.add(p.key(), damage)
		return
	}

	if p.quarantined {
		p.newRoles = c.quarantine.release(p.key())
	}
	if p.presence = stored.Presence; p.presence != meta.Present {
		p.setUnannounced(true)
		c.leaders.markDirty(p)
		return
	}
	if known != nil && setBack(known.PartitionState, state) {
		p.needsNewEpoch, c.leaders.floors[p] = true, max(known.LeaderEpoch, c.leaders.floors[p])
	}
	p.newRoles = p.newRoles || !p.HasState() || state.LeaderEpoch != p.LeaderEpoch
	p.Partition = p.WithState(state, stored.Extra)
	c.leaders.markDirty(p)
}

// setBack reports whether someone has replaced a state by one that cannot follow it. No
// epoch may go back, or have two leaders, so such a state gets a new leader epoch.
func setBack(was, now cluster.PartitionState) bool {
	return now.LeaderEpoch < was.LeaderEpoch ||
		now.LeaderEpoch == was.LeaderEpoch && (now.Leader != was.Leader || now.PartitionEpoch < was.PartitionEpoch)
}

// compareCached gives topics the ids of their cached metadata, if the store holds exactly
// the states that were cached. Otherwise that may be of an earlier topic of the same name.
func (l *loader) compareCached(topics []*topic) {
	read := &meta.ReadStates{}
	for _, t := range topics {
		for _, p := range t.cached.Partitions {
			read.Partitions = append(read.Partitions, meta.StateRead{TopicPartition: cluster.TopicPartition{Topic: t.Name, Partition: p.ID}})
		}
	}
	if len(topics) == 0 {
		return
	}
	l.c.do(read, func() {
		results := queue[meta.StoredState]{read.Result}
		for _, t := range topics {
			t.cached.compared = true
			if slices.EqualFunc(t.cached.Partitions, results.take(len(t.cached.Partitions)), sameState) {
				t.ID = t.cached.ID
			}
		}
	})
}

func sameState(cached cluster.Partition, stored meta.StoredState) bool {
	s := stored.State
	return stored.Presence == meta.Present && stored.Damage == nil && slices.Equal(s.ISR, cached.ISR) && s.Leader == cached.Leader &&
		s.LeaderEpoch == cached.LeaderEpoch && s.PartitionEpoch == cached.PartitionEpoch && s.ControllerEpoch == cached.ControllerEpoch
}
