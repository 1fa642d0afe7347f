package metastore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/xslices"
)

// ErrNoRegistry means that someone has removed the place where nodes register.
// [Session.RestoreRegistry] makes it again.
var ErrNoRegistry = errors.New("the folder of registrations is missing")

// Rival is a registration that has another node's id or address.
type Rival struct {
	// Node is the registration, if it can be read.
	Node cluster.Broker
	// Conflict says what it has, as a sentence.
	Conflict string
	// Location is where an operator finds it in the store.
	Location string
	// Permanent says that it belongs to no session, and so never expires.
	Permanent bool
	// SessionTimeout is zero if the registration does not state it.
	SessionTimeout time.Duration

	created coord.Stamp
}

func newRival(path string, node coord.Node, conflict string) *Rival {
	timeout, _ := layout.SessionTimeout(node.Data)
	return &Rival{Conflict: conflict, Location: path, Permanent: node.Owner == 0, SessionTimeout: timeout, created: node.Created}
}

func rivalForID(path string, node coord.Node, id cluster.BrokerID) *Rival {
	rival := newRival(path, node, fmt.Sprintf("broker id %d is already registered", id))
	rival.Node, _ = layout.DecodeBroker(id, node)
	return rival
}

// registrationPaths returns where a node registers, and where a node with the same
// id would if only one of the two were controller-only.
func registrationPaths(self cluster.Broker) (own, twin string) {
	own, twin = layout.BrokerPath(self.ID), layout.CandidatePath(self.ID)
	if self.ControllerOnly {
		return twin, own
	}
	return own, twin
}

// holds reports whether own is a registration of this session that stands. No
// transaction can check that a node is absent, so a broker and a controller-only
// node with one id may both get in. The later one sees the earlier, and withdraws.
func (s *Session) holds(own, twin coord.Node) bool {
	return own.Exists && own.Owner == s.conn.ID() && (!twin.Exists || twin.Created > own.Created)
}

// OwnRegistration returns the epoch of the node's registration, and reports false
// unless this session holds it.
func (s *Session) OwnRegistration(ctx context.Context, self cluster.Broker) (epoch cluster.BrokerEpoch, held bool, err error) {
	own, twin := registrationPaths(self)
	nodes, err := s.conn.GetMany(ctx, []string{own, twin})
	if err != nil || !s.holds(nodes[0], nodes[1]) {
		return cluster.UnknownBrokerEpoch, false, err
	}
	return layout.RegistrationEpoch(nodes[0]), true, nil
}

// Register returns the node's epoch once this session holds its registration, or
// else the rival that has its id. It is safe to repeat after any error.
func (s *Session) Register(ctx context.Context, self cluster.Broker) (cluster.BrokerEpoch, *Rival, error) {
	ownPath, twinPath := registrationPaths(self)
	for {
		nodes, err := s.conn.GetMany(ctx, []string{ownPath, twinPath, layout.Origin})
		if err != nil {
			return cluster.UnknownBrokerEpoch, nil, err
		}
		switch own, twin := nodes[0], nodes[1]; {
		case s.holds(own, twin):
			return layout.RegistrationEpoch(own), nil, nil
		case own.Exists && own.Owner == s.conn.ID():
			_, err = s.conn.Commit(ctx, coord.Delete(ownPath, own.Version))
		case own.Exists:
			return cluster.UnknownBrokerEpoch, rivalForID(ownPath, own, self.ID), nil
		case twin.Exists:
			return cluster.UnknownBrokerEpoch, rivalForID(twinPath, twin, self.ID), nil
		default:
			var origin layout.Provenance
			if origin, err = layout.DecodeProvenance(nodes[2]); err == nil {
				_, err = s.conn.Commit(ctx, s.registration(self, origin))
			}
		}
		if errors.Is(err, coord.ErrNoNode) {
			err = fmt.Errorf("%w: %w", ErrNoRegistry, err)
		}
		if err != nil && !errors.Is(err, coord.ErrExists) {
			return cluster.UnknownBrokerEpoch, nil, fmt.Errorf("register broker %d: %w", self.ID, err)
		}
	}
}

