package client_test

import (
	"context"
	"crypto/tls"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/layout"
)

const controllerOnly = 9

// withoutController returns brokers 1 to 3, which know topics t and u and whose
// controller has stopped, and a session for editing the store by hand.
func withoutController(t *testing.T) (*rig, *coord.Session) {
	t.Parallel()
	r := &rig{t: t, server: memory.NewServer(), nodes: map[cluster.BrokerID]*regent.Node{}}
	r.startAs(controllerOnly, regent.RoleController)
	for _, id := range (ids{1, 2, 3}) {
		r.startAs(id, regent.RoleBroker)
	}
	r.Client = r.connect(client.Config{Timeout: patience, ElectionWait: patience})
	r.eventually(func(c *assert.CollectT, _ *client.Status) { assert.Len(c, r.nodes[1].Metadata().Brokers, 4) })
	r.create("t", ids{1, 2}, ids{2, 3})
	r.create("u", ids{3})
	_, err := r.Reassign(t.Context(), []cluster.Move{move(0, 2, 1)}, client.Pace{Wait: true}) // This raises the epochs of t-0.
	require.NoError(t, err)
	r.eventually(func(c *assert.CollectT, _ *client.Status) {
		for _, id := range (ids{1, 2, 3}) {
			p, err := r.nodes[id].Partition(tp(0))
			require.NoError(c, err)
			assert.Equal(c, ids{2, 1}, p.Replicas)
		}
	})
	r.stop(controllerOnly)
	return r, r.session()
}

func (r *rig) session() *coord.Session {
	s, err := r.store().Connect(r.t.Context(), coord.SessionConfig{})
	require.NoError(r.t, err)
	return s
}

func (r *rig) overwrite(s *coord.Session, path, data string) {
	_, err := s.Commit(r.t.Context(), coord.Set(path, []byte(data), coord.AnyVersion))
	require.NoError(r.t, err)
}

func (r *rig) repair(topic string) *client.Repair {
	repair, err := r.PlanRepair(r.t.Context(), topic)
	require.NoError(r.t, err)
	require.NoError(r.t, r.Repair(r.t.Context(), repair))
	return repair
}

type edit func(*rig, *coord.Session, *client.Description)

type damageCase struct {
	damage edit
	// shown is the node that the store alone shows to be damaged, if any.
	shown string
}

// kindsOfDamage returns ways to damage topic t, each of which concerns t-0.
func kindsOfDamage() map[string]damageCase {
	node, state := layout.TopicPath("t"), layout.StatePath("t", 0)
	write := func(path, data string) edit {
		return func(r *rig, s *coord.Session, _ *client.Description) { r.overwrite(s, path, data) }
	}
	remove := func(path string) edit {
		return func(r *rig, s *coord.Session, _ *client.Description) {
			require.NoError(r.t, s.DeleteTree(r.t.Context(), path))
		}
	}
	ephemeral := func(path, data string) edit {
		return func(r *rig, s *coord.Session, _ *client.Description) {
			require.NoError(r.t, s.DeleteTree(r.t.Context(), path))
			_, err := s.Commit(r.t.Context(), coord.CreateEphemeral(path, []byte(data)))
			require.NoError(r.t, err)
		}
	}
	return map[string]damageCase{
		"an unparsable state":    {write(state, "junk"), state},
		"an exhausted epoch":     {write(state, `{"leader":2,"leader_epoch":2147483000,"controller_epoch":1,"isr":[2]}`), state},
		"a removed state":        {remove(state), state},
		"a removed partition":    {remove(layout.PartitionPath("t", 0)), ""},
		"all partitions removed": {remove(layout.PartitionsPath("t")), ""},
		"an unparsable node":     {write(node, "junk"), node},
		"too few partitions":     {write(node, `{"partitions":{"0":[2,1]}}`), node},
		"another id":             {write(node, `{"topic_id":"ZmVkY2JhOTg3NjU0MzIxMA","partitions":{"0":[2,1],"1":[2,3]}}`), node},
		"another topic's node": {func(r *rig, s *coord.Session, d *client.Description) {
			r.overwrite(s, layout.PartitionsPath("t"), "")
			r.overwrite(s, node, `{"topic_id":"`+d.Topics[1].ID.String()+`","partitions":{"0":[3]}}`)
		}, node},
		"an ephemeral node":      {ephemeral(node, `{"partitions":{"0":[2,1]}}`), node},
		"an ephemeral folder":    {ephemeral(layout.PartitionsPath("t"), ""), node},
		"an ephemeral partition": {ephemeral(layout.PartitionPath("t", 0), ""), state},
	}
}

