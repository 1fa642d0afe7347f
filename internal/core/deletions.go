package core

import (
	"errors"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/meta"
)

// deletionRetry is how soon a broker is asked again about an unfinished deletion.
const deletionRetry = 500 * time.Millisecond

// deletions deletes topics. A topic is first marked in the store. Its deletion begins once
// it has no running move; then its brokers delete their replicas, and only when all have
// done so is it erased from the store.
type deletions struct {
	c *Controller
	// handedOver has the marked topics in which a handover may have ended.
	handedOver set[*topic]
	list       listing
	marked     map[string]*topic
	// stopping topics have replicas to be told, and unfinished ones are told again when
	// retryDue says so. answered ones may have no replica left.
	stopping, unfinished, answered set[*topic]
	retryDue                       *alarm
	// erasing has what is left to erase, of topics that have no replica left.
	erasing queue[erasure]
}

type erasure struct {
	t *topic
	// left is how many of its partitions are still stored.
	left int
}

func newDeletions(c *Controller) deletions {
	return deletions{c: c, list: listing{due: c.newAlarm()}, marked: map[string]*topic{}, retryDue: c.newAlarm()}
}

func (d *deletions) nameOf(ref cluster.TopicRef) string {
	if t := d.c.topics.byID[ref.ID]; t != nil {
		return t.Name
	}
	return ref.Name
}

// serve stores deletion markers, as an operator could by hand.
func (d *deletions) serve(t *task, req *cluster.DeleteTopicsRequest) {
	c := d.c
	results := make([]cluster.TopicResult, len(req.Topics))
	var todo queue[int]
	for i := range req.Topics {
		todo.push(i)
	}
	var step func()
	step = func() {
		var unmarked set[*topic]
		indexes := todo.take(topicsPerStep)
		for _, i := range indexes {
			ref := req.Topics[i]
			topic, err := d.find(ref)
			if err == nil {
				ref = cluster.TopicRef{Name: topic.Name, ID: topic.ID}
			}
			if results[i] = (cluster.TopicResult{Name: ref.Name, ID: ref.ID, Err: err}); err == nil && !topic.marked {
				unmarked.add(topic)
			}
		}
		d.writeMarkers(unmarked.take(unmarked.len()), func() {
			for _, i := range indexes {
				if topic := c.topics.byID[results[i].ID]; results[i].Err == nil && topic != nil && !topic.marked {
					todo.push(i)
				}
			}
			if t.next = step; todo.len() == 0 {
				t.next, t.ready = func() { t.finish(&cluster.TopicsResponse{Results: results}, nil) }, d.unlisted(results)
			}
		})
	}
	step()
}

// unlisted returns a test of whether those of the topics whose deletion has begun have left
// the nodes' metadata.
func (d *deletions) unlisted(topics []cluster.TopicResult) func() bool {
	return func() bool {
		for ; len(topics) > 0; topics = topics[1:] {
			if t := d.c.topics.byID[topics[0].ID]; t != nil && t.deleting && t.partitions[0].phase != fsm.PartitionNonExistent {
				return false
			}
		}
		return true
	}
}

func (d *deletions) find(ref cluster.TopicRef) (*topic, error) {
	topics := &d.c.topics
	switch {
	case !d.c.cfg.TopicDeletion:
		return nil, cluster.ErrDeletionDisabled
	case ref.ID.IsZero():
		return topics.findTopic(ref.Name)
	case ref.Name != "":
		return nil, cluster.ErrInvalidRequest.Errorf("give a topic's name or its id, not both")
	case topics.byID[ref.ID] == nil:
		return nil, cluster.ErrUnknownTopicID.Errorf("no topic has id %s", ref.ID)
	}
	return topics.findTopic(topics.byID[ref.ID].Name)
}

// writeMarkers marks topics, and reads those again whose marker was refused.
func (d *deletions) writeMarkers(topics []*topic, then func()) {
	c := d.c
	if len(topics) == 0 {
		then()
		return
	}
	var next followUp
	for _, t := range topics {
		d.planMarker(t, meta.Revision{}, &next)
	}
	c.do(&next.keepIDs, nil)
	c.do(&next.markers, func() {
		var refused []string
		for i, t := range topics {
			if next.markers.Result[i] == nil {
				d.list.grew(1)
				d.mark(t, t.ID)
			} else {
				refused = append(refused, t.Name)
			}
		}
		if len(refused) == 0 {
			then()
		} else {
			c.loader.readTopics(refused, then)
		}
	})
}

