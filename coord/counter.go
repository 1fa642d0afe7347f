package coord

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/text"
)

// maxTokenDeletes bounds an advance. There is one token, unless someone has
// made more by hand.
const maxTokenDeletes = 16

// Counter hands out epochs that only grow.
//
// The node at Path holds the epoch as decimal text, as Kafka's
// /controller_epoch does, and a [Fence] checks that node's version. Versions
// repeat when a node is made again, so each advance also replaces the one
// child of Tokens, which is named for the epoch, and the fence checks that too.
// Others, such as Kafka's controller, may advance the node without the token.
type Counter struct {
	Path   string // of the node that holds the epoch
	Tokens string // the path of a folder that only this counter uses
}

// Read returns the latest epoch, or 0 if there has been none. A counter that
// holds anything but a number is an error that matches [ErrInvalid].
func (c Counter) Read(ctx context.Context, s *Session) (Epoch, error) {
	r, err := c.read(ctx, s)
	if err != nil {
		return 0, err
	}
	return r.latest()
}

// Advance moves to the next epoch and applies ops, in one transaction. The new
// epoch is above the counter's value, its token and the given epoch. Results
// and refusals refer to ops. Advance tries again when another got in first,
// but not after [ErrUnknownOutcome].
func (c Counter) Advance(ctx context.Context, s *Session, above Epoch, ops ...Op) (Fence, []Result, error) {
	for {
		r, err := c.read(ctx, s)
		if err != nil {
			return Fence{}, nil, err
		}
		fence, results, err := r.advance(ctx, s, above, ops...)
		if err == nil {
			return fence, results, nil
		}
		if !errors.Is(err, ErrFenced) {
			return Fence{}, nil, err
		}
	}
}

func (c Counter) token(e Epoch) string { return childPath(c.Tokens, strconv.Itoa(int(e))) }

// reading is a counter as it was read.
type reading struct {
	Counter
	node   Node
	parent Node    // of the tokens; every advance sets it
	tokens []Epoch // highest first
}

func (c Counter) read(ctx context.Context, s *Session) (reading, error) {
	if c.Path == "/" || c.Tokens == "/" {
		return reading{}, fmt.Errorf("%w counter: it cannot be kept in the root node", ErrInvalid)
	}
	nodes, err := s.GetMany(ctx, []string{c.Path, c.Tokens})
	if err != nil {
		return reading{}, err
	}
	r := reading{Counter: c, node: nodes[0], parent: nodes[1]}
	names, err := s.Children(ctx, c.Tokens)
	if err != nil && !errors.Is(err, ErrNoNode) {
		return reading{}, err
	}
	for _, name := range names {
		if e, ok := parseEpoch(name); ok && strconv.Itoa(int(e)) == name {
			r.tokens = append(r.tokens, e)
		}
	}
	slices.Sort(r.tokens)
	slices.Reverse(r.tokens)
	return r, nil
}

// parseEpoch accepts the spaces and encodings that an editor may leave.
func parseEpoch(data string) (Epoch, bool) {
	n, err := strconv.ParseInt(strings.TrimSpace(string(text.Decode([]byte(data)))), 10, 32)
	return Epoch(n), err == nil && n >= 0
}

func formatEpoch(e Epoch) []byte { return strconv.AppendInt(nil, int64(e), 10) }

// value is what the counter's node says, or 0 if it is missing.
func (r reading) value() (Epoch, error) {
	if !r.node.Exists {
		return 0, nil
	}
	e, ok := parseEpoch(string(r.node.Data))
	if !ok {
		return 0, fmt.Errorf("%w epoch counter: %s holds %.64q; set it to the latest epoch, as a decimal number",
			ErrInvalid, r.Path, r.node.Data)
	}
	return e, nil
}

func (r reading) latest() (Epoch, error) {
	e, err := r.value()
	if err == nil && len(r.tokens) > 0 {
		e = max(e, r.tokens[0])
	}
	return e, err
}

// shows reports whether the counter stood where the fence left it.
func (r reading) shows(f Fence) bool {
	e, err := r.value()
	return err == nil && r.node.Exists && e == f.Epoch && r.node.Version == f.version &&
		slices.Contains(r.tokens, f.Epoch)
}

