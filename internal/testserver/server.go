// Package testserver starts real ZooKeeper, etcd and PostgreSQL servers for tests, alone or as an
// ensemble, and crashes, restarts, freezes and isolates them.
//
// Each server is a child process on a loopback port with a temporary folder. Neither outlives
// the test binary, however it ends, so no TestMain is needed. The etcd process is the embedded
// server, built without the race detector.
package testserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/internal/faultproxy"
)

// patience bounds every wait for a server. It is long because machines are busy.
const patience = 3 * time.Minute

// Kind is a store, spelt as its URL scheme.
type Kind string

// The real stores.
const (
	ZooKeeper Kind = "zk"
	Etcd      Kind = "etcd"
	Postgres  Kind = "postgres"
)

// Kinds lists the real stores, for tests that run on each.
func Kinds() []Kind { return []Kind{ZooKeeper, Etcd, Postgres} }

// Options adjusts a server. The zero value is one plain server.
type Options struct {
	// Members is the number of servers; 0 means 1. PostgreSQL takes 2 at most: a primary and a
	// synchronous standby, which [Server.Leader] promotes if the primary is out.
	Members int
	// Partitionable puts proxies on the links between the members, for [Server.Isolate].
	Partitionable bool
	// Settings are further zoo.cfg or postgresql.conf entries, or etcd flags without their dashes.
	Settings map[string]string
	// TLS makes the client addresses speak TLS.
	TLS *TLS
	// FullJIT gives ZooKeeper the optimising compiler and a large heap, for benchmarks.
	FullJIT bool
	// EtcdBinary is the path of an etcd to run instead of the embedded one.
	EtcdBinary string
	// PostgresEnv has further NAME=VALUE entries for PostgreSQL's environment.
	PostgresEnv []string
}

// TLS holds a server's PEM files. ZooKeeper needs the key in PKCS #8 form.
type TLS struct {
	CertFile, KeyFile string
	// ClientCAFile, if set, makes the server demand client certificates signed by it.
	ClientCAFile string
	// Client is how this package connects, to probe the server and to open stores.
	Client *tls.Config
}

// flavour is what differs between the stores.
type flavour interface {
	// command prepares the member's folder and returns what runs it.
	command(s *Server, m *member) (*exec.Cmd, error)
	// probe fails unless the member is serving.
	probe(ctx context.Context, s *Server, m *member) (status, error)
	// peerRoutes listens for the connections that one member opens to another.
	peerRoutes(from, to peer) ([]faultproxy.Route, error)
}

// flavour returns nil for an unknown store.
func (k Kind) flavour() flavour {
	return map[Kind]flavour{ZooKeeper: zookeeperFlavour{}, Etcd: etcdFlavour{}, Postgres: new(postgresFlavour)}[k]
}

type status struct {
	leader  bool
	version string
}

type member struct {
	index int
	dir   string
	// client is the address for clients; ZooKeeper alone uses election and plain.
	client, peer, election, plain string
	// proxies has the addresses that lead to each other member, if the server is partitionable.
	proxies [][]string

	proc     *process // nil while crashed; guarded by Server.mu
	frozen   bool
	isolated bool
}

// Server is one store: a single process or an ensemble. Its methods are safe for concurrent use.
// Those that take members act on the members with these indexes, or on all if none is given.
type Server struct {
	kind    Kind
	opts    Options
	flavour flavour
	members []*member
	version string
	roots   atomic.Int64

	mu      sync.Mutex
	cleanup []func()
	network *network // nil unless partitionable
}

// Start runs a server of the test's own, until the test ends.
func Start(t testing.TB, kind Kind, opts Options) *Server {
	t.Helper()
	s, err := Launch(kind, opts)
	require.NoError(t, err)
	t.Cleanup(s.Stop)
	return s
}

var shared = map[Kind]func() (*Server, error){
	ZooKeeper: sync.OnceValues(func() (*Server, error) { return Launch(ZooKeeper, Options{}) }),
	Etcd:      sync.OnceValues(func() (*Server, error) { return Launch(Etcd, Options{}) }),
	Postgres:  sync.OnceValues(func() (*Server, error) { return Launch(Postgres, Options{}) }),
}

// Shared returns the test binary's one server of this kind, started on first use. Tests keep
// apart by using fresh roots; one that crashes or freezes its server must Start its own.
// Do not call it first from inside a synctest bubble.
func Shared(t testing.TB, kind Kind) *Server {
	t.Helper()
	s, err := shared[kind]()
	require.NoError(t, err)
	return s
}

// Launch is Start without a test. The caller stops the server.
func Launch(kind Kind, opts Options) (*Server, error) {
	s := &Server{kind: kind, opts: opts}
	if err := s.launch(); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Server) launch() error {
	if s.flavour = s.kind.flavour(); s.flavour == nil {
		return fmt.Errorf("unknown store %q", s.kind)
	}
	dir, remove, err := tempDir("regent-" + string(s.kind) + "-")
	if err != nil {
		return err
	}
	s.cleanup = append(s.cleanup, remove)
	for i := range cmp.Or(s.opts.Members, 1) {
		m := &member{index: i, dir: filepath.Join(dir, fmt.Sprint(i))}
		for _, addr := range []*string{&m.client, &m.peer, &m.election, &m.plain} {
			var release func()
			if *addr, release, err = ReserveAddr(); err != nil {
				return err
			}
			s.cleanup = append(s.cleanup, release)
		}
		if err := os.Mkdir(m.dir, 0o700); err != nil {
			return err
		}
		s.members = append(s.members, m)
	}
	if err := s.startNetwork(); err != nil {
		return err
	}
	if err := s.Restart(); err != nil {
		return err
	}
	return poll(func(ctx context.Context) error {
		st, err := s.flavour.probe(ctx, s, s.members[0])
		s.version = st.version
		return err
	})
}

