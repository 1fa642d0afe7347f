// Package measure holds what the benchmarks and package compare share: a cheap way
// to see the moment when brokers know a result, statistics, and plots.
package measure

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/regent/regent/cluster"
)

// Goal is a result that brokers are to hear of.
type Goal struct {
	// Topics holds the partitions that have to change, with the replicas that they
	// end up on.
	Topics []cluster.Topic
	// Reached reports whether a partition is as it should be. It runs for each
	// partition of each request, so it must be quick.
	Reached func(topic string, p *cluster.Partition) bool
	// Metadata lists the brokers that need all the partitions in their metadata, and
	// Roles those that need a role for each of which they are a replica.
	Metadata, Roles []cluster.BrokerID
}

// Line is a finish line. It looks at each of the controller's requests after a broker
// has applied it, so it polls nothing and works under any controller. The zero value
// is ready.
type Line struct {
	// AtHandler has a role count only once the broker's handler has returned from it. Every
	// broker's handler must then come from [Line.Handler].
	AtHandler bool
	race      atomic.Pointer[Race]
}

// Transport returns t, with what it serves counted for the broker.
func (l *Line) Transport(id cluster.BrokerID, t cluster.Transport) cluster.Transport {
	return transport{t, l, id, new(heldParts)}
}

type transport struct {
	cluster.Transport
	line *Line
	id   cluster.BrokerID
	held *heldParts
}

// Carries passes on chunks only with deltas, which take their place. A broker has not applied a
// chunk when it has answered it.
func (t transport) Carries(f cluster.Feature) bool {
	inner, ok := t.Transport.(cluster.FeatureTransport)
	return ok && inner.Carries(f) && (f != cluster.FeatureChunks || inner.Carries(cluster.FeatureDeltas))
}

func (t transport) Listen(address string) (cluster.Listener, error) {
	inner, err := t.Transport.Listen(address)
	if err != nil {
		return nil, err
	}
	return listener{inner, t}, nil
}

type listener struct {
	cluster.Listener
	on transport
}

func (l listener) Serve(s cluster.Server) error { return l.Listener.Serve(server{s, l.on}) }

type server struct {
	inner cluster.Server
	on    transport
}

func (s server) Serve(ctx context.Context, from cluster.Peer, req cluster.Request) (cluster.Response, error) {
	resp, err := s.inner.Serve(ctx, from, req)
	if err != nil || req.Class() != cluster.ClassControl {
		return resp, err
	}
	if race := s.on.line.race.Load(); race != nil {
		switch req := req.(type) {
		case *cluster.UpdateMetadataRequest:
			race.hear(hearer{s.on.id, inMetadata}, req.Topics, nil)
		case *cluster.LeaderAndISRRequest:
			race.hear(hearer{s.on.id, inRoles}, req.Topics, resp.(*cluster.LeaderAndISRResponse).Refused)
		case *cluster.DeltaRequest:
			answer := resp.(*cluster.DeltaResponse)
			parts, mode := s.on.held.add(req, answer)
			race.hearUpdate(s.on.id, parts, mode, answer.Refused)
		}
	}
	return resp, nil
}

// Race is the wait for one goal.
type Race struct {
	reached func(string, *cluster.Partition) bool
	owed    map[hearer]*debt // not changed after Expect
	left    atomic.Int64
	done    chan struct{}
	end     time.Time
}

type hearer struct {
	id    cluster.BrokerID
	where place
}

// place is where in a broker a change has to arrive.
type place uint8

const (
	inMetadata place = iota
	inRoles
	inHandler
)

// debt marks, by topic and partition, what a hearer has yet to hear.
type debt struct {
	mu     sync.Mutex
	topics map[string][]bool
}

// Expect starts to look out for a goal, in place of the last. Call it before the trigger.
func (l *Line) Expect(g Goal) *Race {
	r := &Race{reached: g.Reached, owed: map[hearer]*debt{}, done: make(chan struct{})}
	for _, id := range g.Metadata {
		r.owe(hearer{id, inMetadata}, g.Topics)
	}
	roles := inRoles
	if l.AtHandler {
		roles = inHandler
	}
	for _, id := range g.Roles {
		r.owe(hearer{id, roles}, g.Topics)
	}
	if r.left.Load() == 0 {
		r.finish()
	}
	l.race.Store(r)
	return r
}

