// Package backoff spaces out the attempts of anything that is tried again.
package backoff

import (
	"cmp"
	"context"
	"time"
)

const (
	shortest = 10 * time.Millisecond
	longest  = time.Second
)

// Backoff doubles a pause from 10 ms up to a limit. The zero value is ready to use.
type Backoff struct {
	// Max is the longest pause. The default is one second.
	Max  time.Duration
	last time.Duration
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, shortest), cmp.Or(b.Max, longest))
	return b.last
}

// Wait sleeps for the next pause, and reports false if ctx has ended.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.Next()) }

// Reset makes the next pause the shortest again. Call it after a success.
func (b *Backoff) Reset() { b.last = 0 }

// Sleep waits for d or until ctx ends, and reports false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
