package controller

import (
	"context"
	"sync"
	"time"

	"github.com/regent/regent/internal/core"
)

// inbox collects events for the loop, from any goroutine. It is bounded by what posts to it:
// changes of the same thing merge, requests are limited, and a node answers only what the loop
// has sent it.
type inbox struct {
	ready chan struct{}

	mu      sync.Mutex
	events  []core.Event
	changed map[core.Changed]bool
	// oldest is when the first of the events came.
	oldest time.Time
}

func newInbox() *inbox { return &inbox{ready: make(chan struct{}, 1)} }

func (in *inbox) post(e core.Event) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.events) == 0 {
		in.changed, in.oldest = map[core.Changed]bool{}, time.Now()
	}
	if change, ok := e.(core.Changed); ok {
		if in.changed[change] {
			return
		}
		in.changed[change] = true
	}
	in.events = append(in.events, e)
	select {
	case in.ready <- struct{}{}:
	default:
	}
}

// take empties the inbox, and says how long its oldest event has waited.
func (in *inbox) take() (events []core.Event, waited time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if events, in.events, in.changed = in.events, nil, nil; len(events) > 0 {
		waited = time.Since(in.oldest)
	}
	return events, waited
}

// wait returns when an event may have come, when ctx ends, or at until if that is not zero.
func (in *inbox) wait(ctx context.Context, until time.Time) {
	var due <-chan time.Time
	if !until.IsZero() {
		due = time.After(time.Until(until))
	}
	select {
	case <-in.ready:
	case <-due:
	case <-ctx.Done():
	}
}

func (in *inbox) size() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.events)
}
