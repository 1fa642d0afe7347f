//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cli"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/harness"
	"github.com/regent/regent/internal/testserver"
)

const (
	// asRegent makes the test binary the regent command.
	asRegent = "TEST_AS_REGENT"
	patience = 90 * time.Second
	// shortSession is for the brokers whose expiry a test waits for.
	shortSession = "--session-timeout=5s"
)

func TestMain(m *testing.M) {
	if os.Getenv(asRegent) != "" {
		main()
	}
	// These tests mostly wait for sessions to expire. The flag still overrides this.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

type ids = []cluster.BrokerID

// output collects what a process writes while the test reads it.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// process leads a process group of its own, like a shell's job.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr output
	done           chan struct{}
}

func spawn(t *testing.T, env []string, args ...string) *process {
	self, err := os.Executable()
	require.NoError(t, err)
	return start(t, exec.Command(self, args...), env)
}

func start(t *testing.T, cmd *exec.Cmd, env []string) *process {
	p := &process{t: t, cmd: cmd, done: make(chan struct{})}
	cmd.Env = append(append(os.Environ(), asRegent+"=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1"), env...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &p.stdout, &p.stderr, processAttributes()
	require.NoError(t, cmd.Start())
	go func() { _ = cmd.Wait(); close(p.done) }()
	t.Cleanup(func() {
		select {
		case <-p.done:
		default:
			p.signalGroup(syscall.SIGKILL)
			<-p.done
		}
		assert.NotContains(t, p.stderr.String(), "DATA RACE")
		if t.Failed() {
			t.Logf("%q:\n%s%s", cmd.Args[1:], &p.stdout, &p.stderr)
		}
	})
	return p
}

func (p *process) signal(s syscall.Signal) { require.NoError(p.t, p.cmd.Process.Signal(s)) }

// signalGroup signals the process and its children, as a terminal does.
func (p *process) signalGroup(s syscall.Signal) { _ = syscall.Kill(-p.cmd.Process.Pid, s) }

func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(2 * patience):
		require.FailNow(p.t, "the process did not exit")
	}
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) awaitText(text string) {
	p.t.Helper()
	said := func() bool { return strings.Contains(p.stdout.String()+p.stderr.String(), text) }
	require.Eventually(p.t, func() bool {
		select {
		case <-p.done:
			return true
		default:
			return said()
		}
	}, patience, 10*time.Millisecond, "waiting for %q", text)
	require.True(p.t, said(), "it exited without saying %q", text)
}

// site is a root on a real store, with broker processes.
type site struct {
	t         *testing.T
	server    *testserver.Server
	url       string
	brokers   map[cluster.BrokerID]*process
	addresses map[cluster.BrokerID]string
}

func newSite(t *testing.T, server *testserver.Server) *site {
	return &site{t, server, server.URL(), map[cluster.BrokerID]*process{}, map[cluster.BrokerID]string{}}
}

func onEachStore(t *testing.T, test func(*testing.T, *site)) { onStores(t, testserver.Kinds(), test) }

// onOneStore is for costly tests that are not about the store. make long runs them on each.
func onOneStore(t *testing.T, kind testserver.Kind, test func(*testing.T, *site)) {
	kinds := testserver.Kinds()
	if harness.Quick() {
		kinds = []testserver.Kind{kind}
	}
	onStores(t, kinds, test)
}

func onStores(t *testing.T, kinds []testserver.Kind, test func(*testing.T, *site)) {
	t.Parallel()
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, testserver.Shared(t, kind)))
		})
	}
}

// spawnBroker gives an id the same address each time.
func (s *site) spawnBroker(id cluster.BrokerID, flags ...string) *process {
	if s.addresses[id] == "" {
		s.addresses[id] = testserver.FreeAddr(s.t)
	}
	s.brokers[id] = spawn(s.t, nil, append([]string{"broker", "--store", s.url, "--id", fmt.Sprint(id), "--listen", s.addresses[id], "--auto-rebalance=false"}, flags...)...)
	return s.brokers[id]
}

