package metastore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/layout"
)

// Attend takes a registered node's part in migrations, until ctx ends or the cluster has moved. It
// says that the node has a next store, registers it there when a migration asks for that, and keeps
// reading the format's node, which is how the guard learns of a switch or of a command that has died.
// sessions must be on [Follower.Store]. Without a next store, Attend returns at once.
func (f *Follower) Attend(ctx context.Context, sessions *coord.Keeper, self cluster.Broker) {
	if f.advance == nil {
		return
	}
	a := &attendant{f: f, sessions: sessions, self: self, changed: make(chan struct{}, 1), stopWatch: func() {}}
	defer func() { a.stopWatch() }()
	pause := backoff.Backoff{Max: 250 * time.Millisecond}
	for logged := ""; ctx.Err() == nil && !f.hasMoved(); {
		underWay, err := a.look(ctx)
		if err != nil && (underWay || !IsOutage(err)) && err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			f.log.Warn("cannot take part in a migration; trying again", "next_store", f.cfg.Next.String(), "error", err)
		}
		var again <-chan time.Time
		var ended <-chan struct{}
		if underWay || err != nil {
			again = time.After(pause.Next())
		} else {
			ended = a.watched.Done()
		}
		select {
		case <-a.changed:
			pause.Reset()
		case <-again:
		case <-ended:
		case <-f.moved.Done():
		case <-ctx.Done():
		}
	}
	switch {
	case a.watched != nil && f.hasMoved():
		_, _ = a.watched.Get(ctx, layout.Format) // Any call tells the session on the source that it is over.
	case a.joined != nil && a.stopped:
		// The node is closing, and no controller can act on that now. The next one would take a missing
		// registration for a late one and wait, but it replaces a registered node that does not answer.
		_ = a.joined.Close(ctx) // With a context that has ended, this only drops the connection.
	}
}

// attendant is one call of [Follower.Attend].
type attendant struct {
	f        *Follower
	sessions *coord.Keeper
	self     cluster.Broker
	// watched is the latest session on the source that has its watch, and announced the latest that
	// has named the next store.
	watched, announced *coord.Session
	changed            chan struct{}
	stopWatch          func()
	// migration is the latest that was seen under way, and joined the session that has registered in its target.
	migration string
	joined    *coord.Session
	// stopped says that it was last seen to have stopped changes.
	stopped bool
}

// bounded keeps a store that is silent from holding up the look at the other.
func (a *attendant) bounded(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, max(a.f.cfg.Session.Timeout/3, time.Second))
	defer cancel()
	return work(ctx)
}

// look does what the source asks for, and reports whether a migration is under way there.
func (a *attendant) look(ctx context.Context) (underWay bool, err error) {
	var state formatState
	err = a.bounded(ctx, func(step context.Context) (err error) {
		state, err = a.readSource(ctx, step)
		return err
	})
	switch {
	case err != nil && a.migration != "" && !a.f.hasMoved():
		return false, cmp.Or(a.bounded(ctx, a.followIfActive), err)
	case err != nil:
		return false, err
	case state.leaving():
		a.stopped = state.Phase == layout.Stopped
		return true, a.bounded(ctx, func(ctx context.Context) error { return a.join(ctx, state.ID) })
	}
	return false, a.bounded(ctx, func(ctx context.Context) error {
		if a.migration != "" {
			a.f.advance.drop(ctx)
		}
		a.migration, a.joined = "", nil
		return a.announce(ctx)
	})
}

// readSource reads within step, and leaves a watch that lasts as long as ctx and the session.
func (a *attendant) readSource(ctx, step context.Context) (formatState, error) {
	s, err := a.sessions.Session(step)
	if err != nil {
		return formatState{}, err
	}
	if a.f.hasMoved() { // The session may be on the next store already.
		return formatState{}, errLeft
	}
	if s != a.watched {
		watching, cancel := context.WithCancel(ctx)
		armed := context.AfterFunc(step, cancel)
		err := s.Watch(watching, layout.Format, coord.WatchNode, a.notify)
		if !armed() || err != nil {
			cancel()
			return formatState{}, cmp.Or(err, coord.ErrUnavailable)
		}
		a.stopWatch()
		a.watched, a.stopWatch = s, cancel
	}
	nodes, err := s.GetMany(step, []string{layout.Format})
	if err != nil {
		return formatState{}, err
	}
	return decodeFormatState(nodes[0])
}

func (a *attendant) notify() {
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

// announce lets a migration refuse, before it writes anything, a cluster in which some node has no next store.
func (a *attendant) announce(ctx context.Context) error {
	s := a.watched
	if s == a.announced || a.f.hasMoved() {
		return nil
	}
	err := s.EnsurePath(ctx, layout.NextStores)
	if err == nil {
		_, err = s.Commit(ctx, coord.CreateEphemeral(layout.NextStorePath(s.ID()), []byte(a.f.cfg.Next.String())))
	}
	if err != nil && !errors.Is(err, coord.ErrExists) {
		return err
	}
	a.announced = s
	return nil
}

// followIfActive finds out that the cluster has moved although the source is lost. Only someone who
// has read the switch, or an operator, activates a target.
func (a *attendant) followIfActive(ctx context.Context) error {
	s, err := a.f.advance.session(ctx)
	if err != nil {
		return err
	}
	state, ours, err := s.arrival(ctx, a.migration)
	switch {
	case err != nil || !ours:
	case !state.unfinished():
		a.f.arrive()
	case s.conn == a.joined: // An operator may be asking whether this node has seen an abort.
		err = s.confirmWaiting(ctx, a.self.ID, a.migration)
	}
	return err
}

// join registers the node in the next store, once that holds the given migration's copy.
func (a *attendant) join(ctx context.Context, id string) error {
	if a.migration == id && a.joined != nil && a.joined.Err() == nil {
		return nil
	}
	a.migration, a.joined = id, nil
	// The process that has the id in the source is the one to have it in the target.
	if _, held, err := On(a.watched).OwnRegistration(ctx, a.self); err != nil || !held {
		return err
	}
	s, err := a.f.advance.session(ctx)
	if err != nil {
		return err
	}
	own, twin := registrationPaths(a.self)
	nodes, err := s.conn.GetMany(ctx, []string{own, twin, layout.Origin})
	if err != nil {
		return err
	}
	origin, err := layout.DecodeProvenance(nodes[2])
	if err != nil || origin.Transfer != id { // The command has yet to claim the target, or has another.
		return err
	}
	// The token goes when the target is activated, so nothing here can disturb a running cluster.
	token := coord.Check(layout.TransferToken(id), coord.AnyVersion)
	for i, path := range []string{own, twin} {
		if nodes[i].Exists && nodes[i].Owner != s.conn.ID() && err == nil {
			_, err = s.conn.Commit(ctx, token, coord.Delete(path, nodes[i].Version))
		}
	}
	if nodes[0].Owner != s.conn.ID() && err == nil {
		_, err = s.conn.Commit(ctx, token, s.registration(a.self, origin))
	}
	if err != nil {
		return fmt.Errorf("register: %w", err)
	}
	a.joined = s.conn
	a.f.log.Info("registered in the next store, for a migration", "store", a.f.cfg.Next.String())
	return nil
}
