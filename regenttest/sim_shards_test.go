package regenttest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/regenttest/internal/audit"
)

// The shards of two topics, one with a lease, run under the simulation's faults. Every fourth seed has
// only planned changes, and there no two owners may ever work at once.
func TestSimulationOfShards(t *testing.T) {
	simulate(t, Simulation{Seeds: 20}, playShards)
}

const (
	simShards         = 7
	simLease          = 2 * time.Second
	simReleaseTimeout = 3 * time.Second
)

var simShardTopics = []cluster.NewTopic{
	{Name: "fenced", Partitions: simShards, SingleOwner: &cluster.SingleOwner{ReleaseTimeout: simReleaseTimeout}},
	{Name: "leased", Partitions: simShards, SingleOwner: &cluster.SingleOwner{ReleaseTimeout: simReleaseTimeout, Lease: simLease}},
}

// shardRun is one seed's cluster, and the record of who works on what.
type shardRun struct {
	*simRun
	planned bool

	mu      sync.Mutex
	tokens  map[shardToken]*process
	working []*shardWork
}

type shardToken struct {
	topic cluster.TopicID
	shard cluster.PartitionID
	token cluster.LeaderEpoch
}

type shardWork struct {
	*broker.Change
	role context.Context
	by   *process
}

func playShards(t *testing.T, seed uint64) *audit.Ledger {
	r := rand.New(rand.NewPCG(seed, 1))
	s := &shardRun{simRun: &simRun{simShape: drawShape(r), base: memory.New()}, planned: seed%4 == 0, tokens: map[shardToken]*process{}}
	s.options.Balancer, s.startNode = cluster.BalancerPolicy{Mode: cluster.BalancerOff, Interval: time.Second, MaxMoves: 3, MaxMovesPerBroker: 2}, s.launchOwner
	s.ledger = audit.New(seed, s.latency, nil)
	s.ledger.Notef("shape: nodes %v, latency %v, %d%% of writes unknown, only planned changes %t", s.everyone, s.latency, s.lossy, s.planned)
	defer func() { _ = s.base.Close() }()
	var err error
	if s.hand, err = s.base.Connect(t.Context(), coord.SessionConfig{Timeout: time.Hour}); err == nil {
		s.Cluster, err = New(t.Context(), Config{Store: s.base, Logger: s.ledger.Logger(), Patience: simPatience, DetectFailures: seed%3 != 0, Deltas: seed%5 != 0})
	}
	if err != nil {
		t.Fatal(err)
	}
	s.storm(t.Context(), seed, r)
	s.calm(t.Context())
	if err := s.Close(); err != nil {
		t.Error(err)
	}
	time.Sleep(time.Minute) // for messages on their way
	return s.ledger
}

func (s *shardRun) storm(ctx context.Context, seed uint64, r *rand.Rand) {
	var stop context.CancelFunc
	s.stormy, stop = context.WithCancel(ctx)
	s.InterceptWrites(s.fate)
	for _, id := range s.everyone {
		s.tasks.Go(func() { s.start(ctx, id, false) })
	}
	s.tasks.Go(func() {
		for ; s.stormy.Err() == nil; time.Sleep(simLease / 20) {
			s.mu.Lock()
			s.checkLeases()
			s.mu.Unlock()
		}
	})
	time.Sleep(100 * s.latency)
	s.create(ctx)
	menu := []simAction{s.moveShard, s.moveShard, s.roll}
	if !s.planned {
		menu = append(menu, s.recreate, s.failShard, (*simRun).depose, (*simRun).unregister, (*simRun).restart, (*simRun).restart, (*simRun).pause,
			(*simRun).expire, (*simRun).outage, (*simRun).breakLink, (*simRun).breakLink, (*simRun).setTrap, (*simRun).setTrap)
	}
	for step := 0; step < s.steps && s.ledger.Violation() == nil; step++ {
		action := pick(r, menu...)
		s.tasks.Go(func() { action(s.simRun, ctx, rand.New(rand.NewPCG(seed, uint64(step+2)))) })
		time.Sleep(span(r, simSession))
	}
	s.ledger.Notef("the faults stop")
	stop()
	s.tasks.Wait()
}

