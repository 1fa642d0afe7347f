package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// ErrStopped is what calls fail with once the node has stopped.
var ErrStopped = errors.New("the node has stopped")

// handlerPatience bounds how long stopping waits for a call of the handler.
const handlerPatience = 5 * time.Second

// Config is what [Start] needs. The root package fills it in from its own,
// which documents the fields that both have.
type Config struct {
	// Self is the registration to make, without Epoch, Process and Features. With the id
	// [cluster.NoBroker], the store hands one out.
	Self cluster.Broker
	// Sessions stays the caller's to close, which ends the registration.
	Sessions  *coord.Keeper
	Transport cluster.Transport
	// Handler is [Dataless] if nil.
	Handler          Handler
	ClusterID        string
	Replicas         []Replica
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
	return nil
}

// featuresOn returns what a node on the given transport lists in its registration.
func featuresOn(transport cluster.Transport) []cluster.Feature {
	if t, ok := transport.(cluster.FeatureTransport); ok && t.Carries(cluster.FeatureChunks) {
		return []cluster.Feature{cluster.FeatureBulkNotices, cluster.FeatureChunks}
	}
	return []cluster.Feature{cluster.FeatureBulkNotices}
}

// Broker is a running [Member], with the calls that its node makes.
type Broker struct{ *Member }

// Start registers a broker. The caller has bound its endpoints, and then passes
// their requests to [Broker.Serve]. ctx bounds only the start.
func Start(ctx context.Context, cfg Config) (*Broker, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	if cfg.Handler == nil {
		cfg.Handler = Dataless{}
	}
	if cfg.Random == nil {
		cfg.Random = rand.Reader
	}
	if cfg.Logger == nil {
		cfg.Logger = hclog.NewNullLogger()
	}
	cfg.Self.Features = featuresOn(cfg.Transport)
	m := newMember(cfg)
	if err := m.join(ctx); err != nil {
		m.stop(err)
		return nil, err
	}
	m.workers.Go(m.followSessions)
	m.workers.Go(func() { m.work("register", m.wake.registration, m.keepRegistered) })
	m.workers.Go(func() { m.work("find the controller", m.wake.claim, m.readClaim) })
	m.workers.Go(func() { m.work("read settings", m.wake.settings, m.readSettings) })
	m.workers.Go(func() { m.work("confirm deletions", m.wake.strays, m.confirmStrays) })
	m.workers.Go(func() { m.work("report a replica's health", m.wake.failures, announceFailures(m.self.ID)) })
	m.workers.Go(m.retryDeletions)
	m.workers.Go(m.sendProposals)
	m.workers.Go(m.runReviews)
	go m.dispatch()
	return &Broker{m}, nil
}

// Serve answers every request that is not for the controller.
func (b *Broker) Serve(ctx context.Context, from cluster.Peer, req cluster.Request) (cluster.Response, error) {
	if b.ctx.Err() != nil {
		return nil, cluster.ErrBrokerNotAvailable.Errorf("%v", ErrStopped)
	}
	switch req := req.(type) {
	case *cluster.LeaderAndISRRequest:
		return b.leaderAndISR(ctx, from, req)
	case *cluster.UpdateMetadataRequest:
		return b.updateMetadata(ctx, from, req)
	case *cluster.StopReplicaRequest:
		return b.stopReplicas(ctx, from, req)
	case *cluster.MetadataRequest:
		return b.describe(req.Topics), nil
	case *cluster.DescribeSettingsRequest:
		return b.describeSettings(ctx, req), nil
	case *cluster.AlterSettingsRequest:
		return b.alterSettings(ctx, req), nil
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
	self.Epoch = b.Epoch()
	return self
}

// Hint returns what the last controller has told this node, for its own to take
// over from. Topics is nil unless it stems from a complete state.
func (b *Broker) Hint() cluster.Metadata {
	b.mu.Lock()
	if b.wentBack != nil {
		b.mu.Unlock()
		return cluster.Metadata{ClusterID: b.clusterID, Controller: cluster.NoBroker}
	}
	hint := cluster.Metadata{
		ClusterID: b.clusterID, Controller: b.view.sender().ID,
		ControllerEpoch: b.view.source.ControllerEpoch, Brokers: b.view.listBrokers(),
	}
	var topics []viewTopic
	if b.view.complete {
		topics = b.view.snapshot()
	}
	b.mu.Unlock()
	if topics != nil {
		hint.Topics = unpackTopics(withoutPlaceholders(topics))
	}
	return hint
}

// Done is closed when the broker stops, by Close or by itself.
func (b *Broker) Done() <-chan struct{} { return b.ctx.Done() }

// Err says why the broker stopped by itself. It is nil otherwise.
func (b *Broker) Err() error { return b.fatal() }

// Close stops the broker. It fails if a call of the handler has not returned
// 5 s after its context ended; no other call follows that one.
func (b *Broker) Close() error {
	b.stop(ErrStopped)
	b.workers.Wait()
	timer := time.NewTimer(handlerPatience)
	defer timer.Stop()
	select {
	case <-b.dispatched:
		return nil
	case <-timer.C:
		return fmt.Errorf("the handler has not returned %v after the node stopped", handlerPatience)
	}
}
