package postgres_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/postgres"
	"github.com/regent/regent/internal/testserver"
)

const patience = time.Minute

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func start(t *testing.T, settings map[string]string) *testserver.Server {
	return testserver.Start(t, testserver.Postgres, testserver.Options{Settings: settings})
}

func open(t *testing.T, cfg postgres.Config) *coord.Store {
	t.Helper()
	store, err := postgres.Open(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func connect(t *testing.T, store *coord.Store) *coord.Session {
	t.Helper()
	s, err := store.Connect(bounded(t), coord.SessionConfig{})
	require.NoError(t, err)
	return s
}

func commit(t *testing.T, s *coord.Session, ops ...coord.Op) {
	t.Helper()
	_, err := s.Commit(bounded(t), ops...)
	require.NoError(t, err)
}

func exists(t *testing.T, s *coord.Session, path string) bool {
	t.Helper()
	nodes, err := s.GetMany(bounded(t), []string{path})
	require.NoError(t, err)
	return nodes[0].Exists
}

// requireRefused requires that connecting fails without waiting for its context, and says why.
func requireRefused(t *testing.T, url string, kind error, why string) {
	t.Helper()
	ctx := bounded(t)
	_, err := open(t, postgres.Config{URL: url}).Connect(ctx, coord.SessionConfig{})
	require.ErrorIs(t, err, kind)
	require.ErrorContains(t, err, why)
	require.NoError(t, ctx.Err())
}

// requireWatchFires shows that a store's writes, reads and watches work.
func requireWatchFires(t *testing.T, store *coord.Store) {
	t.Helper()
	s := connect(t, store)
	ctx, fired := context.WithCancel(bounded(t))
	defer fired()
	require.NoError(t, s.Watch(ctx, "/watched", coord.WatchNode, fired))
	commit(t, s, coord.Create("/watched", nil))
	<-ctx.Done()
	require.ErrorIs(t, ctx.Err(), context.Canceled, "the watch never fired")
	require.True(t, exists(t, s, "/watched"))
}

func runSQL(t *testing.T, server *testserver.Server, sql string, out ...any) {
	t.Helper()
	require.NoError(t, server.SQL(bounded(t), sql, out...))
}

// awaitSQL repeats a query until it gives true.
func awaitSQL(t *testing.T, server *testserver.Server, sql string) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		var holds bool
		assert.NoError(collect, server.SQL(t.Context(), sql, &holds))
		assert.True(collect, holds, sql)
	}, patience, 10*time.Millisecond)
}

// reconfigure changes a setting of a running server.
func reconfigure(t *testing.T, server *testserver.Server, name, value string) {
	t.Helper()
	runSQL(t, server, fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value))
	runSQL(t, server, "SELECT pg_reload_conf()")
	awaitSQL(t, server, fmt.Sprintf("SELECT current_setting('%s') = '%s'", name, value))
}

// application connects as another program that uses the same database.
func application(t *testing.T, server *testserver.Server) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(bounded(t), server.URLAt(""))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.WithoutCancel(t.Context())) })
	return conn
}

func driverOf(store *coord.Store) (driver coord.Driver) {
	store.Wrap(func(d coord.Driver) coord.Driver {
		driver = d
		return d
	})
	return driver
}

func sessionConfig(timeout time.Duration) coord.SessionConfig {
	return coord.SessionConfig{Timeout: timeout, Logger: hclog.NewNullLogger()}
}

// dial returns a session that sends no heartbeats by itself.
func dial(t *testing.T, store *coord.Store, timeout time.Duration) coord.Conn {
	t.Helper()
	conn, err := driverOf(store).Dial(bounded(t), sessionConfig(timeout))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}
