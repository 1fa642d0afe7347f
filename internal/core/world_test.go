package core_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/core"
	"github.com/regent/regent/internal/invariant"
	"github.com/regent/regent/internal/meta"
)

// self is the controller's node. It holds no replicas.
var self = cluster.Broker{ID: 9, Epoch: 1, ControllerOnly: true, Endpoints: []cluster.Endpoint{{Host: "node9"}}, Features: features}

var features = []cluster.Feature{cluster.FeatureBulkNotices, cluster.FeatureChunks}

// world runs a core against a model of the store and of the nodes, on one goroutine and a clock
// of its own. It prints what happens, and checks the invariants at every write and update.
type world struct {
	store  *store
	core   *core.Controller
	cfg    core.Config
	now    time.Time
	wake   time.Time
	events []core.Event

	out        strings.Builder
	quiet      bool
	showReads  bool
	violations []string
	ids        []cluster.TopicID

	// writes counts those made so far. The controller dies in place of write number crashAt.
	writes, crashAt int
	crashed         bool
	// beforeWrite is a command to run just before the next write.
	beforeWrite string

	requests    map[core.RequestID]cluster.Request
	lastRequest core.RequestID
	nodes       map[cluster.BrokerID]*node
	channels    map[cluster.BrokerID]core.Channel
	lastGap     time.Time
	topicRoom   int
	// planRoom, if set, is how many entries the controller can write into the plan.
	planRoom int

	checker *invariant.Checker
	// held has every state that the store has held.
	held map[cluster.TopicPartition][]cluster.PartitionState
	// uncleanAsked and handEdited excuse what an operator has asked for, or done.
	uncleanAsked, handEdited bool
}

// node is what one node has been told.
type node struct {
	process  cluster.ProcessID
	storage  cluster.StorageID
	synced   bool
	metadata map[cluster.TopicPartition]told
	// data has the replicas on its disk, and roles those that it leads or follows.
	data  map[invariant.Partition]bool
	roles map[cluster.TopicPartition]cluster.LeaderEpoch
	// emptied has the replicas that it has lost with its disk, until it has caught up again.
	emptied map[invariant.Partition]bool
	// slow makes it answer that a deletion is still under way.
	slow bool
}

type told struct {
	id cluster.TopicID
	*meta.Partition
}

func newNode() *node {
	return &node{
		metadata: map[cluster.TopicPartition]told{}, roles: map[cluster.TopicPartition]cluster.LeaderEpoch{},
		data: map[invariant.Partition]bool{}, emptied: map[invariant.Partition]bool{},
	}
}

func newWorld() *world {
	w := &world{
		now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), topicRoom: 1 << 20, checker: invariant.New(),
		requests: map[core.RequestID]cluster.Request{}, nodes: map[cluster.BrokerID]*node{self.ID: newNode()},
		held: map[cluster.TopicPartition][]cluster.PartitionState{},
	}
	w.store = newStore(w)
	w.cfg = core.Config{
		Self: self, Layout: w.store, Random: rand.NewChaCha8([32]byte{}), TopicDeletion: true, Grace: 10 * time.Second,
		RebalanceInterval: time.Minute, ImbalancePercent: 10, DefaultPartitions: 1, DefaultReplicationFactor: 1,
	}
	return w
}

func (w *world) print(format string, args ...any) {
	if !w.quiet && !w.crashed {
		fmt.Fprintf(&w.out, format+"\n", args...)
	}
}

func (w *world) read(format string, args ...any) {
	if w.showReads {
		w.print("read "+format, args...)
	}
}

// write reports whether the controller lives to make a write.
func (w *world) write(format string, args ...any) bool {
	if !w.crashed {
		if w.writes++; w.writes == w.crashAt {
			w.print("the controller dies")
			w.crashed = true
		}
	}
	w.print("write "+format, args...)
	return !w.crashed
}

func (w *world) failf(format string, args ...any) {
	w.violations = append(w.violations, fmt.Sprintf(format, args...))
}

func (w *world) check(err error) {
	if err != nil {
		w.failf("%v", err)
	}
}

// takeOver starts a new controller. Clients send it the requests that have had no answer.
func (w *world) takeOver(cached bool) {
	w.store.epoch++
	cfg := w.cfg
	if cfg.Epoch = w.store.epoch; cached {
		cfg.Cached.Topics = w.nodes[self.ID].topics()
	}
	w.core, w.events, w.crashed, w.channels = core.New(cfg), nil, false, nil
	for _, n := range w.nodes {
		n.synced = false
	}
	for _, id := range sortedKeys(w.requests) {
		w.events = append(w.events, core.Request{ID: id, Body: w.requests[id]})
	}
}

func (w *world) ask(req cluster.Request) {
	w.lastRequest++
	w.requests[w.lastRequest] = req
	w.events = append(w.events, core.Request{ID: w.lastRequest, Body: req})
}

