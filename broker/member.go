package broker

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/detect"
)

// Member is a broker as its service sees it. It is safe for concurrent use, in
// a handler too. Calls without a context answer from memory, and what they
// return is the caller's own. Those that give metadata, settings or the epoch
// take no lock, so a service may make them for each request that it serves.
type Member struct {
	*process
	transport cluster.Transport
	registrar *registrar
	epochs    *epochGuard
	locator   *locator
	standing  *standing
	metadata  *metadataCache
	settings  *settingsCache
	replicas  *replicaSet

	// Only [Broker] uses the rest.
	control    *controlServer
	admin      settingsServer
	dispatcher *dispatcher
	workers    sync.WaitGroup
	// stopLeases ends the one worker that outlasts the others.
	stopLeases func()
}

func newMember(p *process, transport cluster.Transport, declared []Replica) *Member {
	m := &Member{process: p, transport: transport, epochs: newEpochGuard(p.log), metadata: newMetadataCache(), settings: newSettingsCache()}
	m.locator = newLocator(p, m.epochs, m.metadata)
	m.replicas = newReplicaSet(p, m.epochs, m.metadata, m.settings, declared)
	// The handler is told when the broker is no longer in doubt.
	m.registrar = newRegistrar(p, m.epochs, m.replicas.outbox.wake.send)
	m.registrar.detector = detect.New(p.self, transport)
	m.standing = newStanding(p, m.registrar.detector)
	return m
}

func (m *Member) newLink() *link {
	return &link{transport: m.transport, locator: m.locator, registrar: m.registrar}
}

// ID returns the broker's id.
func (m *Member) ID() cluster.BrokerID { return m.self.ID }

// ClusterID returns the cluster's id. A service keeps it with its data, and
// gives it at its next start.
func (m *Member) ClusterID() string { return m.clusterID }

// Epoch returns the broker epoch, which rises with each registration.
func (m *Member) Epoch() cluster.BrokerEpoch { return m.registrar.current.load().epoch }

// ControllerID returns the active controller's id, or [cluster.NoBroker].
func (m *Member) ControllerID() cluster.BrokerID { return m.locator.controller(m.metadata.load()).ID }

// Role returns the newest role in a partition, which the handler may not have
// been told yet. It reports false if there is none.
func (m *Member) Role(tp cluster.TopicPartition) (Role, bool) {
	s := m.replicas
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.replica(tp)
	if r == nil || r.kind == 0 {
		return Role{}, false
	}
	return s.roleOf(r), true
}

// Roles returns every role, sorted by partition. Many roles need not all be from one moment.
func (m *Member) Roles() []Role {
	var roles []Role
	s := m.replicas
	s.mu.Lock()
	for r := range s.all() {
		if r.kind != 0 {
			roles = append(roles, s.roleOf(r))
		}
	}
	s.mu.Unlock()
	slices.SortFunc(roles, func(a, b Role) int { return a.Compare(b.TopicPartition) })
	// A replica that was deleted and assigned again meanwhile may have been met twice.
	return slices.CompactFunc(roles, func(a, b Role) bool { return a.TopicPartition == b.TopicPartition })
}

// Leader returns the broker that leads a partition, with its addresses. It fails
// with [cluster.ErrUnknownTopicOrPartition] or [cluster.ErrLeaderNotAvailable].
func (m *Member) Leader(tp cluster.TopicPartition) (cluster.Broker, error) {
	snap := m.metadata.load()
	p := snap.partition(tp)
	if p == nil {
		return cluster.Broker{}, snap.unknown(tp.String())
	}
	leader, live := snap.brokers[p.leader]
	if !live {
		return cluster.Broker{}, cluster.ErrLeaderNotAvailable.Errorf("%v has no leader", tp)
	}
	return cloneBroker(leader.Broker), nil
}

// Broker returns a live broker, and reports false if there is none of that id.
func (m *Member) Broker(id cluster.BrokerID) (cluster.Broker, bool) {
	if b, live := m.metadata.load().brokers[id]; live {
		return cloneBroker(b.Broker), true
	}
	return cluster.Broker{}, false
}

// Partition returns the metadata of any partition of the cluster.
func (m *Member) Partition(tp cluster.TopicPartition) (cluster.Partition, error) {
	snap := m.metadata.load()
	p := snap.partition(tp)
	if p == nil {
		return cluster.Partition{}, snap.unknown(tp.String())
	}
	return p.unpack(), nil
}

// Metadata returns the broker's view of the cluster, with those of the named
// topics that exist, or with all if none is named.
func (m *Member) Metadata(topics ...string) cluster.Metadata {
	var refs []cluster.TopicRef
	for _, name := range topics {
		refs = append(refs, cluster.TopicRef{Name: name})
	}
	return m.describe(refs).Metadata
}

// describe answers a request for the metadata of the given topics, or of all if refs is nil.
func (m *Member) describe(refs []cluster.TopicRef) *cluster.MetadataResponse {
	snap := m.metadata.load()
	controller := m.locator.controller(snap)
	resp := &cluster.MetadataResponse{Listener: m.self.Endpoints[0].Listener}
	resp.ClusterID, resp.Controller, resp.ControllerEpoch = m.clusterID, controller.ID, snap.source.ControllerEpoch
	// Clients must be able to reach the controller, and before the first update this node.
	if len(snap.brokers) > 0 {
		resp.Brokers = snap.listBrokers(controller)
	} else {
		self := m.self
		self.Epoch = m.Epoch()
		resp.Brokers = snap.listBrokers(self, controller)
	}
	resp.Topics, resp.Missing = snap.describeTopics(refs)
	return resp
}

// Settings returns what is stored for the entity itself, as last read.
func (m *Member) Settings(e cluster.Entity) cluster.Settings { return maps.Clone(m.settings.get(e)) }

// ProducerIDs reserves count ids, from first, that nobody else is ever given. It
// waits for a controller until ctx ends, or 30 s if ctx has no deadline.
func (m *Member) ProducerIDs(ctx context.Context) (first int64, count int32, err error) {
	ctx, release := m.withDeadline(ctx)
	defer release()
	resp, err := callUntilAnswered(ctx, m.newLink(), func(from cluster.Sender) cluster.RequestFor[*cluster.AllocateProducerIDsResponse] {
		return &cluster.AllocateProducerIDsRequest{Sender: from}
	}, nil)
	if err != nil {
		return 0, 0, err
	}
	return resp.First, resp.Count, nil
}
