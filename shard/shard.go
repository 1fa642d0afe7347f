// Package shard runs a service whose work is split into shards, each with one owner. It suits
// whatever replicates nothing itself: a scheduler, a cache, a socket tier, anything with its state in
// a database.
//
// Give [Run] a store, a name, a count and a function. Each process that does so joins the cluster, and
// the function runs once for each shard that the process owns. The shards are spread evenly, any
// process takes over from one that fails, and in a planned move the old owner finishes first.
//
// A process that is cut off or paused may not know that it has lost a shard. So either fence what a
// shard writes with [Shard.Token], or ask for a [Config.Lease] and check [Shard.Held].
package shard

import (
	"context"
	"time"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
)

// Func runs while a shard is owned. ctx ends when the shard is to be given up, and the next owner
// starts once the function has returned, or [Config.ReleaseTimeout] is over. So a last flush belongs
// before the return, with a context of its own.
//
// If it returns an error or panics before ctx ends, that is logged, and it is called again after a pause.
type Func func(ctx context.Context, s *Shard) error

// Shard is one ownership of one shard.
type Shard struct {
	// ID is from 0 to the count less one. [cluster.PartitionForKey] says which keys belong to it.
	ID cluster.PartitionID
	// Token is higher than that of every earlier owner of this shard, and no other process has it.
	// Whatever the shard writes to should refuse a lower token than it has seen. Tokens start again at
	// zero if the topic is deleted and made anew.
	Token cluster.LeaderEpoch

	service        *Service
	releaseTimeout time.Duration
	change         *broker.Change
}

// Held reports whether this process may still act for the shard, which it also may during a last
// flush. With a lease, no other process holds the shard at that moment. Without one it is a hint.
func (s *Shard) Held() bool { return s.change.Held() }

// ReportLoad says what the shard costs, in dimensions and units of the service's own choice. The
// shards are then spread by load, and not by count. Report about once a minute.
func (s *Shard) ReportLoad(load cluster.Load) error {
	return s.service.ReportLoad(s.change.TopicPartition, load, nil)
}
