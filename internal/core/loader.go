package core

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/meta"
)

// loader brings the controller's copy of topics and states in line with the store.
type loader struct {
	c    *Controller
	list listing
	// conflicted topics must be read before a refused write is decided again. stale
	// ones may have changed, and are read in the background.
	conflicted, stale set[string]
	// staleBatch is how many stale topics the next step reads.
	staleBatch int
	// unread partitions wait for their state to be read.
	unread queue[*partition]
	// cache has what is known of topics that are not loaded, by name.
	cache map[string]*cachedTopic
}

// cachedTopic is a topic as this node's metadata had it at the takeover, or as it was
// when someone removed it from the store. It may be out of date, or of an earlier topic
// of that name, so nothing is told or written from it. It only spares reading a state
// that the store confirms, and shows what a topic with the same id must not have lost.
type cachedTopic struct {
	cluster.Topic
	// decided is the generation that the topic's states have taken into account.
	decided generation
	// compared says that its states have been compared with the store's.
	compared bool
}

// partition returns the cached partition of a topic with the given id, or nil.
func (c *cachedTopic) partition(id cluster.TopicID, number cluster.PartitionID) *cluster.Partition {
	if c == nil || c.ID != id {
		return nil
	}
	i := int(number)
	if i >= len(c.Partitions) || c.Partitions[i].ID != number {
		i, _ = slices.BinarySearchFunc(c.Partitions, number, func(p cluster.Partition, n cluster.PartitionID) int { return cmp.Compare(p.ID, n) })
	}
	if i < len(c.Partitions) && c.Partitions[i].ID == number && c.Partitions[i].HasState() {
		return &c.Partitions[i]
	}
	return nil
}

// maxCached bounds the topics that are cached although the store does not hold them.
const maxCached = 1024

func newLoader(c *Controller) loader {
	l := loader{c: c, list: listing{due: c.newAlarm()}, cache: map[string]*cachedTopic{}}
	for _, t := range c.cfg.Cached.Topics {
		l.cache[t.Name] = &cachedTopic{Topic: t}
	}
	return l
}

func (l *loader) trimCache() {
	kept := map[string]*cachedTopic{}
	for _, name := range sortedKeys(l.cache)[:min(len(l.cache), maxCached)] {
		kept[name] = l.cache[name]
	}
	l.cache = kept
}

// listTopics finds the topics that others have created. Those that change or vanish are
// reported one by one.
func (l *loader) listTopics() bool {
	if !l.list.due.take() {
		return false
	}
	list := &meta.List{Kind: meta.TopicList}
	l.c.do(list, func() {
		l.list.listed(len(list.Result))
		for _, name := range list.Result {
			if l.c.topics.byName[name] == nil {
				l.stale.add(name)
			}
		}
	})
	return true
}

// reload has p and its topic read again, after the store has refused a write.
func (l *loader) reload(p *partition) {
	l.conflicted.add(p.topic.Name)
	l.readState(p)
}

// topicsPerStep bounds the topics that a step reads or writes.
const topicsPerStep = 512

func (l *loader) readConflictedTopics() bool {
	if l.conflicted.len() == 0 {
		return false
	}
	l.readTopics(l.conflicted.take(topicsPerStep), nil)
	return true
}

// readStaleTopics cannot know how large the topics are before it has read them. So it
// starts with a few, and takes more at a time while they prove to be small.
func (l *loader) readStaleTopics() bool {
	const first, growth, partitionsPerStep = 4, 4, 20_000
	if l.stale.len() == 0 {
		l.staleBatch = first
		return false
	}
	if !l.c.takeover.loaded {
		l.staleBatch = l.c.cfg.Layout.LoadBatch()
	}
	names := l.stale.take(l.staleBatch)
	l.readTopics(names, func() {
		partitions := 1
		for _, name := range names {
			if t := l.c.topics.byName[name]; t != nil {
				partitions += len(t.partitions)
			}
		}
		l.staleBatch = max(1, min(growth*len(names), len(names)*partitionsPerStep/partitions, topicsPerStep))
	})
	return true
}

// followUp is the writes and reads that some topics turn out to need.
type followUp struct {
	restoreIDs meta.WriteTopics
	keepIDs    meta.KeepIDs
	markers    meta.WriteMarkers
	// compare lists the topics whose id only their cached metadata can give.
	compare []*topic
	// again lists the topics to read again after all that.
	again set[string]
}

