package conformance_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/conformance"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/harness"
)

func TestTheContractListsEveryRuleWithItsChecks(t *testing.T) {
	contract, err := os.ReadFile("../docs/contract.md")
	require.NoError(t, err)
	documented := map[string]string{}
	for _, row := range regexp.MustCompile(`(?m)^\| (\d+) \| \*\*(.+?)\.\*\* .* \| (.+) \|$`).FindAllStringSubmatch(string(contract), -1) {
		documented[row[1]+" "+row[2]] = row[3]
	}

	checked, caught := map[string]string{}, map[int]bool{35: true} // the ensemble has the mutants of rule 35
	for _, m := range mutants() {
		caught[m.rule] = true
	}
	checks, fullOnly := conformance.Checks()
	for i, r := range checks {
		rule := fmt.Sprint(r.Rule, " ", r.Title)
		if fullOnly[i] {
			r.Check += "†"
		}
		checked[rule] = strings.TrimPrefix(checked[rule]+"; "+r.Check, "; ")
		assert.True(t, caught[r.Rule], "rule %s has no mutant", rule)
	}
	assert.Equal(t, checked, documented)
}

func TestAMissingHookMakesTheVerdictIncomplete(t *testing.T) {
	t.Parallel()
	report := verify(t, func() conformance.Harness {
		h := harness.Memory()
		h.Name, h.Failover = "one of a kind", nil
		return h
	})
	assert.Equal(t, conformance.Incomplete, report.Verdict)
	assert.Regexp(t, `^one of a kind: incomplete \(\d+ passed, 0 failed, [12] not run`, report.String())
	assert.Contains(t, report.Results, conformance.Result{
		Rule: 17, Title: "Durability", Check: "writes survive a failover", Status: conformance.NotRun, Reason: "needs the Failover hook",
	})
}

func TestAHarnessThatIgnoresTheRouteFails(t *testing.T) {
	report := verify(t, func() conformance.Harness {
		store := memory.New()
		return conformance.Harness{Open: func(r conformance.Route) (*coord.Store, error) { return store.Sub(r.Root) }}
	}, 18)
	require.NotEmpty(t, failures(report))
	assert.Contains(t, failures(report)[0].String(), "does Open follow the route?")
}

func TestAPartitionNeedsItsHooksAndAddresses(t *testing.T) {
	h := newEnsemble(noFlaw).harness()
	h.Addrs = h.Addrs[:1]
	_, err := conformance.Verify(t.Context(), h)
	require.ErrorContains(t, err, "two or more Addrs")
	h.Partition.Rejoin = nil
	_, err = conformance.Verify(t.Context(), h)
	require.ErrorContains(t, err, "needs Leader, Isolate and Rejoin")
}

func TestTheVerdictNamesARetry(t *testing.T) {
	report := pinnedMutant{4, "delete then create", "", func(c *twisted) {
		c.commit = func(ctx Ctx, ops Ops) (Results, error) {
			if ops[0].Kind == coord.OpSet && c.counter.Add(1) == 1 {
				return nil, errors.New("the reply was lost") // which the contract allows
			}
			return c.right.Commit(ctx, ops)
		}
	}}.verify(t)
	assert.Empty(t, failures(report))
	assert.Contains(t, report.String(), `retried "delete then create", 2 attempts in all`)
}

func TestAViolationIsNotRetried(t *testing.T) {
	failed := failures(pinnedMutant{24, "idle session lives", "", func(c *twisted) {
		if c.info.Timeout < 5*time.Second { // a second attempt would pass
			time.AfterFunc(time.Second, func() { c.expire(c.info.ID) })
		}
	}}.verify(t))
	require.Len(t, failed, 1)
	assert.Empty(t, failed[0].Interruptions)
	assert.Contains(t, failed[0].Failure.Expected, "after each answered heartbeat")
}

func TestAStarvedSessionIsRetried(t *testing.T) {
	// The second check meets the expiry on another goroutine than its own.
	for check, delay := range map[string]time.Duration{"idle session lives": 3 * time.Second, "overlapping heartbeats": 5 * time.Second} {
		report := pinnedMutant{24, check, "", func(c *twisted) {
			var beats atomic.Int32
			c.heartbeat = func(ctx Ctx) error {
				if beats.Add(1) > 1 {
					time.Sleep(delay) // as on a machine that is far too busy
				}
				return c.right.Heartbeat(ctx)
			}
		}}.verify(t)
		assert.Empty(t, failures(report))
		assert.Contains(t, report.String(), fmt.Sprintf("retried %q", check))
	}
}