func TestARunningControllerTakesUpEachRepair(t *testing.T) {
	kinds := kindsOfDamage()
	// That edit removes the topic's node first, which under a running controller deletes the topic.
	delete(kinds, "an ephemeral node")
	for name, c := range kinds {
		t.Run(name, func(t *testing.T) {
			r, s := withoutController(t)
			ctx := t.Context()
			r.startAs(controllerOnly, regent.RoleController)
			r.eventually(func(c *assert.CollectT, _ *client.Status) {
				assert.Len(c, r.nodes[controllerOnly].Metadata().Topics, 2)
			})
			before := r.describe()
			c.damage(r, s, before)
			epoch := before.ControllerEpoch
			if c.shown != layout.TopicPath("t") || name == "an ephemeral folder" {
				// Only a topic's own node is watched, but a takeover checks all below it.
				var err error
				_, epoch, err = r.ElectController(ctx)
				require.NoError(t, err)
			}
			r.eventually(func(c *assert.CollectT, _ *client.Status) {
				node, err := s.Get(ctx, layout.Report)
				require.NoError(c, err)
				report, err := layout.DecodeReport(node.Data)
				require.NoError(c, err)
				assert.Equal(c, epoch, report.ControllerEpoch)
				assert.NotEmpty(c, report.Unreadable)
			})
			assert.Contains(t, r.describe().Quarantined, "t")

			require.True(t, r.repair("t").Needed())
			r.eventually(func(c *assert.CollectT, s *client.Status) { assert.Empty(c, s.Report.Unreadable) })
			r.stop(2)
			r.eventually(func(c *assert.CollectT, _ *client.Status) {
				for i, was := range before.Topics[0].Partitions {
					p, err := r.nodes[1].Partition(tp(was.ID))
					require.NoError(c, err)
					assert.Equal(c, ids{1, 3}[i], p.Leader)
					assert.Equal(c, was.Replicas, p.Replicas)
					assert.Greater(c, p.LeaderEpoch, was.LeaderEpoch)
					assert.Greater(c, p.PartitionEpoch, was.PartitionEpoch)
				}
			})
			assert.Equal(t, before.Topics[0].ID, r.describe().Topics[0].ID)
		})
	}
}

func TestRepairEndsEachKindOfDamage(t *testing.T) {
	node := layout.TopicPath("t")
	for name, c := range kindsOfDamage() {
		t.Run(name, func(t *testing.T) {
			r, s := withoutController(t)
			before := r.describe()
			assert.False(t, r.repair("t").Needed())
			c.damage(r, s, before)

			damaged := r.describe()
			if c.shown != "" {
				require.Len(t, damaged.Report.Unreadable, 1)
				assert.Equal(t, c.shown, damaged.Report.Unreadable[0].Subject)
				assert.Equal(t, []string{"t"}, damaged.Quarantined)
				assert.True(t, damaged.Topics[0].IsQuarantined(0))
				assert.Equal(t, c.shown == node, damaged.Topics[0].IsQuarantined(1))
			}
			_, err := r.PlanRepair(t.Context(), "t")
			require.NoError(t, err)
			assert.Equal(t, damaged, r.describe(), "planning writes nothing")

			repair := r.repair("t")
			require.True(t, repair.Needed())
			require.NoError(t, s.Close(t.Context()))
			after := r.describe()
			assert.Empty(t, after.Report.Unreadable)
			assert.Equal(t, before.Topics[1], after.Topics[1])
			assert.Equal(t, before.Topics[0].ID, after.Topics[0].ID)
			require.Len(t, after.Topics[0].Partitions, 2)
			for i, p := range after.Topics[0].Partitions {
				was := before.Topics[0].Partitions[i]
				assert.Equal(t, []ids{was.Replicas, was.ISR, {was.Leader}}, []ids{p.Replicas, p.ISR, {p.Leader}})
				if i < len(repair.States) {
					assert.Greater(t, p.LeaderEpoch, was.LeaderEpoch)
					assert.Greater(t, p.PartitionEpoch, was.PartitionEpoch)
				} else {
					assert.Equal(t, was, p)
				}
			}
			assert.False(t, r.repair("t").Needed())

			r.startAs(controllerOnly, regent.RoleController)
			r.eventually(func(c *assert.CollectT, s *client.Status) {
				p, err := r.nodes[1].Partition(tp(0))
				require.NoError(c, err)
				assert.GreaterOrEqual(c, p.LeaderEpoch, after.Topics[0].Partitions[0].LeaderEpoch)
				assert.Equal(c, s.ControllerEpoch, r.nodes[1].Metadata().ControllerEpoch)
				assert.EqualValues(c, controllerOnly, s.Controller)
				assert.Empty(c, s.Offline)
				assert.Empty(c, s.Quarantined)
			})
		})
	}
}

