package planning

import (
	"fmt"
	"maps"
	"slices"

	"github.com/regent/regent/balance"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/core"
	"github.com/regent/regent/internal/meta"
)

// view is a survey and the loads, as the planner and the brakes need them. Making one is pure.
type view struct {
	balance.Snapshot
	// down lists the brokers that have replicas and are neither live nor retired, and awaited
	// those of them whose replicas are not yet to be replaced.
	down, awaited []cluster.BrokerID
	live          int
}

func newView(survey *core.Survey, l *loads) view {
	v, holders := view{Snapshot: balance.Snapshot{Dimensions: l.dimensions}}, map[cluster.BrokerID]bool{}
	typicalLoad, typicalLeaderLoad := l.typical(survey)
	for _, t := range survey.Topics {
		if t.SingleOwner {
			continue
		}
		for _, p := range t.Partitions {
			planned := partitionOf(survey, t, p)
			planned.Load, planned.LeaderLoad = typicalLoad, typicalLeaderLoad
			if known := l.partitions[partitionKey{t.ID, p.ID}]; known != nil {
				if planned.Load = known.replica.values; known.leader.values != nil {
					planned.LeaderLoad = known.leader.values
				}
			}
			for _, id := range planned.Replicas {
				holders[id] = true
			}
			v.Partitions = append(v.Partitions, planned)
		}
	}
	for _, b := range survey.Brokers {
		if holders[b.ID] || b.Live {
			v.addBroker(b)
		}
		delete(holders, b.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(holders)) {
		v.addBroker(core.SurveyedBroker{Broker: cluster.Broker{ID: id}, State: survey.Strangers})
	}
	return v
}

func partitionOf(survey *core.Survey, t core.SurveyedTopic, stored *meta.Partition) balance.Partition {
	whole := stored.Unpack()
	p := balance.Partition{
		TopicPartition: cluster.TopicPartition{Topic: t.Name, Partition: stored.ID},
		Replicas:       whole.Destination(),
		Pinned:         survey.Told.IsPinned(t.Name, t.ID, stored.ID),
		Moving:         t.Quarantined != nil && t.Quarantined[stored.ID] || whole.Moving() || fsm.Waiting(&whole),
	}
	if stored.Leader != cluster.NoBroker {
		p.InSync = len(stored.ISR)
	}
	if p.Resting = survey.Resting[p.TopicPartition] || p.InSync < len(p.Replicas); survey.Repairs {
		p.Failed = stored.Failed
	}
	return p
}

func (v *view) addBroker(b core.SurveyedBroker) {
	v.Brokers = append(v.Brokers, balance.Broker{ID: b.ID, Rack: b.Rack, State: b.State, Capacity: b.Capacity, Limits: b.LoadLimits})
	switch {
	case b.Live:
		v.live++
	case !b.Retired:
		if v.down = append(v.down, b.ID); b.State == balance.Closed {
			v.awaited = append(v.awaited, b.ID)
		}
	}
}

// brake returns what may be planned, and whether even that must wait. It adds a sentence to holds
// for each brake. Only the first stops a repair.
func (v view) brake(o balance.Options, doubt string, holds *[]string) (_ balance.Options, stopped bool) {
	if stopped = 3*len(v.down) > v.live+len(v.down); stopped {
		*holds = append(*holds, fmt.Sprintf("No move starts while over a third of the brokers are down: %v. Remove those that are gone for good.", v.down))
	}
	if len(v.awaited) > 0 {
		doubt = fmt.Sprintf("the balancer waits for brokers %v to return, or for their repair to be due", v.awaited)
		o.Racks = false
	}
	if doubt != "" && (o.Leaders || o.Replicas || len(v.awaited) > 0) {
		*holds = append(*holds, "Nothing is balanced: "+doubt+".")
		o.Leaders, o.Replicas = false, false
	}
	return o, stopped
}

// full lists the brokers that have reached a limit.
func (v view) full() (ids []cluster.BrokerID) {
	for d, name := range v.Dimensions {
		room := map[cluster.BrokerID]float64{}
		for _, b := range v.Brokers {
			if limit, set := b.Limits[name]; set {
				room[b.ID] = limit
			}
		}
		for i := 0; i < len(v.Partitions) && len(room) > 0; i++ {
			p := &v.Partitions[i]
			for slot, id := range p.Replicas {
				if _, limited := room[id]; limited {
					if room[id] -= p.Load[d]; slot == 0 {
						room[id] -= p.LeaderLoad[d]
					}
				}
			}
		}
		for id, left := range room {
			if left <= 0 {
				ids = append(ids, id)
			}
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
