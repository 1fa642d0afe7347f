//go:build interop

package bench

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/kafkawire"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/measure"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/interop/kafkatest"
)

const (
	brokerCount, replicaCount, topicSize = 5, 3, 100

	patience = 10 * time.Minute
	// callPatience is shorter: Kafka may hold the answer to a finished election until the timeout.
	callPatience = 2 * time.Minute
)

// rig is five of Regent's data-less brokers, in this process, under a controller and its standby.
type rig struct {
	t       testing.TB
	store   *coord.Store
	session *coord.Session
	line    measure.Line
	brokers map[cluster.BrokerID]*regent.Node
	// ended is when a broker last asked the store to end its session.
	ended atomic.Pointer[time.Time]

	active, standby candidate
	emptyHeap       map[candidate]float64
	topics          []cluster.Topic // as planned
	// handler is the brokers' service.
	handler broker.Handler
	// stored compares the brokers' states with the store's.
	stored func(agreed []cluster.Topic) error
}

func newRig(t testing.TB, store *coord.Store, active, standby candidate) *rig {
	r := &rig{t: t, store: store, active: active, standby: standby, handler: broker.Dataless{}}
	r.stored = r.checkNodes
	return r.start()
}

func (r *rig) start() *rig {
	t, active, standby := r.t, r.active, r.standby
	r.session, r.brokers = connect(t, r.store), map[cluster.BrokerID]*regent.Node{}
	active.start()
	r.awaitController()
	standby.start()
	t.Cleanup(r.stopBrokers)
	r.startBrokers()
	r.emptyHeap = map[candidate]float64{active: active.heap(), standby: standby.heap()}
	return r
}

func connect(t testing.TB, store *coord.Store) *coord.Session {
	s, err := store.Connect(t.Context(), coord.SessionConfig{Timeout: sessionTimeout})
	require.NoError(t, err)
	return s
}

func regentRig(t testing.TB, server *testserver.Server) *rig {
	root := server.FreshRoot()
	node := func(id cluster.BrokerID) candidate {
		return &regentNode{t: t, child: child{
			ID: id, Kind: server.Kind(), Servers: server.Addrs(), Root: root, Listen: testserver.FreeAddr(t), Probe: testserver.FreeAddr(t),
		}}
	}
	return newRig(t, server.OpenAt(t, root), node(100), node(101))
}

func memoryStore(t testing.TB) *coord.Store {
	store := memory.New()
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func memoryRig(t testing.TB) *rig {
	store := memoryStore(t)
	return newRig(t, store, &localNode{t: t, id: 100, store: store}, &localNode{t: t, id: 101, store: store})
}

func kafkaRig(t testing.TB, zk *testserver.Server) *rig {
	settings := map[string]string{
		"zookeeper.session.timeout.ms": fmt.Sprint(kafkaSession.Milliseconds()),
		// Kafka's own numbers of threads, not those for a small machine.
		"num.network.threads": "", "num.io.threads": "", "background.threads": "",
	}
	for setting := range strings.FieldsSeq(*kafkaSettings) {
		key, value, _ := strings.Cut(setting, "=")
		settings[key] = value
	}
	c := kafkatest.NewCluster(t, kafkatest.Options{ZooKeeper: zk, JVM: strings.Fields(*kafkaJVM), LogLevel: "WARN", Settings: settings})
	return newRig(t, c.Store, &kafkaNode{t: t, Broker: c.NewBroker(100, nil)}, &kafkaNode{t: t, Broker: c.NewBroker(101, nil)})
}

// plan returns topics whose replicas go round the brokers, with their first states.
func plan(partitions int) []cluster.Topic {
	var rings [brokerCount][]cluster.BrokerID
	for i := range rings {
		for j := range replicaCount {
			rings[i] = append(rings[i], cluster.BrokerID(1+(i+j)%brokerCount))
		}
	}
	topics := make([]cluster.Topic, partitions/topicSize)
	for i := range topics {
		topics[i] = cluster.Topic{Name: fmt.Sprintf("topic-%05d", i), Partitions: make([]cluster.Partition, topicSize)}
		for j := range topicSize {
			ring := rings[j%brokerCount]
			topics[i].Partitions[j] = cluster.Partition{
				ID: cluster.PartitionID(j), Assignment: cluster.Assignment{Replicas: ring},
				PartitionState: cluster.PartitionState{Leader: ring[0], ISR: ring, ControllerEpoch: 1},
			}
		}
	}
	return topics
}

func (r *rig) startBrokers() {
	for id := range cluster.BrokerID(brokerCount) {
		r.startBroker(id + 1)
	}
	r.settle()
}

func (r *rig) startBroker(id cluster.BrokerID) {
	store := onEnd(r.store, func(ctx context.Context, conn coord.Conn) error {
		r.ended.Store(new(time.Now()))
		return conn.End(ctx)
	})
	handler := r.handler
	if r.line.AtHandler {
		handler = r.line.Handler(id, handler)
	}
	node, err := regent.Start(r.t.Context(), store, regent.Config{
		ID: id, Listen: "127.0.0.1:0", Role: regent.RoleBroker, SessionTimeout: sessionTimeout, FailAfter: regent.DefaultFailAfter, Logger: logger(id),
		Transport: r.line.Transport(id, kafkawire.New(kafkawire.Config{})), Handler: handler,
	})
	require.NoError(r.t, err)
	r.brokers[id] = node
}

// kill returns the moment at which the store was told that the broker's session is over.
func (r *rig) kill(id cluster.BrokerID) time.Time {
	require.NoError(r.t, r.brokers[id].Close())
	delete(r.brokers, id)
	return *r.ended.Load()
}

func (r *rig) stopBrokers() {
	for id, node := range r.brokers {
		_ = node.Close() // a registration that stays fails the next start
		delete(r.brokers, id)
	}
}

// live lists the running brokers.
func (r *rig) live(except ...cluster.BrokerID) []cluster.BrokerID {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.brokers)), func(id cluster.BrokerID) bool { return slices.Contains(except, id) })
}