// Stop kills the server for good and removes its data.
func (s *Server) Stop() {
	s.Crash()
	s.mu.Lock()
	cleanup := s.cleanup
	s.cleanup = nil
	s.mu.Unlock()
	for _, f := range cleanup {
		f()
	}
}

// Kind says which store this is.
func (s *Server) Kind() Kind { return s.kind }

// String names the set-up, such as "ZooKeeper 3.8.0, 3 servers".
func (s *Server) String() string {
	name := map[Kind]string{ZooKeeper: "ZooKeeper", Etcd: "etcd", Postgres: "PostgreSQL"}[s.kind] + " " + s.version
	if len(s.members) == 1 {
		return name + ", 1 server"
	}
	return fmt.Sprintf("%s, %d servers", name, len(s.members))
}

// Addrs returns each member's HOST:PORT for clients. They stay the same across restarts.
func (s *Server) Addrs() []string {
	addrs := make([]string, len(s.members))
	for i, m := range s.members {
		addrs[i] = m.client
	}
	return addrs
}

// Dir is a member's folder; its data is in the subfolder "data".
func (s *Server) Dir(member int) string { return s.members[member].dir }

// FreshRoot returns a root that this server has not handed out before.
func (s *Server) FreshRoot() string { return fmt.Sprintf("/test-%d", s.roots.Add(1)) }

// URL returns a store URL on a fresh root.
func (s *Server) URL() string { return s.URLAt(s.FreshRoot()) }

// URLAt returns the store URL of a root such as "/orders".
func (s *Server) URLAt(root string) string { return s.URLVia(s.Addrs(), root) }

// URLVia is URLAt for a server that is reached at the given addresses, such as a proxy's.
func (s *Server) URLVia(addrs []string, root string) string {
	if s.kind == Postgres {
		return PostgresURL(addrs, root)
	}
	return string(s.kind) + "://" + strings.Join(addrs, ",") + root
}

// each calls f, under the lock, for the chosen members.
func (s *Server) each(indexes []int, f func(*member)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.members {
		if len(indexes) == 0 || slices.Contains(indexes, m.index) {
			f(m)
		}
	}
}

// Crash sends SIGKILL and waits for the processes to end.
func (s *Server) Crash(members ...int) {
	var dying []*process
	s.each(members, func(m *member) {
		if m.proc != nil {
			m.proc.signal(syscall.SIGKILL)
			dying = append(dying, m.proc)
			m.proc, m.frozen = nil, false
		}
	})
	for _, p := range dying {
		<-p.exited
	}
}

// Freeze sends SIGSTOP.
func (s *Server) Freeze(members ...int) { s.setFrozen(members, true, syscall.SIGSTOP) }

// Thaw sends SIGCONT.
func (s *Server) Thaw(members ...int) { s.setFrozen(members, false, syscall.SIGCONT) }

func (s *Server) setFrozen(members []int, frozen bool, sig syscall.Signal) {
	s.each(members, func(m *member) {
		if m.proc != nil {
			m.proc.signal(sig)
			m.frozen = frozen
		}
	})
}

// Restart starts crashed members on their old data and ports. If that makes a quorum, it waits
// until every running member serves.
func (s *Server) Restart(members ...int) error {
	err := s.start(members...)
	if err != nil || 2*len(s.running()) <= len(s.members) {
		return err
	}
	_, err = s.Leader()
	return err
}

func (s *Server) start(members ...int) (err error) {
	s.each(members, func(m *member) {
		if m.proc != nil || err != nil {
			return
		}
		var cmd *exec.Cmd
		if cmd, err = s.flavour.command(s, m); err == nil {
			cmd.Dir = cmp.Or(cmd.Dir, m.dir)
			m.proc, err = spawn(cmd, filepath.Join(m.dir, "log"))
		}
		if err == nil {
			m.proc.family = s.kind == Postgres
		}
	})
	return err
}

// running returns the members that should serve: those that are not crashed, frozen or isolated.
func (s *Server) running() map[*member]*process {
	procs := map[*member]*process{}
	s.each(nil, func(m *member) {
		if m.proc != nil && !m.frozen && !m.isolated {
			procs[m] = m.proc
		}
	})
	return procs
}

// Leader waits until every running member serves and one of them leads, and returns its index.
func (s *Server) Leader() (int, error) {
	if postgres, ok := s.flavour.(*postgresFlavour); ok {
		if err := postgres.manage(s); err != nil {
			return 0, err
		}
	}
	var leaders []int
	err := poll(func(ctx context.Context) error {
		leaders = nil
		for m, p := range s.running() {
			st, err := s.flavour.probe(ctx, s, m)
			if err != nil {
				return p.explain(fmt.Errorf("%s server on %s: %w", s.kind, m.client, err))
			}
			if st.leader {
				leaders = append(leaders, m.index)
			}
		}
		if len(leaders) != 1 {
			return fmt.Errorf("%s has %d leaders", s.kind, len(leaders))
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return leaders[0], nil
}

// KillLeader crashes the leader and returns its index, without waiting for the next one.
func (s *Server) KillLeader() (int, error) {
	leader, err := s.Leader()
	if err == nil {
		s.Crash(leader)
	}
	return leader, err
}
