package regenttest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// The controller-only nodes of the tests.
const (
	nodeA = FirstController + iota
	nodeB
	nodeC
)

const (
	// longTimeout is never reached: tests end sessions themselves.
	longTimeout = 40 * time.Second
	// shortTimeout is for the tests that are about a timeout.
	shortTimeout = 2 * time.Second
)

type ids = []cluster.BrokerID

// story is the cluster as a test of the suite uses it: each step fails the test
// in place of returning an error.
type story struct {
	*testing.T
	ctx     context.Context
	backend Backend
	store   *coord.Store
	server  Server

	c       *Cluster
	admin   *client.Client
	hand    *coord.Session // for edits by hand
	history history
}

func (s *story) ok(err error) {
	s.Helper()
	require.NoError(s, err)
}

// begin starts the usual cluster: controller A, which holds no replicas, and
// the given brokers.
func (s *story) begin(brokers ...cluster.BrokerID) {
	s.Helper()
	s.beginWith(nil, brokers...)
}

func (s *story) beginWith(configure func(*regent.Config), brokers ...cluster.BrokerID) {
	s.Helper()
	s.prepare(func(cfg *regent.Config) {
		if cfg.ID < FirstController {
			cfg.Role = regent.RoleBroker
		}
		if configure != nil {
			configure(cfg)
		}
	})
	s.start(append(ids{nodeA}, brokers...)...)
	s.settle()
}

// prepare makes a cluster with no nodes, whose brokers will be candidates too.
func (s *story) prepare(configure func(*regent.Config)) {
	s.Helper()
	cfg := Config{Store: s.store, TCP: s.backend.TCP, Layout: s.backend.Layout, Configure: func(cfg *regent.Config) {
		cfg.SessionTimeout = longTimeout
		cfg.Controller.DisableAutoRebalance, cfg.Controller.Grace = true, shortTimeout
		if configure != nil {
			configure(cfg)
		}
	}}
	if s.server.Store == nil {
		cfg.lease = longTimeout
	}
	s.c = Start(s.T, cfg)
	s.admin = s.c.Client()
	s.history.follow(s.c)
	s.reconnect()
}

// reconnect opens a new session for edits by hand. Closing the store ends it.
func (s *story) reconnect() {
	s.Helper()
	ctx, cancel := s.bounded()
	defer cancel()
	var err error
	s.hand, err = s.store.Connect(ctx, coord.SessionConfig{Timeout: longTimeout})
	s.ok(err)
}

func (s *story) bounded() (context.Context, context.CancelFunc) {
	return context.WithTimeout(s.ctx, defaultPatience)
}

// start starts nodes. By design a node gives up on a store that keeps it waiting
// for some seconds, as an overloaded one can, and is then started again.
func (s *story) start(nodes ...cluster.BrokerID) {
	s.Helper()
	var err error
	s.ok(s.c.Await(s.ctx, func(ctx context.Context) error {
		if err = s.c.Start(ctx, nodes...); !errors.Is(err, context.DeadlineExceeded) {
			return nil
		}
		s.Log(err)
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(id cluster.BrokerID) bool { return s.c.Node(id) != nil })
		return err
	}))
	s.ok(err)
}

func (s *story) kill(nodes ...cluster.BrokerID) {
	s.Helper()
	s.ok(s.c.Kill(s.ctx, nodes...))
}

// shutDown stops a broker that must be able to hand everything over.
func (s *story) shutDown(id cluster.BrokerID) {
	s.Helper()
	remaining, err := s.c.Shutdown(s.ctx, id)
	s.ok(err)
	require.Empty(s, remaining)
}

func (s *story) settle() {
	s.Helper()
	s.ok(s.c.AwaitSettled(s.ctx))
}

// until waits for a condition.
func (s *story) until(what string, holds func() bool) {
	s.Helper()
	s.ok(s.c.Await(s.ctx, func(context.Context) error {
		if !holds() {
			return fmt.Errorf("not yet true: %s", what)
		}
		return nil
	}))
}

// linger gives what must not happen its chance, where time is free.
func (s *story) linger() {
	if s.backend.Virtual {
		time.Sleep(10 * time.Second)
	}
}

// barrier returns when the controller has dealt with all that has happened: it
// takes events in order, and has then dealt with a later one.
func (s *story) barrier() {
	s.Helper()
	marker := layout.DeleteTopicPath("no-such-topic")
	s.commit(coord.Create(marker, nil))
	s.awaitGone(marker)
}

// quiet comes before a check that something has not happened.
func (s *story) quiet() {
	s.Helper()
	s.barrier()
	s.linger()
}

