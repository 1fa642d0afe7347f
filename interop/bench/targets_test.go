//go:build interop

package bench

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/measure"
	"github.com/regent/regent/internal/testserver"
)

// targets is the study of the compact layout and the exchange between nodes.
type targets struct {
	*study
	rows []string
	runs int
	// home is the first of the chosen stores, and nil if that is the memory store. The rows that
	// compare no stores run there.
	stores []string
	home   *testserver.Server
}

// BenchmarkTargets sets the compact layout against KRaft, and shows how costs grow with brokers and topics.
func BenchmarkTargets(b *testing.B) {
	g := &targets{
		study: newStudy(b, "targets", "The compact layout, and many brokers"), runs: cmp.Or(*runCount, 3),
		rows:   chosen(b, "-rows", *rowList, "million", "takeover", "smaller", "isr", "floor", "brokers", "topics"),
		stores: chosen(b, "-stores", cmp.Or(*storeList, "zk,etcd,postgres"), "zk", "etcd", "postgres", "memory"),
	}
	g.home = g.serve(b, g.stores[0])
	g.note("Regent's clock stops when every live broker has the metadata, and its handler has returned from the new roles.")
	g.row("Work", "Size", "Measured", "Against", "Ratio", "Target")
	defer g.publish() // A row that fails leaves the others their results.
	if g.wants("million") || g.wants("takeover") {
		g.atAMillion(sizes(b, "1000000")[0])
	}
	if g.wants("smaller") {
		for _, size := range sizes(b, "10000,100000") {
			g.againstKRaft(size, g.stores[:1], 1, run{only: []work{death, shutdown}})
		}
	}
	for _, row := range []struct {
		name    string
		measure func()
	}{{"isr", g.oneISRChange}, {"floor", g.kafkasLayout}, {"topics", g.manyTopics}, {"brokers", g.manyBrokers}} {
		if g.wants(row.name) {
			row.measure()
		}
	}
}

func (g *targets) wants(row string) bool { return slices.Contains(g.rows, row) }

func (g *targets) serve(t testing.TB, store string) *testserver.Server {
	if store == "memory" {
		return nil
	}
	server := startServer(t, testserver.Kind(store))
	g.note("%s: %v, syncing every write.", store, server)
	return server
}

// regent returns an entrant on the first store.
func (g *targets) regent(chosen cluster.Layout) entrant {
	return entrant{fmt.Sprintf("Regent on %s, %s", g.stores[0], chosen), site{t: g.t, server: g.home, nodeOptions: nodeOptions{Layout: chosen}}}
}

// warmOnce is for Regent, which starts afresh in each cycle, so that only its store can warm up.
func (g *targets) warmOnce(size int, like run, all ...entrant) {
	like.size, like.record = min(size, *warmSize), func(work, float64) {}
	for _, e := range all {
		g.cycle(e, "warm-up", like)
	}
}

// compare adds a row whose target is that x is at most so many times y.
func (g *targets) compare(title, size string, x, y *series, against string, most float64) {
	g.row(title, size, x, fmt.Sprintf("%s: %v", against, y), ratio(x, y), verdict(fmt.Sprintf("within %g×", most), x.over(y) <= most))
}

func (g *targets) atAMillion(size int) {
	like, e := run{only: []work{death}}, g.regent(cluster.LayoutCompact)
	if g.wants("takeover") {
		like.only = append(like.only, takeover, coldStart)
	}
	if g.wants("million") {
		like.only = append(like.only, shutdown, heap)
		g.againstKRaft(size, g.stores, 5, like)
	} else {
		g.warmOnce(size, like, e)
		g.measure([]int{size}, g.runs, like, e)
	}
	if alone := g.find(e.name, size, death); g.wants("takeover") {
		g.compare(titles[takeover], measure.Count(size), g.find(e.name, size, takeover), alone, "a death alone", 2)
		g.compare("The same, with no cached metadata", measure.Count(size), g.find(e.name, size, coldStart), alone, "a death alone", 4)
	}
}

