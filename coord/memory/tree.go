package memory

import (
	"slices"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/driverkit"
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

func (t *tree) commit(session coord.SessionID, ops []coord.Op) ([]coord.Result, error) {
	t.stamp++
	plan := driverkit.NewPlan(ops)
	err := plan.Check(func(i int) (coord.Node, bool) {
		c := plan.Conditions[i]
		if n := t.nodes[c.Path]; n != nil {
			return n.Node, len(n.children) > len(c.Deleted)
		}
		return coord.Node{}, false
	})
	if err != nil {
		return nil, err
	}
	for i, op := range ops {
		switch op.Kind {
		case coord.OpCreate:
			if op.Sequential {
				above, _ := coord.SplitPath(op.Path)
				parent := t.nodes[above]
				parent.sequence = plan.Number(i, parent.sequence, func(path string) bool { return t.nodes[path] != nil })
			}
			n := &node{Node: coord.Node{Exists: true, Data: slices.Clone(op.Data), Created: t.stamp}}
			if op.Ephemeral {
				n.Owner = session
			}
			t.link(plan.Results[i].Path, n)
		case coord.OpSet:
			n := t.nodes[op.Path]
			n.Data = slices.Clone(op.Data)
			n.Version++
			plan.Results[i].Version = n.Version
		case coord.OpDelete:
			t.unlink(op.Path)
		case coord.OpCheck:
		}
	}
	return plan.Results, nil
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
