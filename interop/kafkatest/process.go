package kafkatest

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Process is a child that ends with the test at the latest.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Spawn starts cmd. If the test fails, the end of its output is logged under the given name.
func Spawn(t testing.TB, name string, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{cmd: cmd, log: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	out, err := os.Create(p.log)
	require.NoError(t, err)
	defer func() { _ = out.Close() }()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = out, out, killedWithParent()
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the child dies with the thread that forked it
		defer close(p.exited)
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait() // see ExitCode
		}
	}()
	require.NoError(t, <-started, "start %s", name)
	t.Cleanup(func() {
		p.Kill()
		if log := p.Log(); t.Failed() {
			t.Logf("the output of %s, kept whole in %s, ends:\n%s", name, keep(log), log[max(0, len(log)-2500):])
		}
	})
	return p
}

// keep saves a log where the test's end does not remove it, and says where.
func keep(log string) string {
	f, err := os.CreateTemp("", "regent-interop-*.log")
	if err == nil {
		_, err = f.WriteString(log)
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		return "no file (" + err.Error() + ")"
	}
	return f.Name()
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill sends SIGKILL and waits for the end.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Terminate sends SIGTERM, which makes a broker shut down cleanly, and waits for the end.
func (p *Process) Terminate(t testing.TB) {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(Patience):
		t.Fatalf("process %d is still running %v after SIGTERM", p.PID(), Patience)
	}
}

// ExitCode reports whether the process has ended, and how.
func (p *Process) ExitCode() (code int, ended bool) {
	select {
	case <-p.exited:
		return p.cmd.ProcessState.ExitCode(), true
	default:
		return 0, false
	}
}

// Log returns all that the process has printed.
func (p *Process) Log() string {
	log, _ := os.ReadFile(p.log) // no log is an empty log
	return string(log)
}