// againstKRaft has the first store take turns with KRaft, which it must beat so many times. The
// other stores follow, each alone on the machine, and must be ahead.
func (g *targets) againstKRaft(size int, stores []string, times float64, like run) {
	first := g.regent(cluster.LayoutCompact)
	names, peer := []string{first.name}, ""
	g.warmOnce(size, like, first)
	if *peerList == "none" {
		g.measure([]int{size}, g.runs, like, first)
	} else {
		peer = g.besideKRaft(size, like, first)
	}
	for _, store := range stores[1:] {
		within(g.t, func(t testing.TB) {
			e := entrant{"Regent on " + store + ", compact", site{t: t, server: g.serve(t, store), nodeOptions: nodeOptions{Layout: cluster.LayoutCompact}}}
			brief := run{only: []work{death, shutdown}}
			g.warmOnce(size, brief, e)
			g.measure([]int{size}, g.runs, brief, e)
			names = append(names, e.name)
		})
	}
	for i, store := range stores {
		for _, w := range []work{death, shutdown} {
			title, regent, kraft := fmt.Sprintf("%s, on %s", titles[w], store), g.find(names[i], size, w), g.find(peer, size, w)
			if kraft == nil {
				g.row(title, measure.Count(size), regent, "", "", "")
				continue
			}
			target := verdict("ahead", kraft.over(regent) > 1)
			if store == "zk" && times > 1 {
				target = verdict(fmt.Sprintf("%g× faster", times), kraft.over(regent) >= times)
			}
			g.row(title, measure.Count(size), regent, fmt.Sprintf("%s: %v", peer, kraft), ratio(kraft, regent)+" faster", target)
		}
	}
	if memory := g.find(first.name, size, heap); memory != nil {
		g.row(titles[heap], measure.Count(size), memory, "", "", "")
	}
}

// besideKRaft gives a warmed KRaft one run with each heap. The fastest then takes turns with
// Regent, and its first run counts as one of those. It returns that one's name.
func (g *targets) besideKRaft(size int, like run, regent entrant) (name string) {
	within(g.t, func(t testing.TB) {
		var best entrant
		shortest := math.Inf(1)
		for heap := range strings.SplitSeq(*kraftHeaps, ",") {
			// The later flags outrank the earlier ones.
			e := entrant{"KRaft with " + heap, newKRaft(t, fmt.Sprintf("%s -Xms%s -Xmx%[2]s", *kafkaJVM, heap))}
			g.warm(size, e)
			g.measure([]int{size}, 1, run{}, e)
			deathTook, shutdownTook := g.find(e.name, size, death), g.find(e.name, size, shutdown)
			g.note("%s, first run at %s: a death %v, a shutdown %v.", e.name, measure.Count(size), deathTook, shutdownTook)
			if took := deathTook.median() + shutdownTook.median(); took < shortest {
				best, e, shortest = e, best, took
			}
			if slower, ok := e.subject.(*kraft); ok {
				slower.process.Kill()
			}
		}
		g.measure([]int{size}, 1, like, regent)
		g.measure([]int{size}, g.runs-1, like, best, regent)
		name = best.name
	})
	return name
}

func (g *targets) oneISRChange() {
	size, like := sizes(g.t, "50000")[0], run{only: []work{isrChange}}
	compact, kafka := g.regent(cluster.LayoutCompact), g.regent(cluster.LayoutKafka)
	g.warmOnce(size, like, compact, kafka)
	g.measure([]int{size}, g.runs, like, compact, kafka)
	g.compare("One ISR change", measure.Count(size), g.find(compact.name, size, isrChange), g.find(kafka.name, size, isrChange), "Kafka's layout", 1.5)
	if written := g.find(compact.name, size, isrWritten); g.home != nil {
		g.row("One ISR change, written on average", measure.Count(size), written, fmt.Sprint("Kafka's layout: ", g.find(kafka.name, size, isrWritten)), "",
			verdict("at most 8 kB", written.median() <= 8000))
	}
}

