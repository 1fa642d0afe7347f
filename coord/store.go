package coord

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/errs"
)

const defaultTimeout = 18 * time.Second

// Store opens sessions on a coordination store. It is safe for concurrent use.
type Store struct {
	driver Driver
	ctx    context.Context // ends when this store, or one it is a view of, closes
	cancel context.CancelFunc

	family *family
	parent *Store // nil unless this is a view
	closed bool   // guarded by family.mu
}

// family is what a store shares with its views.
type family struct {
	mu       sync.Mutex
	sessions map[*Session]*Store
}

// NewStore returns a store on a backend's driver. Closing the store closes the driver.
func NewStore(d Driver) *Store {
	ctx, cancel := context.WithCancel(context.Background())
	return &Store{driver: d, ctx: ctx, cancel: cancel, family: &family{sessions: map[*Session]*Store{}}}
}

// NewStoreAt is [NewStore] with every path placed under a root, as by
// [Store.Sub].
func NewStoreAt(d Driver, root string) (*Store, error) {
	d, err := withRoot(d, root)
	if err != nil {
		return nil, err
	}
	return NewStore(d), nil
}

// Sub returns a view in which "/" is the given path of this store. The first
// write under the root makes it; until then it reads as empty. An empty root
// means "/", and a final slash is ignored. Closing a view leaves its parent open.
func (st *Store) Sub(root string) (*Store, error) {
	d, err := withRoot(borrowed{st.driver}, root)
	if err != nil {
		return nil, err
	}
	return st.view(d), nil
}

// Wrap returns a view whose sessions go through a wrapped driver, to inject
// faults or count calls. The wrapper sees the same paths as this store's users.
func (st *Store) Wrap(wrap func(Driver) Driver) *Store {
	return st.view(wrap(borrowed{st.driver}))
}

func (st *Store) view(d Driver) *Store {
	ctx, cancel := context.WithCancel(st.ctx)
	return &Store{driver: d, ctx: ctx, cancel: cancel, family: st.family, parent: st}
}

// borrowed keeps a view from closing its parent's driver.
type borrowed struct{ Driver }

func (borrowed) Close() error { return nil }

// String names the store, its addresses and its root.
func (st *Store) String() string { return st.driver.String() }

// Connect opens a session, and keeps trying while the store is unreachable.
// The context bounds only the connecting.
func (st *Store) Connect(ctx context.Context, cfg SessionConfig) (*Session, error) {
	if cfg.Timeout < 0 {
		return nil, fmt.Errorf("%w session timeout %v", ErrInvalid, cfg.Timeout)
	}
	cfg = cfg.withDefaults()
	dialCtx, release := until(ctx, st.ctx)
	defer release()

	var last error
	for pause := new(backoff.Backoff); st.ctx.Err() == nil && ctx.Err() == nil; pause.Wait(dialCtx) {
		began := time.Now()
		conn, err := st.driver.Dial(dialCtx, cfg)
		if err == nil {
			return st.adopt(ctx, newSession(conn, began, cfg.Logger, st.family.forget))
		}
		if errs.IsAny(err, ErrDenied, ErrNoSpace, ErrInvalid) {
			return nil, fmt.Errorf("connect to %v: %w", st, err)
		}
		// An attempt that was cut short says less than one that failed.
		if last == nil || dialCtx.Err() == nil {
			last = err
		}
		cfg.Logger.Debug("cannot connect to the store", "store", st.String(), "error", err)
	}
	if st.ctx.Err() != nil {
		return nil, fmt.Errorf("connect to %v: store %w", st, ErrClosed)
	}
	return nil, fmt.Errorf("connect to %v: %w", st, unavailable(ctx, last))
}

func (cfg SessionConfig) withDefaults() SessionConfig {
	if cfg.Timeout == 0 {
		cfg.Timeout = defaultTimeout
	}
	if cfg.Logger == nil {
		cfg.Logger = hclog.NewNullLogger()
	}
	return cfg
}

// adopt starts a new session, unless the store closed while it was dialed.
func (st *Store) adopt(ctx context.Context, s *Session) (*Session, error) {
	st.family.mu.Lock()
	open := st.ctx.Err() == nil
	if open {
		st.family.sessions[s] = st
	}
	st.family.mu.Unlock()
	if !open {
		_ = s.Close(ctx) // it owns nothing yet
		return nil, fmt.Errorf("connect to %v: store %w", st, ErrClosed)
	}
	go s.beat()
	return s, nil
}

func (f *family) forget(s *Session) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.sessions, s)
}

// Close closes the sessions that were opened through the store and its views,
// and then the store. A session that cannot be ended within a few seconds is
// left to time out.
func (st *Store) Close() error {
	st.family.mu.Lock()
	again := st.closed
	st.closed = true
	st.cancel()
	var open []*Session
	for s, through := range st.family.sessions {
		for through != nil && through != st {
			through = through.parent
		}
		if through == st {
			open = append(open, s)
		}
	}
	st.family.mu.Unlock()
	if again {
		return nil
	}

	var wg sync.WaitGroup
	for _, s := range open {
		wg.Go(func() {
			if err := s.Close(context.Background()); err != nil {
				s.log.Debug("session left to time out", "error", err)
			}
		})
	}
	wg.Wait()
	return st.driver.Close()
}

// unavailable makes err, which may be nil, match ErrUnavailable and, if ctx
// has ended, the context's error.
func unavailable(ctx context.Context, err error) error {
	return mark(ctx, ErrUnavailable, err)
}

func mark(ctx context.Context, kind, err error) error {
	switch ended := ctx.Err(); {
	case err == nil:
		err = ended
	case ended != nil && !errors.Is(err, ended):
		err = fmt.Errorf("%w (%w)", err, ended)
	}
	if errors.Is(err, kind) {
		return err
	}
	return fmt.Errorf("%w: %w", kind, err)
}
