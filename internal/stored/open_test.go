package stored

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/layout/packed"
	"github.com/regent/regent/internal/metastore"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/internal/xslices"
	"github.com/regent/regent/regenttest"
)

func recordings(t *testing.T) []string {
	dirs, err := filepath.Glob("testdata/*")
	require.NoError(t, err)
	require.NotEmpty(t, dirs)
	return dirs
}

func TestRecordingsHoldTheWholeFormat(t *testing.T) {
	page, err := os.ReadFile("../../docs/format.md")
	require.NoError(t, err)
	paths := regexp.MustCompile("(?m)^(?:\\| )?`(/[^`]+)`").FindAllStringSubmatch(string(page), -1)
	tree, _, _ := strings.Cut(string(page), "## In each store") // Tables are named there.
	members := regexp.MustCompile(`regent_\w+|leader_recovery_state`).FindAllString(tree, -1)
	require.NotEmpty(t, paths)
	for _, file := range []string{zooKeeperFile, etcdFile} {
		var lines []string
		for _, dir := range recordings(t) {
			for path, data := range nodesOf(loadEntries(t, filepath.Join(dir, file))) {
				lines = append(lines, path+" "+data)
			}
		}
		for _, path := range paths {
			pattern := regexp.MustCompile("^" + regexp.MustCompile(`[A-Z]+`).ReplaceAllString(path[1], `[^/ ]+`) + " ")
			assert.True(t, slices.ContainsFunc(lines, pattern.MatchString), "no %s has a node %s: add a recording", file, path[1])
		}
		for _, member := range members {
			assert.True(t, strings.Contains(strings.Join(lines, "\n"), `"`+member+`"`), "no %s has the member %s: add a recording", file, member)
		}
	}
}

func TestRecordingsOpen(t *testing.T) {
	for _, dir := range recordings(t) {
		name := filepath.Base(dir)
		t.Run(name+"/zookeeper", func(t *testing.T) {
			t.Parallel()
			server, entries := testserver.Start(t, testserver.ZooKeeper, testserver.Options{}), loadEntries(t, filepath.Join(dir, zooKeeperFile))
			conn := dialZooKeeper(t, server.Addrs())
			restoreZooKeeper(t, conn, entries)
			open(t, server.OpenAt(t, root), nodesOf(entries), conn.Close)
		})
		t.Run(name+"/etcd", func(t *testing.T) {
			t.Parallel()
			server, store := startEmbedded(t, t.TempDir())
			raw, entries := dialEtcd(t, server.Addr()), loadEntries(t, filepath.Join(dir, etcdFile))
			restoreEtcd(t, raw, entries)
			open(t, store, nodesOf(entries), func() { revokeLeases(t, raw) })
		})
		t.Run(name+"/embedded", func(t *testing.T) {
			t.Parallel()
			server, store := startEmbedded(t, unpackFolder(t, filepath.Join(dir, folderFile)))
			raw, entries := dialEtcd(t, server.Addr()), loadEntries(t, filepath.Join(dir, etcdFile))
			require.ElementsMatch(t, entries, dumpEtcd(t, raw))
			open(t, store, nodesOf(entries), func() { revokeLeases(t, raw) })
		})
	}
}

// The first release had no PostgreSQL, so not every recording has that file.
func TestPostgresRecordingsOpen(t *testing.T) {
	files, err := filepath.Glob("testdata/*/" + postgresFile)
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(filepath.Base(filepath.Dir(file)), func(t *testing.T) {
			t.Parallel()
			server := testserver.Start(t, testserver.Postgres, testserver.Options{})
			dump, err := os.ReadFile(file)
			require.NoError(t, err)
			require.NoError(t, server.SQL(t.Context(), string(dump)))
			var rows []savedEntry
			require.NoError(t, server.SQL(t.Context(),
				`SELECT json_agg(json_build_object('key', convert_from(path, 'UTF8'), 'binary', encode(data, 'base64'))) FROM regent_nodes`, &rows))
			open(t, server.OpenAt(t, root), nodesOf(xslices.Map(rows, savedEntry.restore)), func() {
				require.NoError(t, server.SQL(t.Context(), `SELECT regent_remove_sessions(array_agg(id)) FROM regent_sessions`))
			})
		})
	}
}

