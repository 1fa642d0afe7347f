package etcd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/regent/regent/coord"
)

// maxTxnOps is etcd's default limit on each list in a transaction.
const maxTxnOps = 128

var errDropped = fmt.Errorf("%w: the connection was closed", coord.ErrUnavailable)

// conn is one session. It calls etcd's gRPC services on the client's
// connection, because the client's own methods do not tell whether a request
// was sent, and resume a watch without saying so.
type conn struct {
	kv          pb.KVClient
	leases      pb.LeaseClient
	watcher     pb.WatchClient
	maintenance pb.MaintenanceClient
	log         hclog.Logger

	life context.Context
	end  context.CancelCauseFunc // with ErrExpired or errDropped

	info coord.ConnInfo
	// key holds the generation below which the session's transactions are void.
	key        []byte
	generation atomic.Uint64
	// unknown counts the transactions that may still land; settled is the
	// count up to which they no longer can.
	unknown, settled atomic.Uint64

	idle  chan *renewal // a stream for the next heartbeat
	feeds feeds
}

func newConn(life context.Context, end context.CancelCauseFunc, cc *grpc.ClientConn, log hclog.Logger) *conn {
	return &conn{
		kv: pb.NewKVClient(cc), leases: pb.NewLeaseClient(cc), watcher: pb.NewWatchClient(cc),
		maintenance: pb.NewMaintenanceClient(cc), log: log,
		life: life, end: end, idle: make(chan *renewal, 1), feeds: feeds{bySpan: map[span]*feed{}},
	}
}

func anySize() grpc.CallOption { return grpc.MaxCallRecvMsgSize(math.MaxInt32) }

