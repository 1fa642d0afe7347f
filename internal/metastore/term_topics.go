package metastore

import (
	"errors"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/xslices"
)

// kafkaTerm is Kafka's layout as the controller uses it.
type kafkaTerm struct {
	assignmentSizes
	io      *fenced
	watches *watches
}

func (kafkaLayout) forTerm(io *fenced, w *watches) termTopics { return kafkaTerm{io: io, watches: w} }

// LoadBatch is large, to keep the store busy.
func (kafkaTerm) LoadBatch() int { return 8192 }

func (ts kafkaTerm) Batch() int              { return ts.io.batch() }
func (ts kafkaTerm) MaxTopicSize() int       { return ts.io.conn.Limits().MaxValue }
func (kafkaTerm) Locate(key meta.Key) string { return locate(key) }
func (ts kafkaTerm) list() ([]string, error) { return ts.io.list(layout.Topics) }

func topicAnchor(t meta.TopicRef) *anchor { return anchorAt(layout.TopicPath(t.Name), t.Revision) }

// readFor reads, for each topic in turn, the nodes at the paths that the functions give.
func (ts kafkaTerm) readFor(topics []meta.TopicRef, paths ...func(name string) string) ([]coord.Node, error) {
	all := make([]string, 0, len(topics)*len(paths))
	for _, t := range topics {
		for _, path := range paths {
			all = append(all, path(t.Name))
		}
	}
	return ts.io.read(all...)
}

func (ts kafkaTerm) read(topics []meta.TopicRef) ([]meta.StoredTopic, error) {
	names := xslices.Map(topics, func(t meta.TopicRef) string { return t.Name })
	err := ts.watches.add(xslices.Map(names, layout.TopicPath), coord.WatchNode, func(i int) {
		ts.watches.changed(meta.Key{Kind: meta.TopicDoc, Topic: names[i]})
	})
	if err != nil {
		return nil, err
	}
	// A marker or folder is made after its topic. Read in the opposite order, neither can be
	// taken for a leftover because its topic is missing.
	later, err := ts.readFor(topics, layout.DeleteTopicPath, layout.PartitionsPath)
	if err != nil {
		return nil, err
	}
	earlier, err := ts.readFor(topics, layout.TopicPath, topicSettingsPath)
	if err != nil {
		return nil, err
	}
	stored := make([]meta.StoredTopic, len(topics))
	for i, known := range topics {
		marker, folder, node, t := later[2*i], later[2*i+1], earlier[2*i], &stored[i]
		t.Name, t.Revision = known.Name, revisionOf(node)
		t.Marker = meta.StoredMarker{Revision: revisionOf(marker), ID: layout.DecodeKeptID(marker.Data)}
		if !node.Exists {
			ts.watches.remove(layout.TopicPath(t.Name))
			continue
		}
		t.Settings = decodeTopicSettings(earlier[2*i+1])
		// If the topic was made again between the two reads, the folder was the earlier one's.
		if t.MayHaveStates = folder.Exists; folder.Created >= node.Created {
			t.KeptID = layout.DecodeKeptID(folder.Data)
		}
		if t.Revision == known.Revision && folder.Owner == 0 {
			continue
		}
		doc, damage := layout.DecodeTopic(node.Data)
		if node.Owner != 0 || folder.Owner != 0 {
			doc, damage = layout.Topic{}, errors.New("the node, or its folder of partitions, is ephemeral")
		}
		t.ID, t.Assignments, t.SingleOwner, t.Extra, t.Damage = doc.ID, doc.Partitions, doc.SingleOwner, meta.Extra(doc.Extra), damage
	}
	return stored, nil
}

