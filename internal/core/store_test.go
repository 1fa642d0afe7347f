package core_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/core"
	"github.com/regent/regent/internal/invariant"
	"github.com/regent/regent/internal/meta"
)

var errGarbage = errors.New("it is garbage")

// store is a model of what package metastore does, in plain values.
type store struct {
	w      *world
	stamps int64
	epoch  cluster.ControllerEpoch

	brokers    map[cluster.BrokerID]cluster.Broker
	retired    map[cluster.BrokerID]bool
	records    map[cluster.BrokerID]meta.BrokerRecord
	failures   map[cluster.BrokerID]cluster.Failure
	topics     map[string]*storedTopic
	markers    map[string]meta.StoredMarker
	settings   map[string]meta.StoredSettings
	requests   map[meta.Kind]meta.StoredRequest
	notices    map[meta.Kind]map[string]meta.Notices
	report     cluster.Report
	producerID int64
}

type storedTopic struct {
	meta.StoredTopic
	states map[cluster.PartitionID]meta.StoredState
}

func newStore(w *world) *store {
	return &store{
		w: w, brokers: map[cluster.BrokerID]cluster.Broker{}, retired: map[cluster.BrokerID]bool{}, records: map[cluster.BrokerID]meta.BrokerRecord{},
		topics: map[string]*storedTopic{}, markers: map[string]meta.StoredMarker{}, settings: map[string]meta.StoredSettings{},
		requests: map[meta.Kind]meta.StoredRequest{}, failures: map[cluster.BrokerID]cluster.Failure{},
		notices: map[meta.Kind]map[string]meta.Notices{meta.ISRNotices: {}, meta.FailureNotices: {}, meta.SettingsNotices: {}},
	}
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

// next returns the revision that follows one, or that of something new.
func (s *store) next(r meta.Revision) meta.Revision {
	if r.Exists() {
		return meta.Revision{Origin: r.Origin, Edits: r.Edits + 1}
	}
	s.stamps++
	return meta.Revision{Origin: s.stamps}
}

func (s *store) changed(kind meta.Kind, topic string) {
	s.w.events = append(s.w.events, core.Changed{Kind: kind, Topic: topic})
}

// The model is its own layout. Its steps are tiny, so that a transcript shows several.
func (s *store) Batch() int             { return 1 }
func (*store) LoadBatch() int           { return 8192 }
func (s *store) MaxTopicSize() int      { return s.w.topicRoom }
func (*store) TopicSize(meta.Extra) int { return 0 }

func (*store) AssignmentSize(_ cluster.PartitionID, a cluster.Assignment) int {
	return 10 * (len(a.Replicas) + len(a.Adding) + len(a.Removing) + len(a.Before))
}

func (*store) Locate(key meta.Key) string {
	if key.Kind == meta.State {
		return fmt.Sprintf("state of %s-%d", key.Topic, key.Partition)
	}
	return kindNames[key.Kind] + map[bool]string{true: " " + key.Topic}[key.Topic != ""]
}

var kindNames = map[meta.Kind]string{
	meta.TopicList: "topics", meta.TopicDoc: "topic", meta.Markers: "markers", meta.Marker: "marker of", meta.Plan: "plan", meta.Election: "election",
	meta.ISRNotices: "ISR notices", meta.FailureNotices: "failure notices", meta.SettingsNotices: "settings notices", meta.Settings: "settings",
}

// do carries out a call. Each write first asks the world whether the controller still lives.
func (s *store) do(call meta.Call) {
	switch c := call.(type) {
	case *meta.List:
		c.Result = map[meta.Kind][]string{meta.TopicList: sortedKeys(s.topics), meta.Markers: sortedKeys(s.markers)}[c.Kind]
		c.Result = append(c.Result, sortedKeys(s.notices[c.Kind])...)
		s.w.read("list %s", kindNames[c.Kind])
	case *meta.ReadMembers:
		s.readMembers(c)
	case *meta.ReadTopics:
		s.readTopics(c)
	case *meta.ReadStates:
		s.readStates(c)
	case *meta.ReadSettings:
		s.w.read("settings of %q", c.Topics)
		for _, name := range c.Topics {
			c.Result = append(c.Result, s.settings[name])
		}
	case *meta.ReadNotices:
		s.w.read("%d %s", len(c.Names), kindNames[c.Kind])
		for _, name := range c.Names {
			n, all := s.notices[c.Kind][name], &c.Result
			all.Partitions, all.Brokers, all.Entities = append(all.Partitions, n.Partitions...), append(all.Brokers, n.Brokers...), append(all.Entities, n.Entities...)
		}
	case *meta.ReadRequest:
		s.w.read("%s", kindNames[c.Kind])
		c.Result = s.requests[c.Kind]
	case *meta.ReadReport:
		c.Result = s.report
	default:
		s.write(call)
	}
}

func (s *store) readMembers(c *meta.ReadMembers) {
	s.w.read("members")
	c.Result = meta.Membership{Retired: sortedKeys(s.retired), FirstGenerated: 1001, LastGenerated: 1999, LastGap: s.w.lastGap, Candidates: []cluster.Broker{self}}
	for _, id := range sortedKeys(s.brokers) {
		c.Result.Brokers = append(c.Result.Brokers, s.brokers[id])
	}
	if c.Records {
		c.Result.Records, c.Result.Failures = maps.Clone(s.records), maps.Clone(s.failures)
	}
}

func (s *store) readTopics(c *meta.ReadTopics) {
	var names []string
	for _, known := range c.Topics {
		var found meta.StoredTopic
		if t := s.topics[known.Name]; t != nil {
			found = t.StoredTopic
		}
		if found.Revision == known.Revision || found.Damage != nil {
			found.ID, found.Assignments = cluster.TopicID{}, nil
		}
		found.Name, found.Marker, found.Settings = known.Name, s.markers[known.Name], s.settings[known.Name]
		c.Result, names = append(c.Result, found), append(names, known.Name)
	}
	s.w.read("topics %v", names)
}

func (s *store) readStates(c *meta.ReadStates) {
	cached := 0
	for _, p := range c.Partitions {
		var found meta.StoredState
		if t := s.topics[p.Topic]; t != nil {
			found = t.states[p.Partition]
		}
		if p.Cached != nil && found.Presence == meta.Present && p.Cached.PartitionEpoch == found.State.PartitionEpoch {
			found, cached = meta.StoredState{Presence: meta.Present, State: *p.Cached}, cached+1
		}
		if found.Damage != nil {
			found.State = cluster.PartitionState{}
		}
		c.Result = append(c.Result, found)
	}
	s.w.read("%d states, %d of them confirmed from the cache", len(c.Partitions), cached)
}

func (s *store) write(call meta.Call) {
	w := s.w
	switch c := call.(type) {
	case *meta.WriteStates:
		for _, state := range c.States {
			c.Result = append(c.Result, s.writeState(state))
		}
	case *meta.WriteTopics:
		for _, t := range c.Topics {
			c.Result = append(c.Result, s.writeTopic(t))
		}
	case *meta.KeepIDs:
		for _, ref := range c.Topics {
			if t := s.same(ref); t != nil && t.MayHaveStates && t.KeptID.IsZero() && w.write("keep the id of %s", ref.Name) {
				t.KeptID = ref.ID
			}
		}
	case *meta.WriteMarkers:
		for _, m := range c.Markers {
			c.Result = append(c.Result, s.writeMarker(m))
		}
	case *meta.Erase:
		for _, part := range c.Parts {
			s.erase(part)
		}
	case *meta.WriteBrokers:
		s.writeBrokers(c)
	case *meta.WriteFailures:
		s.writeFailures(c)
	case *meta.WriteRequest:
		if c.Result = meta.ErrConflict; s.requests[c.Kind].Revision != c.Over {
			w.print("conflict: the %s has changed", kindNames[c.Kind])
		} else if w.planRoom > 0 && len(c.Entries) > w.planRoom {
			c.Result = meta.ErrTooLarge
		} else if w.write("leave %d entries in the %s", len(c.Entries), kindNames[c.Kind]) {
			c.Result = nil
			s.putRequest(c.Kind, c.Entries)
		}
	case *meta.RemoveNotices:
		if w.write("remove %d %s%s", len(c.Names), kindNames[c.Kind], map[bool]string{true: ", early"}[c.Early]) {
			maps.DeleteFunc(s.notices[c.Kind], func(name string, _ meta.Notices) bool { return slices.Contains(c.Names, name) })
			s.changed(c.Kind, "")
		}
	case *meta.AnnounceSettings:
		w.write("announce the settings of %q", c.Topics)
	case *meta.WriteReport:
		s.report = c.Report
	case *meta.RaiseEpoch:
		if w.write("raise the controller epoch above %d", c.Above) {
			s.epoch = c.Above + 1
		}
		c.Result = s.epoch
	case *meta.ReserveProducerIDs:
		if w.write("reserve producer ids from %d", s.producerID) {
			c.Result.First, s.producerID = s.producerID, s.producerID+int64(c.Count)
		}
	default:
		w.failf("the model does not know %T", call)
	}
}

// same returns the topic that was read, or nil if it has been removed or replaced.
func (s *store) same(ref meta.TopicRef) *storedTopic {
	if t := s.topics[ref.Name]; t != nil && t.Revision.Origin == ref.Revision.Origin {
		return t
	}
	return nil
}

func (s *store) writeState(write meta.StateWrite) meta.Written {
	w, t, state := s.w, s.same(*write.Topic), write.State
	name := cluster.TopicPartition{Topic: write.Topic.Name, Partition: write.Partition}
	if t == nil || t.states[name.Partition].Presence != write.Over || write.Over == meta.Present && t.states[name.Partition].State.PartitionEpoch != state.PartitionEpoch {
		w.print("conflict: the state of %v has changed", name)
		return meta.Written{Err: meta.ErrConflict}
	}
	if state.PartitionEpoch++; write.Over != meta.Present {
		state.PartitionEpoch = 0
	}
	if !w.write("%v: %s", name, showState(state)) {
		return meta.Written{}
	}
	if t.states[name.Partition].Damage != nil {
		w.failf("the unreadable state of %v was overwritten", name)
	}
	if !t.MayHaveStates {
		t.MayHaveStates, t.KeptID = true, write.Topic.ID
	}
	key := invariant.Partition{TopicPartition: name, TopicID: write.Topic.ID}
	w.check(w.checker.Leader(key, state.Leader, state.LeaderEpoch))
	if len(state.ISR) > 0 {
		w.check(invariant.Sound(key, state, w.uncleanAsked))
	}
	if was := t.states[name.Partition]; was.Presence == meta.Present {
		w.check(invariant.Step(key, was.State, state))
	}
	w.checkData(key, state)
	s.putState(t, name.Partition, state)
	return meta.Written{PartitionEpoch: state.PartitionEpoch}
}

func (s *store) putState(t *storedTopic, p cluster.PartitionID, state cluster.PartitionState) {
	t.states[p] = meta.StoredState{Presence: meta.Present, State: state}
	key := cluster.TopicPartition{Topic: t.Name, Partition: p}
	s.w.held[key] = append(s.w.held[key], state)
}

func (s *store) writeTopic(write meta.TopicWrite) meta.TopicWritten {
	t := s.topics[write.Name]
	if (t == nil) == write.Revision.Exists() || t != nil && t.Revision != write.Revision {
		s.w.print("conflict: topic %s has changed", write.Name)
		return meta.TopicWritten{Err: meta.ErrConflict}
	}
	if !s.w.write("topic %s: id %s, %s", write.Name, s.w.showID(write.ID), showAssignments(write.Assignments)) {
		return meta.TopicWritten{}
	}
	if t != nil && t.Damage != nil {
		s.w.failf("the unreadable topic %s was overwritten", write.Name)
	}
	t = s.putTopic(write.Name, write.ID, write.Assignments)
	for i, a := range t.Assignments {
		// A hand may have left an ISR outside its replicas, but no write of the controller may.
		if state := t.states[cluster.PartitionID(i)]; !s.w.handEdited {
			s.w.check(invariant.Within(invariant.Partition{}, state.State.ISR, a.Replicas))
		}
	}
	return meta.TopicWritten{Revision: t.Revision}
}

func (s *store) putTopic(name string, id cluster.TopicID, assignments []cluster.Assignment) *storedTopic {
	t := s.topics[name]
	if t == nil {
		t = &storedTopic{states: map[cluster.PartitionID]meta.StoredState{}}
		s.topics[name] = t
		s.changed(meta.TopicList, "")
	} else {
		s.changed(meta.TopicDoc, name)
	}
	t.TopicRef, t.Assignments, t.Damage = meta.TopicRef{Name: name, ID: id, Revision: s.next(t.Revision)}, assignments, nil
	return t
}

func (s *store) removeTopic(name string) {
	delete(s.topics, name)
	s.changed(meta.TopicDoc, name)
	s.changed(meta.TopicList, "")
}

func (s *store) writeMarker(m meta.MarkerWrite) error {
	switch {
	case s.markers[m.Topic].Revision != m.Over:
		s.w.print("conflict: the marker of %s has changed", m.Topic)
		return meta.ErrConflict
	case m.ID.IsZero() && s.w.write("remove the marker of %s", m.Topic):
		delete(s.markers, m.Topic)
	case !m.ID.IsZero() && s.w.write("mark %s, id %s", m.Topic, s.w.showID(m.ID)):
		s.markers[m.Topic] = meta.StoredMarker{Revision: s.next(m.Over), ID: m.ID}
	}
	s.changed(meta.Markers, "")
	return nil
}

func (s *store) erase(part meta.Erasure) {
	t, name := s.same(part.Topic), part.Topic.Name
	if t == nil {
		return
	}
	for p := part.From; p < part.To; p++ {
		if t.states[p].Presence != meta.Absent && s.w.write("erase %s-%d", name, p) {
			delete(t.states, p)
		}
	}
	if part.From == 0 && s.w.write("erase topic %s, its settings and its marker", name) {
		s.w.checkErased(t)
		s.removeTopic(name)
		delete(s.settings, name)
		delete(s.markers, name)
		s.changed(meta.Markers, "")
	}
}

func (s *store) writeBrokers(c *meta.WriteBrokers) {
	for _, id := range sortedKeys(c.Records) {
		r := c.Records[id]
		if r.Owed = maps.Clone(r.Owed); showRecord(r) != showRecord(s.records[id]) && s.w.write("record of broker %d: %s", id, showRecord(r)) {
			s.records[id] = r
		}
	}
	for _, id := range c.Returned {
		if s.w.write("broker %d is no longer retired", id) {
			delete(s.retired, id)
		}
	}
	for _, id := range c.Forgotten {
		if s.w.write("forget broker %d", id) {
			delete(s.retired, id)
			delete(s.records, id)
		}
	}
}

func (s *store) writeFailures(c *meta.WriteFailures) {
	for _, id := range sortedKeys(c.Failures) {
		if f := c.Failures[id]; s.w.write("broker %d is %s, verdict %t, in epoch %d", id, f.Finding, f.Verdict, f.ControllerEpoch) {
			s.failures[id] = f
		}
	}
	for _, id := range c.Lifted {
		if s.w.write("lift the failure of broker %d", id) {
			delete(s.failures, id)
		}
	}
}

func (s *store) putRequest(kind meta.Kind, entries []cluster.Move) {
	s.requests[kind] = meta.StoredRequest{Revision: s.next(s.requests[kind].Revision), Entries: entries}
	if s.changed(kind, ""); len(entries) == 0 {
		delete(s.requests, kind)
	}
}

func (s *store) addNotice(kind meta.Kind, n meta.Notices) {
	s.stamps++
	s.notices[kind][fmt.Sprintf("%010d", s.stamps)] = n
	s.changed(kind, "")
}
