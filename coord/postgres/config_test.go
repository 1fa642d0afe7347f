package postgres_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/postgres"
	"github.com/regent/regent/internal/testserver"
)

const password = "hunter2"

func TestAStoreIsNamedWithoutItsPassword(t *testing.T) {
	for url, name := range map[string]string{
		"postgres://u:" + password + "@a:1,b:2/app?root=/orders":      "postgres://a:1,b:2/app?root=/orders",
		"postgresql://a:1/app?password=" + password + "&keepalives=1": "postgres://a:1/app",
		" postgres://u:" + password + "%40%2F@[::1]:1/app?root=/\r\n": "postgres://[::1]:1/app",
		"host=a,b port=1 dbname=app root=/x password=" + password:     "postgres://a:1,b:1/app?root=/x",
	} {
		cfg := postgres.Config{URL: url}
		assert.Equal(t, name, open(t, cfg).String())
		assert.NotContains(t, fmt.Sprintf("%v %+v %#v", cfg, cfg, cfg), password)
	}
}

func TestBadConfigurationsAreRefusedWithoutTheirPassword(t *testing.T) {
	const user = "postgres://u:" + password
	for why, cfg := range map[string]postgres.Config{
		"must start with postgres://":  {URL: "mysql://u:" + password + "@a/app"},
		"write @ as %40":               {URL: "postgres://u:x@" + password + "@a/app"},
		"/ as %2F":                     {URL: "postgres://u:1/" + password + "@a/app"},
		"stray %":                      {URL: user + "%@a/app"},
		"give the root as a parameter": {URL: user + "@a/app/orders"},
		"HOST:PORT":                    {URL: user + "@a:port/app"},
		"sslmode":                      {URL: user + "@a/app?sslmode=perhaps"},
		"another root":                 {URL: user + "@a/app?root=/a", Root: "/b"},
		"orders":                       {URL: user + "@a/app?root=orders"},
		"connection string":            {URL: "host=a password='" + password},
		"needs single quotes":          {URL: "host=a password=correct " + password + " sslmode=require"},
		"neither a URL":                {URL: "postgres:/u:" + password + "@a/app?sslmode=require"},
		"starts with postgres://":      {URL: "dbname=" + user + "@a/app"},
		"a pool brings its own":        {Pool: new(pgxpool.Pool), Password: password},
	} {
		_, err := postgres.Open(cfg)
		require.ErrorIs(t, err, coord.ErrInvalid, why)
		assert.ErrorContains(t, err, why)
		assert.NotContains(t, fmt.Sprintf("%v %v %#v", err, cfg, cfg), password)
	}
}

func TestLibpqVariablesAndFilesFillInTheURL(t *testing.T) {
	server := testserver.Shared(t, testserver.Postgres)
	root := server.FreshRoot()
	role := "role" + root[len("/test-"):]
	runSQL(t, server, fmt.Sprintf("CREATE ROLE %[1]s LOGIN PASSWORD '%[2]s'; CREATE SCHEMA AUTHORIZATION %[1]s", role, password))
	passwords := filepath.Join(t.TempDir(), "pgpass")
	require.NoError(t, os.WriteFile(passwords, []byte("*:*:regent:"+role+":"+password+"\n"), 0o600))
	_, dead, _ := net.SplitHostPort(testserver.FreeAddr(t))
	_, live, _ := net.SplitHostPort(server.Addrs()[0])
	for name, value := range map[string]string{
		"PGHOST": "127.0.0.1,127.0.0.1", "PGPORT": dead + "," + live, "PGDATABASE": "regent", "PGUSER": role,
		"PGPASSFILE": passwords, "PGSSLMODE": "disable", "PGOPTIONS": "-c search_path=" + role,
	} {
		t.Setenv(name, value)
	}
	requireWatchFires(t, open(t, postgres.Config{Root: root}))
	var owner string
	runSQL(t, server, "SELECT tableowner FROM pg_tables WHERE tablename = 'regent_nodes' AND schemaname = '"+role+"'", &owner)
	assert.Equal(t, role, owner)
}

func TestABorrowedPool(t *testing.T) {
	t.Parallel()
	server, ctx := testserver.Shared(t, testserver.Postgres), bounded(t)
	cfg, err := pgxpool.ParseConfig(server.URLAt("") + "&pool_max_conns=1&default_query_exec_mode=simple_protocol")
	require.NoError(t, err)
	var prepared atomic.Int64
	cfg.ConnConfig.User = "nobody"
	cfg.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
		c.User = "regent"
		return nil
	}
	cfg.AfterConnect = func(context.Context, *pgx.Conn) error {
		prepared.Add(1)
		return nil
	}
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	require.NoError(t, err)
	defer pool.Close()
	settings := func() (all string) {
		require.NoError(t, pool.QueryRow(ctx, "SELECT pg_backend_pid() || string_agg(name || setting, ' ') FROM pg_settings").Scan(&all))
		return all
	}
	before := settings()

	store := open(t, postgres.Config{Pool: pool, Root: server.FreshRoot()})
	requireWatchFires(t, store)
	assert.Greater(t, prepared.Load(), int64(1), "the driver's own connections go through the pool's hooks")
	s, lent := connect(t, store), pool.Stat().AcquireCount()
	require.True(t, exists(t, s, "/watched"))
	assert.Greater(t, pool.Stat().AcquireCount(), lent, "reads borrow")

	busy, err := pool.Acquire(ctx)
	require.NoError(t, err)
	commit(t, s, coord.Create("/beside", nil))
	assert.True(t, exists(t, s, "/beside"), "a pool that the program has used up stops nothing")
	busy.Release()

	require.NoError(t, store.Close())
	assert.Equal(t, before, settings(), "the pool is still open, and its connection is as it was")
}