func (ts kafkaTerm) write(topics []meta.TopicWrite) ([]meta.TopicWritten, error) {
	var created []string
	for _, t := range topics {
		if !t.Revision.Exists() {
			created = append(created, topicSettingsPath(t.Name))
		}
	}
	// An earlier topic of the same name may have left its settings.
	leftovers, err := ts.io.read(created...)
	if err != nil {
		return nil, err
	}
	var w writes
	for _, t := range topics {
		path, data := layout.TopicPath(t.Name), layout.EncodeTopic(layout.Topic{ID: t.ID, Partitions: t.Assignments, SingleOwner: t.SingleOwner, Extra: layout.Extra(t.Extra)})
		if t.Revision.Exists() {
			w.add(topicAnchor(t.TopicRef), coord.Set(path, data, coord.Version(t.Revision.Edits)))
			continue
		}
		w.add(nil, coord.Create(path, data), upsert(topicSettingsPath(t.Name), layout.EncodeSettings(t.Settings, ""), leftovers[0]))
		leftovers = leftovers[1:]
	}
	refusals, err := ts.io.checkAndCommit(w)
	results := make([]meta.TopicWritten, len(refusals))
	for i, refusal := range refusals {
		if results[i].Err = outcome(refusal); topics[i].Revision.Exists() {
			results[i].Revision = meta.Revision{Origin: topics[i].Revision.Origin, Edits: topics[i].Revision.Edits + 1}
		}
	}
	return results, err
}

// keepIDRounds bounds the tries while topics keep changing. The next load of a topic tries again.
const keepIDRounds = 3

// keepIDs copies each topic's id into the folder of its partitions, if that is empty as Kafka's are.
func (ts kafkaTerm) keepIDs(topics []meta.TopicRef) error {
	for range keepIDRounds {
		folders, err := ts.readFor(topics, layout.PartitionsPath)
		if err != nil {
			return err
		}
		var w writes
		var written []meta.TopicRef
		for i, t := range topics {
			switch folder, path := folders[i], layout.PartitionsPath(t.Name); {
			case folder.Exists && len(folder.Data) == 0:
				w.add(topicAnchor(t), coord.Set(path, layout.EncodeKeptID(t.ID), folder.Version))
				written = append(written, t)
			case folder.Exists && layout.DecodeKeptID(folder.Data).IsZero():
				ts.io.candidate.Logger.Warn("the copy of a topic's id is unreadable; empty its node, and the next controller writes it again", "path", path)
			}
		}
		refusals, err := ts.io.checkAndCommit(w)
		if err != nil {
			return err
		}
		topics = nil
		for i, t := range written {
			if refusals[i] != nil {
				topics = append(topics, t)
			}
		}
	}
	return nil
}

func (ts kafkaTerm) erase(parts []meta.Erasure) error {
	var states, topics []removal
	for _, part := range parts {
		name, a := part.Topic.Name, topicAnchor(part.Topic)
		for p := part.From; p < part.To; p++ {
			states = append(states, removal{a, []string{layout.StatePath(name, p), layout.PartitionPath(name, p)}})
		}
		if part.From == 0 {
			topics = append(topics, removal{a, []string{layout.PartitionsPath(name), layout.TopicPath(name), topicSettingsPath(name), layout.DeleteTopicPath(name)}})
		}
	}
	if err := ts.io.remove(states); err != nil {
		return err
	}
	return ts.io.remove(topics)
}

