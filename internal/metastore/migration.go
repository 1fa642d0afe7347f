package metastore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/layout"
)

const (
	// commandSession is how long the source waits for a command that has died, and so how long that
	// can keep changes stopped.
	commandSession = 6 * time.Second
	// epochMargin lies between the highest broker epoch before a transfer and the lowest after it. It
	// covers the nodes that register in between, even if ZooKeeper's stamps leap at an election.
	epochMargin = 1 << 33
	// lateNodeWait is how long stopped changes wait for a node that registered just before the stop.
	lateNodeWait = 5 * time.Second
)

// Migration says how a running cluster is to move to another root. The stores are ones that no
// follower guards.
type Migration struct {
	Source, Target *coord.Store
	Session        coord.SessionConfig
	Job            JobConfig
	// MaxPause bounds how long changes are stopped.
	MaxPause time.Duration
	// Gate may refuse the nodes that are registered, with the brokers that are down and hold replicas.
	Gate   func([]cluster.Broker) error
	DryRun bool
}

// Migrated is the outcome of a migration.
type Migrated struct {
	ImageSummary
	Nodes []cluster.BrokerID
	// Pause is how long changes were stopped, until the target was active.
	Pause time.Duration
	// Resumed says that an earlier run had made the switch. The other fields are then zero, but for the cluster's id.
	Resumed bool
}

// migrator is one run of a migration.
type migrator struct {
	Migration
	source *Job
	target *filling
	// transfer is the source's.
	transfer layout.Transfer
}

// Run moves the cluster. An error says where that leaves it.
func (m Migration) Run(ctx context.Context) (Migrated, error) {
	m.Session.Timeout = commandSession
	source, endSource, err := openJob(ctx, m.Source, m.Session, m.Job)
	if err != nil {
		return Migrated{}, err
	}
	defer endSource()
	target, endTarget, err := openJob(ctx, m.Target, m.Session, m.Job)
	if err != nil {
		return Migrated{}, err
	}
	defer endTarget()
	if source, err = source.store.Begin(ctx, source.cfg); err != nil {
		return Migrated{}, err
	}
	id := rand.Text()
	return (&migrator{
		Migration: m, source: source,
		target: &filling{
			job: target, layout: cluster.LayoutCompact, format: layout.EncodeFormatVersion(layout.SecondFormat),
			transfer: layout.Transfer{ID: id, From: m.Source.String(), Cluster: source.ClusterID},
		},
		transfer: layout.Transfer{ID: id, To: m.Target.String(), MaxPauseMillis: m.MaxPause.Milliseconds()},
	}).run(ctx)
}

func (m *migrator) run(ctx context.Context) (Migrated, error) {
	before, err := freshFormat(ctx, m.source)
	if err != nil {
		return Migrated{}, err
	}
	if before.Phase == layout.Moved {
		return m.resume(ctx, before)
	}
	// The target is inspected before this run takes the source. An unfinished copy that is found
	// there is then from a migration that can no longer switch.
	im, done, err := m.check(ctx, before)
	if err != nil || m.DryRun {
		return done, err
	}
	stopped, err := m.switchOver(ctx, before, im, &done)
	// An interrupted command still leaves the cluster on one store or the other.
	ctx = context.WithoutCancel(ctx)
	if err != nil {
		if err = m.giveUp(ctx, err); err != nil {
			return Migrated{}, err
		}
	}
	if err := activate(ctx, m.target.job, m.transfer.ID); err != nil {
		return Migrated{}, fmt.Errorf("the cluster has switched to %v, and goes on once a node or another run of this command reaches that: %w", m.Target, err)
	}
	done.Pause = time.Since(stopped)
	return done, nil
}

// resume finishes a migration that has switched.
func (m *migrator) resume(ctx context.Context, switched formatState) (done Migrated, err error) {
	if m.DryRun {
		return done, switched.obstacle()
	}
	if err = activate(ctx, m.target.job, switched.ID); errors.Is(err, errNotTheTarget) {
		err = switched.obstacle()
	}
	return Migrated{ImageSummary: ImageSummary{ClusterID: m.source.ClusterID}, Resumed: true}, err
}

func activate(ctx context.Context, target *Job, id string) error {
	_, err := step(ctx, target, func(ctx context.Context, s *Session) (struct{}, error) { return struct{}{}, s.activate(ctx, id) })
	return err
}

// switchOver takes the migration from its first write to the switch, and returns when changes stopped.
func (m *migrator) switchOver(ctx context.Context, before formatState, im *layout.Image, done *Migrated) (stopped time.Time, err error) {
	base, err := m.begin(ctx, before, im.BrokerEpoch)
	if err != nil {
		return stopped, err
	}
	// All that can be done while the cluster works comes before the stop.
	if err := m.target.claim(ctx, layout.Provenance{Transfer: m.transfer.ID, EpochBase: base}); err != nil {
		return stopped, err
	}
	if err := m.target.drawIDs(ctx, im.DrawnIDs); err != nil {
		return stopped, err
	}
	if _, err := m.awaitNodes(ctx, m.Job.StepTimeout); err != nil {
		return stopped, err
	}

	stopped = time.Now()
	paused, cancel := context.WithTimeout(ctx, m.MaxPause)
	defer cancel()
	if err = m.advance(paused, layout.Stopped); err == nil {
		err = m.copy(paused, base, done)
	}
	if err == nil {
		err = m.advance(paused, layout.Moved)
	}
	if err != nil && ctx.Err() == nil && paused.Err() != nil {
		err = fmt.Errorf("the copy took longer than the longest pause allowed, %v", m.MaxPause)
	}
	return stopped, err
}

