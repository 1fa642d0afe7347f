package controller

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/balance"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/fsm"
)

// Options tunes a controller. The zero value gives Kafka's defaults. Give every
// candidate the same options, or behaviour changes with each election.
type Options struct {
	// DisableAutoRebalance leaves leadership where it is until an election is
	// asked for.
	DisableAutoRebalance bool
	// RebalanceInterval is the time between checks for imbalance, and how long a
	// broker that has joined is given its partitions back as soon as they are in
	// sync. The default is 300 seconds.
	RebalanceInterval time.Duration
	// ImbalancePercent is the share of its preferred partitions that a broker may
	// be not leading before a check acts. The default is 10.
	ImbalancePercent int
	// DisableTopicDeletion refuses to delete topics.
	DisableTopicDeletion bool
	// UncleanElection applies where no stored setting says otherwise.
	UncleanElection bool
	// DefaultPartitions and DefaultReplicationFactor apply to a new topic that
	// does not give its own. Both default to 1.
	DefaultPartitions, DefaultReplicationFactor int32
	// Grace is how long, after a gap in its own contact with the store, the
	// controller waits for vanished brokers. The default is the session timeout.
	Grace time.Duration
	// MaxBatch bounds the partitions written in one transaction. The default is
	// as many as the store takes; 1 writes as Kafka does.
	MaxBatch int
	// MaxWaitingRequests bounds the requests of clients that wait for the controller, and
	// apart from those the requests of brokers. Further ones get [cluster.ErrBusy]. The default is 1024.
	MaxWaitingRequests int
	// Placement places new partitions. Nil is [fsm.KafkaPlacement].
	Placement fsm.PlacementPolicy
	// Leaders ranks a partition's replicas. Nil, or a panic, keeps the
	// assignment's order.
	Leaders fsm.LeaderPolicy
	// Balancer is the policy of a new cluster. A cluster that has topics or a stored policy keeps
	// what it has, and the balancer is off without one. With Placement set it balances no replicas,
	// and with Leaders set no leaders.
	Balancer cluster.BalancerPolicy
	// Planner plans the balancer's moves. Nil is [balance.Greedy].
	Planner balance.Planner
}

// Validate names the first option that is out of range.
func (o Options) Validate() error {
	for _, field := range []struct {
		name     string
		negative bool
	}{
		{"RebalanceInterval", o.RebalanceInterval < 0},
		{"ImbalancePercent", o.ImbalancePercent < 0},
		{"DefaultPartitions", o.DefaultPartitions < 0},
		{"DefaultReplicationFactor", o.DefaultReplicationFactor < 0},
		{"Grace", o.Grace < 0},
		{"MaxBatch", o.MaxBatch < 0},
		{"MaxWaitingRequests", o.MaxWaitingRequests < 0},
	} {
		if field.negative {
			return fmt.Errorf("controller option %s is negative", field.name)
		}
	}
	if o.ImbalancePercent > 100 {
		return fmt.Errorf("controller option ImbalancePercent is %d, above 100", o.ImbalancePercent)
	}
	return o.Balancer.Validate()
}

// Config wires a controller into a node.
//
// Deprecated: regent.Start fills one in, and no other program needs to. It keeps working.
type Config struct {
	Options
	// Self is how the node is known and reached.
	Self cluster.Broker
	// Sessions supplies the node's session with the store.
	Sessions  *coord.Keeper
	Transport cluster.Transport
	// Random draws topic ids and where placement starts. Nil is crypto/rand.
	Random io.Reader
	Logger hclog.Logger
	// ValidateSettings, if set, can refuse a new topic's settings.
	ValidateSettings cluster.SettingsValidator
	// Hint, if set, returns the metadata that the node holds, with Topics nil
	// unless they stem from a complete update. A takeover that can confirm a
	// state's version need not read it.
	Hint func() cluster.Metadata
}

func (c Config) withDefaults() (Config, error) {
	if c.Sessions == nil || c.Transport == nil || len(c.Self.Endpoints) == 0 {
		return c, errors.New("a controller needs Sessions, a Transport and an endpoint in Self")
	}
	c.RebalanceInterval = cmp.Or(c.RebalanceInterval, 300*time.Second)
	c.ImbalancePercent = cmp.Or(c.ImbalancePercent, 10)
	c.DefaultPartitions = cmp.Or(c.DefaultPartitions, 1)
	c.DefaultReplicationFactor = cmp.Or(c.DefaultReplicationFactor, 1)
	c.MaxWaitingRequests = cmp.Or(c.MaxWaitingRequests, 1024)
	if c.Random == nil {
		c.Random = rand.Reader
	}
	if c.Planner == nil {
		c.Planner = balance.Greedy{}
	}
	c.Planner = &oneAtATime{planner: c.Planner}
	if c.Logger == nil {
		c.Logger = hclog.NewNullLogger()
	}
	if c.Hint == nil {
		c.Hint = func() cluster.Metadata { return cluster.Metadata{} }
	}
	if c.Leaders != nil {
		c.Leaders = guarded(c.Leaders, c.Logger)
	}
	return c, c.Validate()
}

// guarded keeps a policy's panic from ending the process: every candidate would
// meet the same partition in turn. It logs the first.
func guarded(policy fsm.LeaderPolicy, log hclog.Logger) fsm.LeaderPolicy {
	var first sync.Once
	return func(tp cluster.TopicPartition, replicas []cluster.BrokerID) []cluster.BrokerID {
		defer func() {
			if cause := recover(); cause != nil {
				first.Do(func() {
					log.Error("the leader policy panicked; using the assignment's order wherever it does", "partition", tp.String(), "panic", cause)
				})
			}
		}()
		return policy(tp, replicas)
	}
}

// oneAtATime keeps a plan that was asked for in one term from overlapping the next term's.
type oneAtATime struct {
	mu      sync.Mutex
	planner balance.Planner
}

func (o *oneAtATime) Plan(s balance.Snapshot, options balance.Options) (balance.Plan, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.planner.Plan(s, options)
}