// readTopics reads topics and acts on what it finds. then may be nil.
func (l *loader) readTopics(names []string, then func()) {
	c := l.c
	read := &meta.ReadTopics{Topics: make([]meta.TopicRef, len(names))}
	for i, name := range names {
		read.Topics[i].Name = name
		if t := c.topics.byName[name]; t != nil && len(t.partitions) > 0 && !t.quarantined {
			read.Topics[i].Revision = t.Revision
		}
	}
	c.do(read, func() {
		var next followUp
		var settings []string
		// Of two topics with one id, the first gets it. One that keeps a copy has the better claim.
		slices.SortStableFunc(read.Result, func(a, b meta.StoredTopic) int { return cmp.Compare(lacksKeptID(a), lacksKeptID(b)) })
		for i := range read.Result {
			stored := &read.Result[i]
			t := l.takeTopic(stored, &next)
			if t != nil && c.settings.take(t.Name, stored.Settings) {
				settings = append(settings, t.Name)
			}
			if !next.again.has[stored.Name] {
				c.deletions.takeMarker(t, stored, &next)
			}
		}
		c.settings.announceRepaired(settings)
		l.follow(&next, then)
	})
}

func lacksKeptID(t meta.StoredTopic) int {
	if t.MayHaveStates && t.KeptID.IsZero() {
		return 1
	}
	return 0
}

func (l *loader) follow(next *followUp, then func()) {
	c := l.c
	c.report.saveDropped() // Why a marker was dropped is on record before the marker goes.
	if len(next.keepIDs.Topics) > 0 {
		c.do(&next.keepIDs, nil)
	}
	if write := &next.restoreIDs; len(write.Topics) > 0 {
		c.do(write, func() {
			for i, result := range write.Result {
				if t := c.topics.byName[write.Topics[i].Name]; errors.Is(result.Err, meta.ErrTooLarge) {
					t.Revision = write.Topics[i].Revision
					c.quarantine.add(t.key(), result.Err)
				}
			}
		})
	}
	if len(next.markers.Markers) > 0 {
		c.do(&next.markers, nil)
	}
	l.compareCached(next.compare)
	switch {
	case next.again.len() > 0:
		c.after(func() { l.readTopics(next.again.take(next.again.len()), then) })
	case then != nil:
		c.after(then)
	}
}

// takeTopic takes in a topic as it was read, and returns nil if it does not exist.
func (l *loader) takeTopic(stored *meta.StoredTopic, next *followUp) *topic {
	c := l.c
	t := c.topics.byName[stored.Name]
	if t != nil && t.Revision.Origin != stored.Revision.Origin {
		l.vanished(t)
		t = nil
	}
	if !stored.Revision.Exists() {
		return nil
	}
	if t == nil {
		t = l.addTopic(stored.Name)
		t.Revision = stored.Revision
	}
	unchanged := t.Revision == stored.Revision
	if t.deleting || unchanged && (c.quarantine.isUnwritable(t.key()) || len(t.partitions) > 0 && !t.quarantined) {
		return t
	}

	// A topic has one id. Under any other, brokers would take their replicas for an
	// earlier topic's, and delete them. An edit of the assignment can lose or change
	// the id, so the copy that is kept with the states outranks the one in there.
	if len(t.partitions) == 0 {
		t.ID, t.keptID = cmp.Or(stored.KeptID, t.ID), !stored.KeptID.IsZero()
	}
	id := cmp.Or(t.ID, stored.ID)
	// Without that copy, only cached metadata can show that the id was lost or changed.
	mayBeCached := t.ID.IsZero() && stored.MayHaveStates && len(t.cached.Partitions) > 0 && t.cached.ID != id
	if mayBeCached && !t.cached.compared {
		next.compare = append(next.compare, t)
		next.again.add(t.Name)
		return t
	}
	if stored.MayHaveStates && stored.KeptID.IsZero() && !id.IsZero() && cmp.Or(c.topics.byID[id], t) == t {
		next.keepIDs.Topics = append(next.keepIDs.Topics, meta.TopicRef{Name: t.Name, ID: id, Revision: stored.Revision})
	}

	damage := cmp.Or(stored.Damage, l.contradiction(t, id, stored))
	if damage == nil && mayBeCached && id.IsZero() {
		damage = errors.New("it has lost its topic id, and nothing in the store confirms which one it had")
	}
	if damage == nil && id.IsZero() {
		id, damage = cluster.NewTopicID(c.cfg.Random)
	}
	switch {
	case damage != nil:
		c.quarantine.add(t.key(), damage)
	case stored.ID.IsZero():
		ref := meta.TopicRef{Name: t.Name, ID: id, Revision: stored.Revision}
		next.restoreIDs.Topics = append(next.restoreIDs.Topics, meta.TopicWrite{TopicRef: ref, Assignments: stored.Assignments, SingleOwner: stored.SingleOwner, Extra: stored.Extra})
		next.again.add(t.Name)
	default:
		l.adopt(t, stored)
	}
	return t
}

