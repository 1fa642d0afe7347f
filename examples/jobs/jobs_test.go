//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord/postgres"
	"github.com/regent/regent/examples/internal/program"
	"github.com/regent/regent/internal/testserver"
)

// scene is three schedulers on a database of their own, and clients that keep submitting jobs.
type scene struct {
	*testing.T
	binary, database string
	pool             *pgxpool.Pool
	client           *client.Client
	addresses        [3]string
	processes        [3]*program.Process
	accepted         atomic.Int64
	stopLoad         func()
}

func newScene(t *testing.T, name string, edits ...program.Edit) *scene {
	server := testserver.Shared(t, testserver.Postgres)
	name = fmt.Sprint(name, "_", time.Now().UnixNano())
	require.NoError(t, server.SQL(t.Context(), "CREATE DATABASE "+name+" OWNER regent"))
	s := &scene{T: t, binary: program.Build(t, ".", edits...), database: strings.Replace(testserver.PostgresURL(server.Addrs(), ""), "/regent?", "/"+name+"?", 1)}
	for i := range s.processes {
		s.addresses[i] = testserver.FreeAddr(t)
		s.start(i)
	}
	var err error
	s.pool, err = pgxpool.New(t.Context(), s.database)
	require.NoError(t, err)
	t.Cleanup(s.pool.Close)
	store, err := postgres.Open(postgres.Config{URL: s.database, Root: "/jobs"})
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	s.client, err = client.Connect(t.Context(), store, client.Config{Timeout: program.Patience})
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.client.Close() })
	s.awaitOwners(0, 1, 2)

	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for n := range 4 {
		clients.Go(func() {
			pace := time.Tick(20 * time.Millisecond)
			for i := 0; ctx.Err() == nil; i++ {
				if assert.NoError(t, submit(context.Background(), s.client, fmt.Sprintf("job %d/%d", n, i), "input", time.Duration(i%4)*100*time.Millisecond)) {
					s.accepted.Add(1)
				}
				<-pace
			}
		})
	}
	s.stopLoad = func() { stop(); clients.Wait() }
	t.Cleanup(s.stopLoad)
	return s
}

func (s *scene) start(i int) {
	s.processes[i] = program.Start(s.T, exec.Command(s.binary, "-database", s.database, "-http", s.addresses[i], "-work", "50ms"), syscall.SIGKILL)
}

// awaitOwners waits until the shards rest on the given processes, evenly.
func (s *scene) awaitOwners(which ...int) {
	s.Helper()
	require.EventuallyWithT(s, func(c *assert.CollectT) {
		d, err := s.client.Describe(s.Context(), topic)
		require.NoError(c, err)
		addresses, counts := map[cluster.BrokerID]string{}, map[string]int{}
		for _, b := range d.Brokers {
			addresses[b.ID] = b.ServiceAddress
		}
		for _, p := range d.Topics[0].Partitions {
			require.False(c, p.Moving() || client.Offline(&p))
			counts[addresses[p.Leader]]++
		}
		require.Len(c, counts, len(which))
		for _, i := range which {
			require.InDelta(c, float64(shards)/float64(len(which)), counts[s.addresses[i]], 0.99)
		}
	}, program.Patience, 50*time.Millisecond)
}

func (s *scene) awaitMoreJobs() {
	from := s.accepted.Load()
	require.Eventually(s, func() bool { return s.accepted.Load() > from+100 }, program.Patience, 10*time.Millisecond)
}

// pause holds a process, with jobs in its queue, until others have its shards.
func (s *scene) pause(i int) {
	s.awaitMoreJobs()
	s.processes[i].Signal(syscall.SIGSTOP)
	s.awaitOwners((i+1)%3, (i+2)%3)
	s.awaitMoreJobs()
	s.processes[i].Signal(syscall.SIGCONT)
}

// repeats ends the load, checks that every accepted job has a result, and counts the results beyond that.
func (s *scene) repeats() int64 {
	s.stopLoad()
	var jobs, results int64
	require.EventuallyWithT(s, func(c *assert.CollectT) {
		require.NoError(c, s.pool.QueryRow(s.Context(), `SELECT count(DISTINCT id), count(*) FROM job_results WHERE output = 'INPUT'`).Scan(&jobs, &results))
		require.Equal(c, s.accepted.Load(), jobs, "jobs with a result")
	}, program.Patience, 50*time.Millisecond)
	s.Logf("%d jobs have %d results", jobs, results)
	return results - jobs
}

func TestNoRequestFailsAndEachJobHasOneResult(t *testing.T) {
	s := newScene(t, "fenced")
	for i := range s.processes {
		s.awaitMoreJobs()
		require.Zero(t, s.processes[i].Stop(syscall.SIGTERM))
		s.start(i)
		s.awaitOwners(0, 1, 2)
	}
	for i := range 2 {
		s.awaitMoreJobs()
		s.processes[i].Stop(syscall.SIGKILL)
		s.awaitOwners((i+1)%3, (i+2)%3)
		s.start(i)
		s.awaitOwners(0, 1, 2)
	}
	s.pause(2)
	s.awaitOwners(0, 1, 2)
	s.pause(0)
	s.awaitOwners(0, 1, 2)
	require.Zero(t, s.repeats())

	out, err := exec.Command(s.binary, "-database", s.database, "by hand", "<b>é").CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		resp, err := http.Get("http://" + s.addresses[1] + "/by%20hand")
		require.NoError(c, err)
		defer func() { _ = resp.Body.Close() }()
		body, _ := io.ReadAll(resp.Body)
		require.Equal(c, "<B>É\n", string(body))
	}, program.Patience, 20*time.Millisecond)
	require.ErrorContains(t, submit(t.Context(), s.client, "bad", "a\x00b", 0), "a job's input is text")
}

// This shows that the test above can fail, and that it is the fence which keeps it from failing.
func TestWithoutTheFenceAPausedOwnerRepeatsResults(t *testing.T) {
	s := newScene(t, "unfenced", program.Edit{File: "table.go", Old: "AND token = $2 AND run = $3", New: "AND $2::int + $3::bigint >= 0"})
	s.pause(0)
	s.awaitOwners(0, 1, 2)
	require.Positive(t, s.repeats())
}
