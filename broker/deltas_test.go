package broker_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/delta"
)

func body(t cluster.Topic) []byte {
	out := delta.AppendTopic(nil, t.Name, t.ID, len(t.Partitions))
	for i := range t.Partitions {
		out = delta.AppendPartition(out, &t.Partitions[i])
	}
	return out
}

func record(kind delta.Kind, t cluster.Topic) []byte { return append([]byte{byte(kind)}, body(t)...) }

// checked is the header of a complete state that has these topics.
func checked(part uint32, topics ...cluster.Topic) delta.Header {
	h := delta.Header{Part: part, Mode: delta.Checked}
	for _, t := range topics {
		h.Topics.Toggle(delta.Sum(body(t)))
	}
	return h
}

// deltaRequest says that the node's list of brokers is w.peers already.
func (w *world) deltaRequest(h delta.Header, records ...[]byte) *cluster.DeltaRequest {
	var brokers delta.BrokerChange
	for _, b := range w.peers {
		brokers.Result.Toggle(delta.BrokerDigest(&b))
	}
	req := &cluster.DeltaRequest{Control: w.control(), Data: h.Append(nil, brokers.Encode())}
	for _, r := range records {
		req.Data = append(req.Data, r...)
	}
	return req
}

func (w *world) delta(t *testing.T, h delta.Header, records ...[]byte) delta.Mismatch {
	m, err := delta.DecodeMismatch(w.must(w.deltaRequest(h, records...)).(*cluster.DeltaResponse).Data)
	require.NoError(t, err)
	return m
}

func TestACompleteStateIsAppliedOnlyOnceItsDigestAgrees(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(withChunks)
		kept, extra := named("kept", part(0, 2, 0, 2)), named("x", part(0, 1, 0, 1))
		w.completeMetadata(kept, topic(idA, part(0, 2, 0, 2), part(1, 2, 0, 2)), extra)
		before := w.Metadata().Topics

		w.elect(8)
		now := topic(idA, part(0, 1, 1, 1), part(1, 2, 0, 2))
		m := w.delta(t, checked(0, kept, now), record(delta.Merge, topic(idA, now.Partitions[0])), record(delta.Roles, named("kept")))
		require.Equal(t, delta.Mismatch{Topics: true, Held: []delta.TopicDigest{
			{Name: "kept", Digest: delta.Sum(body(kept))}, {Name: "t", Digest: delta.Sum(body(now))}, {Name: "x", Digest: delta.Sum(body(extra))},
		}}, m)
		require.Equal(t, before, w.Metadata().Topics)
		require.Empty(t, w.service.told())

		for range 2 { // Were the repeat taken for a whole update, it would give a role in "kept".
			require.Zero(t, w.delta(t, checked(1, kept, now), record(delta.Replace, cluster.Topic{Name: "x"})))
		}
		require.Equal(t, []cluster.Topic{kept, now}, w.Hint().Topics)
		require.Equal(t, []string{"lead t-0/a@1", "follow t-1/a@0"}, w.service.told())
	})
}

func TestMarksGiveRolesInTheMetadataThatFollowsThem(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(withChunks)
		w.completeMetadata()
		changed := topic(idA, part(0, 1, 0, 1), part(70, 1, 0, 1), part(71, 2, 0, 2))
		require.Zero(t, w.delta(t, delta.Header{}, delta.AppendMarks(nil, delta.Marks{}.With(0).With(2)), record(delta.Merge, changed)))
		require.Equal(t, []cluster.Topic{changed}, w.Metadata().Topics)
		require.Equal(t, []string{"lead t-0/a@0", "follow t-71/a@0"}, w.service.told())
	})
}

func TestAMarkGivesNoRoleInAQuarantinedPartition(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(withChunks)
		known := part(0, 1, 3, 1)
		w.completeMetadata(topic(idA, known))
		stateless := func(id cluster.PartitionID) cluster.Partition {
			return cluster.Partition{ID: id, Assignment: known.Assignment, PartitionState: cluster.PartitionState{Leader: cluster.NoBroker}}
		}
		flagged := stateless(1)
		flagged.Recovering, flagged.Annotated = true, true
		w.delta(t, delta.Header{}, delta.AppendMarks(nil, delta.Marks{}.With(0).With(1)), record(delta.Merge, topic(idA, stateless(0), flagged)))
		require.Empty(t, w.service.told())
		require.Equal(t, []cluster.Topic{topic(idA, known, stateless(1))}, w.Metadata().Topics)
	})
}

func TestChangesWaitForTheListOfBrokersThatTheyGoWith(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(withChunks)
		w.completeMetadata()
		w.peers = w.peers[:2]
		require.Equal(t, delta.Mismatch{Brokers: true}, w.delta(t, delta.Header{}, record(delta.Merge, topic(idA, part(0, 1, 0, 1)))))
		require.Empty(t, w.Metadata().Topics)
	})
}

func TestAPartOfAnUpdateIsNeverTakenForAllOfIt(t *testing.T) {
	for name, lose := range map[string]func(*world){
		"another connection": func(w *world) { w.conn++ },
		"another controller": func(w *world) { w.elect(8) },
		"too late":           func(*world) { pass(3 * time.Minute) },
		"another update":     func(w *world) { w.must(w.deltaRequest(delta.Header{})) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.start(withChunks)
				old := named("old", part(0, 1, 0, 1))
				w.completeMetadata(old)
				w.delta(t, delta.Header{More: true}, record(delta.Merge, old))
				lose(w)
				_, err := w.send(w.deltaRequest(delta.Header{Part: 1, Mode: delta.Complete}))
				require.ErrorContains(t, err, "without those before it")
				require.Equal(t, []cluster.Topic{old}, w.Metadata().Topics)
			})
		})
	}
}

func TestADeltaThatIsCutShortOrFencedChangesNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(withChunks)
		w.completeMetadata()
		whole := w.deltaRequest(delta.Header{}, record(delta.Roles, topic(idA, part(0, 1, 0, 1), part(1, 1, 0, 1))))
		_, err := w.send(&cluster.DeltaRequest{Control: whole.Control, Data: whole.Data[:len(whole.Data)-1]})
		require.ErrorIs(t, err, cluster.ErrInvalidRequest)

		w.elect(8)
		w.completeMetadata()
		_, err = w.send(whole)
		require.ErrorIs(t, err, cluster.ErrStaleControllerEpoch)
		require.Empty(t, w.Roles())
	})
}
