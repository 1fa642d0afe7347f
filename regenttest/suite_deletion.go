package regenttest

import (
	"context"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/layout"
)

func deletionTests() []clusterTest {
	return slices.Concat(
		[]clusterTest{
			{"a deletion waits for a dead broker across a failover", deletionWaitsForBroker},
			{"a deletion waits for a running move", deletionWaitsForMove},
			{"a deletion waits for a slow handler", deletionWaitsForHandler},
			{"a half removed topic is deleted", halfRemovedTopic},
			{"deleting an unknown topic is refused", deleteUnknownTopic},
			{"deletion can be turned off", deletionDisabled},
			{"a returning broker drops the replicas that moved away", strayReplicas},
			{"an unreadable topic's replicas are kept", unreadableMeansKeep},
			{"a slow delete spares the topic's successor", slowDeleteThenRecreate},
		},
		variants("a late delete spares the topic's successor", lateDelete, map[string]Link{
			"never sent": {Cut: true},
			"on its way": {Hold: true, Only: isA[*cluster.StopReplicaRequest]},
		}),
	)
}

func (s *story) stillDeleting(topic string) {
	s.Helper()
	s.quiet()
	require.True(s, s.node(layout.DeleteTopicPath(topic)).Exists, "the marker")
	require.True(s, s.hasTopic(topic), "the topic")
}

func deletionWaitsForBroker(s *story) {
	s.begin(0, 1, 2)
	s.create("t", ids{0, 1, 2})
	s.kill(2)
	s.ok(s.deleteTopic("t"))
	s.expectHeld("", 0, 1)
	s.failOver()
	s.stillDeleting("t")
	s.expectNote(waiting, "t", "2")
	assert.ErrorIs(s, s.reassign("t-0", 0, 1), cluster.ErrUnknownTopicOrPartition)
	assert.ErrorIs(s, s.createError(cluster.NewTopic{Name: "t", Partitions: 1, ReplicationFactor: 1}), cluster.ErrTopicExists)

	s.start(2)
	s.awaitDeleted("t")
	assert.Empty(s, s.held(0)+s.held(1)+s.held(2))
	s.settle()
	s.until("nothing is reported as waiting", func() bool { return len(s.report().Waiting) == 0 })
}

func deletionWaitsForMove(s *story) {
	s.begin(1, 2)
	s.create("t", ids{1})
	s.c.HoldOut(2)
	s.ok(s.reassign("t-0", 2))
	s.ok(s.deleteTopic("t"))
	s.stillDeleting("t")
	s.expectNote(waiting, "t")
	s.expectHeld("t-0", 1, 2)
	s.c.HoldOut()
	s.awaitDeleted("t")
	s.expectHeld("", 1, 2)
}

// slowDeletes makes broker 3 finish no delete until the test takes it from the
// channel.
func slowDeletes() (func(*regent.Config), chan func(error)) {
	pending := make(chan func(error), 10)
	return func(cfg *regent.Config) {
		if service := cfg.Handler; cfg.ID == 3 {
			cfg.Handler = broker.HandlerFunc(func(ctx context.Context, u broker.Update) {
				service.Handle(ctx, u)
				for _, change := range u.Changes {
					if change.Kind == broker.Delete {
						pending <- change.Later()
					}
				}
			})
		}
	}, pending
}

func deletionWaitsForHandler(s *story) {
	slow, pending := slowDeletes()
	s.beginWith(slow, 1, 3)
	s.create("t", ids{1, 3})
	s.ok(s.deleteTopic("t"))
	s.until("the handler is asked to delete", func() bool { return len(pending) > 0 })
	s.stillDeleting("t")
	(<-pending)(nil)
	s.awaitDeleted("t")
}

func halfRemovedTopic(s *story) {
	s.begin(1, 2)
	s.create("t", ids{1, 2}, ids{2, 1})
	s.kill(nodeA, 1, 2)
	s.remove(layout.PartitionPath("t", 0))
	s.put(layout.DeleteTopicPath("t"), "")
	s.start(nodeA, 1, 2)
	s.awaitDeleted("t")
	s.expectHeld("", 1, 2)
}

