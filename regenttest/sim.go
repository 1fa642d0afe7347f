package regenttest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/controller"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/regenttest/internal/audit"
)

const (
	simSeedsVariable = "REGENT_SEEDS"
	simKeepVariable  = "REGENT_KEEP"
	simSession       = 3 * time.Second
	simFailAfter     = 1200 * time.Millisecond
	simPatience      = 40 * time.Second
	simMaxFailures   = 10
)

// Simulation says what [Simulate] runs.
type Simulation struct {
	// Seeds is how many to run, from 1. The default is 200. The environment variable
	// REGENT_SEEDS overrides it with one seed, such as 17, or a range, such as 1-5000.
	Seeds int
	// Handler, if set, is called once for each seed, on its virtual time, and returns
	// what makes the handler for each start of a broker. A broker keeps its storage id
	// until it loses its disk. The handler must bring followers into the ISR; one that
	// leaves that to [broker.Dataless] calls it from its own Handle.
	Handler func(t *testing.T) func(cluster.BrokerID, cluster.StorageID) broker.Handler
	// DetectFailures has the nodes of every second seed judge each other by heartbeats.
	DetectFailures bool
	// Deltas is as in [Config], for four seeds in five.
	Deltas bool
	// Balancer has the balancer on in every third seed, with drains and pins among the actions.
	Balancer bool
	// Layout is as in [Config].
	Layout cluster.Layout
}

// Simulate runs real nodes on a memory store and virtual time, under the operator
// actions and faults that each seed picks, and checks Regent's guarantees at every
// write, request and role. Seeds are subtests, and several run at once. A failure
// logs its seed and a timeline, and the tenth ends the run. If the environment variable
// REGENT_KEEP names a folder, each such timeline is saved there too.
//
// A seed fixes the actions and faults, but not how Go schedules goroutines that are
// ready at the same instant, so a failure may need several runs to show again.
func Simulate(t *testing.T, sim Simulation) { simulate(t, sim, sim.play) }

// simPlay runs one seed, and returns its record.
type simPlay func(t *testing.T, seed uint64) *audit.Ledger

func simulate(t *testing.T, sim Simulation, play simPlay) {
	first, last, err := sim.seeds(os.Getenv(simSeedsVariable))
	if err != nil {
		t.Fatal(err)
	}
	var taken, failures atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for failures.Load() < simMaxFailures {
				seed := first + uint64(taken.Add(1)) - 1
				if seed > last {
					return
				}
				if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { play.run(t, seed) }) }) {
					failures.Add(1)
				}
			}
		})
	}
	workers.Wait()
}

func (sim Simulation) seeds(override string) (first, last uint64, err error) {
	switch {
	case sim.Seeds < 0:
		return 0, 0, fmt.Errorf("cannot run %d seeds", sim.Seeds)
	case override == "" && sim.Seeds == 0:
		return 1, 200, nil
	case override == "":
		return 1, uint64(sim.Seeds), nil
	}
	from, to, isRange := strings.Cut(override, "-")
	if !isRange {
		to = from
	}
	if first, err = strconv.ParseUint(from, 10, 48); err == nil {
		last, err = strconv.ParseUint(to, 10, 48)
	}
	if err != nil || last < first {
		return 0, 0, fmt.Errorf("%s is %q, and neither a seed such as 17 nor a range such as 1-5000", simSeedsVariable, override)
	}
	return first, last, nil
}

func (play simPlay) run(t *testing.T, seed uint64) {
	ledger := play(t, seed)
	if ledger.Violation() == nil {
		return
	}
	history := fmt.Sprintf("seed %d: %v\nrun it again with %s=%d\ntimeline:\n%s", seed, ledger.Violation(), simSeedsVariable, seed, &ledger.Timeline)
	t.Error(history)
	if dir := os.Getenv(simKeepVariable); dir != "" {
		if err := keepHistory(dir, seed, history); err != nil {
			t.Error(err)
		}
	}
}

