// Command jobs is a sharded job scheduler that keeps its jobs and its coordination in one PostgreSQL
// database. Run it as often as you like, and submit jobs from anywhere:
//
//	jobs -database URL -http 127.0.0.1:8081
//	jobs -database URL -delay 5s ID TEXT
//	curl -L 127.0.0.1:8081/ID
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/regent/regent/client"
	"github.com/regent/regent/coord/postgres"
	"github.com/regent/regent/shard"
)

const (
	topic  = "jobs"
	shards = 32
)

func main() {
	database := flag.String("database", "", "the database, as postgres://USER@HOST:PORT/NAME")
	address := flag.String("http", "", "run a scheduler that takes requests at this address")
	work := flag.Duration("work", 100*time.Millisecond, "how long each of its jobs takes")
	delay := flag.Duration("delay", 0, "how long a submitted job waits before it runs")
	flag.Parse()
	if serves, submits := *address != "" && flag.NArg() == 0, *address == "" && flag.NArg() == 2; *database == "" || !serves && !submits {
		fmt.Fprintln(os.Stderr, "usage: jobs -database URL -http ADDRESS, or jobs -database URL ID TEXT")
		flag.PrintDefaults()
		os.Exit(2)
	}
	if err := run(*database, *address, *work, *delay); err != nil {
		fmt.Fprintln(os.Stderr, "jobs:", err)
		os.Exit(1)
	}
}

func run(database, address string, work, delay time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	pool, err := pgxpool.New(ctx, database)
	if err != nil {
		return err
	}
	defer pool.Close()
	store, err := postgres.Open(postgres.Config{Pool: pool, Root: "/jobs"})
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }()

	if address == "" {
		c, err := client.Connect(ctx, store, client.Config{})
		if err != nil {
			return err
		}
		return errors.Join(submit(ctx, c, flag.Arg(0), flag.Arg(1), delay), c.Close())
	}
	if err := createTables(ctx, pool); err != nil {
		return err
	}
	return shard.Run(ctx, store, shard.Config{Name: topic, Count: shards, HTTP: address}, func(ctx context.Context, s *shard.Shard) error {
		return schedule(ctx, pool, s, work)
	})
}
