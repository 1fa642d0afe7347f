package measure

import (
	"context"
	"encoding/xml"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
)

// answering is a broker that gives every request the same answer.
type answering struct {
	refused []cluster.PartitionResult
	err     error
}

func (a answering) Serve(context.Context, cluster.Peer, cluster.Request) (cluster.Response, error) {
	return &cluster.LeaderAndISRResponse{Refused: a.refused}, a.err
}

func TestRaceEndsWithTheLastChangeThatABrokerApplies(t *testing.T) {
	ledBy := func(leader cluster.BrokerID) []cluster.Topic {
		return []cluster.Topic{{Name: "t", Partitions: []cluster.Partition{{
			ID: 3, Assignment: cluster.Assignment{Replicas: []cluster.BrokerID{1, 2}}, PartitionState: cluster.PartitionState{Leader: leader},
		}}}}
	}
	var line Line
	race := line.Expect(Goal{Topics: ledBy(1), Reached: LedByOther(1), Metadata: []cluster.BrokerID{2, 3}, Roles: []cluster.BrokerID{2, 3}})
	metadata, role := &cluster.UpdateMetadataRequest{Topics: ledBy(2)}, &cluster.LeaderAndISRRequest{Topics: ledBy(2)}
	refusal := []cluster.PartitionResult{{TopicPartition: cluster.TopicPartition{Topic: "t", Partition: 3}}}
	for _, step := range []struct {
		what   string
		to     cluster.BrokerID
		req    cluster.Request
		broker answering
		left   int64
	}{
		{"a broker that is not waited for", 1, metadata, answering{}, 3},
		{"no leader yet", 2, &cluster.UpdateMetadataRequest{Topics: ledBy(cluster.NoBroker)}, answering{}, 3},
		{"a refused request", 2, metadata, answering{err: cluster.ErrStaleControllerEpoch}, 3},
		{"metadata", 2, metadata, answering{}, 2},
		{"the same again", 2, metadata, answering{}, 2},
		{"a refused role", 2, role, answering{refused: refusal}, 2},
		{"the only replica's role", 2, role, answering{}, 1},
		{"the last metadata", 3, metadata, answering{}, 0},
	} {
		require.Zero(t, race.end, step.what)
		_, _ = server{step.broker, transport{line: &line, id: step.to}}.Serve(t.Context(), cluster.Peer{}, step.req)
		require.Equal(t, step.left, race.left.Load(), step.what)
	}
	end, err := race.Wait(t.Context())
	require.NoError(t, err)
	require.NotZero(t, end)
}

func downFrom(n int) (samples []float64) {
	for i := range n {
		samples = append(samples, float64(n-i))
	}
	return samples
}

func TestStatistics(t *testing.T) {
	assert.Equal(t, 3.0, Median(downFrom(5)))
	assert.Equal(t, 3.5, Median(downFrom(6)))
	for n, want := range map[int]float64{99: 0, 100: 99, 101: 100, 300: 297} {
		got, ok := P99(downFrom(n))
		assert.Equal(t, want, got, n)
		assert.Equal(t, want > 0, ok, n)
	}
	// The ranks and chances follow from the binomial distribution.
	for n, want := range map[int][]float64{1: {1, 1, 0}, 2: {1, 2, .5}, 5: {1, 5, .9375}, 6: {1, 6, .96875}, 10: {2, 9, .9785}, 100: {40, 61, .9648}} {
		low, high, confidence := Interval(downFrom(n))
		assert.InDeltaSlice(t, want, []float64{low, high, confidence}, 1e-4, n)
	}
}

func TestFiguresHaveThreeDigits(t *testing.T) {
	assert.Equal(t,
		[]string{"1.00 s", "123 ms", "10.0 ms", "1.50 µs", "1234 s", "999 B", "1.00 MB", "1,002,030"},
		[]string{Seconds(.9999), Seconds(.1234), Seconds(.009999), Seconds(1.5e-6), Seconds(1234), Bytes(999), Bytes(999_999), Count(1_002_030)})
}

func TestPlotIsSoundForAnyLabelAndTime(t *testing.T) {
	svg := Plot("a & b", []Row{{Group: "</text>", Series: "\x00<s>", Samples: []float64{0, 1, 1}, Median: 1}})
	var parsed struct {
		Texts   []string   `xml:"text"`
		Circles []struct{} `xml:"g>circle"`
	}
	require.NoError(t, xml.Unmarshal([]byte(svg), &parsed))
	assert.Subset(t, parsed.Texts, []string{"a & b", "</text>", "<s>", "1.00 s"})
	assert.Len(t, parsed.Circles, 3)
	assert.NotRegexp(t, "NaN|Inf", svg)
	assert.False(t, slices.Contains(parsed.Texts, "10 s"), "the axis ends at the largest sample's power of ten")
}
