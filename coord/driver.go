package coord

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Driver is all that a backend implements; [NewStore] makes a [Store] of it.
// To wrap one, embed it in a struct and override Dial to return a struct that
// embeds the [Conn]. See [Store.Wrap].
//
// A driver and its connections must be safe for concurrent use, and every
// method that takes a context must return soon after the context ends.
//
// Driver and Conn will gain no methods, so a backend keeps compiling. Whatever is
// added comes as a field of [SessionConfig] or [ConnInfo] that may be left zero.
type Driver interface {
	// Dial opens a new session at the store. The context bounds only the
	// dialing. An error that matches [ErrDenied], [ErrNoSpace] or [ErrInvalid]
	// goes to the user at once; after any other, Dial is called again until
	// the context ends.
	Dial(ctx context.Context, cfg SessionConfig) (Conn, error)
	// String names the store and its addresses, and never a secret.
	String() string
	// Close frees what the driver holds. It is called once, after the
	// sessions have been closed.
	Close() error
}

// SessionConfig configures a session. A [Driver] gets it with the defaults filled in.
type SessionConfig struct {
	// Timeout is how long the store keeps the session without hearing from
	// it. The store may grant another. The default is 18 seconds.
	Timeout time.Duration
	// Logger is silent by default.
	Logger hclog.Logger
}

// ConnInfo is what stays the same for the life of a [Conn].
type ConnInfo struct {
	ID      SessionID     // not zero, and never used for another session
	Timeout time.Duration // as granted by the store
	Limits  Limits
}

// Conn is one session at the store. It reconnects to that session by itself
// for as long as it is open, and never moves on to another.
//
// A Conn may assume that paths pass [ValidatePath], and that a transaction is
// not empty, fits the limits other than MaxPathBytes, writes each path once and
// does not name "/". It sees the whole tree, in which "/" always exists: roots
// are applied above it. It must not keep or change the slices that it is given
// once the call has returned, and those that it returns belong to the caller.
//
// Any method returns [ErrExpired] once the store has said that the session is
// over, and never on the word of a clock; from then on nothing is written. A
// lack of permission is [ErrDenied], and never a missing node. While the store
// cannot be reached, a call may wait or return [ErrUnavailable]. Reads see all
// of the session's writes and every write before those, and never go back.
type Conn interface {
	// Info describes the session, without I/O.
	Info() ConnInfo

	// Heartbeat keeps the session alive. Nil promises that a quorum of the
	// store held the session after the call began, and that it will not time
	// out until the granted timeout has passed since then. It is called about
	// six times per timeout, and calls may overlap. The store may count other
	// traffic too, so holding heartbeats back need not expire the session.
	Heartbeat(ctx context.Context) error

	// Get reads one node for each path, in order, and the zero Node for one
	// that is missing. There may be one path or 100,000, some repeated, and
	// none is "/". The nodes need not be from one moment.
	Get(ctx context.Context, paths []string) ([]Node, error)

	// Children returns the names of a node's children in any order, or
	// [ErrNoNode].
	Children(ctx context.Context, path string) ([]string, error)

	// Commit applies the operations in order, all or none, durably, and
	// returns a [Result] for each. A refusal is an [*OpError] with the Index
	// and Err of the first operation that fails. Within one operation, a
	// create fails with [ErrNoNode], [ErrEphemeralParent] or [ErrExists], and
	// the others with [ErrNoNode], [ErrBadVersion] or, for a delete,
	// [ErrNotEmpty], tested in that order.
	//
	// [ErrUnavailable], [ErrExpired], [ErrDenied], [ErrNoSpace] and
	// [ErrTooLarge] also promise that nothing was or will be applied. Every
	// other error is taken as [ErrUnknownOutcome]. A transaction that may
	// have reached the store must never be sent again.
	Commit(ctx context.Context, ops []Op) ([]Result, error)

	// Settle returns nil once each Commit that returned before the call has
	// either applied, so that the session's reads see it, or never will. It
	// must not make a concurrent Commit fail. After an error it is called
	// again.
	Settle(ctx context.Context) error

	// Watch arms a watch, on a node that need not exist, before it returns.
	// The context bounds only the arming. Until stop or Close is called, each
	// change is followed by a call of notify after which a read shows it, also
	// if the change came while the connection was down. Calls may be merged,
	// spurious, concurrent or late. Neither notify nor stop blocks, and notify
	// does not call the Conn. There is at most one watch for a path and kind
	// at a time, but there may be thousands in all.
	Watch(ctx context.Context, path string, kind WatchKind, notify func()) (stop func(), err error)

	// Server returns the server's name and version, such as "etcd 3.4.23".
	Server(ctx context.Context) (string, error)

	// End ends the session at the store. Nil means that its ephemerals are
	// gone, also if they already were. The Conn stays open, and its calls
	// return [ErrExpired]: a wrapper that calls End revokes the session, and
	// the [Session] hears of it with its next write or heartbeat.
	End(ctx context.Context) error

	// Close drops the connection and stops the Conn's goroutines, without
	// telling the store and without waiting for it. Unless End came first,
	// the session lives until it times out, as after a crash. Close may be
	// called more than once and during other calls; later calls fail.
	Close()
}
