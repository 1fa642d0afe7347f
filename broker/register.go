package broker

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/metastore"
)

const (
	// storePatience bounds the store's work for one step of a start, or one request.
	storePatience = 10 * time.Second
	// assumedTimeout is taken for a registration that states none: Kafka's default.
	assumedTimeout = 18 * time.Second
	emptyingPause  = 2 * time.Second
)

// conflict is a reason not to register that trying again does not remove.
type conflict struct{ error }

func conflictf(format string, args ...any) error { return conflict{fmt.Errorf(format, args...)} }

// join makes the first registration. It writes nothing until every check has passed.
func (m *Member) join(ctx context.Context) error {
	var process [12]byte
	if _, err := io.ReadFull(m.cfg.Random, process[:]); err != nil {
		return fmt.Errorf("draw a process id: %w", err)
	}
	m.self.Process = cluster.ProcessID(hex.EncodeToString(process[:]))

	err := m.attempt(ctx, func(ctx context.Context, s *coord.Session) error {
		return checkCluster(ctx, s, m.cfg.ClusterID)
	})
	if err != nil {
		return err
	}
	for {
		var other *rival
		err := m.attempt(ctx, func(ctx context.Context, s *coord.Session) (err error) {
			other, err = m.enter(ctx, s)
			return err
		})
		if other == nil || err != nil {
			return err
		}
		if err := m.outwait(ctx, other); err != nil {
			return err
		}
	}
}

// attempt runs step, again after an outage, for a bounded time.
func (m *Member) attempt(ctx context.Context, step func(context.Context, *coord.Session) error) error {
	ctx, release := bound(ctx, m.ctx, storePatience)
	defer release()
	for pause := new(backoff); ; {
		s, err := m.cfg.Sessions.Session(ctx)
		if err == nil {
			err = step(ctx, s)
		}
		if !isOutage(err) || errors.Is(err, coord.ErrClosed) || !sleep(ctx, pause.next()) {
			return err
		}
	}
}

// enter prepares the store and registers, unless a rival is in the way.
func (m *Member) enter(ctx context.Context, s *coord.Session) (*rival, error) {
	if other, err := m.findRival(ctx, s); other != nil || err != nil {
		return other, err
	}
	var err error
	if m.clusterID, err = metastore.On(s).Ensure(ctx, m.cfg.Random); err != nil {
		return nil, fmt.Errorf("prepare the store: %w", err)
	}
	if m.self.ID == cluster.NoBroker {
		id, err := metastore.On(s).NextBrokerID(ctx)
		if err != nil {
			return nil, fmt.Errorf("get a broker id: %w", err)
		}
		m.self.ID = id
	}
	return m.register(ctx, s)
}

// checkCluster refuses a store of another cluster than want, if that is given.
func checkCluster(ctx context.Context, s *coord.Session, want string) error {
	if want == "" {
		return nil
	}
	if err := refresh(ctx, s); err != nil {
		return fmt.Errorf("read the cluster id: %w", err)
	}
	switch got, err := metastore.On(s).ClusterID(ctx); {
	case err != nil:
		return fmt.Errorf("read the cluster id: %w", err)
	case got == "":
		return conflictf("this node belongs to cluster %q, but the store holds no cluster: is its root mistyped, or was it emptied?", want)
	case got != want:
		return conflictf("this node belongs to cluster %q, but the store holds cluster %q", want, got)
	}
	return nil
}

// paths returns where the broker registers, and where a node of the other role
// with the same id would.
func (m *Member) paths() (own, twin string) {
	own, twin = layout.BrokerPath(m.self.ID), layout.CandidatePath(m.self.ID)
	if m.self.ControllerOnly {
		return twin, own
	}
	return own, twin
}

// register returns once s holds the registration, or with the rival that does.
func (m *Member) register(ctx context.Context, s *coord.Session) (*rival, error) {
	own, twin := m.paths()
	for {
		nodes, err := s.GetMany(ctx, []string{own, twin})
		if err != nil {
			return nil, err
		}
		node, other := nodes[0], nodes[1]
		mine := node.Exists && node.Owner == s.ID()
		// No transaction can check that a node is absent, so two nodes of different
		// roles may both get in. The later one sees the earlier, and withdraws.
		if mine && (!other.Exists || other.Created > node.Created) {
			m.registeredAs(s, cluster.BrokerEpoch(node.Created))
			return nil, nil
		}
		m.mu.Lock()
		m.registered = false
		m.mu.Unlock()
		switch {
		case mine:
			_, err = s.Commit(ctx, coord.Delete(own, node.Version))
		case node.Exists:
			return m.rivalForID(own, node), nil
		case other.Exists:
			return m.rivalForID(twin, other), nil
		default:
			data := layout.WithSessionTimeout(layout.EncodeBroker(m.self, time.Now()), s.Timeout())
			_, err = s.Commit(ctx, coord.CreateEphemeral(own, data))
		}
		if err != nil && !errors.Is(err, coord.ErrExists) {
			return nil, fmt.Errorf("register broker %d: %w", m.self.ID, err)
		}
	}
}

