package conformance

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
)

const (
	sequenceSteps = 40
	drawnSteps    = 200
	refusedStep   = "refused at operation"
	// shrinkRuns bounds the replays spent on shortening a failing sequence.
	shrinkRuns = 400
)

// step is one call in a random sequence: a transaction, or else a look or a change of session.
// A path "#n" stands for the sequential node that was made nth.
type step struct {
	actor int
	ops   []coord.Op
	look  string // a node to get and list
}

func (s step) String() string {
	what := "close and connect again"
	if len(s.ops) > 0 {
		what = showOps(s.ops)
	} else if s.look != "" {
		what = "get and list " + s.look
	}
	return fmt.Sprintf("session %d: %s", s.actor+1, what)
}

// stepGenerator keeps to a few paths and versions, so that operations meet.
func stepGenerator() *rapid.Generator[step] {
	path := rapid.SampledFrom([]string{"/a", "/b", "/a/x", "/a/y", "/b/x", "/a/x/z", "#0", "#1"})
	version := rapid.SampledFrom([]coord.Version{anyVersion, 0, anyVersion, 1, 2})
	data := rapid.SampledFrom([][]byte{nil, []byte("1"), []byte("2")})
	op := rapid.Custom(func(r *rapid.T) coord.Op {
		kind := rapid.SampledFrom([]coord.OpKind{coord.OpCreate, coord.OpSet, coord.OpCreate, coord.OpDelete, coord.OpCheck})
		op := coord.Op{Kind: kind.Draw(r, "kind"), Path: path.Draw(r, "path")}
		if op.Kind == coord.OpCreate || op.Kind == coord.OpSet {
			op.Data = data.Draw(r, "data")
		}
		if op.Kind != coord.OpCreate {
			op.Version = version.Draw(r, "version")
			return op
		}
		op.Ephemeral = rapid.SampledFrom([]bool{false, false, false, true}).Draw(r, "ephemeral")
		if op.Sequential = op.Path[0] == '#'; op.Sequential {
			op.Path = rapid.SampledFrom([]string{"/s", "/a/s", "/a/x/s"}).Draw(r, "prefix")
		}
		return op
	})
	return rapid.Custom(func(r *rapid.T) step {
		s := step{actor: rapid.IntRange(0, 1).Draw(r, "actor")}
		// The number of operations, or 0 for a look and -1 for a new session.
		size := rapid.SampledFrom([]int{1, 2, 1, 3, 2, 1, 2, 1, 4, 2, 1, 3, 1, 2, 0, -1}).Draw(r, "size")
		if size > 0 {
			s.ops = rapid.SliceOfN(op, size, size).Draw(r, "ops")
		} else if size == 0 {
			s.look = path.Draw(r, "look")
		}
		return s
	})
}

// player plays steps on one store, and words each outcome so that stores can be compared:
// sessions by their role, sequential nodes and stamps by their order.
type player struct {
	t        *trial
	store    *coord.Store
	sessions [2]*coord.Session
	plays    int

	top      string
	numbered []numberedNode
	made     map[string]int // the step that created each node
}

type numberedNode struct {
	path  string // empty once the node is gone
	owner coord.SessionID
}

// forget drops the paths of sequential nodes that are gone. Under a parent that is made again,
// such a path can come back on one store and not on another.
func (p *player) forget(gone func(numberedNode) bool) {
	for i, n := range p.numbered {
		if gone(n) {
			p.numbered[i].path = ""
		}
	}
}

// play returns the outcome of each step, and then a line for each node that is left.
func (p *player) play(steps []step) (outcomes []string) {
	t := p.t
	for i, s := range p.sessions {
		if s == nil {
			p.sessions[i] = t.connectTo(p.store, longTimeout)
		}
	}
	p.plays++
	p.top, p.numbered, p.made = fmt.Sprint("/play", p.plays), nil, map[string]int{}
	t.commit(p.sessions[0], create(p.top, ""))
	for i, st := range steps {
		s := p.sessions[st.actor]
		switch {
		case len(st.ops) > 0:
			outcomes = append(outcomes, p.commit(s, i, st.ops))
		case st.look != "":
			t.catchUp(s)
			outcomes = append(outcomes, p.look(s, p.real(st.look)))
		default:
			t.closeSession(s)
			p.forget(func(n numberedNode) bool { return n.owner == s.ID() })
			p.sessions[st.actor] = t.connectTo(p.store, longTimeout)
			outcomes = append(outcomes, "done")
		}
	}
	t.catchUp(p.sessions[0])
	return append(outcomes, p.dump(t.tree(p.sessions[0], p.top)))
}

func (p *player) real(path string) string {
	if path[0] != '#' {
		return p.top + path
	}
	if n := int(path[1] - '0'); n < len(p.numbered) && p.numbered[n].path != "" {
		return p.numbered[n].path
	}
	return p.top + "/missing" + path[1:]
}

func (p *player) alias(path string) string {
	for n, numbered := range p.numbered {
		if numbered.path == path {
			return fmt.Sprint("#", n)
		}
	}
	return strings.TrimPrefix(path, p.top)
}

