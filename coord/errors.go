package coord

import (
	"errors"
	"fmt"
)

// Causes of a refusal. Nothing was applied. Match them with [errors.Is].
var (
	// ErrNoNode means that the node, or the parent of one to create, is missing.
	ErrNoNode = errors.New("no such node")
	// ErrExists means that the node to create is already there.
	ErrExists = errors.New("node already exists")
	// ErrBadVersion means that the node is not at the expected version.
	ErrBadVersion = errors.New("node is at another version")
	// ErrNotEmpty means that the node to delete has children.
	ErrNotEmpty = errors.New("node has children")
	// ErrEphemeralParent means that the parent of the node to create is ephemeral.
	ErrEphemeralParent = errors.New("an ephemeral node cannot have children")
	// ErrInvalid means that a path, an operation or a setting is malformed.
	ErrInvalid = errors.New("invalid")
	// ErrTooLarge means that a value or a transaction exceeds the [Limits].
	ErrTooLarge = errors.New("too large")
	// ErrDenied means that the store rejected the credentials, or that they
	// do not allow the call.
	ErrDenied = errors.New("access denied")
	// ErrNoSpace means that the store is full.
	ErrNoSpace = errors.New("store is out of space")
	// ErrFenced means that the [Fence] is stale: its counter has moved on.
	ErrFenced = errors.New("fenced: the epoch is over")
)

// Failures to reach the store.
var (
	// ErrUnavailable means that nothing was written or read. Try again.
	ErrUnavailable = errors.New("store unavailable")
	// ErrUnknownOutcome means that a write has applied, or will, or never
	// will. It outranks any other error that matches along with it, such as
	// [ErrExpired] or the context's. See [Session.Settle].
	ErrUnknownOutcome = errors.New("outcome of the write is unknown")
	// ErrExpired means that the store has ended the session.
	ErrExpired = errors.New("session expired")
	// ErrClosed means that the session, keeper or store was closed.
	ErrClosed = errors.New("closed")
)

// OpError is the refusal of a transaction, of which nothing was applied. It
// names the first operation that failed.
type OpError struct {
	Index int
	Op    Op
	Err   error
}

func (e *OpError) Error() string { return fmt.Sprintf("%v: %v", e.Op, e.Err) }

// Unwrap returns the cause.
func (e *OpError) Unwrap() error { return e.Err }
