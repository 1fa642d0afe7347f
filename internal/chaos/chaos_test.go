//go:build chaos && linux

package chaos

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/testserver"
)

const (
	root      = "/chaos"
	nodeCount = 5
	// elders is how many nodes, from id 1, suffer every fault but death.
	elders         = 2
	stormsPerRound = 4
	sessionTimeout = 6 * time.Second
	failAfter      = sessionTimeout / 3
	// patience bounds each wait. It is long because machines are busy.
	patience = 2 * time.Minute
)

type run struct {
	t    *testing.T
	ctx  context.Context
	fail context.CancelCauseFunc
	dir  string

	server    *testserver.Server
	client    *client.Client
	clusterID string
	nodes     []*node
	journal   journal

	deck    deck
	struck  map[string]int
	samples [elders][]sample // by controller

	mu      sync.Mutex
	tail    tail
	checker *checker
}

func TestChaos(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("REGENT_CHAOS_TIME"), "30m"))
	require.NoError(t, err, "REGENT_CHAOS_TIME")
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("REGENT_CHAOS_SEED"), fmt.Sprint(rand.Uint32())), 10, 64)
	require.NoError(t, err, "REGENT_CHAOS_SEED")
	require.NoError(t, chosenLayout().Validate(), "REGENT_CHAOS_LAYOUT")
	for _, kind := range testserver.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			newRun(t, kind, seed).play(length, seed)
		})
	}
}

func newRun(t *testing.T, kind testserver.Kind, seed uint64) *run {
	r := &run{t: t, checker: newChecker(), struck: map[string]int{}, deck: deck{random: rand.New(rand.NewPCG(seed, 1))}}
	r.ctx, r.fail = context.WithCancelCause(t.Context())
	var err error
	r.dir, err = os.MkdirTemp("", "regent-chaos-"+string(kind)+"-") //nolint:usetesting // it outlasts a failure
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("REGENT_CHAOS_SEED=%d; the journal and the nodes' logs are in %s", seed, r.dir)
		} else {
			require.NoError(t, os.RemoveAll(r.dir))
		}
	})
	r.journal, err = openJournal(filepath.Join(r.dir, "journal"), cluster.NoBroker)
	require.NoError(t, err)
	reader, err := os.Open(r.journal.file.Name())
	require.NoError(t, err)
	r.tail.from = bufio.NewReader(reader)
	t.Cleanup(func() { _ = errors.Join(reader.Close(), r.journal.file.Close()) })

	options := testserver.Options{Members: 3, Partitionable: true}
	if kind == testserver.Postgres {
		options.Members = 2 // a primary and a synchronous standby
	}
	r.server = testserver.Start(t, kind, options)
	r.note("%v, REGENT_CHAOS_SEED=%d", r.server, seed)
	r.client, err = client.Connect(r.ctx, r.server.OpenAt(t, root), client.Config{})
	require.NoError(t, err)
	for id := range cluster.BrokerID(nodeCount) {
		r.addNode(id + 1)
	}
	r.await("the start", r.converged(func(d *client.Description) error { r.clusterID = d.ClusterID; return nil }))
	for _, name := range lasting {
		_, err := r.client.CreateTopic(r.ctx, cluster.NewTopic{Name: name, Partitions: lastingPartitions, ReplicationFactor: 3})
		require.NoError(t, err)
	}
	return r
}

