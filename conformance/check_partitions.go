package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/regent/regent/coord"
)

// parting is a scene in which one server is cut off from the others while it still takes clients.
type parting struct {
	*trial
	server int

	// pinned can reach that server alone. It is nil if the server takes no clients, as a standby may not.
	pinned *coord.Session
	// roaming have every address, and began on that server if they could.
	roaming   []*coord.Session
	stores    []*coord.Store
	followers []*follower
	writes    *ledger
	won       chan *coord.Term
}

func serverIsParted(leader bool) func(*trial) {
	return func(t *trial) {
		p := &parting{trial: t, won: make(chan *coord.Term, 2)}
		t.hook("Leader", func(ctx context.Context) (err error) {
			if p.server, err = t.Partition.Leader(ctx); err == nil && (p.server < 0 || p.server >= len(t.Addrs)) {
				err = fmt.Errorf("%d is no index in Addrs", p.server)
			}
			return err
		})
		if !leader {
			p.server = (p.server + 1) % len(t.Addrs)
		}
		p.setUp(leader)
		p.whileParted()

		s := t.connect()
		p.writes.audit(s)
		t.reported(s, p.followers, remove("/p/n"))
		for i, roaming := range p.roaming {
			t.stillOwns(roaming, fmt.Sprint("/roaming", i))
		}
	}
}

// connectToOne opens a session on the server that is to be parted. Only a leader has to allow that.
func (p *parting) connectToOne(store *coord.Store, timeout time.Duration, leader bool) (s *coord.Session) {
	if leader {
		return p.connectTo(store, timeout)
	}
	_ = p.briefly(prompt, func(ctx context.Context) (err error) {
		s, err = store.Connect(ctx, coord.SessionConfig{Timeout: timeout})
		return err
	})
	return s
}

func (p *parting) setUp(leader bool) {
	observer := p.connect()
	p.commit(observer, create("/p", ""))
	p.writes = p.newLedger(observer, "/ledger")
	for i := range 2 {
		others, otherLink := p.proxyTo(slices.Delete(slices.Clone(p.Addrs), p.server, p.server+1)...)
		otherLink.Cut()
		store := p.openAt(append([]string{p.Addrs[p.server]}, others...)...)
		s := p.connectToOne(store, longTimeout, leader)
		if s == nil {
			otherLink.Heal()
			s = p.connectTo(store, longTimeout)
		}
		p.commit(s, ephemeral(fmt.Sprint("/roaming", i)))
		p.followers = append(p.followers, p.followAround(s, "/p/n")...)
		p.roaming, p.stores = append(p.roaming, s), append(p.stores, store)
		otherLink.Heal()
	}
	if p.pinned = p.connectToOne(p.openAt(p.Addrs[p.server]), 4*p.shortTimeout(), leader); p.pinned != nil {
		p.atEnd(func() { _ = p.pinned.Close(ended(p.ctx)) })
		p.whileAlive(p.pinned.ID(), func() {
			p.campaign(p.pinned, p.won)
			p.winner(observer, p.won, 1)
		})
		p.campaign(p.roaming[0], p.won)
	}
	p.closeSession(observer)
}

func (p *parting) whileParted() {
	stopRoaming, stopPinned := p.writes.keepWriting(p.roaming[1]), func() {}
	if p.pinned != nil {
		p.whileAlive(p.pinned.ID(), func() { stopPinned = p.writes.keepWriting(p.pinned, p.pinned) })
	}
	defer p.hook("Rejoin", p.Partition.Rejoin)
	p.hook("Isolate", func(ctx context.Context) error { return p.Partition.Isolate(ctx, p.server) })
	answered := p.heartbeatsToPinned()
	p.pause(2 * grace)
	stopRoaming()
	if p.Partition.Recover != nil {
		p.hook("Recover", p.Partition.Recover)
	}

	writer := p.progress()
	stopPinned()
	p.writes.audit(writer)
	if answered() {
		p.fail("no answer to a heartbeat from a server that is cut off from the others", nil)
	}
	mark(p.followers...)
	p.commit(writer, create("/p/n", ""))
	for _, f := range p.followers {
		f.sees(f.view(writer))
	}
	if p.pinned != nil {
		// The session on the parted server times out, and a successor takes its claim.
		p.awaitGoneOrTaken(writer)
		_, id := p.winner(writer, p.won, 2)
		expect(p.trial, "the claim's owner", p.roaming[0].ID(), id)
		if answered() || state(p.pinned) == coord.Live {
			p.fail("the session on the parted server to be in doubt once it has a successor", "it is live")
		}
	}
}

func (p *parting) awaitGoneOrTaken(s *coord.Session) {
	eventually(p.trial, "whether the session on the parted server still holds its claim", false, func() bool {
		return p.get(s, election.Claim).Owner == p.pinned.ID()
	})
}

// heartbeatsToPinned sends heartbeats to the parted server from now on. The function that it
// returns tells whether one was answered.
func (p *parting) heartbeatsToPinned() func() bool {
	var answered atomic.Bool
	if p.pinned == nil {
		return answered.Load
	}
	ctx, cancel := context.WithCancel(p.ctx)
	p.spawn(func() {
		for !p.within(tick, ctx.Done()) {
			if p.briefly(grace, p.conn(p.pinned.ID()).Heartbeat) == nil && ctx.Err() == nil {
				answered.Store(true)
			}
		}
	})
	return func() bool {
		cancel()
		return answered.Load()
	}
}

// progress requires that the clients with every address work as usual, and returns a new session.
func (p *parting) progress() *coord.Session {
	sessions := append(slices.Clone(p.roaming), make([]*coord.Session, len(p.stores))...)
	p.together(len(sessions), func(i int) {
		if sessions[i] == nil {
			sessions[i] = p.connectTo(p.stores[i-len(p.roaming)], longTimeout)
		}
		p.worksSteadily(sessions[i], fmt.Sprint("/steady", i))
	})
	return sessions[len(sessions)-1]
}

// worksSteadily requires a run of calls without any failure. Repeating single calls until they
// succeed would hide a client that sends every third one to the parted server, and the steps of an
// election start over at each failure.
func (p *parting) worksSteadily(s *coord.Session, path string) {
	const rounds = 5
	var err error
	round := func(ctx context.Context) error {
		made, err := s.Commit(ctx, ephemeralSequential(path))
		if err != nil {
			return err
		}
		_, getErr := s.Get(ctx, made[0].Path)
		names, listErr := s.Children(ctx, "/")
		if errors.Is(getErr, coord.ErrNoNode) || listErr == nil && !slices.Contains(names, made[0].Path[1:]) {
			p.fail("a session to read its own write while a server is parted", made[0].Path+" is missing")
		}
		return cmp.Or(getErr, listErr, classified(p.conn(s.ID()).Heartbeat(ctx), coord.ErrUnavailable))
	}
	if !p.soon(patience, func() bool {
		for range rounds {
			if err = p.briefly(staging, round); transient(err) {
				return false
			}
			p.must("a call while a server is parted", err)
		}
		return true
	}) {
		p.fail(fmt.Sprintf("%d calls in a row to succeed within %v of a server being parted", 4*rounds, patience), err)
	}
}