func (s *Session) registration(self cluster.Broker, origin layout.Provenance) coord.Op {
	path, _ := registrationPaths(self)
	data := layout.WithSessionTimeout(layout.EncodeBroker(self, time.Now()), s.Timeout())
	return coord.CreateEphemeral(path, layout.WithEpochBase(data, origin.EpochBase))
}

// RestoreRegistry makes the place where the node registers, if it is missing.
func (s *Session) RestoreRegistry(ctx context.Context, self cluster.Broker) error {
	own, _ := registrationPaths(self)
	folder, _ := coord.SplitPath(own)
	return s.conn.EnsurePath(ctx, folder)
}

// FindRival returns another session's registration that has the node's id or one of
// its addresses, or nil if there is none.
func (s *Session) FindRival(ctx context.Context, self cluster.Broker) (*Rival, error) {
	registered, err := s.readRegistry(ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range registered {
		if r.node.Owner == s.conn.ID() {
			continue
		}
		if r.id == self.ID {
			return rivalForID(r.path, r.node, r.id), nil
		}
		// One that cannot be read has no address. The controller reports it.
		other, _ := layout.DecodeBroker(r.id, r.node)
		for _, e := range other.Endpoints {
			if slices.ContainsFunc(self.Endpoints, func(own cluster.Endpoint) bool { return own.Address() == e.Address() }) {
				return newRival(r.path, r.node, fmt.Sprintf("address %s is already registered by broker %d", e.Address(), r.id)), nil
			}
		}
	}
	return nil, nil
}

// RivalRemains reports whether that very registration is still in the store.
func (s *Session) RivalRemains(ctx context.Context, r *Rival) (bool, error) {
	nodes, err := s.conn.GetMany(ctx, []string{r.Location})
	return err == nil && nodes[0].Created == r.created, err
}

// RegisteredIDs returns the id of every registered node, controller-only ones included.
func (s *Session) RegisteredIDs(ctx context.Context) ([]cluster.BrokerID, error) {
	registered, err := s.listRegistry(ctx)
	return xslices.Map(registered, func(r registryEntry) cluster.BrokerID { return r.id }), err
}

// allNodesHave reports whether some node is registered, and all that are list the feature.
func (s *Session) allNodesHave(ctx context.Context, f cluster.Feature) (bool, error) {
	registered, err := s.readRegistry(ctx)
	lacks := func(r registryEntry) bool {
		b, err := layout.DecodeBroker(r.id, r.node)
		return err != nil || !b.Has(f)
	}
	return len(registered) > 0 && !slices.ContainsFunc(registered, lacks), err
}

// registryEntry is one registration, with its node once that has been read.
type registryEntry struct {
	id   cluster.BrokerID
	path string
	node coord.Node
}

func (s *Session) listRegistry(ctx context.Context) (registered []registryEntry, err error) {
	for _, folder := range []string{layout.BrokerIDs, layout.Candidates} {
		names, err := s.children(ctx, folder)
		if err != nil {
			return nil, fmt.Errorf("list the registrations: %w", err)
		}
		for _, name := range names {
			if id, err := layout.ParseBrokerID(name); err == nil {
				registered = append(registered, registryEntry{id: id, path: folder + "/" + name})
			}
		}
	}
	return registered, nil
}

func (s *Session) readRegistry(ctx context.Context) ([]registryEntry, error) {
	registered, err := s.listRegistry(ctx)
	if err != nil {
		return nil, err
	}
	nodes, err := s.conn.GetMany(ctx, xslices.Map(registered, func(r registryEntry) string { return r.path }))
	if err != nil {
		return nil, fmt.Errorf("read the registrations: %w", err)
	}
	for i := range registered {
		registered[i].node = nodes[i]
	}
	return slices.DeleteFunc(registered, func(r registryEntry) bool { return !r.node.Exists }), nil
}
