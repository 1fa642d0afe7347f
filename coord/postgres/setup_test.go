package postgres_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/postgres"
	"github.com/regent/regent/internal/testserver"
)

func TestManyClientsMakeTheTablesAtOnce(t *testing.T) {
	t.Parallel()
	server, ctx := start(t, nil), bounded(t)
	const clients = 16
	var all errgroup.Group
	for range clients {
		driver := driverOf(server.OpenAt(t, "")) // a store would try again, and so hide a failure
		all.Go(func() error {
			conn, err := driver.Dial(ctx, sessionConfig(time.Minute))
			if err == nil {
				defer conn.Close()
				_, err = conn.Commit(ctx, []coord.Op{coord.CreateSequential("/n-", nil)})
			}
			return err
		})
	}
	require.NoError(t, all.Wait())
	names, err := connect(t, server.OpenAt(t, "")).Children(ctx, "/")
	require.NoError(t, err)
	assert.Len(t, names, clients)
}

func TestSchemasKeepStoresApart(t *testing.T) {
	t.Parallel()
	server := start(t, nil)
	runSQL(t, server, `CREATE SCHEMA "Odd ""name"";%s" AUTHORIZATION regent; CREATE SCHEMA closed; GRANT USAGE ON SCHEMA closed TO regent`)
	in := func(schema string) string { return server.URLAt("/orders") + "&search_path=" + schema }
	requireWatchFires(t, open(t, postgres.Config{URL: in("%22Odd%20%22%22name%22%22;%25s%22")}))
	requireWatchFires(t, open(t, postgres.Config{URL: in("public")}))

	requireRefused(t, in("closed,public"), coord.ErrDenied, "needs CREATE on the schema closed")
	requireRefused(t, in("missing"), coord.ErrInvalid, "search_path")
	runSQL(t, server, "UPDATE public.regent_format SET version = 2")
	requireRefused(t, in("public"), coord.ErrInvalid, "have version 2")
}

func TestPathsAndValuesNeverEnterAStatement(t *testing.T) {
	t.Parallel()
	server := start(t, map[string]string{"log_statement": "all", "log_parameter_max_length": "0"})
	const text = `marker'); SELECT 1; -- $1 %s \x "`
	s := connect(t, open(t, postgres.Config{URL: server.URLAt("") + "&default_query_exec_mode=simple_protocol", Root: "/" + text}))
	require.NoError(t, s.Watch(t.Context(), "/"+text, coord.WatchChildren, func() {}))
	commit(t, s, coord.Create("/"+text, nil), coord.CreateSequential("/"+text+"/"+text, []byte(text)))
	commit(t, s, coord.Set("/"+text, []byte(text), 0))
	node, err := s.Get(bounded(t), "/"+text)
	require.NoError(t, err)
	assert.Equal(t, text, string(node.Data))
	names, err := s.Children(bounded(t), "/"+text)
	require.NoError(t, err)
	assert.Equal(t, []string{text + "0000000000"}, names)

	statements, err := os.ReadFile(filepath.Join(server.Dir(0), "log"))
	require.NoError(t, err)
	require.Contains(t, string(statements), "CALL regent_commit($1")
	assert.NotContains(t, string(statements), "marker")
	assert.NotContains(t, string(statements), fmt.Sprintf("%x", "marker"))
}

func TestAServerThatCannotKeepTheContractIsRefusedByName(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Postgres, testserver.Options{Members: 2})
	primary, standby := server.Addrs()[0], server.Addrs()[1]
	url := func(addrs ...string) string { return server.URLVia(addrs, server.FreshRoot()) }

	requireRefused(t, url(standby), coord.ErrInvalid, "read-only")
	requireWatchFires(t, open(t, postgres.Config{URL: url(standby, primary)}))
	requireRefused(t, url(primary)+"&default_transaction_read_only=on", coord.ErrInvalid, "read-only")
	requireRefused(t, url(primary)+"&synchronous_commit=off", coord.ErrInvalid, "synchronous_commit is off")
	requireRefused(t, url(primary)+"&synchronous_commit=local", coord.ErrInvalid, "synchronous_commit is local")
	requireRefused(t, url(dropNotifications(t, primary)), coord.ErrInvalid, "drops notifications")
	reconfigure(t, server, "fsync", "off")
	requireRefused(t, url(primary), coord.ErrInvalid, "fsync is off")
}

