package delta

import (
	"errors"
	"fmt"
	"math/bits"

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
	// marked is no record, but precedes one; see [AppendMarks].
	marked
	kindsEnd
)

var errMarks = errors.New("the marks of roles do not fit the record that follows them")

// Marks is a set of places in a record's list of partitions, with a bit for each.
type Marks []byte

// Has reports whether the partition at that place is marked.
func (m Marks) Has(place int) bool { return place/8 < len(m) && m[place/8]&(1<<(place%8)) != 0 }

// within reports whether the marks end with one that is among so many places.
func (m Marks) within(places int) bool {
	if len(m) == 0 {
		return true
	}
	last := m[len(m)-1]
	return last != 0 && 8*(len(m)-1)+bits.Len8(last) <= places
}

// With marks a place, and returns the set as append would.
func (m Marks) With(place int) Marks {
	for len(m) <= place/8 {
		m = append(m, 0)
	}
	m[place/8] |= 1 << (place % 8)
	return m
}

// AppendMarks says that the receiver has a role in these partitions of the next record, which
// must be metadata. That spares listing them again, and the record can still be shared.
func AppendMarks(out []byte, roles Marks) []byte {
	return append(appendCount(append(out, byte(marked)), len(roles)), roles...)
}

// Record is what precedes the partitions of a record.
type Record struct {
	Kind       Kind
	Name       string
	ID         cluster.TopicID
	Partitions int
	// Roles marks those in which the receiver has a role. It refers to the message's data.
	Roles Marks
}

// Reader reads one message. What it returns is valid only if Err is nil at the end.
type Reader struct {
	Header
	Brokers BrokerChange

	in   scanner
	size int
}

// NewReader reads the header.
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
	rec := Record{Kind: Kind(r.in.flags(uint32(kindsEnd)))}
	if rec.Kind == marked {
		rec.Roles = r.in.bytes(r.in.count(1))
		if rec.Kind = Kind(r.in.flags(uint32(kindsEnd))); rec.Kind != Merge && rec.Kind != Replace {
			r.in.fail(errMarks)
		}
	}
	rec.Name, rec.ID, rec.Partitions = r.in.text(), cluster.TopicID(r.in.digest()), r.in.count(partitionBytes)
	if !rec.Roles.within(rec.Partitions) {
		r.in.fail(errMarks)
	}
	if r.size += max(1, rec.Partitions); r.size > MaxSize {
		r.in.fail(fmt.Errorf("it lists more than %d partitions", MaxSize))
	}
	return rec, r.in.err == nil
}

// Partition reads the next one. Its shape refers to the message's data, and has not been checked.
func (r *Reader) Partition() (head Head, shape []byte) { return r.in.partition() }

// Shape decodes one into p, and uses the memory of p's lists again. It reports false if the
// message cannot be read.
func (r *Reader) Shape(encoded []byte, p *cluster.Partition) bool {
	r.in.shape(encoded, p)
	return r.in.err == nil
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
		roles := cluster.Topic{Name: rec.Name, ID: rec.ID}
		for i := range t.Partitions {
			head, shape := r.Partition()
			head.CopyTo(&t.Partitions[i])
			if r.Shape(shape, &t.Partitions[i]); rec.Roles.Has(i) {
				roles.Partitions = append(roles.Partitions, t.Partitions[i])
			}
		}
		if len(roles.Partitions) > 0 {
			m.Roles = append(m.Roles, roles)
		}
		if rec.Kind == Roles {
			m.Roles = append(m.Roles, t)
		} else {
			m.Metadata = append(m.Metadata, t)
		}
	}
	return m, r.Err()
}
