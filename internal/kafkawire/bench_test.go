package kafkawire

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
)

// BenchmarkControl times a whole call over loopback: both ends' encoding and
// decoding. Copy is the least that any transport must do to hand the receiver
// lists of its own.
func BenchmarkControl(b *testing.B) {
	server := serverFunc(func(_ context.Context, _ cluster.Peer, req cluster.Request) (cluster.Response, error) {
		if _, roles := req.(*cluster.LeaderAndISRRequest); roles {
			return &cluster.LeaderAndISRResponse{}, nil
		}
		return &cluster.UpdateMetadataResponse{}, nil
	})
	conn := dial(b, Config{}, serve(b, Config{}, server))
	for _, partitions := range []int{30_000, 1_000_000} {
		b.Run(fmt.Sprint(partitions), func(b *testing.B) {
			topics := manyTopics(partitions)
			for _, s := range []sample{{req: &cluster.LeaderAndISRRequest{Topics: topics}}, {req: &cluster.UpdateMetadataRequest{Topics: topics}}} {
				b.Run(s.name(), func(b *testing.B) {
					b.ReportAllocs()
					for b.Loop() {
						_, err := conn.Call(b.Context(), s.req)
						require.NoError(b, err)
					}
				})
			}
			b.Run("Copy", func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					convert(topics, copyTopic)
				}
			})
		})
	}
}

func copyTopic(t *cluster.Topic) cluster.Topic {
	partitions := slices.Clone(t.Partitions)
	for i := range partitions {
		p := &partitions[i]
		p.Replicas, p.ISR, p.Offline = slices.Clone(p.Replicas), slices.Clone(p.ISR), slices.Clone(p.Offline)
	}
	return cluster.Topic{Name: t.Name, ID: t.ID, Partitions: partitions}
}