func open(t *testing.T, store *coord.Store, nodes map[string]string, endRecordedSessions func()) {
	before := readsWhole(t, store, nodes)
	backUp(t, store, endRecordedSessions).restoresEverywhere(t)
	carriesOn(t, store, before, 0)
}

// readsWhole holds what this version reads against the recorded text.
func readsWhole(t *testing.T, store *coord.Store, nodes map[string]string) *client.Description {
	ctx := t.Context()
	s, err := store.Connect(ctx, coord.SessionConfig{})
	require.NoError(t, err)
	paths := slices.Sorted(maps.Keys(nodes))
	found, err := s.GetMany(ctx, paths)
	require.NoError(t, err)
	for i, path := range paths {
		require.True(t, found[i].Exists, path)
		require.Equal(t, nodes[path], string(found[i].Data), path)
	}
	secrets, err := metastore.On(s).Secrets(ctx)
	require.NoError(t, err)
	assert.Equal(t, slices.Contains(paths, "/regent/sensitive/token"), secrets.Covers("token"))
	require.NoError(t, s.Close(ctx))

	c, err := client.Connect(ctx, store, client.Config{})
	require.NoError(t, err)
	defer func() { _ = c.Close() }()
	d, err := c.Describe(ctx)
	require.NoError(t, err)
	assert.Contains(t, nodes["/cluster/id"], `"id":"`+d.ClusterID+`"`)
	assert.Equal(t, regenttest.FirstController, d.Controller)
	assert.Equal(t, nodes["/controller_epoch"], fmt.Sprint(d.ControllerEpoch))
	for _, notes := range [][]cluster.Note{d.Report.Waiting, d.Report.Unreadable, d.Report.Dropped, d.Report.Decisions} {
		assert.NotEmpty(t, notes)
	}

	var brokers []string
	for _, b := range d.Brokers {
		brokers = append(brokers, fmt.Sprintf("%d live=%t retired=%t only=%t %s %s %s", b.ID, b.Live, b.Retired, b.ControllerOnly, b.Rack, b.Storage, b.ServiceAddress))
		assert.Equal(t, b.Live, b.Process != "")
	}
	// A broker that is down has a rack only if its record has one, which the first release's do not.
	rackOfDown := func(id string) string {
		var record struct {
			Rack string `json:"rack"`
		}
		require.NoError(t, json.Unmarshal([]byte(nodes["/regent/brokers/"+id]), &record))
		return record.Rack
	}
	assert.Equal(t, []string{
		"1 live=true retired=false only=false rack-1 disk-1 service.invalid:1",
		"2 live=true retired=false only=false rack-2 disk-2 service.invalid:2",
		"3 live=true retired=false only=false rack-3 disk-3 service.invalid:3",
		"4 live=false retired=false only=false " + rackOfDown("4") + "  ",
		"5 live=true retired=false only=false rack-5 second-disk-5 service.invalid:5",
		"6 live=false retired=true only=false " + rackOfDown("6") + "  ",
		"9001 live=true retired=false only=true   ",
	}, brokers)

	_, compact := nodes[packed.Manifest]
	if compact {
		readsPacked(t, d, nodes)
	}
	for _, topic := range d.Topics {
		if assert.Equal(t, topic.Name == "doomed", topic.Deleting, topic.Name); compact {
			continue
		}
		assert.Contains(t, nodes["/brokers/topics/"+topic.Name], `"topic_id":"`+topic.ID.String()+`"`)
		for _, p := range topic.Partitions {
			var state struct {
				Leader      cluster.BrokerID    `json:"leader"`
				LeaderEpoch cluster.LeaderEpoch `json:"leader_epoch"`
				ISR         ids                 `json:"isr"`
			}
			require.NoError(t, json.Unmarshal([]byte(nodes[fmt.Sprintf("/brokers/topics/%s/partitions/%d/state", topic.Name, p.ID)]), &state))
			assert.Equal(t, []any{state.Leader, state.LeaderEpoch, state.ISR}, []any{p.Leader, p.LeaderEpoch, p.ISR})
		}
	}
	parts := partitions(d)
	require.Len(t, parts, 7)
	assert.Equal(t, cluster.Assignment{Replicas: ids{3, 1, 2}, Adding: ids{3}, Removing: ids{2}, Before: ids{2, 1}}, parts["moving-0"].Assignment)
	assert.Equal(t, ids{3, 2}, parts["moving-1"].Queued)
	assert.True(t, parts["steady-1"].Recovering)
	assert.EqualValues(t, "disk-5", parts["lost-0"].LostStorage)
	for _, e := range entities {
		settings, err := c.Settings(ctx, e)
		require.NoError(t, err)
		assert.Equal(t, cluster.Settings{"owner": e.Name}, settings)
	}
	return d
}

