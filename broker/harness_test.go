package broker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/metastore"
)

const sessionTimeout = 6 * time.Second

type ids = []cluster.BrokerID

var (
	idA = cluster.TopicID{0: 'a'}
	idB = cluster.TopicID{0: 'b'}
	t0  = cluster.TopicPartition{Topic: "t"}
	t1  = cluster.TopicPartition{Topic: "t", Partition: 1}
)

// world is a store and a controller that the test plays by hand, around broker 1.
type world struct {
	*broker.Broker
	t          testing.TB
	ctx        context.Context
	server     *memory.Server
	store      *coord.Store
	admin      *coord.Session
	clusterID  string
	controller *fakeController
	service    *service
	logs       lockedBuffer
	epoch      cluster.ControllerEpoch
	conn       uint64
	peers      []cluster.Broker
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) { test(t, newWorld(t)) })
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, ctx: t.Context(), server: memory.NewServer(), controller: &fakeController{}, service: &service{}, conn: 1}
	store := w.server.Store()
	t.Cleanup(func() { _ = store.Close() })
	w.store = store
	w.admin = w.connect(time.Hour)
	var err error
	w.clusterID, err = metastore.On(w.admin).Ensure(w.ctx, bytes.NewReader(bytes.Repeat([]byte{7}, 64)))
	require.NoError(t, err)
	w.peers = []cluster.Broker{described(1), described(2), described(3)}
	w.elect(9)
	return w
}

func described(id cluster.BrokerID) cluster.Broker {
	return cluster.Broker{ID: id, Epoch: cluster.BrokerEpoch(id) * 100, Endpoints: []cluster.Endpoint{
		{Listener: cluster.DefaultListener, Protocol: "PLAINTEXT", Host: fmt.Sprintf("node%d", id), Port: 1},
	}}
}

func (w *world) connect(timeout time.Duration) *coord.Session {
	s, err := w.store.Connect(w.ctx, coord.SessionConfig{Timeout: timeout})
	require.NoError(w.t, err)
	return s
}

// elect makes id the controller, at the next epoch.
func (w *world) elect(id cluster.BrokerID) {
	require.NoError(w.t, w.admin.DeleteTree(w.ctx, layout.Controller))
	claim := layout.EncodeClaim(layout.Claim{Broker: id, Endpoints: described(id).Endpoints}, time.Now())
	fence, _, err := layout.Counter().Advance(w.ctx, w.admin, 0, coord.CreateEphemeral(layout.Controller, claim))
	require.NoError(w.t, err)
	w.epoch = cluster.ControllerEpoch(fence.Epoch)
}

func (w *world) launch(tweaks ...func(*broker.Config)) (*broker.Broker, error) {
	sessions, err := w.store.Keep(w.ctx, coord.SessionConfig{Timeout: sessionTimeout})
	require.NoError(w.t, err)
	cfg := broker.Config{
		Self: described(1), Sessions: sessions, Transport: w.controller, Handler: w.service,
		Logger: hclog.New(&hclog.LoggerOptions{Output: &w.logs}),
	}
	for _, tweak := range tweaks {
		tweak(&cfg)
	}
	b, err := broker.Start(w.ctx, cfg)
	if err == nil {
		w.t.Cleanup(func() { _ = b.Close() })
	}
	return b, err
}

func (w *world) start(tweaks ...func(*broker.Config)) {
	var err error
	w.Broker, err = w.launch(tweaks...)
	require.NoError(w.t, err)
	synctest.Wait()
}

func handledBy(h broker.Handler) func(*broker.Config) {
	return func(c *broker.Config) { c.Handler = h }
}

func (w *world) holding(replicas ...broker.Replica) func(*broker.Config) {
	return func(c *broker.Config) { c.ClusterID, c.Replicas = w.clusterID, replicas }
}

func (w *world) control() cluster.Control {
	return cluster.Control{Controller: 9, ControllerEpoch: w.epoch, BrokerEpoch: w.Epoch()}
}

// send returns once the broker has done all that it can do without time passing.
func (w *world) send(req cluster.Request) (cluster.Response, error) {
	defer synctest.Wait()
	return w.Serve(w.ctx, cluster.Peer{Conn: w.conn}, req)
}

func (w *world) must(req cluster.Request) cluster.Response {
	w.t.Helper()
	resp, err := w.send(req)
	require.NoError(w.t, err)
	return resp
}

func (w *world) metadata(topics ...cluster.Topic) {
	w.must(&cluster.UpdateMetadataRequest{Control: w.control(), Brokers: w.peers, Topics: topics})
}

