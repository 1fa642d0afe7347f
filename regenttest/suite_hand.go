package regenttest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// This file has the steps that go around the client: edits of the store, bare
// requests, and what the nodes were seen to do.

func (s *story) node(path string) coord.Node {
	s.Helper()
	ctx, cancel := s.bounded()
	defer cancel()
	nodes, err := s.hand.GetMany(ctx, []string{path})
	s.ok(err)
	return nodes[0]
}

func (s *story) read(path string) string {
	s.Helper()
	return string(s.node(path).Data)
}

func (s *story) children(path string) []string {
	s.Helper()
	names, err := s.hand.Children(s.ctx, path)
	s.ok(err)
	return names
}

func (s *story) commit(ops ...coord.Op) {
	s.Helper()
	ctx, cancel := s.bounded()
	defer cancel()
	_, err := s.hand.Commit(ctx, ops...)
	s.ok(err)
}

// put sets or creates a node, and any parents that it lacks.
func (s *story) put(path, data string) {
	s.Helper()
	if s.node(path).Exists {
		s.commit(coord.Set(path, []byte(data), coord.AnyVersion))
		return
	}
	if parent := path[:strings.LastIndexByte(path, '/')]; parent != "" {
		s.ok(s.hand.EnsurePath(s.ctx, parent))
	}
	s.commit(coord.Create(path, []byte(data)))
}

func (s *story) remove(path string) {
	s.Helper()
	s.ok(s.hand.DeleteTree(s.ctx, path))
}

func (s *story) awaitGone(paths ...string) {
	s.Helper()
	for _, path := range paths {
		s.until(path+" is gone", func() bool { return !s.node(path).Exists })
	}
}

func topicEntity(name string) cluster.Entity {
	return cluster.Entity{Type: cluster.TopicEntity, Name: name}
}

// awaitDeleted waits until no node of the topic is left.
func (s *story) awaitDeleted(topic string) {
	s.Helper()
	s.until("topic "+topic+" is gone", func() bool { return !s.hasTopic(topic) })
	s.awaitGone(layout.SettingsPath(topicEntity(topic)), layout.DeleteTopicPath(topic))
}

func (s *story) set(e cluster.Entity, key, value string) {
	s.Helper()
	s.ok(s.admin.ChangeSettings(s.ctx, cluster.SettingsChange{Entity: e, Edits: []cluster.Edit{{Key: key, Value: value}}}))
}

// call sends one request to a node, and never repeats it.
func call[R cluster.Response](s *story, to cluster.BrokerID, req cluster.RequestFor[R]) (R, error) {
	s.Helper()
	ctx, cancel := s.bounded()
	defer cancel()
	node := s.c.Node(to)
	require.NotNil(s, node, "node %d", to)
	conn, err := s.c.Transport().Dial(ctx, node.Address())
	s.ok(err)
	defer func() { _ = conn.Close() }()
	return cluster.Call(ctx, conn, req)
}

// ask sends a request that the controller must not refuse as a whole.
func ask[R cluster.Response](s *story, req cluster.RequestFor[R]) R {
	s.Helper()
	active, _, err := s.c.awake().active()
	s.ok(err)
	resp, err := call(s, active, req)
	s.ok(err)
	return resp
}

func move(name string, replicas ...cluster.BrokerID) cluster.Move {
	return cluster.Move{TopicPartition: partition(name), Replicas: replicas}
}

// reassign asks for a move, or with no replicas for its cancellation.
func (s *story) reassign(name string, replicas ...cluster.BrokerID) error {
	s.Helper()
	return ask(s, &cluster.ReassignRequest{Moves: []cluster.Move{move(name, replicas...)}}).Results[0].Err
}

func (s *story) putPlan(moves ...cluster.Move) {
	s.Helper()
	s.put(layout.ReassignPartitions, string(layout.EncodePlan(moves)))
}

func (s *story) putPreferredElection(name string) {
	s.Helper()
	s.put(layout.PreferredElection, string(layout.EncodePartitionList([]cluster.TopicPartition{partition(name)})))
}

func (s *story) elect(kind cluster.ElectionKind, name string) error {
	s.Helper()
	return ask(s, &cluster.ElectLeadersRequest{Kind: kind, Partitions: []cluster.TopicPartition{partition(name)}}).Results[0].Err
}

