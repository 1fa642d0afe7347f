// Package postgres is the PostgreSQL backend of package coord, for PostgreSQL 15
// and later. It needs no extension and no superuser.
//
// The first client makes the tables, whose names start with regent_, in the
// first schema of its search path. Any number of roots share them.
//
// The server must be a primary that syncs its commits, reached directly or
// through a pooler in session mode. Anything else is refused with
// [coord.ErrInvalid]. Only a synchronous standby may be promoted. The page
// docs/postgres.md has the set-up, its limits and the tables.
package postgres

import (
	"crypto/tls"
	"fmt"

	"github.com/hashicorp/go-hclog"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/regent/regent/coord"
)

// Config says where the database is and how to get in.
type Config struct {
	// URL is a connection string of libpq's, such as
	// "postgres://regent@a:5432,b:5432/app?sslmode=verify-full". What it leaves
	// out comes from libpq's variables and files, such as PGHOST and ~/.pgpass.
	// With several hosts, the primary is used. The parameter "root" may stand in
	// for Root.
	URL string
	// Root is the node under which everything is kept. The default is "/".
	Root string
	// TLS, if set, is used for every connection over TCP, whatever the URL's
	// sslmode and certificate files.
	TLS *tls.Config
	// Username and Password, where set, replace those of the URL.
	Username, Password string
	// Pool, if set, takes the place of URL, TLS, Username and Password, and is
	// never closed. Reads borrow its connections, and leave their settings as
	// they were. Heartbeats, writes and watches need settings of their own and
	// must not queue behind a program's queries, so they use further connections,
	// which are opened with the pool's configuration and its BeforeConnect and
	// AfterConnect hooks. So does a read that the pool cannot serve within a
	// second.
	Pool *pgxpool.Pool
	// Logger gets news of the server and the connections. The default is the
	// first session's logger.
	Logger hclog.Logger
}

// String gives the store's URL, without credentials or other parameters than the
// root.
func (cfg Config) String() string {
	t, err := newTarget(cfg)
	if err != nil {
		return "postgres://(invalid)"
	}
	return t.name + t.root
}

// GoString keeps the password out of %#v.
func (cfg Config) GoString() string { return fmt.Sprintf("postgres.Config(%q)", cfg.String()) }

// Open checks the configuration and returns the store. It does not connect.
func Open(cfg Config) (*coord.Store, error) {
	t, err := newTarget(cfg)
	if err != nil {
		return nil, fmt.Errorf("%w PostgreSQL configuration: %w", coord.ErrInvalid, err)
	}
	return coord.NewStoreAt(&driver{dialer: &dialer{target: t}, borrowed: cfg.Pool, log: cfg.Logger}, t.root)
}
