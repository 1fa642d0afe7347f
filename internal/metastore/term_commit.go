package metastore

import (
	"bytes"
	"cmp"
	"errors"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/layout/packed"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/xslices"
)

// commitsInFlight is how many transactions are sent at once.
const commitsInFlight = 4

var (
	// errReplaced refuses a write whose anchor is no longer the node that was read.
	errReplaced = errors.New("the node has been removed, or made again")
	// errNotRepeated refuses a transaction that has such a write, and perhaps others.
	errNotRepeated = errors.New("a node was removed, or made again, while the write was under way")
)

// anchor is the node that a write was decided from. A transaction can only check a node's
// version, and that starts again at 0 when the node is made again. So the anchor's creation
// stamp is compared as late as possible, and again before each repeat of the write.
type anchor struct {
	path    string
	created coord.Stamp
}

func anchorAt(path string, r meta.Revision) *anchor {
	if !r.Exists() {
		return nil
	}
	return &anchor{path, coord.Stamp(r.Origin)}
}

// writes is a list of operations, in groups that must not be split.
type writes struct {
	ops    []coord.Op
	groups []writeGroup
}

type writeGroup struct {
	// end is the index in ops after the group's last operation.
	end int
	// anchor may be nil. Groups that follow each other may share one.
	anchor *anchor
}

func (w *writes) add(a *anchor, group ...coord.Op) {
	w.ops = append(w.ops, group...)
	w.groups = append(w.groups, writeGroup{len(w.ops), a})
}

func anchorsOf(groups []writeGroup) (anchors []*anchor) {
	for _, g := range groups {
		if g.anchor != nil && (len(anchors) == 0 || anchors[len(anchors)-1] != g.anchor) {
			anchors = append(anchors, g.anchor)
		}
	}
	return anchors
}

// replaced returns the anchors that are no longer the nodes that were read.
func (f *fenced) replaced(anchors []*anchor) (map[*anchor]bool, error) {
	nodes, err := f.read(xslices.Map(anchors, func(a *anchor) string { return a.path })...)
	gone := map[*anchor]bool{}
	for i, node := range nodes {
		if node.Created != anchors[i].created {
			gone[anchors[i]] = true
		}
	}
	return gone, err
}

// batch is how many groups one transaction takes at most.
func (f *fenced) batch() int {
	most := f.term.Fence().Limits(f.conn).MaxOps
	return min(cmp.Or(f.candidate.MaxBatch, most), most)
}

// checkAndCommit is commitAll for writes whose anchors were read a while ago. It also clears
// the way for the caller's next try; see [fenced.clearTheWay].
func (f *fenced) checkAndCommit(w writes) (refusals []error, err error) {
	gone, err := f.replaced(anchorsOf(w.groups))
	if err != nil {
		return nil, err
	}
	var valid writes
	start := 0
	for _, g := range w.groups {
		if !gone[g.anchor] {
			valid.add(g.anchor, w.ops[start:g.end]...)
		}
		start = g.end
	}
	outcomes, err := f.commitAll(valid)
	if err == nil {
		err = f.clearTheWay(valid, outcomes)
	}
	if err != nil {
		return nil, err
	}
	refusals = make([]error, len(w.groups))
	for i, g := range w.groups {
		if refusals[i] = errReplaced; !gone[g.anchor] {
			refusals[i], outcomes = outcomes[0], outcomes[1:]
		}
	}
	return refusals, nil
}

// clearTheWay deals with the two refusals that reading again does not remove. It makes again a
// folder of the layout that someone has removed, and empties a node that is to be deleted.
func (f *fenced) clearTheWay(w writes, refusals []error) (err error) {
	start := 0
	for i, g := range w.groups {
		refused, ok := errors.AsType[*coord.OpError](refusals[i])
		toBlame := ok && slices.ContainsFunc(w.ops[start:g.end], func(op coord.Op) bool { return op.Path == refused.Op.Path })
		switch start = g.end; {
		case !toBlame || err != nil:
		case g.anchor == nil && refused.Op.Kind == coord.OpCreate && errors.Is(refused, coord.ErrNoNode):
			err = f.makeFolder(path.Dir(refused.Op.Path))
		case errors.Is(refused, coord.ErrNotEmpty):
			err = f.removeChildren(refused.Op.Path, g.anchor)
		}
	}
	return err
}

func (f *fenced) makeFolder(folder string) error {
	if folder == "/" {
		return nil
	}
	refusal, err := f.commit(nil, coord.Create(folder, nil))
	if errors.Is(refusal, coord.ErrNoNode) {
		if err = f.makeFolder(path.Dir(folder)); err == nil {
			_, err = f.commit(nil, coord.Create(folder, nil))
		}
	}
	return err
}

// commitAll packs independent groups into as few transactions as the store allows. For each
// group it returns the refusal of its transaction, or nil.
func (f *fenced) commitAll(w writes) (refusals []error, err error) {
	refusals = make([]error, len(w.groups))
	limits, batch := f.term.Fence().Limits(f.conn), f.batch()
	var group errgroup.Group
	group.SetLimit(commitsInFlight)
	for next, start := 0, 0; next < len(w.groups); {
		first, room := next, start+limits.Fit(w.ops[start:])
		for next++; next < len(w.groups) && w.groups[next].end <= room && next-first < batch; {
			next++
		}
		ops, groups, results := w.ops[start:w.groups[next-1].end], w.groups[first:next], refusals[first:next]
		start += len(ops)
		group.Go(func() error {
			refusal, err := f.commit(groups, ops...)
			for i := range results {
				results[i] = refusal
			}
			return err
		})
	}
	return refusals, group.Wait()
}

