package conformance

import (
	"context"
	"errors"

	"github.com/regent/regent/coord"
)

// Harness describes the set-up under test. Only Open is required, but a check whose hook is nil is
// not run, and the verdict is then [Incomplete]. Partition is the exception: without it the verdict
// can still be [Conforms], and says what was not tried.
//
// The hooks break the whole store, so it must serve nothing else meanwhile. The suite calls them
// one at a time.
type Harness struct {
	// Name names the set-up in the verdict. The default is the server's own name and version.
	Name string
	// Addrs are the HOST:PORT addresses of a store that is reached over TCP.
	Addrs []string
	// Open returns a new client of the store, which the suite closes. It must follow the route.
	Open func(Route) (*coord.Store, error)

	// Expire ends a session at the store, without telling its client, and returns once it has. The
	// session's route works while it is called.
	Expire func(ctx context.Context, id coord.SessionID) error
	// Crash kills every server with no chance to save anything, and Restart brings them back on
	// the same data and addresses.
	Crash, Restart func(ctx context.Context) error
	// Failover kills the leading server and returns once the store is whole again. With a single
	// server, that is a crash and a restart.
	Failover func(ctx context.Context) error
	// Compact discards the history from which a watch could resume. For a store that keeps none
	// it does nothing.
	Compact func(ctx context.Context) error
	// Deny takes away the right of Open's clients to read and write the node at a path, which
	// starts at the top of the store, until allow is called. It may take away more.
	Deny func(ctx context.Context, path string) (allow func() error, err error)
	// Partition cuts one server off from the others. It needs two or more Addrs, one for each server.
	Partition *Partition

	// Quick selects the quick suite, which uses smaller sizes and leaves out the slowest checks. It
	// is for everyday test runs; only the full suite shows that a backend conforms.
	Quick bool
	// AllowIncomplete keeps [Run] from failing the test because a hook is missing.
	AllowIncomplete bool
	// Seed picks the random operations; 0 means a new seed. The report gives the one used.
	Seed int
	// Artifacts is the folder for pictures of failing histories. The default is the system's
	// temporary folder.
	Artifacts string
}

// Partition holds the hooks that cut one server off from the other servers while clients can still
// reach it. A server is named by its index in [Harness.Addrs], and keeps its address when its role
// changes. All hooks but Recover are required.
//
// The suite calls Leader, Isolate, Recover and Rejoin in that order, once for the leader and once
// for a follower. It opens some clients with the address of that one server alone, and accepts
// that a follower refuses them. Others get every address, and start on that server if it lets them.
//
// From the return of Isolate, the isolated server must answer no heartbeat, and no write that it
// acknowledges may be lost. From the return of Recover, the clients that have every address must
// keep their sessions, write, open new sessions and hear of changes, though the isolated server
// still accepts their connections.
type Partition struct {
	// Leader returns the server that orders writes now: the elected leader, or the primary.
	Leader func(ctx context.Context) (server int, err error)
	// Isolate stops all traffic between the server and the other servers, in both directions. It
	// returns as soon as nothing more can pass, without waiting for anyone to notice. The server
	// must keep running, and its address must keep accepting clients.
	Isolate func(ctx context.Context, server int) error
	// Recover does what a failover manager would do to let the other servers take writes, and returns
	// once they do: it promotes a standby, or stops the primary from waiting for an isolated one. It
	// must not stop, demote or otherwise tell the isolated server. It is called about a second after
	// Isolate, and may be nil for a store that elects its own leader.
	Recover func(ctx context.Context) error
	// Rejoin ends the isolation, and returns once the store is whole again and as safe as before, so
	// that any hook can follow. It may restart the isolated server, or rebuild it from the others as
	// a standby. It is called after every Isolate, also if that or Recover failed.
	Rejoin func(ctx context.Context) error
}

func (h Harness) validate() error {
	switch p := h.Partition; {
	case h.Open == nil:
		return errors.New("the harness has no Open")
	case p != nil && (p.Leader == nil || p.Isolate == nil || p.Rejoin == nil):
		return errors.New("the harness's Partition needs Leader, Isolate and Rejoin")
	case p != nil && len(h.Addrs) < 2:
		return errors.New("the harness's Partition needs two or more Addrs, one for each server")
	}
	return nil
}

// Route says how a client must reach the store, so that the suite can break that one client's
// connection.
type Route struct {
	// Addrs are to be dialed in place of [Harness.Addrs].
	Addrs []string
	// Root is the path under which the client works; empty means the top of the store.
	Root string
	// Link stands in for the network if the harness has no Addrs. Pass it to [coord.Store.Wrap].
	Link func(coord.Driver) coord.Driver
}

// need is something that a check cannot run without.
type need struct {
	what string
	met  func(*suite) bool
}

var (
	needLink     = need{"fault injection", func(s *suite) bool { return !s.harmless }}
	needExpire   = need{"the Expire hook", func(s *suite) bool { return s.Expire != nil }}
	needRestart  = need{"the Crash and Restart hooks", func(s *suite) bool { return s.Crash != nil && s.Restart != nil }}
	needFailover = need{"the Failover hook", func(s *suite) bool { return s.Failover != nil }}
	needCompact  = need{"the Compact hook", func(s *suite) bool { return s.Compact != nil }}
	needDeny     = need{"the Deny hook", func(s *suite) bool { return s.Deny != nil }}
)
