package core

import (
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/meta"
)

// This file serves the requests of brokers.

// fromMember runs serve if the request is from a broker's present registration. One from
// a newer registration than is known may have overtaken the watch, so that is read first.
func fromMember(t *task, sender cluster.Sender, unregistered cluster.Code, serve func(*member)) {
	members := &t.c.members
	check := func() {
		switch m := members.byID[sender.Broker]; {
		case m == nil || !m.isRegistered():
			t.finish(nil, unregistered.Errorf("broker %d is not registered", sender.Broker))
		case sender.BrokerEpoch != m.Epoch:
			t.finish(nil, cluster.ErrStaleBrokerEpoch)
		default:
			serve(m)
		}
	}
	if m := members.byID[sender.Broker]; m != nil && sender.BrokerEpoch <= m.Epoch {
		check()
		return
	}
	members.doubted = append(members.doubted, sender.Broker)
	members.due.set(t.c.now)
	t.next = check
}

// alterPartitions stores the ISR changes that a leader asks for.
func alterPartitions(t *task, req *cluster.AlterPartitionRequest) {
	c := t.c
	// A restarted broker may join no ISR until its restart is recorded. Otherwise the
	// next controller would handle the restart again, and distrust a valid ISR.
	unrecorded := func(member cluster.ISRMember) bool {
		m := c.members.byID[member.ID]
		return m != nil && m.recordDue
	}
	if c.members.recordsDue.len() > 0 && slices.ContainsFunc(req.Changes, func(c cluster.ISRChange) bool { return slices.ContainsFunc(c.ISR, unrecorded) }) {
		t.next, t.ready = func() { alterPartitions(t, req) }, func() bool { return c.members.recordsDue.len() == 0 }
		return
	}
	fromMember(t, req.Sender, cluster.ErrStaleBrokerEpoch, func(*member) {
		results := make([]cluster.ISRResult, len(req.Changes))
		index := make(map[*partition]int, len(req.Changes))
		var parts []*partition
		for i, change := range req.Changes {
			p, err := c.topics.findChanged(change)
			if _, twice := index[p]; twice {
				err = cluster.ErrInvalidRequest.Errorf("the partition is listed twice")
			}
			if results[i].Err = err; err == nil {
				index[p], parts = i, append(parts, p)
			}
		}
		b := &batch{rule: func(s fsm.Situation, p *partition) (fsm.Decision, error) {
			change := req.Changes[index[p]]
			d, err := p.rules(s).AlterISR(p.whole(), req.Broker, change)
			if err == nil && slices.ContainsFunc(change.ISR, func(m cluster.ISRMember) bool { return !slices.Contains(p.ISR, m.ID) && unrecorded(m) }) {
				return d, cluster.ErrIneligibleReplica
			}
			return d, err
		}}
		b.todo.push(parts...)
		t.decide(b, func() {
			for _, p := range parts {
				result := &results[index[p]]
				if result.Err = b.refused[p]; result.Err != nil {
					continue
				}
				result.State = p.State()
				if p.Moving() || len(p.Queued) > 0 || c.members.presence(p.Leader) == fsm.Leaving {
					c.leaders.markDirty(p) // A move or a shutdown may have waited for this.
				}
			}
			t.finish(&cluster.AlterPartitionResponse{Results: results}, nil)
		})
	})
}

// findChanged returns the partition that an ISR change is for.
func (ts *catalog) findChanged(change cluster.ISRChange) (*partition, error) {
	name := change.Topic
	if !change.TopicID.IsZero() {
		t := ts.byID[change.TopicID]
		if t == nil {
			return nil, cluster.ErrUnknownTopicID
		}
		name = t.Name
	}
	return ts.find(cluster.TopicPartition{Topic: name, Partition: change.Partition})
}

// shutDown moves leadership off a broker. Its mark as leaving is stored first, so that
// the next controller carries on unasked.
func shutDown(t *task, req *cluster.ControlledShutdownRequest) {
	c, sender := t.c, req.Sender
	if m := c.members.byID[sender.Broker]; m != nil && sender.BrokerEpoch == cluster.UnknownBrokerEpoch {
		sender.BrokerEpoch = m.Epoch
	}
	fromMember(t, sender, cluster.ErrBrokerNotAvailable, func(m *member) {
		switch {
		case m.recordDue:
			t.next, t.ready = func() { shutDown(t, req) }, func() bool { return !m.recordDue }
		case m.presence == fsm.Leaving:
			awaitHandover(t, m)
		default:
			m.record.Leaving = true
			c.do(&meta.WriteBrokers{Records: map[cluster.BrokerID]meta.BrokerRecord{m.ID: c.members.currentRecord(m)}}, func() {
				c.log(Info, "a broker is shutting down", "broker", m.ID)
				c.report.decisions.add(Decision{Kind: BeganShutdown, Broker: m.ID})
				if m.presence, c.announcer.brokersChanged = fsm.Leaving, true; c.owners.topics > 0 {
					c.surveys.startAfresh()
				}
				for p := range c.topics.hostedBy(m.ID) {
					c.leaders.markDirty(p)
				}
				awaitHandover(t, m)
			})
		}
	})
}

// awaitHandover answers a shutdown, with the partitions that had nowhere to go.
func awaitHandover(t *task, m *member) {
	t.ready = t.c.leaders.repaired
	t.next = func() {
		response := &cluster.ControlledShutdownResponse{}
		for p := range t.c.topics.hostedBy(m.ID) {
			stays := len(p.Replicas) > 1
			if p.isShard() {
				stays = !p.Moving()
			}
			if p.HasState() && p.Leader == m.ID && stays && !p.topic.deleting {
				response.Remaining = append(response.Remaining, p.name())
			}
		}
		slices.SortFunc(response.Remaining, cluster.TopicPartition.Compare)
		t.finish(response, nil)
	}
}

// producerIDBlock is how many ids one request is given.
const producerIDBlock = 1000

func allocateProducerIDs(t *task, req *cluster.AllocateProducerIDsRequest) {
	c := t.c
	fromMember(t, req.Sender, cluster.ErrBrokerNotRegistered, func(*member) {
		reserve := &meta.ReserveProducerIDs{Broker: req.Broker, Count: producerIDBlock}
		c.do(reserve, func() {
			key, damage := meta.Key{Kind: meta.ProducerIDs}, reserve.Result.Damage
			if c.quarantine.note(key, damage); damage != nil {
				t.finish(nil, cluster.ErrUnknown.Errorf("%s is unreadable: %v", c.cfg.Layout.Locate(key), damage))
			} else {
				t.finish(&cluster.AllocateProducerIDsResponse{First: reserve.Result.First, Count: producerIDBlock}, nil)
			}
		})
	})
}
