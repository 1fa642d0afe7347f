package memory

import (
	"fmt"
	"slices"

	"github.com/regent/regent/coord"
)

type node struct {
	coord.Node
	children map[string]struct{}
	sequence int64 // for the next sequential child
}

// tree is the nodes, by path.
type tree struct {
	nodes map[string]*node
	owned map[coord.SessionID]map[string]struct{}
	stamp coord.Stamp
}

func newTree() tree {
	return tree{
		nodes: map[string]*node{"/": {Node: coord.Node{Exists: true}}},
		owned: map[coord.SessionID]map[string]struct{}{},
	}
}

// commit applies the operations one by one, and undoes them if one fails.
func (t *tree) commit(session coord.SessionID, ops []coord.Op) ([]coord.Result, error) {
	t.stamp++
	results := make([]coord.Result, len(ops))
	undos := make([]func(), 0, len(ops))
	for i, op := range ops {
		var (
			undo func()
			err  error
		)
		if op.Kind == coord.OpCreate {
			results[i], undo, err = t.create(session, op)
		} else {
			results[i], undo, err = t.change(op)
		}
		if err != nil {
			for _, undo := range slices.Backward(undos) {
				undo()
			}
			return nil, &coord.OpError{Index: i, Op: op, Err: err}
		}
		undos = append(undos, undo)
	}
	return results, nil
}

func (t *tree) create(session coord.SessionID, op coord.Op) (coord.Result, func(), error) {
	above, _ := coord.SplitPath(op.Path)
	parent, path := t.nodes[above], op.Path
	switch {
	case parent == nil:
		return coord.Result{}, nil, coord.ErrNoNode
	case parent.Owner != 0:
		return coord.Result{}, nil, coord.ErrEphemeralParent
	case op.Sequential:
		for taken := true; taken; parent.sequence++ {
			path = fmt.Sprintf("%s%010d", op.Path, parent.sequence)
			taken = t.nodes[path] != nil
		}
	case t.nodes[path] != nil:
		return coord.Result{}, nil, coord.ErrExists
	}
	n := &node{Node: coord.Node{Exists: true, Data: slices.Clone(op.Data), Created: t.stamp}}
	if op.Ephemeral {
		n.Owner = session
	}
	t.link(path, n)
	return coord.Result{Path: path}, func() { t.unlink(path) }, nil
}

// change applies a set, delete or check.
func (t *tree) change(op coord.Op) (coord.Result, func(), error) {
	n, result := t.nodes[op.Path], coord.Result{Path: op.Path}
	switch {
	case n == nil:
		return result, nil, coord.ErrNoNode
	case op.Version != coord.AnyVersion && op.Version != n.Version:
		return result, nil, coord.ErrBadVersion
	case op.Kind == coord.OpCheck:
		return result, func() {}, nil
	case op.Kind == coord.OpSet:
		before := n.Node
		n.Data = slices.Clone(op.Data)
		n.Version++
		result.Version = n.Version
		return result, func() { n.Node = before }, nil
	case len(n.children) > 0:
		return result, nil, coord.ErrNotEmpty
	}
	t.unlink(op.Path)
	return result, func() { t.link(op.Path, n) }, nil
}

func (t *tree) link(path string, n *node) {
	above, name := coord.SplitPath(path)
	t.nodes[path] = n
	t.nodes[above].children = with(t.nodes[above].children, name)
	if n.Owner != 0 {
		t.owned[n.Owner] = with(t.owned[n.Owner], path)
	}
}

func (t *tree) unlink(path string) {
	above, name := coord.SplitPath(path)
	owner := t.nodes[path].Owner
	delete(t.nodes, path)
	delete(t.nodes[above].children, name)
	delete(t.owned[owner], path)
	if len(t.owned[owner]) == 0 {
		delete(t.owned, owner)
	}
}

func with(set map[string]struct{}, member string) map[string]struct{} {
	if set == nil {
		set = map[string]struct{}{}
	}
	set[member] = struct{}{}
	return set
}
