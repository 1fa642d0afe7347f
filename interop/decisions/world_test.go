package decisions

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/controller"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/kafkawire"
	"github.com/regent/regent/interop/kafkatest"
)

const (
	controllerID cluster.BrokerID = 100
	// sentinel is a topic that no scenario sees; see flush.
	sentinel = "sentinel"
	timeout  = time.Minute
)

// candidate is a controller that holds no replicas.
type candidate interface {
	address() string
	// depose leaves the cluster without a controller until resume is called.
	depose(*world)
	resume(*world)
}

// world is where one scenario is played. Its brokers never change an ISR by themselves, so all
// that happens follows from the steps.
type world struct {
	t         *testing.T
	store     *coord.Store
	session   *coord.Session
	candidate candidate
	// prefix is put before the scenario's topic names, as Kafka's broker remembers earlier ones.
	prefix string

	nodes   map[cluster.BrokerID]*regent.Node
	drained map[cluster.BrokerID]bool
	deposed bool
	tree    tree
}

func newWorld(t *testing.T, store *coord.Store, c candidate, prefix string) *world {
	session, err := store.Connect(t.Context(), coord.SessionConfig{Timeout: timeout})
	require.NoError(t, err)
	w := &world{
		t: t, store: store, session: session, candidate: c, prefix: prefix,
		nodes: map[cluster.BrokerID]*regent.Node{}, drained: map[cluster.BrokerID]bool{}, tree: tree{},
	}
	t.Cleanup(func() {
		for _, n := range w.nodes {
			_ = n.Close()
		}
		_ = session.Close(context.Background())
	})
	if !w.read(topics + "/" + sentinel)[0].Exists {
		require.NoError(t, session.EnsurePath(t.Context(), topics))
		w.commit(
			coord.Create(topics+"/"+sentinel, []byte(`{"version":3,"topic_id":"c2VudGluZWxzZW50aW5lbA","partitions":{"0":[999]}}`)),
			coord.Create(topics+"/"+sentinel+"/partitions", nil),
			coord.Create(topics+"/"+sentinel+"/partitions/0", nil),
			coord.Create(statePath(sentinel, "0"), []byte(`{"version":1,"leader":-1,"leader_epoch":0,"controller_epoch":1,"isr":[999]}`)))
	}
	c.resume(w)
	w.awaitController()
	return w
}

func (w *world) commit(ops ...coord.Op) []coord.Result {
	results, err := w.session.Commit(w.t.Context(), ops...)
	require.NoError(w.t, err)
	return results
}

func (w *world) remove(paths ...string) {
	var ops []coord.Op
	for i, node := range w.read(paths...) {
		ops = append(ops, coord.Delete(paths[i], node.Version))
	}
	w.commit(ops...)
}

func (w *world) live() ids { return slices.Sorted(maps.Keys(w.nodes)) }

// governing asks a question that only the active controller answers.
func (w *world) governing() error {
	_, err := kafkatest.Call(w.t.Context(), w.candidate.address(), &cluster.ListReassignmentsRequest{})
	return err
}

func (w *world) awaitController() {
	kafkatest.Await(w.t, "there is a controller", func() error {
		if !w.read("/controller")[0].Exists {
			return errors.New("there is no claim")
		}
		return w.governing()
	})
}

func (w *world) start(id cluster.BrokerID) {
	n, err := regent.Start(w.t.Context(), w.store, regent.Config{
		ID: id, Listen: "127.0.0.1:0", Role: regent.RoleBroker, SessionTimeout: timeout,
		Handler:   broker.HandlerFunc(func(context.Context, broker.Update) {}),
		Transport: promptTransport{kafkawire.New(kafkawire.Config{})},
	})
	require.NoError(w.t, err)
	w.nodes[id] = n
}

func (w *world) kill(id cluster.BrokerID) {
	require.NoError(w.t, w.nodes[id].Close())
	delete(w.nodes, id)
	delete(w.drained, id)
}

// settle returns once two whole rounds through the controller and every broker have changed nothing.
func (w *world) settle() {
	if w.deposed {
		w.tree = w.snapshot()
		return
	}
	// Regent's duties take turns, so a change can be stored just after a round's notice has been
	// dealt with. Its roles are then sure to have arrived only two rounds later.
	for last, unchanged := tree(nil), 0; unchanged < 2; last = w.tree {
		w.flush()
		if w.tree, unchanged = w.snapshot(), unchanged+1; !maps.Equal(last, w.tree) {
			unchanged = 0
		}
	}
}

// flush rewrites the sentinel's state and announces that, as an older broker would. Once the
// notice is gone and every broker knows the new version, each controller has had a turn at all earlier
// events, and has sent what it had stored before.
func (w *world) flush() {
	state := statePath(sentinel, "0")
	var results []coord.Result
	kafkatest.Await(w.t, "the sentinel is rewritten", func() (err error) {
		node := w.read(state)[0]
		results, err = w.session.Commit(w.t.Context(), coord.Set(state, node.Data, node.Version),
			coord.CreateSequential("/isr_change_notification/isr_change_", []byte(`{"version":1,"partitions":[{"topic":"`+sentinel+`","partition":0}]}`)))
		return err
	})
	kafkatest.Await(w.t, "the controller and the brokers have caught up", func() error {
		for id, n := range w.nodes {
			p, err := n.Partition(cluster.TopicPartition{Topic: sentinel})
			if err != nil || p.PartitionEpoch < cluster.PartitionEpoch(results[0].Version) {
				return fmt.Errorf("broker %d has not heard of version %d: %+v, %w", id, results[0].Version, p, err)
			}
			var known ids
			for _, b := range n.Metadata(sentinel).Brokers {
				known = append(known, b.ID)
			}
			if !slices.Equal(known, append(w.live(), controllerID)) {
				return fmt.Errorf("broker %d knows of brokers %v", id, known)
			}
		}
		if w.read(results[1].Path)[0].Exists {
			return errors.New("the notice is still there")
		}
		return nil
	})
}

// promptTransport keeps a broker from answering that a deletion is still under way, which would
// leave the outcome to a timer in the controller.
type promptTransport struct{ cluster.Transport }

type promptListener struct{ cluster.Listener }

type promptServer struct{ cluster.Server }

func (t promptTransport) Listen(address string) (cluster.Listener, error) {
	l, err := t.Transport.Listen(address)
	return promptListener{l}, err
}

func (l promptListener) Serve(s cluster.Server) error { return l.Listener.Serve(promptServer{s}) }

func (s promptServer) Serve(ctx context.Context, from cluster.Peer, req cluster.Request) (cluster.Response, error) {
	for {
		resp, err := s.Server.Serve(ctx, from, req)
		stop, _ := resp.(*cluster.StopReplicaResponse)
		if stop == nil || ctx.Err() != nil ||
			!slices.ContainsFunc(stop.Refused, func(r cluster.PartitionResult) bool { return errors.Is(r.Err, cluster.ErrTimedOut) }) {
			return resp, err
		}
	}
}

// regentCandidate is Regent's controller.
type regentCandidate struct{ node *regent.Node }

func (o *regentCandidate) address() string { return o.node.Address() }

func (o *regentCandidate) depose(w *world) { require.NoError(w.t, o.node.Close()) }

func (o *regentCandidate) resume(w *world) {
	n, err := regent.Start(w.t.Context(), w.store, regent.Config{
		ID: controllerID, Listen: "127.0.0.1:0", Role: regent.RoleController, SessionTimeout: timeout,
		Controller: controller.Options{DisableAutoRebalance: true},
	})
	require.NoError(w.t, err)
	w.t.Cleanup(func() { _ = n.Close() })
	o.node = n
}
