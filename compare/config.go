// Package compare times the same controller work on any number of stores.
//
// [Run] takes stores, workloads and sizes, and returns a [Report] that writes itself as a
// table, JSON, CSV or an HTML page. The stores take turns, each run has a fresh root, and
// a run counts only if it ends in the right state.
//
// A study can bring its own [Store], [Policy] and [Workload].
package compare

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// Store is one of the stores in a study.
type Store struct {
	// Name is unique in the study.
	Name string
	// Store stays the caller's to close. Only a scratch root below it is touched.
	Store *coord.Store
}

// Config describes a study. Only Stores is required.
type Config struct {
	// Stores are reported in this order, with times as ratios to the first's.
	Stores []Store
	// Workloads defaults to [Workloads].
	Workloads []Workload
	// Sizes lists numbers of partitions. The default is 1,000.
	Sizes []int
	// Brokers defaults to 5, and ReplicationFactor to 3, which must be less.
	Brokers, ReplicationFactor int
	// Repetitions counts the runs of each workload, size and store, after one to warm up.
	// The default is 6, the fewest that give an interval of 95%.
	Repetitions int
	// Seed fixes the placement and the choice of victims, which are alike on all stores.
	Seed uint64
	// Policy defaults to Kafka's.
	Policy Policy
	// Batch bounds the partitions in one transaction: 1 writes as Kafka does, and 0 as
	// many as the store takes.
	Batch int
	// Layout is how the clusters keep their topics. The default is Kafka's.
	Layout cluster.Layout
	// Delay is added to each call to the store while the clock runs: half on the way
	// there and half on the way back. A watch's notice gets one half.
	Delay time.Duration
	// SessionTimeout is asked for by the sessions that are left to expire. The default
	// is 2 seconds.
	SessionTimeout time.Duration
	// Patience bounds one run with its preparation. The default is 10 minutes.
	Patience time.Duration
	// Progress, if set, is called before each run.
	Progress func(Progress)
	// Logger takes the nodes' logs, which costs time. It is silent by default.
	Logger hclog.Logger
}

// Progress describes the run that is about to start.
type Progress struct {
	// Done of Total runs have finished, warm-ups included.
	Done, Total     int
	Workload, Store string
	// Size is 0 for a workload that has none, and Repetition is 0 for the warm-up.
	Size, Repetition int
}

const (
	maxSize        = 10_000_000
	maxBrokers     = 1000
	maxRepetitions = 100_000
)

func (cfg Config) withDefaults() Config {
	if len(cfg.Workloads) == 0 {
		cfg.Workloads = Workloads()
	}
	if len(cfg.Sizes) == 0 {
		cfg.Sizes = []int{1000}
	}
	if cfg.Policy.Name == "" && cfg.Policy.Placement == nil && cfg.Policy.Leaders == nil {
		cfg.Policy = Policies()[0]
	}
	if cfg.Progress == nil {
		cfg.Progress = func(Progress) {}
	}
	cfg.Brokers, cfg.ReplicationFactor = cmp.Or(cfg.Brokers, 5), cmp.Or(cfg.ReplicationFactor, 3)
	cfg.Repetitions, cfg.Layout = cmp.Or(cfg.Repetitions, 6), cmp.Or(cfg.Layout, cluster.LayoutKafka)
	cfg.SessionTimeout, cfg.Patience = cmp.Or(cfg.SessionTimeout, 2*time.Second), cmp.Or(cfg.Patience, 10*time.Minute)
	cfg.Logger = cmp.Or(cfg.Logger, hclog.NewNullLogger())
	return cfg
}

// Validate names the first option that is out of range. It leaves Stores to [Run], so it
// can be called before any is opened.
func (cfg Config) Validate() error {
	cfg = cfg.withDefaults()
	switch {
	case slices.Min(cfg.Sizes) < 1 || slices.Max(cfg.Sizes) > maxSize:
		return fmt.Errorf("a size must be from 1 to %d partitions", maxSize)
	case cfg.ReplicationFactor < 2 || cfg.ReplicationFactor >= cfg.Brokers || cfg.Brokers > maxBrokers:
		return fmt.Errorf("the replication factor must be 2 or more, and below the number of brokers, which is %d at most", maxBrokers)
	case cfg.Repetitions < 1 || cfg.Repetitions > maxRepetitions:
		return fmt.Errorf("repetitions must be from 1 to %d", maxRepetitions)
	case cfg.Batch < 0:
		return errors.New("the batch size is negative")
	case cfg.Delay < 0 || cfg.SessionTimeout < 0 || cfg.Patience < 0:
		return errors.New("the delay, the session timeout or the patience is negative")
	case cfg.Policy.Name == "":
		return errors.New("the policy has no name")
	case slices.ContainsFunc(cfg.Workloads, func(w Workload) bool { return w.Run == nil }):
		return errors.New("a workload has nothing to run")
	}
	return cmp.Or(
		cfg.Layout.Validate(),
		distinct("workload", cfg.Workloads, func(w Workload) string { return w.Name }),
		distinct("size", cfg.Sizes, func(size int) string { return fmt.Sprint(size) }),
	)
}

func distinct[T any](kind string, items []T, name func(T) string) error {
	seen := map[string]bool{}
	for _, item := range items {
		switch name := name(item); {
		case name == "":
			return fmt.Errorf("a %s has no name", kind)
		case seen[name]:
			return fmt.Errorf("%s %.80q is given twice", kind, name)
		default:
			seen[name] = true
		}
	}
	return nil
}

// seeded returns a source that depends on nothing but its arguments.
func seeded(seed uint64, parts ...any) *rand.Rand {
	h := fnv.New64a()
	fmt.Fprintln(h, parts...)
	return rand.New(rand.NewPCG(seed, h.Sum64()))
}
