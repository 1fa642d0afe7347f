//go:build interop

package interop

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/interop/kafkatest"
)

// TestControllerChangesHands has each controller finish a move and a deletion that the other began.
// A broker that is down holds both up while Kafka and Regent take turns as controller.
func TestControllerChangesHands(t *testing.T) {
	c := kafkatest.NewCluster(t, kafkatest.Options{ClientListener: true})
	brokers := c.Start(1, 2, 3)
	r := newRig(t, c.Store)
	tp := first("orders")
	r.create(tp.Topic, ids{1, 2})
	r.create("doomed1", ids{1, 2, 3})
	r.create("doomed2", ids{1, 2, 3})
	traffic := startTraffic(t, brokers, tp.Topic, 1)

	var node *regent.Node
	toRegent := func(meanwhile func()) {
		node = r.startNode(regent.Config{ID: regentID, Role: regent.RoleController})
		meanwhile()
		r.until("Regent is the controller", func() bool { return node.ControllerStats().Active })
	}
	// Kafka's brokers cannot stay out of an election, so it may take several.
	elect := func() {
		r.until("Regent wins an election", func() bool {
			winner, _, err := r.ElectController(t.Context())
			return err == nil && winner == regentID
		})
	}
	toKafka := func() {
		require.NoError(t, node.Close())
		r.until("Kafka is the controller", func() bool {
			id := r.describe().Controller
			if id == cluster.NoBroker || id == regentID {
				return false
			}
			_, err := kafkatest.Call(t.Context(), brokers[id-1].Addr, &cluster.ListReassignmentsRequest{})
			return err == nil
		})
	}
	begin := func(down *kafkatest.Broker, doomed string, target ...cluster.BrokerID) {
		r.until("the broker has a replica to delete", func() bool { return holds(down, first(doomed)) })
		down.Crash()
		r.until("the broker is out of the ISR", func() bool { return len(r.partition(first(doomed)).ISR) == 2 })
		_, err := c.Session.Commit(t.Context(), coord.Create(layout.DeleteTopicPath(doomed), nil),
			coord.Create(layout.ReassignPartitions, layout.EncodePlan([]cluster.Move{{TopicPartition: tp, Replicas: target}})))
		require.NoError(t, err)
		r.until("the move has begun", func() bool { return r.partition(tp).Moving() })
	}
	stillWaiting := func(doomed string) {
		traffic.awaitProgress()
		require.True(t, r.partition(tp).Moving())
		require.True(t, r.hasTopic(doomed))
	}
	finish := func(down, left *kafkatest.Broker, doomed string, target ...cluster.BrokerID) {
		restart(down)
		r.untilMoved(tp, target...)
		r.untilDropped(tp, left)
		r.untilDeleted(doomed)
		r.untilDropped(first(doomed), brokers...)
		r.until("the plan and the marker are gone", func() bool {
			nodes, err := c.Session.GetMany(t.Context(), []string{layout.ReassignPartitions, layout.DeleteTopicPath(doomed)})
			return err == nil && !nodes[0].Exists && !nodes[1].Exists
		})
		traffic.awaitProgress()
	}

	t.Log("Kafka begins, Regent finishes")
	begin(brokers[2], "doomed1", 3, 2)
	toRegent(elect)
	stillWaiting("doomed1")
	toKafka()
	stillWaiting("doomed1")
	// This time Kafka's controller is frozen, and wakes up to a topic that it still has a watch on.
	toRegent(func() {
		for _, b := range brokers[:2] {
			b.Signal(syscall.SIGSTOP)
		}
		_, err := c.Session.Commit(t.Context(), coord.Create(layout.TopicPath("late"), []byte(`{"version":1,"partitions":{"0":[1,2]}}`)))
		require.NoError(t, err)
		elect()
	})
	for _, b := range brokers[:2] {
		b.Signal(syscall.SIGCONT)
	}
	stillWaiting("doomed1")
	finish(brokers[2], brokers[0], "doomed1", 3, 2)
	epoch := node.ControllerStats().Epoch
	require.Equal(t, epoch, r.partition(tp).ControllerEpoch)
	require.Equal(t, epoch, r.partition(first("late")).ControllerEpoch)

	t.Log("Regent begins, Kafka finishes")
	r.untilInSync("doomed2")
	begin(brokers[0], "doomed2", 1, 2)
	stillWaiting("doomed2")
	toKafka()
	stillWaiting("doomed2")
	finish(brokers[0], brokers[2], "doomed2", 1, 2)
	require.Greater(t, r.partition(tp).ControllerEpoch, epoch)
	traffic.verify()
}
