package controller

import (
	"github.com/regent/regent/fsm"
)

// tally is the set of counts that a partition is part of.
type tally uint8

const (
	exists tally = 1 << iota
	offline
	underReplicated
	imbalanced
	moving
)

func tallyOf(s fsm.Situation, p *partition) tally {
	if p.phase == fsm.PartitionNonExistent {
		return 0
	}
	t := exists
	if p.phase != fsm.PartitionOnline {
		t |= offline
	}
	if p.hasState() && len(p.ISR) < len(p.Replicas)-len(p.Adding) {
		t |= underReplicated
	}
	if p.hasState() && p.Leader != s.Preferred(p.unpacked()) {
		t |= imbalanced
	}
	if p.moving() || fsm.Waiting(p.unpacked()) {
		t |= moving
	}
	return t
}

// count moves p into the counts of now, so that no figure needs a scan.
func (v *view) count(p *partition, now tally) {
	if now == p.counted {
		return
	}
	delta := func(bit tally) int { return int(now&bit/bit) - int(p.counted&bit/bit) }
	v.census.Partitions += delta(exists)
	v.census.Offline += delta(offline)
	v.census.UnderReplicated += delta(underReplicated)
	v.census.Imbalanced += delta(imbalanced)
	v.census.Moving += delta(moving)
	p.topic.offline += delta(offline)
	p.topic.moving += delta(moving)
	p.counted = now
}

func (r *reign) takeCensus() Census {
	census := r.census
	census.Topics, census.TopicsToDelete, census.Unreadable = len(r.topics), len(r.marked), len(r.journal.unreadable)
	for _, m := range r.members {
		if m.standing.Registered() {
			census.Brokers++
		}
	}
	return census
}
