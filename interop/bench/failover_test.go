//go:build interop

package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/internal/measure"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/interop/kafkatest"
)

const (
	brokerKilled     work = "broker-killed"
	controllerKilled work = "controller-killed"
	brokerFrozen     work = "broker-frozen"
	controllerFrozen work = "controller-frozen"
)

// fault is a signal to one process.
type fault struct {
	work       work
	signal     syscall.Signal
	controller bool
	// target is how many times faster than the better Kafka Regent should be.
	target float64
}

var allFaults = []fault{
	{brokerKilled, syscall.SIGKILL, false, 50},
	{controllerKilled, syscall.SIGKILL, true, 25},
	{brokerFrozen, syscall.SIGSTOP, false, 2},
	{controllerFrozen, syscall.SIGSTOP, true, 2},
}

// shortTimeout is what Kafka's is cut to, to match Regent's limit for silence.
const shortTimeout = 3 * time.Second

// kafkas lists the peers. Those on default settings set the target.
var kafkas = []struct {
	flag, name string
	timeout    time.Duration
	start      func(testing.TB, time.Duration) *fleet
}{
	{"kafka", "Kafka", 0, kafkaFleet},
	{"kraft", "KRaft", 0, kraftFleet},
	{"kafka-3s", "Kafka at 3 s", shortTimeout, kafkaFleet},
	{"kraft-3s", "KRaft at 3 s", shortTimeout, kraftFleet},
}

// BenchmarkFailover times what a user waits for: from a signal to a real process, until every
// live broker knows the new leaders. Unlike the other parts, it includes noticing the failure.
func BenchmarkFailover(b *testing.B) {
	size, runs := sizes(b, "1000")[0], cmp.Or(*runCount, 5)
	s := newStudy(b, "failover", fmt.Sprintf("From a signal to new leaders, %s partitions", measure.Count(size)))
	s.note("Kafka is %s on ZooKeeper. KRaft is %s, and three of its brokers are also voters. Each has %s", kafkatest.Pinned(b).Version, kraftVersion, strings.Join(brokerJVM, " "))
	rows := chosen(b, "-rows", *rowList, brokerKilled, controllerKilled, brokerFrozen, controllerFrozen, gapAtBroker, gapAtController)
	stores := chosen(b, "-stores", *storeList, testserver.Kinds()...)
	faults := slices.DeleteFunc(slices.Clone(allFaults), func(f fault) bool { return !slices.Contains(rows, f.work) })
	// Each cluster has the machine to itself.
	enter := func(name string, start func(*testing.B) *fleet) {
		require.True(b, len(faults) == 0 || b.Run(name, func(b *testing.B) {
			f := start(b)
			f.create(plan(size), nil)
			for _, fault := range faults {
				for i := range runs {
					s.cycle(entrant{name, struck{f, fault}}, fmt.Sprintf("run %d of %d", i+1, runs), run{size: size, record: func(w work, v float64) { s.add(name, size, w, v) }})
				}
			}
		}))
	}
	var regents, peers, judges []string
	for _, kind := range stores {
		name := "Regent on " + string(kind)
		regents = append(regents, name)
		enter(name, func(b *testing.B) *fleet {
			server := startServer(b, kind)
			s.note("%s: %v, syncing every write.", kind, server)
			return regentFleet(b, server)
		})
	}
	wanted := chosen(b, "-peers", *peerList, "kafka", "kraft", "kafka-3s", "kraft-3s", "none")
	for _, k := range kafkas {
		if slices.Contains(wanted, k.flag) {
			if peers = append(peers, k.name); k.timeout == 0 {
				judges = append(judges, k.name)
			}
			enter(k.name, func(b *testing.B) *fleet { return k.start(b, k.timeout) })
		}
	}

	s.row("Fault", "Cluster", "Time", "Better Kafka ÷ Regent", "Target")
	for _, fault := range faults {
		var better *series
		for _, name := range judges {
			if x := s.find(name, size, fault.work); better == nil || x.over(better) < 1 {
				better = x
			}
		}
		for _, name := range slices.Concat(regents, peers) {
			if x := s.find(name, size, fault.work); better != nil && slices.Contains(regents, name) {
				s.row(titles[fault.work], name, x, ratio(better, x), verdict(fmt.Sprintf("%g× faster", fault.target), better.over(x) >= fault.target))
			} else {
				s.row(titles[fault.work], name, x, "", "")
			}
		}
	}
	if gaps := slices.DeleteFunc(rows, func(w work) bool { _, isGap := gapFaults[w]; return !isGap }); len(gaps) > 0 {
		measureWriteGaps(b, s, stores, gaps, runs)
	}
	s.publish()
}

// struck is a fleet as the subject of one fault.
type struck struct {
	*fleet
	fault fault
}

func (s struck) cycle(c run) {
	victim := s.choose(s.fault)
	c.record(s.fault.work, s.timeFailover(victim, s.fault.signal).Seconds())
	s.revive(victim, s.fault.signal)
}
