//go:build interop

package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/controller"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/interop/kafkatest"
)

// candidate is a node that runs for controller and is given no replicas.
type candidate interface {
	// start brings it up, for the first time or after halt.
	start()
	// halt stops it dead, and leaves its claim and registration in the store.
	halt()
	address() string
	registration() string
	// pid is 0 unless it is a process of its own.
	pid() int
	// heap returns the bytes that are live after a full collection.
	heap() float64
	profile(path string) (stop func())
}

// kafkaSession is short because a halted JVM has to sit it out.
const kafkaSession = 10 * time.Second

// kafkaNode is thawed where the others are started afresh, so that its JVM stays warm. It
// wakes to an expired session and joins as a new broker.
type kafkaNode struct {
	*kafkatest.Broker
	t      testing.TB
	halted time.Time
}

func (k *kafkaNode) start() {
	if k.Process == nil {
		k.Launch()
	} else {
		time.Sleep(time.Until(k.halted.Add(kafkaSession + time.Second))) // nothing of the session is left to watch
		k.Signal(syscall.SIGCONT)
	}
	k.AwaitServing()
}

func (k *kafkaNode) halt() {
	k.Signal(syscall.SIGSTOP)
	k.halted = time.Now()
}

func (k *kafkaNode) address() string       { return k.Addr }
func (k *kafkaNode) registration() string  { return layout.BrokerPath(k.ID) }
func (k *kafkaNode) pid() int              { return k.PID() }
func (k *kafkaNode) profile(string) func() { return func() {} }

func (k *kafkaNode) heap() float64 {
	out, err := exec.CommandContext(k.t.Context(), "jcmd", strconv.Itoa(k.PID()), "GC.class_histogram").CombinedOutput()
	require.NoError(k.t, err, "jcmd: %s", out)
	total := regexp.MustCompile(`(?m)^Total +\d+ +(\d+)`).FindSubmatch(out)
	require.NotNil(k.t, total, "jcmd: %.500s", out)
	return number(k.t, string(total[1]))
}

func number(t testing.TB, text string) float64 {
	v, err := strconv.ParseFloat(text, 64)
	require.NoError(t, err)
	return v
}

const sessionTimeout = time.Minute

func candidateConfig(id cluster.BrokerID, listen string, o nodeOptions) regent.Config {
	cfg := regent.Config{
		ID: id, Listen: listen, Role: regent.RoleController, SessionTimeout: sessionTimeout, FailAfter: regent.DefaultFailAfter, Logger: logger(id),
		Controller: controller.Options{DisableAutoRebalance: true}, Layout: o.Layout,
	}
	if o.NoHeartbeats {
		cfg.FailAfter, cfg.DisableFailureDetection = 0, true
	}
	return cfg
}

// regentNode is a copy of this binary that runs a controller.
type regentNode struct {
	t testing.TB
	child
	process *kafkatest.Process
}

// child is what that copy is told.
type child struct {
	ID            cluster.BrokerID
	Kind          testserver.Kind
	Servers       []string
	Root          string
	Listen, Probe string
	nodeOptions
}

// nodeOptions is what differs between the controllers of the parts.
type nodeOptions struct {
	Layout       cluster.Layout
	NoHeartbeats bool
}

const childEnv = "REGENT_BENCH_CONTROLLER"

func (r *regentNode) start() {
	if r.process != nil {
		r.process.Kill()
	}
	self, err := os.Executable()
	require.NoError(r.t, err)
	config, err := json.Marshal(r.child)
	require.NoError(r.t, err)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), childEnv+"="+string(config))
	r.process = kafkatest.Spawn(r.t, fmt.Sprint("controller ", r.ID), cmd)
	kafkatest.Await(r.t, "the controller has started", func() error {
		_, err := r.ask("/stop")
		return err
	})
}

// halt freezes it. A crash would be noticed before the clock has started.
func (r *regentNode) halt() { r.process.Signal(syscall.SIGSTOP) }

func (r *regentNode) address() string      { return r.Listen }
func (r *regentNode) registration() string { return layout.CandidatePath(r.ID) }
func (r *regentNode) pid() int             { return r.process.PID() }
func (r *regentNode) heap() float64        { return number(r.t, r.must("/heap")) }

func (r *regentNode) profile(path string) func() {
	r.must("/profile?path=" + url.QueryEscape(path))
	return func() { r.must("/stop") }
}

func (r *regentNode) must(path string) string {
	answer, err := r.ask(path)
	require.NoError(r.t, err)
	return answer
}

func (r *regentNode) ask(path string) (string, error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	resp, err := client.Get("http://" + r.Probe + path)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", path, body)
	}
	return string(body), err
}

