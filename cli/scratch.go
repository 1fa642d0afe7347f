package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path"
	"strings"
	"syscall"

	"github.com/regent/regent/coord"
)

// holdSignals turns every signal that would end the process into the end of the
// returned context, until release, so that a command gets to clean up.
func holdSignals(ctx context.Context) (_ context.Context, release func()) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// Caught, SIGPIPE leaves a write to a closed output to fail in the usual way.
	pipe := make(chan os.Signal, 1)
	signal.Notify(pipe, syscall.SIGPIPE)
	return ctx, func() { stop(); signal.Stop(pipe) }
}

// inScratchRoot calls work with a new root below that of u. Afterwards it removes
// that root, and those of its parents that were made for it.
func (a *app) inScratchRoot(ctx context.Context, u storeURL, purpose string, work func(storeURL) error) error {
	top, scratch := u, u
	top.root = "/"
	scratch.root = path.Join(u.root, "regent-"+purpose+"-"+strings.ToLower(rand.Text()[:10]))
	return a.withSession(ctx, top, func(store *coord.Store, s *coord.Session) (err error) {
		probe, cancel := context.WithTimeout(ctx, a.timeout)
		defer cancel()
		var made []string
		for parent := u.root; parent != "/"; parent = path.Dir(parent) {
			if _, err := s.Get(probe, parent); errors.Is(err, coord.ErrNoNode) {
				made = append(made, parent)
			}
		}
		defer func() { err = errors.Join(err, a.removeScratch(ctx, store, scratch, made)) }()
		if err := work(scratch); err != nil {
			return fmt.Errorf("%s: %w", purpose, err)
		}
		return nil
	})
}

// removeScratch works also after ctx has ended.
func (a *app) removeScratch(ctx context.Context, store *coord.Store, scratch storeURL, parents []string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), a.timeout)
	defer cancel()
	s, err := a.connect(ctx, store) // the first session may not have lasted
	if err == nil {
		err = s.DeleteTree(ctx, scratch.root)
	}
	if err != nil {
		a.progressf("regent: %v is left behind: %v", scratch, err)
		return errors.New("the scratch root was not removed")
	}
	for _, parent := range parents {
		_, _ = s.Commit(ctx, coord.Delete(parent, 0)) // refused if someone else uses it by now
	}
	return nil
}

// onEmbedded calls work with an embedded store in a temporary folder, and drops the
// credentials, which are not for that store.
func (a *app) onEmbedded(ctx context.Context, purpose string, work func(storeURL) error) (err error) {
	dir, err := os.MkdirTemp("", "regent-"+purpose+"-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	server, err := a.config.Embed(ctx, EmbeddedConfig{Dir: dir, Listen: "127.0.0.1:0"})
	if err != nil {
		return err
	}
	defer server.Stop()
	a.store = storeFlags{embedded: true}
	u, err := a.config.parseURL(server.URL)
	if err != nil {
		return err
	}
	return work(u)
}