func (w *world) roles(topics ...cluster.Topic) []cluster.Code {
	return codes(w.must(&cluster.LeaderAndISRRequest{Control: w.control(), Topics: topics}).(*cluster.LeaderAndISRResponse).Refused)
}

func (w *world) completeRoles(topics ...cluster.Topic) []cluster.Code {
	return codes(w.must(&cluster.LeaderAndISRRequest{Control: w.control(), Complete: true, Topics: topics}).(*cluster.LeaderAndISRResponse).Refused)
}

// tell sends metadata and then roles, as a controller does.
func (w *world) tell(topics ...cluster.Topic) {
	w.metadata(topics...)
	require.Empty(w.t, w.roles(topics...))
}

func (w *world) stop(stops ...cluster.ReplicaStop) []cluster.Code {
	return codes(w.must(&cluster.StopReplicaRequest{Control: w.control(), Replicas: stops}).(*cluster.StopReplicaResponse).Refused)
}

func deletionOf(tp cluster.TopicPartition, id cluster.TopicID) cluster.ReplicaStop {
	return cluster.ReplicaStop{TopicPartition: tp, TopicID: id, LeaderEpoch: cluster.DeletingLeaderEpoch, Delete: true}
}

func codes(results []cluster.PartitionResult) (all []cluster.Code) {
	for _, r := range results {
		all = append(all, cluster.CodeOf(r.Err))
	}
	return all
}

func (w *world) put(path string, data []byte) {
	require.NoError(w.t, w.admin.EnsurePath(w.ctx, path))
	_, err := w.admin.Commit(w.ctx, coord.Set(path, data, coord.AnyVersion))
	require.NoError(w.t, err)
}

func (w *world) storeTopic(name string, id cluster.TopicID, replicas ...ids) {
	stored := layout.Topic{ID: id}
	for _, list := range replicas {
		stored.Partitions = append(stored.Partitions, cluster.Assignment{Replicas: list})
	}
	w.put(layout.TopicPath(name), layout.EncodeTopic(stored))
}

func (w *world) node(path string) coord.Node {
	nodes, err := w.admin.GetMany(w.ctx, []string{path})
	require.NoError(w.t, err)
	return nodes[0]
}

func (w *world) children(path string) []string {
	names, err := w.admin.Children(w.ctx, path)
	require.NoError(w.t, err)
	return names
}

func (w *world) role(tp cluster.TopicPartition) broker.Role {
	role, ok := w.Role(tp)
	require.True(w.t, ok, "no role in %v", tp)
	return role
}

// pass lets virtual time go by.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// part is a partition on brokers 1, 2 and 3, whose partition epoch starts out
// equal to its leader epoch.
func part(id cluster.PartitionID, leader cluster.BrokerID, epoch cluster.LeaderEpoch, isr ...cluster.BrokerID) cluster.Partition {
	return cluster.Partition{
		ID: id, Assignment: cluster.Assignment{Replicas: ids{1, 2, 3}},
		PartitionState: cluster.PartitionState{Leader: leader, LeaderEpoch: epoch, PartitionEpoch: cluster.PartitionEpoch(epoch), ISR: isr},
	}
}

func topic(id cluster.TopicID, partitions ...cluster.Partition) cluster.Topic {
	return cluster.Topic{Name: "t", ID: id, Partitions: partitions}
}

// service records what its handler is told.
type service struct {
	mu      sync.Mutex
	lines   []string
	changes []*broker.Change
	updates []broker.Update
	also    func(broker.Update)
}

func (s *service) Handle(_ context.Context, u broker.Update) {
	s.mu.Lock()
	s.updates = append(s.updates, u)
	for _, c := range u.Changes {
		s.lines = append(s.lines, fmt.Sprintf("%v %v/%c@%d", c.Kind, c.TopicPartition, max(c.TopicID[0], '0'), c.LeaderEpoch))
		s.changes = append(s.changes, c)
	}
	also := s.also
	s.mu.Unlock()
	if also != nil {
		also(u)
	}
}

// told returns the changes since the last call, as "kind partition/id@epoch".
func (s *service) told() []string { return drain(&s.mu, &s.lines) }

func (s *service) settings() (all []broker.EntitySettings) {
	for _, u := range drain(&s.mu, &s.updates) {
		all = append(all, u.Settings...)
	}
	return all
}

func (s *service) last() *broker.Change {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changes[len(s.changes)-1]
}

func (s *service) on(also func(broker.Update)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.also = also
}

