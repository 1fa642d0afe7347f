package conformance_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/conformance"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/harness"
)

// onVirtualTime runs a suite in a synctest bubble. The suite passes its harness through prepare.
func onVirtualTime(t *testing.T, run func(ctx Ctx, prepare func(conformance.Harness) conformance.Harness) (conformance.Report, error)) (report conformance.Report) {
	artifacts := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		var err error
		report, err = run(t.Context(), func(h conformance.Harness) conformance.Harness {
			h.Artifacts = artifacts
			if harness.Quick() { // long runs draw new sequences
				h.Seed = cmp.Or(h.Seed, 1)
			}
			return h
		})
		time.Sleep(time.Hour) // for the calls in which a wrong backend is still asleep
		// A wrong backend may well keep the scratch root from being removed.
		if report.Verdict != conformance.Violates {
			require.NoError(t, err)
		}
	})
	return report
}

// verify runs the checks of some rules, or of all, from the suite that make has chosen.
func verify(t *testing.T, h func() conformance.Harness, rules ...int) conformance.Report {
	return onVirtualTime(t, func(ctx Ctx, prepare func(conformance.Harness) conformance.Harness) (conformance.Report, error) {
		prepared := prepare(h())
		prepared.Quick = harness.Quick()
		return conformance.Verify(ctx, prepared, rules...)
	})
}

// pinnedMutant is a mutant that names the check of the full suite which must catch it.
type pinnedMutant struct {
	rule  int
	check string
	name  string
	twist func(c *twisted)
}

func (m pinnedMutant) verify(t *testing.T) conformance.Report {
	return onVirtualTime(t, func(ctx Ctx, prepare func(conformance.Harness) conformance.Harness) (conformance.Report, error) {
		h, w := mutant{twist: m.twist}.harnessAndWorld()
		defer close(w.over)
		return conformance.VerifyCheck(ctx, prepare(h), nil, m.rule, m.check)
	})
}

func failures(report conformance.Report) []conformance.Result {
	return slices.DeleteFunc(slices.Clone(report.Results), func(r conformance.Result) bool { return r.Status != conformance.Failed })
}

func mutants() []mutant {
	return slices.Concat(nodeMutants(), transactionMutants(), outcomeMutants(), watchMutants(), sessionMutants())
}

func pinnedMutants() []pinnedMutant {
	return slices.Concat(sizeMutants(), raceMutants(), dataCaseMutants(), outcomeCaseMutants(), watchCaseMutants(), sessionCaseMutants(),
		shortcutMutants(), recoveryMutants(), bookkeepingMutants())
}

// Without this, the mutants' failures could be the wrapper's fault.
func TestAnUntwistedMutantConforms(t *testing.T) {
	t.Parallel()
	report := verify(t, mutant{twist: func(*twisted) {}}.harness)
	assert.Empty(t, failures(report))
	assert.Equal(t, conformance.Conforms, report.Verdict)
	assert.Contains(t, report.String(), "not tried: parting servers from each other")
	assert.NotContains(t, report.String(), "retried")
	assert.Equal(t, harness.Quick(), strings.Contains(report.String(), "quick suite"))
}

func TestEveryMutantIsCaughtByItsRule(t *testing.T) {
	t.Parallel()
	for _, m := range mutants() {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			requireCaught(t, verify(t, m.harness, m.rule))
		})
	}
}

// slowChecks take seconds even on virtual time, so only "make mutants" runs their mutants.
func slowChecks() []string {
	return []string{"largest reads", "large reply", "racing pairs", "many watches", "many watches across a reconnect", "many events"}
}

func TestEveryPinnedMutantIsCaughtByItsCheck(t *testing.T) {
	t.Parallel()
	for _, m := range pinnedMutants() {
		if harness.Quick() && slices.Contains(slowChecks(), m.check) {
			continue
		}
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			requireCaught(t, m.verify(t))
		})
	}
}

func requireCaught(t *testing.T, report conformance.Report) {
	require.Equal(t, conformance.Violates, report.Verdict, "it passes: %v", report)
	for _, r := range failures(report) {
		assert.NotEqual(t, "no panic", r.Failure.Expected, r.Failure.Seen)
		assert.NotEqual(t, "the check to finish", r.Failure.Expected)
		t.Logf("rule %d, %s: expected %.150s; seen %.150s", r.Rule, r.Check, r.Failure.Expected, r.Failure.Seen)
	}
}

func refusalOf(err error) *coord.OpError {
	refusal, _ := errors.AsType[*coord.OpError](err)
	return refusal
}

// lost reports whether a commit's reply did not come.
func lost(err error) bool {
	return err != nil && refusalOf(err) == nil && !errors.Is(err, coord.ErrUnavailable) && !errors.Is(err, coord.ErrExpired)
}

// Short names keep a mutant's mistake in view.
type (
	Ctx     = context.Context
	Ops     = []coord.Op
	Results = []coord.Result
)
