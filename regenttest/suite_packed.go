package regenttest

import (
	"context"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/layout/packed"
)

// spoiler damages a packed node, which held earlier before it was last written.
type spoiler struct {
	cause string
	spoil func(s *story, path, earlier string)
}

var spoilers = map[string]spoiler{
	"damaged": {"checksum is wrong", func(s *story, path, _ string) {
		data := s.node(path).Data
		data[len(data)/2] ^= 1
		s.put(path, string(data))
	}},
	"missing":    {"missing", func(s *story, path, _ string) { s.remove(path) }},
	"older copy": {"older copy", func(s *story, path, earlier string) { s.put(path, earlier) }},
}

func packedTests() []clusterTest {
	return slices.Concat(
		variants("a page quarantines only its topics", damagedPage, spoilers),
		variants("the manifest, an index and a table are rebuilt", damagedManifest, spoilers),
		[]clusterTest{
			{"the loss of every packed node deletes no replica", packedFolderLost},
			{"a page that no node remembers is recovered or given up", forgottenPage},
			{"a page that is put back still lacks the states that it never had", pageWithoutStates},
			{"a topic outgrows a transaction", topicOfManyTransactions},
			{"a topic has a node for its settings only if it has any", settingsOnDemand},
		},
	)
}

// beginApart leaves the topics "bad" and "late" in one page, and "good" in another. It returns what
// the packed nodes held before "late" was created.
func (s *story) beginApart() (earlier map[string]string) {
	s.Helper()
	s.begin(1, 2, 3)
	s.create("good", ids{1, 2})
	s.create("filler", slices.Repeat([]ids{{3}}, 330)...)
	s.create("bad", ids{1, 2})
	s.ok(s.deleteTopic("filler"))
	s.awaitDeleted("filler")
	s.create("filler", slices.Repeat([]ids{{3}}, 275)...)
	earlier = map[string]string{}
	for _, name := range s.children(packed.Folder) {
		earlier[packed.Folder+"/"+name] = s.read(packed.Folder + "/" + name)
	}
	s.create("late", ids{1, 2})
	s.ok(s.deleteTopic("filler"))
	s.awaitDeleted("filler")
	s.settle()
	require.Equal(s, s.statePath("bad-0"), s.statePath("late-0"))
	require.NotEqual(s, s.statePath("bad-0"), s.statePath("good-0"))
	return earlier
}

func damagedPage(s *story, how spoiler) {
	const all = "bad-0 good-0 late-0"
	earlier := s.beginApart()
	page := s.statePath("bad-0")
	how.spoil(s, page, earlier[page])
	damaged := s.node(page)
	d := s.describe()
	assert.Equal(s, []string{"bad", "late"}, d.Quarantined)
	assert.True(s, noted(d.Report.Unreadable, page, how.cause), "%v", d.Report.Unreadable)

	// The controller that knew the topics, and then one that has never seen them.
	s.kill(1)
	s.expect("good-0", "leader 2, isr [2], epoch 1")
	s.expectNote(unreadable, page, how.cause)
	s.kill(nodeA)
	s.start(nodeB)
	s.expectController(2)
	s.start(1)
	s.endsAs("good-0", "leader 2, isr [1 2]")
	s.expectNote(unreadable, page, how.cause)
	s.expectHeld(all, 1, 2)
	assert.ErrorIs(s, s.createError(cluster.NewTopic{Name: "late", Partitions: 1, ReplicationFactor: 1}), cluster.ErrTopicExists)
	assert.Equal(s, damaged, s.node(page))

	for _, name := range []string{"bad", "late"} {
		repair, err := s.admin.PlanRepair(s.ctx, name)
		s.ok(err)
		s.ok(s.admin.Repair(s.ctx, repair))
		s.endsAs(name+"-0", "leader 2, isr [1 2]")
	}
	s.expectAllReadable()
	s.expectHeld(all, 1, 2)
}

func pageWithoutStates(s *story) {
	const page = packed.Folder + "/page-0"
	s.begin(1)
	s.trap(nodeA, packed.Manifest, func() Fate { return CrashAfter })
	_, err := call(s, nodeA, &cluster.CreateTopicsRequest{Topics: []cluster.NewTopic{
		{Name: "t", Partitions: cluster.UseDefault, ReplicationFactor: cluster.UseDefault, Assignment: []ids{{1}}},
	}})
	require.Error(s, err)
	s.kill(1)
	s.start(nodeB)
	s.expectController(2)
	s.barrier()
	healthy := s.read(page)
	s.put(page, "junk")
	s.start(1)
	s.expectNote(unreadable, page)
	s.quiet()
	s.put(page, healthy)
	s.endsAs("t-0", "leader 1, isr [1], epoch 0")
	s.expectAllReadable()
}

