package metastore

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/verdict"
	"github.com/regent/regent/internal/xslices"
)

// Roster is the registered nodes, and the failures that stand against them.
type Roster struct {
	Nodes    []cluster.Broker
	Failures map[cluster.BrokerID]cluster.Failure
}

// Roster reads every registration. What cannot be read is left out; the controller reports it.
func (s *Session) Roster(ctx context.Context) (r Roster, err error) {
	registered, err := s.readRegistry(ctx)
	if err != nil {
		return r, err
	}
	for _, entry := range registered {
		if node, err := layout.DecodeBroker(entry.id, entry.node); err == nil {
			r.Nodes = append(r.Nodes, node)
		}
	}
	r.Failures, err = s.Failures(ctx, r.Nodes...)
	return r, err
}

// Failures returns those that stand against the given registrations.
func (s *Session) Failures(ctx context.Context, nodes ...cluster.Broker) (map[cluster.BrokerID]cluster.Failure, error) {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(b cluster.Broker) bool { return !b.Has(cluster.FeatureHeartbeats) })
	if len(nodes) == 0 {
		return nil, nil
	}
	stored, err := s.conn.GetMany(ctx, xslices.Map(nodes, func(b cluster.Broker) string { return layout.FailurePath(b.ID) }))
	if err != nil || !slices.ContainsFunc(stored, func(n coord.Node) bool { return n.Exists }) {
		return nil, err
	}
	// A controller that detects no failures would never lift one.
	if now, err := s.Incumbent(ctx); err != nil || now.claim != 0 && now.Process == "" {
		return nil, err
	}
	epoch, err := s.ControllerEpoch(ctx, 0)
	if errors.Is(err, ErrUnreadableEpoch) {
		return nil, nil // No controller can be elected, and the candidates report that.
	}
	failures := map[cluster.BrokerID]cluster.Failure{}
	for i, node := range nodes {
		if f, damage := layout.DecodeFailure(stored[i].Data); damage == nil && verdict.Stands(f, node, epoch) {
			failures[node.ID] = f
		}
	}
	return failures, err
}

// readFailures gives an empty failure for one that cannot be read. That stands against
// nobody, so the controller removes it.
func readFailures(io *fenced) (map[cluster.BrokerID]cluster.Failure, error) {
	ids, err := listBrokers(io, layout.Failures)
	if err != nil {
		return nil, err
	}
	nodes, err := io.read(xslices.Map(ids, layout.FailurePath)...)
	failures := map[cluster.BrokerID]cluster.Failure{}
	for i, node := range nodes {
		failures[ids[i]], _ = layout.DecodeFailure(node.Data)
	}
	return failures, err
}

func writeFailures(io *fenced, call *meta.WriteFailures) error {
	ids := slices.Sorted(maps.Keys(call.Failures))
	data := xslices.Map(ids, func(id cluster.BrokerID) []byte { return layout.EncodeFailure(call.Failures[id]) })
	if err := io.put(xslices.Map(ids, layout.FailurePath), data); err != nil {
		return err
	}
	return io.remove(removalsOf(xslices.Map(call.Lifted, layout.FailurePath)))
}

// Incumbent is the process that holds the claim.
type Incumbent struct {
	// Broker has only what it takes to watch the process. It is zero if there is no claim.
	cluster.Broker
	claim coord.Stamp
}

// Is reports whether both are of the same term.
func (i Incumbent) Is(other Incumbent) bool { return i.claim == other.claim }

// WatchIncumbent has changed called whenever the claim may have changed. It must not block.
func (s *Session) WatchIncumbent(ctx context.Context, changed func()) error {
	return s.conn.Watch(ctx, layout.Controller, coord.WatchNode, changed)
}

// Incumbent reads the claim. The registration would not do, since a controller that has
// crashed and restarted has a new one, while its old session keeps the claim.
func (s *Session) Incumbent(ctx context.Context) (Incumbent, error) {
	nodes, err := s.conn.GetMany(ctx, []string{layout.Controller})
	if err != nil {
		return Incumbent{}, err
	}
	return incumbentOf(nodes[0]), nil
}

func incumbentOf(node coord.Node) Incumbent {
	claim, damage := layout.DecodeClaim(node.Data)
	if damage != nil || claim.FailAfter == 0 {
		return Incumbent{claim: node.Created}
	}
	return Incumbent{cluster.Broker{
		ID: claim.Broker, Endpoints: claim.Endpoints, Process: claim.Process, FailAfter: claim.FailAfter, Features: []cluster.Feature{cluster.FeatureHeartbeats},
	}, node.Created}
}

// FindProcess returns the registration or the claim of a process, or the zero value.
func (s *Session) FindProcess(ctx context.Context, id cluster.BrokerID, process cluster.ProcessID) (cluster.Broker, error) {
	if id < 0 {
		return cluster.Broker{}, nil
	}
	nodes, err := s.conn.GetMany(ctx, []string{layout.BrokerPath(id), layout.CandidatePath(id), layout.Controller})
	if err != nil {
		return cluster.Broker{}, err
	}
	// What cannot be read names no process.
	asBroker, _ := layout.DecodeBroker(id, nodes[0])
	asCandidate, _ := layout.DecodeBroker(id, nodes[1])
	for _, node := range []cluster.Broker{asBroker, asCandidate, incumbentOf(nodes[2]).Broker} {
		if node.Process == process {
			return node, nil
		}
	}
	return cluster.Broker{}, nil
}

// Depose stores a verdict against a controller and removes its claim, both or neither. It
// goes through that controller's fence, so it cannot hit a successor. It reports false if the
// term had ended, and is safe to repeat.
func (s *Session) Depose(ctx context.Context, i Incumbent, f cluster.Failure) (deposed bool, err error) {
	path := layout.FailurePath(i.ID)
	for {
		// The counter is read before the claim: if it has not moved since, nobody has won since.
		before, err := s.conn.GetMany(ctx, []string{layout.ControllerEpoch, path, layout.Failures})
		if err != nil {
			return false, err
		}
		epoch, err := s.ControllerEpoch(ctx, 0)
		if err != nil {
			return false, err
		}
		if now, err := s.Incumbent(ctx); err != nil || !now.Is(i) || !before[0].Exists {
			return false, err
		}
		ops := []coord.Op{coord.Check(layout.ControllerEpoch, before[0].Version), coord.Delete(layout.Controller, 0)}
		if !before[2].Exists {
			ops = append(ops, coord.Create(layout.Failures, nil))
		}
		f.ControllerEpoch = epoch
		_, err = s.conn.Commit(ctx, append(ops, upsert(path, layout.EncodeFailure(f), before[1]))...)
		if refused, ok := errors.AsType[*coord.OpError](err); ok && refused.Op.Path == layout.Controller {
			return false, nil // It is gone, or was overwritten, which the election deals with.
		} else if !errs.IsAny(err, coord.ErrBadVersion, coord.ErrExists) {
			return err == nil, err
		}
	}
}
