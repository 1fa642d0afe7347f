package coord

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/regent/regent/internal/backoff"
)

// Keeper holds the current session of a process whose parts share one. When
// that session ends, the next call of [Keeper.Session] opens another; nothing
// else does. It is safe for concurrent use.
type Keeper struct {
	store   *Store
	cfg     SessionConfig
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	opening turn

	mu       sync.Mutex
	current  *Session
	replaced time.Time
	refusal  error
}

// Keep opens a first session, as [Store.Connect] does, and returns its keeper.
func (st *Store) Keep(ctx context.Context, cfg SessionConfig) (*Keeper, error) {
	s, err := st.Connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	k := &Keeper{store: st, cfg: cfg.withDefaults(), opening: newTurn(), current: s}
	k.ctx, k.cancel = context.WithCancel(context.Background())
	return k, nil
}

// Session returns the current session unless it has ended. Otherwise it opens
// a new one, once for all callers, and keeps trying until ctx ends. After the
// keeper or its store is closed, it fails with [ErrClosed].
func (k *Keeper) Session(ctx context.Context) (*Session, error) {
	if s, err := k.usable(); s != nil || err != nil {
		return s, err
	}
	openCtx, release := until(ctx, k.ctx)
	defer release()
	var last error
	if k.opening.take(openCtx) {
		defer k.opening.give()
		if s, err := k.usable(); s != nil || err != nil {
			return s, err
		}
		for pause := new(backoff.Backoff); ; {
			s, err := k.store.Connect(openCtx, k.cfg)
			if err == nil {
				return k.install(ctx, s)
			}
			if errors.Is(err, ErrClosed) {
				return nil, err
			}
			if last == nil && openCtx.Err() == nil {
				k.cfg.Logger.Warn("the store refuses a new session", "error", err)
			}
			if last == nil || openCtx.Err() == nil {
				last = err
			}
			if openCtx.Err() == nil {
				k.mu.Lock()
				k.refusal = err
				k.mu.Unlock()
			}
			if !pause.Wait(openCtx) {
				break
			}
		}
	}
	if s, err := k.usable(); s != nil || err != nil {
		return s, err
	}
	return nil, unavailable(ctx, last)
}

// usable returns neither a session nor an error if a new session is needed.
func (k *Keeper) usable() (*Session, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case k.ctx.Err() != nil:
		return nil, fmt.Errorf("keeper %w", ErrClosed)
	case k.current.Err() != nil:
		return nil, nil
	}
	return k.current, nil
}

func (k *Keeper) install(ctx context.Context, s *Session) (*Session, error) {
	k.mu.Lock()
	open := k.ctx.Err() == nil
	if open {
		k.current, k.replaced, k.refusal = s, time.Now(), nil
	}
	k.mu.Unlock()
	if !open {
		_ = s.Close(ctx) // it owns nothing yet
		return nil, fmt.Errorf("keeper %w", ErrClosed)
	}
	s.log.Info("opened a new store session")
	return s, nil
}

// Refusal returns why the store last refused a new session, such as [ErrNoSpace]
// or [ErrDenied]. It is nil once one is open, and for a mere outage.
func (k *Keeper) Refusal() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.refusal
}

// LastGap is [Session.LastGap] across sessions. The end of a session is a gap
// that lasts until the next one is open.
func (k *Keeper) LastGap() time.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	if gap := k.current.LastGap(); gap.After(k.replaced) {
		return gap
	}
	return k.replaced
}

// Close closes the current session, as [Session.Close] does, and opens no more.
func (k *Keeper) Close(ctx context.Context) error {
	k.mu.Lock()
	k.cancel()
	s := k.current
	k.mu.Unlock()
	return s.Close(ctx)
}
