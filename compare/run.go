package compare

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/measure"
)

const (
	connectPatience = 30 * time.Second
	// cleanUpPatience is long enough for a root with a million partitions.
	cleanUpPatience = 10 * time.Minute
	// steadyTimeout is for the sessions that are to last, however busy the machine is.
	steadyTimeout = 40 * time.Second
)

// Run carries out a study, and removes all that it wrote, also when ctx ends.
//
// It stops at the first run that fails. If any had finished by then, it returns their
// report along with the error.
func Run(ctx context.Context, cfg Config) (*Report, error) {
	if len(cfg.Stores) == 0 || slices.ContainsFunc(cfg.Stores, func(s Store) bool { return s.Store == nil }) {
		return nil, errors.New("a store is missing")
	}
	if err := errors.Join(cfg.Validate(), distinct("store", cfg.Stores, func(s Store) string { return s.Name })); err != nil {
		return nil, err
	}
	cfg = cfg.withDefaults()
	report := newReport(cfg)
	for _, s := range cfg.Stores {
		info, err := describe(ctx, s, cfg.SessionTimeout)
		if err != nil {
			return nil, fmt.Errorf("store %s: %w", s.Name, err)
		}
		report.Stores = append(report.Stores, info)
	}
	err := runAll(ctx, cfg, report)
	if report.summarize(); len(report.Results) == 0 {
		return nil, err
	}
	if err != nil {
		report.Incomplete = err.Error()
	}
	return report, err
}

func describe(ctx context.Context, store Store, timeout time.Duration) (StoreInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, connectPatience)
	defer cancel()
	s, err := store.Store.Connect(ctx, coord.SessionConfig{Timeout: timeout})
	if err != nil {
		return StoreInfo{}, err
	}
	defer func() { _ = s.Close(ctx) }() // it holds nothing
	server, err := s.Server(ctx)
	if err != nil { // a server may keep its version to itself, and still do the work
		server = "unknown"
	}
	return StoreInfo{Name: store.Name, Server: server, MaxOps: s.Limits().MaxOps, MaxBytes: s.Limits().MaxBytes, SessionTimeout: s.Timeout()}, nil
}

// runAll goes through every case once for each repetition, with another store first each
// time, so that neither a drift of the machine nor the order favours one.
func runAll(ctx context.Context, cfg Config, report *Report) error {
	type task struct {
		Workload
		size, result int
	}
	var tasks []task
	for _, w := range cfg.Workloads {
		sizes := cfg.Sizes
		if !w.Sized {
			sizes = []int{0}
		}
		for _, size := range sizes {
			tasks = append(tasks, task{w, size, len(report.Results)})
			for _, s := range cfg.Stores {
				report.Results = append(report.Results, Result{Workload: w.Name, Size: size, Store: s.Name})
			}
		}
	}
	at := Progress{Total: (cfg.Repetitions + 1) * len(report.Results)}
	for repetition := range cfg.Repetitions + 1 {
		for _, task := range tasks {
			for turn := range cfg.Stores {
				i := (turn + repetition) % len(cfg.Stores)
				at.Workload, at.Size, at.Store, at.Repetition = task.Name, task.size, cfg.Stores[i].Name, repetition
				cfg.Progress(at)
				t := &Trial{Size: task.size, Rand: seeded(cfg.Seed, task.Name, task.size, repetition), cfg: cfg, repetition: repetition}
				if err := t.run(ctx, cfg.Stores[i].Store, task.Workload); err != nil {
					return fmt.Errorf("%s on %s: %w", title(task.Name, task.size), at.Store, err)
				}
				if result := &report.Results[task.result+i]; repetition > 0 {
					result.Samples = append(result.Samples, t.samples...)
				}
				at.Done++
			}
		}
	}
	return nil
}

func title(workload string, size int) string {
	switch size {
	case 0:
		return workload
	case 1:
		return workload + ", 1 partition"
	}
	return fmt.Sprintf("%s, %s partitions", workload, measure.Count(size))
}

func (t *Trial) run(ctx context.Context, store *coord.Store, w Workload) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	root := "/regent-compare-" + strings.ToLower(rand.Text()[:10])
	scratch, err := store.Sub(root)
	if err != nil {
		return err
	}
	t.meter.delay = t.cfg.Delay
	t.Store = scratch.Wrap(func(d coord.Driver) coord.Driver { return meteredDriver{d, &t.meter} })
	defer func() {
		if t.cluster != nil {
			err = errors.Join(err, t.cluster.Close())
		}
		err = errors.Join(err, scratch.Close())
		if left := remove(context.WithoutCancel(ctx), store, root); left != nil {
			err = errors.Join(err, fmt.Errorf("%s is left behind: %w", root, left))
		}
	}()

	ctx, cancel := context.WithTimeout(ctx, t.cfg.Patience)
	defer cancel()
	switch err := w.Run(ctx, t); {
	case err != nil:
		return err
	case len(t.samples) == 0:
		return errors.New("the workload has timed nothing")
	case t.cluster != nil:
		return t.cluster.AwaitSettled(ctx)
	}
	return nil
}

func remove(ctx context.Context, store *coord.Store, root string) error {
	ctx, cancel := context.WithTimeout(ctx, cleanUpPatience)
	defer cancel()
	connecting, cancel := context.WithTimeout(ctx, connectPatience)
	defer cancel()
	s, err := store.Connect(connecting, coord.SessionConfig{Timeout: steadyTimeout})
	if err != nil {
		return err
	}
	defer func() { _ = s.Close(ctx) }() // it holds nothing
	return s.DeleteTree(ctx, root)
}
