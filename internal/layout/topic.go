package layout

import (
	"slices"
	"strconv"

	"github.com/regent/regent/cluster"
)

// Topic is the data of a topic's node.
type Topic struct {
	// ID is zero if the node has none.
	ID cluster.TopicID
	// Partitions is indexed by partition.
	Partitions []cluster.Assignment
	Extra      Extra
}

// TopicOverhead bounds what [EncodeTopic] writes beyond [AssignmentSize] for
// each partition and Extra.
const TopicOverhead = 128

const (
	keyPartitions = "partitions"
	keyAdding     = "adding_replicas"
	keyRemoving   = "removing_replicas"
	keyBefore     = "regent_before"
	keyKeptID     = "regent_topic_id"
)

// EncodeTopic returns a topic's node, in version 3.
func EncodeTopic(t Topic) []byte {
	out := append(make([]byte, 0, TopicOverhead+len(t.Extra)+16*len(t.Partitions)), `{"version":3`...)
	if !t.ID.IsZero() {
		out = appendString(append(out, `,"topic_id":`...), t.ID.String())
	}
	appendLists := func(key string, list func(*cluster.Assignment) []cluster.BrokerID) {
		out = append(appendString(append(out, ','), key), ":{"...)
		opening := `"`
		for p := range t.Partitions {
			if ids := list(&t.Partitions[p]); len(ids) > 0 {
				out, opening = appendIDs(appendInt(out, opening, p), `":`, ids), `,"`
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
	return closeObject(out, t.Extra)
}

// EncodeKeptID returns a copy of a topic's id, for the folder of its partitions and
// for its deletion marker. There it outlives a rewrite of the topic's own node.
func EncodeKeptID(id cluster.TopicID) []byte {
	return append(appendString([]byte(`{"`+keyKeptID+`":`), id.String()), '}')
}

// DecodeKeptID returns zero for a node without a sound copy, such as Kafka's.
func DecodeKeptID(data []byte) (id cluster.TopicID) {
	if len(data) == 0 {
		return id
	}
	var r reader
	text := r.text(r.node(data, keyKeptID).need(keyKeptID))
	if r.err != nil || id.UnmarshalText([]byte(text)) != nil {
		return cluster.TopicID{}
	}
	return id
}

// EncodePartitionsFolder returns the data of the folder of a topic's partitions: the
// copy of its id and, after a repair, the highest leader epoch that one has written.
// A topic without an id gets an empty folder, as Kafka's are.
func EncodePartitionsFolder(id cluster.TopicID, repaired cluster.LeaderEpoch) []byte {
	if id.IsZero() {
		return nil
	}
	return marshal(struct {
		ID       cluster.TopicID     `json:"regent_topic_id"`
		Repaired cluster.LeaderEpoch `json:"regent_repaired_epoch,omitempty"`
	}{id, repaired})
}

// DecodePartitionsFolder returns zeros for what the folder lacks.
func DecodePartitionsFolder(data []byte) (cluster.TopicID, cluster.LeaderEpoch) {
	var r reader
	return DecodeKeptID(data), cluster.LeaderEpoch(r.int32(r.node(data).get("regent_repaired_epoch"), 0))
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

// DecodeTopic reads a topic's node of version 1 to 3, and refuses one that the
// controller could not act on.
func DecodeTopic(data []byte) (Topic, error) {
	if t, ok := scanPlainTopic(data); ok {
		return t, nil
	}
	return decodeAnyTopic(data)
}

func decodeAnyTopic(data []byte) (Topic, error) {
	var (
		r reader
		t Topic
	)
	o := r.node(data, "version", "topic_id", keyPartitions, keyAdding, keyRemoving, keyBefore)
	o.version(3)
	if id := o.get("topic_id"); r.text(id) != "" {
		if err := t.ID.UnmarshalText([]byte(id.unquoted())); err != nil {
			r.fail(id.errorf("%w", err))
		}
	}
	t.Partitions = r.assignments(o.need(keyPartitions))
	subsets := func(key string, store func(a *cluster.Assignment, ids []cluster.BrokerID, at value)) {
		r.byPartition(o.get(key), func(p int, list value) {
			list.name = key + " of " + list.name
			switch ids := r.replicas(list); {
			case ids == nil:
			case p < len(t.Partitions):
				store(&t.Partitions[p], ids, list)
			case key != keyBefore:
				r.fail(list.errorf("%s: the topic has no such partition", list.name))
			}
		})
	}
	subsets(keyAdding, func(a *cluster.Assignment, ids []cluster.BrokerID, at value) {
		a.Adding = ids
		r.checkMove(*a, ids, at)
	})
	subsets(keyRemoving, func(a *cluster.Assignment, ids []cluster.BrokerID, at value) {
		a.Removing = ids
		r.checkMove(*a, ids, at)
	})
	subsets(keyBefore, func(a *cluster.Assignment, ids []cluster.BrokerID, _ value) { a.Before = ids })
	t.Extra = o.extra()
	return result(&r, t)
}

// byPartition visits an object whose keys are partition numbers, in any order.
func (r *reader) byPartition(v value, visit func(p int, member value)) {
	if !r.is(v, '{', "an object in { }") {
		return
	}
	seen := map[int32]bool{}
	for key, member := range v.members() {
		key.name = "a partition's number"
		p := r.int32(key, 0)
		if seen[p] {
			r.fail(key.errorf("partition %d is given twice in %s", p, v.name))
		}
		if r.err != nil {
			return
		}
		seen[p] = true
		member.name = "partition " + strconv.Itoa(int(p))
		visit(int(p), member)
	}
}

func (r *reader) assignments(v value) []cluster.Assignment {
	if !r.is(v, '{', `an object like {"0":[1,2]}`) {
		return nil
	}
	count := 0
	for range v.members() {
		count++
	}
	if count == 0 || count > cluster.MaxRequestPartitions {
		r.fail(v.errorf("the topic has %d partitions; it needs 1 to %d", count, cluster.MaxRequestPartitions))
		return nil
	}
	all := make([]cluster.Assignment, count)
	r.byPartition(v, func(p int, list value) {
		ids := r.replicas(list)
		if ids == nil {
			r.fail(list.errorf("%s has no replicas", list.name))
		} else if p < count {
			all[p].Replicas = ids
		}
	})
	if gap := slices.IndexFunc(all, func(a cluster.Assignment) bool { return a.Replicas == nil }); gap >= 0 {
		r.fail(v.errorf("partition %d is missing: partitions are numbered from 0 without gaps", gap))
	}
	return all
}

// checkMove checks a's lists after ids, one of them, has been read.
func (r *reader) checkMove(a cluster.Assignment, ids []cluster.BrokerID, at value) {
	for _, id := range ids {
		if !slices.Contains(a.Replicas, id) {
			r.fail(at.errorf("%s: broker %d is not among the replicas", at.name, id))
		} else if slices.Contains(a.Adding, id) && slices.Contains(a.Removing, id) {
			r.fail(at.errorf("%s: broker %d is being added too", at.name, id))
		}
	}
	if len(a.Removing) >= len(a.Replicas) {
		r.fail(at.errorf("%s: no replica would remain", at.name))
	}
}
