// Package audit watches one run of the simulation. It taps the store, the
// network and the handlers, keeps all that the store has ever held, and checks
// each write, control request and role against that.
package audit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/invariant"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/unpacked"
	"github.com/regent/regent/internal/xslices"
)

// Operator stands for a writer that is not a node.
const Operator = cluster.NoBroker

// Garbage is what an operator writes to make a node unreadable.
const Garbage = "{damaged"

// Ledger is the record of one run. It is safe for concurrent use.
type Ledger struct {
	Timeline
	seed    uint64
	latency time.Duration

	// mu guards the rest, and all processes and disks. It is held across each
	// write to the store, so that nobody can be checked against a ledger that lags.
	mu          sync.Mutex
	violation   error
	checker     *invariant.Checker
	epoch       cluster.ControllerEpoch
	winner      coord.SessionID
	holders     []cluster.BrokerID // of each epoch, from 1
	topics      map[string]*topic
	byID        map[cluster.TopicID]*topic
	markers     map[string]bool
	damaged     map[string]bool
	packed      unpacked.Nodes
	unclean     func(topic string) bool
	processes   map[cluster.BrokerID]*Process
	testimonies map[testimony]bool
	balancer    balancer
	round       uint // of writes to the model's data
}

type topic struct {
	name       string
	id         cluster.TopicID
	firstNode  string // its settings, as they were created
	marked     bool
	partitions []*partition
}

type partition struct {
	cluster.Partition
	name invariant.Partition
	// All that has been stored.
	states   []cluster.PartitionState
	replicas [][]cluster.BrokerID
	// removed has the leader epoch at which each broker last left the replicas.
	removed map[cluster.BrokerID]cluster.LeaderEpoch
	// ledBy has the process that was told to lead in each leader epoch.
	ledBy map[cluster.LeaderEpoch]*Process
	acks  []ack
}

// New returns a ledger whose taps delay each message by up to latency, as the
// seed says. unclean names the topics that may ever have an unclean election.
func New(seed uint64, latency time.Duration, unclean func(topic string) bool) *Ledger {
	return &Ledger{
		Timeline: Timeline{began: time.Now()}, seed: seed, latency: latency, unclean: unclean, checker: invariant.New(),
		topics: map[string]*topic{}, byID: map[cluster.TopicID]*topic{}, markers: map[string]bool{},
		damaged: map[string]bool{}, packed: unpacked.Nodes{}, processes: map[cluster.BrokerID]*Process{}, testimonies: map[testimony]bool{},
	}
}

// Violation returns the first that was found.
func (l *Ledger) Violation() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.violation
}

// Failf records a violation.
func (l *Ledger) Failf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failf(format, args...)
}

func (l *Ledger) failf(format string, args ...any) { l.check(fmt.Errorf(format, args...)) }

func (l *Ledger) check(err error) {
	if err != nil && l.violation == nil {
		l.violation = err
		l.Notef("VIOLATION: %v", err)
	}
}

// applied takes in a transaction.
func (l *Ledger) applied(writer cluster.BrokerID, session coord.SessionID, ops []coord.Op, results []coord.Result) {
	// An operator only damages packed nodes, and puts back what they held.
	if writer != Operator {
		same, err := l.packed.Apply(ops)
		l.check(err)
		ops, results = slices.Concat(same, ops), slices.Concat(xslices.Map(same, resultOf), results)
	}
	for i, op := range ops {
		if op.Kind == coord.OpCheck {
			continue
		}
		data := string(op.Data)
		if unpacked.Writes(op) && data != Garbage {
			data = fmt.Sprint(len(data), " bytes")
		}
		if op.Path != layout.Report {
			l.Notef("store %d: %v %s %.300s", writer, op.Kind, results[i].Path, data)
		}
		if writer != Operator && controllers(op) && session != l.winner {
			l.failf("a write by a deposed controller: node %d did %v in epoch %d", writer, op, l.epoch)
		}
		rebuilt := unpacked.Writes(op) && !strings.Contains(op.Path, "/page-")
		if writer != Operator && l.damaged[op.Path] && op.Kind == coord.OpSet && !rebuilt {
			l.failf("an unreadable node was overwritten: node %d did %v", writer, op)
		}
		if l.damaged[op.Path] = data == Garbage; data == Garbage {
			continue
		}
		switch folder, name := coord.SplitPath(op.Path); {
		case op.Path == layout.ControllerEpoch:
			l.elected(writer, session, data)
		case op.Path == layout.Balancer:
			l.policyWritten(op)
		case op.Path == layout.BalancerMoves:
			l.ownMovesWritten(op)
		case folder == layout.Failures && op.Kind != coord.OpDelete:
			l.failureWritten(op)
		case folder == layout.DeleteTopics:
			l.markers[name] = op.Kind != coord.OpDelete
			l.mark(name)
		case folder == layout.Topics:
			l.topicWritten(writer, name, op)
		case folder == "/config/topics" && l.topics[name] != nil && l.topics[name].firstNode == "":
			l.topics[name].firstNode = data
		case name == "state" && strings.HasPrefix(folder, layout.Topics):
			l.stateWritten(writer, op, results[i].Version)
		}
	}
}

func resultOf(op coord.Op) coord.Result {
	if op.Kind == coord.OpSet {
		return coord.Result{Path: op.Path, Version: op.Version + 1}
	}
	return coord.Result{Path: op.Path}
}

