package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/health"
)

// count is a kind of partition that is counted as it changes, so that no figure
// needs a scan.
type count uint8

const (
	existing count = iota
	offline
	underReplicated
	imbalanced
	// moving includes the queued, whose move waits for room in the topic's assignment.
	moving
	queued
	underMinimum
	sharingRack
	countKinds
)

type counts [countKinds]int

// tally is the set of counts that a partition is in.
type tally uint8

func (t tally) has(which count) bool { return t&(1<<which) != 0 }

func (c *Controller) tallyOf(s fsm.Situation, p *partition) (t tally) {
	if p.phase == fsm.PartitionNonExistent {
		return 0
	}
	for which, in := range [countKinds]bool{
		existing:        true,
		offline:         p.phase != fsm.PartitionOnline,
		underReplicated: p.HasState() && len(p.ISR) < len(p.Replicas)-len(p.Adding),
		imbalanced:      p.HasState() && !p.isShard() && p.Leader != s.Preferred(p.whole()),
		moving:          p.Moving() || p.waitsToMove(),
		queued:          p.waitsToMove(),
		underMinimum:    p.HasState() && !p.isShard() && len(p.ISR) < cmp.Or(p.topic.minISR, c.settings.minISR),
		sharingRack:     c.members.racks > 1 && health.SharesRack(p.Assignment().Target(), c.members.rackOf, c.members.racks),
	} {
		if in {
			t |= 1 << which
		}
	}
	return t
}

// recount moves p into the counts of now.
func (ts *catalog) recount(p *partition, now tally) {
	for which := count(0); which < countKinds && now != p.counted; which++ {
		change := int(now>>which&1) - int(p.counted>>which&1)
		ts.counts[which] += change
		p.topic.counts[which] += change
	}
	p.counted = now
}

// recountLater counts a topic's partitions again, or with nil all, since a rule of counting has changed.
func (ts *catalog) recountLater(only *topic) {
	c := ts.c
	if !c.takeover.loaded {
		return // Each is yet to be counted.
	}
	c.requests.start("recount", nil, func(t *task) {
		var parts []*partition
		if only != nil {
			parts = only.partitions
		} else {
			parts = slices.Collect(ts.counted(existing))
		}
		t.forEach(len(parts), func(i int) {
			if p := parts[i]; p.managed() && !p.dirty && p.counted.has(existing) {
				ts.recount(p, c.tallyOf(c.leaders.situation(p), p))
			}
		}, func() { t.finish(nil, nil) })
	})
}

// Figures describes the term at one moment. Package controller documents each figure.
type Figures struct {
	// Active says that the cluster is loaded, and that its nodes are being sent its state.
	Active                          bool
	Epoch                           cluster.ControllerEpoch
	Counts                          Counts
	WaitingRequests                 int
	LeaderChanges, UncleanElections int64
	Verdicts                        int64
	// DownSince must not be changed.
	DownSince map[cluster.BrokerID]time.Time
}

// Counts has what the controller has in its care.
type Counts struct {
	Brokers, Topics, Partitions                    int
	Offline, UnderReplicated, Imbalanced, Moving   int
	TopicsToDelete, Unreadable, StalledNodes       int
	UnreachableNodes                               int
	UnderMinimum, SharingRack                      int
	BalancerMoves, BalancerQueue, BalancerProblems int
}

// Figures returns the present figures, in constant time.
func (c *Controller) Figures() Figures {
	counts, decisions := &c.topics.counts, &c.report.decisions
	return Figures{
		Active: c.announcer.begun, Epoch: c.epoch, WaitingRequests: len(c.requests.waiting),
		LeaderChanges: decisions.leaderChanges, UncleanElections: decisions.uncleanElections, Verdicts: c.failures.given,
		DownSince: c.members.downSince,
		Counts: Counts{
			Brokers: c.members.registered, Topics: len(c.topics.byName), Partitions: counts[existing],
			Offline: counts[offline], UnderReplicated: counts[underReplicated], Imbalanced: counts[imbalanced], Moving: counts[moving],
			TopicsToDelete: len(c.deletions.marked), Unreadable: c.quarantine.len(), StalledNodes: len(c.announcer.trouble),
			UnreachableNodes: len(c.failures.standing), UnderMinimum: counts[underMinimum], SharingRack: counts[sharingRack],
			BalancerMoves: len(c.pacer.own), BalancerQueue: len(c.pacer.queue) + len(c.spreader.queue), BalancerProblems: len(c.surveys.latest.Problems) + len(c.pacer.refused),
		},
	}
}
