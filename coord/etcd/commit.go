package etcd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/backoff"
)

// errRefused means that a comparison failed.
var errRefused = errors.New("refused")

// Commit sends a plan again only after etcd has refused it for a reason that
// is not the caller's: a Settle, a race for a sequence number, or a fault that
// was gone by the time it was looked for.
func (c *conn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	var skip int64 // sequence numbers found taken
	for attempt := 1; ; attempt++ {
		sequences, err := c.readSequences(ctx, ops, skip)
		if err != nil {
			return nil, err
		}
		p := newPlan(ops, c.info.ID, sequences)
		results, err := c.send(ctx, p)
		// A full etcd can refuse even checks, but reading decides those as well.
		if byReading := p.onlyChecks() && errors.Is(err, coord.ErrNoSpace); !byReading && !errors.Is(err, errRefused) {
			return results, err
		}
		switch taken, err := c.blame(ctx, p); {
		case err != nil:
			return nil, err
		case p.onlyChecks():
			return p.Results, nil
		case taken:
			skip = 2*skip + 1
		default:
			backoff.Sleep(ctx, rand.N(time.Duration(min(attempt, 20))*time.Millisecond))
		}
	}
}

// first reads the first key, if any, of each span, all at one revision.
func (c *conn) first(ctx context.Context, spans []span) ([]*mvccpb.KeyValue, error) {
	requests := make([]*pb.RangeRequest, len(spans))
	for i, s := range spans {
		requests[i] = s.request()
		requests[i].Limit = 1
	}
	found, err := c.ranges(ctx, requests)
	kvs := make([]*mvccpb.KeyValue, len(spans))
	for i := range found {
		if len(found[i]) > 0 {
			kvs[i] = found[i][0]
		}
	}
	return kvs, err
}

func (c *conn) readSequences(ctx context.Context, ops []coord.Op, skip int64) (map[string]*sequence, error) {
	var parents []string
	var spans []span
	sequences := map[string]*sequence{}
	for _, op := range ops {
		if parent, _ := coord.SplitPath(op.Path); op.Sequential && sequences[parent] == nil {
			sequences[parent] = new(sequence)
			parents, spans = append(parents, parent), append(spans, span{key: sequenceKey(parent)})
		}
	}
	if len(spans) == 0 {
		return nil, nil
	}
	kvs, err := c.first(ctx, spans)
	if err != nil {
		return nil, err
	}
	for i, kv := range kvs {
		next, _ := strconv.ParseUint(string(kv.GetValue()), 10, 62) // a missing key is 0
		*sequences[parents[i]] = sequence{next: int64(next) + skip, revision: kv.GetModRevision()}
	}
	return sequences, nil
}

func (c *conn) send(ctx context.Context, p *plan) (results []coord.Result, err error) {
	if p.Contradiction != nil {
		return nil, errRefused
	}
	if err := c.takeLease(ctx); err != nil {
		return nil, err
	}
	err = c.generation.Commit(func(generation int64) error {
		request := p.request(c.below(generation + 1))
		return c.life.Call(ctx, func(ctx context.Context) error {
			return writeError(c.router.do(ctx, slowCall, func(ctx context.Context, m *member) error {
				if p.onlyChecks() {
					if safe, err := m.takesReadTxns(ctx); !safe {
						return cmp.Or(err, errRefused) // Commit then decides by reading
					}
				}
				resp, err := m.write(ctx, request)
				if err == nil {
					results = p.finish(resp)
				}
				return err
			}))
		})
	})
	if errors.Is(err, coord.ErrNoSpace) {
		return nil, c.noSpace(ctx, p, err)
	}
	return results, err
}

// write sends a transaction once. It returns gRPC's own error only if nothing was or will be applied,
// so that the router may try another member.
func (m *member) write(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var reached peer.Peer
	resp, err := m.kv.Txn(ctx, request, anySize(), grpc.Peer(&reached),
		// After these two codes, the client sends any request again unless its context has ended.
		grpc.OnFinish(func(err error) {
			if code := status.Code(err); code == codes.Canceled || code == codes.DeadlineExceeded {
				cancel()
			}
		}))
	switch {
	case err == nil && resp.Succeeded:
		return resp, nil
	case err == nil || is(err, rpctypes.ErrKeyNotFound, rpctypes.ErrLeaseNotFound):
		return nil, errRefused
	case refusal(err) != nil || reached.Addr == nil:
		return nil, err
	}
	return nil, fmt.Errorf("%w: %s", coord.ErrUnknownOutcome, status.Convert(err).Message())
}

func writeError(err error) error {
	if errors.Is(err, errRefused) || errors.Is(err, coord.ErrUnknownOutcome) {
		return err
	}
	return readError(err)
}

// noSpace allows for etcd applying the transaction that crosses its quota, and
// reporting the error all the same. Nothing can be overwritten after that.
func (c *conn) noSpace(ctx context.Context, p *plan, full error) error {
	spans := make([]span, len(p.puts))
	for i, put := range p.puts {
		spans[i] = span{key: string(put.Key)}
	}
	kvs, err := c.first(ctx, spans)
	for i := 0; err == nil && i < len(kvs); i++ {
		put, kv := p.puts[i], kvs[i]
		if kv == nil || !bytes.Equal(kv.Value, put.Value) ||
			(p.putFor[i] >= 0 && !put.PrevKv && toNode(kv).Version != p.Results[p.putFor[i]].Version) {
			return full
		}
	}
	if len(spans) == 0 {
		return full
	}
	return fmt.Errorf("%w: %w", coord.ErrUnknownOutcome, full)
}

// blame reads what the plan depends on, and returns the refusal that this leads to, which makes now
// the moment of that refusal. If there is none, it reports whether a sequential name was taken.
func (c *conn) blame(ctx context.Context, p *plan) (taken bool, _ error) {
	spans := append([]span{{key: string(c.lease.key)}}, p.numbered...)
	bounds := []int{len(spans)} // of each condition's spans
	for _, condition := range p.Conditions {
		spans = append(spans, spansOf(condition)...)
		bounds = append(bounds, len(spans))
	}
	held := c.lease.held.Load()
	kvs, err := c.first(ctx, spans)
	if err != nil {
		return false, err
	}
	if held && kvs[0] == nil {
		c.life.Expire()
		return false, coord.ErrExpired
	}
	exists := func(kv *mvccpb.KeyValue) bool { return kv != nil }
	return slices.ContainsFunc(kvs[1:bounds[0]], exists), p.Check(func(i int) (n coord.Node, otherChildren bool) {
		found := kvs[bounds[i]:bounds[i+1]]
		if found[0] != nil {
			n = toNode(found[0])
		}
		return n, slices.ContainsFunc(found, exists)
	})
}
