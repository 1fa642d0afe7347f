package broker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// Member is a broker as its service sees it. It is safe for concurrent use, in
// a handler too. Calls without a context answer from memory, and what they
// return is the caller's own.
type Member struct {
	// These are fixed once the broker has started.
	cfg        Config
	log        hclog.Logger
	self       cluster.Broker
	clusterID  string
	ctx        context.Context
	stop       context.CancelCauseFunc
	workers    sync.WaitGroup
	roleWork   sync.WaitGroup // begun with Change.Go
	dispatched chan struct{}  // closed after the handler's last call, and roleWork
	wake       struct {
		registration, claim, settings, strays, failures, deletions, proposals, reviews, handler bell
	}

	// mu guards all below, and all that it points to.
	mu      sync.Mutex
	changed condition

	session    *coord.Session // of the latest registration
	epoch      cluster.BrokerEpoch
	registered bool
	trouble    error // what keeps the broker from registering
	wentBack   error

	controllerEpoch cluster.ControllerEpoch // the highest accepted
	controlConn     uint64
	chunks          chunks
	claim           claim
	route           route

	view      view
	settings  settingsCache
	held      map[string]*heldTopic
	deletions map[cluster.TopicPartition]*deletion
	strays    map[*replica]*suspicion
	working   map[cluster.TopicPartition]chan struct{} // closed when the latest roleWork returns
	outbox    outbox
	proposals []*proposal // not sent yet
	reviews   reviewQueue
	round     uint64 // the latest that any tracker has begun
}

func newMember(cfg Config) *Member {
	m := &Member{
		cfg: cfg, log: cfg.Logger, self: cfg.Self,
		dispatched: make(chan struct{}),
		epoch:      cluster.UnknownBrokerEpoch,
		claim:      claim{holder: cluster.Broker{ID: cluster.NoBroker}},
		view:       newView(),
		settings:   newSettingsCache(),
		held:       map[string]*heldTopic{},
		deletions:  map[cluster.TopicPartition]*deletion{},
		strays:     map[*replica]*suspicion{},
		working:    map[cluster.TopicPartition]chan struct{}{},
		// An echo meant for an earlier process must not pass for a recent one.
		round: uint64(time.Now().UnixMicro()),
	}
	m.ctx, m.stop = context.WithCancelCause(context.Background())
	m.route.ctx, m.route.cancel = context.WithCancel(m.ctx)
	w := &m.wake
	for _, b := range []*bell{&w.registration, &w.claim, &w.settings, &w.strays, &w.failures, &w.deletions, &w.proposals, &w.reviews, &w.handler} {
		*b = newBell()
	}
	for _, r := range cfg.Replicas {
		m.hold(r)
	}
	m.cfg.Replicas = nil
	return m
}

// fail stops the broker for good.
func (m *Member) fail(err error) {
	if m.ctx.Err() == nil {
		m.log.Error("the broker cannot go on", "error", err)
		m.stop(err)
	}
}

func (m *Member) fatal() error {
	if err := context.Cause(m.ctx); !errors.Is(err, ErrStopped) {
		return err
	}
	return nil
}

// ID returns the broker's id.
func (m *Member) ID() cluster.BrokerID { return m.self.ID }

// ClusterID returns the cluster's id. A service keeps it with its data, and
// gives it at its next start.
func (m *Member) ClusterID() string { return m.clusterID }

// Epoch returns the broker epoch, which rises with each registration.
func (m *Member) Epoch() cluster.BrokerEpoch {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.epoch
}

// ControllerID returns the active controller's id, or [cluster.NoBroker].
func (m *Member) ControllerID() cluster.BrokerID {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.controller().ID
}

// Role returns the newest role in a partition, which the handler may not have
// been told yet. It reports false if there is none.
func (m *Member) Role(tp cluster.TopicPartition) (Role, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.replica(tp)
	if r == nil || r.kind == 0 {
		return Role{}, false
	}
	return m.roleOf(r), true
}

// Roles returns every role, sorted by partition.
func (m *Member) Roles() []Role {
	var roles []Role
	m.mu.Lock()
	for r := range m.replicas() {
		if r.kind != 0 {
			roles = append(roles, m.roleOf(r))
		}
	}
	m.mu.Unlock()
	slices.SortFunc(roles, func(a, b Role) int { return a.Compare(b.TopicPartition) })
	return roles
}

// Leader returns the broker that leads a partition, with its addresses. It fails
// with [cluster.ErrUnknownTopicOrPartition] or [cluster.ErrLeaderNotAvailable].
func (m *Member) Leader(tp cluster.TopicPartition) (cluster.Broker, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.view.partition(tp)
	if p == nil {
		return cluster.Broker{}, m.view.unknown(tp.String())
	}
	leader, live := m.view.brokers[p.leader]
	if !live {
		return cluster.Broker{}, cluster.ErrLeaderNotAvailable.Errorf("%v has no leader", tp)
	}
	return cloneBroker(leader.Broker), nil
}

// Broker returns a live broker, and reports false if there is none of that id.
func (m *Member) Broker(id cluster.BrokerID) (cluster.Broker, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	b, live := m.view.brokers[id]
	return cloneBroker(b.Broker), live
}

// Partition returns the metadata of any partition of the cluster.
func (m *Member) Partition(tp cluster.TopicPartition) (cluster.Partition, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.view.partition(tp)
	if p == nil {
		return cluster.Partition{}, m.view.unknown(tp.String())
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

// Settings returns what is stored for the entity itself, as last read.
func (m *Member) Settings(e cluster.Entity) cluster.Settings {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.settings.stored[e])
}

// ProducerIDs reserves count ids, from first, that nobody else is ever given. It
// waits for a controller until ctx ends, or 30 s if ctx has no deadline.
func (m *Member) ProducerIDs(ctx context.Context) (first int64, count int32, err error) {
	ctx, release := m.patience(ctx)
	defer release()
	resp, err := insist(ctx, m, func(from cluster.Sender) cluster.RequestFor[*cluster.AllocateProducerIDsResponse] {
		return &cluster.AllocateProducerIDsRequest{Sender: from}
	}, nil)
	if err != nil {
		return 0, 0, err
	}
	return resp.First, resp.Count, nil
}
