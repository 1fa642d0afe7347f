//go:build interop

package bench

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/measure"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/interop/kafkatest"
)

var (
	sizeList    = flag.String("size", "", "partitions, in hundreds; Scale and the row smaller of Targets take a list (default: the part's own)")
	runCount    = flag.Int("runs", 0, "measured runs (default: the part's own); Scale runs each size after the second once")
	warmUps     = flag.Int("warm", 4, "runs before the measured ones; Kafka's two JVMs take turns")
	warmSize    = flag.Int("warm-size", 10_000, "the most partitions in those")
	storeList   = flag.String("stores", "", "of zk, etcd, postgres and memory (default: the part's own); Busy, Release and Costs take zk and etcd")
	rowList     = flag.String("rows", "", "in Targets, Failover, Placement, Busy, Release and Costs, the rows to measure (default: all)")
	peerList    = flag.String("peers", "", "in Failover, of kafka, kraft, kafka-3s and kraft-3s, or none (default: all); in Targets, none leaves KRaft out")
	withRelease = flag.Bool("with-release", false, "in Busy, measure the last release too")
	outDir      = flag.String("out", "results", "the folder for tables, samples, plots and profiles")
	profiling   = flag.Bool("profile", false, "write CPU and heap profiles of Regent's controller and brokers, for each measured run")
	brokerLimit = flag.Int("brokers", 1000, "in Targets, how many brokers are compared with a tenth as many")
	kraftHeaps  = flag.String("kraft-heaps", "4g,8g", "in Targets, the heaps of which KRaft gets the one that it is fastest with")
	// The default is what Kafka's start script gives, with a larger heap.
	kafkaJVM      = flag.String("kafka-jvm", "-Xms4g -Xmx4g -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35 -XX:MaxInlineLevel=15", "flags of Kafka's JVMs")
	kafkaSettings = flag.String("kafka-settings", "", "further server.properties, such as zookeeper.max.in.flight.requests=100")
)

func TestMain(m *testing.M) {
	if config := os.Getenv(childEnv); config != "" {
		fmt.Fprintln(os.Stderr, runChild(config))
		os.Exit(1)
	}
	m.Run()
}

func logger(id cluster.BrokerID) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Name: fmt.Sprint("node-", id), Level: hclog.Error})
}

func sizes(t testing.TB, byDefault string) (all []int) {
	for text := range strings.SplitSeq(cmp.Or(*sizeList, byDefault), ",") {
		n, err := strconv.Atoi(text)
		require.True(t, err == nil && n >= 2*topicSize && n%topicSize == 0, "-size must be in hundreds, from 200, and not %q", text)
		all = append(all, n)
	}
	return all
}

// startServer starts a store that syncs every write, as it does by default.
func startServer(t testing.TB, kind testserver.Kind) *testserver.Server {
	if kind == testserver.Etcd {
		return testserver.Start(t, kind, testserver.Options{Settings: map[string]string{"quota-backend-bytes": "8000000000"}})
	}
	if kind == testserver.Postgres {
		return testserver.Start(t, kind, testserver.Options{Settings: map[string]string{"shared_buffers": "2GB", "max_wal_size": "8GB"}})
	}
	// This outranks the heap on the command line, and must not reach Kafka's JVMs.
	const variable = "_JAVA_OPTIONS"
	t.Setenv(variable, "-Xms3g -Xmx6g")
	defer func() { require.NoError(t, os.Unsetenv(variable)) }()
	return testserver.Start(t, kind, testserver.Options{FullJIT: true, Settings: map[string]string{"preAllocSize": "65536"}})
}

// onEachStore calls f with Regent and the bare writes on each chosen store.
func onEachStore(b *testing.B, s *study, byDefault string, f func(store string, regent, bare subject)) {
	for store := range strings.SplitSeq(cmp.Or(*storeList, byDefault), ",") {
		require.Contains(b, []string{"zk", "etcd", "postgres", "memory"}, store, "-stores")
		ok := b.Run(store, func(b *testing.B) { // so that each server is gone before the next starts
			if store == "memory" {
				f(store, memoryRig(b), newBare(b, memoryStore(b)))
				return
			}
			server := startServer(b, testserver.Kind(store))
			s.note("%s: %v, syncing every write.", store, server)
			f(store, regentRig(b, server), newBare(b, server.Open(b)))
		})
		require.True(b, ok)
	}
}

// BenchmarkKafka sets Regent against Kafka's ZooKeeper controller and the bare writes.
func BenchmarkKafka(b *testing.B) {
	size, zk := sizes(b, "50000")[0], startServer(b, testserver.ZooKeeper)
	s := newStudy(b, "kafka", fmt.Sprintf("Regent against Kafka %s, %s partitions", kafkatest.Pinned(b).Version, measure.Count(size)))
	s.note("%v, syncing every write. Kafka: %s", zk, strings.TrimSpace(*kafkaJVM+" "+*kafkaSettings))
	all := []entrant{{"Regent", regentRig(b, zk)}, {"Kafka", kafkaRig(b, zk)}, {"bare writes", newBare(b, zk.Open(b))}}
	s.warm(size, all...)
	s.measure([]int{size}, cmp.Or(*runCount, 5), run{}, all...)

	s.row("Work", "Regent", "Kafka", "Bare writes", "Kafka ÷ Regent", "Regent ÷ bare", "Target")
	for _, w := range timed {
		regent, kafka, bare := s.find("Regent", size, w), s.find("Kafka", size, w), s.find("bare writes", size, w)
		var target string
		if times, ok := map[work]float64{death: 10, shutdown: 10, preferred: 10, creation: 5, takeover: 5}[w]; ok {
			target = verdict(fmt.Sprintf("%g× faster", times), kafka.over(regent) >= times)
		}
		if w == death {
			target += "; " + verdict("within 3× of bare", regent.over(bare) <= 3)
		}
		s.row(titles[w], regent, kafka, bare, ratio(kafka, regent), ratio(regent, bare), target)
	}
	for _, w := range []work{heap, standbyHeap} {
		regent, kafka := s.find("Regent", size, w), s.find("Kafka", size, w)
		var target string
		if each := regent.median() / float64(size); w == heap {
			target = verdict("a third", kafka.over(regent) >= 3) + "; " + verdict(fmt.Sprintf("under 1 kB a partition (%.0f B)", each), each < 1000)
		}
		s.row(titles[w], regent, kafka, "", ratio(kafka, regent), "", target)
	}
	s.publish()
}

