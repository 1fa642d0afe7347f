// Command mutants shows that the simulation can fail. It builds Regent with one
// bug at a time, as an overlay, and fails unless the simulation catches each.
// Run it in the module's root, with the names of some bugs or with none for all.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const seeds = "1-3000"

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(names []string) error {
	for _, name := range names {
		if !slices.ContainsFunc(mutants, func(m mutant) bool { return m.name == name }) {
			return fmt.Errorf("no bug is named %q", name)
		}
	}
	dir, err := os.MkdirTemp("", "regent-mutants")
	if err != nil {
		return err
	}
	var errs []error
	for _, m := range mutants {
		if len(names) > 0 && !slices.Contains(names, m.name) {
			continue
		}
		if caught, err := m.hunt(dir); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", m.name, err))
		} else {
			fmt.Printf("%-32s %.110s\n", m.name, caught)
		}
	}
	return errors.Join(append(errs, os.RemoveAll(dir))...)
}

// source returns the file with the bug in it.
func (m mutant) source(root string) ([]byte, error) {
	text, err := os.ReadFile(filepath.Join(root, m.file))
	if err != nil {
		return nil, err
	}
	if n := strings.Count(string(text), m.old); n != 1 {
		return nil, fmt.Errorf("%s has %q %d times, not once: bring the bug up to date", m.file, m.old, n)
	}
	return []byte(strings.Replace(string(text), m.old, m.new, 1)), nil
}

// hunt returns the first violation. A build that fails or panics has caught nothing.
func (m mutant) hunt(dir string) (string, error) {
	source, err := m.source(".")
	if err != nil {
		return "", err
	}
	changed, overlay := filepath.Join(dir, m.name+".go"), filepath.Join(dir, m.name+".json")
	plan, err := json.Marshal(map[string]map[string]string{"Replace": {m.file: changed}})
	if err := errors.Join(err, os.WriteFile(changed, source, 0o600), os.WriteFile(overlay, plan, 0o600)); err != nil {
		return "", err
	}
	tests, violation := []string{"-run=^TestSimulation$", "./regenttest"}, `seed \d+: .*`
	if strings.HasPrefix(m.name, "shard-") {
		tests[0] = "-run=^TestSimulationOfShards$"
	}
	if pkg := caughtByTests[m.name]; pkg != "" {
		tests, violation = []string{"-run=Verdict|Paused", pkg}, `--- FAIL: \w+`
	}
	cmd := exec.Command("go", append([]string{"test", "-overlay", overlay, "-vet=off", "-count=1", "-failfast", "-timeout=30m"}, tests...)...)
	cmd.Env = append(os.Environ(), "REGENT_SEEDS="+seeds)
	out, err := cmd.CombinedOutput()
	if err == nil {
		return "", errors.New("nothing caught it")
	}
	if caught := regexp.MustCompile(violation).Find(out); caught != nil {
		return string(caught), nil
	}
	return "", fmt.Errorf("%w, but with no violation:\n%.2000s", err, out)
}
