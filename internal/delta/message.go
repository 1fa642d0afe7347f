package delta

import (
	"fmt"

	"github.com/regent/regent/cluster"
)

// MaxSize bounds the partitions of one message. A record without any counts as one.
const MaxSize = 50_000

// Mode says what the metadata is once an update has been applied.
type Mode uint8

const (
	// Changes are laid over what the node has.
	Changes Mode = iota
	// Complete replaces what it has, as [cluster.UpdateMetadataRequest.Complete] does, and the
	// roles are all that it has.
	Complete
	// Checked is laid over what it has, and is a complete state if the result has the digest
	// [Header.Topics]. The node then has a role in each partition that lists it as a replica,
	// except in the topics for which records list its roles.
	Checked
	modesEnd
)

// Header opens a message.
type Header struct {
	// Part counts the messages of an update from 0, so that a part is never taken for the whole.
	Part uint32
	// More says that another message follows. The last one has the fields below.
	More bool
	Mode Mode
	// Topics is set in the mode [Checked].
	Topics Digest
}

// Append begins a message. brokers is an encoded [BrokerChange].
func (h Header) Append(out, brokers []byte) []byte {
	if out = appendCount(appendCount(out, h.Part), flagIf(h.More, 1)); h.More {
		return out
	}
	if out = append(out, byte(h.Mode)); h.Mode == Checked {
		out = append(out, h.Topics[:]...)
	}
	return append(out, brokers...)
}

// Kind is the first byte of a record. Its body follows; see [AppendTopic].
type Kind uint8

const (
	// Merge is metadata, which is laid over the topic partition by partition.
	Merge Kind = iota
	// Replace is metadata that takes the place of the topic. Without partitions it removes it.
	Replace
	// Roles lists roles of the receiver.
	Roles
	kindsEnd
)

// Record is what precedes the partitions of a record.
type Record struct {
	Kind       Kind
	Name       string
	ID         cluster.TopicID
	Partitions int
}

// Reader reads one message. What it returns is valid only if Err is nil at the end.
type Reader struct {
	Header
	Brokers BrokerChange

	in        scanner
	partition cluster.Partition
	size      int
}

// NewReader reads the header. Nothing that the reader returns refers to data.
func NewReader(data []byte) *Reader {
	r := &Reader{in: scanner{data: data}}
	if r.Part, r.More = r.in.uint32(), r.in.flags(2) != 0; r.More {
		return r
	}
	if r.Mode = Mode(r.in.flags(uint32(modesEnd))); r.Mode == Checked {
		r.Topics = r.in.digest()
	}
	r.Brokers = r.in.brokerChange()
	return r
}

// Next reads a record, and reports false if there is none. The caller must then call Partition
// for each of its partitions.
func (r *Reader) Next() (Record, bool) {
	if r.in.left() == 0 {
		return Record{}, false
	}
	rec := Record{Kind: Kind(r.in.flags(uint32(kindsEnd))), Name: r.in.text(), ID: cluster.TopicID(r.in.digest()), Partitions: r.in.count(partitionBytes)}
	if r.size += max(1, rec.Partitions); r.size > MaxSize {
		r.in.fail(fmt.Errorf("it lists more than %d partitions", MaxSize))
	}
	return rec, r.in.err == nil
}

// Partition reads the next one. The next call overwrites it and its lists, but not what
// SingleOwner points to.
func (r *Reader) Partition() *cluster.Partition {
	r.in.partition(&r.partition)
	return &r.partition
}

// Left returns how many bytes have yet to be read.
func (r *Reader) Left() int { return r.in.left() }

// Err says why the message cannot be read.
func (r *Reader) Err() error {
	if r.in.err != nil {
		return cluster.ErrInvalidRequest.Errorf("cannot read the update: %v", r.in.err)
	}
	return nil
}

// Message is a whole message, for code that watches the exchange. Nodes use a [Reader], which
// takes far less memory.
type Message struct {
	Header
	Brokers         BrokerChange
	Metadata, Roles []cluster.Topic
}

// Decode reads a whole message.
func Decode(data []byte) (Message, error) {
	r := NewReader(data)
	m := Message{Header: r.Header, Brokers: r.Brokers}
	for rec, ok := r.Next(); ok; rec, ok = r.Next() {
		t := cluster.Topic{Name: rec.Name, ID: rec.ID, Partitions: make([]cluster.Partition, rec.Partitions)}
		for i := range t.Partitions {
			r.in.partition(&t.Partitions[i])
		}
		if rec.Kind == Roles {
			m.Roles = append(m.Roles, t)
		} else {
			m.Metadata = append(m.Metadata, t)
		}
	}
	return m, r.Err()
}