// run takes steps until the core is idle, or until it has taken the given number that write.
func (w *world) run(steps int) {
	for n := 0; w.core != nil && steps != 0; n++ {
		if n == 10_000 {
			w.failf("the core is never idle")
			return
		}
		events, writes := w.events, w.writes
		w.events = nil
		out := w.core.Step(w.now, events)
		for calls := 0; out.Call != nil; out = w.core.Resume(w.now) {
			if calls++; calls == 10_000 {
				w.failf("a step never ends")
				w.core = nil
				return
			}
			if w.interrupt(out.Call); w.crashed {
				break
			}
		}
		if w.crashed {
			w.takeOver(true)
			continue
		}
		w.check(out.Err)
		w.deliver(out)
		if w.wake = out.Wake; out.Idle && len(w.events) == 0 {
			return
		}
		if w.writes > writes {
			steps--
		}
	}
}

// interrupt carries out a call, after any command that was to come just before a write.
func (w *world) interrupt(call meta.Call) {
	switch call.(type) {
	case *meta.WriteStates, *meta.WriteTopics, *meta.WriteRequest, *meta.WriteMarkers, *meta.Erase:
		if command := w.beforeWrite; command != "" {
			w.beforeWrite = ""
			w.print("meanwhile: %s", command)
			w.apply(strings.Fields(command))
		}
	}
	w.store.do(call)
}

// pass lets time go by, with a stop at each of the core's timers.
func (w *world) pass(d time.Duration) {
	end := w.now.Add(d)
	for w.run(-1); w.core != nil && !w.wake.IsZero() && !w.wake.After(end); w.run(-1) {
		w.now = w.wake
	}
	w.now = end
}

func (w *world) deliver(out core.Output) {
	if u := out.Update; u != nil {
		if u.Recipients != nil {
			w.channels = map[cluster.BrokerID]core.Channel{}
			for _, to := range u.Recipients {
				w.channels[to.ID] = to.Channel
			}
		}
		for _, t := range u.Topics {
			w.printUpdate(t, u.Urgent)
			w.deliverTopic(t, sortedKeys(w.channels))
		}
		if len(u.CompleteFor) > 0 {
			w.print("tell %v the complete state: %s", u.CompleteFor, showComplete(u.Complete))
			w.deliverComplete(u)
		}
	}
	for _, reply := range out.Replies {
		delete(w.requests, reply.ID)
		w.print("reply: %s", showReply(reply))
	}
}

func (w *world) deliverComplete(u *core.Update) {
	for _, id := range u.CompleteFor {
		n, kept := w.nodes[id], map[cluster.TopicPartition]told{}
		for _, t := range u.Complete {
			for name, p := range n.metadata {
				if name.Topic == t.Name && (len(t.Partitions) == 0 || slices.ContainsFunc(t.Partitions, func(q *meta.Partition) bool { return q.ID == p.ID && !q.HasState() })) {
					kept[name] = p
				}
			}
		}
		n.synced, n.metadata = true, kept
	}
	for _, t := range u.Complete {
		w.deliverTopic(t, u.CompleteFor)
	}
}

func (w *world) deliverTopic(t core.TopicUpdate, to []cluster.BrokerID) {
	name := func(p cluster.PartitionID) invariant.Partition {
		return invariant.Partition{TopicPartition: cluster.TopicPartition{Topic: t.Name, Partition: p}, TopicID: t.ID}
	}
	for _, p := range t.Partitions {
		key := name(p.ID).TopicPartition
		if !t.Removed && p.HasState() && !slices.ContainsFunc(w.held[key], func(s cluster.PartitionState) bool { return invariant.Same(s, p.State()) }) {
			w.failf("%v was told as %s, which the store has never held", key, showState(p.State()))
		}
		for _, id := range to {
			switch n := w.nodes[id]; {
			case t.Removed:
				delete(n.metadata, key)
			case n.synced && p.HasState():
				n.metadata[key] = told{t.ID, p}
			}
		}
	}
	for _, stop := range t.Stops {
		w.deliverStop(name(stop.Partition), stop)
	}
	for _, role := range t.Roles {
		n, key := w.nodes[role.Broker], name(role.Partition.ID)
		if epoch, ok := n.roles[key.TopicPartition]; ok && n.data[key] && role.Partition.LeaderEpoch < epoch {
			w.failf("broker %d was told leader epoch %d of %v, after %d", role.Broker, role.Partition.LeaderEpoch, key, epoch)
		}
		if role.Partition.Leader == role.Broker && n.emptied[key] {
			w.failf("broker %d was told to lead %v, whose data it has lost", role.Broker, key)
		}
		n.data[key], n.roles[key.TopicPartition] = true, role.Partition.LeaderEpoch
	}
}