func (s *story) deleteTopic(name string) error {
	s.Helper()
	return ask(s, &cluster.DeleteTopicsRequest{Topics: []cluster.TopicRef{{Name: name}}}).Results[0].Err
}

func (s *story) sender(id cluster.BrokerID) cluster.Sender {
	return cluster.Sender{Broker: id, BrokerEpoch: s.c.Node(id).Epoch()}
}

// proposal is what the partition's leader would send to ask for this ISR.
func (s *story) proposal(name string, isr ...cluster.BrokerID) *cluster.AlterPartitionRequest {
	s.Helper()
	tp := partition(name)
	t := s.describe(tp.Topic).Topics[0]
	p := t.Partitions[tp.Partition]
	change := cluster.ISRChange{TopicID: t.ID, Partition: p.ID, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch}
	for _, id := range isr {
		change.ISR = append(change.ISR, cluster.ISRMember{ID: id, Epoch: cluster.UnknownBrokerEpoch})
	}
	return &cluster.AlterPartitionRequest{Sender: s.sender(p.Leader), Changes: []cluster.ISRChange{change}}
}

func isA[R cluster.Request](req cluster.Request) bool {
	_, ok := req.(R)
	return ok
}

// touches reports whether a transaction writes at or under a path.
func touches(ops []coord.Op, path string) bool {
	return slices.ContainsFunc(ops, func(op coord.Op) bool {
		return op.Kind != coord.OpCheck && (op.Path == path || strings.HasPrefix(op.Path, path+"/"))
	})
}

// trap springs once, on a node's next write at or under a path. It returns a
// function that waits for that.
func (s *story) trap(id cluster.BrokerID, path string, spring func() Fate) (await func()) {
	sprung := make(chan struct{})
	var once sync.Once
	s.c.InterceptWrites(func(writer cluster.BrokerID, ops []coord.Op) (fate Fate) {
		if writer == id && touches(ops, path) {
			once.Do(func() {
				fate = spring()
				close(sprung)
			})
		}
		return fate
	})
	return func() {
		s.Helper()
		s.until(fmt.Sprintf("node %d writes %s", id, path), func() bool { return closed(sprung) })
	}
}

// pausing is a trap that stops a node with its write in hand.
func (s *story) pausing(id cluster.BrokerID, fate Fate) func() Fate {
	return func() Fate {
		_ = s.c.Pause(id) // it is running, since it writes
		return fate
	}
}

// history is what the nodes have written and served.
type history struct {
	mu     sync.Mutex
	writes []write
	calls  []served
}

type write struct {
	by cluster.BrokerID
	coord.Op
}

type served struct {
	by   cluster.BrokerID
	req  cluster.Request
	resp cluster.Response
	err  error
}

func (h *history) follow(c *Cluster) {
	c.world.ObserveWrites(func(id cluster.BrokerID, ops []coord.Op, _ []coord.Result) {
		h.mu.Lock()
		defer h.mu.Unlock()
		for _, op := range ops {
			if op.Data = slices.Clone(op.Data); op.Kind != coord.OpCheck {
				h.writes = append(h.writes, write{id, op})
			}
		}
	})
	c.world.ObserveCalls(func(id cluster.BrokerID, req cluster.Request, resp cluster.Response, err error) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.calls = append(h.calls, served{id, req, resp, err})
	})
}

// forget starts the history afresh.
func (h *history) forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.writes, h.calls = nil, nil
}

// written returns the stored writes to paths with this prefix.
func (h *history) written(prefix string) []write {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(h.writes), func(w write) bool { return !strings.HasPrefix(w.Path, prefix) })
}

func (w write) GoString() string { return fmt.Sprintf("node %d: %v %s", w.by, w.Op, w.Data) }
func (w write) String() string   { return w.GoString() }

// expectServed waits until some node has served a request that matches.
func (s *story) expectServed(what string, match func(served) bool) {
	s.Helper()
	s.ok(s.c.Await(s.ctx, func(context.Context) error {
		s.history.mu.Lock()
		defer s.history.mu.Unlock()
		if !slices.ContainsFunc(s.history.calls, match) {
			return fmt.Errorf("not yet seen: %s", what)
		}
		return nil
	}))
}
