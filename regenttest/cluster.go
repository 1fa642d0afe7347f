package regenttest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/kafkawire"
	"github.com/regent/regent/regenttest/internal/fault"
	"github.com/regent/regent/regenttest/internal/memnet"
)

// FirstController is the lowest id of a controller-only node.
const FirstController cluster.BrokerID = 9001

const (
	defaultPatience = 2 * time.Minute
	// closePatience keeps a store that is down from holding up Close.
	closePatience = 10 * time.Second
)

// Config describes a cluster. The zero value is one with no nodes yet.
type Config struct {
	// Store stays the caller's to close. The default is a new memory store.
	Store *coord.Store
	// Brokers is how many brokers to start, with ids from 1.
	Brokers int
	// Controllers is how many controller-only nodes to start, with ids from
	// [FirstController]. If there are any, no broker runs for controller.
	Controllers int
	// Handler makes the service for each start of a broker. The default holds no
	// data and takes followers into the ISR at once; see [Cluster.Replicas] and
	// [Cluster.HoldOut].
	Handler func(cluster.BrokerID) broker.Handler
	// Service takes the place of Handler for a service that has files or sockets.
	// It is called last before each start of a broker, and fills in the config as the
	// service's program would. What it returns is closed once that run has ended.
	Service func(*regent.Config) (io.Closer, error)
	// Configure may change a node's config before each of its starts. The id,
	// role, handler and storage id are filled in by then; a service that keeps
	// data can name its folder for the storage id.
	Configure func(*regent.Config)
	// TCP makes nodes speak Kafka's protocol on loopback, in place of the
	// in-process transport.
	TCP bool
	// DetectFailures lets nodes judge each other by heartbeats, as they do by default
	// outside tests. Without it, only sessions judge them.
	DetectFailures bool
	// Deltas has the controller send [cluster.DeltaRequest]s, as it does outside tests. Without
	// it, metadata and roles travel in requests that a [Link] can tell apart and look into.
	Deltas bool
	// Layout is given to each node that has none from Configure or Service. The default is the store's,
	// or Kafka's on an empty one.
	Layout cluster.Layout
	// Patience bounds each call that waits. The default is two minutes.
	Patience time.Duration
	// Logger takes the nodes' logs. By default the latest lines are kept for
	// [Cluster.Dump].
	Logger hclog.Logger

	// lease is the least session timeout to ask of the store; see fault.Process.Store.
	lease time.Duration
	// network, if set, takes the place of a new in-process one.
	network cluster.Transport
}

// Cluster is a set of nodes on one store. It is safe for concurrent use.
type Cluster struct {
	cfg     Config
	owned   *coord.Store // nil unless the cluster made its store
	world   *fault.World
	network cluster.Transport
	client  *client.Client
	logs    logTail
	dumped  atomic.Bool // an error has carried the dump

	ctx    context.Context // bounds the clean-up after dead nodes
	cancel context.CancelFunc
	alive  sync.WaitGroup
	close  func() error

	mu      sync.Mutex
	closed  bool
	nodes   map[cluster.BrokerID]*process // the latest under each id
	disks   map[cluster.BrokerID]*disk
	wipes   map[cluster.BrokerID]int
	heldOut []cluster.BrokerID
}

// Start returns a settled cluster that lasts until the test ends. If the test
// fails, it logs [Cluster.Dump].
func Start(t testing.TB, cfg Config) *Cluster {
	t.Helper()
	c, err := New(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() && !c.dumped.Load() {
			t.Log(c.Dump())
		}
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// New starts the nodes, and returns once they have settled; ctx bounds only
// that. The caller closes the cluster.
func New(ctx context.Context, cfg Config) (*Cluster, error) {
	if cfg.Brokers < 0 || cfg.Controllers < 0 || cfg.Brokers >= int(FirstController) {
		return nil, fmt.Errorf("cannot start %d brokers and %d controllers", cfg.Brokers, cfg.Controllers)
	}
	c := &Cluster{
		cfg: cfg, world: fault.NewWorld(), network: cmp.Or[cluster.Transport](cfg.network, new(memnet.Network)),
		nodes: map[cluster.BrokerID]*process{}, disks: map[cluster.BrokerID]*disk{}, wipes: map[cluster.BrokerID]int{},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.close = sync.OnceValue(c.release)
	c.cfg.Patience = cmp.Or(cfg.Patience, defaultPatience)
	if cfg.Store == nil {
		c.owned = memory.New()
		c.cfg.Store = c.owned
	}
	if cfg.Logger == nil {
		c.cfg.Logger = hclog.New(&hclog.LoggerOptions{Output: &c.logs, Level: hclog.Debug, TimeFormat: "15:04:05.000"})
	}
	if cfg.TCP {
		c.network = kafkawire.New(kafkawire.Config{})
	}
	if err := c.boot(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) boot(ctx context.Context) (err error) {
	bounded, cancel := context.WithTimeout(ctx, c.cfg.Patience)
	defer cancel()
	c.client, err = client.Connect(bounded, c.cfg.Store, client.Config{
		Transport: c.network, Timeout: c.cfg.Patience, ElectionWait: c.cfg.Patience, Logger: c.cfg.Logger.Named("client"),
	})
	if err != nil {
		return err
	}
	var ids []cluster.BrokerID
	for i := range cluster.BrokerID(c.cfg.Controllers) {
		ids = append(ids, FirstController+i)
	}
	for i := range cluster.BrokerID(c.cfg.Brokers) {
		ids = append(ids, 1+i)
	}
	if err := c.Start(ctx, ids...); err != nil || len(ids) == 0 {
		return err
	}
	return c.AwaitSettled(ctx)
}

// Close kills every node, and returns once their goroutines have ended. What
// the cluster wrote stays in the store.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) release() (err error) {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	kill(c.processes())
	giveUp := time.AfterFunc(closePatience, c.cancel)
	c.alive.Wait()
	giveUp.Stop()
	c.cancel()
	c.world.Close()
	if c.client != nil {
		err = c.client.Close()
	}
	if c.owned != nil {
		err = errors.Join(err, c.owned.Close())
	}
	return err
}

// Store returns the cluster's store, which no fault of the cluster touches.
func (c *Cluster) Store() *coord.Store { return c.cfg.Store }

// Client returns the cluster's own client. Like the store, it is outside the
// faults on links and writes, and it reads on during an outage.
func (c *Cluster) Client() *client.Client { return c.client }

// Transport returns the way to the nodes, for clients and requests of your own.
func (c *Cluster) Transport() cluster.Transport { return c.network }
