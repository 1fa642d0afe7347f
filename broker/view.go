package broker

import (
	"cmp"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
)

// view is the metadata that controllers have sent.
type view struct {
	source   cluster.Control // of the latest update; zero before the first
	complete bool
	brokers  map[cluster.BrokerID]peer
	topics   map[string]*viewTopic
	names    map[cluster.TopicID]string
}

type peer struct {
	cluster.Broker
	since time.Time // when this registration was first heard of
}

type viewTopic struct {
	name       string
	id         cluster.TopicID
	partitions []packed // sorted by id
}

func newView() view {
	return view{topics: map[string]*viewTopic{}, names: map[cluster.TopicID]string{}}
}

func cloneBroker(b cluster.Broker) cluster.Broker {
	b.Endpoints, b.Features = slices.Clone(b.Endpoints), nil
	return b
}

// sameTopic reports whether two ids may name one topic. Zero says nothing.
func sameTopic(a, b cluster.TopicID) bool { return a == b || a.IsZero() || b.IsZero() }

// sender returns the controller that the view came from.
func (v *view) sender() cluster.Broker {
	if b, listed := v.brokers[v.source.Controller]; listed {
		return b.Broker
	}
	return cluster.Broker{ID: cluster.NoBroker}
}

// setBrokers reports whether any broker can join an ISR that could not before.
func (v *view) setBrokers(brokers []cluster.Broker) (arrived bool) {
	next := make(map[cluster.BrokerID]peer, len(brokers))
	for _, b := range brokers {
		old, known := v.brokers[b.ID]
		if !known || old.Epoch != b.Epoch || old.Leaving && !b.Leaving {
			old.since, arrived = time.Now(), true
		}
		next[b.ID] = peer{cloneBroker(b), old.since}
	}
	v.brokers = next
	return arrived
}

// merge applies the partitions of one topic.
func (v *view) merge(update *cluster.Topic) {
	t := v.topics[update.Name]
	if t == nil || !sameTopic(t.id, update.ID) {
		if !slices.ContainsFunc(update.Partitions, func(p cluster.Partition) bool { return listed(&p) }) {
			return // the removal of an earlier topic leaves the present one alone
		}
		v.drop(update.Name)
		t = &viewTopic{name: update.Name, partitions: make([]packed, 0, len(update.Partitions))}
		v.topics[t.name] = t
	}
	if !update.ID.IsZero() {
		t.id, v.names[update.ID] = update.ID, t.name
	}
	if t.merge(update.Partitions); len(t.partitions) == 0 {
		v.drop(t.name)
	}
}

// keepQuarantined lays over the view what before has of the quarantined parts of update.
func (v *view) keepQuarantined(update *cluster.Topic, before *viewTopic) {
	if before != nil && !sameTopic(before.id, update.ID) {
		before = nil
	}
	var kept []packed
	if len(update.Partitions) == 0 && before != nil {
		kept = slices.Clone(before.partitions)
	}
	for i := range update.Partitions {
		p := &update.Partitions[i]
		if p.Leader == cluster.LeaderDeleted || p.HasState() {
			continue
		}
		k := pack(&cluster.Partition{ID: p.ID, Assignment: p.Assignment, Offline: p.Offline, PartitionState: cluster.PartitionState{Leader: cluster.NoBroker}})
		if before != nil {
			if held := find(before.partitions, p.ID); held != nil && held.hasState() {
				k = *held
			}
		}
		kept = append(kept, k)
	}
	if len(kept) == 0 {
		return
	}
	t := v.topics[update.Name]
	if t == nil || !sameTopic(t.id, update.ID) {
		v.drop(update.Name)
		t = &viewTopic{name: update.Name, id: update.ID}
		v.topics[t.name] = t
	}
	if t.id.IsZero() && before != nil {
		t.id = before.id
	}
	v.names[t.id] = t.name
	for i := range kept {
		kept[i].quarantined = true
	}
	t.partitions = append(kept, t.partitions...)
	slices.SortStableFunc(t.partitions, func(a, b packed) int { return cmp.Compare(a.id, b.id) })
	t.partitions = slices.CompactFunc(t.partitions, func(a, b packed) bool { return a.id == b.id })
}

// withoutPlaceholders makes a snapshot fit for a new controller, which must read
// whatever is quarantined.
func withoutPlaceholders(snapshot []viewTopic) []viewTopic {
	for i := range snapshot {
		t := &snapshot[i]
		t.partitions = slices.DeleteFunc(t.partitions, func(p packed) bool { return !p.hasState() })
		for j := range t.partitions {
			t.partitions[j].annotated = t.partitions[j].annotated || t.partitions[j].quarantined
		}
	}
	return slices.DeleteFunc(snapshot, func(t viewTopic) bool { return len(t.partitions) == 0 })
}

func listed(p *cluster.Partition) bool { return p.Leader != cluster.LeaderDeleted && p.HasState() }

