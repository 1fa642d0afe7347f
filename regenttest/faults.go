package regenttest

import (
	"context"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/regenttest/internal/fault"
)

// Link is what happens to the requests and answers that one node sends to
// another. The zero value is a sound link.
type Link struct {
	// Cut loses them. A caller waits until it gives up, or the link is restored.
	Cut bool
	// Hold keeps them until the link is changed. A request then arrives even if
	// its sender has given up or died.
	Hold bool
	// Repeat delivers each request twice.
	Repeat bool
	// Delay makes each one late.
	Delay time.Duration
	// Only, if set, confines the faults to the requests that it picks and their
	// answers. It must not call the cluster.
	Only func(cluster.Request) bool
}

// SetLink replaces the faults from one node to another, in that direction only.
// They outlast restarts of either.
func (c *Cluster) SetLink(from, to cluster.BrokerID, l Link) {
	c.world.SetLink(from, to, fault.Link(l))
}

// Outage is the state of the store as the nodes see it.
type Outage int

// The states of the store.
const (
	// StoreUp is no outage.
	StoreUp = Outage(fault.Up)
	// StoreStopped fails every call, and times no session out.
	StoreStopped = Outage(fault.Stopped)
	// StoreFrozen holds every call, while the sessions' time runs on.
	StoreFrozen = Outage(fault.Frozen)
)

// SetOutage makes the store seem stopped or frozen to all nodes, or up again.
// The store itself runs on, so it may be shared with other tests.
func (c *Cluster) SetOutage(o Outage) { c.world.SetOutage(fault.Outage(o)) }

// Fate is what becomes of a transaction.
type Fate int

// The fates. After any but Deliver, the outcome is unknown to the node.
const (
	// Deliver does no harm.
	Deliver = Fate(fault.Deliver)
	// LoseReply sends the transaction, and drops the answer.
	LoseReply = Fate(fault.LoseReply)
	// LoseRequest never sends it.
	LoseRequest = Fate(fault.LoseRequest)
	// LandLate sends it at the last moment that the store's contract allows, when
	// its session settles or ends, or else at [Cluster.LandWrites].
	LandLate = Fate(fault.LandLate)
	// CrashAfter sends it, and then kills the node.
	CrashAfter = Fate(fault.CrashAfter)
)

// InterceptWrites has f decide the fate of every transaction that a node is
// about to send; nil ends that. f is called from many goroutines, and must not
// keep ops. It may pause the node, which holds a delivered transaction back too.
func (c *Cluster) InterceptWrites(f func(id cluster.BrokerID, ops []coord.Op) Fate) {
	if f == nil {
		c.world.Intercept(nil)
		return
	}
	c.world.Intercept(func(id cluster.BrokerID, ops []coord.Op) fault.Fate { return fault.Fate(f(id, ops)) })
}

// LandWrites sends the transactions whose fate was [LandLate] and that are
// still on their way.
func (c *Cluster) LandWrites(ctx context.Context) {
	for _, p := range c.processes() {
		p.LandWrites(ctx)
	}
}

// Usage counts what nodes have asked of the store, heartbeats and watches aside.
// Bytes are those of nodes' data and children's names.
type Usage struct {
	Reads, NodesRead, BytesRead     int64
	Transactions, Ops, BytesWritten int64
}

// Usage adds up the usage of the given nodes, or of all, over all their runs.
func (c *Cluster) Usage(ids ...cluster.BrokerID) Usage { return Usage(c.world.Usage(ids...)) }
