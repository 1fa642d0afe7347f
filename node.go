package regent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/controller"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/detect"
	"github.com/regent/regent/internal/metastore"
	"github.com/regent/regent/internal/schema"
)

const (
	connectTimeout  = 8 * time.Second
	leaveTimeout    = 5 * time.Second
	shutdownTimeout = 30 * time.Second
)

// Node is one running member of a cluster. It is safe for concurrent use.
//
// Its [broker.Member] answers what a service asks: its roles, who leads a
// partition and at which address, metadata, settings and health. It also changes
// an ISR, and takes reports of failed replicas.
type Node struct {
	*broker.Member

	listener   cluster.Listener
	follower   *metastore.Follower
	sessions   *coord.Keeper
	broker     *broker.Broker
	controller *controller.Controller // nil with RoleBroker
	process    cluster.ProcessID
	// forClients is what [Node.Client] connects with.
	forClients client.Config
	// declarer is nil without Config.Topics. declared is closed when Start is done with it.
	declarer *declarer
	declared chan struct{}
	// patience, if set, says how long the service may take to finish; see [Node.Shutdown].
	patience atomic.Pointer[patience]
	// joined is closed once the broker and the controller exist. served has what the
	// listener ended with, and serving waits for that.
	joined  chan struct{}
	served  chan error
	serving sync.WaitGroup

	stop     context.CancelFunc
	done     chan struct{}
	err      error // set before done is closed
	closeErr error // likewise
}

type patience struct {
	ctx context.Context
	end context.CancelFunc
}

// Start binds the node's address, registers it in the store and, unless its role
// is [RoleBroker], has it run for controller. ctx bounds only the start. The store
// stays the caller's, to close after the node.
//
// A node that has crashed and comes back with the same StorageID takes its own id again
// at once. If the id or address is otherwise still registered, Start waits for that
// session to expire, and fails if it does not. A start that fails for that, a bad config, a
// taken port or another cluster's store has written nothing.
//
// Start creates the missing [Config.Topics]. If one must wait for more brokers or for a
// controller, it returns, and the node goes on trying.
func Start(ctx context.Context, store *coord.Store, cfg Config) (*Node, error) {
	if store == nil {
		return nil, errors.New("no store is given")
	}
	if err := cfg.validate(); err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	declared, err := schema.New(cfg.Schema, cfg.Controller.UncleanElection)
	if err != nil {
		return nil, fmt.Errorf("config: Schema: %w", err)
	}
	cfg = cfg.withDefaults()
	listener, err := cfg.Transport.Listen(cfg.Listen)
	if err != nil {
		return nil, err
	}
	n := &Node{listener: listener, joined: make(chan struct{}), served: make(chan error, 1), done: make(chan struct{}), declared: make(chan struct{})}
	n.forClients = client.Config{Transport: cfg.Transport, ListenerName: cfg.ListenerName, Logger: cfg.Logger.Named("client")}
	if err := n.join(ctx, store, cfg, declared); err != nil {
		_ = n.release() // the first error is the one to tell
		return nil, err
	}
	close(n.joined)
	running, stop := context.WithCancel(context.Background())
	n.stop = stop
	go n.run(running)
	if n.declarer != nil {
		if err := n.declarer.create(ctx, hclog.Info); err != nil {
			close(n.declared)
			return nil, errors.Join(err, n.Close())
		}
	}
	close(n.declared)
	return n, nil
}

func (n *Node) join(ctx context.Context, store *coord.Store, cfg Config, declared *schema.Schema) error {
	self, err := cfg.self(n.listener.Address())
	if err != nil {
		return err
	}
	// Heartbeats are answered from now on, so that nobody takes a slow start for silence.
	n.process = self.Process
	n.serving.Go(func() { n.served <- n.listener.Serve(router{n}) })

	connecting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	session := coord.SessionConfig{Timeout: cfg.SessionTimeout, Logger: cfg.Logger.Named("store")}
	n.follower = metastore.Follow(metastore.FollowerConfig{Store: store, Next: cfg.NextStore, Session: session})
	n.sessions, err = n.follower.Store().Keep(connecting, session)
	if err != nil {
		return err
	}
	if len(cfg.Topics) > 0 {
		admin, err := n.Client(connecting)
		if err != nil {
			return err
		}
		// A node that disagrees about a topic must not be given any of it.
		n.declarer = &declarer{admin: admin, missing: slices.Clone(cfg.Topics), log: cfg.Logger}
		if err := n.declarer.check(ctx); err != nil {
			return err
		}
	}
	n.broker, err = broker.Start(ctx, broker.Config{
		Self: self, Sessions: n.sessions, Transport: cfg.Transport, Handler: cfg.Handler,
		ClusterID: cfg.ClusterID, Layout: cfg.Layout, Replicas: cfg.Replicas, Schema: cfg.Schema, ValidateSettings: cfg.ValidateSettings,
		UncleanElection: cfg.Controller.UncleanElection, Random: cfg.Random, Logger: cfg.Logger.Named("broker"),
	})
	if err != nil {
		return err
	}
	n.Member = n.broker.Member
	if cfg.Role == RoleBroker {
		return nil
	}
	n.controller, err = controller.New(controller.Config{
		Options: cfg.Controller, Self: n.broker.Self(), Sessions: n.sessions, Transport: cfg.Transport,
		Random: cfg.Random, Logger: cfg.Logger.Named("controller"), ValidateSettings: declared.ForNewTopics(cfg.ValidateSettings),
		Hint: n.broker.Hint,
	})
	return err
}

