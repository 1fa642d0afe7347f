package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/regent/regent/compare"
	"github.com/regent/regent/coord/memory"
)

// The stores that compare starts by itself.
const (
	embeddedStore = "embedded"
	memoryStore   = "memory"
)

// study is one run of the compare command.
type study struct {
	*app
	options           compare.Config
	stores, workloads []string
	policy, dir       string
	urls              map[string]storeURL // by the names in stores, which show no credentials
}

func (a *app) compareCommand() *cobra.Command {
	s := &study{app: a, urls: map[string]storeURL{}}
	var list strings.Builder
	for _, w := range compare.Workloads() {
		fmt.Fprintf(&list, "\n  %-21s%s", w.Name, w.About)
	}
	cmd := &cobra.Command{
		Use:   "compare",
		Short: "Time the same controller work on several stores, in scratch roots",
		Long: `Time the same controller work on several stores, in scratch roots.

Without --store it runs on an embedded store and on memory. It ignores
REGENT_STORE, and removes what it wrote, also when it is interrupted. It puts
load on the stores, so keep it off those that serve a cluster.

Workloads:` + list.String(),
		Example: `  regent compare --out study
  regent compare --store zk://127.0.0.1:2181 --store embedded --workload broker-loss --size 1000,10000
  regent compare --workload broker-loss --batch 1 --delay 2ms`,
		Args: takes(0, 0),
		RunE: action(func(ctx context.Context, _ []string) error {
			if err := s.check(); err != nil {
				return err
			}
			ctx, release := holdSignals(ctx)
			defer release()
			return s.openFrom(ctx, 0)
		}),
	}
	f, o := cmd.Flags(), &s.options
	f.StringArrayVar(&s.stores, "store", nil, "a store's `URL`, or embedded, or memory; repeat it for each")
	f.StringSliceVar(&s.workloads, "workload", nil, "`NAMES` of workloads (default: all)")
	f.IntSliceVar(&o.Sizes, "size", []int{1000}, "`NUMBERS` of partitions; a list gives a sweep")
	f.IntVar(&o.Brokers, "brokers", 5, "`N` brokers")
	f.IntVar(&o.ReplicationFactor, "replication-factor", 3, "`N` replicas of each partition")
	f.IntVar(&o.Repetitions, "repetitions", 6, "`N` runs of each case, after one to warm up")
	f.Uint64Var(&o.Seed, "seed", 1, "the `NUMBER` that fixes the placement and which brokers fail")
	f.StringVar(&s.policy, "policy", "kafka", "the placement's `NAME`: kafka, ring or random")
	f.IntVar(&o.Batch, "batch", 0, "at most `N` partitions a transaction; 1 writes as Kafka does (default: the store's limit)")
	f.StringVar((*string)(&o.Layout), "layout", "kafka", "how the clusters keep their topics: kafka or compact")
	f.DurationVar(&o.Delay, "delay", 0, "the time to add to each round trip to the store")
	f.DurationVar(&o.SessionTimeout, "session-timeout", 2*time.Second, "the session timeout in the workload expiry")
	f.StringVar(&s.dir, "out", "", "write study.html, study.json and study.csv to this `FOLDER`")
	return cmd
}

// named finds an item by its name, and lists the names if there is none.
func named[T any](kind, name string, items []T, nameOf func(T) string) (found T, _ error) {
	var names []string
	for _, item := range items {
		if nameOf(item) == strings.TrimSpace(name) {
			return item, nil
		}
		names = append(names, nameOf(item))
	}
	return found, usagef("unknown %s %.40q: there are %s", kind, name, strings.Join(names, ", "))
}

