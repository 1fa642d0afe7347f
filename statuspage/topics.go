package statuspage

import (
	"encoding/json"
	"slices"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

// state is the worst that can be said of a partition. A higher one is worse.
type state uint8

const (
	healthy state = iota
	deleting
	moving
	underReplicated
	underMinimum
	quarantined
	offline
)

var stateNames = [...]string{"healthy", "deleting", "moving", "under_replicated", "under_minimum", "quarantined", "offline"}

func (s state) MarshalText() ([]byte, error) { return []byte(stateNames[s]), nil }

// stateCounts counts each partition once, under its state. In JSON it is an object.
type stateCounts [len(stateNames)]int

func (c stateCounts) MarshalJSON() ([]byte, error) {
	byName := make(map[string]int, len(c))
	for s, n := range c {
		byName[stateNames[s]] = n
	}
	return json.Marshal(byName)
}

// counts sums up some partitions.
type counts struct {
	Partitions int         `json:"partition_count"`
	States     stateCounts `json:"states"`
}

func (c *counts) add(s state) { c.Partitions, c.States[s] = c.Partitions+1, c.States[s]+1 }

func (c *counts) merge(other counts) {
	c.Partitions += other.Partitions
	for s, n := range other.States {
		c.States[s] += n
	}
}

func (c counts) worst() (worst state) {
	for s, n := range c.States {
		if n > 0 {
			worst = state(s)
		}
	}
	return worst
}

// topicSummary is a topic without its partitions.
type topicSummary struct {
	Name string          `json:"name"`
	ID   cluster.TopicID `json:"id"`
	// ReplicationFactor is the least of any partition.
	ReplicationFactor int `json:"replication_factor"`
	// SingleOwner is absent for a replicated topic.
	SingleOwner *cluster.SingleOwner `json:"single_owner,omitempty"`
	Deleting    bool                 `json:"deleting"`
	Unreadable  bool                 `json:"unreadable"`
	counts
}

// worst covers the topic that is so damaged that it shows no partition.
func (s topicSummary) worst() state {
	if s.Unreadable {
		return max(s.counts.worst(), quarantined)
	}
	return s.counts.worst()
}

// topic is a topic of a snapshot. A partition's number is its index in both lists.
type topic struct {
	client.Topic
	states  []state
	summary topicSummary
	version string
}

// complete adds the states that follow from the topic itself, sums it up, and counts its shards for their owners.
func (t *topic) complete(brokers map[cluster.BrokerID]*brokerView) {
	t.summary = topicSummary{Name: t.Name, ID: t.ID, SingleOwner: t.SingleOwner(), Deleting: t.Deleting, Unreadable: t.Unreadable}
	views := make([]partitionView, len(t.Partitions))
	for i := range t.Partitions {
		p := &t.Partitions[i]
		switch {
		case t.IsQuarantined(p.ID): // What cannot be read looks offline, and may not be.
			t.states[i] = quarantined
		case t.Deleting:
			t.states[i] = deleting
		}
		if n := len(p.Destination()); i == 0 || n < t.summary.ReplicationFactor {
			t.summary.ReplicationFactor = n
		}
		t.summary.add(t.states[i])
		if views[i] = t.view(i, brokers); views[i].Shard && views[i].Leader != cluster.NoBroker {
			brokers[views[i].Leader].Shards++
		}
	}
	t.version = fingerprint(t.summary, t.Settings, t.Withheld, views)
}

// route says where a partition's traffic goes.
type route struct {
	cluster.TopicPartition
	// Leader is [cluster.NoBroker], and ServiceAddress is empty, while no live broker leads.
	Leader         cluster.BrokerID    `json:"leader"`
	LeaderEpoch    cluster.LeaderEpoch `json:"leader_epoch"`
	ServiceAddress string              `json:"service_address"`
}

type partitionView struct {
	route
	State    state              `json:"state"`
	Replicas []cluster.BrokerID `json:"replicas"`
	// ISR leaves out the members that are known to be down.
	ISR      []cluster.BrokerID `json:"isr"`
	Adding   []cluster.BrokerID `json:"adding,omitempty"`
	Removing []cluster.BrokerID `json:"removing,omitempty"`
	// Shard says that the leader is a single owner. There are no replicas to be in sync then.
	Shard bool `json:"shard,omitempty"`
}

func (t *topic) view(i int, brokers map[cluster.BrokerID]*brokerView) partitionView {
	p := &t.Partitions[i]
	v := partitionView{
		route: route{TopicPartition: cluster.TopicPartition{Topic: t.Name, Partition: p.ID}, Leader: cluster.NoBroker, LeaderEpoch: p.LeaderEpoch},
		State: t.states[i], Replicas: p.Replicas, ISR: p.ISR, Adding: p.Adding, Removing: p.Removing,
	}
	if v.Shard = p.SingleOwner != nil; v.Shard {
		v.ISR = []cluster.BrokerID{}
	} else if len(p.Offline) > 0 {
		v.ISR = slices.DeleteFunc(slices.Clone(p.ISR), func(id cluster.BrokerID) bool { return slices.Contains(p.Offline, id) })
	}
	if leader := brokers[p.Leader]; leader != nil && !client.Offline(p) {
		v.Leader, v.ServiceAddress = p.Leader, leader.ServiceAddress
	}
	return v
}
