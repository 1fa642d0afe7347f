package publish

import (
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/core"
	"github.com/regent/regent/internal/meta"
)

// splitUpdate is a topic's update, with its roles and stops sorted out by broker.
type splitUpdate struct {
	name   string
	common change
	roles  byBroker[*meta.Partition]
	stops  byBroker[cluster.ReplicaStop]
}

func (l *brokerList) split(u core.TopicUpdate) splitUpdate {
	s := splitUpdate{name: u.Name, common: change{id: u.ID}}
	switch {
	case u.Removed && len(u.Partitions) > 0:
		s.common.tombstones = []tombstone{{u.ID, u.Partitions}}
	case len(u.Partitions) > 0 || len(u.Roles)+len(u.Stops) == 0:
		s.common.metadata, s.common.listed = u.Partitions, true
		s.common.shared = &sharedMetadata{name: u.Name, id: u.ID, partitions: u.Partitions, brokers: l, quarantined: quarantined(u.Partitions)}
	}
	s.roles = newByBroker[*meta.Partition](len(u.Roles), func(i int) cluster.BrokerID { return u.Roles[i].Broker })
	for _, role := range u.Roles {
		roles := s.roles.of(role.Broker)
		*roles = append(*roles, role.Partition)
	}
	s.stops = newByBroker[cluster.ReplicaStop](len(u.Stops), func(i int) cluster.BrokerID { return u.Stops[i].Broker })
	for _, stop := range u.Stops {
		// A replica that is stopped and then deleted needs only the delete.
		stops := s.stops.of(stop.Broker)
		if last := len(*stops) - 1; last >= 0 && (*stops)[last].Partition == stop.Partition {
			*stops = (*stops)[:last]
		}
		*stops = append(*stops, stop.ReplicaStop)
	}
	return s
}

func (s *splitUpdate) changeFor(id cluster.BrokerID) change {
	c := s.common
	if roles := s.roles.of(id); roles != nil {
		c.roles = *roles
	}
	if stops := s.stops.of(id); stops != nil {
		c.stops = *stops
	}
	return c
}

// byBroker has a list for each of some brokers, in their order.
type byBroker[T any] struct {
	brokers []cluster.BrokerID
	lists   [][]T
}

// newByBroker returns empty lists for so many items, all in one allocation.
func newByBroker[T any](items int, brokerOf func(item int) cluster.BrokerID) (b byBroker[T]) {
	if items == 0 {
		return b
	}
	all := make([]T, items)
	b.brokers, b.lists = make([]cluster.BrokerID, 0, min(items, 8)), make([][]T, 0, min(items, 8))
	for item := range items {
		id := brokerOf(item)
		i, found := slices.BinarySearch(b.brokers, id)
		if !found {
			b.brokers, b.lists = slices.Insert(b.brokers, i, id), slices.Insert(b.lists, i, nil)
		}
		b.lists[i] = all[:len(b.lists[i])+1] // So far its length only counts.
	}
	for i, list := range b.lists {
		b.lists[i], all = all[:0:len(list)], all[len(list):]
	}
	return b
}

// of returns nil if the broker has no list.
func (b byBroker[T]) of(id cluster.BrokerID) *[]T {
	if i, found := slices.BinarySearch(b.brokers, id); found {
		return &b.lists[i]
	}
	return nil
}
