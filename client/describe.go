package client

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/health"
	"github.com/regent/regent/internal/metastore"
)

// Broker is a node that is registered, once was, or is assigned replicas. Of one
// that is not live, only the id and the rack are known.
type Broker struct {
	cluster.Broker
	// Live says that it is registered. Failure is set if the controller cannot reach it all the same.
	Live    bool             `json:"live"`
	Failure *cluster.Failure `json:"failure,omitempty"`
	// DownSince is when a controller found it gone, if it is not live.
	DownSince time.Time `json:"down_since,omitzero"`
	// Cordon is what [Client.SetCordon] last set.
	Cordon cluster.Cordon `json:"cordon,omitempty"`
	// Retired marks a broker that was removed for good.
	Retired bool `json:"retired,omitempty"`
	// Replicas and Leaders count its partitions, in the topics that were read.
	Replicas int `json:"replicas"`
	Leaders  int `json:"leaders"`
}

type brokerSet map[cluster.BrokerID]*Broker

func (s brokerSet) ensure(id cluster.BrokerID) *Broker {
	if s[id] == nil {
		s[id] = &Broker{Broker: cluster.Broker{ID: id, Epoch: cluster.UnknownBrokerEpoch, Endpoints: []cluster.Endpoint{}}}
	}
	return s[id]
}

func readBrokers(ctx context.Context, job *metastore.Job) (brokerSet, error) {
	stored, err := job.Brokers(ctx)
	set := brokerSet{}
	for id, b := range stored {
		if b.Live {
			set[id] = &Broker{Broker: b.Broker, Live: true, Failure: b.Failure}
		} else {
			down := set.ensure(id)
			down.Retired, down.DownSince, down.Rack = b.Retired, b.Down, b.Rack
		}
		set[id].Cordon = b.Cordon
	}
	return set, err
}

// live reports whether id is there to hold replicas.
func (s brokerSet) live(id cluster.BrokerID) bool {
	return s[id] != nil && s[id].Live && !s[id].ControllerOnly && (s[id].Failure == nil || !s[id].Failure.Verdict)
}

// available reports whether id can be given something new.
func (s brokerSet) available(id cluster.BrokerID) bool {
	return s.live(id) && !s[id].Leaving && s[id].Failure == nil
}

// Topic is a topic as the store holds it. A partition with no state has leader
// [cluster.NoBroker], and Offline lists the replicas whose broker is not registered,
// or has failed.
type Topic struct {
	cluster.Topic
	// Settings lacks the topic's sensitive settings, whose keys are in Withheld.
	Settings cluster.Settings `json:"settings,omitempty"`
	Withheld []string         `json:"withheld,omitempty"`
	Deleting bool             `json:"deleting,omitempty"`
	// Unreadable says that the store shows damage to the topic's own node or to one
	// of its states, so that partitions or their states may be missing here.
	// [Client.PlanRepair] says what can be done.
	Unreadable bool `json:"unreadable,omitempty"`
	// Quarantined lists the partitions whose state is damaged, in order. It is empty
	// if the damage is to the topic's own node, which concerns them all.
	Quarantined []cluster.PartitionID `json:"quarantined,omitempty"`
}

// IsQuarantined reports whether damage keeps the controller from changing partition p.
func (t Topic) IsQuarantined(p cluster.PartitionID) bool {
	_, listed := slices.BinarySearch(t.Quarantined, p)
	return listed || t.Unreadable && len(t.Quarantined) == 0
}

func topicsOf(stored []*metastore.StoredTopic) []Topic {
	topics := make([]Topic, len(stored))
	for i, s := range stored {
		t := Topic{Topic: s.Topic, Deleting: s.Deleting, Unreadable: s.Damage != nil || len(s.DamagedStates) > 0}
		if s.Damage == nil {
			t.Quarantined = slices.Sorted(maps.Keys(s.DamagedStates))
		}
		fillEmptyLists(&t.Topic)
		topics[i] = t
	}
	return topics
}

// fillEmptyLists makes a topic's empty lists read as [] in JSON, and not as null.
func fillEmptyLists(t *cluster.Topic) {
	if t.Partitions == nil {
		t.Partitions = []cluster.Partition{}
	}
	for i := range t.Partitions {
		if p := &t.Partitions[i]; p.ISR == nil {
			p.ISR = []cluster.BrokerID{}
		}
	}
}

// Offline reports whether p, a partition of a [Description], has no live leader.
func Offline(p *cluster.Partition) bool {
	return p.Leader < 0 || slices.Contains(p.Offline, p.Leader)
}

// UnderReplicated reports whether p has fewer live replicas in sync than it
// should. Those that a move is still adding are not missed, and a shard has none.
func UnderReplicated(p *cluster.Partition) bool {
	return p.SingleOwner == nil && liveInSync(p) < len(p.Replicas)-len(p.Adding)
}

func liveInSync(p *cluster.Partition) (n int) {
	for _, id := range p.ISR {
		if !slices.Contains(p.Offline, id) {
			n++
		}
	}
	return n
}

// Moving reports whether p has a move that is running or queued. The method
// [cluster.Assignment.Moving] knows only of a running one.
func Moving(p *cluster.Partition) bool { return p.Moving() || fsm.Waiting(p) }

