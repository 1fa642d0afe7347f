package regenttest

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/delta"
)

// received counts what controllers have sent one node.
type received struct{ messages, brokers, metadata, roles int }

// receivedBy runs work, and then checks that the node knows all that the others do.
func (s scene) receivedBy(id cluster.BrokerID, work func()) received {
	var mu sync.Mutex
	var got received
	seen := map[cluster.Request]bool{}
	count := func(topics []cluster.Topic) (n int) {
		for _, t := range topics {
			n += len(t.Partitions)
		}
		return n
	}
	for _, from := range []cluster.BrokerID{FirstController, FirstController + 1} {
		s.SetLink(from, id, Link{Repeat: true, Only: func(req cluster.Request) bool {
			mu.Lock()
			defer mu.Unlock()
			if d, ok := req.(*cluster.DeltaRequest); ok && !seen[req] {
				m, _ := delta.Decode(d.Data) // The node refuses one that cannot be read.
				got = received{got.messages + 1, got.brokers + len(m.Brokers.Set), got.metadata + count(m.Metadata), got.roles + count(m.Roles)}
				seen[req] = true
			}
			return false
		}})
	}
	work()
	s.rest()
	s.ok(s.AwaitSettled(s.Context()))
	require.Equal(s, s.Node(2).Metadata(), s.Node(id).Metadata())
	mu.Lock()
	defer mu.Unlock()
	return got
}

// inWideScene has 201 partitions. Brokers 4 and 5 each follow one partition of each of two topics.
func inWideScene(t *testing.T, play func(scene)) {
	inSceneOf(t, Config{Brokers: 5, Controllers: 2, Deltas: true}, func(s scene) {
		assignment := [][]cluster.BrokerID{{1, 2, 4}, {1, 2, 5}}
		for len(assignment) < 100 {
			assignment = append(assignment, []cluster.BrokerID{1, 2, 3})
		}
		s.createAs("b", assignment...)
		s.createAs("c", assignment...)
		s.rest()
		play(s)
	})
}

func (s scene) createAs(name string, assignment ...[]cluster.BrokerID) {
	_, err := s.client.CreateTopic(s.Context(), cluster.NewTopic{Name: name, Assignment: assignment})
	s.ok(err)
}

func (s scene) active() cluster.BrokerID {
	id, _, err := s.AwaitController(s.Context())
	s.ok(err)
	return id
}

func TestAChangeIsSentWithoutWhatItLeavesAlone(t *testing.T) {
	inWideScene(t, func(s scene) {
		require.Equal(s, received{messages: 1, metadata: 1, roles: 1}, s.receivedBy(3, func() { s.createAs("d", []cluster.BrokerID{3}) }))

		got := s.receivedBy(3, func() { s.ok(s.Kill(s.Context(), 5)) })
		require.Equal(s, received{messages: got.messages, metadata: 2}, got)
		require.Equal(s, 1, s.receivedBy(3, func() { s.ok(s.Start(s.Context(), 5)) }).brokers)
	})
}

func TestANewControllerSendsOnlyWhatDiffers(t *testing.T) {
	inWideScene(t, func(s scene) {
		got := s.receivedBy(3, func() { s.ok(s.Kill(s.Context(), s.active())) })
		require.Equal(s, received{messages: 1, brokers: 1}, got, "only the new controller's own address is news")
	})
	inWideScene(t, func(s scene) {
		got := s.receivedBy(3, func() { s.ok(s.Kill(s.Context(), s.active(), 5)) })
		require.Equal(s, 1, got.brokers)
		require.Contains(s, []int{2, 4}, got.metadata, "two replicas go offline, and leave their ISRs then or later")
		require.Zero(s, got.roles)
	})
}

func TestANodeThatMissedTheLastControllersUpdatesGetsThoseTopics(t *testing.T) {
	inWideScene(t, func(s scene) {
		s.SetLink(s.active(), 4, Link{Cut: true})
		s.createAs("d", []cluster.BrokerID{3}, []cluster.BrokerID{3})
		_, err := s.client.DeleteTopic(s.Context(), "a")
		s.ok(err)
		s.rest()
		s.ok(s.Pause(4))
		s.ok(s.Kill(s.Context(), s.active()))
		got := s.receivedBy(4, func() { s.ok(s.Resume(4)) })
		require.Equal(s, 2, got.metadata)
	})
}

func TestAReturningNodeGetsOnlyWhatItLacks(t *testing.T) {
	inWideScene(t, func(s scene) {
		got := s.receivedBy(4, func() { s.ok(s.Expire(s.Context(), 4)) })
		require.Less(s, got.metadata, 10)
		require.LessOrEqual(s, got.brokers, 2)

		s.ok(s.Kill(s.Context(), 4))
		require.GreaterOrEqual(s, s.receivedBy(4, func() { s.ok(s.Start(s.Context(), 4)) }).metadata, 201, "a new process lacks it all")
	})
}

// The new controller loads these topics in three shares.
func TestATakeoverOfManyCompactTopicsMissesNone(t *testing.T) {
	inSceneOf(t, Config{Brokers: 3, Controllers: 1, Deltas: true, Layout: cluster.LayoutCompact}, func(s scene) {
		s.createMany("t", 1100)
		s.rest()
		s.ok(s.Kill(s.Context(), FirstController, 1))
		s.ok(s.Start(s.Context(), FirstController))
		s.rest()
		topics := s.Node(3).Metadata().Topics
		require.Len(s, topics, 1101)
		for _, topic := range topics {
			require.NotEqualValues(s, 1, topic.Partitions[0].Leader, topic.Name)
		}
	})
}
