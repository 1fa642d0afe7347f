package regenttest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
)

// disk is what a broker keeps from one run to the next.
type disk struct {
	id cluster.StorageID

	mu        sync.Mutex
	clusterID string
	replicas  map[broker.Replica]struct{}
}

func (c *Cluster) disk(id cluster.BrokerID) *disk {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.disks[id] == nil {
		c.disks[id] = newDisk(id, c.wipes[id])
	}
	return c.disks[id]
}

func newDisk(id cluster.BrokerID, wipes int) *disk {
	return &disk{id: cluster.StorageID(fmt.Sprintf("disk-%d-%d", id, wipes)), replicas: map[broker.Replica]struct{}{}}
}

func (d *disk) contents() (clusterID string, replicas []broker.Replica) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.clusterID, slices.SortedFunc(maps.Keys(d.replicas), func(a, b broker.Replica) int {
		return cmp.Or(a.Compare(b.TopicPartition), bytes.Compare(a.TopicID[:], b.TopicID[:]))
	})
}

// recorder is the default handler.
type recorder struct {
	disk *disk
	next broker.Handler
}

func (r recorder) Handle(ctx context.Context, u broker.Update) {
	clusterID := u.Member.ClusterID()
	r.disk.mu.Lock()
	r.disk.clusterID = clusterID
	for _, change := range u.Changes {
		replica := broker.Replica{TopicPartition: change.TopicPartition, TopicID: change.TopicID}
		switch change.Kind {
		case broker.Lead, broker.Follow:
			r.disk.replicas[replica] = struct{}{}
		case broker.Delete:
			delete(r.disk.replicas, replica)
		}
	}
	r.disk.mu.Unlock()
	r.next.Handle(ctx, u)
}

// Replicas lists the replicas that a broker's default handler has been given and
// not told to delete, in all of its runs on its present storage.
func (c *Cluster) Replicas(id cluster.BrokerID) []broker.Replica {
	_, replicas := c.disk(id).contents()
	return replicas
}

// Wipe gives a stopped broker empty storage, with a new storage id.
func (c *Cluster) Wipe(id cluster.BrokerID) error {
	if c.Node(id) != nil {
		return fmt.Errorf("wipe node %d: it is running", id)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wipes[id]++
	delete(c.disks, id)
	return nil
}

// HoldOut makes leaders with the default handler treat these brokers as not yet
// caught up: they join no ISR, and stay in those that they are in. Each call
// replaces the list, so a call with no ids lets all in.
func (c *Cluster) HoldOut(ids ...cluster.BrokerID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heldOut = slices.Clone(ids)
}

func (c *Cluster) admitted(_ cluster.TopicPartition, follower cluster.BrokerID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !slices.Contains(c.heldOut, follower)
}