// planMarker plans a marker that names t by its id, so that it deletes no later topic of
// that name. The id is kept first, since a topic that lost it would pass for a later one.
func (d *deletions) planMarker(t *topic, over meta.Revision, next *followUp) {
	next.keepIDs.Topics = append(next.keepIDs.Topics, t.TopicRef)
	next.markers.Markers = append(next.markers.Markers, meta.MarkerWrite{Topic: t.Name, Over: over, ID: t.ID})
}

// listMarkers has those topics read whose marker has come or gone.
func (d *deletions) listMarkers() bool {
	c := d.c
	if !d.list.due.take() {
		return false
	}
	list := &meta.List{Kind: meta.Markers}
	c.do(list, func() {
		d.list.listed(len(list.Result))
		for _, name := range list.Result {
			if d.marked[name] == nil {
				c.loader.stale.add(name)
			}
		}
		for _, name := range sortedKeys(d.marked) {
			if _, listed := slices.BinarySearch(list.Result, name); !listed {
				c.loader.stale.add(name)
			}
		}
	})
	return true
}

// takeMarker acts on the marker that was read with a topic, or on the lack of one. t is
// nil if the topic does not exist. After a write, the topic is read and judged again.
func (d *deletions) takeMarker(t *topic, stored *meta.StoredTopic, next *followUp) {
	marker := stored.Marker
	drop := func(why string) {
		d.c.report.drop(stored.Name, d.c.cfg.Layout.Locate(meta.Key{Kind: meta.Marker, Topic: stored.Name}), "not deleted: "+why)
		next.markers.Markers = append(next.markers.Markers, meta.MarkerWrite{Topic: stored.Name, Over: marker.Revision, Orphaned: t == nil})
		next.again.add(stored.Name)
	}
	switch exists := marker.Revision.Exists(); {
	case t != nil && t.deleting:
		if !exists { // Replicas are gone already, and the next controller must not revive the rest.
			d.planMarker(t, marker.Revision, next)
			next.again.add(t.Name)
		}
	case !exists:
		d.unmark(t)
	case t == nil:
		drop("the topic does not exist")
	case !d.c.cfg.TopicDeletion:
		drop(cluster.ErrDeletionDisabled.Error())
	case marker.ID.IsZero() && t.ID.IsZero():
		drop("the topic is unreadable; repair it, and ask again") // Left without an id, it could delete a later topic.
	case marker.ID.IsZero():
		d.planMarker(t, marker.Revision, next)
		next.again.add(t.Name)
	case marker.ID != t.ID && !t.ID.IsZero():
		drop("the marker is for an earlier topic of that name")
	default:
		d.mark(t, marker.ID)
	}
}

// mark notes a marker for the given id. That is t's, unless t's is not known yet.
func (d *deletions) mark(t *topic, id cluster.TopicID) {
	t.marked, t.markedID, d.marked[t.Name] = true, id, t
	d.begin(t)
}

// unmark notes that t, which may be nil, has no marker.
func (d *deletions) unmark(t *topic) {
	if t == nil || !t.marked {
		return
	}
	t.marked = false
	delete(d.marked, t.Name)
	for p := range t.counted(offline) {
		d.c.leaders.markDirty(p) // It was given no first leader meanwhile.
	}
}

// begin starts to delete a marked topic, unless something holds that up. From then on
// nothing is decided for it, and the deletion cannot be called off.
func (d *deletions) begin(t *topic) {
	c := d.c
	if !t.marked || t.markedID != t.ID || !t.managed() || t.unread > 0 || len(t.partitions) == 0 || d.heldUpBy(t) != nil {
		return
	}
	t.deleting, t.cached = true, nil
	c.quarantine.releaseTopic(t)
	c.log(Info, "deleting a topic", "topic", t.Name)
	if len(t.pending) == 0 {
		d.stopping.add(t)
	} else {
		d.announce(t) // Some partitions are about to be announced, and a topic leaves the metadata whole.
	}
}

