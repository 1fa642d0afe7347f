package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/errs"
)

// Route says where a partition's traffic goes. It may be out of date: only the leader itself can
// tell that it still leads.
type Route struct {
	cluster.TopicPartition
	TopicID     cluster.TopicID
	LeaderEpoch cluster.LeaderEpoch
	// Leader's ServiceAddress is where its service listens.
	Leader cluster.Broker
}

// Route returns a partition's leader, from a cache of the brokers' metadata.
// It does not wait for one: an offline partition gives
// [cluster.ErrLeaderNotAvailable].
func (c *Client) Route(ctx context.Context, tp cluster.TopicPartition) (Route, error) {
	table, err := c.table(ctx, tp.Topic, func(t *routeTable) bool { _, err := t.route(tp); return err == nil })
	if err != nil {
		return Route{}, err
	}
	return table.route(tp)
}

// PartitionCount returns how many partitions a topic has, from the same cache as
// [Client.Route].
func (c *Client) PartitionCount(ctx context.Context, topic string) (int, error) {
	table, err := c.table(ctx, topic, func(*routeTable) bool { return true })
	if err != nil {
		return 0, err
	}
	return len(table.routes), nil
}

// Forget reports that a route did not work, so that the next one is looked up.
func (c *Client) Forget(r Route) { c.routes.forget(r) }

// OnLeader calls do with a partition's route. It waits while the partition has no
// leader, and calls again with a fresh route whenever do returns an error that
// matches [cluster.ErrNotLeader] or [ErrNotSent], up to the client's timeout. Return those
// only if repeating the work is safe. A change of leader ends the pause between two tries at
// once. Any other error is returned, and drops the route too.
func (c *Client) OnLeader(ctx context.Context, tp cluster.TopicPartition, do func(context.Context, Route) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
	defer cancel()
	for pause := newBackoff(); ; {
		r, err := c.Route(ctx, tp)
		if err == nil {
			if err = do(ctx, r); err != nil {
				c.Forget(r)
			}
			if !errs.IsAny(err, cluster.ErrNotLeader, ErrNotSent) {
				return err
			}
		} else if !errs.IsAny(err, cluster.ErrLeaderNotAvailable, cluster.ErrBrokerNotAvailable) {
			return err
		}
		wait := pause.Next()
		if c.awaitNews(ctx, tp, wait, wait); ctx.Err() != nil {
			return gaveUp(ctx, err, false)
		}
	}
}

// routeTable is one topic's routes. It does not change once it is cached.
type routeTable struct {
	id      cluster.TopicID
	routes  []Route
	fetched time.Time
	// doubted means that a route has failed.
	doubted bool
}

func (t *routeTable) route(tp cluster.TopicPartition) (Route, error) {
	if tp.Partition < 0 || int(tp.Partition) >= len(t.routes) {
		return Route{}, cluster.ErrUnknownTopicOrPartition.Errorf("topic %s has no partition %d", tp.Topic, tp.Partition)
	}
	if r := t.routes[tp.Partition]; r.Leader.ID != cluster.NoBroker {
		return r, nil
	}
	return Route{}, cluster.ErrLeaderNotAvailable.Errorf("partition %v has no leader", tp)
}

// newRouteTable keeps those of old's routes that are newer: nodes hear of a
// change at different times.
func newRouteTable(t cluster.Topic, brokers []cluster.Broker, old *routeTable) *routeTable {
	table := &routeTable{id: t.ID, fetched: time.Now()}
	if old != nil && old.id == t.ID {
		table.routes = slices.Clone(old.routes)
	}
	for _, p := range t.Partitions {
		if p.ID < 0 || p.ID >= cluster.MaxRequestPartitions {
			continue
		}
		r := Route{TopicID: t.ID, LeaderEpoch: cluster.UnknownLeaderEpoch, Leader: cluster.Broker{ID: cluster.NoBroker}}
		for len(table.routes) <= int(p.ID) {
			table.routes = append(table.routes, r)
		}
		r.TopicPartition, r.LeaderEpoch = cluster.TopicPartition{Topic: t.Name, Partition: p.ID}, p.LeaderEpoch
		if i := slices.IndexFunc(brokers, func(b cluster.Broker) bool { return b.ID == p.Leader }); i >= 0 {
			r.Leader = brokers[i]
		}
		if r.LeaderEpoch >= table.routes[p.ID].LeaderEpoch {
			table.routes[p.ID] = r
		}
	}
	return table
}