func (g *targets) kafkasLayout() {
	size, like, e := sizes(g.t, "50000")[0], run{only: []work{death}}, g.regent(cluster.LayoutKafka)
	store := memoryStore(g.t)
	if g.home != nil {
		store = g.home.Open(g.t)
	}
	floor := entrant{"bare writes", newBare(g.t, store)}
	for range *warmUps {
		g.warmOnce(size, like, floor)
	}
	g.measure([]int{size}, g.runs, like, e, floor)
	g.compare("A broker dies, in Kafka's layout", measure.Count(size), g.find(e.name, size, death), g.find(floor.name, size, death), "bare writes", 2.5)
}

func (g *targets) manyTopics() {
	size, like := sizes(g.t, "100000")[0], run{only: []work{creation, death, takeover, heap}}
	few, many := g.regent(cluster.LayoutCompact), g.regent(cluster.LayoutCompact)
	tiny := many.subject.(site)
	tiny.tiny = true
	few.name, many.name, many.subject = few.name+", few topics", many.name+", many topics", tiny
	g.warmOnce(size, like, few)
	g.measure([]int{size}, g.runs, like, few, many)
	for _, w := range like.only {
		if base := g.find(few.name, size, w); base != nil {
			g.compare(titles[w], measure.Count(size)+" topics", g.find(many.name, size, w), base, measure.Count(size/topicSize)+" topics", 3)
		}
	}
}

func (g *targets) manyBrokers() {
	require.NotNil(g.t, g.home, "the row brokers needs a controller in a process of its own, and so a real store")
	many := *brokerLimit
	require.True(g.t, 10*replicaCount <= many && many < 2000, "-brokers must be from 30 to 1999")
	e := g.regent(cluster.LayoutCompact)
	name := func(brokers int) string { return fmt.Sprint("Regent with ", brokers, " brokers") }
	for _, brokers := range []int{many / 10, many} {
		g.measure([]int{crowdPartitions}, 1, run{}, entrant{name(brokers), cycleFunc(func(c run) { measureCrowd(e.subject.(site), brokers, g.runs, c) })})
	}
	g.note("The brokers' rows have %s partitions, and no heartbeats. Bytes are all that the controller's process sends and receives.", measure.Count(crowdPartitions))
	for _, w := range []work{newPartition, death, rejoin, takeover} {
		title := cmp.Or(map[work]string{newPartition: "One new partition", rejoin: "A broker returns", takeover: "A takeover"}[w], titles[w])
		for i, cost := range []work{bytesOf(w), cpuOf(w)} {
			g.compare(title+[]string{", controller's bytes", ", controller's CPU"}[i], measure.Count(many)+" brokers",
				g.find(name(many), crowdPartitions, cost), g.find(name(many/10), crowdPartitions, cost), measure.Count(many/10)+" brokers", 12)
		}
	}
}

type cycleFunc func(run)

func (f cycleFunc) cycle(c run) { f(c) }

// TestTheTargetsWorkloadsRunInBothLayouts keeps that harness working between benchmarks.
func TestTheTargetsWorkloadsRunInBothLayouts(t *testing.T) {
	for _, chosen := range []cluster.Layout{cluster.LayoutKafka, cluster.LayoutCompact} {
		s := site{t: t, server: testserver.Shared(t, testserver.ZooKeeper), nodeOptions: nodeOptions{Layout: chosen}}
		got := map[work]float64{}
		for _, only := range [][]work{nil, {isrChange}} {
			s.cycle(run{size: 2 * topicSize, only: only, record: func(w work, v float64) { got[w] = v }})
		}
		for _, w := range []work{creation, death, shutdown, takeover, coldStart, isrChange, isrWritten} {
			require.Positive(t, got[w], "%s in the layout %s", w, chosen)
		}
	}
}
