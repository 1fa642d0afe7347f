package metastore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/xslices"
)

// lostSourceWait is how long a source that is said to be lost is given to answer.
const lostSourceWait = 6 * time.Second

// Force activates a verified copy on an operator's word that its source is lost for good. Source may be nil.
func (m Migration) Force(ctx context.Context) (Migrated, error) {
	target, end, err := openJob(ctx, m.Target, m.Session, m.Job)
	if err != nil {
		return Migrated{}, err
	}
	defer end()
	now, err := freshFormat(ctx, target)
	if err != nil {
		return Migrated{}, err
	}
	if now.Phase != layout.Copied {
		return Migrated{}, fmt.Errorf("%v holds no complete copy that waits for a switch: use it as it is if it is active, and otherwise restore a backup", m.Target)
	}
	switched, err := m.askSource(ctx, now.ID)
	if err == nil && !switched {
		err = m.askNodes(ctx, target, now.Transfer)
	}
	if err != nil {
		return Migrated{}, err
	}
	done := Migrated{ImageSummary: ImageSummary{ClusterID: now.Cluster}, Nodes: now.Nodes, Resumed: true}
	if m.DryRun {
		return done, nil
	}
	return done, activate(ctx, target, now.ID)
}

// askSource reports whether the source shows the switch to this copy. It fails if the source gives any other answer.
func (m Migration) askSource(ctx context.Context, id string) (switched bool, err error) {
	if m.Source == nil {
		return false, nil
	}
	var state formatState
	source, end, err := openJob(ctx, m.Source, m.Session, JobConfig{StepTimeout: min(m.Job.StepTimeout, lostSourceWait)})
	if err == nil {
		defer end()
		state, err = freshFormat(ctx, source)
	}
	switch {
	case Unanswered(err):
		return false, ctx.Err()
	case err != nil:
		return false, fmt.Errorf("cannot tell whether %v is lost: %w", m.Source, err)
	case state.Phase != layout.Moved || state.ID != id:
		return false, fmt.Errorf("%v still answers, and has not switched to this copy, so it is not lost: migrate from it as usual", m.Source)
	}
	return true, nil
}

// askNodes fails unless every node of the copy still waits for its outcome, so that none has worked
// on since. A registration does not show that, since a target that was away keeps its sessions.
func (m Migration) askNodes(ctx context.Context, target *Job, copied layout.Transfer) error {
	stale := func(why string) error {
		return fmt.Errorf("%s, so the cluster may have gone on in %s since the copy: restore a backup instead", why, copied.From)
	}
	if len(copied.Nodes) == 0 {
		return stale("no node was running during the migration")
	}
	there, err := registry(ctx, target)
	if err != nil {
		return err
	}
	for _, id := range copied.Nodes {
		if _, registered := there[id]; !registered {
			return stale(fmt.Sprintf("node %d has left %v", id, m.Target))
		}
	}
	silent, err := challengeAll(ctx, target, copied.Nodes)
	if err == nil && len(silent) > 0 {
		err = stale(fmt.Sprintf("nodes %v have not confirmed that they still wait for the switch", silent))
	}
	return err
}

// challengeAll returns the nodes that have not marked a new challenge within the time of a step.
// The challenges end with the job's session.
func challengeAll(ctx context.Context, target *Job, ids []cluster.BrokerID) (silent []cluster.BrokerID, err error) {
	own, err := step(ctx, target, func(ctx context.Context, s *Session) (coord.SessionID, error) {
		for _, id := range ids {
			if err := s.Challenge(ctx, id); err != nil {
				return 0, err
			}
		}
		return s.conn.ID(), nil
	})
	if err != nil {
		return nil, err
	}
	for pause, began := (backoff.Backoff{Max: 250 * time.Millisecond}), time.Now(); ; {
		nodes, err := target.get(ctx, xslices.Map(ids, layout.ChallengePath)...)
		if err != nil {
			return nil, err
		}
		silent = slices.DeleteFunc(slices.Clone(ids), func(id cluster.BrokerID) bool {
			challenge := nodes[slices.Index(ids, id)]
			return challenge.Owner == own && challenge.Version > 0
		})
		if len(silent) == 0 || time.Since(began) > target.cfg.StepTimeout || !pause.Wait(ctx) {
			return silent, ctx.Err()
		}
	}
}

// confirmWaiting marks any challenge to a node in a target. It does not remove it, since a challenge
// can vanish for other reasons.
func (s *Session) confirmWaiting(ctx context.Context, id cluster.BrokerID, transfer string) error {
	path := layout.ChallengePath(id)
	challenge, err := s.conn.Get(ctx, path)
	if err == nil && challenge.Version == 0 {
		_, err = s.conn.Commit(ctx, coord.Check(layout.TransferToken(transfer), coord.AnyVersion), coord.Set(path, nil, 0))
	}
	if errors.Is(err, coord.ErrNoNode) {
		return nil
	}
	return err
}
