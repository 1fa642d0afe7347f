//go:build interop

package bench

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/balance"
	"github.com/regent/regent/balance/balancetest"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/measure"
	"github.com/regent/regent/interop/kafkatest"
)

// BenchmarkPlacement gives the same clusters to the balancer's planner and to Helix's WAGED.
func BenchmarkPlacement(b *testing.B) {
	s := newStudy(b, "placement", "The planner against Helix's WAGED")
	s.Notes[0] = "Partitions have 3 replicas in 5 racks. A peak is the highest utilisation, where 1 is even. Moved is the share of all load that is copied."
	s.note("WAGED has its default preferences, the present placement as its baseline, and %v. Its time is that of its algorithm alone, after a warm-up.", helixJVM)
	s.row("Brokers", "Replicas", "Loads", "Broker", "Bound", "WAGED's peak", "moved", "time", "Moved to that peak", "Our peak", "moved", "time", "Targets")
	helix, rows := startHelix(b), chosen(b, "-rows", *rowList, "10", "100", "1000", "million")
	warm := generate(b, balancetest.Case{Brokers: 30, Replicas: 6000, Loads: balancetest.TwoDimensional, Event: balancetest.Added})
	for range *warmUps {
		helix.place(warm, 1)
	}
	for _, c := range balancetest.Cases() {
		if slices.Contains(rows, fmt.Sprint(c.Brokers)) {
			s.row(compareWithHelix(b, helix, c)...)
			fmt.Fprintln(os.Stderr, s.table[len(s.table)-1])
		}
	}
	if slices.Contains(rows, "million") {
		planAMillion(b, s)
	}
	s.publish()
}

func generate(t testing.TB, c balancetest.Case) balance.Snapshot {
	snapshot, err := c.Generate()
	require.NoError(t, err)
	return snapshot
}

func percent(fraction float64) string { return fmt.Sprintf("%.2f%%", 100*fraction) }
func peak(utilisation float64) string { return fmt.Sprintf("%.3f", utilisation) }

func compareWithHelix(t testing.TB, helix helix, c balancetest.Case) []any {
	snapshot := generate(t, c)
	ours, err := balancetest.Run(balance.Greedy{}, snapshot)
	require.NoError(t, err)
	moves, took := helix.place(snapshot, ours.Bound)
	theirs, err := balancetest.Apply(moves, snapshot)
	require.NoError(t, err)
	reached := ours.MovedToReach(theirs.End.Peak)
	targets := verdict("moved", reached <= theirs.End.Moved*(1+1e-9)) + "; " + verdict("5%", ours.End.Peak <= 1.05*ours.Bound)
	if c.Replicas >= 50_000 {
		targets += "; " + verdict(fmt.Sprintf("10× (%s×)", measure.Digits(took.Seconds()/ours.Time.Seconds())), took >= 10*ours.Time)
	}
	return []any{
		measure.Count(c.Brokers), measure.Count(c.Replicas), c.Loads, c.Event, peak(ours.Bound),
		peak(theirs.End.Peak), percent(theirs.End.Moved), measure.Seconds(took.Seconds()),
		percent(reached), peak(ours.End.Peak), percent(ours.End.Moved), measure.Seconds(ours.Time.Seconds()), targets,
	}
}

// planAMillion leaves WAGED out, whose time grows with replicas times brokers.
func planAMillion(t testing.TB, s *study) {
	for _, loads := range []balancetest.Loads{balancetest.Even, balancetest.Skewed, balancetest.TwoDimensional} {
		c := balancetest.Case{Brokers: 1000, Replicas: 1_000_000, Loads: loads, Event: balancetest.Lost}
		snapshot := generate(t, c)
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		began := time.Now()
		_, err := balance.Greedy{}.Plan(snapshot, balance.Options{Racks: true, Leaders: true, Replicas: true})
		took := time.Since(began)
		require.NoError(t, err)
		runtime.ReadMemStats(&after)
		s.note("One plan for %v takes %s, and allocates %s in all.", c, measure.Seconds(took.Seconds()), measure.Bytes(float64(after.TotalAlloc-before.TotalAlloc)))

		ours, err := balancetest.Run(balance.Greedy{}, snapshot)
		require.NoError(t, err)
		s.row(measure.Count(c.Brokers), measure.Count(c.Replicas), c.Loads, c.Event, peak(ours.Bound), "", "", "", "",
			peak(ours.End.Peak), percent(ours.End.Moved), measure.Seconds(ours.Time.Seconds()), verdict("5%", ours.End.Peak <= 1.05*ours.Bound))
	}
}

