package driverkit_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/driverkit"
)

// tree applies operations one at a time, as the contract words them.
type tree map[string]coord.Node

func (tr tree) hasChild(path string, except []string) bool {
	for other := range tr {
		if parent, _ := coord.SplitPath(other); parent == path && !slices.Contains(except, other) {
			return true
		}
	}
	return false
}

func (tr tree) apply(op coord.Op) error {
	parent, _ := coord.SplitPath(op.Path)
	n := tr[op.Path]
	if op.Kind == coord.OpCreate {
		switch {
		case !tr[parent].Exists:
			return coord.ErrNoNode
		case tr[parent].Owner != 0:
			return coord.ErrEphemeralParent
		case op.Sequential:
			op.Path += "0000000000"
		case n.Exists:
			return coord.ErrExists
		}
		n = coord.Node{Exists: true}
		if op.Ephemeral {
			n.Owner = 1
		}
		tr[op.Path] = n
		return nil
	}
	switch {
	case !n.Exists:
		return coord.ErrNoNode
	case op.Version != coord.AnyVersion && op.Version != n.Version:
		return coord.ErrBadVersion
	case op.Kind == coord.OpSet:
		n.Version++
		tr[op.Path] = n
	case op.Kind == coord.OpDelete && tr.hasChild(op.Path, nil):
		return coord.ErrNotEmpty
	case op.Kind == coord.OpDelete:
		delete(tr, op.Path)
	}
	return nil
}

// smallOps is every operation on a tree of four nodes.
func smallOps() (ops []coord.Op) {
	for _, path := range []string{"/a", "/a/b", "/a/c", "/a/b/d"} {
		ops = append(ops, coord.Create(path, nil), coord.CreateEphemeral(path, nil), coord.CreateSequential(path, nil))
		for _, v := range []coord.Version{coord.AnyVersion, 0, 1, 2} {
			ops = append(ops, coord.Set(path, nil, v), coord.Delete(path, v), coord.Check(path, v))
		}
	}
	return ops
}

func TestPlanRefusesWhatOneOperationAtATimeWould(t *testing.T) {
	all := smallOps()
	rapid.Check(t, func(t *rapid.T) {
		before := tree{"/": {Exists: true}}
		for _, op := range rapid.SliceOfN(rapid.SampledFrom(all), 20, 80).Draw(t, "history") {
			if op.Kind != coord.OpDelete && !op.Sequential {
				_ = before.apply(op)
			}
		}

		// Every operation is tried after each step of a transaction that succeeds.
		var ops []coord.Op
		for now := maps.Clone(before); len(ops) < 5; {
			var possible []coord.Op
			for _, op := range all {
				writes := func(op coord.Op) bool { return op.Kind != coord.OpCheck && !op.Sequential }
				if writes(op) && slices.ContainsFunc(ops, func(other coord.Op) bool { return writes(other) && other.Path == op.Path }) {
					continue
				}
				var want error
				if cause := maps.Clone(now).apply(op); cause != nil {
					want = &coord.OpError{Index: len(ops), Err: cause}
				} else {
					possible = append(possible, op)
				}
				p := driverkit.NewPlan(append(slices.Clip(ops), op))
				require.Equal(t, want, p.Check(func(i int) (coord.Node, bool) {
					c := p.Conditions[i]
					return before[c.Path], before.hasChild(c.Path, c.Deleted)
				}), "%v and then %v", ops, op)
			}
			ops = append(ops, rapid.SampledFrom(possible).Draw(t, "step"))
			require.NoError(t, now.apply(ops[len(ops)-1]))
		}
	})
}

func TestAFailedConditionOutranksALaterContradiction(t *testing.T) {
	p := driverkit.NewPlan([]coord.Op{coord.Delete("/a", 0), coord.Check("/a", 0)})
	require.Equal(t, &coord.OpError{Index: 1, Err: coord.ErrNoNode}, p.Contradiction)
	require.Equal(t, &coord.OpError{Index: 0, Err: coord.ErrBadVersion},
		p.Check(func(int) (coord.Node, bool) { return coord.Node{Exists: true, Version: 3}, false }))
}

func TestNumberSkipsPathsThatAreTakenOrWritten(t *testing.T) {
	p := driverkit.NewPlan([]coord.Op{
		coord.CreateSequential("/q/n", nil), coord.Create("/q/n0000000008", nil), coord.CreateSequential("/q/", nil), coord.Set("/q", nil, 4),
	})
	counter := p.Number(0, 7, func(path string) bool { return path == "/q/n0000000007" })
	require.EqualValues(t, 11, p.Number(2, counter, nil))
	require.Equal(t, []coord.Result{{Path: "/q/n0000000009"}, {Path: "/q/n0000000008"}, {Path: "/q/0000000010"}, {Path: "/q", Version: 5}}, p.Results)
}