func (d *deletions) announce(t *topic) {
	for _, p := range t.partitions {
		d.c.announcer.announce(p)
	}
}

// heldUpBy returns a partition that is moving and has a state, whether readable or not. Nothing
// else may hold up a deletion, or a later controller could revive one that had begun.
func (d *deletions) heldUpBy(t *topic) *partition {
	for _, p := range t.partitions {
		if p.Moving() && (p.HasState() || p.quarantined) && !errors.Is(d.c.quarantine.damaged[p.key()], errStateMissing) {
			return p
		}
	}
	return nil
}

// revisit has a deleting topic's replicas looked at again, after one of its brokers has changed.
func (d *deletions) revisit(t *topic) {
	if t.deleting {
		d.stopping.add(t)
	}
}

// stopReplicas runs the state machines of deleting topics. That takes them out of the
// metadata, and tells their brokers to delete the replicas.
func (d *deletions) stopReplicas() bool {
	for d.handedOver.len() > 0 {
		d.begin(d.handedOver.pop())
	}
	if d.stopping.len() == 0 {
		return false
	}
	for n := 0; n < d.c.stepSize(shortStep) && d.stopping.len() > 0; {
		if t := d.stopping.pop(); !t.gone {
			d.announce(t)
			n += len(t.partitions)
		}
	}
	return true
}

// announced notes that t's state machines have run.
func (d *deletions) announced(t *topic) {
	if t.deleting {
		d.answered.add(t)
	}
}

// noteAnswer notes that a broker has answered about a replica of t.
func (d *deletions) noteAnswer(t *topic, finished bool) {
	if d.announced(t); t.deleting && !finished {
		d.unfinished.add(t)
		d.retryDue.setAfter(deletionRetry)
	}
}

// retry asks again for the deletions that brokers had not finished.
func (d *deletions) retry() bool {
	if !d.retryDue.take() {
		return false
	}
	for d.unfinished.len() > 0 {
		d.stopping.add(d.unfinished.pop())
	}
	return true
}

// awaited returns the brokers that a topic's deletion waits for.
func (d *deletions) awaited(t *topic) (brokers []cluster.BrokerID) {
	for _, p := range t.partitions {
		p.listReplicas()
		for _, r := range p.replicas {
			if d.waitsFor(p, r) && !slices.Contains(brokers, r.id) {
				brokers = append(brokers, r.id)
			}
		}
	}
	slices.Sort(brokers)
	return brokers
}

func (d *deletions) waitsFor(p *partition, r replica) bool {
	if p.isShard() {
		return d.c.owners.holdsUpDeletion(p, r)
	}
	return r.phase.HoldsUpDeletion(d.c.members.standing(p, r.id))
}

// erase removes from the store one step's worth of the topics that have no replica left.
func (d *deletions) erase() bool {
	c := d.c
	for d.answered.len() > 0 {
		if t := d.answered.pop(); !t.gone && !t.erasing && len(d.awaited(t)) == 0 {
			t.erasing = true
			d.erasing.push(erasure{t, len(t.partitions)})
		}
	}
	erase := &meta.Erase{}
	var finished []*topic
	// A topic's own nodes cost about as much as two partitions.
	for room := c.stepSize(shortStep); room > 0 && d.erasing.len() > 0; room -= 2 {
		e := &d.erasing.items[0]
		part := meta.Erasure{Topic: e.t.TopicRef, From: cluster.PartitionID(max(0, e.left-room)), To: cluster.PartitionID(e.left)}
		erase.Parts, room, e.left = append(erase.Parts, part), room-e.left, int(part.From)
		if e.left == 0 {
			finished = append(finished, d.erasing.pop().t)
		}
	}
	if len(erase.Parts) == 0 {
		return false
	}
	c.do(erase, func() {
		for _, t := range finished {
			if t.gone {
				continue
			}
			c.topics.remove(t)
			c.loader.stale.add(t.Name) // Someone may have made it again already.
			c.loader.list.grew(-1)
			d.list.grew(-1)
			c.log(Info, "deleted a topic", "topic", t.Name)
			c.report.decisions.add(Decision{Kind: TopicDeleted, Topic: t.Name})
		}
	})
	return true
}