var helixJVM = []string{"-Xms4g", "-Xmx4g", "-XX:+UseParallelGC"}

// helix is one JVM that places cluster after cluster.
type helix struct {
	t       testing.TB
	asks    *json.Encoder
	answers *json.Decoder
}

func startHelix(t testing.TB) helix {
	const source = "testdata/helix"
	pom, err := os.ReadFile(filepath.Join(source, "pom.xml"))
	require.NoError(t, err)
	classes := t.TempDir()
	classPath := filepath.Join(kafkatest.FetchJars(t, "helix", pom), "*") + string(os.PathListSeparator) + classes
	out, err := exec.CommandContext(t.Context(), "javac", "-proc:none", "-cp", classPath, "-d", classes, filepath.Join(source, "Waged.java")).CombinedOutput()
	require.NoError(t, err, "javac: %s", out)

	// Its log would go to standard output, among the answers.
	cmd := exec.Command("java", slices.Concat(helixJVM, []string{"-Dlog4j2.level=OFF", "-cp", classPath, "org.apache.helix.controller.rebalancer.waged.model.Waged"})...)
	cmd.Stderr = os.Stderr
	asks, err := cmd.StdinPipe()
	require.NoError(t, err)
	answers, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = asks.Close() // That ends it, as this process's death would.
		require.NoError(t, cmd.Wait())
	})
	return helix{t, json.NewEncoder(asks), json.NewDecoder(answers)}
}

// place returns WAGED's moves. It gives each broker twice the capacity that the bound calls for,
// since WAGED fails if a replica finds no room.
func (h helix) place(s balance.Snapshot, bound float64) ([]cluster.BalancerMove, time.Duration) {
	require.NoError(h.t, h.asks.Encode(describeForHelix(s, 2*bound)))
	var answer struct {
		Nanos  time.Duration
		Placed map[string][]string
	}
	require.NoError(h.t, h.answers.Decode(&answer), "WAGED has failed, and has printed why")
	var moves []cluster.BalancerMove
	for _, p := range s.Partitions {
		m := cluster.BalancerMove{TopicPartition: p.TopicPartition, From: p.Replicas}
		for _, name := range answer.Placed[p.String()] {
			id, err := strconv.ParseInt(name, 10, 32)
			require.NoError(h.t, err)
			m.To = append(m.To, cluster.BrokerID(id))
		}
		moves = append(moves, m)
	}
	return moves, answer.Nanos
}

type (
	helixCluster struct {
		Brokers    []helixBroker    `json:"brokers"`
		Partitions []helixPartition `json:"partitions"`
	}
	helixBroker struct {
		Name     string       `json:"name"`
		Rack     string       `json:"rack"`
		Capacity cluster.Load `json:"capacity"`
	}
	helixPartition struct {
		Topic    string             `json:"topic"`
		Name     string             `json:"name"`
		Replicas []cluster.BrokerID `json:"replicas"`
		Load     cluster.Load       `json:"load"`
	}
)

func describeForHelix(s balance.Snapshot, room float64) (c helixCluster) {
	totals := cluster.Load{}
	for _, p := range s.Partitions {
		load := cluster.Load{}
		for d, name := range s.Dimensions {
			load[name], totals[name] = p.Load[d], totals[name]+p.Load[d]*float64(len(p.Replicas))
		}
		c.Partitions = append(c.Partitions, helixPartition{p.Topic, p.String(), p.Replicas, load})
	}
	open := slices.DeleteFunc(slices.Clone(s.Brokers), func(b balance.Broker) bool { return b.State != balance.Open })
	var capacity float64
	for _, b := range open {
		capacity += b.Capacity
	}
	for _, b := range open {
		limits := cluster.Load{}
		for name, total := range totals {
			limits[name] = math.Ceil(room * total * b.Capacity / capacity)
		}
		c.Brokers = append(c.Brokers, helixBroker{fmt.Sprint(b.ID), b.Rack, limits})
	}
	return c
}
