package postgres

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
)

// route is one way to a server: an address that a host's name resolved to.
type route struct {
	host    host
	address string
}

// link is one connection that the driver opened. One goroutine uses it at a time.
type link struct {
	*pgx.Conn
	route  route
	server server
	// backend is the id of the server's process for this connection.
	backend int32

	term      *term
	idleSince time.Time

	// uncancellable is set during a write. When a call is abandoned, pgx asks the
	// server to cancel it. A commit that is waiting for a synchronous standby would
	// then become visible without the standby, and a failover could take it back.
	uncancellable atomic.Bool
	// unconfirmed is set when the server reports that someone did just that.
	unconfirmed bool
	// onNotification gets each notification's payload.
	onNotification func(payload string)
}

// server is what a link has learnt of the primary.
type server struct {
	run     [16]byte // changes with each restart or promotion
	version string
	schema  string // quoted
	channel string
}

// openLink connects and logs in, and does nothing else.
func (t *target) openLink(ctx context.Context, to route, log hclog.Logger) (*link, error) {
	config, err := t.configFor(ctx, to)
	if err != nil {
		return nil, err
	}
	l := &link{route: to}
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if l.uncancellable.Load() { // a request to cancel goes over a connection of its own
			return nil, errors.New("a write is never cancelled")
		}
		return dial(ctx, network, address)
	}
	config.BuildContextWatcherHandler = func(c *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.DeadlineContextWatcherHandler{Conn: c.Conn()}
	}
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
		if notice.Routine == "SyncRepWaitForLSN" { // the message itself may be in any language
			l.unconfirmed = true
		}
		if notice.SeverityUnlocalized == "WARNING" {
			log.Warn("PostgreSQL sent a warning", "message", notice.Message, "detail", notice.Detail)
		}
	}
	config.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) {
		if l.onNotification != nil {
			l.onNotification(n.Payload)
		}
	}
	if l.Conn, err = pgx.ConnectConfig(ctx, config); err != nil {
		return nil, err
	}
	if t.afterConnect != nil {
		if err := t.afterConnect(ctx, l.Conn); err != nil {
			l.close()
			return nil, err
		}
	}
	return l, nil
}

// call runs one of the schema's procedures, and scans what it returns into out.
// It fails if the commit was not confirmed by the synchronous standbys.
func (l *link) call(ctx context.Context, sql string, args []any, out ...any) (err error) {
	l.unconfirmed = false
	if len(out) == 0 {
		_, err = l.Exec(ctx, sql, args...)
	} else {
		err = l.QueryRow(ctx, sql, args...).Scan(out...)
	}
	if l.unconfirmed {
		return errUnconfirmed
	}
	return err
}

// close says goodbye, which keeps the server's log quiet. The few bytes go into
// the socket's buffer, so it does not wait for the server.
func (l *link) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = l.Close(ctx) // the socket is closed in any case
}
