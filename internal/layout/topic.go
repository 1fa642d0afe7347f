package layout

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/jsondoc"
)

// Topic is the data of a topic's node.
type Topic struct {
	// ID is zero if the node has none.
	ID cluster.TopicID
	// Partitions is indexed by partition.
	Partitions []cluster.Assignment
	// SingleOwner is nil for a replicated topic.
	SingleOwner *cluster.SingleOwner
	Extra       Extra
}

// TopicOverhead bounds what [EncodeTopic] writes beyond [AssignmentSize] for
// each partition and Extra, in a replicated topic.
const TopicOverhead = 128

const (
	keyPartitions = "partitions"
	keyAdding     = "adding_replicas"
	keyRemoving   = "removing_replicas"
	keyBefore     = "regent_before"
)

// EncodeTopic returns a topic's node, in version 3 or, with a single owner, 4. It is written by hand because
// encoding/json would put partition 10 before partition 2, and is several times
// slower on a node that is rewritten for every batch of moves; see BenchmarkNodes.
func EncodeTopic(t Topic) []byte {
	out := append(make([]byte, 0, TopicOverhead+len(t.Extra)+16*len(t.Partitions)), `{"version":`...)
	if t.SingleOwner == nil {
		out = append(out, '3')
	} else {
		out = appendSingleOwner(strconv.AppendInt(out, singleOwnerVersion, 10), t.SingleOwner)
	}
	if !t.ID.IsZero() {
		out = append(out, `,"topic_id":"`+t.ID.String()+`"`...)
	}
	appendLists := func(key string, list func(*cluster.Assignment) []cluster.BrokerID) {
		out = append(out, `,"`+key+`":{`...)
		opening := `"`
		for p := range t.Partitions {
			if ids := list(&t.Partitions[p]); len(ids) > 0 {
				out = strconv.AppendInt(append(out, opening...), int64(p), 10)
				separator := `":[`
				for _, id := range ids {
					out, separator = strconv.AppendInt(append(out, separator...), int64(id), 10), ","
				}
				out, opening = append(out, ']'), `,"`
			}
		}
		out = append(out, '}')
	}
	appendLists(keyPartitions, func(a *cluster.Assignment) []cluster.BrokerID { return a.Replicas })
	appendLists(keyAdding, func(a *cluster.Assignment) []cluster.BrokerID { return a.Adding })
	appendLists(keyRemoving, func(a *cluster.Assignment) []cluster.BrokerID { return a.Removing })
	if slices.ContainsFunc(t.Partitions, func(a cluster.Assignment) bool { return len(a.Before) > 0 }) {
		appendLists(keyBefore, func(a *cluster.Assignment) []cluster.BrokerID { return a.Before })
	}
	return withMembers(append(out, '}'), t.Extra)
}

// AssignmentSize returns the bytes that a partition adds to its topic's node,
// counting a comma after each of its lists.
func AssignmentSize(p cluster.PartitionID, a cluster.Assignment) int {
	size := 0
	for _, ids := range [...][]cluster.BrokerID{a.Replicas, a.Adding, a.Removing, a.Before} {
		if len(ids) > 0 {
			size += len(`"":[]`) + digits(p)
		}
		for _, id := range ids {
			size += digits(id) + len(",")
		}
	}
	return size
}

func digits[N ~int32](n N) int {
	var buf [11]byte
	return len(strconv.AppendInt(buf[:0], int64(n), 10))
}

// DecodeTopic reads a topic's node of version 1 to 4, and refuses one that the
// controller could not act on.
func DecodeTopic(data []byte) (Topic, error) {
	if t, ok := scanPlainTopic(data); ok {
		return t, nil
	}
	return decodeAnyTopic(data)
}

