package measure

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/delta"
)

type answeringDeltas struct{ mismatch delta.Mismatch }

func (a answeringDeltas) Serve(context.Context, cluster.Peer, cluster.Request) (cluster.Response, error) {
	return &cluster.DeltaResponse{Data: a.mismatch.Encode()}, nil
}

func TestADeltaCountsOnceItIsAppliedAndARoleOnceItIsHandled(t *testing.T) {
	p := cluster.Partition{Assignment: cluster.Assignment{Replicas: []cluster.BrokerID{1, 2}}, PartitionState: cluster.PartitionState{Leader: 2}}
	line := Line{AtHandler: true}
	only := []cluster.BrokerID{2}
	race := line.Expect(Goal{Topics: []cluster.Topic{{Name: "t", Partitions: []cluster.Partition{p}}}, Reached: LedByOther(1), Metadata: only, Roles: only})
	on := line.Transport(2, nil).(transport)
	send := func(h delta.Header, mismatch delta.Mismatch, records ...byte) int64 {
		req := &cluster.DeltaRequest{Data: append(h.Append(nil, new(delta.BrokerChange).Encode()), records...)}
		_, err := server{answeringDeltas{mismatch}, on}.Serve(t.Context(), cluster.Peer{}, req)
		require.NoError(t, err)
		return race.left.Load()
	}
	record := delta.AppendPartition(delta.AppendTopic([]byte{byte(delta.Merge)}, "t", cluster.TopicID{}, 1), &p)
	require.EqualValues(t, 2, send(delta.Header{More: true}, delta.Mismatch{}, record...))
	require.EqualValues(t, 2, send(delta.Header{Part: 1, Mode: delta.Checked}, delta.Mismatch{Topics: true}))
	require.EqualValues(t, 1, send(delta.Header{Part: 2, Mode: delta.Checked}, delta.Mismatch{}))

	handler := line.Handler(2, broker.HandlerFunc(func(context.Context, broker.Update) { require.Zero(t, race.end) }))
	handler.Handle(t.Context(), broker.Update{Changes: []*broker.Change{{Role: broker.Role{TopicPartition: cluster.TopicPartition{Topic: "t"}, Leader: 2}}}})
	require.NotZero(t, race.end)
}
