package client_test

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/controller"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/kafkawire"
)

const patience = time.Minute

type ids = []cluster.BrokerID

// rig is brokers 1 to 3 over TCP, of which 1 is the controller, and a client
// whose calls a test can intercept.
type rig struct {
	*client.Client
	t      *testing.T
	server *memory.Server
	nodes  map[cluster.BrokerID]*regent.Node
	// held keeps followers out of the ISR.
	held      atomic.Bool
	intercept atomic.Pointer[interceptor]
}

// interceptor stands in for a call, which send makes.
type interceptor func(ctx context.Context, send func() (cluster.Response, error)) (cluster.Response, error)

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, server: memory.NewServer(), nodes: map[cluster.BrokerID]*regent.Node{}}
	r.start(1)
	r.Client = r.connect(client.Config{Timeout: patience, ElectionWait: patience})
	r.eventually(func(c *assert.CollectT, s *client.Status) { assert.EqualValues(c, 1, s.Controller) })
	r.start(2)
	r.start(3)
	r.eventually(func(c *assert.CollectT, _ *client.Status) { assert.Len(c, r.nodes[3].Metadata().Brokers, 3) })
	return r
}

func (r *rig) store() *coord.Store {
	store := r.server.Store()
	r.t.Cleanup(func() { _ = store.Close() })
	return store
}

func (r *rig) connect(cfg client.Config) *client.Client {
	cfg.Transport = tappedTransport{kafkawire.New(kafkawire.Config{}), r}
	c, err := client.Connect(r.t.Context(), r.store(), cfg)
	require.NoError(r.t, err)
	return c
}

func (r *rig) start(id cluster.BrokerID) { r.startAs(id, regent.RoleBoth) }

func (r *rig) startAs(id cluster.BrokerID, role regent.Role) {
	node, err := regent.Start(r.t.Context(), r.store(), regent.Config{
		ID: id, Role: role, Listen: "127.0.0.1:0", ServiceAddress: fmt.Sprintf("service-%d:80", id), SessionTimeout: patience,
		Controller: controller.Options{DisableAutoRebalance: true},
		Handler:    &broker.Dataless{Admit: func(cluster.TopicPartition, cluster.BrokerID) bool { return !r.held.Load() }},
	})
	require.NoError(r.t, err)
	r.nodes[id] = node
	r.t.Cleanup(func() { _ = node.Close() })
}

func (r *rig) stop(id cluster.BrokerID) { require.NoError(r.t, r.nodes[id].Close()) }

func (r *rig) create(name string, assignment ...ids) {
	_, err := r.CreateTopic(r.t.Context(), cluster.NewTopic{Name: name, Assignment: assignment})
	require.NoError(r.t, err)
}

func (r *rig) eventually(check func(*assert.CollectT, *client.Status)) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(c *assert.CollectT) {
		s, err := r.Status(r.t.Context())
		require.NoError(c, err)
		check(c, s)
	}, patience, 10*time.Millisecond)
}

// once intercepts the next call only.
func (r *rig) once(i interceptor) { r.intercept.Store(&i) }

// losingReply runs work while the reply to its first call is lost.
func (r *rig) losingReply(work func()) {
	r.once(func(_ context.Context, send func() (cluster.Response, error)) (cluster.Response, error) {
		_, err := send()
		assert.NoError(r.t, err)
		return nil, io.ErrUnexpectedEOF
	})
	work()
	require.Nil(r.t, r.intercept.Load(), "no call was made")
}

type tappedTransport struct {
	cluster.Transport
	rig *rig
}

func (t tappedTransport) Dial(ctx context.Context, address string) (cluster.Conn, error) {
	conn, err := t.Transport.Dial(ctx, address)
	return tappedConn{conn, t.rig}, err
}

type tappedConn struct {
	cluster.Conn
	rig *rig
}

func (c tappedConn) Call(ctx context.Context, req cluster.Request) (cluster.Response, error) {
	send := func() (cluster.Response, error) { return c.Conn.Call(ctx, req) }
	if i := c.rig.intercept.Swap(nil); i != nil {
		return (*i)(ctx, send)
	}
	return send()
}

func tp(partition cluster.PartitionID) cluster.TopicPartition {
	return cluster.TopicPartition{Topic: "t", Partition: partition}
}

func move(partition cluster.PartitionID, replicas ...cluster.BrokerID) cluster.Move {
	return cluster.Move{TopicPartition: tp(partition), Replicas: replicas}
}
