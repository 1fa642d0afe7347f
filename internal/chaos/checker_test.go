//go:build chaos && linux

package chaos

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/invariant"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/layout/packed"
)

var (
	statePath = regexp.MustCompile(`^/brokers/topics/([^/]+)/partitions/(\d+)/state$`)
	topicPath = regexp.MustCompile(`^/brokers/topics/([^/]+)$`)
)

// checker works out from a journal what the store held, for package invariant to
// judge, and checks fences and roles itself. It relies on topic names never being
// used twice, and on unclean elections being off.
//
// Every write is known before it is sent. It counts as held by the store once its
// writer, a handler or the test's own read says so, and those must all agree.
type checker struct {
	violations []string
	counts     struct{ Writes, Refused, Elections, States, LeaderChanges, Roles, Deletes, Reads, Verdicts int }

	rules       *invariant.Checker
	now         entry
	seq         int
	open        map[string]*attempt // writes with no known outcome
	epoch       int                 // the highest that a controller has won
	controllers map[int]cluster.BrokerID
	states      map[stateKey][]*proposal
	held        map[stateKey]*proposal
	assignments map[string][]assignment
	doomed      map[string]bool
	roles       map[cluster.BrokerID]map[cluster.TopicPartition]told
	read        map[cluster.TopicPartition]cluster.PartitionEpoch
}

type stateKey struct {
	cluster.TopicPartition
	version cluster.PartitionEpoch
}

type attempt struct {
	seq     int
	fence   int // the epoch that it checks, or 0
	wins    int // the epoch that it starts, or 0
	deposed bool
	// verdicts counts those that it stores.
	verdicts  int
	refused   bool
	proposals []*proposal
}

type proposal struct {
	cluster.PartitionState
	key stateKey
	by  *attempt
}

type assignment struct {
	layout.Topic
	by *attempt
}

// told is the last role in which a node held a replica.
type told struct {
	broker.Role
	seq int // of the write that it stems from
}

func newChecker() *checker {
	return &checker{
		rules: invariant.New(), open: map[string]*attempt{}, controllers: map[int]cluster.BrokerID{},
		states: map[stateKey][]*proposal{}, held: map[stateKey]*proposal{},
		assignments: map[string][]assignment{}, doomed: map[string]bool{},
		roles: map[cluster.BrokerID]map[cluster.TopicPartition]told{},
		read:  map[cluster.TopicPartition]cluster.PartitionEpoch{},
	}
}

func (c *checker) require(holds bool, format string, args ...any) {
	if !holds {
		c.violations = append(c.violations,
			fmt.Sprintf("%s node %d: ", c.now.Time.Format("15:04:05.000"), c.now.Node)+fmt.Sprintf(format, args...))
	}
}

func (c *checker) obey(broken error) { c.require(broken == nil, "%v", broken) }

func named(tp cluster.TopicPartition) invariant.Partition {
	return invariant.Partition{TopicPartition: tp}
}

func (c *checker) take(e entry) {
	c.now = e
	c.seq++
	switch {
	case e.Sent != nil:
		c.sent(*e.Sent)
	case e.Ended != nil:
		c.ended(*e.Ended)
	case e.Role != nil:
		c.role(*e.Role)
	case e.Read != nil:
		c.reading(*e.Read)
	case e.Doomed != "":
		c.doomed[e.Doomed] = true
	}
}

func (c *checker) sent(w write) {
	c.counts.Writes++
	a := &attempt{seq: c.seq}
	c.open[w.ID] = a
	needsFence := false
	for _, o := range w.Ops {
		if token, ok := strings.CutPrefix(o.Path, layout.EpochTokens+"/"); ok && o.Kind == coord.OpCheck {
			a.fence, _ = strconv.Atoi(token)
		}
		needsFence = needsFence || o.Kind != coord.OpCheck && strings.HasPrefix(o.Path, layout.Topics+"/") ||
			o.Kind == coord.OpSet && o.Path == packed.Manifest
		if o.Kind == coord.OpCreate || o.Kind == coord.OpSet {
			c.propose(a, o)
		}
	}
	a.deposed = a.fence > 0 && a.fence < c.epoch
	c.require(!needsFence || a.fence > 0, "write %s changes a topic without a fence", w.ID)
}

