package testserver

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// signalFamily sends SIGKILL, SIGSTOP or SIGCONT to a process and its children. PostgreSQL has a
// child for each connection, and each is in a process group of its own.
func (p *process) signalFamily(sig syscall.Signal) {
	if p.thawChildren != nil {
		defer p.thawChildren()
		p.thawChildren = nil
	}
	if sig != syscall.SIGCONT {
		children := p.signalChildren(sig)
		if sig == syscall.SIGSTOP { // a stopped child would not notice that its parent has died
			p.thawChildren, _ = atExit(`kill -CONT "$@" 2>/dev/null`, children...)
		}
	}
	_ = p.cmd.Process.Signal(sig)
}

// signalChildren stops the parent, so that it starts no more, and returns the children's ids once
// the signal has taken effect on all.
func (p *process) signalChildren(sig syscall.Signal) (children []string) {
	parent := p.cmd.Process.Pid
	for done := false; !done && p.cmd.Process.Signal(syscall.SIGSTOP) == nil; time.Sleep(time.Millisecond) {
		table, err := exec.Command("ps", "-A", "-o", "pid=,ppid=,stat=").Output()
		if err != nil {
			panic(fmt.Sprintf("testserver needs ps, from the package procps: %v", err))
		}
		done, children = true, nil
		for line := range strings.Lines(string(table)) {
			var pid, ppid int
			var state string
			if _, err := fmt.Sscan(line, &pid, &ppid, &state); err != nil || state[0] == 'Z' {
				continue
			}
			if ppid == parent {
				children = append(children, strconv.Itoa(pid))
				_ = syscall.Kill(pid, sig)
			}
			if pid == parent && state[0] != 'T' || ppid == parent && (state[0] != 'T' || sig == syscall.SIGKILL) {
				done = false
			}
		}
	}
	return children
}
