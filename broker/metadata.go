package broker

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/delta"
)

// snapshot is the metadata that controllers had sent up to one moment. It is never
// changed, so reading it takes no lock. The next snapshot shares all of it that the
// update leaves alone.
type snapshot struct {
	source cluster.Control // of the latest update; zero before the first
	// complete says that the sender of that update has sent its complete state.
	complete bool
	brokers  map[cluster.BrokerID]*peer
	// brokersDigest is zero until it has been worked out.
	brokersDigest delta.Digest
	topics        *btree.Map[string, *packedTopic]
	byID          idIndex
}

// peer is a live broker. It is never changed, so that snapshots can share it.
type peer struct {
	cluster.Broker
	since time.Time // when this registration was first heard of
}

func emptySnapshot() *snapshot {
	return &snapshot{brokers: map[cluster.BrokerID]*peer{}, topics: btree.NewMap[string, *packedTopic](0), byID: idIndex{used: new(atomic.Bool)}}
}

// cloneBroker returns a broker as the metadata shows it, which is without its features.
func cloneBroker(b cluster.Broker) cluster.Broker {
	b.Endpoints, b.Features, b.Serves = slices.Clone(b.Endpoints), nil, nil
	return b
}

// sameTopic reports whether two ids may name one topic. A zero id says nothing.
func sameTopic(a, b cluster.TopicID) bool { return a == b || a.IsZero() || b.IsZero() }

// sender returns the controller that the snapshot came from.
func (s *snapshot) sender() cluster.Broker {
	if b, listed := s.brokers[s.source.Controller]; listed {
		return b.Broker
	}
	return cluster.Broker{ID: cluster.NoBroker}
}

// topic returns nil if there is no topic of that name.
func (s *snapshot) topic(name string) *packedTopic {
	t, _ := s.topics.Get(name)
	return t
}

// partition returns nil if there is no such partition.
func (s *snapshot) partition(tp cluster.TopicPartition) *packed {
	if t := s.topic(tp.Topic); t != nil {
		return t.pages.find(tp.Partition)
	}
	return nil
}

// joinable returns a follower that the metadata gives no reason to keep out of a
// partition's ISR.
func (s *snapshot) joinable(tp cluster.TopicPartition, id cluster.BrokerID) (peer, bool) {
	follower, live := s.brokers[id]
	if !live || follower.Leaving || follower.ControllerOnly {
		return peer{}, false
	}
	p := s.partition(tp)
	return *follower, p == nil || !slices.Contains(p.list(offlineList), id)
}

// unknown is the error for a name that the snapshot lacks. A broker that has heard
// nothing yet must not say that a topic does not exist.
func (s *snapshot) unknown(name string) error {
	if s.source.ControllerEpoch == 0 {
		return cluster.ErrLeaderNotAvailable.Errorf("this node has not heard from a controller yet")
	}
	return cluster.ErrUnknownTopicOrPartition.Errorf("unknown topic or partition %q", name)
}

func (s *snapshot) lookUp(ref cluster.TopicRef) (*packedTopic, error) {
	if ref.Name == "" && !ref.ID.IsZero() {
		if named, found := s.namesByID().Get(&cluster.TopicRef{ID: ref.ID}); found {
			return s.topic(named.Name), nil
		}
		return nil, cluster.ErrUnknownTopicID.Errorf("no topic has the id %v", ref.ID)
	}
	if t := s.topic(ref.Name); t != nil {
		return t, nil
	}
	if err := cluster.ValidateTopicName(ref.Name); err != nil {
		return nil, err
	}
	return nil, s.unknown(ref.Name)
}

// describeTopics returns the given topics, or all if refs is nil, sorted by name.
func (s *snapshot) describeTopics(refs []cluster.TopicRef) (topics []cluster.Topic, missing []cluster.TopicResult) {
	var found []*packedTopic
	if refs == nil {
		found = s.topics.Values()
	} else {
		for _, ref := range refs {
			if t, err := s.lookUp(ref); err != nil {
				missing = append(missing, cluster.TopicResult{Name: ref.Name, ID: ref.ID, Err: err})
			} else {
				found = append(found, t)
			}
		}
		slices.SortFunc(found, func(a, b *packedTopic) int { return cmp.Compare(a.name, b.name) })
		found = slices.Compact(found)
	}
	topics = make([]cluster.Topic, len(found))
	for i, t := range found {
		topics[i] = cluster.Topic{Name: t.name, ID: t.id, Partitions: t.pages.unpack(nil)}
	}
	return topics, missing
}

// cachedStates returns the partitions' states for a new controller to start from. It
// leaves out those that have none, and marks those that were kept through a
// quarantine as needing to be read.
func (s *snapshot) cachedStates() []cluster.Topic {
	topics := make([]cluster.Topic, 0, s.topics.Len())
	for _, t := range s.topics.Scan {
		partitions := t.pages.unpack(func(p *packed, whole *cluster.Partition) bool {
			whole.Annotated = p.annotated || p.quarantined
			return p.hasState()
		})
		if len(partitions) > 0 {
			topics = append(topics, cluster.Topic{Name: t.name, ID: t.id, Partitions: partitions})
		}
	}
	return topics
}

// listBrokers returns the live brokers and any of the others that are not among them, sorted by id.
func (s *snapshot) listBrokers(others ...cluster.Broker) []cluster.Broker {
	var brokers []cluster.Broker
	for _, b := range s.brokers {
		brokers = append(brokers, cloneBroker(b.Broker))
	}
	for _, other := range others {
		if other.ID != cluster.NoBroker && !slices.ContainsFunc(brokers, func(b cluster.Broker) bool { return b.ID == other.ID }) {
			brokers = append(brokers, cloneBroker(other))
		}
	}
	slices.SortFunc(brokers, func(a, b cluster.Broker) int { return cmp.Compare(a.ID, b.ID) })
	return brokers
}