func (m *migrator) token() string { return layout.TransferToken(m.transfer.ID) }

// begin asks the nodes to register in the target, and returns the base of their epochs there.
// highest is the highest broker epoch that the source was seen to hold.
func (m *migrator) begin(ctx context.Context, before formatState, highest cluster.BrokerEpoch) (cluster.BrokerEpoch, error) {
	m.transfer.Phase = layout.Joining
	err := m.source.commit(ctx, unguarded, []coord.Op{before.with(m.transfer), coord.CreateEphemeral(m.token(), nil)})
	if errors.Is(err, coord.ErrBadVersion) {
		err = fmt.Errorf("someone else has written %s, perhaps for another migration", layout.Format)
	}
	if err != nil {
		return 0, err
	}
	nodes, err := m.source.get(ctx, m.token(), layout.Origin)
	if err != nil {
		return 0, err
	}
	// The token's stamp is above that of every registration so far. The record of a broker that has been
	// away since a restore may have a higher epoch, from an earlier store.
	origin, err := layout.DecodeProvenance(nodes[1])
	return max(origin.EpochBase+cluster.BrokerEpoch(nodes[0].Created), highest) + epochMargin, err
}

var errAborted = errors.New("it was aborted, by an operator or by a node that took this command for dead")

// ours reads the source's format node, and fails unless it still holds this migration.
func (m *migrator) ours(ctx context.Context) (formatState, error) {
	now, err := readFormat(ctx, m.source)
	if err == nil && now.ID != m.transfer.ID {
		// The session may be a new one, on a server that lags.
		if now, err = freshFormat(ctx, m.source); err == nil && now.ID != m.transfer.ID {
			err = errAborted
		}
	}
	return now, err
}

// advance writes the source's next phase. It competes with any abort for the node's version.
func (m *migrator) advance(ctx context.Context, phase layout.Phase) error {
	now, err := m.ours(ctx)
	if err != nil {
		return err
	}
	m.transfer.Phase = phase
	err = m.source.commit(ctx, unguarded, []coord.Op{coord.Check(m.token(), coord.AnyVersion), now.with(m.transfer)})
	if errs.IsAny(err, coord.ErrBadVersion, coord.ErrNoNode) {
		return errAborted
	}
	return err
}

// copy fills the target while changes are stopped, and marks it as verified.
func (m *migrator) copy(ctx context.Context, base cluster.BrokerEpoch, done *Migrated) error {
	// One of Kafka's brokers or a node of the first release may have registered just before the stop.
	// It could write during the copy, and be gone by its end.
	if _, err := m.awaitNodes(ctx, lateNodeWait); err != nil {
		return err
	}
	im, err := imageReader{job: m.source}.read(ctx)
	if err != nil {
		return err
	}
	if im.BrokerEpoch >= base {
		return fmt.Errorf("broker epoch %d is above those that the target would give: try again", im.BrokerEpoch)
	}
	ops, err := m.target.encode(im)
	if err != nil {
		return err
	}
	if err := m.target.write(ctx, im, ops); err != nil {
		return err
	}
	foreign := done.Foreign
	done.ImageSummary = summarize(im)
	done.Foreign = foreign
	// Nobody can register in the source now, so this list is final.
	if done.Nodes, err = m.awaitNodes(ctx, lateNodeWait); err != nil {
		return err
	}
	copied := m.target.transfer
	copied.Phase, copied.Nodes = layout.Copied, done.Nodes
	return m.target.conclude(ctx, copied)
}

// giveUp aborts after a failure. It returns nil if the switch has been made after all.
func (m *migrator) giveUp(ctx context.Context, cause error) error {
	found, err := abort(ctx, m.source, func(t layout.Transfer) bool { return t.ID == m.transfer.ID })
	switch {
	case err != nil:
		return fmt.Errorf("the migration failed, and its outcome is unknown until %v answers again; leaders stay meanwhile: %w", m.Source, cause)
	case found.ID == m.transfer.ID && found.Phase == layout.Moved:
		return nil
	}
	left := ""
	if m.target.transfer.Phase != "" && !errors.Is(cause, ErrNotEmpty) && m.target.release(ctx) != nil {
		left = ", and another run will clear the unfinished copy"
	}
	return fmt.Errorf("the cluster stays on %v%s: %w", m.Source, left, cause)
}

// abort ends the source's migration, if it is a wanted one and has not switched. It returns the
// transfer that it ended, or else the one that it left alone.
func abort(ctx context.Context, source *Job, wanted func(layout.Transfer) bool) (layout.Transfer, error) {
	for range maxAttempts {
		now, err := freshFormat(ctx, source)
		if err != nil || !now.leaving() || !wanted(now.Transfer) {
			return now.Transfer, err
		}
		if err = source.commit(ctx, unguarded, []coord.Op{now.with(layout.Transfer{})}); !errors.Is(err, coord.ErrBadVersion) {
			return now.Transfer, err
		}
	}
	return layout.Transfer{}, errKeepsChanging
}

// Abort gives up any migration out of the source, and returns the name of its target, or "" if there was none.
func (m Migration) Abort(ctx context.Context) (target string, err error) {
	source, end, err := openJob(ctx, m.Source, m.Session, m.Job)
	if err != nil {
		return "", err
	}
	defer end()
	if _, err := source.store.Begin(ctx, source.cfg); err != nil {
		return "", err
	}
	found, err := abort(ctx, source, func(layout.Transfer) bool { return true })
	if err == nil && found.Phase == layout.Moved {
		err = fmt.Errorf("it is too late to abort: %w", formatState{Transfer: found}.obstacle())
	}
	if err != nil {
		return "", err
	}
	return found.To, nil
}