func (n *Node) run(ctx context.Context) {
	defer close(n.done)
	var workers sync.WaitGroup
	workers.Go(func() { n.follower.Attend(ctx, n.sessions, n.broker.Self()) })
	if n.controller != nil {
		workers.Go(func() { n.controller.Run(ctx) })
	}
	conflict := make(chan error, 1)
	if n.declarer != nil {
		workers.Go(func() {
			<-n.declared
			if err := n.declarer.finish(ctx); err != nil {
				conflict <- err
			}
		})
	}

	select {
	case <-ctx.Done():
	case <-n.broker.Done():
		n.err = n.broker.Err()
	case n.err = <-conflict:
	case err := <-n.served:
		n.err = errors.Join(errors.New("the listener has stopped"), err)
	}
	n.stop()
	workers.Wait()
	n.closeErr = n.release()
}

// release ends whatever has been started. The service's roles end before the
// session does, and so before anyone else is given them. The listener goes last, since
// a closed port is taken for a crash.
func (n *Node) release() error {
	defer n.serving.Wait()
	defer func() { _ = n.listener.Close() }() // it may have failed already
	var err error
	if p := n.patience.Load(); p != nil {
		err = n.broker.Stop(p.ctx)
	} else if n.broker != nil {
		err = n.broker.Close()
	}
	if n.declarer != nil {
		n.declarer.close()
	}
	if n.sessions != nil {
		ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
		defer cancel()
		if closeErr := n.sessions.Close(ctx); closeErr != nil {
			err = errors.Join(err, fmt.Errorf("the registration stays until its session expires: %w", closeErr))
		}
	}
	if n.follower != nil {
		n.follower.Close()
	}
	return err
}

type router struct{ n *Node }

func (r router) Serve(ctx context.Context, from cluster.Peer, req cluster.Request) (cluster.Response, error) {
	if heartbeat, ok := req.(*cluster.HeartbeatRequest); ok {
		return detect.Answer(ctx, r.n.process, heartbeat), nil
	}
	if err := r.n.awaitJoined(ctx, req); err != nil {
		return nil, err
	}
	if req.Class().ForController() && r.n.controller != nil {
		return r.n.controller.Serve(ctx, from, req)
	}
	return r.n.broker.Serve(ctx, from, req)
}

// Address returns the host:port that the node advertises.
func (n *Node) Address() string { return n.broker.Self().Endpoints[0].Address() }

// Client connects to the node's cluster with the node's own store and identity, to create topics,
// change settings or route. ctx bounds only that. Close it before the node.
func (n *Node) Client(ctx context.Context) (*client.Client, error) {
	cfg := n.forClients
	store, next := n.follower.Stores()
	cfg.NextStore = next
	return client.Connect(ctx, store, cfg)
}

// ControllerStats describes this node's controller, which is inactive unless the
// node has been elected.
func (n *Node) ControllerStats() controller.Stats {
	if n.controller == nil {
		return controller.Stats{}
	}
	return n.controller.Stats()
}

// Shutdown has the node's leaderships and shards moved to other brokers, and closes
// the node once the service has finished with its roles. It returns the partitions
// that had nowhere to go, which are now offline.
//
// It waits for all that until ctx ends, or for 30 s if ctx has no deadline. If the handover
// fails, the node is closed all the same, and all that it still led is returned. On a
// node that has stopped, Shutdown does nothing.
func (n *Node) Shutdown(ctx context.Context) (stranded []cluster.TopicPartition, err error) {
	select {
	case <-n.broker.Done():
		<-n.done
		return nil, nil
	default:
	}
	deadline, given := ctx.Deadline()
	if !given {
		deadline = time.Now().Add(shutdownTimeout)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	stranded, err = n.broker.HandOver(ctx)
	n.patience.CompareAndSwap(nil, &patience{ctx, cancel})
	n.stop()
	<-n.done
	return stranded, errors.Join(err, n.closeErr)
}

// Close stops the node without a handover, and ends its registration, so that
// the controller treats it as dead at once. It waits at most 5 s for the handler
// to return, and as long for the store. It may be called again.
func (n *Node) Close() error {
	if p := n.patience.Load(); p != nil {
		p.end()
	}
	n.stop()
	<-n.done
	return n.closeErr
}

// Done is closed once the node has stopped, on request or by itself.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err says why the node stopped by itself: another process took its id while its session was gone,
// the store now holds another cluster or was closed, the cluster has migrated to a store that it
// was not given, the listener failed, or a topic of [Config.Topics] exists in a form that conflicts
// with it. It is nil in every other case. An outage of the store never stops a node.
func (n *Node) Err() error {
	select {
	case <-n.done:
		return n.err
	default:
		return nil
	}
}

// awaitJoined holds a request back until the node can serve it. A witness that is still
// starting declines at once, so that it delays no verdict.
func (n *Node) awaitJoined(ctx context.Context, req cluster.Request) error {
	select {
	case <-n.joined:
		return nil
	default:
	}
	if req.Class() == cluster.ClassPeer {
		return cluster.ErrBrokerNotAvailable.Errorf("this node has yet to join")
	}
	select {
	case <-n.joined:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
