package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/errs"
)

// headStart is how long one address may take before the others are tried too,
// and how soon one that failed is tried again.
const headStart = 250 * time.Millisecond

// standbyPause is how long a server that was read-only is not asked again. Each
// connection costs the server a process, and while the primary is slow, every
// waiting call would make one with each headStart.
const standbyPause = time.Second

// dialer finds the primary among the hosts, anew for each connection.
type dialer struct {
	*target
	// last is the route that worked last, and is tried first.
	last atomic.Pointer[route]
	// carriesNotifications has the routes that have passed that test.
	carriesNotifications sync.Map
	// readOnlyAt has the time at which each route last led to a read-only server.
	readOnlyAt sync.Map
}

// connect returns a link to a primary whose commits are acknowledged. One that
// has been replaced may still take clients, but never gets that far.
func (d *dialer) connect(ctx context.Context, log hclog.Logger) (*link, error) {
	var last route
	if known := d.last.Load(); known != nil {
		last = *known
	}
	l, err := race(ctx, d.hosts, last.host, func(ctx context.Context, h host) (*link, error) {
		ctx, cancel := context.WithTimeout(ctx, d.config.ConnectTimeout)
		defer cancel()
		addresses, err := d.resolve(ctx, h)
		if err != nil {
			return nil, classify(err)
		}
		return race(ctx, addresses, last.address, func(ctx context.Context, address string) (*link, error) {
			return d.connectTo(ctx, route{h, address}, log)
		})
	})
	if errors.Is(err, errReadOnly) {
		return nil, unsuitable("%s", err)
	}
	if err == nil {
		d.last.Store(&l.route)
	}
	return l, err
}

func (d *dialer) resolve(ctx context.Context, h host) ([]string, error) {
	if h.isSocket() {
		return []string{h.name}, nil
	}
	addresses, err := d.config.LookupFunc(ctx, h.name)
	if err == nil && len(addresses) == 0 {
		err = fmt.Errorf("%s has no address", h.name)
	}
	return addresses, err
}

func (d *dialer) connectTo(ctx context.Context, to route, log hclog.Logger) (*link, error) {
	if at, ok := d.readOnlyAt.Load(to); ok && time.Since(at.(time.Time)) < standbyPause {
		return nil, fmt.Errorf("%v: %w", to.host, errReadOnly)
	}
	l, err := d.openLink(ctx, to, log)
	if err != nil {
		return nil, classify(err)
	}
	if err = d.setUp(ctx, l, log); err == nil {
		return l, nil
	}
	l.close()
	if errors.Is(err, errReadOnly) {
		d.readOnlyAt.Store(to, time.Now())
		return nil, fmt.Errorf("%v: %w", to.host, err)
	}
	return nil, classify(fmt.Errorf("%v: %w", to.host, err))
}

// race returns the first link that any candidate yields. It fails once each has
// failed. While one hangs, the others are tried again and again, since a standby
// among them may be promoted at any moment.
func race[T comparable](ctx context.Context, candidates []T, favourite T, try func(context.Context, T) (*link, error)) (*link, error) {
	if len(candidates) == 1 {
		return try(ctx, candidates[0])
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type attempt struct {
		index int
		link  *link
		err   error
	}
	done := make(chan attempt)
	running, failures := make([]bool, len(candidates)), make([]error, len(candidates))
	start := func(i int) {
		running[i] = true
		go func() {
			l, err := try(ctx, candidates[i])
			select {
			case done <- attempt{i, l, err}:
			case <-ctx.Done():
				if err == nil {
					l.close()
				}
			}
		}()
	}

	start(max(0, slices.Index(candidates, favourite)))
	tick := time.NewTicker(headStart)
	defer tick.Stop()
	for slices.Contains(failures, nil) {
		again := false
		select {
		case a := <-done:
			if a.err == nil {
				return a.link, nil
			}
			running[a.index], failures[a.index] = false, a.err
		case <-tick.C:
			again = true
		case <-ctx.Done():
			return nil, verdict(append(slices.DeleteFunc(failures, func(err error) bool { return err == nil }), errSilent))
		}
		for i, err := range failures {
			if !running[i] && (err == nil || again && !isFinal(err)) {
				start(i)
			}
		}
	}
	return nil, verdict(failures)
}

// isFinal reports whether waiting is unlikely to cure a failure to connect.
func isFinal(err error) bool {
	return errs.IsAny(err, coord.ErrDenied, coord.ErrInvalid, coord.ErrNoSpace)
}

// verdict sums up the candidates' failures. Read-only servers are the user's
// mistake only if there is no other, which might be the primary.
func verdict(failures []error) error {
	if i := slices.IndexFunc(failures, isFinal); i >= 0 {
		return failures[i]
	}
	if !slices.ContainsFunc(failures, func(err error) bool { return !errors.Is(err, errReadOnly) }) {
		return failures[0]
	}
	reasons := make([]string, len(failures))
	for i, err := range failures {
		reasons[i] = strings.TrimPrefix(err.Error(), coord.ErrUnavailable.Error()+": ")
	}
	return fmt.Errorf("%w: %s", coord.ErrUnavailable, strings.Join(reasons, "; "))
}