// check finds what is wrong before any time is spent.
func (s *study) check() (err error) {
	o := &s.options
	if slices.Contains([]int{o.Brokers, o.ReplicationFactor, o.Repetitions}, 0) || o.SessionTimeout == 0 {
		return usagef("--brokers, --replication-factor, --repetitions and --session-timeout must be above 0")
	}
	for _, name := range s.workloads {
		w, err := named("workload", name, compare.Workloads(), func(w compare.Workload) string { return w.Name })
		if err != nil {
			return err
		}
		o.Workloads = append(o.Workloads, w)
	}
	if o.Policy, err = named("policy", s.policy, compare.Policies(), func(p compare.Policy) string { return p.Name }); err != nil {
		return err
	}
	if err := o.Validate(); err != nil {
		return asUsage(err)
	}
	if len(s.stores) == 0 {
		if s.stores = []string{embeddedStore, memoryStore}; s.config.Embed == nil {
			s.stores = s.stores[1:]
		}
	}
	for i, name := range s.stores {
		if name == embeddedStore && s.config.Embed == nil {
			return usagef("this program has no embedded store")
		}
		if name != embeddedStore && name != memoryStore {
			u, err := s.config.parseURL(name)
			if err != nil {
				return asUsage(err)
			}
			s.stores[i], s.urls[u.String()] = u.String(), u
		}
		if slices.Contains(s.stores[:i], s.stores[i]) {
			return usagef("store %s is given twice", s.stores[i])
		}
	}
	if s.dir == "" {
		return nil
	}
	if err := os.MkdirAll(s.dir, 0o777); err != nil {
		return err
	}
	probe, err := os.CreateTemp(s.dir, ".study-")
	if err != nil {
		return err
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// openFrom opens the stores from the i-th on, each around the rest, and then runs the study.
func (s *study) openFrom(ctx context.Context, i int) (err error) {
	if i == len(s.stores) {
		return s.run(ctx)
	}
	name := s.stores[i]
	with := func(a *app, u storeURL) error {
		store, err := a.open(u)
		if err != nil {
			return err
		}
		defer func() { _ = store.Close() }()
		s.options.Stores = append(s.options.Stores, compare.Store{Name: name, Store: store})
		return s.openFrom(ctx, i+1)
	}
	switch name {
	case memoryStore:
		store := memory.New()
		defer func() { _ = store.Close() }()
		s.options.Stores = append(s.options.Stores, compare.Store{Name: name, Store: store})
		return s.openFrom(ctx, i+1)
	case embeddedStore:
		own := *s.app // the credentials are for the other stores
		return own.onEmbedded(ctx, "compare", func(u storeURL) error { return with(&own, u) })
	}
	cleanUp := s.inScratchRoot(ctx, s.urls[name], "compare", func(scratch storeURL) error {
		err = with(s.app, scratch) // kept apart, or each store would put the command's name before it
		return nil
	})
	return errors.Join(err, cleanUp)
}

func (s *study) run(ctx context.Context) error {
	s.options.Progress = s.progress()
	if s.logLevel != "" {
		s.options.Logger = s.logger()
	}
	report, err := compare.Run(ctx, s.options)
	if report == nil {
		return err
	}
	report.Command = s.command(report.Settings)
	return errors.Join(err, s.save(report), s.result(report, func() {
		var table strings.Builder
		_ = report.WriteTable(&table) // a builder takes everything
		s.out.raw(table.String())
	}))
}

// progress returns what writes a line at the start of each repetition, and every few
// seconds in between.
func (s *study) progress() func(compare.Progress) {
	var last time.Time
	repetition := -1
	return func(p compare.Progress) {
		if p.Repetition == repetition && time.Since(last) < 3*time.Second {
			return
		}
		last, repetition = time.Now(), p.Repetition
		stage, work := fmt.Sprintf("repetition %d of %d", p.Repetition, s.options.Repetitions), p.Workload
		if p.Repetition == 0 {
			stage = "warm-up"
		}
		if p.Size > 0 {
			work += " of " + count(p.Size, "partition")
		}
		s.progressf("%3d%%  %s: %s on %s", 100*p.Done/p.Total, stage, work, p.Store)
	}
}

var plainWord = regexp.MustCompile(`^[\w:/.,-]+$`)

// command returns the command line that repeats the study, credentials aside.
func (s *study) command(o compare.Settings) string {
	line := "regent compare"
	for _, store := range s.stores {
		if !plainWord.MatchString(store) {
			store = "'" + strings.ReplaceAll(store, "'", `'\''`) + "'"
		}
		line += " --store " + store
	}
	if len(s.workloads) > 0 {
		line += " --workload " + strings.Join(o.Workloads, ",")
	}
	sizes := strings.ReplaceAll(strings.Trim(fmt.Sprint(o.Sizes), "[]"), " ", ",")
	return line + fmt.Sprintf(" --size %s --brokers %d --replication-factor %d --repetitions %d --seed %d --policy %s --batch %d --delay %v --session-timeout %v",
		sizes, o.Brokers, o.ReplicationFactor, o.Repetitions, o.Seed, o.Policy, o.Batch, o.Delay, o.SessionTimeout)
}

func (s *study) save(report *compare.Report) error {
	if s.dir == "" {
		return nil
	}
	var errs []error
	for name, write := range map[string]func(io.Writer) error{"study.html": report.WriteHTML, "study.json": report.WriteJSON, "study.csv": report.WriteCSV} {
		f, err := os.Create(filepath.Join(s.dir, name))
		if err == nil {
			err = errors.Join(write(f), f.Close())
		}
		errs = append(errs, err)
	}
	err := errors.Join(errs...)
	if err == nil {
		s.progressf("Wrote study.html, study.json and study.csv to %s.", s.dir)
	}
	return err
}
