package metastore

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/regent/regent/coord"
)

// guard is what each transaction of a job checks besides its own operations.
type guard struct {
	fence *coord.Fence
	check []coord.Op
	// limits are the store's, less what the fence takes.
	limits coord.Limits
}

var unguarded guard

// fit returns how many leading operations go into one guarded transaction.
func (g guard) fit(ops []coord.Op) int {
	return max(1, g.limits.Fit(slices.Concat(g.check, ops[:min(len(ops), g.limits.MaxOps)]))-len(g.check))
}

func (g guard) commit(ctx context.Context, s *Session, ops []coord.Op) (err error) {
	if ops = slices.Concat(g.check, ops); g.fence != nil {
		_, err = g.fence.Commit(ctx, s.conn, ops...)
	} else {
		_, err = s.conn.Commit(ctx, ops...)
	}
	return err
}

// commit applies one transaction, whose writes must check versions. That makes
// it safe to send again after a lost reply: if the first attempt applied, the
// second is refused, and a read tells that refusal from another writer's.
func (j *Job) commit(ctx context.Context, g guard, ops []coord.Op) error {
	uncertain := false
	_, err := step(ctx, j, func(ctx context.Context, s *Session) (none struct{}, err error) {
		err = g.commit(ctx, s, ops)
		uncertain = uncertain || errors.Is(err, coord.ErrUnknownOutcome)
		if !uncertain || !errors.As(err, new(*coord.OpError)) {
			return none, err
		}
		nodes, readErr := s.conn.GetMany(ctx, []string{ops[len(ops)-1].Path})
		if readErr != nil || leftBy(ops[len(ops)-1], nodes[0]) {
			return none, readErr
		}
		return none, refusedRepeat{err}
	})
	return err
}

// refusedRepeat is the refusal of a transaction that was sent again. The first attempt may
// have applied, and been written over since.
type refusedRepeat struct{ error }

func (r refusedRepeat) Unwrap() error { return r.error }

// leftBy reports whether a node is as an operation leaves it.
func leftBy(op coord.Op, node coord.Node) bool {
	switch op.Kind {
	case coord.OpCreate:
		return node.Exists && node.Version == 0 && bytes.Equal(node.Data, op.Data)
	case coord.OpSet:
		return node.Exists && node.Version == op.Version+1 && bytes.Equal(node.Data, op.Data)
	default:
		return op.Kind == coord.OpDelete && !node.Exists
	}
}

// bulkWrite applies many operations in as few transactions as the store allows,
// and reports progress towards a total that is known beforehand.
type bulkWrite struct {
	job         *Job
	guard       guard
	doing       string
	done, total int
}

func (j *Job) beginWrite(g guard, doing string, total int) *bulkWrite {
	j.progress(doing, 0, total)
	return &bulkWrite{job: j, guard: g, doing: doing, total: total}
}

// inBatches calls apply for one transaction's worth of operations at a time.
func (w *bulkWrite) inBatches(ops []coord.Op, apply func([]coord.Op) error) error {
	for len(ops) > 0 {
		n := w.guard.fit(ops)
		if err := apply(ops[:n]); err != nil {
			return err
		}
		ops, w.done = ops[n:], w.done+n
		w.job.progress(w.doing, w.done, w.total)
	}
	return nil
}

// commit applies operations in order. They must write each node once.
func (w *bulkWrite) commit(ctx context.Context, ops ...coord.Op) error {
	return w.inBatches(ops, func(batch []coord.Op) error { return w.job.commit(ctx, w.guard, batch) })
}
