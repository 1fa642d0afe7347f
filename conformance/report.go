package conformance

import (
	"fmt"
	"strings"
)

// Verdict sums up a report.
type Verdict string

// The verdicts.
const (
	// Conforms means that every check ran and passed, apart from what [Report.NotTried] names.
	Conforms Verdict = "conforms"
	// Incomplete means that no check failed, and some did not run.
	Incomplete Verdict = "incomplete"
	// Violates means that a check failed.
	Violates Verdict = "does not conform"
)

// Status is the outcome of one check.
type Status string

// The outcomes of a check.
const (
	Passed Status = "passed"
	Failed Status = "failed"
	NotRun Status = "not run"
)

// Report is the outcome of a run.
type Report struct {
	Setup   string   `json:"setup"`
	Verdict Verdict  `json:"verdict"`
	Seed    int      `json:"seed"`
	Quick   bool     `json:"quick,omitempty"` // see [Harness.Quick]
	Results []Result `json:"results"`         // one for each check, in the order of the rules
	// NotTried names the faults for which the harness has no optional hook. Their checks have no result.
	NotTried []string `json:"not_tried,omitempty"`
}

// Result is the outcome of one check.
type Result struct {
	Rule   int    `json:"rule"`  // its number in docs/contract.md
	Title  string `json:"title"` // of the rule
	Check  string `json:"check"`
	Status Status `json:"status"`
	// Reason says why the check was not run.
	Reason  string   `json:"reason,omitempty"`
	Failure *Failure `json:"failure,omitempty"`
	// Interruptions says why earlier attempts proved nothing.
	Interruptions []string `json:"interruptions,omitempty"`
	Seconds       float64  `json:"seconds"`
}

// Failure is how a check failed.
type Failure struct {
	Expected string `json:"expected"`
	Seen     string `json:"seen"`
	// Operations are the last calls and faults before the failure, or for a random sequence the
	// shortest one found that fails.
	Operations []string `json:"operations,omitempty"`
	// Picture is the path of an HTML file that shows a history which is not linearizable.
	Picture string `json:"picture,omitempty"`
}

// Count returns how many checks have the status.
func (r Report) Count(status Status) (n int) {
	for _, result := range r.Results {
		if result.Status == status {
			n++
		}
	}
	return n
}

// String gives the set-up, the verdict and the counts, on one line. It names the quick suite, each
// check that started again, and what was not tried.
func (r Report) String() string {
	notes := []string{fmt.Sprintf("%d passed, %d failed, %d not run", r.Count(Passed), r.Count(Failed), r.Count(NotRun))}
	if r.Quick {
		notes = append(notes, "quick suite")
	}
	for _, result := range r.Results {
		if n := len(result.Interruptions); n > 0 {
			notes = append(notes, fmt.Sprintf("retried %q, %d attempts in all", result.Check, n+1))
		}
	}
	if len(r.NotTried) > 0 {
		notes = append(notes, "not tried: "+strings.Join(r.NotTried, ", "))
	}
	return fmt.Sprintf("%s: %s (%s; seed %d)", r.Setup, r.Verdict, strings.Join(notes, "; "), r.Seed)
}

// String gives the rule and the outcome, and on further lines all about a failure.
func (r Result) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "rule %d (%s), check %q: %s", r.Rule, r.Title, r.Check, r.Status)
	if r.Reason != "" {
		b.WriteString(": " + r.Reason)
	}
	for _, why := range r.Interruptions {
		b.WriteString("\n  started again: " + why)
	}
	if f := r.Failure; f != nil {
		fmt.Fprintf(&b, "\n  expected: %s\n  seen:     %s", f.Expected, f.Seen)
		if f.Picture != "" {
			b.WriteString("\n  picture:  " + f.Picture)
		}
		if len(f.Operations) > 0 {
			b.WriteString("\n  operations:\n    " + strings.Join(f.Operations, "\n    "))
		}
	}
	return b.String()
}
