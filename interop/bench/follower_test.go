//go:build interop

package bench

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// rawConn carries requests of flexible versions, one at a time.
type rawConn struct{ net.Conn }

func dialRaw(t testing.TB, addr string) (*rawConn, error) {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(t.Context(), func() { _ = conn.Close() })
	return &rawConn{conn}, nil
}

func (c *rawConn) call(req kmsg.Request) (kmsg.Response, error) {
	_ = c.SetDeadline(time.Now().Add(patience)) // a closed connection fails the write too
	if _, err := c.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("bench")).AppendRequest(nil, req, 0)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(c, frame); err != nil {
		return nil, err
	}
	resp := req.ResponseKind()
	return resp, resp.ReadFrom(frame[5:]) // past the correlation id and an empty list of tags
}

// follower stands in for a KRaft broker. It fetches the metadata log, and applies what is
// committed of it to a table of leaders and ISRs.
type follower struct {
	id      int32
	epoch   int64
	dead    atomic.Bool
	applied atomic.Int64 // the last offset

	mu     sync.Mutex
	topics map[[16]byte][]leadership
	tally  tally
	since  time.Time // when the tally last changed
	err    error
}

type leadership struct {
	leader int32
	isr    uint8 // a bit for each broker
}

// tally counts partitions, and those that are leaderless or still depend on the victim.
type tally struct{ partitions, short int }

func (t *tally) add(l leadership, sign int) {
	if t.partitions += sign; l.leader < 0 || l.leader == kraftVictim || l.isr&(1<<kraftVictim) != 0 {
		t.short += sign
	}
}

func startFollower(t testing.TB, id int32, addr string) *follower {
	conn, err := dialRaw(t, addr)
	require.NoError(t, err)
	f := &follower{id: id, topics: map[[16]byte][]leadership{}}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		err := f.follow(t.Context(), conn)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.err = err
	})
	return f
}

func (f *follower) follow(ctx context.Context, conn *rawConn) error {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaState.ID, req.MaxWaitMillis, req.MaxBytes = 18, f.id, 500, 8<<20
	req.Topics = []kmsg.FetchRequestTopic{{TopicID: [16]byte{15: 1}, Partitions: []kmsg.FetchRequestTopicPartition{{HighWatermark: -1, PartitionMaxBytes: req.MaxBytes}}}}
	at := &req.Topics[0].Partitions[0]
	var uncommitted []kmsg.RecordBatch
	for ctx.Err() == nil {
		if f.dead.Load() {
			time.Sleep(50 * time.Millisecond)
			continue
		}
		answer, err := conn.call(req)
		if err != nil {
			return err
		}
		resp := answer.(*kmsg.FetchResponse)
		if len(resp.Topics) == 0 {
			return fmt.Errorf("the fetch was refused with code %d", resp.ErrorCode)
		}
		got := resp.Topics[0].Partitions[0]
		switch err := kerr.ErrorForCode(got.ErrorCode); {
		case err != nil && at.FetchOffset == 0: // the quorum's epoch has yet to be learnt
			at.CurrentLeaderEpoch = max(0, got.CurrentLeader.LeaderEpoch)
			time.Sleep(10 * time.Millisecond)
			continue
		case err != nil:
			return err
		case got.SnapshotID.EndOffset >= 0 || got.DivergingEpoch.Epoch >= 0:
			return fmt.Errorf("the log no longer goes on from offset %d", at.FetchOffset)
		}
		// The last batch may be cut short.
		for rest := got.RecordBatches; len(rest) > 0; {
			var batch kmsg.RecordBatch
			if batch.ReadFrom(rest) != nil {
				break
			}
			rest, uncommitted = rest[12+batch.Length:], append(uncommitted, batch)
			at.FetchOffset, at.LastFetchedEpoch = batch.FirstOffset+int64(batch.LastOffsetDelta)+1, batch.PartitionLeaderEpoch
		}
		at.HighWatermark = got.HighWatermark
		for len(uncommitted) > 0 && uncommitted[0].FirstOffset+int64(uncommitted[0].LastOffsetDelta) < at.HighWatermark {
			if err := f.applyBatch(uncommitted[0]); err != nil {
				return err
			}
			uncommitted = uncommitted[1:]
		}
	}
	return ctx.Err()
}

func (f *follower) applyBatch(batch kmsg.RecordBatch) error {
	const control = 0x20
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.tally
	for records := (kbin.Reader{Src: batch.Records}); batch.Attributes&control == 0 && len(records.Src) > 0; {
		record := kbin.Reader{Src: records.VarintBytes()}
		record.Int8()        // attributes
		record.Varlong()     // time
		record.Varint()      // offset
		record.VarintBytes() // key
		value := kbin.Reader{Src: record.VarintBytes()}
		if f.apply(&value); !records.Ok() || !value.Ok() {
			return fmt.Errorf("the batch at offset %d cannot be read", batch.FirstOffset)
		}
	}
	if f.tally != before {
		f.since = time.Now()
	}
	f.applied.Store(batch.FirstOffset + int64(batch.LastOffsetDelta))
	return nil
}

func (f *follower) apply(r *kbin.Reader) {
	const partitionRecord, changeRecord, removeTopicRecord, isrTag, leaderTag = 3, 5, 9, 0, 1
	_, kind, _ := r.Uvarint(), r.Uvarint(), r.Uvarint() // between the frame's version and its own
	switch kind {
	case partitionRecord: // a topic's come in order
		_, topic := r.Int32(), r.Uuid()
		_, isr, _, _ := brokerSet(r), brokerSet(r), brokerSet(r), brokerSet(r)
		l := leadership{r.Int32(), isr}
		f.topics[topic] = append(f.topics[topic], l)
		f.tally.add(l, 1)
	case changeRecord:
		partition, topic := r.Int32(), r.Uuid()
		l := &f.topics[topic][partition]
		f.tally.add(*l, -1)
		for range r.Uvarint() {
			switch tag, field := r.Uvarint(), (kbin.Reader{Src: r.Span(int(r.Uvarint()))}); tag {
			case isrTag:
				l.isr = brokerSet(&field)
			case leaderTag:
				l.leader = field.Int32()
			}
		}
		f.tally.add(*l, 1)
	case removeTopicRecord:
		topic := r.Uuid()
		for _, l := range f.topics[topic] {
			f.tally.add(l, -1)
		}
		delete(f.topics, topic)
	}
}

func brokerSet(r *kbin.Reader) (set uint8) {
	for range r.CompactArrayLen() {
		set |= 1 << r.Int32()
	}
	return set
}

// check returns an error unless, in every topic, each partition has all its planned
// replicas but the victim in sync, and is led by one of them.
func (f *follower) check(planned []cluster.Partition) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, partitions := range f.topics {
		for i, l := range partitions {
			var want uint8
			for _, id := range planned[i].Replicas {
				want |= 1 << id
			}
			if want &^= 1 << kraftVictim; l.isr != want || l.leader < 0 || want&(1<<l.leader) == 0 {
				return fmt.Errorf("broker %d has a partition on %v as %+v", f.id, planned[i].Replicas, l)
			}
		}
	}
	return nil
}