func forgottenPage(s *story) {
	s.beginApart()
	page, saved := s.statePath("bad-0"), s.c.Node(1).Metadata()
	s.kill(nodeA, 1, 2, 3)
	s.remove(page)
	s.start(nodeA, 1, 2)
	s.expectNote(unreadable, page)
	_, err := s.admin.PlanRepair(s.ctx, "late")
	assert.ErrorContains(s, err, "no registered node knows the replicas of partition 0")
	s.quiet()
	s.expectHeld("bad-0 good-0 late-0", 1, 2)

	s.put(layout.DeleteTopicPath("late"), "")
	repair, err := s.admin.PlanRepair(s.ctx, "late")
	s.ok(err)
	s.ok(s.admin.Repair(s.ctx, repair))
	s.awaitDeleted("late")

	s.kill(nodeA, 1, 2)
	_, err = s.admin.Recover(s.ctx, client.Recovery{})
	assert.ErrorContains(s, err, "the saved metadata lacks its partition bad-0")
	saved.Topics = saved.Topics[:2]
	_, err = s.admin.Recover(s.ctx, client.Recovery{Saved: &saved})
	s.ok(err)
	s.start(nodeA, 1, 2)
	s.endsAs("bad-0", "isr [1 2], replicas [1 2]")
	s.expectAllReadable()
	s.expectHeld("bad-0 good-0", 1, 2)
}

func damagedManifest(s *story, how spoiler) {
	earlier := s.beginApart()
	s.kill(nodeA)
	for i, name := range []string{"manifest", "index-0", "table-0"} {
		path := packed.Folder + "/" + name
		how.spoil(s, path, earlier[path])
		d := s.describe()
		assert.Len(s, d.Topics, 3)
		assert.Empty(s, d.Quarantined)
		assert.True(s, noted(d.Report.Unreadable, path, how.cause), "%v", d.Report.Unreadable)

		s.start(nodeA)
		s.expectController(cluster.ControllerEpoch(2 + i))
		s.expectLog("[WARN]", "rebuilding", path)
		s.expectAllReadable()
		s.endsAs("late-0", "leader 1, isr [1 2], epoch 0")
		s.expectHeld("bad-0 good-0 late-0", 1, 2)
		s.kill(nodeA)
	}
}

func packedFolderLost(s *story) {
	s.begin(1, 2)
	s.create("t", ids{1, 2})
	s.kill(nodeA, 1)
	saved := map[string]string{}
	for _, name := range s.children(packed.Folder) {
		saved[packed.Folder+"/"+name] = s.read(packed.Folder + "/" + name)
	}
	s.remove(packed.Folder)
	s.remove(layout.Format)

	s.start(nodeB, 1)
	s.expectLog("[WARN]", packed.Manifest, "cannot be rebuilt")
	_, err := s.admin.Describe(s.ctx)
	assert.ErrorContains(s, err, packed.Manifest+": it is missing")
	assert.JSONEq(s, `{"version":2}`, s.read(layout.Format))
	s.linger()
	s.expectHeld("t-0", 1, 2)

	for path, data := range saved {
		s.put(path, data)
	}
	s.endsAs("t-0", "leader 2, isr [1 2]")
	s.expectHeld("t-0", 1, 2)
}

func topicOfManyTransactions(s *story) {
	whole := s.store
	s.store = whole.Wrap(func(d coord.Driver) coord.Driver { return fewOps{d} })
	s.begin(1, 2)
	s.store = whole
	const partitions = 6000
	s.history.forget()
	_, err := s.admin.CreateTopic(s.ctx, cluster.NewTopic{Name: "t", Partitions: partitions, ReplicationFactor: 2})
	s.ok(err)
	s.settle()
	require.Greater(s, len(s.children(packed.Folder)), leastOps-8, "one transaction could have created it")
	s.failOver()
	s.kill(1)
	s.settle()
	for _, p := range s.describe("t").Topics[0].Partitions {
		require.Equal(s, ids{2}, p.ISR, "partition %d", p.ID)
	}
}

// leastOps is the fewest operations that a store may allow in a transaction.
const leastOps = 32

type fewOps struct{ coord.Driver }

func (d fewOps) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return fewOpsConn{conn}, nil
}

type fewOpsConn struct{ coord.Conn }

func (c fewOpsConn) Info() coord.ConnInfo {
	info := c.Conn.Info()
	info.Limits.MaxOps = leastOps
	return info
}

func settingsOnDemand(s *story) {
	s.begin(1)
	s.create("t", ids{1})
	path := layout.SettingsPath(topicEntity("t"))
	assert.False(s, s.node(path).Exists)
	s.set(topicEntity("t"), "colour", "green")
	assert.Equal(s, cluster.Settings{"colour": "green"}, s.describe("t").Topics[0].Settings)
	s.ok(s.deleteTopic("t"))
	s.awaitDeleted("t")
	err := s.admin.ChangeSettings(s.ctx, cluster.SettingsChange{Entity: topicEntity("t"), Edits: []cluster.Edit{{Key: "colour", Value: "red"}}})
	assert.ErrorIs(s, err, cluster.ErrUnknownTopicOrPartition)

	s.put(path, `{"version":1,"config":{"left":"behind"}}`)
	s.create("t", ids{1})
	assert.Empty(s, s.describe("t").Topics[0].Settings)
}
