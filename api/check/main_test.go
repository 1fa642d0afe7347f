package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var released = map[string]string{
	"go.mod": "module example.com/m\ngo 1.26\n",
	"m.go": `package m
import "example.com/m/internal/wire"
const Max = 3
type Limits = wire.Limits
type Handler interface{ Handle(int) }
type Key struct { Name string; hidden int }
func (Key) Valid() bool { return true }
func Start(id int) {}
`,
	"internal/wire/wire.go": "package wire\ntype Limits struct{ Bytes int }\nfunc Helper() {}\n",
	"extra/extra.go":        "package extra\nvar V int\n",
	"examples/kv/kv.go":     "package kv\nfunc Sample() {}\n",
}

func TestChanges(t *testing.T) {
	dir, baseline := t.TempDir(), t.TempDir()
	check := func(write bool, from, to string) error {
		for name, text := range released {
			file := filepath.Join(dir, name)
			if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(file, []byte(strings.Replace(text, from, to, 1)), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		return run(dir, baseline, write)
	}
	if check(false, "", "") == nil {
		t.Fatal("the check passed without a baseline")
	}
	if err := check(true, "", ""); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct{ from, to, refusal string }{
		{"func Start", "func More() {}\nfunc Start", ""},
		{"func Helper", "func helper", ""},
		{"func Sample", "func sample", ""},
		{"func Start", "func start", "Start: removed"},
		{"id int", "id int32", "Start: changed"},
		{"Valid", "valid", "Key.Valid: removed"},
		{"Max = 3", "Max = 4", "Max: value changed"},
		{"Bytes int", "Size int", "Limits.Bytes: removed"},
		{"Handle(int)", "Handle(int); Close()", "Handler.Close: added"},
		{"hidden int", "hidden []int", "comparable"},
		{"package extra", "package main", "extra: removed"},
	} {
		err := check(false, tc.from, tc.to)
		if (err == nil) != (tc.refusal == "") || err != nil && !strings.Contains(err.Error(), tc.refusal) {
			t.Errorf("%q to %q: got %v, want %q", tc.from, tc.to, err, tc.refusal)
		}
	}
}
