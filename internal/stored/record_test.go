package stored

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/etcd"
	"github.com/regent/regent/internal/defaults"
	"github.com/regent/regent/internal/embedetcd"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/metastore"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/regenttest"
)

var (
	recordAs      = flag.String("record", "", "record what this version stores, in testdata/`NAME`")
	recordCompact = flag.Bool("compact", false, "record a cluster in the compact layout")
	recordShards  = flag.Bool("shards", false, "add a single-owner topic with a lease")
)

const (
	zooKeeperFile = "zookeeper.jsonl"
	etcdFile      = "etcd.jsonl"
	postgresFile  = "postgres.sql"
	folderFile    = "embedded.zip"
)

type ids = []cluster.BrokerID

var entities = []cluster.Entity{
	{Type: cluster.TopicEntity, Name: "steady"},
	{Type: cluster.BrokerEntity, Name: "1"},
	{Type: cluster.BrokerEntity, Name: cluster.DefaultEntity},
	{Type: cluster.ClientEntity, Name: "the app"},
	{Type: cluster.UserEntity, Name: "CN=zoë"},
}

func partition(topic string, id cluster.PartitionID) cluster.TopicPartition {
	return cluster.TopicPartition{Topic: topic, Partition: id}
}

// configure gives broker 5 a second disk once replaced is set.
func configure(cfg *regent.Config, replaced bool) {
	cfg.SessionTimeout, cfg.Controller.DisableAutoRebalance = 2*time.Minute, true
	if cfg.Role == regent.RoleController {
		return
	}
	cfg.Rack, cfg.ServiceAddress = fmt.Sprint("rack-", cfg.ID), fmt.Sprint("service.invalid:", cfg.ID)
	cfg.Capacity, cfg.LoadLimits = 2, cluster.Load{"bytes": 1e12}
	cfg.StorageID = cluster.StorageID(fmt.Sprint("disk-", cfg.ID))
	if *recordShards && cfg.ID != 1 {
		cfg.Serves = []string{"other"}
	}
	if cfg.ID == 5 && replaced {
		cfg.StorageID = "second-disk-5"
	}
}

func setOwner(t *testing.T, c *regenttest.Cluster, e cluster.Entity, owner string) {
	require.NoError(t, c.Client().ChangeSettings(t.Context(), cluster.SettingsChange{Entity: e, Edits: []cluster.Edit{{Key: "owner", Value: owner}}}))
}

func startEmbedded(t *testing.T, dir string) (*embedetcd.Server, *coord.Store) {
	server, err := embedetcd.Start(t.Context(), embedetcd.Config{Dir: dir, Listen: "127.0.0.1:0"})
	require.NoError(t, err)
	t.Cleanup(server.Close)
	store, err := etcd.Open(etcd.Config{Endpoints: []string{server.Addr()}, Root: root})
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return server, store
}

func TestRecord(t *testing.T) {
	if *recordAs == "" {
		t.Skip("it runs only with -record NAME")
	}
	target, out := filepath.Join("testdata", *recordAs), t.TempDir()
	require.NoDirExists(t, target, "a recording is never replaced")

	zooKeeper := testserver.Start(t, testserver.ZooKeeper, testserver.Options{})
	dieAtWork(t, zooKeeper.OpenAt(t, root))
	saveEntries(t, filepath.Join(out, zooKeeperFile), dumpZooKeeper(t, dialZooKeeper(t, zooKeeper.Addrs()), root))

	dir := t.TempDir()
	server, store := startEmbedded(t, dir)
	dieAtWork(t, store)
	saveEntries(t, filepath.Join(out, etcdFile), dumpEtcd(t, dialEtcd(t, server.Addr())))
	server.Close()
	packFolder(t, dir, filepath.Join(out, folderFile))

	postgres := testserver.Start(t, testserver.Postgres, testserver.Options{})
	dieAtWork(t, postgres.OpenAt(t, root))
	dump, err := postgres.Dump()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(out, postgresFile), []byte(dump), 0o644))

	require.NoError(t, os.CopyFS(target, os.DirFS(out)))
}

