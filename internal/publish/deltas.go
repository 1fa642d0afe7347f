package publish

import (
	"context"
	"errors"
	"sync"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/delta"
	"github.com/regent/regent/internal/meta"
)

// deltaSender sends metadata and roles to a node that has [cluster.FeatureDeltas].
type deltaSender struct {
	*sender
	// known is the list of brokers that the node is taken to have. If it is nil, the node is
	// taken to lack only its own registration.
	known *brokerList
	// unchecked says that the node's digests have not come to agree, so that it is sent complete
	// states whole.
	unchecked bool
}

// maxRounds bounds how often one update is added to: once for each [extent].
const maxRounds = 3

var errNeverAgrees = errors.New("the node's metadata differs from what it was sent")

// send delivers all of a parcel but its stops, as one update.
func (d *deltaSender) send(ctx context.Context, control cluster.Control, p *parcel) error {
	u := &update{deltaSender: d, ctx: ctx, control: control, brokers: p.brokers, buffers: bufferPool.Get().(*buffers)}
	defer bufferPool.Put(u.buffers)
	u.records = u.records[:0]
	if err := u.sendTombstones(p); err != nil {
		return err
	}
	var refused []cluster.PartitionResult
	var err error
	switch {
	case p.complete && !d.unchecked && !anyQuarantined(p.entries):
		refused, err = u.sendDifferences(p.entries, p.cached)
	case p.complete:
		refused, err = u.sendEntries(delta.Complete, p.entries)
	case p.newBrokers || anyMetadataOrRole(p.entries):
		refused, err = u.sendEntries(delta.Changes, p.entries)
	}
	if err == nil {
		d.reportFailures(p.entries, refused)
	}
	return err
}

func anyMetadataOrRole(entries []*entry) bool {
	for _, e := range entries {
		if e.listed || len(e.roles) > 0 {
			return true
		}
	}
	return false
}

// sendTombstones sends them apart, since a complete state has no place for them.
func (u *update) sendTombstones(p *parcel) error {
	some := false
	for _, e := range p.entries {
		for _, t := range e.tombstones {
			some = true
			u.add(delta.Merge, e.name, t.id, t.partitions, viewRemoved)
		}
	}
	if !some {
		return nil
	}
	if _, err := u.finish(delta.Header{}, nil); err != nil {
		return err
	}
	for _, e := range p.entries {
		e.tombstones = nil
	}
	p.newBrokers, u.part = false, 0
	return nil
}

// update is one update on its way, in messages of the sender's chunk size. After the first
// failure, which it keeps in err, it sends nothing.
type update struct {
	*deltaSender
	ctx     context.Context
	control cluster.Control
	brokers *brokerList

	part uint32
	*buffers
	// size counts the partitions in the records.
	size int
	err  error
}

// buffers are pooled, so that an idle channel holds none.
type buffers struct {
	// records are those of the next message.
	records []byte
	marks   delta.Marks
	scratch partitionView
}

var bufferPool = sync.Pool{New: func() any { return new(buffers) }}

func (u *update) sendEntries(mode delta.Mode, entries []*entry) ([]cluster.PartitionResult, error) {
	for _, e := range entries {
		roles := e.roles
		if e.listed {
			var marks delta.Marks
			if len(e.metadata) <= u.chunkSize {
				marks, roles = u.mark(e.metadata, roles)
			}
			u.addShared(delta.Merge, e.metadataFor(u.brokers), marks)
		}
		if len(roles) > 0 {
			u.add(delta.Roles, e.name, e.id, roles, u.brokers.view)
		}
	}
	return u.finish(delta.Header{Mode: mode}, nil)
}

// mark returns the places of the roles in the metadata, if that has every one of them as it is.
// Otherwise it returns the roles, to be listed.
func (b *buffers) mark(metadata, roles []*meta.Partition) (delta.Marks, []*meta.Partition) {
	b.marks = b.marks[:0]
	left := roles
	for place, p := range metadata {
		if len(left) > 0 && left[0] == p {
			b.marks, left = b.marks.With(place), left[1:]
		}
	}
	if len(left) > 0 {
		return nil, roles
	}
	return b.marks, nil
}

// makeRoom ends the message unless a record of so many partitions fits in it.
func (u *update) makeRoom(partitions int) {
	if partitions = max(1, partitions); u.size > 0 && u.size+partitions > u.chunkSize {
		u.flush(delta.Header{More: true}, nil)
	}
	u.size += partitions
}

// add encodes a record. One that no message can hold is cut into several.
func (u *update) add(kind delta.Kind, name string, id cluster.TopicID, partitions []*meta.Partition, view viewer) {
	for first := true; first || len(partitions) > 0; first = false {
		n := min(len(partitions), u.chunkSize)
		u.makeRoom(n)
		u.records = u.scratch.encode(append(u.records, byte(kind)), name, id, partitions[:n], view)
		if partitions = partitions[n:]; kind == delta.Replace {
			kind = delta.Merge
		}
	}
}

// addShared adds a record that is encoded once for all nodes. Only one that fits in a message can have roles.
func (u *update) addShared(kind delta.Kind, m *sharedMetadata, roles delta.Marks) {
	if len(m.partitions) > u.chunkSize {
		u.add(kind, m.name, m.id, m.partitions, u.brokers.view)
		return
	}
	if u.makeRoom(len(m.partitions)); len(roles) > 0 {
		u.records = delta.AppendMarks(u.records, roles)
	}
	u.records = append(append(u.records, byte(kind)), m.encoded(&u.scratch)...)
}

func (u *update) flush(h delta.Header, brokers []byte) (resp *cluster.DeltaResponse) {
	if h.Part = u.part; u.err == nil {
		data := append(h.Append(make([]byte, 0, 32+len(brokers)+len(u.records)), brokers), u.records...)
		resp, u.err = send(u.ctx, u.sender, &cluster.DeltaRequest{Control: u.control, Data: data}, u.size)
	}
	u.part, u.records, u.size = u.part+1, u.records[:0], 0
	return resp
}

// finish sends the last message, and goes on for as long as the node needs more. differing
// adds the records that its topics lack.
func (u *update) finish(h delta.Header, differing func([]delta.TopicDigest)) ([]cluster.PartitionResult, error) {
	for range maxRounds {
		var brokers []byte
		if u.known == nil {
			brokers = u.brokers.changeOf(u.to.ID)
		} else {
			brokers = u.brokers.changeFrom(u.known)
		}
		resp := u.flush(h, brokers)
		if u.err != nil {
			return nil, u.err
		}
		mismatch, err := delta.DecodeMismatch(resp.Data)
		if err != nil {
			u.disconnect()
			return nil, err
		}
		if !mismatch.Brokers && !mismatch.Topics {
			u.known = u.brokers
			return resp.Refused, nil
		}
		if mismatch.Brokers {
			u.known = &brokerList{}
		}
		if mismatch.Topics && differing != nil {
			differing(mismatch.Held)
		}
	}
	u.cfg.Logger.Warn("a node's metadata differs from what it was sent; sending it all", "broker", u.to.ID)
	u.unchecked = true
	u.disconnect()
	return nil, errNeverAgrees
}
