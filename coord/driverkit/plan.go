package driverkit

import (
	"fmt"

	"github.com/regent/regent/coord"
)

// Test is what a [Condition] asks of a node.
type Test int

const (
	// Exists holds if the node exists at the condition's Version, which may be
	// [coord.AnyVersion].
	Exists Test = iota
	// Persistent holds if the node exists and is not ephemeral.
	Persistent
	// Absent holds if the node does not exist.
	Absent
	// Childless holds if the node has no children but the condition's Deleted.
	Childless
)

// Condition is something that must be true of the tree before a transaction.
type Condition struct {
	Op      int // the index of the operation that fails otherwise
	Test    Test
	Path    string // never "/"
	Version coord.Version
	// Deleted has the paths of the children that earlier operations delete.
	// Earlier conditions require that they exist.
	Deleted []string
}

// Refusal returns the [*coord.OpError] for a condition that does not hold, given
// whether its node exists.
func (c Condition) Refusal(exists bool) error {
	cause := coord.ErrNoNode
	switch {
	case c.Test == Absent:
		cause = coord.ErrExists
	case c.Test == Childless:
		cause = coord.ErrNotEmpty
	case c.Test == Persistent && exists:
		cause = coord.ErrEphemeralParent
	case exists:
		cause = coord.ErrBadVersion
	}
	return &coord.OpError{Index: c.Op, Err: cause}
}

func (c Condition) holds(n coord.Node, otherChildren bool) bool {
	switch c.Test {
	case Exists:
		return n.Exists && (c.Version == coord.AnyVersion || c.Version == n.Version)
	case Persistent:
		return n.Exists && n.Owner == 0
	case Absent:
		return !n.Exists
	}
	return !otherChildren
}

// Plan restates a transaction, whose operations each see those before them, as
// conditions on the tree before the transaction. A driver tests the conditions
// and, in the same atomic step, applies the creates, sets and deletes. No two of
// those have the same path, so their order does not matter.
type Plan struct {
	// Conditions are in the order of blame: the first that does not hold gives
	// the refusal.
	Conditions []Condition
	// Contradiction is not nil if the transaction fails on any tree, as when it
	// deletes a node and then checks it. Nothing may be applied then. It is the
	// refusal if all conditions hold.
	Contradiction error
	// Results are those of the applied transaction. The driver adds the new
	// version of each set at [coord.AnyVersion], and the path of each sequential
	// create, for which see [Plan.Number].
	Results []coord.Result

	ops     []coord.Op
	written map[string]*coord.Op
	grown   map[string]bool     // the nodes that get a child
	deleted map[string][]string // the deleted children of each node
}

// NewPlan plans a transaction as [coord.Conn.Commit] gets it.
func NewPlan(ops []coord.Op) *Plan {
	p := &Plan{
		Conditions: make([]Condition, 0, len(ops)), Results: make([]coord.Result, len(ops)),
		ops: ops, written: make(map[string]*coord.Op, len(ops)), grown: map[string]bool{}, deleted: map[string][]string{},
	}
	for i, op := range ops {
		p.Results[i].Path = op.Path
		var cause error
		switch op.Kind {
		case coord.OpCreate:
			cause = p.create(i, op)
		case coord.OpSet:
			p.Results[i].Version = op.Version + 1
			cause = p.expect(i, op)
		case coord.OpDelete:
			cause = p.delete(i, op)
		case coord.OpCheck:
			cause = p.expect(i, op)
		}
		if cause != nil {
			p.Contradiction = &coord.OpError{Index: i, Err: cause}
			break
		}
		if op.Kind != coord.OpCheck && !op.Sequential {
			p.written[op.Path] = &ops[i]
		}
	}
	return p
}

// did reports whether the operations planned so far write a path in this way.
func (p *Plan) did(kind coord.OpKind, path string) bool {
	earlier := p.written[path]
	return earlier != nil && earlier.Kind == kind
}

func (p *Plan) require(c Condition) { p.Conditions = append(p.Conditions, c) }

func (p *Plan) create(i int, op coord.Op) error {
	parent, _ := coord.SplitPath(op.Path)
	newParent := p.did(coord.OpCreate, parent)
	switch {
	case p.did(coord.OpDelete, parent):
		return coord.ErrNoNode
	case newParent && p.written[parent].Ephemeral:
		return coord.ErrEphemeralParent
	case !newParent && parent != "/" && !p.grown[parent]:
		p.require(Condition{Op: i, Test: Persistent, Path: parent})
	}
	p.grown[parent] = true
	if !newParent && !op.Sequential {
		p.require(Condition{Op: i, Test: Absent, Path: op.Path})
	}
	return nil
}

// expect requires that the node exists at the operation's version.
func (p *Plan) expect(i int, op coord.Op) error {
	before := op.Version
	switch {
	case p.did(coord.OpDelete, op.Path):
		return coord.ErrNoNode
	case p.did(coord.OpCreate, op.Path):
		if op.Version > 0 {
			return coord.ErrBadVersion
		}
		return nil
	case p.did(coord.OpSet, op.Path) && op.Version == 0:
		return coord.ErrBadVersion
	case p.did(coord.OpSet, op.Path) && op.Version != coord.AnyVersion:
		before--
	}
	p.require(Condition{Op: i, Test: Exists, Path: op.Path, Version: before})
	return nil
}

func (p *Plan) delete(i int, op coord.Op) error {
	if err := p.expect(i, op); err != nil {
		return err
	}
	if p.grown[op.Path] {
		return coord.ErrNotEmpty
	}
	p.require(Condition{Op: i, Test: Childless, Path: op.Path, Deleted: p.deleted[op.Path]})
	parent, _ := coord.SplitPath(op.Path)
	p.deleted[parent] = append(p.deleted[parent], op.Path)
	return nil
}

// Check returns the transaction's refusal, or nil if it can be applied. Read
// describes the node of the condition with the given index, and all of its
// answers must be from one moment. It need only look for children other than the
// Deleted ones if the test is [Childless].
func (p *Plan) Check(read func(condition int) (n coord.Node, otherChildren bool)) error {
	for i, c := range p.Conditions {
		if n, otherChildren := read(i); !c.holds(n, otherChildren) {
			return c.Refusal(n.Exists)
		}
	}
	return p.Contradiction
}

// Number puts into Results the path of the sequential create with the given
// index, and returns the parent's counter after it. It takes the lowest number,
// from the counter up, that gives a path which the transaction does not write and
// which is not taken. A driver that cannot tell yet passes a nil taken, and makes
// the path's absence a condition of its own.
func (p *Plan) Number(op int, counter int64, taken func(path string) bool) int64 {
	for ; ; counter++ {
		path := fmt.Sprintf("%s%010d", p.ops[op].Path, counter)
		if p.written[path] == nil && (taken == nil || !taken(path)) {
			p.Results[op].Path = path
			return counter + 1
		}
	}
}