// dieAtWork runs a cluster into every state that leaves a trace in the store, and
// crashes all its nodes at once. Their sessions linger.
func dieAtWork(t *testing.T, store *coord.Store) {
	ctx := t.Context()
	var replaced atomic.Bool
	c := regenttest.Start(t, regenttest.Config{Store: store, Layout: recordedLayout(), Brokers: 6, Controllers: 1, DetectFailures: true, Configure: func(cfg *regent.Config) { configure(cfg, replaced.Load()) }})
	s, err := store.Connect(ctx, coord.SessionConfig{})
	require.NoError(t, err)
	must := func(_ any, err error) {
		t.Helper()
		require.NoError(t, err)
	}
	await := func(what string, reached func(*client.Status) bool) {
		t.Helper()
		require.NoError(t, c.Await(ctx, func(ctx context.Context) error {
			status, err := c.Client().Status(ctx)
			if err == nil && !reached(status) {
				err = fmt.Errorf("waiting for %s", what)
			}
			return err
		}))
	}

	must(c.Client().CreateTopic(ctx, cluster.NewTopic{Name: "mended", Assignment: []ids{{5, 4}}}))
	mendedPath, createOthers := layout.TopicPath("mended"), func() {
		for name, assignment := range map[string][]ids{"steady": {{1, 2}, {2, 1}}, "moving": {{2, 1}, {1, 2}}, "doomed": {{1, 4}}, "lost": {{5, 4}}} {
			must(c.Client().CreateTopic(ctx, cluster.NewTopic{Name: name, Assignment: assignment}))
		}
	}
	if *recordCompact {
		mendedPath = onLaterPages(t, c, createOthers)
	} else {
		createOthers()
	}
	if *recordShards {
		must(c.Client().CreateTopic(ctx, cluster.NewTopic{Name: "leased", Partitions: 2, SingleOwner: &recordedShards}))
	}
	for _, e := range entities {
		setOwner(t, c, e, e.Name)
	}
	_, _, err = c.Node(1).ProducerIDs(ctx)
	require.NoError(t, err)
	must(metastore.On(s).NextBrokerID(ctx))
	must(metastore.On(s).DeclareSecrets(ctx, []string{"token"}))

	c.HoldOut(3)
	must(c.Client().Reassign(ctx, []cluster.Move{{TopicPartition: partition("moving", 0), Replicas: ids{3, 1}}}, client.Pace{}))
	require.NoError(t, c.Kill(ctx, 4, 6))
	require.NoError(t, c.AwaitSettled(ctx))
	must(c.Client().DeleteTopic(ctx, "doomed"))
	must(c.Client().RemoveBroker(ctx, 6))
	must(s.Commit(ctx, coord.Create(layout.ReassignPartitions, layout.EncodePlan([]cluster.Move{{TopicPartition: partition("unknown", 0), Replicas: ids{1}}}))))

	// Broker 5 is the last in two ISRs, and loses its disk while one of those topics is unreadable.
	mended, err := s.Get(ctx, mendedPath)
	require.NoError(t, err)
	must(s.Commit(ctx, coord.Set(mendedPath, []byte("{"), coord.AnyVersion)))
	quarantined := func(*client.Status) bool { return c.Node(regenttest.FirstController).ControllerStats().Unreadable > 0 }
	if !*recordCompact { // Nobody watches a page, so its damage shows only when it is next written.
		await("the unreadable topic", quarantined)
	}
	require.NoError(t, c.Kill(ctx, 5))
	await("the unreadable topic", quarantined)
	replaced.Store(true)
	require.NoError(t, c.Start(ctx, 5))
	await("the record and the report", func(*client.Status) bool {
		node, _ := s.Get(ctx, layout.BrokerRecordPath(5))
		record, _ := layout.DecodeBrokerRecord(node.Data)
		_, planErr := s.Get(ctx, layout.ReassignPartitions)
		node, _ = s.Get(ctx, layout.Report) // a client would add what it finds unreadable itself
		report, _ := layout.DecodeReport(node.Data)
		return errors.Is(planErr, coord.ErrNoNode) && record.Owed["mended"].LostStorage != "" &&
			len(report.Waiting) > 0 && len(report.Dropped) > 0 && len(report.Unreadable) > 0
	})
	require.NoError(t, c.Crash(ctx, c.Running()...))

	must(s.Commit(ctx, append(passingStates(t, s), coord.Set(mendedPath, mended.Data, coord.AnyVersion))...))
	if *recordCompact {
		editPackedTopics(t, s)
	} else {
		editKafkaTopics(t, s)
	}
	lingering, err := store.Connect(ctx, coord.SessionConfig{Timeout: 2 * time.Minute})
	require.NoError(t, err)
	require.NoError(t, errors.Join(metastore.On(lingering).Challenge(ctx, 1), metastore.On(lingering).SetObjection(ctx, 2, true)))
	require.NoError(t, errors.Join(s.Close(ctx), c.Close()))
}

