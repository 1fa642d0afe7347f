package controller

import (
	"errors"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/layout"
)

// rejoinDelay lets a returning broker's partitions go back to it together.
const rejoinDelay = time.Second

func (r *reign) elect(parts []*partition, kind cluster.ElectionKind, why string) (map[*partition]error, error) {
	return r.decide(parts, why, func(s fsm.Situation, p *partition) (fsm.Decision, error) {
		return s.Elect(p.unpacked(), kind)
	})
}

// electLeaders runs the elections of a request.
func (r *reign) electLeaders(req *cluster.ElectLeadersRequest) (*cluster.PartitionsResponse, error) {
	names := req.Partitions
	if names == nil {
		needs := imbalanced
		if req.Kind == cluster.UncleanElection {
			needs = offline
		}
		names = mapSlice(r.counted(r.topics, needs), (*partition).name)
	}
	results := make([]cluster.PartitionResult, len(names))
	found := make([]*partition, len(names))
	var parts []*partition
	listed := make(map[*partition]bool, len(names))
	for i, name := range names {
		p, err := r.find(name)
		if err == nil && r.marked[name.Topic] != nil {
			err = cluster.ErrInvalidTopic.Errorf("topic %s is being deleted", name.Topic)
		}
		found[i], results[i] = p, cluster.PartitionResult{TopicPartition: name, Err: err}
		if err == nil && !listed[p] {
			listed[p], parts = true, append(parts, p)
		}
	}
	why := "preferred election requested"
	if req.Kind == cluster.UncleanElection {
		why = "unclean election requested"
	}
	refused, err := r.elect(parts, req.Kind, why)
	for i, p := range found {
		if results[i].Err == nil {
			results[i].Err = refused[p]
		}
	}
	return &cluster.PartitionsResponse{Results: results}, err
}

// counted returns those of the topics' partitions that are in the given count,
// leaving out topics that are marked for deletion.
func (r *reign) counted(topics map[string]*topic, count tally) (parts []*partition) {
	for _, t := range sorted(topics) {
		if !t.inPlay() || r.marked[t.name] != nil {
			continue
		}
		for _, p := range t.partitions {
			if p.counted&count != 0 {
				parts = append(parts, p)
			}
		}
	}
	return parts
}

// runRequestedElection tries once what the election node asks for, and removes it.
func (r *reign) runRequestedElection() error {
	node, err := r.readOne(layout.PreferredElection)
	if err != nil {
		return err
	}
	var names []cluster.TopicPartition
	var cause error
	if node.Exists {
		names, cause = layout.DecodePartitionList(node.Data)
	}
	if cause != nil && len(names) > 0 {
		r.noteDropped("", layout.PreferredElection, cause.Error())
		cause = nil // the sound entries still run
	}
	if r.noteUnreadable(layout.PreferredElection, "", cause); !node.Exists || cause != nil {
		return nil
	}
	if len(names) > 0 {
		resp, err := r.electLeaders(&cluster.ElectLeadersRequest{Kind: cluster.PreferredElection, Partitions: names})
		if err != nil {
			return err
		}
		for _, result := range resp.Results {
			if result.Err != nil && !errors.Is(result.Err, cluster.ErrElectionNotNeeded) {
				r.noteDropped(result.Topic, result.String(), "no preferred election: "+result.Err.Error())
			}
		}
	}
	if err := r.saveDropped(); err != nil {
		return err
	}
	// If it was rewritten meanwhile, its watch brings another turn.
	_, err = r.commit(coord.Delete(layout.PreferredElection, node.Version))
	return err
}

// rebalance gives partitions back to each broker that leads too few of those
// that prefer it.
func (r *reign) rebalance() error {
	defer r.events.postAfter(evRebalance, r.cfg.RebalanceInterval)
	if r.census.Imbalanced == 0 {
		return nil
	}
	preferred := func(p *partition) cluster.BrokerID { return r.situation(p, 0).Preferred(p.unpacked()) }
	preferring, notLed := map[cluster.BrokerID]int{}, map[cluster.BrokerID]int{}
	for _, p := range r.counted(r.topics, exists) {
		id := preferred(p)
		if preferring[id]++; p.Leader != id {
			notLed[id]++
		}
	}
	_, err := r.elect(slices.DeleteFunc(r.counted(r.topics, imbalanced), func(p *partition) bool {
		id := preferred(p)
		return !fsm.Imbalanced(notLed[id], preferring[id], r.cfg.ImbalancePercent)
	}), cluster.PreferredElection, "automatic rebalance")
	return err
}

// rejoined reports whether p's preferred leader has lately joined the cluster
// and is back in sync.
func (r *reign) rejoined(p *partition) bool {
	id := r.situation(p, 0).Preferred(p.unpacked())
	return r.live(id) && slices.Contains(p.ISR, id) && time.Since(r.members[id].joined) < r.cfg.RebalanceInterval+rejoinDelay
}

// rebalanceRejoined gives returning brokers their partitions without waiting
// for the next check, and whatever the threshold.
func (r *reign) rebalanceRejoined() error {
	parts := slices.DeleteFunc(r.counted(r.rejoining, imbalanced), func(p *partition) bool { return !r.rejoined(p) })
	clear(r.rejoining)
	_, err := r.elect(parts, cluster.PreferredElection, "its preferred leader is back in sync")
	return err
}
