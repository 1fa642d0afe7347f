package controller

import (
	"errors"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/layout"
)

// deletionRetry is how soon a broker is asked again about an unfinished deletion.
const deletionRetry = 500 * time.Millisecond

// markTopics stores deletion markers, as an operator could by hand.
func (r *reign) markTopics(req *cluster.DeleteTopicsRequest) (cluster.Response, error) {
	results := make([]cluster.TopicResult, len(req.Topics))
	for i, ref := range req.Topics {
		t, refusal := r.findDoomed(ref)
		results[i] = cluster.TopicResult{Name: ref.Name, ID: ref.ID, Err: refusal}
		if refusal != nil {
			continue
		}
		results[i].Name, results[i].ID = t.name, t.id
		if r.marked[t.name] != nil {
			continue
		}
		if err := r.putMarker(t); err != nil {
			return nil, err
		}
		r.mark(t)
	}
	return &cluster.TopicsResponse{Results: results}, nil
}

func (r *reign) findDoomed(ref cluster.TopicRef) (*topic, error) {
	switch {
	case r.cfg.DisableTopicDeletion:
		return nil, cluster.ErrDeletionDisabled
	case ref.ID.IsZero():
		return r.findTopic(ref.Name)
	case ref.Name != "":
		return nil, cluster.ErrInvalidRequest.Errorf("give a topic's name or its id, not both")
	case r.byID[ref.ID] == nil:
		return nil, cluster.ErrUnknownTopicID.Errorf("no topic has id %s", ref.ID)
	}
	return r.findTopic(r.byID[ref.ID].name)
}

// putMarker names t by its id, so that the marker deletes no later topic of that name.
func (r *reign) putMarker(t *topic) error {
	if err := r.keepIDs(t); err != nil {
		return err
	}
	path, data := layout.DeleteTopicPath(t.name), layout.EncodeKeptID(t.id)
	refusal, err := r.create(path, data)
	if errors.Is(refusal, coord.ErrExists) {
		_, err = r.commit(coord.Set(path, data, coord.AnyVersion))
	}
	return err
}

func (r *reign) mark(t *topic) {
	if r.marked[t.name] == nil {
		r.marked[t.name], t.recheck, r.journal.dirty = t, true, true
	}
}

// refreshMarkers compares the deletion markers with the context.
func (r *reign) refreshMarkers() error {
	names, err := r.children(layout.DeleteTopics)
	if err != nil {
		return err
	}
	unseen := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return r.marked[name] != nil })
	markers, err := r.read(mapSlice(unseen, layout.DeleteTopicPath)...)
	if err != nil {
		return err
	}
	// A marker may have overtaken the watch on its topic.
	if err := r.loadTopics(unseen, nil); err != nil {
		return err
	}
	for i, name := range unseen {
		if err := r.takeMarker(name, markers[i]); err != nil {
			return err
		}
	}
	for _, t := range sorted(r.marked) {
		if _, listed := slices.BinarySearch(names, t.name); listed {
			continue
		}
		if !t.deleting {
			delete(r.marked, t.name)
			r.journal.dirty = true
			continue
		}
		// Replicas are gone already; the next controller must not revive the rest.
		if err := r.putMarker(t); err != nil {
			return err
		}
	}
	return nil
}

// takeMarker marks the topic that a marker is for, or drops the marker.
func (r *reign) takeMarker(name string, marker coord.Node) error {
	t, meant := r.topics[name], layout.DecodeKeptID(marker.Data)
	switch {
	case !marker.Exists:
		return nil
	case t == nil:
		return r.dropMarker(name, "the topic does not exist")
	case r.cfg.DisableTopicDeletion:
		return r.dropMarker(name, cluster.ErrDeletionDisabled.Error())
	case meant.IsZero():
		if named, err := r.nameMarker(t, marker); !named {
			return err
		}
	case t.id.IsZero():
		// It waits for retakeMarker.
	case meant != t.id:
		return r.dropMarker(name, "the marker is for an earlier topic of that name")
	}
	r.mark(t)
	return nil
}

// nameMarker writes t's id into an empty marker, and reports whether the marker stands.
func (r *reign) nameMarker(t *topic, marker coord.Node) (bool, error) {
	id := t.id
	if id.IsZero() {
		folder, err := r.readOne(layout.PartitionsPath(t.name))
		if err != nil {
			return false, err
		}
		if id = layout.DecodeKeptID(folder.Data); id.IsZero() {
			// Left nameless, it could delete a later topic of that name.
			return false, r.dropMarker(t.name, "the topic's node is unreadable; mend it, and ask again")
		}
	} else if err := r.keepIDs(t); err != nil {
		return false, err
	}
	refusal, err := r.commit(coord.Set(layout.DeleteTopicPath(t.name), layout.EncodeKeptID(id), marker.Version))
	return err == nil && !errors.Is(refusal, coord.ErrNoNode), err
}