func TestAStateThatNobodyKnowsNeedsAnUncleanElection(t *testing.T) {
	r, _ := stopped(t)
	s, ctx := r.session(), t.Context()
	last := r.describe().Topics[0].Partitions[0].LeaderEpoch
	for range 2 {
		require.NoError(t, s.DeleteTree(ctx, layout.StatePath("t", 0)))
		assert.True(t, r.repair("t").States[0].NeedsUnclean)
		now := r.describe().Topics[0].Partitions[0].LeaderEpoch
		assert.GreaterOrEqual(t, now, last+client.DefaultMargin, "not even a second repair may repeat an epoch")
		last = now
	}
	for id := range r.nodes {
		r.start(id)
	}
	r.eventually(func(c *assert.CollectT, s *client.Status) {
		assert.Equal(c, []cluster.TopicPartition{tp(0)}, s.Offline)
	})
	results, err := r.ElectLeaders(ctx, cluster.UncleanElection, tp(0))
	require.NoError(t, err)
	require.NoError(t, results[0].Err)
	assert.Greater(t, r.describe().Topics[0].Partitions[0].LeaderEpoch, last)
}

func TestRepairNamesSilentNodesAndUndoesNobodysChange(t *testing.T) {
	r, s := withoutController(t)
	ctx, path := t.Context(), layout.StatePath("t", 0)
	r.overwrite(s, path, "junk")
	r.once(func(context.Context, func() (cluster.Response, error)) (cluster.Response, error) { return nil, io.EOF })
	repair, err := r.PlanRepair(ctx, "t")
	require.NoError(t, err)
	assert.Len(t, repair.Silent, 1)

	r.overwrite(s, path, "other junk")
	require.ErrorContains(t, r.Repair(ctx, repair), "has changed since it was read")
	assert.Error(t, r.Repair(ctx, &client.Repair{Topic: "t"}))
	node, err := s.Get(ctx, path)
	require.NoError(t, err)
	assert.Equal(t, "other junk", string(node.Data))

	mismatched, err := client.Connect(ctx, r.store(), client.Config{TLS: &tls.Config{}})
	require.NoError(t, err)
	_, err = mismatched.PlanRepair(ctx, "t")
	assert.ErrorContains(t, err, "no registered node answers")
	_, err = r.PlanRepair(ctx, "missing")
	assert.ErrorIs(t, err, cluster.ErrUnknownTopicOrPartition)
}

func TestADamagedStateKeepsPlansFromItsOwnPartitionOnly(t *testing.T) {
	r, s := withoutController(t)
	ctx := t.Context()
	r.overwrite(s, layout.StatePath("t", 0), "junk")
	_, err := r.CheckPlan(ctx, []cluster.Move{move(0, 1, 3), move(1, 1, 3)})
	var refusal *client.PlanError
	require.ErrorAs(t, err, &refusal)
	require.Len(t, refusal.Bad, 1)
	assert.ErrorContains(t, refusal.Bad[0].Err, "the state of t-0 cannot be read")

	var leftOut []cluster.TopicPartition
	goal := client.Goal{Topics: []string{"t"}, Without: ids{2}, LeftOut: func(m cluster.Move) { leftOut = append(leftOut, m.TopicPartition) }}
	plan, err := r.GeneratePlan(ctx, goal)
	require.NoError(t, err)
	assert.Equal(t, []cluster.TopicPartition{tp(0)}, leftOut)
	changes, err := r.CheckPlan(ctx, plan)
	require.NoError(t, err)
	require.Len(t, changes, 1)
	assert.Equal(t, tp(1), changes[0].TopicPartition)

	r.overwrite(s, layout.TopicPath("t"), "junk")
	_, err = r.GeneratePlan(ctx, goal)
	assert.ErrorContains(t, err, "topic t has a node that cannot be read")
}
