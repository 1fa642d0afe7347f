package postgres

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/regent/regent/coord"
)

// Each read is one statement, and so sees one moment. The %s is the schema, which
// a borrowed connection may not have on its search path.
const (
	getSQL = `SELECT wanted.i, n.data, n.version, n.created, coalesce(n.owner, 0)
		FROM unnest($1::bytea[]) WITH ORDINALITY wanted (key, i),
		LATERAL (SELECT * FROM %[1]s.regent_nodes WHERE key = wanted.key LIMIT 1) n`
	// The node itself comes as a NULL among its children's names.
	childrenSQL = `SELECT NULL FROM %[1]s.regent_nodes WHERE key = $1
		UNION ALL SELECT substr(path, $4) FROM %[1]s.regent_nodes WHERE key > $2 AND key <= $3`
	// borrowSQL goes before a read on a borrowed connection, in its transaction.
	borrowSQL = `SELECT token FROM %[1]s.regent_run, (SELECT ` + plannerSettings + `) settings`
)

// query is a read. It may be run again after a failure, so begin drops what an
// earlier run has collected.
type query struct {
	sql   string
	args  []any
	begin func()
	row   func(pgx.Rows) error
}

func (q query) collect(rows pgx.Rows, progress func()) error {
	defer rows.Close()
	q.begin()
	for n := 0; rows.Next(); n++ {
		if n%16 == 0 {
			progress()
		}
		if err := q.row(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (c *conn) read(ctx context.Context, q query) error {
	return c.call(ctx, func(ctx context.Context) error {
		if c.client.borrowed != nil {
			err := c.client.readBorrowed(ctx, q)
			if err == nil || ctx.Err() != nil {
				return classify(err)
			}
			c.client.pool.log.Debug("the borrowed pool did not serve a read", "error", err)
		}
		return c.client.pool.run(ctx, c.request(reads), func(ctx context.Context, l *link, progress func()) error {
			rows, _ := l.Query(ctx, fmt.Sprintf(q.sql, l.server.schema), q.args...) // the rows have the error
			return q.collect(rows, progress)
		})
	})
}

// readBorrowed fails if the pool is slow, or if its connection leads elsewhere
// than to the primary that the sessions use.
func (c *client) readBorrowed(ctx context.Context, q query) error {
	primary := c.pool.current().server
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silent := time.AfterFunc(slowCall, cancel)
	defer silent.Stop()

	var batch pgx.Batch
	batch.Queue(fmt.Sprintf(borrowSQL, primary.schema), true).QueryRow(func(row pgx.Row) error {
		var run [16]byte
		err := row.Scan(&run)
		if err == nil && run != primary.run {
			return errSuperseded
		}
		return err
	})
	batch.Queue(fmt.Sprintf(q.sql, primary.schema), q.args...).Query(func(rows pgx.Rows) error {
		return q.collect(rows, func() { silent.Reset(silenceLimit) })
	})
	return c.borrowed.SendBatch(ctx, &batch).Close()
}

func (c *conn) Get(ctx context.Context, paths []string) ([]coord.Node, error) {
	keys := make([][]byte, len(paths))
	for i, path := range paths {
		keys[i] = keyOf(path)
	}
	nodes := make([]coord.Node, len(paths))
	var i, version, created, owner int64
	var data []byte
	columns := []any{&i, &data, &version, &created, &owner}
	err := c.read(ctx, query{sql: getSQL, args: []any{keys}, begin: func() { clear(nodes) }, row: func(rows pgx.Rows) error {
		if err := rows.Scan(columns...); err != nil {
			return err
		}
		nodes[i-1] = coord.Node{Exists: true, Data: data, Version: coord.Version(version), Created: coord.Stamp(created), Owner: coord.SessionID(owner)}
		return nil
	}})
	if err != nil {
		return nil, err
	}
	return nodes, nil
}

func (c *conn) Children(ctx context.Context, path string) ([]string, error) {
	k := keyOf(path)
	last := slices.Concat(k.ownHash(), bytes.Repeat([]byte{0xff}, hashBytes))
	nameAt := len(strings.TrimSuffix(path, "/")) + len("/") + 1 // SQL counts from 1
	var names []string
	var exists bool
	err := c.read(ctx, query{
		sql: childrenSQL, args: []any{[]byte(k), k.ownHash(), last, nameAt},
		begin: func() { names, exists = nil, false },
		row: func(rows pgx.Rows) error {
			var name []byte
			err := rows.Scan(&name)
			if name == nil {
				exists = true
			} else {
				names = append(names, string(name))
			}
			return err
		},
	})
	switch {
	case err != nil:
		return nil, err
	case !exists:
		return nil, coord.ErrNoNode
	}
	return names, nil
}