func call[R cluster.Response](r *rig, req cluster.RequestFor[R]) (resp R, err error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), callPatience)
	defer cancel()
	conn, err := kafkawire.New(kafkawire.Config{}).Dial(ctx, r.active.address())
	if err != nil {
		return resp, err
	}
	defer func() { _ = conn.Close() }()
	return cluster.Call(ctx, conn, req)
}

// awaitController asks a question that either controller answers from its queue of
// events, and so after all that came before.
func (r *rig) awaitController() {
	kafkatest.Await(r.t, "the controller answers", func() error {
		_, err := call(r, &cluster.ListReassignmentsRequest{Partitions: []cluster.TopicPartition{}})
		return err
	})
}

// settle waits until every broker knows who is up, and the controller has finished with that.
func (r *rig) settle() {
	kafkatest.Await(r.t, "the brokers know of each other", func() error {
		for at, node := range r.brokers {
			for id := cluster.BrokerID(1); id <= brokerCount; id++ {
				known, listed := node.Broker(id)
				if up := r.brokers[id]; listed != (up != nil) || listed && known.Endpoints[0].Address() != up.Address() {
					return fmt.Errorf("broker %d is wrong about broker %d", at, id)
				}
			}
		}
		return nil
	})
	r.awaitController()
}

// reset empties the cluster, while the standby is halted. Deleting topics by request would take Kafka minutes, so their
// nodes are removed and the controller is elected again, which makes it forget them.
func (r *rig) reset() {
	r.requireNoFailures()
	commit(r.t, r.session, removal(r.topics)...)
	r.topics = nil
	r.awaitController()
	commit(r.t, r.session, coord.Delete(layout.Controller, coord.AnyVersion))
	kafkatest.Await(r.t, "there is a new claim", func() error {
		_, err := r.session.Get(r.t.Context(), layout.Controller)
		return err
	})
	r.awaitController()
	r.stopBrokers()
}

// requireNoFailures fails if the detector has ever stored a failure, since that makes the folder.
// These runs end every session themselves, so it would have been about a healthy node.
func (r *rig) requireNoFailures() {
	_, err := r.session.Get(r.t.Context(), layout.Failures)
	require.ErrorIs(r.t, err, coord.ErrNoNode, "a healthy node was found unreachable")
}

// prepare starts whatever reset has stopped.
func (r *rig) prepare() {
	if len(r.brokers) > 0 {
		return
	}
	r.standby.start()
	kafkatest.Await(r.t, "the standby has registered", func() error {
		_, err := r.session.Get(r.t.Context(), r.standby.registration())
		return err
	})
	r.startBrokers()
}