// controllers reports whether, of all nodes, only the controller may do op.
func controllers(op coord.Op) bool {
	for _, prefix := range []string{layout.Topics + "/", layout.BrokerRecords + "/", layout.DeleteTopics + "/", layout.ReassignPartitions, layout.PreferredElection, layout.Report, layout.Balancer} {
		if strings.HasPrefix(op.Path, prefix) {
			return true
		}
	}
	return op.Path == layout.ProducerIDBlock && len(op.Data) > 0
}

func (l *Ledger) elected(writer cluster.BrokerID, session coord.SessionID, counter string) {
	n, err := strconv.Atoi(counter)
	if err == nil && n == 0 && l.epoch == 0 {
		return
	}
	epoch := cluster.ControllerEpoch(n)
	l.check(errors.Join(err, l.checker.Epoch(epoch), l.checker.Controller(writer, epoch)))
	for l.epoch, l.winner = epoch, session; len(l.holders) < n; {
		l.holders = append(l.holders, writer)
	}
}

func (l *Ledger) mark(name string) {
	if t := l.topics[name]; t != nil && l.markers[name] {
		t.marked = true
	}
}

func (l *Ledger) topicWritten(writer cluster.BrokerID, name string, op coord.Op) {
	if op.Kind == coord.OpCreate {
		l.topics[name] = &topic{name: name}
		l.mark(name)
	}
	t := l.topics[name]
	if op.Kind == coord.OpDelete {
		if delete(l.topics, name); !t.marked {
			l.failf("topic %s was deleted unasked", name)
		}
		return
	}
	doc, err := layout.DecodeTopic(op.Data)
	if err != nil || len(doc.Partitions) < len(t.partitions) || !t.id.IsZero() && doc.ID != t.id {
		l.failf("topic %s lost its id or partitions, or cannot be read (%v): %s", name, err, op.Data)
		return
	}
	t.id, l.byID[doc.ID] = doc.ID, t
	for i, a := range doc.Partitions {
		if i == len(t.partitions) {
			p := &partition{removed: map[cluster.BrokerID]cluster.LeaderEpoch{}, ledBy: map[cluster.LeaderEpoch]*Process{}}
			p.ID, p.Leader, p.LeaderEpoch = cluster.PartitionID(i), cluster.NoBroker, cluster.UnknownLeaderEpoch
			t.partitions = append(t.partitions, p)
		}
		p := t.partitions[i]
		p.name = invariant.Partition{TopicPartition: cluster.TopicPartition{Topic: name, Partition: p.ID}, TopicID: t.id}
		if writer != Operator {
			l.reassigned(p, a)
		}
		for _, id := range p.Replicas {
			if !slices.Contains(a.Replicas, id) {
				p.removed[id] = p.LeaderEpoch
			}
		}
		p.Assignment, p.replicas = a, append(p.replicas, a.Replicas)
		l.check(invariant.Within(p.name, p.ISR, p.Replicas))
	}
}

func (l *Ledger) stateWritten(writer cluster.BrokerID, op coord.Op, version coord.Version) {
	steps := strings.Split(strings.TrimPrefix(op.Path, layout.Topics+"/"), "/")
	t := l.topics[steps[0]]
	number, _ := strconv.Atoi(steps[2])
	if op.Kind == coord.OpDelete {
		if !t.marked {
			l.failf("%s was deleted unasked", op.Path)
		}
		return
	}
	state, _, err := layout.DecodeState(coord.Node{Exists: true, Data: op.Data, Version: version})
	if err != nil || number >= len(t.partitions) {
		l.failf("%s is no sound state (%v): %s", op.Path, err, op.Data)
		return
	}
	if writer != Operator && state.ControllerEpoch != l.epoch {
		l.failf("a write by a deposed controller: %s is of epoch %d, in epoch %d", op.Path, state.ControllerEpoch, l.epoch)
	}
	p := t.partitions[number]
	l.check(errors.Join(l.checker.State(p.name, state, l.unclean(t.name)), invariant.Within(p.name, state.ISR, p.Replicas)))
	p.PartitionState, p.states = state, append(p.states, state)
}

func (l *Ledger) find(id cluster.TopicID, number cluster.PartitionID) *partition {
	if t := l.byID[id]; t != nil && int(number) < len(t.partitions) {
		return t.partitions[number]
	}
	return nil
}

// held reports whether the store has held the state and the replicas.
func (p *partition) held(state cluster.PartitionState, replicas []cluster.BrokerID) bool {
	return p != nil &&
		slices.ContainsFunc(p.states, func(s cluster.PartitionState) bool {
			return invariant.Same(s, state) && s.Recovering == state.Recovering
		}) &&
		slices.ContainsFunc(p.replicas, func(r []cluster.BrokerID) bool { return slices.Equal(r, replicas) })
}

// Controller returns who won the latest election, or the one that many before.
func (l *Ledger) Controller(back int) cluster.BrokerID {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.holders) == 0 {
		return 1
	}
	return l.holders[max(0, len(l.holders)-1-back)]
}

// Topics returns the topics that the store holds, by name.
func (l *Ledger) Topics() (topics []cluster.Topic) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(l.topics)) {
		t := cluster.Topic{Name: name, ID: l.topics[name].id}
		for _, p := range l.topics[name].partitions {
			t.Partitions = append(t.Partitions, p.Partition)
		}
		topics = append(topics, t)
	}
	return topics
}

// Marked reports whether a topic's deletion was ever asked for in the store.
func (l *Ledger) Marked(id cluster.TopicID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byID[id] != nil && l.byID[id].marked
}

// Created reports whether any topic was ever created with the text in its settings.
func (l *Ledger) Created(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range l.byID {
		if strings.Contains(t.firstNode, text) {
			return true
		}
	}
	return false
}
