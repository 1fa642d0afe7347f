package coord

import (
	"fmt"
	"strconv"
)

// OpKind is the kind of an [Op].
type OpKind int

// The kinds of operation.
const (
	OpCreate OpKind = iota
	OpSet
	OpDelete
	OpCheck
)

func (k OpKind) String() string { return enumName(int(k), "create", "set", "delete", "check") }

// Op is one step of a transaction, as made by [Create], [Set], [Delete] and
// [Check]. It sees the effect of the steps before it.
type Op struct {
	Kind    OpKind
	Path    string
	Data    []byte  // for a create or set
	Version Version // what a set, delete or check expects

	// Ephemeral ties a created node to the session. Sequential appends ten
	// digits to its path: a number above all earlier ones under that parent.
	Ephemeral, Sequential bool
}

// Create makes a persistent node under an existing, persistent parent.
func Create(path string, data []byte) Op { return Op{Kind: OpCreate, Path: path, Data: data} }

// CreateEphemeral makes a node that goes when the session does.
func CreateEphemeral(path string, data []byte) Op {
	return Op{Kind: OpCreate, Path: path, Data: data, Ephemeral: true}
}

// CreateSequential makes a persistent node whose path is prefix and ten
// digits. The [Result] has the path.
func CreateSequential(prefix string, data []byte) Op {
	return Op{Kind: OpCreate, Path: prefix, Data: data, Sequential: true}
}

// Set replaces the bytes of a node at version v. An ephemeral keeps its owner.
func Set(path string, data []byte, v Version) Op {
	return Op{Kind: OpSet, Path: path, Data: data, Version: v}
}

// Delete removes a node that is at version v and has no children.
func Delete(path string, v Version) Op { return Op{Kind: OpDelete, Path: path, Version: v} }

// Check refuses the transaction unless the node exists at version v.
func Check(path string, v Version) Op { return Op{Kind: OpCheck, Path: path, Version: v} }

// String describes the operation without its data, which may be secret.
func (op Op) String() string {
	s := op.Kind.String()
	if op.Ephemeral {
		s += " ephemeral"
	}
	if op.Sequential {
		s += " sequential"
	}
	s += " " + showPath(op.Path)
	if op.Kind != OpCreate && op.Version != AnyVersion {
		s += " at version " + strconv.Itoa(int(op.Version))
	}
	return s
}

// Result is the outcome of one operation of an applied transaction.
type Result struct {
	Path    string  // with its digits, for a sequential create
	Version Version // the new version after a set; otherwise 0
}

// Limits bound one transaction. An operation counts as the bytes of its path
// and its data, plus OpBytes. [Limits.Fit] cuts a list of operations to them.
type Limits struct {
	MaxOps   int // operations; at least 32
	MaxBytes int // all operations together; at least 256 KiB
	MaxValue int // the data of one operation
	OpBytes  int // what each operation costs beyond its path and data
	// MaxPathBytes, unless it is 0, bounds all operations together without their
	// data, for a store whose requests repeat each path. Past this limit alone,
	// the store may still take a transaction, or refuse it with [ErrTooLarge].
	MaxPathBytes int
}

// Fit returns how many leading operations fit in one transaction. For a list
// that is not empty, 0 means that the first is too large on its own.
func (l Limits) Fit(ops []Op) int {
	total, paths := 0, 0
	for i, op := range ops {
		total += l.size(op)
		paths += l.size(op) - len(op.Data)
		if i >= l.MaxOps || total > l.MaxBytes || len(op.Data) > l.MaxValue || l.MaxPathBytes > 0 && paths > l.MaxPathBytes {
			return i
		}
	}
	return len(ops)
}

func (l Limits) size(op Op) int { return len(op.Path) + len(op.Data) + l.OpBytes }

// checkOps refuses a transaction that no store should be asked to apply.
func checkOps(ops []Op, l Limits) error {
	l.MaxPathBytes = 0 // it assumes the worst mix of operations, so the store has the last word
	fit := l.Fit(ops)
	written := make(map[string]struct{}, fit)
	for i, op := range ops {
		err := op.validate()
		switch {
		case err != nil:
		case i == fit && len(op.Data) > l.MaxValue:
			err = fmt.Errorf("%w: the value has %d bytes, and the limit is %d", ErrTooLarge, len(op.Data), l.MaxValue)
		case i == fit:
			err = fmt.Errorf("%w: a transaction takes at most %d operations and %d bytes", ErrTooLarge, l.MaxOps, l.MaxBytes)
		case op.Kind != OpCheck && !op.Sequential:
			if _, twice := written[op.Path]; twice {
				err = fmt.Errorf("%w: a transaction writes each path once", ErrInvalid)
			}
			written[op.Path] = struct{}{}
		}
		if err != nil {
			return &OpError{Index: i, Op: op, Err: err}
		}
	}
	return nil
}

func (op Op) validate() error {
	switch {
	case op.Kind < OpCreate || op.Kind > OpCheck:
		return fmt.Errorf("%w: no such kind of operation", ErrInvalid)
	case op.Kind != OpCreate && (op.Ephemeral || op.Sequential):
		return fmt.Errorf("%w: only a create can be ephemeral or sequential", ErrInvalid)
	case op.Version < AnyVersion:
		return fmt.Errorf("%w: negative version", ErrInvalid)
	case op.Sequential:
		return ValidatePath(op.Path + "0000000000")
	case op.Path == "/":
		return fmt.Errorf("%w: the root cannot be part of a transaction", ErrInvalid)
	}
	return ValidatePath(op.Path)
}
