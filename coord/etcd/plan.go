package etcd

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/regent/regent/coord"
)

// Causes of a failed guard that call for a new plan, and not for a refusal.
var (
	errStale = errors.New("the plan is out of date")
	errTaken = errors.New("a node already has the sequential name")
)

type test int

const (
	testNever      test = iota // the transaction contradicts itself
	testAbsent                 // the span is empty
	testExists                 // the key exists
	testVersion                // the key exists, with etcd's version want
	testPersistent             // the key has no lease
	testUnchanged              // the key's mod revision is want
)

// guard is a condition on the state before the transaction.
type guard struct {
	op    int // the operation to blame
	cause error
	test  test
	span  span
	want  int64
}

func (g guard) compare() *pb.Compare {
	cmp := &pb.Compare{Key: []byte(g.span.key), RangeEnd: []byte(g.span.end), Result: pb.Compare_EQUAL}
	switch g.test {
	case testExists:
		cmp.Result = pb.Compare_GREATER
		fallthrough
	case testAbsent, testVersion:
		cmp.Target, cmp.TargetUnion = pb.Compare_VERSION, &pb.Compare_Version{Version: g.want}
	case testPersistent:
		cmp.Target, cmp.TargetUnion = pb.Compare_LEASE, &pb.Compare_Lease{}
	case testUnchanged:
		cmp.Target, cmp.TargetUnion = pb.Compare_MOD, &pb.Compare_ModRevision{ModRevision: g.want}
	}
	return cmp
}

// fault says why the guard fails, given the first key of its span, if any.
func (g guard) fault(kv *mvccpb.KeyValue) error {
	var holds bool
	switch g.test {
	case testAbsent:
		holds = kv == nil
	case testExists, testVersion:
		if kv == nil {
			return coord.ErrNoNode
		}
		holds = g.test == testExists || kv.Version == g.want
	case testPersistent:
		holds = kv.GetLease() == 0
	case testUnchanged:
		holds = kv.GetModRevision() == g.want
	}
	if holds {
		return nil
	}
	return g.cause
}

// sequence is the numbering of one node's sequential children.
type sequence struct {
	next     int64
	revision int64 // of its key
	used     bool
}

// plan is a transaction in etcd's terms. Operations see the effect of earlier
// ones, but etcd's comparisons all see the state before, so the plan keeps
// track of those effects and asks etcd only for the rest.
type plan struct {
	guards  []guard // in the order of the operations
	puts    []*pb.PutRequest
	putFor  []int // the operation of each put, or -1
	deletes []span
	results []coord.Result
	doomed  bool

	written map[string]coord.Op
	grown   map[string]bool   // parents that got a child
	pruned  map[string][]span // the deleted children of each parent
}

func newPlan(ops []coord.Op, session coord.SessionID, sequences map[string]*sequence) *plan {
	p := &plan{
		results: make([]coord.Result, len(ops)),
		written: make(map[string]coord.Op, len(ops)), grown: map[string]bool{}, pruned: map[string][]span{},
	}
	for i, op := range ops {
		if op.Sequential {
			op.Path = p.number(i, op.Path, ops, sequences)
		}
		p.results[i].Path = op.Path
		switch op.Kind {
		case coord.OpCreate:
			p.create(i, op, session)
		case coord.OpSet:
			p.expect(i, op)
			p.results[i].Version = op.Version + 1
			// A put without IgnoreLease would make an ephemeral persistent.
			p.put(i, &pb.PutRequest{Key: []byte(nodeKey(op.Path)), Value: op.Data, IgnoreLease: true, PrevKv: op.Version == coord.AnyVersion})
		case coord.OpDelete:
			p.expect(i, op)
			p.delete(i, op.Path)
		case coord.OpCheck:
			p.expect(i, op)
			continue
		}
		p.written[op.Path] = op
	}
	for parent, seq := range sequences {
		p.put(-1, &pb.PutRequest{Key: []byte(sequenceKey(parent)), Value: strconv.AppendInt(nil, seq.next, 10)})
	}
	return p
}

func (p *plan) require(op int, t test, s span, want int64, cause error) {
	p.guards = append(p.guards, guard{op, cause, t, s, want})
}

func (p *plan) refuse(op int, cause error) {
	p.require(op, testNever, span{}, 0, cause)
	p.doomed = true
}

func (p *plan) put(op int, request *pb.PutRequest) {
	p.puts, p.putFor = append(p.puts, request), append(p.putFor, op)
}

// number gives a sequential node a path that no operation names.
func (p *plan) number(i int, prefix string, ops []coord.Op, sequences map[string]*sequence) string {
	parent, _ := coord.SplitPath(prefix)
	seq := sequences[parent]
	if !seq.used {
		seq.used = true
		p.require(i, testUnchanged, span{key: sequenceKey(parent)}, seq.revision, errStale)
	}
	for {
		path := fmt.Sprintf("%s%010d", prefix, seq.next)
		seq.next++
		if !slices.ContainsFunc(ops, func(op coord.Op) bool { return op.Path == path }) {
			return path
		}
	}
}