func (p *player) commit(s *coord.Session, index int, aliased []coord.Op) string {
	ops := slices.Clone(aliased)
	for i := range ops {
		ops[i].Path = p.real(ops[i].Path)
	}
	results, err := p.t.try(s, ops...)
	if refusal := refusalIn(err); refusal != "" {
		return refusal
	}
	p.t.must(showOps(ops)+" to be refused, or else", err)
	var words []string
	for i, result := range results {
		if ops[i].Sequential {
			n := numberedNode{path: result.Path}
			if ops[i].Ephemeral {
				n.owner = s.ID()
			}
			p.numbered = append(p.numbered, n)
		}
		if ops[i].Kind == coord.OpCreate {
			p.made[result.Path] = index
		}
		words = append(words, fmt.Sprintf("%s version %d", p.alias(result.Path), result.Version))
		if ops[i].Kind == coord.OpDelete {
			p.forget(func(n numberedNode) bool { return n.path == result.Path })
		}
	}
	return "applied: " + strings.Join(words, ", ")
}

// refusalIn words a refusal by its operation and cause, and is empty for any other error.
func refusalIn(err error) string {
	if refusal, ok := errors.AsType[*coord.OpError](err); ok {
		for _, cause := range []error{
			coord.ErrNoNode, coord.ErrExists, coord.ErrBadVersion, coord.ErrNotEmpty, coord.ErrEphemeralParent, coord.ErrInvalid,
		} {
			if errors.Is(err, cause) {
				return fmt.Sprintf("%s %d: %v", refusedStep, refusal.Index, cause)
			}
		}
	}
	return ""
}

func (p *player) look(s *coord.Session, path string) string {
	names, err := p.t.list(s, path)
	if !errors.Is(err, coord.ErrNoNode) {
		p.t.must("list "+path, err)
	}
	for i, name := range names {
		names[i] = p.alias(path + "/" + name)
	}
	return fmt.Sprintf("%s, listed %v with children %q", p.node(p.t.get(s, path)), err == nil, names)
}

func (p *player) node(n coord.Node) string {
	if !n.Exists {
		return viewMissing
	}
	owner := "persistent"
	if n.Owner != 0 {
		owner = fmt.Sprint("owned by session ", 1+slices.IndexFunc(p.sessions[:], func(s *coord.Session) bool { return s.ID() == n.Owner }))
	}
	return fmt.Sprintf("%s version %d %s", showData(n.Data), n.Version, owner)
}

func (p *player) dump(tree map[string]coord.Node) string {
	delete(tree, p.top)
	var words []string
	for _, path := range slices.Sorted(maps.Keys(tree)) {
		older := 0 // stamps from one transaction need not be equal, so they are left out
		for other, n := range tree {
			if p.made[other] != p.made[path] && n.Created < tree[path].Created {
				older++
			}
		}
		words = append(words, fmt.Sprintf("%s %s, younger than %d", p.alias(path), p.node(tree[path]), older))
	}
	return "the tree [" + strings.Join(words, "; ") + "]"
}

// thin drops most refused steps, which change nothing. Far more random transactions are refused
// than applied, and a sequence of them would hardly leave the empty tree.
func (p *player) thin(drawn []step) (steps []step) {
	refusals := 0
	for i, outcome := range p.play(drawn)[:len(drawn)] {
		if strings.HasPrefix(outcome, refusedStep) {
			if 3*refusals >= len(steps) {
				continue
			}
			refusals++
		}
		steps = append(steps, drawn[i])
	}
	return steps[:min(len(steps), sequenceSteps)]
}

func randomSequences(t *trial) {
	reference := memory.New()
	t.atEnd(func() { _ = reference.Close() })
	model, backend := &player{t: t, store: reference}, &player{t: t, store: t.shared}
	differs := func(steps []step) *Failure {
		want, got := model.play(steps), backend.play(steps)
		var lines []string
		for i := range want {
			if i < len(steps) {
				lines = append(lines, steps[i].String()+" -> "+got[i])
			}
			if want[i] != got[i] {
				return &Failure{Expected: want[i], Seen: got[i], Operations: lines}
			}
		}
		return nil
	}
	generator := rapid.SliceOfN(stepGenerator(), drawnSteps, drawnSteps)
	for i := range t.size(4, 40) {
		steps := model.thin(generator.Example(t.Seed + i))
		if failure := differs(steps); failure != nil {
			panic(&abort{Failure: *shrink(steps, failure, differs)})
		}
	}
}

// shrink drops steps, and then operations, for as long as the sequence still fails. rapid.Check
// would do that too, but it needs the flags of a test binary and writes files into the package.
func shrink(steps []step, failure *Failure, differs func([]step) *Failure) *Failure {
	runs := 0
	try := func(shorter []step) bool {
		if runs++; runs > shrinkRuns {
			return false
		}
		f := differs(shorter)
		if f != nil {
			steps, failure = shorter[:len(f.Operations)], f
		}
		return f != nil
	}
	steps = steps[:len(failure.Operations)]
	for size := 0; size != failure.size(); {
		size = failure.size()
		for chunk := max(len(steps)/2, 1); chunk > 0; chunk /= 2 {
			for i := 0; i+chunk <= len(steps); {
				if !try(slices.Concat(steps[:i], steps[i+chunk:])) {
					i += chunk
				}
			}
		}
		for i := 0; i < len(steps); i++ {
			for j := 0; i < len(steps) && len(steps[i].ops) > 1 && j < len(steps[i].ops); {
				shorter := slices.Clone(steps)
				shorter[i].ops = slices.Concat(steps[i].ops[:j], steps[i].ops[j+1:])
				if !try(shorter) {
					j++
				}
			}
		}
	}
	return failure
}

// size shrinks whenever the sequence does.
func (f *Failure) size() int { return 1 + len(strings.Join(f.Operations, "")) }