// startThree starts brokers 1 to 3. Broker 1 gets the flags, and is the controller.
func (s *site) startThree(flags ...string) {
	s.spawnBroker(1, flags...).awaitText("is serving")
	s.eventually(func(c *assert.CollectT) { assert.EqualValues(c, 1, s.status(c).Controller) })
	s.spawnBroker(2)
	s.spawnBroker(3)
	for _, address := range s.addresses {
		s.eventually(func(c *assert.CollectT) { assert.Len(c, kcat(c, address).Brokers, 3) })
	}
}

// run runs a command in this process, which is cheaper than starting one.
func (s *site) run(stdin string, args ...string) (code int, stdout, stderr string) {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	var out, errOut output
	code = cli.Run(ctx, config(), append([]string{"--store", s.url}, args...), strings.NewReader(stdin), &out, &errOut)
	return code, out.String(), errOut.String()
}

func (s *site) ok(t require.TestingT, args ...string) string {
	code, stdout, stderr := s.run("", args...)
	require.Zero(t, code, "%q: %s", args, stderr)
	return stdout
}

func decode[T any](t require.TestingT, text string) (v T) {
	require.NoError(t, json.Unmarshal([]byte(text), &v), text)
	return v
}

func (s *site) status(t require.TestingT) client.Status {
	return decode[client.Status](t, s.ok(t, "status", "--json"))
}

func (s *site) partitions(t require.TestingT, topic string) []cluster.Partition {
	return decode[client.Description](t, s.ok(t, "topics", "describe", topic, "--json")).Topics[0].Partitions
}

func (s *site) replicas(t require.TestingT, topic string) (lists []ids) {
	for _, p := range s.partitions(t, topic) {
		lists = append(lists, p.Replicas)
	}
	return lists
}

// tree returns the data and version of every node at or below the paths.
func (s *site) tree(t require.TestingT, tops ...string) (nodes []string) {
	for _, top := range tops {
		for _, path := range append(strings.Fields(s.ok(t, "store", "ls", top, "--recursive")), top) {
			nodes = append(nodes, s.ok(t, "store", "get", path, "--json"))
		}
	}
	return nodes
}

func (s *site) eventually(check func(*assert.CollectT)) {
	s.t.Helper()
	require.EventuallyWithT(s.t, check, patience, 100*time.Millisecond)
}

// listing is what kcat -L prints.
type listing struct {
	Controller cluster.BrokerID `json:"controllerid"`
	Brokers    []struct {
		ID   cluster.BrokerID
		Name string
	}
	Topics []struct {
		Topic      string
		Partitions []struct {
			Partition      cluster.PartitionID
			Leader         cluster.BrokerID
			Replicas, ISRs []struct{ ID cluster.BrokerID }
		}
	}
}

func kcat(t require.TestingT, address string) listing {
	out, err := exec.Command("kcat", "-L", "-J", "-b", address).Output()
	require.NoError(t, err, "kcat -L (Debian's package kcat) against %s", address)
	return decode[listing](t, string(out))
}

// awaitServed waits until kcat, asking each running broker, shows what the store holds.
func (s *site) awaitServed() {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		status := s.status(c)
		want := []string{fmt.Sprint("controller ", status.Controller)}
		var live []string
		for _, b := range status.Brokers {
			if b.Live {
				want, live = append(want, fmt.Sprint(b.ID, " at ", s.addresses[b.ID])), append(live, s.addresses[b.ID])
			}
		}
		for _, t := range decode[client.Description](c, s.ok(c, "topics", "describe", "--json")).Topics {
			for _, p := range t.Partitions {
				want = append(want, fmt.Sprint(t.Name, " ", p.ID, p.Leader, p.Replicas, p.ISR))
			}
		}
		require.NotEmpty(c, live)
		for _, address := range live {
			l := kcat(c, address)
			got := []string{fmt.Sprint("controller ", l.Controller)}
			for _, b := range l.Brokers {
				got = append(got, fmt.Sprint(b.ID, " at ", b.Name))
			}
			for _, t := range l.Topics {
				for _, p := range t.Partitions {
					line := fmt.Sprint(t.Topic, " ", p.Partition, p.Leader, p.Replicas, p.ISRs)
					got = append(got, strings.NewReplacer("{", "", "}", "").Replace(line))
				}
			}
			assert.ElementsMatch(c, want, got, address)
		}
	})
}
