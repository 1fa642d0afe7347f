package metastore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// FollowerConfig describes a process that follows its cluster.
type FollowerConfig struct {
	// Store is where the cluster is, and Next, unless it is nil, where it may migrate to.
	Store, Next *coord.Store
	// Session is what the process opens its sessions with. Its Logger must be set.
	Session coord.SessionConfig
	// Client marks a program outside the cluster. It may write to a restored root that waits for
	// its recovery, and it never gives a migration up on its own.
	Client bool
}

// Follower is the one place where a node or a client meets a transfer of its cluster. It gives the
// process a store whose writes check that no transfer forbids them, and whose sessions move to the
// next store with the cluster. Above it, a migration is a short outage that ends with an expired session.
type Follower struct {
	cfg FollowerConfig
	log hclog.Logger
	// view is what the process uses. The drivers are those of the two stores.
	view         *coord.Store
	source, next coord.Driver
	advance      *advanceSession // nil without a next store

	// moved ends once the cluster is known to be active in the next store.
	moved     context.Context
	markMoved context.CancelFunc

	mu sync.Mutex
	// stoppedID is the latest migration that was seen to stop changes, first at stoppedAt.
	stoppedID string
	stoppedAt time.Time
}

// Follow returns a follower, without I/O. The two stores stay the caller's, to close after it.
func Follow(cfg FollowerConfig) *Follower {
	f := &Follower{cfg: cfg, log: cfg.Session.Logger}
	f.moved, f.markMoved = context.WithCancel(context.Background())
	f.view = cfg.Store.Wrap(func(d coord.Driver) coord.Driver {
		f.source = d
		return followingDriver{f}
	})
	if cfg.Next != nil {
		f.advance = newAdvanceSession(cfg.Next, cfg.Session)
		f.next = f.advance.driver
	}
	return f
}

// Store returns the store for the process to use.
func (f *Follower) Store() *coord.Store { return f.view }

// Current returns the store that the cluster is in, as it was given.
func (f *Follower) Current() *coord.Store {
	current, _ := f.Stores()
	return current
}

// Stores returns [Follower.Current], and the store that the cluster may still migrate to, if any.
func (f *Follower) Stores() (current, next *coord.Store) {
	if f.hasMoved() {
		return f.cfg.Next, nil
	}
	return f.cfg.Store, f.cfg.Next
}

// Close ends what is left of the follower's sessions.
func (f *Follower) Close() {
	if f.advance != nil {
		f.advance.close()
	}
	_ = f.view.Close() // A view has no driver of its own, whose closing could fail.
}

func (f *Follower) hasMoved() bool { return f.moved.Err() != nil }

// follow is called by whoever has read the switch. It returns nil once the process's next session
// will be on the next store.
func (f *Follower) follow(ctx context.Context, switched formatState) error {
	if f.advance == nil {
		return switched.obstacle()
	}
	s, err := f.advance.session(ctx)
	if err == nil {
		err = s.activate(ctx, switched.ID)
	}
	switch {
	case f.hasMoved():
	case errors.Is(err, errNotTheTarget):
		return denial{fmt.Errorf("%w, and the next store that was given, %v, is another", switched.obstacle(), f.cfg.Next)}
	case err != nil:
		// The error must not pass for one of the session on the source.
		return fmt.Errorf("%w: follow the cluster to %v: %s", coord.ErrUnavailable, f.cfg.Next, err.Error())
	default:
		f.arrive()
	}
	return nil
}

func (f *Follower) arrive() {
	f.log.Info("the cluster has migrated to the next store; give that as the store from the next start on", "store", f.cfg.Next.String())
	f.markMoved()
}

// overdue reports whether a migration has stopped changes for longer than it said that it might.
func (f *Follower) overdue(t layout.Transfer) bool {
	if t.Phase != layout.Stopped {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stoppedID != t.ID {
		f.stoppedID, f.stoppedAt = t.ID, time.Now()
	}
	return time.Since(f.stoppedAt).Milliseconds() > t.MaxPauseMillis
}

// followingDriver dials the store that the cluster is in.
type followingDriver struct{ f *Follower }

func (d followingDriver) String() string { return d.f.Current().String() }
func (followingDriver) Close() error     { return nil }

func (d followingDriver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	f, guarded := d.f, &guardedConn{f: d.f, onNext: d.f.hasMoved()}
	var err error
	if guarded.onNext {
		if guarded.Conn, err = f.advance.handOver(ctx); guarded.Conn == nil && err == nil {
			guarded.Conn, err = f.next.Dial(ctx, cfg)
		}
	} else {
		// A source that is lost must not hold up the session on the next store.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(f.moved, cancel)()
		guarded.Conn, err = f.source.Dial(ctx, cfg)
	}
	if err != nil {
		return nil, err
	}
	return guarded, nil
}
