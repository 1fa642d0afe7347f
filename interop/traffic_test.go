//go:build interop

package interop

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/regent/regent/interop/kafkatest"
)

// traffic is an idempotent producer that writes to every partition of a topic with acks=all,
// until it is verified.
type traffic struct {
	t     *testing.T
	topic string
	seeds []string
	stop  func()

	mu sync.Mutex
	// acked has each partition's acknowledged records.
	acked [][]*kgo.Record
}

func startTraffic(t *testing.T, brokers []*kafkatest.Broker, topic string, partitions int) *traffic {
	tr := &traffic{t: t, topic: topic, acked: make([][]*kgo.Record, partitions)}
	for _, b := range brokers {
		tr.seeds = append(tr.seeds, b.ClientAddr)
	}
	producer := tr.client(kgo.RequiredAcks(kgo.AllISRAcks()), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	ctx, cancel := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	for p := range partitions {
		writers.Go(func() {
			pace := time.NewTicker(20 * time.Millisecond)
			defer pace.Stop()
			for n := 0; ctx.Err() == nil; n++ {
				record := &kgo.Record{Topic: topic, Partition: int32(p), Value: fmt.Appendf(nil, "%s %d %d", topic, p, n)}
				if producer.ProduceSync(ctx, record).FirstErr() == nil {
					tr.mu.Lock()
					tr.acked[p] = append(tr.acked[p], record)
					tr.mu.Unlock()
				}
				<-pace.C
			}
		})
	}
	tr.stop = sync.OnceFunc(func() {
		cancel()
		producer.Close()
		writers.Wait()
	})
	t.Cleanup(tr.stop)
	tr.awaitProgress()
	return tr
}

func (tr *traffic) client(opts ...kgo.Opt) *kgo.Client {
	c, err := kgo.NewClient(append(opts, kgo.SeedBrokers(tr.seeds...), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }))...)
	require.NoError(tr.t, err)
	return c
}

func (tr *traffic) counts() (counts []int) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, records := range tr.acked {
		counts = append(counts, len(records))
	}
	return counts
}

// awaitProgress waits until every partition has taken more records.
func (tr *traffic) awaitProgress() {
	tr.t.Helper()
	before := tr.counts()
	kafkatest.Await(tr.t, "every partition of "+tr.topic+" takes writes", func() error {
		for p, now := range tr.counts() {
			if now < before[p]+5 {
				return fmt.Errorf("partition %d went from %d records to %d", p, before[p], now)
			}
		}
		return nil
	})
}

// verify stops the producer, reads each acknowledged record at the offset that it was given, and
// returns how many there were.
func (tr *traffic) verify() int {
	tr.t.Helper()
	tr.awaitProgress()
	tr.stop()
	type place struct {
		partition int32
		offset    int64
	}
	unread := map[place]string{}
	for _, records := range tr.acked {
		for _, r := range records {
			require.NotContains(tr.t, unread[place{r.Partition, r.Offset}], tr.topic, "two records were acknowledged at one offset")
			unread[place{r.Partition, r.Offset}] = string(r.Value)
		}
	}
	total := len(unread)
	consumer := tr.client(kgo.ConsumeTopics(tr.topic), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchMaxWait(100*time.Millisecond))
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(tr.t.Context(), kafkatest.Patience)
	defer cancel()
	for len(unread) > 0 && ctx.Err() == nil {
		for _, r := range consumer.PollFetches(ctx).Records() {
			if want, ok := unread[place{r.Partition, r.Offset}]; ok {
				require.Equal(tr.t, want, string(r.Value), "an acknowledged record was overwritten at offset %d", r.Offset)
				delete(unread, place{r.Partition, r.Offset})
			}
		}
	}
	require.Empty(tr.t, unread, "acknowledged records are lost")
	return total
}
