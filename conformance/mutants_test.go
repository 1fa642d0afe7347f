package conformance_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/conformance"
	"github.com/regent/regent/coord"
)

// verify runs the checks of some rules, or of all, on virtual time.
func verify(t *testing.T, h func() conformance.Harness, rules ...int) (report conformance.Report) {
	artifacts := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		harness := h()
		harness.Artifacts, harness.Seed = artifacts, cmp.Or(harness.Seed, 1)
		var err error
		// A wrong backend may well keep the scratch root from being removed.
		if report, err = conformance.Verify(t.Context(), harness, rules...); report.Verdict != conformance.Violates {
			require.NoError(t, err)
		}
	})
	return report
}

func failures(report conformance.Report) []conformance.Result {
	return slices.DeleteFunc(slices.Clone(report.Results), func(r conformance.Result) bool { return r.Status != conformance.Failed })
}

func mutants() []mutant {
	return slices.Concat(nodeMutants(), transactionMutants(), outcomeMutants(), watchMutants(), sessionMutants())
}

// Without this, the mutants' failures could be the wrapper's fault.
func TestAnUntwistedMutantConforms(t *testing.T) {
	report := verify(t, mutant{twist: func(*twisted) {}}.harness)
	assert.Empty(t, failures(report))
	assert.Equal(t, conformance.Conforms, report.Verdict)
}

func TestEveryMutantIsCaughtByItsRule(t *testing.T) {
	for _, m := range mutants() {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			report := verify(t, m.harness, m.rule)
			require.Equal(t, conformance.Violates, report.Verdict, "rule %d lets it pass", m.rule)
			for _, r := range failures(report) {
				assert.NotEqual(t, "no panic", r.Failure.Expected, r.Failure.Seen)
				assert.NotEqual(t, "the check to finish", r.Failure.Expected)
				t.Logf("rule %d, %s: expected %.150s; seen %.150s", r.Rule, r.Check, r.Failure.Expected, r.Failure.Seen)
			}
		})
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
