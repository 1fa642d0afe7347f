package conformance_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/regent/regent/conformance"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
)

// ensemble makes one memory server look like three with addresses, on virtual time. Its client is
// right unless it is given a flaw.
type ensemble struct {
	flaw flaw

	mu       sync.Mutex
	routes   map[string]route
	isolated int // a server's index, or -1
}

type flaw string

const (
	noFlaw           flaw = ""
	takesTurns       flaw = "calls go to the servers in turn"
	localHeartbeats  flaw = "a parted server answers heartbeats"
	watchStays       flaw = "a watch stays on a parted server"
	asyncStandby     flaw = "the failover promotes an asynchronous standby"
	dialsFirst       flaw = "new sessions go to the first server that accepts"
	keepsAddress     flaw = "a session keeps to the address that it began with"
	waitsForTheReset flaw = "a session waits for a silent address to close the connection"
)

// route is where an address leads.
type route struct {
	server int
	proxy  *fakeProxy // nil for a server's own address
}

type reach int32

const (
	reachable reach = iota
	refused
	silent
	parted
)

type fakeProxy struct {
	conformance.Proxy // the checks that run here use no other fault
	addrs             []string
	fault             atomic.Int32
}

func (p *fakeProxy) Addrs() []string { return p.addrs }
func (p *fakeProxy) Cut()            { p.fault.Store(int32(refused)) }
func (p *fakeProxy) Stall()          { p.fault.Store(int32(silent)) }
func (p *fakeProxy) Heal()           { p.fault.Store(int32(reachable)) }
func (p *fakeProxy) Close()          {}

func newEnsemble(f flaw) *ensemble {
	return &ensemble{flaw: f, isolated: -1, routes: map[string]route{"a": {server: 0}, "b": {server: 1}, "c": {server: 2}}}
}

func (e *ensemble) newProxy(targets ...string) (conformance.Proxy, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	p := new(fakeProxy)
	for _, target := range targets {
		addr := fmt.Sprint("proxy", len(e.routes))
		p.addrs, e.routes[addr] = append(p.addrs, addr), route{e.routes[target].server, p}
	}
	return p, nil
}

func (e *ensemble) reach(addr string) reach {
	e.mu.Lock()
	defer e.mu.Unlock()
	r, known := e.routes[addr]
	switch {
	case !known:
		return refused
	case r.proxy != nil && r.proxy.fault.Load() != int32(reachable):
		return reach(r.proxy.fault.Load())
	case r.server == e.isolated:
		return parted
	}
	return reachable
}

func (e *ensemble) harness() conformance.Harness {
	server := memory.NewServer()
	isolate := func(_ Ctx, server int) error {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.isolated = server
		return nil
	}
	return conformance.Harness{
		Addrs: []string{"a", "b", "c"},
		Open: func(r conformance.Route) (*coord.Store, error) {
			return server.Store().Wrap(func(d coord.Driver) coord.Driver { return ensembleDriver{d, e, r.Addrs} }).Sub(r.Root)
		},
		Partition: &conformance.Partition{
			Leader:  func(Ctx) (int, error) { return 0, nil },
			Isolate: isolate,
			Rejoin:  func(ctx Ctx) error { return isolate(ctx, -1) },
		},
	}
}

type ensembleDriver struct {
	coord.Driver
	*ensemble
	addrs []string
}

func (d ensembleDriver) first(reaches ...reach) int {
	return slices.IndexFunc(d.addrs, func(addr string) bool { return slices.Contains(reaches, d.reach(addr)) })
}

func (d ensembleDriver) Dial(ctx Ctx, cfg coord.SessionConfig) (coord.Conn, error) {
	home := d.first(reachable)
	if home < 0 || d.flaw == dialsFirst && d.first(reachable, parted) != home {
		return nil, coord.ErrUnavailable
	}
	right, err := d.Driver.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	var calls atomic.Int32
	// served reports whether the next call finds a server that can answer it.
	served := func() bool {
		switch at := d.reach(d.addrs[home]); {
		case d.flaw == takesTurns && d.reach(d.addrs[int(calls.Add(1))%len(d.addrs)]) == parted:
			return false
		case d.flaw == keepsAddress && at == refused, d.flaw == waitsForTheReset && at == silent:
			return false
		}
		return d.first(reachable) >= 0
	}
	stranded := func(f flaw) bool { return d.flaw == f && d.first(reachable) < 0 && d.first(parted) >= 0 }

	c := new(twisted)
	c.use(right)
	c.heartbeat = func(ctx Ctx) error {
		if stranded(localHeartbeats) {
			return nil
		}
		_, err := ifServed(served, func() (bool, error) { return true, right.Heartbeat(ctx) })
		return err
	}
	c.get = func(ctx Ctx, paths []string) ([]coord.Node, error) {
		return ifServed(served, func() ([]coord.Node, error) { return right.Get(ctx, paths) })
	}
	c.children = func(ctx Ctx, path string) ([]string, error) {
		return ifServed(served, func() ([]string, error) { return right.Children(ctx, path) })
	}
	c.commit = func(ctx Ctx, ops Ops) (Results, error) {
		if stranded(asyncStandby) {
			return make(Results, len(ops)), nil
		}
		return ifServed(served, func() (Results, error) { return right.Commit(ctx, ops) })
	}
	c.filter(func(string, coord.WatchKind) func() bool {
		return func() bool { return d.flaw != watchStays || d.reach(d.addrs[home]) != parted }
	})
	return c, nil
}

func ifServed[T any](served func() bool, call func() (T, error)) (none T, _ error) {
	if !served() {
		return none, coord.ErrUnavailable
	}
	return call()
}

func (f flaw) verify(t *testing.T, rule int, check string) conformance.Report {
	return onVirtualTime(t, func(ctx Ctx, prepare func(conformance.Harness) conformance.Harness) (conformance.Report, error) {
		e := newEnsemble(f)
		return conformance.VerifyCheck(ctx, prepare(e.harness()), e.newProxy, rule, check)
	})
}

func TestARightEnsemblePasses(t *testing.T) {
	t.Parallel()
	for rule, checks := range map[int]int{33: 4, 35: 2} {
		report := noFlaw.verify(t, rule, "")
		assert.Empty(t, failures(report))
		assert.Equal(t, checks, report.Count(conformance.Passed))
		assert.Empty(t, report.NotTried)
	}
}

func TestEveryEnsembleMutantIsCaught(t *testing.T) {
	t.Parallel()
	for _, m := range []struct {
		rule  int
		check string
		flaw  flaw
		says  string
	}{
		{35, "leader is parted", asyncStandby, "every acknowledged write to be kept"},
		{35, "leader is parted", localHeartbeats, "no answer to a heartbeat"},
		{35, "leader is parted", watchStays, "never notified"},
		{35, "follower is parted", takesTurns, "calls in a row"},
		{35, "follower is parted", dialsFirst, "an answer from the store"},
		{33, "address dies", keepsAddress, "an answer from the store"},
		{33, "address goes silent", waitsForTheReset, "an answer from the store"},
	} {
		t.Run(string(m.flaw), func(t *testing.T) {
			report := m.flaw.verify(t, m.rule, m.check)
			requireCaught(t, report)
			assert.Contains(t, failures(report)[0].String(), m.says)
		})
	}
}
