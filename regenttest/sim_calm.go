package regenttest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/invariant"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/metastore"
)

// simRecovery is how long a cluster is given to recover once the faults have stopped.
const simRecovery = 2 * time.Minute

// calm starts every node that is down, and waits for the cluster to recover.
func (s *simRun) calm(ctx context.Context) {
	began := time.Now()
	for pause := time.Second; s.ledger.Violation() == nil; pause += pause / 2 {
		for _, id := range s.everyone {
			s.start(ctx, id, false)
		}
		time.Sleep(pause)
		s.write()
		err := s.recovered(ctx)
		if err == nil {
			return
		}
		if time.Since(began) > simRecovery {
			s.ledger.Failf("no recovery after the faults: %v", err)
		}
	}
}

// recovered makes the cheap checks first.
func (s *simRun) recovered(ctx context.Context) error {
	stored := cluster.Metadata{Controller: s.ledger.Controller(0), Topics: s.ledger.Topics()}
	views := map[cluster.BrokerID]cluster.Metadata{}
	for _, id := range s.everyone {
		node := s.Node(id)
		if node == nil {
			return fmt.Errorf("node %d is not running", id)
		}
		if problem := node.Health().Problem; problem != nil {
			return fmt.Errorf("node %d: %w", id, problem)
		}
		stored.Brokers, views[id] = append(stored.Brokers, cluster.Broker{ID: id}), node.Metadata()
	}
	for _, check := range []func() error{
		func() error { return invariant.Converged(stored, views) },
		s.ledger.Strays,
		func() error { return s.promises.kept(stored.Topics) },
		func() error { return s.nothingLeft(ctx, stored.Topics) },
		func() error { return s.settingsKnown(ctx, stored.Topics) },
		func() error { return s.balancerRests(ctx) },
		func() error { return s.settled(ctx) },
	} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

// nothingLeft checks that the controller has taken up all that was asked by node.
func (s *simRun) nothingLeft(ctx context.Context, topics []cluster.Topic) error {
	paths := []string{layout.PreferredElection}
	if !slices.ContainsFunc(topics, func(t cluster.Topic) bool {
		return slices.ContainsFunc(t.Partitions, func(p cluster.Partition) bool { return p.Moving() })
	}) {
		markers, err := s.hand.Children(ctx, layout.DeleteTopics)
		if err != nil || len(markers) > 0 {
			return fmt.Errorf("deletions are left: %v (%w)", markers, err)
		}
		paths = append(paths, layout.ReassignPartitions)
	}
	nodes, err := s.hand.GetMany(ctx, paths)
	for i, node := range nodes {
		if node.Exists {
			return fmt.Errorf("%s is left: %s", paths[i], node.Data)
		}
	}
	return err
}

func (s *simRun) settingsKnown(ctx context.Context, topics []cluster.Topic) error {
	for _, t := range topics {
		entity := cluster.Entity{Type: cluster.TopicEntity, Name: t.Name}
		stored, err := metastore.On(s.hand).Settings(ctx, entity)
		if err != nil {
			return err
		}
		want := stored[0].Settings
		if err := stored[0].Err; err != nil {
			return err
		}
		for _, id := range t.Partitions[0].Replicas {
			if got := s.Node(id).Settings(entity); t.Partitions[0].HasState() && !maps.Equal(got, want) {
				return fmt.Errorf("node %d has the settings of %s as %v, not %v", id, t.Name, got, want)
			}
		}
	}
	return nil
}

// simPromises is what the cluster's answers have bound it to.
type simPromises struct {
	// movesVoid says that no move is promised: a broker was retired, which cancels those that lead
	// to it, or the balancer is on.
	movesVoid atomic.Bool

	mu     sync.Mutex
	checks []func([]cluster.Topic) error
	moves  map[cluster.TopicPartition][]*simMove
	blocks [][2]int64 // of producer ids
}

func (p *simPromises) add(check func([]cluster.Topic) error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.checks = append(p.checks, check)
}

// about adds a promise that holds for as long as a topic exists.
func (p *simPromises) about(id cluster.TopicID, kept func(cluster.Topic) bool, what string) {
	p.add(func(topics []cluster.Topic) error {
		for _, t := range topics {
			if t.ID == id && !kept(t) {
				return fmt.Errorf("accepted work was not done in topic %s: %s", t.Name, what)
			}
		}
		return nil
	})
}

// kept is called once all actions have ended.
func (p *simPromises) kept(topics []cluster.Topic) error {
	for _, check := range p.checks {
		if err := check(topics); err != nil {
			return err
		}
	}
	return nil
}

// claimIDs reports false if the block overlaps an earlier one.
func (p *simPromises) claimIDs(first, end int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	taken := slices.ContainsFunc(p.blocks, func(b [2]int64) bool { return first < b[1] && b[0] < end })
	p.blocks = append(p.blocks, [2]int64{first, end})
	return !taken
}

// simMove is one attempt to move a partition. It is disputed if another may have
// taken effect after it.
type simMove struct {
	promises        *simPromises
	ended, disputed bool
}

func (p *simPromises) beginMove(tp cluster.TopicPartition) *simMove {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := &simMove{promises: p}
	for _, earlier := range p.moves[tp] {
		earlier.disputed, m.disputed = true, m.disputed || !earlier.ended
	}
	if p.moves == nil {
		p.moves = map[cluster.TopicPartition][]*simMove{}
	}
	p.moves[tp] = append(p.moves[tp], m)
	return m
}

func (m *simMove) end() {
	m.promises.mu.Lock()
	defer m.promises.mu.Unlock()
	m.ended = true
}

func (m *simMove) undisputed() bool { return !m.disputed && !m.promises.movesVoid.Load() }
