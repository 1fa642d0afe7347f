package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/backoff"
)

const (
	// laneWidth is how many calls of one lane run at a time.
	laneWidth = 4
	maxIdle   = 8
	// idleLife is well below the idle_session_timeout in linkSettings.
	idleLife = 30 * time.Second
	// silenceLimit ends a call of which nothing is heard. It is above the
	// lock_timeout in linkSettings.
	silenceLimit = 30 * time.Second
	// routeGrace is how long calls may go on using a route that another has beaten.
	routeGrace = 3 * time.Second
)

// lane is a kind of call. Each has its own share of the links, so that writes
// which wait for the lock hold up neither reads nor heartbeats.
type lane int

const (
	reads lane = iota
	writes
	heartbeats
	lanes
)

// term is the time during which the pool uses one run of the primary by one
// route. Its end ends the calls on its links.
type term struct {
	server server
	route  route
	ctx    context.Context
	end    context.CancelFunc
}

// pool lends links to the primary. Once any link has reached a new primary, no
// call goes to an earlier one, so reads never go back.
type pool struct {
	dialer *dialer
	log    hclog.Logger
	life   context.Context
	slots  [lanes]chan struct{}

	mu        sync.Mutex
	term      *term   // nil before the first link
	idle      []*link // the most recently used last
	searching bool
}

func newPool(life context.Context, d *dialer, log hclog.Logger) *pool {
	p := &pool{dialer: d, log: log, life: life}
	for i := range p.slots {
		p.slots[i] = make(chan struct{}, laneWidth)
	}
	return p
}

// request says how to run a call.
type request struct {
	lane lane
	// slow is how long the call may take before the pool looks for another primary.
	slow time.Duration
	// once forbids repeating the call when its link turns out to be broken.
	once bool
}

// work is a call on a link. If it takes long, it reports each sign of progress.
type work func(ctx context.Context, l *link, progress func()) error

// run lends a link to a call, and classifies its error.
func (p *pool) run(ctx context.Context, r request, w work) error {
	select {
	case p.slots[r.lane] <- struct{}{}:
		defer func() { <-p.slots[r.lane] }()
	case <-ctx.Done():
		return classify(ctx.Err())
	}
	if l := p.takeIdle(); l != nil {
		broken, err := p.runOn(ctx, l, r, w)
		if !broken || r.once || ctx.Err() != nil {
			return classify(err)
		}
	}
	l, err := p.connect(ctx)
	if err == nil {
		_, err = p.runOn(ctx, l, r, w)
	}
	return classify(err)
}

func (p *pool) runOn(caller context.Context, l *link, r request, w work) (broken bool, err error) {
	ctx, cancel := context.WithCancel(caller)
	defer cancel()
	defer context.AfterFunc(l.term.ctx, cancel)()
	slow, silent := time.AfterFunc(r.slow, p.search), time.AfterFunc(silenceLimit, cancel)
	defer slow.Stop()
	defer silent.Stop()

	l.uncancellable.Store(r.lane == writes)
	err = w(ctx, l, func() {
		slow.Stop()
		silent.Reset(silenceLimit)
	})
	if !l.IsClosed() {
		p.put(l)
		return false, err
	}
	if caller.Err() == nil {
		p.dropIdle() // they have probably fared no better
	}
	return err != nil, err
}

// connect opens a link, and starts a new term if it leads to another primary or
// took another route.
func (p *pool) connect(ctx context.Context) (*link, error) {
	before := p.current()
	l, err := p.dialer.connect(ctx, p.log)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	old := p.term
	switch {
	case old != nil && old.server.run == l.server.run && (old.route == l.route || old != before):
		l.term = old
		p.mu.Unlock()
		return l, nil
	case old != before: // this link's answer may be the older one
		p.mu.Unlock()
		l.close()
		return nil, fmt.Errorf("%w: %w", coord.ErrUnavailable, errSuperseded)
	}
	l.term = &term{server: l.server, route: l.route}
	l.term.ctx, l.term.end = context.WithCancel(p.life)
	p.term = l.term
	stale := p.idle
	p.idle = nil
	p.mu.Unlock()

	closeAll(stale)
	switch {
	case old == nil:
	case old.server.run == l.server.run:
		time.AfterFunc(routeGrace, old.end)
	default:
		p.log.Info("PostgreSQL has restarted or failed over", "primary", l.route.host.String())
		old.end()
	}
	return l, nil
}

// search opens a link only to see where it leads. A primary that has vanished
// or been replaced closes no connection; it just stops answering.
func (p *pool) search() {
	p.mu.Lock()
	busy := p.searching
	p.searching = true
	p.mu.Unlock()
	if busy {
		return
	}
	before, began := p.current(), time.Now()
	l, err := p.connect(p.life)
	if err == nil {
		same := l.term == before
		p.put(l)
		if same { // The server is only slow, and more connections would slow it further.
			backoff.Sleep(before.ctx, time.Since(began))
		}
	} else if !errors.Is(p.life.Err(), context.Canceled) {
		p.log.Debug("PostgreSQL is slow, and no other primary answers", "error", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.searching = false
}

func (p *pool) current() *term {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.term
}

func (p *pool) takeIdle() *link {
	p.mu.Lock()
	stale := p.takeStale()
	var l *link
	if last := len(p.idle) - 1; last >= 0 {
		l = p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
	}
	p.mu.Unlock()
	closeAll(stale)
	return l
}

func (p *pool) put(l *link) {
	p.mu.Lock()
	stale := []*link{l}
	if l.term == p.term && p.life.Err() == nil {
		l.idleSince = time.Now()
		p.idle = append(p.idle, l)
		stale = p.takeStale()
	}
	p.mu.Unlock()
	closeAll(stale)
}

// takeStale removes the idle links that are too many or too old. It is called
// with the lock held.
func (p *pool) takeStale() (stale []*link) {
	for len(p.idle) > maxIdle || len(p.idle) > 0 && time.Since(p.idle[0].idleSince) > idleLife {
		stale = append(stale, p.idle[0])
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	return stale
}

func (p *pool) dropIdle() {
	p.mu.Lock()
	stale := p.idle
	p.idle = nil
	p.mu.Unlock()
	closeAll(stale)
}

func closeAll(links []*link) {
	for _, l := range links {
		l.close()
	}
}