// bind returns the context for a call. It ends with the conn, and makes a
// member that is cut off from its leader refuse rather than hang.
func (c *conn) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	stop := context.AfterFunc(c.life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// call makes requests that are safe to repeat.
func (c *conn) call(ctx context.Context, requests func(context.Context) error) error {
	if err := context.Cause(c.life); err != nil {
		return err
	}
	ctx, cancel := c.bind(ctx)
	defer cancel()
	err := requests(ctx)
	switch {
	case err == nil:
		return nil
	case c.life.Err() != nil:
		return context.Cause(c.life)
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %w", coord.ErrUnavailable, ctx.Err())
	}
	return readError(err)
}

func readError(err error) error {
	if cause := refusal(err); cause != nil {
		return cause
	}
	return fmt.Errorf("%w: %s", coord.ErrUnavailable, status.Convert(err).Message())
}

func is(err error, targets ...error) bool {
	err = rpctypes.Error(err)
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

// refusal translates an error by which etcd turned a request down. For any
// other it returns nil.
func refusal(err error) error {
	var cause error
	switch {
	case is(err, rpctypes.ErrPermissionDenied, rpctypes.ErrAuthFailed, rpctypes.ErrUserEmpty, rpctypes.ErrUserNotFound):
		cause = coord.ErrDenied
	case is(err, rpctypes.ErrNoSpace):
		cause = coord.ErrNoSpace
	case is(err, rpctypes.ErrRequestTooLarge, rpctypes.ErrTooManyOps):
		cause = coord.ErrTooLarge
	case is(err, rpctypes.ErrLeaseTTLTooLarge):
		cause = coord.ErrInvalid
	case is(err, rpctypes.ErrNoLeader, rpctypes.ErrTooManyRequests, rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision):
		cause = coord.ErrUnavailable
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", cause, status.Convert(err).Message())
}

func (c *conn) open(ctx context.Context, prefix string, timeout time.Duration) error {
	return c.call(ctx, func(ctx context.Context) error {
		lease, err := c.leases.LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: int64(math.Ceil(timeout.Seconds()))})
		if err != nil {
			return err
		}
		c.key = fmt.Appendf(nil, "%s%016x", prefix, lease.ID)
		c.info = coord.ConnInfo{
			ID: coord.SessionID(lease.ID), Timeout: time.Duration(lease.TTL) * time.Second,
			// One comparison is the session's. The bytes leave a third of a
			// request for the keys that the comparisons repeat.
			Limits: coord.Limits{MaxOps: maxTxnOps - 1, MaxBytes: 1_040_000, MaxValue: 1_000_000},
		}
		_, err = c.kv.Put(ctx, &pb.PutRequest{Key: c.key, Value: generationValue(0), Lease: lease.ID})
		return err
	})
}

func (c *conn) Info() coord.ConnInfo { return c.info }

// generationValue sorts as the numbers do.
func generationValue(n uint64) []byte { return fmt.Appendf(nil, "%016x", n) }

// below holds if the session's key exists and is below the given generation.
func (c *conn) below(generation uint64) *pb.Compare {
	return &pb.Compare{
		Key: c.key, Target: pb.Compare_VALUE, Result: pb.Compare_LESS,
		TargetUnion: &pb.Compare_Value{Value: generationValue(generation)},
	}
}

// confirm asks a quorum whether the session's key is still there. That, and
// nothing else, tells that the session has expired.
func (c *conn) confirm(ctx context.Context) error {
	resp, err := c.kv.Range(ctx, &pb.RangeRequest{Key: c.key})
	if err == nil && len(resp.Kvs) == 0 {
		c.end(coord.ErrExpired)
		return coord.ErrExpired
	}
	return err
}

func (c *conn) Heartbeat(ctx context.Context) error {
	return c.call(ctx, func(ctx context.Context) error {
		renewed := c.renew(ctx)
		if err := c.confirm(ctx); err != nil {
			return err
		}
		return renewed
	})
}

// renewal is a stream of lease renewals. It is kept between heartbeats, since
// the client logs in again for each stream.
type renewal struct {
	pb.Lease_LeaseKeepAliveClient
	cancel context.CancelFunc
}

func (c *conn) renew(ctx context.Context) error {
	var r *renewal
	var streamCtx context.Context
	select {
	case r = <-c.idle:
	default:
		r = new(renewal)
		streamCtx, r.cancel = c.bind(context.Background())
	}
	detach := context.AfterFunc(ctx, r.cancel)
	err := func() (err error) {
		if streamCtx != nil {
			if r.Lease_LeaseKeepAliveClient, err = c.leases.LeaseKeepAlive(streamCtx); err != nil {
				return err
			}
		}
		_ = r.Send(&pb.LeaseKeepAliveRequest{ID: int64(c.info.ID)}) // Recv has the reason for a failure
		resp, err := r.Recv()
		if err == nil && resp.TTL <= 0 {
			err = errors.New("the lease was not renewed")
		}
		return err
	}()
	if detach() && err == nil {
		select {
		case c.idle <- r:
			return nil
		default:
		}
	}
	r.cancel()
	return err
}

// Settle moves the session's key above the generation that earlier
// transactions carry. Those still under way are refused, and sent again.
func (c *conn) Settle(ctx context.Context) error {
	return c.call(ctx, func(ctx context.Context) error {
		if unknown := c.unknown.Load(); unknown != c.settled.Load() {
			next := c.generation.Add(1)
			_, err := c.kv.Txn(ctx, &pb.TxnRequest{
				Compare: []*pb.Compare{c.below(next)},
				Success: []*pb.RequestOp{putOp(&pb.PutRequest{Key: c.key, Value: generationValue(next), IgnoreLease: true})},
			})
			if err != nil {
				return err
			}
			c.settled.Store(unknown)
		}
		return c.confirm(ctx)
	})
}

func (c *conn) Server(ctx context.Context) (name string, err error) {
	err = c.call(ctx, func(ctx context.Context) error {
		resp, err := c.maintenance.Status(ctx, &pb.StatusRequest{})
		name = "etcd " + resp.GetVersion()
		return err
	})
	return name, err
}

func (c *conn) End(ctx context.Context) error {
	err := c.call(ctx, func(ctx context.Context) error {
		_, err := c.leases.LeaseRevoke(ctx, &pb.LeaseRevokeRequest{ID: int64(c.info.ID)})
		if err == nil || is(err, rpctypes.ErrLeaseNotFound) {
			c.end(coord.ErrExpired)
			return nil
		}
		return err
	})
	if errors.Is(err, coord.ErrExpired) {
		return nil
	}
	return err
}

func (c *conn) Close() { c.end(errDropped) }