func deleteUnknownTopic(s *story) {
	s.begin(1)
	assert.ErrorIs(s, s.deleteTopic("t"), cluster.ErrUnknownTopicOrPartition)
	s.put(layout.DeleteTopicPath("t"), "")
	s.awaitGone(layout.DeleteTopicPath("t"))
	s.create("t", ids{1})
	s.endsAs("t-0", "leader 1")
}

func deletionDisabled(s *story) {
	s.beginWith(func(cfg *regent.Config) { cfg.Controller.DisableTopicDeletion = true }, 1, 2)
	s.create("t", ids{1, 2})
	assert.ErrorIs(s, s.deleteTopic("t"), cluster.ErrDeletionDisabled)
	s.put(layout.DeleteTopicPath("t"), "")
	s.awaitGone(layout.DeleteTopicPath("t"))
	s.endsAs("t-0", "leader 1, isr [1 2], epoch 0")
	s.expectHeld("t-0", 1, 2)
}

func strayReplicas(s *story) {
	s.begin(1, 2, 3)
	s.create("t", ids{1, 3}, ids{1, 3})
	s.create("u", ids{1, 3})
	s.kill(3)
	s.ok(s.reassign("t-0", 1, 2))
	s.ok(s.reassign("u-0", 1))
	s.endsAs("t-0", "replicas [1 2]")
	s.ok(s.deleteTopic("u"))
	s.awaitDeleted("u")
	s.failOver()
	assert.Equal(s, "t-0 t-1 u-0", s.held(3))
	s.start(3)
	s.expectHeld("t-1", 3)
}

func unreadableMeansKeep(s *story) {
	s.begin(1, 2)
	s.create("t", ids{1})
	s.create("gone", ids{2, 1})
	s.kill(1)
	s.ok(s.reassign("gone-0", 2))
	s.endsAs("gone-0", "replicas [2]")
	s.kill(nodeA)
	sound := s.read(layout.TopicPath("t"))
	s.put(layout.TopicPath("t"), "junk")

	s.start(nodeB, 1)
	s.expectHeld("t-0", 1) // the true stray has gone, so the broker has looked
	s.quiet()
	assert.Equal(s, "t-0", s.held(1))
	s.put(layout.TopicPath("t"), sound)
	s.endsAs("t-0", "leader 1, isr [1]")
}

// recreateOn3 moves t-0 off broker 3, which does not hold up the topic's
// deletion, and makes the topic again on 3.
func (s *story) recreateOn3() cluster.TopicID {
	s.Helper()
	s.ok(s.reassign("t-0", 1))
	s.ok(s.deleteTopic("t"))
	s.awaitDeleted("t")
	t, err := s.admin.CreateTopic(s.ctx, cluster.NewTopic{Name: "t", Assignment: []ids{{3, 1}}})
	s.ok(err)
	return t.ID
}

func (s *story) expectOnlySuccessor(id cluster.TopicID) {
	s.Helper()
	s.endsAs("t-0", "leader 3, isr [1 3], epoch 0")
	assert.Equal(s, []broker.Replica{{TopicPartition: partition("t-0"), TopicID: id}}, s.c.Replicas(3))
}

func lateDelete(s *story, fault Link) {
	s.begin(1, 3)
	s.create("t", ids{1, 3})
	s.c.SetLink(nodeA, 3, fault)
	id := s.recreateOn3()
	s.linger()
	s.c.SetLink(nodeA, 3, Link{})
	s.expectOnlySuccessor(id)
}

func slowDeleteThenRecreate(s *story) {
	slow, pending := slowDeletes()
	s.beginWith(slow, 1, 3)
	s.create("t", ids{1, 3})
	id := s.recreateOn3()
	s.until("the handler is asked to delete", func() bool { return len(pending) > 0 })
	s.quiet()
	assert.Empty(s, s.held(3), "the new replica waits until the old one has gone")
	(<-pending)(nil)
	s.expectOnlySuccessor(id)
}