func decodeAnyTopic(data []byte) (Topic, error) {
	var node struct {
		ID          string           `json:"topic_id"`
		Partitions  byPartition      `json:"partitions"`
		Adding      byPartition      `json:"adding_replicas"`
		Removing    byPartition      `json:"removing_replicas"`
		Before      byPartition      `json:"regent_before"`
		SingleOwner *singleOwnerNode `json:"regent_single_owner"`
	}
	extra, err := jsondoc.Unmarshal(data, singleOwnerVersion, &node, keyPartitions)
	if err == nil && node.SingleOwner == nil {
		extra, err = jsondoc.Unmarshal(data, 3, &node, keyPartitions) // Another version 4 would be Kafka's.
	}
	t := Topic{Extra: Extra(extra)}
	if err == nil && node.ID != "" {
		err = t.ID.UnmarshalText([]byte(node.ID))
	}
	if err == nil {
		t.SingleOwner, err = node.SingleOwner.decode()
	}
	if err == nil {
		t.Partitions, err = assignments(node.Partitions)
	}
	if err != nil {
		return Topic{}, err
	}
	for p := range t.Partitions {
		a := &t.Partitions[p]
		a.Adding, a.Removing, a.Before = node.Adding[p], node.Removing[p], node.Before[p]
	}
	return result(t, cmp.Or(checkMoves(t.Partitions, keyAdding, node.Adding), checkMoves(t.Partitions, keyRemoving, node.Removing)))
}

// byPartition is an object whose keys are partition numbers, in any order.
type byPartition map[int]brokerList

func (b *byPartition) UnmarshalJSON(data []byte) error {
	var lists map[string]json.RawMessage
	if json.Unmarshal(data, &lists) != nil {
		return &jsondoc.KindError{Want: `an object like {"0":[1,2]}`, Found: data}
	}
	*b = make(byPartition, len(lists))
	// The order makes the same node give the same error each time that it is read.
	for _, key := range slices.Sorted(maps.Keys(lists)) {
		p, err := strconv.ParseUint(key, 10, 31)
		if err != nil {
			return fmt.Errorf("a partition's number must be a whole number from 0, not %s", jsondoc.Excerpt([]byte(key)))
		}
		if _, seen := (*b)[int(p)]; seen {
			return fmt.Errorf("partition %d is given twice", p)
		}
		var ids brokerList
		if err := ids.UnmarshalJSON(lists[key]); err != nil {
			return fmt.Errorf("partition %d: %w", p, err)
		}
		(*b)[int(p)] = ids
	}
	return nil
}

func assignments(lists byPartition) ([]cluster.Assignment, error) {
	if len(lists) == 0 || len(lists) > cluster.MaxRequestPartitions {
		return nil, fmt.Errorf("the topic has %d partitions; it needs 1 to %d", len(lists), cluster.MaxRequestPartitions)
	}
	all := make([]cluster.Assignment, len(lists))
	for p := range all {
		ids, listed := lists[p]
		if !listed {
			return nil, fmt.Errorf("partition %d is missing: partitions are numbered from 0 without gaps", p)
		} else if ids == nil {
			return nil, fmt.Errorf("partition %d has no replicas", p)
		}
		all[p].Replicas = ids
	}
	return all, nil
}

// checkMoves checks the lists that are stored under a key against the assignments.
func checkMoves(all []cluster.Assignment, key string, lists byPartition) error {
	for _, p := range slices.Sorted(maps.Keys(lists)) {
		if len(lists[p]) == 0 {
			continue
		} else if p >= len(all) {
			return fmt.Errorf("%s of partition %d: the topic has no such partition", key, p)
		}
		a := all[p]
		for _, id := range lists[p] {
			if !slices.Contains(a.Replicas, id) {
				return fmt.Errorf("%s of partition %d: broker %d is not among the replicas", key, p, id)
			} else if key == keyRemoving && slices.Contains(a.Adding, id) {
				return fmt.Errorf("%s of partition %d: broker %d is being added too", key, p, id)
			}
		}
		if key == keyRemoving && len(a.Removing) == len(a.Replicas) {
			return fmt.Errorf("%s of partition %d: no replica would remain", key, p)
		}
	}
	return nil
}
