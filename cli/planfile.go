package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/regent/regent/client"
	"github.com/regent/regent/internal/jsondoc"
	"github.com/regent/regent/internal/planfile"
)

func inputName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// readInput reads a file, or standard input for "-".
func (a *app) readInput(ctx context.Context, path string) ([]byte, error) {
	return a.readAtMost(ctx, path, jsondoc.MaxBytes)
}

func (a *app) readAtMost(ctx context.Context, path string, limit int) ([]byte, error) {
	var (
		data []byte
		err  error
	)
	done := make(chan struct{})
	// A read from a terminal or pipe cannot be cancelled; the exit that follows ends it.
	go func() {
		defer close(done)
		from := a.stdin
		if path != "-" {
			var f *os.File
			if f, err = os.Open(path); err != nil {
				return
			}
			defer func() { _ = f.Close() }()
			from = f
		}
		data, err = io.ReadAll(io.LimitReader(from, int64(limit)+1))
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-done:
	}
	if len(data) > limit {
		return nil, fmt.Errorf("%s is larger than %d MB", inputName(path), limit>>20)
	}
	return data, err
}

// planFile is a plan with where it came from.
type planFile struct {
	planfile.Plan
	name string
}

func (a *app) readPlan(ctx context.Context, path string) (planFile, error) {
	data, err := a.readInput(ctx, path)
	if err != nil {
		return planFile{}, err
	}
	plan, err := planfile.ParsePlan(data)
	if err != nil {
		err = fmt.Errorf("%s: %w", inputName(path), err)
	}
	for _, warning := range plan.Warnings[:min(len(plan.Warnings), brief)] {
		a.progressf("warning: %s: %s", inputName(path), warning)
	}
	return planFile{plan, inputName(path)}, err
}

// badEntries lists the entries that could not be read together with those that
// checkErr, which may be nil, refuses.
func (f planFile) badEntries(checkErr error, consequence string) error {
	var refused *client.PlanError
	if checkErr != nil && !errors.As(checkErr, &refused) {
		return checkErr
	}
	var items []string
	for _, err := range f.Bad {
		items = append(items, err.Error())
	}
	if refused != nil {
		for _, bad := range refused.Bad {
			items = append(items, fmt.Sprintf("line %d: %v: %v", f.Lines[bad.Index], bad.TopicPartition, bad.Err))
		}
	}
	if len(items) == 0 {
		return nil
	}
	return listError{fmt.Sprintf("%s has %s, so %s:", f.name, count(len(items), "bad move"), consequence), items}
}