// create leaves it to a later call if it fails under the faults.
func (s *shardRun) create(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, simSession)
	defer cancel()
	for _, t := range simShardTopics {
		_, _ = s.client.CreateTopic(ctx, t)
	}
}

func (s *shardRun) recreate(_ *simRun, ctx context.Context, r *rand.Rand) {
	ctx, cancel := context.WithTimeout(ctx, 3*simSession)
	defer cancel()
	t, err := s.client.DeleteTopic(ctx, pick(r, simShardTopics...).Name)
	if s.ledger.Notef("ACTION delete %s: %v", t.Name, err); err == nil && s.client.AwaitDeletion(ctx, t) == nil {
		s.create(ctx)
	}
}

func anyShard(r *rand.Rand) cluster.TopicPartition {
	return cluster.TopicPartition{Topic: pick(r, simShardTopics...).Name, Partition: cluster.PartitionID(r.IntN(simShards))}
}

// moveShard moves one, and may change its mind in the middle.
func (s *shardRun) moveShard(_ *simRun, ctx context.Context, r *rand.Rand) {
	ctx, cancel := context.WithTimeout(ctx, simSession)
	defer cancel()
	shard := anyShard(r)
	for range 1 + r.IntN(3) {
		move := cluster.Move{TopicPartition: shard, Replicas: pick(r, nil, []cluster.BrokerID{pick(r, s.brokers...)}, []cluster.BrokerID{pick(r, s.brokers...)})}
		conn, err := s.network.Dial(ctx, simAddress(s.controllerID()))
		if err == nil {
			_, err = conn.Call(ctx, &cluster.ReassignRequest{Moves: []cluster.Move{move}})
			err = errors.Join(err, conn.Close())
		}
		s.ledger.Notef("ACTION move %v to %v: %v", shard, move.Replicas, err)
		time.Sleep(span(r, time.Second))
	}
}

func (s *shardRun) controllerID() cluster.BrokerID {
	id, _, _ := s.awake().active()
	return id
}

func (s *shardRun) roll(_ *simRun, ctx context.Context, r *rand.Rand) {
	id := pick(r, s.everyone...)
	_, err := s.Shutdown(ctx, id)
	s.ledger.Notef("ACTION shut down %d: %v", id, err)
	s.last(span(r, simSession))
	s.start(ctx, id, false)
}

func (s *shardRun) failShard(_ *simRun, _ context.Context, r *rand.Rand) {
	if node := s.Node(pick(r, s.brokers...)); node != nil {
		shard := anyShard(r)
		s.ledger.Notef("FAULT %v fails on %d", shard, node.ID())
		node.ReportFailed(shard, errors.New("its database refuses"))
		s.last(span(r, 2*simSession))
		node.ReportHealthy(shard)
	}
}

func (s *shardRun) launchOwner(ctx context.Context, p *process) error {
	cfg := regent.Config{
		ID: p.id, Listen: simAddress(p.id), SessionTimeout: simSession, FailAfter: simFailAfter, Controller: s.options, Role: regent.RoleController,
		Logger: s.cfg.Logger.Named(fmt.Sprint(p.id)), Random: &simRandom{source: rand.NewPCG(s.ledger.Draw(p.id, "random"), 0)},
	}
	if p.id < FirstController {
		cfg.Role, cfg.Handler = regent.RoleBoth, broker.HandlerFunc(func(_ context.Context, u broker.Update) {
			for _, c := range u.Changes {
				if c.Kind == broker.Lead {
					c.Go(func(role context.Context, ready func()) error {
						ready()
						s.work(&shardWork{c, role, p})
						return nil
					})
				}
			}
		})
	}
	return s.launch(ctx, p, s.base, cfg)
}

