package postgres_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/testserver"
)

// Rows that were not reused would fill a page within a few hundred heartbeats. make long sends a day's.
func TestTablesStayFlatUnderHeartbeats(t *testing.T) { tablesStayFlat(t, 2*time.Hour) }

func tablesStayFlat(t *testing.T, span time.Duration) {
	t.Parallel()
	server := start(t, map[string]string{"autovacuum": "off"})
	conn := dial(t, server.OpenAt(t, ""), time.Hour)
	size := func() (bytes int64) {
		runSQL(t, server, `SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relname LIKE 'regent\_%' AND relkind IN ('r', 'S')`, &bytes)
		return bytes
	}
	before := size()
	for range span / (18 * time.Second / 6) { // six heartbeats in each default timeout
		require.NoError(t, conn.Heartbeat(t.Context()))
	}
	assert.Equal(t, before, size())
}

func TestTheFirstClientAfterAllHaveDiedSeesNoEphemeralOfTheirs(t *testing.T) {
	t.Parallel()
	server := start(t, nil)
	conn := dial(t, server.OpenAt(t, ""), time.Second)
	_, err := conn.Commit(bounded(t), []coord.Op{coord.CreateEphemeral("/e", nil)})
	require.NoError(t, err)
	conn.Close()
	awaitSQL(t, server, `SELECT bool_and(renewed + timeout < now() AND listener NOT IN (SELECT pid FROM pg_stat_activity)) FROM regent_sessions`)
	assert.False(t, exists(t, connect(t, server.OpenAt(t, "")), "/e"))
}

func TestHeartbeatsAndReadsDoNotQueueForTheWriterLock(t *testing.T) {
	t.Parallel()
	server, ctx := start(t, nil), bounded(t)
	conn := dial(t, server.OpenAt(t, ""), time.Hour)
	holder := application(t, server)
	_, err := holder.Exec(ctx, "BEGIN; LOCK TABLE regent_format IN EXCLUSIVE MODE")
	require.NoError(t, err)
	const writers = 10
	written := make(chan error, writers)
	for range writers {
		go func() {
			_, err := conn.Commit(ctx, []coord.Op{coord.CreateSequential("/n-", nil)})
			written <- err
		}()
	}
	awaitSQL(t, server, "SELECT count(*) >= 4 FROM pg_locks WHERE NOT granted")

	require.NoError(t, conn.Heartbeat(ctx))
	names, err := conn.Children(ctx, "/")
	require.NoError(t, err)
	assert.Empty(t, names)
	_, err = holder.Exec(ctx, "COMMIT")
	require.NoError(t, err)
	for range writers {
		require.NoError(t, <-written)
	}
}

// PostgreSQL reports success for a commit whose wait for the standby is cancelled.
func TestAWriteThatTheStandbyHasNotConfirmedIsNeverAcknowledged(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Postgres, testserver.Options{Members: 2, Partitionable: true})
	conn := dial(t, server.OpenAt(t, ""), time.Hour)
	require.NoError(t, conn.Heartbeat(bounded(t)))
	require.NoError(t, server.Isolate(1))
	ctx, cancel := context.WithCancel(bounded(t))
	defer cancel()
	written := make(chan error, 1)
	go func() {
		_, err := conn.Commit(ctx, []coord.Op{coord.Create("/a", nil)})
		written <- err
	}()
	awaitSQL(t, server, `SELECT count(pg_cancel_backend(pid)) > 0 FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query LIKE 'CALL regent_commit%'`)
	require.ErrorIs(t, <-written, coord.ErrUnknownOutcome)
}