func TestAStandbyIsNotFloodedWhileThePrimaryIsSilent(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Postgres, testserver.Options{Members: 2, Settings: map[string]string{"log_connections": "on"}})
	driver := driverOf(server.Open(t))
	server.Freeze(0)
	began := time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
	defer cancel()
	_, err := driver.Dial(ctx, sessionConfig(time.Minute))
	require.ErrorIs(t, err, coord.ErrUnavailable)
	seconds := int(time.Since(began).Seconds())

	log, err := os.ReadFile(filepath.Join(server.Dir(1), "log"))
	require.NoError(t, err)
	logins := strings.Count(string(log), "connection authorized: user=regent")
	assert.Positive(t, logins)
	assert.LessOrEqual(t, logins, 1+seconds)
}

func TestNothingIsWrittenWhileARunningServerStopsSyncing(t *testing.T) {
	t.Parallel()
	server := start(t, nil)
	conn := dial(t, server.OpenAt(t, ""), time.Hour)
	create := func() error {
		_, err := conn.Commit(bounded(t), []coord.Op{coord.Create("/a", nil)})
		return err
	}
	reconfigure(t, server, "synchronous_commit", "off")
	for _, err := range []error{create(), conn.Heartbeat(bounded(t))} {
		require.ErrorIs(t, err, coord.ErrUnavailable)
		require.ErrorContains(t, err, "synchronous_commit is off")
	}
	reconfigure(t, server, "synchronous_commit", "on")
	require.NoError(t, create())
}

// The client with the long timeout sends no heartbeat meanwhile, but would reap the other.
func TestATimeInWhichHeartbeatsAreRefusedExpiresNobody(t *testing.T) {
	t.Parallel()
	for setting, values := range map[string][2]string{"synchronous_commit": {"off", "on"}, "default_transaction_read_only": {"on", "off"}} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			const timeout = 5 * time.Second
			server := start(t, nil)
			other := dial(t, server.OpenAt(t, ""), time.Hour)
			conn := dial(t, server.OpenAt(t, ""), timeout)
			_, err := conn.Commit(bounded(t), []coord.Op{coord.CreateEphemeral("/e", nil)})
			require.NoError(t, errors.Join(err, conn.Heartbeat(bounded(t))))
			reconfigure(t, server, setting, values[0])
			awaitSQL(t, server, "SELECT bool_or(renewed + timeout + interval '1s' < clock_timestamp()) FROM regent_sessions")
			reconfigure(t, server, setting, values[1])

			require.NoError(t, other.Heartbeat(bounded(t)))
			var until string
			runSQL(t, server, "SELECT (clock_timestamp() + interval '500ms')::text", &until)
			awaitSQL(t, server, "SELECT clock_timestamp() > '"+until+"'") // Each reaper has had several turns.
			require.NoError(t, conn.Heartbeat(bounded(t)))
		})
	}
}

// dropNotifications returns the address of a proxy that passes on everything else.
func dropNotifications(t *testing.T, server string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var running sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	relay := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		backend, err := net.Dial("tcp", server)
		if err != nil {
			return
		}
		running.Go(func() {
			_, _ = io.Copy(backend, client)
			_ = backend.Close()
		})
		for header := make([]byte, 5); err == nil; { // a type, and a length that counts itself
			if _, err = io.ReadFull(backend, header); err != nil {
				return
			}
			to := io.Writer(client)
			if header[0] == 'A' {
				to = io.Discard
			}
			_, _ = to.Write(header)
			_, err = io.CopyN(to, backend, int64(binary.BigEndian.Uint32(header[1:]))-4)
		}
	}
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			running.Go(func() { relay(client) })
		}
	})
	return listener.Addr().String()
}
