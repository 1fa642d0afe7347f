package kafkatest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/kafkawire"
	"github.com/regent/regent/internal/testserver"
)

// Options adjusts a cluster. The zero value suits tests on a small machine.
type Options struct {
	// ZooKeeper is the server to use, on a fresh root. The default is the shared one.
	ZooKeeper *testserver.Server
	// JVM replaces the default flags, which give a small heap and no optimising compiler.
	JVM []string
	// Settings go into every broker's server.properties, over this package's. An empty
	// value leaves the setting at Kafka's default.
	Settings map[string]string
	// LogLevel is log4j's; the default is INFO.
	LogLevel string
	// ClientListener gives each broker a second listener, for producers and consumers.
	ClientListener bool
}

// Cluster is one root of a ZooKeeper, for brokers of the pinned release and Regent's nodes.
type Cluster struct {
	Release
	// Store and URL lead to the cluster's root. Session is the test's own.
	Store   *coord.Store
	URL     string
	Session *coord.Session

	t    testing.TB
	opts Options
}

// NewCluster prepares a cluster that has no brokers yet and lasts until the test ends.
func NewCluster(t testing.TB, opts Options) *Cluster {
	t.Helper()
	if opts.ZooKeeper == nil {
		opts.ZooKeeper = testserver.Shared(t, testserver.ZooKeeper)
	}
	root := opts.ZooKeeper.FreshRoot()
	c := &Cluster{Release: Pinned(t), Store: opts.ZooKeeper.OpenAt(t, root), URL: opts.ZooKeeper.URLAt(root), t: t, opts: opts}
	var err error
	c.Session, err = c.Store.Connect(t.Context(), coord.SessionConfig{Timeout: time.Minute})
	require.NoError(t, err)
	return c
}

// Broker is one of Kafka's brokers. It keeps its addresses and its data across restarts.
type Broker struct {
	// Process is the latest one.
	*Process
	ID cluster.BrokerID
	// Addr is the listener PLAINTEXT, which brokers use among themselves. ClientAddr is the
	// listener CLIENT, or else Addr.
	Addr, ClientAddr string
	// LogDir holds the broker's replicas, each in a folder such as "orders-0".
	LogDir string

	c          *Cluster
	properties string
	// stopped is called after a clean shutdown.
	stopped func()
}

// Start starts the brokers side by side, and returns when all of them serve.
func (c *Cluster) Start(ids ...cluster.BrokerID) []*Broker {
	c.t.Helper()
	brokers := make([]*Broker, len(ids))
	for i, id := range ids {
		brokers[i] = c.NewBroker(id, nil)
		brokers[i].Launch()
	}
	for _, b := range brokers {
		b.AwaitServing()
	}
	return brokers
}

// NewBroker configures a broker, with settings over those of the cluster, and does not start it.
func (c *Cluster) NewBroker(id cluster.BrokerID, settings map[string]string) *Broker {
	c.t.Helper()
	dir := c.t.TempDir()
	b := &Broker{ID: id, Addr: testserver.FreeAddr(c.t), LogDir: filepath.Join(dir, "logs"), c: c}
	b.ClientAddr = b.Addr
	all := map[string]string{
		"broker.id":                            fmt.Sprint(id),
		"listeners":                            "PLAINTEXT://" + b.Addr,
		"listener.security.protocol.map":       "PLAINTEXT:PLAINTEXT,CLIENT:PLAINTEXT",
		"log.dirs":                             b.LogDir,
		"zookeeper.connect":                    strings.TrimPrefix(c.URL, "zk://"),
		"zookeeper.session.timeout.ms":         "60000",
		"auto.create.topics.enable":            "false",
		"auto.leader.rebalance.enable":         "false",
		"controlled.shutdown.retry.backoff.ms": "500",
		"replica.fetch.backoff.ms":             "100",
		"num.network.threads":                  "1",
		"num.io.threads":                       "2",
		"background.threads":                   "2",
		"log.cleaner.enable":                   "false", // it takes 128 MiB of heap
		"log.index.size.max.bytes":             "65536",
	}
	if c.opts.ClientListener {
		b.ClientAddr = testserver.FreeAddr(c.t)
		all["listeners"] += ",CLIENT://" + b.ClientAddr
	}
	maps.Copy(all, c.opts.Settings)
	maps.Copy(all, settings)
	maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
	b.properties = writeProperties(c.t, dir, "server.properties", all)
	return b
}

// Launch starts a process for the broker, and does not wait for it.
func (b *Broker) Launch() {
	c := b.c
	c.t.Helper()
	const class = "kafka.Kafka"
	jvm := c.opts.JVM
	if b.stopped = func() {}; jvm == nil {
		jvm, b.stopped = c.smallJVM(c.t, class)
	}
	cmd := c.Command(context.Background(), c.t, jvm, cmp.Or(c.opts.LogLevel, "INFO"), class, b.properties)
	b.Process = Spawn(c.t, fmt.Sprint("Kafka broker ", b.ID), cmd)
}

// Terminate shuts the broker down cleanly.
func (b *Broker) Terminate(t testing.TB) {
	t.Helper()
	b.Process.Terminate(t)
	b.stopped()
}

// AwaitServing returns once the broker answers requests. By then it has registered, and has
// begun to run for controller.
func (b *Broker) AwaitServing() {
	t := b.c.t
	t.Helper()
	Await(t, fmt.Sprint("Kafka broker ", b.ID, " serves"), func() error {
		if code, ended := b.ExitCode(); ended {
			t.Fatalf("Kafka broker %d has ended with code %d", b.ID, code)
		}
		_, err := Call(t.Context(), b.Addr, &cluster.MetadataRequest{Topics: []cluster.TopicRef{}})
		return err
	})
}

// Crash kills the broker and removes its registration and claim at once, as the end of its
// session would after the timeout.
func (b *Broker) Crash() {
	t, s := b.c.t, b.c.Session
	t.Helper()
	paths := []string{fmt.Sprint("/brokers/ids/", b.ID), "/controller"}
	b.Kill()
	nodes, err := s.GetMany(t.Context(), paths)
	require.NoError(t, err)
	var ops []coord.Op
	for i, n := range nodes {
		if n.Exists && n.Owner == nodes[0].Owner {
			ops = append(ops, coord.Delete(paths[i], n.Version))
		}
	}
	_, err = s.Commit(t.Context(), ops...)
	require.NoError(t, err)
}

// Call sends one request to a node of either kind, on a connection of its own.
func Call[R cluster.Response](ctx context.Context, address string, req cluster.RequestFor[R]) (resp R, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	conn, err := kafkawire.New(kafkawire.Config{}).Dial(ctx, address)
	if err != nil {
		return resp, err
	}
	defer func() { _ = conn.Close() }()
	return cluster.Call(ctx, conn, req)
}

// Await repeats check until it returns nil, and fails the test with its last error after [Patience].
func Await(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 500 * time.Microsecond; ; pause = min(pause+pause/4, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}