// work flushes once its role has ended: in time if changes are planned, and otherwise perhaps too late.
func (s *shardRun) work(w *shardWork) {
	if !s.begin(w) {
		return
	}
	<-w.role.Done()
	longest := simReleaseTimeout / 4
	if !s.planned && s.ledger.Draw(w.by.id, "slow")%8 == 0 {
		longest = 3 * simReleaseTimeout
	}
	select {
	case <-time.After(time.Duration(s.ledger.Draw(w.by.id, w.String()) % uint64(longest))):
	case <-w.by.Died():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger.Notef("work  of %d on %v with token %d has returned", w.by.id, w.TopicPartition, w.LeaderEpoch)
	s.working = slices.DeleteFunc(s.working, func(other *shardWork) bool { return other == w })
}

func (s *shardRun) begin(w *shardWork) (alive bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if closed(w.by.Died()) {
		return false
	}
	s.ledger.Notef("work  of %d on %v with token %d begins", w.by.id, w.TopicPartition, w.LeaderEpoch)
	token := shardToken{w.TopicID, w.Partition, w.LeaderEpoch}
	if first := s.tokens[token]; first != nil && first != w.by {
		s.ledger.Failf("a token has two owners: token %d of %v, on two processes of nodes %d and %d", w.LeaderEpoch, w.TopicPartition, first.id, w.by.id)
	}
	for _, other := range s.rivals(w) {
		if s.planned {
			s.ledger.Failf("two owners overlap in a planned move: nodes %d and %d work on %v", other.by.id, w.by.id, w.TopicPartition)
		} else if w.Topic == "leased" && other.role.Err() == nil {
			s.ledger.Failf("a successor began before the last role had ended: nodes %d and %d on %v", other.by.id, w.by.id, w.TopicPartition)
		}
	}
	s.tokens[token], s.working = w.by, append(s.working, w)
	s.checkLeases()
	return true
}

// rivals returns the other living processes' work on a shard of that name.
func (s *shardRun) rivals(w *shardWork) []*shardWork {
	return slices.DeleteFunc(slices.Clone(s.working), func(other *shardWork) bool {
		return other.by == w.by || other.TopicPartition != w.TopicPartition || closed(other.by.Died())
	})
}

func (s *shardRun) checkLeases() {
	for _, w := range s.working {
		if w.Topic != "leased" || !w.Held() || closed(w.by.Died()) {
			continue
		}
		for _, other := range s.rivals(w) {
			if other.Held() {
				s.ledger.Failf("an instant has two owners: nodes %d and %d hold %v under a lease", other.by.id, w.by.id, w.TopicPartition)
			}
		}
	}
}

// calm allows for a node that has failed often, which is given no shard for up to ten minutes.
func (s *shardRun) calm(ctx context.Context) {
	began := time.Now()
	for pause := time.Second; s.ledger.Violation() == nil; pause += pause / 2 {
		for _, id := range s.everyone {
			s.start(ctx, id, false)
		}
		s.create(ctx)
		time.Sleep(pause)
		err := s.settled(ctx)
		if err == nil {
			if err = s.spread(ctx); err == nil {
				return
			}
		}
		if time.Since(began) > 12*time.Minute {
			s.ledger.Failf("no recovery after the faults: %v", err)
		}
	}
}

// spread checks that each shard's stored owner, and nobody else, works on it, and that the counts are even.
func (s *shardRun) spread(ctx context.Context) error {
	d, err := s.client.Describe(ctx)
	if err != nil {
		return err
	}
	stored, counts := map[shardToken]cluster.BrokerID{}, map[cluster.BrokerID]int{}
	for _, t := range d.Topics {
		for _, p := range t.Partitions {
			stored[shardToken{t.ID, p.ID, p.LeaderEpoch}] = p.Leader
		}
	}
	for _, id := range s.brokers {
		counts[id] = 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.working {
		token := shardToken{w.TopicID, w.Partition, w.LeaderEpoch}
		if owner, found := stored[token]; !found || owner != w.by.id || !w.Held() {
			return fmt.Errorf("node %d works on %v with token %d", w.by.id, w.TopicPartition, w.LeaderEpoch)
		}
		delete(stored, token)
		counts[w.by.id]++
	}
	all := slices.Collect(maps.Values(counts))
	if len(s.working) != len(simShardTopics)*simShards || slices.Max(all) > slices.Min(all)+1 {
		return fmt.Errorf("the nodes work on %v shards, and nobody on %v", counts, stored)
	}
	return nil
}