// BenchmarkStores sets Regent against the bare writes on each store.
func BenchmarkStores(b *testing.B) {
	size := sizes(b, "50000")[0]
	s := newStudy(b, "stores", fmt.Sprintf("Regent on each store, %s partitions", measure.Count(size)))
	s.row("Store", "Work", "Regent", "Bare writes", "Regent ÷ bare", "Target")
	onEachStore(b, s, "zk,etcd,postgres,memory", func(store string, regent, bare subject) {
		both := []entrant{{"Regent on " + store, regent}, {"bare " + store, bare}}
		s.warm(size, both...)
		s.measure([]int{size}, cmp.Or(*runCount, 5), run{}, both...)
		for _, w := range timed {
			regent, bare := s.find(both[0].name, size, w), s.find(both[1].name, size, w)
			var targets []string
			if w == death {
				targets = append(targets, verdict("under 2 s", regent.median() < 2))
			}
			if zk := s.find("Regent on zk", size, w); store == "postgres" && w == death && zk != nil {
				targets = append(targets, verdict(fmt.Sprintf("within 2× of zk (%s)", ratio(regent, zk)), regent.over(zk) <= 2))
			}
			if store == "etcd" && w != rejoin || store == "zk" && w == death {
				targets = append(targets, verdict("within 3× of bare", regent.over(bare) <= 3))
			}
			s.row(store, titles[w], regent, bare, ratio(regent, bare), strings.Join(targets, "; "))
		}
	})
	s.publish()
}

// BenchmarkScale shows how Regent's costs grow with the number of partitions.
func BenchmarkScale(b *testing.B) {
	all := sizes(b, "50000,500000,1000000")
	s := newStudy(b, "scale", "Regent by number of partitions")
	header := []any{"Store", "Work"}
	for _, size := range all {
		header = append(header, measure.Count(size))
	}
	s.row(append(header, "Target")...)
	onEachStore(b, s, "zk", func(store string, regent, _ subject) {
		e := entrant{"Regent on " + store, regent}
		s.warm(all[0], e)
		judged := min(2, len(all))
		s.measure(all[:judged], cmp.Or(*runCount, 5), run{thorough: true}, e)
		s.measure(all[judged:], 1, run{thorough: true}, e)
		for _, w := range slices.Concat(timed, []work{oneChange, heap, standbyHeap, idle, idleBrokers}) {
			base := s.find(e.name, all[0], w)
			if base == nil {
				continue // a controller in this process has no memory or CPU of its own
			}
			cells, last := []any{store, titles[w], base}, base
			for i, size := range all[1:] {
				now := s.find(e.name, size, w)
				if cells = append(cells, now); w != idle && w != idleBrokers {
					cells[len(cells)-1] = fmt.Sprintf("%v, %s", now, ratio(now, base))
				}
				if i == 0 {
					last = now
				}
			}
			s.row(append(cells, scaleTarget(base, last))...)
		}
	})
	s.publish()
}

// scaleTarget judges the step from the first size to the second.
func scaleTarget(base, next *series) string {
	at := " at " + measure.Count(next.Size)
	switch most := 1.2 * float64(next.Size) / float64(base.Size); {
	case base == next || base.Work == rejoin || base.Work == standbyHeap:
		return ""
	case base.Work == idle || base.Work == idleBrokers:
		return verdict("under 2%"+at, next.median() < 0.02)
	case base.Work == oneChange:
		return verdict("within 1.5×"+at, next.over(base) <= 1.5)
	default:
		return verdict(fmt.Sprintf("within %.3g×%s", most, at), next.over(base) <= most)
	}
}

// TestEverySubjectGoesThroughTwoCycles keeps the harness working between benchmarks.
func TestEverySubjectGoesThroughTwoCycles(t *testing.T) {
	zk := testserver.Shared(t, testserver.ZooKeeper)
	for name, start := range map[string]func(testing.TB) subject{
		"memory": func(t testing.TB) subject { return memoryRig(t) },
		"Regent": func(t testing.TB) subject { return regentRig(t, zk) },
		"Kafka":  func(t testing.TB) subject { return kafkaRig(t, zk) },
		"KRaft":  func(t testing.TB) subject { return newKRaft(t, *kafkaJVM) },
		"bare":   func(t testing.TB) subject { return newBare(t, zk.Open(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			for range 2 {
				got := map[work]float64{}
				s.cycle(run{size: 2 * topicSize, record: func(w work, v float64) { got[w] = v }})
				require.Positive(t, got[death])
				require.Positive(t, got[shutdown])
			}
		})
	}
}
