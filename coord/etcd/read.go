package etcd

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/coord"
)

const (
	// fewKeys are read one by one. A range costs etcd a walk over all keys between its
	// ends, whatever its limit, and the topics' folders have every partition between them.
	fewKeys = 8 * maxTxnOps
	// pageKeys is how many of the wanted keys one range covers.
	pageKeys = 4096
	// pageSlack is how many keys a range may return for each wanted one. A
	// partition's state has one unwanted neighbour, its parent.
	pageSlack     = 3
	parallelPages = 4
	// parallelRanges is how many ranges are in flight where they cannot share a transaction.
	parallelRanges = 32
)

func (s span) request() *pb.RangeRequest {
	return &pb.RangeRequest{Key: []byte(s.key), RangeEnd: []byte(s.end)}
}

// ranges reads at one revision, in as few requests as etcd allows.
func (c *conn) ranges(ctx context.Context, requests []*pb.RangeRequest) (found [][]*mvccpb.KeyValue, err error) {
	err = c.call(ctx, func(ctx context.Context, m *member) error {
		for {
			found = make([][]*mvccpb.KeyValue, len(requests))
			if err := m.ranges(ctx, requests, found); !is(err, rpctypes.ErrCompacted) {
				return err
			}
		}
	})
	return found, err
}

func (m *member) ranges(ctx context.Context, requests []*pb.RangeRequest, found [][]*mvccpb.KeyValue) error {
	if len(requests) > 1 {
		together, err := m.takesReadTxns(ctx)
		if err != nil {
			return err
		}
		// At its quota, an older etcd refuses even a transaction that only reads.
		if together {
			if err := m.readTogether(ctx, requests, found); !is(err, rpctypes.ErrNoSpace) {
				return err
			}
		}
	}
	return m.readSeparately(ctx, requests, found)
}

// readTogether reads in transactions. Those after the first ask for its revision.
func (m *member) readTogether(ctx context.Context, requests []*pb.RangeRequest, found [][]*mvccpb.KeyValue) error {
	var revision int64
	for len(requests) > 0 {
		txn, size := new(pb.TxnRequest), 0
		for ; len(requests) > 0 && len(txn.Success) < maxTxnOps && size < limits.MaxBytes; requests = requests[1:] {
			request := requests[0]
			request.Revision = revision
			size += len(request.Key) + len(request.RangeEnd)
			txn.Success = append(txn.Success, &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: request}})
		}
		resp, err := m.kv.Txn(ctx, txn, anySize())
		if err != nil {
			return err
		}
		revision = cmp.Or(revision, resp.GetHeader().GetRevision())
		for _, reply := range resp.Responses {
			found[0], found = reply.GetResponseRange().GetKvs(), found[1:]
		}
	}
	return nil
}

// readSeparately sends each range by itself. Those after the first ask for its revision.
func (m *member) readSeparately(ctx context.Context, requests []*pb.RangeRequest, found [][]*mvccpb.KeyValue) error {
	requests[0].Revision = 0
	resp, err := m.kv.Range(ctx, requests[0], anySize())
	found[0] = resp.GetKvs()
	if err != nil || len(requests) == 1 {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRanges)
	for i := 1; i < len(requests); i++ {
		requests[i].Revision = resp.GetHeader().GetRevision()
		group.Go(func() error {
			resp, err := m.kv.Range(ctx, requests[i], anySize())
			found[i] = resp.GetKvs()
			return err
		})
	}
	return group.Wait()
}

// wanted is a key to read, and where its node goes.
type wanted struct {
	key  string
	node *coord.Node
}

func toNode(kv *mvccpb.KeyValue) coord.Node {
	return coord.Node{
		Exists: true, Data: kv.Value, Version: coord.Version(kv.Version - 1),
		Created: coord.Stamp(kv.CreateRevision), Owner: coord.SessionID(kv.Lease),
	}
}

func (c *conn) Get(ctx context.Context, paths []string) ([]coord.Node, error) {
	nodes := make([]coord.Node, len(paths))
	all := make([]wanted, len(paths))
	for i, path := range paths {
		all[i] = wanted{nodeKey(path), &nodes[i]}
	}
	if len(all) <= fewKeys {
		return nodes, c.pick(ctx, all)
	}
	slices.SortFunc(all, func(a, b wanted) int { return strings.Compare(a.key, b.key) })
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelPages)
	for page := range slices.Chunk(all, pageKeys) {
		group.Go(func() error { return c.scan(ctx, page) })
	}
	return nodes, group.Wait()
}

// scan reads sorted keys as one range, for as far as they lie close together,
// and picks the rest.
func (c *conn) scan(ctx context.Context, page []wanted) error {
	request := span{page[0].key, page[len(page)-1].key + "\x00"}.request()
	request.Limit = int64(pageSlack * len(page))
	var resp *pb.RangeResponse
	err := c.call(ctx, func(ctx context.Context, m *member) (err error) {
		resp, err = m.kv.Range(ctx, request, anySize())
		return err
	})
	if errors.Is(err, coord.ErrDenied) { // perhaps only for keys in between
		return c.pick(ctx, page)
	}
	if err != nil {
		return err
	}
	for _, kv := range resp.Kvs {
		for repeat := false; len(page) > 0 && page[0].key <= string(kv.Key); page = page[1:] {
			if page[0].key == string(kv.Key) {
				*page[0].node = toNode(kv)
				if repeat {
					page[0].node.Data = slices.Clone(kv.Value)
				}
				repeat = true
			}
		}
	}
	if !resp.More {
		return nil
	}
	return c.pick(ctx, page)
}

// pick reads keys one by one.
func (c *conn) pick(ctx context.Context, all []wanted) error {
	for batch := range slices.Chunk(all, maxTxnOps) {
		requests := make([]*pb.RangeRequest, len(batch))
		for i, w := range batch {
			requests[i] = span{key: w.key}.request()
		}
		found, err := c.ranges(ctx, requests)
		if err != nil {
			return err
		}
		for i, kvs := range found {
			if len(kvs) > 0 {
				*batch[i].node = toNode(kvs[0])
			}
		}
	}
	return nil
}

func (c *conn) Children(ctx context.Context, path string) ([]string, error) {
	children := childSpan(path)
	requests := []*pb.RangeRequest{children.request(), span{key: nodeKey(path)}.request()}
	for _, request := range requests {
		request.KeysOnly = true
	}
	found, err := c.ranges(ctx, requests)
	if err != nil {
		return nil, err
	}
	if len(found[1]) == 0 && path != "/" {
		return nil, coord.ErrNoNode
	}
	var names []string
	for _, kv := range found[0] {
		if key := string(kv.Key); !isSequenceKey(key) {
			names = append(names, key[len(children.key):])
		}
	}
	return names, nil
}