// expectController waits for an active controller in exactly this epoch.
func (s *story) expectController(epoch cluster.ControllerEpoch) cluster.BrokerID {
	s.Helper()
	for {
		id, got, err := s.c.AwaitController(s.ctx)
		s.ok(err)
		if got >= epoch {
			require.Equal(s, epoch, got, "the controller epoch")
			return id
		}
		s.until(fmt.Sprint("the controller epoch is past ", got), func() bool {
			return s.read(layout.ControllerEpoch) != fmt.Sprint(got)
		})
	}
}

// failOver kills the controller, for a standby that has heard its metadata.
func (s *story) failOver() {
	s.Helper()
	active, epoch, err := s.c.AwaitController(s.ctx)
	s.ok(err)
	standby := nodeA + nodeB - active
	s.start(standby)
	s.until("the standby has metadata", func() bool { return s.c.Node(standby).Health().InSync })
	s.kill(active)
	s.expectController(epoch + 1)
}

func partition(name string) cluster.TopicPartition {
	i := strings.LastIndexByte(name, '-')
	p, _ := strconv.Atoi(name[i+1:])
	return cluster.TopicPartition{Topic: name[:i], Partition: cluster.PartitionID(p)}
}

// create makes a topic, and waits until everyone knows it.
func (s *story) create(name string, assignment ...ids) cluster.TopicID {
	s.Helper()
	t, err := s.admin.CreateTopic(s.ctx, cluster.NewTopic{Name: name, Assignment: assignment})
	s.ok(err)
	s.settle()
	return t.ID
}

func (s *story) describe(topics ...string) *client.Description {
	s.Helper()
	d, err := s.admin.Describe(s.ctx, topics...)
	s.ok(err)
	return d
}

func (s *story) stored(name string) cluster.Partition {
	s.Helper()
	tp := partition(name)
	return s.describe(tp.Topic).Topics[0].Partitions[tp.Partition]
}

// matches compares a stored partition with facts such as "leader 1, isr [1 2]";
// see showPartition.
func (s *story) matches(ctx context.Context, name, facts string) error {
	p, err := s.readPartition(ctx, partition(name))
	if err != nil {
		return err
	}
	got := showPartition(&p)
	for fact := range strings.SplitSeq(facts, ", ") {
		if !slices.Contains(strings.Split(got, ", "), fact) {
			return fmt.Errorf("%s should have %q, but has %q", name, facts, got)
		}
	}
	return nil
}

// expect waits until the facts hold.
func (s *story) expect(name, facts string) {
	s.Helper()
	s.ok(s.c.Await(s.ctx, func(ctx context.Context) error { return s.matches(ctx, name, facts) }))
}

// endsAs checks the facts once the cluster has nothing more to do.
func (s *story) endsAs(name, facts string) {
	s.Helper()
	s.expect(name, facts)
	s.quiet()
	s.settle()
	s.ok(s.matches(s.ctx, name, facts))
}

// held names the replicas on a broker's storage.
func (s *story) held(id cluster.BrokerID) string {
	var names []string
	for _, r := range s.c.Replicas(id) {
		names = append(names, r.String())
	}
	return strings.Join(names, " ")
}

// expectHeld waits until each broker holds exactly these replicas.
func (s *story) expectHeld(replicas string, brokers ...cluster.BrokerID) {
	s.Helper()
	s.ok(s.c.Await(s.ctx, func(context.Context) error {
		for _, id := range brokers {
			if got := s.held(id); got != replicas {
				return fmt.Errorf("broker %d should hold %q, but holds %q", id, replicas, got)
			}
		}
		return nil
	}))
}

func (s *story) report() cluster.Report {
	s.Helper()
	return s.describe().Report
}

// noted reports whether one note has all the words.
func noted(notes []cluster.Note, words ...string) bool {
	return slices.ContainsFunc(notes, func(n cluster.Note) bool { return hasAll(n.Subject+" "+n.Text, words) })
}

// expectNote waits for a note in the controller's own report.
func (s *story) expectNote(list func(cluster.Report) []cluster.Note, words ...string) {
	s.Helper()
	s.until(fmt.Sprintf("the controller reports %q", words), func() bool {
		report, err := layout.DecodeReport(s.node(layout.Report).Data)
		return err == nil && noted(list(report), words...)
	})
}

func waiting(r cluster.Report) []cluster.Note    { return r.Waiting }
func unreadable(r cluster.Report) []cluster.Note { return r.Unreadable }
func dropped(r cluster.Report) []cluster.Note    { return r.Dropped }

// expectLog waits for a line that has all the words.
func (s *story) expectLog(words ...string) {
	s.Helper()
	s.until(fmt.Sprintf("a node logs %q", words), func() bool {
		return slices.ContainsFunc(s.c.logs.last(keptLines), func(line string) bool { return hasAll(line, words) })
	})
}

func hasAll(text string, words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}
