package layout

import (
	"errors"
	"fmt"

	"github.com/regent/regent/cluster"
)

// maxBadEntries bounds the errors that are kept for one list.
const maxBadEntries = 10_000

// eachEntry reads every entry of a list with a reader of its own, so that one
// pass finds all the bad ones, and returns their errors.
func (r *reader) eachEntry(list value, read func(r *reader, entry value, line int)) (bad []error) {
	if !r.is(list, '[', "a list in [ ]") {
		return nil
	}
	count := 0
	for range list.children() {
		if count++; count > cluster.MaxRequestPartitions {
			r.fail(list.errorf("%s has more entries than the limit of %d", list.name, cluster.MaxRequestPartitions))
			return nil
		}
	}
	more := 0
	for entry := range list.children() {
		var own reader
		entry.name = "an entry"
		switch read(&own, entry, entry.src.advance(entry.start)); {
		case own.err == nil:
		case len(bad) < maxBadEntries:
			bad = append(bad, own.err)
		default:
			more++
		}
	}
	if more > 0 {
		bad = append(bad, fmt.Errorf("%d more entries cannot be read", more))
	}
	return bad
}

func (r *reader) topicName(v value) string {
	name := r.text(v)
	if r.err == nil {
		if err := cluster.ValidateTopicName(name); err != nil {
			r.fail(v.errorf("%w", err))
		}
	}
	return name
}

func (o object) topicPartition() cluster.TopicPartition {
	return cluster.TopicPartition{
		Topic:     o.r.topicName(o.need("topic")),
		Partition: cluster.PartitionID(o.r.int32(o.need("partition"), 0)),
	}
}

// appendPartition starts an entry, and leaves it open.
func appendPartition(out []byte, tp cluster.TopicPartition) []byte {
	return appendInt(appendString(append(out, `{"topic":`...), tp.Topic), `,"partition":`, tp.Partition)
}

// EncodePartitionList returns the data of [PreferredElection], or of a notice
// under [ISRChanges].
func EncodePartitionList(partitions []cluster.TopicPartition) []byte {
	out := []byte(`{"version":1,"partitions":[`)
	for i, tp := range partitions {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(appendPartition(out, tp), '}')
	}
	return append(out, "]}"...)
}

// DecodePartitionList reads what [EncodePartitionList] writes, from a node or a
// file, and returns each partition once. If only some entries are bad, it
// returns the others along with an error that lists those.
func DecodePartitionList(data []byte) ([]cluster.TopicPartition, error) {
	var r reader
	o := r.file(data, "version", "partitions")
	o.version(1)
	return distinctEntries(&r, o.need("partitions"), func(r *reader, entry value) cluster.TopicPartition {
		return r.object(entry, "topic", "partition").topicPartition()
	})
}

// ParseTopicsFile reads Kafka's file of topics to move, and returns each name
// once. An entry is {"topic":"name"}, or just the name.
func ParseTopicsFile(data []byte) ([]string, error) {
	var r reader
	o := r.file(data, "version", "topics")
	if o.get("partitions").present() && !o.get("topics").present() {
		return nil, errors.New(`this is a plan, not a list of topics to move; "regent reassign execute" carries it out`)
	}
	o.version(1)
	names, err := distinctEntries(&r, o.need("topics"), func(r *reader, entry value) string {
		if !entry.opens('"') {
			entry = r.object(entry, "topic").need("topic")
		}
		return r.topicName(entry)
	})
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, errors.New(`there is nothing to move: "topics" is an empty list`)
	}
	return names, nil
}

// file reads an object that is never written back. Unlike a node, it may have
// text in a legacy encoding where that is ignored, as in a "comment" member.
func (r *reader) file(data []byte, known ...string) object {
	var root value
	s, err := newSource(data)
	if err == nil {
		root, err = s.parse(0)
	}
	r.fail(err)
	root.name = "the content"
	return r.object(root, known...)
}

func distinctEntries[T comparable](r *reader, list value, read func(*reader, value) T) (all []T, err error) {
	seen := map[T]bool{}
	bad := r.eachEntry(list, func(r *reader, entry value, _ int) {
		if item := read(r, entry); r.err == nil && !seen[item] {
			seen[item] = true
			all = append(all, item)
		}
	})
	if r.err != nil {
		return nil, r.err
	}
	return all, errors.Join(bad...)
}
