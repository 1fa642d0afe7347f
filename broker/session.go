package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/metastore"
)

// sessionWatcher puts the broker's watches on each session of the store in turn.
type sessionWatcher struct {
	*process
	watch metastore.NodeWatch
	// stateChanged is called whenever the session may have become live or doubtful.
	stateChanged func()
}

func (w sessionWatcher) run() {
	for pause, failing := new(backoff.Backoff), false; w.ctx.Err() == nil; {
		s, err := w.store.Session(w.ctx)
		if err == nil {
			err = w.follow(s)
		}
		switch {
		case err == nil:
			pause.Reset()
		case s == nil && errors.Is(err, coord.ErrClosed):
			w.fail(fmt.Errorf("the store was closed under the running node: %w", err))
		default:
			if !metastore.IsOutage(err) && !failing && w.ctx.Err() == nil {
				w.log.Warn("cannot watch the store; trying again", "error", err)
			}
			pause.Wait(w.ctx)
		}
		failing = err != nil
	}
}

// follow returns nil when the session or the broker ends.
func (w sessionWatcher) follow(s *metastore.Session) error {
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	if err := s.WatchNode(ctx, w.self, w.watch); err != nil {
		return err
	}
	// Anything may have changed before the watches were armed.
	w.watch.Registration()
	w.watch.Controller()
	w.watch.Settings()
	w.watch.Challenge()
	w.watch.Failure()

	for {
		state, changed := s.State()
		w.stateChanged()
		if state == coord.Expired {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}
