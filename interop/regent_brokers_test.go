//go:build interop

package interop

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/interop/kafkatest"
)

// service is a broker without data that remembers what it was last told of each partition.
type service struct {
	*regent.Node
	told sync.Map
	// conn is the node's latest session.
	conn chan coord.Conn
}

func (s *service) Handle(ctx context.Context, u broker.Update) {
	for _, c := range u.Changes {
		s.told.Store(c.TopicPartition, c.Kind)
	}
	broker.Dataless{}.Handle(ctx, u)
}

type sessionTap struct {
	coord.Driver
	conn chan<- coord.Conn
}

func (d sessionTap) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	if err == nil {
		d.conn <- conn
	}
	return conn, err
}

func TestKafkaControlsRegentBrokers(t *testing.T) {
	c := kafkatest.NewCluster(t, kafkatest.Options{})
	c.Start(100)
	r := newRig(t, c.Store)
	r.untilController(100)
	services := map[cluster.BrokerID]*service{}
	start := func(id cluster.BrokerID) {
		s, tapped := &service{conn: make(chan coord.Conn, 16)}, *r
		tapped.store = c.Store.Wrap(func(d coord.Driver) coord.Driver { return sessionTap{d, s.conn} })
		s.Node = tapped.startNode(regent.Config{ID: id, Role: regent.RoleBroker, Handler: s})
		services[id] = s
		r.until("Kafka's controller has greeted the broker", func() bool { _, ok := s.Broker(100); return ok })
	}
	untilTold := func(id cluster.BrokerID, tp cluster.TopicPartition, want broker.Kind) {
		t.Helper()
		r.until(fmt.Sprintf("broker %d is told to %v %v", id, want, tp), func() bool {
			got, _ := services[id].told.Load(tp)
			return got == want
		})
	}
	for id := range cluster.BrokerID(3) {
		start(id + 1)
	}
	tp := first("orders")

	t.Log("they lead and follow")
	r.create(tp.Topic, ids{1, 2, 3})
	untilTold(1, tp, broker.Lead)
	untilTold(2, tp, broker.Follow)
	untilTold(3, tp, broker.Follow)
	block, count, err := services[1].ProducerIDs(t.Context())
	require.NoError(t, err)
	require.Equal(t, []int64{0, 1000}, []int64{block, int64(count)})

	t.Log("they shut down cleanly, and join ISRs")
	stranded, err := services[1].Shutdown(t.Context())
	require.NoError(t, err)
	require.Empty(t, stranded)
	got, _ := services[1].told.Load(tp)
	require.Contains(t, []broker.Kind{broker.Follow, broker.Stop}, got)
	r.untilState(tp, 2, 2, 3)
	untilTold(2, tp, broker.Lead)
	start(1)
	r.untilState(tp, 2, 1, 2, 3)

	t.Log("they register again when their sessions expire")
	for _, id := range (ids{2, 1, 2}) {
		s, leaderEpoch := services[id], r.partition(tp).LeaderEpoch
		before := s.Epoch()
		require.NoError(t, (<-s.conn).End(t.Context()))
		r.until("the broker is back in the ISR", func() bool {
			p := r.partition(tp)
			return s.Epoch() > before && p.LeaderEpoch > leaderEpoch && p.Leader != id && len(p.ISR) == 3
		})
	}

	t.Log("they take part in a move, and delete replicas")
	r.move(tp, 3)
	r.untilMoved(tp, 3)
	untilTold(1, tp, broker.Delete)
	untilTold(2, tp, broker.Delete)
	r.move(tp, 1, 2)
	r.untilMoved(tp, 1, 2)
	untilTold(3, tp, broker.Delete)

	t.Log("they recover from an unclean election")
	require.NoError(t, services[2].Close())
	r.untilState(tp, 1, 1)
	require.NoError(t, services[1].Close())
	r.untilState(tp, cluster.NoBroker, 1)
	start(2)
	results, err := r.ElectLeaders(t.Context(), cluster.UncleanElection, tp)
	require.NoError(t, err)
	require.NoError(t, results[0].Err)
	r.untilState(tp, 2, 2)
	start(1)
	r.untilState(tp, 2, 1, 2)

	t.Log("they delete a topic")
	r.delete(tp.Topic)
	r.untilDeleted(tp.Topic)
	untilTold(1, tp, broker.Delete)
	untilTold(2, tp, broker.Delete)
	r.until("the topic has left the metadata", func() bool { return len(services[3].Metadata().Topics) == 0 })
	require.EqualValues(t, 1, r.describe().ControllerEpoch)
}
