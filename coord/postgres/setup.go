package postgres

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/jackc/pgx/v5"

	"github.com/regent/regent/coord"
)

const (
	oldestServer  = 15
	formatVersion = 1
	// notificationWait is how long the test of a route waits for its notification
	// before it asks whether one is on its way.
	notificationWait = 500 * time.Millisecond
)

//go:embed schema.sql
var schemaSQL string

// plannerSettings make every lookup use its index. With the statistics of a new,
// nearly empty table, a plan that scans it would be cached while the table grows.
const plannerSettings = `set_config('enable_seqscan', 'off', $1), set_config('enable_bitmapscan', 'off', $1),
	set_config('enable_hashjoin', 'off', $1), set_config('enable_mergejoin', 'off', $1),
	set_config('plan_cache_mode', 'force_generic_plan', $1), set_config('jit', 'off', $1),
	set_config('max_parallel_workers_per_gather', '0', $1)`

// linkSettings override whatever the database or the role has. A statement
// timeout would cancel the wait for a synchronous standby, and the warning that
// reports such a cancellation must reach the client. The other timeouts make the
// server drop a client that has vanished or stopped reading.
const linkSettings = `SELECT ` + plannerSettings + `,
	set_config('search_path', $2 || ', pg_temp', $1),
	set_config('default_transaction_isolation', 'read committed', $1),
	set_config('statement_timeout', '0', $1),
	CASE WHEN current_setting('transaction_timeout', true) IS NOT NULL THEN set_config('transaction_timeout', '0', $1) END,
	set_config('client_min_messages', 'warning', $1),
	set_config('lock_timeout', '10s', $1),
	set_config('idle_session_timeout', '1min', $1),
	set_config('tcp_user_timeout', '30s', $1)`

// inspectSQL looks for the tables in the first schema of the search path alone. Those in a later
// one, such as public, may be another cluster's.
const inspectSQL = `SELECT current_setting('server_version_num')::integer, current_setting('server_version'),
	current_setting('transaction_read_only')::boolean, pg_backend_pid(),
	to_regclass(quote_ident(current_schema()) || '.regent_format') IS NOT NULL, coalesce(quote_ident(current_schema()), '')`

// setUp refuses a server that cannot keep the contract, and makes the link ready
// for calls. It changes and prepares nothing until it knows that no other client
// will get this connection from a pooler.
func (d *dialer) setUp(ctx context.Context, l *link, log hclog.Logger) error {
	var version int
	var readOnly, hasTables bool
	s := &l.server
	err := l.QueryRow(ctx, inspectSQL, pgx.QueryExecModeExec).Scan(&version, &s.version, &readOnly, &l.backend, &hasTables, &s.schema)
	s.version, _, _ = strings.Cut(s.version, " ")
	switch {
	case err != nil:
		return err
	case version/10000 < oldestServer:
		return unsuitable("the server is PostgreSQL %s, and the store needs %d or later", s.version, oldestServer)
	case readOnly:
		return errReadOnly
	case s.schema == "":
		return unsuitable("the search_path has no schema that exists and that the role may use")
	}
	if err := d.testNotifications(ctx, l, log); err != nil {
		return err
	}
	if _, err := l.Exec(ctx, linkSettings, pgx.QueryExecModeExec, false, s.schema); err != nil {
		return err
	}
	if !hasTables {
		if err := createTables(ctx, l); err != nil {
			return err
		}
	}
	if err := checkFormat(ctx, l); err != nil {
		return err
	}
	return attach(ctx, l)
}

// testNotifications sends a notification to the link from a second connection,
// once for each route. A pooler in transaction mode drops it, silently.
func (d *dialer) testNotifications(ctx context.Context, l *link, log hclog.Logger) error {
	if _, passed := d.carriesNotifications.Load(l.route); passed {
		return nil
	}
	other, err := d.openLink(ctx, l.route, log)
	if err != nil {
		return err
	}
	defer other.close()
	channel := "regent_test_" + strings.ToLower(rand.Text())
	arrived := false
	l.onNotification = func(string) { arrived = true }
	defer func() { l.onNotification = nil }()
	if _, err := l.Exec(ctx, "LISTEN "+channel); err != nil {
		return err
	}
	// While the queue is full nothing can be written, but reading must still work.
	_, err = other.Exec(ctx, "NOTIFY "+channel)
	queueFull := isQueueFull(err)
	if err != nil && !queueFull {
		return err
	}
	if !queueFull {
		wait, cancel := context.WithTimeout(ctx, notificationWait)
		defer cancel()
		_ = l.PgConn().WaitForNotification(wait) // a broken connection fails the next statement
	}
	// A server sends the notifications that it holds before it answers, so a slow
	// network cannot pass for a pooler.
	if _, err := l.Exec(ctx, "SELECT"); err != nil {
		return err
	}
	if _, err := l.Exec(ctx, "UNLISTEN "+channel); err != nil || queueFull {
		return err
	}
	if !arrived {
		return unsuitable("%v drops notifications, as a pooler such as PgBouncer does in transaction or statement mode, "+
			"so watches would never fire: connect to the server directly, or use session mode", l.route.host)
	}
	d.carriesNotifications.Store(l.route, true)
	return nil
}

// createTables sends the whole schema as one message, which is one transaction.
// Clients that start together take turns, and all but the first find it done.
func createTables(ctx context.Context, l *link) error {
	const turn = 0x726567656e74 // "regent"
	_, err := l.Exec(ctx, "SELECT pg_advisory_xact_lock("+strconv.Itoa(turn)+");\n"+schemaSQL)
	switch sqlState(err) {
	case codeDuplicateTable:
		return nil
	case codeNoPrivilege:
		return fmt.Errorf("%w: cannot make the store's tables: the role needs CREATE on the schema %s, or a schema of its own", coord.ErrDenied, l.server.schema)
	}
	return err
}

func checkFormat(ctx context.Context, l *link) error {
	var version int
	err := l.QueryRow(ctx, "SELECT version FROM regent_format", pgx.QueryExecModeExec).Scan(&version)
	if errors.Is(err, pgx.ErrNoRows) || err == nil && version != formatVersion {
		return unsuitable("the tables in the schema %s have version %d, and this release knows only version %d", l.server.schema, version, formatVersion)
	}
	return err
}

// attach proves that the server's commits are acknowledged, and learns which run
// of the primary this is.
func attach(ctx context.Context, l *link) error {
	var run *[16]byte
	once := []any{pgx.QueryExecModeSimpleProtocol}
	if err := l.call(ctx, "CALL regent_attach(NULL, NULL)", once, &run, &l.server.channel); err != nil {
		if ctx.Err() != nil {
			return errors.New("no commit is acknowledged; is the synchronous standby down?")
		}
		return err
	}
	if run == nil {
		if err := l.call(ctx, "CALL regent_begin_run(NULL)", once, &run); err != nil {
			return err
		}
	}
	l.server.run = *run
	// Prepared now, a transaction is always a single round trip, and an error
	// during it is never one of preparing.
	_, err := l.Prepare(ctx, commitSQL, commitSQL)
	return err
}
