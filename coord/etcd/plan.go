package etcd

import (
	"fmt"
	"slices"
	"strconv"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/driverkit"
)

// sequence is the numbering of one node's sequential children.
type sequence struct {
	next     int64
	revision int64 // of its key
}

// plan is a transaction in etcd's terms.
type plan struct {
	*driverkit.Plan
	sequences map[string]*sequence // by parent
	numbered  []span               // the keys that sequential nodes were given
	puts      []*pb.PutRequest
	putFor    []int // the operation of each put, or -1
	deletes   []span
}

func newPlan(ops []coord.Op, session coord.SessionID, sequences map[string]*sequence) *plan {
	p := &plan{Plan: driverkit.NewPlan(ops), sequences: sequences}
	for i, op := range ops {
		if op.Sequential {
			parent, _ := coord.SplitPath(op.Path)
			sequences[parent].next = p.Number(i, sequences[parent].next, nil)
			op.Path = p.Results[i].Path
			p.numbered = append(p.numbered, span{key: nodeKey(op.Path)})
		}
		switch op.Kind {
		case coord.OpCreate:
			request := &pb.PutRequest{Key: []byte(nodeKey(op.Path)), Value: op.Data}
			if op.Ephemeral {
				request.Lease = int64(session)
			}
			p.put(i, request)
		case coord.OpSet:
			// A put without IgnoreLease would make an ephemeral persistent.
			p.put(i, &pb.PutRequest{Key: []byte(nodeKey(op.Path)), Value: op.Data, IgnoreLease: true, PrevKv: op.Version == coord.AnyVersion})
		case coord.OpDelete:
			p.deletes = append(p.deletes, nodeSpan(op.Path))
		}
	}
	for parent, seq := range sequences {
		p.put(-1, &pb.PutRequest{Key: []byte(sequenceKey(parent)), Value: strconv.AppendInt(nil, seq.next, 10)})
	}
	return p
}

func (p *plan) put(op int, request *pb.PutRequest) {
	p.puts, p.putFor = append(p.puts, request), append(p.putFor, op)
}

func (p *plan) onlyChecks() bool { return len(p.puts) == 0 && len(p.deletes) == 0 }

// spansOf returns the keys that a condition is about: the node's own, or those between the children
// that the transaction deletes.
func spansOf(c driverkit.Condition) []span {
	if c.Test != driverkit.Childless {
		return []span{{key: nodeKey(c.Path)}}
	}
	var gaps []span
	rest := childSpan(c.Path)
	for _, path := range slices.Sorted(slices.Values(c.Deleted)) {
		child := nodeSpan(path)
		gaps, rest.key = append(gaps, span{rest.key, child.key}), child.end
	}
	return append(gaps, rest)
}

// versionIs compares etcd's version of each key in a span, which is 0 if there is none.
func versionIs(s span, result pb.Compare_CompareResult, version int64) *pb.Compare {
	return &pb.Compare{
		Key: []byte(s.key), RangeEnd: []byte(s.end), Result: result,
		Target: pb.Compare_VERSION, TargetUnion: &pb.Compare_Version{Version: version},
	}
}

// compares returns what must hold for the plan to apply.
func (p *plan) compares() []*pb.Compare {
	all := make([]*pb.Compare, 0, len(p.Conditions)+1)
	for _, c := range p.Conditions {
		for _, s := range spansOf(c) {
			switch {
			case c.Test == driverkit.Absent || c.Test == driverkit.Childless:
				all = append(all, versionIs(s, pb.Compare_EQUAL, 0))
			case c.Test == driverkit.Persistent:
				all = append(all, versionIs(s, pb.Compare_GREATER, 0),
					&pb.Compare{Key: []byte(s.key), Target: pb.Compare_LEASE, TargetUnion: &pb.Compare_Lease{}})
			case c.Version == coord.AnyVersion:
				all = append(all, versionIs(s, pb.Compare_GREATER, 0))
			default:
				all = append(all, versionIs(s, pb.Compare_EQUAL, int64(c.Version)+1))
			}
		}
	}
	for _, s := range p.numbered {
		all = append(all, versionIs(s, pb.Compare_EQUAL, 0))
	}
	for parent, seq := range p.sequences {
		all = append(all, &pb.Compare{Key: []byte(sequenceKey(parent)), Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: seq.revision}})
	}
	return all
}

func putOp(request *pb.PutRequest) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: request}}
}

func txnOp(request *pb.TxnRequest) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: request}}
}

// request returns the transaction, under the given comparison of the session's key.
func (p *plan) request(session *pb.Compare) *pb.TxnRequest {
	compares := p.compares()
	if p.onlyChecks() {
		// A member answers a transaction of comparisons alone from its own copy, however old. A read
		// in either branch makes it ask a quorum first.
		read := &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: &pb.RangeRequest{Key: session.Key}}}
		return &pb.TxnRequest{Compare: append(compares, session), Failure: []*pb.RequestOp{read}}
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

	// Creates and deletes take several comparisons each, and can overflow the list.
	// Those then go into nested transactions, whose else branch rewrites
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
			p.Results[p.putFor[i]].Version = coord.Version(replies[i].GetResponsePut().GetPrevKv().GetVersion())
		}
	}
	return p.Results
}
