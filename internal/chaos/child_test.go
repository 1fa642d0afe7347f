//go:build chaos && linux

package chaos

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/controller"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/internal/unpacked"
)

// childEnv carries a childConfig to a copy of this binary that is to be a node.
const childEnv = "REGENT_CHAOS_NODE"

// What a node is asked on its standard input. It answers each with a status.
const (
	askStatus  = "status"
	askUsage   = "usage"   // after a garbage collection
	askProfile = "profile" // and writes its goroutines to its log
)

type childConfig struct {
	ID                cluster.BrokerID
	Kind              testserver.Kind
	Servers           []string
	Listen, Advertise string
	Journal           string
	ClusterID         string
	Replicas          []broker.Replica
}

type status struct {
	Started   bool
	Epoch     cluster.BrokerEpoch
	Active    bool
	Takeovers int64
	Problem   string
	Metadata  cluster.Metadata
	Settings  cluster.Settings // of the first lasting topic
	Usage     usage
}

type usage struct{ Goroutines, Watches, Files, HeapKB int }

func TestMain(m *testing.M) {
	config := os.Getenv(childEnv)
	if config == "" {
		os.Exit(m.Run())
	}
	if err := runChild(config); err != nil {
		fmt.Fprintln(os.Stderr, "node failed:", err)
		os.Exit(1)
	}
}

type child struct {
	childConfig
	journal journal
	node    atomic.Pointer[regent.Node]
	writes  atomic.Int64
	conns   sync.Map // of *spyConn, while open
}

func runChild(config string) (err error) {
	c := new(child)
	if err := json.Unmarshal([]byte(config), &c.childConfig); err != nil {
		return err
	}
	if c.journal, err = openJournal(c.Journal, c.ID); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go c.answer()

	store, err := c.Kind.Dial(c.Servers, root, nil)
	if err != nil {
		return err
	}
	node := c.start(ctx, store.Wrap(func(d coord.Driver) coord.Driver { return spyDriver{d, c} }))
	if node == nil {
		return nil
	}
	c.node.Store(node)
	select {
	case <-node.Done():
		return errors.Join(errors.New("the node stopped by itself"), node.Err())
	case <-ctx.Done():
		handover, cancel := context.WithTimeout(context.Background(), sessionTimeout)
		defer cancel()
		_, _ = node.Shutdown(handover) // faults may well foil it
		return nil
	}
}

// start keeps trying until ctx ends, as a supervisor would.
func (c *child) start(ctx context.Context, store *coord.Store) *regent.Node {
	log := hclog.New(&hclog.LoggerOptions{Name: fmt.Sprint("node-", c.ID), Level: hclog.Debug})
	for ctx.Err() == nil {
		node, err := regent.Start(ctx, store, regent.Config{
			ID: c.ID, Listen: c.Listen, Advertise: c.Advertise, SessionTimeout: sessionTimeout, FailAfter: failAfter,
			Handler: c, Layout: chosenLayout(), ClusterID: c.ClusterID, Replicas: c.Replicas, Logger: log,
			StorageID:  cluster.StorageID(fmt.Sprint("disk-", c.ID)),
			Controller: controller.Options{RebalanceInterval: 20 * time.Second},
		})
		if err == nil {
			return node
		}
		log.Warn("could not start", "error", err)
		time.Sleep(time.Second)
	}
	return nil
}

func (c *child) Handle(ctx context.Context, u broker.Update) {
	for _, change := range u.Changes {
		role := change.Role
		role.Failure = nil // an error does not survive JSON
		c.journal.add(entry{Role: &role})
	}
	broker.Dataless{CatchUp: time.Second}.Handle(ctx, u)
}

func (c *child) answer() {
	for questions := bufio.NewScanner(os.Stdin); questions.Scan(); {
		var s status
		switch questions.Text() {
		case askUsage:
			s.Usage = c.usage()
		case askProfile:
			_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 1)
		}
		if node := c.node.Load(); node != nil {
			stats := node.ControllerStats()
			s.Started, s.Epoch, s.Active, s.Takeovers = true, node.Epoch(), stats.Active, stats.Takeovers
			s.Metadata, s.Settings = node.Metadata(), node.Settings(tuned)
			if h := node.Health(); !h.InSync || h.Problem != nil || stats.Trouble != nil {
				s.Problem = fmt.Sprintf("%+v, trouble: %v", h, stats.Trouble)
			}
		}
		_ = json.NewEncoder(os.Stdout).Encode(s)
	}
	os.Exit(1) // the test is gone
}

func (c *child) usage() usage {
	runtime.GC()
	runtime.GC() // pools are emptied by the second
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	files, _ := os.ReadDir("/proc/self/fd")
	u := usage{Goroutines: runtime.NumGoroutine(), Files: len(files), HeapKB: int(memory.HeapAlloc >> 10)}
	for conn := range c.conns.Range {
		u.Watches += int(conn.(*spyConn).watches.Load())
	}
	return u
}

// spyDriver journals a node's writes and counts its watches.
type spyDriver struct {
	coord.Driver
	child *child
}

func (d spyDriver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	spy := &spyConn{Conn: conn, child: d.child}
	d.child.conns.Store(spy, nil)
	return spy, nil
}

type spyConn struct {
	coord.Conn
	child   *child
	watches atomic.Int64
}

func (c *spyConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	w := write{ID: fmt.Sprintf("%x/%d", c.Info().ID, c.child.writes.Add(1))}
	same, err := inKafkasLayout(ctx, c.Conn, ops)
	if err != nil {
		return nil, err
	}
	for _, o := range append(same, ops...) {
		if unpacked.Writes(o) {
			o.Data = nil
		}
		w.Ops = append(w.Ops, op{o.Kind, o.Path, string(o.Data), o.Version})
	}
	c.child.journal.add(entry{Sent: &w})
	results, err := c.Conn.Commit(ctx, ops)
	if err == nil || refused(err) {
		c.child.journal.add(entry{Ended: &outcome{w.ID, err == nil}})
	}
	return results, err
}

// refused reports whether the driver promises that the write will never apply.
func refused(err error) bool {
	_, named := errors.AsType[*coord.OpError](err)
	return !errors.Is(err, coord.ErrUnknownOutcome) &&
		(named || errors.Is(err, coord.ErrUnavailable) || errors.Is(err, coord.ErrExpired))
}

func (c *spyConn) Watch(ctx context.Context, path string, kind coord.WatchKind, notify func()) (func(), error) {
	stop, err := c.Conn.Watch(ctx, path, kind, notify)
	if err != nil {
		return nil, err
	}
	c.watches.Add(1)
	return func() { c.watches.Add(-1); stop() }, nil
}

func (c *spyConn) Close() {
	c.child.conns.Delete(c)
	c.Conn.Close()
}
