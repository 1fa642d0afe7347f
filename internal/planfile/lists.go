package planfile

import (
	"errors"
	"fmt"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/jsondoc"
)

// maxBadEntries bounds the errors that are kept for one list.
const maxBadEntries = 10_000

// eachEntry reads every entry of a list with a reader of its own, so that one
// pass finds all the bad ones, and returns their errors.
func eachEntry(r *jsondoc.Reader, list jsondoc.Value, read func(r *jsondoc.Reader, entry jsondoc.Value, line int)) (bad []error) {
	if !r.Is(list, '[', "a list in [ ]") {
		return nil
	}
	count := 0
	for range list.Children() {
		if count++; count > cluster.MaxRequestPartitions {
			r.Fail(list.Errorf("%s has more entries than the limit of %d", list.Name, cluster.MaxRequestPartitions))
			return nil
		}
	}
	more := 0
	for entry := range list.Children() {
		var own jsondoc.Reader
		entry.Name = "an entry"
		switch read(&own, entry, entry.Line()); {
		case own.Err == nil:
		case len(bad) < maxBadEntries:
			bad = append(bad, own.Err)
		default:
			more++
		}
	}
	if more > 0 {
		bad = append(bad, fmt.Errorf("%d more entries cannot be read", more))
	}
	return bad
}

func topicName(r *jsondoc.Reader, v jsondoc.Value) string {
	name := r.Text(v)
	if r.Err == nil {
		if err := cluster.ValidateTopicName(name); err != nil {
			r.Fail(v.Errorf("%w", err))
		}
	}
	return name
}

func topicPartition(r *jsondoc.Reader, o jsondoc.Object) cluster.TopicPartition {
	return cluster.TopicPartition{
		Topic:     topicName(r, o.Need("topic")),
		Partition: cluster.PartitionID(r.Int32(o.Need("partition"), 0)),
	}
}

// partitionEntry is how a plan or a list names a partition.
type partitionEntry struct {
	Topic     string              `json:"topic"`
	Partition cluster.PartitionID `json:"partition"`
}

// EncodePartitionList returns a list of partitions, as for a preferred election.
func EncodePartitionList(partitions []cluster.TopicPartition) []byte {
	entries := make([]partitionEntry, len(partitions))
	for i, tp := range partitions {
		entries[i] = partitionEntry(tp)
	}
	return jsondoc.Marshal(struct {
		Version    int              `json:"version"`
		Partitions []partitionEntry `json:"partitions"`
	}{1, entries})
}

// DecodePartitionList reads what [EncodePartitionList] writes, from a node or a
// file, and returns each partition once. If only some entries are bad, it
// returns the others along with an error that lists those.
func DecodePartitionList(data []byte) ([]cluster.TopicPartition, error) {
	var r jsondoc.Reader
	o := readFile(&r, data, "version", "partitions")
	o.Version(1)
	return distinctEntries(&r, o.Need("partitions"), func(r *jsondoc.Reader, entry jsondoc.Value) cluster.TopicPartition {
		return topicPartition(r, r.Object(entry, "topic", "partition"))
	})
}

// ParseTopicsFile reads Kafka's file of topics to move, and returns each name
// once. An entry is {"topic":"name"}, or just the name.
func ParseTopicsFile(data []byte) ([]string, error) {
	var r jsondoc.Reader
	o := readFile(&r, data, "version", "topics")
	if o.Get("partitions").Present() && !o.Get("topics").Present() {
		return nil, errors.New(`this is a plan, not a list of topics to move; "regent reassign execute" carries it out`)
	}
	o.Version(1)
	names, err := distinctEntries(&r, o.Need("topics"), func(r *jsondoc.Reader, entry jsondoc.Value) string {
		if !entry.Opens('"') {
			entry = r.Object(entry, "topic").Need("topic")
		}
		return topicName(r, entry)
	})
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, errors.New(`there is nothing to move: "topics" is an empty list`)
	}
	return names, nil
}

// readFile reads an object that is never written back. Unlike a node, it may have
// text in a legacy encoding where that is ignored, as in a "comment" member.
func readFile(r *jsondoc.Reader, data []byte, known ...string) jsondoc.Object {
	var root jsondoc.Value
	s, err := jsondoc.NewSource(data)
	if err == nil {
		root, err = s.Parse(0)
	}
	r.Fail(err)
	root.Name = "the content"
	return r.Object(root, known...)
}

func distinctEntries[T comparable](r *jsondoc.Reader, list jsondoc.Value, read func(*jsondoc.Reader, jsondoc.Value) T) (all []T, err error) {
	seen := map[T]bool{}
	bad := eachEntry(r, list, func(r *jsondoc.Reader, entry jsondoc.Value, _ int) {
		if item := read(r, entry); r.Err == nil && !seen[item] {
			seen[item] = true
			all = append(all, item)
		}
	})
	if r.Err != nil {
		return nil, r.Err
	}
	return all, errors.Join(bad...)
}
