package controller_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/regenttest"
)

// With batches of one, this many partitions take several waves.
const manyPartitions = 120

func startWaves(t *testing.T, cfg regenttest.Config) *regenttest.Cluster {
	cfg.Brokers, cfg.Controllers = 3, 2
	cfg.Configure = func(c *regent.Config) { c.Controller.MaxBatch, c.Controller.DisableAutoRebalance = 1, true }
	c := regenttest.Start(t, cfg)
	_, err := c.Client().CreateTopic(t.Context(), cluster.NewTopic{Name: "t", Partitions: manyPartitions, ReplicationFactor: 3})
	require.NoError(t, err)
	require.NoError(t, c.AwaitSettled(t.Context()))
	return c
}

// holdStates holds back every write of a state after the first n, until release.
func holdStates(c *regenttest.Cluster, n int64) (release func()) {
	var writes atomic.Int64
	released := make(chan struct{})
	c.InterceptWrites(func(_ cluster.BrokerID, ops []coord.Op) regenttest.Fate {
		writesState := func(op coord.Op) bool { return op.Kind != coord.OpCheck && strings.HasSuffix(op.Path, "/state") }
		if slices.ContainsFunc(ops, writesState) && writes.Add(1) > n {
			<-released
		}
		return regenttest.Deliver
	})
	return sync.OnceFunc(func() { close(released) })
}

func TestBrokersHearOfNewLeadersBeforeAnyISRShrinks(t *testing.T) {
	for name, tc := range map[string]struct{ controllerDies, conflict bool }{
		"a broker dies":           {},
		"the controller dies too": {controllerDies: true},
		"a write is refused":      {conflict: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := startWaves(t, regenttest.Config{})
				victims, writes := []cluster.BrokerID{1}, int64(manyPartitions/3)
				if tc.conflict { // as when one of Kafka's leaders has stored an ISR itself
					led := slices.IndexFunc(c.Node(2).Metadata("t").Topics[0].Partitions, func(p cluster.Partition) bool { return p.Leader == 1 })
					path, h := layout.StatePath("t", cluster.PartitionID(led)), handOn(t, c)
					state, err := h.Get(t.Context(), path)
					require.NoError(t, err)
					h.write(coord.Set(path, state.Data, state.Version))
					writes++
				}
				if tc.controllerDies {
					victims = append(victims, c.Node(2).ControllerID())
				}
				release := holdStates(c, writes)
				defer release()
				require.NoError(t, c.Kill(t.Context(), victims...))
				synctest.Wait()

				for _, id := range []cluster.BrokerID{2, 3} {
					partitions := c.Node(id).Metadata("t").Topics[0].Partitions
					require.Len(t, partitions, manyPartitions)
					for _, p := range partitions {
						require.Contains(t, []cluster.BrokerID{2, 3}, p.Leader, "partition %d", p.ID)
						require.Equal(t, p.Replicas[0] != 1, slices.Contains(p.ISR, 1), "partition %d", p.ID)
						role, _ := c.Node(id).Role(cluster.TopicPartition{Topic: "t", Partition: p.ID})
						require.Equal(t, p.Leader, role.Leader, "partition %d", p.ID)
					}
				}
				release()
				require.NoError(t, c.AwaitSettled(t.Context()))
			})
		})
	}
}

func TestARestartedBrokerHearsNothingUntilAllItsPartitionsAreDecided(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var roles atomic.Int64
		c := startWaves(t, regenttest.Config{Handler: func(id cluster.BrokerID) broker.Handler {
			return broker.HandlerFunc(func(ctx context.Context, u broker.Update) {
				if id == 1 {
					roles.Add(int64(len(u.Changes)))
				}
				broker.Dataless{}.Handle(ctx, u)
			})
		}})
		require.NoError(t, c.Kill(t.Context(), regenttest.FirstController, regenttest.FirstController+1, 1))
		roles.Store(0)
		release := holdStates(c, manyPartitions-1)
		defer release()
		require.NoError(t, c.Start(t.Context(), 1))
		require.NoError(t, c.Start(t.Context(), regenttest.FirstController))
		synctest.Wait()
		require.Zero(t, roles.Load())

		release()
		require.NoError(t, c.AwaitSettled(t.Context()))
		require.GreaterOrEqual(t, roles.Load(), int64(manyPartitions))
	})
}

func TestANewTopicAppearsWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := startWaves(t, regenttest.Config{})
		release := holdStates(c, manyPartitions-1)
		defer release()
		created := make(chan error)
		go func() {
			_, err := c.Client().CreateTopic(t.Context(), cluster.NewTopic{Name: "new", Partitions: manyPartitions, ReplicationFactor: 1})
			created <- err
		}()
		synctest.Wait()
		partial := c.Node(1).Metadata("new").Topics

		release()
		require.NoError(t, <-created)
		require.Empty(t, partial)
		require.Len(t, c.Node(1).Metadata("new").Topics[0].Partitions, manyPartitions)
	})
}

func TestATopicThatWaitedForABrokerAppearsWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := startWaves(t, regenttest.Config{})
		h := handOn(t, c)
		h.ok(c.Kill(t.Context(), 3))
		h.write(coord.Create(layout.TopicPath("new"), topicOn(3, manyPartitions)))
		release := holdStates(c, manyPartitions/2)
		defer release()
		h.write(coord.Set(layout.TopicPath("new"), topicOn(1, manyPartitions), coord.AnyVersion))
		require.Empty(t, c.Node(1).Metadata("new").Topics)

		release()
		synctest.Wait()
		require.Len(t, c.Node(1).Metadata("new").Topics[0].Partitions, manyPartitions)
	})
}
