package kafkawire

// This file encodes the list of topics in LeaderAndIsr and UpdateMetadata, and
// leaves the rest of both to kmsg. That list is most of what a failover sends, and
// going through kmsg's structs would take it over twice as long.

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// stateLayout says what a version of either request has.
type stateLayout struct {
	// start is where the list of topics begins.
	start int
	// roles is set for LeaderAndIsr.
	roles                   bool
	topicID, move, recovery bool
}

// stateLayoutOf reports false for any other request.
func stateLayoutOf(req kmsg.Request) (stateLayout, bool) {
	const controlBytes = 16
	version := req.GetVersion()
	since := func(added int16) int { return int(min(max(version-added+1, 0), 1)) }
	switch kmsg.Key(req.Key()) {
	case kmsg.LeaderAndISR:
		return stateLayout{start: controlBytes + since(5) + since(7), roles: true, topicID: version >= 5, move: version >= 3, recovery: version >= 6}, true
	case kmsg.UpdateMetadata:
		return stateLayout{start: controlBytes + since(8), topicID: version >= 7}, true
	}
	return stateLayout{}, false
}

// withStates is either request in its newest version, with topics in place of its
// own empty list.
type withStates struct {
	kmsg.Request
	topics []cluster.Topic
}

func (w withStates) AppendTo(out []byte) []byte {
	l, _ := stateLayoutOf(w.Request)
	rest := w.Request.AppendTo(nil)
	out = append(slices.Grow(out, len(rest)+estimate(w.topics)), rest[:l.start]...)
	out = kbin.AppendCompactArrayLen(out, len(w.topics))
	for _, t := range w.topics {
		out = append(kbin.AppendCompactString(out, t.Name), t.ID[:]...)
		out = kbin.AppendCompactArrayLen(out, len(t.Partitions))
		for i := range t.Partitions {
			out = l.appendPartition(out, &t.Partitions[i])
		}
		wanted := metadataExtras
		if l.roles {
			wanted = roleExtras
		}
		if extras := partitionExtras(t.Partitions, wanted); extras == nil {
			out = append(out, 0)
		} else {
			out = kbin.AppendUvarint(append(out, 1), tagPartitions)
			out = append(kbin.AppendUvarint(out, uint32(len(extras))), extras...)
		}
	}
	return append(out, rest[l.start+1:]...)
}

// estimate returns about the encoded size of topics, going by each one's first partition.
func estimate(topics []cluster.Topic) (bytes int) {
	for _, t := range topics {
		if bytes += len(t.Name) + 32; len(t.Partitions) > 0 {
			bytes += len(t.Partitions) * (36 + 8*len(t.Partitions[0].Replicas))
		}
	}
	return bytes
}

func (l stateLayout) appendPartition(out []byte, p *cluster.Partition) []byte {
	out = kbin.AppendInt32(out, int32(p.ID))
	out = kbin.AppendInt32(out, int32(p.ControllerEpoch))
	out = kbin.AppendInt32(out, int32(p.Leader))
	out = kbin.AppendInt32(out, int32(p.LeaderEpoch))
	out = kbin.AppendInt32(appendIDs(out, p.ISR), int32(p.PartitionEpoch))
	out = appendIDs(out, p.Replicas)
	if l.roles {
		out = appendIDs(appendIDs(out, p.Adding), p.Removing)
		// IsNew lets a Kafka broker with a failed disk start an empty log. A move does
		// not set it: the recipient may be an old replica, whose data is on that disk.
		out = kbin.AppendBool(out, p.LeaderEpoch == 0)
		out = kbin.AppendInt8(out, recoveryState(p.Recovering))
	} else {
		out = appendIDs(out, p.Offline)
	}
	return append(out, 0) // no tags
}

func appendIDs(out []byte, ids []cluster.BrokerID) []byte {
	out = kbin.AppendCompactArrayLen(out, len(ids))
	for _, id := range ids {
		out = kbin.AppendInt32(out, int32(id))
	}
	return out
}

// stateReader reads partitions. Their counts are trusted, so a body is measured first.
type stateReader struct {
	scanner
	stateLayout
	// spare is cut up for the partitions' lists.
	spare []cluster.BrokerID
}

// cutStates takes the topics out of either request's body and gives them to x, in
// the sender's order. Any other body is returned as it is.
func (x *exchange) cutStates(req kmsg.Request, body []byte) []byte {
	l, ok := stateLayoutOf(req)
	if !ok {
		return body
	}
	r := &stateReader{scanner: scanner{Reader: kbin.Reader{Src: body[l.start:]}, flexible: req.IsFlexible()}, stateLayout: l}
	n := r.length()
	if n == 0 {
		return body
	}
	x.topics = make([]cluster.Topic, n)
	for i := range x.topics {
		x.refuse(invalid(r.readTopic(&x.topics[i])))
	}
	empty := kbin.AppendArrayLen(nil, 0)
	if r.flexible {
		empty = kbin.AppendCompactArrayLen(nil, 0)
	}
	return slices.Concat(body[:l.start], empty, r.Src)
}

func (r *stateReader) readTopic(t *cluster.Topic) error {
	if t.Name = string(r.text()); r.topicID {
		copy(t.ID[:], r.Span(len(t.ID)))
	}
	if n := r.length(); n > 0 {
		t.Partitions = make([]cluster.Partition, n)
	}
	for i := range t.Partitions {
		r.readPartition(&t.Partitions[i])
	}
	return decodePartitionExtras(r.tags(), t.Partitions)
}

func (r *stateReader) readPartition(p *cluster.Partition) {
	p.ID, p.ControllerEpoch = cluster.PartitionID(r.Int32()), cluster.ControllerEpoch(r.Int32())
	p.Leader, p.LeaderEpoch = cluster.BrokerID(r.Int32()), cluster.LeaderEpoch(r.Int32())
	p.ISR, p.PartitionEpoch = r.readIDs(), cluster.PartitionEpoch(r.Int32())
	p.Replicas = r.readIDs()
	if r.move {
		p.Adding, p.Removing = r.readIDs(), r.readIDs()
	}
	if r.roles {
		r.skip(1) // IsNew
		p.Recovering = r.recovery && r.Int8() != 0
	} else {
		p.Offline = r.readIDs()
	}
	r.tags()
}

func (r *stateReader) readIDs() []cluster.BrokerID {
	const chunk = 1024
	n := r.length()
	if n == 0 {
		return nil
	}
	if n > len(r.spare) {
		r.spare = make([]cluster.BrokerID, max(n, min(chunk, len(r.Src)/4)))
	}
	ids := r.spare[:n:n]
	r.spare = r.spare[n:]
	for i := range ids {
		ids[i] = cluster.BrokerID(r.Int32())
	}
	return ids
}
