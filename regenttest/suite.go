package regenttest

import (
	"context"
	"fmt"
	"runtime/pprof"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// Backend is what [Run] needs to know about a store.
type Backend struct {
	// Open returns a store on a fresh, empty root. It is called for each test, from
	// tests that run in parallel, and Run closes the store. The store should grant
	// a session timeout of 40 seconds.
	Open func(t *testing.T) *coord.Store
	// Server, if set, starts a server that only this test uses. The tests of
	// outages then also run with that server really stopped and frozen.
	Server func(t *testing.T) Server
	// Virtual runs each test under testing/synctest, for a store that lives inside
	// the process. It adds the tests that have to wait for many minutes.
	Virtual bool
	// TCP is as in [Config].
	TCP bool
	// Layout is as in [Config]. The compact one has tests of its own, in place of those that edit
	// Kafka's nodes by hand.
	Layout cluster.Layout
}

// Server is a store that a test may break. Each function returns once it has
// taken effect, or fails the test.
type Server struct {
	// Store is closed by [Run].
	Store *coord.Store
	// Stop kills the server, and Start runs it again on its data.
	Stop, Start func()
	// Freeze and Thaw act as SIGSTOP and SIGCONT.
	Freeze, Thaw func()
}

// clusterTest is one test of the suite.
type clusterTest struct {
	name string
	run  func(*story)
}

// variants makes a test of each entry.
func variants[V any](name string, run func(*story, V), cases map[string]V) (tests []clusterTest) {
	for variant, v := range cases {
		tests = append(tests, clusterTest{name + "/" + variant, func(s *story) { run(s, v) }})
	}
	slices.SortFunc(tests, func(a, b clusterTest) int { return strings.Compare(a.name, b.name) })
	return tests
}

// Run runs the cluster tests on a backend, as parallel subtests: elections,
// failover, outages and each duty of the controller. Each test also checks that
// it leaves no goroutine behind. Run them with -race.
//
// They show that the controller works on the backend. Package conformance is
// what shows that the backend keeps its contract.
func Run(t *testing.T, b Backend) {
	tests := slices.Concat(restartTests(), outageTests(), electionTests(), brokerTests(), isrTests(),
		leaderTests(), topicTests(), deletionTests(), moveTests(), nodeTests(), noticeTests())
	if b.Virtual {
		tests = append(tests, longTests()...)
	}
	if b.Server != nil {
		for _, test := range serverTests() {
			b.run(t, test, func(s *story) {
				s.server = b.Server(s.T)
				s.store = s.server.Store
			})
		}
	}
	for _, test := range testsFor(b.Layout, tests) {
		b.run(t, test, func(s *story) { s.store = b.Open(s.T) })
	}
}

func (b Backend) run(t *testing.T, test clusterTest, open func(*story)) {
	body := func(t *testing.T) {
		s := &story{T: t, backend: b, ctx: t.Context()}
		open(s)
		label := fmt.Sprint(storyCount.Add(1))
		t.Cleanup(func() {
			pprof.SetGoroutineLabels(context.Background())
			s.ok(s.store.Close())
			findLeaks(t, label)
		})
		labelled := pprof.WithLabels(context.Background(), pprof.Labels(leakLabel, label))
		pprof.SetGoroutineLabels(labelled)
		if restart := s.server.Start; restart != nil { // the server's goroutines are not the cluster's
			s.server.Start = func() { pprof.Do(labelled, pprof.Labels(leakLabel, ""), func(context.Context) { restart() }) }
		}
		test.run(s)
	}
	t.Run(test.name, func(t *testing.T) {
		t.Parallel()
		if b.Virtual {
			synctest.Test(t, body)
		} else {
			body(t)
		}
	})
}

// Goroutines inherit profiler labels, which tells one test's from another's.
const leakLabel = "regenttest"

var storyCount atomic.Int64

func findLeaks(t *testing.T, label string) {
	var leaked []string
	for pause := time.Millisecond; pause < time.Minute; pause *= 2 {
		time.Sleep(pause)
		if leaked = goroutines(label); len(leaked) == 0 {
			return
		}
	}
	t.Errorf("goroutines outlive the cluster and its store:\n%s", strings.Join(leaked, "\n\n"))
}

// goroutines returns the stacks of those that carry the label.
func goroutines(label string) []string {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder never fails
	return slices.DeleteFunc(strings.Split(profile.String(), "\n\n"), func(stack string) bool {
		return !strings.Contains(stack, fmt.Sprintf("%q:%q", leakLabel, label))
	})
}
