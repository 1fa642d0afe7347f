//go:build linux

package shard_test

import (
	"context"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/shard"
)

const (
	count, flush   = 256, 500 * time.Millisecond
	patience       = 2 * time.Minute
	workerVariable = "SHARD_TEST_WORKER"
)

func TestMain(m *testing.M) {
	if args := strings.Fields(os.Getenv(workerVariable)); len(args) == 0 {
		os.Exit(m.Run())
	} else if err := work(testserver.Kind(args[0]), args[1], args[2]); err != nil {
		log.Fatal(err)
	}
}

// work is one process of the service. It prints when each shard's function begins and returns.
func work(kind testserver.Kind, address, root string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	store, err := kind.Dial([]string{address}, root, nil)
	if err != nil {
		return err
	}
	cfg := shard.Config{Name: "work", Count: count}
	// A crash is noticed at once all the same, and a busy machine is not taken for one.
	cfg.Node.SessionTimeout = 30 * time.Second
	cfg.Node.Controller.Balancer = cluster.BalancerPolicy{MaxMoves: 64, MaxMovesPerBroker: 32}
	return shard.Run(ctx, store, cfg, func(ctx context.Context, s *shard.Shard) error {
		fmt.Println("begins", s.ID, s.Token, time.Now().UnixNano())
		<-ctx.Done()
		time.Sleep(flush)
		fmt.Println("returns", s.ID, s.Token, time.Now().UnixNano())
		return nil
	})
}

type worker struct {
	*exec.Cmd
	events string
	// killed is when it was, in nanoseconds.
	killed int64
}

// tenure is one run of a shard's function. Its end is zero while it lasts.
type tenure struct {
	by         *worker
	token      cluster.LeaderEpoch
	begin, end int64
}

type fleet struct {
	*testing.T
	server *testserver.Server
	root   string
	admin  *client.Client
	all    []*worker
}

func (f *fleet) start() *worker {
	dir := f.TempDir()
	w := &worker{Cmd: exec.Command(os.Args[0]), events: filepath.Join(dir, "events")}
	out, err := os.Create(w.events)
	require.NoError(f, err)
	logs, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(f, err)
	w.Env = append(os.Environ(), fmt.Sprintf("%s=%s %s %s", workerVariable, f.server.Kind(), f.server.Addrs()[0], f.root))
	w.Stdout, w.Stderr, w.SysProcAttr = out, logs, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(f, w.Start())
	f.Cleanup(func() {
		f.kill(w)
		text, _ := os.ReadFile(logs.Name())
		if assert.NotContains(f, string(text), "DATA RACE"); f.Failed() {
			f.Logf("the log of process %d ends:\n%s", w.Process.Pid, text[max(0, len(text)-3000):])
		}
		_, _ = out.Close(), logs.Close()
	})
	f.all = append(f.all, w)
	return w
}

func (f *fleet) kill(workers ...*worker) {
	for _, w := range workers {
		if w.killed == 0 {
			w.killed = time.Now().UnixNano()
		}
		_ = w.Process.Kill() // It may have ended.
	}
	for _, w := range workers {
		_ = w.Wait()
	}
}

// history returns each shard's tenures, by token.
func (f *fleet) history() (shards [count][]*tenure) {
	for _, w := range f.all {
		text, _ := os.ReadFile(w.events) // A missing file has no events.
		for line := range strings.Lines(string(text)) {
			var what string
			var id int
			t := &tenure{by: w, end: w.killed}
			if _, err := fmt.Sscan(line, &what, &id, &t.token, &t.begin); err != nil || !strings.HasSuffix(line, "\n") {
				break
			}
			if what == "begins" {
				shards[id] = append(shards[id], t)
			} else {
				shards[id][len(shards[id])-1].end = t.begin
			}
		}
	}
	for _, tenures := range shards {
		slices.SortFunc(tenures, func(a, b *tenure) int { return int(a.token - b.token) })
	}
	return shards
}

// awaitEven waits until the shards run on the given workers, evenly and as the store says. It returns
// each shard's tenure.
func (f *fleet) awaitEven(workers ...*worker) (now [count]tenure) {
	f.Helper()
	require.EventuallyWithT(f, func(c *assert.CollectT) {
		d, err := f.admin.Describe(f.Context(), "work")
		require.NoError(c, err)
		counts := map[*worker]int{}
		for id, tenures := range f.history() {
			require.NotEmpty(c, tenures)
			now[id] = *tenures[len(tenures)-1]
			stored := d.Topics[0].Partitions[id]
			require.True(c, now[id].end == 0 && now[id].token == stored.LeaderEpoch && !stored.Moving(), "shard %d is not at rest", id)
			counts[now[id].by]++
		}
		for _, w := range workers {
			require.InDelta(c, float64(count)/float64(len(workers)), counts[w], 0.99, "the counts are %v", slices.Collect(maps.Values(counts)))
		}
	}, patience, 100*time.Millisecond)
	return now
}

// changes returns how many shards have been interrupted, and checks that each went in one step, from
// or to the given worker.
func (f *fleet) changes(before, after [count]tenure, w *worker) (n int) {
	f.Helper()
	for id := range count {
		if was, is := before[id], after[id]; was != is {
			n++
			require.True(f, (was.by == w) != (is.by == w), "shard %d was interrupted, although it did not have to move", id)
			require.Equal(f, was.token+1, is.token, "the token of shard %d", id)
		}
	}
	return n
}

func TestFourProcessesShareTheShards(t *testing.T) {
	for _, kind := range testserver.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			f := &fleet{T: t, server: testserver.Shared(t, kind)}
			f.root = f.server.FreshRoot()
			var err error
			f.admin, err = client.Connect(t.Context(), f.server.OpenAt(t, f.root), client.Config{})
			require.NoError(t, err)
			defer func() { _ = f.admin.Close() }()

			a, b, c := f.start(), f.start(), f.start()
			three := f.awaitEven(a, b, c)
			d := f.start()
			four := f.awaitEven(a, b, c, d)
			require.Equal(t, count/4, f.changes(three, four, d), "shards that a join moved")

			f.kill(a)
			three = f.awaitEven(b, c, d)
			require.Equal(t, count/4, f.changes(four, three, a), "shards that a kill moved")

			a = f.start()
			four = f.awaitEven(a, b, c, d)
			require.Equal(t, count/4, f.changes(three, four, a), "shards that a join moved")

			require.NoError(t, b.Process.Signal(syscall.SIGTERM))
			require.NoError(t, b.Wait())
			require.Equal(t, count/4, f.changes(four, f.awaitEven(a, c, d), b), "shards that a shutdown moved")

			b = f.start()
			f.awaitEven(a, b, c, d)
			f.kill(a, b, c, d)
			f.awaitEven(f.start(), f.start(), f.start())

			for id, tenures := range f.history() {
				for i, next := range tenures[1:] {
					last := tenures[i]
					require.Less(t, last.token, next.token, "a token of shard %d was used twice", id)
					require.True(t, last.end != 0 && last.end <= next.begin, "two owners of shard %d overlap: %+v and %+v", id, *last, *next)
				}
			}
		})
	}
}