func (ts kafkaTerm) readStates(parts []meta.StateRead) ([]meta.StoredState, error) {
	statePath := func(i int) string { return layout.StatePath(parts[i].Topic, parts[i].Partition) }
	states := make([]meta.StoredState, len(parts))
	var checks writes
	var checked, unread, missing []int
	for i, p := range parts {
		if p.Cached == nil {
			unread = append(unread, i)
			continue
		}
		checks.add(nil, coord.Check(statePath(i), coord.Version(p.Cached.PartitionEpoch)))
		checked = append(checked, i)
	}
	refusals, err := ts.io.commitAll(checks)
	if err != nil {
		return nil, err
	}
	for n, i := range checked {
		if refusals[n] != nil {
			unread = append(unread, i)
		} else {
			states[i] = meta.StoredState{Presence: meta.Present, State: *parts[i].Cached}
			states[i].State.Recovering = false // Only a sole ISR member recovers, and such a state is never cached.
		}
	}

	nodes, err := ts.io.read(xslices.Map(unread, statePath)...)
	if err != nil {
		return nil, err
	}
	for n, i := range unread {
		if !nodes[n].Exists {
			missing = append(missing, i)
			continue
		}
		state, extra, damage := layout.DecodeState(nodes[n])
		states[i] = meta.StoredState{Presence: meta.Present, State: state, Extra: meta.Extra(extra), Damage: damage}
	}

	parents, err := ts.io.read(xslices.Map(missing, func(i int) string { return layout.PartitionPath(parts[i].Topic, parts[i].Partition) })...)
	for n, parent := range parents {
		if parent.Exists {
			states[missing[n]].Presence = meta.Emptied
		}
		if parent.Owner != 0 {
			states[missing[n]].Damage = errors.New("the node above it is ephemeral")
		}
	}
	return states, err
}

func (ts kafkaTerm) writeStates(states []meta.StateWrite) ([]meta.Written, error) {
	if err := ts.makeFolders(states); err != nil {
		return nil, err
	}
	w := writes{ops: make([]coord.Op, 0, len(states)), groups: make([]writeGroup, 0, len(states))}
	results := make([]meta.Written, len(states))
	buffer := make([]byte, 0, len(states)*layout.PlainStateSize)
	var a *anchor
	for i := range states {
		s := &states[i]
		if i == 0 || s.Topic != states[i-1].Topic {
			a = topicAnchor(*s.Topic)
		}
		start := len(buffer)
		buffer = layout.AppendState(buffer, &s.State, layout.Extra(s.Extra))
		path, data := layout.StatePath(s.Topic.Name, s.Partition), buffer[start:len(buffer):len(buffer)]
		switch s.Over {
		case meta.Present:
			w.add(a, coord.Set(path, data, coord.Version(s.State.PartitionEpoch)))
			results[i].PartitionEpoch = s.State.PartitionEpoch + 1
		case meta.Emptied:
			w.add(a, coord.Create(path, data))
		default:
			w.add(a, coord.Create(layout.PartitionPath(s.Topic.Name, s.Partition), nil), coord.Create(path, data))
		}
	}
	// A failover does not wait for a read of every topic, so the anchors serve only for repeats.
	refusals, err := ts.io.commitAll(w)
	for i, refusal := range refusals {
		results[i].Err = outcome(refusal)
	}
	return results, err
}

// makeFolders creates the parents that first states need. A refusal shows again when the
// states are written, and is dealt with there.
func (ts kafkaTerm) makeFolders(states []meta.StateWrite) error {
	var topics []meta.TopicRef
	listed := map[*meta.TopicRef]bool{}
	for i := range states {
		if t := states[i].Topic; states[i].Over == meta.Absent && !listed[t] {
			listed[t], topics = true, append(topics, *t)
		}
	}
	folders, err := ts.readFor(topics, layout.PartitionsPath)
	if err != nil {
		return err
	}
	var w writes
	for i, t := range topics {
		if !folders[i].Exists {
			w.add(topicAnchor(t), coord.Create(layout.PartitionsPath(t.Name), layout.EncodeKeptID(t.ID)))
		}
	}
	_, err = ts.io.checkAndCommit(w)
	return err
}

// settingsEntity returns a topic's entity, or for the name "" that of the brokers' defaults.
func settingsEntity(topic string) cluster.Entity {
	if topic == "" {
		return cluster.Entity{Type: cluster.BrokerEntity, Name: cluster.DefaultEntity}
	}
	return cluster.Entity{Type: cluster.TopicEntity, Name: topic}
}

func topicSettingsPath(topic string) string { return layout.SettingsPath(settingsEntity(topic)) }

func decodeTopicSettings(node coord.Node) meta.StoredSettings {
	values, _, damage := layout.DecodeSettings(node.Data)
	return meta.StoredSettings{Values: values, Damage: damage}
}
