package conformance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/regent/regent/coord"
)

const (
	// busyAtOnce bounds the checks that keep a processor busy, so that those with short sessions
	// get their heartbeats through.
	busyAtOnce  = 3
	heavyAtOnce = 2
	// waitingAtOnce bounds the sessions that are open together, as servers limit their connections.
	waitingAtOnce = 16
	attempts      = 3
	// reachWait is how long a store gets to answer at all.
	reachWait = time.Minute
)

// Run runs every check as a subtest, such as "19/late_request", and logs the verdict. The test
// fails if a check fails or, unless [Harness.AllowIncomplete] is set, lacks its hook.
func Run(t *testing.T, h Harness) Report {
	t.Helper()
	s := &suite{Harness: h}
	report, err := s.run(t.Context(), func(c check, run func() Result) Result {
		result := c.notRun("left out by -run")
		t.Run(fmt.Sprintf("%d/%s", c.rule, c.name), func(t *testing.T) {
			switch result = run(); {
			case result.Status == NotRun && h.AllowIncomplete:
				t.Skip(result)
			case result.Status != Passed:
				t.Error(result)
			case len(result.Interruptions) > 0:
				t.Log(result)
			}
		})
		return result
	})
	if err != nil {
		t.Error(err)
	}
	t.Log(report)
	return report
}

// Verify is [Run] without a test, and works inside a testing/synctest bubble. Given rule numbers,
// it runs only their checks. An error means that the run could not start, finish or clean up.
func Verify(ctx context.Context, h Harness, rules ...int) (Report, error) {
	return (&suite{Harness: h}).run(ctx, func(c check, run func() Result) Result {
		if len(rules) > 0 && !slices.Contains(rules, c.rule) {
			return c.notRun("not asked for")
		}
		return run()
	})
}

// CheckConfig adjusts [CheckStore]. The zero value works.
type CheckConfig struct {
	// Progress, if set, is called with each result as it comes, one call at a time.
	Progress func(Result)
	// Seed and Artifacts are as in [Harness].
	Seed      int
	Artifacts string
	// Quick selects the quick suite, which keeps a few thousand nodes at most. The full one keeps
	// about 120,000 for a while.
	Quick bool
}

// CheckStore runs the checks that inject no fault, so its best verdict is [Incomplete]. It writes
// only inside a new scratch root, which it removes, also when ctx ends early. The store stays open.
// An error means that the run could not start, finish or clean up.
func CheckStore(ctx context.Context, store *coord.Store, cfg CheckConfig) (Report, error) {
	s := &suite{Harness: Harness{Seed: cfg.Seed, Artifacts: cfg.Artifacts, Quick: cfg.Quick}, harmless: true}
	s.Open = func(r Route) (*coord.Store, error) { return store.Sub(r.Root) }
	var mu sync.Mutex
	report, err := s.run(ctx, func(_ check, run func() Result) Result {
		result := run()
		if cfg.Progress != nil {
			mu.Lock()
			defer mu.Unlock()
			cfg.Progress(result)
		}
		return result
	})
	if report.Setup != "" {
		report.Setup += " at " + store.String()
	}
	return report, err
}

// suite is one run.
type suite struct {
	Harness
	harmless bool
	newProxy func(targets ...string) (proxy, error)

	scratch    string
	hookTurn   chan struct{} // held while a hook runs
	sessionIDs sync.Map      // of every session so far
}

// run passes each check to around, which decides whether to run it.
func (s *suite) run(ctx context.Context, around func(c check, run func() Result) Result) (Report, error) {
	if s.Seed == 0 {
		s.Seed = 1 + rand.IntN(1<<30)
	}
	if s.newProxy == nil {
		s.newProxy = tcpProxy
	}
	s.hookTurn = make(chan struct{}, 1)
	s.scratch = fmt.Sprintf("/regent-conform-%016x", rand.Uint64())
	report := Report{Verdict: Incomplete, Seed: s.Seed, Quick: s.Quick}
	if err := s.validate(); err != nil {
		return report, err
	}
	if err := s.atTop(ctx, func(ctx context.Context, top *coord.Session) (err error) {
		ctx, cancel := context.WithTimeout(ctx, reachWait)
		defer cancel()
		if report.Setup, err = s.describe(ctx, top); err == nil {
			err = untilAnswered(ctx, func() error { return top.EnsurePath(ctx, s.scratch) })
		}
		return err
	}); err != nil {
		if errors.Is(err, coord.ErrUnknownOutcome) {
			err = errors.Join(err, s.removeScratch(ctx))
		}
		return report, err
	}

	var checks []check
	for _, c := range allChecks() {
		switch {
		case c.fullOnly && s.Quick:
		case c.parts && s.Partition == nil:
			report.NotTried = []string{"parting servers from each other"}
		default:
			checks = append(checks, c)
		}
	}
	report.Results = make([]Result, len(checks))
	s.schedule(checks, func(i int) {
		report.Results[i] = around(checks[i], func() Result { return s.runCheck(ctx, i, checks[i]) })
	})

	switch {
	case report.Count(Failed) > 0:
		report.Verdict = Violates
	case report.Count(NotRun) == 0:
		report.Verdict = Conforms
	}
	return report, errors.Join(ctx.Err(), s.removeScratch(ctx))
}

