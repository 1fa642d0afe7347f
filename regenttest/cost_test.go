package regenttest

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
)

// These tests count what the controller asks of the store. They time nothing.

func (s scene) createMany(prefix string, n int) (names []string) {
	s.Helper()
	req := &cluster.CreateTopicsRequest{}
	for i := range n {
		names = append(names, fmt.Sprintf("%s%06d", prefix, i))
		req.Topics = append(req.Topics, cluster.NewTopic{Name: names[i], Partitions: 1, ReplicationFactor: 1})
	}
	s.ok(s.ask(req))
	return names
}

// usageOf includes whatever the controller has put off.
func (s scene) usageOf(work func()) (calls, bytesRead int64) {
	before := s.Usage(FirstController)
	work()
	s.rest()
	after := s.Usage(FirstController)
	return after.Reads + after.Transactions - before.Reads - before.Transactions, after.BytesRead - before.BytesRead
}

func TestManyCreationsShareOneListingOfTheTopics(t *testing.T) {
	inScene(t, func(s scene) {
		const topics, listing = 3000, 3000 * len("old000000")
		s.createMany("old", topics)
		s.rest()
		_, bytesRead := s.usageOf(func() {
			for i := range 20 {
				s.createMany(fmt.Sprint("new", i), 1)
				time.Sleep(5 * time.Millisecond)
			}
		})
		require.Less(s, bytesRead, int64(2*listing))
	})
}

func TestDeletingTopicsTakesNoCallForEach(t *testing.T) {
	inScene(t, func(s scene) {
		const topics = 1000
		req := &cluster.DeleteTopicsRequest{}
		for _, name := range s.createMany("t", topics) {
			req.Topics = append(req.Topics, cluster.TopicRef{Name: name})
		}
		s.rest()
		calls, _ := s.usageOf(func() { s.ok(s.ask(req)) })
		require.Len(s, s.description().Topics, 1)
		require.Less(s, calls, int64(topics/5))
	})
}