// advance fails with ErrFenced if the reading is out of date. With an unknown
// outcome it also returns the fence that would then hold.
func (r reading) advance(ctx context.Context, s *Session, above Epoch, ops ...Op) (Fence, []Result, error) {
	latest, err := r.latest()
	if err != nil {
		return Fence{}, nil, err
	}
	if latest = max(latest, above); latest == math.MaxInt32 {
		return Fence{}, nil, fmt.Errorf("%w epoch counter: %s cannot go above %d", ErrInvalid, r.Path, latest)
	}
	fence := Fence{Epoch: latest + 1, counter: r.Counter}
	var own []Op
	if r.node.Exists {
		fence.version = r.node.Version + 1
		own = append(own, Set(r.Path, formatEpoch(fence.Epoch), r.node.Version))
	} else {
		own = append(own, Create(r.Path, formatEpoch(fence.Epoch)))
	}
	if r.parent.Exists {
		own = append(own, Set(r.Tokens, nil, r.parent.Version))
	} else {
		// Made and then set, so that no advance leaves it at version 0.
		if err := s.EnsurePath(ctx, r.Tokens); err != nil {
			return Fence{}, nil, voidIfUnknown(err)
		}
		own = append(own, Set(r.Tokens, nil, 0))
	}
	if !r.node.Exists {
		if err := ensureParent(ctx, s, r.Path); err != nil {
			return Fence{}, nil, err
		}
	}
	own = append(own, Create(r.token(fence.Epoch), nil))
	for _, old := range r.tokens[:min(len(r.tokens), maxTokenDeletes)] {
		own = append(own, Delete(r.token(old), AnyVersion))
	}
	results, err := commitGuarded(ctx, s, own, ops)
	return fence, results, err
}

func ensureParent(ctx context.Context, s *Session, path string) error {
	parent, _ := SplitPath(path)
	return voidIfUnknown(s.EnsurePath(ctx, parent))
}

// voidIfUnknown keeps the failure of a preparatory write from passing for the
// outcome of the transaction that it prepares.
func voidIfUnknown(err error) error {
	if errors.Is(err, ErrUnknownOutcome) {
		return fmt.Errorf("%w: %s", ErrUnavailable, err.Error())
	}
	return err
}

// commitGuarded commits guards and ops together. A guard that no longer holds
// gives ErrFenced; results and refusals refer to ops alone.
func commitGuarded(ctx context.Context, s *Session, guards, ops []Op) ([]Result, error) {
	results, err := s.Commit(ctx, slices.Concat(guards, ops)...)
	if err == nil {
		return results[len(guards):], nil
	}
	refusal, ok := errors.AsType[*OpError](err)
	switch {
	case !ok:
		return nil, err
	case refusal.Index >= len(guards):
		return nil, &OpError{Index: refusal.Index - len(guards), Op: refusal.Op, Err: refusal.Err}
	case errs.IsAny(refusal.Err, ErrNoNode, ErrBadVersion, ErrExists):
		return nil, fmt.Errorf("%w: %s has changed", ErrFenced, refusal.Op.Path)
	}
	return nil, fmt.Errorf("%v: %w", refusal.Op, refusal.Err)
}

// Fence is the right to write during one epoch. It is tied to its counter and
// not to a session. The zero Fence refuses everything.
type Fence struct {
	Epoch Epoch

	counter Counter
	version Version
}

func (f Fence) guards() []Op {
	return []Op{Check(f.counter.Path, f.version), Check(f.counter.token(f.Epoch), AnyVersion)}
}

// Commit is [Session.Commit] with the fence checked in the same transaction.
// Once the counter has moved on, it fails with [ErrFenced]. Results and
// refusals refer to ops; with none, it only tests the fence.
func (f Fence) Commit(ctx context.Context, s *Session, ops ...Op) ([]Result, error) {
	if f.counter == (Counter{}) {
		return nil, fmt.Errorf("%w: the fence did not come from a counter", ErrFenced)
	}
	return commitGuarded(ctx, s, f.guards(), ops)
}

// Limits returns what the fence's checks leave of the session's limits.
func (f Fence) Limits(s *Session) Limits {
	l := s.Limits()
	for _, guard := range f.guards() {
		l.MaxOps--
		l.MaxBytes -= l.size(guard)
		if l.MaxPathBytes > 0 {
			l.MaxPathBytes = max(l.MaxPathBytes-l.size(guard), 1)
		}
	}
	return l
}
