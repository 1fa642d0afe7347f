package client_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/layout"
)

func (r *rig) backup() string {
	var file strings.Builder
	_, err := client.SaveBackup(r.t.Context(), r.Client, &file)
	require.NoError(r.t, err)
	return file.String()
}

// emptyRig is a client on a store of its own, with no node.
func emptyRig(t *testing.T) *rig {
	r := &rig{t: t, server: memory.NewServer(), nodes: map[cluster.BrokerID]*regent.Node{}}
	r.Client = r.connect(client.Config{Timeout: patience, ElectionWait: patience})
	return r
}

func (r *rig) restore(file string, how client.Restore) (client.CopySummary, error) {
	return client.RestoreBackup(r.t.Context(), r.Client, strings.NewReader(file), how)
}

func (r *rig) rawSession() *coord.Session {
	s, err := r.store().Connect(r.t.Context(), coord.SessionConfig{})
	require.NoError(r.t, err)
	return s
}

func (r *rig) childrenOf(path string) []string {
	names, err := r.rawSession().Children(r.t.Context(), path)
	require.NoError(r.t, err)
	return names
}

func (r *rig) tryStart(id cluster.BrokerID) (*regent.Node, error) {
	node, err := regent.Start(r.t.Context(), r.store(), regent.Config{ID: id, Listen: "127.0.0.1:0"})
	if err == nil {
		r.t.Cleanup(func() { _ = node.Close() })
	}
	return node, err
}

// hookedDriver has a test see each read and transaction before the store does.
type hookedDriver struct {
	coord.Driver
	get    func(paths []string)
	commit func(ops []coord.Op) error
}

type hookedConn struct {
	coord.Conn
	d hookedDriver
}

func (r *rig) hooked(hooks hookedDriver) *client.Client {
	store := r.store().Wrap(func(d coord.Driver) coord.Driver { hooks.Driver = d; return hooks })
	c, err := client.Connect(r.t.Context(), store, client.Config{})
	require.NoError(r.t, err)
	return c
}

func (d hookedDriver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	return hookedConn{conn, d}, err
}

func (c hookedConn) Get(ctx context.Context, paths []string) ([]coord.Node, error) {
	if c.d.get != nil {
		c.d.get(paths)
	}
	return c.Conn.Get(ctx, paths)
}

func (c hookedConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	if c.d.commit != nil {
		if err := c.d.commit(ops); err != nil {
			return nil, err
		}
	}
	return c.Conn.Commit(ctx, ops)
}

func TestARestoreKeepsCountersAndSettingsAndLeavesRegistrationsOut(t *testing.T) {
	r := newRig(t)
	settings := cluster.Settings{"min.insync.replicas": "2", "owner": "Zoë \u202e"}
	_, err := r.CreateTopic(t.Context(), cluster.NewTopic{Name: "t", Assignment: [][]cluster.BrokerID{{1, 2}}, Settings: settings})
	require.NoError(t, err)
	drawn, err := r.tryStart(regent.AutoID)
	require.NoError(t, err)
	file := r.backup()
	assert.Regexp(t, `^[ -~\n]*$`, file)
	drawnSince, err := r.tryStart(regent.AutoID)
	require.NoError(t, err)
	lastProducer, _, err := drawn.ProducerIDs(t.Context())
	require.NoError(t, err)

	restored := emptyRig(t)
	_, err = restored.restore(file, client.Restore{AcceptDataLoss: true})
	require.NoError(t, err)
	assert.Empty(t, restored.childrenOf(layout.BrokerIDs))
	d, before := restored.describe(), r.describe()
	assert.Equal(t, settings, d.Topics[0].Settings)
	assert.Equal(t, before.ControllerEpoch+client.DefaultMargin, d.ControllerEpoch)
	assert.Equal(t, before.Topics[0].Partitions[0].LeaderEpoch+client.DefaultMargin, d.Topics[0].Partitions[0].LeaderEpoch)

	node, err := restored.tryStart(regent.AutoID)
	require.NoError(t, err)
	assert.Greater(t, node.ID(), drawnSince.ID())
	firstProducer, _, err := node.ProducerIDs(t.Context())
	require.NoError(t, err)
	assert.Greater(t, firstProducer, lastProducer)
}