func (w *world) deliverStop(key invariant.Partition, stop core.Stop) {
	n := w.nodes[stop.Broker]
	if delete(n.roles, key.TopicPartition); !stop.Delete {
		return
	}
	if t := w.store.topics[key.Topic]; t != nil && t.ID == key.TopicID && !w.handEdited &&
		!w.store.markers[key.Topic].Revision.Exists() && slices.Contains(t.Assignments[key.Partition].Replicas, stop.Broker) {
		w.failf("broker %d was told to delete %v, which the store assigns to it", stop.Broker, key)
	}
	status := core.ReplicaStatus{Topic: key.TopicID, Partition: key.Partition, Condition: core.NotDeleted}
	if !n.slow {
		status.Condition = core.Deleted
		delete(n.data, key)
	}
	w.events = append(w.events, core.ReplicaReport{Channel: w.channels[stop.Broker], Replicas: []core.ReplicaStatus{status}})
}

// checkData follows which replicas have the data. A first state and an unclean election start afresh.
func (w *world) checkData(key invariant.Partition, state cluster.PartitionState) {
	if state.Recovering || state.PartitionEpoch == 0 {
		for _, id := range state.ISR {
			delete(w.nodes[id].emptied, key)
		}
	}
}

func (w *world) checkErased(t *storedTopic) {
	for _, id := range sortedKeys(w.nodes) {
		for i, a := range t.Assignments {
			key := invariant.Partition{TopicPartition: cluster.TopicPartition{Topic: t.Name, Partition: cluster.PartitionID(i)}, TopicID: t.KeptID}
			if w.nodes[id].data[key] && slices.Contains(a.Replicas, id) && !w.store.retired[id] && !w.handEdited {
				w.failf("topic %s was erased while broker %d holds %v", t.Name, id, key)
			}
		}
	}
}

// checkSettled checks what must hold once the core is idle, of all that is not quarantined.
func (w *world) checkSettled() {
	s := w.store
	quarantined := func(key meta.Key) bool {
		return slices.ContainsFunc(s.report.Unreadable, func(n cluster.Note) bool { return n.Subject == s.Locate(key) })
	}
	stored := map[cluster.TopicPartition]bool{}
	for _, name := range sortedKeys(s.topics) {
		t := s.topics[name]
		for i, a := range t.Assignments {
			key := cluster.TopicPartition{Topic: name, Partition: cluster.PartitionID(i)}
			stored[key] = true
			if !s.markers[name].Revision.Exists() && !quarantined(meta.Key{Kind: meta.TopicDoc, Topic: name}) &&
				!quarantined(meta.Key{Kind: meta.State, Topic: name, Partition: key.Partition}) && t.states[key.Partition].Damage == nil {
				w.checkPartition(key, a, t.states[key.Partition])
			}
		}
	}
	for _, id := range sortedKeys(w.channels) {
		for key := range w.nodes[id].metadata {
			if !stored[key] && !quarantined(meta.Key{Kind: meta.TopicDoc, Topic: key.Topic}) {
				w.failf("node %d still lists %v", id, key)
			}
		}
	}
	if len(w.requests) > 0 {
		w.failf("%d requests have no answer", len(w.requests))
	}
}

func (w *world) checkPartition(key cluster.TopicPartition, a cluster.Assignment, stored meta.StoredState) {
	state := stored.State
	registered := func(id cluster.BrokerID) bool { return w.store.brokers[id].Epoch != 0 }
	staying := func(id cluster.BrokerID) bool {
		return registered(id) && !w.store.records[id].Leaving && w.store.failures[id].Finding == ""
	}
	switch {
	case stored.Presence != meta.Present:
		if slices.ContainsFunc(a.Replicas, staying) {
			w.failf("%v has a live replica, and no state", key)
		}
		return
	case !registered(state.Leader) && (state.Leader != cluster.NoBroker || state.LostStorage == "" && slices.ContainsFunc(state.ISR, staying)):
		w.failf("%v has no live leader: %s", key, showState(state))
	case a.Moving() && staying(state.Leader) && !slices.ContainsFunc(a.Target(), func(id cluster.BrokerID) bool { return !slices.Contains(state.ISR, id) }):
		w.failf("the move of %v is not finished: %s", key, showState(state))
	}
	for _, id := range sortedKeys(w.channels) {
		n := w.nodes[id]
		if p := n.metadata[key].Partition; p == nil || !invariant.Same(p.State(), state) || !slices.Equal(p.Replicas, a.Replicas) {
			w.failf("the metadata of node %d lacks %v as %s", id, key, showState(state))
		}
		if epoch, ok := n.roles[key]; slices.Contains(a.Replicas, id) && staying(id) && (!ok || epoch != state.LeaderEpoch) {
			w.failf("broker %d lacks its role in %v", id, key)
		}
	}
}

// topics returns the node's metadata.
func (n *node) topics() (topics []cluster.Topic) {
	var names []cluster.TopicPartition
	for name := range n.metadata {
		names = append(names, name)
	}
	slices.SortFunc(names, cluster.TopicPartition.Compare)
	for _, name := range names {
		p := n.metadata[name]
		if len(topics) == 0 || topics[len(topics)-1].Name != name.Topic {
			topics = append(topics, cluster.Topic{Name: name.Topic, ID: p.id})
		}
		topics[len(topics)-1].Partitions = append(topics[len(topics)-1].Partitions, p.Unpack())
	}
	return topics
}
