package controller

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/layout"
)

// refreshTopicList takes in the topics that have appeared. Those that vanish
// are noticed by their own watches.
func (r *reign) refreshTopicList(hint []cluster.Topic) error {
	names, err := r.children(layout.Topics)
	if err != nil {
		return err
	}
	return r.loadTopics(slices.DeleteFunc(names, func(name string) bool { return r.topics[name] != nil }), hint)
}

// loadTopics brings the context in line with the named topics' nodes.
func (r *reign) loadTopics(names []string, hint []cluster.Topic) error {
	all := names
	for round := 0; len(names) > 0; round++ {
		if err := errors.Join(backOff(r.ctx, round-2), r.watchTopics(names)); err != nil {
			return err
		}
		nodes, err := r.read(mapSlice(names, layout.TopicPath)...)
		if err != nil {
			return err
		}
		earlier, err := r.readPasts(names, hint)
		if err != nil {
			return err
		}
		var again []string
		var loaded, foreign []*topic
		var unread []*partition
		for i, name := range names {
			t, doc := r.inspectTopic(name, nodes[i], earlier[name])
			if t == nil {
				continue
			}
			if ok, err := r.ensureID(t, &doc, &nodes[i]); err != nil {
				return err
			} else if !ok {
				again = append(again, name)
				continue
			}
			if t.fault != "" || len(t.partitions) == 0 {
				loaded = append(loaded, t)
				t.hasFolder = earlier[name].hasFolder
			}
			markedBlindly := t.id.IsZero() && r.marked[name] != nil
			unread = append(unread, r.adoptTopic(t, doc, nodes[i])...)
			if p := earlier[name]; p.hasFolder && p.kept.IsZero() {
				foreign = append(foreign, t)
			}
			if markedBlindly {
				if err := r.retakeMarker(t); err != nil {
					return err
				}
			}
		}
		if err := errors.Join(r.keepIDs(foreign...), r.readTopicSettings(loaded), r.loadStates(loaded, unread, hint)); err != nil {
			return err
		}
		names = again
	}
	return r.vouchForDamaged(all)
}

func (r *reign) watchTopics(names []string) error {
	names = slices.Clone(names)
	return r.watch(mapSlice(names, layout.TopicPath), coord.WatchNode, func(i int) { r.events.postTopic(names[i]) })
}

// inspectTopic deals with a node that is gone, unchanged or unreadable, and
// returns a nil topic for those. Otherwise it returns what the node says.
func (r *reign) inspectTopic(name string, node coord.Node, earlier past) (*topic, layout.Topic) {
	t := r.topics[name]
	if t != nil && (!node.Exists || node.Created != t.created) {
		r.log.Warn("a topic's node was removed without a deletion; its replicas are stopped, and brokers will delete them as strays", "topic", name)
		r.forget(t)
		r.rememberRemoved(t)
		r.farewells, t = append(r.farewells, t), nil
	}
	switch {
	case !node.Exists:
		r.unwatch(layout.TopicPath(name))
		return nil, layout.Topic{}
	case t == nil:
		t = r.addTopic(name)
		t.created, t.version = node.Created, coord.AnyVersion
	case t.deleting, t.version == node.Version && (t.fault == "" || t.overfull):
		return nil, layout.Topic{}
	}
	if !earlier.heard.ID.IsZero() {
		t.heard = earlier.heard
	}
	if earlier.hasFolder {
		t.former = cmp.Or(earlier.kept, t.former, t.heard.ID)
	}
	doc, err := layout.DecodeTopic(node.Data)
	if err == nil {
		t.had = cmp.Or(t.id, earlier.kept)
		if doc.ID.IsZero() {
			t.had = cmp.Or(t.had, t.former)
		}
		err = r.checkTopic(t, doc, node)
	}
	if err != nil {
		r.fault(t, layout.TopicPath(name), err)
		return nil, layout.Topic{}
	}
	return t, doc
}

func (r *reign) checkTopic(t *topic, doc layout.Topic, node coord.Node) error {
	id, partitions := cmp.Or(doc.ID, t.had), len(t.partitions)
	if id == t.heard.ID {
		partitions = max(partitions, len(t.heard.Partitions))
	}
	switch other := r.byID[id]; {
	case node.Owner != 0:
		return errors.New("the node is ephemeral")
	case len(doc.Partitions) < partitions:
		return fmt.Errorf("it lists %d partitions, but the topic has %d", len(doc.Partitions), partitions)
	case !doc.ID.IsZero() && !t.had.IsZero() && doc.ID != t.had:
		return fmt.Errorf("its topic id was changed from %s", t.had)
	case other != nil && other != t:
		return fmt.Errorf("its topic id is that of topic %s", other.name)
	}
	return cluster.ValidateTopicName(t.name)
}

// adoptTopic takes a sound node into the context, and returns the partitions
// whose state must be read.
func (r *reign) adoptTopic(t *topic, doc layout.Topic, node coord.Node) (unread []*partition) {
	known := len(t.partitions)
	mended := t.fault != ""
	r.clearFault(t)
	r.identify(t, doc.ID)
	t.size += len(doc.Extra) - len(t.extra)
	t.version, t.extra = node.Version, doc.Extra
	for i, a := range doc.Partitions {
		if i >= known {
			r.addPartition(t, a)
			continue
		}
		p := t.partitions[i]
		if !a.Equal(p.assignment()) {
			p.assign(a)
			p.renew = true
		}
		if p.renew || mended {
			p.newRoles = true
			r.unsettle(p)
		}
	}
	if mended {
		return t.partitions
	}
	return t.partitions[known:]
}

// fault takes a topic out of play until the node at path is mended.
func (r *reign) fault(t *topic, path string, cause error) {
	if t.fault != path {
		r.clearFault(t)
	}
	t.fault = path
	r.noteUnreadable(path, t.name, cause)
}

func (r *reign) clearFault(t *topic) {
	if t.fault == "" {
		return
	}
	r.noteUnreadable(t.fault, t.name, nil)
	if t.fault != layout.TopicPath(t.name) {
		r.unwatch(t.fault)
	}
	t.fault, t.overfull, t.vouched, t.recheck, r.recordsChanged = "", false, false, true, true
}

// forget drops a topic from the context.
func (r *reign) forget(t *topic) {
	r.clearFault(t)
	r.noteUnreadable(topicSettingsPath(t.name), t.name, nil)
	r.unwatch(topicSettingsPath(t.name))
	t.vanished, r.journal.dirty = true, true
	if len(r.planned) > 0 {
		r.events.post(evPlan)
	}
	for _, p := range t.partitions {
		r.count(p, 0)
	}
	delete(r.topics, t.name)
	delete(r.byID, t.id)
	delete(r.rejoining, t.name)
	if key := fsm.NameKey(t.name); r.byKey[key] == t {
		delete(r.byKey, key)
	}
	if r.marked[t.name] != nil {
		delete(r.marked, t.name)
		r.events.post(evMarkers)
	}
}

func (r *reign) memberIDs() []cluster.BrokerID { return slices.Sorted(maps.Keys(r.members)) }