// retakeMarker judges the marker of a topic that was marked before its id was known.
func (r *reign) retakeMarker(t *topic) error {
	marker, err := r.readOne(layout.DeleteTopicPath(t.name))
	if err != nil {
		return err
	}
	delete(r.marked, t.name)
	r.journal.dirty = true
	return r.takeMarker(t.name, marker)
}

func (r *reign) dropMarker(name, why string) error {
	r.noteDropped(name, layout.DeleteTopicPath(name), "not deleted: "+why)
	if err := r.saveReport(); err != nil {
		return err
	}
	// Kafka's controller removes the topic's node first, and may have died then.
	if r.topics[name] == nil && cluster.ValidateTopicName(name) == nil {
		if err := r.remove(topicSettingsPath(name)); err != nil {
			return err
		}
	}
	return r.remove(layout.DeleteTopicPath(name))
}

// beginDeletions starts to delete each marked topic that has no move running.
func (r *reign) beginDeletions() {
	for _, t := range sorted(r.marked) {
		if !t.recheck || !t.inPlay() || slices.ContainsFunc(t.partitions, func(p *partition) bool { return p.moving() && p.hasState() }) {
			continue
		}
		t.deleting = true
		r.log.Info("deleting a topic", "topic", t.name)
		for _, p := range t.partitions {
			// A new controller cannot know that its predecessor announced this.
			p.phase = max(p.phase, fsm.PartitionNew)
			r.touch(p)
		}
	}
}

// retryDeletions asks again for the deletions that brokers had not finished.
func (r *reign) retryDeletions() {
	for _, t := range sorted(r.marked) {
		for _, p := range t.partitions {
			if slices.ContainsFunc(p.replicas, func(rep replica) bool { return rep.phase == fsm.ReplicaDeletionIneligible }) {
				r.touch(p)
			}
		}
	}
}

// holdingUp returns the brokers that a topic's deletion waits for.
func (r *reign) holdingUp(t *topic) (brokers []cluster.BrokerID) {
	for _, p := range t.partitions {
		for _, rep := range p.replicas {
			if !slices.Contains(brokers, rep.id) && rep.phase.HoldsUpDeletion(r.standing(p, rep.id)) {
				brokers = append(brokers, rep.id)
			}
		}
	}
	slices.Sort(brokers)
	return brokers
}

// finishDeletions removes the nodes of each topic whose replicas are all gone.
func (r *reign) finishDeletions() error {
	for _, t := range sorted(r.marked) {
		recheck := t.recheck
		if t.recheck = false; !recheck || !t.deleting || len(r.holdingUp(t)) > 0 {
			continue
		}
		if err := r.erase(t); err != nil {
			return err
		}
		delete(r.marked, t.name)
		r.forget(t)
		r.unwatch(layout.TopicPath(t.name))
		r.events.post(evTopicList) // someone may have made it again already
		r.log.Info("deleted a topic", "topic", t.name)
		r.noteDecision(t.name, t.name, "deleted")
	}
	return nil
}

// erase removes a topic's nodes, leaves first. Its own node, its settings and
// its marker go together and last, so that the next controller finds all or none.
func (r *reign) erase(t *topic) error {
	if node, err := r.readOne(layout.TopicPath(t.name)); err != nil || !node.Exists || node.Created != t.created {
		r.events.post(evMarkers) // removed by hand, and the states may be another topic's
		return err
	}
	var states []string
	for _, p := range t.partitions {
		if p.stored {
			states = append(states, p.statePath())
		}
	}
	if err := errors.Join(r.remove(states...), r.removeChildren(layout.PartitionsPath(t.name))); err != nil {
		return err
	}
	last := []string{layout.TopicPath(t.name), topicSettingsPath(t.name), layout.DeleteTopicPath(t.name)}
	for round := 0; backOff(r.ctx, round) == nil; round++ {
		nodes, err := r.read(last...)
		if err != nil || !nodes[0].Exists || nodes[0].Created != t.created {
			r.events.post(evMarkers) // removed by hand; that leaves only the marker
			return err
		}
		var ops []coord.Op
		for i, node := range nodes {
			if node.Exists {
				if err := r.removeChildren(last[i]); err != nil {
					return err
				}
				ops = append(ops, coord.Delete(last[i], node.Version))
			}
		}
		if refusal, err := r.commit(ops...); refusal == nil {
			return err
		}
	}
	return r.ctx.Err()
}