// schedule runs each check beside those that its pace allows.
func (s *suite) schedule(checks []check, run func(i int)) {
	start := func(group *sync.WaitGroup, atOnce int, paces ...pace) {
		slots := make(chan struct{}, atOnce)
		for i, c := range checks {
			if slices.Contains(paces, c.pace) {
				group.Go(func() {
					slots <- struct{}{}
					defer func() { <-slots }()
					run(i)
				})
			}
		}
	}
	beside, apart := []pace{waiting, quiet}, []pace{alone}
	if !s.Quick {
		beside, apart = []pace{waiting}, []pace{quiet, alone}
	}
	var long, short sync.WaitGroup
	start(&long, len(checks), lasting)
	start(&short, waitingAtOnce, beside...)
	start(&short, busyAtOnce, busy)
	short.Wait()
	start(&long, heavyAtOnce, heavy)
	long.Wait()
	for i, c := range checks {
		if slices.Contains(apart, c.pace) {
			run(i)
		}
	}
}

func (s *suite) describe(ctx context.Context, top *coord.Session) (name string, err error) {
	if s.Name != "" {
		return s.Name, nil
	}
	err = untilAnswered(ctx, func() (err error) {
		name, err = top.Server(ctx)
		return err
	})
	if len(s.Addrs) > 1 {
		name += fmt.Sprintf(", %d servers", len(s.Addrs))
	}
	return name, err
}

func (s *suite) removeScratch(ctx context.Context) error {
	err := s.atTop(context.WithoutCancel(ctx), func(ctx context.Context, top *coord.Session) error {
		return untilAnswered(ctx, func() error { return top.DeleteTree(ctx, s.scratch) })
	})
	if err != nil {
		return fmt.Errorf("remove the scratch root %s: %w", s.scratch, err)
	}
	return nil
}

// atTop gives f a session at the top of the store.
func (s *suite) atTop(ctx context.Context, f func(context.Context, *coord.Session) error) error {
	store, err := s.Open(s.direct(""))
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }()
	reach, cancel := context.WithTimeout(ctx, reachWait)
	defer cancel()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	top, err := store.Wrap(func(d coord.Driver) coord.Driver {
		return wrapConns(d, func(c coord.Conn) coord.Conn { return &givingUp{Conn: c, giveUp: giveUp} })
	}).Connect(reach, coord.SessionConfig{Timeout: longTimeout})
	if err != nil {
		return err
	}
	work, cancel := context.WithTimeout(ctx, checkWait)
	defer cancel()
	err = f(work, top)
	if cause, refused := errors.AsType[*coord.OpError](context.Cause(ctx)); refused {
		return fmt.Errorf("the store keeps refusing to delete what it lists: %w", cause)
	}
	return err
}

// givingUp ends the removal of a tree that a wrong backend keeps refusing to delete. Each refusal
// would otherwise be taken for another client's write, and the removal would start again.
type givingUp struct {
	coord.Conn
	giveUp   context.CancelCauseFunc
	refusals atomic.Int32
}

func (c *givingUp) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	const mostRefusals = 100
	results, err := c.Conn.Commit(ctx, ops)
	if _, refused := errors.AsType[*coord.OpError](err); refused && c.refusals.Add(1) > mostRefusals {
		c.giveUp(err)
	}
	return results, err
}

// direct is a route with no faults on it.
func (s *suite) direct(root string) Route {
	return Route{Addrs: slices.Clone(s.Addrs), Root: root, Link: func(d coord.Driver) coord.Driver { return d }}
}

func (s *suite) runCheck(ctx context.Context, index int, c check) Result {
	for _, n := range c.needs {
		if s.harmless {
			return c.notRun("needs " + needLink.what)
		}
		if !n.met(s) {
			return c.notRun("needs " + n.what)
		}
	}
	began := time.Now()
	result := c.result(Passed)
	for attempt := range attempts {
		var stop *abort
		if ctx.Err() == nil {
			stop = runTrial(ctx, s, fmt.Sprintf("%s/%d-%d", s.scratch, index, attempt), attempt, c.run)
		}
		if ctx.Err() != nil {
			return c.notRun("interrupted")
		}
		if stop == nil {
			break
		}
		if !stop.excusable || attempt == attempts-1 {
			result.Status, result.Failure = Failed, &stop.Failure
			break
		}
		result.Interruptions = append(result.Interruptions, "expected "+stop.Expected+"; seen "+stop.Seen)
	}
	result.Seconds = time.Since(began).Round(time.Millisecond).Seconds()
	return result
}
