//go:build chaos && linux

package chaos

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/faultproxy"
	"github.com/regent/regent/internal/testserver"
)

// node is a place in the cluster, which one process after another fills.
type node struct {
	id                cluster.BrokerID
	listen, advertise string
	// toStore carries its traffic to the store, and inbound all that others send it.
	toStore, inbound *faultproxy.Proxy
	refusing         bool
	*process         // nil while it is down
}

type process struct {
	cmd       *exec.Cmd
	questions io.Writer
	pipe      *os.File
	answers   *bufio.Reader
	doomed    atomic.Bool
	exited    chan struct{}
}

func (r *run) addNode(id cluster.BrokerID) {
	n := &node{id: id, listen: testserver.FreeAddr(r.t), advertise: testserver.FreeAddr(r.t)}
	var err error
	n.toStore, err = faultproxy.New(r.server.Addrs()...)
	require.NoError(r.t, err)
	r.t.Cleanup(n.toStore.Close)
	r.t.Cleanup(func() {
		n.end(syscall.SIGKILL)
		n.refuse()
	})
	r.nodes = append(r.nodes, n)
	r.start(n)
}

// refuse closes the advertised address. The proxy would hide a crash, by taking connections.
func (n *node) refuse() {
	if n.inbound != nil {
		n.inbound.Close()
	}
	n.refusing = true
}

// start opens the advertised address, and gives n a process, unless it has one.
func (r *run) start(n *node) {
	if n.inbound == nil || n.refusing {
		inbound, err := faultproxy.At(n.advertise, n.listen)
		require.NoError(r.t, err)
		n.inbound, n.refusing = inbound, false
	}
	if n.process != nil {
		return
	}
	cfg := childConfig{
		ID: n.id, Kind: r.server.Kind(), Servers: n.toStore.Addrs(), Listen: n.listen, Advertise: n.advertise,
		Journal: r.journal.file.Name(), ClusterID: r.clusterID,
	}
	r.check(func(c *checker) { cfg.Replicas = c.replicas(n.id) })
	config, err := json.Marshal(cfg)
	require.NoError(r.t, err)
	self, err := os.Executable()
	require.NoError(r.t, err)
	log, err := os.OpenFile(filepath.Join(r.dir, fmt.Sprintf("node-%d.log", n.id)), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(r.t, err)
	defer func() { _ = log.Close() }()
	pipe, out, err := os.Pipe()
	require.NoError(r.t, err)
	defer func() { _ = out.Close() }()

	p := &process{cmd: exec.Command(self), pipe: pipe, answers: bufio.NewReader(pipe), exited: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), childEnv+"="+string(config))
	p.cmd.Stdout, p.cmd.Stderr = out, log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // a stopped one cannot notice by itself
	p.questions, err = p.cmd.StdinPipe()
	require.NoError(r.t, err)
	require.NoError(r.t, p.cmd.Start())
	n.process = p
	go func() {
		defer close(p.exited)
		err := p.cmd.Wait()
		_ = pipe.Close()
		// Go exits with 2 after a panic, and with 66 after a data race.
		if !p.doomed.Load() || p.cmd.ProcessState.ExitCode() > 0 {
			r.fail(fmt.Errorf("node %d ended by itself: %w", n.id, err))
		}
	}()
}

func (n *node) signal(sig syscall.Signal) {
	if n.process != nil {
		_ = n.cmd.Process.Signal(sig)
	}
}

// end signals the process and waits for it to exit.
func (n *node) end(sig syscall.Signal) {
	if n.process == nil {
		return
	}
	n.doomed.Store(true)
	n.signal(sig)
	n.signal(syscall.SIGCONT)
	select {
	case <-n.exited:
	case <-time.After(patience):
		n.signal(syscall.SIGQUIT) // a shutdown that hangs: this logs why, and fails the run
		<-n.exited
	}
	n.process = nil
	n.refuse()
}

// ask needs a process that is awake.
func (n *node) ask(question string) (s status, err error) {
	if _, err := fmt.Fprintln(n.questions, question); err != nil {
		return s, err
	}
	if err := n.pipe.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return s, err
	}
	line, err := n.answers.ReadBytes('\n')
	if err != nil {
		return s, fmt.Errorf("node %d does not answer: %w", n.id, err)
	}
	return s, json.Unmarshal(line, &s)
}
