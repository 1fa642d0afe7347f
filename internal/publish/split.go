package publish

import (
	"cmp"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/core"
	"github.com/regent/regent/internal/meta"
)

// splitUpdate is a topic's update, with its roles and stops sorted out by broker.
type splitUpdate struct {
	name   string
	common change
	// roles is in the order of the brokers.
	roles []rolesOf
	stops map[cluster.BrokerID][]cluster.ReplicaStop
}

type rolesOf struct {
	broker     cluster.BrokerID
	partitions []*meta.Partition
}

func findRoles(roles []rolesOf, id cluster.BrokerID) (int, bool) {
	return slices.BinarySearchFunc(roles, id, func(r rolesOf, id cluster.BrokerID) int { return cmp.Compare(r.broker, id) })
}

func (l *brokerList) split(u core.TopicUpdate) splitUpdate {
	s := splitUpdate{name: u.Name, common: change{id: u.ID}, roles: groupRoles(u.Roles)}
	switch {
	case u.Removed && len(u.Partitions) > 0:
		s.common.tombstones = []tombstone{{u.ID, u.Partitions}}
	case len(u.Partitions) > 0 || len(u.Roles)+len(u.Stops) == 0:
		s.common.metadata, s.common.listed = u.Partitions, true
		s.common.shared = &sharedMetadata{name: u.Name, id: u.ID, partitions: u.Partitions, brokers: l, quarantined: quarantined(u.Partitions)}
	}
	if len(u.Stops) > 0 {
		s.stops = map[cluster.BrokerID][]cluster.ReplicaStop{}
	}
	for _, stop := range u.Stops {
		// A replica that is stopped and then deleted needs only the delete.
		stops := s.stops[stop.Broker]
		if last := len(stops) - 1; last >= 0 && stops[last].Partition == stop.Partition {
			stops = stops[:last]
		}
		s.stops[stop.Broker] = append(stops, stop.ReplicaStop)
	}
	return s
}

// groupRoles counts each broker's roles first, so that all the lists fit in one allocation.
func groupRoles(roles []core.Role) []rolesOf {
	all := make([]*meta.Partition, len(roles))
	groups := make([]rolesOf, 0, min(len(roles), 8))
	for _, role := range roles {
		i, found := findRoles(groups, role.Broker)
		if !found {
			groups = slices.Insert(groups, i, rolesOf{broker: role.Broker})
		}
		groups[i].partitions = all[:len(groups[i].partitions)+1]
	}
	for i := range groups {
		n := len(groups[i].partitions)
		groups[i].partitions, all = all[:0:n], all[n:]
	}
	for _, role := range roles {
		i, _ := findRoles(groups, role.Broker)
		groups[i].partitions = append(groups[i].partitions, role.Partition)
	}
	return groups
}

func (s *splitUpdate) changeFor(id cluster.BrokerID) change {
	c := s.common
	if i, found := findRoles(s.roles, id); found {
		c.roles = s.roles[i].partitions
	}
	c.stops = s.stops[id]
	return c
}
