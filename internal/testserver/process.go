package testserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

var errExited = errors.New("the process exited")

type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
	// family says that signals must reach the process's children too.
	family       bool
	thawChildren func()
}

// spawn starts cmd with its output appended to a file.
func spawn(cmd *exec.Cmd, log string) (*process, error) {
	out, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = out.Close() }()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = out, out, cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	dieWithParent(cmd.SysProcAttr)
	p := &process{cmd: cmd, log: log, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// To the kernel the parent is the thread that forked, so this one must last.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func (p *process) signal(sig syscall.Signal) {
	if p.family {
		p.signalFamily(sig)
		return
	}
	_ = p.cmd.Process.Signal(sig)
}

// explain adds the end of the log to err, and errExited if waiting is pointless.
func (p *process) explain(err error) error {
	select {
	case <-p.exited:
		err = fmt.Errorf("%w: %w", err, errExited)
	default:
	}
	log, _ := os.ReadFile(p.log)
	return fmt.Errorf("%w; its log ends:\n%s", err, log[max(0, len(log)-2000):])
}

// poll repeats try until it succeeds, a process has exited, or patience runs out.
func poll(try func(context.Context) error) error {
	deadline := time.Now().Add(patience)
	// A starting server may accept a connection and never answer it, so early tries are short.
	for limit := time.Second; ; limit = min(limit+limit/20, 10*time.Second) {
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		err := try(ctx)
		cancel()
		if err == nil || errors.Is(err, errExited) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// tempDir makes a folder that goes when remove is called or this process ends.
func tempDir(prefix string) (dir string, remove func(), err error) {
	if dir, err = os.MkdirTemp("", prefix); err != nil {
		return "", nil, err
	}
	if remove, err = atExit(`rm -rf "$1" || { sleep 1; rm -rf "$1"; }`, dir); err != nil {
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	return dir, remove, nil
}

// lasting holds what would remove each lasting folder. Without it, the garbage collector would close
// the pipes for whose end the removals wait.
var lasting sync.Map

// lastingDir makes a folder that goes when this process ends.
func lastingDir(prefix string) (string, error) {
	dir, remove, err := tempDir(prefix)
	lasting.Store(dir, remove)
	return dir, err
}

// atExit runs a script when now is called or this process ends. A shell waits for the end of a
// pipe that only this process holds, which no crash or timeout can keep open.
func atExit(script string, args ...string) (now func(), err error) {
	janitor := exec.Command("sh", append([]string{"-c", "read -r _; " + script, "sh"}, args...)...)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of Ctrl-C's reach
	pipe, err := janitor.StdinPipe()
	if err == nil {
		err = janitor.Start()
	}
	if err != nil {
		return nil, err
	}
	return func() {
		_ = pipe.Close()
		_ = janitor.Wait()
	}, nil
}
