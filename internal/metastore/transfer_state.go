package metastore

import (
	"context"
	"errors"
	"fmt"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// ErrMoved means that the cluster has migrated from this root to another.
var ErrMoved = errors.New("the cluster has moved")

// ErrPaused is the outage that a migration causes. Its length is bounded, since nodes abort one that is overdue.
var ErrPaused = fmt.Errorf("%w: changes are stopped while the cluster migrates", coord.ErrUnavailable)

// formatState is the format's node as it was read. Every transfer is decided by writes to that node.
type formatState struct {
	node coord.Node
	layout.Transfer
}

func decodeFormatState(node coord.Node) (formatState, error) {
	t, err := layout.DecodeTransfer(node.Data)
	if err != nil {
		return formatState{}, denial{err}
	}
	return formatState{node, t}, nil
}

// with returns the write that replaces the transfer, unless anyone has written the node since it was read.
func (f formatState) with(t layout.Transfer) coord.Op {
	return coord.Set(layout.Format, layout.WithTransfer(f.node.Data, t), f.node.Version)
}

// leaving reports whether a migration out of this root has begun, and has yet to be decided.
func (f formatState) leaving() bool { return f.Phase == layout.Joining || f.Phase == layout.Stopped }

// unfinished reports whether this root holds a copy that nobody may use yet.
func (f formatState) unfinished() bool { return f.Phase == layout.Filling || f.Phase == layout.Copied }

// obstacle says why nodes may not write to this root, or returns nil if they may.
func (f formatState) obstacle() error {
	switch f.Phase {
	case "", layout.Joining:
		return nil
	case layout.Stopped:
		return fmt.Errorf("%w to %s", ErrPaused, f.To)
	case layout.Moved:
		return denial{fmt.Errorf("%w to %s: use that store", ErrMoved, f.To)}
	case layout.Held:
		return denial{errors.New("this root was restored from a backup, which may be stale: bring in what the nodes know with " +
			"'regent recover run', or give that --backup-only to accept the loss")}
	case layout.Filling, layout.Copied:
		if f.From == "" {
			return denial{errors.New("this root holds a restore that has not finished: let it finish, or run it again")}
		}
		return denial{fmt.Errorf("this root holds a migration from %s that has not finished: use that store until it has", f.From)}
	}
	return denial{fmt.Errorf("%w: its transfer is in the unknown phase %.40q", ErrNewerFormat, f.Phase)}
}

// denial is a refusal that a session passes on as final, with nothing applied.
type denial struct{ error }

func (denial) Is(target error) bool { return target == coord.ErrDenied }
func (d denial) Unwrap() error      { return d.error }

// freshFormat reads the format's node, and sees every write that was made before the call.
func (s *Session) freshFormat(ctx context.Context) (formatState, error) {
	if err := s.Refresh(ctx); err != nil {
		return formatState{}, err
	}
	nodes, err := s.conn.GetMany(ctx, []string{layout.Format})
	if err != nil {
		return formatState{}, err
	}
	return decodeFormatState(nodes[0])
}

// provenance returns what filled this root.
func (s *Session) provenance(ctx context.Context) (layout.Provenance, error) {
	nodes, err := s.conn.GetMany(ctx, []string{layout.Origin})
	if err != nil {
		return layout.Provenance{}, err
	}
	return layout.DecodeProvenance(nodes[0])
}

// arrival returns the format's node of a root, and whether the given transfer is the one that fills
// or has filled it.
func (s *Session) arrival(ctx context.Context, id string) (f formatState, ours bool, err error) {
	if f, err = s.freshFormat(ctx); err != nil {
		return f, false, err
	}
	origin, err := s.provenance(ctx)
	// While a later transfer clears an unfinished copy, the provenance is still the earlier one's.
	return f, origin.Transfer == id && (!f.unfinished() || f.ID == id), err
}

// errNotTheTarget means that a root was not filled by the transfer in question.
var errNotTheTarget = errors.New("it is not the store that the cluster was copied to")

// activate lets the target of a migration elect a controller. Only someone who has read the switch
// may call it. It is safe to repeat, and does nothing if another has been first.
func (s *Session) activate(ctx context.Context, id string) error {
	for range maxAttempts {
		switch f, ours, err := s.arrival(ctx, id); {
		case err != nil:
			return err
		case !ours || f.Phase == layout.Filling:
			return errNotTheTarget
		case f.Phase != layout.Copied:
			return nil
		default:
			_, err = s.conn.Commit(ctx, f.with(layout.Transfer{}), coord.Delete(layout.TransferToken(id), coord.AnyVersion))
			if !errors.Is(err, coord.ErrBadVersion) {
				return err
			}
		}
	}
	return errKeepsChanging
}

var errKeepsChanging = fmt.Errorf("%w: %s keeps changing", coord.ErrUnavailable, layout.Format)