// keepHistory never replaces a file, since a seed may fail in more than one way.
func keepHistory(dir string, seed uint64, history string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, fmt.Sprintf("seed-%d-*.txt", seed))
	if err != nil {
		return err
	}
	_, err = file.WriteString(history)
	return errors.Join(err, file.Close())
}

// simRun is one seed's cluster.
type simRun struct {
	*Cluster
	simShape
	ledger  *audit.Ledger
	base    *coord.Store
	hand    *coord.Session // the operator's
	service func(cluster.BrokerID, cluster.StorageID) broker.Handler
	// startNode, if set, launches each run of a node, in place of the replicated service.
	startNode func(context.Context, *process) error
	// stormy ends when the faults do; tasks are the actions that have not ended.
	stormy   context.Context
	tasks    sync.WaitGroup
	trap     atomic.Pointer[simTrap]
	promises simPromises
}

// simShape is what a seed fixes before its first step.
type simShape struct {
	brokers, everyone []cluster.BrokerID
	options           controller.Options
	latency           time.Duration
	// lossy is the share of all writes, in a hundred, whose outcome is unknown.
	lossy uint64
	steps int
}

func drawShape(r *rand.Rand) (s simShape) {
	for id := range cluster.BrokerID(pick(r, 2, 3, 3, 3, 4, 4, 5)) {
		s.brokers, s.everyone = append(s.brokers, 1+id), append(s.everyone, 1+id)
	}
	for id := range cluster.BrokerID(pick(r, 0, 0, 0, 1, 2)) {
		s.everyone = append(s.everyone, FirstController+id)
	}
	s.options = controller.Options{
		MaxBatch: pick(r, 0, 0, 1, 2), UncleanElection: r.IntN(12) == 0,
		DisableAutoRebalance: r.IntN(3) == 0, RebalanceInterval: pick(r, 4*time.Second, time.Minute),
	}
	s.latency = pick(r, time.Millisecond, 4*time.Millisecond, 15*time.Millisecond)
	s.lossy, s.steps = pick[uint64](r, 0, 0, 3, 15), 10+r.IntN(25)
	return s
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// span draws a time: as often one within an exchange of messages as a long one.
func span(r *rand.Rand, longest time.Duration) time.Duration {
	return 1 + time.Duration(r.Int64N(int64(pick(r, longest/200, longest/20, longest/4, longest))))
}

func (sim Simulation) play(t *testing.T, seed uint64) *audit.Ledger {
	r := rand.New(rand.NewPCG(seed, 0))
	s := &simRun{simShape: drawShape(r), base: memory.New()}
	detect := sim.DetectFailures && seed%2 == 1
	if sim.Balancer && seed%3 == 0 {
		s.options.Balancer, s.options.Grace = simPolicy, simSession/3
		s.promises.movesVoid.Store(true) // The balancer may move on what an operator has moved.
	}
	s.ledger = audit.New(seed, s.latency, func(topic string) bool { return s.options.UncleanElection || topic == simRiskyTopic })
	s.ledger.Notef("shape: nodes %v, latency %v, %d%% of writes unknown, heartbeats %t, options %+v", s.everyone, s.latency, s.lossy, detect, s.options)
	if sim.Handler != nil {
		s.service = sim.Handler(t)
	}
	defer func() { _ = s.base.Close() }() // a memory store has nothing to fail at
	store := s.ledger.Store(s.base, audit.Operator)
	var err error
	if s.hand, err = store.Connect(t.Context(), coord.SessionConfig{Timeout: time.Hour}); err == nil {
		s.Cluster, err = New(t.Context(), Config{Store: store, Layout: sim.Layout, Logger: s.ledger.Logger(), Patience: simPatience, DetectFailures: detect, Deltas: sim.Deltas && seed%5 != 0})
	}
	if err != nil {
		t.Fatal(err)
	}
	s.storm(t.Context(), seed, r)
	s.calm(t.Context())
	if err := s.Close(); err != nil {
		t.Error(err)
	}
	time.Sleep(time.Minute) // for messages on their way, which nobody waits for
	return s.ledger
}

// storm starts the nodes, takes the seed's steps and then ends all faults.
func (s *simRun) storm(ctx context.Context, seed uint64, r *rand.Rand) {
	var stop context.CancelFunc
	s.stormy, stop = context.WithCancel(ctx)
	s.InterceptWrites(s.fate)
	for _, id := range s.everyone {
		s.tasks.Go(func() { s.start(ctx, id, false) })
	}
	time.Sleep(100 * s.latency)
	// A seed that leaves most actions out goes deeper into the rest.
	var menu []simAction
	for share := pick(r, 3, 5, 8); len(menu) < 3; {
		for _, action := range simActions {
			if r.IntN(10) < share {
				menu = append(menu, action)
			}
		}
	}
	if s.options.Balancer == simPolicy {
		menu = append(menu, simBalancerActions...)
	}
	for step := 0; step < s.steps && s.ledger.Violation() == nil; step++ {
		action := pick(r, menu...)
		if step == 0 || len(s.ledger.Topics()) == 0 && step%2 == 0 {
			action = (*simRun).createTopic
		}
		s.tasks.Go(func() { action(s, ctx, rand.New(rand.NewPCG(seed, uint64(step+1)))) })
		time.Sleep(span(r, simSession/2))
		s.write()
	}
	s.ledger.Notef("the faults stop")
	stop()
	s.tasks.Wait()
}

func (s *simRun) write() {
	if s.service == nil {
		synctest.Wait()
		s.ledger.Write()
	}
}

// start runs a node again, unless it is running. A start may fail under faults.
func (s *simRun) start(ctx context.Context, id cluster.BrokerID, wipe bool) {
	s.checkAlive(id)
	p, err := s.admit(id)
	if err != nil {
		return
	}
	if s.startNode != nil {
		s.ledger.Notef("start %d: %v", id, s.startNode(ctx, p))
		return
	}
	watched := s.ledger.Launch(id, p, func() *broker.Member {
		if node := p.node.Load(); node != nil {
			return node.Member
		}
		return nil
	}, wipe)
	cfg := regent.Config{
		ID: id, Listen: simAddress(id), SessionTimeout: simSession, FailAfter: simFailAfter, Controller: s.options, Role: regent.RoleController,
		Transport: watched.Transport(s.network), Logger: s.cfg.Logger.Named(fmt.Sprint(id)),
		Random: &simRandom{source: rand.NewPCG(s.ledger.Draw(id, "random"), 0)},
	}
	if id < FirstController {
		if cfg.Role = regent.RoleBoth; len(s.everyone) > len(s.brokers) {
			cfg.Role = regent.RoleBroker
		}
		cfg.StorageID, cfg.ClusterID, cfg.Replicas = watched.Storage()
		if s.options.Balancer == simPolicy {
			cfg.Rack, cfg.Capacity = fmt.Sprint("rack-", id%3), float64(1+id%2)
		}
		var service broker.Handler
		if s.service != nil {
			service = s.service(id, cfg.StorageID)
		}
		cfg.Handler = watched.Handler(service)
	}
	s.ledger.Notef("start %d on %q", id, cfg.StorageID)
	if err := s.launch(ctx, p, s.ledger.Store(s.base, id), cfg); err != nil {
		s.ledger.Notef("start %d failed: %v", id, err)
	}
}

// checkAlive fails the run if a node has stopped by itself: no fault calls for that.
func (s *simRun) checkAlive(id cluster.BrokerID) {
	if found, err := s.find(id); err == nil && !closed(found[0].Died()) {
		if node := found[0].node.Load(); node != nil && node.Err() != nil {
			s.ledger.Failf("node %d stopped by itself: %v", id, node.Err())
		}
	}
}

// simAddress is the same for each run of a node, so that it gets what was meant for the last.
func simAddress(id cluster.BrokerID) string { return fmt.Sprintf("node-%d:9092", id) }

// simRandom is a node's seeded source of ids.
type simRandom struct {
	mu     sync.Mutex
	source rand.Source
}

func (r *simRandom) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range p {
		p[i] = byte(r.source.Uint64())
	}
	return len(p), nil
}
