package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/regent/regent/conformance"
)

func (a *app) conformCommand() *cobra.Command {
	var quick bool
	cmd := &cobra.Command{
		Use:   "conform",
		Short: "Check a store against the coordination contract, in a scratch root",
		Long: `Check a store against the coordination contract, in a scratch root.

It injects no fault, so it is harmless to a store in use, and its best verdict
is "incomplete". It exits 1 if a check fails.

The full suite takes a few minutes, and creates about 120,000 store nodes
along the way. On a store that is busy or short of space, use --quick.`,
		Example: "  regent conform --store etcd://127.0.0.1:2379",
		Args:    takes(0, 0),
		RunE: action(func(ctx context.Context, _ []string) error {
			u, err := a.storeURL()
			if err != nil {
				return err
			}
			ctx, release := holdSignals(ctx)
			defer release()
			return a.inScratchRoot(ctx, u, "conform", func(scratch storeURL) error { return a.conform(ctx, scratch, quick) })
		}),
	}
	cmd.Flags().BoolVar(&quick, "quick", false, "run the quick suite, which keeps a few thousand nodes at most")
	return cmd
}

func (a *app) conform(ctx context.Context, u storeURL, quick bool) error {
	store, err := a.open(u)
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }()
	a.progressf("Checking %v.", u)
	done := 0
	report, err := conformance.CheckStore(ctx, store, conformance.CheckConfig{Quick: quick, Progress: func(conformance.Result) {
		if done++; done%brief == 0 {
			a.progressf("%d checks so far.", done)
		}
	}})
	if err != nil {
		return err
	}
	if err := a.result(report, func() { a.out.printConformance(report) }); err != nil {
		return err
	}
	if report.Verdict == conformance.Violates {
		return errors.New("the store breaks the contract")
	}
	return nil
}

func (p *printer) printConformance(report conformance.Report) {
	tones := map[conformance.Status]tone{conformance.Failed: bad, conformance.NotRun: notice}
	var rows []row
	for _, r := range report.Results {
		rows = append(rows, cells(tones[r.Status], r.Rule, r.Check, r.Status, r.Title))
	}
	p.table("RULE CHECK RESULT TITLE", rows)
	for _, r := range report.Results {
		if r.Status == conformance.Failed {
			p.linef("")
			for line := range strings.SplitSeq(r.String(), "\n") {
				p.linef("%s", strings.ReplaceAll(line, "\t", "  "))
			}
		}
	}
	p.linef("")
	p.tonef(heading, "%v", report)
}
