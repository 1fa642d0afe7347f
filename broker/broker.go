package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/detect"
	"github.com/regent/regent/internal/metastore"
	"github.com/regent/regent/internal/schema"
)

// ErrStopped is what calls fail with once the node has stopped.
var ErrStopped = errors.New("the node has stopped")

// handlerTimeout bounds how long stopping waits for a call of the handler.
const handlerTimeout = 5 * time.Second

// Config is what [Start] needs. The root package fills it in from its own,
// which documents the fields that both have.
//
// Deprecated: A service needs only the root package's Config. This one keeps working.
type Config struct {
	// Self is the registration to make, without Epoch and Features. With the id
	// [cluster.NoBroker], the store hands one out. With Process and FailAfter, the
	// broker takes part in failure detection.
	Self cluster.Broker
	// Sessions stays the caller's to close, which ends the registration.
	Sessions  *coord.Keeper
	Transport cluster.Transport
	// Handler is [Dataless] if nil.
	Handler          Handler
	ClusterID        string
	Layout           cluster.Layout
	Replicas         []Replica
	Schema           []cluster.SettingSpec
	ValidateSettings cluster.SettingsValidator
	// UncleanElection is the built-in value that descriptions of settings show.
	UncleanElection bool
	Random          io.Reader
	Logger          hclog.Logger
}

func (c Config) validate() error {
	switch {
	case c.Sessions == nil || c.Transport == nil || len(c.Self.Endpoints) == 0:
		return errors.New("a broker needs Sessions, a Transport and an endpoint")
	case c.Self.ID < cluster.NoBroker:
		return fmt.Errorf("broker id %d is negative", c.Self.ID)
	case len(c.Replicas) > 0 && c.ClusterID == "":
		return errors.New("config: Replicas needs ClusterID, or a mistyped root would have them all deleted")
	case len(c.Replicas) > 0 && c.Self.ID == cluster.NoBroker:
		return errors.New("config: Replicas needs the id of the broker that they were given to, not an automatic one")
	}
	for _, r := range c.Replicas {
		if err := validatePartition(r.TopicPartition); err != nil {
			return fmt.Errorf("config: Replicas: %w", err)
		}
	}
	return c.Layout.Validate()
}

func (c Config) withDefaults() Config {
	if c.Handler == nil {
		c.Handler = Dataless{}
	}
	if c.Random == nil {
		c.Random = rand.Reader
	}
	if c.Logger == nil {
		c.Logger = hclog.NewNullLogger()
	}
	return c
}

// describeSelf returns the registration, with the features that the transport allows.
func (c Config) describeSelf() cluster.Broker {
	carries := func(f cluster.Feature) bool {
		t, ok := c.Transport.(cluster.FeatureTransport)
		return ok && t.Carries(f)
	}
	self := c.Self
	if self.Features = []cluster.Feature{cluster.FeatureBulkNotices, cluster.FeatureMigration}; carries(cluster.FeatureChunks) {
		if self.Features = append(self.Features, cluster.FeatureChunks); carries(cluster.FeatureDeltas) {
			self.Features = append(self.Features, cluster.FeatureDeltas)
		}
	}
	if carries(cluster.FeatureBalancer) {
		self.Features = append(self.Features, cluster.FeatureBalancer)
	}
	if carries(cluster.FeatureSingleOwner) {
		self.Features = append(self.Features, cluster.FeatureSingleOwner)
	}
	if self.Process != "" && self.FailAfter > 0 && carries(cluster.FeatureHeartbeats) {
		self.Features = append(self.Features, cluster.FeatureHeartbeats)
	} else {
		self.Process, self.FailAfter = "", 0
	}
	return self
}

// Broker is a running [Member], with the calls that its node makes.
//
// Deprecated: A service needs only the root package's Node. This type keeps working.
type Broker struct{ *Member }

// Start registers a broker. The caller has bound its endpoints, and then passes
// their requests to [Broker.Serve]. ctx bounds only the start.
//
// Deprecated: Use the root package's Start, which runs a whole node. This one keeps working.
func Start(ctx context.Context, cfg Config) (*Broker, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	declared, err := schema.New(cfg.Schema, cfg.UncleanElection)
	if err != nil {
		return nil, err
	}
	cfg = cfg.withDefaults()
	p := &process{self: cfg.describeSelf(), log: cfg.Logger, store: metastore.New(cfg.Sessions)}
	p.ctx, p.stop = context.WithCancelCause(context.Background())
	m := newMember(p, cfg.Transport, cfg.Replicas)
	_, m.registrar.dataless = cfg.Handler.(Dataless)
	m.registrar.layout = cfg.Layout
	m.registrar.secrets.store(declared.Secrets())
	if err := m.registrar.join(ctx, cfg.ClusterID, cfg.Random); err != nil {
		p.stop(err)
		return nil, err
	}
	m.control = newControlServer(m.registrar, m.locator, m.replicas)
	m.admin = settingsServer{
		process: p, registrar: m.registrar, metadata: m.metadata, cache: m.settings,
		schema: declared, validate: declared.Discreet(cfg.ValidateSettings),
	}
	m.dispatcher = newDispatcher(m, cfg.Handler)
	b := &Broker{m}
	b.startWorkers()
	return b, nil
}