func removal(topics []cluster.Topic) (ops []coord.Op) {
	remove := func(path string) { ops = append(ops, coord.Delete(path, coord.AnyVersion)) }
	for _, t := range topics {
		for _, p := range t.Partitions {
			remove(layout.StatePath(t.Name, p.ID))
			remove(layout.PartitionPath(t.Name, p.ID))
		}
		remove(layout.PartitionsPath(t.Name))
		remove(layout.TopicPath(t.Name))
	}
	return ops
}

func commit(t testing.TB, s *coord.Session, ops ...coord.Op) {
	require.NoError(t, commitAll(t.Context(), s, ops))
}

// commitAll sends full transactions, one after the other.
func commitAll(ctx context.Context, s *coord.Session, ops []coord.Op) error {
	for limits := s.Limits(); len(ops) > 0; {
		n := max(1, limits.Fit(ops))
		if _, err := s.Commit(ctx, ops[:n]...); err != nil {
			return err
		}
		ops = ops[n:]
	}
	return nil
}

type goal = func(topic string, p *cluster.Partition) bool

// short returns the partitions that have yet to reach a goal.
func (r *rig) short(reached goal) (topics []cluster.Topic) {
	witness := r.brokers[r.live()[0]]
	for _, t := range r.topics {
		topics = append(topics, measure.Short(witness.Metadata(t.Name).Topics, reached)...)
	}
	return topics
}

// check returns an error unless every partition has reached the goal, all brokers agree on
// it, and the store does too.
func (r *rig) check(reached goal) error {
	live := r.live()
	agreed := make([]cluster.Topic, len(r.topics))
	for n, planned := range r.topics {
		for _, id := range live {
			known := r.brokers[id].Metadata(planned.Name).Topics
			if len(known) != 1 || len(known[0].Partitions) != len(planned.Partitions) {
				return fmt.Errorf("broker %d lacks partitions of %s", id, planned.Name)
			}
			if id == live[0] {
				agreed[n] = known[0]
			}
			for i := range known[0].Partitions {
				p, first := &known[0].Partitions[i], &agreed[n].Partitions[i]
				if !reached(planned.Name, p) || !sameState(p.PartitionState, first.PartitionState) || !slices.Equal(p.Replicas, planned.Partitions[i].Replicas) {
					return fmt.Errorf("broker %d has %+v in %s, and broker %d has %+v", id, *p, planned.Name, live[0], *first)
				}
			}
		}
		for _, p := range agreed[n].Partitions {
			tp := cluster.TopicPartition{Topic: planned.Name, Partition: p.ID}
			if r.brokers[p.Leader] == nil {
				return fmt.Errorf("%v has no live leader", tp)
			}
			if role, _ := r.brokers[p.Leader].Role(tp); role.Leader != p.Leader || role.LeaderEpoch != p.LeaderEpoch {
				return fmt.Errorf("the leader of %v has the role %+v", tp, role)
			}
		}
	}
	return r.stored(agreed)
}

// checkNodes looks at the nodes of Kafka's layout: at every state's version, and at the text of about 1,000.
func (r *rig) checkNodes(agreed []cluster.Topic) error {
	var versions []coord.Op
	var paths []string
	var states []cluster.PartitionState
	stride := len(r.topics)*topicSize/1000 | 1
	for _, t := range agreed {
		for _, p := range t.Partitions {
			path := layout.StatePath(t.Name, p.ID)
			if versions = append(versions, coord.Check(path, coord.Version(p.PartitionEpoch))); len(versions)%stride == 0 {
				paths, states = append(paths, path), append(states, p.PartitionState)
			}
		}
	}
	nodes, err := r.session.GetMany(r.t.Context(), paths)
	for i, node := range nodes {
		if stored, _, err := layout.DecodeState(node); err != nil || !sameState(stored, states[i]) {
			return errors.Join(fmt.Errorf("%s holds %s, and the brokers have %+v", paths[i], node.Data, states[i]), err)
		}
	}
	return errors.Join(err, commitAll(r.t.Context(), r.session, versions))
}

func sameState(a, b cluster.PartitionState) bool {
	return a.Leader == b.Leader && a.LeaderEpoch == b.LeaderEpoch && a.PartitionEpoch == b.PartitionEpoch && slices.Equal(a.ISR, b.ISR)
}
