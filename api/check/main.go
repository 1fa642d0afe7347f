// Command check holds a module's exported API against a baseline, with apidiff.
// Run it through scripts/api-check.sh.
//
// The baseline is Go source without bodies, one file for each package, since the
// export data that apidiff's own command stores does not outlast a toolchain. It is
// a module of its own so that Regent's importers do not depend on apidiff.
package main

import (
	"errors"
	"flag"
	"fmt"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
)

func main() {
	write := flag.Bool("write", false, "replace the baseline with the present API")
	flag.Parse()
	if err := run("../..", "../baseline", *write); err != nil {
		fmt.Fprintln(os.Stderr, "api:", err)
		os.Exit(1)
	}
}

func run(moduleDir, baselineDir string, write bool) error {
	m, err := loadModule(moduleDir)
	if err != nil {
		return err
	}
	if write {
		if err := writeBaseline(m, baselineDir); err != nil {
			return err
		}
	}
	old, err := loadBaseline(m, baselineDir)
	if err != nil {
		return err
	}
	var broken, added []string
	for _, path := range slices.Sorted(maps.Keys(old)) {
		for _, change := range changes(m, old[path]) {
			switch line := path + ": " + change.Message; {
			case !change.Compatible:
				broken = append(broken, line)
			case isPublic(m.relative(path)):
				added = append(added, line)
			}
		}
	}
	switch {
	case write && len(broken)+len(added) > 0:
		return errors.New("the new baseline does not match its source:\n  " + strings.Join(append(broken, added...), "\n  "))
	case len(broken) > 0:
		return errors.New("these changes break the released API:\n  " + strings.Join(broken, "\n  "))
	}
	fmt.Printf("api: %d packages are compatible with the baseline, with %d additions\n", len(old), len(added))
	return nil
}

func changes(m *module, old *types.Package) []apidiff.Change {
	now, err := m.importer.Import(old.Path())
	if err != nil {
		return []apidiff.Change{{Message: "removed"}}
	}
	return apidiff.Changes(old, now).Changes
}

func writeBaseline(m *module, dir string) error {
	sources, err := stubs(m)
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	for path, source := range sources {
		if err := os.WriteFile(filepath.Join(dir, m.fileName(path)), source, 0o644); err != nil {
			return err
		}
	}
	return nil
}
