package statuspage

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/internal/backoff"
)

const (
	// readWait is how long after a read began requests wait for it, before they take older data.
	readWait = 2 * time.Second
	// lateAfter is how late a quick read may be before the data counts as stale.
	lateAfter = 3 * time.Second
)

// reading is what the reader last found. It does not change once it is published.
type reading struct {
	// snapshot is that of the last read that succeeded, if any has, and readAt is when that began.
	snapshot *snapshot
	readAt   time.Time
	// err is set if the very last read failed.
	err error
	// due is when the next read may begin, and staleAt is when it should have ended.
	due, staleAt time.Time
	// replaced is closed when there is a newer reading.
	replaced chan struct{}
}

// reader reads the cluster for all requests together, and only while there are any.
type reader struct {
	read     func(context.Context) (*snapshot, error)
	interval time.Duration
	log      hclog.Logger
	wanted   chan struct{}

	mu   sync.Mutex
	last *reading
	// askedAt is when a request first found last to be due.
	askedAt time.Time
}

func newReader(read func(context.Context) (*snapshot, error), interval time.Duration, log hclog.Logger) *reader {
	return &reader{read: read, interval: interval, log: log, wanted: make(chan struct{}, 1), last: &reading{replaced: make(chan struct{})}}
}

func (r *reader) run(ctx context.Context) {
	for last, tookBefore := r.last, time.Duration(0); ; {
		select {
		case <-r.wanted:
		case <-ctx.Done():
			return
		}
		if !backoff.Sleep(ctx, time.Until(last.due)) {
			return
		}
		began, next := time.Now(), *last
		read, err := r.read(ctx)
		if ctx.Err() != nil {
			return
		}
		pause := r.interval
		if err == nil {
			// The shorter of two reads shows the cluster's size. The longer may have waited out an outage.
			took := time.Since(began)
			usual := min(took, tookBefore)
			pause, tookBefore = max(pause, 3*usual), took
			next.snapshot, next.readAt, next.staleAt = read, began, began.Add(usual+pause+max(lateAfter, 3*usual))
			if last.snapshot == nil {
				next.staleAt = next.staleAt.Add(2 * took)
			}
		} else if last.err == nil {
			r.log.Warn("cannot read the cluster", "error", err)
		}
		next.err, next.due, next.replaced = err, time.Now().Add(pause), make(chan struct{})
		r.mu.Lock()
		r.last, r.askedAt = &next, time.Time{}
		r.mu.Unlock()
		close(last.replaced)
		last = &next
	}
}

// ask has the cluster read again as soon as that is due.
func (r *reader) ask() {
	select {
	case r.wanted <- struct{}{}:
	default:
	}
}

// current returns the last reading, or the next one if that is due and does not take long.
func (r *reader) current(ctx context.Context) *reading {
	r.mu.Lock()
	last, now := r.last, time.Now()
	if r.askedAt.IsZero() && !now.Before(last.due) {
		r.askedAt = now
		r.ask()
	}
	left := time.Until(r.askedAt.Add(readWait))
	r.mu.Unlock()
	if left <= 0 {
		return last
	}
	ctx, cancel := context.WithTimeout(ctx, left)
	defer cancel()
	return r.after(ctx, last)
}

// next has the cluster read again, and returns what follows old, or old if ctx ends first.
func (r *reader) next(ctx context.Context, old *reading) *reading {
	r.ask()
	return r.after(ctx, old)
}

func (r *reader) after(ctx context.Context, old *reading) *reading {
	select {
	case <-old.replaced:
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last
}

// freshness is part of every answer that comes from a snapshot.
type freshness struct {
	// Version changes whenever the facts do.
	Version string    `json:"version"`
	ReadAt  time.Time `json:"read_at"`
	// AgeSeconds spares the receiver a comparison of clocks.
	AgeSeconds float64 `json:"age_seconds"`
	Stale      bool    `json:"stale"`
	ReadError  string  `json:"read_error,omitempty"`
}

func (r *reading) freshness(version string, now time.Time) freshness {
	f := freshness{
		Version: version, ReadAt: r.readAt.UTC().Truncate(time.Millisecond), AgeSeconds: float64(now.Sub(r.readAt).Milliseconds()) / 1000,
		Stale: r.err != nil || now.After(r.staleAt),
	}
	if r.err != nil {
		f.ReadError = r.err.Error()
	}
	return f
}