func (p *plan) create(i int, op coord.Op, session coord.SessionID) {
	parent, _ := coord.SplitPath(op.Path)
	earlier, written := p.written[parent]
	isNew := written && earlier.Kind == coord.OpCreate
	switch {
	case written && earlier.Kind == coord.OpDelete:
		p.refuse(i, coord.ErrNoNode)
	case isNew && earlier.Ephemeral:
		p.refuse(i, coord.ErrEphemeralParent)
	case !isNew && parent != "/" && !p.grown[parent]:
		key := span{key: nodeKey(parent)}
		p.require(i, testExists, key, 0, coord.ErrNoNode)
		p.require(i, testPersistent, key, 0, coord.ErrEphemeralParent)
	}
	p.grown[parent] = true

	key := nodeKey(op.Path)
	if !isNew { // a new parent has no children yet
		cause := coord.ErrExists
		if op.Sequential {
			cause = errTaken
		}
		p.require(i, testAbsent, span{key: key}, 0, cause)
	}
	request := &pb.PutRequest{Key: []byte(key), Value: op.Data}
	if op.Ephemeral {
		request.Lease = int64(session)
	}
	p.put(i, request)
}

// expect requires that the node exists at the operation's version.
func (p *plan) expect(i int, op coord.Op) {
	key := span{key: nodeKey(op.Path)}
	earlier, written := p.written[op.Path]
	switch {
	case written && earlier.Kind == coord.OpDelete:
		p.refuse(i, coord.ErrNoNode)
	case written && earlier.Kind == coord.OpCreate:
		if op.Version > 0 {
			p.refuse(i, coord.ErrBadVersion)
		}
	case op.Version == coord.AnyVersion:
		p.require(i, testExists, key, 0, coord.ErrNoNode)
	case written: // the set adds the 1 by which etcd's versions are ahead
		p.require(i, testVersion, key, int64(op.Version), coord.ErrBadVersion)
	default:
		p.require(i, testVersion, key, int64(op.Version)+1, coord.ErrBadVersion)
	}
}

// delete requires that there are no children but those already deleted.
func (p *plan) delete(i int, path string) {
	if p.grown[path] {
		p.refuse(i, coord.ErrNotEmpty)
	}
	rest, gone := childSpan(path), p.pruned[path]
	slices.SortFunc(gone, func(a, b span) int { return strings.Compare(a.key, b.key) })
	for _, child := range gone {
		p.require(i, testAbsent, span{rest.key, child.key}, 0, coord.ErrNotEmpty)
		rest.key = child.end
	}
	p.require(i, testAbsent, rest, 0, coord.ErrNotEmpty)

	parent, _ := coord.SplitPath(path)
	p.pruned[parent] = append(p.pruned[parent], nodeSpan(path))
	p.deletes = append(p.deletes, nodeSpan(path))
}

func putOp(request *pb.PutRequest) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: request}}
}

func txnOp(request *pb.TxnRequest) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: request}}
}

// request returns the transaction, under the given comparison of the session's key.
func (p *plan) request(session *pb.Compare) *pb.TxnRequest {
	compares := make([]*pb.Compare, 0, len(p.guards)+1)
	for _, g := range p.guards {
		compares = append(compares, g.compare())
	}
	writes := make([]*pb.RequestOp, 0, len(p.puts)+len(p.deletes))
	for _, put := range p.puts {
		writes = append(writes, putOp(put))
	}
	for _, s := range p.deletes {
		request := &pb.DeleteRangeRequest{Key: []byte(s.key), RangeEnd: []byte(s.end)}
		writes = append(writes, &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: request}})
	}
	if len(compares) < maxTxnOps && len(writes) <= maxTxnOps {
		return &pb.TxnRequest{Compare: append(compares, session), Success: writes}
	}

	// Creates and deletes take several guards each, and can overflow the list.
	// The guards then go into nested transactions, whose else branch rewrites
	// a key that never exists. etcd checks all branches that it will take
	// before it applies any, and so fails the whole with "key not found".
	const nested = maxTxnOps / 2
	outer := min(len(writes), nested/2) // etcd's quota counts only these
	txn := &pb.TxnRequest{Compare: []*pb.Compare{session}, Success: slices.Clone(writes[:outer])}
	for batch := range slices.Chunk(writes[outer:], nested) {
		txn.Success = append(txn.Success, txnOp(&pb.TxnRequest{Success: batch}))
	}
	for batch := range slices.Chunk(compares, nested) {
		missing := fmt.Appendf(nil, "%s/%d", session.Key, len(txn.Success))
		abort := putOp(&pb.PutRequest{Key: missing, IgnoreValue: true})
		txn.Success = append(txn.Success, txnOp(&pb.TxnRequest{Compare: batch, Failure: []*pb.RequestOp{abort}}))
	}
	return txn
}

// finish returns the results of the applied plan.
func (p *plan) finish(resp *pb.TxnResponse) []coord.Result {
	var replies []*pb.ResponseOp
	for _, reply := range resp.Responses {
		if inner := reply.GetResponseTxn(); inner != nil {
			replies = append(replies, inner.Responses...)
		} else {
			replies = append(replies, reply)
		}
	}
	for i, put := range p.puts {
		if put.PrevKv {
			p.results[p.putFor[i]].Version = coord.Version(replies[i].GetResponsePut().GetPrevKv().GetVersion())
		}
	}
	return p.results
}