type routeCache struct {
	// turn is held by the one caller that is asking the nodes.
	turn chan struct{}

	mu     sync.Mutex
	tables map[string]*routeTable
	nodes  []string
	asked  int
}

func newRouteCache() *routeCache {
	return &routeCache{turn: make(chan struct{}, 1), tables: map[string]*routeTable{}}
}

func (rc *routeCache) get(topic string) *routeTable {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	return rc.tables[topic]
}

func (rc *routeCache) put(topic string, t *routeTable) {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	if t == nil {
		delete(rc.tables, topic)
	} else {
		rc.tables[topic] = t
	}
}

func (rc *routeCache) forget(r Route) {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	if t := rc.tables[r.Topic]; t != nil {
		if now, err := t.route(r.TopicPartition); err == nil && now.LeaderEpoch == r.LeaderEpoch {
			doubted := *t
			doubted.doubted = true
			rc.tables[r.Topic] = &doubted
		}
	}
}

func (rc *routeCache) setNodes(nodes []string) {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	if len(nodes) > 0 {
		rc.nodes = nodes
	}
}

// nextNodes starts at another node each time, so that one that is cut off from
// the controller cannot keep a route stale.
func (rc *routeCache) nextNodes() []string {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	first := rc.asked % max(len(rc.nodes), 1)
	rc.asked++
	return slices.Concat(rc.nodes[first:], rc.nodes[:first])
}

// table returns a topic's routes, looked up anew if the cached ones are old,
// doubted, or of no use to the caller.
func (c *Client) table(ctx context.Context, topic string, useful func(*routeTable) bool) (*routeTable, error) {
	cached := c.routes.get(topic)
	usable := cached != nil && !cached.doubted && useful(cached)
	if usable && (time.Since(cached.fetched) < c.cfg.RouteAge || len(c.routes.turn) > 0) {
		return cached, nil
	}
	if err := cluster.ValidateTopicName(topic); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
	defer cancel()
	arrived := time.Now()
	select {
	case c.routes.turn <- struct{}{}:
		defer func() { <-c.routes.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	cached = c.routes.get(topic)
	if cached != nil && !cached.doubted && cached.fetched.After(arrived) {
		return cached, nil
	}
	table, err := c.lookUp(ctx, topic, cached)
	if err != nil && !errors.Is(err, cluster.ErrUnknownTopicOrPartition) {
		if !usable || cached == nil {
			return nil, err
		}
		// No node answers, and nothing speaks against the routes in hand.
		table, err = &routeTable{id: cached.id, routes: cached.routes, fetched: time.Now()}, nil
	}
	c.routes.put(topic, table)
	return table, err
}

// lookUp asks the known nodes, and only then the store for further ones. A topic
// is unknown only if no node knows it, as one that has just started knows none.
func (c *Client) lookUp(ctx context.Context, topic string, old *routeTable) (*routeTable, error) {
	var unknown error
	cause := errors.New("none is running")
	askInTurn := func(nodes []string) *routeTable {
		for _, address := range nodes {
			attempt, cancel := context.WithTimeout(ctx, probeTimeout)
			resp, err := callAt(attempt, c.cfg.Transport, address, &cluster.MetadataRequest{Topics: []cluster.TopicRef{{Name: topic}}})
			cancel()
			switch {
			case err != nil:
				cause = fmt.Errorf("%s: %w", address, err)
			case len(resp.Topics) == 1:
				c.routes.setNodes(addresses(resp.Brokers, c.cfg.ListenerName))
				return newRouteTable(resp.Topics[0], resp.Brokers, old)
			case len(resp.Brokers) > 0:
				unknown = unknownTopic(topic)
			}
		}
		return nil
	}
	known := c.routes.nextNodes()
	if table := askInTurn(known); table != nil {
		return table, nil
	}
	probe, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	registered, err := c.nodeAddresses(probe)
	if errors.Is(err, ErrNoCluster) {
		return nil, err
	}
	if table := askInTurn(slices.DeleteFunc(registered, func(a string) bool { return slices.Contains(known, a) })); table != nil {
		return table, nil
	}
	if unknown != nil {
		// The controller answers a creation before it tells the nodes.
		if t, err := c.topic(probe, topic); err == nil && !t.Deleting {
			return nil, cluster.ErrLeaderNotAvailable.Errorf("no node has heard of a leader for topic %s", topic)
		}
		return nil, unknown
	}
	return nil, gaveUp(ctx, cluster.ErrBrokerNotAvailable.Errorf("no node gave its metadata: %v", cause), false)
}
