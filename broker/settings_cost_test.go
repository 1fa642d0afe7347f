package broker_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// meter counts what a store sends to its clients, and makes each call take a millisecond.
type meter struct {
	coord.Driver
	bytes, commits atomic.Int64
}

// perItem stands for what a store sends with each name or node, beyond its bytes.
const perItem = 16

func (m *meter) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := m.Driver.Dial(ctx, cfg)
	return meteredConn{conn, m}, err
}

type meteredConn struct {
	coord.Conn
	meter *meter
}

func (c meteredConn) Get(ctx context.Context, paths []string) ([]coord.Node, error) {
	defer time.Sleep(time.Millisecond)
	nodes, err := c.Conn.Get(ctx, paths)
	for _, n := range nodes {
		c.meter.bytes.Add(int64(perItem + len(n.Data)))
	}
	return nodes, err
}

func (c meteredConn) Children(ctx context.Context, path string) ([]string, error) {
	defer time.Sleep(time.Millisecond)
	names, err := c.Conn.Children(ctx, path)
	for _, name := range names {
		c.meter.bytes.Add(int64(perItem + len(name)))
	}
	return names, err
}

func (c meteredConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	defer time.Sleep(time.Millisecond)
	c.meter.commits.Add(1)
	return c.Conn.Commit(ctx, ops)
}

// settingsCluster is two brokers on a metered store that has many topics.
type settingsCluster struct {
	*world
	meter
	other  *broker.Broker
	topics []cluster.Entity
}

func newSettingsCluster(w *world, topics int, besideKafka bool) *settingsCluster {
	c := &settingsCluster{world: w}
	var ops []coord.Op
	for i := range topics {
		e := cluster.Entity{Type: cluster.TopicEntity, Name: fmt.Sprintf("topic-%05d", i)}
		c.topics, ops = append(c.topics, e), append(ops, coord.Create(layout.TopicPath(e.Name), nil))
	}
	if besideKafka {
		ops = append(ops, coord.CreateEphemeral(layout.BrokerPath(3), layout.EncodeBroker(described(3), time.Now())))
	}
	for batch := range slices.Chunk(ops, w.admin.Limits().MaxOps) {
		_, err := w.admin.Commit(w.ctx, batch...)
		require.NoError(w.t, err)
	}
	w.store = w.store.Wrap(func(d coord.Driver) coord.Driver { c.Driver = d; return &c.meter })
	w.start()
	var err error
	c.other, err = w.launch(func(cfg *broker.Config) { cfg.Self = described(2) })
	require.NoError(w.t, err)
	pass(time.Second)
	return c
}

// cost returns what the store sends for work, and for all that follows from it.
func (c *settingsCluster) cost(work func()) int64 {
	before := c.bytes.Load()
	work()
	pass(time.Second)
	return c.bytes.Load() - before
}

// change sets a value in requests of the given size, and checks that the other broker learns of it.
func (c *settingsCluster) change(entities []cluster.Entity, perRequest int, value string) (bytes int64) {
	bytes = c.cost(func() {
		for batch := range slices.Chunk(entities, perRequest) {
			req := &cluster.AlterSettingsRequest{}
			for _, e := range batch {
				req.Changes = append(req.Changes, cluster.SettingsChange{Entity: e, Edits: []cluster.Edit{{Key: "k", Value: value}}})
			}
			c.must(req)
		}
	})
	for _, e := range entities {
		require.Equal(c.t, value, c.other.Settings(e)["k"])
	}
	return bytes
}

func TestTenTimesTheChangesOfSettingsCostAboutTenTimesAsMuch(t *testing.T) {
	for name, c := range map[string]struct {
		besideKafka       bool
		perRequest, small int
	}{
		"one request":              {false, 5000, 500},
		"one request beside Kafka": {true, 5000, 500},
		"a request for each":       {true, 1, 200},
	} {
		t.Run(name, func(t *testing.T) {
			var costs []int64
			for _, n := range []int{c.small, 10 * c.small} {
				inWorld(t, func(_ *testing.T, w *world) {
					s := newSettingsCluster(w, n, c.besideKafka)
					costs = append(costs, s.change(s.topics, c.perRequest, "v"))
					if c.perRequest > 1 {
						assert.Less(t, s.commits.Load(), int64(20+n/100))
					}
				})
			}
			t.Logf("the store sent %v bytes", costs)
			assert.Less(t, costs[1], 15*costs[0])
		})
	}
}

func TestSingleChangesAndDescriptionsStayCheapAmongManyTopics(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		s := newSettingsCluster(w, 2000, false)
		before := s.change(s.topics[:1], 1, "before")
		s.change(s.topics, len(s.topics), "bulk")
		after := s.change(s.topics[:1], 1, "after")
		described := s.cost(func() {
			resp := w.must(&cluster.DescribeSettingsRequest{Entities: s.topics[:1]}).(*cluster.SettingsResponse)
			assert.Equal(t, cluster.Settings{"k": "after"}, resp.Results[0].Own)
		})
		t.Logf("the store sent %d bytes for a change before, %d after, and %d for a description", before, after, described)
		// No controller runs here to remove notices, so both brokers still list one for each transaction.
		notices, err := w.admin.Children(w.ctx, layout.ConfigChanges)
		require.NoError(t, err)
		assert.Less(t, len(notices), len(s.topics)/100)
		assert.LessOrEqual(t, after, before+int64(2*len(notices)*(perItem+len(notices[0]))))
		assert.Less(t, described, int64(1000))
	})
}

func TestANodeThatHasMissedANoticeReadsAllSettings(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		// The notice has come and gone before the node could list it.
		user := cluster.Entity{Type: cluster.UserEntity, Name: "u"}
		w.putSettings(user, cluster.Settings{"k": "v"})
		_, err := w.admin.Commit(w.ctx,
			coord.Set(layout.ConfigChanges, layout.EncodePurged("config_change_0000000007"), coord.AnyVersion), layout.SettingsNoticeOp(topicT))
		require.NoError(t, err)
		pass(time.Second)
		assert.Equal(t, cluster.Settings{"k": "v"}, w.Settings(user))
	})
}

func TestANewTopicDoesNotWaitOutThePauseBetweenListings(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		_, err := w.admin.Commit(w.ctx, slices.Repeat([]coord.Op{layout.SettingsNoticeOp(topicT)}, 400)...)
		require.NoError(t, err)
		pass(time.Millisecond)
		require.NoError(t, w.set(brokerDefault, cluster.SettingMinISR, "2"))
		require.Empty(t, w.Settings(brokerDefault), "the node is pausing")

		w.tell(topic(idA, part(0, 1, 0, 1)))
		assert.Equal(t, []string{"lead t-0/a@0"}, w.service.told())
		assert.Equal(t, cluster.Settings{cluster.SettingMinISR: "2"}, w.Settings(brokerDefault), "the defaults come before its first role")
	})
}
