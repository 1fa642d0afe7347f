package regenttest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord/memory"
)

func TestASeededHistoryGivesTheSameDecisionsInBothLayouts(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			kafka, compact := playHistory(t, seed, cluster.LayoutKafka), playHistory(t, seed, cluster.LayoutCompact)
			for i := range kafka {
				require.Equal(t, kafka[i], compact[i], "step %d", i)
			}
			require.Contains(t, strings.Join(kafka, ""), "LeaderEpoch:2", "the history decides too little")
		})
	}
}

// playHistory takes seeded steps, one at a time, and returns all that is stored and logged after each.
func playHistory(t *testing.T, seed uint64, l cluster.Layout) (outcomes []string) {
	synctest.Test(t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(seed, 1))
		ids := &simRandom{source: rand.NewPCG(seed, 2)}
		s := scene{T: t, Cluster: Start(t, Config{Controllers: 1, Layout: l, Deltas: true, Configure: func(cfg *regent.Config) {
			cfg.Controller.DisableAutoRebalance, cfg.Controller.Grace = true, time.Second
			if cfg.ID == FirstController {
				cfg.Random = ids
			}
		}})}
		for id := range cluster.BrokerID(4) { // Started together, they would register in any order.
			s.ok(s.Start(t.Context(), 1+id))
			s.rest()
		}
		for range 40 {
			did := s.takeStep(r)
			s.rest()
			d, err := s.client.Describe(t.Context())
			s.ok(err)
			outcome := fmt.Sprintf("%s\n%+v\n", did, d.Topics)
			// Brokers answer at the same instant, so only the decisions about one subject have a fixed order.
			slices.SortStableFunc(d.Report.Decisions, func(a, b cluster.Note) int { return strings.Compare(a.Subject, b.Subject) })
			for _, note := range d.Report.Decisions {
				outcome += note.Subject + ": " + note.Text + "\n"
			}
			for id := range cluster.BrokerID(4) {
				outcome += fmt.Sprintln(s.Replicas(1 + id))
			}
			outcomes = append(outcomes, outcome)
		}
	})
	return outcomes
}

func (s scene) takeStep(r *rand.Rand) string {
	ctx, name, id := s.Context(), pick(r, "a", "b", "c"), cluster.BrokerID(1+r.IntN(4))
	tp := cluster.TopicPartition{Topic: name}
	var err error
	step := pick(r, "create", "create", "create", "expand", "delete", "move", "move", "elect", "kill", "kill", "shut down", "take over")
	if s.Node(id) == nil {
		step = "start"
	}
	switch step {
	case "create":
		_, err = s.client.CreateTopic(ctx, cluster.NewTopic{Name: name, Partitions: pick[int32](r, 1, 3, 8), ReplicationFactor: 2})
	case "expand":
		_, err = s.client.ExpandTopic(ctx, cluster.Expansion{Name: name, Partitions: 9})
	case "delete":
		_, err = s.client.DeleteTopic(ctx, name)
	case "move":
		_, err = s.client.Reassign(ctx, []cluster.Move{{TopicPartition: tp, Replicas: []cluster.BrokerID{id}}}, client.Pace{})
	case "elect":
		_, err = s.client.ElectLeaders(ctx, cluster.PreferredElection)
	case "kill":
		s.ok(s.Kill(ctx, id))
	case "shut down":
		_, err = s.Shutdown(ctx, id)
	case "start":
		s.ok(s.Start(ctx, id))
	case "take over":
		s.ok(s.Kill(ctx, FirstController))
		s.ok(s.Start(ctx, FirstController))
	}
	return fmt.Sprint(step, " ", name, " ", id, ": ", err)
}

func TestANodeFollowsTheStoresLayoutAndRefusesAnother(t *testing.T) {
	for first, other := range map[cluster.Layout]cluster.Layout{cluster.LayoutKafka: cluster.LayoutCompact, cluster.LayoutCompact: cluster.LayoutKafka} {
		synctest.Test(t, func(t *testing.T) {
			given := map[cluster.BrokerID]cluster.Layout{1: first, 3: other, 4: "dense"}
			c := Start(t, Config{Brokers: 1, Configure: func(cfg *regent.Config) { cfg.Layout = given[cfg.ID] }})
			require.NoError(t, c.Start(t.Context(), 2))
			assert.ErrorContains(t, c.Start(t.Context(), 3), fmt.Sprintf("the cluster has the layout %q, and this node was given %q", first, other))
			assert.ErrorContains(t, c.Start(t.Context(), 4), `the layout "dense" is unknown`)
			require.NoError(t, c.Kill(t.Context(), 1))
			_, err := c.Client().CreateTopic(t.Context(), cluster.NewTopic{Name: "t", Partitions: 1, ReplicationFactor: 1})
			require.NoError(t, err)
		})
	}
}

func TestACompactClusterIsRecoveredFromWhatItsBrokersKnew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, store := t.Context(), memory.New()
		defer func() { _ = store.Close() }()
		c := Start(t, Config{Store: store, Brokers: 2, Layout: cluster.LayoutCompact})
		defer func() { _ = c.Close() }()
		for _, name := range []string{"kept", "remade", "unconfirmed"} {
			_, err := c.Client().CreateTopic(ctx, cluster.NewTopic{Name: name, Assignment: [][]cluster.BrokerID{{1, 2}}})
			require.NoError(t, err)
		}
		require.NoError(t, c.AwaitSettled(ctx))
		saved := c.Node(1).Metadata()
		require.NoError(t, c.Kill(ctx, 1, 2))
		later := cluster.Partition{
			Assignment:     cluster.Assignment{Replicas: []cluster.BrokerID{2, 1}},
			PartitionState: cluster.PartitionState{Leader: 2, LeaderEpoch: 7, ControllerEpoch: 1, ISR: []cluster.BrokerID{2}},
		}
		second := later
		second.ID = 1
		saved.Topics = []cluster.Topic{
			{Name: "added", ID: cluster.TopicID{1}, Partitions: []cluster.Partition{later}},
			{Name: "kept", ID: saved.Topics[0].ID, Partitions: []cluster.Partition{later, second}},
			{Name: "remade", ID: cluster.TopicID{2}, Partitions: []cluster.Partition{later}},
		}

		result, err := c.Client().Recover(ctx, client.Recovery{Saved: &saved, Margin: 100})
		require.NoError(t, err)
		assert.Equal(t, []string{"added", "remade"}, result.Added)
		assert.Equal(t, []string{"unconfirmed"}, result.Unconfirmed)
		d, err := c.Client().Describe(ctx)
		require.NoError(t, err)
		var got []string
		for _, topic := range d.Topics {
			for _, p := range topic.Partitions {
				got = append(got, fmt.Sprint(topic.Name, " ", p.Replicas, " ", p.LeaderEpoch))
			}
		}
		assert.Equal(t, []string{"added [2 1] 107", "kept [2 1] 107", "kept [2 1] 107", "remade [2 1] 107", "unconfirmed [1 2] 100"}, got)
		assert.True(t, slices.EqualFunc(saved.Topics, d.Topics[:3], func(a cluster.Topic, b client.Topic) bool { return a.ID == b.ID }))

		require.NoError(t, c.Start(ctx, 1, 2))
		require.NoError(t, c.AwaitSettled(ctx))
		assert.Len(t, c.Replicas(1), 5)
	})
}
