package compare

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/regent/regent/coord"
)

const (
	// rounds is how many samples a run of a quick primitive takes.
	rounds = 50
	node   = "/node"
)

var counter = coord.Counter{Path: "/epoch", Tokens: "/tokens"}

// sessions opens n sessions that last, on a root that exists.
func (t *Trial) sessions(ctx context.Context, n int) ([]*coord.Session, error) {
	var all []*coord.Session
	for range n {
		s, err := t.Store.Connect(ctx, coord.SessionConfig{Timeout: steadyTimeout})
		if err != nil {
			return nil, err
		}
		all = append(all, s)
	}
	return all, all[0].EnsurePath(ctx, counter.Tokens)
}

// value is about as long as a partition's state.
func value(round int) []byte { return fmt.Appendf(nil, "%080d", round) }

// holds checks that the node has had the write of a round, and none since.
func holds(ctx context.Context, s *coord.Session, round int) error {
	n, err := s.Get(ctx, node)
	if err == nil && (int(n.Version) != round+1 || !bytes.Equal(n.Data, value(round))) {
		return fmt.Errorf("wrong end state: after %d writes the node is at version %d, with %.90q", round+1, n.Version, n.Data)
	}
	return err
}

func fencedWrite(ctx context.Context, t *Trial) error {
	all, err := t.sessions(ctx, 1)
	if err != nil {
		return err
	}
	s := all[0]
	fence, _, err := counter.Advance(ctx, s, 0, coord.Create(node, nil))
	for round := 0; round < rounds && err == nil; round++ {
		op := coord.Set(node, value(round), coord.Version(round))
		err = t.Time(func() error {
			_, err := fence.Commit(ctx, s, op)
			return err
		})
	}
	if err != nil {
		return err
	}
	if _, _, err := counter.Advance(ctx, s, 0); err != nil {
		return err
	}
	if _, err := fence.Commit(ctx, s, coord.Set(node, nil, coord.AnyVersion)); !errors.Is(err, coord.ErrFenced) {
		return errors.Join(errors.New("wrong end state: a write behind an old fence was not refused as such"), err)
	}
	return holds(ctx, s, rounds-1)
}

func epochAdvance(ctx context.Context, t *Trial) error {
	all, err := t.sessions(ctx, 1)
	if err != nil {
		return err
	}
	advance := func() error {
		_, _, err := counter.Advance(ctx, all[0], 0)
		return err
	}
	err = advance() // the first makes the counter
	for round := 0; round < rounds && err == nil; round++ {
		err = t.Time(advance)
	}
	if err != nil {
		return err
	}
	epoch, err := counter.Read(ctx, all[0])
	if err == nil && epoch != rounds+1 {
		return fmt.Errorf("wrong end state: the epoch is %d after %d advances", epoch, rounds+1)
	}
	return err
}

// watcher tells when a session was notified of a change to the node.
type watcher struct {
	*coord.Session
	notices chan time.Time
}

func watch(ctx context.Context, s *coord.Session) (watcher, error) {
	w := watcher{s, make(chan time.Time, 16)}
	return w, s.Watch(ctx, node, coord.WatchNode, func() {
		select {
		case w.notices <- time.Now():
		default:
		}
	})
}

// time samples a trigger until the first notice after which a read shows the change. A
// watch may fire for nothing, so that read counts as usage, though not as time.
func (w watcher) time(ctx context.Context, t *Trial, trigger func() error, changed func(coord.Node) bool) error {
	return t.sample(func() (time.Time, error) {
		began := time.Now()
		triggered := make(chan error, 1)
		go func() { triggered <- trigger() }()
		for pending := triggered; ; {
			select {
			case err := <-pending:
				if pending = nil; err != nil {
					return time.Time{}, err
				}
			case at := <-w.notices:
				if at.Before(began) {
					continue
				}
				if nodes, err := w.GetMany(ctx, []string{node}); err != nil || changed(nodes[0]) {
					if pending != nil {
						err = errors.Join(err, <-pending)
					}
					return at, err
				}
			case <-ctx.Done():
				return time.Time{}, fmt.Errorf("no notice of the change came: %w", ctx.Err())
			}
		}
	})
}