func (c *checker) propose(a *attempt, o op) {
	if o.Path == layout.ControllerEpoch {
		a.wins, _ = strconv.Atoi(o.Data)
	} else if folder, _ := coord.SplitPath(o.Path); folder == layout.Failures {
		f, err := layout.DecodeFailure([]byte(o.Data))
		c.require(err == nil, "%s is unreadable: %v", o.Path, err)
		if f.Verdict {
			a.verdicts++
			c.require(f.Witness != cluster.NoBroker || f.Finding == cluster.Crashed, "a verdict of silence has no witness: %s", o.Data)
		}
	} else if m := topicPath.FindStringSubmatch(o.Path); m != nil {
		topic, err := layout.DecodeTopic([]byte(o.Data))
		c.require(err == nil, "%s is unreadable: %v", o.Path, err)
		c.assignments[m[1]] = append(c.assignments[m[1]], assignment{topic, a})
	} else if m := statePath.FindStringSubmatch(o.Path); m != nil {
		node := coord.Node{Exists: true, Data: []byte(o.Data)}
		if o.Kind == coord.OpSet {
			c.require(o.Version != coord.AnyVersion, "%s is written without a version check", o.Path)
			node.Version = o.Version + 1
		}
		state, _, err := layout.DecodeState(node)
		c.require(err == nil, "%s is unreadable: %v", o.Path, err)
		id, _ := strconv.Atoi(m[2])
		tp := cluster.TopicPartition{Topic: m[1], Partition: cluster.PartitionID(id)}
		p := &proposal{state, stateKey{tp, state.PartitionEpoch}, a}
		a.proposals, c.states[p.key] = append(a.proposals, p), append(c.states[p.key], p)
	}
}

func (c *checker) ended(o outcome) {
	a := c.open[o.ID]
	delete(c.open, o.ID)
	if !o.Applied {
		c.counts.Refused++
		a.refused = true
		for _, p := range a.proposals {
			held := c.held[p.key]
			c.require(held == nil || c.find(p.key, held.PartitionState) != nil, "%v was acted on, and its write refused: %+v", p.key, p.PartitionState)
		}
		return
	}
	c.require(!a.deposed, "write %s of epoch %d applied, though it was sent after a later election", o.ID, a.fence)
	if a.wins > 0 {
		c.counts.Elections++
		other, taken := c.controllers[a.wins]
		c.require(!taken, "epoch %d was won twice, first by node %d", a.wins, other)
		c.controllers[a.wins], c.epoch = c.now.Node, max(c.epoch, a.wins)
	}
	c.counts.Verdicts += a.verdicts
	if winner, known := c.controllers[a.fence]; known {
		c.require(winner == c.now.Node, "it wrote in epoch %d, which node %d won", a.fence, winner)
	}
	for _, p := range a.proposals {
		c.hold(p)
	}
}

// find returns the first write of this state that may have applied.
func (c *checker) find(key stateKey, s cluster.PartitionState) *proposal {
	for _, p := range c.states[key] {
		if !p.by.refused && invariant.Same(p.PartitionState, s) {
			return p
		}
	}
	return nil
}

// witness notes that someone saw this state, and returns its write.
func (c *checker) witness(tp cluster.TopicPartition, s cluster.PartitionState) *proposal {
	p := c.find(stateKey{tp, s.PartitionEpoch}, s)
	c.require(p != nil, "%v was seen as %+v, which the store never held", tp, s)
	if p != nil {
		c.hold(p)
	}
	return p
}

