package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/delta"
)

// metadataCache holds the latest snapshot. Only control requests replace it, one at a time.
type metadataCache struct{ published[*snapshot] }

func newMetadataCache() *metadataCache {
	c := &metadataCache{}
	c.store(emptySnapshot())
	return c
}

// longestAwait bounds how long a client's question is held open.
const longestAwait = 30 * time.Second

// await returns once the change has come, or its time is up.
func (c *metadataCache) await(ctx context.Context, change *cluster.LeaderChange) {
	ctx, cancel := context.WithTimeout(ctx, min(change.Timeout, longestAwait))
	defer cancel()
	for {
		snap, replaced := c.watch()
		if p := snap.partition(change.TopicPartition); p == nil || p.leaderEpoch > change.After || !sameTopic(snap.topic(change.Topic).id, change.TopicID) {
			return
		}
		select {
		case <-replaced:
		case <-ctx.Done():
			return
		}
	}
}

// metadataUpdate is the step from one snapshot to the next.
type metadataUpdate struct {
	before, next *snapshot
	request      controlRequest
	// brokerArrived says that some broker can join an ISR that could not before.
	brokerArrived bool
	// added names the topics that are new, or have a new id, and removed those that are gone.
	added, removed []string
}

// update works out the snapshot that follows a request. It takes over the request's pages.
func (s *snapshot) update(req controlRequest, brokers []cluster.Broker) *metadataUpdate {
	u := s.updateTopics(req)
	u.setBrokers(brokers)
	return u
}

// updateTopics leaves the next snapshot without brokers.
func (s *snapshot) updateTopics(req controlRequest) *metadataUpdate {
	u := &metadataUpdate{before: s, request: req}
	if req.complete {
		u.next = emptySnapshot()
	} else {
		u.next = &snapshot{topics: s.topics.Copy()}
	}
	if u.next.byID.used = s.byID.used; !req.complete && s.byID.used.Load() {
		u.next.byID.names = s.namesByID().Copy()
	}
	u.next.source, u.next.complete = req.Control, req.complete || s.complete && s.source == req.Control
	for i := range req.topics {
		if t := &req.topics[i]; t.kind != delta.Roles && cluster.ValidateTopicName(t.name) == nil {
			u.mergeTopic(t)
		}
	}
	if req.complete {
		for name := range s.topics.Scan {
			if u.next.topic(name) == nil {
				u.removed = append(u.removed, name)
			}
		}
	}
	return u
}

func (u *metadataUpdate) setBrokers(brokers []cluster.Broker) {
	u.next.brokers = make(map[cluster.BrokerID]*peer, len(brokers))
	for _, b := range brokers {
		u.setBroker(b)
	}
}

func (u *metadataUpdate) setBroker(b cluster.Broker) {
	next := &peer{Broker: cloneBroker(b)}
	if old, known := u.before.brokers[b.ID]; known && old.Epoch == b.Epoch && (b.Leaving || !old.Leaving) {
		next.since = old.since
	} else {
		next.since, u.brokerArrived = time.Now(), u.brokerArrived || !b.ControllerOnly
	}
	u.next.brokers[b.ID] = next
}

func (u *metadataUpdate) mergeTopic(update *packedTopic) {
	present := u.next.topic(update.name)
	// base is what the update is laid over, and known is what the node has heard of the
	// topic. They differ in a complete state, which starts from nothing.
	base := present.ifSame(update.id)
	known := base
	if u.request.complete {
		known = u.before.topic(update.name).ifSame(update.id)
	}
	if update.kind == delta.Replace {
		base.pages = nil
	}
	changes := withoutStateless(update.pages)
	if u.request.keepsQuarantined {
		changes = keepQuarantined(update.pages, known.pages)
	}
	t := &packedTopic{name: cmp.Or(base.name, update.name), id: cmp.Or(update.id, base.id, known.id), pages: base.pages.with(changes)}
	switch {
	case len(t.pages) > 0:
		u.next.topics.Set(t.name, t)
		u.next.byID.replace(present, t)
		if known.name == "" || known.id != t.id {
			u.added = append(u.added, t.name)
		}
	case base.name != "": // the removal of an earlier topic leaves the present one alone
		u.next.topics.Delete(t.name)
		u.next.byID.replace(present, nil)
		u.removed = append(u.removed, t.name)
	}
}

// ifSame returns the zero topic if t is nil or is not the one with the given id.
func (t *packedTopic) ifSame(id cluster.TopicID) packedTopic {
	if t == nil || !sameTopic(t.id, id) {
		return packedTopic{}
	}
	return *t
}

func stateless(p packed) bool { return !p.hasState() && !p.deleted() }

// withoutStateless drops the partitions that have never had a leader.
func withoutStateless(updates pages) pages {
	if !slices.ContainsFunc(updates, func(pg page) bool { return slices.ContainsFunc(pg, stateless) }) {
		return updates
	}
	var rest pages
	for _, pg := range updates {
		if pg = slices.DeleteFunc(slices.Clone(pg), stateless); len(pg) > 0 {
			rest = append(rest, pg)
		}
	}
	return rest
}

// keepQuarantined puts what is known of each quarantined partition in place of its
// entry. No entries at all mean that the whole topic is quarantined.
func keepQuarantined(updates, known pages) pages {
	shapes := quarantinedShapes{}
	if len(updates) == 0 {
		for _, pg := range known {
			updates = append(updates, slices.Clone(pg))
		}
		for p := range updates.all() {
			shapes.mark(p)
		}
		return updates
	}
	for p := range updates.all() {
		if !stateless(*p) {
			continue
		}
		if kept := known.find(p.id); kept != nil && kept.hasState() {
			*p = *kept
		}
		shapes.mark(p)
	}
	return updates
}
