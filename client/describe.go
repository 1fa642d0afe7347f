package client

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/metastore"
)

// Broker is a node that is registered, once was, or is assigned replicas. Of one
// that is not live, only the id is known.
type Broker struct {
	cluster.Broker
	Live bool `json:"live"`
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

// live reports whether id is there to hold replicas.
func (s brokerSet) live(id cluster.BrokerID) bool {
	return s[id] != nil && s[id].Live && !s[id].ControllerOnly
}

// Topic is a topic as the store holds it. A partition with no state has leader
// [cluster.NoBroker], and Offline lists the replicas whose broker is not registered.
type Topic struct {
	cluster.Topic
	Settings cluster.Settings `json:"settings,omitempty"`
	Deleting bool             `json:"deleting,omitempty"`
	// Unreadable says that one of the topic's nodes cannot be parsed, so that
	// partitions or their states are missing here.
	Unreadable bool `json:"unreadable,omitempty"`
}

// Offline reports whether p, a partition of a [Description], has no live leader.
func Offline(p *cluster.Partition) bool {
	return p.Leader < 0 || slices.Contains(p.Offline, p.Leader)
}

// UnderReplicated reports whether p has fewer live replicas in sync than it
// should. Those that a move is still adding are not missed.
func UnderReplicated(p *cluster.Partition) bool {
	inSync := 0
	for _, id := range p.ISR {
		if !slices.Contains(p.Offline, id) {
			inSync++
		}
	}
	return inSync < len(p.Replicas)-len(p.Adding)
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

	brokers brokerSet
}

// Describe reads the cluster with the named topics, or with all if none is named.
// If a named one is missing, it fails with [cluster.ErrUnknownTopicOrPartition].
func (c *Client) Describe(ctx context.Context, topics ...string) (*Description, error) {
	for _, name := range topics {
		if err := cluster.ValidateTopicName(name); err != nil {
			return nil, err
		}
	}
	return read(ctx, c, func(ctx context.Context, r *reader) (*Description, error) {
		return r.describe(ctx, slices.Compact(slices.Sorted(slices.Values(topics))))
	})
}

func (r *reader) describe(ctx context.Context, named []string) (*Description, error) {
	o, err := r.office(ctx)
	if err != nil {
		return nil, err
	}
	d := &Description{Controller: o.holder, ControllerEpoch: o.epoch, Brokers: []Broker{}}
	if d.ClusterID, err = metastore.On(r.s).ClusterID(ctx); transient(err) || errors.Is(err, layout.ErrNewerFormat) {
		return nil, err
	} else if err != nil {
		r.note("", layout.ClusterID, err)
	}
	if d.brokers, err = r.brokers(ctx); err != nil {
		return nil, err
	}
	names := named
	if len(named) == 0 {
		if names, err = r.children(ctx, layout.Topics); err != nil {
			return nil, err
		}
	}
	if d.Topics, err = r.topics(ctx, names); err != nil {
		return nil, err
	}
	for _, name := range named {
		if findTopic(d.Topics, name) == nil {
			return nil, unknownTopic(name)
		}
	}
	if err := r.settings(ctx, d.Topics); err != nil {
		return nil, err
	}
	if d.Report, err = r.report(ctx, o); err != nil {
		return nil, err
	}
	d.count()
	return d, nil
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
	found := []cluster.TopicPartition{}
	for _, t := range d.Topics {
		for i := range t.Partitions {
			if p := &t.Partitions[i]; !t.Deleting && match(p) {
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
