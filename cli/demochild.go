package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/regent/regent/cluster"
)

// child is one of the demo's broker processes.
type child struct {
	id     cluster.BrokerID
	cmd    *exec.Cmd
	killed bool
	exited chan struct{}
	stderr bytes.Buffer // read only after exited is closed
}

func (d *demo) startChild(id cluster.BrokerID) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &child{id: id, exited: make(chan struct{})}
	c.cmd = exec.Command(self, "broker", "--demo-child", "--id", fmt.Sprint(id), "--listen", "127.0.0.1:0",
		"--log-level", cmp.Or(d.logLevel, "off"))
	c.cmd.Args = append(c.cmd.Args, d.brokerFlags...)
	c.cmd.Env = d.childEnv()
	c.cmd.Stderr = &c.stderr
	if d.logLevel != "" {
		c.cmd.Stderr = io.MultiWriter(&c.stderr, d.stderr)
	}
	// The command keeps this pipe open until the child has exited. The system
	// closes it if the demo is killed, which makes the child exit.
	if _, err := c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := c.cmd.Start(); err != nil {
		return nil, fmt.Errorf("start broker %d: %w", id, err)
	}
	go func() {
		defer close(c.exited)
		_ = c.cmd.Wait() // failure reports it
	}()
	return c, nil
}

// childEnv passes on the way into the store, and no other variable of a broker's flags. Even
// the URL goes there, since it may hold a password and anyone can read arguments.
func (d *demo) childEnv() []string {
	env := os.Environ()
	drop := func(name string) {
		env = slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	}
	d.flags.VisitAll(func(f *pflag.Flag) {
		if drop(envName(f.Name)); strings.HasPrefix(f.Name, "store-") {
			env = append(env, envName(f.Name)+"="+f.Value.String())
		}
	})
	d.brokerCommand().Flags().VisitAll(func(f *pflag.Flag) { drop(envName(f.Name)) })
	if d.store.embedded {
		drop(d.store.passwordVariable())
	}
	return append(env, envName("store")+"="+d.url.secret())
}

func (c *child) pid() int { return c.cmd.Process.Pid }

// kill sends SIGKILL and waits for the process to end.
func (c *child) kill() {
	c.killed = true
	_ = c.cmd.Process.Kill() // fails only if it has ended already
	<-c.exited
}

// failure returns an error if the process has ended by itself.
func (c *child) failure() error {
	select {
	case <-c.exited:
		if !c.killed {
			lines := strings.Split(strings.TrimSpace(c.stderr.String()), "\n")
			return fmt.Errorf("broker %d ended (%v): %s", c.id, c.cmd.ProcessState, strings.TrimPrefix(lines[len(lines)-1], "regent: "))
		}
	default:
	}
	return nil
}