// postpone leaves each change of the kind open, and returns what finishes them.
func (s *service) postpone(kind broker.Kind) chan func(error) {
	open := make(chan func(error), 16)
	s.on(func(u broker.Update) {
		for _, c := range u.Changes {
			if c.Kind == kind {
				open <- c.Later()
			}
		}
	})
	return open
}

func drain[T any](mu *sync.Mutex, list *[]T) (taken []T) {
	mu.Lock()
	defer mu.Unlock()
	taken, *list = *list, nil
	return taken
}

var errBroken = errors.New("connection broken")

type answer func(ctx context.Context, address string, req cluster.Request) (cluster.Response, error)

// fakeController is a transport on which every address answers by the script.
type fakeController struct {
	mu     sync.Mutex
	script answer
	asked  []cluster.Request
}

func (c *fakeController) answers(script answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.script = script
}

func (c *fakeController) answersISR(each func(cluster.ISRChange) cluster.ISRResult) {
	c.answers(func(_ context.Context, _ string, req cluster.Request) (cluster.Response, error) {
		resp := &cluster.AlterPartitionResponse{}
		for _, change := range req.(*cluster.AlterPartitionRequest).Changes {
			resp.Results = append(resp.Results, each(change))
		}
		return resp, nil
	})
}

func accept(c cluster.ISRChange) cluster.ISRResult {
	state := cluster.PartitionState{Leader: 1, LeaderEpoch: c.LeaderEpoch, PartitionEpoch: c.PartitionEpoch + 1, Recovering: c.Recovering}
	for _, member := range c.ISR {
		state.ISR = append(state.ISR, member.ID)
	}
	return cluster.ISRResult{State: state}
}

func refuse(code cluster.Code) func(cluster.ISRChange) cluster.ISRResult {
	return func(cluster.ISRChange) cluster.ISRResult { return cluster.ISRResult{Err: code} }
}

func (c *fakeController) requests() []cluster.Request { return drain(&c.mu, &c.asked) }

func (c *fakeController) isrChanges() (all []cluster.ISRChange) {
	for _, req := range c.requests() {
		all = slices.Concat(all, req.(*cluster.AlterPartitionRequest).Changes)
	}
	return all
}

func (*fakeController) Listen(string) (cluster.Listener, error) { return nil, errors.ErrUnsupported }

func (c *fakeController) Dial(_ context.Context, address string) (cluster.Conn, error) {
	return fakeConn{c, address}, nil
}

// chunking is a transport that carries chunks and quarantined partitions.
type chunking struct{ cluster.Transport }

func (chunking) Carries(f cluster.Feature) bool { return f == cluster.FeatureChunks }

func withChunks(c *broker.Config) { c.Transport = chunking{c.Transport} }

type fakeConn struct {
	to      *fakeController
	address string
}

func (c fakeConn) Call(ctx context.Context, req cluster.Request) (cluster.Response, error) {
	c.to.mu.Lock()
	c.to.asked = append(c.to.asked, req)
	script := c.to.script
	c.to.mu.Unlock()
	if script == nil {
		return nil, errBroken
	}
	return script(ctx, c.address, req)
}

func (fakeConn) Close() error { return nil }

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// pending is a call that runs beside the test.
type pending chan error

func begin(call func() error) pending {
	done := make(pending, 1)
	go func() { done <- call() }()
	synctest.Wait()
	return done
}

func (p pending) waiting() bool {
	synctest.Wait()
	return len(p) == 0
}

// lagging makes the sessions that are opened from now on read like those of a
// server that is behind: the given nodes seem missing until the next transaction
// after fallBehind.
func (w *world) lagging(paths ...string) (fallBehind func()) {
	d := &laggingDriver{hidden: paths}
	w.store = w.store.Wrap(func(inner coord.Driver) coord.Driver { d.Driver = inner; return d })
	return func() { d.set(true) }
}

type laggingDriver struct {
	coord.Driver
	hidden []string
	mu     sync.Mutex
	behind bool
}

func (d *laggingDriver) set(behind bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.behind = behind
}

func (d *laggingDriver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	return laggingConn{conn, d}, err
}

type laggingConn struct {
	coord.Conn
	d *laggingDriver
}

func (c laggingConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	c.d.set(false)
	return c.Conn.Commit(ctx, ops)
}

func (c laggingConn) Get(ctx context.Context, paths []string) ([]coord.Node, error) {
	nodes, err := c.Conn.Get(ctx, paths)
	c.d.mu.Lock()
	defer c.d.mu.Unlock()
	for i := range nodes {
		if c.d.behind && slices.Contains(c.d.hidden, paths[i]) {
			nodes[i] = coord.Node{}
		}
	}
	return nodes, err
}
