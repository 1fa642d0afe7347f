package shard_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/shard"
)

func start(t *testing.T, store *coord.Store, cfg shard.Config, run shard.Func) (*shard.Service, error) {
	cfg.Node.Logger = hclog.NewNullLogger()
	s, err := shard.Start(t.Context(), store, cfg, run)
	if err == nil {
		t.Cleanup(func() { _ = s.Close() })
	}
	return s, err
}

func idle(context.Context, *shard.Shard) error { return nil }

func TestOfProcessesThatStartTogetherOnlyThoseWithOneCountRun(t *testing.T) {
	store := memory.New()
	var started, ran [2]atomic.Int32
	var all sync.WaitGroup
	for i := range 6 {
		all.Go(func() {
			_, err := start(t, store, shard.Config{Name: "work", Count: 8 + i%2}, func(context.Context, *shard.Shard) error { ran[i%2].Add(1); return nil })
			if err == nil {
				started[i%2].Add(1)
			} else {
				assert.ErrorContains(t, err, fmt.Sprintf("has %d shards, and is declared with %d", 9-i%2, 8+i%2))
			}
		})
	}
	all.Wait()
	require.ElementsMatch(t, []int32{0, 3}, []int32{started[0].Load(), started[1].Load()})
	winner := started[1].Load() / 3
	require.Eventually(t, func() bool { return ran[winner].Load() >= 8+winner }, time.Minute, time.Millisecond)
	require.Zero(t, ran[1-winner].Load())

	_, err := start(t, store, shard.Config{Name: "work", Count: 8 + int(winner), Lease: time.Second}, idle)
	require.ErrorContains(t, err, "has a lease of 0s, and is declared with 1s")
}

func TestABadConfigIsRefusedByName(t *testing.T) {
	for want, cfg := range map[string]shard.Config{
		"the count is 0":          {Name: "work"},
		"the topic name is empty": {Count: 1},
		"the lease is -1s":        {Name: "work", Count: 1, Lease: -time.Second},
		"missing port":            {Name: "work", Count: 1, HTTP: "127.0.0.1"},
	} {
		_, err := start(t, memory.New(), cfg, idle)
		require.ErrorContains(t, err, want)
	}
}

func TestAFunctionThatFailsRunsAgainWithTheSameToken(t *testing.T) {
	tokens, calls := make(chan cluster.LeaderEpoch), 0
	_, err := start(t, memory.New(), shard.Config{Name: "work", Count: 1, Lease: time.Minute}, func(ctx context.Context, s *shard.Shard) error {
		select {
		case tokens <- s.Token:
		case <-ctx.Done():
		}
		if calls++; calls == 1 {
			panic("a bug")
		}
		return errors.New("the database is down")
	})
	require.NoError(t, err)
	require.Equal(t, []cluster.LeaderEpoch{0, 0, 0}, []cluster.LeaderEpoch{<-tokens, <-tokens, <-tokens})
}

func TestAHandoverWaitsForTheRequestsUnderWay(t *testing.T) {
	store, cfg := memory.New(), shard.Config{Name: "work", Count: 1, HTTP: "127.0.0.1:0", Key: func(r *http.Request) string { return r.FormValue("key") }}
	entered, finish := make(chan struct{}), make(chan struct{})
	run := func(ctx context.Context, s *shard.Shard) error {
		return s.Serve(ctx, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/slow" {
				close(entered)
				<-finish
			}
			fmt.Fprint(w, "token ", s.Token)
		})
	}
	one, err := start(t, store, cfg, run)
	require.NoError(t, err)
	two, err := start(t, store, cfg, run)
	require.NoError(t, err)
	// ask goes through the second process.
	ask := func(path string) string {
		self, _ := two.Broker(two.ID())
		resp, err := http.Get("http://" + self.ServiceAddress + path + "?key=k")
		if err != nil {
			return err.Error()
		}
		defer func() { _ = resp.Body.Close() }()
		body, _ := io.ReadAll(resp.Body)
		return fmt.Sprint(resp.StatusCode, " ", string(body[:min(len(body), 7)]))
	}
	await := func(want string) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) { require.Equal(c, want, ask("/")) }, time.Minute, time.Millisecond)
	}
	await("200 token 0")
	var work sync.WaitGroup
	work.Go(func() { assert.Equal(t, "200 token 0", ask("/slow")) })
	<-entered
	work.Go(func() {
		stranded, err := one.Shutdown(t.Context())
		assert.True(t, len(stranded) == 0 && err == nil, "%v, %v", stranded, err)
	})
	await("503 the key")
	close(finish)
	work.Wait()
	await("200 token 1")
}

func TestAProcessStopsIfItsTopicIsMadeAnewWithAnotherCount(t *testing.T) {
	store := memory.New()
	old, err := start(t, store, shard.Config{Name: "work", Count: 4}, idle)
	require.NoError(t, err)
	admin, err := old.Client(t.Context())
	require.NoError(t, err)
	deleted, err := admin.DeleteTopic(t.Context(), "work")
	require.NoError(t, errors.Join(err, admin.AwaitDeletion(t.Context(), deleted), admin.Close()))

	_, err = start(t, store, shard.Config{Name: "work", Count: 7}, idle)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return !old.Health().Alive }, time.Minute, time.Millisecond)
	require.ErrorContains(t, old.Err(), "no longer has 4 shards")
}

func TestAStalledUploadIsCutOffInTimeForTheFlush(t *testing.T) {
	entered, serving := make(chan struct{}), make(chan struct{})
	s, err := start(t, memory.New(), shard.Config{Name: "work", Count: 1, HTTP: "127.0.0.1:0", ReleaseTimeout: 200 * time.Millisecond}, func(ctx context.Context, s *shard.Shard) error {
		close(serving)
		return s.Serve(ctx, func(_ http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut {
				close(entered)
				_, err := io.ReadAll(r.Body)
				assert.Error(t, err)
			}
		})
	})
	require.NoError(t, err)
	<-serving
	self, _ := s.Broker(s.ID())
	require.Eventually(t, func() bool {
		resp, err := http.Get("http://" + self.ServiceAddress)
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	}, time.Minute, time.Millisecond)
	conn, err := net.Dial("tcp", self.ServiceAddress)
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	fmt.Fprint(conn, "PUT /key HTTP/1.1\r\nHost: work\r\nContent-Length: 100\r\n\r\n")
	<-entered
	require.NoError(t, s.Close(), "the function has returned")
}
