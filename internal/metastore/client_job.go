package metastore

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/layout/packed"
	"github.com/regent/regent/internal/xslices"
)

// ErrNoCluster means that no node has ever started on the store's root.
var ErrNoCluster = errors.New("no cluster")

// ErrJobMoved ends a job whose cluster has migrated since it began. What the job has read, such as
// the layout and the versions of nodes, does not hold in the new store.
var ErrJobMoved = errors.New("the cluster has moved to another store meanwhile: try again")

// A bulk read starts with steps that a slow store can answer in time, and they grow
// to a size that keeps a fast one busy.
const (
	nodesInFirstStep = 1000
	maxNodesPerStep  = 10_000
)

// JobConfig says how a [Job] runs.
type JobConfig struct {
	// StoreName is what errors call the store.
	StoreName string
	// StepTimeout bounds each step, retries included.
	StepTimeout time.Duration
	// Progress, if set, is told how far each bulk read or write has come, first
	// with done at 0.
	Progress func(doing string, done, total int)
}

// Job is one piece of work by a program outside the cluster, such as describing
// it. It reads and writes in bulk, in steps that each have their own timeout and
// outlast the loss of a session, so a job of any size finishes while the store
// keeps answering. A node that cannot be read becomes a note in [Job.Report], not
// an error. A Job is not safe for concurrent use.
type Job struct {
	// ClusterID is empty if it cannot be read.
	ClusterID string
	// Controller is the controller as it was when the job began.
	Controller ControllerStatus
	// Layout is how the cluster keeps its topics.
	Layout cluster.Layout

	jobTopics
	store      *Store
	cfg        JobConfig
	limits     coord.Limits
	unreadable []cluster.Note
	// origin tells the root that the job began on from any copy of it, and onRoot is the latest
	// session that was found to be on that root. A job that fills a root has neither.
	origin string
	onRoot atomic.Pointer[coord.Session]
}

// Begin starts a job. It fails with [ErrNoCluster] or [ErrNewerFormat] if the
// store holds no cluster that this release can read.
func (st *Store) Begin(ctx context.Context, cfg JobConfig) (*Job, error) {
	j := &Job{store: st, cfg: cfg}
	var first *coord.Session
	nodes, err := step(ctx, j, func(ctx context.Context, s *Session) ([]coord.Node, error) {
		first, j.limits = s.conn, s.conn.Limits()
		return s.conn.GetMany(ctx, []string{
			layout.Format, layout.ClusterID, layout.BrokerIDs, layout.Controller, layout.ControllerEpoch, layout.Topics, packed.Folder, layout.Origin,
		})
	})
	if err != nil {
		return nil, err
	}
	j.origin = string(nodes[7].Data)
	j.onRoot.Store(first)
	format, id, registry, claim, counter := nodes[0], nodes[1], nodes[2], nodes[3], nodes[4]
	if !id.Exists && !registry.Exists {
		return nil, fmt.Errorf("%w at %s: check the root, or start a broker there", ErrNoCluster, cfg.StoreName)
	}
	if j.ClusterID, err = identify(format, id); errors.Is(err, ErrNewerFormat) {
		return nil, err
	} else if err != nil {
		j.note("", layout.ClusterID, err)
	}
	topics := layoutOf(nodes[5], nodes[6])
	j.Controller, j.Layout, j.jobTopics = j.decodeController(claim, counter), topics.name(), topics.forJob(j)
	return j, nil
}

// session returns the current session, provided that it is on the root that the job began on.
func (j *Job) session(ctx context.Context) (*Session, error) {
	s, err := j.store.Session(ctx)
	if known := j.onRoot.Load(); err != nil || known == nil || known == s.conn {
		return s, err
	}
	nodes, err := s.conn.GetMany(ctx, []string{layout.Origin})
	if err != nil {
		return nil, err
	}
	if string(nodes[0].Data) != j.origin {
		return nil, ErrJobMoved
	}
	j.onRoot.Store(s.conn)
	return s, nil
}

// Unanswered reports whether a job failed because the store did not answer in
// time, so that a later one may succeed.
func Unanswered(err error) bool {
	return errs.IsAny(err, coord.ErrUnavailable, coord.ErrExpired, coord.ErrUnknownOutcome, context.DeadlineExceeded)
}

// step runs work, which must be safe to repeat, until the store has answered it
// or the step's time is up.
func step[T any](ctx context.Context, j *Job, work func(context.Context, *Session) (T, error)) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, j.cfg.StepTimeout)
	defer cancel()
	for pause := (backoff.Backoff{Max: 500 * time.Millisecond}); ; {
		var s *Session
		if s, err = j.session(ctx); err == nil {
			result, err = work(ctx, s)
		}
		if !Unanswered(err) {
			return result, err
		}
		if !pause.Wait(ctx) {
			if !errors.Is(err, ctx.Err()) {
				err = fmt.Errorf("%w (%w)", err, ctx.Err())
			}
			return result, fmt.Errorf("no answer from the store %s: %w", j.cfg.StoreName, err)
		}
	}
}

func (j *Job) progress(doing string, done, total int) {
	if j.cfg.Progress != nil && total > 0 {
		j.cfg.Progress(doing, done, total)
	}
}

func (j *Job) note(topic, path string, cause error) {
	j.unreadable = append(j.unreadable, cluster.Note{Topic: topic, Subject: path, Text: cause.Error()})
}

func (j *Job) children(ctx context.Context, folder string) ([]string, error) {
	return step(ctx, j, func(ctx context.Context, s *Session) ([]string, error) { return s.children(ctx, folder) })
}

// get reads a few nodes in one step.
func (j *Job) get(ctx context.Context, paths ...string) ([]coord.Node, error) {
	return step(ctx, j, func(ctx context.Context, s *Session) ([]coord.Node, error) { return s.conn.GetMany(ctx, paths) })
}

// inSteps calls work for one step's worth of items at a time, and reports progress.
func inSteps[T any](j *Job, doing string, items []T, work func([]T) error) error {
	j.progress(doing, 0, len(items))
	for done, size := 0, nodesInFirstStep; done < len(items); {
		some, began := items[done:min(done+size, len(items))], time.Now()
		if err := work(some); err != nil {
			return err
		}
		if time.Since(began) < j.cfg.StepTimeout/4 {
			size = min(2*size, maxNodesPerStep)
		}
		done += len(some)
		j.progress(doing, done, len(items))
	}
	return nil
}

// readEach visits each item, in order, with the node at its path.
func readEach[T any](ctx context.Context, j *Job, doing string, items []T, path func(T) string, visit func(T, coord.Node)) error {
	return inSteps(j, doing, items, func(some []T) error {
		nodes, err := j.get(ctx, xslices.Map(some, path)...)
		for i, node := range nodes {
			visit(some[i], node)
		}
		return err
	})
}