// passingStates writes, with the product's encoders, what a running cluster holds only
// for a moment or at a great size.
func passingStates(t *testing.T, s *coord.Session) []coord.Op {
	read := func(path string) coord.Node {
		node, err := s.Get(t.Context(), path)
		require.NoError(t, err)
		return node
	}
	record, err := layout.DecodeBrokerRecord(read(layout.BrokerRecordPath(3)).Data)
	require.NoError(t, err)
	record.Leaving = true
	steady := layout.EncodePartitionList([]cluster.TopicPartition{partition("steady", 1)})
	require.NoError(t, s.EnsurePath(t.Context(), layout.Failures))
	failure := cluster.Failure{
		Broker: 4, Process: "gone", Address: "127.0.0.1:9094", Finding: cluster.Crashed, Evidence: "the connection was refused",
		Judge: regenttest.FirstController, Witness: 1, Verdict: true, Time: time.Now(), ControllerEpoch: 1,
	}
	return []coord.Op{
		coord.Create(layout.Balancer, layout.EncodeBalancer(meta.Balancer{
			Policy:  defaults.BalancerPolicy(),
			Cordons: map[cluster.BrokerID]cluster.Cordon{6: cluster.Cordoned},
			Pins:    []cluster.Pin{{Topic: "steady", TopicID: cluster.TopicID{1}, Partitions: []cluster.PartitionID{0}}},
		})),
		coord.Create(layout.BalancerMoves, layout.EncodeBalancerMoves([]cluster.BalancerMove{
			{TopicPartition: partition("steady", 0), From: ids{1, 2}, To: ids{1, 3}, Reason: cluster.ForDrain},
		})),
		coord.Create(layout.FailurePath(4), layout.EncodeFailure(failure)),
		coord.Set(layout.BrokerRecordPath(3), layout.EncodeBrokerRecord(record), coord.AnyVersion),
		coord.Create(layout.ReassignPartitions, layout.EncodePlan([]cluster.Move{{TopicPartition: partition("steady", 0), Replicas: ids{2, 3}}})),
		coord.Create(layout.PreferredElection, steady),
		coord.CreateSequential(layout.ISRChanges+"/isr_change_", steady),
		layout.LogDirEventOp(2),
		layout.SettingsNoticeOp(entities...),
		coord.Set(layout.ConfigChanges, layout.EncodePurged("config_change_0000000000"), coord.AnyVersion),
	}
}

// passingEdits has the changes to partition 1 of some topics that go with [passingStates].
var passingEdits = map[string]func(*cluster.PartitionState){
	"moving": func(s *cluster.PartitionState) { s.Queued = ids{3, 2} },
	"steady": func(s *cluster.PartitionState) { s.Leader, s.ISR, s.Recovering = 1, ids{1}, true; s.LeaderEpoch++ },
}

func editKafkaTopics(t *testing.T, s *coord.Session) {
	folder, err := s.Get(t.Context(), layout.PartitionsPath("steady"))
	require.NoError(t, err)
	ops := []coord.Op{coord.Set(layout.PartitionsPath("steady"), layout.EncodePartitionsFolder(layout.DecodeKeptID(folder.Data), 1), coord.AnyVersion)}
	for topic, edit := range passingEdits {
		node, err := s.Get(t.Context(), layout.StatePath(topic, 1))
		require.NoError(t, err)
		state, extra, err := layout.DecodeState(node)
		require.NoError(t, err)
		edit(&state)
		ops = append(ops, coord.Set(layout.StatePath(topic, 1), layout.EncodeState(state, extra), coord.AnyVersion))
	}
	_, err = s.Commit(t.Context(), ops...)
	require.NoError(t, err)
}