// partitions returns those of the replicated topics, which every recording has.
func partitions(d *client.Description) map[string]cluster.Partition {
	parts := map[string]cluster.Partition{}
	for _, topic := range d.Topics {
		for _, p := range topic.Partitions {
			if p.SingleOwner == nil {
				parts[partition(topic.Name, p.ID).String()] = p
			}
		}
	}
	return parts
}

// carriesOn starts this version's nodes, which must finish the recorded work and take on more.
// A restore has raised the counters by the margin.
func carriesOn(t *testing.T, store *coord.Store, before *client.Description, margin int) {
	ctx := t.Context()
	c := regenttest.Start(t, regenttest.Config{Store: store, Brokers: 5, Controllers: 1, Configure: func(cfg *regent.Config) {
		configure(cfg, true)
		cfg.ClusterID = before.ClusterID
	}})
	s, err := store.Connect(ctx, coord.SessionConfig{})
	require.NoError(t, err)
	require.NoError(t, c.Await(ctx, func(ctx context.Context) error {
		for _, folder := range []string{"/admin", layout.DeleteTopics, layout.ISRChanges, layout.LogDirEvents} {
			left, err := s.Children(ctx, folder)
			if err != nil || len(left) > 0 && !slices.Equal(left, []string{"delete_topics"}) {
				return fmt.Errorf("%s still holds %v (%w)", folder, left, err)
			}
		}
		return nil
	}))
	require.NoError(t, c.AwaitSettled(ctx))

	after, err := c.Client().Describe(ctx)
	require.NoError(t, err)
	assert.Greater(t, after.ControllerEpoch, before.ControllerEpoch)
	was, replicas := partitions(before), map[string]ids{}
	for name, p := range partitions(after) {
		replicas[name] = p.Replicas
		assert.GreaterOrEqual(t, p.LeaderEpoch, was[name].LeaderEpoch, name)
		// Only the topic's state, or the broker's record, tells that the data is gone.
		assert.Equal(t, name == "lost-0" || name == "mended-0", p.Leader == cluster.NoBroker, name)
	}
	assert.Equal(t, map[string]ids{
		"steady-0": {2, 3}, "steady-1": {2, 1}, "moving-0": {3, 1}, "moving-1": {3, 2}, "lost-0": {5, 4}, "mended-0": {5, 4},
	}, replicas)
	for _, topic := range after.Topics {
		assert.True(t, slices.ContainsFunc(before.Topics, func(old client.Topic) bool { return old.Name == topic.Name && old.ID == topic.ID }), topic.Name)
	}

	first, _, err := c.Node(2).ProducerIDs(ctx)
	require.NoError(t, err)
	assert.EqualValues(t, 1000*(1+margin), first)
	id, err := metastore.On(s).NextBrokerID(ctx)
	require.NoError(t, err)
	assert.EqualValues(t, 1002+margin, id)
	_, err = c.Client().CreateTopic(ctx, cluster.NewTopic{Name: "doomed", Partitions: 2, ReplicationFactor: 3})
	require.NoError(t, err)
	for _, e := range entities {
		assert.Equal(t, e.Name, c.Node(1).Settings(e)["owner"], e)
	}
	setOwner(t, c, entities[0], "another")
	require.NoError(t, c.Await(ctx, func(context.Context) error {
		if owner := c.Node(2).Settings(entities[0])["owner"]; owner != "another" {
			return fmt.Errorf("broker 2 has not heard of the new setting, and holds %q", owner)
		}
		return nil
	}))
}
