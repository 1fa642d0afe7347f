// Package publish gets the controller's stored changes to each node.
//
// Each node has a channel: a goroutine of its own, and a backlog of what the node has yet to
// hear. A backlog holds state, not requests: a newer change of a partition replaces an older
// one, so a slow node costs at most one copy of the cluster, and delays nobody else.
// The channel sends its backlog in bounded chunks, urgent topics first, and reports when it
// cannot. A node with [cluster.FeatureDeltas] gets it in the encoding of package delta, and any
// other in Kafka's requests.
package publish

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/core"
	"github.com/regent/regent/internal/xslices"
)

// Config is what a [Publisher] needs.
type Config struct {
	// Self is the controller's node.
	Self      cluster.Broker
	Transport cluster.Transport
	// Cached is the metadata that the controller's node has had from earlier controllers. Nodes
	// are first sent what differs from it.
	Cached cluster.Metadata
	// Report is told what nodes answer about replicas, and each change of a channel's
	// health. It is called from any goroutine, and must not block.
	Report func(core.Event)
	Logger hclog.Logger
}

// Publisher holds the channels of one term. It is for one goroutine, and never waits for a node.
type Publisher struct {
	cfg      Config
	ctx      context.Context
	channels map[cluster.BrokerID]*channel
	senders  sync.WaitGroup
	brokers  *brokerList
	// cachedBrokers and cached are kept until the first complete state.
	cachedBrokers *brokerList
	cached        cache
}

// New returns a publisher without channels. Those that it opens end with ctx, or at Close.
func New(ctx context.Context, cfg Config) *Publisher {
	p := &Publisher{cfg: cfg, ctx: ctx, channels: map[cluster.BrokerID]*channel{}, cachedBrokers: newBrokerList(cfg.Cached.Brokers), cached: newCache(cfg.Cached.Topics)}
	p.cfg.Cached = cluster.Metadata{}
	return p
}

// Close ends the channels, and waits for their goroutines.
func (p *Publisher) Close() {
	p.connect(nil)
	p.senders.Wait()
}

// Publish adds an update to the backlog of each node that it concerns.
func (p *Publisher) Publish(u *core.Update) {
	if u.Recipients != nil {
		p.connect(u.Recipients)
	}
	if u.Brokers != nil {
		p.brokers = newBrokerList(u.Brokers, u.Unreachable...)
	}
	topics, complete := xslices.Map(u.Topics, p.brokers.split), xslices.Map(u.Complete, p.brokers.split)
	pause := min(time.Duration(len(p.channels))*pausePerNode, longestPause)
	// Clients wait to hear of new leaders. An ISR change is urgent too, but its leader has had the answer.
	newLeaders := u.Urgent && slices.ContainsFunc(u.Topics, func(t core.TopicUpdate) bool { return len(t.Roles) > 0 })
	for id, ch := range p.channels {
		_, getsComplete := slices.BinarySearch(u.CompleteFor, id)
		ch.offer(pause, func(b *backlog) {
			b.epoch, b.sendNow = u.ControllerEpoch, b.sendNow || newLeaders
			b.setBrokers(p.brokers)
			if b.started {
				b.expect(len(topics))
			}
			for i := range topics {
				b.add(topics[i].name, topics[i].changeFor(id), u.Urgent)
			}
			if getsComplete {
				b.startOver(p.cached)
				b.expect(len(complete))
				for i := range complete {
					b.add(complete[i].name, complete[i].changeFor(id), false)
				}
			}
		})
	}
	if len(u.CompleteFor) > 0 {
		p.cachedBrokers, p.cached = nil, nil
	}
}

// connect keeps one channel open to each recipient, and none to any other node.
func (p *Publisher) connect(recipients []core.Recipient) {
	open := make(map[cluster.BrokerID]*channel, len(recipients))
	for _, to := range recipients {
		ch := p.channels[to.ID]
		if ch == nil || ch.to.Channel != to.Channel {
			ctx, cancel := context.WithCancel(p.ctx)
			ch = newChannel(ctx, cancel, &p.cfg, to, p.cachedBrokers)
			p.senders.Go(ch.run)
		}
		open[to.ID] = ch
	}
	for id, ch := range p.channels {
		if open[id] != ch {
			ch.close()
		}
	}
	p.channels = open
}

// Receipt stands for all that had been published at some moment.
type Receipt struct{ channels []*channel }

// Receipt returns one for what has been published so far.
func (p *Publisher) Receipt() Receipt { return Receipt{slices.Collect(maps.Values(p.channels))} }

// otherNodeTimeout is how long [Receipt.Await] waits for a delivery to another node than the controller's.
const otherNodeTimeout = time.Second

// Await waits until the nodes have had it, so that a client can go on to read the result of
// its request from any of them. It gives up on a node that is failing or slow. It is safe on
// any goroutine.
func (r Receipt) Await(ctx context.Context) {
	began := time.Now()
	wanted := xslices.Map(r.channels, (*channel).hurry)
	for i, ch := range r.channels {
		timeout := otherNodeTimeout
		if ch.to.ID == ch.cfg.Self.ID {
			timeout = callTimeout
		}
		ch.awaitDelivery(ctx, wanted[i], began, timeout)
	}
}
