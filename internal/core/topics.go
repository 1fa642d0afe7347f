package core

import (
	"iter"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/xslices"
)

// topic is the controller's copy of a topic.
type topic struct {
	// TopicRef has the topic's one id. That is zero only while the topic is
	// quarantined and nothing says which id it has.
	meta.TopicRef
	extra meta.Extra
	// singleOwner and owners are nil unless it is of that kind.
	singleOwner *cluster.SingleOwner
	owners      *owners
	// size bounds the stored size of its assignment.
	size int
	// partitions is empty until its assignment has been read once.
	partitions []*partition
	// cached is what was known of it before it was loaded, if anything.
	cached *cachedTopic
	// unclean and minISR are its own settings, if it has them.
	unclean *bool
	minISR  int
	// keptID says that a copy of its id was stored when it was loaded, so that a
	// Regent controller has looked after its states.
	keptID bool

	quarantined bool
	// marked says that it has a deletion marker, deleting that the deletion has begun,
	// and erasing that no replica is left. gone says that it is no longer in the store.
	marked, deleting, erasing, gone bool
	// markedID is the id in its marker.
	markedID cluster.TopicID

	// These count its partitions that are dirty, dirty and unannounced, unread, and
	// quarantined.
	dirty, dirtyNew, unread, quarantinedStates int
	counts                                     counts
	// pending lists the partitions that brokers must hear of when the step ends.
	pending []*partition
}

// managed reports whether decisions are made for the topic.
func (t *topic) managed() bool { return !t.quarantined && !t.deleting && !t.gone }

// catalog holds the topics.
type catalog struct {
	c      *Controller
	byName map[string]*topic
	byID   map[cluster.TopicID]*topic
	// byKey has the topics under their fsm.NameKey.
	byKey map[string]*topic
	// ordered has them oldest first, among some that are gone.
	ordered []*topic
	counts  counts
}

func newCatalog(c *Controller) catalog {
	return catalog{c: c, byName: map[string]*topic{}, byID: map[cluster.TopicID]*topic{}, byKey: map[string]*topic{}}
}

func (ts *catalog) add(name string) *topic {
	t := &topic{TopicRef: meta.TopicRef{Name: name}}
	ts.byName[name], ts.byKey[fsm.NameKey(name)], ts.ordered = t, t, append(ts.ordered, t)
	return t
}

// remove drops a topic that is no longer in the store.
func (ts *catalog) remove(t *topic) {
	t.gone = true
	delete(ts.byName, t.Name)
	if ts.byID[t.ID] == t {
		delete(ts.byID, t.ID)
	}
	if key := fsm.NameKey(t.Name); ts.byKey[key] == t {
		delete(ts.byKey, key)
	}
	if len(ts.ordered) > 2*len(ts.byName) {
		ts.ordered = slices.DeleteFunc(ts.ordered, func(t *topic) bool { return t.gone })
	}
	if t.owners != nil {
		t.owners.forget(t)
	}
	ts.c.quarantine.releaseTopic(t)
	ts.c.deletions.unmark(t)
	ts.c.moves.planMayHaveAdvanced()
	ts.c.members.replicasDropped()
}

// all yields the topics, oldest first.
func (ts *catalog) all() iter.Seq[*topic] {
	return func(yield func(*topic) bool) {
		for _, t := range ts.ordered {
			if !t.gone && !yield(t) {
				return
			}
		}
	}
}

// hostedBy yields the partitions that have a replica on any of the brokers. The scan
// costs nanoseconds a partition, which is less than keeping an index would.
func (ts *catalog) hostedBy(ids ...cluster.BrokerID) iter.Seq[*partition] {
	ids = slices.Sorted(slices.Values(ids))
	among := func(list []cluster.BrokerID) bool {
		for _, id := range list {
			// Mostly there is one broker, which the bounds then find alone.
			if ids[0] <= id && id <= ids[len(ids)-1] {
				if _, found := slices.BinarySearch(ids, id); found {
					return true
				}
			}
		}
		return false
	}
	return func(yield func(*partition) bool) {
		if len(ids) == 0 {
			return
		}
		for t := range ts.all() {
			for _, p := range t.partitions {
				if (among(p.Replicas) || among(p.ISR)) && !yield(p) {
					return
				}
			}
		}
	}
}