func (m *Member) registeredAs(s *coord.Session, epoch cluster.BrokerEpoch) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if epoch < m.epoch {
		m.noteWentBack("the broker epoch", int64(epoch), int64(m.epoch))
	}
	if epoch != m.epoch {
		m.log.Info("registered", "broker", m.self.ID, "broker_epoch", epoch, "address", m.self.Endpoints[0].Address())
	}
	m.session, m.epoch, m.registered = s, epoch, true
	m.changed.broadcast()
	m.wake.handler.ring()
}

// keepRegistered registers again after an expiry, or a deletion by hand.
func (m *Member) keepRegistered(ctx context.Context, s *coord.Session) error {
	err := m.reregister(ctx, s)
	if errors.As(err, new(conflict)) {
		m.fail(err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !isOutage(err) {
		m.trouble = err
	}
	return err
}

func (m *Member) reregister(ctx context.Context, s *coord.Session) error {
	own, _ := m.paths()
	if node, err := s.Get(ctx, own); err != nil || node.Owner != s.ID() {
		if err := checkCluster(ctx, s, m.clusterID); err != nil {
			return err
		}
	}
	for {
		other, err := m.register(ctx, s)
		// Someone has removed the folder. If the whole store is being emptied, that
		// shows after a pause.
		if errors.Is(err, coord.ErrNoNode) && sleep(ctx, emptyingPause) {
			if err = checkCluster(ctx, s, m.clusterID); err == nil {
				err = s.EnsurePath(ctx, path.Dir(own))
			}
			if err == nil {
				continue
			}
		}
		if other == nil || err != nil {
			return err
		}
		if err := m.outwait(ctx, other); err != nil {
			return err
		}
	}
}

// rival is a registration that has this broker's id or address.
type rival struct {
	path string
	node coord.Node
	what string
}

func (m *Member) rivalForID(path string, node coord.Node) *rival {
	return &rival{path, node, fmt.Sprintf("broker id %d is already registered", m.self.ID)}
}

func (m *Member) findRival(ctx context.Context, s *coord.Session) (*rival, error) {
	paths, ids, err := listRegistrations(ctx, s)
	if err != nil {
		return nil, err
	}
	nodes, err := s.GetMany(ctx, paths)
	if err != nil {
		return nil, fmt.Errorf("read the registrations: %w", err)
	}
	for i, node := range nodes {
		if !node.Exists || node.Owner == s.ID() {
			continue
		}
		if ids[i] == m.self.ID {
			return m.rivalForID(paths[i], node), nil
		}
		other, err := layout.DecodeBroker(ids[i], node)
		if err != nil {
			continue // out of play, and the controller reports it
		}
		for _, e := range other.Endpoints {
			if slices.ContainsFunc(m.self.Endpoints, func(own cluster.Endpoint) bool { return own.Address() == e.Address() }) {
				return &rival{paths[i], node, fmt.Sprintf("address %s is already registered by broker %d", e.Address(), ids[i])}, nil
			}
		}
	}
	return nil, nil
}

// listRegistrations returns the path and id of every node, of either role.
func listRegistrations(ctx context.Context, s *coord.Session) (paths []string, ids []cluster.BrokerID, err error) {
	for _, folder := range []string{layout.BrokerIDs, layout.Candidates} {
		names, err := children(ctx, s, folder)
		if err != nil {
			return nil, nil, fmt.Errorf("list the registrations: %w", err)
		}
		for _, name := range names {
			if id, err := layout.ParseBrokerID(name); err == nil {
				paths, ids = append(paths, folder+"/"+name), append(ids, id)
			}
		}
	}
	return paths, ids, nil
}

// outwait returns nil once the rival is gone, and a conflict if it outlives its
// session's timeout, which shows that its process is alive.
func (m *Member) outwait(ctx context.Context, r *rival) error {
	if r.node.Owner == 0 {
		return conflictf("%s, by a node that belongs to no session: remove %s", r.what, r.path)
	}
	timeout, stated := layout.SessionTimeout(r.node.Data)
	if !stated {
		timeout = assumedTimeout
	}
	limit := timeout + timeout/4 + 3*time.Second // stores expire sessions late, by a tick or so
	m.log.Warn("the id or address is still registered; waiting for that session to expire", "conflict", r.what, "at_most", limit)

	for began := time.Now(); ; {
		var node coord.Node
		asked := time.Now()
		err := m.attempt(ctx, func(ctx context.Context, s *coord.Session) (err error) {
			node, err = s.Get(ctx, r.path)
			return err
		})
		switch {
		case errors.Is(err, coord.ErrNoNode), err == nil && node.Created != r.node.Created:
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", r.what, err)
		// A store that was away gives every session its whole timeout again.
		case asked.Sub(began) > limit && asked.Sub(m.cfg.Sessions.LastGap()) > limit:
			return conflictf("%s, and that process is alive: its session outlasted its timeout of %v", r.what, timeout)
		}
		if !sleep(ctx, 100*time.Millisecond) {
			return fmt.Errorf("%s: %w", r.what, context.Cause(ctx))
		}
	}
}
