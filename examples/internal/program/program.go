//go:build linux

// Package program builds the examples and runs them as processes, for their tests.
package program

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience bounds each wait.
const Patience = 2 * time.Minute

// Env is the environment in which go builds with the race detector if the test has it. The Makefile
// names the flags for that, so that the build cache serves both.
func Env() []string {
	flags := "GOFLAGS=-ldflags=-s " + os.Getenv("GOFLAGS")
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags += " " + cmp.Or(os.Getenv("REGENT_RACE_FLAGS"), "-race")
	}
	return append(os.Environ(), flags, "GORACE=atexit_sleep_ms=0")
}

// Edit replaces the one occurrence of Old in a file, for one build.
type Edit struct{ File, Old, New string }

// Build returns the path of a package's program. The sources stay as they are.
func Build(t *testing.T, pkg string, edits ...Edit) string {
	t.Helper()
	dir, overlay := t.TempDir(), map[string]string{}
	for _, e := range edits {
		path, err := filepath.Abs(e.File)
		require.NoError(t, err)
		from, edited := overlay[path]
		if !edited {
			from, overlay[path] = path, filepath.Join(t.TempDir(), "edited.go")
		}
		source, err := os.ReadFile(from)
		require.NoError(t, err)
		require.Equal(t, 1, strings.Count(string(source), e.Old), "occurrences of %q in %s", e.Old, e.File)
		require.NoError(t, os.WriteFile(overlay[path], []byte(strings.Replace(string(source), e.Old, e.New, 1)), 0o600))
	}
	listing, err := json.Marshal(map[string]map[string]string{"Replace": overlay})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "overlay.json"), listing, 0o600))

	binary := filepath.Join(dir, "program")
	// Unlike go build, go run keeps the linked program in the build cache. This copies it from there.
	build := exec.CommandContext(t.Context(), "go", "run", "-buildvcs=false", "-overlay", filepath.Join(dir, "overlay.json"), "-exec", "cp", pkg, binary)
	build.Env = Env()
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return binary
}

// Process is one run of a program.
type Process struct {
	t      *testing.T
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start runs cmd until the test ends, when it is sent last. So it is if the test
// binary dies. A data race in it fails the test.
func Start(t *testing.T, cmd *exec.Cmd, last syscall.Signal) *Process {
	t.Helper()
	// A script's background job ignores interrupts, and so would its children. They do not inherit a handler.
	if signal.Ignored(os.Interrupt) {
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
	out, err := os.CreateTemp(t.TempDir(), "output")
	require.NoError(t, err)
	cmd.Env = append(Env(), cmd.Env...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = out, out, &syscall.SysProcAttr{Pdeathsig: last}
	require.NoError(t, cmd.Start())
	require.NoError(t, out.Close())
	p := &Process{t: t, cmd: cmd, log: out.Name(), exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // see Stop
	}()
	t.Cleanup(func() {
		p.Stop(last)
		output := p.Output()
		if strings.Contains(output, "DATA RACE") {
			t.Errorf("%v has a data race:\n%s", cmd.Args, output)
		} else if t.Failed() {
			t.Logf("the output of %v ends:\n%s", cmd.Args, output[max(0, len(output)-4000):])
		}
	})
	return p
}

// Signal does nothing to a process that has ended.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Stop sends a signal, and returns the exit status.
func (p *Process) Stop(sig syscall.Signal) int {
	p.Signal(sig)
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.Signal(syscall.SIGKILL)
		<-p.exited
	}
	return p.cmd.ProcessState.ExitCode()
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Output returns all that the process has printed.
func (p *Process) Output() string {
	output, _ := os.ReadFile(p.log)
	return string(output)
}

// AwaitOutput fails the test if the process ends without having printed text.
func (p *Process) AwaitOutput(text string) {
	p.t.Helper()
	// The wait may include a build.
	require.Eventually(p.t, func() bool { return p.Exited() || strings.Contains(p.Output(), text) }, 3*Patience, 20*time.Millisecond)
	require.Contains(p.t, p.Output(), text)
}