// commit applies one fenced transaction, or returns why it was refused. The outcome is never
// left unknown. It is safe on any goroutine.
func (f *fenced) commit(groups []writeGroup, ops ...coord.Op) (refusal, err error) {
	tried, unknown := false, false
	err = f.persist("write "+ops[0].Path, func() error {
		if unknown {
			if applied, err := f.wasApplied(ops); applied || err != nil {
				return err
			}
			unknown = false
		}
		if tried {
			gone, err := f.replaced(anchorsOf(groups))
			if len(gone) > 0 {
				refusal = errNotRepeated
			}
			if refusal != nil || err != nil {
				return err
			}
		}
		_, err := f.term.Fence().Commit(f.ctx, f.conn, ops...)
		if tried, unknown = true, errors.Is(err, coord.ErrUnknownOutcome); isRefusal(err) {
			refusal = err
			return nil
		}
		return err
	})
	return refusal, err
}

// wasApplied finds out what became of a transaction of unknown outcome. If others have written
// over it since, the answer is no, and the repeat is refused.
func (f *fenced) wasApplied(ops []coord.Op) (applied bool, err error) {
	if err := f.conn.Settle(f.ctx); err != nil {
		return false, err
	}
	ops = packed.Witnesses(ops)
	nodes, err := f.conn.GetMany(f.ctx, xslices.Map(ops, func(op coord.Op) string { return op.Path }))
	if err != nil {
		return false, err
	}
	for i, op := range ops {
		switch n := nodes[i]; op.Kind {
		case coord.OpCheck:
			continue
		case coord.OpDelete:
			applied = !n.Exists
		case coord.OpCreate:
			applied = n.Exists && n.Version == 0 && bytes.Equal(n.Data, op.Data)
		case coord.OpSet:
			applied = n.Exists && bytes.Equal(n.Data, op.Data) && (op.Version == coord.AnyVersion || n.Version == op.Version+1)
		}
		if !applied {
			return false, nil
		}
	}
	return applied, nil
}

// outcome puts a refusal into the terms of package meta.
func outcome(refusal error) error {
	switch {
	case refusal == nil:
		return nil
	case errors.Is(refusal, coord.ErrTooLarge):
		return meta.ErrTooLarge
	}
	return meta.ErrConflict
}

// put writes nodes that only the controller writes, whether or not they exist.
func (f *fenced) put(paths []string, data [][]byte) error {
	for {
		nodes, err := f.read(paths...)
		if err != nil {
			return err
		}
		var w writes
		for i, node := range nodes {
			if !node.Exists || !bytes.Equal(node.Data, data[i]) {
				w.add(nil, upsert(paths[i], data[i], node))
			}
		}
		refusals, err := f.checkAndCommit(w)
		if refusal := cmp.Or(refusals...); err != nil || !errs.IsAny(refusal, coord.ErrNoNode, coord.ErrExists, coord.ErrBadVersion) {
			return errors.Join(err, refusal)
		}
	}
}

// removal is nodes to delete together, each before its parent, with whatever lies below
// them. It is dropped if its anchor has been replaced. Without an anchor, the last node is
// one, as it is when first read.
type removal struct {
	anchor *anchor
	paths  []string
}

func removalsOf(paths []string) []removal {
	return xslices.Map(paths, func(node string) removal { return removal{paths: []string{node}} })
}

// remove deletes nodes in bulk. Missing ones are fine.
func (f *fenced) remove(removals []removal) error {
	for len(removals) > 0 {
		var paths []string
		for _, r := range removals {
			paths = append(paths, r.paths...)
		}
		nodes, err := f.read(paths...)
		if err != nil {
			return err
		}
		var w writes
		var tried []removal
		for _, r := range removals {
			var ops []coord.Op
			for i, node := range nodes[:len(r.paths)] {
				if node.Exists {
					ops = append(ops, coord.Delete(r.paths[i], node.Version))
				}
			}
			if last := len(r.paths) - 1; len(ops) > 0 {
				r.anchor = cmp.Or(r.anchor, &anchor{r.paths[last], nodes[last].Created})
				w.add(r.anchor, ops...)
				tried = append(tried, r)
			}
			nodes = nodes[len(r.paths):]
		}
		// The anchors are compared after the nodes were read, so those are not a successor's.
		refusals, err := f.checkAndCommit(w)
		if err != nil {
			return err
		}
		removals = nil
		for i, refusal := range refusals {
			if refusal != nil && !errors.Is(refusal, errReplaced) {
				removals = append(removals, tried[i])
			}
		}
	}
	return nil
}

func (f *fenced) removeChildren(folder string, a *anchor) error {
	var names []string
	err := f.persist("list "+folder, func() (err error) {
		names, err = f.children(f.ctx, folder)
		return err
	})
	if err != nil {
		return err
	}
	return f.remove(xslices.Map(childPaths(folder, names), func(child string) removal { return removal{a, []string{child}} }))
}