// counted yields the managed partitions that are in a count.
func (ts *catalog) counted(which count) iter.Seq[*partition] {
	return func(yield func(*partition) bool) {
		if ts.counts[which] == 0 {
			return
		}
		for t := range ts.all() {
			for p := range t.counted(which) {
				if !yield(p) {
					return
				}
			}
		}
	}
}

func (t *topic) counted(which count) iter.Seq[*partition] {
	return func(yield func(*partition) bool) {
		if t.counts[which] == 0 {
			return
		}
		for _, p := range t.partitions {
			if p.counted.has(which) && p.managed() && !yield(p) {
				return
			}
		}
	}
}

// lookup returns a partition of any topic that is known, or nil.
func (ts *catalog) lookup(tp cluster.TopicPartition) *partition {
	return ts.byName[tp.Topic].partition(tp.Partition)
}

func (t *topic) partition(id cluster.PartitionID) *partition {
	if t == nil || id < 0 || int(id) >= len(t.partitions) {
		return nil
	}
	return t.partitions[id]
}

// findTopic returns a topic that is not quarantined, or the refusal for a request about it.
func (ts *catalog) findTopic(name string) (*topic, error) {
	t := ts.byName[name]
	switch {
	case t == nil:
		return nil, cluster.ErrUnknownTopicOrPartition.Errorf("topic %.260q does not exist", name)
	case t.quarantined:
		return nil, ts.c.quarantine.refusal(t.key())
	}
	return t, nil
}

// find returns a partition that is not quarantined, or the refusal for a request about it.
func (ts *catalog) find(tp cluster.TopicPartition) (*partition, error) {
	t, err := ts.findTopic(tp.Topic)
	switch p := t.partition(tp.Partition); {
	case err != nil:
		return nil, err
	case p == nil:
		return nil, cluster.ErrUnknownTopicOrPartition.Errorf("topic %s has no partition %d; it has 0 to %d", t.Name, tp.Partition, len(t.partitions)-1)
	case p.quarantined:
		return nil, ts.c.quarantine.refusal(p.key())
	default:
		return p, nil
	}
}

// addPartitions appends partitions that have no state yet, and returns them.
func (ts *catalog) addPartitions(t *topic, assignments []cluster.Assignment, decided generation) []*partition {
	first, added := len(t.partitions), make([]partition, len(assignments))
	t.partitions = slices.Grow(t.partitions, len(added))
	for i, a := range assignments {
		p := &added[i]
		*p = partition{topic: t, Partition: meta.NewPartition(cluster.PartitionID(first+i), a), decided: decided, unannounced: ts.c.takeover.loaded}
		if t.singleOwner != nil {
			p.Partition = p.WithSingleOwner(t.singleOwner)
		}
		ts.c.announcer.movePartition(p, fsm.PartitionNew)
		t.size += ts.c.cfg.Layout.AssignmentSize(p.ID, a)
		t.partitions = append(t.partitions, p)
	}
	return t.partitions[first:]
}

// assign takes in a stored assignment.
func (ts *catalog) assign(p *partition, a cluster.Assignment) {
	layout := ts.c.cfg.Layout
	p.topic.size += layout.AssignmentSize(p.ID, a) - layout.AssignmentSize(p.ID, p.Assignment())
	p.listReplicas() // The replicas that go must be told, even if p was never announced.
	p.Partition = p.WithAssignment(a)
	ts.c.members.replicasDropped()
}

func (t *topic) key() meta.Key { return meta.Key{Kind: meta.TopicDoc, Topic: t.Name} }

// document returns the write that would store the topic as it is.
func (t *topic) document() meta.TopicWrite {
	return meta.TopicWrite{TopicRef: t.TopicRef, Assignments: xslices.Map(t.partitions, (*partition).Assignment), SingleOwner: t.singleOwner, Extra: t.extra}
}
