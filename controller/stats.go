package controller

import (
	"maps"
	"sync"
	"time"

	"github.com/regent/regent/cluster"
)

// Stats is a controller's figures at one moment.
type Stats struct {
	// Active says that this node has taken office and that its session is live.
	Active bool
	// Epoch is zero unless Active, as are QueueSize and the Census.
	Epoch     cluster.ControllerEpoch
	QueueSize int
	Census
	// Trouble is what keeps the node from being elected or from writing to the
	// store, such as a full quota. It is nil when nothing does.
	Trouble error

	// The rest count from the node's start.

	// Takeovers is how often it has taken office.
	Takeovers int64
	// LeaderChanges counts stored changes of a partition's leader, and
	// UncleanElections those that may have lost data.
	LeaderChanges, UncleanElections int64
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
	// Unreadable nodes are out of play.
	Unreadable int
}

// EventStats sums up the events of one kind.
type EventStats struct {
	Count int64
	// Waited is their time in the queue, and Ran their time in hand.
	Waited, Ran time.Duration
}

// meter carries figures from the event loop to other goroutines.
type meter struct {
	mu    sync.Mutex
	stats Stats
}

func newMeter() *meter { return &meter{stats: Stats{Events: map[string]EventStats{}}} }

func (m *meter) update(change func(*Stats)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.stats)
}

func (m *meter) setTrouble(err error) { m.update(func(s *Stats) { s.Trouble = err }) }

func (m *meter) resign() { m.update(func(s *Stats) { s.Census, s.Trouble = Census{}, nil }) }

func (m *meter) handled(kind eventKind, waited, ran time.Duration, census Census) {
	m.update(func(s *Stats) {
		e := s.Events[string(kind)]
		s.Events[string(kind)] = EventStats{Count: e.Count + 1, Waited: e.Waited + waited, Ran: e.Ran + ran}
		s.Census = census
	})
}

func (m *meter) snapshot() (stats Stats) {
	m.update(func(s *Stats) {
		stats = *s
		stats.Events = maps.Clone(s.Events)
	})
	return stats
}
