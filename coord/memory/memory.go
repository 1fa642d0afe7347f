// Package memory is a coordination store inside the process. It is the
// reference for the contract of package coord, and is meant for tests and
// simulations: it starts no goroutines, runs under testing/synctest, and can
// be stopped, frozen and made to expire sessions.
package memory

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/driverkit"
)

// New returns an empty store on a server of its own. To break the server, use
// [NewServer].
func New() *coord.Store { return NewServer().Store() }

// Server holds the nodes and sessions, and has the hooks that break it. It is
// safe for concurrent use.
type Server struct {
	mu       sync.Mutex
	tree     tree
	sessions map[coord.SessionID]*conn
	lastID   coord.SessionID
	watches  driverkit.Watches
	due      []change // to notify once the lock is released
	stopped  bool
	thawed   chan struct{} // nil unless frozen
}

type change struct {
	path string
	how  coord.OpKind
}

// NewServer returns an empty, running server.
func NewServer() *Server {
	return &Server{tree: newTree(), sessions: map[coord.SessionID]*conn{}}
}

// Store returns a new client of the server. Closing it leaves the nodes.
func (s *Server) Store() *coord.Store { return coord.NewStore(driver{s}) }

// Expire ends a session as a timeout would. Its holder finds out with its next
// call or heartbeat.
func (s *Server) Expire(id coord.SessionID) {
	s.mu.Lock()
	defer s.unlock()
	if c := s.sessions[id]; c != nil {
		s.expire(c)
	}
}

// Stop takes the server down, keeping its nodes and sessions. Until Start,
// calls fail with [coord.ErrUnavailable] and no session times out.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.unlock()
	s.stopped = true
}

// Start brings a stopped server back. As after a real restart, each session
// gets a full timeout and every watch fires.
func (s *Server) Start() {
	s.mu.Lock()
	wasStopped := s.stopped
	s.stopped = false
	if wasStopped {
		for _, c := range s.sessions {
			c.touch()
		}
	}
	s.unlock()
	if wasStopped {
		s.watches.NotifyAll()
	}
}

// Freeze halts the server as SIGSTOP would: calls wait, while the sessions'
// time runs on.
func (s *Server) Freeze() {
	s.mu.Lock()
	defer s.unlock()
	if s.thawed == nil {
		s.thawed = make(chan struct{})
	}
}

// Thaw resumes a frozen server. Sessions whose time ran out expire before any
// waiting call is served.
func (s *Server) Thaw() {
	s.mu.Lock()
	defer s.unlock()
	if s.thawed == nil {
		return
	}
	close(s.thawed)
	s.thawed = nil
	for _, id := range slices.Sorted(maps.Keys(s.sessions)) {
		s.expireIfDue(s.sessions[id])
	}
}

// enter takes the lock once the server can answer.
func (s *Server) enter(ctx context.Context) error {
	for {
		s.mu.Lock()
		thawed := s.thawed
		switch {
		case s.stopped:
			s.mu.Unlock()
			return coord.ErrUnavailable
		case thawed == nil:
			return nil
		}
		s.mu.Unlock()
		select {
		case <-thawed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Server) unlock() {
	due := s.due
	s.due = nil
	s.mu.Unlock()
	for _, c := range due {
		s.watches.Changed(c.path, c.how)
	}
}

func (s *Server) expireIfDue(c *conn) {
	if s.sessions[c.id] != nil && !s.stopped && s.thawed == nil && !time.Now().Before(c.deadline) {
		s.expire(c)
	}
}

func (s *Server) expire(c *conn) {
	c.life.Expire()
	c.timer.Stop()
	delete(s.sessions, c.id)
	s.watches.RemoveSession(c.id)
	for _, path := range slices.Sorted(maps.Keys(s.tree.owned[c.id])) {
		s.tree.unlink(path)
		s.due = append(s.due, change{path, coord.OpDelete})
	}
}