func (l *loader) addTopic(name string) *topic {
	c := l.c
	t := c.topics.add(name)
	if t.cached = l.cache[name]; t.cached == nil {
		t.cached = &cachedTopic{}
		if c.takeover.loaded {
			t.cached.decided = c.members.generation
		}
	} else if delete(l.cache, name); c.takeover.loaded {
		c.members.debtSettled()
	}
	return t
}

// contradiction says why a readable assignment cannot be that of the topic with this id.
func (l *loader) contradiction(t *topic, id cluster.TopicID, stored *meta.StoredTopic) error {
	partitions, kind := len(t.partitions), t.singleOwner
	if cached := t.cached; cached != nil && cached.ID == id && len(cached.Partitions) > 0 {
		partitions = max(partitions, int(cached.Partitions[len(cached.Partitions)-1].ID)+1)
		kind = cmp.Or(kind, cached.SingleOwner())
	}
	switch other := l.c.topics.byID[id]; {
	case !stored.ID.IsZero() && stored.ID != id:
		return fmt.Errorf("its topic id was changed from %s", id)
	case other != nil && other != t:
		return fmt.Errorf("its topic id is that of topic %s", other.Name)
	case len(stored.Assignments) < partitions:
		return fmt.Errorf("it lists %d partitions, but the topic has %d", len(stored.Assignments), partitions)
	case partitions > 0 && !reflect.DeepEqual(kind, stored.SingleOwner):
		return errors.New("whether it has single owners, or their lease or release timeout, was changed")
	}
	return cluster.ValidateTopicName(t.Name)
}

// adopt takes in a valid assignment.
func (l *loader) adopt(t *topic, stored *meta.StoredTopic) {
	c := l.c
	repaired, known := c.quarantine.release(t.key()), len(t.partitions)
	if known > 0 {
		t.size -= c.cfg.Layout.TopicSize(t.extra)
	}
	t.TopicRef, t.extra, c.topics.byID[stored.ID] = stored.TopicRef, stored.Extra, t
	t.size += c.cfg.Layout.TopicSize(t.extra)
	if known == 0 && stored.SingleOwner != nil {
		t.singleOwner, t.owners = stored.SingleOwner, &c.owners
		c.owners.topics++
		c.surveys.due.setAfter(surveyDelay)
	}
	for i, p := range t.partitions {
		// A shard's assignment follows from its state.
		if a := stored.Assignments[i]; !p.isShard() && !a.Equal(p.Assignment()) {
			c.topics.assign(p, a)
			p.needsNewEpoch = true // Brokers heed a new assignment only with a new leader epoch.
			c.leaders.markDirty(p)
		}
		if repaired {
			p.newRoles = true
			l.readState(p)
		}
	}
	decided := c.members.generation
	if known == 0 {
		decided = t.cached.decided
	}
	for _, p := range c.topics.addPartitions(t, stored.Assignments[known:], decided) {
		if stored.MayHaveStates || t.cached.partition(t.ID, p.ID) != nil {
			l.readState(p)
		} else {
			p.setUnannounced(true)
			c.leaders.markDirty(p)
		}
	}
	l.topicRead(t)
}

// topicRead does what waits until all of a topic's states have been read.
func (l *loader) topicRead(t *topic) {
	if t.unread > 0 {
		return
	}
	if t.quarantinedStates == 0 && !t.quarantined {
		t.cached = nil
	}
	l.c.deletions.begin(t)
}

// vanished ends a topic that someone has removed from the store by hand. Its replicas
// are only stopped: each broker deletes its own once it has seen the store agree.
func (l *loader) vanished(t *topic) {
	c := l.c
	if !t.deleting {
		c.log(Warn, "a topic was removed from the store without a deletion; its replicas are stopped, and brokers will delete them as strays", "topic", t.Name)
		l.remember(t)
	}
	if len(t.partitions) == 0 {
		c.announcer.resync() // Nodes have kept what they knew of it.
	}
	c.topics.remove(t)
	for _, p := range t.partitions {
		c.announcer.announce(p)
	}
}

// remember caches a topic that has vanished, so that it does not start again at epoch 0
// if it is put back without its states.
func (l *loader) remember(t *topic) {
	if len(l.cache) >= maxCached {
		return
	}
	if len(t.partitions) == 0 {
		l.cache[t.Name] = t.cached
		return
	}
	cached := &cachedTopic{Topic: cluster.Topic{Name: t.Name, ID: t.ID}, decided: l.c.members.generation}
	for _, p := range t.partitions {
		if known := l.lastKnown(p); known != nil {
			cached.Partitions, cached.decided = append(cached.Partitions, *known), min(cached.decided, p.decided)
		}
	}
	l.cache[t.Name] = cached
}
