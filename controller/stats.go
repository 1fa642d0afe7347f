package controller

import (
	"maps"
	"sync"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/core"
)

// Stats is a controller's figures at one moment.
type Stats struct {
	// Active says that this node is the controller and that its session is live.
	Active bool
	// Epoch is zero unless Active, as are QueueSize and the Census.
	Epoch     cluster.ControllerEpoch
	QueueSize int
	Census
	// Trouble is what keeps the node from being elected or from writing to the
	// store, such as a full quota. It is nil when nothing does.
	Trouble error

	// The rest count from the node's start.

	// Takeovers is how often it has become the controller.
	Takeovers int64
	// LeaderChanges counts stored changes of a partition's leader, and
	// UncleanElections those that may have lost data.
	LeaderChanges, UncleanElections int64
	// Verdicts counts the verdicts that it has given, or taken over from the last controller.
	Verdicts int64
	// DownSince has each broker that is down and not retired, and since when. It is empty unless
	// the node is the active controller.
	DownSince map[cluster.BrokerID]time.Time
	// Events has the events handled, by kind.
	Events map[string]EventStats
}

// Census counts what the active controller has in its care.
type Census struct {
	Brokers, Topics, Partitions int
	// Offline partitions have no leader, including those that never had one.
	Offline int
	// UnderReplicated partitions have a replica outside the ISR, not counting
	// those that a move is adding.
	UnderReplicated int
	// Imbalanced partitions are not led by their preferred replica.
	Imbalanced int
	// Moving partitions have a running or queued reassignment.
	Moving         int
	TopicsToDelete int
	// Unreadable counts the nodes of the store that are quarantined.
	Unreadable int
	// StalledNodes counts the registered nodes that have taken no update for 2 s.
	StalledNodes int
	// UnreachableNodes counts the registered nodes that a [cluster.Failure] stands against.
	UnreachableNodes int
	// UnderMinimum counts the partitions with fewer replicas in sync than their min.insync.replicas.
	// SharingRack counts those with two replicas in one rack while they lack another.
	UnderMinimum, SharingRack int
	// BalancerMoves counts the balancer's running moves, BalancerQueue those that wait their turn,
	// and BalancerProblems the entries of [cluster.BalancerStatus.Problems].
	BalancerMoves, BalancerQueue, BalancerProblems int
}

// EventStats sums up the events of one kind.
type EventStats struct {
	Count int64
	// Waited is their time in the queue, and Ran the time of their steps.
	Waited, Ran time.Duration
}

// meter carries figures from the event loop to other goroutines.
type meter struct {
	mu    sync.Mutex
	stats Stats
	// term is the present term's figures as they were last added to stats.
	term core.Figures
}

func newMeter() *meter { return &meter{stats: Stats{Events: map[string]EventStats{}}} }

func (m *meter) setTrouble(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stats.Trouble = err
}

// stepped adds a step of the core.
func (m *meter) stepped(out core.Output, waited, ran time.Duration, now core.Figures) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &m.stats
	if !out.Idle {
		e := s.Events[out.Duty]
		if e.Waited, e.Ran = e.Waited+waited, e.Ran+ran; !out.Continued {
			e.Count++
		}
		s.Events[out.Duty] = e
	}
	if now.Active && !m.term.Active {
		s.Takeovers++
	}
	s.LeaderChanges += now.LeaderChanges - m.term.LeaderChanges
	s.UncleanElections += now.UncleanElections - m.term.UncleanElections
	s.DownSince = now.DownSince
	s.Verdicts += now.Verdicts - m.term.Verdicts
	s.Active, s.Epoch, s.QueueSize, s.Census, m.term = now.Active, now.Epoch, now.WaitingRequests, Census(now.Counts), now
}

// endTerm reports whether the node had become the active controller.
func (m *meter) endTerm() (wasActive bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	wasActive = m.term.Active
	m.stats.Active, m.stats.Trouble, m.term = false, nil, core.Figures{}
	return wasActive
}

func (m *meter) snapshot() Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	stats := m.stats
	stats.Events, stats.DownSince = maps.Clone(stats.Events), maps.Clone(stats.DownSince)
	return stats
}