func runChild(config string) error {
	var c child
	err := json.Unmarshal([]byte(config), &c)
	if err != nil {
		return err
	}
	store, err := c.Kind.Dial(c.Servers, c.Root, nil)
	if err != nil {
		return err
	}
	var written atomic.Int64
	store = store.Wrap(func(d coord.Driver) coord.Driver { return countingDriver{d, &written} })
	if _, err := regent.Start(context.Background(), store, candidateConfig(c.ID, c.Listen, c.nodeOptions)); err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/heap", func(w http.ResponseWriter, _ *http.Request) {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		fmt.Fprint(w, stats.HeapAlloc)
	})
	mux.HandleFunc("/written", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, written.Load()) })
	stop := func() {}
	mux.HandleFunc("/profile", func(w http.ResponseWriter, r *http.Request) {
		var err error
		if stop, err = startProfile(r.FormValue("path")); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	mux.HandleFunc("/stop", func(http.ResponseWriter, *http.Request) { stop() })
	return http.ListenAndServe(c.Probe, mux)
}

// startProfile profiles this process: its CPU until stop, and then its heap.
func startProfile(path string) (stop func(), err error) {
	f, err := os.Create(path + ".cpu")
	if err != nil {
		return func() {}, err
	}
	return func() {
		pprof.StopCPUProfile()
		_ = f.Close()
		if f, err := os.Create(path + ".heap"); err == nil {
			runtime.GC()
			_ = pprof.WriteHeapProfile(f)
			_ = f.Close()
		}
	}, pprof.StartCPUProfile(f)
}

// localNode is a controller in this process, for the store that lives there.
type localNode struct {
	t      testing.TB
	id     cluster.BrokerID
	store  *coord.Store
	node   *regent.Node
	layout cluster.Layout
}

func (l *localNode) start() {
	crashing := onEnd(l.store, func(context.Context, coord.Conn) error { return nil })
	// With heartbeats, its crash would be noticed before the clock has started.
	cfg := candidateConfig(l.id, "127.0.0.1:0", nodeOptions{Layout: l.layout, NoHeartbeats: true})
	node, err := regent.Start(l.t.Context(), crashing, cfg)
	require.NoError(l.t, err)
	l.node = node
	l.t.Cleanup(func() { _ = node.Close() })
}

func (l *localNode) halt()                 { require.NoError(l.t, l.node.Close()) }
func (l *localNode) address() string       { return l.node.Address() }
func (l *localNode) registration() string  { return layout.CandidatePath(l.id) }
func (l *localNode) pid() int              { return 0 }
func (l *localNode) heap() float64         { return 0 }
func (l *localNode) profile(string) func() { return func() {} }

// onEnd returns a view of store in which end is called to end a session.
func onEnd(store *coord.Store, end func(context.Context, coord.Conn) error) *coord.Store {
	return store.Wrap(func(d coord.Driver) coord.Driver { return endDriver{d, end} })
}

type endDriver struct {
	coord.Driver
	end func(context.Context, coord.Conn) error
}

func (d endDriver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return endConn{conn, d.end}, nil
}

type endConn struct {
	coord.Conn
	end func(context.Context, coord.Conn) error
}

func (c endConn) End(ctx context.Context) error { return c.end(ctx, c.Conn) }

// countingDriver adds up the paths and data of all that is written.
type countingDriver struct {
	coord.Driver
	written *atomic.Int64
}

func (d countingDriver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return countingConn{conn, d.written}, nil
}

type countingConn struct {
	coord.Conn
	written *atomic.Int64
}

func (c countingConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	for _, op := range ops {
		if op.Kind != coord.OpCheck {
			c.written.Add(int64(len(op.Path) + len(op.Data)))
		}
	}
	return c.Conn.Commit(ctx, ops)
}

// cpuTime returns what the processes have used so far, in steps of 10 ms.
func cpuTime(t testing.TB, pids ...int) (sum time.Duration) {
	for _, pid := range pids {
		if pid == 0 {
			continue
		}
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		require.NoError(t, err)
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		sum += time.Duration(number(t, fields[11])+number(t, fields[12])) * 10 * time.Millisecond
	}
	return sum
}

// awaitQuiet waits, for a few seconds at most, until this process and the others have
// next to nothing to do, so that no run pays for what the last has left over.
func awaitQuiet(t testing.TB, pids ...int) {
	runtime.GC()
	pids = append(pids, os.Getpid())
	for range 50 {
		before := cpuTime(t, pids...)
		time.Sleep(100 * time.Millisecond)
		if cpuTime(t, pids...)-before <= 10*time.Millisecond {
			return
		}
	}
}
