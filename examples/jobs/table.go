package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/regent/regent/shard"
)

// statementTimeout bounds each write. A write does not end with its shard's context, so that a
// handover lets it finish.
const statementTimeout = 10 * time.Second

// job_results has no unique key, like most of what a job writes to. Only the fence keeps a result from
// being there twice. The lock lets all processes start together.
const tables = `
SELECT pg_advisory_xact_lock(hashtext('job tables'));
CREATE TABLE IF NOT EXISTS job_owners (shard int PRIMARY KEY, token int NOT NULL, run bigint NOT NULL DEFAULT 0);
CREATE TABLE IF NOT EXISTS jobs (id text PRIMARY KEY, shard int NOT NULL, input text NOT NULL, due timestamptz NOT NULL, done bool NOT NULL DEFAULT false);
CREATE TABLE IF NOT EXISTS job_results (id text NOT NULL, output text NOT NULL);
CREATE INDEX IF NOT EXISTS jobs_waiting ON jobs (shard, due) WHERE NOT done;
CREATE INDEX IF NOT EXISTS job_results_id ON job_results (id);`

func createTables(ctx context.Context, pool *pgxpool.Pool) error {
	_, err := pool.Exec(ctx, tables)
	return err
}

var errFenced = errors.New("the shard has a newer owner")

type job struct {
	ID, Input string
	Due       time.Time
}

// table is one owner's way to the jobs of one shard.
type table struct {
	pool  *pgxpool.Pool
	shard *shard.Shard
	// run tells this call of the shard's function from an earlier one with the same token, whose last
	// write may still be on its way.
	run int64
}

// claim stores the token, so that no earlier owner can write again, and only then reads the jobs that wait.
func claim(ctx context.Context, pool *pgxpool.Pool, s *shard.Shard) (*table, []job, error) {
	t := &table{pool: pool, shard: s}
	err := pool.QueryRow(ctx, `
		INSERT INTO job_owners AS o (shard, token) VALUES ($1, $2)
		ON CONFLICT (shard) DO UPDATE SET token = $2, run = o.run + 1 WHERE o.token <= $2
		RETURNING run`, s.ID, s.Token).Scan(&t.run)
	if errors.Is(err, pgx.ErrNoRows) {
		err = errFenced
	}
	if err != nil {
		return nil, nil, fmt.Errorf("claim the shard: %w", err)
	}
	rows, _ := pool.Query(ctx, `SELECT id, input, due FROM jobs WHERE shard = $1 AND NOT done ORDER BY due`, s.ID) // The rows have any error.
	waiting, err := pgx.CollectRows(rows, pgx.RowToStructByPos[job])
	return t, waiting, err
}

// write runs steps that take their rows from "fence", which has one only while this is the newest
// owner. A claim waits for the share lock, so it sees every write that has passed. It is all one
// statement, so a process that is paused holds no lock. write reports whether the step "written" had a row.
func (t *table) write(steps string, args ...any) (written bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), statementTimeout)
	defer cancel()
	var owns bool
	err = t.pool.QueryRow(ctx, `
		WITH fence AS (SELECT shard FROM job_owners WHERE shard = $1 AND token = $2 AND run = $3 FOR SHARE), `+steps+`
		SELECT EXISTS (SELECT FROM fence), EXISTS (SELECT FROM written)`,
		append([]any{t.shard.ID, t.shard.Token, t.run}, args...)...).Scan(&owns, &written)
	if err == nil && !owns {
		err = errFenced
	}
	return written, err
}

// add reports false if there is a job of that id already.
func (t *table) add(j job) (bool, error) {
	return t.write(`written AS (INSERT INTO jobs SELECT $4, shard, $5, $6 FROM fence ON CONFLICT DO NOTHING RETURNING id)`, j.ID, j.Input, j.Due)
}

func (t *table) finish(j job, output string) error {
	_, err := t.write(`
		marked AS (UPDATE jobs SET done = true FROM fence WHERE id = $4),
		written AS (INSERT INTO job_results SELECT $4, $5 FROM fence RETURNING id)`, j.ID, output)
	return err
}

// result returns nil for a job that has not run, and pgx.ErrNoRows if there is none of that id.
func (t *table) result(ctx context.Context, id string) (output *string, err error) {
	err = t.pool.QueryRow(ctx, `SELECT output FROM jobs LEFT JOIN job_results USING (id) WHERE id = $1`, id).Scan(&output)
	return output, err
}