// Description is the cluster as the store holds it. It is read in several steps,
// so a change that is under way may show in part.
type Description struct {
	ClusterID string `json:"cluster_id"`
	// Controller is [cluster.NoBroker] if there is none.
	Controller      cluster.BrokerID        `json:"controller"`
	ControllerEpoch cluster.ControllerEpoch `json:"controller_epoch"`
	// Brokers is sorted by id, and Topics by name.
	Brokers []Broker `json:"brokers"`
	Topics  []Topic  `json:"topics"`
	// Report is the controller's, with any further unreadable nodes that the
	// client met.
	Report cluster.Report `json:"report"`
	// Quarantined names the topics that the report shows to need [Client.Repair].
	Quarantined []string `json:"quarantined,omitempty"`

	brokers brokerSet
	// defaults has the settings that apply to every topic.
	defaults cluster.Settings
}

// Describe reads the cluster with the named topics, or with all if none is named.
// If a named one is missing, it fails with [cluster.ErrUnknownTopicOrPartition].
func (c *Client) Describe(ctx context.Context, topics ...string) (*Description, error) {
	for _, name := range topics {
		if err := cluster.ValidateTopicName(name); err != nil {
			return nil, err
		}
	}
	return inJob(ctx, c, func(job *metastore.Job) (*Description, error) { return describeCluster(ctx, job, topics) })
}

func describeCluster(ctx context.Context, job *metastore.Job, topics []string) (_ *Description, err error) {
	d := &Description{ClusterID: job.ClusterID, Controller: job.Controller.Active, ControllerEpoch: job.Controller.Epoch, Brokers: []Broker{}}
	if d.brokers, err = readBrokers(ctx, job); err != nil {
		return nil, err
	}
	if d.Topics, err = readTopics(ctx, job, slices.Compact(slices.Sorted(slices.Values(topics)))); err != nil {
		return nil, err
	}
	defaults, err := job.Settings(ctx, []cluster.Entity{{Type: cluster.BrokerEntity, Name: cluster.DefaultEntity}})
	if err != nil {
		return nil, err
	}
	d.defaults = defaults[0].Settings
	if d.Report, err = job.Report(ctx); err != nil {
		return nil, err
	}
	held, err := metastore.TransferNotes(ctx, job)
	if err != nil {
		return nil, err
	}
	d.Report.Waiting = append(held, d.Report.Waiting...)
	for _, tp := range metastore.Quarantined(d.Report) {
		d.Quarantined = append(d.Quarantined, tp.Topic)
	}
	slices.Sort(d.Quarantined)
	d.Quarantined = slices.Compact(d.Quarantined)
	d.count()
	return d, nil
}

// readTopics reads the named topics, which must be sorted, or all if none is named.
func readTopics(ctx context.Context, job *metastore.Job, named []string) (_ []Topic, err error) {
	names := named
	if len(named) == 0 {
		if names, err = job.TopicNames(ctx); err != nil {
			return nil, err
		}
	}
	stored, err := job.Topics(ctx, names)
	if err != nil {
		return nil, err
	}
	topics := topicsOf(stored)
	for _, name := range named {
		if findTopic(topics, name) == nil {
			return nil, unknownTopic(name)
		}
	}
	return topics, readTopicSettings(ctx, job, topics)
}

// readTopicSettings fills in the topics' own settings, where they can be read.
func readTopicSettings(ctx context.Context, job *metastore.Job, topics []Topic) error {
	entities := make([]cluster.Entity, len(topics))
	for i, t := range topics {
		entities[i] = cluster.Entity{Type: cluster.TopicEntity, Name: t.Name}
	}
	read, err := readPublicSettings(ctx, job, entities)
	for i, stored := range read {
		topics[i].Settings, topics[i].Withheld = stored.Settings, stored.Withheld
	}
	return err
}

// count works out what follows from brokers and topics together.
func (d *Description) count() {
	for _, t := range d.Topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			for _, id := range p.Replicas {
				b := d.brokers.ensure(id)
				b.Replicas++
				if !d.brokers.live(id) {
					p.Offline = append(p.Offline, id)
				} else if id == p.Leader {
					b.Leaders++
				}
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(d.brokers)) {
		d.Brokers = append(d.Brokers, *d.brokers[id])
	}
}

// where lists the partitions that match, leaving out topics that are being deleted.
func (d *Description) where(match func(*cluster.Partition) bool) []cluster.TopicPartition {
	return d.whereAtMinimum(func(p *cluster.Partition, _ int) bool { return match(p) })
}

// whereAtMinimum is where, for a match that needs each partition's min.insync.replicas.
func (d *Description) whereAtMinimum(match func(p *cluster.Partition, minISR int) bool) []cluster.TopicPartition {
	found := []cluster.TopicPartition{}
	for _, t := range d.Topics {
		minISR := health.MinISR(t.Settings, d.defaults)
		if t.SingleOwner() != nil {
			minISR = 0
		}
		for i := range t.Partitions {
			if p := &t.Partitions[i]; !t.Deleting && match(p, minISR) {
				found = append(found, cluster.TopicPartition{Topic: t.Name, Partition: p.ID})
			}
		}
	}
	return found
}

func findTopic(sorted []Topic, name string) *Topic {
	i, ok := slices.BinarySearchFunc(sorted, name, func(t Topic, name string) int { return cmp.Compare(t.Name, name) })
	if !ok {
		return nil
	}
	return &sorted[i]
}

func unknownTopic(name string) error {
	return cluster.ErrUnknownTopicOrPartition.Errorf("topic %s does not exist", name)
}
