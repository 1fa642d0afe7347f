package etcd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/regent/regent/coord"
)

// errRefused means that a guard or the session's comparison failed.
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
		if !p.doomed {
			if results, err := c.send(ctx, p); !errors.Is(err, errRefused) {
				return results, err
			}
		}
		switch err := c.blame(ctx, p); {
		case errors.Is(err, errTaken):
			skip = 2*skip + 1
		case errors.Is(err, errStale):
			select {
			case <-time.After(rand.N(time.Duration(min(attempt, 20)) * time.Millisecond)):
			case <-ctx.Done():
			}
		default:
			return nil, err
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
	kvs := make([]*mvccpb.KeyValue, len(spans))
	return kvs, c.call(ctx, func(ctx context.Context) error {
		found, err := c.ranges(ctx, requests)
		for i := range found {
			if len(found[i]) > 0 {
				kvs[i] = found[i][0]
			}
		}
		return err
	})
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

func (c *conn) send(ctx context.Context, p *plan) ([]coord.Result, error) {
	if err := context.Cause(c.life); err != nil {
		return nil, err
	}
	callCtx, cancel := c.bind(ctx)
	defer cancel()
	var reached peer.Peer
	resp, err := c.kv.Txn(callCtx, p.request(c.below(c.generation.Load()+1)), anySize(), grpc.Peer(&reached),
		// After these two codes, the client sends any request again unless its context has ended.
		grpc.OnFinish(func(err error) {
			if code := status.Code(err); code == codes.Canceled || code == codes.DeadlineExceeded {
				cancel()
			}
		}))
	switch {
	case err == nil && resp.Succeeded:
		return p.finish(resp), nil
	case err == nil || is(err, rpctypes.ErrKeyNotFound, rpctypes.ErrLeaseNotFound):
		return nil, errRefused
	case is(err, rpctypes.ErrNoSpace):
		return nil, c.noSpace(ctx, p, refusal(err))
	case refusal(err) != nil || reached.Addr == nil:
		return nil, readError(err)
	case status.Code(err) == codes.ResourceExhausted && strings.Contains(err.Error(), "received message larger than max"):
		return nil, fmt.Errorf("%w: %s", coord.ErrTooLarge, status.Convert(err).Message())
	}
	c.unknown.Add(1)
	return nil, fmt.Errorf("%w: %s", coord.ErrUnknownOutcome, status.Convert(err).Message())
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
			(p.putFor[i] >= 0 && !put.PrevKv && toNode(kv).Version != p.results[p.putFor[i]].Version) {
			return full
		}
	}
	if len(spans) == 0 {
		return full
	}
	return fmt.Errorf("%w: %w", coord.ErrUnknownOutcome, full)
}

// blame finds the first guard that fails now, which makes now the moment of the
// refusal. If none does, it returns errStale.
func (c *conn) blame(ctx context.Context, p *plan) error {
	spans := []span{{key: string(c.key)}}
	for _, g := range p.guards {
		if g.test == testNever {
			break
		}
		spans = append(spans, g.span)
	}
	kvs, err := c.first(ctx, spans)
	if err != nil {
		return err
	}
	if kvs[0] == nil {
		c.end(coord.ErrExpired)
		return coord.ErrExpired
	}
	kvs = append(kvs[1:], nil) // for a testNever
	for i, g := range p.guards {
		if cause := g.fault(kvs[i]); cause != nil {
			return &coord.OpError{Index: g.op, Err: cause}
		}
	}
	return errStale
}
