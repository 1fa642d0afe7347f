package core

import (
	"cmp"
	"fmt"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/ownership"
)

// dealer chooses the owners of new shards, and of those whose owner is going. It cannot wait for the
// planner, so it gives each to the node that carries least for its capacity. That leaves the planner
// nothing to correct.
type dealer struct {
	c *Controller
	// pools has one entry for each set of nodes that serve the same topics, and byTopic finds them.
	// Both are nil until they are needed.
	pools, byTopic map[string]*pool
	closed         map[cluster.BrokerID]bool
	// weights has the loads of the last plan, where an average shard has 1.
	weights map[cluster.TopicPartition]float64
}

type pool struct {
	nodes   []*member
	carried map[cluster.BrokerID]float64
}

// reset has the shards counted again when the next one is dealt.
func (d *dealer) reset() { d.pools, d.byTopic = nil, nil }

func (d *dealer) poolOf(topic string) *pool {
	c := d.c
	if d.pools == nil {
		d.pools, d.byTopic, d.closed = map[string]*pool{}, map[string]*pool{}, c.spreader.closed()
		for t := range c.topics.all() {
			for i := 0; t.owners != nil && i < len(t.partitions); i++ {
				d.count(t.partitions[i].name(), cluster.NoBroker, ownership.Destination(t.partitions[i].whole()))
			}
		}
	}
	if d.byTopic[topic] == nil {
		found, ids := &pool{carried: map[cluster.BrokerID]float64{}}, []cluster.BrokerID{}
		for _, id := range sortedKeys(c.members.byID) {
			if m := c.members.byID[id]; c.members.isLive(id) && meta.MayOwn(m.Broker, topic) {
				found.nodes, ids = append(found.nodes, m), append(ids, id)
			}
		}
		key := fmt.Sprint(ids)
		d.pools[key] = cmp.Or(d.pools[key], found)
		d.byTopic[topic] = d.pools[key]
	}
	return d.byTopic[topic]
}

// count notes a shard's new destination at once, so that the shards of one step are dealt out evenly.
func (d *dealer) count(shard cluster.TopicPartition, from, to cluster.BrokerID) {
	if d.pools == nil || from == to {
		return
	}
	weight, measured := d.weights[shard]
	if !measured {
		weight = 1
	}
	carried := d.poolOf(shard.Topic).carried
	carried[from] -= weight
	carried[to] += weight
}

// choose returns the best node that passes ok, or NoBroker. One that is cordoned, or keeps failing,
// is still better than none.
func (d *dealer) choose(topic string, ok func(cluster.BrokerID) bool) cluster.BrokerID {
	pool, best := d.poolOf(topic), cluster.NoBroker
	var bestIsOpen bool
	var least float64
	for _, m := range pool.nodes {
		isOpen, share := !d.closed[m.ID], (pool.carried[m.ID]+0.5)/cmp.Or(m.Capacity, 1)
		if ok(m.ID) && (best == cluster.NoBroker || isOpen && !bestIsOpen || isOpen == bestIsOpen && share < least) {
			best, bestIsOpen, least = m.ID, isOpen, share
		}
	}
	return best
}

// place chooses the first owners of n new shards.
func (d *dealer) place(topic string, n int) ([][]cluster.BrokerID, error) {
	lists := make([][]cluster.BrokerID, n)
	for i := range lists {
		owner := d.choose(topic, d.c.members.isLive)
		if owner == cluster.NoBroker {
			return nil, cluster.ErrInvalidReplicationFactor.Errorf("no live node serves topic %s", topic)
		}
		lists[i] = []cluster.BrokerID{owner}
		d.count(cluster.TopicPartition{Topic: topic, Partition: cluster.PartitionID(i)}, cluster.NoBroker, owner)
	}
	return lists, nil
}