func (r *Race) owe(h hearer, topics []cluster.Topic) {
	d, n := &debt{topics: make(map[string][]bool, len(topics))}, int64(0)
	for _, t := range topics {
		if len(t.Partitions) == 0 {
			continue
		}
		marks := make([]bool, t.Partitions[len(t.Partitions)-1].ID+1)
		for i := range t.Partitions {
			if p := &t.Partitions[i]; h.where == inMetadata || slices.Contains(p.Replicas, h.id) {
				marks[p.ID] = true
				n++
			}
		}
		d.topics[t.Name] = marks
	}
	r.owed[h] = d
	r.left.Add(n)
}

func (r *Race) hear(h hearer, topics []cluster.Topic, refusals []cluster.PartitionResult) {
	a := r.open(h, refusals)
	defer a.close()
	for _, t := range topics {
		a.turnTo(t.Name)
		for i := range t.Partitions {
			a.hear(&t.Partitions[i])
		}
	}
}

// account holds the lock of a debt while changes are heard. Without a debt it does nothing.
type account struct {
	race    *Race
	debt    *debt
	refused map[cluster.TopicPartition]bool
	topic   string
	marks   []bool
	paid    int64
}

func (r *Race) open(h hearer, refusals []cluster.PartitionResult) *account {
	a := &account{race: r, debt: r.owed[h], refused: make(map[cluster.TopicPartition]bool, len(refusals))}
	for _, result := range refusals {
		a.refused[result.TopicPartition] = true
	}
	if a.debt != nil {
		a.debt.mu.Lock()
	}
	return a
}

func (a *account) turnTo(topic string) {
	if a.debt != nil && topic != a.topic {
		a.topic, a.marks = topic, a.debt.topics[topic]
	}
}

func (a *account) hear(p *cluster.Partition) {
	if int(p.ID) >= len(a.marks) || !a.marks[p.ID] || !a.race.reached(a.topic, p) {
		return
	}
	if len(a.refused) == 0 || !a.refused[cluster.TopicPartition{Topic: a.topic, Partition: p.ID}] {
		a.marks[p.ID] = false
		a.paid++
	}
}

func (a *account) close() {
	if a.debt != nil {
		a.debt.mu.Unlock()
	}
	if a.paid > 0 && a.race.left.Add(-a.paid) == 0 {
		a.race.finish()
	}
}

func (r *Race) finish() {
	r.end = time.Now()
	close(r.done)
}

// Wait returns the moment at which the last broker had applied the last of the goal.
func (r *Race) Wait(ctx context.Context) (time.Time, error) {
	select {
	case <-r.done:
		return r.end, nil
	case <-ctx.Done():
		return time.Time{}, fmt.Errorf("brokers have yet to hear of %d changes: %w", r.left.Load(), context.Cause(ctx))
	}
}

// Short returns the partitions of topics that have not reached a goal.
func Short(topics []cluster.Topic, reached func(string, *cluster.Partition) bool) (short []cluster.Topic) {
	for _, t := range topics {
		var parts []cluster.Partition
		for i := range t.Partitions {
			if !reached(t.Name, &t.Partitions[i]) {
				parts = append(parts, t.Partitions[i])
			}
		}
		if t.Partitions = parts; len(parts) > 0 {
			short = append(short, t)
		}
	}
	return short
}

// Names lists the partitions of topics.
func Names(topics []cluster.Topic) (names []cluster.TopicPartition) {
	for _, t := range topics {
		for i := range t.Partitions {
			names = append(names, cluster.TopicPartition{Topic: t.Name, Partition: t.Partitions[i].ID})
		}
	}
	return names
}

// LedByOther is the goal that a partition has a leader, and another one than id.
func LedByOther(id cluster.BrokerID) func(string, *cluster.Partition) bool {
	return func(_ string, p *cluster.Partition) bool { return p.Leader >= 0 && p.Leader != id }
}

// RidOf is [LedByOther], with id out of the ISR too.
func RidOf(id cluster.BrokerID) func(string, *cluster.Partition) bool {
	return func(_ string, p *cluster.Partition) bool {
		return p.Leader >= 0 && p.Leader != id && !slices.Contains(p.ISR, id)
	}
}

// Whole is the goal that a partition has a leader, and all its replicas in sync.
func Whole(_ string, p *cluster.Partition) bool {
	return p.Leader >= 0 && len(p.ISR) == len(p.Replicas)
}
