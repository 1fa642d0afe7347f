//go:build interop

package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/internal/measure"
	"github.com/regent/regent/internal/release"
	"github.com/regent/regent/internal/testserver"
)

// build is a worker's binary.
type build struct{ name, binary string }

func thisTree(t testing.TB) build {
	self, err := os.Executable()
	require.NoError(t, err)
	return build{"Regent", self}
}

func lastRelease(t testing.TB) build {
	return build{"Regent " + release.Name(), release.TestBinary(t, "interop/bench", "interop", workerFiles...)}
}

// worker is a subject that has a process of some build do one job.
type worker struct {
	t       testing.TB
	job     job
	server  *testserver.Server
	orders  *json.Encoder
	answers *json.Decoder
}

func (b build) start(t testing.TB, server *testserver.Server, j job) worker {
	answers, theirs, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _ = theirs.Close() }()
	cmd := exec.Command(b.binary)
	cmd.Env, cmd.ExtraFiles, cmd.Stdout, cmd.Stderr = append(os.Environ(), workerEnv+"=1"), []*os.File{theirs}, os.Stderr, os.Stderr
	orders, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = orders.Close() // which ends the worker, as this process's death would
		require.NoError(t, cmd.Wait(), b.name)
		_ = answers.Close()
	})
	return worker{t, j, server, json.NewEncoder(orders), json.NewDecoder(answers)}
}

func (w worker) cycle(c run) {
	at := place{w.server.Kind(), w.server.Addrs(), w.server.FreshRoot()}
	require.NoError(w.t, w.orders.Encode(order{Job: w.job, Place: at, Size: c.size, Only: c.only, Profile: c.profile}))
	var samples []sample
	require.NoError(w.t, w.answers.Decode(&samples), "the worker has failed, and has printed why")
	for _, s := range samples {
		c.record(s.Work, s.Value)
	}
}

// chosen returns those of all that a flag's list names, or all if it is empty.
func chosen[T ~string](t testing.TB, flag, list string, all ...T) (some []T) {
	if list == "" {
		return all
	}
	for name := range strings.SplitSeq(list, ",") {
		require.Contains(t, all, T(strings.TrimSpace(name)), flag)
		some = append(some, T(strings.TrimSpace(name)))
	}
	return some
}

// onEachServer calls f with each chosen store of those that the release has too.
func onEachServer(b *testing.B, s *study, byDefault string, f func(*testing.B, *testserver.Server)) {
	for _, kind := range chosen(b, "-stores", cmp.Or(*storeList, byDefault), testserver.ZooKeeper, testserver.Etcd) {
		require.True(b, b.Run(string(kind), func(b *testing.B) {
			server := startServer(b, kind)
			s.note("%s: %v, syncing every write.", kind, server)
			f(b, server)
		}))
	}
}

// entrants starts a worker of each build for a job. They are named for the store and the job.
func entrants(t testing.TB, server *testserver.Server, j job, builds ...build) (all []entrant) {
	for _, b := range builds {
		all = append(all, entrant{fmt.Sprintf("%s on %s, %s", b.name, server.Kind(), j), b.start(t, server, j)})
	}
	return all
}

// BenchmarkRelease sets Regent's side of the Kafka part against the same in the last release.
func BenchmarkRelease(b *testing.B) {
	size, rows := sizes(b, "50000")[0], chosen(b, "-rows", *rowList, slices.Concat(timed, []work{heap, standbyHeap})...)
	builds := []build{thisTree(b), lastRelease(b)}
	s := newStudy(b, "release", fmt.Sprintf("Regent against release %s, %s partitions", release.Name(), measure.Count(size)))
	s.note("A ratio is the median of those of runs that were neighbours.")
	s.row("Store", "Work", "This tree", "Release", "Tree ÷ release", "Interval", "Target")
	onEachServer(b, s, "zk", func(b *testing.B, server *testserver.Server) {
		both := entrants(b, server, fullCycle, builds...)
		s.warm(size, both...)
		s.measure([]int{size}, cmp.Or(*runCount, 16), run{only: rows}, both...)
		for _, w := range rows {
			now, then := s.find(both[0].name, size, w), s.find(both[1].name, size, w)
			ratios := make([]float64, len(now.Samples))
			for i := range ratios {
				ratios[i] = now.Samples[i] / then.Samples[i]
			}
			median := measure.Median(ratios)
			low, high, confidence := measure.Interval(ratios)
			s.row(server.Kind(), titles[w], now, then, measure.Digits(median)+"×",
				fmt.Sprintf("%s to %s (%.0f%%)", measure.Digits(low), measure.Digits(high), 100*confidence), verdict("within 1.1×", median <= 1.1))
		}
	})
	s.publish()
}

