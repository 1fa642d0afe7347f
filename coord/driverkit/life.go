package driverkit

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/regent/regent/coord"
)

var errClosed = fmt.Errorf("%w: the connection was closed", coord.ErrUnavailable)

// Life records whether a [coord.Conn] can still be used. Once the session has
// expired or the Conn is closed, it stays so. It is safe for concurrent use.
type Life struct {
	ctx     context.Context
	cancel  context.CancelFunc
	expired atomic.Bool
}

// NewLife returns the life of a session that has just been opened.
func NewLife() *Life {
	ctx, cancel := context.WithCancel(context.Background())
	return &Life{ctx: ctx, cancel: cancel}
}

// Context ends when the life does. Run the Conn's goroutines under it.
func (l *Life) Context() context.Context { return l.ctx }

// Expire records the store's word that the session is over. Never call it
// because of a timer in the client.
func (l *Life) Expire() {
	l.expired.Store(true)
	l.cancel()
}

// Close records that the Conn was closed.
func (l *Life) Close() { l.cancel() }

// Err returns [coord.ErrExpired] after Expire, an error that matches
// [coord.ErrUnavailable] after Close, and otherwise nil.
func (l *Life) Err() error {
	switch {
	case l.ctx.Err() == nil:
		return nil
	case l.expired.Load():
		return coord.ErrExpired
	}
	return errClosed
}

// Call runs one of the Conn's calls, unless the life has ended. The call's
// context also ends with the life. If the call returns [coord.ErrExpired], the
// life expires.
//
// A call that was cut short by the end of the life reports that end, provided
// that its error matches [coord.ErrUnavailable]. Any other error is returned as
// it is, since it may be that of a write which was applied.
func (l *Life) Call(ctx context.Context, call func(context.Context) error) error {
	if err := l.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	err := call(ctx)
	if errors.Is(err, coord.ErrExpired) {
		l.Expire()
	}
	if end := l.Err(); end != nil && errors.Is(err, coord.ErrUnavailable) && !errors.Is(err, coord.ErrUnknownOutcome) {
		return end
	}
	return err
}

// End implements [coord.Conn.End], given the call that ends the session at the
// store. A session that has already expired counts as ended.
func (l *Life) End(ctx context.Context, end func(context.Context) error) error {
	if err := l.Call(ctx, end); err != nil && !errors.Is(err, coord.ErrExpired) {
		return err
	}
	l.Expire()
	return nil
}