// startWorkers starts every goroutine of the broker. They end with its context.
func (b *Broker) startWorkers() {
	replicas, settings := b.replicas, newSettingsReader(b.replicas)
	challenged := newSignal()
	b.workers.Go(sessionWatcher{
		process: b.process,
		watch: metastore.NodeWatch{
			Registration: b.registrar.wake.send, Controller: b.locator.wake.send, Settings: settings.noticed,
			Challenge: challenged.send, Failure: b.standing.wake.send,
		},
		stateChanged: replicas.outbox.wake.send,
	}.run)
	b.workers.Go(func() { b.work("register", b.registrar.wake, b.registrar.keepRegistered) })
	b.workers.Go(func() { b.work("find the controller", b.locator.wake, b.locator.readClaim) })
	b.workers.Go(func() { b.work("read settings", b.settings.wake, settings.read) })
	b.workers.Go(func() { b.work("confirm deletions", replicas.deletions.suspected, strayChecker{replicas}.check) })
	b.workers.Go(func() { b.work("report a replica's health", replicas.healthChanged, b.announceHealth) })
	if detect.Detects(b.self) {
		answer := func(ctx context.Context, s *metastore.Session) error { return s.AnswerChallenge(ctx, b.self.ID) }
		b.workers.Go(func() { b.work("answer a challenge", challenged, answer) })
		b.workers.Go(func() { b.work("read this node's standing", b.standing.wake, b.standing.read) })
	}
	b.workers.Go(replicas.retryDeletions)
	b.workers.Go(isrSender{replicas, b.newLink()}.run)
	b.workers.Go(reviewer{replicas}.run)
	b.workers.Go(releaser{b.dispatcher, b.newLink()}.run)
	b.workers.Go(replicas.endLapsedLeases)
	leasing, cancel := context.WithCancel(context.Background())
	var keeper sync.WaitGroup
	keeper.Go(func() { (&leaseKeeper{replicas: replicas}).run(leasing) })
	b.stopLeases = func() { cancel(); keeper.Wait() }
	go b.dispatcher.run() // Close waits for it apart, because a handler may never return
}

// Serve answers every request that is not for the controller.
func (b *Broker) Serve(ctx context.Context, from cluster.Peer, req cluster.Request) (cluster.Response, error) {
	if b.ctx.Err() != nil {
		return nil, cluster.ErrBrokerNotAvailable.Errorf("%v", ErrStopped)
	}
	switch req := req.(type) {
	case *cluster.LeaderAndISRRequest:
		return b.control.leaderAndISR(ctx, from, req)
	case *cluster.UpdateMetadataRequest:
		return b.control.updateMetadata(ctx, from, req)
	case *cluster.DeltaRequest:
		return b.control.delta(ctx, from, req)
	case *cluster.StopReplicaRequest:
		return b.control.stopReplicas(ctx, from, req)
	case *cluster.MetadataRequest:
		if req.Await != nil {
			b.metadata.await(ctx, req.Await)
		}
		return b.describe(req.Topics), nil
	case *cluster.HeartbeatRequest:
		return detect.Answer(ctx, b.self.Process, req), nil
	case *cluster.LoadRequest:
		return b.replicas.loads(req.Topics), nil
	case *cluster.WitnessRequest:
		return &cluster.WitnessResponse{Finding: b.standing.testify(ctx, req)}, nil
	case *cluster.DescribeSettingsRequest:
		return b.admin.describe(ctx, req), nil
	case *cluster.AlterSettingsRequest:
		return b.admin.alter(ctx, req), nil
	}
	if req.Class().ForController() {
		return nil, cluster.ErrNotController
	}
	return nil, cluster.ErrInvalidRequest.Errorf("a broker does not serve %T", req)
}

// Self returns the registration.
func (b *Broker) Self() cluster.Broker {
	self := b.self
	self.Endpoints, self.Features = slices.Clone(self.Endpoints), slices.Clone(self.Features)
	self.Epoch, self.LoadLimits, self.Serves = b.Epoch(), maps.Clone(self.LoadLimits), slices.Clone(self.Serves)
	return self
}

// Hint returns the cached metadata that this node's own controller may take over
// from. Topics is nil unless it stems from a complete state. It has no partition
// without a state, and one that is quarantined is marked as Annotated.
func (b *Broker) Hint() cluster.Metadata {
	if b.epochs.wentBack() != nil {
		return cluster.Metadata{ClusterID: b.clusterID, Controller: cluster.NoBroker}
	}
	snap := b.metadata.load()
	cached := cluster.Metadata{
		ClusterID: b.clusterID, Controller: snap.sender().ID,
		ControllerEpoch: snap.source.ControllerEpoch, Brokers: snap.listBrokers(),
	}
	if snap.complete {
		cached.Topics = snap.cachedStates()
	}
	return cached
}

// Done is closed when the broker stops, by Close or by itself.
func (b *Broker) Done() <-chan struct{} { return b.ctx.Done() }

// Err says why the broker stopped by itself. It is nil otherwise.
func (b *Broker) Err() error { return b.fatal() }

// Close stops the broker. It fails if a call of the handler has not returned
// 5 s after its context ended; no other call follows that one.
func (b *Broker) Close() error { return b.Stop(b.ctx) }

// Stop is Close, but gives the handler and its work until ctx ends, if that is longer.
func (b *Broker) Stop(ctx context.Context) error {
	b.stop(ErrStopped)
	b.workers.Wait()
	b.control.close()
	defer b.replicas.endTenures()
	defer b.stopLeases()
	began := time.Now()
	least, cancel := context.WithTimeout(context.Background(), handlerTimeout)
	defer cancel()
	for _, patience := range []context.Context{least, ctx} {
		select {
		case <-b.dispatcher.done:
			return nil
		case <-patience.Done():
		}
	}
	return fmt.Errorf("the handler has not returned %v after the node stopped", time.Since(began).Round(time.Second))
}