func (r *run) play(length time.Duration, seed uint64) {
	sessions, err := r.server.OpenAt(r.t, root).Keep(r.ctx, coord.SessionConfig{Timeout: time.Minute})
	require.NoError(r.t, err)
	defer every(r.ctx, 500*time.Millisecond, func(context.Context) { r.check(func(*checker) {}) })()
	defer every(r.ctx, time.Second, func(ctx context.Context) { r.observe(ctx, sessions) })()

	o := &operator{run: r, random: rand.New(rand.NewPCG(seed, 2))}
	var slowest time.Duration
	began := time.Now()
	for time.Since(began) < length {
		func() {
			defer o.work()()
			for i := 0; i < stormsPerRound && time.Since(began) < length; i++ {
				r.storm()
			}
		}()
		calm := time.Now()
		r.await("convergence", r.converged(o.finished))
		slowest = max(slowest, time.Since(calm))
		r.note("converged in %v", time.Since(calm).Round(time.Millisecond))
		r.await("the deletion of the round's topics", o.tidy)
		r.electWhileIsolated(len(r.samples[0]) % 2)
		r.measure()
	}

	r.check(func(c *checker) {
		r.t.Logf("checked %+v; %d writes had no known outcome", c.counts, len(c.open))
		require.Positive(r.t, min(c.counts.Elections, c.counts.LeaderChanges, c.counts.Roles, c.counts.Reads, c.counts.Verdicts), "the checker saw too little")
	})
	require.NoError(r.t, context.Cause(r.ctx))
	r.t.Logf("%v, %d rounds, slowest convergence %v; %d of %d operator actions accepted; faults: %v",
		time.Since(began).Round(time.Second), len(r.samples[0]), slowest.Round(time.Millisecond), o.acked, o.asked, r.struck)
	for _, n := range r.nodes[:elders] {
		s, err := n.ask(askStatus)
		require.NoError(r.t, err)
		r.t.Logf("node %d became the controller %d times", n.id, s.Takeovers)
	}
	r.requireFlat()
}

// check brings the checker up to date, fails the run on a violation, and lends the checker to use.
func (r *run) check(use func(*checker)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.tail.drain(r.checker.take); err != nil {
		r.fail(err)
	}
	if v := r.checker.violations; len(v) > 0 {
		r.fail(errors.New("violation:\n" + strings.Join(v[:min(len(v), 10)], "\n")))
	}
	use(r.checker)
}

// observe journals the lasting topics as the store has them, if it can be read.
func (r *run) observe(ctx context.Context, sessions *coord.Keeper) {
	ctx, cancel := context.WithTimeout(ctx, sessionTimeout)
	defer cancel()
	s, err := sessions.Session(ctx)
	if err != nil {
		return
	}
	if chosenLayout() == cluster.LayoutCompact {
		r.observePacked(ctx, s)
		return
	}
	for _, name := range lasting {
		var paths []string
		for p := range cluster.PartitionID(lastingPartitions) {
			paths = append(paths, layout.StatePath(name, p))
		}
		// The states belong with the assignment only if it stood still meanwhile.
		before, err1 := s.Get(ctx, layout.TopicPath(name))
		states, err2 := s.GetMany(ctx, paths)
		after, err3 := s.Get(ctx, layout.TopicPath(name))
		if cmp.Or(err1, err2, err3) != nil || before.Version != after.Version {
			continue
		}
		read, err := decodeReading(name, before, states)
		if err != nil {
			r.fail(fmt.Errorf("topic %s is unreadable: %w", name, err))
			return
		}
		r.journal.add(entry{Read: &read})
	}
}

func decodeReading(name string, node coord.Node, states []coord.Node) (reading, error) {
	read := reading{Topic: name}
	topic, err := layout.DecodeTopic(node.Data)
	for i := 0; err == nil && i < len(states); i++ {
		p := cluster.Partition{ID: cluster.PartitionID(i), Assignment: topic.Partitions[i]}
		p.PartitionState, _, err = layout.DecodeState(states[i])
		read.Partitions = append(read.Partitions, p)
	}
	return read, err
}

func (r *run) note(format string, args ...any) {
	r.t.Helper()
	text := fmt.Sprintf(format, args...)
	r.journal.add(entry{Note: text})
	r.t.Log(time.Now().Format("15:04:05.000"), text)
}

// every calls do, with a pause between the calls, until stop is called.
func every(ctx context.Context, pause time.Duration, do func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-time.After(pause):
				do(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
	return func() { cancel(); running.Wait() }
}