func watchDelay(ctx context.Context, t *Trial) error {
	all, err := t.sessions(ctx, 2)
	if err != nil {
		return err
	}
	if _, err := all[0].Commit(ctx, coord.Create(node, nil)); err != nil {
		return err
	}
	w, err := watch(ctx, all[1])
	for round := 0; round < rounds && err == nil; round++ {
		err = w.time(ctx, t, func() error {
			_, err := all[0].Commit(ctx, coord.Set(node, value(round), coord.Version(round)))
			return err
		}, func(n coord.Node) bool { return int(n.Version) > round })
	}
	if err != nil {
		return err
	}
	return holds(ctx, w.Session, rounds-1)
}

func expiry(ctx context.Context, t *Trial) error {
	all, err := t.sessions(ctx, 1)
	if err != nil {
		return err
	}
	holder, err := t.Store.Connect(ctx, coord.SessionConfig{Timeout: t.cfg.SessionTimeout})
	if err != nil {
		return err
	}
	if _, err := holder.Commit(ctx, coord.CreateEphemeral(node, nil)); err != nil {
		return err
	}
	// A write of its own makes the watcher's reads see all that came before.
	if _, err := all[0].Commit(ctx, coord.Create("/watching", nil), coord.Check(node, 0)); err != nil {
		return fmt.Errorf("the session did not last until its crash: %w", err)
	}
	w, err := watch(ctx, all[0])
	if err != nil {
		return err
	}
	ended, end := context.WithCancel(ctx)
	end()
	return w.time(ctx, t, func() error {
		_ = holder.Close(ended) // this only drops the connection, and says so
		return nil
	}, func(n coord.Node) bool { return !n.Exists })
}

// election times several elections, with a newcomer for each winner that has gone.
func election(ctx context.Context, t *Trial) error {
	const elections, candidates = 5, 3
	all, err := t.sessions(ctx, elections+candidates-1)
	if err != nil {
		return err
	}
	type victory struct {
		session *coord.Session
		epoch   coord.Epoch
		at      time.Time
		err     error
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	victories, ready := make(chan victory, len(all)), make(chan struct{}, len(all))
	run := func(s *coord.Session) {
		var once sync.Once
		e := coord.Election{Claim: node, Counter: counter, Judge: func([]byte) coord.Verdict {
			once.Do(func() { ready <- struct{}{} })
			return coord.Sound
		}}
		running.Go(func() {
			term, err := e.Campaign(ctx, s)
			v := victory{session: s, at: time.Now(), err: err}
			if err == nil {
				v.epoch = term.Fence().Epoch
			}
			victories <- v
		})
	}
	run(all[0])
	winner := <-victories
	for i, s := range all[1:] {
		if winner.err != nil {
			return winner.err
		}
		run(s)
		select {
		case <-ready: // it has seen the claim, and waits for it to go
		case v := <-victories:
			return errors.Join(errors.New("a campaign ended while another held the claim"), v.err)
		}
		if i+2 < candidates {
			continue
		}
		last := winner
		err := t.sample(func() (time.Time, error) {
			if err := last.session.Close(ctx); err != nil {
				return time.Time{}, err
			}
			winner = <-victories
			return winner.at, winner.err
		})
		if err != nil {
			return err
		}
		claim, err := winner.session.Get(ctx, node)
		if err != nil || claim.Owner != winner.session.ID() || winner.epoch != last.epoch+1 {
			return errors.Join(fmt.Errorf("wrong end state: epoch %d follows %d, and session %d has the claim of %d", winner.epoch, last.epoch, claim.Owner, winner.session.ID()), err)
		}
	}
	return nil
}
