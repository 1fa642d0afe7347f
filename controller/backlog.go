package controller

import (
	"cmp"
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
)

// backlog is the latest state that one node has still to hear. However long the
// node is away, it holds each partition once.
type backlog struct {
	// brokers is nil if the list has not changed.
	brokers []cluster.Broker
	stops   map[replicaKey]cluster.ReplicaStop
	// The topics' partitions are in order, shared, and never changed in place.
	buried, metadata, roles map[cluster.TopicID]cluster.Topic
	// allMetadata and allRoles say that the map leaves nothing out.
	allMetadata, allRoles bool
}

type replicaKey struct {
	topic     cluster.TopicID
	partition cluster.PartitionID
}

func newBacklog() *backlog {
	return &backlog{
		stops:    map[replicaKey]cluster.ReplicaStop{},
		buried:   map[cluster.TopicID]cluster.Topic{},
		metadata: map[cluster.TopicID]cluster.Topic{},
		roles:    map[cluster.TopicID]cluster.Topic{},
	}
}

func (b *backlog) empty() bool {
	return b.brokers == nil && len(b.stops)+len(b.buried)+len(b.metadata)+len(b.roles) == 0 && !b.allMetadata && !b.allRoles
}

// stop adds a stop. A delete is never replaced by a stop that keeps the data.
func (b *backlog) stop(s cluster.ReplicaStop) {
	key := replicaKey{s.TopicID, s.Partition}
	s.Delete = s.Delete || b.stops[key].Delete
	b.stops[key] = s
}

func (b *backlog) addRoles(t *topic, parts []*partition) {
	if len(parts) > 0 {
		b.roles[t.id] = cluster.Topic{Name: t.name, ID: t.id, Partitions: mapSlice(parts, (*partition).news)}
	}
}

// makeComplete replaces the news with the complete state. roles is nil for a
// node that holds no replicas.
func (b *backlog) makeComplete(metadata, roles map[cluster.TopicID]cluster.Topic) {
	b.metadata, b.allMetadata = maps.Clone(metadata), true
	if roles != nil {
		b.roles, b.allRoles = roles, true
	}
}

// absorb lays newer news over b.
func (b *backlog) absorb(newer *backlog) {
	if newer.brokers != nil {
		b.brokers = newer.brokers
	}
	if newer.allMetadata {
		clear(b.metadata)
		clear(b.buried)
		b.allMetadata = true
	}
	if newer.allRoles {
		clear(b.roles)
		b.allRoles = true
	}
	for id, tombstone := range newer.buried {
		b.buried[id] = tombstone
		delete(b.metadata, id)
		delete(b.roles, id)
	}
	b.absorbStops(newer.stops)
	for id, t := range newer.metadata {
		b.metadata[id] = overlay(b.metadata[id], t)
	}
	for id, t := range newer.roles {
		b.roles[id] = overlay(b.roles[id], t)
		for i := 0; i < len(t.Partitions) && len(b.stops) > 0; i++ {
			if key := (replicaKey{id, t.Partitions[i].ID}); !b.stops[key].Delete {
				delete(b.stops, key)
			}
		}
	}
}

// absorbStops adds stops, and drops the roles that they end.
func (b *backlog) absorbStops(stops map[replicaKey]cluster.ReplicaStop) {
	filtered := map[cluster.TopicID]bool{}
	for key, s := range stops {
		b.stop(s)
		t, ok := b.roles[key.topic]
		if !ok || filtered[key.topic] {
			continue
		}
		filtered[key.topic] = true
		t.Partitions = slices.DeleteFunc(slices.Clone(t.Partitions), func(p cluster.Partition) bool {
			_, stopped := stops[replicaKey{t.ID, p.ID}]
			return stopped
		})
		if b.roles[t.ID] = t; len(t.Partitions) == 0 {
			delete(b.roles, t.ID)
		}
	}
}

// overlay returns newer, with those of older's partitions that it lacks.
func overlay(older, newer cluster.Topic) cluster.Topic {
	old, fresh := older.Partitions, newer.Partitions
	if len(old) == 0 {
		return newer
	}
	merged := make([]cluster.Partition, 0, len(old)+len(fresh))
	for len(old) > 0 && len(fresh) > 0 {
		if old[0].ID < fresh[0].ID {
			merged, old = append(merged, old[0]), old[1:]
			continue
		}
		if old[0].ID == fresh[0].ID {
			old = old[1:]
		}
		merged, fresh = append(merged, fresh[0]), fresh[1:]
	}
	newer.Partitions = append(append(merged, old...), fresh...)
	return newer
}

func byName(topics map[cluster.TopicID]cluster.Topic) []cluster.Topic {
	return slices.SortedFunc(maps.Values(topics), func(a, b cluster.Topic) int { return cmp.Compare(a.Name, b.Name) })
}
