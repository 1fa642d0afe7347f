package controller

import (
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/layout"
)

// view is the controller's context: the cluster as the store holds it, and what
// the event in hand has left to do.
type view struct {
	members map[cluster.BrokerID]*member
	topics  map[string]*topic
	byID    map[cluster.TopicID]*topic
	// byKey has the topics under their fsm.NameKey.
	byKey map[string]*topic
	// marked holds the topics that have a deletion marker.
	marked map[string]*topic
	// removed holds topics whose node was removed by hand, in case it is put back.
	removed hinted
	// defaults are the settings of the default broker entity.
	defaults cluster.Settings
	census   Census

	// unsettled partitions must be reconciled before the event ends.
	unsettled []*partition
	// touched topics have something that brokers must hear.
	touched []*topic
	// farewells hold the last news of topics that vanished from the store.
	farewells                      []*topic
	brokersChanged, recordsChanged bool
	// brokers is the list that was published last.
	brokers []cluster.Broker
	// rejoining topics have a partition whose preferred leader has just returned.
	rejoining map[string]*topic
}

func newView() view {
	return view{
		members:   map[cluster.BrokerID]*member{},
		topics:    map[string]*topic{},
		byID:      map[cluster.TopicID]*topic{},
		byKey:     map[string]*topic{},
		marked:    map[string]*topic{},
		removed:   hinted{},
		rejoining: map[string]*topic{},
	}
}

type topic struct {
	name string
	id   cluster.TopicID
	// had is the id that its node must keep, if one is known.
	had cluster.TopicID
	// former is the id to give back to a node without one, even once its folder is gone.
	former cluster.TopicID
	// heard is from this node's metadata at the takeover, and is kept until its node is sound.
	heard cluster.Topic
	// created, version and extra are those of its node.
	created coord.Stamp
	version coord.Version
	extra   layout.Extra
	// size bounds the bytes of its node.
	size       int
	partitions []*partition
	// hasFolder says that the parent of its partitions' nodes exists.
	hasFolder bool
	// unclean is its own setting, if it has one.
	unclean *bool

	// fault is the path of the node that keeps it out of play, if any.
	fault string
	// vouched says that it may stay in the brokers' metadata, though it is out of play.
	vouched bool
	// agreed says of each state that was heard whether the store agreed when first asked.
	agreed map[cluster.PartitionID]bool
	// overfull says that the fault is a node with no room left, not a wrong one.
	overfull bool
	// deleting says that its deletion has begun; vanished that its node is gone.
	deleting, vanished bool
	// recheck says that its deletion may be able to go on.
	recheck bool

	touched []*partition
	// moving and offline count partitions, as of the last publication.
	moving, offline int
}

// inPlay reports whether decisions are made for the topic.
func (t *topic) inPlay() bool { return t.fault == "" && !t.deleting && !t.vanished }

func (v *view) addTopic(name string) *topic {
	t := &topic{name: name, size: layout.TopicOverhead}
	v.topics[name], v.byKey[fsm.NameKey(name)] = t, t
	return t
}

func (v *view) identify(t *topic, id cluster.TopicID) {
	t.id, v.byID[id] = id, t
}

func (v *view) addPartition(t *topic, a cluster.Assignment) {
	p := &partition{topic: t, unusual: usual}
	p.ID, p.Leader = cluster.PartitionID(len(t.partitions)), cluster.NoBroker
	p.assign(a)
	t.partitions = append(t.partitions, p)
	v.unsettle(p)
}

// touch notes that brokers must hear of p.
func (v *view) touch(p *partition) {
	p.topic.recheck = true
	if p.touched {
		return
	}
	if len(p.topic.touched) == 0 {
		v.touched = append(v.touched, p.topic)
	}
	p.touched, p.topic.touched = true, append(p.topic.touched, p)
}

// unsettle notes that p may need a decision, after which it is touched.
func (v *view) unsettle(p *partition) {
	p.topic.recheck, p.untold = true, true
	if !p.topic.inPlay() {
		v.touch(p)
	} else if !p.unsettled {
		p.unsettled, v.unsettled = true, append(v.unsettled, p)
	}
}

// takeUnsettled leaves the partitions flagged, until their wave comes.
func (v *view) takeUnsettled() (parts []*partition) {
	parts, v.unsettled = v.unsettled, nil
	return parts
}

// sorted returns a map's topics by name, so that a run can be repeated.
func sorted(topics map[string]*topic) []*topic {
	list := make([]*topic, 0, len(topics))
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		list = append(list, topics[name])
	}
	return list
}

// hostedBy returns the partitions that have a replica on any of the brokers.
// Scanning costs nanoseconds a partition, less than keeping an index would.
func (v *view) hostedBy(ids ...cluster.BrokerID) (parts []*partition) {
	if len(ids) == 0 {
		return nil
	}
	among := func(id cluster.BrokerID) bool { return slices.Contains(ids, id) }
	for _, t := range sorted(v.topics) {
		for _, p := range t.partitions {
			if slices.ContainsFunc(p.Replicas, among) || slices.ContainsFunc(p.ISR, among) {
				parts = append(parts, p)
			}
		}
	}
	return parts
}

// lookup finds a partition of any topic that is known, or returns nil.
func (v *view) lookup(tp cluster.TopicPartition) *partition {
	if t := v.topics[tp.Topic]; t != nil && tp.Partition >= 0 && int(tp.Partition) < len(t.partitions) {
		return t.partitions[tp.Partition]
	}
	return nil
}

// findTopic finds a topic whose nodes can be read, or says why not.
func (v *view) findTopic(name string) (*topic, error) {
	t := v.topics[name]
	switch {
	case t == nil:
		return nil, cluster.ErrUnknownTopicOrPartition.Errorf("topic %.260q does not exist", name)
	case t.fault != "":
		return nil, cluster.ErrUnknownTopicOrPartition.Errorf("topic %q is out of play until %s is mended", name, t.fault)
	}
	return t, nil
}

// find finds a partition of such a topic, or says why not.
func (v *view) find(tp cluster.TopicPartition) (*partition, error) {
	t, err := v.findTopic(tp.Topic)
	if err != nil {
		return nil, err
	}
	if p := v.lookup(tp); p != nil {
		return p, nil
	}
	return nil, cluster.ErrUnknownTopicOrPartition.Errorf("topic %s has no partition %d; it has 0 to %d", t.name, tp.Partition, len(t.partitions)-1)
}

// standing says how broker id stands towards p.
func (v *view) standing(p *partition, id cluster.BrokerID) fsm.Standing {
	m := v.members[id]
	if m == nil {
		return fsm.Standing{}
	}
	s := m.standing
	if owed, ok := m.record.Owed[p.topic.name]; ok {
		s.Restarted = true
		if owed.LostStorage != "" {
			s.LostStorage = owed.LostStorage
		}
	}
	if rep := p.replica(id); rep != nil {
		s.Failed = rep.failed
	}
	return s
}

// situation gathers what fsm needs to decide about p.
func (r *reign) situation(p *partition, epoch cluster.ControllerEpoch) fsm.Situation {
	unclean := r.cfg.UncleanElection
	if p.topic.unclean != nil {
		unclean = *p.topic.unclean
	} else if value, ok := r.defaults.Bool(cluster.SettingUncleanElection); ok {
		unclean = value
	}
	return fsm.Situation{
		Topic:     p.topic.name,
		Standing:  func(id cluster.BrokerID) fsm.Standing { return r.standing(p, id) },
		Epoch:     epoch,
		Unclean:   unclean,
		HoldMoves: p.topic.size > largeTopic,
		Leaders:   r.cfg.Leaders,
	}
}