func (c *checker) hold(p *proposal) {
	if first := c.held[p.key]; first != nil {
		c.require(invariant.Same(first.PartitionState, p.PartitionState), "%v has two states: %+v and %+v", p.key, first.PartitionState, p.PartitionState)
		return
	}
	c.held[p.key] = p
	c.counts.States++
	name := named(p.key.TopicPartition)
	c.obey(invariant.Sound(name, p.PartitionState, false))
	c.obey(c.rules.Leader(name, p.Leader, p.LeaderEpoch))
	// A write whose reply was lost may never be witnessed, so there can be gaps.
	for v := p.key.version - 1; v >= 0; v-- {
		if before := c.held[stateKey{p.key.TopicPartition, v}]; before != nil {
			c.step(before, p)
			break
		}
	}
	if after := c.held[stateKey{p.key.TopicPartition, p.key.version + 1}]; after != nil {
		c.step(p, after)
	}
}

func (c *checker) step(from, to *proposal) {
	c.obey(invariant.Step(named(to.key.TopicPartition), from.PartitionState, to.PartitionState))
	if to.Leader != from.Leader {
		c.counts.LeaderChanges++
	}
}

func (c *checker) role(r broker.Role) {
	c.counts.Roles++
	if c.roles[c.now.Node] == nil {
		c.roles[c.now.Node] = map[cluster.TopicPartition]told{}
	}
	roles := c.roles[c.now.Node]
	last, holds := roles[r.TopicPartition]
	switch r.Kind {
	case broker.Lead, broker.Follow:
		c.require((r.Kind == broker.Lead) == (r.Leader == c.now.Node), "it is told to %v %v, whose leader is %d", r.Kind, r.TopicPartition, r.Leader)
		c.require(r.LeaderEpoch >= last.LeaderEpoch, "its leader epoch of %v went back from %d to %d", r.TopicPartition, last.LeaderEpoch, r.LeaderEpoch)
		c.obey(invariant.Within(named(r.TopicPartition), r.ISR, r.Replicas))
		state := cluster.PartitionState{Leader: r.Leader, LeaderEpoch: r.LeaderEpoch, PartitionEpoch: r.PartitionEpoch, ISR: r.ISR}
		if p := c.witness(r.TopicPartition, state); p != nil {
			roles[r.TopicPartition] = told{r, p.by.seq}
		}
	case broker.Stop:
		last.Kind = broker.Stop
		if holds {
			roles[r.TopicPartition] = last
		}
	case broker.Delete:
		c.counts.Deletes++
		c.require(!holds || c.doomed[r.Topic] || c.unassigned(r.TopicPartition, last.seq), "it deletes %v, which is assigned to it", r.TopicPartition)
		delete(roles, r.TopicPartition)
	}
}

// unassigned reports whether a write since seq may have taken the replica from the node.
func (c *checker) unassigned(tp cluster.TopicPartition, seq int) bool {
	return slices.ContainsFunc(c.assignments[tp.Topic], func(a assignment) bool {
		return a.by.seq >= seq && !a.by.refused && int(tp.Partition) < len(a.Partitions) &&
			!slices.Contains(a.Partitions[tp.Partition].Replicas, c.now.Node)
	})
}

func (c *checker) reading(r reading) {
	c.counts.Reads++
	for _, p := range r.Partitions {
		tp := cluster.TopicPartition{Topic: r.Topic, Partition: p.ID}
		c.witness(tp, p.PartitionState)
		c.obey(invariant.Within(named(tp), p.ISR, p.Replicas))
		c.require(p.PartitionEpoch >= c.read[tp], "the stored %v went back from version %d to %d", tp, c.read[tp], p.PartitionEpoch)
		c.read[tp] = p.PartitionEpoch
	}
}

// replicas lists what a service on this node would have on its disk.
func (c *checker) replicas(id cluster.BrokerID) (list []broker.Replica) {
	for r := range maps.Values(c.roles[id]) {
		list = append(list, broker.Replica{TopicPartition: r.TopicPartition, TopicID: r.TopicID})
	}
	return list
}