func (t *viewTopic) merge(updates []cluster.Partition) {
	known, removed := len(t.partitions), false
	for i := range updates {
		update := &updates[i]
		switch p := find(t.partitions[:known], update.ID); {
		case p != nil && update.Leader == cluster.LeaderDeleted:
			p.leader, removed = cluster.LeaderDeleted, true
		case !listed(update):
		case p != nil:
			*p = pack(update)
		default:
			t.partitions = append(t.partitions, pack(update))
		}
	}
	if len(t.partitions) > known {
		slices.SortFunc(t.partitions, func(a, b packed) int { return cmp.Compare(a.id, b.id) })
		t.partitions = slices.CompactFunc(t.partitions, func(a, b packed) bool { return a.id == b.id })
	}
	if removed {
		t.partitions = slices.DeleteFunc(t.partitions, func(p packed) bool { return p.leader == cluster.LeaderDeleted })
	}
}

func (v *view) drop(name string) {
	if t := v.topics[name]; t != nil {
		delete(v.names, t.id)
		delete(v.topics, name)
	}
}

func find(partitions []packed, id cluster.PartitionID) *packed {
	if id >= 0 && int(id) < len(partitions) && partitions[id].id == id {
		return &partitions[id]
	}
	i, found := slices.BinarySearchFunc(partitions, id, func(p packed, id cluster.PartitionID) int { return cmp.Compare(p.id, id) })
	if !found {
		return nil
	}
	return &partitions[i]
}

func (v *view) partition(tp cluster.TopicPartition) *packed {
	if t := v.topics[tp.Topic]; t != nil {
		return find(t.partitions, tp.Partition)
	}
	return nil
}

// unknown is the error for a name that the view lacks. A broker that has heard
// nothing yet must not say that a topic does not exist.
func (v *view) unknown(name string) error {
	if v.source.ControllerEpoch == 0 {
		return cluster.ErrLeaderNotAvailable.Errorf("this node has not heard from a controller yet")
	}
	return cluster.ErrUnknownTopicOrPartition.Errorf("unknown topic or partition %q", name)
}

func (v *view) lookUp(ref cluster.TopicRef) (*viewTopic, error) {
	if ref.Name == "" && !ref.ID.IsZero() {
		if t := v.topics[v.names[ref.ID]]; t != nil {
			return t, nil
		}
		return nil, cluster.ErrUnknownTopicID.Errorf("no topic has the id %v", ref.ID)
	}
	if t := v.topics[ref.Name]; t != nil {
		return t, nil
	}
	if err := cluster.ValidateTopicName(ref.Name); err != nil {
		return nil, err
	}
	return nil, v.unknown(ref.Name)
}

// snapshot is cheap, so that the costly unpacking can be done without the lock.
func (t *viewTopic) snapshot() viewTopic {
	return viewTopic{t.name, t.id, slices.Clone(t.partitions)}
}

func (v *view) snapshot() []viewTopic {
	topics := make([]viewTopic, 0, len(v.topics))
	for _, t := range v.topics {
		topics = append(topics, t.snapshot())
	}
	return topics
}

func unpackTopics(snapshot []viewTopic) []cluster.Topic {
	topics := make([]cluster.Topic, len(snapshot))
	for i, t := range snapshot {
		partitions := make([]cluster.Partition, len(t.partitions))
		for j := range partitions {
			partitions[j] = t.partitions[j].unpack()
		}
		topics[i] = cluster.Topic{Name: t.name, ID: t.id, Partitions: partitions}
	}
	slices.SortFunc(topics, func(a, b cluster.Topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics
}

// describe answers for the given topics, or for all if refs is nil.
func (m *Member) describe(refs []cluster.TopicRef) *cluster.MetadataResponse {
	resp := &cluster.MetadataResponse{Listener: m.self.Endpoints[0].Listener}
	resp.ClusterID = m.clusterID
	var topics []viewTopic

	m.mu.Lock()
	resp.ControllerEpoch = m.view.source.ControllerEpoch
	resp.Controller = m.controller().ID
	resp.Brokers = m.listBrokers()
	if refs == nil {
		topics = m.view.snapshot()
	}
	taken := map[*viewTopic]bool{}
	for _, ref := range refs {
		if t, err := m.view.lookUp(ref); err != nil {
			resp.Missing = append(resp.Missing, cluster.TopicResult{Name: ref.Name, ID: ref.ID, Err: err})
		} else if !taken[t] {
			taken[t], topics = true, append(topics, t.snapshot())
		}
	}
	m.mu.Unlock()

	resp.Topics = unpackTopics(topics)
	return resp
}

// listBrokers includes the active controller, which clients must be able to
// reach, and before the first update this node.
func (m *Member) listBrokers() []cluster.Broker {
	brokers := m.view.listBrokers()
	if len(brokers) == 0 {
		self := cloneBroker(m.self)
		self.Epoch = m.epoch
		brokers = append(brokers, self)
	}
	c := m.controller()
	if c.ID != cluster.NoBroker && !slices.ContainsFunc(brokers, func(b cluster.Broker) bool { return b.ID == c.ID }) {
		brokers = append(brokers, cloneBroker(c))
	}
	slices.SortFunc(brokers, compareBrokers)
	return brokers
}

func (v *view) listBrokers() []cluster.Broker {
	var brokers []cluster.Broker
	for _, b := range v.brokers {
		brokers = append(brokers, cloneBroker(b.Broker))
	}
	slices.SortFunc(brokers, compareBrokers)
	return brokers
}

func compareBrokers(a, b cluster.Broker) int { return cmp.Compare(a.ID, b.ID) }
