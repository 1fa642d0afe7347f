package core

import (
	"errors"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/xslices"
)

const (
	// firstRebalance is how long after a takeover imbalance is first checked.
	firstRebalance = 5 * time.Second
	// rejoinDelay lets a returning broker's partitions go back to it together.
	rejoinDelay = time.Second
	// electionClaim is claimed by the task that runs the stored election. No topic has that name.
	electionClaim = "/election"
)

// elections runs the elections that are asked for, and rebalances leaders by itself.
type elections struct {
	c                                  *Controller
	storedDue, rebalanceDue, rejoinDue *alarm
	// rejoining topics have a partition whose preferred leader has just returned.
	rejoining set[*topic]
}

func newElections(c *Controller) elections {
	return elections{c: c, storedDue: c.newAlarm(), rebalanceDue: c.newAlarm(), rejoinDue: c.newAlarm()}
}

func (e *elections) start() {
	if e.storedDue.set(e.c.now); e.c.cfg.AutoRebalance {
		e.rebalanceDue.setAfter(min(firstRebalance, e.c.cfg.RebalanceInterval))
	}
}

// schedule starts the tasks that have come due.
func (e *elections) schedule() bool {
	switch requests := &e.c.requests; {
	case e.storedDue.take():
		if len(requests.claimed[electionClaim]) < 2 { // A second one has yet to read it.
			requests.start("preferred_election", []string{electionClaim}, e.runStored)
		}
	case e.rebalanceDue.take():
		requests.start("auto_rebalance", nil, e.rebalance)
	case e.rejoinDue.take():
		requests.start("rejoin_rebalance", nil, e.rebalanceRejoined)
	default:
		return false
	}
	return true
}

func electionBatch(kind cluster.ElectionKind, cause Cause) *batch {
	return &batch{cause: cause, rule: func(s fsm.Situation, p *partition) (fsm.Decision, error) { return p.rules(s).Elect(p.whole(), kind) }}
}

func (e *elections) serve(t *task, req *cluster.ElectLeadersRequest) {
	names := req.Partitions
	if names == nil {
		needs := imbalanced
		if req.Kind == cluster.UncleanElection {
			needs = offline
		}
		for p := range e.c.topics.counted(needs) {
			if !p.topic.marked {
				names = append(names, p.name())
			}
		}
		slices.SortFunc(names, cluster.TopicPartition.Compare)
	}
	e.elect(t, req.Kind, names, func(results []cluster.PartitionResult) { t.answer(&cluster.PartitionsResponse{Results: results}) })
}

// elect runs an election that was asked for, and goes on with a result for each name.
func (e *elections) elect(t *task, kind cluster.ElectionKind, names []cluster.TopicPartition, then func([]cluster.PartitionResult)) {
	b := electionBatch(kind, PreferredRequested)
	results, found := make([]cluster.PartitionResult, len(names)), make([]*partition, len(names))
	listed := map[*partition]bool{}
	t.forEach(len(names), func(i int) {
		p, err := e.c.topics.find(names[i])
		if err == nil && p.topic.marked {
			err = cluster.ErrInvalidTopic.Errorf("topic %s is being deleted", p.topic.Name)
		}
		if found[i], results[i] = p, (cluster.PartitionResult{TopicPartition: names[i], Err: err}); err == nil && !listed[p] {
			listed[p] = true
			b.todo.push(p)
		}
	}, func() {
		t.decide(b, func() {
			for i := 0; i < len(results) && len(b.refused) > 0; i++ {
				if results[i].Err == nil {
					results[i].Err = b.refused[found[i]]
				}
			}
			then(results)
		})
	})
}

// runStored tries once what the stored election asks for, and removes it.
func (e *elections) runStored(t *task) {
	readStored(t, meta.Election, func(stored meta.StoredRequest) {
		names := xslices.Map(stored.Entries, func(entry cluster.Move) cluster.TopicPartition { return entry.TopicPartition })
		e.elect(t, cluster.PreferredElection, names, func(results []cluster.PartitionResult) {
			for _, result := range results {
				if result.Err != nil && !errors.Is(result.Err, cluster.ErrElectionNotNeeded) {
					e.c.report.drop(result.Topic, result.String(), "no preferred election: "+result.Err.Error())
				}
			}
			leaveStored(t, meta.Election, stored.Revision, nil)
		})
	})
}

func (e *elections) preferred(p *partition) cluster.BrokerID {
	return e.c.leaders.situation(p).Preferred(p.whole())
}

// rebalance gives partitions back to each broker that leads too few of those that prefer it.
func (e *elections) rebalance(t *task) {
	c := e.c
	var parts []*partition
	if c.topics.counts[imbalanced] > 0 {
		parts = slices.DeleteFunc(slices.Collect(c.topics.counted(existing)), func(p *partition) bool { return p.topic.marked })
	}
	preferring, notLed := map[cluster.BrokerID]int{}, map[cluster.BrokerID]int{}
	b := electionBatch(cluster.PreferredElection, Rebalanced)
	t.forEach(len(parts), func(i int) {
		id := e.preferred(parts[i])
		if preferring[id]++; parts[i].Leader != id {
			notLed[id]++
		}
	}, func() {
		t.forEach(len(parts), func(i int) {
			if p := parts[i]; p.counted.has(imbalanced) {
				if id := e.preferred(p); fsm.Imbalanced(notLed[id], preferring[id], c.cfg.ImbalancePercent) && !e.heldBack(p) {
					b.todo.push(p)
				}
			}
		}, func() {
			t.decide(b, func() {
				e.rebalanceDue.setAfter(c.cfg.RebalanceInterval)
				t.finish(nil, nil)
			})
		})
	})
}

// announced notes a partition that can go back to a broker which has just returned.
func (e *elections) announced(p *partition) {
	if e.c.cfg.AutoRebalance && p.counted.has(imbalanced) && e.rejoined(p) {
		e.rejoining.add(p.topic)
		e.rejoinDue.setAfter(rejoinDelay)
	}
}

// rejoined reports whether p's preferred leader has lately joined the cluster, and is back in sync.
func (e *elections) rejoined(p *partition) bool {
	c, id := e.c, e.preferred(p)
	return slices.Contains(p.ISR, id) && c.members.isLive(id) && c.now.Sub(c.members.byID[id].mayLeadFrom()) < c.cfg.RebalanceInterval+rejoinDelay
}

// heldBack reports whether p's preferred leader has failed too often to lead again yet. If
// so, p is looked at again when it may.
func (e *elections) heldBack(p *partition) bool {
	m := e.c.members.byID[e.preferred(p)]
	if m == nil || !m.isFlapping(e.c.now) {
		return false
	}
	e.rejoining.add(p.topic)
	e.rejoinDue.set(m.mayLeadFrom())
	return true
}

// rebalanceRejoined gives returning brokers their partitions without waiting for the next
// check, and whatever the threshold.
func (e *elections) rebalanceRejoined(t *task) {
	topics, b := e.rejoining.take(e.rejoining.len()), electionBatch(cluster.PreferredElection, BackInSync)
	for _, topic := range topics {
		for p := range topic.counted(imbalanced) {
			if !topic.marked && e.rejoined(p) && !e.heldBack(p) {
				b.todo.push(p)
			}
		}
	}
	t.decide(b, func() { t.finish(nil, nil) })
}