// BenchmarkBusy times a failover during a long job, beside one on the idle cluster.
func BenchmarkBusy(b *testing.B) {
	size, rows := sizes(b, "500000")[0], chosen(b, "-rows", *rowList, deleting, creating, creatingByNodes)
	builds := []build{thisTree(b)}
	if *withRelease {
		builds = append(builds, lastRelease(b))
	}
	names := map[job]string{
		deleting:        fmt.Sprintf("Deleting %s one-partition topics", measure.Count(size/topicSize)),
		creating:        fmt.Sprintf("Creating %s partitions by request", measure.Count(size)),
		creatingByNodes: fmt.Sprintf("Creating %s partitions by their topics' nodes", measure.Count(size)),
	}
	s := newStudy(b, "busy", "A failover during a long job")
	s.note("The target is for the slowest busy failover, less the idle median.")
	s.row("Store", "Job", "Version", "Whole job", "Idle failover", "Busy failover", "Busy samples", "Slowest − idle", "Target")
	onEachServer(b, s, "zk,etcd", func(b *testing.B, server *testserver.Server) {
		if server.Kind() == testserver.ZooKeeper { // for its JVM
			s.warm(size, entrant{"bare writes", newBare(b, server.Open(b))})
		}
		for _, j := range rows {
			all := entrants(b, server, j, builds...)
			s.measure([]int{size}, cmp.Or(*runCount, 2), run{}, all...)
			for i, e := range all {
				calm, busy := s.find(e.name, size, idleFailover), s.find(e.name, size, busyFailover)
				delay := slices.Max(busy.Samples) - calm.median()
				s.row(server.Kind(), names[j], builds[i].name, s.find(e.name, size, wholeJob), calm, busy, len(busy.Samples),
					fmt.Sprintf("%.3f s", delay), verdict("within 0.3 s", delay <= 0.3))
			}
		}
	})
	s.publish()
}

// BenchmarkCosts shows whether work on many topics costs what it changes, beside the last release.
func BenchmarkCosts(b *testing.B) {
	many, rows := sizes(b, "100000")[0], chosen(b, "-rows", *rowList, distantStore, manySettings, oneMoreTopic)
	builds := []build{thisTree(b), lastRelease(b)}
	topics := map[job][]int{distantStore: {200}, manySettings: {many / 200, many / 20}, oneMoreTopic: {many}}
	lines := []struct {
		work  work
		title string
	}{
		{distantCreation, fmt.Sprintf("Creating them, %v from the store", storeDistance)},
		{distantDeletion, fmt.Sprintf("Deleting them, %v from the store", storeDistance)},
		{earlierSetting, "Changing a setting of one"},
		{bulkSettings, "Then of all, in one request"},
		{laterSetting, "Then of one again"},
		{furtherTopics, fmt.Sprintf("Creating %d more, one by one", inARow)},
	}
	s := newStudy(b, "costs", "What work on many topics costs, against release "+release.Name())
	s.note("Each topic has one partition. Bytes are all that the store sends to the brokers and both controllers.")
	s.row("Store", "Topics", "Work", "This tree", "Release")
	onEachServer(b, s, "zk", func(b *testing.B, server *testserver.Server) {
		for _, j := range rows {
			both := entrants(b, server, j, builds...)
			s.measure(topics[j], cmp.Or(*runCount, map[job]int{distantStore: 3}[j], 1), run{}, both...)
			for _, size := range topics[j] {
				for _, line := range lines {
					if now := s.find(both[0].name, size, line.work); now != nil {
						s.row(server.Kind(), measure.Count(size), line.title, now, s.find(both[1].name, size, line.work))
					}
				}
			}
		}
	})
	s.publish()
}

// TestTheReleaseStillTakesOrders keeps [workerFiles] within what the release can build and run.
func TestTheReleaseStillTakesOrders(t *testing.T) {
	for _, e := range entrants(t, testserver.Shared(t, testserver.ZooKeeper), fullCycle, thisTree(t), lastRelease(t)) {
		got := map[work]float64{}
		e.cycle(run{size: 2 * topicSize, only: []work{shutdown}, record: func(w work, v float64) { got[w] = v }})
		require.Positive(t, got[shutdown], e.name)
		require.NotContains(t, got, death, e.name)
	}
}