func TestNoNodeUsesARestoredRootBeforeItsRecovery(t *testing.T) {
	r := newRig(t)
	r.create("t", ids{1, 2})
	file := r.backup()
	r.create("recent", ids{1})
	saved, _, err := client.Survey(t.Context(), r.nodes[1].Address(), client.Config{})
	require.NoError(t, err)

	restored := emptyRig(t)
	_, err = restored.restore(file, client.Restore{})
	require.NoError(t, err)
	_, err = restored.tryStart(1)
	require.ErrorContains(t, err, "regent recover run")
	require.Len(t, restored.describe().Report.Waiting, 1)
	assert.Contains(t, restored.describe().Report.Waiting[0].Text, "restored from a backup")
	format := func() string {
		node, err := restored.rawSession().Get(t.Context(), layout.Format)
		require.NoError(t, err)
		return string(node.Data)
	}
	assert.Contains(t, format(), `"version":2`, "the first release must refuse it too")

	done, err := restored.Recover(t.Context(), client.Recovery{Saved: &saved})
	require.NoError(t, err)
	assert.Equal(t, []string{"recent"}, done.Added)
	assert.JSONEq(t, `{"version":1}`, format())
	restored.start(1)
	restored.eventually(func(c *assert.CollectT, _ *client.Status) { assert.Len(c, restored.nodes[1].Roles(), 2) })
}

func TestABackupLeadsIntoTheCompactLayoutAndBack(t *testing.T) {
	r := newRig(t)
	r.create("t", ids{1, 2})
	before, compact, back := r.describe(), emptyRig(t), emptyRig(t)
	_, err := compact.restore(r.backup(), client.Restore{Layout: cluster.LayoutCompact, Margin: 5})
	require.NoError(t, err)
	_, err = compact.Recover(t.Context(), client.Recovery{Margin: 1})
	require.NoError(t, err)
	assert.Empty(t, compact.childrenOf(layout.Topics))
	assert.GreaterOrEqual(t, compact.describe().Topics[0].Partitions[0].PartitionEpoch, before.Topics[0].Partitions[0].PartitionEpoch+5)
	compact.start(1)
	assert.Greater(t, compact.nodes[1].Epoch(), r.nodes[3].Epoch())

	file := compact.backup()
	assert.Contains(t, file, `"format":2,"layout":"compact"`)
	_, err = back.restore(file, client.Restore{Layout: cluster.LayoutKafka, AcceptDataLoss: true, Margin: 1})
	require.NoError(t, err)
	assert.Equal(t, []string{"t"}, back.childrenOf(layout.Topics))
	assert.Contains(t, back.backup(), `"format":1,"layout":"kafka"`)
}

func TestABackupReadsATopicAgainThatMovedMeanwhile(t *testing.T) {
	r := newRig(t)
	r.create("t", ids{1})
	var moved atomic.Bool
	c := r.hooked(hookedDriver{get: func(paths []string) {
		if slices.Contains(paths, layout.StatePath("t", 0)) && !moved.Swap(true) {
			_, err := r.Reassign(t.Context(), []cluster.Move{move(0, 2)}, client.Pace{Wait: true})
			assert.NoError(t, err)
		}
	}})
	var file bytes.Buffer
	_, err := client.SaveBackup(t.Context(), c, &file)
	require.NoError(t, err)
	im, err := layout.ReadBackup(file.Bytes())
	require.NoError(t, err)
	assert.Equal(t, ids{2}, im.Topics[0].States[0].ISR)
	assert.Equal(t, ids{2}, im.Topics[0].Partitions[0].Replicas)
}

func TestADamagedTopicIsNotBackedUp(t *testing.T) {
	r, _ := stopped(t)
	_, err := r.rawSession().Commit(t.Context(), coord.Set(layout.StatePath("t", 1), []byte("junk"), coord.AnyVersion))
	require.NoError(t, err)
	var file bytes.Buffer
	_, err = client.SaveBackup(t.Context(), r.Client, &file)
	require.ErrorContains(t, err, `topic "t" is damaged`)
	assert.Zero(t, file.Len())
}

func TestABadBackupIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	r, _ := stopped(t)
	file, target := r.backup(), emptyRig(t)
	im, err := layout.ReadBackup([]byte(file))
	require.NoError(t, err)
	const many = 80_000
	im.Topics[0].Partitions = slices.Repeat(im.Topics[0].Partitions[:1], many)
	im.Topics[0].States = make([]layout.ImageState, many)
	var large strings.Builder
	require.NoError(t, layout.WriteBackup(&large, im))

	lines := strings.SplitAfter(file, "\n")
	for _, tc := range [][2]string{
		{"", "is empty"},
		{`{"cluster_id":"x","topics":[]}`, "not a backup"},
		{file[:len(file)/2], "cut short"},
		{strings.Join(lines[:len(lines)-2], ""), "cut short"},
		{strings.Replace(file, `"leader_epoch":`, `"leader_epoch":1`, 1), "altered"},
		{strings.Join(slices.Delete(slices.Clone(lines), 2, 3), ""), "altered"},
		{file + file, "altered"},
		{strings.Replace(file, `"regent_backup":1`, `"regent_backup":2`, 1), "newer format"},
		{strings.Replace(file, `"format":1`, `"format":3`, 1), "newer format"},
		{large.String(), "topic t is too large for Kafka's layout"},
	} {
		_, err := target.restore(tc[0], client.Restore{})
		require.ErrorContains(t, err, tc[1])
	}
	_, err = target.restore("\uFEFF"+strings.ReplaceAll(file, "\n", "\r\n"), client.Restore{DryRun: true})
	require.NoError(t, err)
	assert.Empty(t, target.childrenOf("/"))

	before := r.describe()
	_, err = r.restore(file, client.Restore{})
	require.ErrorIs(t, err, client.ErrNotEmpty)
	assert.Equal(t, before, r.describe())
}

func TestARestoreThatFailsAtAnyWriteCanBeRunAgain(t *testing.T) {
	r, _ := stopped(t)
	file, how := r.backup(), client.Restore{AcceptDataLoss: true, Margin: 2}
	for writes := int32(1); ; writes++ {
		target := emptyRig(t)
		var made atomic.Int32
		failing := target.hooked(hookedDriver{commit: func(ops []coord.Op) error {
			if ops[len(ops)-1].Kind != coord.OpCheck && made.Add(1) > writes {
				return fmt.Errorf("%w: the test says so", coord.ErrNoSpace)
			}
			return nil
		}})
		if _, err := client.RestoreBackup(t.Context(), failing, strings.NewReader(file), how); err == nil {
			require.Greater(t, writes, int32(4))
			return
		}
		_, err := target.tryStart(1)
		require.ErrorContains(t, err, "a restore that has not finished")
		_, err = target.restore(file, how)
		require.NoError(t, err)
		assert.Len(t, target.describe().Topics[0].Partitions, 2)
	}
}

func TestALeasedShardIsRestoredWithoutAnOwner(t *testing.T) {
	r, _ := stopped(t)
	im, err := layout.ReadBackup([]byte(r.backup()))
	require.NoError(t, err)
	shards := &im.Topics[0]
	shards.SingleOwner = &cluster.SingleOwner{Lease: time.Second}
	for p := range shards.States {
		shards.Partitions[p].Replicas, shards.States[p].Leader, shards.States[p].ISR = ids{1}, 1, ids{1}
	}
	var file strings.Builder
	require.NoError(t, layout.WriteBackup(&file, im))

	target := emptyRig(t)
	_, err = target.restore(file.String(), client.Restore{AcceptDataLoss: true, Margin: 1})
	require.NoError(t, err)
	p := target.describe().Topics[0].Partitions[0]
	assert.Equal(t, []any{cluster.NoBroker, ids{1}, shards.SingleOwner}, []any{p.Leader, p.ISR, p.SingleOwner})
	assert.Contains(t, target.backup(), `"format":2`)
}