func TestAFailedWatchCheckSaysWhyAndSoon(t *testing.T) {
	for says, twist := range map[string]func(*twisted){"never notified": deafTo(func(Ops) bool { return true }), "read stale": notifiesEarly} {
		failed := failures(pinnedMutant{20, "node watch", "", twist}.verify(t))
		require.Len(t, failed, 1)
		assert.Contains(t, failed[0].Failure.Seen, says)
		assert.Less(t, failed[0].Seconds, 15.0, "of virtual time")
	}
}

func TestARandomSequenceShrinks(t *testing.T) {
	failed := failures(verify(t, mutant{twist: sameBytesSkipped}.harness, 15))
	require.Len(t, failed, 1)
	assert.LessOrEqual(t, len(failed[0].Failure.Operations), 3, "a few steps out of 40 are enough")
	assert.Regexp(t, `(?s)^rule 15 .*expected: applied: .*version [12].*seen: .*version 0.*operations:.*create.*set`, failed[0].String())
}

// This seed names a deleted sequential node while making one under the parent's successor. Whether
// the two get the same number is the store's own business.
func TestOtherSequenceNumbersAreNoDifference(t *testing.T) {
	leavesGaps := mutant{twist: func(c *twisted) {
		c.rewrite(func(ctx Ctx, op *coord.Op) {
			if _, done := c.notes.Load(op.Path); op.Sequential && !done {
				if skipped, err := c.right.Commit(ctx, Ops{coord.CreateSequential(op.Path, nil)}); err == nil {
					c.notes.Store(op.Path, true)
					_, _ = c.right.Commit(ctx, Ops{coord.Delete(skipped[0].Path, 0)})
				}
			}
		})
	}}
	assert.Empty(t, failures(verify(t, func() conformance.Harness {
		h := leavesGaps.harness()
		h.Seed = 973684358
		return h
	}, 15)))
}

func TestAFailingHistoryGetsAPicture(t *testing.T) {
	for _, r := range failures(verify(t, mutant{twist: versionComparedInClient}.harness, 16)) {
		picture, err := os.ReadFile(r.Failure.Picture)
		require.NoError(t, err)
		assert.Contains(t, string(picture), "/r0")
		assert.NotEmpty(t, r.Failure.Operations)
		return
	}
	t.Fatal("no failure")
}

// inUse gives f a store that holds a node, and requires that it holds just that afterwards.
func inUse(t *testing.T, f func(*testing.T, *coord.Store)) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		defer func() { _ = store.Close() }()
		s, err := store.Connect(t.Context(), coord.SessionConfig{})
		require.NoError(t, err)
		_, err = s.Commit(t.Context(), coord.Create("/precious", nil))
		require.NoError(t, err)
		f(t, store)
		names, err := s.Children(t.Context(), "/")
		require.NoError(t, err)
		assert.Equal(t, []string{"precious"}, names)
	})
}

func TestCheckStoreLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	inUse(t, func(t *testing.T, store *coord.Store) {
		var told []conformance.Result
		report, err := conformance.CheckStore(t.Context(), store, conformance.CheckConfig{
			Seed: 7, Quick: true, Progress: func(r conformance.Result) { told = append(told, r) },
		})
		require.NoError(t, err)
		assert.Equal(t, conformance.Incomplete, report.Verdict)
		assert.Greater(t, report.Count(conformance.Passed), report.Count(conformance.NotRun))
		assert.ElementsMatch(t, report.Results, told)

		text, err := json.Marshal(report)
		require.NoError(t, err)
		assert.Contains(t, string(text), `{"setup":"memory at memory://","verdict":"incomplete","seed":7,`)
		assert.Contains(t, string(text), `"check":"lost reply","status":"not run","reason":"needs fault injection"`)
	})
}

func TestCheckStoreCleansUpWhenInterrupted(t *testing.T) {
	inUse(t, func(t *testing.T, store *coord.Store) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		report, err := conformance.CheckStore(ctx, store, conformance.CheckConfig{Progress: func(r conformance.Result) {
			if r.Status == conformance.Passed {
				cancel()
			}
		}})
		require.ErrorIs(t, err, context.Canceled)
		assert.Empty(t, failures(report))
	})
}

func TestCheckStoreReportsAnUnreachableStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := memory.NewServer()
		server.Stop()
		_, err := conformance.CheckStore(t.Context(), server.Store(), conformance.CheckConfig{})
		require.ErrorIs(t, err, coord.ErrUnavailable)
	})
}
