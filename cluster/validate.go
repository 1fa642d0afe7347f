package cluster

import "slices"

// Limits on what one request may ask for. They are checked before anything is
// allocated for it.
const (
	// MaxRequestPartitions bounds the partitions that one request creates or moves.
	MaxRequestPartitions = 1_000_000
	// MaxReplicas bounds a partition's replication factor.
	MaxReplicas = 256
)

const maxNameLength = 249

// ValidateTopicName applies Kafka's rules for names.
func ValidateTopicName(name string) error {
	switch {
	case name == "":
		return ErrInvalidTopic.Errorf("the topic name is empty")
	case name == "." || name == "..":
		return ErrInvalidTopic.Errorf("a topic cannot be named %q", name)
	case len(name) > maxNameLength:
		return ErrInvalidTopic.Errorf("topic name %.30q... is %d bytes long; the limit is %d", name, len(name), maxNameLength)
	}
	for _, r := range name {
		letter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		if !letter && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-' {
			return ErrInvalidTopic.Errorf("topic name %q contains %q; use letters, digits, '.', '_' and '-'", name, r)
		}
	}
	return nil
}

// ValidateReplicas checks one partition's list: not empty, not too long, and
// with no negative or repeated id.
func ValidateReplicas(replicas []BrokerID) error {
	switch {
	case len(replicas) == 0:
		return ErrInvalidAssignment.Errorf("the replica list is empty")
	case len(replicas) > MaxReplicas:
		return ErrInvalidAssignment.Errorf("%d replicas are listed; the limit is %d", len(replicas), MaxReplicas)
	}
	for i, id := range replicas {
		if id < 0 {
			return ErrInvalidAssignment.Errorf("broker id %d is negative", id)
		}
		if slices.Contains(replicas[:i], id) {
			return ErrInvalidAssignment.Errorf("broker %d is listed twice", id)
		}
	}
	return nil
}

// validateLists checks the lists of consecutive partitions, numbered from first.
func validateLists(lists [][]BrokerID, first int) error {
	for i, replicas := range lists {
		if err := ValidateReplicas(replicas); err != nil {
			return ErrInvalidAssignment.Errorf("partition %d: %v", first+i, err)
		}
		if len(replicas) != len(lists[0]) {
			return ErrInvalidAssignment.Errorf("partition %d has %d replicas, but partition %d has %d", first+i, len(replicas), first, len(lists[0]))
		}
	}
	return nil
}

// Validate makes the checks that need no knowledge of the cluster, except for
// the settings; see [ValidateSettings].
func (t NewTopic) Validate() error {
	if err := ValidateTopicName(t.Name); err != nil {
		return err
	}
	if t.SingleOwner != nil {
		if t.ReplicationFactor == 0 {
			t.ReplicationFactor = UseDefault
		}
		if t.ReplicationFactor > 1 || len(t.Assignment) > 0 && len(t.Assignment[0]) > 1 {
			return ErrInvalidReplicationFactor.Errorf("a shard has one owner, and no other replica")
		}
		if err := t.SingleOwner.Validate(); err != nil {
			return err
		}
	}
	switch {
	case t.Name == "__cluster_metadata":
		return ErrInvalidRequest.Errorf("the topic name %s is reserved", t.Name)
	case len(t.Assignment) > 0 && (t.Partitions != UseDefault || t.ReplicationFactor != UseDefault):
		return ErrInvalidRequest.Errorf("give either an assignment or the counts of partitions and replicas, not both")
	case t.Partitions != UseDefault && (t.Partitions < 1 || t.Partitions > MaxRequestPartitions):
		return ErrInvalidPartitions.Errorf("the number of partitions must be from 1 to %d, not %d", MaxRequestPartitions, t.Partitions)
	case t.ReplicationFactor != UseDefault && (t.ReplicationFactor < 1 || t.ReplicationFactor > MaxReplicas):
		return ErrInvalidReplicationFactor.Errorf("the replication factor must be from 1 to %d, not %d", MaxReplicas, t.ReplicationFactor)
	}
	return validateLists(t.Assignment, 0)
}

// Validate checks the expansion of a topic that has the given number of
// partitions and replication factor.
func (e Expansion) Validate(partitions, replicationFactor int) error {
	added := int(e.Partitions) - partitions
	switch {
	case added <= 0:
		return ErrInvalidPartitions.Errorf("topic %s has %d partitions already; %d is no increase", e.Name, partitions, e.Partitions)
	case added > MaxRequestPartitions:
		return ErrInvalidPartitions.Errorf("one request adds at most %d partitions, not %d", MaxRequestPartitions, added)
	case len(e.Assignment) == 0:
		return nil
	case len(e.Assignment) != added:
		return ErrInvalidAssignment.Errorf("%d partitions are added, but %d replica lists are given", added, len(e.Assignment))
	case len(e.Assignment[0]) != replicationFactor:
		return ErrInvalidAssignment.Errorf("topic %s has %d replicas a partition, not %d", e.Name, replicationFactor, len(e.Assignment[0]))
	}
	return validateLists(e.Assignment, partitions)
}
